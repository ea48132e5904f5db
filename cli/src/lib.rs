//! The syntax of the `lanefuse` command's values, as a library so that it can be fuzzed.
//!
//! Programs that run kernels depend on the crate `lanefuse` instead.

pub mod slice;
pub mod value;
