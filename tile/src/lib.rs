//! A simulated IPU-class accelerator: many tiles, each with its own memory and a few workers.
//!
//! The [`Simulator`] knows only instructions and bytes. It runs a [`Program`], which has a text
//! form, on a [`Machine`], and records a [`Profile`].
//!
//! ```
//! use lanefuse_tile::{HostWrite, Launch, Machine, Place, Program, Simulator};
//!
//! let program: Program = "
//!     .vertex double
//!         ld32 a0, mvertex, 0
//!         f32add a0, a0, a0
//!         st32 a0, mvertex, 0
//!         exit
//! ".parse()?;
//! let mut chip = Simulator::new(&Machine::mk2(), &program)?;
//! let state = Place { tile: 7, address: 1024 };
//! chip.write(&[HostWrite { to: state, bytes: &21f32.to_le_bytes() }])?;
//! chip.compute(0, &[Launch { tile: 7, state: state.address, frames: vec![2048] }])?;
//! let mut result = [0; 4];
//! chip.read([(state, &mut result[..])])?;
//! assert_eq!(f32::from_le_bytes(result), 42.0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod assembler;
mod fault;
pub mod isa;
mod machine;
mod memory;
mod profile;
mod program;
mod simulator;
mod worker;

pub use assembler::AssemblyError;
pub use fault::{Cause, Fault, Site};
pub use machine::Machine;
pub use profile::{Line, Phase, Profile, Step, TileUse};
pub use program::{Base, Bundle, Field, InvalidProgram, Program, Vertex};
pub use simulator::{HostWrite, Launch, LoadError, Place, Simulator, Transfer};
