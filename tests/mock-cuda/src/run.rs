//! Runs a kernel. Each thread runs alone until it reaches a barrier or a shuffle, and the order of
//! threads reverses there, so code that relies on a warp moving in lockstep gives wrong results.

use crate::compute::compute;
use crate::memory::{Memory, POISON};
use crate::parse::{Entry, Instruction, Operand};

const WARP: usize = 32;

/// A running kernel.
pub struct Kernel<'k> {
    pub entry: &'k Entry,
    pub parameters: &'k [u64],
    pub memory: &'k mut Memory,
}

struct Thread {
    registers: Vec<u64>,
    next: usize,
}

impl Thread {
    fn read(&self, operand: &Operand) -> u64 {
        match operand {
            &Operand::Register(register) => self.registers[register],
            &Operand::Immediate(bits) => bits,
            &Operand::Address(base, offset) => self.registers[base].wrapping_add(offset),
            Operand::Vector(halves) => {
                self.registers[halves[0]] & 0xffff_ffff | self.registers[halves[1]] << 32
            }
            Operand::Parameter(_) | Operand::Label(_) => unreachable!("{operand:?} is no value"),
        }
    }

    fn write(&mut self, operand: &Operand, bits: u64) {
        for (k, &register) in registers(operand).iter().enumerate() {
            self.registers[register] = bits >> (32 * k);
        }
    }
}

fn registers(operand: &Operand) -> &[usize] {
    match operand {
        Operand::Register(register) => std::slice::from_ref(register),
        Operand::Vector(registers) => registers,
        _ => unreachable!("{operand:?} is no register"),
    }
}

impl Kernel<'_> {
    /// Runs every block, the last first. An error is what a GPU would fault on, or get wrong.
    pub fn run(&mut self, blocks: u32, threads: u32, shared_bytes: u32) -> Result<(), String> {
        self.memory.start_kernel();
        for block in (0..blocks).rev() {
            let shared = self.memory.add(vec![POISON; shared_bytes as usize]);
            self.memory.find(shared, 0).expect("it was just added").0.is_shared = true;
            for first in (0..threads).step_by(WARP) {
                let start = |number: u32| {
                    let mut registers = vec![number.into(), block.into(), blocks.into(), shared];
                    registers.resize(self.entry.registers, u64::from_le_bytes([POISON; 8]));
                    Thread { registers, next: 0 }
                };
                let warp = (first..).take(WARP).map(start).collect();
                self.warp(warp)?;
            }
            self.memory.free(shared);
        }
        Ok(())
    }

    fn warp(&mut self, mut threads: Vec<Thread>) -> Result<(), String> {
        let mut order: Vec<usize> = (0..WARP).collect();
        loop {
            for &number in &order {
                self.advance(&mut threads[number])?;
            }
            order.reverse();
            let meeting = &self.entry.instructions[threads[0].next - 1];
            if threads.iter().any(|thread| thread.next != threads[0].next) {
                return Err(format!("not every thread reaches `{}`", meeting.text));
            }
            match (meeting.name.as_str(), meeting.modifiers.as_str(), &meeting.operands[..]) {
                ("ret", ..) => return Ok(()),
                ("bar", "warp.sync", _) => {}
                ("shfl", "sync.bfly", [result, value, distance, ..]) => {
                    let values: Vec<u64> =
                        threads.iter().map(|thread| thread.read(value)).collect();
                    for (number, thread) in threads.iter_mut().enumerate() {
                        thread.write(result, values[number ^ thread.read(distance) as usize]);
                    }
                }
                _ => return Err(format!("the mock driver does not know `{}`", meeting.text)),
            }
        }
    }

    /// Runs one thread until it has reached an instruction that involves its whole warp.
    fn advance(&mut self, thread: &mut Thread) -> Result<(), String> {
        loop {
            let instruction = &self.entry.instructions[thread.next];
            thread.next += 1;
            if instruction.guard.is_some_and(|(guard, wanted)| thread.registers[guard] != wanted) {
                continue;
            }
            match (instruction.name.as_str(), &instruction.operands[..]) {
                ("ret" | "bar" | "shfl", _) => return Ok(()),
                ("bra", [Operand::Label(label)]) => thread.next = self.entry.labels[label],
                ("ld", [result, Operand::Parameter(place)]) => {
                    thread.write(
                        result,
                        instruction.types[0].integer(self.parameters[*place]) as u64,
                    );
                }
                ("ld", [values, address]) | ("st", [address, values]) => {
                    let address = thread.read(address);
                    self.access(instruction, address, registers(values), &mut thread.registers)
                        .map_err(|fault| {
                            format!("`{}` at {address:#x} {fault}", instruction.text)
                        })?;
                }
                (_, operands) => {
                    let read = |k: usize| operands.get(k + 1).map_or(0, |x| thread.read(x));
                    let result = compute(instruction, std::array::from_fn(read));
                    thread.write(&operands[0], result);
                }
            }
        }
    }

    fn access(
        &mut self,
        instruction: &Instruction,
        address: u64,
        values: &[usize],
        registers: &mut [u64],
    ) -> Result<(), &'static str> {
        let (ty, is_store) = (instruction.types[0], instruction.name == "st");
        let length = ty.bytes() * values.len();
        if !address.is_multiple_of(length as u64) {
            return Err("is misaligned");
        }
        let (allocation, offset) = self.memory.find(address, length).ok_or("is out of bounds")?;
        if allocation.is_shared && instruction.modifiers.starts_with("global") {
            return Err("is in shared memory");
        }
        allocation.stored |= is_store;
        allocation.cached |= instruction.modifiers.starts_with("global.nc");
        if allocation.stored && allocation.cached {
            return Err("meets both stores and non-coherent loads");
        }
        for (element, &value) in allocation.bytes[offset..].chunks_mut(ty.bytes()).zip(values) {
            let mut bytes = registers[value].to_le_bytes();
            if is_store {
                element.copy_from_slice(&bytes[..ty.bytes()]);
            } else {
                bytes[..ty.bytes()].copy_from_slice(element);
                registers[value] = ty.integer(u64::from_le_bytes(bytes)) as u64;
            }
        }
        Ok(())
    }
}
