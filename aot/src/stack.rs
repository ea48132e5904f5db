//! How a call's stack is shared among its nests' frames and its buffers.

use lanefuse_codegen::JIT_OPTIONS;
use lanefuse_ir::graph::Graph;
use lanefuse_ir::plan::Options;
use lanefuse_ir::program::{Interface, SCRATCH_ALIGNMENT};

/// The most that a call takes in all.
const STACK_BYTES: usize = 80 << 10;

/// The most bytes of buffers that go on the stack. Whether a kernel's buffers fit in these decides
/// whether it has a parameter for scratch memory.
pub(crate) const BUFFER_BYTES: usize = 64 << 10;

/// The functions that lead to a nest take no more than this, and that much for each word that they
/// handle: it may be copied as a parameter, spilled, and stored for the nest.
const LEADING_BYTES: usize = 1 << 10;
const WORD_BYTES: usize = 32;

/// The ways to plan, from the fastest to the one with the least local memory.
pub(crate) const WAYS: [Options; 4] = [
    Options { stack_bytes: Some(70 << 10), ..JIT_OPTIONS },
    Options { stack_bytes: Some(36 << 10), ..JIT_OPTIONS },
    Options { stack_bytes: Some(12 << 10), ..JIT_OPTIONS },
    Options { stack_bytes: Some(0), staging: false, caches: false, ..JIT_OPTIONS },
];

/// A kernel that takes too much stack however it is planned.
#[derive(Debug, thiserror::Error)]
#[error(
    "a call would take more than {} KiB of stack, {} KiB of it for the values that one loop keeps \
     at once; split the kernel into several, or run it with the JIT",
    STACK_BYTES >> 10,
    frame_bytes.div_ceil(1 << 10)
)]
pub(crate) struct Overflow {
    pub frame_bytes: usize,
}

/// The bytes that are left for buffers beside a nest's frame, if that fits at all.
pub(crate) fn left_for_buffers(
    graph: &Graph,
    interface: &Interface,
    frame_bytes: usize,
) -> Option<usize> {
    let Interface { arguments, scratch, nests, .. } = interface;
    let ranges: usize = nests.iter().map(|nest| 1 + nest.axes.len()).sum();
    let words = graph.operands.len() + graph.dims.len() + arguments.len() + scratch.len() + ranges;
    let left = STACK_BYTES.checked_sub(frame_bytes + LEADING_BYTES + WORD_BYTES * words)?;
    Some((left - left % SCRATCH_ALIGNMENT).min(BUFFER_BYTES))
}
