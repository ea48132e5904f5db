//! Device arrays that pass between threads. The mock driver stops at any use that is out of order.

use std::thread;

use lanefuse::cuda::cudarc::driver::CudaContext;
use lanefuse::cuda::{DeviceArray, Gpu};
use lanefuse::{Kernel, Type};

use super::device::{download, first_gpu};

fn elsewhere<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    thread::scope(|scope| scope.spawn(work).join().unwrap())
}

#[test]
fn an_array_is_freed_on_a_thread_with_no_context() {
    let Some(_) = first_gpu() else { return };
    // In a context that has made a stream, cudarc's own waits would bind the thread.
    let gpu = Gpu::on_stream(CudaContext::new(0).unwrap().default_stream()).unwrap();
    // Together they are more than the mock has.
    for _ in 0..9 {
        let array = gpu.zeros(Type::U8, &[1 << 27]).unwrap();
        elsewhere(|| drop(array));
    }
    gpu.synchronize().unwrap();
}

#[test]
fn each_threads_own_stream_waits_for_the_others() {
    let Some(_) = first_gpu() else { return };
    let context = CudaContext::new(0).unwrap();
    let own = || Gpu::on_stream(context.per_thread_stream()).unwrap();
    let kernel = Kernel::parse("x = 2*x + 1;").unwrap();
    let step =
        |gpu: &Gpu, x: &mut DeviceArray| drop(gpu.call(&kernel).inout("x", x).run().unwrap());

    let (first, mut x) = (own(), own().zeros(Type::F32, &[100]).unwrap());
    elsewhere(|| step(&own(), &mut x));
    step(&first, &mut x);
    elsewhere(|| step(&first, &mut x));

    // The memory goes to other code on one thread, and comes back on another.
    let (mut memory, _) = x.into_memory();
    first.stream().memset_zeros(&mut memory.slice_mut(..4)).unwrap();
    let mut x = elsewhere(|| {
        let mut x = DeviceArray::from_memory(memory, Type::F32, 0, &[100], &[1]).unwrap();
        step(&own(), &mut x);
        x
    });
    assert_eq!(download(&first, &x)[..2], [1.0, 15.0]);

    // It is not freed under a kernel that another thread has queued.
    step(&first, &mut x);
    elsewhere(|| drop(x));
    first.synchronize().unwrap();
}
