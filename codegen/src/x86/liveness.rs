//! Where each virtual register is read, and how crowded each loop is.

use super::listing::{Item, Listing, Virtual};

/// Positions are places in [`Listing::items`].
pub(super) struct Liveness {
    /// Where each value is defined; constants and arguments at 0.
    born: Vec<u32>,
    /// Where it is last needed. One that comes from outside a loop is needed to the loop's end.
    pub last: Vec<u32>,
    /// Every value's reads in order, one value after another.
    reads: Vec<u32>,
    /// For each value, the part of `reads` that has not been passed yet.
    pending: Vec<(u32, u32)>,
    /// Whether each position is on a rare path.
    is_rare: Vec<bool>,
    /// Where each region is left.
    pub ends: Vec<u32>,
}

/// What a loop wants of the registers.
pub(super) struct Demand {
    /// For each class, the most values of its own that are alive at once.
    pub own: [usize; 3],
    /// The values from outside that its usual path reads, those read most often first.
    pub wanted: Vec<Virtual>,
}

/// How much later than it is a read on a rare path seems.
const RARE_DISTANCE: u32 = 1 << 10;

/// So many instructions on is soon.
pub(super) const SOON: u32 = 16;

/// How many times a loop is taken to repeat.
const LOOP_WEIGHT: u32 = 8;

impl Liveness {
    pub fn new(listing: &Listing) -> Liveness {
        let (values, items) = (listing.virtuals.len(), &listing.items);
        let (mut born, mut counts) = (vec![0; values], vec![0; values]);
        let mut ends = vec![0; listing.regions.len()];
        for (item, at) in items.iter().zip(0..) {
            listing.each_read(item, |value| counts[value.index()] += 1);
            listing.each_written(item, |value| born[value.index()] = at + 1);
            if let Item::Leave(region) = *item {
                ends[region] = at;
            }
        }
        let mut total = 0;
        let mut pending: Vec<(u32, u32)> = counts
            .iter()
            .map(|count| {
                total += count;
                (total - count, total - count)
            })
            .collect();
        let (mut reads, mut last) = (
            vec![0; total as usize],
            born.iter().map(|&born: &u32| born.saturating_sub(1)).collect::<Vec<_>>(),
        );
        let (mut loops, mut rare_depth, mut is_rare) =
            (Vec::<(u32, u32)>::new(), 0, Vec::with_capacity(items.len()));
        for (item, at) in items.iter().zip(0..) {
            is_rare.push(rare_depth > 0);
            listing.each_read(item, |value| {
                let k = value.index();
                reads[pending[k].1 as usize] = at;
                pending[k].1 += 1;
                let outermost = loops.iter().find(|&&(start, _)| born[k] <= start);
                last[k] = last[k].max(outermost.map_or(at, |&(_, end)| end));
            });
            match *item {
                Item::Enter(region) if listing.regions[region].repeats => {
                    loops.push((at, ends[region]))
                }
                Item::Leave(region) if listing.regions[region].repeats => drop(loops.pop()),
                Item::Enter(_) => rare_depth += 1,
                Item::Leave(_) => rare_depth -= 1,
                _ => {}
            }
        }
        Liveness { born, last, reads, pending, is_rare, ends }
    }

    /// How far off a value's next read is from `at`, which never goes back.
    pub fn distance(&mut self, value: Virtual, at: u32) -> u32 {
        let (next, end) = &mut self.pending[value.index()];
        while next < end && self.reads[*next as usize] < at {
            *next += 1;
        }
        match (*next < *end).then(|| self.reads[*next as usize]) {
            Some(read) if self.is_rare[read as usize] && !self.is_rare[at as usize] => {
                read - at + RARE_DISTANCE
            }
            Some(read) => read - at,
            None => self.last[value.index()].saturating_sub(at) + 1,
        }
    }

    /// Whether a value that is read at `at` is about to be read twice more, as the interleaved
    /// copies of an instruction read a constant.
    pub fn is_in_demand(&mut self, value: Virtual, at: u32) -> bool {
        self.distance(value, at);
        let (next, end) = self.pending[value.index()];
        next + 2 < end && self.reads[next as usize + 2] - at <= SOON
    }

    /// The demand of the loop that is entered at `start`. `weights` is all zero before and after.
    pub fn demand(&self, listing: &Listing, start: u32, end: u32, weights: &mut [u32]) -> Demand {
        let mut demand = Demand { own: [0; 3], wanted: Vec::new() };
        let mut freed = vec![[0u32; 3]; (end - start) as usize + 1];
        let (mut live, mut depth) = ([0usize; 3], 0);
        let starts_rare = self.is_rare[start as usize];
        for at in start..=end {
            let item = &listing.items[at as usize];
            let is_usual = self.is_rare[at as usize] == starts_rare;
            let weight = LOOP_WEIGHT.saturating_pow(depth);
            listing.each_read(item, |value| {
                if is_usual && at > start && self.born[value.index()] <= start {
                    if weights[value.index()] == 0 {
                        demand.wanted.push(value);
                    }
                    weights[value.index()] = weights[value.index()].saturating_add(weight);
                }
            });
            live.iter_mut()
                .zip(freed[(at - start) as usize])
                .for_each(|(live, freed)| *live -= freed as usize);
            listing.each_written(item, |value| {
                let class = listing.virtuals[value.index()].0 as usize;
                if at < end {
                    live[class] += 1;
                    freed[(self.last[value.index()].clamp(at + 1, end) - start) as usize][class] +=
                        1;
                }
            });
            if is_usual {
                demand.own = std::array::from_fn(|class| demand.own[class].max(live[class]));
            }
            match *item {
                Item::Enter(region) if listing.regions[region].repeats => depth += 1,
                Item::Leave(region) if listing.regions[region].repeats => depth -= 1,
                _ => {}
            }
        }
        demand.wanted.sort_by_key(|value| std::cmp::Reverse(weights[value.index()]));
        demand.wanted.iter().for_each(|value| weights[value.index()] = 0);
        demand
    }
}
