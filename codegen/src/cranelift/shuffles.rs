//! Moves lanes between registers.

use cranelift_codegen::ir::types::{F32X4, I8X16, I64X2};
use cranelift_codegen::ir::{self, InstBuilder};
use lanefuse_ir::Type;
use lanefuse_ir::loops::{ANY_LANE, Inst, Kind, Value};

use super::BYTES;
use super::translate::{Translator, integers};

/// For each byte of the result, its place in two registers laid end to end, if it matters.
#[derive(Clone, Copy)]
struct Bytes([Option<u8>; BYTES]);

impl Bytes {
    fn of(pattern: &[u8], width: usize) -> Bytes {
        Bytes(std::array::from_fn(|k| {
            let lane = pattern[k / width];
            (lane != ANY_LANE).then(|| lane * width as u8 + (k % width) as u8)
        }))
    }

    fn allows(self, full: [u8; BYTES]) -> bool {
        self.0.iter().zip(full).all(|(wanted, byte)| wanted.is_none_or(|wanted| wanted == byte))
    }

    /// The same as a shuffle of `N` wider lanes, if whole ones move.
    fn lanes<const N: usize>(self) -> Option<[Option<u8>; N]> {
        let width = BYTES / N;
        let lanes = std::array::from_fn(|k| {
            self.0[k * width..][..width].iter().flatten().next().map(|byte| byte / width as u8)
        });
        self.allows(spread(width, |k| lanes[k].unwrap_or(0).into())).then_some(lanes)
    }
}

/// The bytes of a shuffle that takes each lane `k` from lane `from(k)`.
fn spread(width: usize, from: impl Fn(usize) -> usize) -> [u8; BYTES] {
    std::array::from_fn(|k| (from(k / width) * width + k % width) as u8)
}

/// The shuffles that alternate between the low or the high halves of two registers.
fn interleavings() -> impl Iterator<Item = [u8; BYTES]> {
    [1, 2, 4, 8].into_iter().flat_map(|width| {
        let lanes = BYTES / width;
        [0, lanes / 2].map(|first| spread(width, |k| first + k / 2 + k % 2 * lanes))
    })
}

impl Translator<'_> {
    pub fn widen(&mut self, value: Value, half: u8) -> ir::Value {
        let (x, ty) = (self.get(value), self.source.ty(value));
        if ty == Type::F32 {
            let low = if half == 0 { x } else { self.shuffle(x, x, &[2, 3, 2, 3]) };
            return self.builder.ins().fvpromote_low(low);
        }
        match (ty.is_signed() || ty == Type::Bool, half) {
            (true, 0) => self.builder.ins().swiden_low(x),
            (true, _) => self.builder.ins().swiden_high(x),
            (false, 0) => self.builder.ins().uwiden_low(x),
            (false, _) => self.builder.ins().uwiden_high(x),
        }
    }

    /// `Join` or `Pack`, which are alike in a register of one block.
    pub fn narrow(&mut self, inst: &Inst) -> ir::Value {
        let operands = [0, 1].map(|k| self.get(inst.args[k]));
        match inst.kind {
            Kind::Lanes(Type::F32) => {
                let [a, b] = operands.map(|x| {
                    let low = self.builder.ins().fvdemote(x);
                    self.view(low, I64X2)
                });
                let both = self.shuffle(a, b, &[0, 2]);
                self.view(both, F32X4)
            }
            Kind::Mask(4) => {
                let [a, b] = operands.map(|x| self.view(x, integers(4)));
                self.shuffle(a, b, &[0, 2, 4, 6])
            }
            Kind::Lanes(ty) if !ty.is_signed() => {
                self.builder.ins().unarrow(operands[0], operands[1])
            }
            _ => self.builder.ins().snarrow(operands[0], operands[1]),
        }
    }

    /// Cranelift finds the cheap instruction only if every byte agrees with it, so the lanes that
    /// do not matter are chosen to fit one. On SSE2 any other shuffle would become a call.
    pub fn shuffle(&mut self, a: ir::Value, b: ir::Value, pattern: &[u8]) -> ir::Value {
        let ty = self.type_of(a);
        let wanted = Bytes::of(pattern, ty.lane_type().bytes() as usize);
        let operands = [a, b].map(|x| self.view(x, I8X16));
        let shuffled = if let Some(full) = interleavings().find(|&full| wanted.allows(full)) {
            self.shuffle_bytes(operands, full)
        } else if let Some(words) = wanted.lanes::<4>() {
            self.shuffle_words(operands, words)
        } else if self.features.byte_shuffles {
            self.shuffle_bytes(operands, wanted.0.map(|byte| byte.unwrap_or(0)))
        } else if let Some(lanes) = wanted.lanes::<8>() {
            self.move_singly(operands, &lanes)
        } else {
            self.move_singly(operands, &wanted.0)
        };
        self.view(shuffled, ty)
    }

    fn shuffle_bytes(&mut self, [a, b]: [ir::Value; 2], bytes: [u8; BYTES]) -> ir::Value {
        let mask = self.builder.func.dfg.immediates.push(bytes[..].into());
        let b = if bytes.iter().all(|&byte| usize::from(byte) < BYTES) { a } else { b };
        self.builder.ins().shuffle(a, b, mask)
    }

    /// SSE2 can fill each half of a register with any two words of one register.
    fn shuffle_words(&mut self, operands: [ir::Value; 2], words: [Option<u8>; 4]) -> ir::Value {
        let first = words.into_iter().flatten().next().unwrap_or(0);
        let words: [usize; 4] =
            std::array::from_fn(|k| words[k].or(words[k ^ 1]).unwrap_or(first).into());
        let is_paired = words[0] / 4 == words[1] / 4 && words[2] / 4 == words[3] / 4;
        if is_paired || self.features.is_arm {
            return self.shuffle_bytes(operands, spread(4, |k| words[k]));
        }
        let halves = [0, 2].map(|k| self.shuffle_bytes(operands, spread(4, |j| words[k + j / 2])));
        self.shuffle_bytes(halves, spread(4, |k| 2 * k))
    }

    fn move_singly(&mut self, operands: [ir::Value; 2], lanes: &[Option<u8>]) -> ir::Value {
        let operands = operands.map(|x| self.view(x, integers(BYTES / lanes.len())));
        let count = lanes.len() as u8;
        let moves = (0..count).zip(lanes).filter_map(|(to, &from)| Some((to, from?)));
        moves.filter(|(to, from)| to != from).fold(operands[0], |result, (to, from)| {
            let source = operands[usize::from(from / count)];
            let lane = self.builder.ins().extractlane(source, from % count);
            self.builder.ins().insertlane(result, lane, to)
        })
    }
}
