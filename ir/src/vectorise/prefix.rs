//! Running totals of terms in memory, a group of registers at a time.
//!
//! In step `d` = 1, 2, 4 and so on, each lane whose number has the bit `d` takes in the last lane of
//! the `d` before its own. That is the tree of [`maths::running`](crate::maths::running).

use super::memory::Place;
use super::{Image, Output, Registers, Step};
use crate::loops::{Control, Index, Kind, Value, VectorOp};
use crate::maths::running::{GROUP, identity};
use crate::{Op, Type};

impl<'b> Output<'b> {
    pub(super) fn prefix(&self, op: Op, ty: Type, [terms, count, total]: [Index<'b>; 3]) {
        let nothing = identity(op, ty);
        let (wide, builder) = (nothing.ty(), self.builder);
        let lanes = self.machine.bytes / wide.bytes();
        let group = if ty.is_float() { GROUP } else { lanes };
        let step = Step { lanes: group.max(self.machine.bytes / ty.bytes()), count: None };
        let converted = |image: Image<'b>, from, to| match from == to {
            true => image.registers,
            false => self.convert(Op::Cast, image, from, to, step).registers,
        };
        let first = self.access(VectorOp::LoadSplat, Kind::Lanes(wide), Place::at(total), &[]);
        let all = (builder.integer(0), count);
        let last = builder.fold(Control::For(step.lanes as u32), all, &[first], |i, carried| {
            let (place, mut before) = (Place::indexed(terms, i, ty.bytes()), carried[0]);
            let mut registers = converted(self.load_contiguous(place, ty, step), ty, wide);
            for group in registers.chunks_mut(group / lanes) {
                self.prefix_within(op, group, builder.constant(nothing).value());
                let own = self.last_lane(group[group.len() - 1]);
                group.iter_mut().for_each(|x| *x = self.legal(op, wide, [before, *x]));
                before = self.legal(op, wide, [before, own]);
            }
            self.store_registers(place, ty, &converted(Image::varying(registers), wide, ty), step);
            vec![before]
        });
        self.store_bytes(Place::at(total), last[0], wide.bytes());
    }

    fn last_lane(&self, register: Value) -> Value {
        let lanes = self.lanes(register);
        self.select_lanes(&[register], lanes, |_| (0, lanes - 1))
    }

    fn prefix_within(&self, op: Op, group: &mut [Value], nothing: Value) {
        let (lanes, ty) = (self.lanes(group[0]), self.ty(group[0]));
        for bit in (0..(lanes * group.len()).ilog2()).map(|power| 1 << power) {
            let old = Registers::from_slice(group);
            for (k, register) in group.iter_mut().enumerate() {
                let source = |lane: usize| (lane | (bit - 1)) - bit;
                let earlier = if bit < lanes {
                    // An extreme may take in its own lane again, which needs no second register.
                    let idle = |lane| (usize::from(op == Op::Add), lane);
                    let from =
                        |lane: usize| if lane & bit == 0 { idle(lane) } else { (0, source(lane)) };
                    self.select_lanes(&[old[k], nothing], lanes, from)
                } else if (k * lanes) & bit != 0 {
                    self.last_lane(old[source(k * lanes) / lanes])
                } else {
                    continue;
                };
                *register = self.legal(op, ty, [earlier, old[k]]);
            }
        }
    }
}
