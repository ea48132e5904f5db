//! Virtual registers, labels and lines of PTX.

use std::fmt::{self, Write};

use lanefuse_ir::Type;

/// A bank of registers. They are untyped: each instruction names the type that it reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Bank {
    Predicate,
    /// Only on the way to and from an `f16` conversion.
    B16,
    /// Also holds narrower types: signed integers sign-extended, the rest zero-extended.
    B32,
    B64,
}

impl Bank {
    const ALL: [Bank; 4] = [Bank::Predicate, Bank::B16, Bank::B32, Bank::B64];

    pub fn of(ty: Type) -> Bank {
        match ty {
            Type::Bool => Bank::Predicate,
            _ if ty.bytes() == 8 => Bank::B64,
            _ => Bank::B32,
        }
    }

    fn prefix(self) -> &'static str {
        ["%p", "%h", "%r", "%d"][self as usize]
    }
}

/// The type suffix of an instruction that only moves or combines bits.
impl fmt::Display for Bank {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["pred", "b16", "b32", "b64"][*self as usize])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Reg {
    pub bank: Bank,
    number: u32,
}

impl fmt::Display for Reg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.bank.prefix(), self.number)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Label(u32);

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "L{}", self.0)
    }
}

/// The body of an entry point.
#[derive(Default)]
pub(super) struct Writer {
    text: String,
    registers: [u32; 4],
    labels: u32,
}

/// Appends an instruction.
macro_rules! put {
    ($writer:expr, $($format:tt)*) => { $writer.line(format_args!($($format)*)) };
}

/// Appends `mnemonic new, operands`, and gives the new register of the named bank.
macro_rules! define {
    ($writer:expr, $bank:expr, $mnemonic:literal, $($operands:tt)*) => {
        $writer.define($bank, format_args!($mnemonic), format_args!($($operands)*))
    };
}

pub(super) use {define, put};

impl Writer {
    pub fn register(&mut self, bank: Bank) -> Reg {
        self.registers[bank as usize] += 1;
        Reg { bank, number: self.registers[bank as usize] - 1 }
    }

    pub fn line(&mut self, instruction: fmt::Arguments<'_>) {
        writeln!(self.text, "    {instruction};").expect("a String takes any text");
    }

    pub fn define(
        &mut self,
        bank: Bank,
        mnemonic: fmt::Arguments<'_>,
        operands: fmt::Arguments<'_>,
    ) -> Reg {
        let result = self.register(bank);
        put!(self, "{mnemonic} {result}, {operands}");
        result
    }

    /// A new register that starts with the value of `source`.
    pub fn copy(&mut self, source: Reg) -> Reg {
        let bank = source.bank;
        define!(self, bank, "mov.{bank}", "{source}")
    }

    pub fn label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels - 1)
    }

    pub fn place(&mut self, label: Label) {
        writeln!(self.text, "{label}:").expect("a String takes any text");
    }

    /// Starts a loop. Gives the label of its top and the one for [`Writer::close_loop`] to place.
    pub fn open_loop(&mut self) -> (Label, Label) {
        let (top, exit) = (self.label(), self.label());
        self.place(top);
        (top, exit)
    }

    pub fn close_loop(&mut self, (top, exit): (Label, Label)) {
        put!(self, "bra {top}");
        self.place(exit);
    }

    /// Jumps unless one signed index is below another.
    pub fn leave_unless_below(&mut self, index: Reg, limit: Reg, exit: Label) {
        let done = define!(self, Bank::Predicate, "setp.ge.s64", "{index}, {limit}");
        put!(self, "@{done} bra {exit}");
    }

    /// Waits for the warp's other threads, and orders their memory accesses with this one's.
    pub fn synchronise(&mut self) {
        put!(self, "bar.warp.sync 0xffffffff");
    }

    /// The register declarations and the instructions.
    pub fn finish(self) -> String {
        let used = Bank::ALL.into_iter().zip(self.registers).filter(|&(_, count)| count > 0);
        let declare =
            |(bank, count): (Bank, u32)| format!("    .reg .{bank} {}<{count}>;\n", bank.prefix());
        used.map(declare).collect::<String>() + &self.text
    }
}
