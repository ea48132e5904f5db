//! The maths library: every approximated function, written once over [`Lanes`].

use crate::Op;
use crate::lanes::{Lanes, Val};

/// The routine for `op` on `f32` or `f64` operands, if it is an approximated function.
pub fn expand<L: Lanes>(op: Op, operands: &[Val<L>]) -> Option<Val<L>> {
    let x = operands[0];
    Some(match op {
        Op::Rsqrt => x.splat(1.0) / x.sqrt(),
        _ => return None,
    })
}
