//! The inverse sine, cosine and tangent.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, PI};

use super::coefficients::{ASIN, ATAN};
use super::float::{Number, odd_series};
use crate::Type;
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
///
/// Error: 2.36 ULP in `f32`, at 0.5002491; 2.25 in `f64`, at -0.505912165987995.
pub fn asin<L: Lanes>(x: Val<L>) -> Val<L> {
    let (is_steep, angle) = small_angle(x);
    is_steep.select(angle.fnma(2.0, FRAC_PI_2), angle).copysign(x)
}

/// The inverse cosine.
///
/// Error: 1.27 ULP in `f32`, at -0.50042796; 1.20 in `f64`, at -0.5051117692063146.
pub fn acos<L: Lanes>(x: Val<L>) -> Val<L> {
    let (is_steep, angle) = small_angle(x);
    let angle = angle.copysign(x);
    let steep = angle.fma(2.0, x.lt(0.0).select(x.splat(PI), 0.0));
    is_steep.select(steep, x.splat(FRAC_PI_2) - angle)
}

/// The angle in the first quadrant whose tangent, or cotangent where `is_steep`, is `short / long`.
fn quadrant_angle<L: Lanes>(short: Val<L>, long: Val<L>, is_steep: Val<L>) -> Val<L> {
    let angle = if short.ty() == Type::F32 {
        odd_series(short / long, ATAN)
    } else {
        // Turning back by pi/4 keeps the ratio within 1/2, which saves eight terms.
        let is_turned = (short + short).gt(long);
        let ratio = is_turned.select(short - long, short) / is_turned.select(short + long, long);
        let angle = odd_series(ratio, ATAN);
        is_turned.select(angle + FRAC_PI_4, angle)
    };
    is_steep.select(angle.splat(FRAC_PI_2) - angle, angle)
}

/// The inverse tangent.
///
/// Error: 1.98 ULP in `f32`, at 1.0167171; 1.90 in `f64`, at -0.5018708541410889.
pub fn atan<L: Lanes>(x: Val<L>) -> Val<L> {
    let (a, one) = (x.abs(), Number(1.0, 1.0));
    quadrant_angle(a.at_most(one), a.at_least(one), a.gt(one)).copysign(x)
}

/// The angle of the point (`x`, `y`).
///
/// Error: 2.04 ULP in `f32`, at (24.850128, 24.421919); 2.05 in `f64`, at (-5.66482051161424,
/// 10.718354732898923).
pub fn atan2<L: Lanes>(y: Val<L>, x: Val<L>) -> Val<L> {
    let (rise, run, one) = (y.abs(), x.abs(), x.splat(1.0));
    // Between them these keep a NaN from either side.
    let (short, long) = (rise.lesser(run), run.greater(rise));
    let overflows = (short + long).eq(f64::INFINITY);
    let [short, long] = overflows.patch([short, long.eq(0.0).select(one, long)], || {
        [short, long].map(|side| short.is_inf().select(one, side * 0.5))
    });
    let angle = quadrant_angle(short, long, rise.gt(run));
    x.has_sign_bit().select(x.splat(PI) - angle, angle).copysign(y)
}
