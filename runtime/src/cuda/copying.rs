//! Runs a call whose arrays are on the host, by copying them to the first GPU and back.

use lanefuse_ir::graph::Role;

use super::{DeviceCode, Gpu};
use crate::Error;
use crate::call::Resolved;

/// # Safety
///
/// As for [`Launcher::run`](crate::executable::Launcher::run).
pub(crate) unsafe fn run_on_host_arrays(code: &DeviceCode, call: &Resolved) -> Result<(), Error> {
    let gpu = Gpu::new(0)?;
    let (mut device_words, mut arrays) = (call.words.clone(), Vec::new());
    for (place, operand) in call.graph().operands.iter().enumerate() {
        let host = call.array(place);
        let array = match operand.role {
            Role::Scalar | Role::Status => continue,
            Role::Output => gpu.unfilled(host.geometry.clone())?,
            // SAFETY: the caller vouches for the arrays that are read.
            Role::Input | Role::Update => unsafe { gpu.copy_in(&host) }?,
        };
        device_words[place] = array.lend(&gpu)?.0;
        arrays.push((operand.role, array, host));
    }
    // SAFETY: the copies have the call's geometry, lie apart, and are used on this stream alone.
    unsafe { code.queue(&gpu, call, device_words) }?;
    gpu.synchronize()?;
    for (_, array, host) in arrays.iter().filter(|(role, ..)| *role != Role::Input) {
        // SAFETY: the caller lets us write this array, and its copy has its geometry.
        unsafe { gpu.copy_out(array, host) }?;
    }
    Ok(())
}
