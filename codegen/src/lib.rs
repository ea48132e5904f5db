//! The pipeline driver and the back ends of lanefuse.

pub mod ptx;
mod target;

pub use target::{Stage, Target, TargetError, UnknownName};
