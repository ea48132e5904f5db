//! Refuses a kernel that there is too little memory to compile.
//!
//! A failed allocation would end the process, and one operation can expand into hundreds of
//! instructions. So the need is estimated first, and a large one is asked of the allocator.

use lanefuse_ir::graph::{Graph, Node, NodeKind};
use lanefuse_ir::layout::{Layout, SHORT_EXTENT};
use lanefuse_ir::loops::{Builder, Kind, Native, Opcode};
use lanefuse_ir::{Op, Type};
use rustc_hash::FxHashMap;

use crate::backend::Emitter;
use crate::{Backend, Target, TargetError, ptx, tile};

/// No kernel of fewer operations, once unrolled, needs much.
const FEWEST_CHECKED: usize = 512;

/// About how many instructions a generator becomes, and a reduction with its merging.
const GENERATOR_INSTRUCTIONS: usize = 300;
const REDUCTION_INSTRUCTIONS: usize = 20;

/// The peak bytes for each legal instruction: in our own back ends, and through Cranelift.
const LEAN_BYTES: usize = 700;
const CRANELIFT_BYTES: usize = 4000;

/// Fails if compiling `graph` for `target` is likely to take more memory than can be had.
pub fn check_room(graph: &Graph, layouts: &[Layout], target: Target) -> Result<(), TargetError> {
    let copies = unrolling(graph, layouts);
    if graph.nodes.len() * copies < FEWEST_CHECKED {
        return Ok(());
    }
    let bytes = match target {
        Target::Interp => 0,
        Target::Cuda => LEAN_BYTES * instructions(graph, &ptx::Instructions),
        Target::Tile => LEAN_BYTES * instructions(graph, &tile::Operations),
        _ => match Backend::for_listings(target)?.emitter {
            Emitter::Wide(isa) => LEAN_BYTES * instructions(graph, &isa),
            emitter => CRANELIFT_BYTES * instructions(graph, emitter.native()),
        },
    };
    let (needed, mut room) = (bytes * copies, Vec::<u8>::new());
    let refusal = room.try_reserve_exact(needed).map_err(|_| TargetError::Memory(needed >> 20));
    // The optimiser may drop an allocation that nothing sees.
    std::hint::black_box(room);
    refusal
}

/// About how many instructions a graph becomes once it is legal.
fn instructions(graph: &Graph, target: &dyn Native) -> usize {
    let mut known = FxHashMap::default();
    let instructions = |node: &Node| match node.kind {
        NodeKind::Apply(op) => {
            let operands = std::array::from_fn(|k| node.args.get(k).map(|&arg| graph[arg].ty));
            *known
                .entry((op, node.ty, operands))
                .or_insert_with(|| expansion(op, node.ty, operands, target))
        }
        NodeKind::Random { .. } => GENERATOR_INSTRUCTIONS,
        NodeKind::Reduce { .. } => REDUCTION_INSTRUCTIONS,
        _ => 0,
    };
    graph.nodes.iter().map(instructions).sum()
}

/// The most copies that unrolling a short reduced axis makes.
fn unrolling(graph: &Graph, layouts: &[Layout]) -> usize {
    let reduced = graph.reduced_dims();
    let given = graph.operands.iter().zip(layouts).flat_map(|(operand, layout)| {
        let dim =
            |&(axis, extent)| (operand.shape[usize::from(axis)].0 as usize, usize::from(extent));
        layout.short_axes.iter().map(dim)
    });
    let declared = graph.dims.iter().enumerate().filter_map(|(k, dim)| Some((k, dim.fixed?)));
    let short =
        given.chain(declared).filter(|&(dim, extent)| reduced[dim] && extent <= SHORT_EXTENT);
    short.map(|(_, extent)| extent).fold(1, usize::max)
}

/// How many instructions an operation becomes.
fn expansion(op: Op, result: Type, operands: [Option<Type>; 3], target: &dyn Native) -> usize {
    let builder = Builder::new(Some(target));
    let operand = |ty| builder.pinned(Opcode::Argument(0), Kind::Lanes(ty), &[]);
    builder.apply(op, result, &Vec::from_iter(operands.into_iter().flatten().map(operand)));
    let function = builder.function();
    function.insts.iter().filter(|inst| !inst.args.is_empty()).count()
}
