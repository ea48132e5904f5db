//! Where a kernel's buffers lie: on the stack if they can be kept small, else in the caller's memory.
//!
//! A buffer that passes a value for each row from one nest to the next grows with the batch. If the
//! rows are independent, the kernel instead runs on a chunk of them at a time, and so on a buffer
//! of constant size.

use lanefuse_ir::graph::{Dim, Graph, Map, NodeKind, Rounds};
use lanefuse_ir::program::{Interface, SCRATCH_ALIGNMENT};
use lanefuse_ir::size::{Atom, Size, Statement};

use crate::strategy::{Kind, Strategy};

/// The most rows in a chunk, as a power of two.
const LONGEST_CHUNK: u32 = 10;

pub(crate) struct Buffers<'a> {
    /// Each scratch buffer, then each nest's workspace: its size, and its offset on the stack
    /// if it is always small.
    pub places: Vec<(&'a Size, Option<usize>)>,
    pub stack_bytes: usize,
    /// More stack for the buffers with no offset, which must fit there. Without it they lie in
    /// the caller's memory.
    pub room: Option<usize>,
    /// The dims that are taken a part at a time, outermost first, with the parts' length.
    pub chunk: Vec<(Dim, usize)>,
}

impl<'a> Buffers<'a> {
    pub fn new(graph: &Graph, strategy: &'a Strategy) -> Buffers<'a> {
        Buffers::within(strategy.buffer_bytes, graph, strategy.kind, &strategy.interface)
    }

    /// The same with at most `limit` bytes of stack, which is a multiple of the alignment.
    pub fn within(
        limit: usize,
        graph: &Graph,
        kind: Kind,
        interface: &'a Interface,
    ) -> Buffers<'a> {
        let whole = Buffers::place(limit, graph, interface, Vec::new());
        if !whole.need_scratch() {
            return whole;
        }
        if kind != Kind::Frugal {
            return Buffers { room: Some(limit - whole.stack_bytes), ..whole };
        }
        let written = graph.operands.iter().find(|operand| operand.value.is_some());
        let leading = written.map_or(Vec::new(), |operand| moving(&operand.shape));
        let batches = (1..=leading.len()).map(|rank| &leading[..rank]);
        let chunks = batches.filter(|batch| are_independent(graph, batch)).flat_map(|batch| {
            (0..=LONGEST_CHUNK).rev().map(move |power| {
                let length = |dim| if batch.last() == Some(&dim) { 1 << power } else { 1 };
                batch.iter().map(|&dim| (dim, length(dim))).collect()
            })
        });
        let mut chunked = chunks.map(|chunk| Buffers::place(limit, graph, interface, chunk));
        chunked.find(|buffers| !buffers.need_scratch()).unwrap_or(whole)
    }

    fn place(
        limit: usize,
        graph: &Graph,
        interface: &'a Interface,
        chunk: Vec<(Dim, usize)>,
    ) -> Buffers<'a> {
        let mut greatest = greatest_extents(graph);
        chunk.iter().for_each(|&(dim, length)| greatest[dim.0 as usize] = length);
        let mut stack_bytes = 0;
        let mut place = |size: &Size| {
            let (offset, bytes) = (stack_bytes, size.upper_bound(&greatest));
            (bytes <= limit - offset).then(|| {
                stack_bytes += bytes.next_multiple_of(SCRATCH_ALIGNMENT);
                offset
            })
        };
        let sizes = interface.scratch.iter().chain(interface.nests.iter().map(|n| &n.workspace));
        Buffers {
            places: sizes.map(|size| (size, place(size))).collect(),
            stack_bytes,
            room: None,
            chunk,
        }
    }

    pub fn need_scratch(&self) -> bool {
        self.places.iter().any(|(_, on_stack)| on_stack.is_none())
    }
}

/// The most that each dim can be.
pub(crate) fn greatest_extents(graph: &Graph) -> Vec<usize> {
    graph.dims.iter().map(|dim| dim.fixed.unwrap_or(usize::MAX)).collect()
}

fn moving(shape: &[Dim]) -> Vec<Dim> {
    shape.iter().copied().filter(|&dim| dim != Dim::ONE).collect()
}

/// Whether calling the kernel on each chunk of `batch` gives what one call on the whole would.
fn are_independent(graph: &Graph, batch: &[Dim]) -> bool {
    let place = |dim: &Dim| batch.iter().position(|known| known == dim);
    // A chunk of such an array has the layout that the code was generated for.
    let leads = |shape: &[Dim]| {
        let places = moving(shape).into_iter().map(|dim| place(&dim).unwrap_or(usize::MAX));
        places.is_sorted_by(|a, b| a < b || *b == usize::MAX)
    };
    // A kernel that can fail is refused here, since its status is written and has no axes.
    let operands_split = graph.operands.iter().all(|operand| {
        let has_all = batch.iter().all(|dim| operand.shape.contains(dim));
        leads(&operand.shape) && (operand.value.is_none() || has_all)
    });
    // A map must take each axis of the batch from the same, and have no other use for it.
    let crosses = |map: &Map, source: &[Dim]| {
        map.coordinates.iter().zip(source).any(|(coordinate, dim)| match coordinate.as_atom() {
            Some(&Atom::Index(axis)) if map.dim(axis.into()) == *dim => false,
            _ => {
                batch.contains(dim)
                    || coordinate.any_atom(&mut |atom| match *atom {
                        Atom::Extent(dim) => batch.contains(&dim),
                        Atom::Index(axis) => batch.contains(&map.dim(axis.into())),
                        _ => false,
                    })
            }
        })
    };
    let is_along = |shape: &[Dim], axis: u8| {
        shape.iter().rev().nth(axis.into()).is_some_and(|dim| batch.contains(dim))
    };
    let nodes_split = graph.nodes.iter().all(|node| {
        let looks_across = match node.kind {
            NodeKind::Extent(dim) => batch.contains(&dim),
            NodeKind::Index => node.shape.iter().any(|dim| batch.contains(dim)),
            NodeKind::Reduce { axes, .. } => (graph[node.args[0]].shape.iter().rev().enumerate())
                .any(|(axis, dim)| axes >> axis & 1 == 1 && batch.contains(dim)),
            NodeKind::View(ref map) => crosses(map, &graph[node.args[0]].shape),
            NodeKind::Assemble(ref pieces) => {
                pieces.maps.iter().any(|map| crosses(map, &node.shape))
            }
            NodeKind::Take { first } => {
                let mut picked = graph[node.args[0]].shape.iter().rev().skip(first.into());
                picked.any(|dim| batch.contains(dim))
            }
            NodeKind::Tally => is_along(&node.shape, 0) || is_along(&graph[node.args[0]].shape, 0),
            NodeKind::Running { axis, .. }
            | NodeKind::Loop { rounds: Rounds::Along { axis, .. }, .. } => {
                is_along(&node.shape, axis)
            }
            NodeKind::Loop { rounds: Rounds::Count(count), .. } => batch.contains(&count),
            NodeKind::Operand(_)
            | NodeKind::State { .. }
            | NodeKind::Constant(_)
            | NodeKind::Apply(_)
            | NodeKind::Combine(..)
            | NodeKind::Random { .. } => false,
        };
        leads(&node.shape) && !looks_across
    });
    let is_batch = &mut |atom: &Atom| matches!(atom, Atom::Extent(dim) if batch.contains(dim));
    let decides_extents = graph.statements.iter().any(|statement| match statement {
        Statement::Name(size) | Statement::Define(_, size) => size.any_atom(is_batch),
        Statement::Require(_) => false,
    });
    // Code may have a fixed extent built in.
    let is_free = batch.iter().all(|dim| graph.dims[dim.0 as usize].fixed.is_none());
    operands_split && nodes_split && is_free && !decides_extents
}
