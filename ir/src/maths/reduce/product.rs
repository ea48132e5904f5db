//! Products of floats, with mantissa and exponent apart so that no partial product leaves the range.
//!
//! A mantissa has its number's sign, and a magnitude from 1 to 2 unless it is 0, infinite or NaN.
//! The tree multiplies 64 of them, which cannot overflow.

use super::{Part, tree};
use crate::lanes::{Lanes, Val};
use crate::maths::float::power_of_two;
use crate::scalar::two_to;

/// By this many bits any finite factor can move towards 1 and be far from both ends of the range.
const SHIFT: i32 = 64;

/// A chain's mantissa, and the sum of its biased exponents, after one more factor.
pub(super) fn step<L: Lanes>([mantissa, exponents]: [Val<L>; 2], x: Val<L>) -> [Val<L>; 2] {
    let product = mantissa * x;
    let [mantissa, exponent] = is_abnormal(product).patch(split(product), || {
        let is_small = x.abs().lt(1.0);
        let moved = x * is_small.select(x.splat(two_to(SHIFT)), two_to(-SHIFT));
        let [mantissa, exponent] = split_unless_abnormal(mantissa * moved);
        [mantissa, exponent - is_small.select(exponent.splat(SHIFT), -SHIFT)]
    });
    [mantissa, exponents + exponent]
}

/// The mantissa and the exponent after a block of `count` more factors.
pub(super) fn merge<L: Lanes>(state: &[Val<L>], summary: &[Val<L>], count: Val<L>) -> [Val<L>; 2] {
    let [mantissa, exponent] = split_unless_abnormal(state[0] * summary[0]);
    let biases = (count + 1).cast(exponent.ty()) * mantissa.ty().exponent_bias();
    [mantissa, state[1] + (summary[1] + exponent - biases).cast(state[1].ty())]
}

/// The number with a mantissa and an exponent, rounded once.
pub(super) fn finish<L: Lanes>(mantissa: Val<L>, exponent: Val<L>) -> Val<L> {
    let (ty, bias) = (mantissa.ty(), mantissa.ty().exponent_bias());
    let exponent = exponent.max(2 - 2 * bias).min(2 * bias).cast(ty.signed());
    let half = exponent >> 1;
    mantissa * power_of_two(half + bias) * power_of_two(exponent - half + bias)
}

/// The plain product of one factor from each chain, and whether it may have left the range on the
/// way. If it did not, it has the bits that the mantissas give.
pub(super) fn plain<L: Lanes>(factors: &[Val<L>]) -> (Val<L>, Val<L>) {
    let mut least = None;
    let product = tree(factors.len(), &mut |part: Part<Val<L>>| match part {
        Part::Chain(k) => factors[k],
        Part::Pair(a, b) => {
            let product = a * b;
            least = Some(least.map_or(product.abs(), |least| product.abs().lesser(least)));
            product
        }
    });
    let least_normal = two_to(1 - product.ty().exponent_bias());
    let is_sound = least.map(|least| least.gt(least_normal) & product.is_finite());
    (product, is_sound.map_or(product.constant(false), |is_sound| !is_sound))
}

/// The bits of the exponent, where they stand.
fn field<L: Lanes>(x: Val<L>) -> Val<L> {
    (x & f64::INFINITY).bitcast(x.ty().signed())
}

/// Whether `x` is 0, subnormal, infinite or NaN. Adding one wraps the last two below the first.
fn is_abnormal<L: Lanes>(x: Val<L>) -> Val<L> {
    let one = 1i64 << x.ty().fraction_bits();
    (field(x) + one).lt(2 * one)
}

/// The mantissa and the biased exponent of a normal number.
fn split<L: Lanes>(x: Val<L>) -> [Val<L>; 2] {
    let (ty, field) = (x.ty(), field(x));
    [(x ^ field.bitcast(ty)) | 1.0, (field.to_bits() >> ty.fraction_bits()).bitcast(field.ty())]
}

/// The same of a number that is not subnormal.
fn split_unless_abnormal<L: Lanes>(x: Val<L>) -> [Val<L>; 2] {
    let [mantissa, exponent] = split(x);
    [is_abnormal(x).select(x, mantissa), exponent]
}
