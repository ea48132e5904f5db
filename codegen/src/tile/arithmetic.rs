//! Which lane-wise operations a tile has, and the instructions for each.

use lanefuse_ir::loops::{Native, Query};
use lanefuse_ir::{Op, Type};
use lanefuse_tile::isa::{Class, Opcode};
use smallvec::{SmallVec, smallvec};

use super::code::{Arg, File, Part};
use super::words::{Emitter, Word, Words, halves};

/// The operations that [`Emitter::apply`] takes.
pub(crate) struct Operations;

impl Native for Operations {
    fn has(&self, Query { op, operand, result, .. }: Query) -> bool {
        use Op::*;
        match op {
            Select | And | Or | Xor | Not | AndNot | BitSelect | Bitcast => true,
            TruncToInt | RoundToInt => true,
            Cast if result.is_integer() && !operand.is_float() => true,
            Gt | Ge if operand.is_float() => true,
            Add | Sub | Mul | Min | Max | Shl | Shr | Sar | MulLow32 if operand.is_integer() => {
                true
            }
            Eq | Ne | Lt | Le | Gt | Ge if operand.is_integer() => true,
            MulHigh | Popcount | LeadingZeros => operand.bytes() <= 4,
            _ => Opcode::computing(op, operand, result).is_some(),
        }
    }
}

/// How many words a lane takes.
pub(super) fn words_per_lane(ty: Type) -> usize {
    ty.bytes().div_ceil(4)
}

impl Emitter<'_> {
    /// An operation on operands of equally many lanes, the last of which has type `ty`.
    pub fn apply(&mut self, op: Op, ty: Type, result: Type, operands: &[&[Word]]) -> Words {
        let x = operands[0];
        match op {
            Op::Gt => self.apply(Op::Lt, ty, result, &[operands[1], x]),
            Op::Ge => self.apply(Op::Le, ty, result, &[operands[1], x]),
            Op::TruncToInt => self.apply(Op::Cast, ty, result, operands),
            Op::RoundToInt => {
                let whole = self.apply(Op::RoundEven, ty, ty, operands);
                self.apply(Op::Cast, ty, result, &[&whole])
            }
            Op::Bitcast if ty.is_signed() == result.is_signed() => x.into(),
            Op::Bitcast => x.iter().map(|&word| self.normalise(word, result)).collect(),
            Op::And => self.logic(Opcode::And, Opcode::AuxAnd, operands),
            Op::Or => self.logic(Opcode::Or, Opcode::AuxOr, operands),
            Op::Xor => self.logic(Opcode::Xor, Opcode::AuxXor, operands),
            Op::AndNot => self.logic(Opcode::AndNot, Opcode::AuxAndNot, operands),
            Op::Not => {
                let ones =
                    if ty == Type::Bool { Word::ONES } else { self.normalise(Word::ONES, ty) };
                self.apply(Op::Xor, ty, ty, &[x, &Words::from_elem(ones, x.len())])
            }
            Op::Select => {
                let mask: Words =
                    x.iter().flat_map(|&mask| vec![mask; words_per_lane(ty)]).collect();
                self.select(&mask, operands[1], operands[2])
            }
            Op::BitSelect => self.select(x, operands[1], operands[2]),
            Op::Cast if ty == Type::F16 => {
                let packed = self.pack(x, 2, false);
                let mut lanes = Words::new();
                for (word, chunk) in packed.into_iter().zip(x.chunks(2)) {
                    let file = if chunk.len() == 2 { File::Pair } else { File::Aux };
                    let source = self.in_aux(word);
                    let register = self.define(Opcode::F16ToF32, file, &[source]);
                    lanes.extend(self.words_of(register));
                }
                lanes
            }
            Op::Cast if result == Type::F16 => {
                let packed = self.in_pairs(Opcode::F32ToF16, x.len().div_ceil(2), |this, k| {
                    smallvec![this.in_vector(&x[2 * k..x.len().min(2 * k + 2)])]
                });
                halves(&packed, x.len())
            }
            _ if ty.is_float() || result.is_float() => {
                let opcode = Opcode::computing(op, ty, result).expect("legalised");
                self.float(opcode, words_per_lane(ty), operands)
            }
            _ => {
                let size = words_per_lane(ty);
                let lanes = x.chunks(size).zip(operands[operands.len() - 1].chunks(size));
                lanes.flat_map(|(a, b)| self.integer(op, ty, result, a, b)).collect()
            }
        }
    }

    /// One of the three `f16` instructions, on lanes that have not been widened.
    pub fn half_arithmetic(&mut self, opcode: Opcode, a: &[Word], b: &[Word]) -> Words {
        let packed = [self.pack(a, 2, false), self.pack(b, 2, false)];
        halves(&self.vector(opcode, &[&packed[0], &packed[1]]), a.len())
    }

    /// A scalar instruction `count` times, with neighbouring results side by side as vectors.
    pub fn in_pairs(
        &mut self,
        opcode: Opcode,
        count: usize,
        mut sources: impl FnMut(&mut Self, usize) -> SmallVec<[Arg; 4]>,
    ) -> Words {
        let mut result = Words::new();
        for first in (0..count).step_by(2) {
            let register = self.fresh(if first + 1 < count { File::Pair } else { File::Aux });
            let parts: &[Part] =
                if first + 1 < count { &[Part::Low, Part::High] } else { &[Part::Whole] };
            for (k, &part) in (first..).zip(parts) {
                let mut args = sources(self, k);
                args.insert(0, Arg::Virtual(register, part));
                self.emit(opcode, &args);
            }
            result.extend(self.words_of(register));
        }
        result
    }

    /// An aux instruction on lanes of `size` words.
    pub fn float(&mut self, opcode: Opcode, size: usize, operands: &[&[Word]]) -> Words {
        let lanes = operands[0].len() / size;
        let sources = |this: &mut Self, lane: usize| -> SmallVec<[Arg; 4]> {
            operands.iter().map(|words| this.in_vector(&words[lane * size..][..size])).collect()
        };
        match opcode.info().slots[0].class {
            Class::Vector => self.vector(opcode, operands),
            Class::Aux => self.in_pairs(opcode, lanes, sources),
            _ => (0..lanes)
                .flat_map(|lane| {
                    let sources = sources(self, lane);
                    let register = self.define(opcode, File::Pair, &sources);
                    self.words_of(register)
                })
                .collect(),
        }
    }

    /// Logic runs in the aux file when its operands are there, which is how floats reach it.
    fn belongs_in_aux(&self, operands: &[&[Word]]) -> bool {
        let mut words = operands.iter().copied().flatten();
        words.clone().any(|&word| self.is_in_aux(word)) && words.all(|&word| self.suits_aux(word))
    }

    fn logic(&mut self, main: Opcode, aux: Opcode, operands: &[&[Word]]) -> Words {
        if self.belongs_in_aux(operands) {
            return self.vector(aux, operands);
        }
        operands[0].iter().zip(operands[1]).map(|(&a, &b)| self.main(main, a, b)).collect()
    }

    fn select(&mut self, mask: &[Word], a: &[Word], b: &[Word]) -> Words {
        let is_zero = |words: &[Word]| words.iter().all(|&word| word == Word::ZERO);
        if is_zero(b) {
            self.logic(Opcode::And, Opcode::AuxAnd, &[mask, a])
        } else if is_zero(a) {
            self.logic(Opcode::AndNot, Opcode::AuxAndNot, &[b, mask])
        } else if self.belongs_in_aux(&[a, b]) || self.belongs_in_aux(&[mask, a, b]) {
            self.vector(Opcode::AuxSelect, &[mask, a, b])
        } else {
            (0..mask.len()).map(|k| self.main_on(Opcode::Select, &[mask[k], a[k], b[k]])).collect()
        }
    }

    /// Extends the low bits of a word as a value of `ty` is kept.
    pub fn normalise(&mut self, word: Word, ty: Type) -> Word {
        let spare = 32u32.saturating_sub(ty.bits());
        if ty.is_signed() {
            let raised = self.main(Opcode::Shl, word, spare);
            self.main(Opcode::Sar, raised, spare)
        } else {
            self.main(Opcode::And, word, u32::MAX >> spare)
        }
    }

    /// Converts one lane between integer types, or from a bool.
    pub fn convert_integer(&mut self, x: &[Word], from: Type, to: Type) -> Words {
        let low = if from == Type::Bool { self.main(Opcode::And, x[0], 1) } else { x[0] };
        let ((least, most), (min, max)) = (from.limits(), to.limits());
        match (x, words_per_lane(to)) {
            (_, 1) if min <= least && most <= max => smallvec![low],
            (_, 1) => smallvec![self.normalise(low, to)],
            (&[_, high], _) => smallvec![low, high],
            _ if from.is_signed() => smallvec![low, self.main(Opcode::Sar, low, 31)],
            _ => smallvec![low, Word::ZERO],
        }
    }

    fn integer(&mut self, op: Op, ty: Type, result: Type, a: &[Word], b: &[Word]) -> Words {
        match (op, a, b) {
            (Op::Cast, ..) => self.convert_integer(a, ty, result),
            (Op::Le, ..) => {
                let greater = self.integer(Op::Lt, ty, result, b, a)[0];
                smallvec![self.main(Opcode::Xor, greater, Word::ONES)]
            }
            (_, &[a0, a1], &[b0, b1]) => self.double_word(op, ty, [a0, a1], [b0, b1]),
            _ => smallvec![self.single_word(op, ty, a[0], b[0])],
        }
    }

    fn single_word(&mut self, op: Op, ty: Type, a: Word, b: Word) -> Word {
        let pick = |signed, unsigned| if ty.is_signed() { signed } else { unsigned };
        let (opcode, a) = match op {
            Op::Eq => return self.main(Opcode::Eq, a, b),
            Op::Ne => return self.main(Opcode::Ne, a, b),
            Op::Lt => return self.main(pick(Opcode::Lt, Opcode::LtU), a, b),
            Op::Min => return self.main(pick(Opcode::Min, Opcode::MinU), a, b),
            Op::Max => return self.main(pick(Opcode::Max, Opcode::MaxU), a, b),
            Op::Shr if !ty.is_signed() => return self.main(Opcode::Shr, a, b),
            Op::Sar if ty.is_signed() => return self.main(Opcode::Sar, a, b),
            Op::Popcount | Op::LeadingZeros => {
                let bits = self.normalise(a, ty.unsigned());
                if op == Op::Popcount {
                    return self.main_on(Opcode::Popcount, &[bits]);
                }
                let zeros = self.main_on(Opcode::LeadingZeros, &[bits]);
                return self.main(Opcode::Sub, zeros, 32 - ty.bits());
            }
            Op::MulHigh if ty.bits() < 32 => {
                let product = self.main(Opcode::Mul, a, b);
                return self.main(pick(Opcode::Sar, Opcode::Shr), product, ty.bits());
            }
            Op::MulHigh => (pick(Opcode::MulHigh, Opcode::MulHighU), a),
            Op::Add => (Opcode::Add, a),
            Op::Sub => (Opcode::Sub, a),
            Op::Mul => (Opcode::Mul, a),
            Op::Shl => (Opcode::Shl, a),
            Op::Shr => (Opcode::Shr, self.normalise(a, ty.unsigned())),
            Op::Sar => (Opcode::Sar, self.normalise(a, ty.signed())),
            _ => unreachable!("`{op}` on {ty} is legalised away"),
        };
        let word = self.main(opcode, a, b);
        self.normalise(word, ty)
    }

    fn double_word(&mut self, op: Op, ty: Type, a: [Word; 2], b: [Word; 2]) -> Words {
        use Opcode::*;
        let ([a0, a1], [b0, b1]) = (a, b);
        match op {
            // A comparison gives -1 for a carry or a borrow.
            Op::Add => {
                let (low, high) = (self.main(Add, a0, b0), self.main(Add, a1, b1));
                let carry = self.main(LtU, low, b0);
                smallvec![low, self.main(Sub, high, carry)]
            }
            Op::Sub => {
                let (borrow, high) = (self.main(LtU, a0, b0), self.main(Sub, a1, b1));
                smallvec![self.main(Sub, a0, b0), self.main(Add, high, borrow)]
            }
            Op::MulLow32 => smallvec![self.main(Mul, a0, b0), self.main(MulHighU, a0, b0)],
            Op::Mul => {
                let high = self.combine(Add, [(MulHighU, a0, b0), (Mul, a0, b1), (Mul, a1, b0)]);
                smallvec![self.main(Mul, a0, b0), high]
            }
            Op::Eq => smallvec![self.combine(And, [(Eq, a0, b0), (Eq, a1, b1)])],
            Op::Ne => smallvec![self.combine(Or, [(Ne, a0, b0), (Ne, a1, b1)])],
            Op::Lt => {
                let tie = self.combine(And, [(LtU, a0, b0), (Eq, a1, b1)]);
                let less = self.main(if ty.is_signed() { Lt } else { LtU }, a1, b1);
                smallvec![self.main(Or, less, tie)]
            }
            Op::Min | Op::Max => {
                let less = [self.double_word(Op::Lt, ty, a, b)[0]; 2];
                if op == Op::Min { self.select(&less, &a, &b) } else { self.select(&less, &b, &a) }
            }
            // A count of 32 or more, a negative one included, shifts a word out altogether.
            Op::Shl | Op::Shr | Op::Sar => {
                let huge = self.main(Ne, b1, 0);
                let count = self.main(Or, b0, huge);
                let count = self.main(MinU, count, 64);
                let (short, past) = (self.main(Sub, 32, count), self.main(Sub, count, 32));
                if op == Op::Shl {
                    let terms = [(Shl, a1, count), (Shr, a0, short), (Shl, a0, past)];
                    return smallvec![self.main(Shl, a0, count), self.combine(Or, terms)];
                }
                let (shift, far) = match op {
                    Op::Shr => (Shr, (Shr, a1, past)),
                    _ => (Sar, (And, self.main(Sar, a1, past), self.main(LtU, 32, count))),
                };
                let low = self.combine(Or, [(Shr, a0, count), (Shl, a1, short), far]);
                smallvec![low, self.main(shift, a1, count)]
            }
            _ => unreachable!("`{op}` on {ty} is legalised away"),
        }
    }

    /// Joins the results of several main instructions.
    fn combine<const N: usize>(&mut self, join: Opcode, terms: [(Opcode, Word, Word); N]) -> Word {
        let identity = if join == Opcode::And { Word::ONES } else { Word::ZERO };
        terms.into_iter().fold(identity, |total, (opcode, a, b)| {
            let term = self.main(opcode, a, b);
            self.main(join, total, term)
        })
    }
}
