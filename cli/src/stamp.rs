//! Notices that another program has changed a file.

use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Result, ensure};

/// A file as it was at some time.
pub struct Stamp {
    path: PathBuf,
    state: State,
}

#[derive(PartialEq, Eq)]
struct State {
    inode: u64,
    length: u64,
    modified: Option<SystemTime>,
}

impl State {
    fn of(metadata: &Metadata) -> State {
        #[cfg(unix)]
        let inode = std::os::unix::fs::MetadataExt::ino(metadata);
        #[cfg(not(unix))]
        let inode = 0;
        State { inode, length: metadata.len(), modified: metadata.modified().ok() }
    }
}

impl Stamp {
    pub fn new(path: &Path, metadata: &Metadata) -> Stamp {
        Stamp { path: path.into(), state: State::of(metadata) }
    }

    /// Fails unless the path still leads to the same bytes.
    pub fn check_unchanged(&self) -> Result<()> {
        self.check(|now| now.as_ref() == Some(&self.state))
    }

    /// Fails if the file has been written into. To replace or remove it leaves a mapping intact.
    pub fn check_mapping(&self) -> Result<()> {
        self.check(|now| now.is_none_or(|now| now.inode != self.state.inode || now == self.state))
    }

    fn check(&self, is_sound: impl FnOnce(Option<State>) -> bool) -> Result<()> {
        ensure!(
            is_sound(fs::metadata(&self.path).ok().as_ref().map(State::of)),
            "another program changed `{}` while it was in use; run again when that has finished",
            self.path.display()
        );
        Ok(())
    }
}
