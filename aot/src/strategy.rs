//! The ways in which one kernel is planned.
//!
//! The JIT plans for each call's sizes, and has a heap. To be as fast, a library holds the JIT's
//! plans too, and takes one whenever a call's sizes suit it and its buffers fit on the stack.

use cranelift_module::FuncId;
use cranelift_object::ObjectModule;
use lanefuse_codegen::Backend;
use lanefuse_ir::graph::{Dim, Graph, Role};
use lanefuse_ir::layout::{Layout, STREAMING_FOOTPRINT};
use lanefuse_ir::loops::Program;
use lanefuse_ir::plan::Options;
use lanefuse_ir::program::Interface;
use lanefuse_ir::size::{Atom, Size, SizeOp};

use crate::buffers::{Buffers, greatest_extents};
use crate::error::Failure;
use crate::stack::{self, BUFFER_BYTES, Overflow, WAYS};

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
    /// The stack that its nests leave for its buffers.
    pub buffer_bytes: usize,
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

/// The stack that a plan has for its buffers beside such a frame, if it can do with that. The frugal
/// plan must not come to need scratch memory, which would change the kernel's signature.
fn buffer_bytes(
    graph: &Graph,
    kind: Kind,
    interface: &Interface,
    frame_bytes: usize,
) -> Result<usize, Overflow> {
    let need_scratch = |limit| Buffers::within(limit, graph, kind, interface).need_scratch();
    let suffices =
        |&left: &usize| kind != Kind::Frugal || need_scratch(left) == need_scratch(BUFFER_BYTES);
    stack::left_for_buffers(graph, interface, frame_bytes)
        .filter(suffices)
        .ok_or(Overflow { frame_bytes })
}

/// The kernel's strategies in the order to try them; the frugal one is last.
pub(crate) fn compile(
    graph: &Graph,
    layouts: &[Layout],
    backends: &[Backend],
    module: &mut ObjectModule,
) -> Result<Vec<Strategy>, Failure> {
    for backend in backends {
        lanefuse_codegen::check_room(graph, layouts, backend.target())?;
    }
    let lowered = |layouts: &[Layout], options| lanefuse_codegen::fused(graph, layouts, options);
    let mut compile = |kind, layouts: &[Layout], options, backends: &[Backend]| {
        // Planning knows no target, so every variant has the same interface.
        let Program { interface, functions } = lowered(layouts, options);
        let mut frame_bytes = functions.iter().map(|each| each.local_bytes).max().unwrap_or(0);
        let mut variants = Vec::new();
        for backend in backends {
            if buffer_bytes(graph, kind, &interface, frame_bytes).is_err() {
                break;
            }
            let compiled = lanefuse_codegen::compile(graph, layouts, options, backend, module)?;
            frame_bytes = frame_bytes.max(compiled.frame_bytes);
            variants.push(compiled.nests);
        }
        let fitted = buffer_bytes(graph, kind, &interface, frame_bytes);
        Ok::<_, Failure>(fitted.map(|buffer_bytes| Strategy {
            kind,
            interface,
            buffer_bytes,
            variants,
        }))
    };
    let sparing = |options| Options { parallel: false, ..options };
    let mut ways = WAYS.into_iter().peekable();
    let (frugal, lavish) = loop {
        let options = ways.next().expect("the last way ends the search");
        match compile(Kind::Frugal, layouts, sparing(options), backends)? {
            Ok(frugal) => break (frugal, options),
            Err(overflow) if ways.peek().is_none() => return Err(overflow.into()),
            Err(_) => {}
        }
    };
    let roomy = lowered(layouts, lavish).interface;
    let mut strategies = Vec::new();
    let streaming = &backends[..backends.partition_point(Backend::streams)];
    if let Some(layouts) = streamed(graph, layouts).filter(|_| !streaming.is_empty()) {
        // A partial result for each block of a large array would outgrow the stack.
        let is_count = &mut |atom: &Atom| matches!(atom, Atom::Apply(SizeOp::Div, _));
        let has_blocks = roomy.scratch.iter().any(|size| size.any_atom(is_count));
        let options = if has_blocks { sparing(lavish) } else { lavish };
        strategies.extend(compile(Kind::Streamed, &layouts, options, streaming)?.ok());
    }
    if roomy != frugal.interface {
        strategies.extend(compile(Kind::Roomy, layouts, lavish, backends)?.ok());
    }
    strategies.push(frugal);
    Ok(strategies)
}
