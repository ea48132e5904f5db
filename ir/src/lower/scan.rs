//! One sweep over one block of a row, in the order of [`maths::reduce`](crate::maths::reduce).
//!
//! With the reduced index in the lanes, a `Lanes` loop carries the chains. With a kept index in
//! the lanes, nested scalar loops walk the tree.

use rustc_hash::FxHashMap;

use super::point::{Lowering, Point};
use crate::Type;
use crate::loops::{Builder, Control, Handle, Index, Kind, Lane, Opcode, VIRTUAL_LANES, Value};
use crate::maths::reduce::{BLOCK, Reducer, Sweep, Total, Values};
use crate::plan::{Pass, Step};

/// How far ahead to ask for a row, in all its arrays together.
const PREFETCHED_BYTES: usize = 8 << 10;

/// A few values for each reduction of a pass.
pub(super) type Each<'b> = Vec<Values<Handle<'b>>>;

/// The pivots that are known, by their reductions' places in the pass.
pub(super) type Pivots<'b> = FxHashMap<usize, Lane<'b>>;

/// Gives each reduction's operand at an index of a block, and in the main sweep does the stores.
type Elements<'e, 'b> = Box<dyn Fn(Index<'b>) -> Vec<Lane<'b>> + 'e>;

/// A sweep for some of a pass's reductions, over `count` elements from `start`.
pub(super) struct Scan<'p, 'b> {
    builder: &'b Builder<'b>,
    pub pass: &'p Pass,
    pub sweep: Sweep,
    /// The reductions, each with its place in the pass.
    chosen: Vec<(usize, Reducer)>,
    pub totals: Vec<Total>,
    pub start: Index<'b>,
    pub count: Index<'b>,
}

pub(super) fn names<'b>(lanes: impl IntoIterator<Item = Lane<'b>>) -> Vec<Value> {
    lanes.into_iter().map(Lane::value).collect()
}

/// Cuts a list of values into runs of the given lengths.
pub(super) fn runs<'b>(
    builder: &'b Builder<'b>,
    values: &[Value],
    lengths: impl Iterator<Item = usize>,
) -> Each<'b> {
    let mut values = values.iter().map(|&value| builder.lane(value));
    lengths.map(|length| values.by_ref().take(length).collect()).collect()
}

impl<'b> Scan<'_, 'b> {
    pub fn types(&self) -> impl Iterator<Item = Type> {
        self.totals.iter().map(|total| total.identity.ty())
    }

    /// The totals of no elements.
    pub fn empty(&self) -> Vec<Value> {
        names(self.totals.iter().map(|total| self.builder.constant(total.identity)))
    }

    fn each(&self, totals: &[Value]) -> Each<'b> {
        let lengths = self.chosen.iter().map(|(_, reducer)| reducer.totals(self.sweep).len());
        runs(self.builder, totals, lengths)
    }

    /// The totals after one more element of each reduction.
    pub fn step(
        &self,
        totals: &[Value],
        operands: &[Lane<'b>],
        pivots: &Pivots<'b>,
        position: &dyn Fn(Type) -> Lane<'b>,
    ) -> Vec<Value> {
        names(self.chosen.iter().zip(self.each(totals)).flat_map(|(&(k, reducer), totals)| {
            let pivot = pivots.get(&k).copied();
            reducer
                .step(self.sweep, &totals, operands[k], pivot, || position(reducer.position_type()))
        }))
    }

    /// The totals of two subtrees together.
    pub fn combine(&self, low: &[Value], high: &[Value]) -> Vec<Value> {
        names(self.totals.iter().zip(low.iter().zip(high)).map(|(total, (&low, &high))| {
            self.builder.lane(low).binary(total.combine, self.builder.lane(high))
        }))
    }

    /// The totals of the chains `first`, `first + gap` and so on below `end`, which are at most
    /// `2**levels`: a tree whose two halves each have twice the gap.
    pub fn tree(
        &self,
        levels: u32,
        [first, gap, end]: [Index<'b>; 3],
        chain: &dyn Fn(Index<'b>) -> Vec<Value>,
    ) -> Vec<Value> {
        let Some(levels) = levels.checked_sub(1) else { return chain(first) };
        let halves = (self.builder.integer(0), end.exceeds(first + gap) + 1);
        self.builder.fold(Control::For(1), halves, &self.empty(), |half, sums| {
            self.combine(sums, &self.tree(levels, [first + half * gap, gap * 2, end], chain))
        })
    }

    /// What a probe's totals give as pivots.
    pub fn pivots(&self, totals: &[Value]) -> Vec<Value> {
        names(self.chosen.iter().zip(totals).map(|(&(_, reducer), &total)| {
            reducer.pivot(self.builder.lane(total), self.count.splat(Type::I32))
        }))
    }

    /// Adds a probe's pivots to those that are known.
    pub fn note_pivots(&self, found: &[Value], known: &mut Pivots<'b>) {
        let places = self.chosen.iter().map(|&(k, _)| k);
        known.extend(places.zip(found.iter().map(|&pivot| self.builder.lane(pivot))));
    }

    /// Each reduction's summary of the block, from the main scan's totals.
    pub fn summaries(&self, totals: &[Value], pivots: &Pivots<'b>) -> Each<'b> {
        let mut summaries = self.each(totals);
        for (k, summary) in summaries.iter_mut().enumerate() {
            summary.extend(pivots.get(&k).copied());
        }
        summaries
    }
}

impl<'b> Lowering<'b> {
    /// The probes of a block, one for each set of reductions that look as far, and its main scan.
    pub fn scans<'p>(
        &self,
        pass: &'p Pass,
        (start, count): (Index<'b>, Index<'b>),
    ) -> (Vec<Scan<'p, 'b>>, Scan<'p, 'b>) {
        let all = || self.reducers(pass).enumerate();
        let scan = |sweep, chosen: Vec<(usize, Reducer)>, longest| {
            let count = if longest < BLOCK { count.min(longest) } else { count };
            let totals = chosen.iter().flat_map(|(_, reducer)| reducer.totals(sweep)).collect();
            Scan { builder: self.builder, pass, sweep, chosen, totals, start, count }
        };
        let probe = |length| {
            let chosen: Vec<_> =
                all().filter(|(_, reducer)| reducer.probe_length() == Some(length)).collect();
            (!chosen.is_empty()).then(|| scan(Sweep::Probe, chosen, length))
        };
        let probes = [VIRTUAL_LANES, BLOCK].into_iter().filter_map(probe).collect();
        (probes, scan(Sweep::Main, all().collect(), BLOCK))
    }

    /// The summaries of a block, which is given by its start and length, of the row at `point`.
    pub fn summarise(
        &self,
        pass: &Pass,
        point: &Point<'b>,
        block: (Index<'b>, Index<'b>),
    ) -> Each<'b> {
        let (probes, main) = self.scans(pass, block);
        let mut pivots = Pivots::default();
        for probe in probes {
            let totals = self.scan(&probe, point, &Pivots::default());
            probe.note_pivots(&probe.pivots(&totals), &mut pivots);
        }
        main.summaries(&self.scan(&main, point, &pivots), &pivots)
    }

    /// A scan's totals for the row at `point`, or for the one in each lane.
    pub fn scan(&self, scan: &Scan<'_, 'b>, point: &Point<'b>, pivots: &Pivots<'b>) -> Vec<Value> {
        let (builder, zero) = (self.builder, self.integer(0));
        if point.lanes.is_none() {
            let elements = self.elements(scan, point);
            let chains =
                builder.fold(Control::Lanes, (zero, scan.count), &scan.empty(), |i, sums| {
                    scan.step(sums, &elements(i), pivots, &|ty| self.position(i, zero, ty))
                });
            let combine = |(total, chains): (&Total, Value)| {
                let kind = Kind::Lanes(total.identity.ty());
                builder.pinned(Opcode::Horizontal(total.combine), kind, &[chains])
            };
            return scan.totals.iter().zip(chains).map(combine).collect();
        }
        let chains = if scan.totals.iter().any(Total::order_matters) { VIRTUAL_LANES } else { 1 };
        scan.tree(chains.ilog2(), [zero, self.integer(1), scan.count], &|first| {
            let (control, rows) = (Control::For(chains as u32), (first, scan.count));
            builder.fold(control, rows, &scan.empty(), |r, totals| {
                self.link(scan, totals, (&self.in_row(point, scan.start + r), pivots), r)
            })
        })
    }

    /// A chain's totals after element `r` of the block, which lies at `point` in each lane's row.
    pub fn link(
        &self,
        scan: &Scan<'_, 'b>,
        totals: &[Value],
        (point, pivots): (&Point<'b>, &Pivots<'b>),
        r: Index<'b>,
    ) -> Vec<Value> {
        scan.step(totals, &self.operands(scan.pass, point, scan.sweep), pivots, &|ty| r.splat(ty))
    }

    /// Prepares to take a scan's elements in the lanes.
    fn elements<'e>(&'e self, scan: &'e Scan<'_, 'b>, point: &Point<'b>) -> Elements<'e, 'b> {
        let Scan { pass, sweep, start, count, .. } = *scan;
        let last = self.nest.loops.len() - 1;
        if last > self.nest.kept {
            let (buffers, origin) = (self.collect(scan, point), self.origin());
            return Box::new(move |i| {
                let load = |&(buffer, ty): &(Index<'b>, Type)| {
                    let cursor =
                        self.local_cursor(buffer, &origin, ty.bytes(), &[(last, self.integer(1))]);
                    self.load(&cursor, &origin.in_lanes(last, i), ty)
                };
                buffers.iter().map(load).collect()
            });
        }
        let range = (self.integer(0), count);
        let point = self.stage_random(&pass.steps, last, range, &point.with(last, start));
        Box::new(move |i| {
            let point = point.in_lanes(last, i);
            if sweep == Sweep::Main {
                self.prefetch_row(&point);
                // The hardware loses track of a stream that is read in blocks, and out of order.
                if pass.reductions == self.nest.passes[0].reductions {
                    let ahead = PREFETCHED_BYTES / self.loaded_bytes(&pass.steps);
                    self.prefetch(&pass.steps, &point, last, ahead);
                }
            }
            self.operands(pass, &point, sweep)
        })
    }

    /// The bytes of each element that `steps` load from arrays as large as the nest; at least 1.
    fn loaded_bytes(&self, steps: &[Step]) -> usize {
        let views = steps.iter().filter_map(|step| match *step {
            Step::Load(_, view) => Some(self.nest.views[view]),
            _ => None,
        });
        let axes: usize = self.nest.loops.iter().map(|each| each.axes.len()).sum();
        let whole = views.filter(|view| view.axes.count_ones() as usize == axes);
        whole.map(|view| self.plan.buffer(view).ty.bytes()).sum::<usize>().max(1)
    }
}
