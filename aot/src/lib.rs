//! Builds lanefuse kernels ahead of time.

#![forbid(unsafe_code)]

mod source;

pub use crate::source::read_source;
