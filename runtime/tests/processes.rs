//! Busy pools, pools that cannot start, and forks. Each test takes a process of its own.

#![cfg(target_os = "linux")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Barrier};
use std::{env, mem, panic, thread};

use lanefuse::{Kernel, Target};
use rayon::ThreadPoolBuilder;

struct Counting;

static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);

// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE_BYTES.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// A stack of this size cannot be mapped.
const VAST: usize = 1 << 60;

/// Runs the test `name` again in a new process with these variables, where it runs `test`.
fn alone(name: &str, variables: &[(&str, &str)], test: impl FnOnce()) {
    if env::var_os("LANEFUSE_TEST_ALONE").is_some() {
        return test();
    }
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([name, "--exact", "--nocapture", "--test-threads=1"]);
    command.envs([("LANEFUSE_TEST_ALONE", "1"), ("RAYON_NUM_THREADS", "3")]);
    let output = command.envs(variables.iter().copied()).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && report.contains("1 passed"), "{report}");
}

/// Runs `test` in a forked child, which is ended if it hangs.
fn in_child(test: impl FnOnce()) {
    let mut status = 0;
    // SAFETY: the child runs only the test, and leaves without returning to the harness.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(120);
            libc::_exit(panic::catch_unwind(panic::AssertUnwindSafe(test)).is_err().into());
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
    }
    assert_eq!(status, 0, "the child failed or hung");
}

/// A call that is large enough to share.
fn count(target: Target, points: usize) {
    let call = lanefuse::kernel!("sum(exp(f32(index())) > 0)").unwrap().call().shape(&[points]);
    let total: i64 = call.target(target).run().unwrap().try_into().unwrap();
    assert_eq!(total, points as i64);
}

/// Makes calls until other threads have done some of the work.
fn get_help() {
    let nanoseconds = |clock| {
        // SAFETY: zeros are a valid time, and the call writes only that.
        let time = unsafe {
            let mut time: libc::timespec = mem::zeroed();
            assert_eq!(libc::clock_gettime(clock, &mut time), 0);
            time
        };
        time.tv_sec * 1_000_000_000 + time.tv_nsec
    };
    let others =
        || nanoseconds(libc::CLOCK_PROCESS_CPUTIME_ID) - nanoseconds(libc::CLOCK_THREAD_CPUTIME_ID);
    let before = others();
    let is_helped = |_| {
        count(Target::Native, 1 << 23);
        others() - before > 20_000_000
    };
    assert!((0..2000).any(is_helped));
}

#[test]
fn a_busy_pool_holds_a_bounded_number_of_jobs() {
    alone("a_busy_pool_holds_a_bounded_number_of_jobs", &[], || {
        let barrier = Arc::new(Barrier::new(rayon::current_num_threads() + 1));
        let blocker = Arc::clone(&barrier);
        rayon::spawn_broadcast(move |_| (0..2).for_each(|_| _ = blocker.wait()));
        barrier.wait();
        let live_after = |calls| {
            (0..calls).for_each(|_| count(Target::Native, 1 << 19));
            LIVE_BYTES.load(Relaxed)
        };
        let (one, many) = (live_after(1), live_after(300));
        assert!(many > one, "the calls are too small to ask for help");
        assert_eq!(live_after(300), many);

        // Once it is free, it is asked again.
        barrier.wait();
        get_help();
    });
}

#[test]
fn where_no_thread_can_start_the_caller_works_alone() {
    let variables = [("RUST_MIN_STACK", &*VAST.to_string())];
    alone("where_no_thread_can_start_the_caller_works_alone", &variables, || {
        assert!(thread::Builder::new().spawn(|| ()).is_err());
        panic::set_hook(Box::new(|_| std::process::abort()));
        in_child(|| count(Target::Native, 1 << 22));
        count(Target::Native, 1 << 22);
        count(Target::Tile, 1 << 16);
    });
}

#[test]
fn a_global_pool_that_the_program_failed_to_start_is_done_without() {
    alone("a_global_pool_that_the_program_failed_to_start_is_done_without", &[], || {
        ThreadPoolBuilder::new().stack_size(VAST).build_global().unwrap_err();
        count(Target::Native, 1 << 22);
    });
}

#[test]
fn a_child_uses_threads() {
    alone("a_child_uses_threads", &[], || {
        // The program starts the global pool, and forks before its first call.
        rayon::broadcast(|_| ());
        in_child(get_help);
        count(Target::Native, 1 << 22);
        in_child(|| {
            get_help();
            count(Target::Tile, 1 << 16);
            in_child(get_help);
        });
        let pool = ThreadPoolBuilder::new().num_threads(2).build().unwrap();
        pool.broadcast(|_| ());
        pool.install(|| in_child(get_help));
    });
}

#[test]
fn a_child_compiles_whatever_other_threads_were_doing() {
    alone("a_child_compiles_whatever_other_threads_were_doing", &[], || {
        let add = |k: i32, target| {
            let kernel = Kernel::cached(&format!("x + {k}")).unwrap();
            let sums = kernel.call().input("x", &[1]).target(target).run().unwrap();
            assert_eq!(Vec::<i32>::try_from(sums).unwrap(), [k + 1]);
        };
        let (is_done, started) = (AtomicBool::new(false), Barrier::new(3));
        let repeat = |work: &dyn Fn(i32)| {
            started.wait();
            (0..).take_while(|_| !is_done.load(Relaxed)).for_each(work);
        };
        // To hash a long text holds the cache's lock nearly all the time.
        let long = format!("1 # {}", "-".repeat(1 << 16));
        thread::scope(|scope| {
            scope.spawn(|| repeat(&|k| add(k, Target::Portable)));
            scope.spawn(|| repeat(&|_| drop(Kernel::cached(&long).unwrap())));
            started.wait();
            let fork = || (1..100).for_each(|k| in_child(|| add(-k, Target::Portable)));
            let outcome = panic::catch_unwind(fork);
            is_done.store(true, Relaxed);
            outcome.unwrap();
        });
    });
}
