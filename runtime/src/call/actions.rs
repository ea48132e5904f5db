//! Follows a program's actions, for whichever target does them.

use std::ops::Range;

use lanefuse_ir::program::Action;

use crate::Error;

/// A target's side of each [`Action`].
pub(crate) trait Performer {
    /// Runs some nests in order, when the innermost loop has finished `round` rounds.
    fn run(&mut self, nests: Range<usize>, round: usize) -> Result<(), Error>;

    /// Whether the first byte of a scratch buffer is other than 0.
    fn is_set(&mut self, buffer: usize) -> Result<bool, Error>;

    /// Has two scratch buffers trade places.
    fn swap(&mut self, a: usize, b: usize);

    /// Does all of a program's actions.
    fn perform(&mut self, actions: &[Action], extents: &[usize]) -> Result<(), Error> {
        self.repeat(1, actions, extents)
    }

    /// Does at most `count` rounds of `body`.
    fn repeat(&mut self, count: usize, body: &[Action], extents: &[usize]) -> Result<(), Error> {
        for round in 0..count {
            for action in body {
                match *action {
                    Action::Run(ref nests) => self.run(nests.clone(), round)?,
                    Action::Repeat { ref count, ref body } => {
                        self.repeat(count.evaluate(extents), body, extents)?;
                    }
                    Action::LeaveUnless(flag) if self.is_set(flag as usize)? => {}
                    Action::LeaveUnless(_) => return Ok(()),
                    Action::Swap([a, b]) => self.swap(a as usize, b as usize),
                }
            }
        }
        Ok(())
    }
}
