//! Reading and adding at indices that an array gives.

use super::dense::{Dense, Extents};
use super::{Offsets, OutOfMemory};
use crate::{Op, Scalar};

/// The element that an index picks of so many.
fn picked(index: Scalar, extent: usize) -> isize {
    let (index, extent) = (index.to_integer(), extent as i128);
    let counted = if index < 0 { index + extent } else { index };
    (if (0..extent).contains(&counted) { counted } else { extent - 1 }) as isize
}

/// The elements of a [`Take`](crate::graph::NodeKind::Take).
pub(super) fn take(shape: Extents, first: usize, args: &[&Dense]) -> Result<Dense, OutOfMemory> {
    let (table, indices) = (args[0], &args[1..]);
    let axes = table.axes();
    let axis = |k: usize| axes.iter().rev().nth(k).copied().unwrap_or((1, 0));
    let aligned = shape.iter().rev().enumerate().rev();
    let rows =
        Offsets::new(aligned.map(|(k, &extent)| (extent, if k < first { axis(k).1 } else { 0 })));
    let mut indices: Vec<_> = indices.iter().rev().map(|index| index.broadcast(&shape)).collect();
    let element = |row: isize| {
        let offsets = indices.iter_mut().zip(first..).map(|(index, k)| {
            picked(index.next().expect("each element has an index"), axis(k).0) * axis(k).1
        });
        table.get(row + offsets.sum::<isize>())
    };
    Dense::collect(table.ty, shape.clone(), rows.map(element))
}

/// The totals of a [`Tally`](crate::graph::NodeKind::Tally).
pub(super) fn tally(
    shape: Extents,
    indices: &Dense,
    weights: &Dense,
) -> Result<Dense, OutOfMemory> {
    let (bins, length) = (shape[shape.len() - 1], indices.shape[indices.shape.len() - 1]);
    let mut totals = Dense::zeros(weights.ty, shape)?;
    let pairs = indices.broadcast(&indices.shape).zip(weights.broadcast(&indices.shape));
    for (k, (index, weight)) in pairs.enumerate().filter(|_| bins > 0) {
        let at = (k / length * bins) as isize + picked(index, bins);
        totals.set(at, Op::Add.evaluate(weights.ty, &[totals.get(at), weight]));
    }
    Ok(totals)
}
