//! The inverse sine, cosine and tangent.

use std::f64::consts::{FRAC_PI_2, PI};

use super::coefficients::{ASIN, ATAN};
use super::float::{Number, odd_series};
use crate::lanes::{Lanes, Val};

/// Whether `a = |x|` is beyond 1/2, and `acos(a) / 2` if so, else `asin(a)`.
fn small_angle<L: Lanes>(x: Val<L>) -> (Val<L>, Val<L>) {
    let a = x.abs();
    let is_steep = a.gt(0.5);
    let folded = a.fnma(0.5, 0.5);
    // The two squares cross at 1/2, as do their roots.
    let square = (a * a).lesser(folded);
    let sine = a.lesser(folded.sqrt());
    (is_steep, (sine * square).fma(ASIN.of(square), sine))
}

/// The inverse sine.
pub fn asin<L: Lanes>(x: Val<L>) -> Val<L> {
    let (is_steep, angle) = small_angle(x);
    is_steep.select(angle.fnma(2.0, FRAC_PI_2), angle).copysign(x)
}

/// The inverse cosine.
pub fn acos<L: Lanes>(x: Val<L>) -> Val<L> {
    let (is_steep, angle) = small_angle(x);
    let angle = angle.copysign(x);
    let steep = angle.fma(2.0, x.lt(0.0).select(x.splat(PI), 0.0));
    is_steep.select(steep, x.splat(FRAC_PI_2) - angle)
}

/// The angle in the first quadrant whose tangent, or cotangent where `is_steep`, is `ratio`.
fn quadrant_angle<L: Lanes>(ratio: Val<L>, is_steep: Val<L>) -> Val<L> {
    let angle = odd_series(ratio, ATAN);
    is_steep.select(angle.splat(FRAC_PI_2) - angle, angle)
}

/// The inverse tangent.
pub fn atan<L: Lanes>(x: Val<L>) -> Val<L> {
    let a = x.abs();
    // The clamp spares the powers of the ratio from underflowing.
    let inverse = a.splat(1.0) / a.at_most(Number(1e10, 1e20));
    quadrant_angle(a.lesser(inverse), a.gt(1.0)).copysign(x)
}

/// The angle of the point (`x`, `y`).
pub fn atan2<L: Lanes>(y: Val<L>, x: Val<L>) -> Val<L> {
    let (rise, run) = (y.abs(), x.abs());
    // Between them these keep a NaN from either side.
    let (short, long) = (rise.lesser(run), run.greater(rise));
    // Two zeros and two infinities have no quotient.
    let diagonal = long.eq(0.0).select(long, 1.0);
    let ratio = short.eq(long).select(diagonal, short / long);
    let angle = quadrant_angle(ratio, rise.gt(run));
    x.has_sign_bit().select(x.splat(PI) - angle, angle).copysign(y)
}
