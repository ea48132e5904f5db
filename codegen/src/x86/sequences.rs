//! Operations that take a few instructions on lanes of another width. The legaliser, whose rules
//! see one lane at a time, could only widen the lanes and pack them again.

use lanefuse_ir::loops::{Query, Value};
use lanefuse_ir::{Op, Type};

use super::Isa;
use super::listing::Operand::{Immediate, Overwrite, Read};
use super::listing::{Class, Virtual};
use super::mnemonics::*;
use super::select::Selector;

/// `vpshufd`: each odd word in its own place and in the even place below it.
const ODD_WORDS: i32 = 0b11_11_01_01;

/// Whether [`Selector::sequence`] does the operation.
pub(super) fn covers(Query { op, operand, constant, .. }: Query) -> bool {
    match op {
        Op::Shl | Op::Shr => operand.bytes() == 1 && constant,
        Op::Mul => operand.bytes() == 1,
        Op::MulHigh => operand.bytes() == 4,
        Op::Popcount => true,
        _ => false,
    }
}

impl Selector<'_> {
    pub(super) fn sequence(&mut self, op: Op, first: Value, last: Value) -> Virtual {
        let (ty, a) = (self.function.ty(last), self.register(first));
        match op {
            Op::Shl | Op::Shr => {
                let count = self.function.constant(last).map_or(0, |count| count.bits() as i32);
                self.shift_bytes(op, a, count)
            }
            Op::Mul => {
                let b = self.register(last);
                self.byte_product(a, b)
            }
            Op::MulHigh => self.high_product(ty, first, last),
            _ => self.popcount(ty, a),
        }
    }

    fn with_immediate(&mut self, mnemonic: Mnemonic, x: Virtual, immediate: i32) -> Virtual {
        self.vector(mnemonic, &[Read(x, self.size), Immediate(immediate)])
    }

    /// An instruction whose second operand has `bits` in each 16-bit lane.
    fn with_constant(&mut self, mnemonic: Mnemonic, x: Virtual, bits: u16) -> Virtual {
        let constant = self.pattern(2, |_| bits.into());
        self.binary(mnemonic, x, constant)
    }

    /// Shifts pairs of bytes, and clears the bits that crossed between them.
    fn shift_bytes(&mut self, op: Op, x: Virtual, count: i32) -> Virtual {
        let (mnemonic, kept) =
            if op == Op::Shl { (VPSLLW, u8::MAX << count) } else { (VPSRLW, u8::MAX >> count) };
        let pairs = self.with_immediate(mnemonic, x, count);
        self.with_constant(VPAND, pairs, u16::from_le_bytes([kept; 2]))
    }

    fn byte_product(&mut self, a: Virtual, b: Virtual) -> Virtual {
        let whole = self.binary(VPMULLW, a, b);
        let even = self.with_constant(VPAND, whole, 0x00ff);
        let (a, b) = (self.with_constant(VPAND, a, 0xff00), self.with_immediate(VPSRLW, b, 8));
        let odd = self.binary(VPMULLW, a, b);
        self.binary(VPOR, even, odd)
    }

    /// The multiplier reads even words only, so the odd ones take a second turn.
    fn high_product(&mut self, ty: Type, a: Value, b: Value) -> Virtual {
        let multiply = if ty.is_signed() { VPMULDQ } else { VPMULUDQ };
        let [(a, odd_a), (b, odd_b)] = [a, b].map(|value| {
            let register = self.register(value);
            match self.function.constant(value) {
                Some(_) => (register, register),
                None => (register, self.with_immediate(VPSHUFD, register, ODD_WORDS)),
            }
        });
        let (even, odd) = (self.binary(multiply, a, b), self.binary(multiply, odd_a, odd_b));
        if self.isa == Isa::Avx2 {
            let even = self.with_immediate(VPSHUFD, even, ODD_WORDS);
            let operands = [Read(even, self.size), Read(odd, self.size), Immediate(0xaa)];
            return self.vector(VPBLENDD, &operands);
        }
        let highs = self.pattern(4, |k| (k | 1) as u64 + k as u64 % 2 * 16);
        let operands = [Read(highs, self.size), Read(odd, self.size)];
        self.define(self.code(VPERMT2D), Class::Vector, |x| Overwrite(x, even), &operands, None)
    }

    /// Looks up each half of each byte, then sums the bytes of a lane.
    fn popcount(&mut self, ty: Type, x: Virtual) -> Virtual {
        let table = self.pattern(1, |k| (k % 16).count_ones().into());
        let nibbles = [self.with_constant(VPAND, x, 0x0f0f), self.shift_bytes(Op::Shr, x, 4)];
        let [low, high] = nibbles.map(|nibbles| self.binary(VPSHUFB, table, nibbles));
        let bytes = self.binary(VPADDB, low, high);
        match ty.bytes() {
            1 => bytes,
            2 => self.with_constant(VPMADDUBSW, bytes, 0x0101),
            4 => {
                let pairs = self.with_constant(VPMADDUBSW, bytes, 0x0101);
                self.with_constant(VPMADDWD, pairs, 1)
            }
            _ => self.with_constant(VPSADBW, bytes, 0),
        }
    }
}
