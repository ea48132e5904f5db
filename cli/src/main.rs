//! The `lanefuse` command.

mod args;
mod atomic;
mod bench;
mod cuda;
mod eval;
mod job;
mod listing;
mod npy;
mod print;
mod progress;
mod slice;
mod stored;
mod tile;
mod value;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser};
use lanefuse::Target;
use lanefuse_aot::Builder;

use crate::args::{Build, Command};

fn main() -> ExitCode {
    // Passing a limit on file size is then an error like a full disk, and is cleaned up after.
    #[cfg(unix)]
    // SAFETY: ignoring a signal installs no handler.
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN)
    };
    let command = Command::parse();
    tile::check_usage(&command).unwrap_or_else(|error| error.exit());
    let Err(error) = run(&command).and_then(|text| print(&text)) else {
        return ExitCode::SUCCESS;
    };
    // There is nowhere to report a failure of this.
    let _ = writeln!(io::stderr(), "{}", report(&error, &command));
    ExitCode::FAILURE
}

/// Does the work, and gives the text for standard output.
fn run(command: &Command) -> Result<String> {
    match command {
        Command::Eval(run) => eval::eval(run),
        Command::Bench { run, json } => bench::bench(run, *json),
        Command::Emit { call, stage } => eval::emit(call, *stage),
        Command::Build(build) => build_library(build).map(|()| String::new()),
        Command::Ops { name } => listing::ops(name.as_deref()),
        Command::Targets => Ok(listing::targets()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Command::command(), "lanefuse", &mut script);
            Ok(String::from_utf8(script)?)
        }
    }
}

fn build_library(Build { file, output, target, triple, shared }: &Build) -> Result<()> {
    let is_cpu = |target: &Target| !matches!(target, Target::Tile | Target::Cuda);
    let cpu: Vec<Target> = target.iter().copied().filter(is_cpu).collect();
    // Nothing is written until everything has compiled.
    let programs = target.contains(&Target::Tile).then(|| tile::Programs::compile(file));
    let modules = target.contains(&Target::Cuda).then(|| cuda::Modules::compile(file));
    let (programs, modules) = (programs.transpose()?, modules.transpose()?);
    if target.is_empty() || !cpu.is_empty() {
        let builder = Builder::new().targets(cpu).shared(*shared);
        let builder = triple.iter().fold(builder, Builder::triple);
        progress::show("building", None, |_| builder.compile_file(file))?.write(output)?;
    }
    programs.iter().try_for_each(|programs| programs.write(output))?;
    modules.iter().try_for_each(|modules| modules.write(output))
}

fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    let written = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush());
    written.context("cannot write to standard output")
}

fn report(error: &anyhow::Error, command: &Command) -> String {
    let file = match command {
        Command::Eval(run) | Command::Bench { run, .. } => run.call.file(),
        Command::Emit { call, .. } => call.file(),
        Command::Build(build) => build.file.to_str(),
        _ => None,
    };
    let colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    match error.downcast_ref().and_then(lanefuse::Error::diagnostic) {
        Some(diagnostic) => diagnostic.render(file, colour),
        None => format!("error: {error:#}"),
    }
}
