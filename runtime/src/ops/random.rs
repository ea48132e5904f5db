//! Filling slices with random numbers.

use bytemuck::Pod;
use half::{bf16, f16};
use num_complex::Complex;
use rand::Rng;

use crate::{Element, Error, Kernel, Scalar, Settings, Type, kernel};

/// What [`fill_uniform`] and [`fill_normal`] can fill: the four floats, and complex numbers of
/// them, whose real and imaginary parts are drawn separately.
pub trait Random: Pod {
    /// The float that it is made of.
    type Real: Element + Pod;
}

macro_rules! random {
    ($($real:ty),*) => {$(
        impl Random for $real {
            type Real = $real;
        }

        impl Random for Complex<$real> {
            type Real = $real;
        }
    )*};
}

random!(f16, bf16, f32, f64);

/// A `u64`, or a `rand` generator that one is drawn from.
pub trait Seed {
    /// The key of the Philox generator.
    fn into_key(self) -> u64;
}

impl Seed for u64 {
    fn into_key(self) -> u64 {
        self
    }
}

impl<R: Rng + ?Sized> Seed for &mut R {
    fn into_key(self) -> u64 {
        self.next_u64()
    }
}

/// Fills `out` with numbers from [0, 1), those of the language's `uniform(seed, TYPE)`.
///
/// ```
/// use lanefuse::{Target, ops};
///
/// let (mut short, mut long) = ([0.0f64; 3], [0.0f64; 100]);
/// ops::fill_uniform(&mut short, 7, Target::Native)?;
/// ops::fill_uniform(&mut long, 7, Target::Interp)?;
/// assert_eq!(short, long[..3]);
/// assert!(long.iter().all(|x| (0.0..1.0).contains(x)));
/// # Ok::<(), lanefuse::Error>(())
/// ```
pub fn fill_uniform<T: Random>(
    out: &mut [T],
    seed: impl Seed,
    on: impl Into<Settings>,
) -> Result<(), Error> {
    let kernel = match T::Real::TYPE {
        Type::F16 => kernel!("uniform(seed, f16)"),
        Type::BF16 => kernel!("uniform(seed, bf16)"),
        Type::F32 => kernel!("uniform(seed, f32)"),
        _ => kernel!("uniform(seed, f64)"),
    };
    draw(kernel?, out, seed.into_key(), on.into())
}

/// Fills `out` with standard normal numbers, those of the language's `normal(seed, TYPE)`.
///
/// ```
/// use num_complex::Complex32;
/// use rand::SeedableRng;
///
/// let mut rng = rand::rngs::SmallRng::seed_from_u64(1);
/// let mut noise = vec![Complex32::ZERO; 64];
/// lanefuse::ops::fill_normal(&mut noise, &mut rng, lanefuse::Target::Native)?;
/// assert!(noise.iter().all(|z| z.is_finite() && z.re != z.im));
/// # Ok::<(), lanefuse::Error>(())
/// ```
pub fn fill_normal<T: Random>(
    out: &mut [T],
    seed: impl Seed,
    on: impl Into<Settings>,
) -> Result<(), Error> {
    let kernel = match T::Real::TYPE {
        Type::F16 => kernel!("normal(seed, f16)"),
        Type::BF16 => kernel!("normal(seed, bf16)"),
        Type::F32 => kernel!("normal(seed, f32)"),
        _ => kernel!("normal(seed, f64)"),
    };
    draw(kernel?, out, seed.into_key(), on.into())
}

fn draw<T: Random>(kernel: &Kernel, out: &mut [T], key: u64, on: Settings) -> Result<(), Error> {
    let parts: &mut [T::Real] = bytemuck::cast_slice_mut(out);
    let call = kernel.call().settings(on).shape(&[parts.len()]).input("seed", Scalar::from(key));
    call.output("out", parts).run().map(drop)
}
