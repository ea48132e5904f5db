//! Turns a plan into loop IR, with operations still as the user wrote them.

mod band;
mod batch;
mod collect;
mod columns;
mod elementwise;
mod point;
mod random;
mod reduce;
mod repeat;
mod scan;
mod split;

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use crate::graph::{Dim, NodeKind};
use crate::loops::{Builder, Function, Program, VIRTUAL_LANES};
use crate::maths::reduce::BLOCK;
use crate::plan::{Form, Loop, Memory, Nest, Pass, Plan, Step};
use crate::program::{self, Argument, Axis, Interface, Size};
use point::Lowering;

/// The bytes that each value kept in the workspace has for each element of a row.
const WORKSPACE_SLOT: usize = 8;

/// Rough picoseconds for each byte of a lane: an instruction, and a load or store from the cache.
const INSTRUCTION_PS: usize = 1;
const MEMORY_PS: usize = 8;

/// The loop IR of a plan.
pub fn lower(plan: &Plan<'_>) -> Program {
    let mut scratch = vec![Size::product(0, []); plan.scratch_buffers as usize];
    for buffer in &plan.buffers {
        if let Memory::Scratch(k) = buffer.memory {
            scratch[k as usize] = Size::product(buffer.ty.bytes(), buffer.shape.iter().copied());
        }
    }
    let shared = Shared {
        plan,
        arguments: RefCell::default(),
        values: RefCell::new(vec![None; plan.graph.nodes.len()]),
    };
    let (mut nests, mut functions) = (Vec::new(), Vec::new());
    for nest in &plan.nests {
        let (kept, reduced) = nest.loops.split_at(nest.kept);
        let (workspace, work) = (workspace(plan, nest), work(plan, nest));
        let axes = kept.iter().enumerate().map(|(k, kept)| Axis {
            extent: Size::product(1, kept.dims.iter().copied()),
            grain: grain(plan, nest, k),
        });
        if let Form::Split(summaries) | Form::SplitBands(summaries) = nest.form {
            let blocks =
                Size { blocked: Some((dims(reduced).collect(), BLOCK)), ..Size::product(1, []) };
            let each_block = |factor| Size { factor, dims: dims(kept).collect(), ..blocks.clone() };
            scratch[summaries as usize] = each_block(summary_bytes(plan, nest));
            let ranged = match nest.form {
                _ if plan.distributed.is_some() => kept.len(),
                Form::SplitBands(_) => 1,
                _ => 0,
            };
            let rows = axes.skip(kept.len() - ranged);
            let axes = [Axis { extent: blocks.clone(), grain: 1 }]
                .into_iter()
                .chain(rows.clone())
                .collect();
            let merging = program::Nest {
                axes: rows.collect(),
                workspace: Size::product(0, []),
                work: each_block(if nest.form == Form::Split(summaries) { 1000 } else { 100 }),
            };
            nests.extend([program::Nest { axes, workspace, work }, merging]);
            functions.push(shared.function(nest, |lowering| lowering.summarise_blocks(summaries)));
            functions.push(shared.function(nest, |lowering| lowering.merge_blocks(summaries)));
        } else {
            nests.push(program::Nest { axes: axes.collect(), workspace, work });
            functions.push(shared.function(nest, |lowering| lowering.whole_nest()));
        }
    }
    Program {
        interface: Interface { arguments: shared.arguments.into_inner().list, scratch, nests },
        functions,
    }
}

/// The scratch memory that a [split](Form::Split) nest takes for each block of each row.
pub fn summary_bytes(plan: &Plan<'_>, nest: &Nest) -> usize {
    split::summary_layout(plan, nest).1
}

/// What the functions of a program have in common.
struct Shared<'p> {
    plan: &'p Plan<'p>,
    arguments: RefCell<Arguments>,
    /// The latest value of each node.
    values: RefCell<Vec<Option<crate::loops::Value>>>,
}

#[derive(Default)]
struct Arguments {
    list: Vec<Argument>,
    slots: FxHashMap<Argument, u32>,
}

impl Shared<'_> {
    fn function(&self, nest: &Nest, build: impl FnOnce(&Lowering<'_>)) -> Function {
        let builder = Builder::new(None);
        build(&Lowering { shared: self, plan: self.plan, nest, builder: &builder });
        builder.finish()
    }

    fn slot(&self, argument: Argument) -> u32 {
        let Arguments { list, slots } = &mut *self.arguments.borrow_mut();
        *slots.entry(argument).or_insert_with(|| {
            list.push(argument);
            list.len() as u32 - 1
        })
    }
}

fn dims(loops: &[Loop]) -> impl Iterator<Item = Dim> {
    loops.iter().flat_map(|each| each.dims.iter().copied())
}

/// Boxes are cut between whole registers and cache lines, and never through a short tile.
fn grain(plan: &Plan<'_>, nest: &Nest, k: usize) -> usize {
    let is_last = k + 1 == nest.kept;
    match nest.form {
        Form::Along | Form::Batches | Form::Split(_) => 1,
        Form::Bands | Form::SplitBands(_) if is_last => columns::NARROWEST_SHARE,
        _ if is_last => VIRTUAL_LANES * usize::from(nest.loops[k].period.unwrap_or(1)),
        Form::Tiled(across) if across == k => elementwise::band_height(plan, &nest.loops[k]),
        _ => 1,
    }
}

fn workspace(plan: &Plan<'_>, nest: &Nest) -> Size {
    let rows = nest.views.iter().filter_map(|&view| match plan.buffer(view).memory {
        Memory::Workspace(row) => Some(row as usize + 1),
        _ => None,
    });
    let (bytes, row) = (WORKSPACE_SLOT * rows.max().unwrap_or(0), dims(&nest.loops[nest.kept..]));
    match nest.form {
        Form::SplitBands(_) => Size::product(columns::workspace(plan, nest), []),
        Form::Batches => Size::product(0, []),
        _ => Size::product(bytes, row),
    }
}

/// Rough picoseconds for each element.
fn cost<'s>(plan: &Plan<'_>, steps: impl IntoIterator<Item = &'s Step>) -> usize {
    let cost = |step: &Step| {
        let (Step::Compute(id) | Step::Load(id, _) | Step::Store(id, _)) = *step;
        let node = &plan.graph[id];
        let per_byte = match (step, node.kind) {
            _ if node.shape.is_empty() && !matches!(step, Step::Store(..)) => 0,
            (Step::Compute(_), kind) => INSTRUCTION_PS * kind.cost() as usize,
            (_, NodeKind::Index) => INSTRUCTION_PS,
            _ => MEMORY_PS,
        };
        per_byte * node.ty.bytes()
    };
    steps.into_iter().map(cost).sum()
}

fn work(plan: &Plan<'_>, nest: &Nest) -> Size {
    let pass_cost = |pass: &Pass| {
        let reducers = pass.reductions.iter().map(|&node| reduce::reducer(plan, node));
        let reducing = reducers.map(|each| INSTRUCTION_PS * each.cost() * each.ty.bytes());
        cost(plan, &pass.steps) + reducing.sum::<usize>()
    };
    let each_element = match &nest.passes[..] {
        [] => cost(plan, &nest.steps),
        passes => passes.iter().map(pass_cost).sum(),
    };
    Size::product(usize::max(each_element, 1), dims(&nest.loops))
}
