//! Times contenders in turns, so that a busy machine slows them alike.

use std::hint::black_box;
use std::time::{Duration, Instant};

const BATCH: Duration = Duration::from_micros(500);

/// A race stops after this long, once it has had the fewest rounds.
const BUDGET: Duration = Duration::from_millis(500);
const FEWEST_ROUNDS: usize = 5;

/// Makes so many calls on `S`, which all contenders share, since its place in the cache matters.
pub type Contender<'a, S> = Box<dyn FnMut(&mut S, u32) + 'a>;

pub fn repeating<'a, S, R>(mut call: impl FnMut(&mut S) -> R + 'a) -> Contender<'a, S> {
    Box::new(move |state, calls| {
        for _ in 0..calls {
            black_box(call(black_box(state)));
        }
    })
}

/// The median nanoseconds of each contender's call.
pub fn race<S, const N: usize>(state: &mut S, mut contenders: [Contender<'_, S>; N]) -> [f64; N] {
    let mut time = |contender: &mut Contender<'_, S>, calls| {
        let start = Instant::now();
        contender(state, calls);
        start.elapsed().as_secs_f64() / f64::from(calls)
    };
    // The first call compiles, and the second may still touch new pages.
    let batches = contenders.each_mut().map(|contender| {
        let [.., call] = [(); 3].map(|()| time(contender, 1));
        (BATCH.as_secs_f64() / call).ceil() as u32
    });
    let (mut samples, start) = ([const { Vec::new() }; N], Instant::now());
    while samples[0].len() < FEWEST_ROUNDS || start.elapsed() < BUDGET {
        for ((contender, calls), samples) in contenders.iter_mut().zip(batches).zip(&mut samples) {
            // The one before may have emptied the cache, or shrunk the heap.
            time(contender, 1);
            samples.push(time(contender, calls));
        }
    }
    samples.map(|mut samples| {
        samples.sort_by(f64::total_cmp);
        samples[samples.len() / 2] * 1e9
    })
}
