//! The exactly defined operations on floats.

use super::remainder;
use crate::loops::Lane;
use crate::scalar::two_to;
use crate::{Op, Type};

pub(super) fn rewrite(op: Op, [a, b, c]: [Lane<'_>; 3]) -> Option<Lane<'_>> {
    let ty = a.ty();
    Some(match op {
        Op::Neg => a ^ -0.0,
        Op::Abs => (a.to_bits() & ty.signed().limits().1).bitcast(ty),
        Op::CopySign => a.splat(-0.0).to_bits().bit_select(b.to_bits(), a.to_bits()).bitcast(ty),
        Op::Sign => a.abs().gt(0.0).select(a.sign_bit() | 1.0, a.abs()),
        Op::Square => a * a,
        Op::Fma if ty == Type::F32 => fma_through_f64(a, b, c),
        Op::Fms => a.fma(b, -c),
        Op::Fnma if b.is_uniform() => a.fma(-b, c),
        Op::Fnma => (-a).fma(b, c),
        Op::AddScaled if a.has_fast_fma() => a.fma(b, c),
        Op::AddScaled => b.ne(1.0).patch([a + c], || [a.fma(b, c)])[0],
        Op::IsNan => a.ne(a),
        Op::IsInf => a.abs().eq(f64::INFINITY),
        Op::IsFinite => a.abs().lt(f64::INFINITY),
        Op::Lesser => a.lt(b).select(a, b),
        Op::Greater => a.gt(b).select(a, b),
        Op::Min => extreme(Op::Lesser, a, b),
        Op::Max => extreme(Op::Greater, a, b),
        Op::Relu => a.max(0.0),
        Op::Clamp if b.is_uniform() && c.is_uniform() => {
            nan_if(b.is_nan() | c.is_nan(), c.lesser(b.greater(a)))
        }
        Op::Clamp => a.max(b).min(c),
        Op::RoundEven => round_magnitude(a, |nearest| nearest),
        Op::Trunc => round_magnitude(a, |nearest| step_down_to(a.abs(), nearest)),
        Op::Floor => step_down_to(a, a.round_even()),
        Op::Ceil => -(-a).floor(),
        // Adding a half would round the float just below it up to 1.
        Op::RoundAway => {
            let almost_half = 0.5 - two_to(-2 - ty.fraction_bits() as i32);
            (a + (a.sign_bit() | almost_half)).trunc()
        }
        Op::Rem | Op::Mod | Op::FloorDiv => remainder::rewrite(op, a, b),
        _ => return None,
    })
}

/// `x`, or NaN where a uniform condition holds, for one logical operation in the loop.
fn nan_if<'b>(condition: Lane<'b>, x: Lane<'b>) -> Lane<'b> {
    x | condition.select(x.splat(f64::NAN), 0.0)
}

/// `Min` or `Max` from `pick`, which gives its second operand for equals and for NaN.
fn extreme<'b>(pick: Op, a: Lane<'b>, b: Lane<'b>) -> Lane<'b> {
    // Equal operands have equal bits unless they are zeros, so then either may come second.
    if !a.range().nan && !a.range().contains(0.0) {
        return a.binary(pick, b);
    }
    let picked = b.binary(pick, a);
    if b.is_uniform() { nan_if(b.is_nan(), picked) } else { b.is_nan().select(b, picked) }
}

/// Rounds `|x|` to the nearest whole number, lets `adjust` move that, and restores the sign.
fn round_magnitude<'b>(x: Lane<'b>, adjust: impl FnOnce(Lane<'b>) -> Lane<'b>) -> Lane<'b> {
    let all_whole = two_to(x.ty().fraction_bits() as i32);
    let rounded = adjust(x.abs() + all_whole - all_whole) | x.sign_bit();
    x.abs().lt(all_whole).select(rounded, x)
}

/// The floor of `x`, given the whole number nearest to it.
fn step_down_to<'b>(x: Lane<'b>, nearest: Lane<'b>) -> Lane<'b> {
    nearest - nearest.gt(x).select(x.splat(1.0), 0.0)
}

/// The product is exact in `f64`. The sum is rounded to odd, so narrowing it rounds only once.
fn fma_through_f64<'b>(a: Lane<'b>, b: Lane<'b>, c: Lane<'b>) -> Lane<'b> {
    let [a, b, c] = [a, b, c].map(|x| x.cast(Type::F64));
    let product = a * b;
    let sum = product + c;
    let from_c = sum - product;
    let error = (product - (sum - from_c)) + (c - from_c);
    let overshot = (error ^ sum).to_bits() >> 63;
    let odd = ((sum.to_bits() - overshot) | 1).bitcast(Type::F64);
    error.abs().gt(0.0).select(odd, sum).cast(Type::F32)
}
