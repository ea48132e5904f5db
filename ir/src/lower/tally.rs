//! Tallies of one row of indices. The additions are scalar, since two lanes may have one index.
//!
//! ```text
//! totals = 0
//! for each block of the row:
//!     in the lanes: compute the indices and weights that are not in memory already
//!     for each element, in order: totals[index] += weight
//! ```

use super::point::{Cursor, Lowering, Point};
use crate::graph::{Dim, NodeId};
use crate::loops::{Access, Control, Index, Lane};
use crate::plan::Step;
use crate::{Scalar, Type};

/// How many elements are prepared at a time, and how many make one step of the scalar loop.
const BLOCK: usize = 512;
const UNROLL: usize = 8;

/// One tally of the row at hand.
struct Totals<'b> {
    address: Index<'b>,
    ty: Type,
    bins: Dim,
    index: NodeId,
    weight: NodeId,
}

impl<'b> Lowering<'b> {
    pub fn tally(&self, point: &Point<'b>) {
        let (builder, zero, pass) = (self.builder, self.integer(0), &self.nest.passes[0]);
        let cleared = |step: &Step| {
            let Step::Store(id, place) = *step else { unreachable!("it only stores its totals") };
            let node = &self.plan.graph[id];
            let (ty, bins) = (node.ty, node.shape[node.shape.len() - 1]);
            let address = self.cursor(place).address(point, ty.bytes());
            builder.each(Control::Lanes, (zero, self.dim(bins)), |i| {
                let nothing = builder.constant(Scalar::from_bits(ty, 0));
                self.store_as(Access::Contiguous, &[address.value(), i.value()], &[nothing]);
            });
            Totals { address, ty, bins, index: node.args[0], weight: node.args[1] }
        };
        let tallies: Vec<_> = self.nest.steps.iter().map(cleared).collect();
        // They share their bins.
        self.only_if(self.dim(tallies[0].bins), || {
            if self.nest.kept == self.nest.loops.len() {
                self.run(&pass.steps, point);
                return self.add_to(&tallies, point);
            }
            self.each_block(BLOCK, false, point, &[], |start, count, _| {
                let operands = self.prepare_operands(&tallies, start, count);
                let (last, whole) = (self.nest.kept, count - count % UNROLL);
                self.run_outside_row(&pass.steps, start);
                for (range, unroll) in [((zero, whole), UNROLL), ((whole, count), 1)] {
                    builder.each(Control::For(unroll as u32), range, |k| {
                        let at = start.with(last, start.at[last] + k);
                        for turn in 0..unroll as i64 {
                            for (id, cursor, step) in &operands {
                                let offset = cursor.offset + turn * step;
                                let (cursor, ty) =
                                    (Cursor { offset, ..cursor.clone() }, self.plan.graph[*id].ty);
                                self.define(*id, self.load_in_turn(&cursor, &at, ty));
                            }
                            self.add_to(&tallies, &at);
                        }
                    });
                }
                Vec::new()
            });
        });
    }

    /// Where each operand that moves along the row is for a block, and the bytes to its next
    /// element. Those that are computed are put in local memory.
    fn prepare_operands(
        &self,
        tallies: &[Totals<'b>],
        start: &Point<'b>,
        count: Index<'b>,
    ) -> Vec<(NodeId, Cursor<'b>, i64)> {
        let (steps, last) = (&self.nest.passes[0].steps, self.nest.kept);
        let mut nodes: Vec<_> = tallies.iter().map(|tally| tally.weight).collect();
        nodes.push(tallies[0].index);
        nodes.retain(|&id| self.moves_along_row(id));
        nodes.sort_unstable();
        nodes.dedup();
        let (mut operands, mut staged) = (Vec::new(), Vec::new());
        for id in nodes.into_iter().rev() {
            let bytes = self.plan.graph[id].ty.bytes();
            let loaded = steps.iter().find_map(|step| match *step {
                Step::Load(node, place)
                    if node == id && self.plan.buffer(self.nest.views[place]).is_plain() =>
                {
                    Some((self.cursor(place), self.cursor(place).strides[last].as_constant()?))
                }
                _ => None,
            });
            let (cursor, stride) = loaded.unwrap_or_else(|| {
                staged.push(operands.len());
                (self.block_buffer(BLOCK, start, bytes), 1)
            });
            operands.push((id, cursor, stride * bytes as i64));
        }
        if !staged.is_empty() {
            self.in_lanes(last, (self.integer(0), count), steps, start, &|point| {
                self.run(steps, point);
                for (id, buffer, _) in staged.iter().map(|&k| &operands[k]) {
                    self.store(buffer, point, self.value(*id), false);
                }
            });
        }
        operands
    }

    /// Adds one element's weights to its totals.
    fn add_to(&self, tallies: &[Totals<'b>], point: &Point<'b>) {
        let bin = self.bin(self.value(tallies[0].index), tallies[0].bins);
        for &Totals { address, ty, weight, .. } in tallies {
            let total = self.local_cursor(address + bin * ty.bytes(), point, 0, &[]);
            self.store(
                &total,
                point,
                self.load_in_turn(&total, point, ty) + self.value(weight),
                false,
            );
        }
    }

    /// A uniform index, brought among the bins if it may not be.
    fn bin(&self, index: Lane<'b>, bins: Dim) -> Index<'b> {
        let (bits, bins) = (index.to_bits(), self.dim(bins));
        let natural = match self.unsplat(bits) {
            bin if bins.as_constant().is_some_and(|bins| bits.range().max < bins as f64) => {
                return bin;
            }
            // A tile's indices have 32 bits.
            bin if !self.plan.options.caches => bin.max(0),
            bin if bits.ty() == Type::U64 => bin & i64::MAX as usize,
            bin => bin,
        };
        natural.min(bins - 1)
    }
}
