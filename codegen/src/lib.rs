//! The pipeline driver and the back ends of lanefuse.

mod target;

pub use target::{Stage, Target, TargetError, UnknownName};
