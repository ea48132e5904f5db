//! Runs the consumer of a strip, a [cell](crate::plan::Forward) at a time.
//!
//! ```text
//! for each range between the cuts of the first loop, and so on for the others:
//!     each forwarded view = its source if this cell is within the bounds, else the strip
//!     run the nest on the cell
//! ```

use super::point::{Cursor, Lowering};
use crate::loops::{Control, Index};
use crate::plan::{self, Bound, Forward};

/// For each kept loop, a range of its outermost axis.
pub(super) type Cell<'b> = Vec<(Index<'b>, Index<'b>)>;

impl<'b> Lowering<'b> {
    /// Runs `body` on each part of `whole` that no bound crosses, from loop `k` on.
    pub fn each_cell(
        &self,
        forwards: &[Forward],
        (whole, k): (&Cell<'b>, usize),
        body: &dyn Fn(&Cell<'b>),
    ) {
        let Some(&(first, end)) = whole.get(k) else { return body(whole) };
        let cuts = plan::cuts(forwards, self.nest.loops[k].axes[0]);
        if cuts.is_empty() {
            return self.each_cell(forwards, (whole, k + 1), body);
        }
        let parts = (self.integer(0), self.integer(cuts.len() + 1));
        self.builder.fold(Control::For(1), parts, &[first.value()], |_, carried| {
            let start = self.builder.index(carried[0]);
            let later =
                cuts.iter().map(|cut| self.size(cut).exceeds(start).select(self.size(cut), end));
            let mut part = whole.clone();
            part[k] = (start, later.fold(end, Index::min));
            self.only_if(part[k].1 - start, || self.each_cell(forwards, (&part, k + 1), body));
            vec![part[k].1.value()]
        });
    }

    /// Has each forwarded view read what it must in a cell.
    pub fn forward(&mut self, forwards: &[Forward], cell: &Cell<'b>) {
        for &Forward { view, source, ref bounds } in forwards {
            let holds = |Bound { axis, index, is_end }: &Bound| {
                let k = self.nest.loops.iter().position(|each| each.axes[0] == *axis);
                let is_below = self.size(index).exceeds(cell[k.expect("a cut starts a loop")].0);
                if *is_end { is_below } else { self.integer(1) - is_below }
            };
            let is_within = bounds.iter().map(holds).fold(self.integer(1), |all, each| all * each);
            let (inside, outside) = (self.cursor(source), self.cursor(view));
            let [inner, outer] = [&inside, &outside].map(|x| x.base + x.offset as usize);
            let strides = inside.strides.iter().zip(&outside.strides);
            let cursor = Cursor {
                base: is_within.select(inner, outer),
                strides: strides.map(|(&inner, &outer)| is_within.select(inner, outer)).collect(),
                offset: 0,
            };
            self.scope.cursors.push((view, cursor));
        }
    }
}
