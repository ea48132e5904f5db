//! Where each virtual register is read, and how crowded each loop is.

use std::cmp::Reverse;
use std::ops::Range;

use super::listing::{Item, Listing, Virtual};

/// Positions are places in [`Listing::items`].
pub(super) struct Liveness {
    lives: Vec<Life>,
    /// Every read, in order.
    reads: Vec<Read>,
    /// One for each item, and one for the end.
    positions: Vec<Position>,
}

/// In place of a read, where there is no more.
const NEVER: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Life {
    /// The position after its definition; for constants and arguments, 0.
    born: u32,
    /// Where it is last needed. One that comes from outside a loop is needed to the loop's end.
    last: u32,
    /// The first of its reads that has not been passed yet.
    pending: u32,
    /// How often the loop that is being weighed reads it; otherwise 0.
    weight: u32,
}

#[derive(Clone, Copy)]
struct Read {
    value: Virtual,
    at: u32,
    /// The same value's next read.
    next: u32,
}

#[derive(Clone, Copy)]
struct Position {
    first_read: u32,
    /// How many loops it is in.
    depth: u32,
    is_rare: bool,
    /// How many values of each class are alive after it, constants and arguments aside.
    alive: [i32; 3],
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
        let unused = Life { born: 0, last: 0, pending: NEVER, weight: 0 };
        let mut lives = vec![unused; listing.virtuals.len()];
        let mut reads = Vec::with_capacity(listing.operands.len());
        let mut positions = Vec::with_capacity(listing.items.len() + 1);
        let (mut loops, mut rare_depth) = (Vec::<(u32, u32)>::new(), 0);
        let mut position = Position { first_read: 0, depth: 0, is_rare: false, alive: [0; 3] };
        positions.push(position);
        for (item, at) in listing.items.iter().zip(0..) {
            listing.each_read(item, |value| reads.push(Read { value, at, next: NEVER }));
            for read in &reads[position.first_read as usize..] {
                let life = &mut lives[read.value.index()];
                if life.last < at {
                    let outermost = loops.iter().find(|&&(start, _)| life.born <= start);
                    life.last = outermost.map_or(at, |&(_, end)| end);
                }
            }
            listing.each_written(item, |value| {
                lives[value.index()] = Life { born: at + 1, last: at, ..unused }
            });
            match *item {
                Item::Enter(region) if listing.regions[region].repeats => {
                    loops.push((at, listing.regions[region].end))
                }
                Item::Leave(region) if listing.regions[region].repeats => drop(loops.pop()),
                Item::Enter(_) => rare_depth += 1,
                Item::Leave(_) => rare_depth -= 1,
                _ => {}
            }
            (position.first_read, position.depth) = (reads.len() as u32, loops.len() as u32);
            position.is_rare = rare_depth > 0;
            positions.push(position);
        }
        for (k, read) in reads.iter_mut().enumerate().rev() {
            read.next = std::mem::replace(&mut lives[read.value.index()].pending, k as u32);
        }
        // Births and deaths are marked first, and then summed.
        for (life, &(class, _)) in lives.iter().zip(&listing.virtuals) {
            if life.born > 0 {
                positions[life.born as usize - 1].alive[class as usize] += 1;
                positions[life.last.max(life.born) as usize].alive[class as usize] -= 1;
            }
        }
        let mut alive = [0; 3];
        for position in &mut positions {
            alive = std::array::from_fn(|class| alive[class] + position.alive[class]);
            position.alive = alive;
        }
        Liveness { lives, reads, positions }
    }

    /// Where a value is last needed.
    pub fn last(&self, value: Virtual) -> u32 {
        self.lives[value.index()].last
    }

    pub fn keep_until(&mut self, value: Virtual, at: u32) {
        self.lives[value.index()].last = self.last(value).max(at);
    }

    /// The numbers of the reads at a position.
    pub fn reads_at(&self, at: u32) -> Range<u32> {
        self.positions[at as usize].first_read..self.positions[at as usize + 1].first_read
    }

    /// What the read with this number reads.
    pub fn read(&self, number: u32) -> Virtual {
        self.reads[number as usize].value
    }

    /// A value's first read from `at` on. `at` never goes back.
    fn next_read(&mut self, value: Virtual, at: u32) -> Option<Read> {
        let pending = &mut self.lives[value.index()].pending;
        loop {
            let read = *self.reads.get(*pending as usize)?;
            if read.at >= at {
                return Some(read);
            }
            *pending = read.next;
        }
    }

    /// How far off a value's next read is from `at`.
    pub fn distance(&mut self, value: Virtual, at: u32) -> u32 {
        let next = self.next_read(value, at);
        let is_rare = |at: u32| self.positions[at as usize].is_rare;
        match next {
            Some(read) if is_rare(read.at) && !is_rare(at) => read.at - at + RARE_DISTANCE,
            Some(read) => read.at - at,
            None => self.last(value).saturating_sub(at) + 1,
        }
    }

    /// Whether a value that is read at `at` is about to be read twice more, as the interleaved
    /// copies of an instruction read a constant.
    pub fn is_in_demand(&mut self, value: Virtual, at: u32) -> bool {
        let first = self.next_read(value, at);
        let after = |read: Read| self.reads.get(read.next as usize).copied();
        first.and_then(after).and_then(after).is_some_and(|third| third.at - at <= SOON)
    }

    /// The demand of the loop that is entered at `start`.
    pub fn demand(&mut self, listing: &Listing, start: u32, end: u32) -> Demand {
        let Liveness { lives, reads, positions } = self;
        let entry = positions[start as usize];
        // What is alive on entry and not born there stays so to the end.
        let (mut outside, mut most) = (entry.alive, entry.alive);
        listing.each_written(&listing.items[start as usize], |value| {
            outside[listing.virtuals[value.index()].0 as usize] -= 1
        });
        for position in &positions[start as usize..end as usize] {
            if position.is_rare == entry.is_rare {
                most = std::array::from_fn(|class| most[class].max(position.alive[class]));
            }
        }
        let first_read = |at: u32| positions[at as usize].first_read as usize;
        let mut wanted = Vec::with_capacity(32);
        for read in &reads[first_read(start + 1)..first_read(end + 1)] {
            let (life, position) = (&mut lives[read.value.index()], &positions[read.at as usize]);
            if life.born <= start && position.is_rare == entry.is_rare {
                if life.weight == 0 {
                    wanted.push(read.value);
                }
                let repeats = LOOP_WEIGHT.saturating_pow(position.depth - entry.depth);
                life.weight = life.weight.saturating_add(repeats);
            }
        }
        wanted.sort_by_key(|value| Reverse(lives[value.index()].weight));
        wanted.iter().for_each(|value| lives[value.index()].weight = 0);
        Demand { own: std::array::from_fn(|class| (most[class] - outside[class]) as usize), wanted }
    }
}
