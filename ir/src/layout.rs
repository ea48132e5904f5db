//! How an array lies in memory, as far as generated code depends on it.

use smallvec::SmallVec;

/// The longest fastest axis that code is specialised for.
pub const SHORT_EXTENT: usize = 16;

/// A longer row repays the steps between its passes by itself.
pub const NARROW_ROW: usize = 512;

/// A call that touches this many bytes pushes its own first results out of the cache, so stores
/// may as well bypass it. Below it, whatever reads the output next would lose more than they gain.
pub const STREAMING_FOOTPRINT: usize = 64 << 20;

/// A call that touches this many bytes is not expected to find its inputs in the cache.
pub const DISTANT_FOOTPRINT: usize = 16 << 20;

/// The largest step, in elements, that code is specialised for.
const SHORT_STEP: usize = 4;

/// The distance, in elements, between neighbours along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stride {
    /// This many; 0 repeats one element.
    Fixed(i8),
    /// The stride of another axis times that axis's extent, so that the two can merge.
    Spans(u8),
    /// Given with the call.
    Dynamic,
}

/// An array's access pattern. Arrays of one layout share compiled code, whatever their sizes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Layout {
    /// Each axis's stride. It is ignored for an axis of extent 1.
    pub strides: SmallVec<[Stride; 8]>,
    /// The axes that move through memory, fastest first.
    pub order: SmallVec<[u8; 16]>,
    /// The extent of the fastest of several axes, if it is at most [`SHORT_EXTENT`].
    pub short_extent: Option<u8>,
    /// How many of the fastest axes, short of all, have at most [`NARROW_ROW`] elements together.
    pub narrow_axes: u8,
    /// Whether the array is an output so large that stores should bypass the cache.
    pub streamed: bool,
    /// Whether the array is an input so large that it will come from memory.
    pub distant: bool,
}

impl Layout {
    /// The layout of an array with these extents and strides (in elements).
    pub fn of(shape: &[usize], strides: &[isize]) -> Layout {
        let mut layout = Layout {
            strides: SmallVec::from_elem(Stride::Fixed(0), shape.len()),
            ..Layout::default()
        };
        // An empty array has no element that a stride of 0 could repeat.
        let moves = |axis: usize| shape[axis] == 0 || (shape[axis] > 1 && strides[axis] != 0);
        layout
            .order
            .extend((0..shape.len()).rev().filter(|&axis| moves(axis)).map(|axis| axis as u8));
        layout.order.sort_by_key(|&axis| strides[axis as usize].unsigned_abs());
        let mut faster: Option<usize> = None;
        for axis in layout.order.iter().map(|&axis| axis as usize) {
            let spans = |inner: usize| strides[inner].checked_mul(shape[inner] as isize);
            layout.strides[axis] = match (faster, strides[axis]) {
                (Some(inner), stride) if spans(inner) == Some(stride) => Stride::Spans(inner as u8),
                (None, step) if (1..=SHORT_STEP).contains(&step.unsigned_abs()) => {
                    Stride::Fixed(step as i8)
                }
                _ => Stride::Dynamic,
            };
            faster = Some(axis);
        }
        let rows = layout.order.iter().scan(1usize, |elements, &axis| {
            *elements = elements.saturating_mul(shape[axis as usize]);
            (*elements <= NARROW_ROW).then_some(())
        });
        layout.narrow_axes = rows.take(layout.order.len().saturating_sub(1)).count() as u8;
        if let [fastest, _, ..] = layout.order[..] {
            let extent = shape[fastest as usize];
            layout.short_extent = (2..=SHORT_EXTENT).contains(&extent).then_some(extent as u8);
        }
        layout
    }

    /// A dense row-major array, whose axes are those for which `moves` yields true and others
    /// of extent 1.
    pub fn row_major(moves: impl DoubleEndedIterator<Item = bool> + ExactSizeIterator) -> Layout {
        let mut layout = Layout {
            strides: SmallVec::from_elem(Stride::Fixed(0), moves.len()),
            ..Layout::default()
        };
        for (axis, _) in moves.enumerate().rev().filter(|&(_, moves)| moves) {
            layout.strides[axis] =
                layout.order.last().map_or(Stride::Fixed(1), |&k| Stride::Spans(k));
            layout.order.push(axis as u8);
        }
        layout
    }
}
