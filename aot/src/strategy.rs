//! The ways in which one kernel is planned.
//!
//! The JIT plans for each call's sizes, and has a heap. To be as fast, a library holds the JIT's
//! plans too, and takes one whenever a call's sizes suit it and its buffers fit on the stack.

use cranelift_module::FuncId;
use cranelift_object::ObjectModule;
use lanefuse_codegen::{Backend, JIT_OPTIONS, TargetError};
use lanefuse_ir::graph::{self, Dim, Graph, Role};
use lanefuse_ir::layout::{Layout, STREAMING_FOOTPRINT};
use lanefuse_ir::lower::lower;
use lanefuse_ir::plan::{Options, plan};
use lanefuse_ir::program::Interface;
use lanefuse_ir::size::{Atom, Size, SizeOp};

use crate::buffers::greatest_extents;

const FRUGAL: Options = Options { parallel: false, ..JIT_OPTIONS };

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Its stores bypass the cache, for large arrays.
    Streamed,
    /// It spends memory on not repeating work.
    Roomy,
    /// It serves every call.
    Frugal,
}

/// One plan, compiled.
pub(crate) struct Strategy {
    pub kind: Kind,
    pub interface: Interface,
    /// The nests of each variant, or of as many of the first as gain by this plan.
    pub variants: Vec<Vec<FuncId>>,
}

/// The bytes of each of the kernel's arrays.
pub(crate) fn footprint(graph: &Graph) -> impl Iterator<Item = Size> {
    let arrays = graph.operands.iter().filter(|operand| !operand.shape.is_empty());
    arrays.map(|operand| Size::product(operand.ty.bytes(), operand.shape.iter().copied()))
}

/// The layouts with each output of the greatest rank streamed, if there is one that can be large.
fn streamed(graph: &Graph, layouts: &[Layout]) -> Option<Vec<Layout>> {
    let rank = |shape: &[Dim]| shape.iter().filter(|&&dim| dim != Dim::ONE).count();
    let greatest = graph.operands.iter().map(|operand| rank(&operand.shape)).max()?;
    let streamed: Vec<_> = (graph.operands.iter().zip(layouts))
        .map(|(operand, layout)| Layout {
            streamed: operand.role == Role::Output && rank(&operand.shape) == greatest,
            ..layout.clone()
        })
        .collect();
    let extents = greatest_extents(graph);
    let most = footprint(graph).fold(0, |sum, size| size.evaluate(&extents).saturating_add(sum));
    (streamed != layouts && most >= STREAMING_FOOTPRINT).then_some(streamed)
}

/// The kernel's strategies in the order to try them; the frugal one is last.
pub(crate) fn compile(
    graph: &Graph,
    layouts: &[Layout],
    backends: &[Backend],
    module: &mut ObjectModule,
) -> Result<Vec<Strategy>, TargetError> {
    let mut compile = |kind, layouts: &[Layout], options, backends: &[Backend]| {
        let mut strategy = Strategy { kind, interface: Interface::default(), variants: Vec::new() };
        for backend in backends {
            lanefuse_codegen::check_room(graph, layouts, backend.target())?;
            let compiled = lanefuse_codegen::compile(graph, layouts, options, backend, module)?;
            // Planning knows no target, so every variant has the same interface.
            strategy.interface = compiled.interface;
            strategy.variants.push(compiled.nests);
        }
        Ok::<_, TargetError>(strategy)
    };
    let frugal = compile(Kind::Frugal, layouts, FRUGAL, backends)?;
    let roomy = lower(&plan(&graph::simplify(graph), layouts, JIT_OPTIONS)).interface;
    let mut strategies = Vec::new();
    let streaming = &backends[..backends.partition_point(Backend::streams)];
    if let Some(layouts) = streamed(graph, layouts).filter(|_| !streaming.is_empty()) {
        // A partial result for each block of a large array would outgrow the stack.
        let is_count = &mut |atom: &Atom| matches!(atom, Atom::Apply(SizeOp::Div, _));
        let has_blocks = roomy.scratch.iter().any(|size| size.any_atom(is_count));
        let options = if has_blocks { FRUGAL } else { JIT_OPTIONS };
        strategies.push(compile(Kind::Streamed, &layouts, options, streaming)?);
    }
    if roomy != frugal.interface {
        strategies.push(compile(Kind::Roomy, layouts, JIT_OPTIONS, backends)?);
    }
    strategies.push(frugal);
    Ok(strategies)
}
