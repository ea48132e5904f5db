//! The options and reports of `--target tile`.

use std::num::NonZero;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::Result;
use clap::{Args, ValueEnum};
use lanefuse::tile::{Machine, Phase, Profile};
use lanefuse::{Call, Outputs, Target};

use crate::args::Run;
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

    /// The first of these options that was given.
    pub fn given(&self) -> Option<&'static str> {
        let machine = self.machine.map(|_| "--machine");
        machine.or(self.tiles.map(|_| "--tiles")).or(self.clip_f16.then_some("--clip-f16"))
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

/// Runs a call. On tiles it also gives the profile, and saves that if asked to.
pub fn run(run: &Run, call: Call<'_>) -> Result<(Outputs, Option<Profile>)> {
    if run.call.target != Target::Tile {
        return Ok((call.run()?, None));
    }
    let (outputs, profile) = call.simulate(&run.call.chip.machine())?;
    if let Some(ProfileFile { path, is_page }) = &run.profile {
        atomic::write_text(path, &if *is_page { profile.to_html() } else { profile.to_json() })?;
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
