//! `lanefuse build`.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use lanefuse::{Kernel, Module, Stage, Target};
use lanefuse_aot::{Builder, read_source};

use crate::args::Build;
use crate::{atomic, progress};

/// The extension of a target whose kernels are saved as assembly, one to a file.
fn listing_extension(target: Target) -> Option<&'static str> {
    match target {
        Target::Tile => Some("tile"),
        Target::Cuda => Some("ptx"),
        _ => None,
    }
}

impl Build {
    fn cpu_targets(&self) -> impl Iterator<Item = Target> {
        self.target.iter().copied().filter(|&target| listing_extension(target).is_none())
    }

    /// Whether a library for a CPU is among the things to build.
    pub fn has_library(&self) -> bool {
        self.target.is_empty() || self.cpu_targets().next().is_some()
    }
}

pub fn build(args @ Build { file, output, target, triple, shared }: &Build) -> Result<()> {
    // Nothing is written until everything has compiled.
    let listings = target.iter().map(|&it| listings(file, it)).collect::<Result<Vec<_>>>()?;
    if args.has_library() {
        let builder = Builder::new().targets(args.cpu_targets()).shared(*shared);
        let builder = triple.iter().fold(builder, Builder::triple);
        progress::show("building", None, |_| builder.compile_file(file))?.write(output)?;
    }
    let made = fs::create_dir_all(output);
    made.with_context(|| format!("cannot create the folder `{}`", output.display()))?;
    listings
        .iter()
        .flatten()
        .try_for_each(|(name, text)| atomic::write_text(&output.join(name), text))
}

/// The file name and the assembly of each kernel that `file` declares. A CPU has none.
fn listings(file: &Path, target: Target) -> Result<Vec<(String, String)>> {
    let Some(extension) = listing_extension(target) else { return Ok(Vec::new()) };
    let path = file.display();
    let source = read_source(file).with_context(|| format!("cannot read `{path}`"))?;
    let kernels = Module::parse(&source).and_then(|module| module.kernels());
    let kernels = kernels.map_err(lanefuse::Error::from)?;
    ensure!(!kernels.is_empty(), lanefuse_aot::Error::NoKernels(path.to_string()));
    let compile = |kernel: Kernel| {
        let name = format!("{}.{extension}", kernel.name().unwrap_or_default());
        Ok((name, kernel.specialize([], target)?.emit(Stage::Asm)?))
    };
    kernels.into_iter().map(Kernel::from).map(compile).collect()
}
