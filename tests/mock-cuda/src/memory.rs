//! Device memory. Its addresses mean nothing to the host, and every access is checked.

use std::collections::BTreeMap;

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
}

pub struct Memory {
    allocations: BTreeMap<u64, Allocation>,
    next: u64,
    used: usize,
}

impl Memory {
    pub const fn new() -> Memory {
        Memory { allocations: BTreeMap::new(), next: 0xcd << 48, used: 0 }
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
        (bytes <= CAPACITY.saturating_sub(self.used)).then(|| self.add(vec![POISON; bytes]))
    }

    pub fn free(&mut self, address: u64) {
        self.used -= self.allocations.remove(&address).expect("an allocation").bytes.len();
    }

    /// The allocation that holds all `length` bytes from `address`, and their offset in it.
    pub fn find(&mut self, address: u64, length: usize) -> Option<(&mut Allocation, usize)> {
        let (start, allocation) = self.allocations.range_mut(..=address).next_back()?;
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
