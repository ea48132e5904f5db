//! Removes the instructions and carried values that no effect needs.

use super::{Control, Function, Kind, Opcode, Value};

/// The values that are needed, and those of them whose own needs have not been followed yet.
struct Needed {
    live: Vec<bool>,
    pending: Vec<Value>,
}

impl Needed {
    fn add(&mut self, value: Value) {
        if !std::mem::replace(&mut self.live[value.index()], true) {
            self.pending.push(value);
        }
    }
}

impl Function {
    pub(super) fn prune(&mut self) {
        let count = self.insts.len();
        let mut needed = Needed { live: vec![false; count], pending: Vec::with_capacity(count) };
        // For each value: the instruction that runs its region, and any place among the carried.
        let mut homes: Vec<Option<(Value, u32)>> = vec![None; count];
        for (inst, value) in self.insts.iter().zip((0..).map(Value)) {
            if let Opcode::Region(_, id) = inst.opcode {
                let region = &self.regions[id as usize];
                region.body.iter().for_each(|inner| homes[inner.index()] = Some((value, 0)));
                for (carried, k) in region.carried.iter().zip(0..) {
                    homes[carried.parameter.index()] = Some((value, k));
                    homes[carried.result.index()] = Some((value, k));
                }
            } else if inst.kind == Kind::Effect {
                needed.add(value);
            }
        }

        while let Some(value) = needed.pending.pop() {
            let inst = &self[value];
            inst.args.iter().for_each(|&arg| needed.add(arg));
            if let Opcode::Region(Control::WhileAny, id) = inst.opcode {
                needed.add(self.regions[id as usize].carried[0].parameter);
            }
            let Some((parent, k)) = homes[value.index()] else { continue };
            needed.add(parent);
            if matches!(inst.opcode, Opcode::Parameter | Opcode::Result)
                && let Opcode::Region(_, id) = self[parent].opcode
            {
                let carried = self.regions[id as usize].carried[k as usize];
                [carried.initial, carried.parameter, carried.next]
                    .into_iter()
                    .for_each(|x| needed.add(x));
            }
        }
        let live = needed.live;
        for region in &mut self.regions {
            region.body.retain(|value| live[value.index()]);
            region.carried.retain(|carried| live[carried.parameter.index()]);
        }
    }
}
