//! Joins narrow rows into longer runs, by writing out the operands that are the same in each row.
//!
//! A row of 20 or 100 elements would otherwise spend much of its time in a part-filled register.

use super::point::{Cursor, Lowering, Point, Staged};
use crate::loops::Control;

/// The most elements in a run of several rows.
const RUN_ELEMENTS: usize = 1024;

/// What is written out serves at least this many runs.
const FEWEST_RUNS: usize = 8;

impl<'b> Lowering<'b> {
    /// The last two loops of a [joined](crate::plan::Form::Joined) nest.
    pub fn joined_rows(&self, point: &Point<'b>) {
        let (builder, zero) = (self.builder, self.integer(0));
        let (rows, lanes) = (self.nest.kept - 2, self.nest.kept - 1);
        let ((top, bottom), (left, right)) = (self.range(rows), self.range(lanes));
        let length = self.whole(lanes).1;
        // Empty rows are never run, but those that are declared so are compiled.
        if length.as_constant() == Some(0) {
            return;
        }
        // Parts of rows cannot be joined.
        let fitting = self.integer(RUN_ELEMENTS) / length * (right - left + 1).exceeds(length);
        let most = fitting.min((bottom - top) / FEWEST_RUNS).max(1);
        // Multiples of 4 or 16 rows tend to end on a cache line, and leave the next run aligned.
        let height = most - (most & (most.exceeds(3) * 3 + most.exceeds(15) * 12));
        let is_joined = height.exceeds(1);

        let mut point = point.clone();
        for (place, &view) in self.nest.views.iter().enumerate() {
            if !self.plan.repeats(view, &self.nest.loops[rows], &self.nest.loops[lanes]) {
                continue;
            }
            let (row, ty) = (self.cursor(place), self.plan.buffer(view).ty);
            let copies = builder.local(RUN_ELEMENTS * ty.bytes());
            let moves = [(rows, length), (lanes, self.integer(1))];
            let copy = self.local_cursor(copies, &point, ty.bytes(), &moves);
            self.within(rows..lanes, &|_| (zero, height * is_joined), &point, &|point| {
                builder.each(Control::Lanes, (zero, length), |i| {
                    let point = point.in_lanes(lanes, i);
                    self.store(&copy, &point, self.load(&row, &point, ty), false);
                });
            });
            let base = row.base + (copies - row.address(&point, ty.bytes())) * is_joined;
            point.staged.push((Staged::View(place), Cursor { base, ..row }));
        }
        builder.each_run((top, bottom), height, |first, end| {
            let (run, steps) = ((left, right + (end - first - 1) * length), &self.nest.steps);
            self.in_lanes(lanes, run, steps, &point.with(rows, first), &|point| {
                self.run(steps, point)
            });
        });
    }
}
