//! Arrays in device memory, and copies between them and the host's.

use std::mem::MaybeUninit;
use std::{fmt, slice};

use cudarc::driver::{CudaSlice, result};

use super::memory::{Loan, Memory};
use super::{Gpu, refusal};
use crate::array::{Alignment, Buffer, Geometry, Strided};
use crate::{Array, Error, Type, View, ViewMut};

/// An array in a GPU's memory; see [`Gpu::upload`] and [`Gpu::zeros`].
pub struct DeviceArray {
    memory: Memory,
    /// How many elements into the memory the one whose indices are all 0 lies.
    offset: usize,
    pub(super) geometry: Geometry,
}

/// The elements from an array's lowest to its highest, gaps included.
struct Span {
    /// How many lie below the one whose indices are all 0.
    below: usize,
    bytes: usize,
    /// Whether each of them belongs to the array.
    is_full: bool,
}

impl Span {
    fn of(geometry: &Geometry) -> Span {
        if geometry.len() == 0 {
            return Span { below: 0, bytes: 0, is_full: true };
        }
        let reaches = || geometry.axes().map(|(extent, stride)| (extent as isize - 1) * stride);
        let length = 1 + reaches().map(isize::unsigned_abs).sum::<usize>();
        Span {
            below: reaches().map(|reach| reach.min(0).unsigned_abs()).sum(),
            bytes: length * geometry.ty.bytes(),
            is_full: length == geometry.len() && geometry.check_distinct().is_ok(),
        }
    }

    /// New host memory for the span, and the array within it.
    fn stage(&self, geometry: &Geometry) -> Result<(Buffer, Strided), Error> {
        let buffer = Buffer::new(self.bytes, 1)?;
        let first = buffer.start().wrapping_add(self.below * geometry.ty.bytes());
        Ok((buffer, Strided { first, geometry: geometry.clone() }))
    }

    fn start(&self, array: &Strided) -> *mut MaybeUninit<u8> {
        array.first.wrapping_sub(self.below * array.geometry.ty.bytes()).cast()
    }
}

impl DeviceArray {
    /// Takes over memory that other CUDA code has filled. The other parameters are those of
    /// [`View::from_bytes`].
    pub fn from_memory(
        memory: CudaSlice<u8>,
        ty: Type,
        offset: usize,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<DeviceArray, Error> {
        let bytes = memory.len();
        let memory = Memory::adopt(memory).map_err(refusal("record an event"))?;
        let geometry = Geometry::new(ty, shape, strides)?;
        geometry.check_within(offset, bytes / ty.bytes())?;
        Ok(DeviceArray { offset: offset.min(bytes), memory, geometry })
    }

    /// The array's memory, and how many elements into it the one whose indices are all 0 lies.
    pub fn into_memory(self) -> (CudaSlice<u8>, usize) {
        (self.memory.into_slice(), self.offset)
    }

    /// The elements' type.
    pub fn ty(&self) -> Type {
        self.geometry.ty
    }

    /// Each axis's extent, outermost first.
    pub fn shape(&self) -> &[usize] {
        self.geometry.shape()
    }

    /// The distance, in elements, between neighbours along each axis.
    pub fn strides(&self) -> &[isize] {
        self.geometry.strides()
    }

    fn check_context(&self, gpu: &Gpu) -> Result<(), Error> {
        if self.memory.slice().context() == gpu.stream.context() {
            return Ok(());
        }
        Err(Error::argument(format!(
            "{self:?} belongs to another GPU or context; download it there and upload it here"
        )))
    }

    /// The first element's address, for work that is queued on `gpu` before the loan is dropped.
    pub(super) fn lend<'a>(&'a self, gpu: &'a Gpu) -> Result<(u64, Loan<'a>), Error> {
        self.check_context(gpu)?;
        let (start, loan) = self.memory.lend(&gpu.stream).map_err(refusal("use the GPU"))?;
        Ok((start + (self.offset * self.ty().bytes()) as u64, loan))
    }

    /// As [`lend`](Self::lend), for work that writes.
    pub(super) fn lend_mut<'a>(&'a mut self, gpu: &'a Gpu) -> Result<(u64, Loan<'a>), Error> {
        self.check_context(gpu)?;
        self.geometry.check_distinct()?;
        let skipped = (self.offset * self.ty().bytes()) as u64;
        let (start, loan) = self.memory.lend_mut(&gpu.stream).map_err(refusal("use the GPU"))?;
        Ok((start + skipped, loan))
    }
}

impl fmt::Debug for DeviceArray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on GPU {}", self.geometry, self.memory.slice().ordinal())
    }
}

impl Gpu {
    /// A row-major array of zeros.
    pub fn zeros(&self, ty: Type, shape: &[usize]) -> Result<DeviceArray, Error> {
        let geometry = Geometry::row_major(ty, shape)?;
        let mut slice = self.allocate(Span::of(&geometry).bytes)?;
        let cleared = self.stream.memset_zeros(&mut slice).and_then(|()| Memory::new(slice));
        Ok(DeviceArray { memory: cleared.map_err(refusal("clear an array"))?, offset: 0, geometry })
    }

    /// A copy of a host array. It keeps the strides, so gaps between elements take memory too.
    pub fn upload<'a>(&self, source: impl Into<View<'a>>) -> Result<DeviceArray, Error> {
        // SAFETY: the view's elements are initialised and borrowed.
        unsafe { self.copy_in(&source.into().strided) }
    }

    /// A row-major copy on the host, once the work that is queued on the array is done.
    pub fn download(&self, source: &DeviceArray) -> Result<Array, Error> {
        let geometry = Geometry::row_major(source.ty(), source.shape())?;
        // SAFETY: the new array is ours alone, and is filled or else dropped.
        unsafe {
            let array = Array::uninitialised(geometry, Alignment::CacheLine)?;
            self.copy_out(source, &array.strided)?;
            Ok(array)
        }
    }

    /// As [`download`](Gpu::download), into a host array of the same type and shape.
    pub fn download_into<'a>(
        &self,
        source: &DeviceArray,
        buffer: impl Into<ViewMut<'a>>,
    ) -> Result<(), Error> {
        let buffer = buffer.into();
        if (buffer.ty(), buffer.shape()) != (source.ty(), source.shape()) {
            let given = &buffer.strided.geometry;
            return Err(Error::argument(format!(
                "{source:?} needs a buffer of its own type and shape, not {given}"
            )));
        }
        // SAFETY: the buffer is borrowed exclusively, and has the array's type and shape.
        unsafe { self.copy_out(source, &buffer.strided) }
    }

    pub(super) fn unfilled(&self, geometry: Geometry) -> Result<DeviceArray, Error> {
        let span = Span::of(&geometry);
        let memory = Memory::new(self.allocate(span.bytes)?).map_err(refusal("record an event"))?;
        Ok(DeviceArray { memory, offset: span.below, geometry })
    }

    /// # Safety
    ///
    /// The elements of `host` are initialised, and nothing writes them meanwhile.
    pub(super) unsafe fn copy_in(&self, host: &Strided) -> Result<DeviceArray, Error> {
        let (mut array, span) = (self.unfilled(host.geometry.clone())?, Span::of(&host.geometry));
        if span.bytes == 0 {
            return Ok(array);
        }
        // The gaps are not ours to read, so the elements first move to memory that is.
        let staged = (!span.is_full).then(|| span.stage(&host.geometry)).transpose()?;
        let source = staged.as_ref().map_or(host, |(_, staged)| staged);
        let (to, loan) = array.memory.lend_mut(&self.stream).map_err(refusal("use the GPU"))?;
        // SAFETY: the whole span is the caller's elements or our own buffer, and `array` is as
        // large. The stream is drained before either can go away.
        let queued = unsafe {
            if staged.is_some() {
                source.copy_from(host);
            }
            let bytes = slice::from_raw_parts(span.start(source), span.bytes);
            result::memcpy_htod_async(to, bytes, self.stream.cu_stream())
        };
        drop(loan);
        queued.and(self.stream.synchronize()).map_err(refusal("copy an array to the GPU"))?;
        Ok(array)
    }

    /// # Safety
    ///
    /// The caller has exclusive access to `host`, which has the type and shape of `array`.
    pub(super) unsafe fn copy_out(&self, array: &DeviceArray, host: &Strided) -> Result<(), Error> {
        let span = Span::of(&array.geometry);
        let (first, _loan) = array.lend(self)?;
        if span.bytes == 0 {
            return Ok(());
        }
        // A true bool on the device may be any byte but 0, and in Rust it must be 1.
        let is_direct =
            span.is_full && host.geometry.strides() == array.strides() && array.ty() != Type::Bool;
        let staged = (!is_direct).then(|| span.stage(&array.geometry)).transpose()?;
        let destination = staged.as_ref().map_or(host, |(_, staged)| staged);
        let from = first - (span.below * array.ty().bytes()) as u64;
        // SAFETY: the whole span is the caller's elements or our own buffer, and lies within
        // `array`. The stream is drained before it is read or can go away.
        unsafe {
            let bytes = slice::from_raw_parts_mut(span.start(destination), span.bytes);
            let queued = result::memcpy_dtoh_async(bytes, from, self.stream.cu_stream());
            queued.and(self.stream.synchronize()).map_err(refusal("copy an array from the GPU"))?;
            if !is_direct {
                host.copy_from(destination);
            }
        }
        Ok(())
    }
}
