//! Cuts a nest's iteration space into boxes, and sizes the grid that runs them.

use lanefuse_ir::graph::Graph;
use lanefuse_ir::loops::{Control, Function, Opcode, Value};
use lanefuse_ir::program::{Nest, SCRATCH_ALIGNMENT};

use super::{WARP, preface};

/// The threads in a block.
pub const BLOCK_THREADS: usize = 128;

const BLOCK_WARPS: usize = BLOCK_THREADS / WARP;

/// The shared memory that a block may have without asking for more.
const SHARED_BYTES: usize = 48 << 10;

/// How large the warps' buffer may grow before fewer warps share the boxes.
const BUFFER_BYTES: usize = 256 << 20;

/// Boxes for each warp that the device holds at once, so that the last wave is a small part.
const WAVES: usize = 8;

/// Boxes are multiples of this along an axis that threads share, so that they take whole steps.
const LANES_GRAIN: usize = 256;

/// The entry point of one nest.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Its name in the module.
    pub name: String,
    nest: Nest,
    /// What a box's length is a multiple of, along each axis.
    grains: Vec<usize>,
    /// The bytes of local memory, if the function has any or has a workspace.
    local_bytes: Option<usize>,
}

/// How to launch an [`Entry`], with [`BLOCK_THREADS`] threads in a block.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launch {
    /// The blocks in the grid.
    pub blocks: u32,
    /// The dynamic shared memory of a block.
    pub shared_bytes: u32,
    /// The device memory that the warps need instead, when shared memory is too small.
    pub buffer_bytes: usize,
    boxes: usize,
    warp_bytes: usize,
    /// Each axis's extent, the length of a box along it, and how many boxes that makes.
    axes: Vec<[usize; 3]>,
}

/// Marks the axes whose bounds `index` is computed from.
fn mark_axes(function: &Function, index: Value, marks: &mut [bool]) {
    let inst = &function[index];
    if let Opcode::Bound(word) = inst.opcode {
        marks[word as usize / 2] = true;
    }
    inst.args.iter().for_each(|&arg| mark_axes(function, arg, marks));
}

impl Entry {
    pub(super) fn new(name: String, function: &Function, nest: &Nest) -> Entry {
        let mut is_shared = vec![false; nest.axes.len()];
        let mut has_memory = false;
        function.walk(0, &mut |_, inst| match inst.opcode {
            Opcode::Region(Control::Lanes, _) => mark_axes(function, inst.args[1], &mut is_shared),
            Opcode::Local(_) | Opcode::Workspace => has_memory = true,
            _ => {}
        });
        let grains = nest.axes.iter().zip(is_shared).map(|(axis, is_shared)| {
            let multiples = (1..).map(|k| k * axis.grain);
            multiples.into_iter().find(|length| !is_shared || length % LANES_GRAIN == 0)
        });
        let grains = grains.flatten().collect();
        let local_bytes = has_memory.then_some(function.local_bytes);
        Entry { name, nest: nest.clone(), grains, local_bytes }
    }

    pub(super) fn rank(&self) -> usize {
        self.grains.len()
    }

    pub(super) fn has_memory(&self) -> bool {
        self.local_bytes.is_some()
    }

    /// What a caller must know to cut the boxes, as comments.
    pub(super) fn preface(&self, graph: &Graph) -> String {
        let mut text = String::from("\n");
        for (k, (axis, grain)) in self.nest.axes.iter().zip(&self.grains).enumerate() {
            let extent = preface::size(graph, &axis.extent);
            text += &format!("// extent{k}: {extent}; length{k}: a multiple of {grain}\n");
        }
        if let Some(local_bytes) = self.local_bytes {
            let workspace = preface::size(graph, &self.nest.workspace);
            text += &format!("// memory_bytes: at least {local_bytes} + {workspace}\n");
        }
        text
    }

    /// The launch for these extents of the graph's dimensions, on a device that holds
    /// `resident_threads` at once. There is none if the iteration space is empty.
    pub fn launch(&self, extents: &[usize], resident_threads: usize) -> Option<Launch> {
        let mut wanted = (resident_threads / WARP).max(1) * WAVES;
        let mut axes = Vec::new();
        for (axis, &grain) in self.nest.axes.iter().zip(&self.grains) {
            let extent = Some(axis.extent.evaluate(extents)).filter(|&extent| extent > 0)?;
            let length = extent.div_ceil(wanted).next_multiple_of(grain);
            let pieces = extent.div_ceil(length);
            wanted = (wanted / pieces).max(1);
            axes.push([extent, length, pieces]);
        }
        let boxes: usize = axes.iter().map(|&[_, _, pieces]| pieces).product();

        let warp_bytes = self.local_bytes.map_or(0, |local_bytes| {
            let bytes = self.nest.workspace.evaluate(extents).saturating_add(local_bytes);
            bytes.checked_next_multiple_of(SCRATCH_ALIGNMENT).unwrap_or(usize::MAX)
        });
        let mut launch = Launch {
            blocks: boxes.div_ceil(BLOCK_WARPS) as u32,
            shared_bytes: 0,
            buffer_bytes: 0,
            boxes,
            warp_bytes,
            axes,
        };
        let block_bytes = warp_bytes.saturating_mul(BLOCK_WARPS);
        if block_bytes <= SHARED_BYTES {
            launch.shared_bytes = block_bytes as u32;
        } else {
            launch.blocks = launch.blocks.min((BUFFER_BYTES / block_bytes).max(1) as u32);
            let busy_warps = boxes.min(launch.blocks as usize * BLOCK_WARPS);
            launch.buffer_bytes = warp_bytes.saturating_mul(busy_warps);
        }
        Some(launch)
    }
}

impl Launch {
    /// The parameters that precede the arguments. `buffer` is the address of
    /// [`buffer_bytes`](Launch::buffer_bytes) of device memory, if that is not 0.
    pub fn parameters(&self, buffer: u64) -> Vec<u64> {
        let buffer = if self.buffer_bytes == 0 { 0 } else { buffer };
        let axes = self.axes.iter().flatten().map(|&word| word as u64);
        [self.boxes as u64, buffer, self.warp_bytes as u64].into_iter().chain(axes).collect()
    }
}
