//! Copies a block that spans several runs of the last loop into local memory, in row-major order.

use super::point::{Lowering, Point};
use super::scan::Scan;
use crate::Type;
use crate::loops::{Control, Index, Kind, Opcode};
use crate::maths::reduce::{BLOCK, Reducer};

/// Shorter runs would leave most of each register empty.
const SHORTEST_RUN: usize = 8;

/// Where a block's elements are, and their type.
type Buffer<'b> = (Index<'b>, Type);

impl<'b> Lowering<'b> {
    /// The elements of a scan, for each of its reductions.
    pub fn collect(&self, scan: &Scan<'_, 'b>, point: &Point<'b>) -> Vec<Buffer<'b>> {
        if let [_, runs] = &self.nest.loops[self.nest.kept..]
            && let Some(length @ ..SHORTEST_RUN) = self.plan.short_extent(runs)
            && !scan.stores
            && self.plan.options.caches
        {
            return self.collect_planes(scan, point, length);
        }
        self.collect_runs(scan, point)
    }

    fn buffers(&self, scan: &Scan<'_, 'b>, elements: usize) -> Vec<Buffer<'b>> {
        let buffer = |&(_, Reducer { ty, .. })| (self.builder.local(elements * ty.bytes()), ty);
        scan.chosen.iter().map(buffer).collect()
    }

    /// Takes a range of a loop in the lanes, and stores it so many elements into each buffer.
    fn fill(
        &self,
        (scan, point): (&Scan<'_, 'b>, &Point<'b>),
        (lanes, range): (usize, (Index<'b>, Index<'b>)),
        (buffers, offset): (&[Buffer<'b>], Index<'b>),
    ) {
        self.in_lanes(lanes, range, &scan.pass.steps, point, &|inside| {
            let operands = self.operands(scan, inside);
            for (&(buffer, ty), operand) in buffers.iter().zip(operands) {
                let (address, moves) = (buffer + offset * ty.bytes(), [(lanes, self.integer(1))]);
                self.store(
                    &self.local_cursor(address, point, ty.bytes(), &moves),
                    inside,
                    operand,
                    false,
                );
            }
        });
    }

    fn collect_runs(&self, scan: &Scan<'_, 'b>, point: &Point<'b>) -> Vec<Buffer<'b>> {
        let (last, buffers) = (self.nest.loops.len() - 1, self.buffers(scan, BLOCK));
        let (length, start, end) = (self.whole(last).1.max(1), scan.start, scan.start + scan.count);
        self.builder.each(Control::For(1), (start / length, (end - 1) / length + 1), |run| {
            let (point, before) = (self.locate(point, last - self.nest.kept, run), run * length);
            let range = ((start - before).max(0), (end - before).min(length));
            self.fill((scan, &point), (last, range), (&buffers, before - start));
        });
        buffers
    }

    /// With the lanes down the runs, finds a plane for each of their elements, and interleaves
    /// those. The first and last runs may reach beyond the block.
    fn collect_planes(
        &self,
        scan: &Scan<'_, 'b>,
        point: &Point<'b>,
        length: usize,
    ) -> Vec<Buffer<'b>> {
        let (runs, pitch) = (self.nest.kept, (BLOCK / length + 2).next_multiple_of(16));
        let [planes, buffers] = [(); 2].map(|()| self.buffers(scan, pitch * length));
        let first = scan.start / length;
        let count = (scan.start + scan.count).div_ceil(length) - first;
        self.within(runs + 1..runs + 2, &|k| self.whole(k), &point.with(runs, first), &|point| {
            self.fill(
                (scan, point),
                (runs, (self.integer(0), count)),
                (&planes, point.at[runs + 1] * pitch),
            );
        });
        let interleave = |((plane, _), (buffer, ty)): (Buffer<'b>, Buffer<'b>)| {
            let [length, pitch] = [length, pitch].map(|n| self.integer(n));
            let operands = [buffer, length, plane, pitch, count, length].map(Index::value);
            self.builder.pinned(Opcode::Transpose(ty.unsigned()), Kind::Effect, &operands);
            (buffer + (scan.start - first * length) * ty.bytes(), ty)
        };
        planes.into_iter().zip(buffers).map(interleave).collect()
    }
}
