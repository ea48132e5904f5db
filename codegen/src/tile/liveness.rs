//! When each virtual register is used, and how long it must be kept.

use super::code::{Item, Register, Virtual};

/// Times count from 1, in the order of the code. An operation takes one, a branch one more than
/// its body, and a loop two more.
pub(super) struct Liveness {
    uses: Vec<Vec<u32>>,
    /// When each register is first written; 0 for constants and fields.
    births: Vec<u32>,
    deaths: Vec<u32>,
}

/// A loop that is being walked, with the older registers for which it is the outermost to use them.
struct Open {
    start: u32,
    survivors: Vec<Virtual>,
}

impl Liveness {
    pub fn of(items: &[Item], registers: &[Register]) -> Liveness {
        let mut liveness = Liveness {
            uses: vec![Vec::new(); registers.len()],
            births: registers.iter().map(|x| if x.home.is_some() { 0 } else { u32::MAX }).collect(),
            deaths: vec![0; registers.len()],
        };
        liveness.walk(items, &mut 0, &mut Vec::new());
        liveness
    }

    fn walk(&mut self, items: &[Item], now: &mut u32, loops: &mut Vec<Open>) {
        for item in items {
            *now += 1;
            match item {
                Item::Operation(operation) => {
                    operation
                        .registers()
                        .for_each(|(_, register, _)| self.touch(register, *now, loops));
                }
                Item::If(test, body) => {
                    self.touch(*test, *now, loops);
                    self.walk(body, now, loops);
                }
                Item::While(test, body) | Item::Repeat { count: test, body, .. } => {
                    loops.push(Open { start: *now, survivors: Vec::new() });
                    self.touch(*test, *now, loops);
                    self.walk(body, now, loops);
                    *now += 1;
                    self.touch(*test, *now, loops);
                    // What was there before the loop is needed again by its next iteration.
                    for register in loops.pop().into_iter().flat_map(|open| open.survivors) {
                        self.deaths[register.index()] = *now + 1;
                    }
                }
            }
        }
    }

    fn touch(&mut self, register: Virtual, now: u32, loops: &mut [Open]) {
        let k = register.index();
        self.uses[k].push(now);
        self.births[k] = self.births[k].min(now);
        self.deaths[k] = self.deaths[k].max(now);
        if let Some(outermost) = loops.iter_mut().find(|open| open.start > self.births[k]) {
            outermost.survivors.push(register);
        }
    }

    pub fn is_older_than(&self, register: Virtual, time: u32) -> bool {
        self.births[register.index()] < time
    }

    pub fn outlives(&self, register: Virtual, time: u32) -> bool {
        self.deaths[register.index()] > time
    }

    /// The next use after `time`; one that only a later iteration makes counts as the furthest.
    pub fn next_use(&self, register: Virtual, time: u32) -> u32 {
        let uses = &self.uses[register.index()];
        uses.get(uses.partition_point(|&used| used <= time)).copied().unwrap_or(u32::MAX - 1)
    }
}
