//! From a call's arguments to a typed graph, its extents and every operand's geometry.

use std::sync::Arc;

use lanefuse_frontend::{self as frontend, Access, Checked};
use lanefuse_ir::Scalar;
use lanefuse_ir::graph::{Graph, Role};
use lanefuse_ir::layout::{Layout, STREAMING_FOOTPRINT};

use super::argument::{Argument, Kind};
use super::memory_order::fastest_first;
use super::variants::Typed;
use crate::array::{Extents, Geometry};
use crate::{Error, Kernel, Settings, float_mode};

/// A smaller output stays cached even so.
const LEAST_STREAMED_BYTES: usize = 4 << 20;

/// A call whose names have been looked up.
pub(super) struct Request<'a> {
    pub kernel: &'a Kernel,
    /// In the caller's order, each with its own operand's place.
    pub arguments: &'a [(usize, &'a Argument<'a>)],
    pub shape: Option<&'a [usize]>,
    pub settings: Settings,
}

/// A call that has passed every check.
#[derive(Debug)]
pub(crate) struct Resolved {
    pub(super) typed: Arc<Typed>,
    /// Each of the graph's dims' extent.
    pub extents: Vec<usize>,
    /// Each of the graph's operands' geometry; a number has no axes.
    pub operands: Vec<Geometry>,
    /// The places of the outputs that were given no buffer.
    pub fresh: Vec<usize>,
}

impl Resolved {
    pub(super) fn new(request: &Request) -> Result<Resolved, Error> {
        let definition = request.kernel.definition();
        let mut given = vec![None; definition.operands().len()];
        for &(place, argument) in request.arguments {
            let parameter = &definition.operands()[place];
            if parameter.access != Access::Read && argument.form.kind == Kind::SharedArray {
                let name = &parameter.name;
                return Err(Error::argument(format!(
                    "`{name}` is assigned; borrow it with `&mut`"
                )));
            }
            given[place] = Some(argument);
        }
        let arguments =
            given.iter().map(|it| it.map_or(frontend::Argument::Absent, Argument::for_checker));
        let arguments: Vec<_> = arguments.collect();
        let typed = request.kernel.0.variants.typed(definition, &arguments, request.shape)?;
        let extents = float_mode::isolated(|| measure(&typed.checked, &arguments, request.shape));
        let Some(extents) = extents else {
            float_mode::isolated(|| definition.check(&arguments, request.shape))?;
            return Err(Error::argument(
                "an extent depends on a number that has only a type; give its value",
            ));
        };

        let graph = typed.checked.graph();
        let mut fresh = Vec::new();
        let operands =
            graph.operands.iter().zip(&given).enumerate().map(|(place, (operand, argument))| {
                if let Some(argument) = argument {
                    return Ok(Geometry { ty: operand.ty, ..argument.form.geometry.clone() });
                }
                fresh.push(place);
                let shape: Extents =
                    operand.shape.iter().map(|dim| extents[dim.0 as usize]).collect();
                let arrays = given.iter().flatten().map(|argument| &argument.form.geometry);
                Geometry::dense(operand.ty, &shape, fastest_first(&shape, arrays).into_iter())
            });
        let operands = operands.collect::<Result<_, _>>()?;
        Ok(Resolved { typed, extents, operands, fresh })
    }

    #[inline]
    pub fn graph(&self) -> &Graph {
        self.typed.checked.graph()
    }

    /// What compiled code knows of each operand's geometry.
    pub(super) fn layouts(&self) -> Vec<Layout> {
        let footprint = self.operands.iter().map(Geometry::bytes).fold(0, usize::saturating_add);
        let layout = |(place, geometry): (usize, &Geometry)| {
            let streamed = footprint >= STREAMING_FOOTPRINT
                && geometry.bytes() >= LEAST_STREAMED_BYTES
                && self.graph().operands[place].role == Role::Output
                // The system clears a new page through the cache, so it is there when written.
                && !self.fresh.contains(&place);
            Layout { streamed, ..Layout::of(&geometry.shape, &geometry.strides) }
        };
        self.operands.iter().enumerate().map(layout).collect()
    }
}

/// Each dim's extent, unless the call is faulty or an extent comes from a number with no value.
fn measure(
    checked: &Checked,
    arguments: &[frontend::Argument],
    shape: Option<&[usize]>,
) -> Option<Vec<usize>> {
    let supposing = |value: i128| {
        let argument = |place: usize| match arguments[place] {
            frontend::Argument::Placeholder(ty) => {
                frontend::Argument::Typed(Scalar::from_integer(ty, value))
            }
            known => known,
        };
        let mut extents = vec![0; checked.graph().dims.len()];
        checked.bind(argument, shape, &mut extents).then_some(extents)
    };
    let extents = supposing(2)?;
    let has_values = !arguments.iter().any(|it| matches!(it, frontend::Argument::Placeholder(_)));
    (has_values || supposing(3)? == extents).then_some(extents)
}
