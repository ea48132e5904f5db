//! Builds and loads the C side.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use lanefuse::{Target, Type};
use libloading::Library;

/// Options that help gcc vectorise and change no result.
const SEMANTICS: [&str; 4] =
    ["-fwrapv", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"];

/// Compiles C for the CPU that `target` stands for, and loads it.
pub fn build(source: &str, target: Target, options: &[&str]) -> Result<Library> {
    let directory = tempfile::tempdir()?;
    let (text, library) = (directory.path().join("peer.c"), directory.path().join("peer.so"));
    std::fs::write(&text, source)?;
    let status = Command::new("gcc")
        .args(["-O3", "-march=native", "-shared", "-fPIC", "-w"])
        .args((target == Target::Avx2).then_some("-mno-avx512f"))
        .args(SEMANTICS)
        .args([text.as_os_str(), "-o".as_ref(), library.as_os_str()])
        .args(options)
        .status()
        .context("cannot run gcc; install it")?;
    ensure!(status.success(), "gcc failed; README.md lists the packages that are needed");
    // SAFETY: the library is our own C, and has no initialisers.
    Ok(unsafe { Library::new(&library) }?)
}

/// The vector maths libraries, at one target's width.
pub struct Routines {
    libmvec: Library,
    sleef: Library,
    loops: Library,
    vector_bytes: usize,
}

/// Applies the routine at an address to two arrays of some bytes, filling a third.
pub type Apply = unsafe extern "C" fn(*const (), *const u8, *const u8, *mut u8, usize);

impl Routines {
    pub fn load(target: Target) -> Result<Routines> {
        let vector_bytes = if target == Target::Avx512 { 64 } else { 32 };
        let width = format!("-DVECTOR_BYTES={vector_bytes}");
        // SAFETY: these are the system's maths libraries, whose initialisers only detect the CPU.
        let open = |name: &str| unsafe { Library::new(name) };
        Ok(Routines {
            libmvec: open("libmvec.so.1").context("cannot load glibc's libmvec")?,
            sleef: open("libsleef.so").context("cannot load SLEEF; install libsleef-dev")?,
            loops: build(include_str!("routines.c"), target, &[&width])?,
            vector_bytes,
        })
    }

    /// Each library's routines for a function, with the loop that applies them.
    pub fn of(
        &self,
        name: &str,
        ty: Type,
        arity: usize,
    ) -> Result<Vec<(&'static str, Apply, *const ())>> {
        let (lanes, operands) = (self.vector_bytes / ty.bytes(), "v".repeat(arity));
        let (letter, isa) = if self.vector_bytes == 64 { ('e', "avx512f") } else { ('d', "avx2") };
        let (suffix, class) = if ty == Type::F32 { ("f", 'f') } else { ("", 'd') };
        let sleef = ["u05", "u10", "u15", "u35"]
            .map(|ulp| ("sleef", &self.sleef, format!("Sleef_{name}{class}{lanes}_{ulp}{isa}")));
        let libmvec =
            ("libmvec", &self.libmvec, format!("_ZGV{letter}N{lanes}{operands}_{name}{suffix}"));
        // SAFETY: routines.c defines both with this signature.
        let apply: Apply = *unsafe { self.loops.get(["apply_unary", "apply_binary"][arity - 1]) }?;
        let found = sleef.into_iter().chain([libmvec]).filter_map(|(peer, library, symbol)| {
            // SAFETY: only the symbol's address is taken.
            let routine = unsafe { library.get::<*const ()>(&*symbol) }.ok()?;
            Some((peer, apply, *routine))
        });
        Ok(found.collect())
    }
}
