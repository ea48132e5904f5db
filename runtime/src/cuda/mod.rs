//! Kernels on an NVIDIA GPU, with arrays that stay there between calls.
//!
//! [`Target::Cuda`] runs an ordinary call by copying its arrays to the first
//! GPU and back. A [`Gpu`] avoids the copies:
//!
//! ```no_run
//! use lanefuse::Kernel;
//! use lanefuse::cuda::Gpu;
//!
//! let gpu = Gpu::new(0)?;
//! let mut x = gpu.upload(&[1.0f32, 2.0, 3.0])?;
//! let scale = Kernel::parse("x = x * gain; total = sum(x);")?;
//! let outputs = gpu.call(&scale).inout("x", &mut x).input("gain", 0.5).run()?;
//! assert_eq!(gpu.download(&outputs["total"])?.item::<f32>()?, 3.0);
//! # Ok::<(), lanefuse::Error>(())
//! ```

mod array;
mod call;
mod code;
mod copying;
mod memory;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

pub use cudarc;
use cudarc::driver::sys::{CUdevice_attribute as Attribute, CUevent_flags, CUresult};
use cudarc::driver::{CudaContext, CudaSlice, CudaStream, DriverError};

use crate::ops::Seed;
use crate::{Error, ErrorKind, Kernel, Scalar, Target};
pub use array::DeviceArray;
pub use call::{DeviceCall, DeviceInput};
pub(crate) use code::DeviceCode;
pub(crate) use copying::run_on_host_arrays;

/// The compute capability that the PTX is written for.
const OLDEST_CAPABILITY: (i32, i32) = (7, 0);

/// A GPU, and the stream on which its work is queued. Calls return before their work is done;
/// [`download`](Gpu::download) and [`synchronize`](Gpu::synchronize) wait for it.
#[derive(Clone, Debug)]
pub struct Gpu {
    stream: Arc<CudaStream>,
    /// How many threads it can hold at once.
    resident_threads: usize,
}

/// Says what the driver refused to do, and why.
fn refusal(action: impl std::fmt::Display) -> impl FnOnce(DriverError) -> Error {
    move |error| {
        let cause = error.error_string().unwrap_or(c"unknown error").to_string_lossy();
        let (kind, fix) = match error.0 {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => {
                (ErrorKind::Memory, "; drop other device arrays, or work in smaller parts")
            }
            CUresult::CUDA_ERROR_INVALID_DEVICE => (ErrorKind::Target, "; GPUs count from 0"),
            _ => (ErrorKind::Target, ""),
        };
        Error::new(kind, format!("the CUDA driver cannot {action}: {cause}{fix}"))
    }
}

impl Gpu {
    /// The GPU of this number, counted from 0, with its default stream.
    pub fn new(ordinal: usize) -> Result<Gpu, Error> {
        // A context takes long to make, and ends with its last user, so each stays open.
        static OPEN: Mutex<BTreeMap<usize, Gpu>> = Mutex::new(BTreeMap::new());
        // cudarc would panic without a driver.
        Target::Cuda.check()?;
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(gpu) = open.get(&ordinal) {
            return Ok(gpu.clone());
        }
        let context = CudaContext::new(ordinal.min(i32::MAX as usize));
        let context = context.map_err(refusal(format_args!("open GPU {ordinal}")))?;
        let gpu = Gpu::on_stream(context.default_stream())?;
        Ok(open.entry(ordinal).or_insert(gpu).clone())
    }

    /// The GPU that `stream` belongs to, with all work queued on that stream. An array may be used
    /// on any stream of the context that made it, and each use waits for the earlier ones.
    ///
    /// A per-thread stream is that of whichever thread makes each call, or waits.
    pub fn on_stream(stream: Arc<CudaStream>) -> Result<Gpu, Error> {
        let ask =
            |attribute| stream.context().attribute(attribute).map_err(refusal("describe the GPU"));
        let major = ask(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = ask(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        if (major, minor) < OLDEST_CAPABILITY {
            let message = format!(
                "the GPU has compute capability {major}.{minor}, and `cuda` needs 7.0 (Volta) or \
                 later; use the target `native`"
            );
            return Err(Error::new(ErrorKind::Target, message));
        }
        let resident_threads = ask(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?
            * ask(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?;
        Ok(Gpu { stream, resident_threads: resident_threads as usize })
    }

    /// The stream, for other CUDA work to join.
    pub fn stream(&self) -> &Arc<CudaStream> {
        &self.stream
    }

    /// Starts a call on device arrays.
    pub fn call<'a>(&'a self, kernel: &'a Kernel) -> DeviceCall<'a> {
        DeviceCall::new(self, kernel)
    }

    /// Waits for all queued work, and reports any failure of it.
    pub fn synchronize(&self) -> Result<(), Error> {
        self.stream.synchronize().map_err(refusal("finish the queued work"))
    }

    /// How long the GPU takes over the work that `queue` gives it, by CUDA events.
    pub fn time(&self, queue: impl FnOnce() -> Result<(), Error>) -> Result<Duration, Error> {
        let now = || self.stream.record_event(Some(CUevent_flags::CU_EVENT_DEFAULT));
        let start = now().map_err(refusal("record an event"))?;
        queue()?;
        let elapsed = now().and_then(|end| start.elapsed_ms(&end));
        Ok(Duration::from_secs_f32(
            elapsed.map_err(refusal("time the queued work"))?.max(0.0) / 1e3,
        ))
    }

    /// Fills a float array with the numbers that [`ops::fill_uniform`](crate::ops::fill_uniform)
    /// gives on the host, in row-major order.
    pub fn fill_uniform(&self, out: &mut DeviceArray, seed: impl Seed) -> Result<(), Error> {
        self.draw("uniform", out, seed.into_key())
    }

    /// As [`fill_uniform`](Gpu::fill_uniform), for [`ops::fill_normal`](crate::ops::fill_normal).
    pub fn fill_normal(&self, out: &mut DeviceArray, seed: impl Seed) -> Result<(), Error> {
        self.draw("normal", out, seed.into_key())
    }

    fn draw(&self, generator: &str, out: &mut DeviceArray, key: u64) -> Result<(), Error> {
        let kernel = Kernel::cached(&format!("{generator}(seed, {})", out.ty()))?;
        let call = self.call(&kernel).shape(out.shape()).input("seed", Scalar::from(key));
        call.output("out", out).run().map(drop)
    }

    /// Memory with any contents. It is at least a byte, since the driver refuses to allocate none.
    fn allocate(&self, bytes: usize) -> Result<CudaSlice<u8>, Error> {
        // SAFETY: any byte that the device holds is a valid `u8`.
        unsafe { self.stream.alloc(bytes.max(1)) }
            .map_err(refusal(format_args!("allocate {bytes} bytes")))
    }
}
