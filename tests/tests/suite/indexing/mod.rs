//! Views inside kernels, against answers that owe nothing to our interpreter.

mod numpy;
mod pitfalls;
mod scale;
