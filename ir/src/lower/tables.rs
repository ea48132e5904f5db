//! Loads and additions at indices that are values. Each index is first brought into range.

use smallvec::SmallVec;

use super::point::{Cursor, Lowering, Point};
use crate::Type;
use crate::graph::{Dim, NodeId};
use crate::layout::SMALL_TABLE;
use crate::loops::{Access, Control, Index, Kind, Lane, Opcode};
use crate::plan::Step;

/// How many additions of a tally are prepared at a time, and how many make one step of its loop.
const TALLY_BLOCK: usize = 256;
const TALLY_UNROLL: usize = 4;

impl<'b> Lowering<'b> {
    /// An index as an unsigned integer below an extent, as [`Take`](crate::graph::NodeKind::Take)
    /// reads it.
    fn in_range(&self, index: Lane<'b>, dim: Dim) -> Lane<'b> {
        let (extent, ty) = (self.dim(dim), index.ty());
        let natural = if index.range().min >= 0.0 {
            index.to_bits()
        } else {
            let is_short =
                ty.bytes() <= 4 && extent.as_constant().is_some_and(|n| n <= i32::MAX.into());
            let signed = index.cast(if is_short { Type::I32 } else { Type::I64 });
            // Read as unsigned, a negative index is the greater.
            signed.to_bits().min((signed + extent.splat(signed.ty())).to_bits())
        };
        let greatest = natural.ty().limits().1.min(i64::MAX.into()) as usize;
        natural.min((extent - 1).min(greatest).splat(natural.ty()))
    }

    pub fn unsplat(&self, uniform: Lane<'b>) -> Index<'b> {
        let wide = uniform.cast(Type::U64).value();
        self.builder.index(self.builder.pure(Opcode::Unsplat, Kind::Index, &[wide]))
    }

    /// The element of a `Take`, whose table is at `place` among the views.
    pub fn gather(&self, id: NodeId, place: usize, point: &Point<'b>) -> Lane<'b> {
        let (node, buffer) = (&self.plan.graph[id], self.plan.buffer(self.nest.views[place]));
        let (mut cursor, mut terms) = (self.cursor(place), SmallVec::<[_; 2]>::new());
        let picked = (0..buffer.shape.len()).rev().filter(|&axis| buffer.is_picked(axis));
        for (&index, axis) in node.args[1..].iter().rev().zip(picked) {
            let (dim, stride) = (buffer.shape[axis], self.own_stride(buffer, axis));
            match self.in_range(self.value(index), dim) {
                _ if stride.as_constant() == Some(0) => {}
                index if index.is_uniform() => {
                    cursor.base = cursor.base + self.unsplat(index) * (stride * node.ty.bytes());
                }
                index => terms.push((index, stride, dim)),
            }
        }
        let (Some((lanes, counter)), false) = (point.lanes, terms.is_empty()) else {
            return self.load_in_turn(&cursor, point, node.ty);
        };
        let along = cursor.strides[lanes];
        let span = terms.iter().try_fold(1, |span, &(_, stride, dim)| {
            let last = usize::try_from(self.dim(dim).as_constant()? - 1).ok()?;
            last.checked_mul(stride.as_constant()?.try_into().ok()?)?.checked_add(span)
        });
        let entries = span.filter(|&span| span <= SMALL_TABLE && along.as_constant() == Some(0));
        let ty = match (&terms[..], along.as_constant()) {
            _ if entries.is_some() => Type::integer(false, node.ty.bytes()),
            ([(index, stride, _)], Some(0)) if stride.as_constant() == Some(1) => index.ty(),
            _ => Type::U64,
        };
        let own = self.position(counter, self.integer(0), ty) * along.splat(ty);
        let offset = terms
            .iter()
            .fold(own, |sum, (index, stride, _)| sum + index.cast(ty) * stride.splat(ty));
        let operands = [cursor.address(point, node.ty.bytes()).value(), offset.value()];
        self.load_as(Access::Indexed(entries.unwrap_or(0) as u16), &operands, node.ty)
    }

    /// The totals of the row at `point`.
    ///
    /// ```text
    /// totals = 0
    /// for each block of the row:
    ///     in the lanes: addresses, weights = ...
    ///     for each, in order: *address += weight
    /// ```
    pub fn tally(&self, point: &Point<'b>) {
        let (builder, zero, pass) = (self.builder, self.integer(0), &self.nest.passes[0]);
        let [Step::Store(id, place)] = self.nest.steps[..] else {
            unreachable!("it has one store")
        };
        let (node, buffer) = (&self.plan.graph[id], self.plan.buffer(self.nest.views[place]));
        let (ty, bins) = (node.ty, node.shape[node.shape.len() - 1]);
        let totals = self.cursor(place).address(point, ty.bytes());
        debug_assert_eq!(buffer.picked, 1);
        builder.each(Control::Lanes, (zero, self.dim(bins)), |i| {
            let nothing = builder.constant(crate::Scalar::from_bits(ty, 0));
            self.store_as(Access::Contiguous, &[totals.value(), i.value()], &[nothing]);
        });
        let address = || {
            let index = self.in_range(self.value(node.args[0]), bins).cast(Type::U64);
            totals.splat(Type::U64) + index * ty.bytes() as u64
        };
        let add = |address: Lane<'b>, weight: Lane<'b>| {
            let total =
                Cursor { base: self.unsplat(address), ..self.local_cursor(zero, point, 0, &[]) };
            self.store(&total, point, self.load_in_turn(&total, point, ty) + weight, false);
        };
        self.only_if(self.dim(bins), || {
            let Some(last) = (self.nest.kept..self.nest.loops.len()).next() else {
                self.run(&pass.steps, point);
                return add(address(), self.value(node.args[1]));
            };
            let is_weighted = self.moves_along_row(node.args[1]);
            self.run_outside_row(&pass.steps, point);
            let constant = (!is_weighted).then(|| self.value(node.args[1]));
            self.each_block(TALLY_BLOCK, false, point, &[], |start, count, _| {
                let [addresses, weights] =
                    [(); 2].map(|()| self.block_buffer(TALLY_BLOCK, start, 8));
                self.in_lanes(last, (zero, count), &pass.steps, start, &|point| {
                    self.run(&pass.steps, point);
                    self.store(&addresses, point, address(), false);
                    if is_weighted {
                        self.store(&weights, point, self.value(node.args[1]), false);
                    }
                });
                let whole = count - count % TALLY_UNROLL;
                for (range, unroll) in [((zero, whole), TALLY_UNROLL), ((whole, count), 1)] {
                    builder.each(Control::For(unroll as u32), range, |k| {
                        let at = start.with(last, start.at[last] + k);
                        for offset in (0..).step_by(8).take(unroll) {
                            let load = |buffer: &Cursor<'b>, ty| {
                                self.load_in_turn(&Cursor { offset, ..buffer.clone() }, &at, ty)
                            };
                            let weight = constant.unwrap_or_else(|| load(&weights, ty));
                            add(load(&addresses, Type::U64), weight);
                        }
                    });
                }
                Vec::new()
            });
        });
    }
}
