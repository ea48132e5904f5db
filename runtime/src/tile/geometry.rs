//! Cuts an iteration space into boxes, and finds the piece of each array that a box touches.

use std::ops::Range;

use lanefuse_codegen::tile::{Covers, Footprint, Nest};
use lanefuse_ir::maths::reduce::BLOCK;
use lanefuse_ir::size::Size;
use smallvec::SmallVec;

/// A range of each axis of a nest.
pub(super) type Cuboid = SmallVec<[Range<usize>; 4]>;

/// Rows of a piece start on a vector, so workers with different rows share no word.
const ROW_ALIGNMENT: usize = 8;

/// An iteration space in equal boxes, but for those at its far edges.
#[derive(Clone, Debug)]
pub(super) struct Grid {
    axes: SmallVec<[Cut; 4]>,
}

#[derive(Clone, Copy, Debug)]
struct Cut {
    extent: usize,
    grain: usize,
    length: usize,
}

impl Cut {
    fn count(self) -> usize {
        self.extent.div_ceil(self.length)
    }
}

impl Grid {
    /// At most `boxes` boxes, cutting outer axes first.
    pub fn spread(nest: &Nest, extents: &[usize], mut boxes: usize) -> Grid {
        let axes = nest.axes.iter().map(|axis| {
            let (extent, grain) = (axis.extent.evaluate(extents), axis.grain);
            let cut = Cut {
                extent,
                grain,
                length: extent.div_ceil(boxes).max(1).next_multiple_of(grain),
            };
            boxes /= cut.count().max(1);
            cut
        });
        Grid { axes: axes.collect() }
    }

    /// The grids whose boxes are half as long on one axis.
    pub fn finer(&self) -> impl Iterator<Item = Grid> {
        self.axes.iter().enumerate().filter(|(_, cut)| cut.length > cut.grain).map(|(k, cut)| {
            let mut grid = self.clone();
            grid.axes[k].length = cut.length.div_ceil(2).next_multiple_of(cut.grain);
            grid
        })
    }

    pub fn len(&self) -> usize {
        self.axes.iter().map(|cut| cut.count()).product()
    }

    /// The box at this row-major place.
    pub fn get(&self, mut place: usize) -> Cuboid {
        let ranges = self.axes.iter().rev().map(|cut| {
            let start = place % cut.count() * cut.length;
            place /= cut.count();
            start..cut.extent.min(start + cut.length)
        });
        ranges.collect::<Cuboid>().into_iter().rev().collect()
    }
}

/// One axis of a [`Piece`]. Strides are in bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Side {
    pub range: Range<usize>,
    /// How many indices there is room for on the tile.
    pub pitch: usize,
    pub tile_stride: usize,
    /// It wraps if it is negative, as offsets in the array do on the way to their sum.
    array_stride: usize,
}

/// A footprint as one tile holds it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Piece {
    pub array: usize,
    pub element_bytes: usize,
    /// Where the array has the element whose indices are all 0.
    offset: usize,
    pub sides: SmallVec<[Side; 2]>,
    /// If the last side stands for several axes of the array, each one's extent and stride.
    packed: Vec<[usize; 2]>,
    /// Its size with padding.
    pub bytes: usize,
}

/// Bytes that lie together both in an array and in a piece.
#[derive(Clone, Copy, Debug)]
pub(super) struct Run {
    pub in_array: usize,
    pub in_piece: usize,
    pub bytes: usize,
}

fn covered(covers: &Covers, cuboid: &Cuboid, extents: &[usize]) -> Range<usize> {
    match covers {
        Covers::Axis(axis) => cuboid[*axis].clone(),
        Covers::Whole(extent) => 0..extent.evaluate(extents),
        Covers::Packed(axes) => {
            let row: usize = axes.iter().map(|[extent, _]| extent.evaluate(extents)).product();
            cuboid[0].start * BLOCK..row.min(cuboid[0].end * BLOCK)
        }
        Covers::Blocks { extent, inner, row } => {
            let [extent, inner, row] = [extent, inner, row].map(|size| size.evaluate(extents));
            let first = cuboid[0].start * BLOCK / inner;
            let last = (row.min(cuboid[0].end * BLOCK) - 1) / inner;
            if first / extent == last / extent {
                first % extent..last % extent + 1
            } else {
                0..extent
            }
        }
    }
}

impl Piece {
    pub fn new(
        footprint: &Footprint,
        element_bytes: usize,
        cuboid: &Cuboid,
        extents: &[usize],
    ) -> Piece {
        let in_bytes = |size: &Size| (size.signed(extents) as usize).wrapping_mul(element_bytes);
        let mut bytes = element_bytes;
        let sides = footprint.spans.iter().rev().map(|span| {
            let range = covered(&span.covers, cuboid, extents);
            let is_aligned =
                |&pitch: &usize| pitch.wrapping_mul(bytes).is_multiple_of(ROW_ALIGNMENT);
            let pitch = (range.len()..).find(is_aligned).expect("one in eight is");
            let array_stride = in_bytes(&span.stride);
            let side = Side { range, pitch, tile_stride: bytes, array_stride };
            bytes = bytes.saturating_mul(pitch);
            side
        });
        let sides = sides.collect::<SmallVec<[Side; 2]>>().into_iter().rev().collect();
        let packed = match footprint.spans.last().map(|span| &span.covers) {
            Some(Covers::Packed(axes)) => &axes[..],
            _ => &[],
        };
        let axis = |[extent, stride]: &[Size; 2]| [extent.evaluate(extents), in_bytes(stride)];
        Piece {
            array: footprint.array,
            element_bytes,
            offset: in_bytes(&footprint.offset),
            sides,
            packed: packed.iter().map(axis).collect(),
            bytes: bytes.next_multiple_of(ROW_ALIGNMENT),
        }
    }

    /// How far the piece's first element is from where the array's first would be.
    pub fn origin(&self) -> usize {
        self.sides.iter().map(|side| side.range.start * side.tile_stride).sum()
    }

    /// Its elements, in the order that they lie on the tile.
    pub fn runs(&self) -> Vec<Run> {
        let (mut runs, outer) = match &self.sides[..] {
            [outer @ .., last] if !self.packed.is_empty() => (self.gather(&last.range), outer),
            sides => {
                (vec![Run { in_array: self.offset, in_piece: 0, bytes: self.element_bytes }], sides)
            }
        };
        for side in outer.iter().rev() {
            let moved = |run: &Run, k: usize| Run {
                in_array: run
                    .in_array
                    .wrapping_add((side.range.start + k).wrapping_mul(side.array_stride)),
                in_piece: run.in_piece + k * side.tile_stride,
                bytes: run.bytes,
            };
            runs = match runs[..] {
                _ if side.range.is_empty() => return Vec::new(),
                [run] if (side.tile_stride, side.array_stride) == (run.bytes, run.bytes) => {
                    vec![Run { bytes: run.bytes * side.range.len(), ..moved(&run, 0) }]
                }
                _ => (0..side.range.len())
                    .flat_map(|k| runs.iter().map(move |run| moved(run, k)))
                    .collect(),
            };
        }
        runs
    }

    /// The runs of a range of a packed row: one for each stretch of its last axis.
    fn gather(&self, range: &Range<usize>) -> Vec<Run> {
        let [length, _] = self.packed[self.packed.len() - 1];
        let run = |stretch: usize| {
            let (start, end) =
                (range.start.max(stretch * length), range.end.min((stretch + 1) * length));
            let (_, in_array) = self.packed.iter().rfold(
                (start, self.offset),
                |(index, offset), [extent, stride]| {
                    (index / extent, offset.wrapping_add((index % extent).wrapping_mul(*stride)))
                },
            );
            let [in_piece, bytes] =
                [start - range.start, end - start].map(|n| n * self.element_bytes);
            Run { in_array, in_piece, bytes }
        };
        (range.start / length..range.end.div_ceil(length)).map(run).collect()
    }
}

/// Each worker's part of a tile's box, cut so that no two write one word of `pieces`.
pub(super) fn shares(
    nest: &Nest,
    cuboid: &Cuboid,
    pieces: &[Piece],
    workers: usize,
) -> Vec<Cuboid> {
    let grain = |axis: usize| {
        let written = nest.footprints.iter().zip(pieces).filter(|(footprint, _)| footprint.writes);
        let sides = written.flat_map(|(footprint, piece)| footprint.spans.iter().zip(&piece.sides));
        let strides = sides.filter(|(span, _)| span.covers == Covers::Axis(axis));
        let to_fill_words = strides.map(|(_, side)| 4 >> side.tile_stride.trailing_zeros().min(2));
        to_fill_words.fold(nest.axes[axis].grain, usize::max)
    };
    let length = |axis: usize| cuboid[axis].len().div_ceil(workers).next_multiple_of(grain(axis));
    let share = |axis: usize| length(axis) as f64 / cuboid[axis].len() as f64;
    let Some(axis) = (0..cuboid.len()).min_by(|&a, &b| share(a).total_cmp(&share(b))) else {
        return vec![cuboid.clone()];
    };
    let (length, whole) = (length(axis), &cuboid[axis]);
    let part = |start: usize| {
        let mut part = cuboid.clone();
        part[axis] = start..whole.end.min(start + length);
        part
    };
    whole.clone().step_by(length).map(part).collect()
}
