//! Kernels with much local memory or many spills, on threads with small stacks.

use std::thread;

use lanefuse::{Array, Kernel, Scalar, Stage, Target, Type};
use lanefuse_tests::targets;

/// What a call may take, and a little for the thread itself.
const SMALL_STACK: usize = (32 + 8) << 10;

fn counting(ty: Type, shape: &[usize]) -> Array {
    let elements =
        (0..shape.iter().product()).map(|k: usize| Scalar::from((k % 23) as i64).cast(ty));
    Array::from_scalars(ty, shape, &Vec::from_iter(elements)).unwrap()
}

fn run(kernel: &Kernel, x: &Array, target: Target) -> Vec<u8> {
    let result: Array =
        kernel.call().input("x", x).target(target).run().unwrap().try_into().unwrap();
    result.as_bytes().to_vec()
}

/// Compiles and runs on a small thread, and in a pool of such.
fn check(source: &str, x: &Array, targets: &[Target]) {
    let kernel = Kernel::parse(source).unwrap();
    let wanted = run(&kernel, x, Target::Interp);
    let pool =
        rayon::ThreadPoolBuilder::new().num_threads(2).stack_size(SMALL_STACK).build().unwrap();
    for &target in targets.iter().filter(|target| Target::CPU.contains(target)) {
        let check = || assert!(run(&kernel, x, target) == wanted, "{target}: {source:.80}");
        thread::scope(|scope| {
            thread::Builder::new().stack_size(SMALL_STACK).spawn_scoped(scope, check).unwrap();
        });
        pool.install(check);
    }
}

fn sums(terms: usize) -> String {
    (1..=terms).map(|k| format!("let t = t + sum(x*{k}, axis=[0, 2]);")).collect::<String>()
}

#[test]
fn large_local_memory_is_not_on_the_stack() {
    for source in ["sum(x, axis=0)", "std(x, axis=0) + argmax(x, axis=0)"] {
        check(source, &counting(Type::F64, &[300, 1100]), targets());
    }
    check(
        "var(x, axis=[0, 2]) + prod(x, axis=[0, 2])",
        &counting(Type::F64, &[40, 2, 7]),
        targets(),
    );
}

#[test]
fn many_spills_are_not_on_the_callers_stack() {
    // Every term is used on the way up and again on the way down.
    const TERMS: usize = 1200;
    let lets: String = (1..=TERMS).map(|k| format!("let t{k} = t{} + x;", k - 1)).collect();
    let total: Vec<String> = (0..=TERMS).rev().map(|k| format!("t{k}")).collect();
    let source = format!("let t0 = x; {lets} out = {};", total.join(" ^ "));
    // The longer is worth several threads.
    for length in [100, 30_000] {
        check(&source, &counting(Type::U32, &[length]), &[targets()[0]]);
    }
}

fn many_sums(terms: usize) {
    let start = "let t = var(x, axis=[0, 2]) + argmax(x, axis=[0, 2]);";
    let source = format!("{start} {} out = t;", sums(terms));
    check(&source, &counting(Type::F64, &[40, 2, 7]), &targets()[..1]);
}

#[test]
fn a_thousand_sums() {
    many_sums(1000);
}

#[test]
#[ignore = "it takes 20 s and several GiB"]
fn so_many_sums_that_offsets_could_pass_32_bits() {
    many_sums(39_500);
}

#[test]
fn passes_share_their_local_memory() {
    let addresses = |passes: usize| {
        let step = "let t = t - mean(t + uniform(1), axis=1);";
        let kernel =
            Kernel::parse(&format!("let t = x; {} out = t;", step.repeat(passes))).unwrap();
        let typed = kernel.specialize([("x", "f32[100,2000]")], Target::Avx2).unwrap();
        let text = typed.emit(Stage::Loops).unwrap();
        text.lines().filter(|line| line.contains("local")).count()
    };
    assert!(addresses(1) > 0);
    assert_eq!(addresses(8), addresses(1));
}
