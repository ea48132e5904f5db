//! The sine, cosine and tangent.

use std::f64::consts::FRAC_1_PI;

use super::coefficients::{
    COS_TURNS, INVERSE_PI_32, INVERSE_PI_64, PI, PI_FROM_BELOW, SIN, SIN_TURNS, TAN,
};
use super::float::{Number, rounder, two_to};
use crate::Type;
use crate::lanes::{Lanes, Table, Val};

/// Up to here three parts of pi reduce an angle well enough.
const MODERATE: Number = Number(two_to(17), two_to(32));

/// The multiples of pi that an angle is measured from.
#[derive(Clone, Copy, PartialEq)]
enum Grid {
    /// `n pi`.
    Whole,
    /// `(n - 1/2) pi`.
    Offset,
    /// `n pi/2`.
    Halves,
}

impl Grid {
    fn spacing(self) -> f64 {
        if self == Grid::Halves { 0.5 } else { 1.0 }
    }

    /// One of three parts that add up to the distance between neighbours.
    fn part(self, k: usize) -> Number {
        if self == Grid::Offset { PI } else { PI_FROM_BELOW }.part(k).times(self.spacing())
    }
}

/// `[r, owed, parity]`: `x` lies `r - owed * grid.part(2)` from the nearest point of `grid`, and
/// `parity` is the lowest bit of that point's `n`, as a sign bit.
fn reduce<L: Lanes>(x: Val<L>, grid: Grid) -> [Val<L>; 3] {
    let shift = rounder(x.ty(), 0);
    let (shifted, n) = if grid == Grid::Offset {
        let shifted = x.fma(FRAC_1_PI, 0.5) + shift;
        (shifted, shifted - shift - 0.5)
    } else {
        let shifted = x.fma(FRAC_1_PI / grid.spacing(), shift);
        (shifted, shifted - shift)
    };
    // The first step is exact.
    let usual = [n.fnma(grid.part(1), n.fnma(grid.part(0), x)), n, shifted.parity()];
    if x.range().magnitude().max <= MODERATE.of(x.ty()) {
        return usual;
    }
    x.abs().gt(MODERATE).patch(usual, || reduce_huge(x, grid))
}

/// `|x| / (spacing pi)` modulo 2 in fixed point, as a high and a low word: the method of Payne and
/// Hanek, which multiplies the significand by just those bits of 1/pi that matter.
fn half_turns<L: Lanes>(x: Val<L>, grid: Grid) -> (Val<L>, Val<L>) {
    let (ty, bits) = (x.ty(), x.abs().to_bits());
    let (width, fraction) = (ty.bits(), ty.fraction_bits());
    let table = if ty == Type::F32 { Table::U32(INVERSE_PI_32) } else { Table::U64(INVERSE_PI_64) };
    let significand = bits & ((1u64 << fraction) - 1) | 1u64 << fraction;
    // The place in the table of the bit whose product with the significand's last is worth 1.
    let skipped = (2 * width - fraction - u32::from(grid != Grid::Halves)) as i32;
    let place = (bits >> fraction) + (skipped - ty.exponent_bias());
    let (first, left) = (place >> width.ilog2(), place & (width - 1));
    let right = left.splat(width) - left;
    let words = [first, first + 1, first + 2, first + 3].map(|index| index.lookup(table));
    let [w0, w1, w2] = [0, 1, 2].map(|k| words[k] << left | words[k + 1] >> right);
    let carried = significand.mul_high(w2);
    let low = significand * w1 + carried;
    let high = significand * w0 + significand.mul_high(w1);
    (low.lt(carried).select(high + 1, high), low)
}

/// [`reduce`] for any angle beyond [`MODERATE`].
fn reduce_huge<L: Lanes>(x: Val<L>, grid: Grid) -> [Val<L>; 3] {
    let ty = x.ty();
    let (width, fraction) = (ty.bits(), ty.fraction_bits());
    let (high, low) = half_turns(x, grid);
    // Adding a half makes the top bit the parity of `n`, and the others the distance plus a half.
    let high = high + (1u64 << (width - if grid == Grid::Offset { 1 } else { 2 }));
    let spare = width - 1 - fraction;
    // The low bits of `field`, as the fraction of a float of the given weight.
    let digits = |field: Val<L>, weight: f64, less: f64| {
        let unit = x.splat(weight);
        (unit | field & ((1u64 << fraction) - 1)) - weight * less
    };
    let step = two_to(-(fraction as i32));
    let top = digits(high >> spare, 1.0, 1.5);
    let middle = digits(high << (fraction - spare) | low >> (2 * spare + 1), step, 1.0);
    let bottom = digits(low << (fraction - 2 * spare - 1), step * step, 1.0);
    let (head, error) = top.add_exactly(middle);
    let [pi, pi_error] = [0, 1].map(|k| PI.part(k).times(grid.spacing()));
    let r = head.fma(pi, (error + bottom).fma(pi, head * pi_error));
    let r = if grid == Grid::Offset { r } else { r.flip_sign(x.sign_bit()) };
    // An infinity owes NaN, and any other angle nothing.
    [r, x * 0.0, high.sign_bit()]
}

/// The sine of the distance from `grid`, negated at its odd points.
fn sine<L: Lanes>(x: Val<L>, grid: Grid) -> Val<L> {
    let [r, owed, parity] = reduce(x, grid);
    let r = owed.fnma(grid.part(2), r).flip_sign(parity);
    let square = r * r;
    // Adding zero turns a cube of -0 into +0, whose negative multiple leaves `r` as it is.
    let sine = square.fma(r, 0.0).fma(SIN.of(square), r);
    // In `f32`, trying every input shows that no rounding carries the result past 1.
    let bound = Number(f64::INFINITY, 1.0);
    sine.at_most(bound).at_least(bound.times(-1.0))
}

/// The sine; never beyond 1.
///
/// Error: 1.90 ULP in `f32`, at 1.2802597e20; 1.65 in `f64`, at 4.580062745083254.
pub fn sin<L: Lanes>(x: Val<L>) -> Val<L> {
    sine(x, Grid::Whole)
}

/// The cosine; never beyond 1.
///
/// Error: 1.90 ULP in `f32`, at 257.68695; 1.69 in `f64`, at -0.5277802228692975.
pub fn cos<L: Lanes>(x: Val<L>) -> Val<L> {
    sine(x.abs(), Grid::Offset)
}

/// The tangent.
///
/// Error: 2.74 ULP in `f32`, at 113410.71; 2.52 in `f64`, at 17.341409985192673.
pub fn tan<L: Lanes>(x: Val<L>) -> Val<L> {
    let [r, owed, parity] = reduce(x, Grid::Halves);
    let square = r * r;
    // The last part joins the small terms, since a reciprocal would magnify a second rounding.
    let tangent = r + (square * r).fms(TAN.of(square), owed * Grid::Halves.part(2));
    parity.has_sign_bit().select(x.splat(-1.0) / tangent, tangent)
}

/// The sine and cosine of `2 pi u`, for an `f32` or `f64` from 0 to 1, to about 2 ULP.
pub fn sin_cos_turns<L: Lanes>(u: Val<L>) -> (Val<L>, Val<L>) {
    let shift = rounder(u.ty(), 2);
    let quarters = u + shift;
    let r = u - (quarters - shift);
    let square = r * r;
    let (sine, cosine) = (r * SIN_TURNS.of(square), square.fma(COS_TURNS.of(square), 1.0));
    let odd = quarters.parity();
    let second_half = (quarters.to_bits() << (u.ty().bits() - 2)).sign_bit();
    let swapped = odd.has_sign_bit();
    (
        swapped.select(cosine, sine).flip_sign(second_half),
        swapped.select(sine, cosine).flip_sign(second_half ^ odd),
    )
}

#[cfg(test)]
mod tests {
    use std::f64::consts::TAU;

    use super::*;
    use crate::Scalar;

    /// `sin(2 pi u)`, folded exactly into the first quarter so that it is accurate near its zeros.
    fn sine_of_turns(u: f64) -> f64 {
        let u = u - u.round();
        (u.abs().min(0.5 - u.abs()) * TAU).sin().copysign(u)
    }

    #[test]
    fn sines_and_cosines_of_turns_are_close() {
        // The reference is rounded as an `f64`, so that type is allowed twice as much.
        for (ty, epsilon) in [(Type::F32, f32::EPSILON.into()), (Type::F64, 2.0 * f64::EPSILON)] {
            for step in (0..1 << 24).step_by(257).chain((0..8).map(|eighth| eighth << 21)) {
                let u = f64::from(step) * two_to(-24);
                let (sine, cosine) = sin_cos_turns(Val(Scalar::from_float(ty, u)));
                for (found, turns) in [(sine, u), (cosine, u + 0.25)] {
                    let (found, expected) = (found.0.to_f64(), sine_of_turns(turns));
                    let is_close = (found - expected).abs() <= 1.25 * epsilon * expected.abs();
                    assert!(is_close, "{ty} at {u}: {found}, not {expected}");
                }
            }
        }
    }
}
