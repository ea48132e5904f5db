//! Allocation at the edges of loops and rare paths.
//!
//! On entry the state of the registers is noted, and on leaving it is put back, so that the code
//! after a region finds the same state whether the region ran or not. Before a loop, the registers
//! that its own values leave spare are filled with the outside values that it reads most.

use iced_x86::{Code, Register};
use smallvec::SmallVec;

use super::allocate::{Allocator, Files, Location};
use super::assemble::{Argument, Place};
use super::listing::{Class, Constant, Test, Virtual};
use super::liveness::Demand;

const CLASSES: [Class; 3] = [Class::General, Class::Vector, Class::Mask];

/// The state at the top of a region.
pub(super) struct Header {
    files: Files,
    /// Where each carried value is.
    carried: Vec<Place>,
    saves: usize,
    top: usize,
    skip: Option<usize>,
}

#[derive(Clone, Copy)]
struct Move {
    class: Class,
    to: Place,
    from: Place,
}

impl Allocator<'_> {
    pub(super) fn enter(&mut self, id: usize) {
        let region = &self.listing.regions[id];
        let (counted, tested) = match region.test {
            Test::Counter { counter, start, .. } => (Some((counter, start)), counter),
            Test::Mask { mask, .. } => (None, mask),
        };
        let copies: Vec<_> = counted
            .into_iter()
            .chain(region.carried.iter().map(|x| (x.parameter, x.initial)))
            .collect();
        // Everything stays alive until the header is complete, whatever order it is set up in.
        for &(parameter, _) in &copies {
            self.liveness.keep_until(parameter, self.at + 1);
        }
        for (k, &(parameter, initial)) in copies.iter().enumerate() {
            let is_last_reader =
                initial != tested && !copies[k + 1..].iter().any(|&(_, other)| other == initial);
            let number = self.duplicate(parameter, initial, is_last_reader);
            self.assign(parameter, number);
            self.values[parameter.index()].is_carried = true;
            self.claimed = [0; 3];
        }
        if region.repeats {
            self.prepare_loop(id, &copies);
        }
        self.fetch(tested);
        // The header holds these in their registers, so what was saved of them goes stale.
        for &(parameter, _) in &copies {
            let location = &mut self.values[parameter.index()];
            location.is_saved &= location.register.is_none();
        }
        for carried in &region.carried {
            self.values[carried.next.index()].hint =
                self.values[carried.parameter.index()].register;
        }

        let constant = |value: Virtual| match self.listing.virtuals[value.index()].1 {
            Some(Constant::Integer(integer)) => Some(integer),
            _ => None,
        };
        let always_runs = match region.test {
            Test::Counter { start, end, .. } => {
                constant(start).zip(constant(end)).is_some_and(|(start, end)| start < end)
            }
            Test::Mask { .. } => false,
        };
        let skip = (!always_runs).then(|| {
            let (_, ends) = self.test(region.test);
            self.assembler.jump_forward(ends)
        });
        let carried = region.carried.iter().map(|carried| self.place(carried.parameter)).collect();
        self.headers.push(Header {
            files: self.files,
            carried,
            saves: self.saves.len(),
            top: self.assembler.position(),
            skip,
        });
    }

    /// Keeps in registers what a loop will read most, and makes room for its own values.
    fn prepare_loop(&mut self, id: usize, copies: &[(Virtual, Virtual)]) {
        let Demand { own, wanted: mut all } =
            self.liveness.demand(self.listing, self.at, self.listing.regions[id].end);
        // A limit that is a constant is compared as an immediate.
        all.retain(|&value| !self.is_limit(id, value));
        let (mut wanted, mut idle) = (Vec::with_capacity(all.len()), Vec::with_capacity(32));
        for class in CLASSES {
            let numbers = self.numbers(class);
            wanted.extend(all.iter().filter(|&&value| self.class(value) == class));
            let mut spare = numbers.len().saturating_sub(own[class as usize]);
            if wanted.len() > spare {
                // What does not fit passes through one more register.
                spare = spare.saturating_sub(1);
                wanted.truncate(spare);
            }
            for &number in numbers {
                let Some(value) = self.files[class as usize][usize::from(number)] else { continue };
                if self.is_spent(value) {
                    self.release(class, number);
                } else if !wanted.contains(&value) && !copies.iter().any(|copy| copy.0 == value) {
                    idle.push((self.liveness.distance(value, self.at), value));
                }
            }
            if idle.len() > spare - wanted.len() {
                idle.sort_by_key(|&(distance, _)| distance);
                idle[spare - wanted.len()..].iter().for_each(|&(_, value)| self.evict(value));
            }
            idle.clear();
            for value in wanted.drain(..) {
                self.fetch(value);
            }
            self.claimed = [0; 3];
        }
    }

    fn is_limit(&self, id: usize, value: Virtual) -> bool {
        let is_constant = self.listing.virtuals[value.index()].1.is_some();
        is_constant
            && matches!(self.listing.regions[id].test, Test::Counter { end, .. } if end == value)
    }

    /// Sets the flags, and gives the jumps that are taken if the region runs and if it does not.
    fn test(&mut self, test: Test) -> (Code, Code) {
        match test {
            Test::Counter { counter, end, .. } => {
                let (code, limit) = match self.place(end) {
                    Place::Constant(Constant::Integer(limit)) if i32::try_from(limit).is_ok() => {
                        (Code::Cmp_rm64_imm32, Argument::Immediate(limit))
                    }
                    Place::Register(_) => (Code::Cmp_r64_rm64, self.tested_register(end)),
                    place => {
                        self.assembler.copy(Class::General, Place::Register(0), place);
                        (Code::Cmp_r64_rm64, Argument::Register(Register::RAX))
                    }
                };
                self.assembler.encode(code, &[self.tested_register(counter), limit], None);
                (Code::Jl_rel32_64, Code::Jge_rel32_64)
            }
            Test::Mask { code, mask } => {
                self.assembler.encode(code, &[self.tested_register(mask); 2], None);
                (Code::Jne_rel32_64, Code::Je_rel32_64)
            }
        }
    }

    pub(super) fn leave(&mut self, id: usize) {
        let region = &self.listing.regions[id];
        let mut header = self.headers.pop().expect("the region was entered");
        let mut moves = Vec::new();
        for (carried, &to) in region.carried.iter().zip(&header.carried) {
            moves.push(Move {
                class: self.class(carried.next),
                to,
                from: self.place(carried.next),
            });
        }
        let needed_from = self.at + u32::from(!region.repeats);
        let is_carried = |value| region.carried.iter().any(|carried| carried.parameter == value);
        let file_sizes = [16, self.isa.machine().registers, 8];
        let mut changed: SmallVec<[(Class, u8); 32]> = SmallVec::new();
        for class in CLASSES {
            let pairs = header.files[class as usize].iter_mut().zip(&self.files[class as usize]);
            for (number, (held, now)) in pairs.take(file_sizes[class as usize]).enumerate() {
                held.take_if(|&mut value| {
                    self.liveness.last(value) < needed_from && !is_carried(value)
                });
                if held == now {
                    continue;
                }
                changed.push((class, number as u8));
                if let Some(value) = held.filter(|&value| !is_carried(value)) {
                    let to = Place::Register(number as u8);
                    moves.push(Move { class, to, from: self.place(value) });
                }
            }
        }
        self.move_all(moves, &header.files);

        for value in self.saves.drain(header.saves..) {
            self.values[value.index()].is_saved = false;
        }
        changed.iter().for_each(|&(class, number)| self.release(class, number));
        for &(class, number) in &changed {
            if let Some(value) = header.files[class as usize][usize::from(number)] {
                self.assign(value, number);
            }
        }
        if region.repeats {
            if let Test::Counter { counter, step, .. } = region.test {
                let counter = self.tested_register(counter);
                self.assembler.encode(
                    Code::Add_rm64_imm32,
                    &[counter, Argument::Immediate(step.into())],
                    None,
                );
            }
            let (repeats, _) = self.test(region.test);
            self.assembler.jump_back(repeats, header.top);
        }
        header.skip.into_iter().for_each(|skip| self.assembler.land(skip));
        for (carried, place) in region.carried.iter().zip(header.carried) {
            let hint = self.values[carried.result.index()].hint;
            match place {
                Place::Register(number) => self.assign(carried.result, number),
                _ => {
                    self.values[carried.result.index()] = Location {
                        slot: self.values[carried.parameter.index()].slot,
                        is_saved: true,
                        hint,
                        ..Location::default()
                    }
                }
            }
        }
    }

    fn tested_register(&self, value: Virtual) -> Argument {
        let number = self.values[value.index()].register;
        let number = number.expect("the header has what is tested in a register");
        Argument::Register(self.assembler.whole(self.class(value), number))
    }

    /// Does moves as if all at once, to leave the registers as in `files`.
    fn move_all(&mut self, mut moves: Vec<Move>, files: &Files) {
        moves.retain(|each| each.to != each.from);
        let is_read = |moves: &[Move], by: Move| {
            moves.iter().any(|other| {
                other.from == by.to && (other.class == by.class || matches!(by.to, Place::Slot(_)))
            })
        };
        while let Some(&first) = moves.first() {
            if let Some(ready) = moves.iter().position(|&each| !is_read(&moves, each)) {
                let Move { class, to, from } = moves.swap_remove(ready);
                self.assembler.copy(class, to, from);
            } else {
                // Every move waits for another, so one source steps aside.
                let unused = (self.numbers(first.class).iter())
                    .filter(|&&number| files[first.class as usize][usize::from(number)].is_none())
                    .map(|&number| Place::Register(number))
                    .find(|&to| !is_read(&moves, Move { to, ..first }));
                let aside = unused.unwrap_or_else(|| Place::Slot(self.new_slot()));
                self.assembler.copy(first.class, aside, first.from);
                for each in moves
                    .iter_mut()
                    .filter(|each| each.class == first.class && each.from == first.from)
                {
                    each.from = aside;
                }
            }
        }
    }
}
