//! The passes of a reducing nest, in the order of [`maths::reduce`](crate::maths::reduce).
//!
//! That order is built in one of three ways. With the reduced index in the lanes, a `Lanes` loop
//! carries the chains. With a kept index in the lanes, nested scalar loops walk the tree, through
//! registers here or through local memory in [`columns`](super::columns). A short row is unrolled.

use smallvec::SmallVec;

use super::point::{Cursor, Lowering, Point};
use crate::Type;
use crate::graph::{NodeId, NodeKind};
use crate::layout::SHORT_EXTENT;
use crate::loops::{Control, Handle, Index, Kind, Lane, Opcode, VIRTUAL_LANES, Value};
use crate::maths::reduce::{BLOCK, Reducer, Sweep, Total, Values};
use crate::plan::{Nest, Pass, Plan, Step};
use crate::program::Argument;

/// A few values for each reduction of a pass.
pub(super) type Each<'b> = Vec<Values<Handle<'b>>>;

/// Gives each reduction's operand at an index of a block, and does the pass's stores if asked.
type Elements<'e, 'b> = &'e dyn Fn(Index<'b>, Sweep) -> Vec<Lane<'b>>;

fn reducer(plan: &Plan<'_>, node: NodeId) -> Reducer {
    let NodeKind::Reduce { reduction, .. } = plan.graph[node].kind else {
        unreachable!("{node:?} is no reduction")
    };
    Reducer { reduction, ty: plan.graph[plan.graph[node].args[0]].ty }
}

/// The bytes of one value, and of all values, in the summary of a block of a split nest.
pub(super) fn summary_layout(plan: &Plan<'_>, nest: &Nest) -> (usize, usize) {
    let types =
        || nest.passes[0].reductions.iter().flat_map(|&node| reducer(plan, node).summary_types());
    let slot = types().map(Type::bytes).max().unwrap_or(1);
    (slot, slot * types().count())
}

fn names<'b>(lanes: impl IntoIterator<Item = Lane<'b>>) -> Vec<Value> {
    lanes.into_iter().map(Lane::value).collect()
}

impl<'b> Lowering<'b> {
    pub fn row_length(&self) -> Index<'b> {
        self.extent(&self.nest.loops[self.nest.kept..])
    }

    pub fn reducers(&self, pass: &Pass) -> Vec<Reducer> {
        pass.reductions.iter().map(|&node| reducer(self.plan, node)).collect()
    }

    /// Cuts a list of values into runs of the given lengths.
    pub fn split(&self, values: &[Value], lengths: impl Iterator<Item = usize>) -> Each<'b> {
        let mut values = values.iter().map(|&value| self.builder.lane(value));
        lengths.map(|length| values.by_ref().take(length).collect()).collect()
    }

    /// Sets some reduced loops, from the first, by a row-major index over them.
    fn locate(&self, point: &Point<'b>, loops: usize, mut index: Index<'b>) -> Point<'b> {
        let (mut point, first) = (point.clone(), self.nest.kept);
        for k in (first + 1..first + loops).rev() {
            // Hoisted code may run even though the row is empty.
            let extent = self.whole(k).1.max(1);
            let outer = index / extent;
            point.at[k] = index - outer * extent;
            index = outer;
        }
        point.at[first] = index;
        point
    }

    /// The point at a row-major index over all the reduced loops.
    pub fn in_row(&self, point: &Point<'b>, index: Index<'b>) -> Point<'b> {
        self.locate(point, self.nest.loops.len() - self.nest.kept, index)
    }

    /// Runs a pass's steps at a point, and gives each reduction's operand there.
    pub fn operands(&self, pass: &Pass, point: &Point<'b>, sweep: Sweep) -> Vec<Lane<'b>> {
        self.run(
            pass.steps
                .iter()
                .filter(|step| sweep == Sweep::Main || !matches!(step, Step::Store(..))),
            point,
        );
        pass.reductions.iter().map(|&node| self.value(self.plan.graph[node].args[0])).collect()
    }

    /// Runs every pass for the row at `point`, and defines the reductions' values.
    pub fn passes(&self, point: &Point<'b>) {
        let (first, count) = (self.nest.kept, self.nest.loops.len());
        let short = self
            .row_length()
            .as_constant()
            .filter(|length| (1..=SHORT_EXTENT as i64).contains(length));
        for pass in &self.nest.passes {
            if let (Some(length), Some(_)) = (short, point.lanes) {
                let at = |r| self.in_row(point, self.builder.integer(r));
                let row: Vec<_> =
                    (0..length).map(|r| self.operands(pass, &at(r), Sweep::Main)).collect();
                for (k, &node) in pass.reductions.iter().enumerate() {
                    self.define(
                        node,
                        self.reduce_unrolled(
                            node,
                            &row.iter().map(|operands| operands[k]).collect::<Vec<_>>(),
                        ),
                    );
                }
            } else if !pass.reductions.is_empty() {
                self.fold_blocks(pass, point, &|seen, length| {
                    self.summarise(pass, point, seen, length)
                });
            } else if point.lanes.is_some() {
                self.within(first..count, &|k| self.whole(k), point, &|point| {
                    self.run(&pass.steps, point)
                });
            } else {
                self.within(first..count - 1, &|k| self.whole(k), point, &|point| {
                    self.in_lanes(count - 1, self.whole(count - 1), &pass.steps, point, &|point| {
                        // While this pass only writes, memory can deliver the next row.
                        if let Some(rows) = first.checked_sub(1) {
                            self.prefetch(&self.nest.passes[0].steps, point, rows, 1);
                        }
                        self.run(&pass.steps, point);
                    });
                });
            }
        }
    }

    /// A reduction of a few elements that are at hand.
    pub fn reduce_unrolled(&self, node: NodeId, elements: &[Lane<'b>]) -> Lane<'b> {
        let (reducer, length) = (reducer(self.plan, node), self.integer(elements.len()));
        let start: Values<_> =
            reducer.start().into_iter().map(|constant| self.builder.constant(constant)).collect();
        let summary = reducer.summarise(elements.len(), |r| elements[r]);
        let state = reducer.merge(
            &start,
            &summary,
            self.builder.constant(0i64.into()),
            length.splat(Type::I64),
        );
        self.finish(node, &state, length)
    }

    fn finish(&self, node: NodeId, state: &[Lane<'b>], length: Index<'b>) -> Lane<'b> {
        let ddof = self.plan.graph[node].args.get(1).map(|&ddof| self.value(ddof));
        reducer(self.plan, node).finish(state, length.splat(Type::I64), ddof)
    }

    /// Merges the summaries of a row's blocks, each given by its start and length.
    fn fold_blocks(
        &self,
        pass: &Pass,
        point: &Point<'b>,
        summaries: &dyn Fn(Index<'b>, Index<'b>) -> Each<'b>,
    ) {
        let (reducers, length) = (self.reducers(pass), self.row_length());
        let start = self.constants(reducers.iter().flat_map(|reducer| reducer.start()));
        let end = self.builder.fold(
            Control::For(BLOCK as u32),
            (self.integer(0), length),
            &start,
            |seen, states| {
                let count = (length - seen).min(BLOCK);
                self.merge(&reducers, states, summaries(seen, count), seen, count)
            },
        );
        self.conclude(pass, point, &end);
    }

    fn states(&self, reducers: &[Reducer], values: &[Value]) -> Each<'b> {
        self.split(values, reducers.iter().map(|reducer| reducer.start().len()))
    }

    /// The reductions' states after a block of `count` elements that follow `seen` others.
    pub fn merge(
        &self,
        reducers: &[Reducer],
        states: &[Value],
        summaries: Each<'b>,
        seen: Index<'b>,
        count: Index<'b>,
    ) -> Vec<Value> {
        let blocks = reducers.iter().zip(self.states(reducers, states)).zip(summaries);
        let (seen, count) = (seen.splat(Type::I64), count.splat(Type::I64));
        names(
            blocks.flat_map(|((reducer, state), summary)| {
                reducer.merge(&state, &summary, seen, count)
            }),
        )
    }

    /// Defines the values of a pass's reductions, from their last states.
    pub fn conclude(&self, pass: &Pass, point: &Point<'b>, states: &[Value]) {
        self.run_scalars(&pass.steps, point);
        for (&node, state) in pass.reductions.iter().zip(self.states(&self.reducers(pass), states))
        {
            self.define(node, self.finish(node, &state, self.row_length()));
        }
    }

    /// The sets of reductions that probe a block of `count` elements together, and how far.
    pub fn probes(&self, reducers: &[Reducer], count: Index<'b>) -> Vec<(Vec<usize>, Index<'b>)> {
        let probe = |length| {
            let chosen: Vec<_> = (0..reducers.len())
                .filter(|&k| reducers[k].probe_length() == Some(length))
                .collect();
            (!chosen.is_empty()).then(|| (chosen, count.min(length)))
        };
        [VIRTUAL_LANES, BLOCK].into_iter().filter_map(probe).collect()
    }

    /// The totals of the chosen reductions after one more element of each.
    pub fn step(
        &self,
        reducers: &[Reducer],
        chosen: &[usize],
        sweep: Sweep,
        totals: &[Value],
        (operands, pivots): (&[Lane<'b>], &[Option<Lane<'b>>]),
        position: &dyn Fn(Type) -> Lane<'b>,
    ) -> Vec<Value> {
        let lengths = chosen.iter().map(|&k| reducers[k].totals(sweep).len());
        names(chosen.iter().zip(self.split(totals, lengths)).flat_map(|(&k, totals)| {
            reducers[k].step(sweep, &totals, operands[k], pivots[k], || {
                position(reducers[k].position_type())
            })
        }))
    }

    /// The summaries of the block of `count` elements from `start`.
    fn summarise(
        &self,
        pass: &Pass,
        point: &Point<'b>,
        start: Index<'b>,
        count: Index<'b>,
    ) -> Each<'b> {
        let (first, reduced) = (self.nest.kept, self.nest.loops.len() - self.nest.kept);
        let reducers = self.reducers(pass);
        if point.lanes.is_some() {
            let elements = |r, sweep| self.operands(pass, &self.in_row(point, start + r), sweep);
            self.sweeps(&reducers, count, false, &elements)
        } else if reduced == 1 {
            let point = self.stage_random(
                &pass.steps,
                first,
                (self.integer(0), count),
                &point.with(first, start),
            );
            self.sweeps(&reducers, count, true, &|i, sweep| {
                let point = point.in_lanes(first, i);
                // The hardware loses track of a stream that is read in blocks, and out of order.
                if sweep == Sweep::Main && std::ptr::eq(pass, &self.nest.passes[0]) {
                    self.prefetch(&pass.steps, &point, first, BLOCK);
                }
                self.operands(pass, &point, sweep)
            })
        } else {
            let (last, buffers) =
                (self.nest.loops.len() - 1, self.collect(pass, point, start, count));
            let load = |i, (buffer, reducer): (&Index<'b>, &Reducer)| {
                let cursor =
                    self.local_cursor(*buffer, &self.origin(), reducer.ty.bytes(), &[(last, 1)]);
                self.load(&cursor, &self.origin().in_lanes(last, i), reducer.ty)
            };
            self.sweeps(&reducers, count, true, &|i, _| {
                buffers.iter().zip(&reducers).map(|each| load(i, each)).collect()
            })
        }
    }

    /// Copies a block that spans several runs of the last loop into one local buffer a reduction.
    fn collect(
        &self,
        pass: &Pass,
        point: &Point<'b>,
        start: Index<'b>,
        count: Index<'b>,
    ) -> Vec<Index<'b>> {
        let last = self.nest.loops.len() - 1;
        let buffers: Vec<_> = self
            .reducers(pass)
            .iter()
            .map(|each| self.builder.local(BLOCK * each.ty.bytes()))
            .collect();
        let (run_length, end) = (self.whole(last).1.max(1), start + count);
        self.builder.each(
            Control::For(1),
            (start / run_length, (end - 1) / run_length + 1),
            |run| {
                let point = self.locate(point, last - self.nest.kept, run);
                let before = run * run_length;
                let range = ((start - before).max(0), (end - before).min(run_length));
                self.in_lanes(last, range, &pass.steps, &point, &|inside| {
                    for (&buffer, operand) in
                        buffers.iter().zip(self.operands(pass, inside, Sweep::Main))
                    {
                        let bytes = operand.ty().bytes();
                        let cursor = self.local_cursor(
                            buffer + (before - start) * bytes,
                            &point,
                            bytes,
                            &[(last, 1)],
                        );
                        self.store(&cursor, inside, operand, false);
                    }
                });
            },
        );
        buffers
    }

    /// Probes a block for the reductions that need it, then sweeps it for all.
    fn sweeps(
        &self,
        reducers: &[Reducer],
        count: Index<'b>,
        in_lanes: bool,
        elements: Elements<'_, 'b>,
    ) -> Each<'b> {
        let sweep = |sweep, chosen: &[usize], count, pivots: &[Option<Lane<'b>>]| {
            let lengths = || chosen.iter().map(|&k| reducers[k].totals(sweep).len());
            let totals: Vec<Total> =
                chosen.iter().flat_map(|&k| reducers[k].totals(sweep)).collect();
            let step = |r: Index<'b>, carried: &[Value]| {
                let position =
                    |ty| if in_lanes { self.position(r, self.integer(0), ty) } else { r.splat(ty) };
                self.step(
                    reducers,
                    chosen,
                    sweep,
                    carried,
                    (&elements(r, sweep), pivots),
                    &position,
                )
            };
            let results = if in_lanes {
                self.chains_in_lanes(&totals, count, &step)
            } else {
                self.tree(&totals, self.integer(0), 1, count, &step)
            };
            self.split(&results, lengths())
        };
        let mut pivots = vec![None; reducers.len()];
        for (chosen, probed) in self.probes(reducers, count) {
            let totals = sweep(Sweep::Probe, &chosen, probed, &vec![None; reducers.len()]);
            for (&k, totals) in chosen.iter().zip(totals) {
                pivots[k] = Some(reducers[k].pivot(totals[0], probed.splat(Type::I32)));
            }
        }
        let mut summaries =
            sweep(Sweep::Main, &(0..reducers.len()).collect::<Vec<_>>(), count, &pivots);
        summaries.iter_mut().zip(pivots).for_each(|(summary, pivot)| summary.extend(pivot));
        summaries
    }

    fn chains_in_lanes(
        &self,
        totals: &[Total],
        count: Index<'b>,
        step: &dyn Fn(Index<'b>, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let empty = self.constants(totals.iter().map(|total| total.identity));
        let chains = self.builder.fold(Control::Lanes, (self.integer(0), count), &empty, step);
        let combine = |(total, chains): (&Total, Value)| {
            self.builder.pinned(
                Opcode::Horizontal(total.combine),
                Kind::Lanes(total.identity.ty()),
                &[chains],
            )
        };
        totals.iter().zip(chains).map(combine).collect()
    }

    /// The totals of elements `first`, `first + gap` and so on, as two halves with twice the gap.
    fn tree(
        &self,
        totals: &[Total],
        first: Index<'b>,
        gap: usize,
        count: Index<'b>,
        step: &dyn Fn(Index<'b>, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let empty = self.constants(totals.iter().map(|total| total.identity));
        let order_matters = totals.iter().any(|total| total.identity.ty().is_float());
        if gap == VIRTUAL_LANES || !order_matters {
            return self.builder.fold(Control::For(gap as u32), (first, count), &empty, step);
        }
        self.builder.fold(
            Control::For(gap as u32),
            (first, count.min(first + 2 * gap)),
            &empty,
            |half, sums| self.combine(totals, sums, &self.tree(totals, half, 2 * gap, count, step)),
        )
    }

    /// The totals of two subtrees together.
    pub fn combine(&self, totals: &[Total], low: &[Value], high: &[Value]) -> Vec<Value> {
        let both = totals.iter().zip(low.iter().zip(high));
        names(both.map(|(total, (&low, &high))| {
            self.builder.lane(low).binary(total.combine, self.builder.lane(high))
        }))
    }

    /// Where each value of a block's summary lies in scratch memory, for the row at `point`.
    fn summary_slots(
        &self,
        scratch: u32,
        block: Index<'b>,
        point: &Point<'b>,
    ) -> impl Iterator<Item = Cursor<'b>> {
        let (slot, record) = summary_layout(self.plan, self.nest);
        let row = (0..self.nest.kept).fold(block, |row, k| row * self.whole(k).1 + point.at[k]);
        let base = self.argument(Argument::Scratch(scratch)) + row * record;
        (0..record)
            .step_by(slot)
            .map(move |offset| Cursor { base: base + offset, strides: SmallVec::new() })
    }

    /// The kept loops of a split nest; any ranges for them start at `first_axis`.
    fn each_row(&self, first_axis: usize, body: &dyn Fn(&Point<'b>)) {
        let range = |k| {
            if self.plan.distributed.is_some() { self.range(first_axis + k) } else { self.whole(k) }
        };
        self.within(0..self.nest.kept, &range, &self.origin(), body);
    }

    /// The first function of a split nest.
    pub fn summarise_blocks(&self, scratch: u32) {
        self.builder.each(Control::For(1), self.range(0), |block| {
            self.each_row(1, &|point| {
                let start = block * BLOCK;
                let summaries = self.summarise(
                    &self.nest.passes[0],
                    point,
                    start,
                    (self.row_length() - start).min(BLOCK),
                );
                for (slot, value) in
                    self.summary_slots(scratch, block, point).zip(summaries.into_iter().flatten())
                {
                    self.store(&slot, point, value, false);
                }
            });
        });
    }

    /// The second function of a split nest.
    pub fn merge_blocks(&self, scratch: u32) {
        let pass = &self.nest.passes[0];
        self.each_row(0, &|point| {
            self.fold_blocks(pass, point, &|seen, _| {
                let mut slots = self.summary_slots(scratch, seen / BLOCK, point);
                let summary = |reducer: Reducer| {
                    reducer
                        .summary_types()
                        .zip(&mut slots)
                        .map(|(ty, slot)| self.load(&slot, point, ty))
                        .collect()
                };
                self.reducers(pass).into_iter().map(summary).collect()
            });
            self.run(&self.nest.steps, point);
        });
    }
}
