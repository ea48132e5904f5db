//! Quantisation, filling and comparison.

use crate::{Argument, BinaryOpType, Error, Kernel, Scalar, Settings, Type, View, ViewMut, kernel};

/// Stores `x * multiplier`, rounded with ties to even, in an array of `i8` or `i16`.
///
/// `i8` saturates at ±127 and `i16` at -32768 and 32767. NaN gives 0.
///
/// ```
/// let mut q = [0i8; 4];
/// lanefuse::ops::quantize(&[0.25f32, 0.75, -1e9, 3.0], 2.0, &mut q, lanefuse::Target::Native)?;
/// assert_eq!(q, [0, 2, -127, 6]);
/// # Ok::<(), lanefuse::Error>(())
/// ```
pub fn quantize<'a>(
    x: impl Into<View<'a>>,
    multiplier: f32,
    out: impl Into<ViewMut<'a>>,
    on: impl Into<Settings>,
) -> Result<(), Error> {
    let out = out.into();
    let kernel = match out.ty() {
        Type::I8 => kernel!("i8(clamp(round(x * multiplier), -127, 127))")?,
        Type::I16 => kernel!("i16(round(x * multiplier))")?,
        other => return Err(Error::argument(format!("cannot quantise to {other}; use i8 or i16"))),
    };
    let call = kernel.call().settings(on).input("x", x.into());
    call.input("multiplier", Scalar::from(multiplier)).output("out", out).run().map(drop)
}

/// Stores `q * scale`, computed in `f32`, in an array of floats.
///
/// ```
/// let mut x = [0.0f32; 3];
/// lanefuse::ops::dequantize(&[-127i8, 0, 6], 0.5, &mut x, lanefuse::Target::Native)?;
/// assert_eq!(x, [-63.5, 0.0, 3.0]);
/// # Ok::<(), lanefuse::Error>(())
/// ```
pub fn dequantize<'a>(
    q: impl Into<View<'a>>,
    scale: f32,
    out: impl Into<ViewMut<'a>>,
    on: impl Into<Settings>,
) -> Result<(), Error> {
    let out = out.into();
    let kernel = match out.ty() {
        Type::F16 => kernel!("f16(f32(q) * scale)")?,
        Type::BF16 => kernel!("bf16(f32(q) * scale)")?,
        Type::F32 | Type::F64 => kernel!("f32(q) * scale")?,
        other => {
            return Err(Error::argument(format!("cannot dequantise to {other}; use a float type")));
        }
    };
    let call = kernel.call().settings(on).input("q", q.into());
    call.input("scale", Scalar::from(scale)).output("out", out).run().map(drop)
}

/// Sets every element to `value`: a number that the array can hold, or an array to broadcast.
///
/// ```
/// let mut grid = ndarray::Array2::<f32>::zeros((2, 3));
/// lanefuse::ops::fill(grid.column_mut(1), 7, lanefuse::Target::Native)?;
/// assert_eq!(grid, ndarray::array![[0.0, 7.0, 0.0], [0.0, 7.0, 0.0]]);
/// # Ok::<(), lanefuse::Error>(())
/// ```
pub fn fill<'a>(
    out: impl Into<ViewMut<'a>>,
    value: impl Into<Argument<'a>>,
    on: impl Into<Settings>,
) -> Result<(), Error> {
    kernel!("value")?.call().settings(on).input("value", value).output("out", out).run().map(drop)
}

/// In one pass, stores 1 in `mask` and 0 in `complement` where `comparison` holds between `a`
/// and `b`, and the reverse where it does not.
///
/// ```
/// use lanefuse::{BinaryOpType, Target, ops};
///
/// let (mut above, mut rest) = ([0.0f32; 3], [0.0f32; 3]);
/// let x = [1.0f32, 5.0, f32::NAN];
/// ops::compare(BinaryOpType::GreaterThan, &x, 2.0, &mut above, &mut rest, Target::Native)?;
/// assert_eq!((above, rest), ([0.0, 1.0, 0.0], [1.0, 0.0, 1.0]));
/// # Ok::<(), lanefuse::Error>(())
/// ```
pub fn compare<'a>(
    comparison: BinaryOpType,
    a: impl Into<Argument<'a>>,
    b: impl Into<Argument<'a>>,
    mask: impl Into<ViewMut<'a>>,
    complement: impl Into<ViewMut<'a>>,
    on: impl Into<Settings>,
) -> Result<(), Error> {
    if !comparison.yields_bool() {
        let message = format!("{comparison} does not yield a bool; use one such as LESS_THAN");
        return Err(Error::argument(message));
    }
    let source = format!("let holds = {comparison}(a, b); mask = holds; complement = !holds;");
    let kernel = Kernel::cached(&source)?;
    let call = kernel.call().settings(on).input("a", a.into()).input("b", b.into());
    call.output("mask", mask.into()).output("complement", complement.into()).run().map(drop)
}
