//! Moves lanes between registers: shuffles, and conversions that change a lane's width.

use smallvec::smallvec;

use super::{Image, Output, Registers, Step};
use crate::loops::{ANY_LANE, Index, Kind, Opcode, Value, VectorOp};
use crate::{Op, Scalar, Type};

/// [`VectorOp::Pack`] works within blocks of this many bytes.
pub(super) const BLOCK_BYTES: usize = 16;

fn pairs(registers: &[Value], join: impl Fn(Value, Value) -> Value) -> Registers {
    registers.chunks(2).map(|pair| join(pair[0], pair[pair.len() - 1])).collect()
}

impl<'b> Output<'b> {
    pub(super) fn bitcast(&self, value: Value, to: Type) -> Value {
        let kind = Kind::Lanes(to);
        match self.kind(value) {
            same if same == kind => value,
            other if other.lane_bytes() == kind.lane_bytes() => {
                self.builder.pure(Opcode::Apply(Op::Bitcast), kind, &[value])
            }
            _ => self.vector(VectorOp::Reinterpret, kind, &[value]),
        }
    }

    pub(super) fn shuffle(&self, a: Value, b: Value, mut pattern: Vec<u8>) -> Value {
        pattern.resize(self.machine.bytes / self.width(a), ANY_LANE);
        if pattern
            .iter()
            .enumerate()
            .all(|(lane, &from)| from == ANY_LANE || usize::from(from) == lane)
        {
            return a;
        }
        self.vector(VectorOp::Shuffle(self.builder.pattern(pattern)), self.kind(a), &[a, b])
    }

    /// A register whose lane `k` is lane `from(k).1` of `sources[from(k).0]`.
    pub(super) fn select_lanes(
        &self,
        sources: &[Value],
        lanes: usize,
        from: impl Fn(usize) -> (usize, usize),
    ) -> Value {
        let second = self.lanes(sources[0]);
        if let Some(blended) = self.blend(sources, lanes, &from) {
            return self.shuffle(blended, blended, (0..lanes).map(|k| from(k).1 as u8).collect());
        }
        let mut used = (0..sources.len()).filter(|&source| (0..lanes).any(|k| from(k).0 == source));
        let first = used.next().unwrap_or(0);
        // Where each lane is in the register collected so far, if it is there yet.
        let mut held: Vec<u8> = (0..lanes)
            .map(|k| if from(k).0 == first { from(k).1 as u8 } else { ANY_LANE })
            .collect();
        let mut collected = sources[first];
        for source in used {
            let pattern: Vec<u8> = (0..lanes)
                .map(|k| if from(k).0 == source { (second + from(k).1) as u8 } else { held[k] })
                .collect();
            held = pattern
                .iter()
                .zip(0..)
                .map(|(&from, k)| if from == ANY_LANE { from } else { k })
                .collect();
            collected = self.shuffle(collected, sources[source], pattern);
        }
        self.shuffle(collected, collected, held)
    }

    /// Whether one instruction takes any lanes of this width from two registers.
    pub(super) fn permutes_pairs(&self, width: usize) -> bool {
        self.machine.bytes == 64 && width >= self.narrowest_shuffle()
    }

    /// Whether blending such lanes in place is cheaper than shuffling each register.
    pub(super) fn prefers_blends(&self, width: usize) -> bool {
        self.machine.bytes > BLOCK_BYTES && !self.permutes_pairs(width)
    }

    /// The lanes that `select_lanes` wants, each in its own place, if that is cheaper and no two
    /// have the same.
    fn blend(
        &self,
        sources: &[Value],
        lanes: usize,
        from: &impl Fn(usize) -> (usize, usize),
    ) -> Option<Value> {
        (sources.len() > 2 && self.prefers_blends(self.width(sources[0]))).then_some(())?;
        let mut owners = vec![None; self.lanes(sources[0])];
        for (source, lane) in (0..lanes).map(from) {
            (*owners[lane].get_or_insert(source) == source).then_some(())?;
        }
        let mut used = (0..sources.len()).filter(|&source| owners.contains(&Some(source)));
        let first = sources[used.next()?];
        (used.clone().count() > 1).then_some(())?;
        Some(used.fold(first, |blended, source| {
            let lane =
                |k: usize| if owners[k] == Some(source) { owners.len() + k } else { k } as u8;
            self.shuffle(blended, sources[source], (0..owners.len()).map(lane).collect())
        }))
    }

    /// `first`, `first + 1` and so on.
    pub(super) fn positions(&self, first: Index<'b>, ty: Type, step: Step<'b>) -> Image<'b> {
        let (kind, lanes) = (Kind::Lanes(ty), self.machine.bytes / ty.bytes());
        let register = |k: usize| {
            let offsets = (0..lanes).map(|lane| (k * lanes + lane) as u64);
            let bytes =
                offsets.flat_map(|offset| offset.to_le_bytes().into_iter().take(ty.bytes()));
            let offsets =
                self.vector(VectorOp::Pattern(self.builder.pattern(bytes.collect())), kind, &[]);
            self.apply(Op::Add, kind, &[first.splat(ty).value(), offsets])
        };
        Image::varying((0..self.registers(step.lanes, ty.bytes())).map(register).collect())
    }

    fn widen(&self, registers: &[Value], to: Kind, lanes: usize) -> Registers {
        let count = self.registers(lanes, to.lane_bytes().unwrap_or(1));
        (0..count)
            .map(|k| self.vector(VectorOp::Widen(k as u8 % 2), to, &[registers[k / 2]]))
            .collect()
    }

    fn join(&self, registers: &[Value], to: Kind) -> Registers {
        pairs(registers, |a, b| self.vector(VectorOp::Join, to, &[a, b]))
    }

    pub(super) fn resize_masks(
        &self,
        mut masks: Image<'b>,
        bytes: usize,
        step: Step<'b>,
    ) -> Image<'b> {
        let lanes = if masks.varies { step.lanes } else { 0 };
        loop {
            masks.registers = match self.width(masks.registers[0]) {
                width if width < bytes => {
                    self.widen(&masks.registers, Kind::Mask(2 * width as u8), lanes)
                }
                width if width > bytes => self.join(&masks.registers, Kind::Mask(width as u8 / 2)),
                _ => return masks,
            };
        }
    }

    /// A `Cast` or a `Narrow` between types of different widths.
    pub(super) fn convert(
        &self,
        op: Op,
        value: Image<'b>,
        from: Type,
        to: Type,
        step: Step<'b>,
    ) -> Image<'b> {
        let lanes = if value.varies { step.lanes } else { 0 };
        let registers = if to.bytes() > from.bytes() {
            let loaded = self.load_widened(&value, from, to, step);
            let (registers, from) = loaded.unwrap_or((value.registers, from));
            self.extend(registers, from, to, lanes)
        } else if to.is_float() {
            self.join(&value.registers, Kind::Lanes(to))
        } else if op == Op::Narrow {
            self.pack(value.registers, to)
        } else {
            self.truncate(value.registers, to)
        };
        Image {
            registers: registers.into_iter().map(|register| self.bitcast(register, to)).collect(),
            varies: value.varies,
            place: None,
        }
    }

    fn extend(
        &self,
        mut registers: Registers,
        mut from: Type,
        to: Type,
        lanes: usize,
    ) -> Registers {
        while from.bytes() < to.bytes() {
            from =
                if to.is_float() { to } else { Type::integer(from.is_signed(), 2 * from.bytes()) };
            registers = self.widen(&registers, Kind::Lanes(from), lanes);
        }
        registers
    }

    /// The narrowest lanes of two registers that the machine permutes at once.
    pub(super) fn narrowest_shuffle(&self) -> usize {
        if self.machine.bytes == 64 { 2 } else { 4 }
    }

    /// The low (0) or high (1) half of each lane.
    fn halves(&self, registers: &[Value], half: Type, which: u8) -> Registers {
        let pattern =
            || (0..self.machine.bytes / half.bytes()).map(|lane| 2 * lane as u8 + which).collect();
        pairs(registers, |a, b| {
            self.shuffle(self.bitcast(a, half), self.bitcast(b, half), pattern())
        })
    }

    pub(super) fn high_halves(&self, value: Image<'b>, to: Type) -> Image<'b> {
        Image { registers: self.halves(&value.registers, to, 1), varies: value.varies, place: None }
    }

    /// Keeps the low bits of each lane.
    fn truncate(&self, mut registers: Registers, to: Type) -> Registers {
        while self.width(registers[0]) > to.bytes().max(self.narrowest_shuffle()) {
            registers =
                self.halves(&registers, Type::integer(true, self.width(registers[0]) / 2), 0);
        }
        let wide = Type::integer(true, self.width(registers[0]));
        if wide.bytes() == to.bytes() {
            return registers;
        }
        let low_bits =
            self.builder.constant(Scalar::from_integer(wide, to.unsigned().limits().1)).value();
        let masked = registers
            .iter()
            .map(|&x| self.apply(Op::And, Kind::Lanes(wide), &[self.bitcast(x, wide), low_bits]));
        self.pack(masked.collect(), to.unsigned())
    }

    /// Saturates signed lanes, restoring their order once rather than after each halving.
    fn pack(&self, mut registers: Registers, to: Type) -> Registers {
        let ratio = self.width(registers[0]) / to.bytes();
        for halving in (0..ratio.ilog2()).rev() {
            let ty = if halving == 0 { to } else { Type::I16 };
            registers =
                pairs(&registers, |a, b| self.vector(VectorOp::Pack, Kind::Lanes(ty), &[a, b]));
        }
        let (chunk, blocks) =
            (Type::integer(false, BLOCK_BYTES / ratio), self.machine.bytes / BLOCK_BYTES);
        let mut ordered = smallvec![];
        for register in registers {
            let chunks = self.bitcast(register, chunk);
            let pattern =
                (0..ratio * blocks).map(|k| (k % blocks * ratio + k / blocks) as u8).collect();
            ordered.push(self.shuffle(chunks, chunks, pattern));
        }
        ordered
    }
}
