//! Loops stop when they should, and cost no more code or copies for more rounds.

use lanefuse::{Kernel, Stage, Target};
use lanefuse_tests::interpreter_and_targets;
use ndarray::Array2;

/// The count is too great to reach. A spare lane that holds 0 would never stop, so a loop that
/// waited for it would hang.
#[test]
fn each_element_stops_on_its_own() {
    let source = "let mut (v, steps) = (x, 0);
        for _ in 0..1 << 62 while v != 1 { v = where(v % 2 == 0, v // 2, 3 * v + 1); steps += 1; }
        steps * 10 + v";
    let steps = [0, 1, 7, 2, 5, 8, 16, 3, 19, 6, 14, 9, 9, 17, 17, 4, 12, 20, 20];
    let wanted = steps.map(|steps: i64| steps * 10 + 1);
    let (kernel, x) = (Kernel::parse(source).unwrap(), Vec::from_iter(1..=19i32));
    for (target, length) in interpreter_and_targets().flat_map(|x| [(x, 19), (x, 3), (x, 0)]) {
        let found = kernel.call().target(target).input("x", &x[..length]).run();
        assert_eq!(found.and_then(Vec::<i64>::try_from).unwrap(), wanted[..length], "{target}");
    }
}

/// The same where the lanes run down columns, or the loop feeds a reduction or a running sum.
#[test]
fn spare_lanes_keep_no_loop_alive() {
    let halve = "let mut v = x; for _ in 0..1 << 62 while v != 1 { v = v // 2; }";
    let x = Array2::from_shape_fn((19, 5), |(i, j)| (1 + i * j) as i32);
    for result in ["sum(v)", "sum(sum(v, axis=0))", "sum(sum(v, axis=1))", "max(cumsum(v))"] {
        let kernel = Kernel::parse(&format!("{halve} {result}")).unwrap();
        for (target, x) in interpreter_and_targets().flat_map(|it| [(it, x.view()), (it, x.t())]) {
            let found = kernel.call().target(target).input("x", x).run();
            assert_eq!(found.and_then(i64::try_from), Ok(95), "{result} on {target}");
        }
    }
}

#[test]
fn a_stopped_element_cannot_fault() {
    let source = "let mut (k, s) = (i, 0); for _ in 0..9 while k < 3 { s += t[k]; k += 1; } s";
    let kernel = Kernel::parse(source).unwrap();
    for target in interpreter_and_targets() {
        let run = |i: &[i32]| {
            let sums = kernel.call().target(target).input("t", &[1, 20, 300]).input("i", i).run();
            sums.and_then(Vec::<i32>::try_from).map_err(|error| error.message().to_owned())
        };
        assert_eq!(run(&[0, 2, 3, 1000, -1]), Ok(vec![321, 300, 0, 0, 621]), "{target}");
        assert!(run(&[0, -4]).unwrap_err().contains("index -4 "), "{target}");
    }
}

const BODIES: [&str; 4] = [
    "{ x = x * x + 0.1; }",
    "while x < 9 { x = exp(x); }",
    "{ x[1:-1] += 0.1 * (x[2:] - 2 * x[1:-1] + x[:-2]); }",
    "while max(x) > 1 { x = roll(x, 1) / sum(x); }",
];

#[test]
fn a_million_rounds_take_the_code_of_two() {
    for body in BODIES {
        let lines = |count: usize| {
            let kernel = Kernel::parse(&format!("for _ in 0..{count} {body}")).unwrap();
            let call = kernel.call().target(Target::Avx2).describe("x", "f32[1000]").unwrap();
            let typed = call.specialize().unwrap();
            [Stage::Loops, Stage::Asm].map(|stage| typed.emit(stage).unwrap().lines().count())
        };
        assert_eq!(lines(1_000_000), lines(2), "{body}");
    }
}

#[test]
fn a_new_count_does_not_recompile() {
    for body in BODIES {
        let kernel = Kernel::parse(&format!("for _ in first..n {body}")).unwrap();
        for (first, n) in [(0, 5), (0, 2), (0, 1), (0, 0), (3, -4), (-7, 1000)] {
            let call = kernel.call().input("first", first).input("n", n);
            call.inout("x", &mut [0.5f32; 100]).run().unwrap();
        }
        assert_eq!(kernel.cache_statistics().compilations, 1, "{body}");
    }
}

/// How many stores of the stages that a script repeats put back a value just as it was loaded.
fn copies_in_a_round(source: &str) -> usize {
    let kernel = Kernel::parse(source).unwrap();
    let call = kernel.call().target(Target::Avx2).describe("u", "f32[1000,1000]").unwrap();
    let plan = call.specialize().unwrap().emit(Stage::Plan).unwrap();
    let repeated = Vec::from_iter(plan.lines().filter_map(|x| x.strip_prefix("  run stage ")));
    assert!(!repeated.is_empty(), "{plan}");
    let stages = plan.split("\nstage ").filter_map(|stage| stage.split_once('\n'));
    let stages = stages.filter(|(number, _)| repeated.contains(number));
    let is_copy = |nest: &str, line: &str| {
        let Some((to, value)) = line.trim().split_once(" <- ") else { return false };
        // A strip stays in the cache.
        !to.starts_with("strip")
            && ["temporary", "scratch", "u["]
                .iter()
                .any(|x| nest.contains(&format!("{value} = {x}")))
    };
    let nests = stages.flat_map(|(_, stage)| stage.split("\n\n"));
    nests.map(|nest| nest.lines().filter(|line| is_copy(nest, line)).count()).sum()
}

#[test]
fn no_array_is_copied_between_rounds() {
    for source in [
        "for _ in 0..9 { u[1:-1, 1:-1] += u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:]; }",
        "for _ in 0..9 { u = u + u.T; }",
        "for _ in 0..9 { u = u[::-1] / sum(u); }",
        "let mut old = u; for _ in 0..9 { (u, old) = (2 * u - old + u[::-1], u); }",
        "for k in 0..9 while max(u) > 1 { u[:, :1] *= 2; }",
    ] {
        assert_eq!(copies_in_a_round(source), 0, "{source}");
    }
    assert_eq!(copies_in_a_round("for _ in 0..9 { u = u.T; }"), 1);
}
