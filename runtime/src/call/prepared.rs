//! Calls for hot loops.

use std::fmt;

use super::launch::Launch;
use super::{Argument, Arguments, Outputs};
use crate::array::Alignment;
use crate::float_mode::DefaultMode;
use crate::{Error, Kernel};

/// A compiled call that takes its arguments by position; see [`Call::prepare`](crate::Call::prepare).
///
/// While the arrays keep their types, shapes and strides, and every output has a buffer, a run
/// looks nothing up and allocates nothing. Other arguments work too: it fits itself to them.
///
/// ```
/// let kernel = lanefuse::Kernel::parse("y = y + gain * x;")?;
/// let (x, mut y) = ([1.0f32; 16], [0.0f32; 16]);
/// let call = kernel.call().input("gain", 0.0).input("x", &x).inout("y", &mut y);
/// let mut mix = call.prepare()?;
/// for gain in [0.5, 0.25] {
///     mix.run((gain, &x, &mut y))?;
/// }
/// assert_eq!(y, [0.75; 16]);
/// # Ok::<(), lanefuse::Error>(())
/// ```
pub struct Prepared {
    kernel: Kernel,
    launch: Launch,
}

impl Prepared {
    pub(super) fn new(kernel: Kernel, launch: Launch) -> Prepared {
        Prepared { kernel, launch }
    }

    /// Runs the kernel on arguments in the order that the call gave its examples, and returns the
    /// outputs that had no buffer.
    #[inline]
    pub fn run<'a>(&mut self, arguments: impl Arguments<'a>) -> Result<Outputs, Error> {
        let mut arguments = arguments.into_list();
        let _mode = DefaultMode::enter();
        let arguments = &*arguments.as_mut();
        if !self.launch.adopt(arguments.iter()) {
            self.refit(arguments)?;
        }
        // SAFETY: the launch has just taken these arguments, which are held exclusively.
        unsafe { self.launch.run(Alignment::CacheLine) }
    }

    #[cold]
    fn refit(&mut self, arguments: &[Argument]) -> Result<(), Error> {
        let (expected, given) = (self.launch.places.len(), arguments.len());
        if given != expected {
            let operands = self.kernel.definition().operands();
            let names: Vec<_> =
                self.launch.places.iter().map(|&k| operands[k].name.as_str()).collect();
            return Err(Error::argument(format!(
                "the call was prepared with {expected} arguments ({}), but is given {given}",
                names.join(", ")
            )));
        }
        self.launch.refit(&self.kernel, arguments.iter())
    }
}

impl fmt::Debug for Prepared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Prepared").field("kernel", &self.kernel).finish_non_exhaustive()
    }
}
