//! The ready-made operators beside XNNPACK's.

use anyhow::Result;
use lanefuse::ops::{self, ClampedAdd, Quantization, QuantizedAdd, RowStrides};
use lanefuse::{Element, Settings, Target, Type};
use libloading::Library;

use crate::peers;
use crate::timing::{Contender, Output, Race, random_array};

/// XNNPACK may read this far past its inputs.
const PADDING: usize = 64;

type Run = unsafe extern "C" fn(*const u8, *const u8, *mut u8, usize, u32) -> bool;

/// Races `ours` against the operator that xnnpack.c makes under `name`.
fn race<T: Element, U: Element + bytemuck::Pod>(
    library: &Library,
    name: &str,
    (bytes, bounds): (usize, (f64, f64)),
    mut ours: impl FnMut(&[T], &[T], &mut [U]) -> Result<(), lanefuse::Error>,
) -> Result<()> {
    let elements = bytes / size_of::<T>();
    let [a, b] = [0, 1].map(|seed| random_array(T::TYPE, elements + PADDING, bounds, seed));
    // SAFETY: xnnpack.c gives each operator this signature.
    let operator: Run = *unsafe { library.get(name) }?;
    let theirs = |output: &mut Output, calls| {
        let [a, b] = [&a, &b].map(|array| array.as_bytes().as_ptr());
        // SAFETY: each array has `elements` elements of the operator's type, and the inputs are padded.
        let ran = unsafe { operator(a, b, output.bytes().as_mut_ptr(), elements, calls) };
        assert!(ran, "XNNPACK refuses `{name}`");
    };
    let (a, b) = (&a.as_slice()?[..elements], &b.as_slice()?[..elements]);
    let ours = |output: &mut Output, calls| {
        let y = bytemuck::cast_slice_mut(output.bytes());
        (0..calls).for_each(|_| ours(a, b, y).expect("the arguments are valid"));
    };
    let contenders: Vec<Contender<'_>> =
        vec![("lanefuse", Box::new(ours)), ("xnnpack", Box::new(theirs))];
    // Each side rounds its fixed-point sum in its own way.
    let tolerance = if U::TYPE == Type::U8 { 1.5 } else { 0.0 };
    Race::run((name, T::TYPE), Output::new(U::TYPE, elements), Some(tolerance), contenders)
        .map(drop)
}

/// The parameters are those of xnnpack.c.
pub fn run(target: Target, bytes: usize) -> Result<()> {
    let library = peers::build(include_str!("xnnpack.c"), target, &["-lXNNPACK"])?;
    let settings = Settings::from(target).threads(1);
    let scales = [(0.75, 121), (1.25, 127), (1.5, 133)]
        .map(|(scale, zero_point)| Quantization { scale, zero_point });
    let mut add = QuantizedAdd::new(RowStrides::dense(bytes), scales, 0..=255, settings)?;
    race(&library, "add_u8", (bytes, (0.0, 255.0)), |a, b, y| add.run(1, a, b, y))?;
    let floats = (bytes, (-40.0, 40.0));
    race::<f32, i8>(&library, "quantize", floats, |a, _, y| ops::quantize(a, 4.0, y, settings))?;
    let mut add = ClampedAdd::new(RowStrides::dense(bytes / 4), -50.0..=50.0, settings)?;
    race(&library, "add_f32", floats, |a, b, y| add.run(1, a, b, y))
}
