//! Visiting a strided array in row-major order.

use smallvec::SmallVec;

/// The offset of each element of a strided array, in row-major order.
#[derive(Clone, Debug)]
pub struct Offsets {
    /// Innermost first.
    axes: SmallVec<[Counter; 4]>,
    offset: isize,
    left: usize,
}

#[derive(Clone, Debug)]
struct Counter {
    index: usize,
    extent: usize,
    stride: isize,
}

impl Offsets {
    /// Visits the axes given by these extents and strides, outermost first.
    pub fn new(axes: impl DoubleEndedIterator<Item = (usize, isize)>) -> Offsets {
        let axes: SmallVec<[Counter; 4]> =
            axes.rev().map(|(extent, stride)| Counter { index: 0, extent, stride }).collect();
        let left = axes.iter().fold(1, |count: usize, axis| count.saturating_mul(axis.extent));
        Offsets { axes, offset: 0, left }
    }
}

impl Iterator for Offsets {
    type Item = isize;

    #[inline]
    fn next(&mut self) -> Option<isize> {
        self.left = self.left.checked_sub(1)?;
        let current = self.offset;
        for axis in &mut self.axes {
            if axis.index + 1 < axis.extent {
                axis.index += 1;
                self.offset += axis.stride;
                break;
            }
            self.offset -= axis.stride * axis.index as isize;
            axis.index = 0;
        }
        Some(current)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Offsets {}

#[cfg(test)]
mod tests {
    use super::*;

    fn offsets(axes: &[(usize, isize)]) -> Vec<isize> {
        Offsets::new(axes.iter().copied()).collect()
    }

    #[test]
    fn the_last_axis_moves_fastest() {
        assert_eq!(offsets(&[(2, -1), (3, 10)]), [0, 10, 20, -1, 9, 19]);
        assert_eq!(offsets(&[(2, 0), (1, isize::MAX), (2, 1)]), [0, 1, 0, 1]);
    }

    #[test]
    fn no_axes_are_one_element_and_an_empty_axis_is_none() {
        assert_eq!(offsets(&[]), [0]);
        assert_eq!(offsets(&[(4, 1), (0, 1)]), []);
    }
}
