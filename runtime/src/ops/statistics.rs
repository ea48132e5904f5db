//! Statistics of whole arrays, and normalisation of rows.

use super::check_epsilon;
use crate::{Argument, Error, Settings, View, ViewMut, kernel};

/// What [`mean_std`] describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Values {
    /// The elements as they are.
    Signed,
    /// Their magnitudes.
    Absolute,
}

/// The mean and the (population) standard deviation of all elements, in one pass over memory.
///
/// The deviation stays accurate when the mean dwarfs it. Of no elements both are NaN.
///
/// ```
/// use lanefuse::{Target, ops};
///
/// let x = [-1.0f32, 3.0, -3.0, 1.0];
/// assert_eq!(ops::mean_std(&x, ops::Values::Absolute, Target::Native)?, (2.0, 1.0));
/// # Ok::<(), lanefuse::Error>(())
/// ```
pub fn mean_std<'a>(
    x: impl Into<View<'a>>,
    values: Values,
    on: impl Into<Settings>,
) -> Result<(f64, f64), Error> {
    let x = x.into();
    let kernel = match values {
        Values::Signed => kernel!("m = f64(mean(x)); s = f64(std(x));")?,
        Values::Absolute if x.ty().is_float() => {
            kernel!("m = f64(mean(abs(x))); s = f64(std(abs(x)));")?
        }
        // The least integer's magnitude does not fit its own type.
        Values::Absolute => kernel!("m = mean(abs(f64(x))); s = std(abs(f64(x)));")?,
    };
    let (mut mean, mut deviation) = (0.0, 0.0);
    let call = kernel.call().settings(on).input("x", x);
    call.output("m", &mut mean).output("s", &mut deviation).run()?;
    Ok((mean, deviation))
}

/// Stores `(x - mean) / sqrt(variance + epsilon) * weight + bias`, over the last axis.
///
/// `weight` and `bias` are rows or numbers.
///
/// ```
/// use ndarray::{Array2, array};
///
/// let x = array![[1.0f32, 3.0], [10.0, 2.0]];
/// let mut y = Array2::<f32>::zeros((2, 2));
/// lanefuse::ops::layer_norm(&x, &[1.0f32, 2.0], 0.5, 0.0, &mut y, lanefuse::Target::Native)?;
/// assert_eq!(y, array![[-0.5, 2.5], [1.5, -1.5]]);
/// # Ok::<(), lanefuse::Error>(())
/// ```
pub fn layer_norm<'a>(
    x: impl Into<View<'a>>,
    weight: impl Into<Argument<'a>>,
    bias: impl Into<Argument<'a>>,
    epsilon: f64,
    out: impl Into<ViewMut<'a>>,
    on: impl Into<Settings>,
) -> Result<(), Error> {
    check_epsilon(epsilon)?;
    let kernel =
        kernel!("(x - mean(x, axis=-1)) * (1 / sqrt(var(x, axis=-1) + epsilon)) * weight + bias")?;
    let call = kernel.call().settings(on).input("x", x.into()).input("epsilon", epsilon);
    call.input("weight", weight).input("bias", bias).output("out", out).run().map(drop)
}

/// Stores `exp(x) / sum(exp(x))` over the last axis, without overflow.
///
/// ```
/// let mut p = [0.0f32; 3];
/// lanefuse::ops::softmax(&[1000.0, f32::NEG_INFINITY, 1000.0], &mut p, lanefuse::Target::Native)?;
/// assert_eq!(p, [0.5, 0.0, 0.5]);
/// # Ok::<(), lanefuse::Error>(())
/// ```
pub fn softmax<'a>(
    x: impl Into<View<'a>>,
    out: impl Into<ViewMut<'a>>,
    on: impl Into<Settings>,
) -> Result<(), Error> {
    let x = x.into();
    let kernel = match x.shape() {
        // Empty rows have no greatest element, and need none.
        [.., 0] => kernel!("exp(x)")?,
        _ => kernel!("let e = exp(x - max(x, axis=-1)); out = e * (1 / sum(e, axis=-1));")?,
    };
    kernel.call().settings(on).input("x", x).output("out", out).run().map(drop)
}
