//! The kernels, each also in the two ways that a user of `ndarray` and `rand` would write it.

use lanefuse::ndarray::{Array2, Axis, Zip};
use lanefuse::{Error, Outputs, eval};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

pub type Matrix = Array2<f32>;

pub struct Case {
    pub name: &'static str,
    /// Statements that compute `y` from `x`.
    pub source: &'static str,
    pub eval: fn(&Matrix) -> Result<Outputs, Error>,
    pub operators: fn(&Matrix) -> Matrix,
    pub zip: fn(&Matrix, &mut Matrix),
}

macro_rules! case {
    ($name:literal, $source:literal, $operators:expr, $zip:expr $(,)?) => {
        Case {
            name: $name,
            source: $source,
            eval: |x| eval!($source, x = x),
            operators: $operators,
            zip: $zip,
        }
    };
}

fn zip(x: &Matrix, y: &mut Matrix, mut function: impl FnMut(f32) -> f32) {
    Zip::from(x).and(y).for_each(|&x, y| *y = function(x));
}

fn rng() -> SmallRng {
    SmallRng::seed_from_u64(7)
}

pub const ALL: [Case; 6] = [
    case!(
        "polynomial",
        "y = ((0.25*x + 0.75)*x - 1.5)*x - 2;",
        |x| ((0.25 * x + 0.75) * x - 1.5) * x - 2.0,
        |x, y| zip(x, y, |x| ((0.25 * x + 0.75) * x - 1.5) * x - 2.0),
    ),
    case!(
        "gelu_tanh",
        "y = 0.5*x*(1 + tanh(0.7978846*(x + 0.044715*x**3)));",
        |x| 0.5 * x * (1.0 + (0.797_884_6 * (x + 0.044715 * x.powi(3))).mapv_into(f32::tanh)),
        |x, y| zip(x, y, |x| 0.5 * x * (1.0 + (0.797_884_6 * (x + 0.044715 * x.powi(3))).tanh())),
    ),
    case!(
        "rms_norm",
        "y = x / sqrt(mean(x * x, axis=-1));",
        |x| x / (x * x).mean_axis(Axis(1)).unwrap().sqrt().insert_axis(Axis(1)),
        |x, y| {
            Zip::from(x.rows()).and(y.rows_mut()).for_each(|x, y| {
                let size = (x.dot(&x) / x.len() as f32).sqrt();
                Zip::from(x).and(y).for_each(|x, y| *y = x / size);
            });
        },
    ),
    case!(
        "softmax",
        "let e = exp(x - max(x, axis=-1)); y = e / sum(e, axis=-1);",
        |x| {
            let top = x.fold_axis(Axis(1), f32::MIN, |top, x| top.max(*x));
            let e = (x - top.insert_axis(Axis(1))).exp();
            &e / e.sum_axis(Axis(1)).insert_axis(Axis(1))
        },
        |x, y| {
            Zip::from(x.rows()).and(y.rows_mut()).for_each(|x, mut e| {
                let top = x.fold(f32::MIN, |top, x| top.max(*x));
                Zip::from(x).and(&mut e).for_each(|x, e| *e = (x - top).exp());
                e /= e.sum();
            });
        },
    ),
    case!(
        "uniform",
        "y = x + uniform(7);",
        |x| {
            let mut rng = rng();
            Matrix::from_shape_simple_fn(x.dim(), || rng.random()) + x
        },
        |x, y| {
            let mut rng = rng();
            zip(x, y, |x| x + rng.random::<f32>());
        },
    ),
    case!(
        "normal",
        "y = x + normal(7);",
        |x| {
            let mut rng = rng();
            Matrix::from_shape_simple_fn(x.dim(), || rng.sample(StandardNormal)) + x
        },
        |x, y| {
            let mut rng = rng();
            zip(x, y, |x| x + rng.sample::<f32, _>(StandardNormal));
        },
    ),
];
