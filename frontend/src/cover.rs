//! Whether the parts that a kernel assigns leave any element of a new output without a value.

use lanefuse_ir::graph::{Dim, Map};
use lanefuse_ir::size::Size;

/// The indices `first`, `first + step` and so on, up to `last`.
#[derive(Clone, Copy)]
struct Indices {
    first: usize,
    last: usize,
    step: usize,
}

/// The first index of an array that is in none of some parts, which basic indexing picked.
pub(crate) fn first_gap(shape: &[Dim], parts: &[Map], extents: &[usize]) -> Option<Vec<usize>> {
    let extent = |dim: Dim| extents[dim.0 as usize];
    let indices = |map: &Map| {
        let along = |coordinate: &Size| {
            let (origin, axis) =
                (coordinate.origin().signed(extents), coordinate.axes().checked_ilog2());
            let count = axis.map_or(1, |axis| extent(map.dim(axis as usize)));
            let step = axis
                .filter(|_| count > 1)
                .map_or(1, |axis| coordinate.slope(axis as usize).signed(extents));
            let end = origin + step * (count as isize - 1);
            Indices {
                first: origin.min(end) as usize,
                last: origin.max(end) as usize,
                step: step.unsigned_abs(),
            }
        };
        map.coordinates.iter().map(along).collect()
    };
    let filled = parts.iter().filter(|map| map.shape.iter().all(|&dim| extent(dim) > 0));
    let parts: Vec<Vec<Indices>> = filled.map(indices).collect();
    let shape: Vec<_> = shape.iter().map(|&dim| extent(dim)).collect();
    (!shape.contains(&0)).then(|| gap(&shape, &Vec::from_iter(parts.iter().map(Vec::as_slice))))?
}

fn gap(shape: &[usize], parts: &[&[Indices]]) -> Option<Vec<usize>> {
    let Some((&extent, inner)) = shape.split_first().filter(|_| !parts.is_empty()) else {
        return parts.is_empty().then(|| vec![0; shape.len()]);
    };
    // Between two of these edges, the parts that have an index repeat with a period.
    let mut edges: Vec<_> = parts
        .iter()
        .flat_map(|part| [part[0].first, part[0].last + 1])
        .chain([0, extent])
        .collect();
    edges.sort_unstable();
    edges.dedup();
    edges.array_windows().find_map(|&[start, end]| {
        let present: Vec<_> =
            parts.iter().filter(|part| (part[0].first..=part[0].last).contains(&start)).collect();
        let mut steps: Vec<_> = present.iter().map(|part| part[0].step).collect();
        steps.sort_unstable();
        steps.dedup();
        let period = steps.into_iter().fold(1, usize::saturating_mul);
        (start..end).take(period).find_map(|index| {
            let having = present.iter().filter(|part| (index - part[0].first) % part[0].step == 0);
            let mut found = gap(inner, &Vec::from_iter(having.map(|part| &part[1..])))?;
            found.insert(0, index);
            Some(found)
        })
    })
}
