//! Loads a program's PTX and queues its nests.

use std::sync::{Arc, Mutex, PoisonError};

use cudarc::driver::{CudaContext, CudaFunction, DevicePtrMut, LaunchConfig, PushKernelArg};
use cudarc::nvrtc::Ptx;
use lanefuse_codegen::ptx::{BLOCK_THREADS, Launch, Module};
use lanefuse_ir::graph::Graph;
use lanefuse_ir::layout::Layout;
use lanefuse_ir::program::Argument;

use super::{Gpu, refusal};
use crate::Error;
use crate::call::Resolved;

/// A program for any GPU. The driver compiles it for each one on first use there.
pub(crate) struct DeviceCode {
    module: Module,
    loaded: Mutex<Vec<Arc<Loaded>>>,
}

struct Loaded {
    context: Arc<CudaContext>,
    /// One for each nest.
    functions: Vec<CudaFunction>,
}

/// Calls return before their kernels end, so one may still be running when its code is dropped.
impl Drop for Loaded {
    fn drop(&mut self) {
        // An error that is waiting to be reported would stop that, so it is set aside.
        let waiting = self.context.check_err();
        self.context.record_err(waiting.and(self.context.synchronize()));
    }
}

impl DeviceCode {
    pub fn compile(graph: &Graph, layouts: &[Layout]) -> DeviceCode {
        DeviceCode { module: Module::compile(graph, layouts), loaded: Mutex::default() }
    }

    fn load(&self, context: &Arc<CudaContext>) -> Result<Arc<Loaded>, Error> {
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = loaded.iter().find(|known| known.context == *context) {
            return Ok(known.clone());
        }
        let functions = context.load_module(Ptx::from_src(&self.module.text)).and_then(|module| {
            self.module.entries.iter().map(|entry| module.load_function(&entry.name)).collect()
        });
        let functions = functions.map_err(refusal("load the kernel"))?;
        loaded.push(Arc::new(Loaded { context: context.clone(), functions }));
        Ok(loaded[loaded.len() - 1].clone())
    }

    /// Queues the program on `words`: each operand's device address, or a scalar's bits.
    ///
    /// # Safety
    ///
    /// The code was compiled for `call`, and the arrays have its geometry. Those that are written
    /// overlap no other, and none is freed or used on another stream before this work is done.
    pub(super) unsafe fn queue(
        &self,
        gpu: &Gpu,
        call: &Resolved,
        words: &[u64],
    ) -> Result<(), Error> {
        let (Module { interface, entries, .. }, stream) = (&self.module, &gpu.stream);
        let loaded = self.load(stream.context())?;
        let launches: Vec<Option<Launch>> =
            entries.iter().map(|entry| entry.launch(&call.extents, gpu.resident_threads)).collect();

        // All memory is had before anything is written. It is freed in stream order, so only
        // once the nests have run.
        let mut temporaries = Vec::new();
        let mut allocate = |bytes: usize| -> Result<u64, Error> {
            let mut memory = gpu.allocate(bytes)?;
            let address = memory.device_ptr_mut(stream).0;
            temporaries.push(memory);
            Ok(address)
        };
        let buffer = match launches.iter().flatten().map(|launch| launch.buffer_bytes).max() {
            None | Some(0) => 0,
            Some(bytes) => allocate(bytes)?,
        };
        let scratch = interface.scratch.iter().map(|size| allocate(size.evaluate(&call.extents)));
        let scratch = scratch.collect::<Result<Vec<_>, _>>()?;
        let word = |&argument: &Argument| match argument {
            Argument::Address(operand) | Argument::Value(operand) => words[operand as usize],
            Argument::Extent(dim) => call.extents[dim.0 as usize] as u64,
            Argument::Stride { operand, axis } => {
                call.operands[operand as usize].strides()[axis as usize] as u64
            }
            Argument::Scratch(buffer) => scratch[buffer as usize],
            _ => todo!(),
        };
        let mut arguments: Vec<u64> = interface.arguments.iter().map(word).collect();
        if self.module.has_argument_block() {
            // The driver has read pageable memory by the time that it returns.
            let block = stream.clone_htod(bytemuck::cast_slice::<u64, u8>(&arguments));
            let mut block = block.map_err(refusal("copy the arguments to the GPU"))?;
            arguments = vec![block.device_ptr_mut(stream).0];
            temporaries.push(block);
        }

        for (function, launch) in loaded.functions.iter().zip(launches) {
            let Some(launch) = launch else { continue };
            let parameters = launch.parameters(buffer);
            let mut builder = stream.launch_builder(function);
            for parameter in parameters.iter().chain(&arguments) {
                builder.arg(parameter);
            }
            let configuration = LaunchConfig {
                grid_dim: (launch.blocks, 1, 1),
                block_dim: (BLOCK_THREADS as u32, 1, 1),
                shared_mem_bytes: launch.shared_bytes,
            };
            // SAFETY: the entry point takes these 64-bit parameters, and touches only the memory
            // allocated above and the elements that the caller vouches for.
            unsafe { builder.launch(configuration) }.map_err(refusal("launch the kernel"))?;
        }
        Ok(())
    }
}
