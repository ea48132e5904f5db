//! The exact remainder of floats, and the flooring division that agrees with it.

use crate::Op;
use crate::loops::Lane;
use crate::maths::split;
use crate::scalar::two_to;

/// `Rem`, `Mod` or `FloorDiv`.
pub(super) fn rewrite<'b>(op: Op, a: Lane<'b>, b: Lane<'b>) -> Lane<'b> {
    let size = of_magnitudes(a.abs(), b.abs());
    let rest = size | a.sign_bit();
    if op == Op::Rem {
        return rest;
    }
    // The truncating remainder is on the wrong side of zero for a flooring division.
    let wraps = size.gt(0.0) & (a ^ b).to_signed().lt(0);
    if op == Op::Mod {
        return wraps.select(rest + b, size | b.sign_bit());
    }
    let near = (a - rest) / b - wraps.select(a.splat(1.0), 0.0);
    let floor = near.floor();
    let nearest = (near - floor).gt(0.5).select(floor + 1.0, floor);
    let nearest = near.eq(0.0).select((a ^ b).sign_bit(), nearest);
    b.eq(0.0).patch([nearest], || [a / b])[0]
}

/// Takes `quotient` times `b` from `a`. While that is below `2**fraction_bits`, the rounded
/// quotient is at most one too high, and the difference is exact.
fn reduce<'b>(a: Lane<'b>, b: Lane<'b>, quotient: Lane<'b>) -> Lane<'b> {
    let rest = quotient.trunc().fnma(b, a);
    rest.lt(0.0).select(rest + b, rest)
}

fn of_magnitudes<'b>(a: Lane<'b>, b: Lane<'b>) -> Lane<'b> {
    let precision = a.ty().fraction_bits() as i32;
    let quotient = a / b;
    let is_usual = quotient.lt(two_to(precision)) & b.lt(f64::INFINITY);
    let long_division = || {
        let start = (a.is_finite() & b.gt(0.0)).select(a, f64::NAN);
        let [_, mantissa] = split(b);
        let digit = mantissa * two_to(1 - precision);
        start.ge(b).repeat([start], |[rest]| {
            // `b` times a power of two, large enough for one step.
            let multiple = (digit * (rest & f64::INFINITY)).greater(b);
            let rest = reduce(rest, multiple, rest / multiple);
            (rest.ge(b), [rest])
        })
    };
    (!is_usual).patch([reduce(a, b, quotient)], long_division)[0]
}
