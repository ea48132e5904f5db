//! Random numbers as a pure function of seed, stream and position, from Philox4x32-10.
//!
//! Users keep the numbers that a seed gave, so nothing here may change a bit.

use super::sin_cos_turns;
use crate::graph::Distribution;
use crate::lanes::{Lanes, Val};
use crate::{Op, Type};

const MULTIPLIERS: [u64; 2] = [0xd251_1f53, 0xcd9e_8d57];
const KEY_STEPS: [u64; 2] = [0x9e37_79b9, 0xbb67_ae85];
const ROUNDS: u64 = 10;

/// The four words for a `u64` counter, as two `u64`s with the earlier word of each low.
///
/// Each word rides in the low half of a 64-bit lane, whose high half the multiplication ignores,
/// so a round is two products, two shifts and two three-way xors.
pub fn philox<L: Lanes>(seed: Val<L>, stream: u32, counter: Val<L>) -> [Val<L>; 2] {
    let mut x = [counter, counter >> 32, counter.splat(stream), counter.splat(0)];
    for round in 0..ROUNDS {
        let keys = [seed + round * KEY_STEPS[0], (seed >> 32) + round * KEY_STEPS[1]];
        let products = [x[0].mul_low32(MULTIPLIERS[0]), x[2].mul_low32(MULTIPLIERS[1])];
        let mix = |product: Val<L>, word, key| (product >> 32) ^ (key ^ word);
        x = [
            mix(products[1], x[1], keys[0]),
            products[1],
            mix(products[0], x[3], keys[1]),
            products[0],
        ];
    }
    [0, 2].map(|k| counter.splat(u32::MAX).bit_select(x[k], x[k + 1] << 32))
}

/// The bits that one element of type `ty` consumes: a `u32`, or a `u64` for an `f64`.
pub fn word_type(ty: Type) -> Type {
    ty.unsigned()
}

/// The top `bits` bits of a word as a float of its width in [0, 1).
pub fn uniform<L: Lanes>(word: Val<L>, bits: u8) -> Val<L> {
    fraction(word >> (word.ty().bits() - u32::from(bits)), bits.into())
}

/// `numerator / 2**bits`, for a numerator whose top bit is clear.
fn fraction<L: Lanes>(numerator: Val<L>, bits: i32) -> Val<L> {
    let float = if numerator.ty() == Type::U32 { Type::F32 } else { Type::F64 };
    numerator.bitcast(float.signed()).cast(float) * 0.5f64.powi(bits)
}

/// Two normal deviates from two words, by Box and Muller's transform.
pub fn normal_pair<L: Lanes>([first, second]: [Val<L>; 2]) -> [Val<L>; 2] {
    let (radius_bits, angle_bits) = if first.ty() == Type::U32 { (31, 24) } else { (53, 53) };
    // The odd numerator keeps the logarithm finite; 31 bits reach 6.5 standard deviations.
    let numerator = (first >> (first.ty().bits() as i32 - radius_bits)) | 1;
    let radius = (fraction(numerator, radius_bits).unary(Op::Log) * -2.0).sqrt();
    let (sin, cos) = sin_cos_turns(uniform(second, angle_bits));
    [radius * cos, radius * sin]
}

/// The element of type `ty` at a `u64` position, from a whole block of its own.
pub fn draw<L: Lanes>(
    distribution: Distribution,
    ty: Type,
    stream: u32,
    seed: Val<L>,
    position: Val<L>,
) -> Val<L> {
    let has_bit = |bit: u32| (position & bit).ne(0);
    let pair = if word_type(ty) == Type::U64 {
        philox(seed, stream, position >> 1)
    } else {
        let [low, high] = philox(seed, stream, position >> 2);
        let both = has_bit(2).select(high, low);
        [both, both >> 32].map(|word| word.cast(Type::U32))
    };
    let own = |[even, odd]: [Val<L>; 2]| has_bit(1).select(odd, even);
    match distribution {
        Distribution::Bits => own(pair),
        Distribution::Uniform { bits } => uniform(own(pair), bits),
        Distribution::Normal => own(normal_pair(pair)),
    }
}
