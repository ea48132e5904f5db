//! Values as 32-bit words, which move between the register files only when an instruction asks.

use lanefuse_tile::isa::{IMMEDIATES, Opcode, Operand};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::code::{Arg, File, Home, Item, Operation, Part, Register, Virtual};

/// 32 bits of a value. A narrower integer is extended by its own signedness, and a bool is all
/// ones or zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Word {
    Constant(u32),
    /// In memory that the launch fills, at an offset from a read-only register.
    Field(Operand, i32),
    Register(Virtual, Part),
    /// The low (0) or high (1) half of an aux word, zero-extended.
    Half(Virtual, Part, u8),
}

impl Word {
    pub const ZERO: Word = Word::Constant(0);
    pub const ONES: Word = Word::Constant(u32::MAX);
}

impl From<Virtual> for Word {
    fn from(register: Virtual) -> Word {
        Word::Register(register, Part::Whole)
    }
}

impl From<u32> for Word {
    fn from(value: u32) -> Word {
        Word::Constant(value)
    }
}

/// The words of each lane in turn, low word first. A uniform value has one lane.
pub(super) type Words = SmallVec<[Word; 4]>;

/// The constants that all vertices of a program share.
#[derive(Default)]
pub(super) struct Pool {
    pub data: Vec<u32>,
    addresses: FxHashMap<Vec<u32>, i32>,
}

impl Pool {
    /// The address of these words, which is aligned to 8 if there are several.
    pub fn address(&mut self, words: &[u32]) -> i32 {
        *self.addresses.entry(words.to_vec()).or_insert_with(|| {
            self.data.resize(self.data.len().next_multiple_of(words.len().min(2)), 0);
            self.data.extend(words);
            4 * (self.data.len() - words.len()) as i32
        })
    }
}

/// How many frame words take turns carrying values from main registers to aux ones.
const TRANSIT_WORDS: u32 = 4;

/// Code under construction.
pub(super) struct Emitter<'a> {
    pub pool: &'a mut Pool,
    pub registers: Vec<Register>,
    pub items: Vec<Item>,
    pub frame_bytes: u32,
    homed: FxHashMap<(Home, File), Virtual>,
    /// Recent copies of words in another file, which hold until their region ends.
    copies: Vec<([Word; 2], File, Virtual)>,
    transit: u32,
    transits: u32,
}

impl<'a> Emitter<'a> {
    /// Starts a vertex whose frame begins with `reserved` bytes of the caller's.
    pub fn new(pool: &'a mut Pool, reserved: u32) -> Emitter<'a> {
        Emitter {
            pool,
            registers: Vec::new(),
            items: Vec::new(),
            frame_bytes: reserved + 4 * TRANSIT_WORDS,
            homed: FxHashMap::default(),
            copies: Vec::new(),
            transit: reserved,
            transits: 0,
        }
    }

    pub fn fresh(&mut self, file: File) -> Virtual {
        self.registers.push(Register { file, home: None });
        Virtual(self.registers.len() as u32 - 1)
    }

    pub fn emit(&mut self, opcode: Opcode, args: &[Arg]) {
        self.items.push(Item::Operation(Operation { opcode, args: args.into(), buffer: None }));
    }

    /// An instruction that writes a new register.
    pub fn define(&mut self, opcode: Opcode, file: File, sources: &[Arg]) -> Virtual {
        let result = self.fresh(file);
        let args: SmallVec<[Arg; 4]> = [result.into()].iter().chain(sources).copied().collect();
        self.emit(opcode, &args);
        result
    }

    /// Starts a region, returning what [`close`](Self::close) needs.
    pub fn open(&mut self) -> (Vec<Item>, usize) {
        (std::mem::take(&mut self.items), self.copies.len())
    }

    /// Ends a region, returning its code.
    pub fn close(&mut self, (outer, copies): (Vec<Item>, usize)) -> Vec<Item> {
        self.copies.truncate(copies);
        std::mem::replace(&mut self.items, outer)
    }

    fn homed(&mut self, home: Home, file: File) -> Virtual {
        *self.homed.entry((home, file)).or_insert_with(|| {
            self.registers.push(Register { file, home: Some(home) });
            Virtual(self.registers.len() as u32 - 1)
        })
    }

    fn pooled(&mut self, words: &[u32], file: File) -> Virtual {
        let address = self.pool.address(words);
        self.homed(Home::Memory(Operand::MAIN_ZERO, address), file)
    }

    fn copy(&mut self, words: [Word; 2], file: File, make: impl FnOnce(&mut Self, Virtual)) -> Arg {
        // An older copy has probably been spilled, and is then no better than a new one.
        let mut recent = self.copies.iter().rev().take(64);
        if let Some(&(.., copy)) = recent.find(|known| (known.0, known.1) == (words, file)) {
            return copy.into();
        }
        let copy = self.fresh(file);
        make(self, copy);
        self.copies.push((words, file, copy));
        copy.into()
    }

    /// Whether the word is in a register of the aux file.
    pub fn is_in_aux(&self, word: Word) -> bool {
        matches!(word, Word::Register(x, _) if self.registers[x.index()].file != File::Main)
    }

    /// Whether the word reaches the aux file without a detour through memory.
    pub fn suits_aux(&self, word: Word) -> bool {
        self.is_in_aux(word) || matches!(word, Word::Constant(_) | Word::Field(..))
    }

    /// The word in a main register.
    pub fn in_main(&mut self, word: Word) -> Arg {
        match word {
            Word::ZERO => Arg::Fixed(Operand::MAIN_ZERO),
            Word::Constant(bits) if IMMEDIATES.contains(&(bits as i32)) => {
                self.homed(Home::Immediate(bits as i32), File::Main).into()
            }
            Word::Constant(bits) => self.pooled(&[bits], File::Main).into(),
            Word::Field(base, offset) => self.homed(Home::Memory(base, offset), File::Main).into(),
            Word::Register(register, _) if !self.is_in_aux(word) => register.into(),
            Word::Register(register, part) => self.copy([word; 2], File::Main, |this, copy| {
                this.emit(Opcode::Atom, &[copy.into(), Arg::Virtual(register, part)]);
            }),
            Word::Half(register, part, half) => {
                let (opcode, by) =
                    if half == 0 { (Opcode::And, 0xffff) } else { (Opcode::Shr, 16) };
                let half = self.main(opcode, Word::Register(register, part), by);
                self.in_main(half)
            }
        }
    }

    fn in_main_or_immediate(&mut self, word: Word) -> Arg {
        match word {
            Word::Constant(bits) if IMMEDIATES.contains(&(bits as i32)) => (bits as i32).into(),
            _ => self.in_main(word),
        }
    }

    /// The word in an aux register.
    pub fn in_aux(&mut self, word: Word) -> Arg {
        match word {
            Word::ZERO => Arg::Fixed(Operand::AUX_ZERO),
            Word::Constant(bits) => self.pooled(&[bits], File::Aux).into(),
            Word::Field(base, offset) => self.homed(Home::Memory(base, offset), File::Aux).into(),
            Word::Register(register, part) if self.is_in_aux(word) => Arg::Virtual(register, part),
            _ => self.copy([word; 2], File::Aux, |this, copy| this.set_aux(copy.into(), word)),
        }
    }

    /// The word in whichever file it is.
    pub fn anywhere(&mut self, word: Word) -> Arg {
        if self.is_in_aux(word) { self.in_aux(word) } else { self.in_main(word) }
    }

    fn set_aux(&mut self, to: Arg, word: Word) {
        if self.suits_aux(word) {
            let from = self.in_aux(word);
            return self.emit(Opcode::AuxMov, &[to, from]);
        }
        let from = self.in_main(word);
        let offset = (self.transit + 4 * (self.transits % TRANSIT_WORDS)) as i32;
        self.transits += 1;
        self.emit(Opcode::Store32, &[from, Arg::Fixed(Operand::WORKER), offset.into()]);
        self.emit(Opcode::Load32, &[to, Arg::Fixed(Operand::WORKER), offset.into()]);
    }

    /// One or two words as an operand of a vector instruction. Equal words are broadcast.
    pub fn in_vector(&mut self, words: &[Word]) -> Arg {
        match [words[0], words[words.len() - 1]] {
            [low, high] if low == high => self.in_aux(low),
            [Word::Register(low, Part::Low), Word::Register(high, Part::High)] if low == high => {
                low.into()
            }
            [Word::Constant(low), Word::Constant(high)] => {
                self.pooled(&[low, high], File::Pair).into()
            }
            [Word::Field(base, low), Word::Field(_, high)] if low % 8 == 0 && high == low + 4 => {
                self.homed(Home::Memory(base, low), File::Pair).into()
            }
            [low, high] => self.copy([low, high], File::Pair, |this, copy| {
                this.set_aux(Arg::Virtual(copy, Part::Low), low);
                this.set_aux(Arg::Virtual(copy, Part::High), high);
            }),
        }
    }

    /// The words that a register holds.
    pub fn words_of(&self, register: Virtual) -> Words {
        let parts: &[Part] = match self.registers[register.index()].file {
            File::Pair => &[Part::Low, Part::High],
            File::Main | File::Aux => &[Part::Whole],
        };
        parts.iter().map(|&part| Word::Register(register, part)).collect()
    }

    /// Overwrites a register with its one or two words.
    pub fn assign(&mut self, register: Virtual, words: &[Word]) {
        let (opcode, from) = match self.registers[register.index()].file {
            _ if self.words_of(register)[..] == *words => return,
            File::Main => (Opcode::Mov, self.in_main_or_immediate(words[0])),
            File::Aux | File::Pair => (Opcode::AuxMov, self.in_vector(words)),
        };
        self.emit(opcode, &[register.into(), from]);
    }

    /// A new main register that starts as `word`, and may be overwritten.
    pub fn variable(&mut self, word: Word) -> Virtual {
        let register = self.fresh(File::Main);
        self.assign(register, &[word]);
        register
    }

    /// Replaces a main register with the result of an instruction on it.
    pub fn update(&mut self, register: Virtual, opcode: Opcode, by: impl Into<Word>) {
        let by = self.in_main_or_immediate(by.into());
        self.emit(opcode, &[register.into(), register.into(), by]);
    }

    /// A main instruction of two operands, folded.
    pub fn main(&mut self, opcode: Opcode, a: impl Into<Word>, b: impl Into<Word>) -> Word {
        use Opcode::*;
        let (a, b) = (a.into(), b.into());
        match (opcode, a, b) {
            (_, Word::Constant(a), Word::Constant(b)) => {
                Word::Constant(opcode.evaluate([a.into(), b.into(), 0], false) as u32)
            }
            (Add | Mul | MulHigh | MulHighU | And | Or | Xor | Eq | Ne, Word::Constant(_), _) => {
                self.main(opcode, b, a)
            }
            (Add | Sub | Or | Xor | AndNot | Shl | Shr | Sar, _, Word::ZERO)
            | (And, _, Word::ONES)
            | (Mul, _, Word::Constant(1)) => a,
            (Mul | MulHigh | MulHighU | And | LtU, _, Word::ZERO)
            | (Shl | Shr | Sar | AndNot, Word::ZERO, _)
            | (Shl | Shr, _, Word::Constant(32..)) => Word::ZERO,
            _ => {
                let sources = [self.in_main(a), self.in_main_or_immediate(b)];
                self.define(opcode, File::Main, &sources).into()
            }
        }
    }

    /// A main instruction whose operands are all registers.
    pub fn main_on(&mut self, opcode: Opcode, operands: &[Word]) -> Word {
        let sources: SmallVec<[Arg; 3]> = operands.iter().map(|&x| self.in_main(x)).collect();
        self.define(opcode, File::Main, &sources).into()
    }

    /// A vector instruction on each two words of equally long operands.
    pub fn vector(&mut self, opcode: Opcode, operands: &[&[Word]]) -> Words {
        let mut result = Words::new();
        for first in (0..operands[0].len()).step_by(2) {
            let chunk = first..operands[0].len().min(first + 2);
            let sources: SmallVec<[Arg; 3]> =
                operands.iter().map(|words| self.in_vector(&words[chunk.clone()])).collect();
            let file = if chunk.len() == 2 { File::Pair } else { File::Aux };
            let register = self.define(opcode, file, &sources);
            result.extend(self.words_of(register));
        }
        result
    }

    /// Lanes of `bytes` each, side by side in as few words as hold them.
    pub fn pack(&mut self, lanes: &[Word], bytes: usize, signed: bool) -> Words {
        let bits = 8 * bytes as u32;
        let pack = |lanes: &[Word]| match *lanes {
            [Word::Half(register, part, 0)] => Word::Register(register, part),
            [Word::Half(register, part, 0), high] if high == Word::Half(register, part, 1) => {
                Word::Register(register, part)
            }
            _ => (0..).zip(lanes).fold(Word::ZERO, |word, (k, &lane)| {
                let spills = signed && (k + 1) * bits < 32;
                let lane =
                    if spills { self.main(Opcode::And, lane, (1 << bits) - 1) } else { lane };
                let lane = self.main(Opcode::Shl, lane, k * bits);
                self.main(Opcode::Or, word, lane)
            }),
        };
        lanes.chunks(4 / bytes).map(pack).collect()
    }
}

/// The first `lanes` halves of aux words.
pub(super) fn halves(words: &[Word], lanes: usize) -> Words {
    let half = |lane: usize| match words[lane / 2] {
        Word::Register(register, part) => Word::Half(register, part, lane as u8 % 2),
        _ => unreachable!("instructions write registers"),
    };
    (0..lanes).map(half).collect()
}
