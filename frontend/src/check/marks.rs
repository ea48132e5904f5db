//! What is known of a value beyond its type and shape, and how a function passes it on.

use lanefuse_ir::{Op, Type};

use super::doubt::Doubt;
use super::kept::Kept;
use super::{Checker, Value};
use crate::builtin::Lanewise;
use crate::diagnostic::Result;

/// Whatever only moves or picks elements keeps these.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Marks {
    /// Whether it is an `i32` that counts bools, and so widens no float.
    pub is_count: bool,
    /// Whether it is an `f16` or `bf16` with no more digits than that type stores.
    pub is_rounded: bool,
    pub doubt: Doubt,
    /// These follow their axes.
    pub kept: Kept,
}

impl Value {
    /// The same value, with the kept axes of `source`, whose shape it has.
    pub(super) fn shaped_as(mut self, source: Value) -> Value {
        self.marks.kept = source.marks.kept;
        self
    }

    /// Whether arithmetic on it and others like it gives a count.
    pub(super) fn only_counts(&self) -> bool {
        self.weak || self.marks.is_count || self.ty == Type::Bool
    }
}

impl Checker<'_> {
    /// Marks the `result` of an elementwise function of `operands`.
    pub(super) fn inherit(
        &mut self,
        function: Lanewise,
        operands: &[Value],
        mut result: Value,
    ) -> Result<Value> {
        result.marks.kept = self.broadcast_kept(operands);
        let (function, sources) = match function {
            Lanewise::Op(Op::Select) => (function, &operands[1..]),
            Lanewise::Select => (Op::Select.into(), &operands[..2]),
            _ => (function, operands),
        };
        if result.ty.is_half() {
            result.marks.is_rounded = adds_no_digits(function)
                && sources.iter().all(|source| self.is_rounded_to(source, result.ty));
        } else if result.ty.is_integer() && !result.weak {
            if function == Op::Abs.into() {
                self.require_undoubted(sources[0], result.ty)?;
            }
            result.marks.doubt = self.doubt(function, sources, result.ty);
            result.marks.is_count =
                result.ty == Type::I32 && sources.iter().all(Value::only_counts);
        }
        Ok(result)
    }

    fn is_rounded_to(&self, value: &Value, ty: Type) -> bool {
        let constant = self.as_constant(value.node);
        value.marks.is_rounded
            || constant.is_some_and(|it| it.is_nan() || it.cast(ty).to_f64() == it.to_f64())
    }
}

fn adds_no_digits(function: Lanewise) -> bool {
    use Op::*;
    matches!(function, Lanewise::Op(Neg | Abs | CopySign | Min | Max | Clamp | Relu | Select))
}
