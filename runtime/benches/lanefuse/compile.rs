//! What it costs to compile.

use criterion::Criterion;
use lanefuse::{Kernel, Target};

use crate::samples;

const GELU_TANH: &str = "0.5*x*(1 + tanh(0.7978845608*(x + 0.044715*x**3)))";

/// From source text to callable code, and back to freed memory.
pub fn time(criterion: &mut Criterion) {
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
