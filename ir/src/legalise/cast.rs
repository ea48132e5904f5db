//! Conversions, each rounding at most once.

use super::{half, saturate};
use crate::loops::Lane;
use crate::maths::rounder;
use crate::scalar::two_to;
use crate::{Op, Type};

pub(super) fn rewrite(op: Op, x: Lane<'_>, to: Type) -> Option<Lane<'_>> {
    let from = x.ty();
    let is_small = || x.range().magnitude().max < two_to(from.fraction_bits() as i32 - 1);
    Some(match op {
        Op::Cast => return cast(x, to),
        Op::Narrow => {
            let (least, greatest) = to.limits();
            x.max(least).min(greatest).cast(to)
        }
        Op::RoundToInt if is_small() => round_small(x),
        Op::RoundToInt if from == Type::F64 && !x.has_conversion(Op::TruncToInt, from, to) => {
            round_in_halves(x)
        }
        Op::RoundToInt => x.round_even().convert(Op::TruncToInt, to),
        Op::TruncToInt if from == Type::F64 => x.trunc().convert(Op::RoundToInt, to),
        _ => return None,
    })
}

fn cast(x: Lane<'_>, to: Type) -> Option<Lane<'_>> {
    let from = x.ty();
    Some(match (from, to) {
        (Type::Bool, _) if to.is_half() => {
            let one = x.constant(1u8).cast(to).to_bits();
            x.select(one, 0).bitcast(to)
        }
        (Type::Bool, _) => x.select(x.constant(1u8).cast(to), 0),
        (Type::F16 | Type::BF16, Type::F32) => half::widen(x),
        (Type::F16 | Type::BF16, _) => x.cast(Type::F32).cast(to),
        (_, Type::Bool) => x.ne(0),
        (Type::F32, Type::F16 | Type::BF16) => half::narrow(x, to),
        // Thirteen significant bits are two more than `f16` has, and are exact in an `f32` for
        // everything that does not round to 0 in `bf16`.
        (Type::F64, Type::F16 | Type::BF16) => {
            round_to_odd(x.to_bits(), 40).bitcast(from).cast(Type::F32).cast(to)
        }
        _ if from.is_float() == to.is_float() => return None,
        _ if from.is_float() => saturate::cast(x, to),
        // An integer that `f32` must round is infinite in `f16` either way.
        (_, Type::F16) => x.cast(Type::F32).cast(to),
        (_, Type::BF16) if x.range().magnitude().max <= two_to(24) => x.cast(Type::F32).cast(to),
        (_, Type::BF16) => to_f64_for_narrowing(x).cast(to),
        _ => return integer_to_float(x, to),
    })
}

fn integer_to_float(x: Lane<'_>, to: Type) -> Option<Lane<'_>> {
    let (from, signed) = (x.ty(), to.signed());
    if from != signed && x.range().fits(signed) {
        return Some(x.cast(signed).cast(to));
    }
    Some(match (from, to) {
        (Type::I32, _) => return None,
        // Each half converts exactly, so only their sum rounds.
        (Type::U32, _) => (x >> 16).cast(to) * 65536.0 + (x & 0xffff).cast(to),
        (_, Type::F32) => to_f64_for_narrowing(x).cast(to),
        _ if x.range().magnitude().max < two_to(51) => {
            let bias = x.constant(rounder(to, 0));
            (x + bias.bitcast(from)).bitcast(to) - bias
        }
        // Each half goes into the fraction of a float whose own value is then taken away.
        _ => {
            let (low_unit, high_unit) = (two_to(52), two_to(84));
            let offset = if from.is_signed() { two_to(63) } else { 0.0 };
            let low = (x.to_bits() & 0xffff_ffffu64).bitcast(to) | low_unit;
            let high = (x.to_bits() >> 32).bitcast(to) ^ (high_unit + offset);
            high - (high_unit + offset + low_unit) + low
        }
    })
}

/// Clears the low `dropped` bits, and sets the next one if any of them was set. A later rounding
/// at least two bits higher then gives what it would have given at first.
fn round_to_odd(x: Lane<'_>, dropped: u32) -> Lane<'_> {
    let low = (1u64 << dropped) - 1;
    (x | ((x & low) + low)) & !low
}

/// An `f64` that rounds to a narrower float as the integer itself does.
fn to_f64_for_narrowing(x: Lane<'_>) -> Lane<'_> {
    if x.range().magnitude().max <= two_to(53) {
        return x.cast(Type::F64);
    }
    let offset = if x.ty().is_signed() { 1u64 << 52 } else { 0 };
    let is_exact = ((x + offset).to_bits() >> 53).eq(0);
    is_exact.select(x, round_to_odd(x, 11)).cast(Type::F64)
}

/// `RoundToInt` of a float below `2**(fraction_bits - 1)`.
fn round_small(x: Lane<'_>) -> Lane<'_> {
    let bias = x.splat(rounder(x.ty(), 0));
    (x + bias).to_signed() - bias.to_signed()
}

/// `TruncToInt` of a float below `2**(fraction_bits - 1)`, where its range may not show that.
pub(super) fn truncate_small(x: Lane<'_>) -> Lane<'_> {
    let to = x.ty().signed();
    if x.has_conversion(Op::TruncToInt, x.ty(), to) {
        x.convert(Op::TruncToInt, to)
    } else {
        round_small(x.trunc())
    }
}

/// `RoundToInt` of an `f64`, as a multiple of `2**32` and an exact remainder.
fn round_in_halves(x: Lane<'_>) -> Lane<'_> {
    let bias = rounder(Type::F64, 0) * two_to(32);
    let high = x + bias;
    (high.to_signed() << 32) + round_small(x - (high - bias))
}
