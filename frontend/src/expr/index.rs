//! What stands between the brackets of an index.

use std::ops::{Range, RangeFrom, RangeFull, RangeTo};

use super::{Expr, Form};

/// One item of an index. Integers, [`Expr`]s and ranges of either convert to it.
#[derive(Clone, Debug)]
pub enum Index {
    /// One position, which takes the axis away.
    At(Expr),
    /// `start:stop:step`.
    Slice(Slice),
    /// `None`, a new axis of length 1.
    NewAxis,
    /// `...`, all the axes that no other item takes.
    Ellipsis,
}

/// NumPy's `start:stop:step`. With a negative step, `start` is the higher end.
#[derive(Clone, Debug, Default)]
pub struct Slice {
    /// The first position.
    pub start: Option<Expr>,
    /// The position to stop before.
    pub stop: Option<Expr>,
    /// The distance between positions, a constant.
    pub step: Option<Expr>,
}

impl Slice {
    /// The same bounds with this step.
    pub fn step_by(self, step: impl Into<Expr>) -> Slice {
        Slice { step: Some(step.into()), ..self }
    }
}

impl Index {
    pub(super) fn into_operand(self) -> Expr {
        match self {
            Index::At(position) => position,
            Index::Slice(Slice { start, stop, step }) => {
                let parts = [start, stop, step];
                let given = (0..3).map(|k| u8::from(parts[k].is_some()) << k).sum();
                Expr::new(Form::Slice(given), parts.into_iter().flatten())
            }
            Index::NewAxis => Expr::new(Form::NewAxis, []),
            Index::Ellipsis => Expr::new(Form::Ellipsis, []),
        }
    }
}

impl<T: Into<Expr>> From<T> for Index {
    fn from(position: T) -> Index {
        Index::At(position.into())
    }
}

impl From<Slice> for Index {
    fn from(slice: Slice) -> Index {
        Index::Slice(slice)
    }
}

macro_rules! ranges {
    ($($range:ident $(<$bound:ident>)? { $($part:ident: $field:ident),* };)*) => {$(
        impl$(<$bound: Into<Expr>>)? From<$range$(<$bound>)?> for Slice {
            fn from($range { $($field),* }: $range$(<$bound>)?) -> Slice {
                Slice { $($part: Some($field.into()),)* ..Slice::default() }
            }
        }

        impl$(<$bound: Into<Expr>>)? From<$range$(<$bound>)?> for Index {
            fn from(range: $range$(<$bound>)?) -> Index {
                Index::Slice(range.into())
            }
        }
    )*};
}

ranges! {
    Range<T> { start: start, stop: end };
    RangeFrom<T> { start: start };
    RangeTo<T> { stop: end };
    RangeFull {};
}

/// An array of [`Index`] items of any kinds, for [`Expr::at`]. A step follows its range after `;`.
///
/// ```
/// use lanefuse_frontend::{Expr, Index, ix};
///
/// let (x, n) = (Expr::input("x"), Expr::input("n"));
/// let part = x.at(ix![1..-1, ..&n;2, Index::NewAxis, Index::Ellipsis, &n - 1]);
/// assert_eq!(part.to_string(), "x[1:-1, :n:2, None, ..., n - 1]");
/// ```
#[macro_export]
macro_rules! ix {
    (@item $item:expr) => { $crate::Index::from($item) };
    (@item $range:expr; $step:expr) => {
        $crate::Index::Slice($crate::Slice::from($range).step_by($step))
    };
    ($($item:expr $(; $step:expr)?),+ $(,)?) => {{
        // A negative bound counts from the end.
        #[allow(clippy::reversed_empty_ranges)]
        let items = [$($crate::ix!(@item $item $(; $step)?)),+];
        items
    }};
}
