//! Kernels on one thread and in cache, beside the Rust that users would otherwise write.

use criterion::{Criterion, Throughput};
use lanefuse::ops::{self, ClampedAdd, Quantization, QuantizedAdd, RowStrides, Values};
use lanefuse::{Kernel, Settings};
use ndarray::{Array2, Axis, Zip};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use crate::{GELU_TANH, samples};

const SHAPE: (usize, usize) = (16, 1024);
const COUNT: usize = SHAPE.0 * SHAPE.1;

pub fn beside_ndarray(criterion: &mut Criterion) {
    type Matrix = Array2<f32>;
    let x = Matrix::from_shape_vec(SHAPE, samples(COUNT)).unwrap();
    let mut out = x.clone();
    let mut compare =
        |name, source, operators: fn(&Matrix) -> Matrix, zip: fn(&Matrix, &mut Matrix)| {
            let mut group = criterion.benchmark_group(name);
            group.throughput(Throughput::Elements(COUNT as u64));
            let kernel = Kernel::parse(source).unwrap();
            group.bench_function("lanefuse", |b| {
                b.iter(|| {
                    kernel.call().input("x", &x).output("out", &mut out).threads(1).run().unwrap()
                });
            });
            group.bench_function("ndarray operators", |b| b.iter(|| operators(&x)));
            group.bench_function("ndarray Zip", |b| b.iter(|| zip(&x, &mut out)));
        };
    compare(
        "polynomial",
        "((0.25*x + 0.75)*x - 1.5)*x - 2",
        |x| ((0.25 * x + 0.75) * x - 1.5) * x - 2.0,
        |x, out| {
            Zip::from(x).and(out).for_each(|x, y| *y = ((0.25 * x + 0.75) * x - 1.5) * x - 2.0)
        },
    );
    compare(
        "gelu_tanh",
        GELU_TANH,
        |x| 0.5 * x * (1.0 + (0.797_884_6 * (x + 0.044715 * x.powi(3))).mapv_into(f32::tanh)),
        |x, out| {
            Zip::from(x).and(out).for_each(|x, y| {
                *y = 0.5 * x * (1.0 + (0.797_884_6 * (x + 0.044715 * x.powi(3))).tanh());
            });
        },
    );
    compare(
        "softmax",
        "let e = exp(x - max(x, axis=-1)); out = e / sum(e, axis=-1);",
        |x| {
            let top = x.fold_axis(Axis(1), f32::MIN, |top, x| top.max(*x));
            let e = (x - top.insert_axis(Axis(1))).exp();
            &e / e.sum_axis(Axis(1)).insert_axis(Axis(1))
        },
        |x, out| {
            Zip::from(x.rows()).and(out.rows_mut()).for_each(|x, mut e| {
                let top = x.fold(f32::MIN, |top, x| top.max(*x));
                Zip::from(x).and(&mut e).for_each(|x, e| *e = (x - top).exp());
                e /= e.sum();
            });
        },
    );
}

pub fn operators(criterion: &mut Criterion) {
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
}

pub fn beside_rand(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("random");
    group.throughput(Throughput::Elements(COUNT as u64));
    let on = Settings::default().threads(1);
    let (mut out, mut rng) = (samples(COUNT), SmallRng::seed_from_u64(7));
    group.bench_function("uniform/lanefuse", |b| {
        b.iter(|| ops::fill_uniform(&mut out, 7, on).unwrap())
    });
    group.bench_function("uniform/SmallRng", |b| b.iter(|| out.fill_with(|| rng.random())));
    group.bench_function("normal/lanefuse", |b| {
        b.iter(|| ops::fill_normal(&mut out, 7, on).unwrap())
    });
    group.bench_function("normal/SmallRng", |b| {
        b.iter(|| out.fill_with(|| rng.sample(StandardNormal)))
    });
}
