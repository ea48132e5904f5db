//! Reduces several indices of the last kept loop together, with their values in local memory.
//!
//! Whatever happens once for each index (a pivot, a merge, a result) then fills the lanes, rather
//! than waiting on one value. [`columns`](super::columns) and [`batch`](super::batch) each find a
//! block's totals in the way that suits their layout.

use super::point::{Cursor, Lowering, Point};
use super::scan::{Each, Pivots, Scan};
use crate::Type;
use crate::loops::{Control, Index, Value};
use crate::plan::Pass;

/// Consecutive indices of the last kept loop.
pub(super) struct Band<'l, 'b> {
    pub lowering: &'l Lowering<'b>,
    /// The first of them.
    pub corner: Point<'b>,
    pub count: Index<'b>,
    /// As many or more, for loops that touch only sheets and so can do without tails.
    pub padded: Index<'b>,
    /// The most that there can be.
    pub capacity: usize,
    /// Gives the address of so many more bytes.
    pub allocate: &'l dyn Fn(usize) -> Index<'b>,
}

/// A value of each of some types, for each index of a band.
#[derive(Clone)]
pub(super) struct Sheet<'b> {
    start: Index<'b>,
    types: Vec<Type>,
}

/// Finds a scan's totals for every index of a band, given the way to each index's pivots. They
/// need last only until the next scan.
pub(super) type Scanner<'s, 'b> =
    &'s dyn Fn(&Scan<'_, 'b>, &dyn Fn(&Point<'b>) -> Pivots<'b>) -> Sheet<'b>;

impl<'b> Sheet<'b> {
    pub fn at(start: Index<'b>, types: impl IntoIterator<Item = Type>) -> Sheet<'b> {
        Sheet { start, types: types.into_iter().collect() }
    }

    /// This sheet if `choice` is 0, and `other`, which is alike, if it is 1.
    pub fn or(&self, other: &Sheet<'b>, choice: Index<'b>) -> Sheet<'b> {
        Sheet { start: self.start + (other.start - self.start) * choice, ..self.clone() }
    }
}

impl<'l, 'b> Band<'l, 'b> {
    fn lanes(&self) -> usize {
        self.lowering.nest.kept - 1
    }

    pub fn sheet(&self, types: impl IntoIterator<Item = Type>) -> Sheet<'b> {
        let types: Vec<Type> = types.into_iter().collect();
        let bytes = self.capacity * types.iter().map(|ty| ty.bytes()).sum::<usize>();
        Sheet::at((self.allocate)(bytes), types)
    }

    /// Runs `body` with the band in the lanes.
    pub fn across(&self, body: impl FnOnce(&Point<'b>)) {
        self.across_first(self.count, body);
    }

    /// The same, for a `body` that touches only sheets.
    pub fn across_sheets(&self, body: impl FnOnce(&Point<'b>)) {
        self.across_first(self.padded, body);
    }

    fn across_first(&self, count: Index<'b>, body: impl FnOnce(&Point<'b>)) {
        self.lowering.builder.each(Control::Lanes, (self.lowering.integer(0), count), |i| {
            body(&self.corner.in_lanes(self.lanes(), i))
        });
    }

    fn places(&self, sheet: &Sheet<'b>) -> impl Iterator<Item = (Cursor<'b>, Type)> {
        sheet.types.iter().scan(0, |offset, &ty| {
            let (address, moves) =
                (sheet.start + *offset, [(self.lanes(), self.lowering.integer(1))]);
            *offset += self.capacity * ty.bytes();
            Some((self.lowering.local_cursor(address, &self.corner, ty.bytes(), &moves), ty))
        })
    }

    pub fn load(&self, sheet: &Sheet<'b>, point: &Point<'b>) -> Vec<Value> {
        let load = |(cursor, ty)| self.lowering.load(&cursor, point, ty).value();
        self.places(sheet).map(load).collect()
    }

    pub fn store(&self, sheet: &Sheet<'b>, point: &Point<'b>, values: &[Value]) {
        for ((cursor, _), &value) in self.places(sheet).zip(values) {
            self.lowering.store(&cursor, point, self.lowering.builder.lane(value), false);
        }
    }

    /// Scans a block, given by its start and length. Gives the way to each index's summaries.
    pub fn summarise<'s>(
        &'s self,
        pass: &'s Pass,
        block: (Index<'b>, Index<'b>),
        scanner: Scanner<'_, 'b>,
    ) -> impl Fn(&Point<'b>) -> Each<'b> + use<'s, 'l, 'b> {
        let (probes, main) = self.lowering.scans(pass, block);
        let probe = |probe: Scan<'s, 'b>| {
            let (totals, sheet) =
                (scanner(&probe, &|_| Pivots::default()), self.sheet(probe.types()));
            self.across_sheets(|point| {
                self.store(&sheet, point, &probe.pivots(&self.load(&totals, point)))
            });
            (probe, sheet)
        };
        let probes: Vec<_> = probes.into_iter().map(probe).collect();
        let pivots = move |point: &Point<'b>| {
            let mut pivots = Pivots::default();
            for (probe, sheet) in &probes {
                probe.note_pivots(&self.load(sheet, point), &mut pivots);
            }
            pivots
        };
        let totals = scanner(&main, &pivots);
        move |point| main.summaries(&self.load(&totals, point), &pivots(point))
    }
}
