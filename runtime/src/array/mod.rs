//! Arrays: borrowed views of any layout, and owned results.

mod buffer;
mod convert;
mod owned;
mod strided;
mod view;

use half::{bf16, f16};
use lanefuse_ir::{Scalar, Type};

pub(crate) use buffer::Buffer;
pub use owned::Array;
pub(crate) use strided::{Extents, Geometry, Strided, Strides};
pub use view::{View, ViewMut};

mod sealed {
    pub trait Sealed {}
}

/// A Rust type that arrays can hold: `bool`, the integers of 8 to 64 bits, and the four floats.
pub trait Element: Copy + Send + Sync + Into<Scalar> + sealed::Sealed + 'static {
    /// The same type in the language.
    const TYPE: Type;

    /// Converts a number as the language's casts do.
    fn from_scalar(value: Scalar) -> Self;
}

macro_rules! elements {
    ($($rust:ty: $ty:ident = |$bits:ident| $value:expr;)*) => {$(
        impl sealed::Sealed for $rust {}

        impl Element for $rust {
            const TYPE: Type = Type::$ty;

            #[inline]
            fn from_scalar(value: Scalar) -> Self {
                let $bits = value.cast(Type::$ty).bits();
                $value
            }
        }
    )*};
}

elements! {
    bool: Bool = |bits| bits != 0;
    i8: I8 = |bits| bits as i8;
    i16: I16 = |bits| bits as i16;
    i32: I32 = |bits| bits as i32;
    i64: I64 = |bits| bits as i64;
    u8: U8 = |bits| bits as u8;
    u16: U16 = |bits| bits as u16;
    u32: U32 = |bits| bits as u32;
    u64: U64 = |bits| bits;
    f16: F16 = |bits| f16::from_bits(bits as u16);
    bf16: BF16 = |bits| bf16::from_bits(bits as u16);
    f32: F32 = |bits| f32::from_bits(bits as u32);
    f64: F64 = |bits| f64::from_bits(bits);
}
