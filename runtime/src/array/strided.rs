//! Where an array's elements lie, apart from who may touch them.

use std::fmt;

use lanefuse_ir::graph::MAX_RANK;
use lanefuse_ir::interpret::Offsets;
use lanefuse_ir::{Scalar, Type};
use smallvec::SmallVec;

use crate::{Error, ErrorKind};

pub(crate) type Extents = SmallVec<[usize; 4]>;
pub(crate) type Strides = SmallVec<[isize; 4]>;

/// An array's type, extents and strides (in elements).
#[derive(Clone, Debug)]
pub(crate) struct Geometry {
    pub ty: Type,
    pub shape: Extents,
    pub strides: Strides,
}

impl Geometry {
    /// No axes: one element.
    #[inline]
    pub fn scalar(ty: Type) -> Geometry {
        Geometry { ty, shape: SmallVec::new(), strides: SmallVec::new() }
    }

    /// One contiguous axis.
    #[inline]
    pub fn vector(ty: Type, length: usize) -> Geometry {
        Geometry {
            ty,
            shape: SmallVec::from_buf_and_len([length, 0, 0, 0], 1),
            strides: SmallVec::from_buf_and_len([1, 0, 0, 0], 1),
        }
    }

    /// Checks that the rank and the size in bytes are within the limits.
    #[inline]
    pub fn new(ty: Type, shape: &[usize], strides: &[isize]) -> Result<Geometry, Error> {
        let (rank, given) = (shape.len(), strides.len());
        if rank != given {
            return Err(Error::argument(format!("{rank} axes need {rank} strides, not {given}")));
        }
        check_shape(ty, shape)?;
        Ok(Geometry {
            ty,
            shape: Extents::from_slice(shape),
            strides: Strides::from_slice(strides),
        })
    }

    /// A gapless array whose axes lie in `order`, fastest first.
    pub fn dense(
        ty: Type,
        shape: &[usize],
        order: impl Iterator<Item = usize>,
    ) -> Result<Geometry, Error> {
        check_shape(ty, shape)?;
        let mut strides = Strides::from_elem(0, shape.len());
        let mut stride = 1;
        for axis in order {
            strides[axis] = stride;
            stride *= shape[axis].max(1) as isize;
        }
        Ok(Geometry { ty, shape: shape.into(), strides })
    }

    pub fn row_major(ty: Type, shape: &[usize]) -> Result<Geometry, Error> {
        Geometry::dense(ty, shape, (0..shape.len()).rev())
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// The size of the elements, without any gaps.
    pub fn bytes(&self) -> usize {
        self.len().saturating_mul(self.ty.bytes())
    }

    /// Each axis's extent and stride, outermost first.
    #[inline]
    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> + use<'_> {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    /// Whether the elements lie in row-major order with no gaps.
    pub fn is_row_major(&self) -> bool {
        self.len() == 0 || spans_in_turn(self.axes().rev())
    }

    /// Whether the elements lie in column-major order with no gaps.
    pub fn is_column_major(&self) -> bool {
        self.len() == 0 || spans_in_turn(self.axes())
    }

    /// Checks that every element lies among `length` when the first is at `offset`.
    #[inline]
    pub fn check_within(&self, offset: usize, length: usize) -> Result<(), Error> {
        let (mut low, mut high) = (offset as i128, offset as i128);
        for (extent, stride) in self.axes() {
            let reach = (extent as i128 - 1) * stride as i128;
            let end = if reach < 0 { &mut low } else { &mut high };
            *end = end.saturating_add(reach);
        }
        if self.len() == 0 || (low >= 0 && high < length as i128) {
            return Ok(());
        }
        Err(Error::argument(format!(
            "{self} with strides {:?} reaches elements {low} to {high}, but the data has {length}",
            self.strides
        )))
    }

    /// Checks that no two indices name one element: each axis must step over all faster ones.
    #[inline]
    pub fn check_distinct(&self) -> Result<(), Error> {
        let axes = || {
            let moving = self.axes().enumerate().filter(|&(_, (extent, _))| extent > 1);
            moving.map(|(axis, (extent, stride))| ((stride.unsigned_abs(), axis), extent))
        };
        let clears_faster_axes = |(own, _): ((usize, usize), usize)| {
            let faster = axes().filter(|&(other, _)| other < own);
            let reaches = faster.map(|((step, _), extent)| step.saturating_mul(extent - 1));
            own.0 > reaches.fold(0, usize::saturating_add)
        };
        if axes().all(clears_faster_axes) || self.len() == 0 {
            return Ok(());
        }
        Err(Error::argument(format!(
            "{self} with strides {:?} overlaps itself, so it cannot be written; \
             make each stride step over all the smaller ones",
            self.strides
        )))
    }
}

/// By hand, because comparing the slices calls `memcmp`, which costs as much as a short kernel.
impl PartialEq for Geometry {
    fn eq(&self, other: &Geometry) -> bool {
        self.ty == other.ty
            && self.shape.len() == other.shape.len()
            && self.axes().zip(other.axes()).all(|(ours, theirs)| ours == theirs)
    }
}

fn spans_in_turn(axes: impl Iterator<Item = (usize, isize)>) -> bool {
    axes.filter(|&(extent, _)| extent != 1)
        .try_fold(1, |next, (extent, stride)| (stride == next).then(|| next * extent as isize))
        .is_some()
}

#[inline]
fn check_shape(ty: Type, shape: &[usize]) -> Result<(), Error> {
    if shape.len() > MAX_RANK {
        let rank = shape.len();
        return Err(Error::argument(format!(
            "an array has {rank} dimensions; the limit is {MAX_RANK}"
        )));
    }
    let bytes = shape.iter().try_fold(ty.bytes(), |size, &n| size.checked_mul(n.max(1)));
    if bytes.is_none_or(|bytes| bytes > isize::MAX as usize) {
        let message = format!("{ty}{shape:?} is too large for memory; use a smaller shape");
        return Err(Error::new(ErrorKind::Memory, message));
    }
    Ok(())
}

impl fmt::Display for Geometry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.ty, self.shape)
    }
}

/// An array in memory. Its owner says for how long, and whether it may be written.
#[derive(Clone, Debug)]
pub(crate) struct Strided {
    /// The element whose indices are all 0; it need not be aligned.
    pub first: *mut u8,
    pub geometry: Geometry,
}

// SAFETY: this is only a description; each access is `unsafe` and argued by the owner.
unsafe impl Send for Strided {}
// SAFETY: as for `Send`.
unsafe impl Sync for Strided {}

impl Strided {
    /// Each element's address, in row-major order.
    fn addresses(&self) -> impl ExactSizeIterator<Item = *mut u8> + use<> {
        let (first, width) = (self.first, self.geometry.ty.bytes() as isize);
        Offsets::new(self.geometry.axes()).map(move |offset| first.wrapping_offset(offset * width))
    }

    /// The elements, in row-major order.
    ///
    /// # Safety
    ///
    /// They are initialised, and nothing writes them while the iterator is in use.
    pub unsafe fn load(&self) -> impl ExactSizeIterator<Item = Scalar> + use<> {
        let ty = self.geometry.ty;
        self.addresses().map(move |address| {
            // SAFETY: the address is that of an element, which the caller lets us read.
            let bits = unsafe {
                match ty.bytes() {
                    1 => address.read().into(),
                    2 => address.cast::<u16>().read_unaligned().into(),
                    4 => address.cast::<u32>().read_unaligned().into(),
                    _ => address.cast::<u64>().read_unaligned(),
                }
            };
            Scalar::from_bits(ty, bits)
        })
    }

    /// Overwrites the elements, in row-major order.
    ///
    /// # Safety
    ///
    /// The caller has exclusive access to them, and `elements` are of the array's type.
    pub unsafe fn store(&self, elements: impl Iterator<Item = Scalar>) {
        for (address, bits) in self.addresses().zip(elements.map(Scalar::bits)) {
            // SAFETY: the address is that of an element, which the caller lets us write.
            unsafe {
                match self.geometry.ty.bytes() {
                    1 => address.write(bits as u8),
                    2 => address.cast::<u16>().write_unaligned(bits as u16),
                    4 => address.cast::<u32>().write_unaligned(bits as u32),
                    _ => address.cast::<u64>().write_unaligned(bits),
                }
            }
        }
    }
}
