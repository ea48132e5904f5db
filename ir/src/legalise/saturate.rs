//! Casts from floats to integers, which saturate and turn NaN into 0, together with the rounding
//! and clamping that quantisers put in front of them.

use super::simplify::is_whole;
use crate::lanes::{Lanes, Val};
use crate::loops::{Function, Lane, Opcode, Value};
use crate::range::Range;
use crate::{Op, Type};

/// The language's cast of an `f32` or `f64`.
pub(super) fn cast(x: Lane<'_>, to: Type) -> Lane<'_> {
    Saturation::to(to).apply(x)
}

/// `value` of `source` as one conversion, if it is a cast of a rounded or clamped float. This
/// reads the source because a rewritten rounding or clamp can no longer be recognised.
pub(super) fn fuse<'b>(
    source: &Function,
    value: Value,
    copy: &impl Fn(Value) -> Lane<'b>,
) -> Option<Lane<'b>> {
    let (Opcode::Apply(Op::Cast), &[operand]) = (source[value].opcode, &source[value].args[..])
    else {
        return None;
    };
    let (from, to) = (source.ty(operand), source.ty(value));
    let is_saturating = matches!(from, Type::F32 | Type::F64) && to.is_integer();
    if !is_saturating || copy(operand).has_conversion(Op::Cast, from, to) {
        return None;
    }
    let mut saturation = Saturation::to(to);
    let mut inner = operand;
    while let Opcode::Apply(op) = source[inner].opcode {
        let args = &source[inner].args;
        let constant = |k: usize| source.constant(args[k]).map(|x| x.to_f64());
        let truncates = saturation.conversion == Op::TruncToInt;
        let (min, max) = match op {
            Op::RoundEven if truncates => {
                saturation.conversion = Op::RoundToInt;
                (Some(f64::NEG_INFINITY), Some(f64::INFINITY))
            }
            Op::Trunc if truncates => {
                // Whatever is inside is truncated, so no rounding further in may replace that.
                return Some(saturation.apply(copy(args[0])));
            }
            Op::Clamp => (constant(1), constant(2)),
            Op::Max => (constant(1), Some(f64::INFINITY)),
            Op::Min => (Some(f64::NEG_INFINITY), constant(1)),
            Op::Relu => (Some(0.0), Some(f64::INFINITY)),
            _ => break,
        };
        match min.zip(max).and_then(|(min, max)| saturation.inside_clamp(from, min, max)) {
            Some(tighter) => (saturation, inner) = (tighter, args[0]),
            None if op == Op::RoundEven => inner = args[0],
            None => break,
        }
    }
    // Rounding commutes with a clamp between whole numbers, known or not.
    if let (Opcode::Apply(Op::Clamp), &[x, min, max]) =
        (source[inner].opcode, &source[inner].args[..])
        && source[x].opcode == Opcode::Apply(Op::RoundEven)
        && [min, max].into_iter().all(|bound| is_converted(source, bound) || is_whole(copy(bound)))
    {
        saturation.conversion = Op::RoundToInt;
        let operands = [source[x].args[0], min, max].map(|x| copy(x).0);
        return Some(saturation.apply(Val(Lanes::apply(Op::Clamp, from, &operands))));
    }
    Some(saturation.apply(copy(inner)))
}

fn is_converted(source: &Function, value: Value) -> bool {
    source[value].opcode == Opcode::Apply(Op::Cast) && !source.ty(source[value].args[0]).is_float()
}

/// `result`, or 0 where `x` is NaN. In this order a machine with masks needs no blend.
fn zero_for_nan<'b>(x: Lane<'b>, result: Lane<'b>) -> Lane<'b> {
    if x.range().nan { x.eq(x).select(result, 0) } else { result }
}

/// A conversion to a whole number, then a clamp; NaN gives 0.
#[derive(Clone, Copy)]
struct Saturation {
    /// `TruncToInt` or `RoundToInt`.
    conversion: Op,
    to: Type,
    min: f64,
    max: f64,
}

impl Saturation {
    fn to(to: Type) -> Saturation {
        let Range { min, max, .. } = Range::of_type(to);
        Saturation { conversion: Op::TruncToInt, to, min, max }
    }

    /// The same, for the operand of a clamp. Only narrow results have bounds that floats hold.
    fn inside_clamp(self, from: Type, min: f64, max: f64) -> Option<Saturation> {
        let whole = |x: f64| match self.conversion {
            Op::TruncToInt => x.trunc().clamp(self.min, self.max),
            _ => x.round_ties_even().clamp(self.min, self.max),
        };
        (self.to.bytes() < from.bytes() && min <= max).then(|| Saturation {
            min: whole(min),
            max: whole(max),
            ..self
        })
    }

    fn convert(self, x: Lane<'_>) -> Lane<'_> {
        x.convert(self.conversion, x.ty().signed())
    }

    /// Whether the target's own conversion gives the least integer below its range.
    fn saturates_below(self, x: Lane<'_>) -> bool {
        x.has_conversion(self.conversion, x.ty(), x.ty().signed())
    }

    fn apply(self, x: Lane<'_>) -> Lane<'_> {
        let (from, range) = (x.ty(), x.range());
        if range.within(self.min, self.max) && range.fits(from.signed()) {
            self.convert(x).cast(self.to)
        } else if self.to.bytes() > from.bytes() {
            self.apply(x.cast(Type::F64))
        } else if self.to.bytes() == from.bytes() {
            self.at_full_width(x)
        } else if self.min <= 0.0 && 0.0 <= self.max {
            self.narrowing(x)
        } else {
            let result = self.narrowing(x);
            zero_for_nan(x, result)
        }
    }

    /// NaN gives 0 only if that is within the bounds.
    fn narrowing(self, x: Lane<'_>) -> Lane<'_> {
        let (from, range) = (x.ty(), x.range());
        let packs = from == Type::F32 && x.has_conversion(Op::Narrow, Type::I32, self.to);
        // A NaN that ends at the lower bound needs no test if that is 0.
        let loses_nan = range.nan && self.min < 0.0;
        let without_nan = |y| if loses_nan { zero_for_nan(x, y) } else { y };
        if !packs || !self.saturates_below(x) {
            let clamped = without_nan(x).greater(self.min).lesser(self.max);
            return self.convert(clamped).cast(self.to);
        }
        // Work after packing handles two or four times as many lanes at once.
        let capped = || x.splat(self.max).lesser(x);
        let converted = if loses_nan {
            // NaN and overflow convert to the least integer, if not to the right one.
            let unchecked = self.convert(x);
            unchecked.lt(i32::MIN + 1).patch([unchecked], || [self.convert(without_nan(capped()))])
                [0]
        } else if range.max < Range::of_type(Type::I32).max {
            self.convert(x)
        } else {
            return self.convert(capped()).convert(Op::Narrow, self.to).max(self.min);
        };
        converted.convert(Op::Narrow, self.to).max(self.min).min(self.max)
    }

    fn at_full_width(self, x: Lane<'_>) -> Lane<'_> {
        // The first float above the range.
        let limit = self.max + 1.0;
        let inside = if self.to.is_signed() {
            let result =
                self.convert(if self.saturates_below(x) { x } else { x.greater(self.min) });
            zero_for_nan(x, result)
        } else {
            // The upper half of the range has the bits of the negative numbers.
            let x = x.greater(0.0);
            self.convert(x.lt(limit / 2.0).select(x, x - limit)).to_bits()
        };
        x.ge(limit).select(inside.splat(self.to.limits().1), inside)
    }
}
