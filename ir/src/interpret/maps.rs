//! Views and assembled arrays, by working out each element's coordinates.

use super::OutOfMemory;
use super::dense::{Dense, Extents};
use crate::Type;
use crate::graph::Map;
use crate::size::Atom;

fn shape_of(map: &Map, extents: &[usize]) -> Extents {
    map.shape.iter().map(|dim| extents[dim.0 as usize]).collect()
}

/// The row-major position in a `source` of each element of a map, in row-major order.
pub(super) fn positions<'a>(
    map: &'a Map,
    source: &'a [usize],
    extents: &'a [usize],
) -> impl Iterator<Item = isize> {
    let shape = shape_of(map, extents);
    let count = shape.iter().fold(1, |count: usize, &extent| count.saturating_mul(extent));
    let mut index = Extents::from_elem(0, shape.len());
    (0..count).map(move |_| {
        let leaf = |atom: &Atom| match *atom {
            Atom::Extent(dim) => Some(extents[dim.0 as usize] as i128),
            Atom::Index(axis) => Some(index[usize::from(axis)] as i128),
            _ => None,
        };
        let position =
            map.coordinates.iter().zip(source).fold(0, |outer, (coordinate, &extent)| {
                let coordinate =
                    coordinate.value(&leaf).expect("a map has only indices and extents");
                assert!((0..extent as i128).contains(&coordinate), "a map leaves its source");
                outer * extent as isize + coordinate as isize
            });
        for (index, &extent) in index.iter_mut().zip(shape.iter().rev()) {
            *index = (*index + 1) % extent;
            if *index != 0 {
                break;
            }
        }
        position
    })
}

pub(super) fn assemble(
    ty: Type,
    shape: Extents,
    maps: &[Map],
    values: &[&Dense],
    extents: &[usize],
) -> Result<Dense, OutOfMemory> {
    let blank = |ty| Dense::zeros(ty, shape.clone());
    let (mut array, mut is_given) = (blank(ty)?, blank(Type::Bool)?);
    for (map, value) in maps.iter().zip(values) {
        for (position, element) in
            positions(map, &shape, extents).zip(value.broadcast(&shape_of(map, extents)))
        {
            array.set(position, element);
            is_given.set(position, true.into());
        }
    }
    assert!(is_given.broadcast(&shape).all(|x| x.bits() == 1), "the pieces leave a gap");
    Ok(array)
}
