//! Conversions between `f32` and the two 16-bit floats, in integer arithmetic.

use crate::loops::{Function, Lane, Opcode, Value};
use crate::scalar::two_to;
use crate::{Op, Type};

/// How many more fraction bits `f32` has than `f16`.
const DROPPED: u32 = 13;

/// The difference between the exponent fields of equal numbers, in place in an `f32`.
const REBIAS: i32 = (Type::F32.exponent_bias() - Type::F16.exponent_bias()) << 23;

const F16_INFINITY: i32 = 0x7c00;
const F16_NAN: i32 = 0x7e00;
const BF16_NAN: i32 = 0x7fc0_0000;
const F16_LEAST_NORMAL: f64 = two_to(-14);

/// `value` of `source` as one logical operation, if it only changes the sign of a 16-bit float.
pub(super) fn fuse<'b>(
    source: &Function,
    value: Value,
    copy: &impl Fn(Value) -> Lane<'b>,
) -> Option<Lane<'b>> {
    let applied = |value: Value| match source[value].opcode {
        Opcode::Apply(op) => Some((op, source[value].args[0])),
        _ => None,
    };
    let ty = Some(source.ty(value)).filter(|ty| ty.is_half())?;
    let (Op::Cast, computed) = applied(value)? else { return None };
    let (op @ (Op::Abs | Op::Neg), widened) = applied(computed)? else { return None };
    let (Op::Cast, origin) = applied(widened)? else { return None };
    let bits = Some(copy(origin)).filter(|origin| origin.ty() == ty)?.to_bits();
    Some(if op == Op::Abs { bits & 0x7fff } else { bits ^ 0x8000 }.bitcast(ty))
}

pub(super) fn widen(x: Lane<'_>) -> Lane<'_> {
    let bits = x.to_bits().cast(Type::I32);
    if x.ty() == Type::BF16 {
        return (bits << 16).bitcast(Type::F32);
    }
    let size = bits & 0x7fff;
    let normal = (size << DROPPED) + REBIAS;
    let normal = size.lt(F16_INFINITY).select(normal, normal + REBIAS);
    // Read with the least normal exponent, a subnormal is too large by its leading one.
    let subnormal = (normal + (1 << 23)).bitcast(Type::F32) - F16_LEAST_NORMAL;
    let sign = ((bits ^ size) << 16).bitcast(Type::F32);
    size.lt(0x400).select(subnormal, normal.bitcast(Type::F32)) | sign
}

/// What gives `bits >> count`, rounded to nearest even, when it is shifted by `count`.
fn rounding(bits: Lane<'_>, count: u32) -> Lane<'_> {
    bits + ((1 << (count - 1)) - 1) + ((bits >> count) & 1)
}

pub(super) fn narrow(x: Lane<'_>, to: Type) -> Lane<'_> {
    // The 16 bits come out extended by their sign, so that packing keeps them.
    let bits = x.to_signed();
    let extended = if to == Type::BF16 {
        x.is_nan().select(bits.splat(BF16_NAN), rounding(bits, 16)) >> 16
    } else {
        let size = x.abs();
        let normal = (rounding(size.to_signed() - REBIAS, DROPPED) >> DROPPED).min(F16_INFINITY);
        // The last place of 0.5 is the least subnormal `f16`.
        let subnormal = (size + 0.5).to_signed() - x.splat(0.5).to_signed();
        let finite = size.lt(F16_LEAST_NORMAL).select(subnormal, normal);
        x.is_nan().select(bits.splat(F16_NAN), finite) | ((bits >> 16) & -0x8000)
    };
    let packs = x.has_conversion(Op::Narrow, Type::I32, Type::I16);
    extended.convert(if packs { Op::Narrow } else { Op::Cast }, Type::I16).bitcast(to)
}
