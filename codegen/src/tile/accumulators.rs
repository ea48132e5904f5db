//! Moves the values that `Lanes` loops carry into local memory.
//!
//! A worker has registers for a few partial results, and the order of summation needs
//! [`VIRTUAL_LANES`]. Keeping them all in memory gives a reduction the bits that it has on a CPU.

use lanefuse_ir::loops::{
    Access, Builder, Control, Function, Index, IndexOp, Kind, Lane, Opcode, Region, VIRTUAL_LANES,
    Value,
};
use lanefuse_ir::{Op, Type};
use rustc_hash::FxHashMap;

/// `function` without `Horizontal`, and with no `Lanes` loop that carries anything.
pub(super) fn run(function: &Function) -> Function {
    let builder = Builder::rewriting(function, None);
    let copies = vec![Value(0); function.insts.len()];
    let mut rewriter =
        Rewriter { function, builder: &builder, copies, results: FxHashMap::default() };
    rewriter.region(&function.regions[0]);
    builder.finish()
}

/// The copies of one carried value.
#[derive(Clone, Copy)]
struct Partials<'b> {
    builder: &'b Builder<'b>,
    address: Index<'b>,
    ty: Type,
    /// How many copies the loop reaches. The others would stay the operation's identity.
    used: Index<'b>,
}

impl<'b> Partials<'b> {
    /// Narrow types are widened, since a store is at least a word.
    fn stored_type(self) -> Type {
        if self.ty.bytes() < 4 { Type::I32 } else { self.ty }
    }

    fn shifted(self, by: Index<'b>) -> Self {
        Partials { address: self.address + by * self.stored_type().bytes(), ..self }
    }

    fn load(self, counter: Option<Index<'b>>) -> Lane<'b> {
        let access = if counter.is_some() { Access::Contiguous } else { Access::Broadcast };
        let args: Vec<Value> =
            [self.address].into_iter().chain(counter).map(Index::value).collect();
        let kind = Kind::Lanes(self.stored_type());
        self.builder.lane(self.builder.pinned(Opcode::Load(access), kind, &args)).cast(self.ty)
    }

    fn store(self, counter: Index<'b>, value: Lane<'b>) {
        let args = [self.address.value(), counter.value(), value.cast(self.stored_type()).value()];
        self.builder.pinned(Opcode::Store(Access::Contiguous), Kind::Effect, &args);
    }

    /// Folds the upper half of the copies into the lower, until one is left.
    fn combine(self, op: Op) -> Lane<'b> {
        let builder = self.builder;
        let [zero, levels, half] = [0, VIRTUAL_LANES.ilog2().into(), VIRTUAL_LANES as i64 / 2]
            .map(|constant| builder.integer(constant));
        builder.fold(Control::For(1), (zero, levels), &[half.value()], |_, carried| {
            let half = builder.index(carried[0]);
            let (upper, pairs) = (self.shifted(half), (self.used - half).min(half));
            builder.each(Control::Lanes, (zero, pairs.min(VIRTUAL_LANES)), |k| {
                self.store(k, self.load(Some(k)).binary(op, upper.load(Some(k))));
            });
            vec![half.apply(IndexOp::Shr, 1).value()]
        });
        self.load(None)
    }
}

struct Rewriter<'b> {
    function: &'b Function,
    builder: &'b Builder<'b>,
    copies: Vec<Value>,
    results: FxHashMap<Value, Partials<'b>>,
}

impl<'b> Rewriter<'b> {
    fn region(&mut self, region: &Region) {
        let (function, builder) = (self.function, self.builder);
        for &value in &region.body {
            let inst = &function[value];
            let args: Vec<Value> = inst.args.iter().map(|arg| self.copies[arg.index()]).collect();
            match inst.opcode {
                Opcode::Region(control, inner) => match &function.regions[inner as usize] {
                    inner if control == Control::Lanes && !inner.carried.is_empty() => {
                        self.reduction(inner, builder.index(args[1]));
                    }
                    inner => self.control(control, inner, &args),
                },
                Opcode::Horizontal(op) => {
                    self.copies[value.index()] = self.results[&inst.args[0]].combine(op).value();
                }
                opcode => self.copies[value.index()] = builder.pinned(opcode, inst.kind, &args),
            }
        }
    }

    fn control(&mut self, control: Control, region: &Region, args: &[Value]) {
        let initial: Vec<_> =
            region.carried.iter().map(|x| self.copies[x.initial.index()]).collect();
        let results = self.builder.region(control, args, &initial, |counter, parameters| {
            let names =
                region.counter.into_iter().chain(region.carried.iter().map(|x| x.parameter));
            for (name, &copy) in names.zip(counter.iter().chain(parameters)) {
                self.copies[name.index()] = copy;
            }
            self.region(region);
            region.carried.iter().map(|x| self.copies[x.next.index()]).collect()
        });
        for (carried, result) in region.carried.iter().zip(results) {
            self.copies[carried.result.index()] = result;
        }
    }

    fn reduction(&mut self, region: &Region, end: Index<'b>) {
        let builder = self.builder;
        let (zero, used) = (builder.integer(0), end.max(1).min(VIRTUAL_LANES));
        for carried in &region.carried {
            let ty = self.function.ty(carried.initial);
            let address = builder.local(VIRTUAL_LANES * ty.bytes().max(4));
            self.results.insert(carried.result, Partials { builder, address, ty, used });
        }
        builder.each(Control::Lanes, (zero, used), |k| {
            for carried in &region.carried {
                let initial = builder.lane(self.copies[carried.initial.index()]);
                self.results[&carried.result].store(k, initial);
            }
        });
        builder.each(Control::For(VIRTUAL_LANES as u32), (zero, end), |first| {
            let last = first + (end - first).min(VIRTUAL_LANES);
            builder.each(Control::Lanes, (first, last), |counter| {
                let partials: Vec<_> = region
                    .carried
                    .iter()
                    .map(|x| self.results[&x.result].shifted(zero - first))
                    .collect();
                self.copies[region.counter.expect("a loop counts").index()] = counter.value();
                for (carried, partials) in region.carried.iter().zip(&partials) {
                    self.copies[carried.parameter.index()] = partials.load(Some(counter)).value();
                }
                self.region(region);
                for (carried, partials) in region.carried.iter().zip(&partials) {
                    partials.store(counter, builder.lane(self.copies[carried.next.index()]));
                }
            });
        });
    }
}
