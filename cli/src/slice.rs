//! NumPy's basic indexing, which turns one view of an array into another.

use std::num::IntErrorKind;

use anyhow::{Result, bail, ensure};

/// Where an array's elements lie within its memory, counted in elements.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Geometry {
    /// The place of the element whose indices are all 0.
    pub offset: usize,
    /// The extent of each axis.
    pub shape: Vec<usize>,
    /// The step along each axis.
    pub strides: Vec<isize>,
}

/// One of the comma-separated parts of a slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Index {
    /// One index, which drops its axis.
    At(isize),
    /// `start:stop:step`.
    #[expect(missing_docs, reason = "the summary names the fields")]
    Range { start: Option<isize>, stop: Option<isize>, step: isize },
    /// `None`, which adds an axis of length 1.
    NewAxis,
    /// `...`, which keeps the axes that nothing else names.
    Ellipsis,
}

const WHOLE: Index = Index::Range { start: None, stop: None, step: 1 };

/// Parses what stands between a slice's brackets.
pub fn parse(text: &str) -> Result<Vec<Index>> {
    let text = text.trim();
    text.strip_suffix(',').unwrap_or(text).split(',').map(|part| index(part.trim())).collect()
}

fn index(text: &str) -> Result<Index> {
    let bound = |part: &str| match part.trim() {
        "" | "None" => Ok(None),
        part => match part.parse::<isize>().map_err(|error| *error.kind()) {
            Ok(number) => Ok(Some(number.max(-isize::MAX))),
            Err(IntErrorKind::PosOverflow) => Ok(Some(isize::MAX)),
            Err(IntErrorKind::NegOverflow) => Ok(Some(-isize::MAX)),
            Err(_) => bail!("`{part}` in the slice is not a whole number"),
        },
    };
    let range = |start, stop, step| {
        let step = bound(step)?.unwrap_or(1);
        ensure!(step != 0, "the step of `{text}` is 0; use a positive or negative step");
        Ok(Index::Range { start: bound(start)?, stop: bound(stop)?, step })
    };
    match text.split(':').collect::<Vec<_>>()[..] {
        ["..."] => Ok(Index::Ellipsis),
        ["None"] => Ok(Index::NewAxis),
        [at] => match bound(at)? {
            Some(at) => Ok(Index::At(at)),
            None => bail!("the slice has an empty part; write `:` to keep a whole axis"),
        },
        [start, stop] => range(start, stop, ""),
        [start, stop, step] => range(start, stop, step),
        _ => bail!("`{text}` has too many colons; write START:STOP:STEP"),
    }
}

impl Geometry {
    /// A dense array whose last axis is fastest. Its size must fit an `isize`.
    pub fn row_major(shape: &[usize]) -> Geometry {
        let mut strides = vec![1; shape.len()];
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis] * shape[axis].max(1) as isize;
        }
        Geometry { offset: 0, shape: shape.to_vec(), strides }
    }

    /// A dense array whose first axis is fastest.
    pub fn column_major(shape: &[usize]) -> Geometry {
        let reversed: Vec<usize> = shape.iter().rev().copied().collect();
        let strides = Geometry::row_major(&reversed).strides.into_iter().rev().collect();
        Geometry { offset: 0, shape: shape.to_vec(), strides }
    }

    /// The view that `indices` select.
    pub fn slice(&self, indices: &[Index]) -> Result<Geometry> {
        let rank = self.shape.len();
        let ellipses = indices.iter().filter(|&&index| index == Index::Ellipsis).count();
        let named = indices.iter().filter(|i| matches!(i, Index::At(_) | Index::Range { .. }));
        let named = named.count();
        ensure!(ellipses <= 1, "a slice may hold `...` only once");
        ensure!(named <= rank, "the slice indexes {named} axes, but the shape is {:?}", self.shape);

        let mut indices = indices.to_vec();
        let gap = match indices.iter().position(|&index| index == Index::Ellipsis) {
            Some(place) => place..place + 1,
            None => indices.len()..indices.len(),
        };
        indices.splice(gap, std::iter::repeat_n(WHOLE, rank - named));

        let mut view = Geometry { offset: self.offset, shape: Vec::new(), strides: Vec::new() };
        let mut axis = 0;
        for index in indices {
            if index == Index::NewAxis {
                view.shape.push(1);
                view.strides.push(0);
                continue;
            }
            let (extent, stride) = (self.shape[axis] as isize, self.strides[axis]);
            let first = if let Index::Range { start, stop, step } = index {
                let (first, length) = resolve(start, stop, step, extent);
                view.shape.push(length);
                view.strides.push(if length > 1 { stride * step } else { stride });
                first
            } else if let Index::At(at) = index {
                ensure!(
                    (-extent..extent).contains(&at),
                    "index {at} is outside axis {axis}, whose length is {extent}"
                );
                at.rem_euclid(extent)
            } else {
                0
            };
            view.offset = view.offset.wrapping_add_signed(first * stride);
            axis += 1;
        }
        if view.shape.contains(&0) {
            view.offset = 0;
        }
        Ok(view)
    }
}

/// The first index and the length of a range over `extent` elements.
fn resolve(
    start: Option<isize>,
    stop: Option<isize>,
    step: isize,
    extent: isize,
) -> (isize, usize) {
    let (from, to) = if step > 0 { (0, extent) } else { (extent - 1, -1) };
    let clamp = |at: isize| if at < 0 { at + extent } else { at }.clamp(from.min(to), from.max(to));
    let (first, end) = (start.map_or(from, clamp), stop.map_or(to, clamp));
    match usize::try_from((end - first) * step.signum()) {
        Ok(span @ 1..) => (first, span.div_ceil(step.unsigned_abs())),
        _ => (0, 0),
    }
}
