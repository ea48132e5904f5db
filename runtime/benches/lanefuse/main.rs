//! Benchmarks through the Rust API. `cargo bench -p lanefuse -- NAME` runs those that match.

mod calls;
mod kernels;
mod threads;

use std::time::Duration;

use criterion::Criterion;
use lanefuse::{Target, ops};

const GELU_TANH: &str = "0.5*x*(1 + tanh(0.7978845608*(x + 0.044715*x**3)))";

fn samples(count: usize) -> Vec<f32> {
    let mut values = vec![0.0; count];
    ops::fill_normal(&mut values, count as u64, Target::Native).unwrap();
    values
}

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1))
        .configure_from_args();
    calls::compile_time(&mut criterion);
    calls::overhead(&mut criterion);
    kernels::beside_ndarray(&mut criterion);
    kernels::operators(&mut criterion);
    kernels::beside_rand(&mut criterion);
    threads::scaling(&mut criterion);
    criterion.final_summary();
}
