//! Where a call's helpers come from: the rayon pool that the caller is in, or else the process's.

use std::cell::Cell;
use std::error::Error;
use std::panic;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use rayon_core::{ThreadPool, ThreadPoolBuilder};

use crate::fork;

/// A job stays queued for as long as its pool is busy, even once its call has returned. This many
/// for each thread cover the calls that are made while a pool wakes, and bound that memory.
const MOST_QUEUED_PER_THREAD: usize = 64;

#[derive(Clone, Copy)]
pub(crate) enum Pool {
    /// The one that this thread works for.
    Own,
    Shared(&'static Shared),
}

/// The pool for threads that are in none.
pub(crate) struct Shared {
    /// That of the process that it belongs to.
    generation: usize,
    /// What stands in for the global pool after a fork, which leaves that without threads.
    substitute: Option<ThreadPool>,
    /// 1 if the pool could not start.
    threads: usize,
    /// How many of our jobs have yet to start.
    queued: AtomicUsize,
}

impl Pool {
    /// This thread's pool, which is started if need be.
    pub fn current() -> Pool {
        match rayon_core::current_thread_index() {
            Some(_) if !fork::thread_is_inherited() => Pool::Own,
            _ => Pool::Shared(Shared::get()),
        }
    }

    pub fn threads(self) -> usize {
        match self {
            Pool::Own => rayon_core::current_num_threads(),
            Pool::Shared(shared) => shared.threads,
        }
    }

    /// Whether so many jobs are waiting that more would be of no use yet.
    pub fn is_backlogged(self) -> bool {
        match self {
            // Jobs that wait in this worker's queue mean that no other worker is idle.
            Pool::Own => rayon_core::current_thread_has_pending_tasks() == Some(true),
            Pool::Shared(Shared { queued, threads, .. }) => {
                queued.load(Ordering::Relaxed) >= MOST_QUEUED_PER_THREAD * threads
            }
        }
    }

    /// Queues a job. The pool must have several threads.
    pub fn spawn(self, job: impl FnOnce() + Send + 'static) {
        let Pool::Shared(shared) = self else { return rayon_core::spawn(job) };
        shared.queued.fetch_add(1, Ordering::Relaxed);
        let job = move || {
            shared.queued.fetch_sub(1, Ordering::Relaxed);
            job();
        };
        match &shared.substitute {
            Some(pool) => pool.spawn(job),
            None => rayon_core::spawn(job),
        }
    }
}

impl Shared {
    fn get() -> &'static Shared {
        static LATEST: Mutex<Option<&Shared>> = Mutex::new(None);
        thread_local!(static KNOWN: Cell<Option<&'static Shared>> = const { Cell::new(None) });

        let is_ours = |shared: &&Shared| shared.generation == fork::generation();
        KNOWN.get().filter(is_ours).unwrap_or_else(|| {
            let _postponed = fork::postpone();
            let mut latest = LATEST.lock().unwrap_or_else(PoisonError::into_inner);
            let start = || &*Box::leak(Box::new(Shared::start(*latest)));
            let shared = latest.filter(is_ours).unwrap_or_else(start);
            *latest = Some(shared);
            KNOWN.set(Some(shared));
            shared
        })
    }

    fn start(parents: Option<&Shared>) -> Shared {
        let generation = fork::generation();
        let (substitute, threads) = if generation == 0 {
            (None, start_global_pool())
        } else {
            // 0 asks for rayon's default.
            let threads = parents.map_or(0, |parents| parents.threads);
            let builder = (threads != 1).then(|| ThreadPoolBuilder::new().num_threads(threads));
            let pool = builder.and_then(|builder| builder.build().ok());
            let threads = pool.as_ref().map(ThreadPool::current_num_threads);
            (pool, threads)
        };
        Shared { generation, substitute, threads: threads.unwrap_or(1), queued: 0.into() }
    }
}

/// How many threads rayon's global pool has, if it can start.
fn start_global_pool() -> Option<usize> {
    match ThreadPoolBuilder::new().build_global() {
        // Only the system's refusal has a source.
        Err(error) if error.source().is_some() => None,
        // If the program itself has tried and failed, rayon tells that only by a panic.
        _ => panic::catch_unwind(rayon_core::current_num_threads).ok(),
    }
}
