//! Spreads a `Lanes` loop over a warp: wide steps first, then narrower ones for what is left.

use lanefuse_ir::loops::{Access, Opcode, Region, VIRTUAL_LANES, Value};
use lanefuse_ir::{Op, Type};
use smallvec::smallvec;

use super::WARP;
use super::nest::{Emitter, Regs};
use super::writer::Bank::{B64, Predicate};
use super::writer::{Reg, define, put};

/// The widest access.
const VECTOR_BYTES: usize = 16;

/// How many instructions the copies of a body may add up to in one step.
const STEP_INSTRUCTIONS: usize = 2048;

/// A body up to this long waits on memory, so a step issues more loads at once.
const LIGHT_INSTRUCTIONS: usize = 40;

/// The copies of each carried value that one thread holds.
const COPIES: usize = VIRTUAL_LANES / WARP;

/// The iterations that a thread runs in one step: `groups` runs of `width` neighbours. Neighbouring
/// threads take neighbouring runs, so that their accesses coalesce.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Spread {
    pub width: usize,
    pub groups: usize,
}

impl Spread {
    const SINGLE: Spread = Spread { width: 1, groups: 1 };

    pub fn lanes(self) -> usize {
        self.width * self.groups
    }

    /// How many iterations a lane is past the thread's first.
    pub fn offset(self, lane: usize) -> usize {
        lane / self.width * WARP * self.width + lane % self.width
    }
}

/// What decides the steps of a loop.
struct Survey {
    instructions: usize,
    /// The base and element size of each contiguous access, if all the bases precede the loop.
    contiguous: Option<Vec<(Value, usize)>>,
}

impl Emitter<'_> {
    pub fn lanes_loop(&mut self, id: u32, start: Reg, end: Reg) {
        let region = &self.function.regions[id as usize];
        let survey = self.survey(id);
        // The first iteration that no step has run yet; it is the same in every thread.
        let done = self.writer.copy(start);
        if region.carried.is_empty() {
            self.map(region, &survey, done, end);
        } else {
            self.fold(region, &survey, done, end);
        }
        self.spread = None;
    }

    fn survey(&self, id: u32) -> Survey {
        let function = self.function;
        let mut is_inside = vec![false; function.insts.len()];
        let mut survey = Survey { instructions: 0, contiguous: Some(Vec::new()) };
        function.walk(id, &mut |value, inst| {
            is_inside[value.index()] = true;
            survey.instructions += 1;
            let element = match inst.opcode {
                Opcode::Load(Access::Contiguous | Access::Streamed) => value,
                Opcode::Store(Access::Contiguous | Access::Streamed) => inst.args[2],
                _ => return,
            };
            let base = inst.args[0];
            if is_inside[base.index()] || self.values[base.index()].is_empty() {
                survey.contiguous = None;
            }
            if let Some(accesses) = &mut survey.contiguous {
                accesses.push((base, function.ty(element).bytes()));
            }
        });
        survey
    }

    /// A loop that carries nothing.
    fn map(&mut self, region: &Region, survey: &Survey, done: Reg, end: Reg) {
        let affordable = 1 << (STEP_INSTRUCTIONS / survey.instructions.max(1)).max(1).ilog2();
        let is_light = survey.instructions <= LIGHT_INSTRUCTIONS;
        let accesses = survey.contiguous.as_deref().unwrap_or_default();
        let widest = accesses.iter().map(|&(_, bytes)| bytes).max().unwrap_or(VECTOR_BYTES);
        let width = (VECTOR_BYTES / widest).min(affordable);
        if width > 1 {
            let unaligned = self.writer.label();
            let misses = self.misses_alignment(accesses, width, done);
            put!(self.writer, "@{misses} bra {unaligned}");
            if is_light {
                self.whole_steps(region, Spread { width, groups: 2 }, 1, done, end);
            }
            self.whole_runs(region, width, done, end);
            self.writer.place(unaligned);
        }
        if is_light {
            self.whole_steps(region, Spread { width: 1, groups: 4 }, 1, done, end);
        }
        self.whole_runs(region, 1, done, end);
    }

    /// A loop that carries values: iteration `i` must update copy `i % VIRTUAL_LANES`, in order.
    fn fold(&mut self, region: &Region, survey: &Survey, done: Reg, end: Reg) {
        self.enter(&region.carried, COPIES);
        let repeats = if survey.instructions <= LIGHT_INSTRUCTIONS { 4 } else { 1 };
        self.whole_steps(region, Spread { width: 1, groups: COPIES }, repeats, done, end);

        self.spread = Some(Spread::SINGLE);
        let counter = self.first_iteration(done, 1);
        self.set_counter(region, counter);
        let labels = self.writer.open_loop();
        for copy in 0..COPIES {
            self.writer.leave_unless_below(counter, end, labels.1);
            for carried in &region.carried {
                self.values[carried.parameter.index()] = smallvec![self.lane(carried.result, copy)];
            }
            self.iterate(region);
            put!(self.writer, "add.s64 {counter}, {counter}, {WARP}");
        }
        self.writer.close_loop(labels);
    }

    /// Whether any access, at iteration `first`, is not aligned to `width` of its elements.
    fn misses_alignment(&mut self, accesses: &[(Value, usize)], width: usize, first: Reg) -> Reg {
        let mut stray = self.writer.constant(0i64.into());
        for &(base, bytes) in accesses {
            let (base, w) = (self.uniform(base), &mut self.writer);
            let address = define!(w, B64, "mad.lo.s64", "{first}, {bytes}, {base}");
            let low = define!(w, B64, "and.b64", "{address}, {}", width * bytes - 1);
            stray = define!(w, B64, "or.b64", "{stray}, {low}");
        }
        define!(self.writer, Predicate, "setp.ne.u64", "{stray}, 0")
    }

    fn first_iteration(&mut self, done: Reg, width: usize) -> Reg {
        define!(self.writer, B64, "mad.lo.s64", "{}, {width}, {done}", self.thread)
    }

    /// Runs `repeats` steps at a time for as long as they keep every thread busy.
    fn whole_steps(
        &mut self,
        region: &Region,
        spread: Spread,
        repeats: usize,
        done: Reg,
        end: Reg,
    ) {
        self.spread = Some(spread);
        let step = WARP * spread.lanes();
        let limit = define!(self.writer, B64, "sub.s64", "{end}, {}", repeats * step - 1);
        let labels = self.writer.open_loop();
        self.writer.leave_unless_below(done, limit, labels.1);
        for _ in 0..repeats {
            let counter = self.first_iteration(done, spread.width);
            self.set_counter(region, counter);
            self.iterate(region);
            put!(self.writer, "add.s64 {done}, {done}, {step}");
        }
        self.writer.close_loop(labels);
    }

    /// Runs all that is left but the last iterations that make up no run of `width`.
    fn whole_runs(&mut self, region: &Region, width: usize, done: Reg, end: Reg) {
        self.spread = Some(Spread { width, groups: 1 });
        let counter = self.first_iteration(done, width);
        self.set_counter(region, counter);
        let mut limit = end;
        if width > 1 {
            let w = &mut self.writer;
            let left = define!(w, B64, "sub.s64", "{end}, {done}");
            let left = define!(w, B64, "max.s64", "{left}, 0");
            let whole = define!(w, B64, "and.b64", "{left}, -{width}");
            put!(w, "add.s64 {done}, {done}, {whole}");
            limit = done;
        }
        let labels = self.writer.open_loop();
        self.writer.leave_unless_below(counter, limit, labels.1);
        self.iterate(region);
        put!(self.writer, "add.s64 {counter}, {counter}, {}", WARP * width);
        self.writer.close_loop(labels);
    }

    pub fn position(&mut self, ty: Type, counter: Value, base: Value) -> Regs {
        let spread = self.spread.expect("only a `Lanes` loop has positions");
        let (counter, base, w) = (self.uniform(counter), self.uniform(base), &mut self.writer);
        let first = define!(w, B64, "add.s64", "{counter}, {base}");
        (0..spread.lanes())
            .map(|lane| {
                let position = define!(w, B64, "add.s64", "{first}, {}", spread.offset(lane));
                w.low_bits(position, ty)
            })
            .collect()
    }

    /// The operations commute, so a butterfly leaves every thread with the tree's result.
    pub fn horizontal(&mut self, op: Op, ty: Type, copies: Value) -> Reg {
        let own: [Reg; COPIES] = std::array::from_fn(|copy| self.lane(copies, copy));
        let mut total = self.writer.apply(op, ty, ty, &own);
        for level in (0..WARP.ilog2()).rev() {
            let other = self.writer.exchange(total, 1 << level);
            total = self.writer.apply(op, ty, ty, &[total, other]);
        }
        total
    }
}
