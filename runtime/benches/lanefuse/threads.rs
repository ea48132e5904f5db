//! One thread beside the default, from sizes that threads would slow down to those that they halve.

use criterion::{Criterion, Throughput};
use lanefuse::Kernel;

use crate::samples;

pub fn scaling(criterion: &mut Criterion) {
    let sources =
        [("memory", "2 * x"), ("compute", "sin(x) * tanh(x) + exp(x)"), ("reduction", "var(x)")];
    for (name, source) in sources {
        let mut group = criterion.benchmark_group(format!("threads/{name}"));
        let kernel = Kernel::parse(source).unwrap();
        for count in (12..=24).step_by(2).map(|power| 1 << power) {
            group.throughput(Throughput::Elements(count as u64));
            let x = samples(count);
            let mut out = kernel.call().input("x", &x).run().unwrap().into_array().unwrap();
            for (label, threads) in [("one", 1), ("default", 0)] {
                let call = || kernel.call().input("x", &x).threads(threads);
                group.bench_function(format!("{count}/{label}"), |b| {
                    b.iter(|| call().output("out", &mut out).run().unwrap());
                });
            }
        }
    }
}
