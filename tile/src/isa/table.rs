//! Every instruction, declared once: its name, operands, cost and meaning.

use half::f16;
use lanefuse_ir::{Fused, Op, Scalar, Type};

use super::{Class, Slot};

/// The part of a worker that runs an instruction. Only `Aux` runs beside the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Integer arithmetic.
    Main,
    /// Loads and stores.
    Memory,
    /// Branches, loops and the exit.
    Control,
    /// Floating point, and logic on 64 bits.
    Aux,
}

/// What the table says of an [`Opcode`].
#[derive(Debug)]
pub struct Info {
    /// Its name in the text form.
    pub name: &'static str,
    /// Where it runs.
    pub unit: Unit,
    /// Its operands.
    pub slots: &'static [Slot],
    /// The worker cycles that it takes on the preset machines.
    pub cycles: u8,
    /// The operation whose bits it gives on each lane, with the operand's and the result's type.
    pub computes: Option<(Op, Type, Type)>,
}

const fn read(class: Class) -> Slot {
    Slot { class, reads: true, writes: false }
}

const fn write(class: Class) -> Slot {
    Slot { class, reads: false, writes: true }
}

const MAIN: Slot = read(Class::Main);
const STEPPED: Slot = Slot { class: Class::Main, reads: true, writes: true };
const NUMBER: Slot = read(Class::Immediate);
const LABEL: Slot = read(Class::Label);
const VECTOR: Slot = read(Class::Vector);
const AUX: Slot = read(Class::Aux);
const TO_MAIN: Slot = write(Class::Main);
const TO_AUX: Slot = write(Class::Aux);
const TO_PAIR: Slot = write(Class::Pair);
const TO_VECTOR: Slot = write(Class::Vector);

const MAIN_1: &[Slot] = &[TO_MAIN, MAIN];
const MAIN_2: &[Slot] = &[TO_MAIN, MAIN, read(Class::MainOrImmediate)];
const VECTOR_2: &[Slot] = &[TO_VECTOR, VECTOR, VECTOR];
const VECTOR_3: &[Slot] = &[TO_VECTOR, VECTOR, VECTOR, VECTOR];
const SCALAR_1: &[Slot] = &[TO_AUX, AUX];
const DOUBLE_1: &[Slot] = &[TO_PAIR, VECTOR];
const DOUBLE_2: &[Slot] = &[TO_PAIR, VECTOR, VECTOR];
const DOUBLE_3: &[Slot] = &[TO_PAIR, VECTOR, VECTOR, VECTOR];
const DOUBLE_TEST: &[Slot] = &[TO_AUX, VECTOR, VECTOR];
const WIDEN: &[Slot] = &[TO_PAIR, AUX];
const NARROW: &[Slot] = &[TO_AUX, VECTOR];
const LOAD_SMALL: &[Slot] = &[TO_MAIN, MAIN, NUMBER];
const LOAD_SMALL_STEP: &[Slot] = &[TO_MAIN, STEPPED, NUMBER];

macro_rules! instructions {
    (
        |$a:ident, $b:ident, $c:ident, $clip:ident|
        $($unit:ident {$(
            $(#[doc = $doc:literal])?
            $variant:ident $name:literal $slots:expr, $cycles:literal
                $(, $op:ident($from:ident -> $to:ident))? $(=> $meaning:expr)?;
        )*})*
    ) => {
        /// What an instruction does. The destination comes first.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Opcode {$($(
            #[doc = concat!("`", $name, "`:")]
            $(#[doc = $doc])?
            $(#[doc = concat!("[`Op::", stringify!($op), "`] on `", stringify!($from), "`.")])?
            $variant,
        )*)*}

        impl Opcode {
            /// Every opcode, in the order of their numbers.
            pub const ALL: &'static [Opcode] = &[$($(Opcode::$variant,)*)*];

            /// The opcode's row of the table.
            #[inline]
            pub fn info(self) -> &'static Info {
                match self {$($(
                    Opcode::$variant => &const { Info {
                        name: $name,
                        unit: Unit::$unit,
                        slots: $slots,
                        cycles: $cycles,
                        computes: instructions!(@computes $($op $from $to)?),
                    } },
                )*)*}
            }

            /// What an instruction of the `Main` or `Aux` unit writes, given what it reads.
            #[inline(always)]
            pub fn evaluate(self, [$a, $b, $c]: [u64; 3], $clip: bool) -> u64 {
                match self {$($(
                    Opcode::$variant => instructions!(@meaning self [$a, $b, $c] $($meaning)?),
                )*)*}
            }
        }
    };
    (@computes) => { None };
    (@computes $op:ident $from:ident $to:ident) => { Some((Op::$op, Type::$from, Type::$to)) };
    (@meaning $opcode:ident $operands:tt) => { shared_routine($opcode, $operands) };
    (@meaning $opcode:ident $operands:tt $meaning:expr) => { $meaning };
}

instructions! {
    |a, b, c, clip|
    Main {
        /// does nothing.
        Nop "nop" &[], 1 => 0;
        /// copies a main register or a number.
        Mov "mov" &[TO_MAIN, read(Class::MainOrImmediate)], 1 => a;
        /// copies an aux register to a main one. The other way goes through memory.
        Atom "atom" &[TO_MAIN, AUX], 1 => a;
        /// the wrapping sum.
        Add "add" MAIN_2, 1 => a.wrapping_add(b);
        /// the wrapping difference.
        Sub "sub" MAIN_2, 1 => a.wrapping_sub(b);
        /// the low word of the product.
        Mul "mul" MAIN_2, 1 => a.wrapping_mul(b);
        /// the high word of the signed product.
        MulHigh "mulh" MAIN_2, 1 => (i64::from(a as i32) * i64::from(b as i32)) as u64 >> 32;
        /// the high word of the unsigned product.
        MulHighU "mulhu" MAIN_2, 1 => (low(a) * low(b)) >> 32;
        /// `a & b`.
        And "and" MAIN_2, 1 => a & b;
        /// `a & !b`.
        AndNot "andc" MAIN_2, 1 => a & !b;
        /// `a | b`.
        Or "or" MAIN_2, 1 => a | b;
        /// `a ^ b`.
        Xor "xor" MAIN_2, 1 => a ^ b;
        /// the bits of `b` where `a` is set, else those of `c`.
        Select "sel" &[TO_MAIN, MAIN, MAIN, MAIN], 1 => a & b | !a & c;
        /// shifts left; an unsigned count of 32 or more gives 0.
        Shl "shl" MAIN_2, 1 => a << low(b).min(32);
        /// shifts right, filling with zeros.
        Shr "shr" MAIN_2, 1 => low(a) >> low(b).min(32);
        /// shifts right, filling with the top bit.
        Sar "shrs" MAIN_2, 1 => (a as i32 >> low(b).min(31)) as u64;
        /// the signed minimum.
        Min "min" MAIN_2, 1 => (a as i32).min(b as i32) as u64;
        /// the signed maximum.
        Max "max" MAIN_2, 1 => (a as i32).max(b as i32) as u64;
        /// the unsigned minimum.
        MinU "minu" MAIN_2, 1 => low(a).min(low(b));
        /// the unsigned maximum.
        MaxU "maxu" MAIN_2, 1 => low(a).max(low(b));
        /// all ones if `a == b`, else 0.
        Eq "cmpeq" MAIN_2, 1 => mask(low(a) == low(b));
        /// all ones if `a != b`.
        Ne "cmpne" MAIN_2, 1 => mask(low(a) != low(b));
        /// all ones if `a < b`, signed.
        Lt "cmplt" MAIN_2, 1 => mask((a as i32) < b as i32);
        /// all ones if `a < b`, unsigned.
        LtU "cmpltu" MAIN_2, 1 => mask(low(a) < low(b));
        /// counts the set bits.
        Popcount "popc" MAIN_1, 1 => (a as u32).count_ones().into();
        /// counts the leading zeros.
        LeadingZeros "clz" MAIN_1, 1 => (a as u32).leading_zeros().into();
    }
    Memory {
        /// loads an unsigned byte from a register plus a number.
        LoadU8 "ldz8" LOAD_SMALL, 1;
        /// loads a signed byte.
        LoadI8 "lds8" LOAD_SMALL, 1;
        /// loads 16 unsigned bits.
        LoadU16 "ldz16" LOAD_SMALL, 1;
        /// loads 16 signed bits.
        LoadI16 "lds16" LOAD_SMALL, 1;
        /// loads a word.
        Load32 "ld32" &[write(Class::Word), MAIN, NUMBER], 1;
        /// loads two words.
        Load64 "ld64" &[TO_PAIR, MAIN, NUMBER], 1;
        /// stores a word.
        Store32 "st32" &[read(Class::Word), MAIN, NUMBER], 1;
        /// stores two words.
        Store64 "st64" &[VECTOR, MAIN, NUMBER], 1;
        /// as `ldz8` from the register itself, to which the number is then added.
        LoadU8Step "ldz8step" LOAD_SMALL_STEP, 1;
        /// as `lds8`, stepping.
        LoadI8Step "lds8step" LOAD_SMALL_STEP, 1;
        /// as `ldz16`, stepping.
        LoadU16Step "ldz16step" LOAD_SMALL_STEP, 1;
        /// as `lds16`, stepping.
        LoadI16Step "lds16step" LOAD_SMALL_STEP, 1;
        /// as `ld32`, stepping.
        Load32Step "ld32step" &[write(Class::Word), STEPPED, NUMBER], 1;
        /// as `ld64`, stepping.
        Load64Step "ld64step" &[TO_PAIR, STEPPED, NUMBER], 1;
        /// as `st32`, stepping.
        Store32Step "st32step" &[read(Class::Word), STEPPED, NUMBER], 1;
        /// as `st64`, stepping.
        Store64Step "st64step" &[VECTOR, STEPPED, NUMBER], 1;
        /// two 64-bit loads from different banks, each stepping by 8.
        Load2 "ld2x64pace" &[TO_PAIR, STEPPED, TO_PAIR, STEPPED], 1;
        /// a 64-bit load and a store in different banks, each stepping by 8.
        LoadStore "ldst64pace" &[TO_PAIR, STEPPED, VECTOR, STEPPED], 1;
        /// two 64-bit loads and a store in three banks, each stepping by 8.
        Load2Store "ld2xst64pace" &[TO_PAIR, STEPPED, TO_PAIR, STEPPED, VECTOR, STEPPED], 1;
    }
    Control {
        /// goes to the label.
        Branch "br" &[LABEL], 1;
        /// branches if the register is 0.
        BranchZero "brz" &[MAIN, LABEL], 1;
        /// branches unless the register is 0.
        BranchNonZero "brnz" &[MAIN, LABEL], 1;
        /// branches if the register is negative.
        BranchNegative "brneg" &[MAIN, LABEL], 1;
        /// unless the register is 0, takes 1 from it and branches.
        BranchDecrement "brnzdec" &[STEPPED, LABEL], 1;
        /// runs the bundles before the label as often as the register says, at no further cost.
        Repeat "rpt" &[MAIN, LABEL], 1;
        /// ends the worker.
        Exit "exit" &[], 1;
    }
    Aux {
        /// does nothing.
        AuxNop "fnop" &[], 1 => 0;
        /// copies a register or a pair.
        AuxMov "vmov" &[TO_VECTOR, VECTOR], 1 => a;
        /// `a & b`.
        AuxAnd "vand" VECTOR_2, 1 => a & b;
        /// `a & !b`.
        AuxAndNot "vandc" VECTOR_2, 1 => a & !b;
        /// `a | b`.
        AuxOr "vor" VECTOR_2, 1 => a | b;
        /// `a ^ b`.
        AuxXor "vxor" VECTOR_2, 1 => a ^ b;
        /// the bits of `b` where `a` is set, else those of `c`.
        AuxSelect "vsel" VECTOR_3, 1 => a & b | !a & c;

        F32Add "f32add" VECTOR_2, 1, Add(F32 -> F32) => singles([a, b], |[a, b]| a + b);
        F32Sub "f32sub" VECTOR_2, 1, Sub(F32 -> F32) => singles([a, b], |[a, b]| a - b);
        F32Mul "f32mul" VECTOR_2, 1, Mul(F32 -> F32) => singles([a, b], |[a, b]| a * b);
        F32Fma "f32fma" VECTOR_3, 1, Fma(F32 -> F32) => singles([a, b, c], |[a, b, c]| a.fma(b, c));
        F32Fms "f32fms" VECTOR_3, 1, Fms(F32 -> F32) => singles([a, b, c], |[a, b, c]| a.fma(b, -c));
        F32Fnma "f32fnma" VECTOR_3, 1, Fnma(F32 -> F32) => singles([a, b, c], |[a, b, c]| (-a).fma(b, c));
        F32Min "f32min" VECTOR_2, 1, Min(F32 -> F32) => singles([a, b], |[a, b]| if b < a || b.is_nan() { b } else { a });
        F32Max "f32max" VECTOR_2, 1, Max(F32 -> F32) => singles([a, b], |[a, b]| if b > a || b.is_nan() { b } else { a });
        F32Lesser "f32lesser" VECTOR_2, 1, Lesser(F32 -> F32) => singles([a, b], |[a, b]| if a < b { a } else { b });
        F32Greater "f32greater" VECTOR_2, 1, Greater(F32 -> F32) => singles([a, b], |[a, b]| if a > b { a } else { b });
        F32Eq "f32cmpeq" VECTOR_2, 1, Eq(F32 -> Bool) => tests([a, b], |a, b| a == b);
        F32Ne "f32cmpne" VECTOR_2, 1, Ne(F32 -> Bool) => tests([a, b], |a, b| a != b);
        F32Lt "f32cmplt" VECTOR_2, 1, Lt(F32 -> Bool) => tests([a, b], |a, b| a < b);
        F32Le "f32cmple" VECTOR_2, 1, Le(F32 -> Bool) => tests([a, b], |a, b| a <= b);

        F16Add "f16add" VECTOR_2, 1, Add(F16 -> F16) => halves([a, b], clip, |a, b| a + b);
        F16Sub "f16sub" VECTOR_2, 1, Sub(F16 -> F16) => halves([a, b], clip, |a, b| a - b);
        F16Mul "f16mul" VECTOR_2, 1, Mul(F16 -> F16) => halves([a, b], clip, |a, b| a * b);
        /// the two lanes of a word, by
        F16ToF32 "f16tof32" &[TO_VECTOR, AUX], 1, Cast(F16 -> F32) => join(|lane| widen(a >> (16 * lane)).to_bits());
        /// two lanes into a word, by
        F32ToF16 "f32tof16" NARROW, 1, Cast(F32 -> F16) => narrow(single(a), clip) | narrow(single(a >> 32), clip) << 16;

        F32Div "f32div" &[TO_AUX, AUX, AUX], 3, Div(F32 -> F32) => (single(a) / single(b)).to_bits().into();
        F32Sqrt "f32sqrt" SCALAR_1, 5, Sqrt(F32 -> F32) => single(a).sqrt().to_bits().into();
        F32Rsqrt "f32rsqrt" SCALAR_1, 4, Rsqrt(F32 -> F32);
        F32Exp "f32exp" SCALAR_1, 3, Exp(F32 -> F32);
        F32Exp2 "f32exp2" SCALAR_1, 3, Exp2(F32 -> F32);
        F32Log "f32ln" SCALAR_1, 6, Log(F32 -> F32);
        F32Log2 "f32log2" SCALAR_1, 6, Log2(F32 -> F32);
        F32Tanh "f32tanh" SCALAR_1, 6, Tanh(F32 -> F32);
        F32Sigmoid "f32sigm" SCALAR_1, 6, Sigmoid(F32 -> F32);
        F32Floor "f32floor" SCALAR_1, 1, Floor(F32 -> F32);
        F32Ceil "f32ceil" SCALAR_1, 1, Ceil(F32 -> F32);
        F32Trunc "f32trunc" SCALAR_1, 1, Trunc(F32 -> F32);
        F32Round "f32round" SCALAR_1, 1, RoundEven(F32 -> F32);
        F32ToI32 "f32toi32" SCALAR_1, 1, Cast(F32 -> I32) => single(a) as i32 as u64;
        F32ToU32 "f32tou32" SCALAR_1, 1, Cast(F32 -> U32) => (single(a) as u32).into();
        I32ToF32 "i32tof32" SCALAR_1, 1, Cast(I32 -> F32) => (a as i32 as f32).to_bits().into();
        U32ToF32 "u32tof32" SCALAR_1, 1, Cast(U32 -> F32) => (a as u32 as f32).to_bits().into();

        F64Add "f64add" DOUBLE_2, 8, Add(F64 -> F64) => (double(a) + double(b)).to_bits();
        F64Sub "f64sub" DOUBLE_2, 8, Sub(F64 -> F64) => (double(a) - double(b)).to_bits();
        F64Mul "f64mul" DOUBLE_2, 12, Mul(F64 -> F64) => (double(a) * double(b)).to_bits();
        F64Fma "f64fma" DOUBLE_3, 16, Fma(F64 -> F64) => double(a).fma(double(b), double(c)).to_bits();
        F64Fms "f64fms" DOUBLE_3, 16, Fms(F64 -> F64);
        F64Fnma "f64fnma" DOUBLE_3, 16, Fnma(F64 -> F64);
        F64Div "f64div" DOUBLE_2, 40, Div(F64 -> F64);
        F64Sqrt "f64sqrt" DOUBLE_1, 40, Sqrt(F64 -> F64);
        F64Floor "f64floor" DOUBLE_1, 4, Floor(F64 -> F64);
        F64Ceil "f64ceil" DOUBLE_1, 4, Ceil(F64 -> F64);
        F64Trunc "f64trunc" DOUBLE_1, 4, Trunc(F64 -> F64);
        F64Round "f64round" DOUBLE_1, 4, RoundEven(F64 -> F64);
        F64Eq "f64cmpeq" DOUBLE_TEST, 2, Eq(F64 -> Bool);
        F64Ne "f64cmpne" DOUBLE_TEST, 2, Ne(F64 -> Bool);
        F64Lt "f64cmplt" DOUBLE_TEST, 2, Lt(F64 -> Bool);
        F64Le "f64cmple" DOUBLE_TEST, 2, Le(F64 -> Bool);
        F32ToF64 "f32tof64" WIDEN, 4, Cast(F32 -> F64);
        I32ToF64 "i32tof64" WIDEN, 4, Cast(I32 -> F64);
        U32ToF64 "u32tof64" WIDEN, 4, Cast(U32 -> F64);
        I64ToF64 "i64tof64" DOUBLE_1, 8, Cast(I64 -> F64);
        U64ToF64 "u64tof64" DOUBLE_1, 8, Cast(U64 -> F64);
        F64ToF32 "f64tof32" NARROW, 4, Cast(F64 -> F32);
        F64ToI32 "f64toi32" NARROW, 4, Cast(F64 -> I32);
        F64ToU32 "f64tou32" NARROW, 4, Cast(F64 -> U32);
        F64ToI64 "f64toi64" DOUBLE_1, 8, Cast(F64 -> I64);
        F64ToU64 "f64tou64" DOUBLE_1, 8, Cast(F64 -> U64);
    }
}

impl Opcode {
    /// The instruction that gives the bits of `op`, if there is one. A true result is all ones.
    pub fn computing(op: Op, operand: Type, result: Type) -> Option<Opcode> {
        let wanted = Some((op, operand, result));
        Opcode::ALL.iter().copied().find(|opcode| opcode.info().computes == wanted)
    }
}

/// An instruction with no formula of its own takes the one that every other target compiles.
#[inline(never)]
fn shared_routine(opcode: Opcode, operands: [u64; 3]) -> u64 {
    let (op, from, to) = opcode.info().computes.expect("only arithmetic is evaluated");
    let operands = operands.map(|bits| Scalar::from_bits(from, bits));
    let bits = op.evaluate(to, &operands[..op.arity()]).bits();
    if to == Type::Bool { mask(bits != 0) } else { bits }
}

#[inline(always)]
fn low(bits: u64) -> u64 {
    bits & 0xffff_ffff
}

#[inline(always)]
fn mask(holds: bool) -> u64 {
    u64::from(holds).wrapping_neg()
}

#[inline(always)]
fn single(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

#[inline(always)]
fn double(bits: u64) -> f64 {
    f64::from_bits(bits)
}

#[inline(always)]
fn join(word: impl Fn(u32) -> u32) -> u64 {
    u64::from(word(0)) | u64::from(word(1)) << 32
}

#[inline(always)]
fn singles<const N: usize>(operands: [u64; N], f: impl Fn([f32; N]) -> f32) -> u64 {
    join(|lane| f(std::array::from_fn(|k| single(operands[k] >> (32 * lane)))).to_bits())
}

#[inline(always)]
fn tests([a, b]: [u64; 2], f: impl Fn(f32, f32) -> bool) -> u64 {
    join(|lane| mask(f(single(a >> (32 * lane)), single(b >> (32 * lane)))) as u32)
}

fn widen(bits: u64) -> f32 {
    f16::from_bits(bits as u16).to_f32()
}

fn narrow(x: f32, clip: bool) -> u64 {
    let largest = f16::MAX.to_f32();
    let x = if clip && x.is_finite() { x.clamp(-largest, largest) } else { x };
    f16::from_f32(x).to_bits().into()
}

/// `f32` has more than twice the digits of `f16`, so going through it rounds as if once.
fn halves([a, b]: [u64; 2], clip: bool, f: impl Fn(f32, f32) -> f32) -> u64 {
    let lane = |shift: u32| narrow(f(widen(a >> shift), widen(b >> shift)), clip) << shift;
    lane(0) | lane(16) | lane(32) | lane(48)
}
