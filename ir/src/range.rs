//! Bounds on values, which let expansion drop the checks that a kernel cannot need.

use crate::{Op, Scalar, Type};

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
    /// Any value of a type.
    pub fn of_type(ty: Type) -> Range {
        if ty.is_float() {
            return Range { min: f64::NEG_INFINITY, max: f64::INFINITY, nan: true };
        }
        let (min, max) = ty.limits();
        Range { min: min as i64 as f64, max: max as u64 as f64, nan: false }
    }

    /// One constant.
    pub fn of_constant(value: Scalar) -> Range {
        let x = value.to_f64();
        if x.is_nan() || (value.ty().is_integer() && x.abs() >= 2f64.powi(53)) {
            return Range::of_type(value.ty());
        }
        Range { min: x, max: x, nan: false }
    }

    /// The result of an operation, given each operand's type and range.
    pub fn of_result(_op: Op, result: Type, _operands: &[(Type, Range)]) -> Range {
        Range::of_type(result)
    }

    /// Whether every lane is a number from `min` to `max`.
    pub fn within(self, min: f64, max: f64) -> bool {
        !self.nan && min <= self.min && self.max <= max
    }
}
