//! What stops a simulation.

use std::fmt;

/// Something that the chip cannot do, and where it was tried.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Fault {
    /// The tile.
    pub tile: usize,
    /// The instruction, unless a transfer or a launch was at fault.
    pub site: Option<Site>,
    /// What went wrong.
    pub cause: Cause,
}

/// An instruction that a worker was running.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    /// The worker.
    pub worker: usize,
    /// The bundle's place in the program.
    pub place: usize,
    /// The bundle as text.
    pub text: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "tile {}", self.tile)?;
        if let Some(Site { worker, place, text }) = &self.site {
            write!(f, ", worker {worker}, bundle {place} `{text}`")?;
        }
        write!(f, ": {}", self.cause)
    }
}

/// The kinds of [`Fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum Cause {
    #[error("address {address:#x} is outside the tile's memory")]
    OutOfBounds { address: u32 },
    #[error("address {address:#x} is not aligned to {bytes} bytes")]
    Misaligned { address: u32, bytes: u32 },
    #[error("address {address:#x} holds the program, which cannot be written")]
    ReadOnly { address: u32 },
    #[error("address {address:#x} is read before anything has written it")]
    Unwritten { address: u32 },
    #[error(
        "addresses {first:#x} and {second:#x} are in one bank, which serves one access a cycle"
    )]
    BankClash { first: u32, second: u32 },
    #[error("worker {other} writes the word at {address:#x} in the same step")]
    SharedWord { address: u32, other: u8 },
    #[error("`rpt` cannot repeat {count} times; the most is {limit}")]
    RepeatCount { count: u32, limit: u32 },
    #[error("the worker is still running after {limit} cycles")]
    Runaway { limit: u64 },
    #[error("the chip has only {tiles} tiles")]
    NoSuchTile { tiles: usize },
    #[error("a step launches a tile once, with at most {workers} workers")]
    TooManyWorkers { workers: usize },
}
