//! Random numbers: Philox's known answers, distributions, and the same bits on every path.

use half::{bf16, f16};
use lanefuse::ops::{self, Random};
use lanefuse::{Kernel, Settings, Target};
use lanefuse_tests::{interpreter_and_targets, targets};
use num_complex::{Complex32, Complex64};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

const COUNT: usize = 1 << 20;

fn uniform<T: Random + Default>(count: usize, seed: u64, on: impl Into<Settings>) -> Vec<T> {
    let mut out = vec![T::default(); count];
    ops::fill_uniform(&mut out, seed, on).unwrap();
    out
}

fn normal<T: Random + Default>(count: usize, seed: u64, on: impl Into<Settings>) -> Vec<T> {
    let mut out = vec![T::default(); count];
    ops::fill_normal(&mut out, seed, on).unwrap();
    out
}

fn widen<T: Into<f64>>(values: Vec<T>) -> Vec<f64> {
    values.into_iter().map(T::into).collect()
}

/// Philox4x32-10, from its definition.
fn philox(mut key: [u32; 2], mut counter: [u32; 4]) -> [u32; 4] {
    for _ in 0..10 {
        let first = u64::from(counter[0]) * 0xd251_1f53;
        let second = u64::from(counter[2]) * 0xcd9e_8d57;
        let mixed = |product: u64, word: u32, key: u32| (product >> 32) as u32 ^ word ^ key;
        counter = [
            mixed(second, counter[1], key[0]),
            second as u32,
            mixed(first, counter[3], key[1]),
            first as u32,
        ];
        key = [key[0].wrapping_add(0x9e37_79b9), key[1].wrapping_add(0xbb67_ae85)];
    }
    counter
}

fn word(seed: u64, stream: u32, position: u64) -> u32 {
    let block = position / 4;
    let counter = [block as u32, (block >> 32) as u32, stream, 0];
    philox([seed as u32, (seed >> 32) as u32], counter)[position as usize % 4]
}

#[test]
fn bits_are_philox_words() {
    assert_eq!(philox([0; 2], [0; 4]), [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]);
    assert_eq!(philox([!0; 2], [!0; 4]), [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]);
    for stream in [0, 9] {
        let kernel =
            Kernel::parse(&format!("random_bits(seed, stream={stream}, offset=start)")).unwrap();
        for target in interpreter_and_targets() {
            for (seed, start) in
                [(0, 0), (u64::MAX, 3), (0x0123_4567_89ab_cdef, (4u64 << 32) - 101)]
            {
                let call = kernel.call().input("seed", seed).input("start", start).shape(&[1301]);
                let found: Vec<u32> = call.target(target).run().unwrap().try_into().unwrap();
                let expected: Vec<u32> = (0..1301).map(|k| word(seed, stream, start + k)).collect();
                assert!(found == expected, "{target}, seed {seed}, offset {start}");
            }
        }
    }
}

#[test]
fn uniform_numbers_are_the_top_bits_of_the_words() {
    let fractions = |bits: u32| -> Vec<f64> {
        (0..203).map(|k| f64::from(word(5, 0, k) >> (32 - bits)) / f64::from(1 << bits)).collect()
    };
    let pair = |k: u64| u64::from(word(5, 0, 2 * k + 1)) << 32 | u64::from(word(5, 0, 2 * k));
    let doubles: Vec<f64> =
        (0..203).map(|k| (pair(k) >> 11) as f64 / (1u64 << 53) as f64).collect();
    for target in interpreter_and_targets() {
        assert_eq!(widen(uniform::<bf16>(203, 5, target)), fractions(8), "{target}");
        assert_eq!(widen(uniform::<f16>(203, 5, target)), fractions(11), "{target}");
        assert_eq!(widen(uniform::<f32>(203, 5, target)), fractions(24), "{target}");
        assert_eq!(uniform::<f64>(203, 5, target), doubles, "{target}");
    }
}

#[test]
fn uniform_numbers_stay_below_one_and_fill_the_range_evenly() {
    let on = Target::Native;
    let draws = [
        widen(uniform::<f16>(COUNT, 1, on)),
        widen(uniform::<bf16>(COUNT, 2, on)),
        widen(uniform::<f32>(COUNT, 3, on)),
        uniform::<f64>(COUNT, 4, on),
    ];
    for values in draws {
        let mut buckets = [0usize; 64];
        for &x in &values {
            assert!((0.0..1.0).contains(&x));
            buckets[(x * 64.0) as usize] += 1;
        }
        assert!(buckets.iter().all(|count| count.abs_diff(COUNT / 64) < COUNT / 64 / 20));
        assert!(values.iter().filter(|&&x| x == values[0]).count() < COUNT / 100);
    }
}

#[test]
fn normal_numbers_are_finite_with_the_right_moments() {
    let on = Target::Native;
    let draws = [
        widen(normal::<f16>(2 * COUNT, 1, on)),
        widen(normal::<bf16>(COUNT, 2, on)),
        widen(normal::<f32>(COUNT, 3, on)),
        normal::<f64>(COUNT, 4, on),
    ];
    for values in draws {
        let mean_of =
            |f: fn(f64) -> f64| values.iter().map(|&x| f(x)).sum::<f64>() / values.len() as f64;
        assert!(values.iter().all(|x| x.is_finite()));
        assert!(mean_of(|x| x).abs() < 0.005);
        assert!((mean_of(|x| x * x) - 1.0).abs() < 0.01);
        assert!((mean_of(|x| x.powi(4)) - 3.0).abs() < 0.06);
        assert!((mean_of(|x| f64::from(x.abs() < 1.0)) - 0.682_689).abs() < 0.004);
        let neighbours = values.windows(2).map(|pair| pair[0] * pair[1]).sum::<f64>();
        assert!((neighbours / values.len() as f64).abs() < 0.005);
    }
}

#[test]
fn every_path_gives_the_same_bits_for_an_odd_length() {
    fn check<T: Random + Default + PartialEq>(draw: fn(usize, u64, Settings) -> Vec<T>) {
        const SEED: u64 = 0x9e37_79b9_7f4a_7c15;
        let reference = draw(4099, SEED, Target::Interp.into());
        let long = draw((1 << 18) + 3, SEED, Settings::default().threads(1));
        assert!(long[..4099] == reference);
        for &target in targets() {
            assert!(draw(long.len(), SEED, target.into()) == long, "{target}");
        }
    }
    check::<f16>(uniform);
    check::<f32>(uniform);
    check::<f64>(uniform);
    check::<bf16>(normal);
    check::<f32>(normal);
    check::<f64>(normal);
}

#[test]
fn an_unaligned_slice_gets_the_same_numbers() {
    for &target in targets() {
        let mut padded = vec![9.0f32; 1003];
        ops::fill_normal(&mut padded[1..1002], 8, target).unwrap();
        assert_eq!(padded[1..1002], normal::<f32>(1001, 8, target));
        assert_eq!((padded[0], padded[1002]), (9.0, 9.0));
    }
}

#[test]
fn complex_numbers_take_two_draws_each() {
    let on = Target::Native;
    let parts: Vec<f32> =
        uniform::<Complex32>(7, 1, on).iter().flat_map(|z| [z.re, z.im]).collect();
    assert_eq!(parts, uniform::<f32>(14, 1, on));
    let parts: Vec<f64> = normal::<Complex64>(7, 1, on).iter().flat_map(|z| [z.re, z.im]).collect();
    assert_eq!(parts, normal::<f64>(14, 1, on));
}

#[test]
fn a_generator_supplies_a_fresh_seed_each_time() {
    let mut rng = SmallRng::seed_from_u64(3);
    let mut twin = rng.clone();
    for _ in 0..2 {
        let mut out = [0f32; 9];
        ops::fill_uniform(&mut out, &mut rng, Target::Native).unwrap();
        assert_eq!(out[..], uniform::<f32>(9, twin.next_u64(), Target::Native));
    }
}

#[test]
fn normal_numbers_are_box_muller_pairs_of_the_words() {
    let fraction = |numerator: u32, bits: i32| f64::from(numerator) * 0.5f64.powi(bits);
    for (pair, k) in normal::<f32>(2000, 7, Target::Native).chunks(2).zip(0..) {
        let radius = f64::from(fraction(word(7, 0, 2 * k) >> 1 | 1, 31) as f32);
        let angle = std::f64::consts::TAU * fraction(word(7, 0, 2 * k + 1) >> 8, 24);
        for (&got, wave) in pair.iter().zip([angle.cos(), angle.sin()]) {
            let expected = (-2.0 * radius.ln()).sqrt() * wave;
            assert!((f64::from(got) - expected).abs() < 3e-6, "pair {k}: {got} for {expected}");
        }
    }
}

/// Users keep what a seed gave. A change to `log` that moves these sums needs a copy of the old one
/// for the generator.
#[test]
fn a_seed_gives_the_normal_numbers_of_earlier_releases() {
    let singles = normal::<f32>(100_000, 7, Target::Native).into_iter().map(f32::to_bits);
    let doubles = normal::<f64>(100_000, 7, Target::Native).into_iter().map(f64::to_bits);
    assert_eq!(singles.map(u64::from).sum::<u64>(), 0xc1d5e97f0fbc);
    assert_eq!(doubles.fold(0, u64::wrapping_add), 0xd771cab45b0ed6ee);
}
