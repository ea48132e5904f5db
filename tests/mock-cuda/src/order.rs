//! What the driver would promise of the order between streams, as vector clocks.

use std::collections::BTreeMap;

use crate::Handle;

const LEGACY: Handle = 0;
const PER_THREAD: Handle = 2;

/// A stream: its handle, and its thread if it is a per-thread one.
type Stream = (Handle, usize);

/// A place in a stream's work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment(Stream, u64);

/// How much of each stream's work is sure to be done.
#[derive(Clone, Default)]
pub struct Clock(BTreeMap<Stream, u64>);

impl Clock {
    pub const fn new() -> Clock {
        Clock(BTreeMap::new())
    }

    pub fn follows(&self, Moment(stream, time): Moment) -> bool {
        self.0.get(&stream).is_some_and(|&reached| reached >= time)
    }

    fn join(&mut self, other: &Clock) {
        for (&stream, &time) in &other.0 {
            let reached = self.0.entry(stream).or_default();
            *reached = time.max(*reached);
        }
    }
}

pub struct Order {
    streams: BTreeMap<Stream, Clock>,
    events: BTreeMap<Handle, Clock>,
    /// What the host has waited for.
    host: Clock,
}

impl Order {
    pub const fn new() -> Order {
        Order { streams: BTreeMap::new(), events: BTreeMap::new(), host: Clock::new() }
    }

    /// Queues work on this thread's stream of that handle. Gives its place, and all that it follows.
    pub fn queue(&mut self, handle: Handle) -> (Moment, &mut Clock) {
        thread_local!(static THREAD: usize = crate::new_handle());
        let stream = (handle, if handle == PER_THREAD { THREAD.with(|&it| it) } else { 0 });
        let mut earlier = self.host.clone();
        // The legacy stream and the per-thread ones wait for each other. cudarc makes every other
        // stream non-blocking.
        for ((other, _), clock) in &self.streams {
            if matches!((handle, *other), (LEGACY, PER_THREAD) | (PER_THREAD, LEGACY)) {
                earlier.join(clock);
            }
        }
        let clock = self.streams.entry(stream).or_default();
        clock.join(&earlier);
        let time = clock.0.entry(stream).or_default();
        *time += 1;
        (Moment(stream, *time), clock)
    }

    pub fn record(&mut self, event: Handle, stream: Handle) {
        let clock = self.queue(stream).1.clone();
        self.events.insert(event, clock);
    }

    pub fn wait(&mut self, stream: Handle, event: Handle) {
        let recorded = self.events.get(&event).cloned().unwrap_or_default();
        self.queue(stream).1.join(&recorded);
    }

    pub fn forget(&mut self, event: Handle) {
        self.events.remove(&event);
    }

    pub fn finish_stream(&mut self, stream: Handle) {
        let clock = self.queue(stream).1.clone();
        self.host.join(&clock);
    }

    pub fn finish_event(&mut self, event: Handle) {
        self.events.get(&event).into_iter().for_each(|clock| self.host.join(clock));
    }

    pub fn finish_all(&mut self) {
        self.streams.values().for_each(|clock| self.host.join(clock));
    }
}
