//! The caller's floating-point mode changes no bit, and is as it was after the call.

#![cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]

use std::arch::asm;
use std::hint::black_box;

use lanefuse::half::bf16;
use lanefuse::{Argument, Kernel, Outputs, Target};
use lanefuse_tests::interpreter_and_targets;

/// The default; then flush to zero, denormals are zero, each other rounding, and every trap.
#[cfg(target_arch = "x86_64")]
const MODES: &[u64] = &[0x1f80, 0x9f80, 0x1fc0, 0x3f80, 0x5f80, 0x7f80, 0];

/// The default; then flush to zero, each other rounding, and every trap.
#[cfg(target_arch = "aarch64")]
const MODES: &[u64] = &[0, 1 << 24, 1 << 22, 2 << 22, 3 << 22, 0x9f00];

/// Sets the mode, and gives the old one.
fn swap_mode(new: u64) -> u64 {
    let mut old = 0u64;
    // SAFETY: this touches only the two words and the register. Every mode here is valid, and the
    // tests do no arithmetic of their own in them.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut old, in(reg) &raw const new);
        #[cfg(target_arch = "aarch64")]
        asm!("mrs {}, fpcr", "msr fpcr, {}", inout(reg) old, in(reg) new);
    }
    if cfg!(target_arch = "x86_64") { old & !0x3f } else { old }
}

fn in_mode(mode: u64, run: impl FnOnce() -> Outputs) -> Vec<Vec<u8>> {
    swap_mode(mode);
    // A CPU may have no traps to turn on.
    let before = swap_mode(mode);
    let outputs = black_box(black_box(run)());
    assert_eq!(swap_mode(MODES[0]), before);
    outputs.into_iter().map(|(_, array)| array.as_bytes().to_vec()).collect()
}

/// Subnormal operands and results, inexact results, and each exception.
const SOURCE: &str = "y = x * k; z = exp(x) / x + sqrt(x); total = sum(x * x);";

fn samples(count: usize) -> Vec<f32> {
    [1e-40, 0.1, -0.7, 0.0, 3e-20, -100.0, 1e10].into_iter().cycle().take(count).collect()
}

#[test]
fn on_the_calling_thread() {
    let x = samples(70);
    // A number is widened, and then rounded to the kernel's type.
    let numbers: [fn() -> Argument<'static>; 4] = [
        || black_box(0.1f64).into(),
        || black_box(1e-40f64).into(),
        || black_box(1e-41f32).into(),
        || black_box(bf16::from_bits(1)).into(),
    ];
    for target in interpreter_and_targets() {
        let results = |mode| {
            let kernel = Kernel::parse(SOURCE).unwrap();
            let call = |x, k| kernel.call().target(target).input("x", x).input("k", k);
            let mut prepared = call(&x[..], Argument::from(1.0)).prepare().unwrap();
            let mut results = Vec::new();
            // A new length refits the call.
            for (number, length) in numbers.iter().flat_map(|it| [(it, 70), (it, 35), (it, 70)]) {
                results.push(in_mode(mode, || call(&x[..length], number()).run().unwrap()));
                results.push(in_mode(mode, || prepared.run((&x[..length], number())).unwrap()));
            }
            results
        };
        let expected = results(MODES[0]);
        for &mode in &MODES[1..] {
            assert!(results(mode) == expected, "{target} in mode {mode:#x}");
        }
    }
}

#[test]
fn on_the_threads_of_a_pool() {
    let kernel = Kernel::parse(SOURCE).unwrap();
    for (target, count) in [(Target::Native, 1 << 20), (Target::Tile, 1 << 15)] {
        let x = samples(count);
        let run = || kernel.call().target(target).input("x", &x).input("k", 0.1).run().unwrap();
        let expected = in_mode(MODES[0], run);
        for &mode in &MODES[1..] {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
            pool.broadcast(|_| swap_mode(mode));
            let before = pool.broadcast(|_| swap_mode(mode));
            let outputs = pool.install(run);
            assert_eq!(pool.broadcast(|_| swap_mode(MODES[0])), before);
            assert!(in_mode(MODES[0], || outputs) == expected, "{target} in mode {mode:#x}");
        }
    }
}
