//! The error function and its complement, from piecewise polynomials.

use super::coefficients::{ERF, ERFC};
use super::exp::Unscaled;
use super::float::{Pieces, rounder};
use crate::lanes::{Lanes, Val};

/// The error function; never beyond 1.
///
/// Error: 2.46 ULP in `f32`, at 0.0017309136; 1.52 in `f64`, at 0.2192829822930515.
pub fn erf<L: Lanes>(x: Val<L>) -> Val<L> {
    let a = x.abs().at_most(ERF.limit);
    let index = a.fma(ERF.density, rounder(x.ty(), 0));
    let t = a - ERF.centres.at(index);
    t.fma(ERF.slope(index, t), ERF.values.at(index)).copysign(x)
}

/// `e^(-rate a^2)` times the function of `pieces`, for `a` from 0 to their limit.
///
/// The pieces' polynomials join the exponent, where they cost no rounding of their own.
pub fn gaussian_tail<L: Lanes>(a: Val<L>, rate: f64, pieces: &Pieces) -> Unscaled<L> {
    // From 2 to 32, so two bits of the exponent and two of the fraction count the pieces from 0.
    let spread = a.fma(pieces.density.times(2.0), 2.0);
    let index = spread.to_bits() >> (a.ty().fraction_bits() - 2);
    let t = a - pieces.centres.at(index);
    let (head, error) = (a * -rate).multiply_exactly(a);
    let tail = t.fma(pieces.slope(index, t), error);
    let power = Unscaled::exp_of_sum(head, tail, head + tail);
    Unscaled { fraction: power.fraction * pieces.values.at(index), ..power }
}

/// `1 - erf(x)`.
///
/// Error: 1.72 ULP in `f32`, at 5.1186543; 1.68 in `f64`, at 1.882438044726715.
pub fn erfc<L: Lanes>(x: Val<L>) -> Val<L> {
    let tail = gaussian_tail(x.abs().at_most(ERFC.limit), 1.0, &ERFC).scaled();
    x.lt(0.0).select(x.splat(2.0) - tail, tail)
}
