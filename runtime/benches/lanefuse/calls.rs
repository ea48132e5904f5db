//! What it costs to compile, and to call on next to no data.

use std::hint::black_box;

use criterion::Criterion;
use lanefuse::{Kernel, Target, eval};

use crate::{GELU_TANH, samples};

/// From source text to callable code, and back to freed memory.
pub fn compile_time(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("compile");
    let softmax = "let e = exp(x - max(x, axis=-1)); out = e / sum(e, axis=-1);";
    let x = samples(1024);
    for target in [Target::Avx512, Target::Avx2, Target::Portable] {
        for (name, source) in [("scale", "2 * x"), ("gelu_tanh", GELU_TANH), ("softmax", softmax)] {
            let compile = || Kernel::parse(source)?.call().input("x", &x).target(target).prepare();
            if target.is_available() {
                group.bench_function(format!("{name}/{target}"), |b| b.iter(|| compile().unwrap()));
            }
        }
    }
}

pub fn overhead(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("call");
    let kernel = Kernel::parse("a * x + y").unwrap();
    let (x, y, mut out) = (samples(16), samples(16), samples(16));
    let named = |a: f32, x: &[f32], y: &[f32], out: &mut [f32]| {
        kernel.call().input("a", a).input("x", x).input("y", y).output("out", out).run().unwrap();
    };
    let call = kernel.call().input("a", 2.0).input("x", &x).input("y", &y);
    let mut prepared = call.output("out", &mut out).prepare().unwrap();

    group.bench_function("prepared", |b| {
        b.iter(|| drop(prepared.run((black_box(2f32), black_box(&x), &y, &mut out)).unwrap()));
    });
    let mut a = 0f32;
    group.bench_function("prepared, a new scalar each time", |b| {
        b.iter(|| {
            a = 1.0 - a;
            prepared.run((a, black_box(&x), &y, &mut out)).unwrap();
        });
    });
    group.bench_function("named", |b| b.iter(|| named(black_box(2.0), &x, &y, &mut out)));
    group.bench_function("eval into a new Vec", |b| {
        b.iter(|| Vec::<f32>::try_from(eval!("a * x + y", a = 2.0, x = &x, y = &y).unwrap()));
    });
    let (x, mut out) = (samples(1024), samples(1024));
    let mut lengths = (2..1024).cycle();
    group.bench_function("named, a new length each time", |b| {
        b.iter(|| lengths.next().map(|n| named(2.0, &x[..n], &x[..n], &mut out[..n])));
    });
}
