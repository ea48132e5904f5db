//! Division of floats by a uniform value, through its reciprocal and with IEEE's bits.

use super::simplify::exact_integer;
use crate::loops::{Access, Function, Inst, Lane, Opcode, Value};
use crate::range::Range;
use crate::scalar::two_to;
use crate::{Fused, Op, Scalar, Type};

/// Between this and its reciprocal, operands are too moderate for [`corrected`] to overflow or
/// underflow in either type.
const MODERATE: f64 = two_to(32);

/// The same for an `f64` dividend.
const LARGE: f64 = two_to(900);

/// Beside the seven operations of [`checked`], this many fit in the time of one `f64` division.
/// That is on Zen 5, whose divider is the fastest. None fit in that of an `f32` division.
const SPARE_OPERATIONS: u32 = 5;

/// Past this many, the rare paths cost more to compile than they are worth.
const MOST_DIVISIONS: u32 = 4;

/// `x / divisor`, if the operands' ranges allow a product that needs no check.
pub(super) fn as_product<'b>(x: Lane<'b>, divisor: Lane<'b>) -> Option<Lane<'b>> {
    if divisor.as_constant().is_some_and(has_exact_reciprocal) {
        return Some(x * (x.splat(1.0) / divisor));
    }
    let is_moderate = |x: Lane<'b>| x.range().magnitude().within(1.0 / MODERATE, MODERATE);
    let is_integer = exact_integer(x).is_some();
    if !can_correct(x, divisor) || !is_moderate(divisor) || !(is_integer || is_moderate(x)) {
        return None;
    }
    if is_integer && let Some((high, low)) = split_reciprocal(x.range(), divisor.as_constant()) {
        return Some(x.fma(f64::from(high), x * f64::from(low)));
    }
    Some(corrected(x, divisor))
}

/// Whether a region does so little but divide `f64`s that it would wait for the divider. Any
/// other is better off dividing, which costs one operation and goes on beside the rest.
pub(super) fn waits_for_divider(source: &Function, region: u32) -> bool {
    let (mut divisions, mut others) = (0, 0);
    for &value in &source.regions[region as usize].body {
        match source[value].opcode {
            // A loop that stores past the cache waits for memory instead.
            Opcode::Region(..) | Opcode::Store(Access::Streamed) => return false,
            Opcode::Apply(Op::Div) => match needs_divider(source, &source[value]) {
                true => divisions += 1,
                false => others += 1,
            },
            Opcode::Apply(op) => others += op.info().cost,
            _ => {}
        }
    }
    (1..=MOST_DIVISIONS).contains(&divisions) && others <= SPARE_OPERATIONS * divisions
}

/// `value` of `source`, if it divides `f64`s by a value from outside every loop: a product, and a
/// rare path for the operands that it does not serve. A short row would not repay a reciprocal.
pub(super) fn checked<'b>(
    source: &Function,
    value: Value,
    copy: &impl Fn(Value) -> Lane<'b>,
) -> Option<Lane<'b>> {
    let inst = &source[value];
    if !needs_divider(source, inst) || !source.regions[0].body.contains(&inst.args[1]) {
        return None;
    }
    let (x, divisor) = (copy(inst.args[0]), copy(inst.args[1]));
    as_product(x, divisor).or_else(|| {
        can_correct(x, divisor).then(|| {
            let size = x.abs();
            // Large for a tiny `x`, but NaN for zero, which `greater` then passes over.
            let mirror = (x.splat(f64::INFINITY).to_bits() + 1 - size.to_bits()).bitcast(x.ty());
            let expected = if is_negative(divisor) { -divisor } else { divisor };
            let is_moderate = expected.ge(1.0 / MODERATE) & expected.le(MODERATE);
            let is_rare = mirror.greater(size).gt(is_moderate.select(x.splat(LARGE), -1.0));
            is_rare.patch([corrected(x, divisor)], || [x / divisor])[0]
        })
    })
}

fn needs_divider(source: &Function, inst: &Inst) -> bool {
    inst.opcode == Opcode::Apply(Op::Div)
        && source.ty(inst.args[1]) == Type::F64
        && !source.constant(inst.args[1]).is_some_and(has_exact_reciprocal)
}

/// Whether a float and its reciprocal are both normal powers of two.
fn has_exact_reciprocal(divisor: Scalar) -> bool {
    let (ty, size) = (divisor.ty(), divisor.to_f64().abs());
    let limit = two_to(ty.exponent_bias() - 1);
    divisor.bits().trailing_zeros() >= ty.fraction_bits() && (1.0 / limit..=limit).contains(&size)
}

fn can_correct(x: Lane<'_>, divisor: Lane<'_>) -> bool {
    !x.is_uniform() && divisor.is_uniform() && x.has_fast_fma()
}

fn is_negative(divisor: Lane<'_>) -> bool {
    divisor.range().max < 0.0
}

/// Given the rounded reciprocal, one correction by the residual rounds correctly, as Markstein
/// showed for a faithful estimate and Brisebarre, Muller and Raina for this one. The divisor must
/// be positive unless it is known to be negative.
fn corrected<'b>(x: Lane<'b>, divisor: Lane<'b>) -> Lane<'b> {
    let reciprocal = x.splat(1.0) / divisor;
    let estimate = x * reciprocal;
    // The correction of a zero is -0 either way, which keeps that zero's sign.
    if is_negative(divisor) {
        estimate.fnma(divisor, x).fma(reciprocal, estimate)
    } else {
        estimate.fms(divisor, x).fnma(reciprocal, estimate)
    }
}

/// Two `f32`s whose sum is nearly `1 / divisor`, if `fma(x, high, x * low)` is the quotient for
/// each of a byte's worth of whole `x`. They are few enough to try.
fn split_reciprocal(range: Range, divisor: Option<Scalar>) -> Option<(f32, f32)> {
    let divisor = divisor.filter(|d| d.ty() == Type::F32 && range.max - range.min < 256.0)?;
    let reciprocal = 1.0 / divisor.to_f64();
    let high = reciprocal as f32;
    let low = (reciprocal - f64::from(high)) as f32;
    let is_right =
        |x: f32| x.fma(high, x * low).to_bits() == (x / divisor.to_f64() as f32).to_bits();
    (range.min as i32..=range.max as i32).all(|x| is_right(x as f32)).then_some((high, low))
}
