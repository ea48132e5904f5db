//! Running totals along the lanes, a group of registers at a time.
//!
//! In step `d` = 1, 2, 4 and so on, each lane whose number has the bit `d` takes in the last lane of
//! the `d` before its own. That is the tree of [`maths::running`](crate::maths::running).

use super::memory::Place;
use super::{Image, Output, Registers, Step, Vectoriser};
use crate::loops::{Index, Kind, Opcode, Region, Value, VectorOp};
use crate::maths::running::{GROUP, identity};
use crate::{Op, Type};

/// The one running total of a loop.
#[derive(Clone, Copy)]
pub(super) struct Prefix<'b> {
    /// Where it waits between loops, and a group's terms wait between narrow steps.
    pub total: Place<'b>,
    pub terms: Index<'b>,
    /// What it is now, in every lane.
    pub register: Value,
}

impl<'b> Output<'b> {
    /// Replaces so many `lanes` by their running totals. Gives the total after them.
    fn prefix_group(&self, op: Op, group: &mut [Value], lanes: usize, before: Value) -> Value {
        let (ty, each) = (self.ty(group[0]), lanes / group.len());
        let nothing = self.builder.constant(identity(op, ty)).value();
        let last_lane = |x: Value| self.select_lanes(&[x], self.lanes(x), |_| (0, each - 1));
        for bit in (0..lanes.ilog2()).map(|power| 1 << power) {
            let (old, source) =
                (Registers::from_slice(group), |lane: usize| (lane | (bit - 1)) - bit);
            for (k, register) in group.iter_mut().enumerate() {
                let earlier = if bit < each {
                    // An extreme may take in its own lane again, which needs no second register.
                    let idle = |lane| (usize::from(op == Op::Add), lane);
                    let from =
                        |lane: usize| if lane & bit == 0 { idle(lane) } else { (0, source(lane)) };
                    self.select_lanes(&[old[k], nothing], each, from)
                } else if (k * each) & bit != 0 {
                    last_lane(old[source(k * each) / each])
                } else {
                    continue;
                };
                *register = self.legal(op, ty, [earlier, old[k]]);
            }
        }
        let own = last_lane(group[group.len() - 1]);
        group.iter_mut().for_each(|x| *x = self.legal(op, ty, [before, *x]));
        self.legal(op, ty, [before, own])
    }

    /// A step of a float sum that is only a part of a group, at `counter`. It does the whole group,
    /// whose later terms do not matter, and moves the total on if it ends that.
    fn prefix_part(
        &self,
        prefix: &mut Prefix<'b>,
        terms: &[Value],
        counter: Index<'b>,
        lanes: usize,
    ) -> Registers {
        let (ty, [own, whole]) =
            (Type::F64, [lanes, GROUP].map(|lanes| Step { lanes, count: None }));
        let part = |start| Place::indexed(start, counter % GROUP, ty.bytes());
        self.store_registers(part(prefix.terms), ty, terms, own);
        let mut group = self.load_registers(Place::at(prefix.terms), ty, whole);
        let after = self.prefix_group(Op::Add, &mut group, GROUP, prefix.register);
        self.store_registers(Place::at(self.bounce()), ty, &group, whole);
        let ended = ((counter % GROUP + lanes) / GROUP) * self.lanes(after);
        prefix.register = self.apply(
            Op::Select,
            Kind::Lanes(ty),
            &[self.first_lanes(ended, ty), after, prefix.register],
        );
        self.load_registers(part(self.bounce()), ty, own)
    }
}

impl<'b> Vectoriser<'b> {
    /// Takes up the running total of a `Lanes` loop, if it has one.
    pub(super) fn begin_prefix(&self, region: &Region) {
        let is_prefix = |value: &&Value| matches!(self.source[**value].opcode, Opcode::Prefix(_));
        self.prefix.set(region.body.iter().find(is_prefix).map(|&value| {
            let (total, kind) =
                (Place::at(self.index(self.source[value].args[1])), self.source[value].kind);
            let terms = self.out.builder.local(GROUP * size_of::<f64>());
            Prefix {
                total,
                terms,
                register: self.out.access(VectorOp::LoadSplat, kind, total, &[]),
            }
        }));
    }

    pub(super) fn end_prefix(&self) {
        if let Some(Prefix { total, register, .. }) = self.prefix.take() {
            self.out.store_bytes(total, register, self.out.width(register));
        }
    }

    pub(super) fn running_totals(&self, op: Op, args: &[Value], step: Step<'b>) -> Image<'b> {
        let (out, ty) = (self.out, self.source.ty(args[2]));
        let mut prefix = self.prefix.get().expect("the loop has begun");
        let mut registers = self.spread(args[2], ty.bytes(), step);
        let lanes = if ty.is_float() { GROUP } else { step.lanes / registers.len() };
        if step.lanes < lanes {
            registers = out.prefix_part(&mut prefix, &registers, self.index(args[0]), step.lanes);
        } else {
            for group in registers.chunks_mut(out.registers(lanes, ty.bytes())) {
                prefix.register = out.prefix_group(op, group, lanes, prefix.register);
            }
        }
        self.prefix.set(Some(prefix));
        Image::varying(registers)
    }
}
