//! The wide x86-64 back end: AVX2 and AVX-512, which Cranelift does not have.
//!
//! ```text
//! vectorised loop IR -> select -> instructions on virtual registers -> allocate -> assemble
//! ```
//!
//! | Register | Use |
//! |---|---|
//! | `rdi`, `rsi`, `rdx` | The arguments, the ranges and the workspace, as System V passes them |
//! | `rax`, `rdx` | Temporaries within one operation; never allocated |
//! | `rbp` | The caller's stack pointer, while there is a frame |
//! | `rsp` | The frame, aligned to 64: local memory, unless that is in the workspace, then spill slots |
//!
//! The constants follow the code, and are addressed relative to it.

mod allocate;
mod assemble;
mod fold;
mod indices;
mod instructions;
mod lanes;
mod listing;
mod liveness;
mod memory;
mod mnemonics;
mod regions;
mod select;
mod sequences;
mod shuffles;

use lanefuse_ir::loops::{Function, Native, Query};
use lanefuse_ir::vectorise::Machine;

pub use assemble::Code;

/// A set of x86-64 extensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Isa {
    /// AVX2 with FMA, F16C and BMI2.
    Avx2,
    /// Those and AVX-512 F, BW, CD, DQ and VL.
    Avx512,
}

impl Isa {
    /// What the vectoriser needs to know.
    pub const fn machine(self) -> Machine {
        let (bytes, registers, narrowest_masked) = match self {
            Isa::Avx2 => (32, 16, 4),
            Isa::Avx512 => (64, 32, 1),
        };
        Machine {
            bytes,
            registers,
            masked_bytes: Some(narrowest_masked),
            widening_loads: true,
            streaming: true,
        }
    }

    /// The machine code of a function that was legalised and vectorised for this ISA.
    pub fn compile(self, function: &Function) -> Code {
        allocate::run(self, &select::run(self, function))
    }
}

impl Native for Isa {
    fn has(&self, query: Query) -> bool {
        instructions::form(*self, query).is_some()
    }

    fn has_slow_divider(&self) -> bool {
        true
    }
}
