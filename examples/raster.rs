//! A raster calculator: runs a formula that its user types over the bands of an image.
//!
//! ```sh
//! cargo run --example raster -- '(nir - red) / (nir + red) > 0.3'
//! ```

use std::error::Error;
use std::process::ExitCode;

use lanefuse::ndarray::{Array3, Axis};
use lanefuse::{Array, Kernel};

const BANDS: [&str; 4] = ["blue", "green", "red", "nir"];

/// Evaluates `formula` on an image of `[rows, columns, bands]`.
fn calculate(formula: &str, image: &Array3<f32>) -> Result<Array, Box<dyn Error>> {
    // One expression cannot assign, so the image is safe whatever was typed.
    let kernel = Kernel::parse_expression(formula)?;
    let mut call = kernel.call();
    for name in kernel.inputs() {
        let band = BANDS.iter().position(|&band| band == name);
        let band = band.ok_or_else(|| format!("`{name}` is not one of the bands {BANDS:?}"))?;
        call = call.input(name, image.index_axis(Axis(2), band));
    }
    Ok(call.run()?.into_array()?)
}

/// A scene whose vegetation thickens from left to right.
fn scene() -> Array3<f32> {
    Array3::from_shape_fn((2, 4, BANDS.len()), |(_, column, band)| match BANDS[band] {
        "nir" => 1.0 + 2.0 * column as f32,
        _ => 1.0,
    })
}

fn main() -> ExitCode {
    let formula = std::env::args().nth(1).unwrap_or("(nir - red) / (nir + red)".into());
    match calculate(&formula, &scene()) {
        Ok(result) => println!("{result:?}"),
        Err(error) => {
            eprintln!("error: {error}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

#[test]
fn a_formula_reads_bands_and_changes_none() {
    let green = calculate("(nir - red) / (nir + red) > 0.6", &scene()).unwrap();
    assert_eq!(green.to_vec::<bool>().unwrap(), [false, false, true, true].repeat(2));
    assert!(calculate("red = 0", &scene()).is_err());
    assert!(calculate("swir", &scene()).unwrap_err().to_string().contains("bands"));
}
