//! The instruction set: registers, operands and instructions.

mod table;

use std::fmt;
use std::ops::RangeInclusive;

pub use table::{Info, Opcode, Unit};

/// How many main registers a worker can write.
pub const MAIN_REGISTERS: u8 = 12;
/// How many aux registers a worker can write.
pub const AUX_REGISTERS: u8 = 8;
/// The numbers that fit in an instruction.
pub const IMMEDIATES: RangeInclusive<i32> = -(1 << 19)..=(1 << 20) - 1;
/// The memory that an instruction takes.
pub const INSTRUCTION_BYTES: u32 = 4;
/// The most operands that an instruction has.
pub const MAX_OPERANDS: usize = 6;

/// What an instruction names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    /// A 32-bit register for integers and addresses.
    Main(u8),
    /// A 32-bit register for floats. Where 64 bits are read, it fills both halves.
    Aux(u8),
    /// An even aux register and the next one.
    Pair(u8),
    /// A number.
    Immediate(i32),
    /// The bundle at this place of the program.
    Label(u32),
}

impl Operand {
    /// Reads as 0.
    pub const MAIN_ZERO: Operand = Operand::Main(MAIN_REGISTERS);
    /// The address of the vertex's state, which its workers share.
    pub const VERTEX: Operand = Operand::Main(MAIN_REGISTERS + 1);
    /// The address of the worker's own frame.
    pub const WORKER: Operand = Operand::Main(MAIN_REGISTERS + 2);
    /// Reads as 0.
    pub const AUX_ZERO: Operand = Operand::Aux(AUX_REGISTERS);

    /// The registers that cannot be written, with their names.
    pub(crate) const NAMED: [(Operand, &'static str); 4] = [
        (Operand::MAIN_ZERO, "mzero"),
        (Operand::VERTEX, "mvertex"),
        (Operand::WORKER, "mworker"),
        (Operand::AUX_ZERO, "azero"),
    ];

    /// The writable registers that it covers, numbering the aux ones after the main ones.
    pub fn registers(self) -> std::ops::Range<u8> {
        let (first, count) = match self {
            Operand::Main(k) if k < MAIN_REGISTERS => (k, 1),
            Operand::Aux(k) if k < AUX_REGISTERS => (MAIN_REGISTERS + k, 1),
            Operand::Pair(k) if k < AUX_REGISTERS && k % 2 == 0 => (MAIN_REGISTERS + k, 2),
            _ => (0, 0),
        };
        first..first + count
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((_, name)) = Operand::NAMED.iter().find(|(named, _)| named == self) {
            return f.write_str(name);
        }
        match *self {
            Operand::Main(k) => write!(f, "m{k}"),
            Operand::Aux(k) => write!(f, "a{k}"),
            Operand::Pair(k) => write!(f, "a{k}:{}", u32::from(k) + 1),
            Operand::Immediate(value) => write!(f, "{value}"),
            Operand::Label(place) => write!(f, "L{place}"),
        }
    }
}

/// What may stand in one place of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// A main register.
    Main,
    /// A main register or a number.
    MainOrImmediate,
    /// An aux register.
    Aux,
    /// A main or an aux register.
    Word,
    /// A pair of aux registers.
    Pair,
    /// A pair of aux registers, or one.
    Vector,
    /// A number.
    Immediate,
    /// A label.
    Label,
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Class::Main => "a main register",
            Class::MainOrImmediate => "a main register or a 20-bit number",
            Class::Aux => "an aux register",
            Class::Word => "a main or an aux register",
            Class::Pair => "an aux pair such as a2:3",
            Class::Vector => "an aux register or pair",
            Class::Immediate => "a 20-bit number",
            Class::Label => "a label",
        })
    }
}

/// One place of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    /// What may stand there.
    pub class: Class,
    /// Whether the instruction reads it.
    pub reads: bool,
    /// Whether the instruction writes it.
    pub writes: bool,
}

impl Slot {
    /// Whether `operand` may stand here.
    pub fn accepts(self, operand: Operand) -> bool {
        let read_only = Operand::NAMED.iter().any(|&(named, _)| named == operand);
        let exists = !operand.registers().is_empty() || (read_only && !self.writes);
        match (self.class, operand) {
            (Class::Main | Class::MainOrImmediate | Class::Word, Operand::Main(_))
            | (Class::Aux | Class::Word | Class::Vector, Operand::Aux(_))
            | (Class::Pair | Class::Vector, Operand::Pair(_)) => exists,
            (Class::MainOrImmediate | Class::Immediate, Operand::Immediate(value)) => {
                IMMEDIATES.contains(&value)
            }
            (Class::Label, Operand::Label(_)) => true,
            _ => false,
        }
    }
}

/// An opcode with its operands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instruction {
    /// What it does.
    pub opcode: Opcode,
    /// One for each of the opcode's [slots](Info::slots).
    pub operands: Vec<Operand>,
}

impl Instruction {
    /// An instruction. Nothing is checked until its program is.
    pub fn new(opcode: Opcode, operands: impl Into<Vec<Operand>>) -> Instruction {
        Instruction { opcode, operands: operands.into() }
    }

    /// Each operand with its slot.
    pub fn slots(&self) -> impl Iterator<Item = (Slot, Operand)> {
        self.opcode.info().slots.iter().copied().zip(self.operands.iter().copied())
    }

    /// The registers that it writes, numbered as by [`Operand::registers`].
    pub fn written(&self) -> impl Iterator<Item = u8> {
        self.slots().filter(|(slot, _)| slot.writes).flat_map(|(_, operand)| operand.registers())
    }

    /// The writable registers that it reads, numbered as by [`Operand::registers`].
    pub fn read(&self) -> impl Iterator<Item = u8> {
        self.slots().filter(|(slot, _)| slot.reads).flat_map(|(_, operand)| operand.registers())
    }

    /// The bundle that it names, if it is a branch or `rpt`.
    pub fn target(&self) -> Option<usize> {
        match self.operands.last() {
            Some(&Operand::Label(place)) => Some(place as usize),
            _ => None,
        }
    }
}

impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.opcode.info().name)?;
        for (k, operand) in self.operands.iter().enumerate() {
            write!(f, "{} {operand}", if k == 0 { "" } else { "," })?;
        }
        Ok(())
    }
}
