//! Ready-made operators, themselves written in the language.
//!
//! Each takes any array that converts to a [`View`](crate::View) or
//! [`ViewMut`](crate::ViewMut), in any layout. The last parameter says where it runs: a
//! [`Target`](crate::Target), or [`Settings`](crate::Settings) to limit threads as well.
//!
//! ```
//! use lanefuse::{Target, ops};
//!
//! let mut weights = vec![0.0f32; 1000];
//! ops::fill_normal(&mut weights, 42, Target::Native)?;
//! let (mean, deviation) = ops::mean_std(&weights, ops::Values::Signed, Target::Native)?;
//! assert!(mean.abs() < 0.2 && (deviation - 1.0).abs() < 0.2);
//! # Ok::<(), lanefuse::Error>(())
//! ```

mod add;
mod elementwise;
mod group_norm;
mod random;
mod statistics;

pub use add::{ClampedAdd, Quantization, QuantizedAdd, RowStrides};
pub use elementwise::{compare, dequantize, fill, quantize};
pub use group_norm::{GroupNormOptions, Grouping, group_norm, group_norm_statistics};
pub use random::{Random, Seed, fill_normal, fill_uniform};
pub use statistics::{Values, layer_norm, mean_std, softmax};

use crate::Error;

fn check_epsilon(epsilon: f64) -> Result<(), Error> {
    if epsilon >= 0.0 && epsilon.is_finite() {
        return Ok(());
    }
    Err(Error::argument(format!("epsilon is {epsilon}; it must be finite and not negative")))
}
