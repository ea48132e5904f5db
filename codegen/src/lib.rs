//! The pipeline driver and the back ends of lanefuse.

pub mod ptx;
mod target;
pub mod tile;
pub mod x86;

pub use target::{Stage, Target, TargetError, UnknownName};
