//! Gives virtual registers real ones, spilling the value whose next use is furthest away.
//!
//! At a label every value is at its home in memory, except those pinned for a `Repeat` loop.
//! A short loop is allocated in several ways, and the one that schedules best is kept.

use std::cmp::Reverse;
use std::ops::Range;

use lanefuse_tile::Machine;
use lanefuse_tile::isa::{AUX_REGISTERS, Instruction, MAIN_REGISTERS, Opcode, Operand};
use smallvec::SmallVec;

use super::code::{Arg, File, Home, Item, Operation, Part, Register, Virtual, walk};
use super::listing::Listing;
use super::liveness::Liveness;
use super::schedule::{LONGEST_PIPELINE, Schedule, Task};

const MAIN: usize = MAIN_REGISTERS as usize;
const REGISTERS: usize = MAIN + AUX_REGISTERS as usize;

/// One real register.
#[derive(Clone, Copy, Default)]
struct Cell {
    owner: Option<Virtual>,
    /// Whether the owner's home is out of date.
    dirty: bool,
    pinned: bool,
    /// When it was last used.
    used: u32,
}

/// One way to allocate a loop.
#[derive(Clone, PartialEq)]
struct Policy {
    pins: Vec<Virtual>,
    /// Whether a result takes the register that has been idle longest, rather than an operand's.
    rotates: bool,
}

pub(super) struct Allocator<'a> {
    machine: &'a Machine,
    listing: &'a mut Listing,
    registers: Vec<Register>,
    liveness: Liveness,
    frame_bytes: u32,
    cells: [Cell; REGISTERS],
    rotates: bool,
    now: u32,
    /// The instructions since the last label or branch.
    pending: Vec<Task>,
}

/// Appends a vertex's code to `listing`, and returns its frame's size with the spills.
pub(super) fn run(
    items: &[Item],
    registers: Vec<Register>,
    frame_bytes: u32,
    machine: &Machine,
    listing: &mut Listing,
) -> u32 {
    let mut allocator = Allocator {
        machine,
        listing,
        liveness: Liveness::of(items, &registers),
        registers,
        frame_bytes,
        cells: [Cell::default(); REGISTERS],
        rotates: false,
        now: 0,
        pending: Vec::new(),
    };
    allocator.items(items);
    allocator.branch(Opcode::Exit, &[]);
    allocator.frame_bytes.next_multiple_of(8)
}

impl Allocator<'_> {
    fn items(&mut self, items: &[Item]) {
        for item in items {
            self.now += 1;
            match item {
                Item::Operation(operation) => self.operation(operation).expect(ENOUGH),
                Item::If(test, body) => self.rare_path(*test, body),
                Item::While(test, body) => {
                    let [top, end] = [self.listing.label(), self.listing.label()];
                    self.leave(Opcode::BranchZero, *test, end);
                    self.listing.place(top);
                    self.items(body);
                    self.now += 1;
                    self.leave(Opcode::BranchNonZero, *test, top);
                    self.listing.place(end);
                }
                Item::Repeat { count, body, independent } => {
                    self.repeat(*count, body, *independent)
                }
            }
        }
    }

    fn push(&mut self, opcode: Opcode, operands: &[Operand]) {
        self.pending.push(Task { instruction: Instruction::new(opcode, operands), buffer: None });
    }

    fn end_block(&mut self) {
        let tasks = std::mem::take(&mut self.pending);
        self.listing.block(tasks);
    }

    fn branch(&mut self, opcode: Opcode, operands: &[Operand]) {
        self.end_block();
        self.listing.branch(Instruction::new(opcode, operands));
    }

    /// Branches with every value at home.
    fn leave(&mut self, opcode: Opcode, test: Virtual, to: Operand) {
        let test = self.fetch(test, 0).expect(ENOUGH);
        let test = self.operand(test, Part::Whole);
        self.save_all();
        self.forget_all();
        self.branch(opcode, &[test, to]);
    }

    /// The path saves and restores the registers itself, so that skipping it costs one branch.
    fn rare_path(&mut self, test: Virtual, body: &[Item]) {
        let (skip, test) = (self.listing.label(), self.fetch(test, 0).expect(ENOUGH));
        self.branch(Opcode::BranchZero, &[self.operand(test, Part::Whole), skip]);
        let before = self.cells;
        self.save_all();
        self.items(body);
        self.save_all();
        let after = std::mem::replace(&mut self.cells, before);
        self.release_dead();
        for (place, after) in after.iter().enumerate() {
            let cell = &mut self.cells[place];
            cell.dirty |= cell.pinned && after.dirty;
            let Some(owner) = cell.owner else { continue };
            if self.find(owner) == Some(place) && after.owner != Some(owner) {
                self.load(place);
            }
        }
        self.end_block();
        self.listing.place(skip);
    }

    fn repeat(&mut self, count: Virtual, body: &[Item], independent: bool) {
        let is_straight = body.iter().all(|item| matches!(item, Item::Operation(_)));
        let policies =
            self.policies(count, body, is_straight && body.len() <= LONGEST_PIPELINE / 2);
        if !is_straight {
            let counter = self.pin(count, &policies[0]).expect(ENOUGH);
            self.end_block();
            let ends = self.listing.open_counted();
            self.items(body);
            self.save_all();
            self.end_block();
            self.listing.close_counted(counter, ends);
        } else {
            self.end_block();
            let (cells, now) = (self.cells, self.now);
            let attempts = policies.iter().filter_map(|policy| {
                (self.cells, self.now, self.pending) = (cells, now, Vec::new());
                let counter = self.pin(count, policy)?;
                let entry = std::mem::take(&mut self.pending);
                for item in body {
                    let Item::Operation(operation) = item else { continue };
                    self.now += 1;
                    self.operation(operation)?;
                }
                self.save_all();
                let schedule = Schedule::of_loop(std::mem::take(&mut self.pending), independent);
                Some((schedule.cost(self.machine), schedule, entry, counter, self.cells))
            });
            let (_, schedule, entry, counter, cells) = attempts.min_by_key(|x| x.0).expect(ENOUGH);
            (self.cells, self.now, self.pending) = (cells, now + body.len() as u32, entry);
            self.end_block();
            self.listing.repeat(counter, &schedule, self.machine);
        }
        self.forget_all();
        self.cells.iter_mut().for_each(|cell| cell.pinned = false);
        self.now += 1;
        self.release_dead();
        self.rotates = false;
    }

    /// The ways to allocate a loop. The first always leaves enough registers.
    fn policies(&self, count: Virtual, body: &[Item], searches: bool) -> Vec<Policy> {
        let mut accesses = Vec::new();
        walk(body, &mut |operation| {
            for (slot, register, _) in operation.registers() {
                if self.liveness.is_older_than(register, self.now) {
                    accesses.extend(std::iter::repeat_n(register, 1 + usize::from(slot.writes)));
                }
            }
        });
        accesses.sort_by_key(|register| register.0);
        let mut wanted: Vec<&[Virtual]> = accesses.chunk_by(|a, b| a == b).collect();
        wanted.sort_by_key(|accesses| Reverse(accesses.len()));
        let policy = |(mut main, mut aux, rotates): (usize, usize, bool)| {
            let fits = |register: &Virtual| {
                let (left, size) = match self.registers[register.index()].file {
                    File::Main => (&mut main, 1),
                    File::Aux => (&mut aux, 1),
                    File::Pair => (&mut aux, 2),
                };
                left.checked_sub(size).map(|rest| *left = rest).is_some()
            };
            let pins = wanted.iter().map(|accesses| accesses[0]).filter(fits);
            Policy { pins: [count].into_iter().chain(pins).collect(), rotates }
        };
        let mut policies = vec![policy((4, 0, false))];
        for aux in [0, 2, 4, 6].into_iter().filter(|_| searches) {
            for next in [(7, aux, false), (7, aux, true)].map(policy) {
                if !policies.contains(&next) {
                    policies.push(next);
                }
            }
        }
        policies
    }

    /// Leaves only the policy's values in registers, and returns the one that holds `count`.
    fn pin(&mut self, count: Virtual, policy: &Policy) -> Option<Operand> {
        // Emptying the aux file lets single registers be pinned side by side.
        (MAIN..REGISTERS).for_each(|place| self.evict(place));
        self.rotates = false;
        for &register in &policy.pins {
            let place = self.fetch(register, 0)?;
            let span = self.span(register, place);
            self.cells[span].iter_mut().for_each(|cell| cell.pinned = true);
        }
        self.save_all();
        self.forget_all();
        self.rotates = policy.rotates;
        Some(self.operand(self.find(count)?, Part::Whole))
    }

    /// Fails if too many registers are pinned.
    fn operation(&mut self, operation: &Operation) -> Option<()> {
        let slots = operation.opcode.info().slots;
        let mut operands: SmallVec<[Operand; 4]> =
            smallvec::smallvec![Operand::MAIN_ZERO; slots.len()];
        let (mut read, mut kept) = (0, 0);
        for (k, (slot, &arg)) in slots.iter().zip(&operation.args).enumerate() {
            match arg {
                Arg::Fixed(operand) => operands[k] = operand,
                // Writing the high half keeps the low one.
                Arg::Virtual(register, part) if slot.reads || part == Part::High => {
                    let place = self.fetch(register, read)?;
                    read |= mask(self.span(register, place));
                    kept |= if slot.writes { mask(self.span(register, place)) } else { 0 };
                    operands[k] = self.operand(place, part);
                }
                Arg::Virtual(..) => {}
            }
        }
        self.release_dead_except(kept);
        for (k, (slot, &arg)) in slots.iter().zip(&operation.args).enumerate() {
            let (true, Arg::Virtual(register, part)) = (slot.writes, arg) else { continue };
            let place = self.find(register).or_else(|| self.claim(register, kept))?;
            let span = self.span(register, place);
            self.cells[span].iter_mut().for_each(|cell| (cell.dirty, cell.used) = (true, self.now));
            operands[k] = self.operand(place, part);
        }
        let is_copy = matches!(operation.opcode, Opcode::Mov | Opcode::AuxMov);
        if !(is_copy && operands[0] == operands[1]) {
            let instruction = Instruction::new(operation.opcode, &operands[..]);
            self.pending.push(Task { instruction, buffer: operation.buffer });
        }
        self.release_dead();
        Some(())
    }

    fn find(&self, register: Virtual) -> Option<usize> {
        self.cells.iter().position(|cell| cell.owner == Some(register))
    }

    fn span(&self, register: Virtual, place: usize) -> Range<usize> {
        place..place + 1 + usize::from(self.registers[register.index()].file == File::Pair)
    }

    /// The operand for the value whose first register is at `place`.
    fn operand(&self, place: usize, part: Part) -> Operand {
        let owner = self.cells[place].owner.expect("the register is in use");
        match (self.registers[owner.index()].file, part) {
            (File::Main, _) => Operand::Main(place as u8),
            (File::Pair, Part::Whole) => Operand::Pair((place - MAIN) as u8),
            _ => Operand::Aux((place - MAIN) as u8 + u8::from(part == Part::High)),
        }
    }

    /// Brings a value into a register outside the mask `locked`, unless it is in one.
    fn fetch(&mut self, register: Virtual, locked: u32) -> Option<usize> {
        let place = match self.find(register) {
            Some(place) => place,
            None => self.claim(register, locked).inspect(|&place| self.load(place))?,
        };
        let span = self.span(register, place);
        self.cells[span].iter_mut().for_each(|cell| cell.used = self.now);
        Some(place)
    }

    /// Finds room for a value outside the mask `locked`, evicting others if need be.
    fn claim(&mut self, register: Virtual, locked: u32) -> Option<usize> {
        let file = self.registers[register.index()].file;
        let places = if file == File::Main { 0..MAIN } else { MAIN..REGISTERS };
        let spans =
            places.step_by(self.span(register, 0).len()).map(|place| self.span(register, place));
        let usable = spans.filter(|span| {
            mask(span.clone()) & locked == 0
                && self.cells[span.clone()].iter().all(|cell| !cell.pinned)
        });
        let span = usable.min_by_key(|span| {
            let cells = &self.cells[span.clone()];
            let owners = cells.iter().filter_map(|cell| cell.owner);
            let needed = owners.map(|owner| self.liveness.next_use(owner, self.now - 1)).min();
            let splits_pair = file == File::Aux && self.cells[span.start ^ 1].owner.is_none();
            let used = cells.iter().map(|cell| cell.used).max().unwrap_or(0);
            let is_operand = used == self.now;
            (Reverse(needed.unwrap_or(u32::MAX)), splits_pair, self.rotates == is_operand, used)
        })?;
        span.clone().for_each(|place| self.evict(place));
        self.cells[span.clone()].fill(Cell {
            owner: Some(register),
            used: self.now,
            ..Cell::default()
        });
        Some(span.start)
    }

    fn evict(&mut self, place: usize) {
        let Some(owner) = self.cells[place].owner else { return };
        self.save(owner);
        self.cells.iter_mut().filter(|cell| cell.owner == Some(owner)).for_each(Cell::release);
    }

    fn load(&mut self, place: usize) {
        let owner = self.cells[place].owner.expect("the register is in use");
        let (Register { file, home }, to) =
            (self.registers[owner.index()], self.operand(place, Part::Whole));
        match home.expect("a value is written before it is read") {
            Home::Immediate(value) => self.push(Opcode::Mov, &[to, Operand::Immediate(value)]),
            Home::Memory(base, offset) => {
                let opcode = if file == File::Pair { Opcode::Load64 } else { Opcode::Load32 };
                self.push(opcode, &[to, base, Operand::Immediate(offset)]);
            }
        }
    }

    /// Brings a value's home up to date.
    fn save(&mut self, register: Virtual) {
        let Some(place) = self.find(register).filter(|&place| self.cells[place].dirty) else {
            return;
        };
        let span = self.span(register, place);
        let (opcode, bytes) =
            if span.len() == 2 { (Opcode::Store64, 8) } else { (Opcode::Store32, 4) };
        self.cells[span].iter_mut().for_each(|cell| cell.dirty = false);
        let home = *self.registers[register.index()].home.get_or_insert_with(|| {
            self.frame_bytes = self.frame_bytes.next_multiple_of(bytes) + bytes;
            Home::Memory(Operand::WORKER, (self.frame_bytes - bytes) as i32)
        });
        let Home::Memory(base, offset) = home else { unreachable!("constants are never written") };
        self.push(opcode, &[self.operand(place, Part::Whole), base, Operand::Immediate(offset)]);
    }

    fn save_all(&mut self) {
        for cell in self.cells {
            let live = cell.owner.filter(|&owner| self.liveness.outlives(owner, self.now));
            live.filter(|_| !cell.pinned).into_iter().for_each(|owner| self.save(owner));
        }
    }

    fn forget_all(&mut self) {
        self.cells.iter_mut().filter(|cell| !cell.pinned).for_each(Cell::release);
    }

    fn release_dead(&mut self) {
        self.release_dead_except(0);
    }

    fn release_dead_except(&mut self, kept: u32) {
        for (place, cell) in self.cells.iter_mut().enumerate() {
            let is_dead = cell.owner.is_some_and(|owner| !self.liveness.outlives(owner, self.now));
            if is_dead && !cell.pinned && kept & 1 << place == 0 {
                cell.release();
            }
        }
    }
}

impl Cell {
    fn release(&mut self) {
        (self.owner, self.dirty) = (None, false);
    }
}

const ENOUGH: &str = "the first policy leaves registers for any instruction";

fn mask(span: Range<usize>) -> u32 {
    (1 << span.end) - (1 << span.start)
}
