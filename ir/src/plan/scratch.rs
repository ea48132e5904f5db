//! Has temporaries whose lives do not overlap share a scratch buffer.

use super::{Form, Memory, Nest, Plan, StripOrder};

/// The scratch buffers that a nest keeps partial results in.
fn own_buffers(nest: &mut Nest) -> impl Iterator<Item = &mut u32> {
    let summaries = match &mut nest.form {
        Form::Split(scratch) | Form::SplitBands(scratch) => Some(scratch),
        _ => None,
    };
    let strips = nest.strips.iter_mut().filter_map(|strips| match &mut strips.order {
        StripOrder::Delayed(scratch) => Some(scratch),
        StripOrder::Free | StripOrder::Blocks(_) => None,
    });
    summaries.into_iter().chain(strips)
}

pub(super) fn share(plan: &mut Plan<'_>) {
    let mut used: Vec<Vec<u32>> =
        plan.nests.iter_mut().map(|nest| own_buffers(nest).map(|k| *k).collect()).collect();
    let mut last_use = vec![0; plan.scratch_buffers as usize];
    for (time, (nest, used)) in plan.nests.iter().zip(&mut used).enumerate() {
        let views = nest.with_producers().flat_map(|nest| &nest.views);
        used.extend(views.filter_map(|&view| match plan.buffer(view).memory {
            Memory::Scratch(scratch) => Some(scratch),
            _ => None,
        }));
        used.sort_unstable();
        used.dedup();
        used.iter().for_each(|&scratch| last_use[scratch as usize] = time);
    }
    let (mut renamed, mut free, mut count) = (vec![None; last_use.len()], Vec::new(), 0..);
    for (time, used) in used.iter().enumerate() {
        for &scratch in used {
            let new = &mut renamed[scratch as usize];
            *new = new.or_else(|| free.pop()).or_else(|| count.next());
        }
        let ended = used.iter().filter(|&&scratch| last_use[scratch as usize] == time);
        free.extend(ended.flat_map(|&scratch| renamed[scratch as usize]));
    }
    plan.scratch_buffers = count.start;
    for buffer in &mut plan.buffers {
        if let Memory::Scratch(scratch) = buffer.memory {
            // One that no nest uses is empty, and needs no place.
            buffer.memory = renamed[scratch as usize].map_or(Memory::Position, Memory::Scratch);
        }
    }
    for scratch in plan.nests.iter_mut().flat_map(own_buffers) {
        *scratch = renamed[*scratch as usize].expect("its nest uses it");
    }
}
