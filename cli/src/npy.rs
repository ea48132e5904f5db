//! NumPy's `.npy` and `.npz` files.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::mem::ManuallyDrop;
use std::num::NonZero;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use indicatif::ProgressBar;
use lanefuse::{Array, Class, Type};
use lanefuse_cli::slice::Geometry;
use memmap2::Mmap;
use ndarray_npy::npy::header::{Header, Layout, ReadHeaderError};
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::progress;
use crate::stored::{Memory, Stored, size_in_bytes};

/// NumPy itself refuses headers over 10,000 bytes.
const LONGEST_HEADER: u32 = u16::MAX as u32;

/// Python literals nest, and the time to parse a header doubles with each level.
const HEADER_PARSER_STEPS: usize = 1 << 20;

/// Small enough to be still in cache when its checksum is taken, and to move the progress bar.
const WRITE_CHUNK: usize = 1 << 20;

/// Whether an array may stay in its file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Placement {
    /// Map the file where its bytes are usable as they are.
    Mapped,
    /// Read it into memory that can be written.
    Heap,
}

/// A checked header.
struct Description {
    ty: Type,
    big_endian: bool,
    geometry: Geometry,
    bytes: usize,
}

/// NumPy's code for a type, without the byte order. `ml_dtypes` saves bf16 as a 2-byte void.
fn type_code(ty: Type) -> String {
    let kind = match ty.class() {
        _ if ty == Type::BF16 => 'V',
        Class::Bool => 'b',
        Class::Signed => 'i',
        Class::Unsigned => 'u',
        Class::Float => 'f',
    };
    format!("{kind}{}", ty.bytes())
}

fn read_header(source: &mut impl Read) -> Result<Header> {
    // The parser allocates whatever length the file states, so that is checked first.
    let mut start = Vec::new();
    source.take(12).read_to_end(&mut start)?;
    ensure!(!start.is_empty(), "the file is empty; save the array again with `numpy.save`");
    ensure!(
        !start.starts_with(b"PK"),
        "it is an archive; name it FILE.npz, and write FILE.npz:KEY"
    );
    ensure!(start.starts_with(b"\x93NUMPY"), "it is not a .npy file; save it with `numpy.save`");
    if let [_, _, _, _, _, _, 2 | 3, 0, a, b, c, d] = start[..] {
        let length = u32::from_le_bytes([a, b, c, d]);
        ensure!(length <= LONGEST_HEADER, "it is damaged: its header claims to be {length} bytes");
    }
    pest::set_call_limit(NonZero::new(HEADER_PARSER_STEPS));
    Header::from_reader(&mut start.as_slice().chain(source)).map_err(|error| match error {
        ReadHeaderError::Io(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
            anyhow!("it is truncated inside its header; copy or save it again")
        }
        ReadHeaderError::Io(error) => error.into(),
        ReadHeaderError::Parse(error) => {
            let error = error.to_string();
            let cause = error.split([':', '\n']).next().unwrap_or_default();
            anyhow!("its header is damaged ({cause}); save it again with `numpy.save`")
        }
    })
}

impl Description {
    fn read(source: &mut impl Read) -> Result<Description> {
        let Header { type_descriptor, layout, shape } = read_header(source)?;
        let descriptor = type_descriptor.as_string().map_or("", String::as_str);
        let code = descriptor.strip_prefix(['<', '>', '|', '=']).unwrap_or(descriptor);
        let Some(ty) = Type::ALL.into_iter().find(|&ty| type_code(ty) == code) else {
            bail!(
                "its dtype {type_descriptor} is not supported; convert it with `astype` to a bool, \
                 an integer, or a float of at most 64 bits"
            );
        };
        let bytes = size_in_bytes(ty, &shape)?;
        let geometry = match layout {
            Layout::Standard => Geometry::row_major(&shape),
            Layout::Fortran => Geometry::column_major(&shape),
        };
        Ok(Description { ty, big_endian: descriptor.starts_with('>'), geometry, bytes })
    }

    fn check_length(&self, found: u64) -> Result<()> {
        let Description { ty, geometry: Geometry { shape, .. }, bytes, .. } = self;
        ensure!(
            found >= *bytes as u64,
            "it is truncated: {ty}{shape:?} takes {bytes} bytes, but only {found} follow the \
             header; copy or save it again"
        );
        Ok(())
    }

    fn read_elements(self, source: impl Read) -> Result<Stored> {
        let mut memory = progress::show("reading", Some(self.bytes), |bar| {
            Memory::read(bar.wrap_read(source), self.bytes)
        })?;
        self.check_length(memory.bytes().len() as u64)?;
        match (memory.bytes_mut().filter(|_| self.big_endian), self.ty.bytes()) {
            (Some(bytes), 2) => swap_bytes::<2>(bytes),
            (Some(bytes), 4) => swap_bytes::<4>(bytes),
            (Some(bytes), 8) => swap_bytes::<8>(bytes),
            _ => {}
        }
        Ok(Stored { ty: self.ty, geometry: self.geometry, memory })
    }
}

fn swap_bytes<const WIDTH: usize>(bytes: &mut [u8]) {
    bytes.as_chunks_mut::<WIDTH>().0.iter_mut().for_each(|element| element.reverse());
}

/// The array of a `.npy` file.
pub fn read(path: &Path, placement: Placement) -> Result<Stored> {
    let mut file = File::open(path)?;
    let description = Description::read(&mut file)?;
    let metadata = file.metadata()?;
    if metadata.is_file() {
        let start = file.stream_position()?;
        description.check_length(metadata.len().saturating_sub(start))?;
        if placement == Placement::Mapped && !description.big_endian {
            // SAFETY: the mapping is only read, and our own output replaces a file rather than
            // writing into it. The manual asks that other programs leave it alone meanwhile.
            let file = unsafe { Mmap::map(&file) }?;
            let memory = Memory::Mapped { file, start: start as usize };
            return Ok(Stored { ty: description.ty, geometry: description.geometry, memory });
        }
    }
    description.read_elements(file)
}

/// One array of a `.npz` file.
pub fn read_member(path: &Path, key: Option<&str>) -> Result<Stored> {
    let mut archive = ZipArchive::new(File::open(path)?).map_err(|error| match error {
        ZipError::Io(error) => error.into(),
        _ => anyhow!("it is truncated or not a .npz file; copy it or save it with `numpy.savez`"),
    })?;
    let find = |key| archive.index_for_name(&format!("{key}.npy")).or(archive.index_for_name(key));
    let Some(index) = key.and_then(find) else {
        let names = archive.file_names().collect::<Result<Vec<_>, _>>()?;
        let keys: Vec<_> = names.iter().map(|name| name.trim_end_matches(".npy")).collect();
        let problem = key.map_or("no key is given".into(), |key| format!("it has no key `{key}`"));
        bail!("{problem}; write FILE.npz:KEY with one of its keys [{}]", keys.join(", "));
    };
    let mut member = archive.by_index(index)?;
    let description = Description::read(&mut member)?;
    description.check_length(member.size())?;
    let array = description.read_elements(&mut member)?;
    // The checksum is compared only at the member's end.
    io::copy(&mut member, &mut io::sink()).context("the archive is damaged")?;
    Ok(array)
}

fn write_array(sink: &mut impl Write, array: &Stored, bar: &ProgressBar) -> Result<()> {
    let view = array.view()?;
    let layout = if view.is_row_major() {
        Layout::Standard
    } else if view.is_column_major() {
        Layout::Fortran
    } else {
        let mut dense = Array::zeros(array.ty, view.shape())?;
        lanefuse::Kernel::parse("x")?.call().input("x", view).output("out", &mut dense).run()?;
        return write_array(sink, &dense.into(), bar);
    };
    let order = if array.ty.bytes() == 1 { '|' } else { '<' };
    let type_descriptor = py_literal::Value::String(format!("{order}{}", type_code(array.ty)));
    Header { type_descriptor, layout, shape: view.shape().to_vec() }.write(&mut *sink)?;
    let bytes = &array.memory.bytes()[array.geometry.offset * array.ty.bytes()..];
    for chunk in bytes[..array.bytes()].chunks(WRITE_CHUNK) {
        sink.write_all(chunk)?;
        bar.inc(chunk.len() as u64);
    }
    Ok(())
}

/// Writes a `.npy` file.
pub fn write(file: &mut File, array: &Stored) -> Result<()> {
    progress::show("writing", Some(array.bytes()), |bar| write_array(file, array, bar))
}

/// Writes an uncompressed `.npz` file, as `numpy.savez` does.
pub fn write_archive(file: &mut File, arrays: &[(String, Stored)]) -> Result<()> {
    let options =
        SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Stored).large_file(true);
    progress::show("writing", Some(arrays.iter().map(|(_, array)| array.bytes()).sum()), |bar| {
        // Dropped after a failure, it would try to finish, and print its own complaint.
        let mut archive = ManuallyDrop::new(ZipWriter::new(BufWriter::new(file)));
        for (name, array) in arrays {
            archive.start_file(format!("{name}.npy"), options)?;
            write_array(&mut *archive, array, bar)?;
        }
        archive.flush()?;
        Ok(ManuallyDrop::into_inner(archive).finish()?.flush()?)
    })
}
