//! Where a kernel runs.

use lanefuse_codegen::Target;

/// The target and the limit on threads. Neither changes a result's bits on a CPU.
///
/// ```
/// use lanefuse::{Settings, Target};
///
/// let serial = Settings::from(Target::Portable).threads(1);
/// lanefuse::ops::fill(&mut [0u8; 4], 9, serial)?;
/// # Ok::<(), lanefuse::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    pub(crate) target: Target,
    tiles: u32,
    threads: usize,
}

impl Settings {
    /// Runs on `target`, and not on [`Target::Native`].
    #[must_use]
    pub fn target(self, target: Target) -> Settings {
        Settings { target, ..self }
    }

    /// Uses at most this many threads, the caller's included. 0, the default, allows as many as
    /// the caller's rayon pool has.
    #[must_use]
    pub fn threads(self, threads: usize) -> Settings {
        Settings { threads, ..self }
    }

    /// Gives [`Target::Tile`] a chip of this many tiles. 0, the default, is the whole chip.
    #[must_use]
    pub fn tiles(self, tiles: u32) -> Settings {
        Settings { tiles, ..self }
    }

    pub(crate) fn tile_count(self) -> Option<usize> {
        (self.tiles > 0).then_some(self.tiles as usize)
    }

    pub(crate) fn thread_limit(self) -> usize {
        if self.threads == 0 { usize::MAX } else { self.threads }
    }
}

impl From<Target> for Settings {
    fn from(target: Target) -> Settings {
        Settings::default().target(target)
    }
}
