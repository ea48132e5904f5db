//! Splits registers of packed pixels into their channels, and joins channels into pixels.
//!
//! Each result is built by itself. The steps that several share are pure, and so are made once.

use super::convert::BLOCK_BYTES;
use super::{Output, Registers};
use crate::Type;
use crate::loops::Value;

/// A register as spans that shuffles stay within, each of `units` units that move whole.
#[derive(Clone, Copy)]
struct Grid {
    unit: usize,
    units: usize,
}

impl Grid {
    /// Which unit of its span a lane is in.
    fn unit_of(self, lane: usize) -> usize {
        lane / self.unit % self.units
    }

    /// The same lane of another unit of the span.
    fn moved(self, lane: usize, unit: usize) -> usize {
        lane - self.unit_of(lane) * self.unit + unit * self.unit
    }
}

impl Output<'_> {
    /// One channel of pixels that have a lane for each of the `packed` registers.
    pub(super) fn split(&self, packed: &[Value], channel: usize) -> Value {
        let ty = self.ty(packed[0]);
        match self.grids(packed) {
            (None, lanes) => self.pick(packed, lanes, channel),
            (Some(blocks), lanes) => {
                let packed: Registers =
                    packed.iter().map(|&x| self.bitcast(x, Type::U64)).collect();
                let dealt =
                    (0..packed.len()).map(|k| self.bitcast(self.pick(&packed, blocks, k), ty));
                self.pick(&dealt.collect::<Registers>(), lanes, channel)
            }
        }
    }

    /// As many registers as there are channels, each with the next `filled` lanes of their pixels.
    pub(super) fn join_channels(&self, channels: &[Value], filled: usize) -> Registers {
        if filled < self.lanes(channels[0]) {
            let whole = self.join_channels(channels, self.lanes(channels[0]));
            let part = |k: usize| {
                let (register, start) =
                    (k * filled / self.lanes(whole[0]), k * filled % self.lanes(whole[0]));
                self.lanes_from(whole[register], start, filled)
            };
            return (0..channels.len()).map(part).collect();
        }
        let (ty, (blocks, lanes)) = (self.ty(channels[0]), self.grids(channels));
        let parts = || 0..channels.len();
        let woven = parts().map(|part| self.weave(channels, lanes, part));
        let Some(blocks) = blocks else { return woven.collect() };
        let woven: Registers = woven.map(|x| self.bitcast(x, Type::U64)).collect();
        parts().map(|part| self.bitcast(self.weave(&woven, blocks, part), ty)).collect()
    }

    /// `count` lanes from `start`, which is a multiple of that, moved down in the widest units.
    fn lanes_from(&self, register: Value, start: usize, count: usize) -> Value {
        let width = self.width(register);
        let unit = Type::integer(false, (count * width).min(8));
        let [start, count] = [start, count].map(|lanes| lanes * width / unit.bytes());
        let moved = self.select_lanes(&[self.bitcast(register, unit)], count, |k| (0, start + k));
        self.bitcast(moved, self.ty(register))
    }

    /// How to move lanes, and first how to move whole blocks if lanes had better stay in theirs.
    fn grids(&self, registers: &[Value]) -> (Option<Grid>, Grid) {
        let (register, width) = (self.machine.bytes, self.width(registers[0]));
        let pairs_cross_slowly = registers.len().is_multiple_of(2) && !self.permutes_pairs(width);
        if register == BLOCK_BYTES || width >= self.narrowest_shuffle() && !pairs_cross_slowly {
            return (None, Grid { unit: 1, units: register / width });
        }
        let blocks = Grid { unit: BLOCK_BYTES / 8, units: register / BLOCK_BYTES };
        (Some(blocks), Grid { unit: 1, units: BLOCK_BYTES / width })
    }

    /// In each span, every `n`th unit from `first` of that span of `n` sources laid end to end.
    fn pick(&self, sources: &[Value], grid: Grid, first: usize) -> Value {
        let n = sources.len();
        if n > 2 && n.is_multiple_of(2) {
            let halves = sources.chunks(2).map(|pair| self.pick(pair, grid, first % 2));
            return self.pick(&halves.collect::<Registers>(), grid, first / 2);
        }
        self.select_lanes(sources, self.lanes(sources[0]), |lane| {
            let unit = grid.unit_of(lane) * n + first;
            (unit / grid.units, grid.moved(lane, unit % grid.units))
        })
    }

    /// The inverse: in each span, a part of the units of the sources taken in turn.
    fn weave(&self, sources: &[Value], grid: Grid, part: usize) -> Value {
        let (n, lanes) = (sources.len(), self.lanes(sources[0]));
        if n > 2 && n.is_multiple_of(2) {
            let every_other = |k: usize| sources[k..].iter().step_by(2).copied().collect();
            let halves: [Registers; 2] = [0, 1].map(every_other);
            return self.weave(
                &halves.map(|half| self.weave(&half, grid, part / 2)),
                grid,
                part % 2,
            );
        }
        let place = |lane: usize| part * grid.units + grid.unit_of(lane);
        if n == 2 || grid.units == 2 || !self.prefers_blends(self.width(sources[0])) {
            let from = |lane: usize| (place(lane) % n, grid.moved(lane, place(lane) / n));
            return self.select_lanes(sources, lanes, from);
        }
        // An odd count sends no two units of a channel to the same place in their parts.
        let rotated = |(channel, &source): (usize, &Value)| {
            self.select_lanes(&[source], lanes, |lane| {
                let arrives =
                    |unit: &usize| (unit * n + channel) % grid.units == grid.unit_of(lane);
                (0, grid.moved(lane, (0..grid.units).find(arrives).expect("the count is odd")))
            })
        };
        let rotated: Registers = sources.iter().enumerate().map(rotated).collect();
        self.select_lanes(&rotated, lanes, |lane| (place(lane) % n, lane))
    }
}
