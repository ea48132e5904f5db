//! Very long kernels, for which the compiler changes course.

use lanefuse::{Kernel, Stage, Target};
use lanefuse_tests::targets;
use ndarray::{Array2, ShapeBuilder};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

/// Steps of an unrolled iteration on `t`: within rows, along both axes, and over the whole array.
const STEPS: [&str; 3] = [
    "let t = 1.5 * t - mean(t, axis=-1);",
    "let t = t / sum(t, axis=-1); let t = t / sum(t, axis=0);",
    "let t = t * (2 - max(t) / 64) / 2;",
];

fn iteration(step: &str, times: usize) -> Kernel {
    Kernel::parse(&format!("let t = x; {} x = t + x;", step.repeat(times))).unwrap()
}

#[test]
fn an_unrolled_iteration_gives_code_in_proportion() {
    for step in STEPS {
        for x in ["f32[40,3]", "f32[40,100]"] {
            let [short, long] = [100, 400].map(|times| {
                let typed = iteration(step, times).specialize([("x", x)], Target::Avx2).unwrap();
                typed.emit(Stage::Loops).unwrap().lines().count()
            });
            assert!(long < 5 * short, "{step} on {x}: {short} lines, then {long}");
        }
    }
}

#[test]
fn an_unrolled_iteration_keeps_its_bits() {
    for step in STEPS {
        let kernel = iteration(step, 35);
        for shape in [(19, 3).set_f(false), (19, 70).set_f(false), (70, 19).set_f(true)] {
            let x = Array2::from_shape_fn(shape, |(i, j)| (1 + (7 * i + j * j) % 23) as f32);
            let [found, wanted] = [Target::Native, Target::Interp].map(|target| {
                let mut x = x.clone();
                kernel.call().target(target).inout("x", &mut x).run().unwrap();
                x
            });
            assert_eq!(found, wanted, "{step}");
        }
    }
}

/// The stores that cut an iteration short must not overtake a read of an updated array.
#[test]
fn long_scripts_of_updates_keep_their_order() {
    let statements = [
        "a = a - mean(b, axis=-1) / 3;",
        "a = (a + b) / 2 - max(a, axis=0) / 4;",
        "b = b / 2 + row * column - min(a) / 8;",
        "b = tanh(b) + std(a, axis=-1) / 4;",
        "row = row / 2 + mean(a * row, axis=0) / 9;",
        "column = column / 2 + mean(b, axis=-1) / 9;",
        "column = tanh(column + mean(row));",
        "a = a / 2 + all;",
        "all = all / 2 + tanh(mean(b * all));",
    ];
    for seed in 0..24 {
        let mut random = SmallRng::seed_from_u64(seed);
        let chosen = (0..150).map(|_| *statements.choose(&mut random).unwrap());
        let kernel = Kernel::parse(&chosen.chain(statements).collect::<String>()).unwrap();
        let [rows, columns] = [(); 2].map(|()| *[1, 3, 21, 70].choose(&mut random).unwrap());
        let shapes = [(rows, columns), (rows, columns), (1, columns), (rows, 1), (1, 1)];
        let arrays = shapes.map(|shape| {
            Array2::from_shape_simple_fn(shape.set_f(random.random()), || random.random::<f32>())
        });
        let [found, wanted] = [Target::Native, Target::Interp].map(|target| {
            let mut arrays = arrays.clone();
            let operands = ["a", "b", "row", "column", "all"].into_iter().zip(&mut arrays);
            let call = operands.fold(kernel.call(), |call, (name, array)| call.inout(name, array));
            call.target(target).run().unwrap();
            arrays
        });
        assert_eq!(found, wanted, "seed {seed}");
    }
}

#[test]
fn over_a_thousand_arrays_work_on_every_target() {
    let names: Vec<String> = (0..1100).map(|k| format!("a{k}")).collect();
    let arrays: Vec<Vec<f32>> =
        (0..1100).map(|k| (k..k + 23).map(|n| n as f32).collect()).collect();
    let kernel = Kernel::parse(&format!("sin({}) + u8(a0) // 3", names.join(" + "))).unwrap();
    let run = |target| -> Vec<f32> {
        let operands = names.iter().zip(&arrays);
        let call = operands.fold(kernel.call(), |call, (name, array)| call.input(name, array));
        call.target(target).run().unwrap().try_into().unwrap()
    };
    let wanted = run(Target::Interp);
    for &target in targets() {
        assert_eq!(run(target), wanted, "{target}");
    }
}
