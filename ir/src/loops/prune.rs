//! Removes the instructions and carried values that no effect needs.

use super::{Function, Kind, Opcode, Value};

impl Function {
    pub(super) fn prune(&mut self) {
        // For a region's parameters and results: the region, and the place
        // among its carried values. For every instruction: the one that runs its region.
        let mut carrier: Vec<Option<(u32, u32)>> = vec![None; self.insts.len()];
        let mut parent: Vec<Option<Value>> = vec![None; self.insts.len()];
        let mut pending = Vec::new();
        self.walk(0, &mut |value, inst| match inst.opcode {
            Opcode::Region(_, id) => {
                let region = &self.regions[id as usize];
                for inner in &region.body {
                    parent[inner.index()] = Some(value);
                }
                for (k, carried) in region.carried.iter().enumerate() {
                    for name in [carried.parameter, carried.result] {
                        carrier[name.index()] = Some((id, k as u32));
                        parent[name.index()] = Some(value);
                    }
                }
            }
            _ if inst.kind == Kind::Effect => pending.push(value),
            _ => {}
        });

        let mut live = vec![false; self.insts.len()];
        while let Some(value) = pending.pop() {
            if std::mem::replace(&mut live[value.index()], true) {
                continue;
            }
            pending.extend(self[value].args.iter().chain(&parent[value.index()]));
            if let Some((region, k)) = carrier[value.index()] {
                let carried = self.regions[region as usize].carried[k as usize];
                pending.extend([carried.initial, carried.parameter, carried.next]);
            }
            if let Opcode::Region(super::Control::WhileAny, region) = self[value].opcode {
                pending.push(self.regions[region as usize].carried[0].parameter);
            }
        }
        for region in &mut self.regions {
            region.body.retain(|value| live[value.index()]);
            region.carried.retain(|carried| live[carried.parameter.index()]);
        }
    }
}
