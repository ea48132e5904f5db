//! `lanefuse eval` and `lanefuse emit`.

use anyhow::Result;
use lanefuse::{Stage, Target};

use crate::args::{self, Run};
use crate::job::{Job, Purpose};
use crate::{print, progress, tile};

pub fn eval(run @ Run { call, output, .. }: &Run) -> Result<String> {
    let job = Job::new(call)?;
    let kernel = job.parse()?;
    let destination = job.destination(&kernel, output)?;
    let mut inputs = job.load(&kernel, Purpose::Eval)?;
    let call = job.call(&kernel, &mut inputs)?;
    let (outputs, _) = progress::show("running", None, |_| tile::run(run, call))?;
    let results = job.results(inputs, outputs)?;
    if let Some(destination) = destination {
        return destination.save(results).map(|()| String::new());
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
