//! Reading a `.fuse` file.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use lanefuse_frontend::limits::SOURCE_BYTES;

/// The text of a `.fuse` file: UTF-8, or UTF-16 if a byte-order mark says so.
///
/// Of a file far over the limit on source text, it reads only enough for the parser to refuse.
pub fn read_source(path: impl AsRef<Path>) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(3 * SOURCE_BYTES as u64).read_to_end(&mut bytes)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
