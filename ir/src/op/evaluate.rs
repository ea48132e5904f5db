//! What each operation means, on one lane. The interpreter and constant folding both use this.

use crate::lanes::Val;
use crate::scalar::two_to;
use crate::{Fused, Op, Scalar, Type, maths};

impl Op {
    /// Applies the operation to operands that it [accepts](Op::accepts), giving a `result`.
    #[inline]
    pub fn evaluate(self, result: Type, operands: &[Scalar]) -> Scalar {
        let operand = |k: usize| operands[k.min(operands.len() - 1)];
        let (a, b, c) = (operand(0), operand(1), operand(2));
        match self {
            Op::Select if a.bits() != 0 => b,
            Op::Select => c,
            Op::Cast | Op::TruncToInt => a.cast(result),
            Op::Bitcast => Scalar::from_bits(result, a.bits()),
            Op::RoundToInt => Scalar::from_float(result, a.to_f64().round_ties_even()),
            Op::Narrow => Scalar::from_float(result, a.to_f64()),
            _ => match a.ty() {
                Type::F32 => on_f32(self, [a, b, c]),
                Type::F64 => on_f64(self, [a, b, c]),
                _ => Scalar::from_integer(result, on_integers(self, [a, b, c])),
            },
        }
    }
}

macro_rules! on_floats {
    ($name:ident, $float:ty, $bits:ty) => {
        fn $name(op: Op, operands: [Scalar; 3]) -> Scalar {
            let [a, b, c] = operands.map(|x| <$float>::from_bits(x.bits() as $bits));
            let min = |a: $float, b: $float| if b < a || b.is_nan() { b } else { a };
            let max = |a: $float, b: $float| if b > a || b.is_nan() { b } else { a };
            // The truncating remainder is on the wrong side of zero for a flooring division.
            let wraps = |rest: $float| rest != 0.0 && (rest < 0.0) != (b < 0.0);
            Scalar::from(match op {
                Op::Eq => return (a == b).into(),
                Op::Ne => return (a != b).into(),
                Op::Lt => return (a < b).into(),
                Op::Le => return (a <= b).into(),
                Op::Gt => return (a > b).into(),
                Op::Ge => return (a >= b).into(),
                Op::IsNan => return a.is_nan().into(),
                Op::IsInf => return a.is_infinite().into(),
                Op::IsFinite => return a.is_finite().into(),
                Op::Add => a + b,
                Op::Sub => a - b,
                Op::Mul => a * b,
                Op::Div => a / b,
                Op::Rem => a % b,
                Op::Mod => match a % b {
                    rest if wraps(rest) => rest + b,
                    rest => rest.copysign(b),
                },
                Op::FloorDiv if b == 0.0 => a / b,
                // As in NumPy, the quotient agrees with `Mod`, which `floor(a / b)` may not.
                Op::FloorDiv => match (a - a % b) / b - <$float>::from(wraps(a % b)) {
                    zero @ 0.0 => zero.copysign(a / b),
                    near => near.floor() + <$float>::from(near - near.floor() > 0.5),
                },
                Op::Neg => -a,
                Op::Abs => a.abs(),
                Op::Sign if a == 0.0 => 0.0,
                Op::Sign => a.signum(),
                Op::Square => a * a,
                Op::Fma | Op::AddScaled => a.fma(b, c),
                Op::Fms => a.fma(b, -c),
                Op::Fnma => (-a).fma(b, c),
                Op::Min => min(a, b),
                Op::Max => max(a, b),
                Op::Clamp => min(max(a, b), c),
                Op::Relu => max(a, 0.0),
                Op::Lesser if a < b => a,
                Op::Greater if a > b => a,
                Op::Lesser | Op::Greater => b,
                Op::CopySign => a.copysign(b),
                Op::Sqrt => a.sqrt(),
                Op::Floor => a.floor(),
                Op::Ceil => a.ceil(),
                Op::Trunc => a.trunc(),
                Op::RoundEven => a.round_ties_even(),
                Op::RoundAway => a.round(),
                Op::Scale => scale(a.into(), b.into()) as $float,
                Op::Exponent => split(a.into()).0 as $float,
                Op::Mantissa if a < 0.0 => <$float>::NAN,
                Op::Mantissa => split(a.into()).1 as $float,
                _ => return maths::expand(op, &operands.map(Val)[..op.arity()]).expect(op.name()).0,
            })
        }
    };
}

on_floats!(on_f32, f32, u32);
on_floats!(on_f64, f64, u64);

/// The exponent and the mantissa of `x`.
fn split(x: f64) -> (f64, f64) {
    if x.is_nan() {
        (x, x)
    } else if x == 0.0 {
        (f64::NEG_INFINITY, 1.0)
    } else if x.is_infinite() {
        (f64::INFINITY, 1.0)
    } else {
        let lift = if x.is_subnormal() { 64 } else { 0 };
        let bits = (x.abs() * two_to(lift)).to_bits();
        let exponent = (bits >> 52) as i32 - 1023 - lift;
        (exponent.into(), f64::from_bits(bits & ((1 << 52) - 1) | 1f64.to_bits()))
    }
}

fn scale(x: f64, n: f64) -> f64 {
    if x == 0.0 || !x.is_finite() {
        return x;
    }
    let (exponent, mantissa) = split(x);
    let total = (exponent + n.floor()).clamp(-2000.0, 2000.0) as i32;
    // The first product is exact, so only the second rounds.
    mantissa.copysign(x) * two_to(total / 2) * two_to(total - total / 2)
}

/// The result on integers or bools, before it wraps to its type.
fn on_integers(op: Op, operands: [Scalar; 3]) -> i128 {
    let [a, b, c] = operands.map(Scalar::to_integer);
    let (ty, bits) = (operands[0].ty(), operands[0].bits());
    let count = operands[1].bits().min(ty.bits().into());
    let all_ones = if ty == Type::Bool { 1 } else { -1 };
    let wraps = || a % b != 0 && (a < 0) != (b < 0);
    match op {
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Mul => a.wrapping_mul(b),
        Op::Div | Op::Rem | Op::FloorDiv | Op::Mod if b == 0 => 0,
        Op::Div => a / b,
        Op::Rem => a % b,
        Op::FloorDiv => a / b - i128::from(wraps()),
        Op::Mod => a % b + b * i128::from(wraps()),
        Op::Pow if b < 0 && a.abs() != 1 => 0,
        Op::Pow => (0..ty.bits()).rev().fold(1i128, |power, bit| {
            power.wrapping_mul(power).wrapping_mul(if b >> bit & 1 == 1 { a } else { 1 })
        }),
        Op::Neg => -a,
        Op::Abs => a.abs(),
        Op::Sign => a.signum(),
        Op::Square => a.wrapping_mul(a),
        Op::Fma => a.wrapping_mul(b).wrapping_add(c),
        Op::Min => a.min(b),
        Op::Max => a.max(b),
        Op::Clamp => a.max(b).min(c),
        Op::Relu => a.max(0),
        Op::Eq => (a == b).into(),
        Op::Ne => (a != b).into(),
        Op::Lt => (a < b).into(),
        Op::Le => (a <= b).into(),
        Op::Gt => (a > b).into(),
        Op::Ge => (a >= b).into(),
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
        Op::Not => a ^ all_ones,
        Op::AndNot => a & !b,
        Op::BitSelect => a & b | !a & c,
        Op::Shl => a << count,
        Op::Shr => i128::from(bits) >> count,
        Op::Sar => Scalar::from_bits(ty.signed(), bits).to_integer() >> count,
        Op::Popcount => bits.count_ones().into(),
        Op::LeadingZeros => (bits.leading_zeros() - (64 - ty.bits())).into(),
        Op::MulHigh => a.wrapping_mul(b) >> ty.bits(),
        Op::MulLow32 => (a & 0xffff_ffff) * (b & 0xffff_ffff),
        _ => unreachable!("the verifier refuses `{op}` on {ty}"),
    }
}
