//! Device memory. Its addresses mean nothing to the host, and every access is checked.

use std::collections::BTreeMap;

use crate::Handle;
use crate::order::{Clock, Moment, Order};

/// What fresh memory holds.
pub const POISON: u8 = 0xa5;

/// The device's size.
const CAPACITY: usize = 1 << 30;

#[derive(Default)]
pub struct Allocation {
    pub bytes: Vec<u8>,
    pub is_shared: bool,
    /// Whether the running kernel has stored here, and loaded through the non-coherent cache.
    pub stored: bool,
    pub cached: bool,
    /// The latest work on it, if a stream allocated it.
    last_use: Option<Moment>,
}

impl Allocation {
    fn note_use(&mut self, now: Option<Moment>, earlier: &Clock) {
        if let Some(last) = self.last_use.filter(|&last| Some(last) != now) {
            assert!(earlier.follows(last), "nothing orders {now:?} after {last:?}");
            self.last_use = now;
        }
    }
}

pub struct Memory {
    allocations: BTreeMap<u64, Allocation>,
    next: u64,
    used: usize,
    pub order: Order,
    /// The work in hand, and all that it follows.
    now: Option<Moment>,
    earlier: Clock,
}

impl Memory {
    pub const fn new() -> Memory {
        Memory {
            allocations: BTreeMap::new(),
            next: 0xcd << 48,
            used: 0,
            order: Order::new(),
            now: None,
            earlier: Clock::new(),
        }
    }

    pub fn start_work(&mut self, stream: Handle) {
        let (now, earlier) = self.order.queue(stream);
        (self.now, self.earlier) = (Some(now), earlier.clone());
    }

    /// Addresses are aligned to 256, as the driver's are, and never used twice.
    pub fn add(&mut self, bytes: Vec<u8>) -> u64 {
        let address = self.next;
        self.next += bytes.len().next_multiple_of(256) as u64 + (1 << 20);
        self.used += bytes.len();
        self.allocations.insert(address, Allocation { bytes, ..Allocation::default() });
        address
    }

    pub fn allocate(&mut self, bytes: usize) -> Option<u64> {
        let fits = bytes <= CAPACITY.saturating_sub(self.used);
        let address = fits.then(|| self.add(vec![POISON; bytes]))?;
        self.allocations.get_mut(&address)?.last_use = self.now;
        Some(address)
    }

    pub fn free(&mut self, address: u64) {
        let mut allocation = self.allocations.remove(&address).expect("an allocation");
        allocation.note_use(self.now, &self.earlier);
        self.used -= allocation.bytes.len();
    }

    /// The allocation that holds all `length` bytes from `address`, and their offset in it.
    pub fn find(&mut self, address: u64, length: usize) -> Option<(&mut Allocation, usize)> {
        let (start, allocation) = self.allocations.range_mut(..=address).next_back()?;
        allocation.note_use(self.now, &self.earlier);
        let offset = (address - start) as usize;
        (offset.checked_add(length)? <= allocation.bytes.len()).then_some((allocation, offset))
    }

    pub fn bytes(&mut self, address: u64, length: usize) -> &mut [u8] {
        let (allocation, offset) = self.find(address, length).expect("a copy stays in bounds");
        &mut allocation.bytes[offset..][..length]
    }

    pub fn start_kernel(&mut self) {
        for allocation in self.allocations.values_mut() {
            (allocation.stored, allocation.cached) = (false, false);
        }
    }
}
