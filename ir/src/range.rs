//! Bounds on values, which let expansion drop the checks that a kernel cannot need.

use crate::scalar::two_to;
use crate::{Op, Scalar, Type};

const INFINITY: f64 = f64::INFINITY;

/// Below this, arithmetic on whole `f64`s is exact.
const EXACT: f64 = (1u64 << 53) as f64;

/// A bound of 1 on an approximated function, with room for its error.
const ABOUT_ONE: f64 = 1.0 + 1.0 / 65536.0;

/// What is known of every lane of a value. The bounds are inclusive, ignore the sign of zero,
/// and for 64-bit integers may be rounded outwards.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Range {
    /// No lane is below this.
    pub min: f64,
    /// No lane is above this.
    pub max: f64,
    /// Whether a lane may be NaN.
    pub nan: bool,
}

impl Range {
    const ANY: Range = Range { min: -INFINITY, max: INFINITY, nan: true };

    const fn numbers(min: f64, max: f64) -> Range {
        Range { min, max, nan: false }
    }

    /// Any value of a type.
    #[inline]
    pub fn of_type(ty: Type) -> Range {
        if ty.is_float() {
            return Range::ANY;
        }
        let (min, max) = ty.limits();
        Range::numbers(min as i64 as f64, max as u64 as f64)
    }

    /// One constant.
    pub fn of_constant(value: Scalar) -> Range {
        let x = value.to_f64();
        if x.is_nan() {
            Range::ANY
        } else if value.ty().is_integer() && x.abs() >= EXACT {
            Range::numbers(x.next_down(), x.next_up())
        } else {
            Range::numbers(x, x)
        }
    }

    /// The result of an operation, given each operand's type and range.
    pub fn of_result(op: Op, result: Type, operands: &[(Type, Range)]) -> Range {
        let operand = |k: usize| operands[k.min(operands.len() - 1)].1;
        let (a, b, c) = (operand(0), operand(1), operand(2));
        let ty = operands[0].0;
        let known = match op {
            Op::Select => Some(b.union(c)),
            Op::Min => Some(a.pairwise(b, f64::min)),
            Op::Max => Some(a.pairwise(b, f64::max)),
            Op::Clamp => Some(a.pairwise(b, f64::max).pairwise(c, f64::min)),
            Op::Relu => Some(a.rising(|x| x.max(0.0))),
            Op::Cast | Op::Bitcast | Op::Narrow | Op::TruncToInt | Op::RoundToInt => {
                converted(op, ty, result, a)
            }
            _ if result == Type::Bool => {
                decided(op, a, b).map(|truth| Range::of_constant(truth.into()))
            }
            _ if ty.is_float() => of_floats(op, ty, [a, b, c]),
            _ => of_integers(op, ty, [a, b, c]).filter(|range| range.fits(ty)),
        };
        known.unwrap_or_else(|| Range::of_type(result))
    }

    /// Whether every lane is a number from `min` to `max`.
    pub fn within(self, min: f64, max: f64) -> bool {
        !self.nan && min <= self.min && self.max <= max
    }

    /// Whether every lane lies within the limits of an integer type.
    pub fn fits(self, ty: Type) -> bool {
        let limits = Range::of_type(ty);
        // The upper limit of a 64-bit type has been rounded up to a number that it cannot hold.
        self.within(limits.min, limits.max) && self.max < limits.max + 1.0
    }

    /// Whether a lane may equal `x`.
    pub fn contains(self, x: f64) -> bool {
        self.min <= x && x <= self.max
    }

    /// The range of the lanes' magnitudes.
    pub fn magnitude(self) -> Range {
        Range { min: self.min.max(-self.max).max(0.0), max: self.max.max(-self.min), ..self }
    }

    fn is_unbounded(self) -> bool {
        self.min == -INFINITY || self.max == INFINITY
    }

    fn or_nan(self, nan: bool) -> Range {
        Range { nan: self.nan || nan, ..self }
    }

    fn negated(self) -> Range {
        Range { min: -self.max, max: -self.min, ..self }
    }

    fn union(self, b: Range) -> Range {
        Range { min: self.min.min(b.min), max: self.max.max(b.max), nan: self.nan || b.nan }
    }

    /// The image under a function that never falls.
    fn rising(self, f: impl Fn(f64) -> f64) -> Range {
        Range { min: f(self.min), max: f(self.max), ..self }
    }

    /// The image under a function that never falls in either operand.
    fn pairwise(self, b: Range, f: impl Fn(f64, f64) -> f64) -> Range {
        Range { min: f(self.min, b.min), max: f(self.max, b.max), nan: self.nan || b.nan }
    }

    /// The image under a function whose extremes are at the corners.
    fn corners(self, b: Range, f: impl Fn(f64, f64) -> f64) -> Range {
        let [p, q] = [self.min, self.max].map(|a| [f(a, b.min), f(a, b.max)]);
        Range {
            min: p[0].min(p[1]).min(q[0].min(q[1])),
            max: p[0].max(p[1]).max(q[0].max(q[1])),
            nan: self.nan || b.nan,
        }
    }

    fn sum(self, b: Range) -> Range {
        let cancels = |a: Range, b: Range| a.max == INFINITY && b.min == -INFINITY;
        if cancels(self, b) || cancels(b, self) {
            return Range::ANY;
        }
        self.pairwise(b, |a, b| a + b)
    }

    fn product(self, b: Range) -> Range {
        let undefined = |a: Range, b: Range| a.contains(0.0) && b.is_unbounded();
        self.corners(b, |a, b| if a == 0.0 || b == 0.0 { 0.0 } else { a * b })
            .or_nan(undefined(self, b) || undefined(b, self))
    }

    /// Makes room for the rounding of the bounds themselves.
    fn widened(self) -> Range {
        let outwards = |x: f64, step: fn(f64) -> f64| if x.is_finite() { step(x) } else { x };
        let (min, max) = (outwards(self.min, f64::next_down), outwards(self.max, f64::next_up));
        Range { min: if self.min > 0.0 { min.max(0.0) } else { min }, max, ..self }
    }
}

/// The answer to a comparison or a test, if the operands' ranges settle it.
pub(crate) fn decided(op: Op, a: Range, b: Range) -> Option<bool> {
    let ordered = !a.nan && !b.nan;
    let (always, never) = match op {
        Op::Lt => (ordered && a.max < b.min, a.min >= b.max),
        Op::Le => (ordered && a.max <= b.min, a.min > b.max),
        Op::Gt => return decided(Op::Lt, b, a),
        Op::Ge => return decided(Op::Le, b, a),
        Op::Eq => (false, a.max < b.min || a.min > b.max),
        Op::Ne => (a.max < b.min || a.min > b.max, false),
        Op::IsNan => (false, !a.nan),
        Op::IsInf => (false, !a.is_unbounded()),
        Op::IsFinite => (!a.nan && !a.is_unbounded(), false),
        _ => (false, false),
    };
    (always || never).then_some(always)
}

fn converted(op: Op, from: Type, to: Type, x: Range) -> Option<Range> {
    let limits = Range::of_type(to);
    let saturate = |x: f64| x.clamp(limits.min, limits.max);
    match op {
        _ if to == Type::Bool => None,
        Op::Narrow => Some(x.rising(saturate)),
        Op::TruncToInt => x.fits(to).then(|| x.rising(f64::trunc)),
        Op::RoundToInt => x.fits(to).then(|| x.rising(f64::round_ties_even)),
        _ if !from.is_float() && !to.is_float() => x.fits(to).then_some(x),
        Op::Bitcast => None,
        _ if to.is_float() => Some(x.rising(|x| Scalar::from_float(to, x).to_f64())),
        _ => {
            let whole = Range { nan: false, ..x.rising(|x| saturate(x.trunc())) };
            let whole = if x.nan { whole.union(Range::numbers(0.0, 0.0)) } else { whole };
            Some(if whole.magnitude().max < EXACT { whole } else { whole.widened() })
        }
    }
}

/// Rounding never falls, so the rounded bounds of an exact result bound the rounded result.
fn of_floats(op: Op, ty: Type, [a, b, c]: [Range; 3]) -> Option<Range> {
    let bounded = |min: f64, max: f64| Range { min, max, nan: a.nan };
    let exact = match op {
        Op::Add => a.sum(b),
        Op::Sub => a.sum(b.negated()),
        Op::Mul => a.product(b),
        Op::Square => a.magnitude().rising(|x| x * x),
        Op::Div if b.contains(0.0) || (a.is_unbounded() && b.is_unbounded()) => return None,
        Op::Div => a.corners(b, |a, b| a / b),
        Op::Fma | Op::Fms | Op::Fnma => {
            let product = if op == Op::Fnma { a.negated() } else { a }.product(b);
            // An exact product may be finite where a rounded one has overflowed.
            if product.is_unbounded() {
                return None;
            }
            product.widened().sum(if op == Op::Fms { c.negated() } else { c }).widened()
        }
        Op::Neg => a.negated(),
        Op::Abs => a.magnitude(),
        Op::CopySign => a.union(a.negated()),
        Op::Sign => bounded(-1.0, 1.0),
        Op::Lesser => {
            let max = if a.nan { b.max } else { a.max.min(b.max) };
            Range { min: a.min.min(b.min), max, nan: b.nan }
        }
        Op::Greater => of_floats(Op::Lesser, ty, [a, b, c].map(Range::negated))?.negated(),
        Op::Sqrt => a.rising(|x| x.max(0.0).sqrt()).or_nan(a.min < 0.0),
        Op::Floor => a.rising(f64::floor),
        Op::Ceil => a.rising(f64::ceil),
        Op::Trunc => a.rising(f64::trunc),
        Op::RoundEven => a.rising(f64::round_ties_even),
        Op::RoundAway => a.rising(f64::round),
        Op::Rem | Op::Mod => {
            let most = b.magnitude().max;
            bounded(-most, most).or_nan(b.nan || b.contains(0.0) || a.is_unbounded())
        }
        Op::Mantissa => bounded(1.0, 2.0).or_nan(a.min < 0.0),
        Op::Exponent => a.magnitude().rising(|x| op.evaluate(Type::F64, &[x.into()]).to_f64()),
        Op::Sin | Op::Cos => bounded(-ABOUT_ONE, ABOUT_ONE).or_nan(a.is_unbounded()),
        Op::Tanh | Op::Erf => bounded(-ABOUT_ONE, ABOUT_ONE),
        Op::Sigmoid => bounded(0.0, ABOUT_ONE),
        Op::Atan => bounded(-1.6, 1.6),
        Op::Exp | Op::Exp2 if a.max <= 0.0 => bounded(0.0, ABOUT_ONE),
        Op::Exp | Op::Exp2 | Op::Cosh => bounded(0.0, INFINITY),
        Op::Log | Op::Log2 | Op::Log10 if a.within(f64::from_bits(1), f64::MAX) => {
            bounded(-1100.0, 1100.0)
        }
        _ => return None,
    };
    Some(if ty == Type::F32 { exact.rising(|x| f64::from(x as f32)) } else { exact })
}

/// The result before it wraps, which holds if it fits the type.
fn of_integers(op: Op, ty: Type, [a, b, c]: [Range; 3]) -> Option<Range> {
    let power = |n: f64| two_to(n as i32);
    let width = f64::from(ty.bits());
    let count = (b.min == b.max && b.within(0.0, width)).then_some(b.min);
    let is_natural = |x: Range| x.min >= 0.0;
    let up_to = |max: f64| Range::numbers(0.0, max);
    let unwrapped = match op {
        Op::Add => a.sum(b),
        Op::Sub => a.sum(b.negated()),
        Op::Mul => a.product(b),
        Op::MulLow32 if a.fits(Type::U32) && b.fits(Type::U32) => a.product(b),
        Op::Square => a.magnitude().rising(|x| x * x),
        Op::Fma => of_integers(Op::Mul, ty, [a, b, c])?.sum(c),
        Op::Neg => a.negated(),
        Op::Abs => a.magnitude(),
        Op::Sign => a.rising(|x| x.clamp(-1.0, 1.0)),
        Op::Popcount | Op::LeadingZeros => up_to(width),
        Op::And if is_natural(a) && is_natural(b) => up_to(a.max.min(b.max)),
        Op::And if is_natural(b) => up_to(b.max),
        Op::And | Op::AndNot if is_natural(a) => up_to(a.max),
        Op::Or | Op::Xor if is_natural(a) && is_natural(b) => {
            up_to(power(f64::from(64 - (a.max.max(b.max) as u64).leading_zeros())) - 1.0)
        }
        Op::Shl => a.product(Range::numbers(power(count?), power(count?))),
        Op::Shr | Op::Sar => {
            let signedness = if op == Op::Sar { ty.signed() } else { ty.unsigned() };
            let limits = Range::of_type(signedness);
            let read = if a.fits(signedness) { a } else { limits };
            let Some(count) = count else { return a.fits(signedness).then(|| a.union(up_to(0.0))) };
            let shifted = read.rising(|x| (x / power(count)).floor());
            // The limit of a 64-bit type is one too high.
            let highest = ((limits.max + 1.0) / power(count)).ceil() - 1.0;
            Range { max: shifted.max.min(highest), ..shifted }
        }
        Op::Div | Op::FloorDiv if is_natural(a) && is_natural(b) => {
            up_to((a.max / b.min.max(1.0)).floor())
        }
        Op::Mod if is_natural(b) => up_to((b.max - 1.0).max(0.0)),
        Op::Rem if is_natural(a) => up_to(a.max.min((b.magnitude().max - 1.0).max(0.0))),
        _ => return None,
    };
    let is_exact = |x: Range| x.magnitude().max < EXACT;
    let divided_exactly = !matches!(op, Op::Div | Op::FloorDiv | Op::Mod | Op::Rem)
        || (is_exact(b) && (op == Op::Mod || is_exact(a)));
    (is_exact(unwrapped) && divided_exactly).then_some(unwrapped)
}
