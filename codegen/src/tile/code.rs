//! Tile instructions on unlimited registers, in structured control flow.

use lanefuse_tile::isa::{Opcode, Operand, Slot, Unit};
use smallvec::SmallVec;

/// A register before allocation. Only those that pass through a loop or a branch are rewritten.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Virtual(pub u32);

impl Virtual {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The registers that may hold a [`Virtual`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum File {
    Main,
    Aux,
    Pair,
}

/// A register, or one half of a pair. The low half is always written first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Part {
    Whole,
    Low,
    High,
}

/// Where a value is while it is in no register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Home {
    Immediate(i32),
    /// At an offset from a read-only register.
    Memory(Operand, i32),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Register {
    pub file: File,
    /// Constants and fields have one from the start; others get theirs when first spilled.
    pub home: Option<Home>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Arg {
    Virtual(Virtual, Part),
    Fixed(Operand),
}

impl From<Virtual> for Arg {
    fn from(register: Virtual) -> Arg {
        Arg::Virtual(register, Part::Whole)
    }
}

impl From<i32> for Arg {
    fn from(value: i32) -> Arg {
        Arg::Fixed(Operand::Immediate(value))
    }
}

#[derive(Clone, Debug)]
pub(super) struct Operation {
    pub opcode: Opcode,
    pub args: SmallVec<[Arg; 4]>,
    /// The argument whose buffer it streams through, if that can have banks of its own.
    pub buffer: Option<u32>,
}

impl Operation {
    /// Each register operand with its slot.
    pub fn registers(&self) -> impl Iterator<Item = (Slot, Virtual, Part)> {
        self.opcode.info().slots.iter().zip(&self.args).filter_map(|(&slot, arg)| match *arg {
            Arg::Virtual(register, part) => Some((slot, register, part)),
            Arg::Fixed(_) => None,
        })
    }
}

#[derive(Clone, Debug)]
pub(super) enum Item {
    Operation(Operation),
    /// Runs once if the register is not 0, which is rare.
    If(Virtual, Vec<Item>),
    /// Runs for as long as the register is not 0.
    While(Virtual, Vec<Item>),
    /// Runs `count` times, and spoils that register. These loops do not nest.
    Repeat {
        count: Virtual,
        body: Vec<Item>,
        /// Whether no iteration touches a word that another stores, so that they may overlap.
        independent: bool,
    },
}

/// Calls `visit` on every operation.
pub(super) fn walk(items: &[Item], visit: &mut impl FnMut(&Operation)) {
    for item in items {
        match item {
            Item::Operation(operation) => visit(operation),
            Item::If(_, body) | Item::While(_, body) | Item::Repeat { body, .. } => {
                walk(body, visit)
            }
        }
    }
}

/// Removes the arithmetic whose result nothing reads.
pub(super) fn remove_unused(items: &mut Vec<Item>, registers: usize) {
    let mut reads = vec![0u32; registers];
    walk(items, &mut |operation| {
        let read = operation.registers().filter(|(slot, ..)| slot.reads);
        read.for_each(|(_, register, _)| reads[register.index()] += 1);
    });
    sweep(items, &mut reads);
}

fn sweep(items: &mut Vec<Item>, reads: &mut [u32]) {
    items.reverse();
    items.retain_mut(|item| match item {
        Item::If(test, body) | Item::While(test, body) | Item::Repeat { count: test, body, .. } => {
            reads[test.index()] += 1;
            sweep(body, reads);
            true
        }
        Item::Operation(operation) => {
            let needed = operation.opcode.info().unit == Unit::Memory
                || operation.registers().any(|(slot, x, _)| slot.writes && reads[x.index()] > 0);
            let dropped = operation.registers().filter(|(slot, ..)| slot.reads && !needed);
            dropped.for_each(|(_, register, _)| reads[register.index()] -= 1);
            needed
        }
    });
    items.reverse();
}
