//! Axes that a reduction kept without being told to.
//!
//! NumPy drops them, so `argmax(x, axis=1) == labels` pairs row with row there, and would pair
//! every row with every label here. Such formulas are refused.

use lanefuse_ir::graph::Dim;
use smallvec::SmallVec;

use super::{Checker, Value};
use crate::diagnostic::{Diagnostic, Result, Span};

/// How many reductions one axis of a value remembers, so that a long sum of them checks quickly.
const MOST_SOURCES: usize = 16;

/// A value's kept axes, as a range of [`KeptAxes::all`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Kept {
    start: u32,
    end: u32,
}

/// One kept axis. Where several reductions have met, an axis has one of these for each.
#[derive(Clone, Copy)]
pub(super) struct KeptAxis {
    /// Its place, counted from the last axis.
    pub axis: usize,
    /// The dim that was reduced.
    pub reduced: Dim,
    /// The reduction.
    pub call: Span,
    /// Whether it has met an axis of another array, which is 1 long in this call.
    pub has_met: bool,
}

/// A kept axis that was repeated along `dim`, to meet an array with fewer axes.
struct Stretch {
    kept: Kept,
    axis: usize,
    dim: Dim,
    other: Span,
}

#[derive(Default)]
pub(super) struct KeptAxes {
    all: Vec<KeptAxis>,
    /// They are judged last, since dims may meet later.
    stretches: Vec<Stretch>,
}

impl KeptAxes {
    pub fn of(&self, kept: Kept) -> &[KeptAxis] {
        &self.all[kept.start as usize..kept.end as usize]
    }

    pub fn mark(&self) -> usize {
        self.stretches.len()
    }

    pub fn return_to(&mut self, mark: usize) {
        self.stretches.truncate(mark);
    }

    /// The kept axes after a rearrangement. `moved` gives each one's new place, if it has one.
    pub fn rearrange(&mut self, kept: Kept, moved: impl Fn(usize) -> Option<usize>) -> Kept {
        let axes = self.of(kept).iter();
        let axes: SmallVec<[_; 4]> =
            axes.filter_map(|&it| Some(KeptAxis { axis: moved(it.axis)?, ..it })).collect();
        self.add(axes)
    }

    pub fn add(&mut self, axes: impl IntoIterator<Item = KeptAxis>) -> Kept {
        let start = self.all.len();
        for new in axes {
            let mut sources = self.all[start..].iter().filter(|old| old.axis == new.axis);
            if sources.clone().count() < MOST_SOURCES && sources.all(|it| it.reduced != new.reduced)
            {
                self.all.push(new);
            }
        }
        if self.all.len() == start {
            return Kept::default();
        }
        Kept { start: start as u32, end: self.all.len() as u32 }
    }
}

impl Checker<'_> {
    /// The axes that are still kept once `operands` are broadcast together.
    pub(super) fn broadcast_kept(&mut self, operands: &[Value]) -> Kept {
        if operands.iter().all(|operand| operand.marks.kept == Kept::default()) {
            return Kept::default();
        }
        let mut survivors = SmallVec::<[KeptAxis; 4]>::new();
        for operand in operands {
            let (kept, rank) = (operand.marks.kept, self.node(operand.node).shape.len());
            for place in kept.start..kept.end {
                let mut mark @ KeptAxis { axis, .. } = self.kept.all[place as usize];
                let has = |kept, axis| self.kept.of(kept).iter().any(|it| it.axis == axis);
                // Dropping leading axes would leave the rest lined up as they are.
                let is_leading = (axis..rank).all(|outer| has(kept, outer));
                let mut survives = true;
                for other in operands {
                    let shape = &self.nodes[other.node.index()].shape;
                    let Some(&dim) = shape.iter().nth_back(axis) else { continue };
                    if self.dims.is_one(dim) {
                        // An axis of length 1 that was written out says that one is meant here.
                        let is_kept =
                            self.kept.of(other.marks.kept).iter().any(|it| it.axis == axis);
                        survives &= is_kept || shape.len() < rank;
                        mark.has_met |= !is_kept;
                        continue;
                    }
                    survives = false;
                    if shape.len() < rank && !is_leading {
                        self.kept.stretches.push(Stretch { kept, axis, dim, other: other.span });
                    }
                }
                survivors.extend(survives.then_some(mark));
            }
        }
        let unchanged = |kept: &Kept| {
            let key = |it: &KeptAxis| (it.axis, it.reduced, it.has_met);
            self.kept.of(*kept).iter().map(key).eq(survivors.iter().map(key))
        };
        let reused = operands.iter().map(|operand| operand.marks.kept).find(unchanged);
        reused.unwrap_or_else(|| self.kept.add(survivors))
    }

    /// Refuses a reduction of `x` along none but kept axes, where NumPy would reduce others.
    pub(super) fn refuse_reducing_kept(&self, x: Value, axes: u32) -> Result<()> {
        let marks = self.kept.of(x.marks.kept).iter();
        let mut reduced = marks.filter(|mark| !mark.has_met && axes >> mark.axis & 1 == 1);
        match (reduced.clone().fold(0, |axes, mark| axes | 1 << mark.axis) == axes, reduced.next())
        {
            (true, Some(&mark)) => {
                Err(self.misused(mark, &format!("is all that `{}` then reduces", self.what())))
            }
            _ => Ok(()),
        }
    }

    /// Refuses a kept axis that stretched along another dim than the one that was reduced.
    pub(super) fn test_stretches(&mut self) -> Result<()> {
        for &Stretch { kept, axis, dim, other } in &self.kept.stretches {
            let mut sources = self.kept.of(kept).iter().filter(|it| it.axis == axis);
            let first = *sources.clone().next().expect("a kept axis stretched");
            if !sources.any(|it| self.dims.root(it.reduced) == self.dims.root(dim)) {
                let other = self.syntax.quote(self.syntax.unbracketed(other));
                let usage = format!("would pair each result with every element of `{other}`");
                return Err(self.misused(first, &usage));
            }
        }
        Ok(())
    }

    /// The error for a kept axis, "which" is put to a `usage` that NumPy would read otherwise.
    #[cold]
    pub(super) fn misused(&self, kept: KeptAxis, usage: &str) -> Diagnostic {
        let call = self.syntax.unbracketed(kept.call);
        let text = self.syntax.quote(Span { end: call.end - 1, ..call });
        let open = text.trim_end_matches([' ', ',']);
        call.error(format!("this keeps its axis with length 1, which {usage}")).with_help(format!(
            "write `{open}, keepdims=false)` to drop it as NumPy does, \
             or `{open}, keepdims=true)` if that is meant"
        ))
    }
}
