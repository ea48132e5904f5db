//! Statistics and normalisation, against `f64`.

use half::f16;
use lanefuse::ops::{self, GroupNormOptions, Grouping, Values};
use lanefuse::{Array, Target, View};
use lanefuse_tests::{interpreter_and_targets, targets};
use ndarray::{Array2, Array4, ArrayD, Axis, s};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

fn samples(count: usize, centre: f32, radius: f32) -> Vec<f32> {
    let mut rng = SmallRng::seed_from_u64(count as u64);
    (0..count).map(|_| centre + rng.random_range(-radius..radius)).collect()
}

/// The mean and the variance, by two passes in `f64`.
fn moments(values: impl IntoIterator<Item = f32>) -> (f64, f64) {
    let values: Vec<f64> = values.into_iter().map(f64::from).collect();
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    (mean, values.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / count)
}

#[track_caller]
fn assert_near(found: impl Into<f64>, expected: f64, tolerance: f64, target: Target) {
    let found = found.into();
    let allowed = tolerance * expected.abs().max(1.0);
    assert!((found - expected).abs() <= allowed, "{target}: {found}, not {expected}");
}

#[test]
fn mean_and_deviation_match_wider_arithmetic() {
    for target in interpreter_and_targets() {
        for count in [1, 64, 255, 2048, 65_536, 120_833] {
            let x = samples(count, 0.0, 1.0);
            let magnitudes = moments(x.iter().map(|x| x.abs()));
            for (values, (mean, variance)) in
                [(Values::Signed, moments(x.clone())), (Values::Absolute, magnitudes)]
            {
                let found = ops::mean_std(&x, values, target).unwrap();
                assert_near(found.0, mean, 2e-7, target);
                assert_near(found.1, variance.sqrt(), 4e-7, target);
            }
        }
        assert_eq!(ops::mean_std(&[i8::MIN, 126], Values::Absolute, target).unwrap(), (127.0, 1.0));
        assert!(ops::mean_std(&[0f32; 0], Values::Signed, target).unwrap().0.is_nan());
    }
}

#[test]
fn variance_survives_a_mean_of_ten_thousand_deviations() {
    let x = samples(300_000, 10_000.0, 3f32.sqrt());
    let (_, variance) = moments(x.clone());
    let pairs = View::new(&x, &[150_000, 2]).unwrap();
    let columns = [0, 1].map(|k| moments(x.iter().copied().skip(k).step_by(2)).1);
    let kernel = lanefuse::kernel!("var(x, axis=0)").unwrap();
    for target in interpreter_and_targets() {
        assert_near(
            ops::mean_std(&x, Values::Signed, target).unwrap().1.powi(2),
            variance,
            1e-4,
            target,
        );
        let found: Vec<f32> =
            kernel.call().input("x", &pairs).target(target).run().unwrap().try_into().unwrap();
        found
            .into_iter()
            .zip(columns)
            .for_each(|(found, column)| assert_near(found, column, 1e-4, target));
    }
}

#[test]
fn thirty_million_tenths_sum_accurately_along_either_axis() {
    const COUNT: usize = 30_000_000;
    let tenths = vec![0.1f32; 2 * COUNT];
    let cases = [("sum(x, axis=0)", [COUNT, 2]), ("sum(x, axis=1)", [2, COUNT])];
    for &target in targets() {
        for (source, shape) in cases {
            let kernel = lanefuse::Kernel::parse(source).unwrap();
            let call = kernel.call().input("x", View::new(&tenths, &shape).unwrap());
            let sums: Vec<f32> = call.target(target).run().unwrap().try_into().unwrap();
            assert_eq!(sums.len(), 2);
            sums.into_iter().for_each(|sum| assert_near(sum, 3e6, 1e-6, target));
        }
    }
}

#[test]
fn layer_norm_and_softmax_match_wider_arithmetic() {
    for target in interpreter_and_targets() {
        for columns in [1, 3, 40, 1000] {
            let x = Array2::from_shape_vec((5, columns), samples(5 * columns, 3.0, 8.0)).unwrap();
            let (weight, bias) = (samples(columns, 1.0, 0.5), samples(columns, 0.0, 2.0));
            let (mut normed, mut shares) = (x.clone(), x.clone());
            ops::layer_norm(&x, &weight, &bias, 1e-3, &mut normed, target).unwrap();
            ops::softmax(&x, &mut shares, target).unwrap();
            for (k, row) in x.outer_iter().enumerate() {
                let (mean, variance) = moments(row.to_vec());
                let total: f64 = row.iter().map(|&x| f64::from(x).exp()).sum();
                for (j, x) in row.iter().copied().map(f64::from).enumerate() {
                    let standard = (x - mean) / (variance + 1e-3).sqrt();
                    let expected = standard * f64::from(weight[j]) + f64::from(bias[j]);
                    assert_near(normed[[k, j]], expected, 2e-6, target);
                    assert_near(f64::from(shares[[k, j]]) / (x.exp() / total), 1.0, 2e-6, target);
                }
            }
        }
        let mut nothing = Array2::<f32>::zeros((3, 0));
        ops::softmax(&nothing.clone(), &mut nothing, target).unwrap();
    }
}

fn statistics_of_constant(shape: &[usize], value: f32, options: GroupNormOptions) -> [Vec<f32>; 2] {
    let x = ArrayD::from_elem(shape, value);
    let results: [Array; 2] = ops::group_norm_statistics(&x, 1, options).unwrap().into();
    results.map(|result| {
        assert_eq!(result.shape(), &shape[..1]);
        result.into_vec().unwrap()
    })
}

#[test]
fn degenerate_groups_have_exact_statistics() {
    for target in interpreter_and_targets() {
        for unbiased in [false, true] {
            let options = GroupNormOptions {
                epsilon: 1.0,
                unbiased,
                on: target.into(),
                ..Default::default()
            };
            for shape in [&[0, 3, 0][..], &[0, 5]] {
                assert_eq!(statistics_of_constant(shape, 1.0, options), [[0f32; 0]; 2]);
            }
            for shape in [[1, 3, 0], [1, 0, 3], [3, 3, 0]] {
                let found = statistics_of_constant(
                    &shape,
                    1.0,
                    GroupNormOptions { epsilon: 0.25, ..options },
                );
                assert_eq!(found, [vec![0.0; shape[0]], vec![2.0; shape[0]]], "{target}");
            }
            assert_eq!(statistics_of_constant(&[2, 1, 1], 7.0, options), [[7.0; 2], [1.0; 2]]);
            if !unbiased {
                assert_eq!(statistics_of_constant(&[1, 3, 3], 0.0, options), [[0.0], [1.0]]);
            }
        }
    }
}

#[test]
fn varied_groups_match_wider_arithmetic() {
    const GROUPS: usize = 3;
    // Stored with the channels last, and offset so that no two channels are alike.
    let mut x = Array4::from_shape_vec((2, 5, 7, 12), samples(840, 20.0, 4.0))
        .unwrap()
        .permuted_axes([0, 3, 1, 2]);
    x.indexed_iter_mut().for_each(|((_, channel, _, _), x)| *x += channel as f32);
    let (weight, bias) = (samples(12, 1.0, 0.5), samples(12, 0.0, 2.0));
    for target in interpreter_and_targets() {
        for (grouping, unbiased) in [(Grouping::Contiguous, false), (Grouping::Strided, true)] {
            let options = GroupNormOptions { epsilon: 0.1, grouping, unbiased, on: target.into() };
            let (means, scales) = ops::group_norm_statistics(&x, GROUPS, options).unwrap();
            let (means, scales) =
                (means.as_slice::<f32>().unwrap(), scales.as_slice::<f32>().unwrap());
            let mut y = Array4::<f32>::zeros(x.dim());
            ops::group_norm(&x, GROUPS, &weight, &bias, &mut y, options).unwrap();
            for place in 0..2 * GROUPS {
                let (sample, group) = (place / GROUPS, place % GROUPS);
                let group_of =
                    |c: usize| if grouping == Grouping::Strided { c % GROUPS } else { c / 4 };
                let channels: Vec<usize> = (0..12).filter(|&c| group_of(c) == group).collect();
                let (mean, variance) =
                    moments(x.index_axis(Axis(0), sample).select(Axis(0), &channels));
                let scale =
                    1.0 / ((variance + 0.1) * if unbiased { 140.0 / 139.0 } else { 1.0 }).sqrt();
                assert_near(means[place], mean, 1e-6, target);
                assert_near(scales[place], scale, 1e-6, target);
                for c in channels {
                    for (&x, &y) in
                        x.slice(s![sample, c, .., ..]).iter().zip(y.slice(s![sample, c, .., ..]))
                    {
                        let expected = (f64::from(x) - mean) * scale * f64::from(weight[c])
                            + f64::from(bias[c]);
                        assert_near(y, expected, 1e-5, target);
                    }
                }
            }
        }
    }
}

#[test]
fn half_precision_groups_are_summed_in_f32() {
    // The sum is far past the largest `f16`.
    let x =
        Array2::from_shape_vec((1, 4096), samples(4096, 900.0, 30.0)).unwrap().mapv(f16::from_f32);
    let (mean, variance) = moments(x.iter().map(|x| x.to_f32()));
    for target in interpreter_and_targets() {
        let options = GroupNormOptions { on: target.into(), ..Default::default() };
        let found = ops::group_norm_statistics(&x, 1, options).unwrap();
        assert_near(found.0.item::<f16>().unwrap(), mean, 5e-4, target);
        assert_near(found.1.item::<f16>().unwrap().to_f64() * variance.sqrt(), 1.0, 1e-3, target);
    }
}

#[test]
fn bad_groups_are_refused() {
    let refusal = |x: View, groups, epsilon| {
        let options = GroupNormOptions { epsilon, ..Default::default() };
        ops::group_norm_statistics(x, groups, options).unwrap_err().to_string()
    };
    let x = Array2::<f32>::zeros((2, 6));
    assert!(refusal((&x).into(), 4, 0.0).starts_with("6 channels do not form 4 equal groups"));
    assert!(refusal((&x).into(), 0, 0.0).starts_with("6 channels do not form 0 equal groups"));
    assert!(refusal((&x).into(), 2, -1.0).starts_with("epsilon is -1"));
    assert!(refusal(x.row(0).into(), 2, 0.0).starts_with("`x` is f32[6]"));
}

#[test]
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
fn compiling_raises_no_floating_point_flag() {
    use std::ffi::c_int;

    unsafe extern "C" {
        safe fn feclearexcept(flags: c_int) -> c_int;
        safe fn fetestexcept(flags: c_int) -> c_int;
    }
    // Invalid, divide-by-zero, overflow and underflow.
    const FLAGS: c_int = if cfg!(target_arch = "x86_64") { 0x1d } else { 0x0f };

    for target in interpreter_and_targets() {
        feclearexcept(FLAGS);
        let options = GroupNormOptions { unbiased: true, on: target.into(), ..Default::default() };
        // With an empty batch nothing is left to compute once the kernel is compiled.
        for shape in [&[0, 3, 2][..], &[0, 3, 0], &[0, 1, 1], &[0, 5]] {
            statistics_of_constant(shape, 1.0, options);
        }
        let kernel =
            lanefuse::Kernel::parse("x * (1.0/0.0) + 0.0/0.0 + exp(x + 1e30*1e300) + 1e-300/1e300");
        kernel.unwrap().call().input("x", &[1f64; 4]).target(target).prepare().unwrap();
        assert_eq!(fetestexcept(FLAGS), 0, "{target}");
    }
    std::hint::black_box(std::hint::black_box(1f32) / 0.0);
    assert_ne!(fetestexcept(FLAGS), 0);
}
