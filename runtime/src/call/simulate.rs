//! Calls on a tile machine of the caller's choice, with a profile.

use std::sync::Arc;

use super::launch::Launch;
use super::{Call, Outputs, Resolved};
use crate::executable::{Launcher, Program};
use crate::tile::{Machine, Profile, Vertices};
use crate::{Error, float_mode};

impl Call<'_> {
    /// Compiles the kernel for `machine` and runs it there, whatever the target, and also returns
    /// where the cycles went. [`Settings::tiles`](crate::Settings::tiles) overrides the machine's.
    ///
    /// ```
    /// use lanefuse::tile::{Machine, Phase};
    ///
    /// let (kernel, x) = (lanefuse::Kernel::parse("x * x")?, vec![3.0f32; 6144]);
    /// let one_tile = Machine { tiles: 1, ..Machine::mk1() };
    /// let (outputs, profile) = kernel.call().input("x", &x).simulate(&one_tile)?;
    /// assert_eq!(Vec::<f32>::try_from(outputs)?, [9.0; 6144]);
    /// assert!(profile.cycles(Phase::Compute) < 6144);
    /// # Ok::<(), lanefuse::Error>(())
    /// ```
    pub fn simulate(self, machine: &Machine) -> Result<(Outputs, Profile), Error> {
        let mut launch = self.with_request(|request| {
            let call = Resolved::new(request)?;
            let compile = || Vertices::compile(call.graph(), &call.layouts(), machine.clone());
            let vertices = float_mode::isolated(compile)?;
            Launch::of_program(request, call, Program::Tile(Arc::new(vertices)))
        })?;
        // SAFETY: the call is consumed, so its exclusive borrows are used here alone.
        let outputs = unsafe { launch.run_own(self.bindings.iter().map(|x| &x.argument)) }?;
        let Launcher::Tile(simulation) = launch.launcher else {
            unreachable!("the program is for tiles")
        };
        Ok((outputs, simulation.profile.expect("a run leaves its profile")))
    }
}
