//! What the library takes from its process. These need a process to themselves, so they are one
//! test, run in steps.

#![cfg(target_os = "linux")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::fs;

use lanefuse::{ErrorKind, Kernel, Target};

struct Counting;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// A figure from `/proc/self/status`.
fn status(field: &str) -> usize {
    let text = fs::read_to_string("/proc/self/status").unwrap();
    let line = text.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.split_whitespace().next().unwrap().parse().unwrap()
}

#[test]
fn footprint() {
    small_or_limited_calls_start_no_threads();
    a_prepared_call_does_not_allocate();
    nor_does_one_that_repeats_and_can_fail();
    a_reduced_generator_needs_no_array();
    dropped_kernels_leave_memory_flat();
    no_page_is_writable_and_executable();
    refused_executable_memory_names_the_way_out();
}

fn small_or_limited_calls_start_no_threads() {
    let before = status("Threads:");
    let kernel = Kernel::parse("exp(x)").unwrap();
    kernel.call().input("x", &[1f32; 4096]).run().unwrap();
    kernel.call().input("x", &vec![1f32; 1 << 21]).threads(1).run().unwrap();
    assert_eq!(status("Threads:"), before);
}

fn a_prepared_call_does_not_allocate() {
    let kernel = Kernel::parse("y = k * (x - mean(x));").unwrap();
    let (x, mut y) = ([3f32, 5.0], [0f32; 2]);
    let mut call =
        kernel.call().input("k", 0).input("x", &x).output("y", &mut y).prepare().unwrap();
    let before = ALLOCATIONS.get();
    for k in 0..10 {
        call.run((k, &x, &mut y)).unwrap();
    }
    assert_eq!((ALLOCATIONS.get(), y), (before, [-9.0, 9.0]));
}

fn nor_does_one_that_repeats_and_can_fail() {
    let kernel = Kernel::parse("for _ in 0..4 { x = x[next]; }").unwrap();
    let (next, mut x) = ([1, 2, 0], [7, 8, 9]);
    let mut call = kernel.call().input("next", &next).inout("x", &mut x).prepare().unwrap();
    let before = ALLOCATIONS.get();
    for _ in 0..10 {
        call.run((&next, &mut x)).unwrap();
    }
    assert_eq!((ALLOCATIONS.get(), x), (before, [8, 9, 7]));
}

fn a_reduced_generator_needs_no_array() {
    const POINTS: usize = 200_000_000;
    let before = status("VmHWM:");
    let kernel = Kernel::parse("mean(f32(uniform(s)**2 + uniform(s)**2 < 1))").unwrap();
    let inside: f32 =
        kernel.call().input("s", 7).shape(&[POINTS]).run().unwrap().try_into().unwrap();
    assert!((inside - std::f32::consts::FRAC_PI_4).abs() < 2e-4, "{inside}");
    assert!((status("VmHWM:") - before) * 1024 < POINTS / 10);
}

/// `LANEFUSE_KERNELS=200000` makes it a soak test.
fn dropped_kernels_leave_memory_flat() {
    let count = std::env::var("LANEFUSE_KERNELS").map_or(4000, |count| count.parse().unwrap());
    let churn = |addends: std::ops::Range<i32>| {
        for k in addends {
            let source = format!("x + {k}");
            let kernel = if k % 2 == 0 { Kernel::parse(&source) } else { Kernel::cached(&source) };
            let target = if k % 16 < 2 { Target::Portable } else { Target::Native };
            let sums = kernel.unwrap().call().input("x", &[1, 2]).target(target).run().unwrap();
            assert_eq!(Vec::<i32>::try_from(sums).unwrap(), [k + 1, k + 2]);
        }
        status("VmRSS:")
    };
    let (warm, after) = (churn(0..1000), churn(1000..1000 + count));
    assert!(after < warm + 1024, "{warm} KiB grew to {after} KiB");
}

fn no_page_is_writable_and_executable() {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    assert!(!maps.lines().any(|line| line.contains(" rwx")), "{maps}");
}

/// Last, since the process can never compile again.
fn refused_executable_memory_names_the_way_out() {
    let refuse = libc::c_ulong::from(libc::PR_MDWE_REFUSE_EXEC_GAIN);
    // SAFETY: the request takes no pointer, and only restricts this process's later mappings.
    if unsafe { libc::prctl(libc::PR_SET_MDWE, refuse, 0usize, 0usize, 0usize) } != 0 {
        eprintln!("skipped: this kernel cannot forbid executable memory");
        return;
    }
    let kernel = Kernel::parse("x + 1").unwrap();
    let error = kernel.call().input("x", &[1, 2]).run().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Target);
    assert!(error.message().contains("lanefuse build"), "{error}");
    kernel.call().input("x", &[1, 2]).target(Target::Interp).run().unwrap();
}
