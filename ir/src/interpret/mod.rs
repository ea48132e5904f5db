//! The reference interpreter, which defines what a kernel computes.
//!
//! It evaluates a [`Graph`] one whole array at a time, by logical index. It shares no pass with
//! the compiler, only the meaning of each operation, so that each can check the other.

mod dense;
mod maps;
mod offsets;
mod reduce;

use std::iter;

use smallvec::SmallVec;

use crate::graph::{Graph, Node, NodeId, NodeKind, Shape};
use crate::lanes::Val;
use crate::{Scalar, maths};
use dense::{Dense, Extents};
pub use offsets::Offsets;

/// Where the operands live. Elements travel in row-major order; a scalar is one element.
pub trait Memory {
    /// The elements of the operand at this place of [`Graph::operands`].
    fn load(&self, operand: usize) -> impl Iterator<Item = Scalar>;
    /// Overwrites them. Every store comes after every load.
    fn store(&mut self, operand: usize, elements: impl Iterator<Item = Scalar>);
}

/// A temporary array did not fit in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the interpreter cannot allocate a temporary of {bytes} bytes")]
pub struct OutOfMemory {
    /// The size of the temporary.
    pub bytes: usize,
}

/// Runs `graph`, given each [`Dim`](crate::graph::Dim)'s extent. On failure nothing is stored.
pub fn run(graph: &Graph, extents: &[usize], memory: &mut impl Memory) -> Result<(), OutOfMemory> {
    let resolve = |shape: &Shape| shape.iter().map(|dim| extents[dim.0 as usize]).collect();
    let mut uses = count_uses(graph);
    let mut values: Vec<Option<Dense>> = Vec::with_capacity(graph.nodes.len());
    for (id, node) in graph.iter() {
        if uses[id.index()] == 0 {
            values.push(None);
            continue;
        }
        let args: SmallVec<[_; 3]> = node.args.iter().map(|&arg| live(&values, arg)).collect();
        let value = evaluate(graph, node, resolve(&node.shape), &args, extents, memory)?;
        drop(args);
        values.push(Some(value));
        for arg in &node.args {
            uses[arg.index()] -= 1;
            if uses[arg.index()] == 0 {
                values[arg.index()] = None;
            }
        }
    }
    for (place, operand) in graph.operands.iter().enumerate() {
        if let Some(value) = operand.value {
            let shape: Extents = resolve(&operand.shape);
            memory.store(place, live(&values, value).broadcast(&shape));
        }
    }
    Ok(())
}

fn live(values: &[Option<Dense>], id: NodeId) -> &Dense {
    values[id.index()].as_ref().expect("a value is kept until its last use")
}

/// How often each node is used on the way to some result.
fn count_uses(graph: &Graph) -> Vec<u32> {
    let mut uses = vec![0; graph.nodes.len()];
    for result in graph.operands.iter().filter_map(|operand| operand.value) {
        uses[result.index()] += 1;
    }
    for (id, node) in graph.iter().rev() {
        if uses[id.index()] > 0 {
            node.args.iter().for_each(|arg| uses[arg.index()] += 1);
        }
    }
    uses
}

fn evaluate(
    graph: &Graph,
    node: &Node,
    shape: Extents,
    args: &[&Dense],
    extents: &[usize],
    memory: &impl Memory,
) -> Result<Dense, OutOfMemory> {
    let ty = node.ty;
    match node.kind {
        NodeKind::Operand(place) => Dense::collect(ty, shape, memory.load(place as usize)),
        NodeKind::Constant(value) => Dense::collect(ty, shape, iter::repeat(value)),
        NodeKind::Extent(dim) => {
            Dense::collect(ty, shape, iter::once((extents[dim.0 as usize] as i64).into()))
        }
        NodeKind::Apply(op) => map(node, shape, args, |operands| op.evaluate(ty, operands)),
        NodeKind::View(ref own) if own.is_broadcast(&graph[node.args[0]].shape) => {
            map(node, shape, args, |operands| operands[0])
        }
        NodeKind::View(ref map) => {
            let elements = maps::positions(map, &args[0].shape, extents).map(|at| args[0].get(at));
            Dense::collect(ty, shape, elements)
        }
        NodeKind::Assemble(ref pieces) => maps::assemble(ty, shape, &pieces.maps, args, extents),
        NodeKind::Combine(reduction, count) => map(node, shape, args, |operands| {
            let (row, ddof) = operands.split_at(count.into());
            reduce::reduce(reduction, ty, ddof.first().copied(), row.iter().copied())
        }),
        NodeKind::Index => Dense::collect(ty, shape, (0i64..).map(Scalar::from)),
        NodeKind::Reduce { reduction, axes } => {
            Dense::collect(ty, shape, reduce::along(reduction, axes, ty, args))
        }
        NodeKind::Random { distribution, stream } => map(node, shape, args, |operands| {
            let position = operands[1].bits().wrapping_add(operands[2].bits());
            maths::random::draw(distribution, ty, stream, Val(operands[0]), Val(position.into())).0
        }),
    }
}

/// Applies `function` to the elements of `args` at each index of `shape`.
fn map(
    node: &Node,
    shape: Extents,
    args: &[&Dense],
    function: impl Fn(&[Scalar]) -> Scalar,
) -> Result<Dense, OutOfMemory> {
    let mut sources: SmallVec<[_; 3]> = args.iter().map(|arg| arg.broadcast(&shape)).collect();
    let mut operands = SmallVec::<[_; 3]>::from_elem(Scalar::from(false), args.len());
    let elements = iter::from_fn(|| {
        for (operand, source) in operands.iter_mut().zip(&mut sources) {
            *operand = source.next()?;
        }
        Some(function(&operands))
    });
    Dense::collect(node.ty, shape, elements)
}
