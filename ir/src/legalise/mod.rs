//! Rewrites a function so that it uses only the operations that a target has.

use smallvec::SmallVec;

use crate::loops::{Builder, Function, Kind, Lane, Native, Opcode, Value};
use crate::{Op, Type, maths};

/// `function` with its maths expanded, and every operation that `target` lacks rewritten.
pub fn run(function: &Function, target: &dyn Native) -> Function {
    let builder = Builder::rewriting(function, Some(target));
    copy_region(function, 0, &builder, &mut vec![Value(0); function.insts.len()]);
    builder.finish()
}

fn copy_region(source: &Function, region: u32, builder: &Builder<'_>, copies: &mut [Value]) {
    for &value in &source.regions[region as usize].body {
        let inst = &source[value];
        let args: SmallVec<[Value; 4]> = inst.args.iter().map(|arg| copies[arg.index()]).collect();
        copies[value.index()] = match (inst.opcode, inst.kind) {
            (Opcode::Apply(op), Kind::Lanes(ty)) => builder.apply(op, ty, &args).value(),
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
                    copy_region(source, id, builder, copies);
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

/// A cheaper way to the same bits, if there is one.
pub(crate) fn simplify<'b>(op: Op, result: Type, operands: &[Lane<'b>]) -> Option<Lane<'b>> {
    (matches!(op, Op::Cast | Op::Bitcast) && operands[0].ty() == result).then_some(operands[0])
}

/// An operation that the target lacks, in terms of simpler ones.
pub(crate) fn rewrite<'b>(op: Op, _result: Type, operands: &[Lane<'b>]) -> Lane<'b> {
    maths::expand(op, operands).expect(op.name())
}
