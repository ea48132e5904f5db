//! Reduces down the columns of an array while reading along its rows.
//!
//! Holding every partial result of a column in registers would leave room for only a narrow strip
//! of each row, which memory delivers slowly. Here a band of columns keeps its partial results in
//! local memory instead, and each link of the summation order is a sweep across the band.

use super::point::{Cursor, Lowering, Point};
use super::reduce::Each;
use crate::Type;
use crate::loops::{Control, Index, Lane, VIRTUAL_LANES, Value};
use crate::maths::reduce::{BLOCK, Reducer, Sweep, Total};
use crate::plan::Pass;

/// The local memory of a band, of which only a few rows are busy at any time.
const BAND_BYTES: usize = 64 << 10;

/// How many subtrees of a block can be waiting for their other halves, with the one being summed.
const STACK_DEPTH: usize = VIRTUAL_LANES.ilog2() as usize + 1;

/// Local memory with a value of each of some types for each column, in one or more layers.
struct Rows<'b> {
    start: Index<'b>,
    types: Vec<Type>,
    layer_bytes: usize,
}

struct Band<'l, 'b> {
    lowering: &'l Lowering<'b>,
    pass: &'l Pass,
    reducers: Vec<Reducer>,
    /// The band's first column.
    corner: Point<'b>,
    columns: Index<'b>,
    capacity: usize,
}

impl<'b> Lowering<'b> {
    /// A range of the last kept loop, for a nest of one pass.
    pub fn bands(&self, point: &Point<'b>, (start, end): (Index<'b>, Index<'b>)) {
        let pass = &self.nest.passes[0];
        let reducers = self.reducers(pass);
        let bytes = |reducer: &Reducer| {
            let state: usize = reducer.start().iter().map(|value| value.ty().bytes()).sum();
            state + STACK_DEPTH * reducer.summary_types().map(Type::bytes).sum::<usize>()
        };
        let fitting = BAND_BYTES / reducers.iter().map(bytes).sum::<usize>();
        let capacity = fitting.max(VIRTUAL_LANES) / VIRTUAL_LANES * VIRTUAL_LANES;
        self.builder.each(Control::For(capacity as u32), (start, end), |left| {
            let (corner, columns) =
                (point.with(self.nest.kept - 1, left), (end - left).min(capacity));
            Band { lowering: self, pass, reducers, corner, columns, capacity }.reduce();
        });
    }
}

impl<'b> Band<'_, 'b> {
    fn rows(&self, types: impl Iterator<Item = Type>, layers: usize) -> Rows<'b> {
        let types: Vec<Type> = types.collect();
        let layer_bytes = self.capacity * types.iter().map(|ty| ty.bytes()).sum::<usize>();
        Rows { start: self.lowering.builder.local(layers * layer_bytes), types, layer_bytes }
    }

    /// Runs `body` across the first `columns` of the band.
    fn across(&self, columns: Index<'b>, body: impl FnOnce(&Point<'b>)) {
        let lanes = self.lowering.nest.kept - 1;
        self.lowering.builder.each(Control::Lanes, (self.lowering.integer(0), columns), |i| {
            body(&self.corner.in_lanes(lanes, i))
        });
    }

    /// Does something with the place of each value of the layer at `layer`.
    fn each_value<T>(
        &self,
        rows: &Rows<'b>,
        mut layer: Index<'b>,
        mut visit: impl FnMut(&Cursor<'b>, Type) -> T,
    ) -> Vec<T> {
        let moves = [(self.lowering.nest.kept - 1, 1)];
        let value = |&ty: &Type| {
            let cursor = self.lowering.local_cursor(layer, &self.corner, ty.bytes(), &moves);
            layer = layer + self.capacity * ty.bytes();
            visit(&cursor, ty)
        };
        rows.types.iter().map(value).collect()
    }

    fn load(&self, rows: &Rows<'b>, layer: Index<'b>, point: &Point<'b>) -> Vec<Value> {
        self.each_value(rows, layer, |cursor, ty| self.lowering.load(cursor, point, ty).value())
    }

    fn store(&self, rows: &Rows<'b>, layer: Index<'b>, point: &Point<'b>, values: &[Value]) {
        let mut values = values.iter().map(|&value| self.lowering.builder.lane(value));
        self.each_value(rows, layer, |cursor, _| {
            values.next().map(|value| self.lowering.store(cursor, point, value, false))
        });
    }

    fn reduce(&self) {
        let (lowering, reducers) = (self.lowering, &self.reducers);
        let start = || reducers.iter().flat_map(|reducer| reducer.start());
        let states = self.rows(start().map(|value| value.ty()), 1);
        self.across(self.columns, |point| {
            self.store(&states, states.start, point, &lowering.constants(start()))
        });
        let length = lowering.row_length();
        lowering.builder.each(Control::For(BLOCK as u32), (lowering.integer(0), length), |seen| {
            let count = (length - seen).min(BLOCK);
            let mut probes: Vec<(Vec<usize>, Index<'b>, Rows<'b>)> = Vec::new();
            for (chosen, probed) in lowering.probes(reducers, count) {
                let totals = self
                    .sweep(Sweep::Probe, &chosen, (seen, probed), &|_| vec![None; reducers.len()]);
                probes.push((chosen, probed, totals));
            }
            for (chosen, probed, rows) in &probes {
                self.across(self.columns, |point| {
                    let totals = chosen.iter().zip(self.load(rows, rows.start, point));
                    let pivot = |(&k, total): (&usize, Value)| {
                        reducers[k]
                            .pivot(lowering.builder.lane(total), probed.splat(Type::I32))
                            .value()
                    };
                    self.store(rows, rows.start, point, &totals.map(pivot).collect::<Vec<_>>());
                });
            }
            let pivots = |point: &Point<'b>| {
                let mut pivots = vec![None; reducers.len()];
                for (chosen, _, rows) in &probes {
                    chosen
                        .iter()
                        .zip(self.load(rows, rows.start, point))
                        .for_each(|(&k, pivot)| pivots[k] = Some(lowering.builder.lane(pivot)));
                }
                pivots
            };
            let totals = self.sweep(
                Sweep::Main,
                &(0..reducers.len()).collect::<Vec<_>>(),
                (seen, count),
                &pivots,
            );
            self.across(self.columns, |point| {
                let lengths = reducers.iter().map(|reducer| reducer.totals(Sweep::Main).len());
                let mut summaries: Each<'b> =
                    lowering.split(&self.load(&totals, totals.start, point), lengths);
                summaries
                    .iter_mut()
                    .zip(pivots(point))
                    .for_each(|(summary, pivot)| summary.extend(pivot));
                let merged = lowering.merge(
                    reducers,
                    &self.load(&states, states.start, point),
                    summaries,
                    seen,
                    count,
                );
                self.store(&states, states.start, point, &merged);
            });
        });
        self.across(self.columns, |point| {
            lowering.conclude(self.pass, point, &self.load(&states, states.start, point));
            lowering.run(&lowering.nest.steps, point);
        });
    }

    /// The totals of some reductions over `count` elements from `start`.
    fn sweep(
        &self,
        sweep: Sweep,
        chosen: &[usize],
        (start, count): (Index<'b>, Index<'b>),
        pivots: &dyn Fn(&Point<'b>) -> Vec<Option<Lane<'b>>>,
    ) -> Rows<'b> {
        let lowering = self.lowering;
        let totals: Vec<Total> =
            chosen.iter().flat_map(|&k| self.reducers[k].totals(sweep)).collect();
        let stack = self.rows(totals.iter().map(|total| total.identity.ty()), STACK_DEPTH);
        let chain = |first: Index<'b>, layer: Index<'b>| {
            self.across(self.columns, |point| {
                let (pivots, empty) =
                    (pivots(point), lowering.constants(totals.iter().map(|total| total.identity)));
                let sums = lowering.builder.fold(
                    Control::For(VIRTUAL_LANES as u32),
                    (first, count),
                    &empty,
                    |r, sums| {
                        let operands =
                            lowering.operands(self.pass, &lowering.in_row(point, start + r), sweep);
                        lowering.step(
                            &self.reducers,
                            chosen,
                            sweep,
                            sums,
                            (&operands, &pivots),
                            &|ty| r.splat(ty),
                        )
                    },
                );
                self.store(&stack, layer, point, &sums);
            });
        };
        self.tree(&stack, &totals, stack.start, (lowering.integer(0), 1, count), &chain);
        stack
    }

    /// Leaves in `layer` the totals of elements `first`, `first + gap` and so on below `count`.
    fn tree(
        &self,
        stack: &Rows<'b>,
        totals: &[Total],
        layer: Index<'b>,
        (first, gap, count): (Index<'b>, usize, Index<'b>),
        chain: &dyn Fn(Index<'b>, Index<'b>),
    ) {
        if gap == VIRTUAL_LANES {
            return chain(first, layer);
        }
        let builder = self.lowering.builder;
        let second_halves = (count - first - gap).max(0).min(1);
        builder.each(Control::For(1), (builder.integer(0), second_halves + 1), |half| {
            self.tree(
                stack,
                totals,
                layer + half * stack.layer_bytes,
                (first + half * gap, 2 * gap, count),
                chain,
            );
        });
        self.across(self.columns * second_halves, |point| {
            let halves = self.load(stack, layer, point).into_iter().zip(self.load(
                stack,
                layer + stack.layer_bytes,
                point,
            ));
            let combine = |(total, (a, b)): (&Total, (Value, Value))| {
                builder.lane(a).binary(total.combine, builder.lane(b)).value()
            };
            self.store(
                stack,
                layer,
                point,
                &totals.iter().zip(halves).map(combine).collect::<Vec<_>>(),
            );
        });
    }
}
