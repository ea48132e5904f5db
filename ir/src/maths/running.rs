//! Running sums, products and extremes, and the one order in which floats are summed.
//!
//! A sum is kept in `f64`. Elements are cut into groups of [`GROUP`], and a running value is the
//! total before its group plus a tree over the group's elements so far: pairs, then pairs of pairs.
//! So a register can do a group at once, the total waits for one addition in each, and no value
//! falls unless an element is negative. A product is taken strictly in order, so that it cannot
//! leave the range unless a running value does.

use smallvec::smallvec;

use super::reduce::{Reducer, Values};
use crate::graph::Reduction;
use crate::lanes::{Lanes, Val};
use crate::{Op, Scalar, Type};

/// How many elements of a float sum make a group.
pub const GROUP: usize = 8;

/// A running reduction of elements of one type.
#[derive(Clone, Copy, Debug)]
pub struct Running {
    /// `Sum`, `Prod`, `Min` or `Max`.
    pub reduction: Reduction,
    /// The elements' type.
    pub ty: Type,
}

impl Running {
    fn is_extreme(self) -> bool {
        matches!(self.reduction, Reduction::Min | Reduction::Max)
    }

    fn is_grouped(self) -> bool {
        self.reduction == Reduction::Sum && self.ty.is_float()
    }

    fn reducer(self) -> Reducer {
        Reducer { reduction: self.reduction, ty: self.ty }
    }

    /// How two [terms](Self::term) combine.
    pub fn op(self) -> Op {
        match self.reduction {
            Reduction::Min => Op::Min,
            Reduction::Max => Op::Max,
            Reduction::Prod => Op::Mul,
            _ => Op::Add,
        }
    }

    /// What an element takes part as. Extremes are found among integers.
    pub fn term<L: Lanes>(self, x: Val<L>) -> Val<L> {
        match () {
            () if self.is_extreme() => self.reducer().key(x),
            () if self.is_grouped() => x.cast(Type::F64),
            () => x,
        }
    }

    /// The running value for a total of terms.
    pub fn value<L: Lanes>(self, total: Val<L>) -> Val<L> {
        if self.is_extreme() { self.reducer().element_with_key(total) } else { total.cast(self.ty) }
    }

    /// The state before the first term: the total, then what the group has of each size.
    pub fn start<L: Lanes>(self, term: Val<L>) -> Values<L> {
        let count = if self.is_grouped() { 1 + GROUP.ilog2() as usize } else { 1 };
        smallvec![term.constant(identity(self.op(), term.ty())); count]
    }

    /// The total after one more term, whose index `position` gives as an `i64`, and the next state.
    pub fn step<L: Lanes>(
        self,
        state: &[Val<L>],
        term: Val<L>,
        position: impl FnOnce() -> Val<L>,
    ) -> (Val<L>, Values<L>) {
        if !self.is_grouped() {
            let total = state[0].binary(self.op(), term);
            return (total, smallvec![total]);
        }
        let (mut next, mut sum, position) = (Values::from(state), term, position());
        // As in counting in binary: a part is kept until another of its size joins it.
        let ends_with = |bits: usize, mask: usize| (position & mask as i64).eq(bits as i64);
        for (level, part) in next[1..].iter_mut().enumerate() {
            let (own, mask) = (sum, (2 << level) - 1);
            sum = *part + own;
            let left = ends_with(mask, mask).select(own.splat(-0.0), *part);
            *part = ends_with(mask / 2, mask).select(own, left);
        }
        let total = state[0] + sum;
        next[0] = ends_with(GROUP - 1, GROUP - 1).select(total, state[0]);
        (total, next)
    }
}

/// The total of no terms of a type.
pub fn identity(op: Op, ty: Type) -> Scalar {
    match op {
        Op::Add if ty.is_float() => Scalar::from_float(ty, -0.0),
        Op::Min => Scalar::from_integer(ty, ty.limits().1),
        Op::Max => Scalar::from_integer(ty, ty.limits().0),
        _ => Scalar::from_integer(ty, (op == Op::Mul).into()),
    }
}
