//! `lanefuse bench`.

use std::num::NonZero;
use std::time::{Duration, Instant};
use std::{hint, thread};

use anyhow::Result;
use lanefuse::{Array, Kernel, Prepared, Target};
use serde_json::json;

use crate::args::Run;
use crate::cuda::Resident;
use crate::job::{Input, Job, Purpose};
use crate::{progress, tile};

const WARM_UP: Duration = Duration::from_millis(30);
const BATCH: Duration = Duration::from_millis(10);
const BATCHES: usize = 11;
const COMPILATIONS: usize = 101;

/// A measurement stops early after this long, once it has the fewest samples.
const BUDGET: Duration = Duration::from_millis(300);
const FEWEST_SAMPLES: usize = 3;

pub fn bench(run @ Run { call, output, .. }: &Run, as_json: bool) -> Result<String> {
    let job = Job::new(call)?;
    let kernel = job.parse()?;
    let destination = job.destination(&kernel, output)?;
    let mut inputs = job.load(&kernel, Purpose::Bench)?;
    let (run_ns, compile_ns, profile) = progress::show("timing", None, |_| {
        // The first call allocates the outputs and touches their pages.
        let (outputs, profile) = tile::run(run, job.call(&kernel, &mut inputs)?)?;
        let outputs = outputs.into_iter().collect();
        let mut operands = Operands { job: &job, inputs, outputs };
        anyhow::Ok((operands.time_calls(&kernel)?, operands.time_compilation()?, profile))
    })?;
    // This comes last, since it may replace an input. The timed calls updated theirs many times.
    if let Some(destination) = destination {
        let mut inputs = job.load(&kernel, Purpose::Bench)?;
        let (outputs, _) = tile::run(run, job.call(&kernel, &mut inputs)?)?;
        destination.save(job.results(inputs, outputs)?)?;
    }

    let target = call.target.resolve();
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let threads = call.threads.map_or(cores, NonZero::get);
    let figures = profile.iter().flat_map(tile::figures);
    if as_json {
        let mut report = json!({
            "run_ns": run_ns,
            "compile_ns": compile_ns,
            "target": target.name(),
            "threads": threads,
        });
        figures.for_each(|(name, figure)| report[name] = figure.into());
        return Ok(format!("{report}\n"));
    }
    let (run, compile) = (readable(run_ns), readable(compile_ns));
    let figures: String = figures.map(|(name, figure)| format!("{name:16} {figure}\n")).collect();
    Ok(format!(
        "run      {run}\ncompile  {compile}\ntarget   {target}\nthreads  {threads}\n{figures}"
    ))
}

struct Operands<'a> {
    job: &'a Job<'a>,
    inputs: Vec<Input>,
    outputs: Vec<(String, Array)>,
}

impl Operands<'_> {
    fn prepare(&mut self, kernel: &Kernel) -> Result<Prepared> {
        let call = self.job.call(kernel, &mut self.inputs)?;
        let outputs = self.outputs.iter_mut();
        Ok(outputs.fold(call, |call, (name, array)| call.output(name, array)).prepare()?)
    }

    /// The nanoseconds of one call.
    fn time_calls(&mut self, kernel: &Kernel) -> Result<f64> {
        if self.job.args.target == Target::Cuda {
            let mut resident = Resident::new(self.job, &self.inputs, &self.outputs)?;
            return time_batches(|calls| resident.time(kernel, calls));
        }
        let mut prepared = self.prepare(kernel)?;
        let outputs = self.outputs.iter_mut().map(|(_, array)| Ok(array.into()));
        let arguments = self.inputs.iter_mut().map(Input::argument).chain(outputs);
        let mut arguments = arguments.collect::<Result<Vec<_>>>()?;
        time_batches(|calls| {
            let start = Instant::now();
            for _ in 0..calls {
                prepared.run(hint::black_box(&mut arguments[..]))?;
            }
            anyhow::Ok(start.elapsed())
        })
    }

    /// The nanoseconds from source text to callable code. A new kernel has an empty cache.
    fn time_compilation(&mut self) -> Result<f64> {
        median_ns(COMPILATIONS, || {
            let start = Instant::now();
            let kernel = self.job.parse()?;
            let _prepared = self.prepare(&kernel)?;
            Ok(start.elapsed())
        })
    }
}

/// The nanoseconds of one call, given the time that `batch` takes over any number of them.
fn time_batches(mut batch: impl FnMut(u32) -> Result<Duration>) -> Result<f64> {
    let (mut calls, start) = (1, Instant::now());
    while start.elapsed() < WARM_UP {
        let shortfall = BATCH.div_duration_f64(batch(calls)?);
        calls = (f64::from(calls) * shortfall.min(10.0)).max(1.0) as u32;
    }
    Ok(median_ns(BATCHES, || batch(calls))? / f64::from(calls))
}

fn median_ns(count: usize, mut sample: impl FnMut() -> Result<Duration>) -> Result<f64> {
    let (mut samples, start) = (Vec::with_capacity(count), Instant::now());
    while samples.len() < if start.elapsed() < BUDGET { count } else { FEWEST_SAMPLES } {
        samples.push(sample()?);
    }
    samples.sort();
    Ok(samples[samples.len() / 2].as_nanos() as f64)
}

fn readable(nanoseconds: f64) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
    let (scale, unit) = units.into_iter().find(|unit| nanoseconds >= unit.0).unwrap_or((1.0, "ns"));
    format!("{:.2} {unit}", nanoseconds / scale)
}
