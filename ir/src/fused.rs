//! `a * b + c` with one rounding, on the host.
//!
//! Without the instruction `mul_add` calls the C library, and MinGW's rounds wrongly.

/// A float with an exact fused multiply-add on every platform.
pub trait Fused {
    /// `self * b + c`, rounded once.
    fn fma(self, b: Self, c: Self) -> Self;
}

impl Fused for f64 {
    #[inline]
    fn fma(self, b: f64, c: f64) -> f64 {
        libm::fma(self, b, c)
    }
}

/// Without the instruction, `libm::fmaf` rounds a subnormal result twice.
impl Fused for f32 {
    #[inline]
    fn fma(self, b: f32, c: f32) -> f32 {
        let (product, c) = (f64::from(self) * f64::from(b), f64::from(c));
        let sum = product + c;
        // Rounding again is harmless unless the sum is a tie, which has 25 bits at most.
        if sum.to_bits().trailing_zeros() < 28 || !sum.is_finite() {
            return sum as f32;
        }
        let from_c = sum - product;
        let error = (product - (sum - from_c)) + (c - from_c);
        let nudged = if error > 0.0 { sum.next_up() } else { sum.next_down() };
        (if error == 0.0 { sum } else { nudged }) as f32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sum_that_first_rounds_to_a_tie_is_not_taken_for_one() {
        let (above, below) = (1.0 + f32::EPSILON, 1.0 - f32::EPSILON);
        let half = 2f32.powi(-75);
        // Each product is a hair under half of the last place of `c`, which is odd.
        for (a, b, c) in [
            (above, below * f32::EPSILON / 2.0, above),
            (above * half, below * half, f32::from_bits(0x40_0001)),
        ] {
            assert_ne!((f64::from(a) * f64::from(b) + f64::from(c)) as f32, c);
            assert_eq!([a.fma(b, c), (-a).fma(b, c), -a.fma(b, -c)], [c; 3]);
        }
    }
}
