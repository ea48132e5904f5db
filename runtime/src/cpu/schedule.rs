//! Calls a program's nests, by the convention of [`lanefuse_ir::program`].

use std::ops::Range;
use std::sync::Arc;
use std::{mem, ptr};

use lanefuse_ir::program::{Action, Argument, Interface};
use rayon_core::{ThreadBuilder, ThreadPoolBuilder};

use super::code::Entry;
use super::threads::{Team, is_worth_sharing, with_thread_count};
use super::tiling::Ranges;
use super::{MachineCode, Pool};
use crate::array::Buffer;
use crate::call::{Performer, Resolved};
use crate::{Error, ErrorKind};

/// The largest frame to put on a stack that we did not make. With the frames that lead to it, a
/// call then takes at most 32 KiB.
const LARGEST_BORROWED_FRAME: usize = 20 << 10;

/// The stack to add to a larger frame, for the thread itself and for signal handlers.
const STACK_MARGIN: usize = 256 << 10;

/// The least work, in picoseconds, that repays starting a thread.
const WORK_PER_NEW_THREAD: usize = 100_000_000;

/// All that running a program takes for given extents and strides, but for the operands' words.
pub(crate) struct Schedule {
    code: Arc<MachineCode>,
    block: Vec<u64>,
    /// Which slot of the block takes which operand's address or value.
    operand_slots: Vec<(usize, usize)>,
    steps: Vec<NestCall>,
    /// Whether it is enough to run each step once, on the caller's stack.
    is_plain: bool,
    /// What is needed to follow the actions, unless they only run each step once.
    loops: Option<Box<Loops>>,
    workspace: *mut u8,
    /// The scratch buffers and the workspace.
    _buffers: Vec<Buffer>,
    held_bytes: usize,
    thread_limit: usize,
}

// SAFETY: `workspace` points into one of the schedule's own buffers.
unsafe impl Send for Schedule {}
// SAFETY: it is used only through `&mut self`.
unsafe impl Sync for Schedule {}

/// A nest whose iteration space is not empty.
struct NestCall {
    entry: Entry,
    whole: Ranges,
    nest: usize,
    workspace_bytes: usize,
    /// Its work in picoseconds, if threads are to share it.
    shared_work: Option<usize>,
}

/// Where to find what the actions name.
struct Loops {
    /// For each nest, and for their end, how many steps come before it.
    first_steps: Vec<usize>,
    /// The slot of each scratch buffer's address.
    scratch_slots: Vec<usize>,
    round_slot: usize,
}

impl Loops {
    /// Gives `block` a slot for whatever changes, even if no nest reads it.
    fn new(
        interface: &Interface,
        steps: &[NestCall],
        scratch: &[u64],
        block: &mut Vec<u64>,
    ) -> Loops {
        let mut slot = |wanted, word| {
            interface.arguments.iter().position(|&argument| argument == wanted).unwrap_or_else(
                || {
                    block.push(word);
                    block.len() - 1
                },
            )
        };
        let first_step = |nest| steps.partition_point(|step| step.nest < nest);
        Loops {
            first_steps: (0..=interface.nests.len()).map(first_step).collect(),
            round_slot: slot(Argument::Round, 0),
            scratch_slots: (0..)
                .zip(scratch)
                .map(|(k, &x)| slot(Argument::Scratch(k), x))
                .collect(),
        }
    }
}

impl Schedule {
    pub fn new(
        code: Arc<MachineCode>,
        call: &Resolved,
        thread_limit: usize,
    ) -> Result<Self, Error> {
        let Resolved { extents, operands, .. } = call;
        let interface = &code.interface;
        let mut steps = Vec::with_capacity(interface.nests.len());
        for (place, (nest, &entry)) in interface.nests.iter().zip(&code.entries).enumerate() {
            let whole: Ranges =
                nest.axes.iter().map(|axis| [0, axis.extent.evaluate(extents) as u64]).collect();
            if whole.iter().all(|&[_, end]| end > 0) {
                let work = nest.work.evaluate(extents);
                let shared_work = (thread_limit > 1 && is_worth_sharing(work)).then_some(work);
                let workspace_bytes =
                    nest.workspace.evaluate(extents).saturating_add(code.local_bytes[place]);
                steps.push(NestCall { entry, whole, nest: place, workspace_bytes, shared_work });
            }
        }

        let mut buffers = Vec::new();
        let mut held_bytes = 0;
        let mut allocate = |bytes| {
            buffers.push(Buffer::new(bytes, 1)?);
            held_bytes += bytes;
            Ok::<_, Error>(buffers[buffers.len() - 1].start())
        };
        let workspace = match steps.iter().map(|step| step.workspace_bytes).max() {
            None | Some(0) => ptr::null_mut(),
            Some(bytes) => allocate(bytes)?,
        };
        let scratch = interface.scratch.iter().map(|size| {
            allocate(size.evaluate(extents)).map(|start| start.expose_provenance() as u64)
        });
        let scratch = scratch.collect::<Result<Vec<_>, _>>()?;

        let mut operand_slots = Vec::with_capacity(operands.len());
        let fill = |(slot, &argument)| match argument {
            Argument::Address(operand) | Argument::Value(operand) => {
                operand_slots.push((slot, operand as usize));
                0
            }
            Argument::Extent(dim) => extents[dim.0 as usize] as u64,
            Argument::Stride { operand, axis } => {
                operands[operand as usize].strides()[axis as usize] as u64
            }
            Argument::Scratch(buffer) => scratch[buffer as usize],
            Argument::Round => 0,
        };
        let mut block = interface.arguments.iter().enumerate().map(fill).collect();
        let runs_once = interface.actions == [Action::Run(0..interface.nests.len())];
        let loops =
            (!runs_once).then(|| Loops::new(interface, &steps, &scratch, &mut block).into());
        Ok(Schedule {
            is_plain: runs_once && code.frame_bytes <= LARGEST_BORROWED_FRAME,
            loops,
            code,
            block,
            operand_slots,
            steps,
            workspace,
            _buffers: buffers,
            held_bytes,
            thread_limit,
        })
    }

    /// The scratch memory that the schedule keeps from run to run.
    pub fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    /// Runs the program on the call's words.
    ///
    /// # Safety
    ///
    /// The arrays have the geometry that `new` was given and the code was compiled for. Those
    /// that the program reads are initialised, and those that it writes overlap no other.
    #[inline]
    pub unsafe fn run(&mut self, call: &Resolved) -> Result<(), Error> {
        for &(slot, operand) in &self.operand_slots {
            self.block[slot] = call.words[operand];
        }
        // SAFETY: the caller's promise is passed on.
        unsafe {
            if !self.is_plain {
                return match self.code.frame_bytes > LARGEST_BORROWED_FRAME {
                    true => self.run_on_own_stacks(&call.extents),
                    false => self.run_actions(&call.extents),
                };
            }
            self.run_steps(&self.block, &self.steps);
        }
        Ok(())
    }

    #[inline(never)]
    unsafe fn run_actions(&mut self, extents: &[usize]) -> Result<(), Error> {
        let Some(loops) = &self.loops else {
            // SAFETY: the caller's promise is passed on.
            unsafe { self.run_steps(&self.block, &self.steps) };
            return Ok(());
        };
        let mut block = mem::take(&mut self.block);
        let mut rounds = Rounds { schedule: self, loops, block: &mut block };
        let outcome = rounds.perform(&self.code.interface.actions, extents);
        self.block = block;
        outcome
    }

    #[inline]
    unsafe fn run_steps(&self, block: &[u64], steps: &[NestCall]) {
        for step in steps {
            // SAFETY: `self.code` keeps the entry mapped, and was compiled for this CPU. The block
            // is as the interface asks, the box is not empty, and the workspace is large enough.
            unsafe {
                match step.shared_work {
                    None => (step.entry)(block.as_ptr(), step.whole.as_ptr(), self.workspace),
                    Some(work) => self.share(block.as_ptr(), step, work),
                }
            }
        }
    }

    #[inline(never)]
    unsafe fn share(&self, block: *const u64, step: &NestCall, work: usize) {
        let axes = step.whole.iter().zip(&self.code.interface.nests[step.nest].axes);
        let axes = axes.map(|(&[_, end], axis)| (end as usize, axis.grain));
        // SAFETY: as in `run_steps`; disjoint boxes of a nest may run at the same time.
        with_thread_count(work, |repaid| unsafe {
            match Team::form(work, self.thread_limit.min(repaid), axes) {
                Some(team) => team.run(step.entry, block, self.workspace, step.workspace_bytes),
                None => (step.entry)(block, step.whole.as_ptr(), self.workspace),
            }
        });
    }

    /// Runs the steps on new threads with large stacks: as many as the work repays, or else one.
    #[cold]
    unsafe fn run_on_own_stacks(&mut self, extents: &[usize]) -> Result<(), Error> {
        let bytes = self.code.frame_bytes + STACK_MARGIN;
        let work = self.steps.iter().filter_map(|step| step.shared_work).max().unwrap_or(0);
        let wanted = self.thread_limit.min(work / WORK_PER_NEW_THREAD);
        let threads = if wanted > 1 { wanted.min(Pool::current().threads()) } else { 1 };
        let mut run_on = |threads| {
            let builder = ThreadPoolBuilder::new().num_threads(threads).stack_size(bytes);
            builder.build_scoped(ThreadBuilder::run, |pool| {
                // SAFETY: `install` returns before the caller's promise ends.
                pool.install(|| unsafe { self.run_actions(extents) })
            })
        };
        run_on(threads).or_else(|_| run_on(1)).map_err(|cause| {
            let message = format!("cannot start a thread with a stack of {bytes} bytes: {cause}");
            Error::new(ErrorKind::Memory, message)
        })?
    }
}

/// Made only by [`Schedule::run_actions`], whose caller vouches for the arrays.
struct Rounds<'a> {
    schedule: &'a Schedule,
    loops: &'a Loops,
    block: &'a mut [u64],
}

impl Performer for Rounds<'_> {
    #[inline]
    fn run(&mut self, nests: Range<usize>, round: usize) -> Result<(), Error> {
        let Loops { first_steps, round_slot, .. } = self.loops;
        self.block[*round_slot] = round as u64;
        let steps = &self.schedule.steps[first_steps[nests.start]..first_steps[nests.end]];
        // SAFETY: this is the schedule's block, and buffers that trade places are equally large.
        unsafe { self.schedule.run_steps(self.block, steps) };
        Ok(())
    }

    #[inline]
    fn is_set(&mut self, buffer: usize) -> Result<bool, Error> {
        let address = self.block[self.loops.scratch_slots[buffer]] as usize;
        // SAFETY: the schedule owns the buffer, and an earlier action has stored its first byte.
        Ok(unsafe { ptr::with_exposed_provenance::<u8>(address).read() } != 0)
    }

    #[inline]
    fn swap(&mut self, a: usize, b: usize) {
        self.block.swap(self.loops.scratch_slots[a], self.loops.scratch_slots[b]);
    }
}
