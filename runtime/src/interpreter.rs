//! Runs the reference interpreter on a call's arrays.

use lanefuse_ir::Scalar;
use lanefuse_ir::graph::Role;
use lanefuse_ir::interpret::{self, Memory};

use crate::Error;
use crate::call::Resolved;

/// # Safety
///
/// As for [`Launcher::run`](crate::executable::Launcher::run).
pub(crate) unsafe fn run(call: &Resolved) -> Result<(), Error> {
    interpret::run(call.graph(), &call.extents, &mut Operands(call))
        .map_err(|failure| Error::out_of_memory(failure.bytes))
}

/// Made only by [`run`], whose caller vouches for the addresses.
struct Operands<'a>(&'a Resolved);

impl Memory for Operands<'_> {
    fn load(&self, place: usize) -> impl Iterator<Item = Scalar> {
        let operand = &self.0.graph().operands[place];
        let (number, elements) = match operand.role {
            Role::Scalar => (Some(Scalar::from_bits(operand.ty, self.0.words[place])), None),
            // SAFETY: the interpreter loads only inputs, and stores nothing until it has finished.
            _ => (None, Some(unsafe { self.0.array(place).load() })),
        };
        number.into_iter().chain(elements.into_iter().flatten())
    }

    fn store(&mut self, place: usize, elements: impl Iterator<Item = Scalar>) {
        // SAFETY: the interpreter stores only to outputs, and only values of their types.
        unsafe { self.0.array(place).store(elements) }
    }
}
