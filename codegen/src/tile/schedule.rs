//! Packs instructions into bundles, and overlaps the iterations of a loop.
//!
//! Scheduling follows allocation and keeps every dependence between real registers, those from
//! one iteration to the next included. So overlapping iterations needs no renaming.

use lanefuse_tile::isa::{AUX_REGISTERS, Instruction, MAIN_REGISTERS, Opcode, Operand, Unit};
use lanefuse_tile::{Bundle, Machine};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The most instructions in a loop whose iterations overlap.
pub(super) const LONGEST_PIPELINE: usize = 320;
/// The most iterations that are under way at once.
const MOST_STAGES: usize = 4;
/// How often instructions are placed again to let the previous iteration finish.
const ROUNDS: usize = 8;

/// The resource that stands for all memory reached through pointers. Registers come before it,
/// and the words of the frame after.
const BUFFERS: usize = (MAIN_REGISTERS + AUX_REGISTERS) as usize;

#[derive(Clone, Debug)]
pub(super) struct Task {
    pub instruction: Instruction,
    /// See [`Operation::buffer`](super::code::Operation::buffer).
    pub buffer: Option<u32>,
}

impl Task {
    fn is_aux(&self) -> bool {
        self.instruction.opcode.info().unit == Unit::Aux
    }

    fn is_store(&self) -> bool {
        let info = self.instruction.opcode.info();
        info.unit == Unit::Memory && !info.slots[0].writes
    }

    /// Whether it can be part of a combined access.
    fn is_paced(&self) -> bool {
        let wide = matches!(self.instruction.opcode, Opcode::Load64Step | Opcode::Store64Step);
        wide && self.buffer.is_some()
    }
}

#[derive(Default)]
struct Effects {
    reads: SmallVec<[usize; 8]>,
    writes: SmallVec<[usize; 4]>,
}

/// What each task reads and writes, and how many resources there are.
fn effects(tasks: &[Task]) -> (Vec<Effects>, usize) {
    let mut frame = FxHashMap::default();
    let of = |task: &Task| {
        let instruction = &task.instruction;
        let mut effects = Effects {
            reads: instruction.read().map(usize::from).collect(),
            writes: instruction.written().map(usize::from).collect(),
        };
        let memory: SmallVec<[usize; 2]> = match instruction.operands[..] {
            _ if instruction.opcode.info().unit != Unit::Memory => SmallVec::new(),
            [_, Operand::MAIN_ZERO | Operand::VERTEX, _] => SmallVec::new(),
            [data, Operand::WORKER, Operand::Immediate(offset)] => {
                let words = (offset / 4..).take(data.registers().len().max(1));
                let number = |word| {
                    let next = BUFFERS + 1 + frame.len();
                    *frame.entry(word).or_insert(next)
                };
                words.map(number).collect()
            }
            _ => smallvec::smallvec![BUFFERS],
        };
        if task.is_store() {
            effects.writes.extend(memory)
        } else {
            effects.reads.extend(memory)
        }
        effects
    };
    let effects = tasks.iter().map(of).collect();
    (effects, BUFFERS + 1 + frame.len())
}

/// The earliest times at which a resource may be read and written.
#[derive(Clone, Copy, Default)]
struct Ready {
    read: usize,
    write: usize,
}

/// The tasks that share a bundle.
#[derive(Clone, Default)]
struct Row {
    main: SmallVec<[usize; 3]>,
    aux: Option<usize>,
}

/// When each task of a block, or of one iteration of a loop, runs.
pub(super) struct Schedule {
    tasks: Vec<Task>,
    times: Vec<usize>,
    /// One for each cycle between the starts of two iterations.
    rows: Vec<Row>,
}

/// Puts each task in the first row where it fits, from `floor` on. Rows repeat if there is an
/// `interval`.
fn place(
    tasks: &[Task],
    effects: &[Effects],
    ready: &mut [Ready],
    floor: &[usize],
    (interval, combines): (Option<usize>, bool),
) -> Option<(Vec<usize>, Vec<Row>)> {
    let mut rows = vec![Row::default(); interval.unwrap_or(tasks.len())];
    let mut times = Vec::with_capacity(tasks.len());
    for (k, (task, effects)) in tasks.iter().zip(effects).enumerate() {
        let reads = effects.reads.iter().map(|&resource| ready[resource].read);
        let writes = effects.writes.iter().map(|&resource| ready[resource].write);
        let earliest = reads.chain(writes).fold(floor.get(k).copied().unwrap_or(0), usize::max);
        let fits = |row: &Row| {
            let others = || row.main.iter().map(|&other| &tasks[other]);
            let alike = others().filter(|other| other.is_store() == task.is_store()).count();
            match () {
                () if task.is_aux() => row.aux.is_none(),
                () if row.main.is_empty() => true,
                () => {
                    combines
                        && task.is_paced()
                        && others().all(|other| other.is_paced() && other.buffer != task.buffer)
                        && alike < if task.is_store() { 1 } else { 2 }
                }
            }
        };
        let count = rows.len();
        let time = (earliest..earliest + count).find(|time| fits(&rows[time % count]))?;
        let row = &mut rows[time % count];
        if task.is_aux() {
            row.aux = Some(k)
        } else {
            row.main.push(k)
        }
        // A bundle reads before it writes, so a value can be replaced as it is last read.
        effects.reads.iter().for_each(|&x| ready[x].write = ready[x].write.max(time));
        effects.writes.iter().for_each(|&x| ready[x] = Ready { read: time + 1, write: time + 1 });
        times.push(time);
    }
    Some((times, rows))
}

impl Schedule {
    /// Code that runs once, or a loop whose iterations do not overlap.
    pub fn of_block(tasks: Vec<Task>) -> Schedule {
        let (effects, resources) = effects(&tasks);
        let mut ready = vec![Ready::default(); resources];
        let (times, mut rows) =
            place(&tasks, &effects, &mut ready, &[], (None, false)).expect("each task has a row");
        rows.truncate(times.iter().max().map_or(0, |last| last + 1));
        Schedule { tasks, times, rows }
    }

    /// A loop, with as few cycles as can be found between the starts of its iterations.
    pub fn of_loop(tasks: Vec<Task>, independent: bool) -> Schedule {
        let plain = Schedule::of_block(tasks);
        let tasks = &plain.tasks;
        if !independent || tasks.len() > LONGEST_PIPELINE {
            return plain;
        }
        let (effects, resources) = effects(tasks);
        let aux = tasks.iter().filter(|task| task.is_aux()).count();
        let paced = tasks.iter().filter(|task| task.is_paced()).count();
        let least = aux.max(tasks.len() - aux - paced + paced.div_ceil(3)).max(1);
        let overlap = |interval: usize, combines: bool| {
            let (mut ready, mut before) = (vec![Ready::default(); resources], Vec::new());
            for _ in 0..ROUNDS {
                let (times, rows) =
                    place(tasks, &effects, &mut ready, &before, (Some(interval), combines))?;
                if times == before {
                    return times
                        .iter()
                        .all(|time| time / interval < MOST_STAGES)
                        .then_some((times, rows));
                }
                // What this iteration leaves is what the next one, an interval later, waits for.
                for Ready { read, write } in &mut ready {
                    (*read, *write) =
                        (read.saturating_sub(interval), write.saturating_sub(interval));
                }
                ready[BUFFERS] = Ready::default();
                before = times;
            }
            None
        };
        let found = (least..plain.rows.len()).step_by(least.div_ceil(16)).find_map(|interval| {
            overlap(interval, false).or_else(|| (paced > 1).then(|| overlap(interval, true))?)
        });
        match found {
            Some((times, rows)) => Schedule { tasks: plain.tasks, times, rows },
            None => plain,
        }
    }

    /// The same loop without overlap.
    pub fn plain(&self) -> Schedule {
        Schedule::of_block(self.tasks.clone())
    }

    /// How many iterations are under way at once.
    pub fn stages(&self) -> usize {
        self.times.iter().max().map_or(1, |last| last / self.rows.len() + 1)
    }

    /// Lower is better: the cycles of an iteration, then the banks and the code that it needs.
    pub fn cost(&self, machine: &Machine) -> (usize, usize, usize) {
        let cycles = |&task: &usize| {
            machine.instruction_cycles[self.tasks[task].instruction.opcode as usize]
        };
        let rows = self.rows.iter().map(|row| row.main.iter().chain(&row.aux).map(cycles).max());
        (
            rows.map(|cycles| usize::from(cycles.unwrap_or(1))).sum(),
            self.banked().count(),
            self.stages(),
        )
    }

    /// The buffers that take part in combined accesses.
    pub fn banked(&self) -> impl Iterator<Item = u32> {
        let combined = self.rows.iter().filter(|row| row.main.len() > 1);
        combined.flat_map(|row| &row.main).filter_map(|&task| self.tasks[task].buffer)
    }

    /// One interval's bundles, with only the tasks of the stages that `runs` picks.
    pub fn bundles(&self, runs: impl Fn(usize) -> bool) -> Vec<Bundle> {
        let pick =
            |&task: &usize| runs(self.times[task] / self.rows.len()).then(|| &self.tasks[task]);
        let bundle = |row: &Row| Bundle {
            main: combine(row.main.iter().filter_map(pick).collect()),
            aux: row.aux.as_ref().and_then(pick).map(|task| task.instruction.clone()),
        };
        self.rows.iter().map(bundle).filter(|bundle| *bundle != Bundle::default()).collect()
    }
}

/// The one instruction that makes all of a row's accesses.
fn combine(mut tasks: SmallVec<[&Task; 3]>) -> Option<Instruction> {
    tasks.sort_by_key(|task| task.is_store());
    let opcode = match tasks[..] {
        [] => return None,
        [only] => return Some(only.instruction.clone()),
        [_, second] if second.is_store() => Opcode::LoadStore,
        [_, _] => Opcode::Load2,
        _ => Opcode::Load2Store,
    };
    let operands = tasks.iter().flat_map(|task| &task.instruction.operands[..2]);
    Some(Instruction { opcode, operands: operands.copied().collect() })
}
