//! The ready-made operators beside XNNPACK's.

use anyhow::{Result, ensure};
use lanefuse::ops::{self, ClampedAdd, Quantization, QuantizedAdd, RowStrides};
use lanefuse::{Element, Settings, Target, Type};
use libloading::Library;

use crate::peers;
use crate::timing::{Contender, Output, Race, random_array};

/// XNNPACK may read this far past its inputs.
const PADDING: usize = 64;

type Create = unsafe extern "C" fn(*const u8, *const u8, *mut u8, usize) -> *mut ();

/// Races `ours` against the operator that xnnpack.c makes under `name`.
fn race<T: Element, U: Element + bytemuck::Pod>(
    library: &Library,
    name: &str,
    (bytes, bounds): (usize, (f64, f64)),
    mut ours: impl FnMut(&[T], &[T], &mut [U]) -> Result<(), lanefuse::Error>,
) -> Result<()> {
    let elements = bytes / size_of::<T>();
    let [a, b] = [0, 1].map(|seed| random_array(T::TYPE, elements + PADDING, bounds, seed));
    let [mut y, mut theirs] = [(); 2].map(|()| Output::new(U::TYPE, elements));
    let output = theirs.bytes().as_mut_ptr();
    // SAFETY: xnnpack.c defines these with these signatures, and the arrays outlive the operator's
    // last run.
    let (operator, run) = unsafe {
        let create = library.get::<Create>(name)?;
        let operator = create(a.as_bytes().as_ptr(), b.as_bytes().as_ptr(), output, elements);
        (operator, *library.get::<unsafe extern "C" fn(*mut ())>("run")?)
    };
    ensure!(!operator.is_null(), "XNNPACK refuses `{name}`");
    let (a, b) = (&a.as_slice()?[..elements], &b.as_slice()?[..elements]);
    let output = bytemuck::cast_slice_mut(y.bytes());
    let contenders: Vec<Contender<'_>> = vec![
        ("lanefuse", Box::new(|| ours(a, b, output).expect("the arguments are valid"))),
        // SAFETY: the operator has been set up.
        ("xnnpack", Box::new(|| unsafe { run(operator) })),
    ];
    Race::run(name, T::TYPE, elements, contenders);
    // Each side rounds its fixed-point sum in its own way.
    let tolerance = if U::TYPE == Type::U8 { 1.5 } else { 0.0 };
    ensure!(y.agrees(&mut theirs, tolerance)?, "XNNPACK and lanefuse disagree on `{name}`");
    Ok(())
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
