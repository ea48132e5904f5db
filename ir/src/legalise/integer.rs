//! Integer arithmetic and bit counting.

use super::divide;
use crate::loops::Lane;
use crate::{Op, Type};

const LOW_HALF: u64 = 0xffff_ffff;

pub(super) fn rewrite(op: Op, [a, b, c]: [Lane<'_>; 3]) -> Option<Lane<'_>> {
    let ty = a.ty();
    Some(match op {
        Op::Neg => a.splat(0) - a,
        Op::Not => a ^ -1,
        Op::AndNot => a & !b,
        Op::BitSelect => (a & b) | c.and_not(a),
        Op::Min => b.lt(a).select(b, a),
        Op::Max => b.gt(a).select(b, a),
        Op::Clamp => a.max(b).min(c),
        Op::Relu => a.max(0),
        Op::Abs if !ty.is_signed() => a,
        Op::Abs if a.has(Op::Max) => a.max(-a),
        Op::Abs => (a ^ a.sign_fill()) - a.sign_fill(),
        Op::Sign if ty.is_signed() => a.max(-1).min(1),
        Op::Sign => a.min(1),
        Op::Square => a * a,
        Op::Fma => a * b + c,
        Op::Mul => product(a, b)?,
        Op::MulLow32 if ty == Type::U64 && !a.has(Op::Mul) => return None,
        Op::MulLow32 if !a.has(Op::Mul) => a.to_bits().mul_low32(b.to_bits()).bitcast(ty),
        Op::MulLow32 => (a & LOW_HALF) * (b & LOW_HALF),
        Op::MulHigh => high_product(a, b),
        Op::Div | Op::FloorDiv | Op::Rem | Op::Mod => divide::rewrite(op, a, b),
        Op::Pow => power(a, b),
        Op::Popcount => popcount(a.to_bits()).bitcast(ty),
        Op::LeadingZeros => leading_zeros(a.to_bits()).cast(ty),
        _ => return None,
    })
}

fn product<'b>(a: Lane<'b>, b: Lane<'b>) -> Option<Lane<'b>> {
    let (x, y) = (a.to_bits(), b.to_bits());
    let bits = match a.ty().bytes() {
        2 => return None,
        8 => x.mul_low32(y) + (((x >> 32).mul_low32(y) + (y >> 32).mul_low32(x)) << 32),
        _ => x.widened() * y.widened(),
    };
    Some(bits.cast(a.ty()))
}

fn high_product<'b>(a: Lane<'b>, b: Lane<'b>) -> Lane<'b> {
    let ty = a.ty();
    if ty.is_signed() && ty.bytes() >= 4 {
        // Read as unsigned, a negative factor is too large by 2**width.
        let unsigned = a.to_bits().mul_high(b.to_bits()).bitcast(ty);
        return unsigned - (a.sign_fill() & b) - (b.sign_fill() & a);
    }
    if ty.bytes() < 8 {
        return ((a.widened() * b.widened()) >> ty.bits()).cast(ty);
    }
    let (a_high, b_high) = (a >> 32, b >> 32);
    let first = a_high.mul_low32(b) + (a.mul_low32(b) >> 32);
    let second = a.mul_low32(b_high) + (first & LOW_HALF);
    a_high.mul_low32(b_high) + (first >> 32) + (second >> 32)
}

fn power<'b>(base: Lane<'b>, exponent: Lane<'b>) -> Lane<'b> {
    let ty = base.ty();
    if ty.bytes() == 1 && !base.has(Op::Mul) {
        return power(base.widened(), exponent.widened()).cast(ty);
    }
    // Only 1 and -1 survive a negative power, and for them its parity decides.
    let is_negative = exponent.lt(0);
    let natural = is_negative.select(exponent & 1, exponent).to_bits();
    let one = base.splat(1);
    let power = match natural.as_integer() {
        Some(n) => (0..128 - n.leading_zeros()).rev().fold(one, |power, bit| {
            if n >> bit & 1 == 1 { power * power * base } else { power * power }
        }),
        None => {
            let factor = |bits: Lane<'b>, square: Lane<'b>| (bits & 1).eq(0).select(one, square);
            let start = [factor(natural, base), base, natural >> 1];
            start[2].ne(0).repeat(start, |[power, square, bits]| {
                let square = square * square;
                ((bits >> 1).ne(0), [power * factor(bits, square), square, bits >> 1])
            })[0]
        }
    };
    (is_negative & base.abs().ne(1)).select(base.splat(0), power)
}

/// Sums ever wider fields of an unsigned integer.
fn popcount(x: Lane<'_>) -> Lane<'_> {
    let repeated = |byte: u64| byte * (u64::MAX / 0xff);
    let pairs = x - ((x >> 1) & repeated(0x55));
    let nibbles = (pairs & repeated(0x33)) + ((pairs >> 2) & repeated(0x33));
    let bytes = (nibbles + (nibbles >> 4)) & repeated(0x0f);
    let width = x.ty().bits();
    if x.has(Op::Mul) {
        return (bytes * repeated(1)) >> (width - 8);
    }
    (3..width.ilog2()).fold(bytes, |sums, step| sums + (sums >> (1u32 << step))) & 0xff
}

/// Reads an unsigned integer's length from the exponent of its nearest float.
fn leading_zeros(x: Lane<'_>) -> Lane<'_> {
    let width = x.ty().bits();
    if width < 32 && x.has_on(Op::LeadingZeros, Type::U32) {
        return x.cast(Type::U32).unary(Op::LeadingZeros).cast(x.ty()) - (32 - width);
    }
    // A zero some way below the leading one stops rounding from carrying into the exponent.
    let rounded_safely = || x.and_not(x >> 8);
    let float = match width {
        64 => rounded_safely().cast(Type::F64),
        32 => rounded_safely().to_signed().cast(Type::F32),
        _ => x.cast(Type::F32),
    };
    // The sign of a negative float adds to this, which gives no zeros, as it should.
    let exponent = (float.to_bits() >> float.ty().fraction_bits()).to_signed();
    let zeros = exponent.splat(float.ty().exponent_bias() + width as i32 - 1) - exponent;
    if width == 32 { zeros.max(0).min(width) } else { zeros.min(width) }
}
