//! Cuts a nest's iteration space into boxes.

use smallvec::SmallVec;

/// A start and an end for each axis.
pub(super) type Ranges = SmallVec<[[u64; 2]; 4]>;

/// Disjoint, non-empty boxes that cover a non-empty space, numbered in row-major order.
#[derive(Clone, Debug)]
pub(super) struct Tiling {
    cuts: SmallVec<[Cut; 4]>,
}

#[derive(Clone, Debug)]
struct Cut {
    extent: usize,
    grain: usize,
    parts: usize,
}

impl Tiling {
    /// About `wanted` boxes over axes of these extents and grains, cutting outer axes first.
    pub fn new(axes: impl Iterator<Item = (usize, usize)>, mut wanted: usize) -> Tiling {
        let cuts = axes.map(|(extent, grain)| {
            let parts = extent.div_ceil(grain).min(wanted);
            wanted = wanted.div_ceil(parts);
            Cut { extent, grain, parts }
        });
        Tiling { cuts: cuts.collect() }
    }

    pub fn boxes(&self) -> usize {
        self.cuts.iter().map(|cut| cut.parts).product()
    }

    pub fn ranges(&self, mut number: usize) -> Ranges {
        let mut ranges = Ranges::from_elem([0, 0], self.cuts.len());
        for (range, cut) in ranges.iter_mut().zip(&self.cuts).rev() {
            let grains = cut.extent.div_ceil(cut.grain);
            let boundary =
                |part| (share(grains, cut.parts, part) * cut.grain).min(cut.extent) as u64;
            let part = number % cut.parts;
            *range = [boundary(part), boundary(part + 1)];
            number /= cut.parts;
        }
        ranges
    }
}

/// Where `part` starts when `total` things are dealt out evenly, in order, to `parts`.
pub(super) fn share(total: usize, parts: usize, part: usize) -> usize {
    total / parts * part + (total % parts).min(part)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn boxes_cover_each_point_once_and_start_on_grains() {
        for (rows, columns, wanted) in [(1, 1, 5), (3, 100, 8), (40, 33, 7), (2, 17, 1000)] {
            let tiling = Tiling::new([(rows, 1), (columns, 16)].into_iter(), wanted);
            let mut visits = vec![0; rows * columns];
            for number in 0..tiling.boxes() {
                let [[top, bottom], [left, right]] = tiling.ranges(number)[..] else { panic!() };
                assert!(top < bottom && left < right && left % 16 == 0);
                for row in top..bottom {
                    (left..right).for_each(|k| visits[row as usize * columns + k as usize] += 1);
                }
            }
            assert!(visits.iter().all(|&count| count == 1));
        }
    }

    #[test]
    fn inner_axes_stay_whole_while_the_outer_one_suffices() {
        let tiling = Tiling::new([(100, 1), (1000, 16)].into_iter(), 4);
        assert_eq!(tiling.boxes(), 4);
        assert_eq!(tiling.ranges(1)[..], [[25, 50], [0, 1000]]);
    }
}
