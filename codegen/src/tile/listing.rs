//! Lays out scheduled blocks and loops, and resolves their labels.

use lanefuse_tile::isa::{Instruction, Opcode, Operand};
use lanefuse_tile::{Bundle, Machine};

use super::schedule::{Schedule, Task};

/// The code of a program so far.
#[derive(Default)]
pub(super) struct Listing {
    bundles: Vec<Bundle>,
    /// The place of each label.
    labels: Vec<u32>,
    /// The first bundle after the last label or loop.
    block_start: usize,
    /// The buffers that combined accesses have used.
    pub banked: Vec<u32>,
}

impl Listing {
    /// The place of the next bundle.
    pub fn end(&self) -> usize {
        self.bundles.len()
    }

    pub fn label(&mut self) -> Operand {
        self.labels.push(0);
        Operand::Label(self.labels.len() as u32 - 1)
    }

    /// Makes a label name the next bundle.
    pub fn place(&mut self, label: Operand) {
        let Operand::Label(label) = label else { unreachable!("only labels are placed") };
        self.labels[label as usize] = self.end() as u32;
        self.block_start = self.end();
    }

    pub fn block(&mut self, tasks: Vec<Task>) {
        self.bundles.extend(Schedule::of_block(tasks).bundles(|_| true));
    }

    /// Appends a main instruction, beside a lone aux one if there is one; no branch reads those.
    pub fn branch(&mut self, instruction: Instruction) {
        match self.bundles[self.block_start..].last_mut() {
            Some(Bundle { main: main @ None, .. }) => *main = Some(instruction),
            _ => self.bundles.push(instruction.into()),
        }
    }

    /// Starts a loop that counts with a branch, returning the labels that closing it needs.
    pub fn open_counted(&mut self) -> [Operand; 2] {
        let [top, test] = [self.label(), self.label()];
        self.branch(Instruction::new(Opcode::Branch, [test]));
        self.place(top);
        [top, test]
    }

    pub fn close_counted(&mut self, counter: Operand, [top, test]: [Operand; 2]) {
        self.place(test);
        self.branch(Instruction::new(Opcode::BranchDecrement, [counter, top]));
    }

    /// A loop that runs as often as `counter` says. A pipeline fills and drains exactly, so it
    /// touches nothing past its buffers; a count too small to fill it takes a plain loop.
    pub fn repeat(&mut self, counter: Operand, schedule: &Schedule, machine: &Machine) {
        self.banked.extend(schedule.banked());
        let stages = schedule.stages();
        if stages == 1 {
            return self.kernel(counter, schedule, machine);
        }
        let adjust = |opcode| {
            Instruction::new(opcode, [counter, counter, Operand::Immediate(stages as i32 - 1)])
        };
        let [short, done] = [self.label(), self.label()];
        self.branch(adjust(Opcode::Sub));
        self.branch(Instruction::new(Opcode::BranchNegative, [counter, short]));
        for newest in 0..stages - 1 {
            self.bundles.extend(schedule.bundles(|stage| stage <= newest));
        }
        self.kernel(counter, schedule, machine);
        for oldest in 1..stages {
            self.bundles.extend(schedule.bundles(|stage| stage >= oldest));
        }
        self.branch(Instruction::new(Opcode::Branch, [done]));
        self.place(short);
        self.branch(adjust(Opcode::Add));
        self.kernel(counter, &schedule.plain(), machine);
        self.place(done);
    }

    fn kernel(&mut self, counter: Operand, schedule: &Schedule, machine: &Machine) {
        let bundles = schedule.bundles(|_| true);
        if !(1..=machine.max_repeat_bundles).contains(&bundles.len()) {
            let labels = self.open_counted();
            self.bundles.extend(bundles);
            return self.close_counted(counter, labels);
        }
        let end = self.label();
        self.branch(Instruction::new(Opcode::Repeat, [counter, end]));
        self.bundles.extend(bundles.into_iter().map(|bundle| Bundle {
            main: bundle.main.or_else(|| Some(Instruction::new(Opcode::Nop, []))),
            aux: bundle.aux.or_else(|| Some(Instruction::new(Opcode::AuxNop, []))),
        }));
        self.place(end);
    }

    pub fn finish(mut self) -> Vec<Bundle> {
        for main in self.bundles.iter_mut().filter_map(|bundle| bundle.main.as_mut()) {
            if let Some(Operand::Label(label)) = main.operands.last_mut() {
                *label = self.labels[*label as usize];
            }
        }
        self.bundles
    }
}
