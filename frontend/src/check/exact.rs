//! Weak integer constants, which are exact as Python's are, up to the range of `f64`.

use lanefuse_ir::graph::{NodeKind, Shape};
use lanefuse_ir::{Op, Scalar, Type, Typing};
use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::float::FloatCore;
use num_traits::{One, Signed, ToPrimitive, Zero};
use smallvec::SmallVec;

use super::{Checker, Value};
use crate::builtin::Lanewise;
use crate::catalogue::Accepts;
use crate::diagnostic::{Diagnostic, Result};
use crate::number::Number;

/// Every `f64` is below 2 to this power.
const MOST_BITS: u64 = 1024;

impl Checker<'_> {
    /// The weak number `n`.
    pub(super) fn whole_number(&mut self, n: BigInt) -> Result<Value> {
        if let Some(value) = n.to_i64().map(Scalar::from).or(n.to_u64().map(Scalar::from)) {
            return Ok(self.computed(value));
        }
        let float = n.to_f64().filter(|it| it.is_finite()).ok_or_else(|| self.beyond_f64())?;
        let float = self.constant(float.into());
        // This node only stands in for it: a kernel that needs the node is refused.
        let node = self.push(NodeKind::Apply(Op::Cast), &[float], Type::I64, Shape::new());
        self.weak.operations.insert(node, self.term.span);
        self.weak.floats.insert(node, float);
        self.weak.large.insert(node, n);
        Ok(self.value(node, Type::I64, true))
    }

    fn beyond_f64(&self) -> Diagnostic {
        (self.term.span.error("this integer overflows: it is too large even for f64"))
            .with_help("rearrange the formula so that each part is below 1.8e308")
    }

    /// The value of a constant that 64 bits do not hold.
    pub(super) fn as_large(&self, value: Value) -> Option<&BigInt> {
        self.weak.large.get(&value.node).filter(|_| value.weak)
    }

    /// A cast of such a constant to an integer, which wraps, or to a bool.
    pub(super) fn cast_large(&self, value: Value, ty: Type) -> Option<Scalar> {
        let low = self.as_large(value).filter(|_| !ty.is_float())? & BigInt::from(u64::MAX);
        Some(if ty == Type::Bool { true.into() } else { Scalar::from_bits(ty, low.to_u64()?) })
    }

    /// A function of weak constants, if 64 bits might not give its exact value.
    pub(super) fn fold_exactly(
        &mut self,
        function: Lanewise,
        values: &[Value],
    ) -> Result<Option<Value>> {
        if !values.iter().all(|it| it.weak) || !values.iter().any(|it| it.ty.is_integer()) {
            return Ok(None);
        }
        if values.iter().any(|value| value.ty.is_float()) {
            let scaled = self.scale_exactly(function, values);
            return Ok(scaled.map(|scaled| self.computed(scaled.into())));
        }
        let typing = function.signature().1;
        let constant = |&value: &Value| match self.as_constant(value.node) {
            _ if !Accepts::from(typing).includes(value.ty) => None,
            Some(small) => Some(small.to_integer().into()),
            None => self.as_large(value).cloned(),
        };
        let Some(args) = values.iter().map(constant).collect::<Option<SmallVec<[_; 3]>>>() else {
            return Ok(None);
        };
        let fraction: Scalar = match (function, &args[..]) {
            (Lanewise::TrueDivide, [a, b]) if !b.is_zero() => quotient(a, b).into(),
            (Lanewise::Op(Op::Pow), [a, n]) if n.is_negative() => match power(a, &-n) {
                Some(power) if !a.is_zero() => quotient(&BigInt::one(), &power).into(),
                _ => return Ok(None),
            },
            (Lanewise::Op(op), [a, b]) if typing == Typing::Comparison => {
                op.evaluate(Type::Bool, &[(a.cmp(b) as i64).into(), 0i64.into()])
            }
            (Lanewise::Op(Op::Pow), [a, n]) => {
                let power = power(a, n).ok_or_else(|| self.beyond_f64())?;
                return self.whole_number(power).map(Some);
            }
            _ => return evaluate(function, &args).map(|n| self.whole_number(n)).transpose(),
        };
        Ok(Some(self.computed(fraction)))
    }

    /// A product or quotient of a float and an integer that no float holds, rounded only once.
    fn scale_exactly(&self, function: Lanewise, values: &[Value]) -> Option<f64> {
        let is_long = |value: &Value| match self.as_constant(value.node) {
            Some(n) => value.ty.is_integer() && n.to_integer().abs() > 1 << f64::MANTISSA_DIGITS,
            None => self.as_large(*value).is_some(),
        };
        let fraction = |value: Value| match self.as_constant(value.node) {
            Some(x) if value.ty.is_float() => {
                let x = Some(x.to_f64()).filter(|x| x.is_finite() && *x != 0.0)?;
                let (digits, exponent, sign) = x.integer_decode();
                let digits = BigInt::from(digits) * sign;
                Some((digits << exponent.max(0), BigInt::one() << (-exponent).max(0)))
            }
            Some(n) => Some((n.to_integer().into(), BigInt::one())),
            None => Some((self.as_large(value)?.clone(), BigInt::one())),
        };
        let &[a, b] = values else { return None };
        values.iter().any(is_long).then_some(())?;
        let ((a, b), (c, d)) = (fraction(a)?, fraction(b)?);
        match function {
            Lanewise::Op(Op::Mul) => Some(quotient(&(a * c), &(b * d))),
            Lanewise::TrueDivide => Some(quotient(&(a * d), &(b * c))),
            _ => None,
        }
    }

    fn computed(&mut self, value: Scalar) -> Value {
        Value { literal: false, ..self.number(Number::weak(value)) }
    }
}

/// A function that gives an integer whatever the width. The rest work on 64 bits.
fn evaluate(function: Lanewise, args: &[BigInt]) -> Option<BigInt> {
    let op = match function {
        Lanewise::Op(op) => op,
        Lanewise::ShiftRight => Op::Sar,
        _ => return None,
    };
    // A negative count shifts everything out.
    let places = |count: &BigInt| count.to_u64().map_or(MOST_BITS, |count| count.min(MOST_BITS));
    Some(match (op, args) {
        (_, [x]) if op.info().typing == Typing::Rounding => x.clone(),
        (Op::Neg, [x]) => -x,
        (Op::Not, [x]) => !x,
        (Op::Abs, [x]) => x.abs(),
        (Op::Sign, [x]) => x.signum(),
        (Op::Square, [x]) => x * x,
        (Op::Relu, [x]) => x.clone().max(BigInt::ZERO),
        (Op::Add, [a, b]) => a + b,
        (Op::Sub, [a, b]) => a - b,
        (Op::Mul, [a, b]) => a * b,
        (Op::FloorDiv | Op::Mod | Op::Div | Op::Rem, [_, b]) if b.is_zero() => BigInt::ZERO,
        (Op::FloorDiv, [a, b]) => a.div_floor(b),
        (Op::Mod, [a, b]) => a.mod_floor(b),
        (Op::Div, [a, b]) => a / b,
        (Op::Rem, [a, b]) => a % b,
        (Op::Min, [a, b]) => a.min(b).clone(),
        (Op::Max, [a, b]) => a.max(b).clone(),
        (Op::And, [a, b]) => a & b,
        (Op::Or, [a, b]) => a | b,
        (Op::Xor, [a, b]) => a ^ b,
        (Op::Shl, [_, count]) if count.is_negative() => BigInt::ZERO,
        (Op::Shl, [a, count]) => a << places(count),
        (Op::Sar, [a, count]) if function == Lanewise::ShiftRight => a >> places(count),
        (Op::Fma, [a, b, c]) => a * b + c,
        (Op::Clamp, [x, low, high]) => x.max(low).min(high).clone(),
        _ => return None,
    })
}

/// `base ** exponent`, unless it is surely too large for `f64`.
fn power(base: &BigInt, exponent: &BigInt) -> Option<BigInt> {
    if base.bits() <= 1 {
        // Only the parity shows, and whether it is 0.
        return Some(base.pow(if exponent.is_zero() {
            0
        } else {
            2 - u32::from(exponent.is_odd())
        }));
    }
    let exponent = exponent.to_u32()?;
    ((base.bits() - 1) * u64::from(exponent) < MOST_BITS).then(|| base.pow(exponent))
}

/// `a / b`, rounded once unless it is subnormal.
fn quotient(a: &BigInt, b: &BigInt) -> f64 {
    // The quotient gets 64 bits or so, the last of which says whether anything is left over.
    let shift = 64 + b.bits() as i32 - a.bits() as i32;
    let (whole, rest) =
        (a.magnitude() << shift.max(0)).div_rem(&(b.magnitude() << (-shift).max(0)));
    let digits = whole.to_u128().expect("it has at most 65 bits") | u128::from(!rest.is_zero());
    let scale = |exponent: i32| f64::from_bits(((1023 - exponent).clamp(0, 2047) as u64) << 52);
    let magnitude = digits as f64 * scale(shift / 2) * scale(shift - shift / 2);
    if a.is_negative() == b.is_negative() { magnitude } else { -magnitude }
}
