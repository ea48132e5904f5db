//! `lanefuse bench` and `lanefuse build` for the target `cuda`.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use lanefuse::cuda::{DeviceArray, Gpu};
use lanefuse::{Array, Kernel, Module, Number, Stage, Target};
use lanefuse_aot::read_source;

use crate::atomic;
use crate::job::{Input, Job};

enum Operand {
    Number(Number),
    Read(DeviceArray),
    Updated(DeviceArray),
    Written(DeviceArray),
}

/// A call whose arrays have been copied to the first GPU.
pub struct Resident<'a> {
    gpu: Gpu,
    job: &'a Job<'a>,
    operands: Vec<(&'a str, Operand)>,
}

impl<'a> Resident<'a> {
    pub fn new(job: &'a Job, inputs: &[Input], outputs: &'a [(String, Array)]) -> Result<Self> {
        let (gpu, mut operands) = (Gpu::new(0)?, Vec::new());
        for (binding, input) in job.args.bindings.iter().zip(inputs) {
            let operand = match input {
                Input::Number(number) => Operand::Number(*number),
                Input::Read(array) => Operand::Read(gpu.upload(array.view()?)?),
                Input::Updated(array) => Operand::Updated(gpu.upload(array.view()?)?),
                Input::Described(ty) => bail!("`{ty}` is only a type"),
            };
            operands.push((binding.name.as_str(), operand));
        }
        for (name, array) in outputs {
            operands.push((name, Operand::Written(gpu.upload(array)?)));
        }
        Ok(Resident { gpu, job, operands })
    }

    /// Queues one call.
    pub fn call(&mut self, kernel: &Kernel) -> Result<(), lanefuse::Error> {
        let call = self.job.args.shape.iter().fold(self.gpu.call(kernel), |call, x| call.shape(x));
        let call = self.operands.iter_mut().fold(call, |call, (name, operand)| match operand {
            Operand::Number(number) => call.input(name, *number),
            Operand::Read(array) => call.input(name, &*array),
            Operand::Updated(array) => call.inout(name, array),
            Operand::Written(array) => call.output(name, array),
        });
        call.run().map(drop)
    }

    /// How long the GPU takes over this many calls.
    pub fn time(&mut self, kernel: &Kernel, calls: u32) -> Result<Duration> {
        Ok(self.gpu.clone().time(|| (0..calls).try_for_each(|_| self.call(kernel)))?)
    }
}

/// The file name and the PTX of each kernel that a file declares.
pub struct Modules(Vec<(String, String)>);

impl Modules {
    pub fn compile(file: &Path) -> Result<Modules> {
        let source =
            read_source(file).with_context(|| format!("cannot read `{}`", file.display()))?;
        let kernels = Module::parse(&source).and_then(|module| module.kernels());
        let kernels = kernels.map_err(lanefuse::Error::from)?;
        ensure!(!kernels.is_empty(), "the file declares no `kernel`, and a script has no types");
        let compile = |kernel: Kernel| {
            let name = format!("{}.ptx", kernel.name().unwrap_or_default());
            Ok((name, kernel.specialize([], Target::Cuda)?.emit(Stage::Asm)?))
        };
        Ok(Modules(kernels.into_iter().map(Kernel::from).map(compile).collect::<Result<_>>()?))
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        let cannot = |verb, path: &Path| format!("cannot {verb} `{}`", path.display());
        std::fs::create_dir_all(folder).with_context(|| cannot("create", folder))?;
        self.0.iter().try_for_each(|(name, text)| {
            let path = folder.join(name);
            atomic::write(&path, |file| Ok(file.write_all(text.as_bytes())?))
                .with_context(|| cannot("write", &path))
        })
    }
}
