//! Rewrites a function so that it uses only the operations that a target has.
//!
//! The builder offers each operation to `simplify`, then to the target, and last to `rewrite`,
//! whose own operations go the same way. Every rule keeps the bits of [`Op::evaluate`].
//!
//! The rules end in these operations, which every target must have:
//!
//! | On | Operations |
//! |---|---|
//! | bools | `And`, `Or`, `Xor` |
//! | integers | `Add`, `Sub`, `And`, `Or`, `Xor`, `Select`, `Eq`, signed `Lt` or `Gt`, casts between them |
//! | integers from 16 bits | `Shl` and `Shr` by a constant; `Mul` at 16 bits; `Mul` or `MulLow32` at 64 |
//! | floats | `Add`, `Sub`, `Mul`, `Div`, `Sqrt`, `Select`, `Eq`, `Lt`, `Le`, casts between `f32` and `f64` |
//! | others | `Bitcast`, `i32` to `f32`, `TruncToInt` of `f32`, `Fma` of `f64` |

mod cast;
mod compare;
mod divide;
mod float;
mod half;
mod integer;
mod narrow;
mod quotient;
mod remainder;
mod saturate;
mod shift;
mod simplify;
#[cfg(test)]
mod tests;

use smallvec::SmallVec;

pub(crate) use self::simplify::simplify;
use crate::loops::{Builder, Function, Kind, Lane, Native, Opcode, Query, Value};
use crate::{Op, Type, Typing, maths};

/// `function` with its maths expanded, and every operation that `target` lacks rewritten.
pub fn run(function: &Function, target: &dyn Native) -> Function {
    let builder = Builder::rewriting(function, Some(target));
    copy_region(function, 0, target, &builder, &mut vec![Value(0); function.insts.len()]);
    builder.finish()
}

fn copy_region(
    source: &Function,
    region: u32,
    target: &dyn Native,
    builder: &Builder<'_>,
    copies: &mut [Value],
) {
    let spares_divider = target.has_slow_divider() && quotient::waits_for_divider(source, region);
    for &value in &source.regions[region as usize].body {
        let inst = &source[value];
        let args: SmallVec<[Value; 4]> = inst.args.iter().map(|arg| copies[arg.index()]).collect();
        copies[value.index()] = match (inst.opcode, inst.kind) {
            (Opcode::Apply(op), Kind::Lanes(ty)) => {
                let copy = |value: Value| builder.lane(copies[value.index()]);
                saturate::fuse(source, value, &copy)
                    .or_else(|| half::fuse(source, value, &copy))
                    .or_else(|| narrow::arithmetic(op, &inst.args, &copy))
                    .or_else(|| spares_divider.then(|| quotient::checked(source, value, &copy))?)
                    .unwrap_or_else(|| builder.apply(op, ty, &args))
                    .value()
            }
            (Opcode::Region(control, id), _) => {
                let inner = &source.regions[id as usize];
                let initial: Vec<Value> =
                    inner.carried.iter().map(|x| copies[x.initial.index()]).collect();
                let results = builder.region(control, &args, &initial, |counter, parameters| {
                    let names =
                        inner.counter.into_iter().chain(inner.carried.iter().map(|x| x.parameter));
                    for (name, &copy) in names.zip(counter.iter().chain(parameters)) {
                        copies[name.index()] = copy;
                    }
                    copy_region(source, id, target, builder, copies);
                    inner.carried.iter().map(|x| copies[x.next.index()]).collect()
                });
                for (carried, result) in inner.carried.iter().zip(results) {
                    copies[carried.result.index()] = result;
                }
                continue;
            }
            (Opcode::Constant(_), kind) => builder.pure(inst.opcode, kind, &args),
            (opcode, kind) => builder.pinned(opcode, kind, &args),
        };
    }
}

/// An operation that the target lacks, in terms of simpler ones.
pub(crate) fn rewrite<'b>(op: Op, result: Type, operands: &[Lane<'b>]) -> Lane<'b> {
    let operand = |k: usize| operands[k.min(operands.len() - 1)];
    let (a, b, c) = (operand(0), operand(1), operand(2));
    let rewritten = match op.info().typing {
        Typing::Conversion => cast::rewrite(op, a, result),
        _ if c.ty() == Type::Bool => compare::on_bools(op, [a, b, c]),
        Typing::Comparison => compare::rewrite(op, a, b),
        Typing::Shift => shift::rewrite(op, a, b),
        _ if c.ty().is_float() => {
            float::rewrite(op, [a, b, c]).or_else(|| maths::expand(op, operands))
        }
        _ => integer::rewrite(op, [a, b, c]),
    };
    rewritten.unwrap_or_else(|| panic!("every target must have `{op}` from {} to {result}", c.ty()))
}

/// What the rules ask of the target, and the steps that they share.
impl<'b> Lane<'b> {
    /// Whether the target has `op` on any operands of this value's type.
    fn has(self, op: Op) -> bool {
        self.has_on(op, self.ty())
    }

    fn has_on(self, op: Op, ty: Type) -> bool {
        self.has_conversion(op, ty, op.result(ty))
    }

    fn has_conversion(self, op: Op, operand: Type, result: Type) -> bool {
        self.target_has(Query { op, operand, result, constant: false, uniform: false })
    }

    /// Whether FMA is in hardware. A target that has `Fma` only as a routine declines `Fnma`.
    fn has_fast_fma(self) -> bool {
        self.has(Op::Fnma)
    }

    fn as_integer(self) -> Option<i128> {
        self.as_constant().filter(|x| !x.ty().is_float()).map(|x| x.to_integer())
    }

    /// The bits as a signed integer.
    fn to_signed(self) -> Self {
        self.bitcast(self.ty().signed())
    }

    /// An integer at twice its width.
    fn widened(self) -> Self {
        self.cast(Type::integer(self.ty().is_signed(), 2 * self.ty().bytes()))
    }

    /// All ones where an integer's top bit is set, else 0.
    fn sign_fill(self) -> Self {
        self.binary(Op::Sar, self.ty().bits() - 1)
    }
}
