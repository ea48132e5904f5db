//! The ready-made operators, on one thread and in cache.

use criterion::{Criterion, Throughput};
use lanefuse::Settings;
use lanefuse::ops::{self, ClampedAdd, Quantization, QuantizedAdd, RowStrides, Values};

use crate::samples;

const SHAPE: (usize, usize) = (16, 1024);
const COUNT: usize = SHAPE.0 * SHAPE.1;

pub fn speed(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("ops");
    group.throughput(Throughput::Elements(COUNT as u64));
    let on = Settings::default().threads(1);
    let rows = RowStrides::dense(SHAPE.1);
    let (x, other, mut y) = (samples(COUNT), samples(COUNT), samples(COUNT));
    let bytes = || -> Vec<u8> { x.iter().map(|x| x.to_bits() as u8).collect() };
    let (first, second, mut sums, mut levels) = (bytes(), bytes(), bytes(), vec![0i8; COUNT]);

    let scales = [0.75, 1.25, 0.97].map(|scale| Quantization { scale, zero_point: 127 });
    let mut add = QuantizedAdd::new(rows, scales, 0..=255, on).unwrap();
    group.bench_function("u8 add", |b| {
        b.iter(|| add.run(SHAPE.0, &first, &second, &mut sums).unwrap())
    });
    let mut add = ClampedAdd::new(rows, 0.0..=6.0, on).unwrap();
    group.bench_function("f32 add", |b| b.iter(|| add.run(SHAPE.0, &x, &other, &mut y).unwrap()));
    group.bench_function("quantize", |b| {
        b.iter(|| ops::quantize(&x, 35.0, &mut levels, on).unwrap())
    });
    group.bench_function("mean_std", |b| {
        b.iter(|| ops::mean_std(&x, Values::Absolute, on).unwrap())
    });
    group.bench_function("fill_uniform", |b| b.iter(|| ops::fill_uniform(&mut y, 7, on).unwrap()));
    group.bench_function("fill_normal", |b| b.iter(|| ops::fill_normal(&mut y, 7, on).unwrap()));
}
