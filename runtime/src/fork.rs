//! Leaves a forked child able to compile and run.
//!
//! A child has only the thread that forked. A lock that another thread held, or a table that it
//! was filling on first use, would stay so for ever, and Cranelift has such tables too. So work of
//! that kind [postpones](postpone) any fork until it is done.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::thread;
use std::time::Duration;

/// How many threads postpone forks.
static BUSY: AtomicUsize = AtomicUsize::new(0);

/// How many threads are forking, or waiting to.
static FORKING: AtomicUsize = AtomicUsize::new(0);

static GENERATION: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// How many [`Postponement`]s this thread has.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    static IS_INHERITED: Cell<bool> = const { Cell::new(false) };
}

/// How many forks lie between the process that loaded the library and this one.
pub(crate) fn generation() -> usize {
    GENERATION.load(Relaxed)
}

/// Whether this thread began in a parent process, where any pool that it is in has stayed.
pub(crate) fn thread_is_inherited() -> bool {
    IS_INHERITED.get()
}

/// While one lives, `fork` on another thread waits.
pub(crate) struct Postponement(std::marker::PhantomData<*const ()>);

/// The work that follows must not wait for another thread that may fork or postpone.
pub(crate) fn postpone() -> Postponement {
    if DEPTH.replace(DEPTH.get() + 1) == 0 {
        BUSY.fetch_add(1, SeqCst);
        while FORKING.load(SeqCst) > 0 {
            BUSY.fetch_sub(1, SeqCst);
            wait_until(|| FORKING.load(SeqCst) == 0);
            BUSY.fetch_add(1, SeqCst);
        }
    }
    Postponement(std::marker::PhantomData)
}

impl Drop for Postponement {
    fn drop(&mut self) {
        if DEPTH.replace(DEPTH.get() - 1) == 1 {
            BUSY.fetch_sub(1, SeqCst);
        }
    }
}

/// Polls, since a lock's list of waiters would outlive them in the child.
fn wait_until(is_done: impl Fn() -> bool) {
    while !is_done() {
        thread::sleep(Duration::from_micros(50));
    }
}

/// Runs when the library is loaded: a fork matters even before the first call, since the
/// program may have started rayon's global pool by then. It stands beside the counters so that a
/// linker which takes them from a static library takes it too.
// SAFETY: the loader calls each entry of these sections as a C function, before `main`.
// `register` needs nothing of Rust's runtime.
#[cfg(unix)]
#[used]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
static REGISTER: extern "C" fn() = handlers::register;

#[cfg(unix)]
mod handlers {
    use super::*;

    pub extern "C" fn register() {
        // The last handler to register runs first. An allocator registers its own on first use,
        // and must not lock itself while we wait for a thread that allocates.
        drop(std::hint::black_box(Box::new(0u8)));
        // SAFETY: the handlers only use atomics and constant thread-locals, and sleep.
        unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
    }

    /// This thread's part of [`BUSY`], which is 1 if it forks from a signal handler, say.
    fn own_count() -> usize {
        DEPTH.get().min(1)
    }

    extern "C" fn before() {
        FORKING.fetch_add(1, SeqCst);
        wait_until(|| BUSY.load(SeqCst) <= own_count());
    }

    extern "C" fn in_parent() {
        FORKING.fetch_sub(1, SeqCst);
    }

    extern "C" fn in_child() {
        FORKING.store(0, SeqCst);
        BUSY.store(own_count(), SeqCst);
        GENERATION.fetch_add(1, Relaxed);
        IS_INHERITED.set(true);
    }
}
