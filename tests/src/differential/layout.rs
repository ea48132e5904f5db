//! Ways for an array to lie in memory.

use std::fmt;

use super::Dice;

/// Where an array lies between its two guard pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// Its lowest byte is this many bytes above the lower one.
    FromStart(usize),
    /// Its highest byte is just below the upper one.
    AtEnd,
}

impl Place {
    /// Against either guard page, or at any multiple of 8 bytes, or now and then at any byte.
    pub fn any(dice: &mut Dice) -> Place {
        match dice.between(0, 9) {
            0..=3 => Place::AtEnd,
            4..=6 => Place::FromStart(0),
            7 | 8 => Place::FromStart(8 * dice.between(1, 15)),
            _ => Place::FromStart(dice.between(1, 63)),
        }
    }
}

/// An array's extents, its strides in elements, and its place.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the type's summary names the fields")]
pub struct Layout {
    pub shape: Vec<usize>,
    pub strides: Vec<isize>,
    pub place: Place,
}

impl Layout {
    /// Row-major with no gaps.
    pub fn dense(shape: &[usize], place: Place) -> Layout {
        Layout::ordered(shape, (0..shape.len()).rev(), place)
    }

    /// With no gaps, and the axes in `order`, fastest first.
    pub fn ordered(shape: &[usize], order: impl Iterator<Item = usize>, place: Place) -> Layout {
        let (mut strides, mut stride) = (vec![0; shape.len()], 1);
        for axis in order {
            strides[axis] = stride;
            stride *= shape[axis].max(1) as isize;
        }
        Layout { shape: shape.to_vec(), strides, place }
    }

    /// Dense, or any mix of permuted, stepped, padded and reversed axes. No element repeats.
    pub fn any(dice: &mut Dice, shape: &[usize]) -> Layout {
        let mut layout = Layout::dense(shape, Place::any(dice));
        if dice.one_in(3) {
            return layout;
        }
        let mut order: Vec<usize> = (0..shape.len()).rev().collect();
        match dice.between(0, 3) {
            0 => order.reverse(),
            1 => dice.shuffle(&mut order),
            _ => {}
        }
        let mut stride = dice.pick(&[1, 1, 1, 1, 1, 2, 3, 4, 7]);
        for axis in order {
            layout.strides[axis] = if dice.one_in(5) { -stride } else { stride };
            stride = stride * shape[axis].max(1) as isize + dice.pick(&[0, 0, 0, 0, 1, 5, 28]);
        }
        layout
    }

    /// As [`Layout::any`], now and then with a stride of 0.
    pub fn any_input(dice: &mut Dice, shape: &[usize]) -> Layout {
        let mut layout = Layout::any(dice, shape);
        if !shape.is_empty() && dice.one_in(10) {
            layout.strides[dice.between(0, shape.len() - 1)] = 0;
        }
        layout
    }

    /// The number of indices.
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    /// How many elements lie below the one whose indices are all 0, and from lowest to highest.
    pub(super) fn span(&self) -> (usize, usize) {
        if self.elements() == 0 {
            return (0, 0);
        }
        let reaches = self.shape.iter().zip(&self.strides).map(|(&n, s)| (n as isize - 1) * s);
        let below = reaches.clone().map(|reach| reach.min(0).unsigned_abs()).sum();
        (below, 1 + reaches.map(isize::unsigned_abs).sum::<usize>())
    }

    /// Each element's distance from the lowest, in row-major order.
    pub(super) fn offsets(&self) -> Vec<usize> {
        let axes = self.shape.iter().zip(&self.strides);
        axes.fold(vec![self.span().0], |starts, (&extent, &stride)| {
            let row = |start: usize| (0..extent as isize).map(move |k| start as isize + k * stride);
            starts.into_iter().flat_map(row).map(|offset| offset as usize).collect()
        })
    }

    /// The index at a row-major position.
    pub(super) fn index(&self, mut position: usize) -> Vec<usize> {
        let mut index = self.shape.clone();
        for digit in index.iter_mut().rev() {
            (*digit, position) = (position % *digit, position / *digit);
        }
        index
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} strides {:?} {:?}", self.shape, self.strides, self.place)
    }
}
