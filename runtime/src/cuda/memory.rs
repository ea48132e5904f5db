//! An allocation on a GPU. All its uses and its freeing have one order, whichever streams and
//! threads they are on. cudarc's events would remember only the latest reader.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cudarc::driver::{
    CudaEvent, CudaSlice, CudaStream, DevicePtr, DevicePtrMut, DriverError, SyncOnDrop,
};

/// `CU_STREAM_PER_THREAD`, a handle that means a different stream on each thread.
const PER_THREAD: usize = 2;

pub(super) struct Memory {
    /// It is absent only once it has been given away.
    slice: Option<CudaSlice<u8>>,
    order: Order,
}

/// What comes after every use so far.
enum Order {
    /// The stream that made the memory.
    Stream(Arc<CudaStream>),
    /// An event, since no other thread can name a per-thread stream.
    Event(Mutex<CudaEvent>),
}

/// Work that is queued on a stream while this lives comes before every later use.
pub(super) struct Loan<'a> {
    _recorded: SyncOnDrop<'a>,
    order: &'a Order,
    stream: &'a CudaStream,
}

impl Order {
    fn lock(event: &Mutex<CudaEvent>) -> MutexGuard<'_, CudaEvent> {
        event.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes `stream` wait for every use so far.
    fn precede(&self, stream: &CudaStream) -> Result<(), DriverError> {
        match self {
            Order::Stream(home) if **home == *stream => stream.context().bind_to_thread(),
            Order::Stream(home) => stream.join(home),
            Order::Event(event) => stream.wait(&Order::lock(event)),
        }
    }

    /// Counts what has been queued on `stream` among the uses.
    fn follow(&self, stream: &CudaStream) -> Result<(), DriverError> {
        match self {
            Order::Stream(home) if **home == *stream => Ok(()),
            Order::Stream(home) => home.join(stream),
            Order::Event(event) => {
                // Another thread may have read the memory meanwhile.
                let event = Order::lock(event);
                stream.wait(&event).and_then(|()| event.record(stream))
            }
        }
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        self.stream.context().record_err(self.order.follow(self.stream));
    }
}

impl Memory {
    /// Memory that this thread has just allocated.
    pub fn new(slice: CudaSlice<u8>) -> Result<Memory, DriverError> {
        let stream = slice.stream().clone();
        Memory::after(slice, &stream)
    }

    /// Memory that any thread may have queued work on. The default stream waits for all the
    /// per-thread ones.
    pub fn adopt(slice: CudaSlice<u8>) -> Result<Memory, DriverError> {
        let stream = slice.context().default_stream();
        Memory::after(slice, &stream)
    }

    fn after(slice: CudaSlice<u8>, earlier: &CudaStream) -> Result<Memory, DriverError> {
        let order = match slice.stream().cu_stream().addr() {
            PER_THREAD => Order::Event(earlier.record_event(None)?.into()),
            _ => Order::Stream(slice.stream().clone()),
        };
        Ok(Memory { slice: Some(slice), order })
    }

    pub fn slice(&self) -> &CudaSlice<u8> {
        self.slice.as_ref().expect("the memory is still ours")
    }

    /// The slice, ready for work on its own stream.
    pub fn into_slice(mut self) -> CudaSlice<u8> {
        self.release().expect("the memory is still ours")
    }

    /// The address, for work on a `stream` of the memory's context.
    pub fn lend<'a>(&'a self, stream: &'a CudaStream) -> Result<(u64, Loan<'a>), DriverError> {
        self.order.precede(stream)?;
        let (address, _recorded) = self.slice().device_ptr(stream);
        Ok((address, Loan { _recorded, order: &self.order, stream }))
    }

    /// As [`lend`](Self::lend), for work that writes.
    pub fn lend_mut<'a>(
        &'a mut self,
        stream: &'a CudaStream,
    ) -> Result<(u64, Loan<'a>), DriverError> {
        self.order.precede(stream)?;
        let slice = self.slice.as_mut().expect("the memory is still ours");
        let (address, _recorded) = slice.device_ptr_mut(stream);
        Ok((address, Loan { _recorded, order: &self.order, stream }))
    }

    /// cudarc frees a slice on its stream, in whichever context is current. This makes that the
    /// slice's own.
    fn release(&mut self) -> Option<CudaSlice<u8>> {
        let slice = self.slice.take()?;
        // An error that is waiting to be reported would stop that, so it is set aside.
        let waiting = slice.context().check_err();
        slice.context().record_err(waiting.and(self.order.precede(slice.stream())));
        Some(slice)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.release();
    }
}
