//! Each kernel through every route, at three sizes.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use lanefuse::Kernel;
use libloading::Library;

use crate::cases::{Case, Matrix};
use crate::timing::{race, repeating};

const COLUMNS: usize = 1024;
const SIZES: [(&str, usize); 3] = [("small", 4), ("medium", 256), ("large", 16384)];

const DECLARATION: &str = "(x: f32[rows, cols]) -> (y: f32[rows, cols])";
type Built = unsafe extern "C" fn(*const f32, *mut f32, usize, usize);

pub fn print(cases: &[&Case]) -> Result<()> {
    let declare = |case: &&Case| format!("kernel {}{DECLARATION} {{ {} }}", case.name, case.source);
    let (source, folder) = (cases.iter().map(declare).collect::<String>(), tempfile::tempdir()?);
    let library = lanefuse_aot::Builder::new().shared(true).compile("kernels", &source)?;
    ensure!(!library.header().contains("scratch"), "`Built` has no scratch parameter");
    library.write(&folder)?;
    // SAFETY: the library is the one just built, which runs nothing as it loads.
    let library =
        unsafe { Library::new(folder.path().join(libloading::library_filename("kernels"))) }?;

    println!(
        "Times as multiples of `lanefuse bench`'s. `eval!` and the operators allocate their results.\n"
    );
    println!(
        "| Kernel | Size | `lanefuse bench` | prepared | by name | built | `eval!` | \
         `eval!` to `Vec` | `ndarray` operators | `Zip` |\n|---|---|{}",
        "--:|".repeat(8)
    );
    for case in cases {
        // SAFETY: every kernel has the one declaration.
        let built = *unsafe { library.get::<Built>(case.name.as_bytes()) }?;
        for (size, rows) in SIZES {
            let (base, times) = (through_the_command(case, rows)?, in_process(case, built, rows)?);
            let ratios = times.map(|time| match time / base {
                ratio @ ..10.0 => format!("{ratio:.2}"),
                ratio => format!("{ratio:.0}"),
            });
            println!("| {} | {size} | {:.2} µs | {} |", case.name, base / 1e3, ratios.join(" | "));
        }
    }
    Ok(())
}

fn through_the_command(case: &Case, rows: usize) -> Result<f64> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_lanefuse"));
    command.args(["bench", case.source, &format!("x=f32[{rows},{COLUMNS}]")]);
    let output = command.args(["--threads=1", "--json"]).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let report: serde_json::Value = serde_json::from_slice(&output.stdout)?;
    report["run_ns"].as_f64().context("the report has no `run_ns`")
}

fn in_process(case: &Case, built: Built, rows: usize) -> Result<[f64; 7]> {
    // Both are aligned and on huge pages, as the command's arrays are.
    let x = &Matrix::try_from(Kernel::parse("normal(1)")?.call().shape(&[rows, COLUMNS]).run()?)?;
    let mut y = Matrix::try_from((case.eval)(x)?)?;
    let kernel = Kernel::parse(case.source)?;
    let mut prepared = kernel.call().input("x", x).output("y", &mut y).prepare()?;
    let contenders = [
        repeating(|y: &mut Matrix| prepared.run((x, y)).unwrap()),
        repeating(|y: &mut Matrix| kernel.call().input("x", x).output("y", y).run().unwrap()),
        // SAFETY: the arrays have the declared type and shape, and `y` is ours alone.
        repeating(|y: &mut Matrix| unsafe { built(x.as_ptr(), y.as_mut_ptr(), rows, COLUMNS) }),
        repeating(|_| Matrix::try_from((case.eval)(x).unwrap()).unwrap()),
        repeating(|_| Vec::<f32>::try_from((case.eval)(x).unwrap()).unwrap()),
        repeating(|_| (case.operators)(x)),
        repeating(|y| (case.zip)(x, y)),
    ];
    Ok(race(&mut y, contenders))
}
