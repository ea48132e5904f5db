//! Views cost code in proportion to the script, and compile once for all bounds.

use lanefuse::{Kernel, Stage, Target};
use ndarray::{Array2, ShapeBuilder};

/// Steps on `t`, each of which reads the last at several places.
const STENCILS: [&str; 7] = [
    "let t = (t[2:] + t[1:-1] + t[:-2]) / 3;",
    "let t = (t[2:, 1:-1] + t[:-2, 1:-1] + t[1:-1, 2:] + t[1:-1, :-2]) / 4;",
    "let t = (roll(t, 1, axis=0) + roll(t, -1, axis=1)) / 2;",
    "let p = pad(t, 1, mode=\"edge\"); let t = (p[2:, 1:-1] + p[1:-1, :-2]) / 2;",
    "let t = mean(windows(t, 3), axis=-1, keepdims=false);",
    "let t = t[k:] - t[:-k];",
    "t[1:-1] += 0.1 * (t[2:] - 2 * t[1:-1] + t[:-2]);",
];

fn repeated(step: &str, times: usize) -> Kernel {
    Kernel::parse(&format!("let mut t = x; {} y = t;", step.repeat(times))).unwrap()
}

/// Asserts that the last third of the steps adds little more text than the second, at each stage.
/// Any quadratic growth would add two thirds more. The first third has the cheap ends.
fn assert_linear(step: &str, times: usize, shape: [usize; 2]) {
    let x = format!("f32[{},{}]", shape[0], shape[1]);
    let lengths = [times / 3, 2 * times / 3, times].map(|times| {
        let kernel = repeated(step, times);
        let call = kernel.call().target(Target::Avx2).describe("x", &x).unwrap();
        let call = if kernel.inputs().contains(&"k") { call.input("k", 1) } else { call };
        let typed = call.specialize().unwrap();
        // Bytes count the formulas of extents too, which lines would miss.
        [Stage::Plan, Stage::Loops].map(|stage| typed.emit(stage).unwrap().len())
    });
    let added = |third: usize, stage: usize| lengths[third][stage] - lengths[third - 1][stage];
    let is_linear = (0..2).all(|stage| 4 * added(2, stage) < 5 * added(1, stage));
    assert!(is_linear, "{step} on {x}: plan and loops of {lengths:?} bytes");
}

#[test]
fn a_hundred_stacked_stencils_give_code_in_proportion() {
    STENCILS.iter().for_each(|step| assert_linear(step, 144, [300, 300]));
}

#[test]
fn unrolled_reductions_that_feed_one_another_give_code_in_proportion() {
    assert_linear("let t = sin(t) - mean(t, axis=1);", 120, [1000, 16]);
}

#[test]
fn a_hundred_stacked_stencils_keep_their_bits() {
    for (step, is_fortran) in STENCILS.iter().zip([false, true].into_iter().cycle()) {
        let kernel = repeated(step, 100);
        let x = Array2::from_shape_fn((203, 202).set_f(is_fortran), |(i, j)| (i * j % 23) as f32);
        let [found, wanted] = [Target::Native, Target::Interp].map(|target| {
            let call = kernel.call().target(target).input("x", &x);
            let call = if kernel.inputs().contains(&"k") { call.input("k", 1) } else { call };
            Vec::from_iter(call.run().unwrap().into_array().unwrap().iter())
        });
        assert!(found == wanted, "{step}");
    }
}

#[test]
fn a_new_bound_shift_or_width_does_not_recompile() {
    let x = Array2::from_shape_fn((24, 40), |(i, j)| (i * j) as f32);
    let (signed, natural) = ([2, 0, 1, -1, 7, -5, 23, -24], [2, 1, 3, 4, 6, 8, 12, 24]);
    let mut faults = Vec::new();
    for (source, values) in [
        ("x[k]", signed),
        ("x[k:]", signed),
        ("x[:, :k]", signed),
        ("x[k::-2, -k:]", signed),
        ("sum(x[:, k:], axis=1)", signed),
        ("roll(x, k)", signed),
        ("roll(x, [k, 3 * k], axis=[0, 1])", signed),
        ("let mut t = x; t[:, k:] = 0; t[k] += 1; y = t;", signed),
        ("concatenate([x[k:], x[:k]])", signed),
        ("x[k:] - x[:-k]", natural),
        ("pad(x, k)", natural),
        ("pad(x, [k - 1, 2 * k], mode=\"edge\")", natural),
        ("pad(x, [k - 1, 2 * k], mode=\"reflect\")", natural),
        ("mean(windows(x, k), axis=-1)", natural),
        ("reshape(x, [k, -1])", natural),
        ("max(reshape(x, [-1, k]), axis=1)", natural),
        ("repeat(x, k, axis=1)", natural),
        ("tile(x, [k, 1])", natural),
        ("broadcast_to(x[0], [k, 40])", natural),
    ] {
        let kernel = Kernel::parse(source).unwrap();
        for k in values {
            kernel.call().input("x", &x).input("k", k).run().unwrap();
        }
        let compilations = kernel.cache_statistics().compilations;
        faults.extend((compilations != 1).then_some((source, compilations)));
    }
    assert_eq!(faults, []);
}
