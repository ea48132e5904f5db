//! Generates random words ahead of the loop that uses them, so that none of a block is wasted.

use super::point::{Cursor, Lowering, Point, Staged};
use crate::Type;
use crate::graph::{Distribution, NodeId, NodeKind};
use crate::loops::{Access, Control, Index, Lane};
use crate::maths::random::{normal_pair, philox, uniform, word_type};
use crate::maths::reduce::BLOCK;
use crate::plan::{Step, axes_of};

/// The bytes that Philox gives for one counter.
const PHILOX_BYTES: usize = 16;

/// More buffers than this would not stay in the cache; further generators work lane by lane.
const MAX_STAGED: usize = 16;

impl<'b> Lowering<'b> {
    /// The generators among `steps` whose positions are consecutive along a loop, each with the
    /// view of its positions.
    pub fn stageable_random(&self, steps: &[Step], lanes: usize) -> Vec<(NodeId, usize)> {
        let graph = self.plan.graph;
        let stageable = |step: &Step| {
            let Step::Compute(id) = *step else { return None };
            let (NodeKind::Random { .. }, &[seed, index, offset]) =
                (&graph[id].kind, &graph[id].args[..])
            else {
                return None;
            };
            let view = steps.iter().find_map(|step| match *step {
                Step::Load(node, view) if node == index => Some(view),
                _ => None,
            })?;
            let has_one_key = axes_of(&graph[seed].shape) | axes_of(&graph[offset].shape) == 0
                && !self.plan.levels.is_open(id);
            (has_one_key && self.cursor(view).strides[lanes].as_constant() == Some(1))
                .then_some((id, view))
        };
        let limit = if self.plan.options.staging { MAX_STAGED } else { 0 };
        steps.iter().filter_map(stageable).take(limit).collect()
    }

    /// Fills local memory for counters in a range of at most [`BLOCK`], as the new point notes.
    pub fn stage_random(
        &self,
        steps: &[Step],
        lanes: usize,
        (start, end): (Index<'b>, Index<'b>),
        point: &Point<'b>,
    ) -> Point<'b> {
        let first = point.with(lanes, point.at[lanes] + start);
        let mut staged = point.clone();
        for (id, view) in self.stageable_random(steps, lanes) {
            self.run_scalars(steps, point);
            let node = &self.plan.graph[id];
            let NodeKind::Random { distribution, stream } = node.kind else { continue };
            let (seed, offset) = (self.value(node.args[0]), self.value(node.args[2]));
            let offset = match offset.as_constant() {
                Some(constant) => self.builder.integer(constant.bits() as i64),
                None => self.unsplat(offset),
            };
            let position = self.cursor(view).address(&first, 1) + offset;
            let (bytes, per_block) = (node.ty.bytes(), PHILOX_BYTES / node.ty.bytes());
            let skipped = position % per_block;
            let blocks = (skipped + (end - start)).div_ceil(per_block);
            let words = self.builder.local(BLOCK * bytes + PHILOX_BYTES);
            self.builder.each(Control::Lanes, (self.integer(0), blocks), |i| {
                // Positions wrap at 2**64, and so their blocks wrap sooner.
                let counter = self.position(i, position / per_block, Type::U64)
                    & (u64::MAX / per_block as u64);
                self.store_as(
                    Access::Interleaved(2),
                    &[words.value(), i.value()],
                    &philox(seed, stream, counter),
                );
            });
            if distribution == Distribution::Normal {
                self.builder.each(
                    Control::Lanes,
                    (self.integer(0), blocks * (per_block / 2)),
                    |i| {
                        let word = |k: usize| {
                            let operands =
                                [words + k * bytes, i, self.integer(2)].map(Index::value);
                            self.load_as(Access::Strided, &operands, word_type(node.ty))
                        };
                        self.store_as(
                            Access::Interleaved(2),
                            &[words.value(), i.value()],
                            &normal_pair([word(0), word(1)]),
                        );
                    },
                );
            }
            let cursor = self.local_cursor(
                words + skipped * bytes,
                &first,
                bytes,
                &[(lanes, self.integer(1))],
            );
            staged.staged.push((Staged::Random(id), cursor));
        }
        staged
    }

    /// The element that [`Lowering::stage_random`] prepared.
    pub fn staged_random(
        &self,
        distribution: Distribution,
        ty: Type,
        cursor: &Cursor<'b>,
        point: &Point<'b>,
    ) -> Lane<'b> {
        match distribution {
            Distribution::Bits | Distribution::Normal => self.load(cursor, point, ty),
            Distribution::Uniform { bits } => {
                uniform(self.load(cursor, point, word_type(ty)), bits)
            }
        }
    }
}
