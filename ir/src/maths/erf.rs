//! The error function and its complement.

use super::coefficients::{ERF, ERFC};
use super::exp::Unscaled;
use crate::lanes::{Lanes, Val};

/// The error function; never beyond 1.
///
/// Error: 2.46 ULP in `f32`, at 0.0017309136; 1.52 in `f64`, at 0.21928178871861004.
pub fn erf<L: Lanes>(x: Val<L>) -> Val<L> {
    ERF.of(x.abs().at_most(ERF.limit)).with_sign_of(x)
}

/// `1 - erf(x)`.
///
/// Error: 2.34 ULP in `f32`, at 0.83227247; 1.99 in `f64`, at 2.9496217582080906e-6.
pub fn erfc<L: Lanes>(x: Val<L>) -> Val<L> {
    let a = x.abs().at_most(ERFC.limit);
    let (divisor, power) = (ERFC.of(a), Unscaled::exp_of_product(a, -a));
    let (large, small) = power.over(divisor);
    let tail = power.exponent.scale(large + small);
    x.lt(0.0).select(x.splat(2.0) - tail, tail)
}
