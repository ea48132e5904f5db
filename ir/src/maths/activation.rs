//! The activations of neural networks. Each keeps its relative accuracy far into its tail.

use std::f64::consts::{FRAC_2_SQRT_PI, SQRT_2};

use super::coefficients::NORMAL_TAIL;
use super::erf::gaussian_tail;
use super::exp::{EXP_LIMIT, Unscaled, exp};
use super::float::{Number, two_to};
use super::log::log1p;
use crate::lanes::{Lanes, Val};

/// A factor that keeps `e^-t` finite for as long as its reciprocal is not zero.
const DAMPING: Number = Number(two_to(-40), two_to(-128));

/// `DAMPING e^-t`, or anything negligible beside `DAMPING` where `t` is large.
fn damped_decay<L: Lanes>(t: Val<L>) -> Val<L> {
    let tame = (-t).at_most(EXP_LIMIT).at_least(Number(-20.0, -40.0));
    let power = Unscaled::exp(tame);
    power.exponent.scale(power.fraction * DAMPING)
}

/// `1 / (1 + e^-x)`.
pub fn sigmoid<L: Lanes>(x: Val<L>) -> Val<L> {
    x.splat(DAMPING) / (damped_decay(x) + DAMPING)
}

/// `x / (1 + e^-t)`, where `x` is no lower than `-EXP_LIMIT`.
fn gate<L: Lanes>(x: Val<L>, t: Val<L>) -> Val<L> {
    // Damping a tiny `x` would lose its bits, so only the far tail stays damped.
    let is_far = t.lt(-16.0);
    let damping = is_far.select(x.splat(DAMPING), 1.0);
    let undo = is_far.select(x.splat(1.0), 1.0 / DAMPING.of(x.ty()));
    x * damping / damped_decay(t).fma(undo, damping)
}

/// `x sigmoid(x)`.
pub fn silu<L: Lanes>(x: Val<L>) -> Val<L> {
    let x = x.at_least(EXP_LIMIT.times(-1.0));
    gate(x, x)
}

/// `log(1 + e^x)`.
pub fn softplus<L: Lanes>(x: Val<L>) -> Val<L> {
    x.at_least(Number(0.0, 0.0)) + log1p(exp(-x.abs()))
}

/// `x` times the normal distribution function, as `max(x, 0) - |x| P(X > |x|)`.
pub fn gelu_erf<L: Lanes>(x: Val<L>) -> Val<L> {
    let a = x.abs().at_most(NORMAL_TAIL.limit);
    let tail = gaussian_tail(a, 0.5, &NORMAL_TAIL);
    (x.at_least(Number(0.0, 0.0)) - tail.exponent.scale(tail.fraction * a)).copysign(x)
}

/// The approximation of GELU by `tanh(u)`, as `x sigmoid(2u)`.
pub fn gelu_tanh<L: Lanes>(x: Val<L>) -> Val<L> {
    let slope = FRAC_2_SQRT_PI * SQRT_2;
    let x = x.at_least(Number(-30.0, -30.0));
    gate(x, x * (x * x).fma(0.044715 * slope, slope))
}
