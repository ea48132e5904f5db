//! Inputs worth trying: special values, every magnitude, and each function's hard places.

use std::f64::consts::{FRAC_PI_2, LN_2};

use lanefuse_ir::{Op, Scalar, Type};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

/// The operands of one call; a function of one operand ignores the second.
pub type Input = [f64; 2];

/// Each special or boundary value of `ty`, or each pair of them.
pub fn special(op: Op, ty: Type) -> Vec<Input> {
    let normal = 1 << ty.fraction_bits();
    let infinity = Scalar::from_float(ty, f64::INFINITY).bits();
    let edges = [0, 1, 2, normal - 1, normal, infinity - normal, infinity - 1, infinity];
    let whole = normal as f64;
    let landmarks = [0.5, 1.0, 2.0, 2.5, 3.0, 10.0, FRAC_PI_2, whole, 2.0 * whole, 1e22];
    // The nearest that an `f32` and an `f64` come to a multiple of pi/2.
    let resonant = [libm::scalbn(16367173.0, 72), libm::scalbn(6381956970095103.0, 797)];
    let sizes = (edges.into_iter().map(|bits| Scalar::from_bits(ty, bits).to_f64()))
        .chain(landmarks.into_iter().flat_map(|x| [-1, 0, 1].map(|steps| nudge(ty, x, steps))))
        .chain(resonant.into_iter().flat_map(|x| [x, 2.0 * x]).map(|x| nudge(ty, x, 0)));
    let values: Vec<f64> = sizes.flat_map(|x| [x, -x]).chain([f64::NAN]).collect();
    let seconds = if op.arity() == 2 { &values[..] } else { &[0.0] };
    values.iter().flat_map(|&x| seconds.iter().map(move |&y| [x, y])).collect()
}

/// `x` rounded to `ty`, then moved by some of that type's steps away from zero.
fn nudge(ty: Type, x: f64, steps: i64) -> f64 {
    Scalar::from_bits(ty, Scalar::from_float(ty, x).bits().wrapping_add_signed(steps)).to_f64()
}

/// A seeded source of inputs for one function and type.
pub struct Sampler {
    op: Op,
    ty: Type,
    random: Xoshiro256PlusPlus,
}

impl Sampler {
    /// The same seed gives the same inputs.
    pub fn new(op: Op, ty: Type, seed: u64) -> Sampler {
        Sampler { op, ty, random: Xoshiro256PlusPlus::seed_from_u64(seed) }
    }

    /// An input from anywhere, most often from where errors are largest.
    pub fn anywhere(&mut self) -> Input {
        let (x, other) = (self.number(), self.number());
        let y = match (self.op, self.random.random_range(0..4)) {
            // Powers from the whole range of results, where the logarithm's error is magnified.
            (Op::Pow, 1 | 2) => self.uniform(-1.0, 1.0) * self.log_range() / x.abs().ln(),
            (Op::Pow, 3) => self.uniform(-40.0, 40.0).round(),
            (_, 1) => x * self.uniform(-2.0, 2.0),
            (_, 2) => x * self.uniform(0.9, 1.1),
            _ => other,
        };
        let y = if self.op.arity() == 2 { y } else { 0.0 };
        [if self.op == Op::Pow && y.fract() != 0.0 { x.abs() } else { x }, nudge(self.ty, y, 0)]
    }

    /// An input close to another, at any scale of closeness.
    pub fn near(&mut self, input: Input) -> Input {
        let reach = self.uniform(-20.0, -5.0).exp2();
        input.map(|x| nudge(self.ty, x * self.uniform(1.0 - reach, 1.0 + reach), 0))
    }

    fn uniform(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.random.random::<f64>()
    }

    /// A little more than the logarithm of the type's least number.
    fn log_range(&self) -> f64 {
        f64::from(self.ty.exponent_bias() + self.ty.fraction_bits() as i32 + 4) * LN_2
    }

    fn number(&mut self) -> f64 {
        let digits = f64::from(self.ty.fraction_bits());
        let size = match self.random.random_range(0..10) {
            0 => Scalar::from_bits(self.ty, self.random.random()).to_f64(),
            1 => self.uniform(-digits - 4.0, digits + 4.0).exp2(),
            2 => 1.0 + self.uniform(-1.0, 1.0) * self.uniform(-digits, 0.0).exp2(),
            3 => self.uniform(0.0, digits).exp2().round() * FRAC_PI_2,
            4 => self.uniform(0.0, self.log_range() / LN_2),
            5 => self.uniform(0.0, 40.0),
            6 | 7 => self.uniform(0.0, 6.0),
            _ => self.uniform(0.0, 1.2),
        };
        let sign = if self.random.random() { 1.0 } else { -1.0 };
        nudge(self.ty, sign * size, self.random.random_range(-2..=2))
    }
}
