//! The options and reports of `--target tile`.

use std::fs;
use std::io::Write;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use clap::error::ErrorKind;
use clap::{Args, CommandFactory, ValueEnum};
use lanefuse::tile::{Machine, Phase, Profile};
use lanefuse::{Call, Kernel, Module, Outputs, Stage, Target};
use lanefuse_aot::read_source;

use crate::args::{Command, Run};
use crate::atomic;

pub const HEADING: &str = "With --target tile";

/// The simulated machine.
#[derive(Args)]
pub struct Chip {
    /// Which chip to model [default: mk2]
    #[arg(long, ignore_case = true, help_heading = HEADING)]
    machine: Option<Preset>,
    /// How many tiles it has [default: all of that chip's]
    #[arg(long, value_name = "N", help_heading = HEADING)]
    pub tiles: Option<NonZero<u16>>,
    /// Clip f16 overflow to ±65504, as the real chip can
    #[arg(long, help_heading = HEADING)]
    clip_f16: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Preset {
    /// 1,216 tiles of 256 KiB
    Mk1,
    /// 1,472 tiles of 624 KiB
    Mk2,
}

impl Chip {
    /// The preset with its options. The number of tiles is a setting of the call.
    pub fn machine(&self) -> Machine {
        let preset = match self.machine {
            Some(Preset::Mk1) => Machine::mk1(),
            Some(Preset::Mk2) | None => Machine::mk2(),
        };
        Machine { clip_f16: self.clip_f16, ..preset }
    }
}

/// Where `--profile` writes.
#[derive(Clone)]
pub struct ProfileFile {
    path: PathBuf,
    is_page: bool,
}

impl FromStr for ProfileFile {
    type Err = &'static str;

    fn from_str(path: &str) -> Result<ProfileFile, Self::Err> {
        match path.to_ascii_lowercase().rsplit_once('.') {
            Some((_, kind @ ("html" | "json"))) => {
                Ok(ProfileFile { path: path.into(), is_page: kind == "html" })
            }
            _ => Err("end the name with .html for a page, or .json for the figures"),
        }
    }
}

/// Refuses these options with another target, where they would silently do nothing.
pub fn check_usage(command: &Command) -> Result<(), clap::Error> {
    let (call, has_profile) = match command {
        Command::Eval(run) | Command::Bench { run, .. } => (&run.call, run.profile.is_some()),
        Command::Emit { call, .. } => (call, false),
        Command::Build(build)
            if !build.target.is_empty()
                && build.target.iter().all(|it| matches!(it, Target::Tile | Target::Cuda))
                && (build.shared || build.triple.is_some()) =>
        {
            let message = "`--triple` and `--shared` are for a CPU's library; add a target such as `portable`";
            return Err(Command::command().error(ErrorKind::ArgumentConflict, message));
        }
        _ => return Ok(()),
    };
    let options = [
        ("--machine", call.chip.machine.is_some()),
        ("--tiles", call.chip.tiles.is_some()),
        ("--clip-f16", call.chip.clip_f16),
        ("--profile", has_profile),
    ];
    match options.into_iter().find(|&(_, is_given)| is_given && call.target != Target::Tile) {
        Some((name, _)) => {
            let message = format!("`{name}` is for the tile simulator; add `--target tile`");
            Err(Command::command().error(ErrorKind::ArgumentConflict, message))
        }
        None => Ok(()),
    }
}

/// Runs a call. On tiles it also gives the profile, and saves that if asked to.
pub fn run(run: &Run, call: Call<'_>) -> Result<(Outputs, Option<Profile>)> {
    if run.call.target != Target::Tile {
        return Ok((call.run()?, None));
    }
    let (outputs, profile) = call.simulate(&run.call.chip.machine())?;
    if let Some(ProfileFile { path, is_page }) = &run.profile {
        save(path, &if *is_page { profile.to_html() } else { profile.to_json() })?;
    }
    Ok((outputs, Some(profile)))
}

/// What `bench` reports of a simulation.
pub fn figures(profile: &Profile) -> [(&'static str, u64); 5] {
    [
        ("compute_cycles", profile.cycles(Phase::Compute)),
        ("exchange_cycles", profile.cycles(Phase::Exchange)),
        ("total_cycles", profile.total_cycles()),
        ("peak_tile_bytes", profile.peak_tile_bytes()),
        ("instructions", profile.instructions()),
    ]
}

/// The vertex program of each kernel that a file declares, with the name to save it under.
pub struct Programs(Vec<(String, String)>);

impl Programs {
    pub fn compile(file: &Path) -> Result<Programs> {
        let path = file.display();
        let source = read_source(file).with_context(|| format!("cannot read `{path}`"))?;
        let kernels = Module::parse(&source).and_then(|module| module.kernels());
        let kernels = kernels.map_err(lanefuse::Error::from)?;
        ensure!(!kernels.is_empty(), lanefuse_aot::Error::NoKernels(path.to_string()));
        let compile = |kernel: Kernel| {
            let name = format!("{}.tile", kernel.name().unwrap_or_default());
            Ok((name, kernel.specialize([], Target::Tile)?.emit(Stage::Asm)?))
        };
        kernels.into_iter().map(Kernel::from).map(compile).collect::<Result<_>>().map(Programs)
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        let made = fs::create_dir_all(folder);
        made.with_context(|| format!("cannot create the folder `{}`", folder.display()))?;
        self.0.iter().try_for_each(|(name, text)| save(&folder.join(name), text))
    }
}

fn save(path: &Path, text: &str) -> Result<()> {
    let saved = atomic::write(path, |file| Ok(file.write_all(text.as_bytes())?));
    saved.with_context(|| format!("cannot write `{}`", path.display()))
}
