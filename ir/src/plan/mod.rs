//! The planner: decides which loops a graph needs and what each of them computes.
//!
//! It is a pure function of the graph and its operands' layouts. Extents and strides stay
//! symbolic, so one plan serves every size. `fuse` groups the work into nests, `schedule` lists
//! what each computes and loads, and `axes` orders and merges its loops.

mod axes;
mod fuse;
mod schedule;

use smallvec::SmallVec;

use crate::Type;
use crate::graph::{Dim, Graph, NodeId, Shape};
use crate::layout::{Layout, Stride, is_narrow_row};

/// What the caller and the target allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Options {
    /// Whether to spend scratch memory and workspace on sharing work between threads and on not
    /// repeating it. Without this, only values that must outlive their nest take scratch.
    pub parallel: bool,
    /// Whether random words may pass through local memory.
    pub staging: bool,
    /// Whether to plan for a CPU's caches: with tiles, bands and batches in local memory, and
    /// with prefetching.
    pub caches: bool,
    /// Set if all local memory must lie on the stack, to about how much of that a nest may choose
    /// to take. Otherwise a CPU's nests keep large local memory in their workspaces.
    pub stack_bytes: Option<usize>,
}

/// How rows are reduced on a machine whose cores each have their own memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rows {
    /// As on threads: unless rows are few, one core takes a whole row through all its passes.
    Whole,
    /// A row may be more than a core can hold, so each pass is a [split](Form::Split) nest.
    Split,
}

/// A set of axes: bit `k` is the `k`th from the end.
pub type Axes = u32;

/// The axes of `shape` whose extent is not 1.
pub fn axes_of(shape: &[Dim]) -> Axes {
    shape.iter().fold(0, |axes, &dim| axes << 1 | Axes::from(dim != Dim::ONE))
}

/// The members of a set, outermost first.
fn members(axes: Axes) -> impl DoubleEndedIterator<Item = u8> {
    (0..(Axes::BITS - axes.leading_zeros()) as u8).rev().filter(move |&axis| axes >> axis & 1 == 1)
}

/// Where a buffer's elements are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Memory {
    /// In this operand.
    Operand(u32),
    /// In this scratch buffer.
    Scratch(u32),
    /// In this row of the nest's workspace.
    Workspace(u32),
    /// Nowhere: each element is its own offset.
    Position,
}

/// An array that nests read or write.
#[derive(Clone, Debug)]
pub struct Buffer {
    /// Where it is.
    pub memory: Memory,
    /// Its elements' type.
    pub ty: Type,
    /// Its shape.
    pub shape: Shape,
    /// Its access pattern.
    pub layout: Layout,
}

/// A buffer as one nest sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct View {
    /// Its place in [`Plan::buffers`].
    pub buffer: u32,
    /// The nest's axes that the buffer's axes of extent other than 1 run along, in order.
    pub axes: Axes,
}

/// One step of a loop's body. Views are named by their place in [`Nest::views`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Computes a node from its operands.
    Compute(NodeId),
    /// Takes a node's value from a view.
    Load(NodeId, usize),
    /// Writes a node's value to a view.
    Store(NodeId, usize),
}

/// One sweep over the reduced axes.
#[derive(Clone, Debug, Default)]
pub struct Pass {
    /// What happens for each element.
    pub steps: Vec<Step>,
    /// The reductions whose operands those steps compute.
    pub reductions: Vec<NodeId>,
}

/// One loop over one or more merged axes.
#[derive(Clone, Debug)]
pub struct Loop {
    /// Its axes, counted from the end, outermost first.
    pub axes: SmallVec<[u8; 8]>,
    /// Their extents.
    pub dims: SmallVec<[Dim; 4]>,
    /// The innermost axis's extent, if some views repeat along the others instead of merging.
    pub period: Option<u8>,
}

/// Which loop of a nest fills the lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// The last kept loop, if there is one.
    Across,
    /// The last kept loop, with several indices of the one before it in a run. Every view continues
    /// from row to row, or [repeats](Plan::repeats).
    Joined,
    /// The last kept loop, in tiles with this other loop of the nest. Views that are contiguous
    /// along that one are transposed a tile at a time.
    Tiled(usize),
    /// The last kept loop, in bands whose partial results wait in local memory. There is one pass.
    Bands,
    /// As `Bands`, in two functions as for `Split`.
    SplitBands(u32),
    /// The last reduced loop.
    Along,
    /// The one reduced loop for a batch of narrow rows, and between passes the last kept loop.
    Batches,
    /// The last reduced loop, in two functions: one summarises each block into this scratch
    /// buffer, and one merges the summaries. There is one pass.
    Split(u32),
}

/// Loops that are fused. For each index of the kept loops, the passes run in turn over the
/// reduced loops, and then the steps. An elementwise nest has steps alone.
#[derive(Clone, Debug)]
pub struct Nest {
    /// The kept loops, outermost first, then the reduced ones: in row-major order, unless no
    /// result depends on that.
    pub loops: Vec<Loop>,
    /// How many of the loops are kept.
    pub kept: usize,
    /// Which loop fills the lanes.
    pub form: Form,
    /// What it reads and writes.
    pub views: Vec<View>,
    /// The sweeps over the reduced loops.
    pub passes: Vec<Pass>,
    /// What happens once for each kept index.
    pub steps: Vec<Step>,
}

/// How to compute a graph.
#[derive(Clone, Debug)]
pub struct Plan<'g> {
    /// The graph.
    pub graph: &'g Graph,
    /// What was allowed.
    pub options: Options,
    /// Set if cores have their own memory. Both functions of a split nest then take ranges of its
    /// kept loops too.
    pub distributed: Option<Rows>,
    /// The graph's operands, then the planner's own buffers.
    pub buffers: Vec<Buffer>,
    /// The nests, in the order that they run.
    pub nests: Vec<Nest>,
    /// The extent of each [`Dim`], where the code is specialised for it.
    pub extents: Vec<Option<usize>>,
    /// How many scratch buffers there are.
    pub scratch_buffers: u32,
}

/// Plans `graph` for operands with these layouts, one for each.
pub fn plan<'g>(graph: &'g Graph, layouts: &[Layout], options: Options) -> Plan<'g> {
    plan_for(graph, layouts, options, None)
}

/// Plans `graph` for cores that each have their own memory.
pub fn distribute<'g>(graph: &'g Graph, layouts: &[Layout], rows: Rows) -> Plan<'g> {
    plan_for(
        graph,
        layouts,
        Options { parallel: true, staging: false, caches: false, stack_bytes: None },
        Some(rows),
    )
}

fn plan_for<'g>(
    graph: &'g Graph,
    layouts: &[Layout],
    options: Options,
    distributed: Option<Rows>,
) -> Plan<'g> {
    let mut buffers = Vec::with_capacity(graph.operands.len());
    for (k, (operand, layout)) in graph.operands.iter().zip(layouts).enumerate() {
        let (ty, shape) = (operand.ty, operand.shape.clone());
        buffers.push(Buffer {
            memory: Memory::Operand(k as u32),
            ty,
            shape,
            layout: layout.clone(),
        });
    }
    let mut plan = Plan {
        graph,
        options,
        distributed,
        buffers,
        nests: Vec::new(),
        extents: graph.fixed_extents(layouts),
        scratch_buffers: 0,
    };
    let fusion = fuse::run(&mut plan);
    plan.nests = schedule::run(&mut plan, fusion);
    plan
}

impl Plan<'_> {
    /// The buffer behind a view.
    pub fn buffer(&self, view: View) -> &Buffer {
        &self.buffers[view.buffer as usize]
    }

    /// Each axis of the nest that `view` has, with the buffer's own number for it.
    fn axis_pairs(&self, view: View) -> impl Iterator<Item = (u8, usize)> {
        let shape = &self.buffer(view).shape;
        members(view.axes).zip((0..shape.len()).filter(|&own| shape[own] != Dim::ONE))
    }

    /// The buffer's own number for an axis of the nest, if the view moves along that axis.
    pub fn own_axis(&self, view: View, axis: u8) -> Option<usize> {
        let (_, own) = self.axis_pairs(view).find(|&(member, _)| member == axis)?;
        (self.buffer(view).layout.strides[own] != Stride::Fixed(0)).then_some(own)
    }

    /// The stride of a view along an axis of the nest.
    pub fn stride(&self, view: View, axis: u8) -> Stride {
        self.own_axis(view, axis)
            .map_or(Stride::Fixed(0), |own| self.buffer(view).layout.strides[own])
    }

    /// The nest's axes that a view moves along, fastest first.
    fn memory_order(&self, view: View) -> impl DoubleEndedIterator<Item = u8> {
        let axis = move |&own: &u8| self.axis_pairs(view).find(|pair| pair.1 == usize::from(own));
        self.buffer(view).layout.order.iter().filter_map(axis).map(|(axis, _)| axis)
    }

    /// The product of some extents, if the code is specialised for them all.
    pub fn fixed_extent(&self, dims: &[Dim]) -> Option<usize> {
        dims.iter()
            .try_fold(1usize, |product, dim| product.checked_mul(self.extents[dim.0 as usize]?))
    }

    /// Whether rows with these extents are planned for as [narrow](is_narrow_row).
    fn has_narrow_rows(&self, dims: &[Dim]) -> bool {
        let sorted = |mut dims: Shape| {
            dims.retain(|dim| *dim != Dim::ONE);
            dims.sort();
            dims
        };
        let row = sorted(dims.into());
        let fixed = self.fixed_extent(dims);
        let shows_it = |Buffer { ty, shape, layout, .. }: &Buffer| {
            let fastest = layout.order.iter().take(row.len()).map(|&axis| shape[usize::from(axis)]);
            let is_known = usize::from(layout.narrow_axes) >= row.len();
            fixed.map_or(is_known, |extent| is_narrow_row(*ty, extent))
                && sorted(fastest.collect()) == row
        };
        self.options.caches && self.buffers[..self.graph.operands.len()].iter().any(shows_it)
    }

    /// A view of a new dense buffer with the axes of `shape`.
    fn add_buffer(&mut self, memory: Memory, ty: Type, shape: Shape) -> View {
        let view = View { buffer: self.buffers.len() as u32, axes: axes_of(&shape) };
        let layout = Layout::row_major(shape.iter().map(|&dim| dim != Dim::ONE));
        self.buffers.push(Buffer { memory, ty, shape, layout });
        view
    }

    /// A view of a new scratch buffer that can hold `node`.
    fn add_scratch(&mut self, node: NodeId) -> View {
        let memory = Memory::Scratch(self.next_scratch());
        self.add_buffer(memory, self.graph[node].ty, self.graph[node].shape.clone())
    }

    fn next_scratch(&mut self) -> u32 {
        self.scratch_buffers += 1;
        self.scratch_buffers - 1
    }
}

impl Loop {
    /// The axis whose stride is the loop's.
    pub fn innermost(&self) -> u8 {
        self.axes[self.axes.len() - 1]
    }
}
