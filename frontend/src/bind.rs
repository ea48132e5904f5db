//! A typed kernel, and the test of whether one more call suits it.

use lanefuse_ir::graph::{Dim, Graph, Shape};
use lanefuse_ir::{Op, Scalar, Type};
use smallvec::SmallVec;

use crate::number::Number;
use crate::promote::fits;

/// What a call gives for one operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument<'a> {
    /// A plain number, which takes the type that it meets. It counts as [`Number::weak`] of the
    /// value, so any Rust number will do.
    Weak(Scalar),
    /// A number whose type is fixed.
    Typed(Scalar),
    /// A typed number whose value is not known: enough to check with, but not to bind.
    Placeholder(Type),
    /// An input array, or a buffer for an output.
    Array {
        /// Its elements' type.
        ty: Type,
        /// Its extents.
        shape: &'a [usize],
    },
    /// Nothing: an output then takes its declared type and shape, or those of its value.
    Absent,
}

impl From<Number> for Argument<'_> {
    fn from(Number { value, weak }: Number) -> Self {
        if weak { Argument::Weak(value) } else { Argument::Typed(value) }
    }
}

impl Argument<'_> {
    #[inline]
    pub(crate) fn scalar(self) -> Option<Scalar> {
        match self {
            Argument::Weak(value) | Argument::Typed(value) => Some(value),
            _ => None,
        }
    }
}

/// A definition typed for one kind of call.
///
/// Calls are of one kind if their arguments have the same variants and types (a weak number's type
/// is that of [`Number::weak`]), and their arrays and call shapes the same ranks and the same axes
/// of extent 1. Other extents and the scalars' values never change the graph. So an extent that a
/// scalar gives, as in `shape=[paths]`, is not [`Dim::ONE`] even in a call where it is 1.
#[derive(Clone, Debug)]
pub struct Checked {
    pub(crate) graph: Graph,
    /// Each [`Dim`]'s extent where the source fixes it.
    pub(crate) initial: Vec<usize>,
    pub(crate) measures: Vec<Measure>,
    pub(crate) steps: Vec<Step>,
    /// The extents that something without an identity reduces.
    pub(crate) nonempty: Vec<Dim>,
    /// The shapes that no argument has, with their elements' sizes.
    pub(crate) sizes: Vec<(Shape, usize)>,
}

/// One extent of the call. The first to speak of a [`Dim`] sets it, and the rest must agree.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Claim {
    pub dim: Dim,
    pub is_first: bool,
}

impl Claim {
    #[inline]
    fn make(self, extent: usize, extents: &mut [usize]) -> bool {
        let known = &mut extents[self.dim.0 as usize];
        if self.is_first {
            *known = extent;
        }
        *known == extent
    }
}

/// The axes of an array argument, or with no operand those of the call's shape.
#[derive(Clone, Debug)]
pub(crate) struct Measure {
    pub operand: Option<usize>,
    pub axes: SmallVec<[Claim; 4]>,
}

/// Scalar work that must be done before the kernel runs. The first four each add a value, which
/// later steps name by its place.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Step {
    Argument(usize, Type),
    Constant(Scalar),
    Extent(Dim),
    Apply(Op, Type, [u32; 3]),
    ArgumentFits(usize, Type),
    Fits(u32, Type),
    /// The value is an extent, as in `shape=[paths]`.
    Gives(u32, Claim),
}

/// Whether an array of these extents can be addressed. Empty ones need strides too.
#[inline]
pub(crate) fn is_addressable(mut extents: impl Iterator<Item = usize>, bytes: usize) -> bool {
    let total = extents.try_fold(bytes, |total, extent| total.checked_mul(extent.max(1)));
    total.is_some_and(|total| isize::try_from(total).is_ok())
}

impl Checked {
    /// The graph, with an operand for each of the definition's. A scalar is passed to compiled code
    /// as `value.cast(operand.ty)`.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// The dims that must not be 0, since something without an identity reduces them.
    pub fn nonempty(&self) -> &[Dim] {
        &self.nonempty
    }

    /// Writes the extent of each of the graph's dims into `extents`, for a call of the kind that
    /// was checked. `argument` gives the argument at each place.
    ///
    /// Returns false if the call is faulty; [`Definition::check`](crate::Definition::check) then
    /// says how. It allocates only if over 32 scalar operations precede the kernel.
    #[inline]
    #[must_use]
    pub fn bind<'a>(
        &self,
        argument: impl Fn(usize) -> Argument<'a>,
        shape: Option<&[usize]>,
        extents: &mut [usize],
    ) -> bool {
        extents[..self.initial.len()].copy_from_slice(&self.initial);
        for Measure { operand, axes } in &self.measures {
            let given = match (operand.map(&argument), shape) {
                (Some(Argument::Array { shape, .. }), _) | (None, Some(shape)) => shape,
                _ => return false,
            };
            let agrees = |(claim, &extent): (&Claim, &usize)| claim.make(extent, extents);
            if given.len() != axes.len() || !axes.iter().zip(given).all(agrees) {
                return false;
            }
        }
        (self.steps.is_empty() || self.run_steps(|k| argument(k).scalar(), extents, true).is_some())
            && self.nonempty.iter().all(|dim| extents[dim.0 as usize] != 0)
            && self.sizes.iter().all(|(shape, bytes)| {
                is_addressable(shape.iter().map(|dim| extents[dim.0 as usize]), *bytes)
            })
    }

    /// Whether a call that was [bound](Self::bind) to `extents` is sound, and has the same
    /// extents, with these values for its scalars.
    #[inline]
    #[must_use]
    pub fn rebind(&self, scalar: impl Fn(usize) -> Option<Scalar>, extents: &mut [usize]) -> bool {
        self.steps.is_empty() || self.run_steps(scalar, extents, false).is_some()
    }

    #[inline]
    fn run_steps(
        &self,
        scalar: impl Fn(usize) -> Option<Scalar>,
        extents: &mut [usize],
        may_set_extents: bool,
    ) -> Option<()> {
        let mut values = SmallVec::<[Scalar; 32]>::new();
        for &step in &self.steps {
            match step {
                Step::Argument(operand, ty) => values.push(scalar(operand)?.cast(ty)),
                Step::Constant(value) => values.push(value),
                Step::Extent(dim) => values.push((extents[dim.0 as usize] as i64).into()),
                Step::Apply(op, ty, places) => {
                    let operands = places.map(|place| values[place as usize]);
                    values.push(op.evaluate(ty, &operands[..op.arity()]));
                }
                Step::ArgumentFits(operand, ty) => fits(scalar(operand)?, ty).then_some(())?,
                Step::Fits(place, ty) => fits(values[place as usize], ty).then_some(())?,
                Step::Gives(place, claim) => {
                    let extent = values[place as usize].to_integer().try_into().ok()?;
                    let is_first = claim.is_first && may_set_extents;
                    Claim { is_first, ..claim }.make(extent, extents).then_some(())?;
                }
            }
        }
        Some(())
    }

    /// The place of the integer scalar operand whose value is the extent `dim`, as `paths` is in
    /// `shape=[paths]`.
    pub fn scalar_giving(&self, dim: Dim) -> Option<usize> {
        let is_value = |step: &&Step| {
            matches!(
                step,
                Step::Argument(..) | Step::Constant(_) | Step::Extent(_) | Step::Apply(..)
            )
        };
        self.steps.iter().find_map(|step| match *step {
            Step::Gives(place, claim) if claim.dim == dim => {
                match self.steps.iter().filter(is_value).nth(place as usize)? {
                    Step::Argument(operand, _) => Some(*operand),
                    _ => None,
                }
            }
            _ => None,
        })
    }
}
