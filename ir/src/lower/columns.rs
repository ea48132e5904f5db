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

/// An array of more elements than this is taken to come from memory.
const CACHED_ELEMENTS: usize = 1 << 21;

/// The most leaves that a block's tree has in memory. Each is four chains, combined in registers.
const LEAVES: usize = VIRTUAL_LANES / 4;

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
            state + LEAVES * reducer.summary_types().map(Type::bytes).sum::<usize>()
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
            let probes = self.probe(seen, count);
            let pivots = |point: &Point<'b>| self.pivots(&probes, point);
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

    /// The pivots of a block, for each set of reductions that probe it together.
    fn probe(&self, start: Index<'b>, count: Index<'b>) -> Vec<(Vec<usize>, Rows<'b>)> {
        let probe = |(chosen, probed): (Vec<usize>, Index<'b>)| {
            let rows = self
                .sweep(Sweep::Probe, &chosen, (start, probed), &|point| self.pivots(&[], point));
            self.across(self.columns, |point| {
                let pivot = |(&k, total): (&usize, Value)| {
                    let total = self.lowering.builder.lane(total);
                    self.reducers[k].pivot(total, probed.splat(Type::I32)).value()
                };
                let totals = chosen.iter().zip(self.load(&rows, rows.start, point));
                self.store(&rows, rows.start, point, &totals.map(pivot).collect::<Vec<_>>());
            });
            (chosen, rows)
        };
        self.lowering.probes(&self.reducers, count).into_iter().map(probe).collect()
    }

    /// Each reduction's pivot, if it is among `probes`.
    fn pivots(
        &self,
        probes: &[(Vec<usize>, Rows<'b>)],
        point: &Point<'b>,
    ) -> Vec<Option<Lane<'b>>> {
        let mut pivots = vec![None; self.reducers.len()];
        for (chosen, rows) in probes {
            for (&k, pivot) in chosen.iter().zip(self.load(rows, rows.start, point)) {
                pivots[k] = Some(self.lowering.builder.lane(pivot));
            }
        }
        pivots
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
        let tree = self.rows(totals.iter().map(|total| total.identity.ty()), LEAVES);
        let builder = lowering.builder;
        // The gap between the four chains at the foot of the tree: a quarter of the least power
        // of two that covers them all.
        let doubled = |gap: Index<'b>, step: usize| gap + (count - 4 * step).max(0).min(1) * step;
        let gap = (0..LEAVES.ilog2()).map(|level| 1 << level).fold(lowering.integer(1), doubled);
        let empty = lowering.constants(totals.iter().map(|total| total.identity));
        let both = |first: Index<'b>, gap: Index<'b>, half: &dyn Fn(Index<'b>) -> Vec<Value>| {
            builder.fold(
                Control::For(1),
                (lowering.integer(0), lowering.integer(2)),
                &empty,
                |k, sums| lowering.combine(&totals, sums, &half(first + k * gap)),
            )
        };
        // The next leaf reads the next row, which is worth asking for unless it is in the cache.
        let elements = lowering.extent(&lowering.nest.loops);
        let ahead = (elements - CACHED_ELEMENTS).max(0).min(1);
        let layer = |leaf: Index<'b>| tree.start + leaf * tree.layer_bytes;
        builder.each(Control::For(1), (lowering.integer(0), gap), |first| {
            self.across(self.columns, |point| {
                let pivots = pivots(point);
                let chain = |first| {
                    builder.fold(
                        Control::For(VIRTUAL_LANES as u32),
                        (first, count),
                        &empty,
                        |r, sums| {
                            let point = lowering.in_row(point, start + r);
                            lowering.prefetch(
                                &self.pass.steps,
                                &point,
                                lowering.nest.loops.len() - 1,
                                ahead,
                            );
                            let operands = lowering.operands(self.pass, &point, sweep);
                            lowering.step(
                                &self.reducers,
                                chosen,
                                sweep,
                                sums,
                                (&operands, &pivots),
                                &|ty| r.splat(ty),
                            )
                        },
                    )
                };
                self.store(
                    &tree,
                    layer(first),
                    point,
                    &both(first, gap, &|first| both(first, gap * 2, &chain)),
                );
            });
        });
        // Whole steps, into the unused end of the rows, spare the combining loop its tails.
        let padded = (self.columns + (VIRTUAL_LANES - 1)) / VIRTUAL_LANES * VIRTUAL_LANES;
        let levels = (lowering.integer(0), lowering.integer(LEAVES.ilog2() as usize));
        builder.fold(Control::For(1), levels, &[gap.value()], |_, leaves| {
            let half = builder.index(leaves[0]) / 2;
            builder.each(Control::For(1), (lowering.integer(0), half), |leaf| {
                self.across(padded, |point| {
                    let [low, high] =
                        [leaf, leaf + half].map(|leaf| self.load(&tree, layer(leaf), point));
                    self.store(&tree, layer(leaf), point, &lowering.combine(&totals, &low, &high));
                });
            });
            vec![half.value()]
        });
        tree
    }
}
