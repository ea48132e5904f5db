//! The one order in which reductions combine their elements, on every CPU target.
//!
//! Elements are numbered row-major within the reduced axes and cut into blocks of [`BLOCK`].
//!
//! 1. Within a block, element `r` joins chain `r % 64`, so a chain has at most 16 links.
//! 2. The 64 chains combine as a tree: `k` with `k + 32`, then with `k + 16`, and so on.
//! 3. The blocks' totals merge from first to last in twice the precision: `f64` for `f32`, and a
//!    compensated sum for `f64`.
//!
//! Nothing here depends on vector width, layout or batch size, and threads may share out blocks.

use smallvec::{SmallVec, smallvec};

use crate::graph::Reduction;
use crate::lanes::{Lanes, Val};
use crate::loops::VIRTUAL_LANES;
use crate::{Op, Scalar, Type};

/// How many elements a block has.
pub const BLOCK: usize = 16 * VIRTUAL_LANES;

/// The few values that a reduction keeps at a time.
pub type Values<L> = SmallVec<[Val<L>; 3]>;

/// One running total within a block.
#[derive(Clone, Copy, Debug)]
pub struct Total {
    /// How two chains combine.
    pub combine: Op,
    /// The total of no elements.
    pub identity: Scalar,
}

impl Total {
    /// Whether the order of the elements shows in the total. Integers give the same in any.
    pub fn order_matters(&self) -> bool {
        self.identity.ty().is_float()
    }
}

/// A sweep over a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sweep {
    /// Finds a pivot from the first [`Reducer::probe_length`] elements.
    Probe,
    /// Finds the block's totals, given any pivot.
    Main,
}

/// A reduction of elements of one type.
#[derive(Clone, Copy, Debug)]
pub struct Reducer {
    /// How the elements combine.
    pub reduction: Reduction,
    /// The elements' type.
    pub ty: Type,
}

impl Reducer {
    /// How much of each block is probed first.
    ///
    /// A variance sums deviations from the mean of the block's first 64 elements. That pivot is
    /// within four deviations of the block's mean whatever the data, so little can cancel.
    /// A position is found by looking for the block's extreme.
    pub fn probe_length(self) -> Option<usize> {
        match self.reduction {
            Reduction::Var => Some(VIRTUAL_LANES),
            Reduction::ArgMin | Reduction::ArgMax => Some(BLOCK),
            _ => None,
        }
    }

    /// The totals that a sweep keeps.
    pub fn totals(self, sweep: Sweep) -> SmallVec<[Total; 2]> {
        let total =
            |combine, ty, identity| Total { combine, identity: Scalar::from_integer(ty, identity) };
        let sum = total(Op::Add, self.ty, 0);
        let (least, greatest) = self.key_type().limits();
        match (self.reduction, sweep) {
            (Reduction::Var, Sweep::Main) => smallvec![sum, sum],
            (Reduction::Sum | Reduction::Mean | Reduction::Var, _) => smallvec![sum],
            (Reduction::Prod, _) => smallvec![total(Op::Mul, self.ty, 1)],
            (Reduction::ArgMin | Reduction::ArgMax, Sweep::Main) => {
                smallvec![total(Op::Min, self.position_type(), BLOCK as i128)]
            }
            _ if self.seeks_greatest() => smallvec![total(Op::Max, self.key_type(), least)],
            _ => smallvec![total(Op::Min, self.key_type(), greatest)],
        }
    }

    /// Roughly how many vector instructions an element takes.
    pub fn cost(self) -> usize {
        match self.reduction {
            Reduction::Sum | Reduction::Prod | Reduction::Mean => 1,
            Reduction::Var | Reduction::Min | Reduction::Max => 4,
            Reduction::ArgMin | Reduction::ArgMax => 8,
        }
    }

    /// The type of positions within a block.
    pub fn position_type(self) -> Type {
        Type::integer(true, self.ty.bytes().clamp(2, 4))
    }

    /// A chain's totals after one more element `x`, which is at `position()` in its block.
    pub fn step<L: Lanes>(
        self,
        sweep: Sweep,
        totals: &[Val<L>],
        x: Val<L>,
        pivot: Option<Val<L>>,
        position: impl FnOnce() -> Val<L>,
    ) -> Values<L> {
        let term = match (self.reduction, pivot) {
            (Reduction::Var, Some(pivot)) => {
                // This is `x - pivot`, on a multiplier: the adders have the sums to do.
                let deviation = x.fma(x.splat(1.0), -pivot);
                return smallvec![totals[0] + deviation, deviation.fma(deviation, totals[1])];
            }
            (Reduction::ArgMin | Reduction::ArgMax, Some(extreme)) => {
                let here = totals[0].min(position());
                return smallvec![self.falls_short(x, extreme).select(totals[0], here)];
            }
            (Reduction::Min | Reduction::Max | Reduction::ArgMin | Reduction::ArgMax, _) => {
                self.key(x)
            }
            _ => x,
        };
        smallvec![totals[0].binary(self.totals(sweep)[0].combine, term)]
    }

    /// The pivot, from the probe's total over `count` (an `i32`) elements.
    pub fn pivot<L: Lanes>(self, total: Val<L>, count: Val<L>) -> Val<L> {
        match self.reduction {
            Reduction::Var => total * (total.splat(1.0) / count.cast(self.ty)),
            _ => self.rank(self.element_with_key(total)),
        }
    }

    /// The types of a block's summary: its main totals, then any pivot.
    pub fn summary_types(self) -> impl Iterator<Item = Type> {
        let pivot = self.probe_length().map(|_| self.totals(Sweep::Probe)[0]);
        self.totals(Sweep::Main).into_iter().chain(pivot).map(|total| total.identity.ty())
    }

    /// The state before the first block.
    pub fn start(self) -> SmallVec<[Scalar; 3]> {
        let identity = self.totals(Sweep::Probe)[0].identity;
        let zeros = |count| SmallVec::from_elem(Scalar::from(0.0f64), count);
        match (self.reduction, self.ty) {
            (Reduction::Var, _) => zeros(3),
            (Reduction::Sum | Reduction::Mean, Type::F32) => zeros(1),
            (Reduction::Sum | Reduction::Mean, Type::F64) => zeros(2),
            (Reduction::ArgMin | Reduction::ArgMax, _) => smallvec![identity, 0i64.into()],
            _ => smallvec![identity],
        }
    }

    /// The state after one more block, of `count` elements that follow `seen` others (both `i64`).
    pub fn merge<L: Lanes>(
        self,
        state: &[Val<L>],
        summary: &[Val<L>],
        seen: Val<L>,
        count: Val<L>,
    ) -> Values<L> {
        match (self.reduction, state) {
            (Reduction::Var, &[origin, mean, squares]) => {
                // Chan's update, with means measured from the first pivot to keep their low bits.
                let [sum, block_squares, pivot] = [0, 1, 2].map(|k| summary[k].cast(Type::F64));
                let (seen, count) = (seen.cast(Type::F64), count.cast(Type::F64));
                let origin = seen.eq(0.0).select(pivot, origin);
                let offset = sum * (count.splat(1.0) / count);
                let gap = pivot - origin - mean + offset;
                let weight = count / (seen + count);
                // Squares that overflow give infinity, and an infinite element NaN.
                let excess = sum * offset;
                let excess = if self.ty == Type::F64 { excess.lesser(f64::MAX) } else { excess };
                let added = (block_squares - excess) + gap * (gap * (seen * weight)) + offset * 0.0;
                smallvec![origin, mean + gap * weight, squares + added]
            }
            (Reduction::ArgMin | Reduction::ArgMax, &[best, at]) => {
                let extreme = summary[1];
                let better =
                    if self.seeks_greatest() { extreme.gt(best) } else { extreme.lt(best) };
                let here = seen + summary[0].cast(Type::I64);
                smallvec![better.select(extreme, best), better.select(here, at)]
            }
            (_, &[high, low]) => {
                let sum = high + summary[0];
                let added = sum - high;
                smallvec![sum, low + ((high - (sum - added)) + (summary[0] - added))]
            }
            _ => {
                let combine = self.totals(Sweep::Main)[0].combine;
                smallvec![state[0].binary(combine, summary[0].cast(state[0].ty()))]
            }
        }
    }

    /// The result for `count` (an `i64`) elements. A variance takes `ddof`, an `f64`.
    pub fn finish<L: Lanes>(self, state: &[Val<L>], count: Val<L>, ddof: Option<Val<L>>) -> Val<L> {
        let sum = || match *state {
            [high, low] => high.is_finite().select(high + low, high),
            _ => state[0],
        };
        // A reciprocal is ready before the data are, and its error is lost in rounding to f32.
        let divide = |x: Val<L>, n: Val<L>| {
            if self.ty == Type::F32 { x * (n.splat(1.0) / n) } else { x / n }
        };
        let count = count.cast(Type::F64);
        match self.reduction {
            Reduction::Sum | Reduction::Prod => sum().cast(self.ty),
            Reduction::Mean => divide(sum(), count).cast(self.ty),
            Reduction::Var => {
                let freedom = ddof.map_or(count, |ddof| count - ddof).max(0.0);
                count
                    .eq(0.0)
                    .select(count.splat(f64::NAN), divide(state[2].max(0.0), freedom))
                    .cast(self.ty)
            }
            Reduction::Min | Reduction::Max => self.element_with_key(state[0]),
            Reduction::ArgMin | Reduction::ArgMax => state[1],
        }
    }

    /// The reduction of `elements`, computed directly in the order that this module defines.
    pub fn evaluate(
        self,
        elements: impl IntoIterator<Item = Scalar>,
        ddof: Option<Scalar>,
    ) -> Scalar {
        let integer = |ty, n: usize| Val(Scalar::from_integer(ty, n as i128));
        let mut state: Values<Scalar> = self.start().into_iter().map(Val).collect();
        let (mut elements, mut seen) = (elements.into_iter(), 0);
        loop {
            let block: Vec<Scalar> = elements.by_ref().take(BLOCK).collect();
            if block.is_empty() {
                return self.finish(&state, integer(Type::I64, seen), ddof.map(Val)).0;
            }
            let summary = self.summarise(block.len(), |r| Val(block[r]));
            state = self.merge(
                &state,
                &summary,
                integer(Type::I64, seen),
                integer(Type::I64, block.len()),
            );
            seen += block.len();
        }
    }

    /// The summary of a block whose length, at least 1, is known, without any loop.
    pub fn summarise<L: Lanes>(self, count: usize, element: impl Fn(usize) -> Val<L>) -> Values<L> {
        let integer = |ty, n: usize| element(0).constant(Scalar::from_integer(ty, n as i128));
        let sweep = |sweep, count: usize, pivot| {
            let totals = self.totals(sweep);
            let empty: Values<L> =
                totals.iter().map(|total| element(0).constant(total.identity)).collect();
            let mut chains = vec![empty; count.min(VIRTUAL_LANES)];
            for r in 0..count {
                let chain = &mut chains[r % VIRTUAL_LANES];
                *chain =
                    self.step(sweep, chain, element(r), pivot, || integer(self.position_type(), r));
            }
            // A missing chain holds the identity, which would change nothing.
            while chains.len() > 1 {
                let upper = chains.split_off(chains.len().next_power_of_two() / 2);
                for (chain, other) in chains.iter_mut().zip(upper) {
                    for (k, total) in totals.iter().enumerate() {
                        chain[k] = chain[k].binary(total.combine, other[k]);
                    }
                }
            }
            chains.swap_remove(0)
        };
        let pivot = self.probe_length().map(|length| {
            let probed = length.min(count);
            self.pivot(sweep(Sweep::Probe, probed, None)[0], integer(Type::I32, probed))
        });
        sweep(Sweep::Main, count, pivot).into_iter().chain(pivot).collect()
    }

    fn seeks_greatest(self) -> bool {
        matches!(self.reduction, Reduction::Max | Reduction::ArgMax)
    }

    fn key_type(self) -> Type {
        match self.ty {
            Type::Bool => Type::U8,
            ty if ty.is_float() => ty.signed(),
            ty => ty,
        }
    }

    /// What rotates the NaNs of the losing sign round to the winning end of the keys.
    fn nan_rotation(self) -> i64 {
        let nans = (1 << self.ty.fraction_bits()) - 1;
        if self.seeks_greatest() { -nans } else { nans }
    }

    /// An integer that orders as `x` does, with -0 below +0 and every NaN winning. Integer
    /// extremes are the same in any order.
    fn key<L: Lanes>(self, x: Val<L>) -> Val<L> {
        if self.ty.is_float() {
            flip_negative(x.bitcast(self.key_type())) + self.nan_rotation()
        } else {
            x.cast(self.key_type())
        }
    }

    fn element_with_key<L: Lanes>(self, key: Val<L>) -> Val<L> {
        if self.ty.is_float() {
            flip_negative(key - self.nan_rotation()).bitcast(self.ty)
        } else {
            key.cast(self.ty)
        }
    }

    /// Whether `x` ranks behind the `extreme` rank of its block.
    fn falls_short<L: Lanes>(self, x: Val<L>, extreme: Val<L>) -> Val<L> {
        if !self.ty.is_float() {
            return self.key(x).ne(extreme);
        }
        // One comparison with the next number decides, and no NaN passes it. Past an infinity
        // that is a NaN, which every element fails as it should.
        let extreme = self.element_with_key(extreme);
        let next = |from, step: i64, last: f64| {
            extreme.is_nan().select(x.splat(last), self.element_with_key(self.key(from) + step))
        };
        if self.seeks_greatest() {
            x.le(next(-(x.splat(0.0) - extreme), -1, f64::INFINITY))
        } else {
            x.ge(next(extreme, 1, f64::NEG_INFINITY))
        }
    }

    /// A key under which both zeros tie, and so do all NaNs.
    fn rank<L: Lanes>(self, x: Val<L>) -> Val<L> {
        self.key(if self.ty.is_float() { x.is_nan().select(x.splat(f64::NAN), x + 0.0) } else { x })
    }
}

/// Turns sign and magnitude into two's complement order, and back.
fn flip_negative<L: Lanes>(bits: Val<L>) -> Val<L> {
    bits ^ ((bits >> (bits.ty().bits() - 1)) & bits.ty().limits().1)
}
