//! The platform that a library is for, and the variants of each kernel that it holds.

use ar_archive_writer::ArchiveKind;
use cranelift_codegen::isa::OwnedTargetIsa;
use lanefuse_codegen::{Backend, Target};
use target_lexicon::{
    Aarch64Architecture, Architecture, BinaryFormat, Environment, PointerWidth, Triple,
};

use crate::Error;

/// The variants for x86-64, the fastest first.
const X86: [Target; 4] = [Target::Avx512, Target::Avx2, Target::Ssse3, Target::Sse2];

pub(crate) struct Platform {
    pub triple: Triple,
    /// The fastest first.
    pub variants: Vec<Backend>,
    /// What every CPU of the architecture runs.
    pub baseline: Backend,
}

impl Platform {
    pub fn new(triple: Option<&str>, targets: &[Target]) -> Result<Platform, Error> {
        let triple = parse(triple.unwrap_or(&implied_triple(targets)))?;
        let every: &[Target] = match triple.architecture {
            Architecture::X86_64 => &X86,
            _ => &[Target::Neon],
        };
        let baseline = every[every.len() - 1];
        let mut targets: Vec<Target> = (if targets.is_empty() { every } else { targets }.iter())
            .map(|&target| if target == Target::Portable { baseline } else { target.resolve() })
            .collect();
        targets.sort_by_key(|target| Target::CPU.iter().position(|known| known == target));
        targets.dedup();
        let backend = |target| Backend::for_objects(target, triple.clone());
        let variants = targets.into_iter().map(backend).collect::<Result<_, _>>()?;
        Ok(Platform { variants, baseline: backend(baseline)?, triple })
    }

    pub fn isa(&self) -> OwnedTargetIsa {
        self.baseline.isa()
    }

    pub fn targets(&self) -> Vec<Target> {
        self.variants.iter().map(Backend::target).collect()
    }

    pub fn archive_kind(&self) -> ArchiveKind {
        match self.triple.binary_format {
            BinaryFormat::Macho => ArchiveKind::Darwin,
            BinaryFormat::Coff => ArchiveKind::Coff,
            _ => ArchiveKind::Gnu,
        }
    }
}

/// This machine, unless the targets are all for the other architecture: then Linux on that.
fn implied_triple(targets: &[Target]) -> String {
    let all_among =
        |list: &[Target]| !targets.is_empty() && targets.iter().all(|t| list.contains(t));
    if all_among(&[Target::Neon]) && !cfg!(target_arch = "aarch64") {
        "aarch64-unknown-linux-gnu".into()
    } else if all_among(&X86) && !cfg!(target_arch = "x86_64") {
        "x86_64-unknown-linux-gnu".into()
    } else {
        Triple::host().to_string()
    }
}

fn parse(text: &str) -> Result<Triple, Error> {
    let refused = |reason: &str| Error::Triple { triple: text.into(), reason: reason.into() };
    let triple: Triple = text.parse().map_err(|error| refused(&format!("is unknown ({error})")))?;
    if triple.pointer_width() != Ok(PointerWidth::U64)
        || triple.environment == Environment::GnuIlp32
    {
        return Err(refused("has 32-bit or narrower pointers, and kernels need 64-bit ones"));
    }
    match (triple.architecture, triple.binary_format) {
        (
            Architecture::X86_64 | Architecture::Aarch64(Aarch64Architecture::Aarch64),
            BinaryFormat::Elf | BinaryFormat::Macho | BinaryFormat::Coff,
        ) => Ok(triple),
        (_, BinaryFormat::Unknown) => Err(refused("names no operating system")),
        _ => Err(refused("is neither x86-64 nor little-endian aarch64")),
    }
}
