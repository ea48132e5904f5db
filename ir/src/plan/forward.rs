//! Spares the copy that a strip would make of a piece of a rolled, joined or padded array.
//!
//! The consumer's box is cut into *cells*, at each index where one of its loads enters or leaves
//! such a piece. Within a cell a load reads one place: what the piece is a copy of, or the strip.

use super::schedule::Draft;
use super::strips::Outline;
use super::{Axes, Memory, Plan, Step, StripOrder, Strips, View};
use crate::graph::{Dim, Map};
use crate::layout::Stride;
use crate::size::Size;

/// With more cuts than this along an axis, the thin cells cost more than the copy. So do they for
/// elements narrower than this, which not every machine can mask.
const MOST_CUTS: usize = 4;
const NARROWEST_BYTES: usize = 4;

/// A strip has at least this many bytes of one array, to repay finding its cells.
const STRIP_BYTES: usize = 16 << 10;

/// Where a load of a strip buffer reads another view instead. Both are places in the nest's views.
#[derive(Clone, Debug)]
pub struct Forward {
    /// The view of the strip buffer.
    pub view: usize,
    /// The same elements where they come from. It lies in its array only within the bounds.
    pub source: usize,
    /// Those bounds.
    pub bounds: Vec<Bound>,
}

/// One side of a box.
#[derive(Clone, Debug)]
pub struct Bound {
    /// The nest's axis, counted from the end.
    pub axis: u8,
    /// The first index inside, or the first beyond.
    pub index: Size,
    /// Whether it is the first beyond.
    pub is_end: bool,
}

impl Strips {
    /// The axes along which the nest's box is cut. Each is the outermost of its loop.
    pub fn cut_axes(&self) -> Axes {
        let bounds = self.forwards.iter().flat_map(|forward| &forward.bounds);
        bounds.fold(1 << self.axis, |axes, bound| axes | 1 << bound.axis)
    }
}

/// The distinct indices of an axis at which cells begin.
pub fn cuts<'f>(forwards: impl IntoIterator<Item = &'f Forward>, axis: u8) -> Vec<&'f Size> {
    let bounds = forwards.into_iter().flat_map(|forward| &forward.bounds);
    let mut cuts: Vec<_> = bounds.filter(|x| x.axis == axis).map(|x| &x.index).collect();
    cuts.sort();
    cuts.dedup();
    cuts
}

pub(super) fn run(plan: &mut Plan<'_>, drafts: &mut [Draft], outlines: &mut [Option<Outline>]) {
    for (root, outline) in outlines.iter_mut().enumerate() {
        if let Some(outline) = outline
            && outline.strips.order == StripOrder::Free
            && drafts[root].passes.is_empty()
            && plan.options.caches
        {
            (0..outline.strips.buffers.len()).for_each(|k| forward(plan, drafts, root, outline, k));
            if !outline.strips.forwards.is_empty() {
                lengthen(plan, drafts, outline);
            }
        }
    }
}

/// Forwards what can be of one of the strip buffers. If several loads share it, as the taps of a
/// stencil do, the one copy is cheaper than their cells.
fn forward(
    plan: &mut Plan<'_>,
    drafts: &mut [Draft],
    root: usize,
    outline: &mut Outline,
    k: usize,
) {
    let array = outline.strips.buffers[k].array;
    let producers: Vec<_> = outline.producers.iter().map(|producer| producer.nest).collect();
    let others = || producers.iter().map(|&nest| &drafts[nest]);
    let is_own = |view: &View| plan.array(*view) == array;
    let stores: Vec<_> = others().flat_map(Draft::stores).filter(is_own).collect();
    let mut loads = drafts[root].views.iter().copied().enumerate().filter(|(_, x)| is_own(x));
    let (Some((view, load)), None) = (loads.next(), loads.next()) else { return };
    if plan.buffer(load).ty.bytes() < NARROWEST_BYTES
        || others().flat_map(Draft::loads).any(|view| is_own(&view))
    {
        return;
    }
    for nest in producers {
        let Draft { steps, views, passes, .. } = &drafts[nest];
        let ([Step::Load(loaded, from), Step::Store(stored, to)], []) = (&steps[..], &passes[..])
        else {
            continue;
        };
        let (from, to) = (views[*from], views[*to]);
        let is_copy = loaded == stored
            && plan.array(to) == array
            && from.axes == to.axes
            && matches!(plan.buffer(from).memory, Memory::Operand(_) | Memory::Scratch(_))
            && stores.iter().filter(|&&other| plan.overlap(to, other)).count() <= 1;
        let Some((source, bounds)) =
            is_copy.then(|| through_copy(plan, load, (from, to))).flatten()
        else {
            continue;
        };
        let forward = Forward { view, source: drafts[root].views.len(), bounds };
        let all = || outline.strips.forwards.iter().chain([&forward]);
        if forward.bounds.iter().all(|bound| cuts(all(), bound.axis).len() <= MOST_CUTS) {
            drafts[root].views.push(source);
            outline.strips.forwards.push(forward);
            outline.producers.retain(|producer| producer.nest != nest);
            outline.forwarded.push(nest);
        }
    }
}

/// The axis and the offset of a coordinate that only shifts an index.
fn shift(coordinate: &Size) -> Option<(u8, Size)> {
    let axis = coordinate.axes().checked_ilog2()? as u8;
    let offset = coordinate - Size::index(axis.into());
    (offset.axes() == 0).then_some((axis, offset))
}

/// What a load reads of the source of a copy, and within which bounds, if both only shift.
fn through_copy(
    plan: &mut Plan<'_>,
    load: View,
    (from, to): (View, View),
) -> Option<(View, Vec<Bound>)> {
    let (read, written, extents) = (plan.map(load), plan.map(to), &plan.extents);
    let (mut coordinates, mut bounds) = (vec![Size::default(); written.shape.len()], Vec::new());
    let axes = read.coordinates.iter().zip(&written.coordinates);
    for ((reading, writing), &dim) in axes.zip(&plan.buffers[plan.array(to) as usize].shape) {
        if dim == Dim::ONE {
            continue;
        }
        let ((axis, offset), (own, start)) = (shift(reading)?, shift(writing)?);
        coordinates[written.shape.len() - 1 - usize::from(own)] = reading - &start;
        let end = &start + extents.of(written.dim(own.into()));
        let (first, beyond) = (&start - &offset, &end - &offset);
        extents.prove(|prover| {
            if !start.is_zero() && !prover.at_most(&first, 0) {
                bounds.push(Bound { axis, index: first, is_end: false });
            }
            if !prover.at_most(dim, &end) && !prover.at_most(read.dim(axis.into()), &beyond) {
                bounds.push(Bound { axis, index: beyond, is_end: true });
            }
        });
    }
    // No proof may simplify this, since it leaves the source outside the bounds.
    let map = plan.map(from).substituted(&Map { shape: read.shape, coordinates });
    let source = plan.through(plan.array(from), &map);
    let fastest = plan.memory_order(load).next()?;
    let is_alike = plan.stride(source, fastest) == Stride::Fixed(1)
        && plan.memory_order(source).count() == plan.memory_order(load).count();
    is_alike.then_some((source, bounds))
}

/// Gives no memory to buffers that nothing writes now, and makes the strips long enough.
fn lengthen(plan: &Plan<'_>, drafts: &[Draft], Outline { strips, producers, .. }: &mut Outline) {
    let stores = || producers.iter().flat_map(|producer| drafts[producer.nest].stores());
    let row = Size::greatest(strips.buffers.iter().map(|x| &x.row_bytes * x.reach.scale));
    strips.length = strips.length.clone().greater(Size::from(STRIP_BYTES) / row.greater(1));
    for buffer in &mut strips.buffers {
        if !stores().any(|view| plan.array(view) == buffer.array) {
            buffer.row_bytes = Size::default();
        }
    }
}
