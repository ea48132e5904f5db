//! Times built kernels beside the JIT's on one thread, in one process and on the same memory.
//!
//! `cargo bench -p lanefuse-cli` prints the ratios. It needs `cc`, to link a shared library.

use std::time::{Duration, Instant};

use anyhow::Result;
use lanefuse::{Array, Kernel, Type, ViewMut};
use libloading::Library;

const FORMULAS: [(&str, &str); 8] = [
    ("axpby", "2 * x + 3 * w"),
    ("bias_gelu", "gelu_tanh(x + w)"),
    ("costly_row", "x * exp(w)"),
    ("trig", "sin(x) * cos(x)"),
    ("layer_norm", "(x - mean(x, axis=-1)) * rsqrt(var(x, axis=-1) + 1e-5) * w"),
    ("softmax", "exp(x - max(x, axis=-1)) / sum(exp(x - max(x, axis=-1)), axis=-1)"),
    ("unit_norm", "x / sqrt(sum(x * x))"),
    ("noise", "x + normal(7)"),
];
const COLUMNS: usize = 1024;
const ROWS: [usize; 3] = [4, 256, 16384];

/// `(x, w, y, rows, cols)`
type Built = unsafe extern "C" fn(*const u8, *const u8, *mut u8, usize, usize);

fn time(calls: usize, mut call: impl FnMut()) -> Duration {
    let start = Instant::now();
    (0..calls).for_each(|_| call());
    start.elapsed()
}

/// The built kernel's fastest batch over the JIT's.
fn ratio(kernel: &Kernel, built: Built, rows: usize) -> Result<f64> {
    let random = |shape| Kernel::parse("normal(1)")?.call().shape(shape).run()?.into_array();
    let (shape, row) = ([rows, COLUMNS], [COLUMNS]);
    let (x, w) = (random(&shape)?, random(&row)?);
    let mut memory = Array::zeros(Type::F32, &[rows * COLUMNS + 16])?.into_vec::<f32>()?;
    let start = memory.as_ptr().align_offset(64);
    let y = &mut memory[start..][..rows * COLUMNS];

    let call = kernel.call().threads(1).input("x", &x).input("w", &w);
    let mut jit = call.output("y", ViewMut::new(y, &shape)?).prepare()?;
    let calls = (1024 / rows).max(1);
    let (mut best_jit, mut best_built) = (Duration::MAX, Duration::MAX);
    for _ in 0..(1 << 19) / (rows * calls) {
        let mut arguments = [(&x).into(), (&w).into(), ViewMut::new(y, &shape)?.into()];
        best_jit = best_jit.min(time(calls, || drop(jit.run(&mut arguments[..]))));
        drop(arguments);
        let (x, w, y) = (x.as_bytes().as_ptr(), w.as_bytes().as_ptr(), y.as_mut_ptr().cast());
        // SAFETY: the arrays have the declared type and shapes, and `y` is ours alone.
        best_built = best_built.min(time(calls, || unsafe { built(x, w, y, rows, COLUMNS) }));
    }
    Ok(best_built.div_duration_f64(best_jit))
}

fn main() -> Result<()> {
    let declaration = "(x: f32[rows, cols], w: f32[cols]) -> (y: f32[rows, cols])";
    let source = FORMULAS.map(|(name, y)| format!("kernel {name}{declaration} {{ y = {y}; }}"));
    let (source, folder) = (source.concat(), tempfile::tempdir()?);
    let library = lanefuse_aot::Builder::new().shared(true).compile("kernels", &source)?;
    anyhow::ensure!(!library.header().contains("scratch"), "`Built` has no scratch parameter");
    library.write(&folder)?;
    // SAFETY: the library is the one just built, which runs nothing as it loads.
    let library =
        unsafe { Library::new(folder.path().join(libloading::library_filename("kernels"))) }?;

    println!("built time / JIT time, at {:?} elements", ROWS.map(|rows| rows * COLUMNS));
    for (name, _) in FORMULAS {
        // SAFETY: every kernel has the declaration above.
        let built = *unsafe { library.get::<Built>(name.as_bytes()) }?;
        let kernel = Kernel::parse_named(&source, name)?;
        let ratios = ROWS.iter().map(|&rows| ratio(&kernel, built, rows));
        println!("{name:12} {:.2?}", ratios.collect::<Result<Vec<_>>>()?);
    }
    Ok(())
}
