//! Constant folding, common subexpressions and dead nodes.
//!
//! Folding goes through [`Op::evaluate`](crate::Op::evaluate), so it gives the bits that run time
//! would. Operands and dims keep their places.

use smallvec::SmallVec;

use super::verify::broadcasts_to;
use super::{Graph, Levels, Node, NodeId, NodeKind, Nodes, Shape};
use crate::Scalar;

/// The same kernel with each value computed once, and only if an output needs it.
pub fn simplify(graph: &Graph) -> Graph {
    let mut nodes = Nodes::with_capacity(graph.nodes.len());
    let mut renamed: Vec<NodeId> = Vec::with_capacity(graph.nodes.len());
    let levels = Levels::of(&graph.nodes);
    for (id, node) in graph.iter() {
        let (mut kind, mut args, ty) = (node.kind.clone(), node.args.clone(), node.ty);
        // An element of a result depends on no state that is larger.
        if let NodeKind::Loop { result, .. } = &mut kind
            && graph.is_elementwise(&levels, id)
        {
            let fits = |[state, _]: &&[NodeId; 2]| broadcasts_to(&graph[*state].shape, &node.shape);
            *result = node.states()[..usize::from(*result)].iter().filter(fits).count() as u16;
            args = node.args[..1]
                .iter()
                .chain(node.states().iter().filter(fits).flatten())
                .copied()
                .collect();
        }
        args.iter_mut().for_each(|arg| *arg = renamed[arg.index()]);
        renamed.push(match (&kind, constant(graph, &nodes, node, &args)) {
            (_, Some(value)) => {
                let kind = NodeKind::Constant(value);
                nodes.intern(Node { kind, args: SmallVec::new(), ty, shape: Shape::new() })
            }
            (NodeKind::View(map), _)
                if nodes[args[0]].shape == node.shape && map.is_broadcast(&node.shape) =>
            {
                args[0]
            }
            _ => nodes.intern(Node { kind, args, ty, shape: Shape::from_slice(&node.shape) }),
        });
    }
    let mut operands = graph.operands.clone();
    for value in operands.iter_mut().flat_map(|operand| &mut operand.value) {
        *value = renamed[value.index()];
    }
    let (dims, statements) = (graph.dims.clone(), graph.statements.clone());
    let mut simplified = Graph { dims, statements, operands, nodes: nodes.finish() };
    simplified.remove_dead_nodes();
    simplified
}

/// The value of `node`, if it follows from the source alone.
fn constant(graph: &Graph, nodes: &Nodes, node: &Node, args: &[NodeId]) -> Option<Scalar> {
    match node.kind {
        NodeKind::Extent(dim) => {
            graph.dims[dim.0 as usize].fixed.map(|extent| (extent as i64).into())
        }
        NodeKind::Apply(op) => {
            let value = |&arg: &NodeId| match nodes[arg].kind {
                NodeKind::Constant(value) => Some(value),
                _ => None,
            };
            let values: SmallVec<[Scalar; 3]> = args.iter().map(value).collect::<Option<_>>()?;
            Some(op.evaluate(node.ty, &values))
        }
        _ => None,
    }
}

impl Graph {
    /// Drops the nodes that no output needs.
    pub fn remove_dead_nodes(&mut self) {
        const DEAD: NodeId = NodeId(u32::MAX);
        let mut renamed = vec![DEAD; self.nodes.len()];
        for value in self.operands.iter().flat_map(|operand| operand.value) {
            renamed[value.index()] = value;
        }
        for (id, node) in self.iter().rev() {
            if renamed[id.index()] != DEAD {
                node.args.iter().for_each(|&arg| renamed[arg.index()] = arg);
            }
        }
        for (new, id) in (0..).zip(renamed.iter_mut().filter(|id| **id != DEAD)) {
            *id = NodeId(new);
        }
        let mut fates = renamed.iter();
        self.nodes.retain(|_| fates.next() != Some(&DEAD));
        let args = self.nodes.iter_mut().flat_map(|node| &mut node.args);
        let values = self.operands.iter_mut().flat_map(|operand| &mut operand.value);
        args.chain(values).for_each(|id| *id = renamed[id.index()]);
    }
}
