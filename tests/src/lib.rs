//! Conformance, differential and snapshot tests of lanefuse.

pub mod differential;
mod targets;

pub use targets::{interpreter_and_targets, notice, targets};
