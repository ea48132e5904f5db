//! Reduces down the columns of an array while reading along its rows.
//!
//! Holding every partial result of a column in registers would leave room for only a narrow strip
//! of each row, which memory delivers slowly. Here the leaves of a block's tree are a pile of
//! sheets of a [band](super::band), filled by sweeps along a few rows at once.

use std::cell::Cell;

use super::band::{Band, Sheet};
use super::cost::cost;
use super::point::{Lowering, Point};
use super::reduce::reducer;
use super::scan::{Each, Known, Scan};
use super::split;
use crate::loops::{Control, Index, Opcode, VIRTUAL_LANES, Value};
use crate::maths::reduce::{BLOCK, Sweep};
use crate::plan::{Form, Nest, Plan};
use crate::vectorise::CACHE_LINE;

/// Threads share out runs of at least this many columns.
pub(super) const NARROWEST_SHARE: usize = 512;

/// The memory of a band: local, or in the workspace if the rows are distant. Memory delivers
/// whole rows best.
const BAND_BYTES: usize = 100 << 10;
const WIDE_BAND_BYTES: usize = 1100 << 10;

/// A sweep reads this many rows side by side, and combines this many sheets.
const RADIX: usize = 4;

/// A pass that costs more for each element does not wait for memory, and is not unrolled.
const DEAREST_UNROLLED: usize = 160;

/// A round of fewer elements is over before the hardware has learnt to prefetch it.
const SHORTEST_STREAMED_ROUND: usize = 20 << 10;

/// How many elements ahead such rows are asked for, at the least.
const PREFETCHED_ELEMENTS: usize = 2048;

/// How a nest's bands are laid out.
#[derive(Clone, Copy)]
struct Format {
    is_distant: bool,
    is_wide: bool,
    /// Whether long columns are [filled in rounds](Descent::fill_in_rounds), a chain to a leaf.
    has_rounds: bool,
    /// The sheets of the pile.
    leaves: usize,
    capacity: usize,
}

impl Format {
    fn of(plan: &Plan<'_>, nest: &Nest) -> Format {
        let is_distant = nest.views.iter().any(|&view| plan.buffer(view).layout.distant);
        let is_wide = is_distant && matches!(nest.form, Form::SplitBands(_));
        let pass = &nest.passes[0];
        let totals = || pass.reductions.iter().flat_map(|&x| reducer(plan, x).totals(Sweep::Main));
        // Totals whose order is free need only a few chains.
        let order_matters = totals().any(|total| total.order_matters());
        let budget = if is_wide { WIDE_BAND_BYTES } else { BAND_BYTES };
        let budget = plan.options.stack_bytes.unwrap_or(budget);
        let steps = |leaves| budget / Format::column_bytes(plan, nest, leaves) / VIRTUAL_LANES;
        // Short rows do not repay more trips to the pile, and many sheets make it too narrow.
        let has_rounds = cost(plan, &pass.steps) <= DEAREST_UNROLLED
            && plan.short_extent(&nest.loops[nest.kept - 1]).is_none()
            && totals().count() <= if order_matters { 1 } else { RADIX }
            && (!order_matters || steps(VIRTUAL_LANES) > 0);
        let leaves = match has_rounds {
            // Rows that lie far apart make the longer streams, which memory delivers best.
            true if order_matters || is_wide && totals().count() == 1 => VIRTUAL_LANES,
            true => RADIX,
            false => VIRTUAL_LANES / RADIX,
        };
        Format {
            is_distant,
            is_wide,
            has_rounds,
            leaves,
            capacity: steps(leaves).max(1) * VIRTUAL_LANES,
        }
    }

    /// The most memory that a column takes: for the pile, and for a few summaries' worth of
    /// blanks, pivots and states.
    fn column_bytes(plan: &Plan<'_>, nest: &Nest, leaves: usize) -> usize {
        leaves * leaf_bytes(plan, nest) + 5 * split::summary_layout(plan, nest).1
    }
}

/// The bytes of a column's totals in the largest scan.
fn leaf_bytes(plan: &Plan<'_>, nest: &Nest) -> usize {
    let bytes = |sweep| {
        let totals = nest.passes[0].reductions.iter().flat_map(|&x| reducer(plan, x).totals(sweep));
        totals.map(|total| total.identity.ty().bytes()).sum()
    };
    usize::max(bytes(Sweep::Probe), bytes(Sweep::Main))
}

/// The bytes of workspace that a nest's bands take.
pub(super) fn workspace(plan: &Plan<'_>, nest: &Nest) -> usize {
    let Format { is_wide, leaves, capacity, .. } = Format::of(plan, nest);
    let padded = (capacity + VIRTUAL_LANES) * Format::column_bytes(plan, nest, leaves);
    if is_wide { padded } else { 0 }
}

/// Some columns, and the pile that all their scans use in turn.
struct Columns<'l, 'b> {
    band: Band<'l, 'b>,
    format: Format,
    pile: Index<'b>,
    /// The bytes from each sheet of the pile to the next.
    pitch: usize,
}

impl<'b> Lowering<'b> {
    /// A range of the last kept loop, for a nest of one pass.
    pub fn reduce_columns(&self, point: &Point<'b>, range: (Index<'b>, Index<'b>)) {
        let pass = &self.nest.passes[0];
        self.each_band(point, range, &|columns @ Columns { band, .. }| {
            let start = self.first_states(pass);
            let states = band.sheet(start.iter().map(|&value| self.builder.lane(value).ty()));
            band.across_sheets(|point| band.store(&states, point, &start));
            self.over_blocks(&[], |block, _| {
                let summaries = columns.summarise(block);
                band.across_sheets(|point| {
                    let merged =
                        self.merge(pass, &band.load(&states, point), summaries(point), block);
                    band.store(&states, point, &merged);
                });
                Vec::new()
            });
            band.across(|point| {
                self.conclude(pass, point, &band.load(&states, point));
                self.run(&self.nest.steps, point);
            });
        });
    }

    /// Hands `take` the summaries of one block of such a range.
    pub fn summarise_columns(
        &self,
        point: &Point<'b>,
        range: (Index<'b>, Index<'b>),
        block: (Index<'b>, Index<'b>),
        take: &dyn Fn(&Point<'b>, Each<'b>),
    ) {
        self.each_band(point, range, &|columns| {
            let summaries = columns.summarise(block);
            columns.band.across(|point| take(point, summaries(point)));
        });
    }

    fn each_band(
        &self,
        point: &Point<'b>,
        (start, end): (Index<'b>, Index<'b>),
        body: &dyn Fn(&Columns<'_, 'b>),
    ) {
        let format @ Format { capacity, .. } = Format::of(self.plan, self.nest);
        let used = Cell::new(0);
        let allocate = &|bytes| match format.is_wide {
            true => self.builder.leaf(Opcode::Workspace) + used.replace(used.get() + bytes),
            false => self.builder.local(bytes),
        };
        // An odd number of cache lines keeps the sheets from sharing sets of the cache.
        let pitch = (capacity * leaf_bytes(self.plan, self.nest)) | CACHE_LINE;
        let pile = allocate(format.leaves * pitch);
        self.builder.each(Control::For(capacity as u32), (start, end), |left| {
            let (corner, count) =
                (point.with(self.nest.kept - 1, left), (end - left).min(capacity));
            let padded = count.next_multiple_of(VIRTUAL_LANES);
            let band = Band { lowering: self, corner, count, padded, capacity, allocate };
            body(&Columns { band, format, pile, pitch });
        });
        assert!(used.get() <= workspace(self.plan, self.nest), "a band outgrew its workspace");
    }
}

impl<'b> Columns<'_, 'b> {
    fn summarise(&self, block: (Index<'b>, Index<'b>)) -> impl Fn(&Point<'b>) -> Each<'b> {
        let pass = &self.band.lowering.nest.passes[0];
        self.band
            .summarise(pass, block, &|scan, known| Descent { columns: self, scan, known }.run())
    }
}

/// One scan down some columns.
struct Descent<'d, 'b> {
    columns: &'d Columns<'d, 'b>,
    scan: &'d Scan<'d, 'b>,
    known: &'d dyn Fn(&Point<'b>) -> Known<'b>,
}

impl<'b> Descent<'_, 'b> {
    /// Leaves each column's totals in the first sheet of the pile, and gives that.
    fn run(&self) -> Sheet<'b> {
        let (Columns { band, format, .. }, count) = (self.columns, self.scan.count);
        let (round, zero) = (RADIX * format.leaves, band.lowering.integer(0));
        let is_long = if format.has_rounds { count.exceeds(round - 1) } else { zero };
        // Short columns fill 1, `RADIX` or `RADIX * RADIX` leaves: the fewest that hold the chains.
        let beyond = |leaves: usize| count.exceeds(leaves * RADIX) * (leaves * (RADIX - 1));
        let leaves = beyond(1) + beyond(RADIX) + 1;
        self.fill_with_subtrees(leaves - leaves * is_long);
        if format.has_rounds {
            self.fill_in_rounds(count * is_long);
        }
        self.fold_pile(leaves + (zero + format.leaves - leaves) * is_long);
        self.leaf(zero)
    }

    fn leaf(&self, number: Index<'b>) -> Sheet<'b> {
        Sheet::at(self.columns.pile + number * self.columns.pitch, self.scan.types())
    }

    /// How many rows ahead to ask for, if so many are read as a `round`: whole rounds if those are
    /// short, and otherwise `at_least`.
    fn ahead(&self, round: usize, at_least: usize) -> Index<'b> {
        let band = &self.columns.band;
        let [shortest, wanted] =
            [SHORTEST_STREAMED_ROUND, PREFETCHED_ELEMENTS].map(|n| band.lowering.integer(n));
        let elements = band.count.max(1) * round;
        (shortest.exceeds(elements) * (wanted / elements + 1) * round).max(at_least)
    }

    /// The totals after row `r` of the block. The row that lies so far `ahead` is asked for.
    fn link(
        &self,
        totals: &[Value],
        (point, known): (&Point<'b>, &Known<'b>),
        r: Index<'b>,
        ahead: Index<'b>,
    ) -> Vec<Value> {
        let (lowering, scan) = (self.columns.band.lowering, self.scan);
        let point = lowering.in_row(point, scan.start + r);
        if self.columns.format.is_distant {
            lowering.prefetch(&scan.pass.steps, &point, lowering.nest.loops.len() - 1, ahead);
        }
        lowering.link(scan, totals, (&point, known), r)
    }

    /// Gives each of so many leaves `RADIX` whole chains, combined in registers.
    fn fill_with_subtrees(&self, leaves: Index<'b>) {
        let (band, scan) = (&self.columns.band, self.scan);
        let (builder, ahead) = (band.lowering.builder, self.ahead(BLOCK, 1));
        builder.each(Control::For(1), (builder.integer(0), leaves), |leaf| {
            band.across(|point| {
                let known = (self.known)(point);
                let chain = |first| {
                    let (control, rows) = (Control::For(VIRTUAL_LANES as u32), (first, scan.count));
                    builder.fold(control, rows, &scan.empty(), |r, totals| {
                        self.link(totals, (point, &known), r, ahead)
                    })
                };
                let chains = [leaf, leaves, scan.count.min(VIRTUAL_LANES)];
                band.store(&self.leaf(leaf), point, &scan.tree(RADIX.ilog2(), chains, &chain));
            });
        });
    }

    /// Gives each leaf one chain, a few links at a time. `count` is 0, or at least a round of rows.
    ///
    /// The links are unrolled so that each load moves along a row. A load that went down a long
    /// chain would have the hardware prefetch past its end, which halves the speed.
    fn fill_in_rounds(&self, count: Index<'b>) {
        let (band, chains) = (&self.columns.band, self.columns.format.leaves);
        let (builder, zero) = (band.lowering.builder, band.lowering.integer(0));
        let blank = band.sheet(self.scan.types());
        builder.each(Control::For(1), (zero, count.min(1)), |_| {
            band.across_sheets(|point| band.store(&blank, point, &self.scan.empty()))
        });
        let ahead = self.ahead(RADIX * chains, 0);
        let whole_rounds = count - count % (RADIX * chains);
        for (links, (start, end)) in [(RADIX, (zero, whole_rounds)), (1, (whole_rounds, count))] {
            builder.each(Control::For((links * chains) as u32), (start, end), |top| {
                builder.each(Control::For(1), (zero, (end - top).min(chains)), |leaf| {
                    band.across(|point| {
                        let (sheet, known) = (self.leaf(leaf), (self.known)(point));
                        let so_far = band.load(&blank.or(&sheet, top.min(1)), point);
                        let rows = (0..links).map(|k| top + leaf + k * chains);
                        let link =
                            |totals: Vec<_>, r| self.link(&totals, (point, &known), r, ahead);
                        band.store(&sheet, point, &rows.fold(so_far, link));
                    });
                });
            });
        }
    }

    /// Combines so many leaves, a power of `RADIX`, into the first.
    fn fold_pile(&self, leaves: Index<'b>) {
        let (band, scan) = (&self.columns.band, self.scan);
        let (builder, zero) = (band.lowering.builder, band.lowering.integer(0));
        let levels = builder.integer(VIRTUAL_LANES.ilog(RADIX).into());
        builder.fold(Control::For(1), (zero, levels), &[leaves.value()], |_, leaves| {
            let gap = builder.index(leaves[0]) / RADIX;
            builder.each(Control::For(1), (zero, gap), |leaf| {
                band.across_sheets(|point| {
                    let [a, b, c, d]: [_; RADIX] =
                        std::array::from_fn(|k| band.load(&self.leaf(leaf + gap * k), point));
                    let all = scan.combine(&scan.combine(&a, &c), &scan.combine(&b, &d));
                    band.store(&self.leaf(leaf), point, &all);
                });
            });
            vec![gap.value()]
        });
    }
}
