//! What is known of a graph's extents once its operands' layouts are.

use super::{Dim, Graph};
use crate::layout::{Layout, Stride};
use crate::size::{Atom, Prover, Size, Statement};

/// What a scalar argument and an array's extent are taken for, to tell borders from bulk.
const TYPICAL_ARGUMENT: i128 = 8;
const TYPICAL_EXTENT: i128 = 1 << 20;

/// The extent of each dim where the code is specialised for it, and how the others are derived.
#[derive(Clone, Debug)]
pub struct Extents {
    /// The extent of each dim that is declared, or that the layouts fix.
    pub fixed: Vec<Option<usize>>,
    definitions: Vec<Option<Size>>,
    typical: Vec<i128>,
}

impl Extents {
    /// Those of `graph`, for operands with these layouts.
    pub fn new(graph: &Graph, layouts: &[Layout]) -> Extents {
        let mut fixed: Vec<_> = graph.dims.iter().map(|dim| dim.fixed).collect();
        fixed[Dim::ONE.0 as usize] = Some(1);
        for (operand, layout) in graph.operands.iter().zip(layouts) {
            for &(axis, extent) in &layout.short_axes {
                fixed[operand.shape[usize::from(axis)].0 as usize] = Some(extent.into());
            }
        }
        let typical =
            fixed.iter().map(|fixed| fixed.map_or(TYPICAL_EXTENT, |n| n as i128)).collect();
        let mut extents = Extents { definitions: vec![None; fixed.len()], fixed, typical };
        let mut named = Vec::new();
        for statement in &graph.statements {
            let typical = |size: &Size| {
                size.value(&|atom| match *atom {
                    Atom::Extent(dim) => Some(extents.typical[dim.0 as usize]),
                    Atom::Named(place) => named[place as usize],
                    _ => Some(TYPICAL_ARGUMENT),
                })
            };
            match statement {
                Statement::Name(size) => named.push(typical(size)),
                Statement::Define(Dim(dim), size) => {
                    let (dim, size) = (*dim as usize, extents.specialised(size));
                    extents.typical[dim] = typical(&size).unwrap_or_default().max(0);
                    extents.fixed[dim] = size.as_constant().and_then(|n| n.try_into().ok());
                    extents.definitions[dim] = Some(size);
                }
                Statement::Require(_) => {}
            }
        }
        extents
    }

    /// A dim's extent: a constant if it is fixed.
    pub fn of(&self, dim: Dim) -> Size {
        self.fixed[dim.0 as usize].map_or_else(|| dim.into(), Size::from)
    }

    /// The product of some extents, if they are all fixed.
    pub fn product(&self, dims: &[Dim]) -> Option<usize> {
        dims.iter()
            .try_fold(1usize, |product, dim| product.checked_mul(self.fixed[dim.0 as usize]?))
    }

    /// Whether one of some extents is fixed at 0.
    pub fn is_empty(&self, dims: &[Dim]) -> bool {
        dims.iter().any(|dim| self.fixed[dim.0 as usize] == Some(0))
    }

    /// A size with the fixed extents filled in.
    pub fn specialised(&self, size: &Size) -> Size {
        size.substitute(&|atom| match *atom {
            Atom::Extent(dim) => self.fixed[dim.0 as usize].map(Size::from),
            _ => None,
        })
    }

    /// About what a size is when the arrays are large and the scalars small. It steers choices
    /// of speed, and decides no result.
    pub fn typical(&self, size: &Size) -> i128 {
        let leaf = |atom: &Atom| match *atom {
            Atom::Extent(dim) => Some(self.typical[dim.0 as usize]),
            _ => Some(TYPICAL_EXTENT),
        };
        size.value(&leaf).unwrap_or_default()
    }

    /// Asks a prover that knows all this.
    pub fn prove<T>(&self, question: impl FnOnce(Prover<'_>) -> T) -> T {
        let definition = |Dim(dim)| {
            let dim = dim as usize;
            self.fixed[dim].map(Size::from).or_else(|| self.definitions[dim].clone())
        };
        question(Prover { definition: &definition, domain: &[] })
    }

    /// The strides of an array with this layout. Those that come with the call are `operand`'s.
    pub fn strides(&self, shape: &[Dim], layout: &Layout, operand: u32) -> Vec<Size> {
        let mut strides = vec![Size::default(); shape.len()];
        for &axis in &layout.order {
            strides[usize::from(axis)] = match layout.strides[usize::from(axis)] {
                Stride::Fixed(step) => i32::from(step).into(),
                Stride::Spans(inner) => {
                    &strides[usize::from(inner)] * self.of(shape[usize::from(inner)])
                }
                Stride::Dynamic => Atom::Stride(operand, axis).into(),
            };
        }
        strides
    }
}
