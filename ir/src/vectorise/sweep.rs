//! Turns a `Lanes` loop into loops over registers, and combines what it carried.
//!
//! The copies of a carried value live in local memory, where a step of any width finds its own.
//! The main loop holds as many in registers as fit, and runs once for each such group.

use super::memory::Place;
use super::{CACHE_LINE, Image, Output, Registers, Step, Vectoriser, width};
use crate::loops::{
    Access, Builder, Control, Index, Kind, Opcode, Query, Region, VIRTUAL_LANES, Value, VectorOp,
};
use crate::{Op, Type};

/// A shorter run loses more to partly written lines at its ends than it gains by streaming.
const SHORTEST_STREAM_BYTES: usize = 2048;

/// A `Lanes` loop, and where the copies of each carried value are.
struct Sweep<'b> {
    id: u32,
    region: &'b Region,
    copies: Vec<(Index<'b>, Type)>,
}

impl<'b> Vectoriser<'b> {
    pub(super) fn sweep(&self, id: u32, range: &[Value]) {
        let (out, builder) = (self.out, self.out.builder);
        let region = &self.source.regions[id as usize];
        let widths = width::choose(self.source, id, &out.machine);
        let types = region.carried.iter().map(|carried| self.source.ty(carried.initial));
        let sweep = Sweep {
            id,
            region,
            copies: types.map(|ty| (builder.local(VIRTUAL_LANES * ty.bytes()), ty)).collect(),
        };
        let (mut at, end) = (self.index(range[0]), self.index(range[1]));
        self.repeat_periods(region, widths.main);

        let steps = |range: (Index<'b>, Index<'b>),
                     lanes: usize,
                     count: &dyn Fn(Index<'b>) -> Option<Index<'b>>| {
            if range.0.value() != range.1.value() {
                builder.each(Control::For(lanes as u32), range, |i| {
                    self.step_through_memory(&sweep, i, Step { lanes, count: count(i) });
                });
            }
            range.1
        };
        self.unstreamed_bits.set(None);
        if let Some((address, bytes)) = self.streamed_output(region) {
            let [ragged_start, ragged_end] =
                [at, end].map(|edge| (address + edge * bytes) % CACHE_LINE);
            let shortfall =
                (builder.integer(SHORTEST_STREAM_BYTES as i64) - (end - at) * bytes).max(0);
            // All ones if the run is short and ragged, else 0.
            let is_unfit = builder.integer(0) - shortfall.min(ragged_start + ragged_end).min(1);
            self.unstreamed_bits.set(Some(
                (is_unfit & builder.integer(-(out.machine.bytes as i64))) + (out.machine.bytes - 1),
            ));
            let misaligned = ((builder.integer(0) - ragged_start) % CACHE_LINE) / bytes;
            let aligned = at + misaligned - (misaligned & is_unfit);
            at = steps((at, aligned), widths.single, &|i| Some((aligned - i).min(widths.single)));
        }
        let whole_steps = |at: Index<'b>, lanes: usize| {
            (at, at + ((end - at) & builder.integer(-(lanes as i64))))
        };
        if !region.carried.is_empty() {
            at = whole_steps(at, VIRTUAL_LANES).1;
            self.steps_in_registers(&sweep, at, widths.main);
        } else if widths.main > widths.single {
            at = steps(whole_steps(at, widths.main), widths.main, &|_| None);
        }
        if widths.has_single_steps {
            at = steps(whole_steps(at, widths.single), widths.single, &|_| None);
            steps((at, end), widths.single, &|_| Some(end - at));
        } else {
            steps((at, end), widths.single, &|i| Some((end - i).min(widths.single)));
        }
        for (carried, (address, _)) in region.carried.iter().zip(&sweep.copies) {
            self.set(carried.result, Image::uniform(address.value()));
        }
    }

    /// The base and element size of the first streamed store, which the loop will align.
    fn streamed_output(&self, region: &Region) -> Option<(Index<'b>, usize)> {
        let mut insts = region.body.iter().map(|&value| &self.source[value]);
        let store = insts.find(|inst| inst.opcode == Opcode::Store(Access::Streamed))?;
        let can_peel = self.out.machine.streaming && region.carried.is_empty();
        can_peel.then(|| (self.index(store.args[0]), self.source.ty(store.args[2]).bytes()))
    }

    /// Copies the body once, given the registers of each carried value, and gives their next ones.
    fn step(
        &self,
        sweep: &Sweep<'b>,
        counter: Index<'b>,
        step: Step<'b>,
        carried: &[Registers],
    ) -> Vec<Registers> {
        self.set(
            sweep.region.counter.expect("the loop has a counter"),
            Image::uniform(counter.value()),
        );
        for (each, registers) in sweep.region.carried.iter().zip(carried) {
            self.set(each.parameter, Image::varying(registers.clone()));
        }
        self.region(sweep.id, step);
        sweep
            .region
            .carried
            .iter()
            .zip(&sweep.copies)
            .map(|(each, (_, ty))| self.spread(each.next, ty.bytes(), step))
            .collect()
    }

    fn step_through_memory(&self, sweep: &Sweep<'b>, counter: Index<'b>, step: Step<'b>) {
        let (out, whole) = (self.out, Step { count: None, ..step });
        let place =
            |address, ty: Type| Place::indexed(address, counter % VIRTUAL_LANES, ty.bytes());
        let before: Vec<_> = sweep
            .copies
            .iter()
            .map(|&(address, ty)| out.load_registers(place(address, ty), ty, whole))
            .collect();
        let after = self.step(sweep, counter, step, &before);
        for ((&(address, ty), before), mut after) in sweep.copies.iter().zip(before).zip(after) {
            if let Some(count) = step.count {
                after[0] = out.apply(
                    Op::Select,
                    Kind::Lanes(ty),
                    &[out.first_lanes(count, ty), after[0], before[0]],
                );
            }
            out.store_registers(place(address, ty), ty, &after, whole);
        }
    }

    /// Takes the copies `lanes` at a time, each group through all its iterations below `end`.
    fn steps_in_registers(&self, sweep: &Sweep<'b>, end: Index<'b>, lanes: usize) {
        let (builder, step) = (self.out.builder, Step { lanes, count: None });
        let carried = sweep.region.carried.iter().zip(&sweep.copies);
        let initial: Vec<Registers> =
            carried.map(|(each, (_, ty))| self.spread(each.initial, ty.bytes(), step)).collect();
        let regroup = |values: &[Value]| {
            let mut values = values.iter().copied();
            initial
                .iter()
                .map(|registers| values.by_ref().take(registers.len()).collect())
                .collect::<Vec<Registers>>()
        };
        let flatten = |all: &[Registers]| all.iter().flatten().copied().collect::<Vec<_>>();
        let group = |first: Index<'b>| {
            let results = builder.fold(
                Control::For(VIRTUAL_LANES as u32),
                (first, end),
                &flatten(&initial),
                |counter, carried| flatten(&self.step(sweep, counter, step, &regroup(carried))),
            );
            for (&(address, ty), registers) in sweep.copies.iter().zip(regroup(&results)) {
                self.out.store_registers(
                    Place::indexed(address, first, ty.bytes()),
                    ty,
                    &registers,
                    step,
                );
            }
        };
        if lanes == VIRTUAL_LANES {
            group(builder.integer(0));
        } else {
            builder.each(
                Control::For(lanes as u32),
                (builder.integer(0), builder.integer(VIRTUAL_LANES as i64)),
                group,
            );
        }
    }
}

impl<'b> Output<'b> {
    /// Combines the copies at `address` into every lane of one register.
    pub(super) fn horizontal(&self, op: Op, ty: Type, address: Index<'b>) -> Value {
        let mut registers =
            self.load_registers(Place::at(address), ty, Step { lanes: VIRTUAL_LANES, count: None });
        while registers.len() > 1 {
            let (low, high) = registers.split_at(registers.len() / 2);
            registers = low.iter().zip(high).map(|(&a, &b)| self.legal(op, ty, [a, b])).collect();
        }
        let lanes = self.machine.bytes / ty.bytes();
        (0..lanes.ilog2()).rev().fold(registers[0], |all, bit| {
            let partners =
                self.shuffle(all, all, (0..lanes).map(|lane| (lane ^ 1 << bit) as u8).collect());
            self.legal(op, ty, [all, partners])
        })
    }

    /// An operation on two registers that the target may lack: legalised by itself, then copied in.
    fn legal(&self, op: Op, ty: Type, operands: [Value; 2]) -> Value {
        let kind = Kind::Lanes(ty);
        if self.target.has(Query { op, operand: ty, result: ty, constant: false, uniform: false }) {
            return self.apply(op, kind, &operands);
        }
        let builder = Builder::new(Some(self.target));
        let parameters = [0, 1].map(|k| builder.pinned(Opcode::Argument(k), kind, &[]));
        let result = builder.apply(op, ty, &parameters).value();
        let mut function = builder.function().clone();
        function.regions[0].body.retain(|value| !parameters.contains(value));
        let output = Output::new(self.builder, self.machine, self.target);
        let inliner = Vectoriser::new(&function, &output);
        for (parameter, operand) in parameters.into_iter().zip(operands) {
            inliner.set(parameter, Image::varying(Registers::from_elem(operand, 1)));
        }
        inliner.region(0, Step { lanes: self.machine.bytes / ty.bytes(), count: None });
        inliner.image(result).registers[0]
    }

    pub(super) fn first_lanes(&self, count: Index<'b>, ty: Type) -> Value {
        self.vector(VectorOp::FirstLanes, Kind::Mask(ty.bytes() as u8), &[count.value()])
    }
}
