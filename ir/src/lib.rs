//! The middle of the lanefuse compiler: everything between a typed kernel and a back end.
//!
//! A [`graph::Graph`] is planned into nests and lowered to the [`loops`] IR, which [`legalise`]
//! and [`vectorise`] then fit to a target.

#![forbid(unsafe_code)]

mod fused;
pub mod graph;
pub mod interpret;
pub mod lanes;
pub mod layout;
pub mod legalise;
pub mod loops;
pub mod lower;
pub mod maths;
mod op;
pub mod plan;
pub mod program;
pub mod range;
mod scalar;
pub mod size;
pub mod stages;
mod types;
pub mod vectorise;
pub mod views;

pub use fused::Fused;
pub use op::{Op, OpInfo, Typing};
pub use scalar::Scalar;
pub use types::{Class, Type, UnknownType};
