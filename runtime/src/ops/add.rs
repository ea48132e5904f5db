//! Addition of `[batch, channels]` arrays whose rows may have gaps between them.

use std::ops::RangeInclusive;

use crate::{
    Call, Element, Error, Kernel, Prepared, Scalar, Settings, View, ViewMut, float_mode, kernel,
};

/// The real number that a `u8` stands for is `scale * (q - zero_point)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quantization {
    /// The size of one step; positive and finite.
    pub scale: f32,
    /// The value that stands for 0.
    pub zero_point: u8,
}

/// The length of a row, and the distance in elements from one row to the next in each operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RowStrides {
    /// How many elements of each row are added.
    pub channels: usize,
    /// The first input's stride.
    pub a: usize,
    /// The second input's stride.
    pub b: usize,
    /// The output's stride.
    pub y: usize,
}

impl RowStrides {
    /// Rows with no gaps between them.
    pub fn dense(channels: usize) -> RowStrides {
        RowStrides { channels, a: channels, b: channels, y: channels }
    }

    fn check(self) -> Result<RowStrides, Error> {
        let channels = self.channels;
        for (name, stride) in [("a", self.a), ("b", self.b), ("y", self.y)] {
            if stride < channels || isize::try_from(stride).is_err() {
                return Err(Error::argument(format!(
                    "the row stride of `{name}` is {stride}; it must be at least the {channels} \
                     channels, and fit in memory"
                )));
            }
        }
        Ok(self)
    }

    /// The three operands, each of `batch` rows.
    #[inline(always)]
    fn views<'a, T: Element>(
        self,
        batch: usize,
        (a, b, y): (&'a [T], &'a [T], &'a mut [T]),
    ) -> Result<(View<'a>, View<'a>, ViewMut<'a>), Error> {
        // Rows without gaps are one vector, which is quicker to describe and to check.
        if self == RowStrides::dense(self.channels)
            && let Some(count) = batch.checked_mul(self.channels)
            && count <= a.len().min(b.len()).min(y.len())
        {
            return Ok((a[..count].into(), b[..count].into(), (&mut y[..count]).into()));
        }
        let shape = [batch, self.channels];
        let naming = |name| move |error| Error::argument(format!("`{name}` is too short: {error}"));
        Ok((
            View::strided(a, 0, &shape, &[self.a as isize, 1]).map_err(naming("a"))?,
            View::strided(b, 0, &shape, &[self.b as isize, 1]).map_err(naming("b"))?,
            ViewMut::strided(y, 0, &shape, &[self.y as isize, 1]).map_err(naming("y"))?,
        ))
    }

    /// A call on no rows, to prepare with.
    fn example<T: Element>(self, kernel: &Kernel, on: Settings) -> Result<Call<'_>, Error> {
        let (a, b, y) = self.check()?.views::<T>(0, (&[], &[], &mut []))?;
        Ok(kernel.call().settings(on).input("a", a).input("b", b).output("y", y))
    }
}

/// Adds quantised `u8` arrays. A result is within 0.51 of the real sum, clamped to the range.
///
/// ```
/// use lanefuse::Target;
/// use lanefuse::ops::{Quantization, QuantizedAdd, RowStrides};
///
/// let half = Quantization { scale: 0.5, zero_point: 128 };
/// let whole = Quantization { scale: 1.0, zero_point: 0 };
/// let rows = RowStrides { y: 3, ..RowStrides::dense(2) };
/// let mut add = QuantizedAdd::new(rows, [half, whole, whole], 0..=100, Target::Native)?;
///
/// let mut y = [255; 5];
/// add.run(2, &[130, 132, 120, 128], &[10, 20, 1, 200], &mut y)?;
/// assert_eq!(y, [11, 22, 255, 0, 100]);
/// # Ok::<(), lanefuse::Error>(())
/// ```
#[derive(Debug)]
pub struct QuantizedAdd {
    rows: RowStrides,
    /// The two multipliers and the bias, in fixed point.
    terms: [Scalar; 3],
    range: [Scalar; 2],
    call: Prepared,
}

impl QuantizedAdd {
    /// Rounding the two multipliers to this many places moves a sum by at most 255 / 2^16.
    const FRACTION_BITS: u32 = 16;
    const LARGEST_RATIO: f64 = (1u64 << 32) as f64;

    /// An operator for the quantisations of `a`, `b` and `y`, with results in `range`.
    pub fn new(
        rows: RowStrides,
        quantizations: [Quantization; 3],
        range: RangeInclusive<u8>,
        on: impl Into<Settings>,
    ) -> Result<QuantizedAdd, Error> {
        let on = on.into();
        float_mode::in_default_mode(|| QuantizedAdd::derive(rows, quantizations, range, on))
    }

    fn derive(
        rows: RowStrides,
        [a, b, y]: [Quantization; 3],
        range: RangeInclusive<u8>,
        on: Settings,
    ) -> Result<QuantizedAdd, Error> {
        for (name, Quantization { scale, .. }) in [("a", a), ("b", b), ("y", y)] {
            if !(scale > 0.0 && scale.is_finite()) {
                let message =
                    format!("the scale of `{name}` is {scale}; it must be positive and finite");
                return Err(Error::argument(message));
            }
        }
        let (qmin, qmax) = range.into_inner();
        if qmin > qmax {
            return Err(Error::argument(format!("qmin {qmin} is above qmax {qmax}; swap them")));
        }
        let ratios = [a, b].map(|input| f64::from(input.scale) / f64::from(y.scale));
        if ratios.iter().any(|&ratio| ratio > Self::LARGEST_RATIO) {
            return Err(Error::argument(
                "an input's scale is over 2^32 times that of `y`; use a larger scale for `y`",
            ));
        }
        let one = 1i64 << Self::FRACTION_BITS;
        let [step_a, step_b] = ratios.map(|ratio| (ratio * one as f64).round() as i64);
        let bias = i64::from(y.zero_point) * one + one / 2
            - i64::from(a.zero_point) * step_a
            - i64::from(b.zero_point) * step_b;
        // The scalars' type is the one that the kernel computes in.
        let largest_sum = 255 * (step_a + step_b) + 256 * one;
        let ty = if i32::try_from(largest_sum).is_ok() { i32::TYPE } else { i64::TYPE };
        let terms = [step_a, step_b, bias].map(|term| Scalar::from(term).cast(ty));
        let [step_a, step_b, bias] = terms;
        let range @ [qmin, qmax] = [qmin, qmax].map(Scalar::from);
        let kernel = kernel!("y = u8(clamp((bias + a*step_a + b*step_b) >> 16, qmin, qmax));")?;
        let call = rows.example::<u8>(kernel, on)?;
        let call = call.input("step_a", step_a).input("step_b", step_b).input("bias", bias);
        let call = call.input("qmin", qmin).input("qmax", qmax).prepare()?;
        Ok(QuantizedAdd { rows, terms, range, call })
    }

    /// Adds `batch` rows. The gaps between the rows of `y` are not touched, and no slice needs
    /// anything after its last row's channels.
    pub fn run(&mut self, batch: usize, a: &[u8], b: &[u8], y: &mut [u8]) -> Result<(), Error> {
        let (a, b, y) = self.rows.views(batch, (a, b, y))?;
        let ([step_a, step_b, bias], [qmin, qmax]) = (self.terms, self.range);
        self.call.run((a, b, y, step_a, step_b, bias, qmin, qmax)).map(drop)
    }
}

/// Adds `f32` arrays and clamps the sums; a NaN stays a NaN.
///
/// ```
/// use lanefuse::Target;
/// use lanefuse::ops::{ClampedAdd, RowStrides};
///
/// let mut add_relu = ClampedAdd::new(RowStrides::dense(3), 0.0..=f32::INFINITY, Target::Native)?;
/// let mut y = [0.0; 3];
/// add_relu.run(1, &[1.0, -5.0, 2.5], &[1.0, 1.0, 1.0], &mut y)?;
/// assert_eq!(y, [2.0, 0.0, 3.5]);
/// # Ok::<(), lanefuse::Error>(())
/// ```
#[derive(Debug)]
pub struct ClampedAdd {
    rows: RowStrides,
    range: [Scalar; 2],
    call: Prepared,
}

impl ClampedAdd {
    /// An operator with results in `range`, whose ends may be infinite.
    pub fn new(
        rows: RowStrides,
        range: RangeInclusive<f32>,
        on: impl Into<Settings>,
    ) -> Result<ClampedAdd, Error> {
        if range.is_empty() {
            return Err(Error::argument(format!(
                "the output range {range:?} is empty; give the lower end first, and no NaN"
            )));
        }
        let range @ [low, high] = [*range.start(), *range.end()].map(Scalar::from);
        let call = rows.example::<f32>(kernel!("y = clamp(a + b, low, high);")?, on.into())?;
        Ok(ClampedAdd { rows, range, call: call.input("low", low).input("high", high).prepare()? })
    }

    /// Adds `batch` rows, as [`QuantizedAdd::run`] does.
    pub fn run(&mut self, batch: usize, a: &[f32], b: &[f32], y: &mut [f32]) -> Result<(), Error> {
        let (a, b, y) = self.rows.views(batch, (a, b, y))?;
        self.call.run((a, b, y, self.range[0], self.range[1])).map(drop)
    }
}
