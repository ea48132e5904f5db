//! Group normalisation of `[batch, channels, spatial..]` arrays.

use std::iter;

use super::check_epsilon;
use crate::array::{Geometry, Strided};
use crate::{Array, Call, Error, Kernel, Settings, View, ViewMut};

/// Which channels form a group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Grouping {
    /// Neighbours: channel `c` is in group `c / (channels / groups)`.
    #[default]
    Contiguous,
    /// Channel `c` is in group `c % groups`.
    Strided,
}

/// The options of [`group_norm_statistics`] and [`group_norm`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GroupNormOptions {
    /// Added to the variance; 1e-5 by default.
    pub epsilon: f64,
    /// Which channels form a group.
    pub grouping: Grouping,
    /// Whether to scale by `n / (n - 1)` in groups of `n > 1` elements. As in poplibs, that
    /// scales the sum of the variance and `epsilon`.
    pub unbiased: bool,
    /// Where it runs.
    pub on: Settings,
}

impl Default for GroupNormOptions {
    fn default() -> Self {
        let (grouping, on) = Default::default();
        GroupNormOptions { epsilon: 1e-5, grouping, unbiased: false, on }
    }
}

/// The mean and `1 / sqrt(variance + epsilon)` of each group of each sample.
///
/// Both results have the type of `x` and one axis, with sample `b`'s group `g` at
/// `b * groups + g`. The variance is always the stable one, and 16-bit floats are summed in
/// `f32`. A group of no elements has mean 0 and variance 0.
///
/// ```
/// use lanefuse::ops::{GroupNormOptions, group_norm_statistics};
///
/// let x = ndarray::array![[1.0f32, 3.0, 10.0, 18.0]];
/// let options = GroupNormOptions { epsilon: 0.0, ..Default::default() };
/// let (mean, inv_std_dev) = group_norm_statistics(&x, 2, options)?;
/// assert_eq!(mean.as_slice::<f32>()?, [2.0, 14.0]);
/// assert_eq!(inv_std_dev.as_slice::<f32>()?, [1.0, 0.25]);
/// # Ok::<(), lanefuse::Error>(())
/// ```
pub fn group_norm_statistics<'a>(
    x: impl Into<View<'a>>,
    groups: usize,
    options: GroupNormOptions,
) -> Result<(Array, Array), Error> {
    let x = x.into();
    let groups = Groups::new(&x, groups, options)?;
    let mut shape = vec![1; x.shape().len() + 1];
    shape[..2].copy_from_slice(&[x.shape()[0], groups.count]);
    let (mut mean, mut inv_std_dev) =
        (Array::zeros(x.ty(), &shape)?, Array::zeros(x.ty(), &shape)?);
    let kernel = groups.kernel("mean = centre; inv_std_dev = scale;")?;
    groups
        .call(&kernel, x)?
        .output("mean", &mut mean)
        .output("inv_std_dev", &mut inv_std_dev)
        .run()?;
    Ok((mean.flattened(), inv_std_dev.flattened()))
}

/// Stores `(x - mean) * inv_std_dev * weight + bias`, with the statistics of
/// [`group_norm_statistics`] and a weight and a bias for each channel.
///
/// ```
/// use lanefuse::ops::{GroupNormOptions, group_norm};
/// use ndarray::{Array2, array};
///
/// let x = array![[1.0f32, 3.0, 10.0, 18.0]];
/// let mut y = Array2::<f32>::zeros((1, 4));
/// let options = GroupNormOptions { epsilon: 0.0, ..Default::default() };
/// group_norm(&x, 2, &[1.0f32, 1.0, 2.0, 2.0], &[0.5f32; 4], &mut y, options)?;
/// assert_eq!(y, array![[-0.5, 1.5, -1.5, 2.5]]);
/// # Ok::<(), lanefuse::Error>(())
/// ```
pub fn group_norm<'a>(
    x: impl Into<View<'a>>,
    groups: usize,
    weight: impl Into<View<'a>>,
    bias: impl Into<View<'a>>,
    out: impl Into<ViewMut<'a>>,
    options: GroupNormOptions,
) -> Result<(), Error> {
    let (x, weight, bias, out) = (x.into(), weight.into(), bias.into(), out.into());
    let groups = Groups::new(&x, groups, options)?;
    let channels = &x.shape()[1..2];
    for (name, found, wanted) in [
        ("weight", weight.shape(), channels),
        ("bias", bias.shape(), channels),
        ("out", out.shape(), x.shape()),
    ] {
        if found != wanted {
            return Err(Error::argument(format!(
                "`{name}` has shape {found:?}; it must have {wanted:?}"
            )));
        }
    }
    // SAFETY: `split` names the same elements, each as often as before, and `out` is consumed.
    let out = unsafe { ViewMut::from_strided(groups.split(&out.strided, 1)?) };
    let (weight, bias) = (groups.split_view(weight, 0)?, groups.split_view(bias, 0)?);
    let kernel = groups.kernel("out = (x - centre) * scale * weight + bias;")?;
    let call = groups.call(&kernel, x)?.input("weight", weight).input("bias", bias);
    call.output("out", out).run().map(drop)
}

/// Views the channel axis as two: the group, and the channel within it.
struct Groups {
    count: usize,
    channels_each: usize,
    spatial_rank: usize,
    elements_each: usize,
    options: GroupNormOptions,
}

impl Groups {
    fn new(x: &View, count: usize, options: GroupNormOptions) -> Result<Groups, Error> {
        check_epsilon(options.epsilon)?;
        let (&[_, channels, ref spatial @ ..], true) = (x.shape(), x.ty().is_float()) else {
            return Err(Error::argument(format!(
                "`x` is {}; it must hold floats, with shape [batch, channels, ..]",
                x.strided.geometry
            )));
        };
        if count == 0 || channels % count != 0 {
            return Err(Error::argument(format!(
                "{channels} channels do not form {count} equal groups; use a divisor of {channels}"
            )));
        }
        let channels_each = channels / count;
        let elements_each = channels_each * spatial.iter().product::<usize>();
        Ok(Groups { count, channels_each, spatial_rank: spatial.len(), elements_each, options })
    }

    /// The same elements with the axis `channels` split in two, and a full set of spatial axes.
    fn split(&self, array: &Strided, channels: usize) -> Result<Strided, Error> {
        let (mut shape, mut strides) =
            (array.geometry.shape().to_vec(), array.geometry.strides().to_vec());
        let stride = strides[channels];
        let times = |count: usize| stride.wrapping_mul(count as isize);
        let (between, within) = match self.options.grouping {
            Grouping::Contiguous => (times(self.channels_each), stride),
            Grouping::Strided => (stride, times(self.count)),
        };
        (shape[channels], strides[channels]) = (self.channels_each, within);
        shape.insert(channels, self.count);
        strides.insert(channels, between);
        let missing = channels + 2 + self.spatial_rank - shape.len();
        shape.extend(iter::repeat_n(1, missing));
        strides.extend(iter::repeat_n(0, missing));
        Ok(Strided {
            first: array.first,
            geometry: Geometry::new(array.geometry.ty, &shape, &strides)?,
        })
    }

    fn split_view<'a>(&self, view: View<'a>, channels: usize) -> Result<View<'a>, Error> {
        // SAFETY: `split` names the same elements.
        Ok(unsafe { View::from_strided(self.split(&view.strided, channels)?) })
    }

    /// A kernel whose `statements` may use each group's `centre` and `scale`.
    fn kernel(&self, statements: &str) -> Result<Kernel, Error> {
        let axes: Vec<usize> = (2..3 + self.spatial_rank).collect();
        Kernel::cached(&format!(
            "let centre = where(count > 0, mean(x, axis={axes:?}), 0);
             let variance = where(count > 0, var(x, axis={axes:?}), 0);
             let correction = where(unbiased && count > 1, count / max(count - 1, 1), 1);
             let scale = 1 / sqrt((variance + epsilon) * correction);
             {statements}"
        ))
    }

    fn call<'a>(&self, kernel: &'a Kernel, x: View<'a>) -> Result<Call<'a>, Error> {
        let GroupNormOptions { epsilon, unbiased, on, .. } = self.options;
        let call = kernel.call().settings(on).input("x", self.split_view(x, 1)?);
        Ok(call
            .input("count", self.elements_each)
            .input("unbiased", unbiased)
            .input("epsilon", epsilon))
    }
}
