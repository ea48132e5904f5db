//! Machine instructions on virtual registers: what selection hands to allocation.

use iced_x86::{Code, Register};
use smallvec::SmallVec;

/// A virtual register. It is written once, unless it is a loop's counter or is carried.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Virtual(pub u32);

impl Virtual {
    /// What the function receives in `rdi` and `rsi`.
    pub const ARGUMENTS: Virtual = Virtual(0);
    pub const RANGES: Virtual = Virtual(1);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A register file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    General,
    Vector,
    Mask,
}

/// A value that can be had anywhere without having been saved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Constant {
    Integer(i64),
    /// The register at this offset of the constant pool.
    Pooled(u32),
    PoolAddress(u32),
    LocalAddress(i32),
}

/// An offset into a frame, a block of arguments or a pool, as an instruction holds it.
pub(super) fn displacement(offset: impl TryInto<i32>) -> i32 {
    offset.try_into().unwrap_or_else(|_| unreachable!("a nest so large is refused"))
}

/// `base + index*scale + offset`. Without a base it is in the frame.
#[derive(Clone, Copy, Debug)]
pub(super) struct Memory {
    pub base: Option<Virtual>,
    pub index: Option<(Virtual, u8)>,
    pub offset: i32,
}

/// An operand, in the instruction's own order. A size is the bytes of the register's name.
#[derive(Clone, Copy, Debug)]
pub(super) enum Operand {
    Write(Virtual, u8),
    /// Written, in a register that no other operand has.
    WriteApart(Virtual),
    /// The first is written over the second, or over a copy if that is still needed.
    Overwrite(Virtual, Virtual),
    Read(Virtual, u8),
    /// Read from a register or from memory, wherever it is.
    ReadAny(Virtual, u8),
    Memory(Memory),
    Immediate(i32),
    Fixed(Register),
}

#[derive(Clone, Debug)]
pub(super) struct Instruction {
    pub code: Code,
    pub operands: SmallVec<[Operand; 4]>,
    /// The AVX-512 mask, and whether the other lanes become zero.
    pub mask: Option<(Virtual, bool)>,
}

#[derive(Clone, Debug)]
pub(super) enum Item {
    Plain(Instruction),
    /// `result = a * b + c` by its 132, 213 or 231 form, whichever overwrites a spent operand.
    Fused {
        forms: [Code; 3],
        result: Virtual,
        operands: [Virtual; 3],
    },
    /// Stores a register at `rax`, past the cache if the zero flag is set.
    Stream(Virtual),
    Enter(usize),
    Leave(usize),
}

/// What decides whether a region runs.
#[derive(Clone, Copy, Debug)]
pub(super) enum Test {
    Counter {
        counter: Virtual,
        start: Virtual,
        end: Virtual,
        step: u32,
    },
    /// The instruction sets the zero flag if the mask is empty.
    Mask {
        code: Code,
        mask: Virtual,
    },
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Carried {
    pub initial: Virtual,
    pub parameter: Virtual,
    pub next: Virtual,
    pub result: Virtual,
}

#[derive(Clone, Debug)]
pub(super) struct Region {
    pub test: Test,
    /// If not, it is a rare path.
    pub repeats: bool,
    pub carried: Vec<Carried>,
}

#[derive(Default)]
pub(super) struct Listing {
    pub items: Vec<Item>,
    pub regions: Vec<Region>,
    pub virtuals: Vec<(Class, Option<Constant>)>,
    pub pool: Vec<u8>,
    pub local_bytes: i32,
    /// Whether any store bypasses the cache, and so needs a fence.
    pub streams: bool,
}

impl Instruction {
    pub fn each_read(&self, mut visit: impl FnMut(Virtual)) {
        for operand in &self.operands {
            match *operand {
                Operand::Read(value, _)
                | Operand::ReadAny(value, _)
                | Operand::Overwrite(_, value) => visit(value),
                Operand::Memory(Memory { base, index, .. }) => {
                    base.into_iter().chain(index.map(|x| x.0)).for_each(&mut visit)
                }
                _ => {}
            }
        }
        self.mask.into_iter().for_each(|(mask, _)| visit(mask));
    }
}

impl Listing {
    /// Visits what an item reads.
    pub fn each_read(&self, item: &Item, mut visit: impl FnMut(Virtual)) {
        match *item {
            Item::Plain(ref instruction) => instruction.each_read(visit),
            Item::Fused { operands, .. } => operands.into_iter().for_each(visit),
            Item::Stream(value) => visit(value),
            Item::Enter(region) => {
                let region = &self.regions[region];
                region.carried.iter().for_each(|carried| visit(carried.initial));
                match region.test {
                    Test::Counter { start, .. } => visit(start),
                    Test::Mask { mask, .. } if !region.repeats => visit(mask),
                    Test::Mask { .. } => {}
                }
            }
            Item::Leave(region) => {
                self.regions[region].carried.iter().for_each(|carried| visit(carried.next));
                if let Test::Counter { counter, end, .. } = self.regions[region].test {
                    [counter, end].into_iter().for_each(visit);
                }
            }
        }
    }

    /// Visits what an item defines.
    pub fn each_written(&self, item: &Item, mut visit: impl FnMut(Virtual)) {
        match *item {
            Item::Plain(ref instruction) => {
                for operand in &instruction.operands {
                    if let Operand::Write(value, _)
                    | Operand::WriteApart(value)
                    | Operand::Overwrite(value, _) = *operand
                    {
                        visit(value);
                    }
                }
            }
            Item::Fused { result, .. } => visit(result),
            Item::Stream(_) => {}
            Item::Enter(region) => {
                self.regions[region].carried.iter().for_each(|carried| visit(carried.parameter));
                if let Test::Counter { counter, .. } = self.regions[region].test {
                    visit(counter);
                }
            }
            Item::Leave(region) => {
                self.regions[region].carried.iter().for_each(|carried| visit(carried.result))
            }
        }
    }
}
