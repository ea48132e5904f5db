//! A built library, and writing its files.

use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

use target_lexicon::{BinaryFormat, Triple};

use crate::Error;

/// A library's files, in memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Library {
    pub(crate) name: String,
    pub(crate) archive: Vec<u8>,
    pub(crate) header: String,
    pub(crate) bindings: String,
    pub(crate) shared: Option<(String, Vec<u8>)>,
}

impl Library {
    /// The static library, `libNAME.a`.
    pub fn archive(&self) -> &[u8] {
        &self.archive
    }

    /// The C and C++ header, `NAME.h`.
    pub fn header(&self) -> &str {
        &self.header
    }

    /// The Rust bindings, `NAME.rs`.
    pub fn bindings(&self) -> &str {
        &self.bindings
    }

    /// Writes the files into `folder`, which is created if need be.
    ///
    /// No file takes its name until all are written in full.
    pub fn write(&self, folder: impl AsRef<Path>) -> Result<(), Error> {
        let (folder, name) = (folder.as_ref(), &self.name);
        let mut files = vec![
            (format!("lib{name}.a"), self.archive()),
            (format!("{name}.h"), self.header.as_bytes()),
            (format!("{name}.rs"), self.bindings.as_bytes()),
        ];
        files.extend(self.shared.iter().map(|(file, bytes)| (file.clone(), &bytes[..])));

        fs::create_dir_all(folder).map_err(Error::file("create the folder", folder))?;
        let staging = tempfile::Builder::new().prefix(".lanefuse-").tempdir_in(folder);
        let staging = staging.map_err(Error::file("write into", folder))?;
        for (file, bytes) in &files {
            match folder.join(file).is_dir() {
                true => Err(io::ErrorKind::IsADirectory.into()),
                false => fs::write(staging.path().join(file), bytes),
            }
            .map_err(Error::file("write", folder.join(file)))?;
        }
        files.iter().try_for_each(|(file, _)| {
            let path = folder.join(file);
            fs::rename(staging.path().join(file), &path).map_err(Error::file("write", &path))
        })
    }

    /// Has the system's C compiler link the archive into a shared library.
    pub(crate) fn link_shared(&mut self, triple: &Triple) -> Result<(), Error> {
        let name = &self.name;
        let (file, whole): (_, &[_]) = match triple.binary_format {
            BinaryFormat::Macho => (format!("lib{name}.dylib"), &["-Wl,-force_load", "kernels.a"]),
            format => (
                if format == BinaryFormat::Coff {
                    format!("{name}.dll")
                } else {
                    format!("lib{name}.so")
                },
                &["-Wl,--whole-archive", "kernels.a", "-Wl,--no-whole-archive"],
            ),
        };
        let linker = env::var("CC").unwrap_or_else(|_| "cc".into());
        let link = || {
            let folder = tempfile::tempdir()?;
            fs::write(folder.path().join("kernels.a"), &self.archive)?;
            // As for `make`, the variable may hold options too.
            let mut words = linker.split_whitespace();
            let mut command = Command::new(words.next().unwrap_or("cc"));
            command.args(words).args(["-shared", "-o", &file]).args(whole);
            let output = command.current_dir(&folder).output()?;
            if !output.status.success() {
                return Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim()));
            }
            fs::read(folder.path().join(&file))
        };
        let bytes = link().map_err(|cause| Error::Link { linker, cause: cause.to_string() })?;
        self.shared = Some((file, bytes));
        Ok(())
    }
}
