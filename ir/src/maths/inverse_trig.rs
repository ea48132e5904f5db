//! The inverse sine, cosine and tangent.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, PI};

use super::coefficients::{ASIN, ATAN};
use super::float::{Number, odd_series};
use crate::Type;
use crate::lanes::{Lanes, Val};
use crate::scalar::two_to;

/// Whether `a = |x|` is beyond 1/2, and `acos(a) / 2` if so, else `asin(a)`.
fn small_angle<L: Lanes>(x: Val<L>) -> (Val<L>, Val<L>) {
    let a = x.abs();
    let is_steep = a.gt(0.5);
    let folded = a.fnma(0.5, 0.5);
    // The two squares cross at 1/2, as do their roots.
    let square = (a * a).lesser(folded);
    let sine = a.lesser(folded.sqrt());
    (is_steep, ASIN.of(square).fma(sine * square, sine))
}

/// The inverse sine.
///
/// Error: 2.36 ULP in `f32`, at 0.5002491; 2.25 in `f64`, at -0.505912165987995.
pub fn asin<L: Lanes>(x: Val<L>) -> Val<L> {
    let (is_steep, angle) = small_angle(x);
    is_steep.select(angle.fnma(2.0, FRAC_PI_2), angle).with_sign_of(x)
}

/// The inverse cosine.
///
/// Error: 1.27 ULP in `f32`, at -0.50042796; 1.20 in `f64`, at -0.5051117692063146.
pub fn acos<L: Lanes>(x: Val<L>) -> Val<L> {
    let (is_steep, angle) = small_angle(x);
    let angle = angle.with_sign_of(x);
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
    quadrant_angle(a.at_most(one), a.at_least(one), a.gt(one)).with_sign_of(x)
}

/// The angle of the point (`x`, `y`).
///
/// Error: 2.04 ULP in `f32`, at (24.850128, 24.421919); 2.05 in `f64`, at (-5.66482051161424,
/// 10.718354732898923).
pub fn atan2<L: Lanes>(y: Val<L>, x: Val<L>) -> Val<L> {
    let (rise, run) = (y.abs(), x.abs());
    // Between them these keep a NaN from either side.
    let (short, long) = (rise.lesser(run), run.greater(rise));
    // The least number keeps the origin from 0/0, and changes nothing else.
    let long = long.at_least(Number(two_to(-149), f64::from_bits(1)));
    let may_overflow = short.gt(Number(two_to(125), two_to(1021)));
    let [short, long] = may_overflow.patch([short, long], || {
        [short, long].map(|side| short.is_inf().select(side.at_most(Number(1.0, 1.0)), side * 0.5))
    });
    let angle = quadrant_angle(short, long, rise.gt(run));
    x.has_sign_bit().select(x.splat(PI) - angle, angle).with_sign_of(y)
}
