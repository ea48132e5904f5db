//! The interpreter's values: whole arrays in row-major order.

use smallvec::SmallVec;

use super::{Offsets, OutOfMemory};
use crate::{Scalar, Type};

pub(super) type Extents = SmallVec<[usize; 4]>;

#[derive(Clone)]
pub(super) struct Dense {
    pub shape: Extents,
    pub ty: Type,
    bytes: Vec<u8>,
}

impl Dense {
    /// Fills an array from `elements`, in row-major order.
    pub fn collect(
        ty: Type,
        shape: Extents,
        elements: impl Iterator<Item = Scalar>,
    ) -> Result<Dense, OutOfMemory> {
        let size = shape.iter().fold(ty.bytes(), |size, &extent| size.saturating_mul(extent));
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(size).map_err(|_| OutOfMemory { bytes: size })?;
        for element in elements.take(size / ty.bytes()) {
            debug_assert_eq!(element.ty(), ty);
            let bits = element.bits();
            match ty.bytes() {
                1 => bytes.push(bits as u8),
                2 => bytes.extend_from_slice(&(bits as u16).to_ne_bytes()),
                4 => bytes.extend_from_slice(&(bits as u32).to_ne_bytes()),
                _ => bytes.extend_from_slice(&bits.to_ne_bytes()),
            }
        }
        Ok(Dense { shape, ty, bytes })
    }

    pub fn zeros(ty: Type, shape: Extents) -> Result<Dense, OutOfMemory> {
        Dense::collect(ty, shape, std::iter::repeat(Scalar::from_bits(ty, 0)))
    }

    /// The positions of the elements at one index of an axis, which is counted from the end.
    pub fn slice_positions(
        &self,
        (axis, index): (usize, usize),
    ) -> impl Iterator<Item = isize> + use<> {
        let mut axes = self.axes();
        let (_, stride) = std::mem::replace(&mut axes[self.shape.len() - 1 - axis], (1, 0));
        Offsets::new(axes.into_iter()).map(move |offset| offset + index as isize * stride)
    }

    /// The element at a row-major position.
    #[inline]
    pub fn get(&self, position: isize) -> Scalar {
        let position = position as usize;
        let bits = match self.ty.bytes() {
            1 => self.bytes[position].into(),
            2 => u16::from_ne_bytes(self.bytes.as_chunks().0[position]).into(),
            4 => u32::from_ne_bytes(self.bytes.as_chunks().0[position]).into(),
            _ => u64::from_ne_bytes(self.bytes.as_chunks().0[position]),
        };
        Scalar::from_bits(self.ty, bits)
    }

    /// Replaces the element at a row-major position.
    pub fn set(&mut self, position: isize, element: Scalar) {
        let bytes = self.ty.bytes();
        let all = element.bits().to_ne_bytes();
        let own = if cfg!(target_endian = "little") { &all[..bytes] } else { &all[8 - bytes..] };
        self.bytes[position as usize * bytes..][..bytes].copy_from_slice(own);
    }

    /// Each axis's extent and stride, outermost first; axes of extent 1 have stride 0.
    pub fn axes(&self) -> SmallVec<[(usize, isize); 4]> {
        let mut axes = SmallVec::from_elem((1, 0), self.shape.len());
        let mut stride = 1isize;
        for (axis, &extent) in axes.iter_mut().zip(&self.shape).rev() {
            *axis = (extent, if extent == 1 { 0 } else { stride });
            stride = stride.wrapping_mul(extent as isize);
        }
        axes
    }

    /// The elements of this array once it is broadcast to `shape`.
    pub fn broadcast(&self, shape: &[usize]) -> impl Iterator<Item = Scalar> + use<'_> {
        let mut axes: SmallVec<[(usize, isize); 4]> = shape.iter().map(|&n| (n, 0)).collect();
        for (axis, (_, stride)) in axes.iter_mut().rev().zip(self.axes().into_iter().rev()) {
            axis.1 = stride;
        }
        Offsets::new(axes.into_iter()).map(|position| self.get(position))
    }
}
