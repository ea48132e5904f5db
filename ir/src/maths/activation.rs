//! The activations of neural networks. Each keeps its relative accuracy far into its tail.

use std::f64::consts::{FRAC_2_SQRT_PI, LOG2_E, SQRT_2};

use super::coefficients::{EXP, LN_2, NORMAL_TAIL, SIGMOID_STEP};
use super::exp::{EXP_LIMIT, Unscaled, exp, step_bits};
use super::float::{Number, power_of_two, rounder};
use super::log::log1p_of_fraction;
use crate::Type;
use crate::lanes::{Lanes, Val};

/// Beyond this, the sigmoid is 1.
const SATURATION: Number = Number(20.0, 40.0);

/// The numerator and denominator of `sigmoid(x)`.
///
/// With `x = (k + f) log(2) - r` for a whole `k`, they are `2^k` and `2^k + 2^-f e^r`. Both are
/// raised by the table's power of two, which keeps them normal until the quotient is zero.
fn logistic<L: Lanes>(x: Val<L>) -> (Val<L>, Val<L>) {
    let (ty, bits) = (x.ty(), step_bits(x));
    let x = x.at_most(SATURATION).at_least(EXP_LIMIT.times(-1.0));
    let raised = SIGMOID_STEP.part(0).of(ty).to_bits() >> Type::F64.fraction_bits();
    let shift = rounder(ty, bits)
        + f64::from(raised as i32 - Type::F64.exponent_bias() + ty.exponent_bias());
    let shifted = x.fma(LOG2_E, shift);
    let n = shifted - shift;
    let r = n.fma(LN_2.part(1), n.fms(LN_2.part(0), x));
    let series = EXP.of(r);
    let (power, step) = (power_of_two(shifted.to_bits() >> bits), SIGMOID_STEP.at(shifted));
    (power, step + series.fma(step * r, power))
}

/// `1 / (1 + e^-x)`.
///
/// Error: 2.49 ULP in `f32`, at 8.113951; 2.50 in `f64`, at 16.285056371262872.
pub fn sigmoid<L: Lanes>(x: Val<L>) -> Val<L> {
    let (numerator, denominator) = logistic(x);
    numerator / denominator
}

/// `x sigmoid(t)`, without rounding a sigmoid that is subnormal.
fn gate<L: Lanes>(x: Val<L>, t: Val<L>) -> Val<L> {
    let (numerator, denominator) = logistic(t);
    t.gt(SATURATION).select(x, x * numerator / denominator)
}

/// `x sigmoid(x)`.
///
/// Error: 2.35 ULP in `f32`, at 7.877765; 2.34 in `f64`, at 29.88666148141797.
pub fn silu<L: Lanes>(x: Val<L>) -> Val<L> {
    let x = x.at_least(EXP_LIMIT.times(-1.0));
    gate(x, x)
}

/// `log(1 + e^x)`.
///
/// Error: 2.04 ULP in `f32`, at -2.022127; 1.97 in `f64`, at -2.6261113340761777.
pub fn softplus<L: Lanes>(x: Val<L>) -> Val<L> {
    x.at_least(Number(0.0, 0.0)) + log1p_of_fraction(exp(-x.abs()))
}

/// `x` times the normal distribution function, as `max(x, 0) - |x| P(X > |x|)`.
///
/// Error: 2.22 ULP in `f32`, at -0.06568902; 1.97 in `f64`, at -1.517367421152963e-5.
pub fn gelu_erf<L: Lanes>(x: Val<L>) -> Val<L> {
    let a = x.abs().at_most(NORMAL_TAIL.limit);
    let (divisor, power) = (NORMAL_TAIL.of(a), Unscaled::exp_of_product(a, a * -0.5));
    let (large, small) = power.over(divisor);
    (x.at_least(Number(0.0, 0.0)) - power.exponent.scale(a.fma(large, a * small))).copysign(x)
}

/// The approximation of GELU by `tanh(u)`, as `x sigmoid(2u)`.
///
/// Error: 213.94 ULP in `f32`, at -10.041107; 1557.51 in `f64`, at -20.925338405230473.
pub fn gelu_tanh<L: Lanes>(x: Val<L>) -> Val<L> {
    let slope = FRAC_2_SQRT_PI * SQRT_2;
    let x = x.at_least(Number(-30.0, -30.0));
    gate(x, x * (x * x).fma(0.044715 * slope, slope))
}
