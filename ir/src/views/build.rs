//! Builds the graph that the tasks describe.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::expand::Recipe;
use super::{Context, Task};
use crate::graph::{
    Dim, Graph, Map, Node, NodeId, NodeKind, Nodes, Pieces, Reduction, Shape, broadcast, trimmed,
};
use crate::maths::reduce::{Part, tree};
use crate::{Op, Scalar, Type};

struct Builder<'b> {
    context: &'b Context<'b>,
    nodes: Nodes,
    /// Each task's node, and whether that is an array that was assembled for this task alone.
    built: Vec<(NodeId, bool)>,
}

/// `order` lists each task before its inputs, and `results` has any task of each operand.
pub(super) fn run(
    context: &Context<'_>,
    tasks: &[Task],
    order: &[usize],
    results: &[Option<usize>],
) -> Graph {
    let (nodes, built) = (Nodes::with_capacity(tasks.len()), vec![(NodeId(0), false); tasks.len()]);
    let mut builder = Builder { context, nodes, built };
    for &task in order.iter().rev() {
        builder.built[task] = builder.task(&tasks[task]);
    }
    let mut operands = context.graph.operands.clone();
    for (operand, task) in operands.iter_mut().zip(results) {
        operand.value = task.map(|task| builder.built[task].0);
    }
    let (dims, statements) = (context.graph.dims.clone(), context.graph.statements.clone());
    let mut graph = Graph { dims, statements, operands, nodes: builder.nodes.finish() };
    graph.remove_dead_nodes();
    graph
}

impl Builder<'_> {
    fn task(&mut self, task: &Task) -> (NodeId, bool) {
        let node = &self.context.graph[task.node];
        let mut args: SmallVec<[NodeId; 3]> =
            task.inputs.iter().map(|&k| self.built[k].0).collect();
        let is_private = |nodes: &Self| task.uses == 1 && nodes.built[task.inputs[0]].1;
        let kind = match &task.recipe {
            Recipe::Forward => return (args[0], is_private(self)),
            Recipe::Leaf => {
                let leaf = self.nodes.intern(node.clone());
                return (self.view(leaf, &task.map), false);
            }
            Recipe::Load => {
                let view = self.view(args[0], &task.map);
                return (view, view == args[0] && is_private(self));
            }
            Recipe::Assemble(pieces) => return (self.assemble(task, pieces), task.uses == 1),
            Recipe::Result(pieces)
                if pieces.maps.len() == 1 && pieces.maps[0].is_identity(&task.map.shape) =>
            {
                return (args[0], false);
            }
            Recipe::Result(pieces) => return (self.assemble(task, pieces), false),
            &Recipe::Reduce(reduction, axes, ref shape) => {
                args[0] = self.repeated(args[0], shape);
                let kept =
                    |(k, &dim): (usize, &Dim)| if axes >> k & 1 == 1 { Dim::ONE } else { dim };
                let shape = shape.iter().rev().enumerate().map(kept).rev().collect();
                let kind = NodeKind::Reduce { reduction, axes };
                return (self.nodes.intern(Node { kind, args, ty: node.ty, shape }), false);
            }
            // As plain additions, each element can be computed just before it is needed.
            Recipe::Combine(Reduction::Sum, _) => return (self.sum(&args, node.ty), false),
            Recipe::Combine(reduction, count) => NodeKind::Combine(*reduction, *count),
            Recipe::Whole => {
                if node.kind == NodeKind::Tally {
                    args[0] = self.repeated(args[0], &self.context.graph[node.args[0]].shape);
                }
                return (self.nodes.intern(Node { args, ..node.clone() }), false);
            }
            &Recipe::Take(first) => {
                let table = &self.nodes[args[0]].shape;
                let aligned = trimmed(&table[table.len().saturating_sub(first.into())..]);
                let shapes = args[1..].iter().map(|&arg| &self.nodes[arg].shape[..]);
                let shape = broadcast(shapes.chain([aligned])).expect("the maps have one shape");
                let node = Node { kind: NodeKind::Take { first }, args, ty: node.ty, shape };
                return (self.nodes.intern(node), false);
            }
            Recipe::Same => node.kind.clone(),
        };
        (self.lane_wise(kind, args, node.ty), false)
    }

    fn sum(&mut self, elements: &[NodeId], ty: Type) -> NodeId {
        let zero = self.lane_wise(NodeKind::Constant(Scalar::from_bits(ty, 0)), smallvec![], ty);
        let mut add = |a, b| self.lane_wise(NodeKind::Apply(Op::Add), smallvec![a, b], ty);
        let total = tree(elements.len(), &mut |part| match part {
            Part::Chain(k) => elements[k],
            Part::Pair(low, high) => add(low, high),
        });
        // A sum starts from +0, so it is never -0.
        add(total, zero)
    }

    fn lane_wise(&mut self, kind: NodeKind, args: SmallVec<[NodeId; 3]>, ty: Type) -> NodeId {
        let shape = broadcast(args.iter().map(|&arg| &self.nodes[arg].shape[..]));
        let shape = shape.expect("the operands are under maps of one shape");
        self.nodes.intern(Node { kind, args, ty, shape })
    }

    fn view_node(&mut self, source: NodeId, map: Map) -> NodeId {
        let (ty, shape) = (self.nodes[source].ty, map.shape.clone());
        self.nodes.intern(Node {
            kind: NodeKind::View(Arc::new(map)),
            args: smallvec![source],
            ty,
            shape,
        })
    }

    fn view(&mut self, source: NodeId, map: &Map) -> NodeId {
        if map.is_broadcast(&self.nodes[source].shape) {
            return source;
        }
        self.view_node(source, map.without_repeats())
    }

    fn repeated(&mut self, source: NodeId, shape: &Shape) -> NodeId {
        if self.nodes[source].shape == *shape {
            return source;
        }
        self.view_node(source, Map::broadcast(&self.nodes[source].shape, shape))
    }

    /// An array of the task's inputs. One that is itself assembled only for this gives its pieces.
    fn assemble(&mut self, task: &Task, outer: &Pieces) -> NodeId {
        let (mut args, mut pieces) = (SmallVec::new(), Pieces { maps: Vec::new(), ..*outer });
        let mut add = |value: NodeId, map: Map| {
            if self.context.extents.is_empty(&map.shape) {
                return;
            }
            args.push(value);
            pieces.maps.push(map);
        };
        let mut are_disjoint = outer.are_disjoint;
        for (&input, map) in task.inputs.iter().zip(&outer.maps) {
            let (value, is_private) = self.built[input];
            match &self.nodes[value] {
                Node { kind: NodeKind::Assemble(inner), args: values, shape, .. }
                    if is_private && Map::identity(&map.shape).is_identity(shape) =>
                {
                    are_disjoint &= inner.are_disjoint;
                    for (&value, piece) in values.iter().zip(&inner.maps) {
                        add(value, self.context.through(map, &piece.of_operand(&map.shape)));
                    }
                }
                _ => add(value, map.clone()),
            }
        }
        let kind = NodeKind::Assemble(Arc::new(Pieces { are_disjoint, ..pieces }));
        let ty = self.context.graph[task.node].ty;
        self.nodes.intern(Node { kind, args, ty, shape: task.map.shape.clone() })
    }
}
