//! One tile's memory, which remembers what has been written and by whom.

use std::ops::Range;

use crate::Cause;

/// Pages appear when first written, so a whole chip costs the host only what it uses.
const PAGE_BYTES: usize = 1024;
const NO_WRITER: u8 = u8::MAX;

#[derive(Clone)]
struct Page {
    bytes: [u8; PAGE_BYTES],
    /// All ones for each byte that has been written.
    written: [u8; PAGE_BYTES],
    /// For each word, the worker that has written it in this step.
    writers: [u8; PAGE_BYTES / 4],
}

pub(crate) struct Memory {
    pages: Vec<Option<Box<Page>>>,
    size: u32,
    /// Everything below this holds the program.
    first_writable: u32,
}

impl Memory {
    /// A memory that holds `data` at address 0, and is read-only up to `first_writable`.
    pub fn new(size: u32, data: &[u8], first_writable: u32) -> Memory {
        let pages = vec![None; (size as usize).div_ceil(PAGE_BYTES)];
        let mut memory = Memory { pages, size, first_writable: 0 };
        memory.write(0, data).expect("the program fits");
        Memory { first_writable, ..memory }
    }

    pub fn start_step(&mut self) {
        self.pages.iter_mut().flatten().for_each(|page| page.writers.fill(NO_WRITER));
    }

    #[inline(always)]
    fn check<const N: usize>(&self, address: u32) -> Result<usize, Cause> {
        if !address.is_multiple_of(N as u32) {
            return Err(Cause::Misaligned { address, bytes: N as u32 });
        }
        if u64::from(address) + N as u64 > self.size.into() {
            return Err(Cause::OutOfBounds { address });
        }
        Ok((address as usize % PAGE_BYTES) & !(N - 1))
    }

    #[inline(always)]
    fn page_to_write(&mut self, address: u32) -> Result<&mut Page, Cause> {
        #[cold]
        fn blank() -> Box<Page> {
            let zeros = [0; PAGE_BYTES];
            Box::new(Page { bytes: zeros, written: zeros, writers: [NO_WRITER; PAGE_BYTES / 4] })
        }
        if address < self.first_writable {
            return Err(Cause::ReadOnly { address });
        }
        Ok(self.pages[address as usize / PAGE_BYTES].get_or_insert_with(blank))
    }

    /// A worker's load of `N` bytes.
    #[inline(always)]
    pub fn load<const N: usize>(&self, address: u32) -> Result<u64, Cause> {
        let at = self.check::<N>(address)?;
        match &self.pages[address as usize / PAGE_BYTES] {
            Some(page) if page.written[at..at + N] == [u8::MAX; N] => {
                let mut bytes = [0; 8];
                bytes[..N].copy_from_slice(&page.bytes[at..at + N]);
                Ok(u64::from_le_bytes(bytes))
            }
            _ => Err(Cause::Unwritten { address }),
        }
    }

    /// A worker's store of one or two words.
    #[inline(always)]
    pub fn store<const N: usize>(
        &mut self,
        address: u32,
        bits: u64,
        worker: u8,
    ) -> Result<(), Cause> {
        let at = self.check::<N>(address)?;
        let page = self.page_to_write(address)?;
        for word in 0..N / 4 {
            let other = std::mem::replace(&mut page.writers[at / 4 + word], worker);
            if other != worker && other != NO_WRITER {
                return Err(Cause::SharedWord { address: address + 4 * word as u32, other });
            }
        }
        page.bytes[at..at + N].copy_from_slice(&bits.to_le_bytes()[..N]);
        page.written[at..at + N].fill(u8::MAX);
        Ok(())
    }

    /// Cuts a transfer at pages, giving each part's address and its place in the page and in the
    /// transfer.
    fn parts(
        &self,
        address: u32,
        length: usize,
    ) -> Result<impl Iterator<Item = (u32, Range<usize>, Range<usize>)> + use<>, Cause> {
        let (start, end) = (address as usize, (address as usize).saturating_add(length));
        if end > self.size as usize {
            return Err(Cause::OutOfBounds { address: address.max(self.size) });
        }
        Ok((start - start % PAGE_BYTES..end).step_by(PAGE_BYTES).map(move |page| {
            let (from, to) = (page.max(start), end.min(page + PAGE_BYTES));
            (from as u32, from - page..to - page, from - start..to - start)
        }))
    }

    /// Receives a transfer.
    pub fn write(&mut self, address: u32, bytes: &[u8]) -> Result<(), Cause> {
        for (address, within, part) in self.parts(address, bytes.len())? {
            let page = self.page_to_write(address)?;
            page.bytes[within.clone()].copy_from_slice(&bytes[part]);
            page.written[within].fill(u8::MAX);
        }
        Ok(())
    }

    /// Sends a transfer.
    pub fn read(&self, address: u32, bytes: &mut [u8]) -> Result<(), Cause> {
        for (address, within, part) in self.parts(address, bytes.len())? {
            let page = self.pages[address as usize / PAGE_BYTES].as_ref();
            let page = page.ok_or(Cause::Unwritten { address })?;
            if let Some(gap) = page.written[within.clone()].iter().position(|&mark| mark == 0) {
                return Err(Cause::Unwritten { address: address + gap as u32 });
            }
            bytes[part].copy_from_slice(&page.bytes[within]);
        }
        Ok(())
    }

    /// How many bytes past the program have been written.
    pub fn used_bytes(&self) -> u64 {
        let pages = self.pages.iter().enumerate().filter_map(|(k, page)| Some((k, page.as_ref()?)));
        let used = pages.map(|(k, page)| {
            let program = (self.first_writable as usize).saturating_sub(k * PAGE_BYTES);
            page.written.iter().skip(program).map(|&mark| u64::from(mark & 1)).sum::<u64>()
        });
        used.sum()
    }
}
