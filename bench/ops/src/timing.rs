//! Times contenders in turns, so that a busy machine slows them alike.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use lanefuse::{Array, Scalar, Type, ViewMut};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

const BATCH: Duration = Duration::from_micros(100);
const ROUNDS: usize = 41;

/// A name, and a function that fills an output so many times.
pub type Contender<'a> = (&'static str, Box<dyn FnMut(&mut Output, u32) + 'a>);

/// The outcome of one race, in nanoseconds an element.
pub struct Race {
    pub name: String,
    pub ty: Type,
    pub ours: f64,
    pub peer: &'static str,
    pub theirs: f64,
}

impl Race {
    /// Races the first contender, which is ours, against the fastest of the others. All write to
    /// one array, since its place in the cache matters. With a `tolerance`, the first two must agree.
    pub fn run(
        (name, ty): (&str, Type),
        mut output: Output,
        tolerance: Option<f64>,
        mut contenders: Vec<Contender<'_>>,
    ) -> Result<Race> {
        let elements = output.elements;
        if let Some(tolerance) = tolerance {
            let mut theirs = Output::new(output.ty, elements);
            contenders[0].1(&mut output, 1);
            contenders[1].1(&mut theirs, 1);
            let peer = contenders[1].0;
            ensure!(
                output.agrees(&mut theirs, tolerance),
                "`{peer}` disagrees on `{name}` of {ty}"
            );
        }
        let mut time = |fill: &mut dyn FnMut(&mut Output, u32), calls: u32| {
            let start = Instant::now();
            fill(&mut output, calls);
            start.elapsed().as_secs_f64() / f64::from(calls)
        };
        // The first call warms the cache.
        let batches = contenders.iter_mut().map(|(_, fill)| time(fill, 1).min(time(fill, 1)));
        let batches: Vec<u32> =
            batches.map(|call| (BATCH.as_secs_f64() / call).ceil() as u32).collect();
        let mut times = vec![Vec::new(); contenders.len()];
        for _ in 0..ROUNDS {
            for (((_, fill), &calls), times) in contenders.iter_mut().zip(&batches).zip(&mut times)
            {
                times.push(time(fill, calls));
            }
        }
        // Not the least: now and then the cache's replacement order speeds a batch up by a quarter.
        times.iter_mut().for_each(|times| times.sort_by(f64::total_cmp));
        let median = |k: usize| times[k][ROUNDS / 2];
        let best =
            (1..times.len()).min_by(|&j, &k| median(j).total_cmp(&median(k))).expect("a peer");
        let [ours, theirs] = [0, best].map(|k| median(k) * 1e9 / elements as f64);
        let race = Race { name: name.into(), ty, ours, peer: contenders[best].0, theirs };
        println!("{race}");
        Ok(race)
    }

    /// How many times as fast as the peer we are.
    pub fn ratio(&self) -> f64 {
        self.theirs / self.ours
    }
}

impl std::fmt::Display for Race {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Race { name, ty, ours, peer, theirs } = self;
        write!(f, "{name:<20} {ty:<5} {ours:8.4} {peer:>8} {theirs:8.4} {:7.2}x", self.ratio())
    }
}

/// Seeded uniform numbers between two bounds.
pub fn random_array(ty: Type, elements: usize, (min, max): (f64, f64), seed: u64) -> Array {
    let mut random = StdRng::seed_from_u64(seed);
    let mut draw = || {
        let x = random.random_range(min..=max);
        Scalar::from_float(ty, if ty.is_float() { x } else { x.round() })
    };
    let scalars: Vec<Scalar> = (0..elements).map(|_| draw()).collect();
    Array::from_scalars(ty, &[elements], &scalars).expect("the array is small")
}

/// An output that starts a page, as large allocations do.
pub struct Output {
    storage: Vec<u8>,
    ty: Type,
    elements: usize,
}

impl Output {
    const PAGE: usize = 4096;

    pub fn new(ty: Type, elements: usize) -> Output {
        Output { storage: vec![0; elements * ty.bytes() + Output::PAGE], ty, elements }
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        let start = self.storage.as_ptr().align_offset(Output::PAGE);
        &mut self.storage[start..][..self.elements * self.ty.bytes()]
    }

    pub fn view(&mut self) -> ViewMut<'_> {
        let (ty, elements) = (self.ty, self.elements);
        ViewMut::from_bytes(self.bytes(), ty, 0, &[elements], &[1]).expect("the bytes suffice")
    }

    /// Whether all elements have equal bits, are both NaN, or differ by less than `tolerance`.
    fn agrees(&mut self, other: &mut Output, tolerance: f64) -> bool {
        let agree = |(a, b): (Scalar, Scalar)| {
            a == b || (a.is_nan() && b.is_nan()) || (a.to_f64() - b.to_f64()).abs() < tolerance
        };
        self.view().view().iter().zip(other.view().view().iter()).all(agree)
    }
}
