//! Runs one worker from its launch to its exit.

use crate::isa::{Instruction, MAX_OPERANDS, Opcode, Operand, Unit};
use crate::memory::Memory;
use crate::{Bundle, Cause, Machine};

// Every operand decodes to two places in one file of registers, so reading one never branches.
const IMMEDIATE: u8 = 15;
const FIRST_AUX: u8 = 16;
const DISCARD: u8 = 31;

#[derive(Clone, Copy)]
struct Half {
    opcode: Opcode,
    unit: Unit,
    /// The places of each operand's low and high word.
    places: [[u8; 2]; MAX_OPERANDS],
    immediate: u32,
}

/// A bundle, ready to run.
#[derive(Clone, Copy)]
pub(crate) struct Decoded {
    main: Half,
    aux: Half,
    /// A bundle lasts as long as its slower half.
    pub cycles: u8,
}

impl Half {
    fn new(instruction: Option<&Instruction>, idle: Opcode) -> Half {
        let opcode = instruction.map_or(idle, |instruction| instruction.opcode);
        let places = [[DISCARD; 2]; MAX_OPERANDS];
        let mut half = Half { opcode, unit: opcode.info().unit, places, immediate: 0 };
        let operands = instruction.into_iter().flat_map(Instruction::slots);
        for (places, (slot, operand)) in half.places.iter_mut().zip(operands) {
            let single = |place| [place, if slot.writes { DISCARD } else { place }];
            (*places, half.immediate) = match operand {
                Operand::Main(k) => (single(k), half.immediate),
                Operand::Aux(k) => (single(FIRST_AUX + k), half.immediate),
                Operand::Pair(k) => ([FIRST_AUX + k, FIRST_AUX + k + 1], half.immediate),
                Operand::Immediate(value) => (single(IMMEDIATE), value as u32),
                Operand::Label(place) => (single(IMMEDIATE), place),
            };
        }
        half
    }
}

impl Decoded {
    pub fn new(bundle: &Bundle, machine: &Machine) -> Decoded {
        let cycles = bundle.instructions().map(|x| machine.instruction_cycles[x.opcode as usize]);
        Decoded {
            main: Half::new(bundle.main.as_ref(), Opcode::Nop),
            aux: Half::new(bundle.aux.as_ref(), Opcode::AuxNop),
            cycles: cycles.max().unwrap_or(1).max(1),
        }
    }
}

pub(crate) struct Worker<'a> {
    machine: &'a Machine,
    memory: &'a mut Memory,
    id: u8,
    registers: [u32; 32],
    /// The place of the bundle that it is running.
    pub place: usize,
}

impl<'a> Worker<'a> {
    pub fn new(
        machine: &'a Machine,
        memory: &'a mut Memory,
        id: u8,
        [state, frame]: [u32; 2],
    ) -> Self {
        let mut registers = [0; 32];
        for (register, address) in [(Operand::VERTEX, state), (Operand::WORKER, frame)] {
            if let Operand::Main(k) = register {
                registers[usize::from(k)] = address;
            }
        }
        Worker { machine, memory, id, registers, place: 0 }
    }

    /// Returns the worker cycles taken, and adds to `counts` how often each bundle ran.
    pub fn run(
        &mut self,
        code: &[Decoded],
        entry: usize,
        counts: &mut [u64],
    ) -> Result<u64, Cause> {
        let (mut next, mut cycles) = (entry, 0);
        // The body of the `rpt` under way, and how many more times it runs.
        let (mut body, mut repeats) = (0..usize::MAX, 0);
        loop {
            if next == body.end {
                if repeats == 0 {
                    body.end = usize::MAX;
                } else {
                    (next, repeats) = (body.start, repeats - 1);
                }
            }
            let bundle = &code[next];
            self.place = next;
            counts[next] += 1;
            cycles += u64::from(bundle.cycles);
            next += 1;

            let (main, aux) = (&bundle.main, &bundle.aux);
            let aux_result = if aux.opcode == Opcode::AuxNop { 0 } else { self.evaluate(aux) };
            match main.unit {
                Unit::Memory => self.access(main)?,
                Unit::Control if cycles > self.machine.cycle_limit => {
                    return Err(Cause::Runaway { limit: self.machine.cycle_limit });
                }
                Unit::Control if main.opcode == Opcode::Exit => return Ok(cycles),
                Unit::Control if main.opcode == Opcode::Repeat => {
                    let (count, limit) = (self.word(main, 0), self.machine.max_repeat_count);
                    if count > limit {
                        return Err(Cause::RepeatCount { count, limit });
                    }
                    (body, repeats) = (next..main.immediate as usize, count.saturating_sub(1));
                    next = if count == 0 { body.end } else { next };
                }
                Unit::Control => next = self.branch(main).unwrap_or(next),
                _ if main.opcode == Opcode::Nop => {}
                _ => {
                    self.registers[usize::from(IMMEDIATE)] = main.immediate;
                    self.set(main, 0, self.evaluate(main));
                }
            }
            self.set(aux, 0, aux_result);
        }
    }

    /// Runs a branch, and gives its target if it is taken.
    #[inline(always)]
    fn branch(&mut self, half: &Half) -> Option<usize> {
        let value = self.word(half, 0);
        let is_taken = match half.opcode {
            Opcode::BranchZero => value == 0,
            Opcode::BranchNonZero => value != 0,
            Opcode::BranchNegative => (value as i32) < 0,
            Opcode::BranchDecrement => {
                self.set(half, 0, value.saturating_sub(1).into());
                value != 0
            }
            _ => true,
        };
        is_taken.then_some(half.immediate as usize)
    }

    #[inline(always)]
    fn word(&self, half: &Half, operand: usize) -> u32 {
        self.registers[usize::from(half.places[operand][0] & 31)]
    }

    #[inline(always)]
    fn get(&self, half: &Half, operand: usize) -> u64 {
        let high = self.registers[usize::from(half.places[operand][1] & 31)];
        u64::from(self.word(half, operand)) | u64::from(high) << 32
    }

    #[inline(always)]
    fn set(&mut self, half: &Half, operand: usize, bits: u64) {
        let [low, high] = half.places[operand];
        self.registers[usize::from(low & 31)] = bits as u32;
        self.registers[usize::from(high & 31)] = (bits >> 32) as u32;
    }

    #[inline(always)]
    fn evaluate(&self, half: &Half) -> u64 {
        let operands = [self.get(half, 1), self.get(half, 2), self.get(half, 3)];
        half.opcode.evaluate(operands, self.machine.clip_f16)
    }

    #[inline(always)]
    fn access(&mut self, half: &Half) -> Result<(), Cause> {
        use Opcode::*;
        let (base, stored) = (self.word(half, 1), self.get(half, 0));
        let mut address = base.wrapping_add(half.immediate);
        match half.opcode {
            Load2 => return self.combined::<2>(half, 2),
            LoadStore => return self.combined::<2>(half, 1),
            Load2Store => return self.combined::<3>(half, 2),
            LoadU8Step | LoadI8Step | LoadU16Step | LoadI16Step | Load32Step | Load64Step
            | Store32Step | Store64Step => {
                self.set(half, 1, address.into());
                address = base;
            }
            _ => {}
        }
        let loaded = match half.opcode {
            LoadU8 | LoadU8Step => self.memory.load::<1>(address)?,
            LoadI8 | LoadI8Step => self.memory.load::<1>(address)? as i8 as u64,
            LoadU16 | LoadU16Step => self.memory.load::<2>(address)?,
            LoadI16 | LoadI16Step => self.memory.load::<2>(address)? as i16 as u64,
            Load32 | Load32Step => self.memory.load::<4>(address)?,
            Load64 | Load64Step => self.memory.load::<8>(address)?,
            Store32 | Store32Step => return self.memory.store::<4>(address, stored, self.id),
            _ => return self.memory.store::<8>(address, stored, self.id),
        };
        self.set(half, 0, loaded);
        Ok(())
    }

    /// `N` accesses in one cycle, of which the first `loads` are loads.
    #[inline(always)]
    fn combined<const N: usize>(&mut self, half: &Half, loads: usize) -> Result<(), Cause> {
        let addresses: [u32; N] = std::array::from_fn(|k| self.word(half, 2 * k + 1));
        let banks = addresses.map(|address| self.machine.bank(address));
        let stored = self.get(half, 2 * (N - 1));
        for (k, &address) in addresses.iter().enumerate() {
            if let Some(earlier) = banks[..k].iter().position(|&bank| bank == banks[k]) {
                return Err(Cause::BankClash { first: addresses[earlier], second: address });
            }
            if k < loads {
                self.set(half, 2 * k, self.memory.load::<8>(address)?);
            } else {
                self.memory.store::<8>(address, stored, self.id)?;
            }
            self.set(half, 2 * k + 1, address.wrapping_add(8).into());
        }
        Ok(())
    }
}
