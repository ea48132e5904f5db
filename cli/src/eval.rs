//! `lanefuse eval` and `lanefuse emit`.

use anyhow::{Result, ensure};
use lanefuse::{Kernel, Stage, Target};

use crate::args::{self, Output, Run};
use crate::job::{Job, Purpose};
use crate::stored::Stored;
use crate::{atomic, npy, print, progress, tile};

pub fn eval(run @ Run { call, output, .. }: &Run) -> Result<String> {
    let job = Job::new(call)?;
    let kernel = job.parse()?;
    output.iter().try_for_each(|output| output.check(&kernel))?;
    let mut inputs = job.load(&kernel, Purpose::Eval)?;
    let call = job.call(&kernel, &mut inputs)?;
    let (outputs, _) = progress::show("running", None, |_| tile::run(run, call))?;
    let results = job.results(inputs, outputs);
    if let Some(output) = output {
        return output.save(&results).map(|()| String::new());
    }
    let is_alone = results.len() == 1;
    results.iter().map(|(name, array)| Ok(print::result(name, &array.view()?, is_alone))).collect()
}

pub fn emit(call: &args::Call, stage: Stage) -> Result<String> {
    let job = Job::new(call)?;
    let kernel = job.parse()?;
    let mut inputs = job.load(&kernel, Purpose::Emit)?;
    let typed = job.call(&kernel, &mut inputs)?.specialize()?;
    let text = match (call.target, stage) {
        (Target::Tile, Stage::Asm) => typed.tile_program(&call.chip.machine())?.to_string(),
        _ => typed.emit(stage)?,
    };
    Ok(format!("{}\n", text.trim_end()))
}

impl Output {
    /// Refuses, before any work is done, a file that cannot hold the kernel's outputs.
    pub fn check(&self, kernel: &Kernel) -> Result<()> {
        let names = kernel.outputs();
        ensure!(
            self.is_archive || names.len() == 1,
            "a .npy file holds one array, but the outputs are {}; use `-o {}`",
            names.join(", "),
            self.path.with_extension("npz").display()
        );
        Ok(())
    }

    pub fn save(&self, results: &[(String, Stored)]) -> Result<()> {
        atomic::write(&self.path, |file| match results {
            [(_, array)] if !self.is_archive => npy::write(file, array),
            _ => npy::write_archive(file, results),
        })
    }
}
