//! Quantisation, filling and comparison.

use half::{bf16, f16};
use lanefuse::{BinaryOpType, Target, ops};
use lanefuse_tests::interpreter_and_targets;
use ndarray::{Array2, s};

/// Ties, and both sides of each limit of `i8` and `i16`.
fn corners() -> Vec<f32> {
    let magnitudes = [
        0.0,
        0.3,
        0.5,
        1.5,
        2.5,
        126.5,
        127.0,
        127.5,
        128.0,
        129.0,
        32766.5,
        32767.5,
        32768.0,
        32769.0,
        3e9,
        f32::INFINITY,
    ];
    magnitudes.into_iter().flat_map(|x| [x, -x]).chain([f32::NAN]).collect()
}

#[test]
fn quantising_rounds_to_even_and_saturates_at_every_length() {
    let ramp: Vec<f32> = (0..33u8).map(f32::from).collect();
    let mut reversed = corners();
    reversed.reverse();
    for target in interpreter_and_targets() {
        for input in [&ramp, &corners(), &reversed] {
            for multiplier in [1.0, -1.0, 32.0, -0.49] {
                for length in 0..=33 {
                    let x = &input[..length];
                    let (mut bytes, mut words) = ([99i8; 34], [99i16; 34]);
                    ops::quantize(x, multiplier, &mut bytes[..length], target).unwrap();
                    ops::quantize(x, multiplier, &mut words[..length], target).unwrap();
                    for k in 0..34 {
                        let rounded = x.get(k).map_or(99.0, |x| (x * multiplier).round_ties_even());
                        assert_eq!(bytes[k], (rounded as i8).max(-127), "{target} {rounded}");
                        assert_eq!(words[k], rounded as i16, "{target} {rounded}");
                    }
                }
            }
        }
    }
}

#[test]
fn dequantising_undoes_quantising() {
    let q: Vec<i8> = (-127..=127).collect();
    for target in interpreter_and_targets() {
        let (mut x, mut halves, mut back) = ([0f32; 255], [f16::ZERO; 255], [0i8; 255]);
        ops::dequantize(&q, 0.1, &mut x, target).unwrap();
        ops::dequantize(&q, 0.1, &mut halves, target).unwrap();
        assert!(q.iter().zip(x).all(|(&q, x)| x == f32::from(q) * 0.1), "{target}");
        assert_eq!(halves, x.map(f16::from_f32), "{target}");
        ops::quantize(&x, 10.0, &mut back, target).unwrap();
        assert_eq!(back[..], q, "{target}");
    }
}

#[test]
fn unsupported_outputs_are_refused() {
    let error = ops::quantize(&[1f32], 1.0, &mut [0u8], Target::Interp).unwrap_err();
    assert_eq!(error.to_string(), "cannot quantise to u8; use i8 or i16");
    assert!(ops::dequantize(&[1i8], 1.0, &mut [0i32], Target::Interp).is_err());
    assert!(ops::fill(&mut [0u8], 256, Target::Interp).is_err());
    assert!(ops::fill(&mut [0u8], 0.5, Target::Interp).is_err());
    let (mut mask, mut rest) = ([0f32], [0f32]);
    assert!(ops::compare(BinaryOpType::Add, 1, 2, &mut mask, &mut rest, Target::Interp).is_err());
}

#[test]
fn filling_touches_only_the_view() {
    for target in interpreter_and_targets() {
        let mut grid = Array2::from_elem((5, 70), bf16::ONE);
        ops::fill(grid.slice_mut(s![1..;2, 3..;-1]), -2.5, target).unwrap();
        for ((row, column), &value) in grid.indexed_iter() {
            let expected = if row % 2 == 1 && column >= 3 { -2.5 } else { 1.0 };
            assert_eq!(value.to_f32(), expected, "{target}");
        }
        let mut words = [0u64; 37];
        ops::fill(&mut words, u64::MAX, target).unwrap();
        assert_eq!(words, [u64::MAX; 37]);
    }
}

#[test]
fn a_comparison_gives_its_mask_and_the_complement() {
    let a = corners();
    let b: Vec<f32> = a.iter().map(|x| x.abs().min(128.0)).collect();
    let cases = [
        (BinaryOpType::LessThan, f32::lt as fn(&f32, &f32) -> bool),
        (BinaryOpType::GreaterThanEqual, f32::ge),
        (BinaryOpType::NotEqual, f32::ne),
    ];
    for target in interpreter_and_targets() {
        for (comparison, holds) in cases {
            let (mut mask, mut complement) = ([9f32; 33], [9f32; 33]);
            ops::compare(comparison, &a, &b, &mut mask, &mut complement, target).unwrap();
            for k in 0..33 {
                let expected = f32::from(holds(&a[k], &b[k]));
                assert_eq!((mask[k], complement[k]), (expected, 1.0 - expected), "{target}");
            }
        }
    }
}

#[test]
fn clamped_integers_narrow_to_their_clamped_values() {
    let wide = [i32::MIN, -40_000, -129, -128, -1, 0, 9, 127, 128, 255, 256, 70_000, i32::MAX];
    let x: Vec<i32> = wide.into_iter().cycle().take(131).collect();
    let cases = [
        ("u8", 0, 255, (|y| y) as fn(i32) -> i32),
        ("u8", 9, 3, |y| y),
        ("u8", -1, 256, |y| (y as u8).into()),
        ("i8", -127, 127, |y| y),
        ("u16", 5, 65_535, |y| y),
        ("i16", -32_768, 200, |y| y),
    ];
    for target in interpreter_and_targets() {
        for (ty, low, high, wrap) in cases {
            let kernel =
                lanefuse::Kernel::parse(&format!("{ty}(clamp(x, {low}, {high}))")).unwrap();
            let found =
                kernel.call().input("x", &x).target(target).run().unwrap().into_array().unwrap();
            let expected = x.iter().map(|&x| i128::from(wrap(x.max(low).min(high))));
            assert!(found.iter().map(|y| y.to_integer()).eq(expected), "{target}: {kernel:?}");
        }
    }
}
