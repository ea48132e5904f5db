//! Faults that users have met in other kernel compilers, with answers that owe nothing to ours.

use half::{bf16, f16};
use lanefuse::{Array, Call, Kernel, Scalar, Target, Type, View};
use lanefuse_tests::differential::{Case, Data, Layout, Place};
use lanefuse_tests::{interpreter_and_targets, targets};

fn is_same(found: Scalar, wanted: Scalar) -> bool {
    found == wanted || (found.ty() == wanted.ty() && found.is_nan() && wanted.is_nan())
}

/// Checks the one output of a call on every target.
#[track_caller]
fn assert_gives<'a, T: Into<Scalar> + Copy>(call: impl Fn() -> Call<'a>, wanted: &[T]) {
    for target in interpreter_and_targets() {
        let found: Vec<Scalar> =
            call().target(target).run().unwrap().into_array().unwrap().iter().collect();
        let wanted: Vec<Scalar> = wanted.iter().map(|&x| x.into()).collect();
        let agree =
            found.len() == wanted.len() && found.iter().zip(&wanted).all(|(&a, &b)| is_same(a, b));
        assert!(agree, "{target}: {found:?}, not {wanted:?}");
    }
}

fn parse(source: &str) -> Kernel {
    Kernel::parse(source).unwrap()
}

/// The operands `a` and `b` of one lane, and its result.
struct Lane(Vec<Scalar>, Scalar);

macro_rules! lane {
    ($($operand:expr),+ => $result:expr) => { Lane(vec![$($operand.into()),+], $result.into()) };
}

/// Checks that lanes keep their own results, in bodies and tails, wherever the odd one stands.
#[track_caller]
fn assert_lanes(source: &str, usual: Lane, odd: Lane) {
    let kernel = parse(source);
    let short = (1..=20).flat_map(|length| (0..length).map(move |position| (length, position)));
    let ends =
        [31, 33, 63, 65, 127, 130, 255, 257, 513, 1025, 1091].map(|length| (length, length - 1));
    let long = (0..300).step_by(7).map(|position| (300, position));
    for (length, position) in short.chain(ends).chain(long) {
        let lane = |k| if k == position { &odd } else { &usual };
        let operand = |place: usize| {
            let values: Vec<Scalar> = (0..length).map(|k| lane(k).0[place]).collect();
            Array::from_scalars(values[0].ty(), &[length], &values).unwrap()
        };
        let arrays: Vec<Array> = (0..usual.0.len()).map(operand).collect();
        let bind = || {
            ["a", "b"]
                .into_iter()
                .zip(&arrays)
                .fold(kernel.call(), |call, (name, x)| call.input(name, x))
        };
        assert_gives(bind, &(0..length).map(|k| lane(k).1).collect::<Vec<_>>());
    }
}

/// What the interpreter makes of one value, checked against a reference to within `ulps`.
#[track_caller]
fn approximated(source: &str, x: impl Into<Scalar>, reference: f64, ulps: u64) -> Lane {
    let (kernel, x) = (parse(source), x.into());
    let outputs = kernel.call().target(Target::Interp).input("a", x).run().unwrap();
    let result = outputs.into_array().unwrap().iter().next().unwrap();
    let wanted = Scalar::from_float(x.ty(), reference);
    assert!(result.bits().abs_diff(wanted.bits()) <= ulps, "{source} is {result}, not {wanted}");
    Lane(vec![x], result)
}

#[test]
fn the_tail_runs_the_same_code_as_the_body() {
    let tanh = || approximated("tanh(a)", 3f32, 3f64.tanh(), 3);
    assert_lanes("tanh(a)", tanh(), tanh());
    assert_lanes("round(a)", lane!(2.5f32 => 2f32), lane!(3.5f32 => 4f32));
}

#[test]
fn a_rare_path_leaves_its_neighbours_alone() {
    let [usual, odd] =
        [90.14286f32, 1e30].map(|x| approximated("sin(a)", x, f64::from(x).sin(), 2));
    assert_lanes("sin(a)", usual, odd);
}

#[test]
fn a_rare_path_keeps_strides() {
    let (kernel, x) = (parse("cos(a)"), [0f32, 0.0, 72000.0, 0.0]);
    let Lane(_, large) = approximated("cos(a)", 72000f32, 0.557_383_7, 2);
    let stepped = || View::strided(&x, 0, &[2], &[2]).unwrap();
    assert_gives(|| kernel.call().input("a", stepped()), &[1f32.into(), large]);
}

#[test]
fn padding_lanes_join_no_reduction() {
    let (max, sum) = (parse("max(x)"), parse("sum(exp(x))"));
    assert_gives(|| max.call().input("x", &[-5i8, -3, -9]), &[-3i8]);
    assert_gives(|| sum.call().input("x", &[0f32; 10]), &[10f32]);
}

#[test]
fn nothing_is_touched_past_the_end() {
    for (source, shape, wanted) in [("x + 1", &[3][..], 2f32), ("sum(x, axis=0)", &[5, 18], 5.0)] {
        let ones = Data::from_fn(Type::F32, Layout::dense(shape, Place::AtEnd), |_| 1.into());
        let case = Case::new(source).with("x", ones);
        assert!(case.interpret().unwrap()[0].1.iter().all(|x| x == wanted.into()));
        for place in [Place::AtEnd, Place::FromStart(0)] {
            case.check_into(|shape| Layout::dense(shape, place)).unwrap();
        }
    }
}

#[test]
fn a_comparison_needs_no_alignment() {
    for ty in [Type::F32, Type::F64] {
        let layout = |shape: &[usize]| Layout::dense(shape, Place::FromStart(ty.bytes()));
        let ramp =
            |sign: i32| Data::from_fn(ty, layout(&[100]), |k| (sign * (k as i32 - 50)).into());
        for comparison in ["<", "<=", ">", ">=", "==", "!="] {
            let case =
                Case::new(format!("a {comparison} b")).with("a", ramp(1)).with("b", ramp(-1));
            case.check_into(layout).unwrap();
        }
    }
}

#[test]
fn an_update_happens_once() {
    let kernel = parse("x = x - x*0.25;");
    for (target, length) in
        interpreter_and_targets().flat_map(|target| (0..300).map(move |n| (target, n)))
    {
        let mut x = vec![1f32; length];
        kernel.call().target(target).inout("x", &mut x).run().unwrap();
        assert_eq!(x, vec![0.75; length], "{target}");
    }
}

#[test]
fn nan_survives_from_either_side() {
    const NAN: f32 = f32::NAN;
    for source in ["max(a, b)", "min(a, b)"] {
        assert_lanes(source, lane!(NAN, 1f32 => NAN), lane!(1f32, NAN => NAN));
    }
    for source in ["argmax(x)", "argmin(x)"] {
        let kernel = parse(source);
        assert_gives(|| kernel.call().input("x", &[2.0, NAN, 9.0, NAN]), &[1i64]);
    }
}

#[test]
fn no_rewrite_changes_a_value() {
    let kernel = parse("x*0");
    assert_gives(
        || kernel.call().input("x", &[f64::NAN, f64::INFINITY, -2.0]),
        &[f64::NAN, f64::NAN, -0.0],
    );
    assert_lanes("a*a - b*b", lane!(0.1f32, 0.1f32 => 0f32), lane!(3f32, 2f32 => 5f32));
}

#[test]
fn the_sign_of_a_zero_tells_constants_and_kernels_apart() {
    for (source, wanted) in
        [("x + 0.0", 0f32), ("x + -0.0", -0.0), ("1/(x + 0.0) - 1/(x + -0.0)", f32::INFINITY)]
    {
        let kernel = Kernel::cached(source).unwrap();
        assert_gives(|| kernel.call().input("x", &[-0f32]), &[wanted]);
    }
}

#[test]
fn integer_division_never_traps() {
    assert_lanes("a // b", lane!(7, 0 => 0), lane!(i32::MIN, -1 => i32::MIN));
    assert_lanes("a // b", lane!(7i64, 2i64 => 3i64), lane!(i64::MIN, -1i64 => i64::MIN));
    assert_lanes("a % b", lane!(7i8, 0i8 => 0i8), lane!(i8::MIN, -1i8 => 0i8));
}

#[test]
fn a_shift_count_does_not_wrap() {
    assert_lanes("a >> b", lane!(-8, 1 => -4), lane!(-8, 40 => -1));
    assert_lanes("a << b", lane!(255u8, 1u8 => 254u8), lane!(255u8, 32u8 => 0u8));
    assert_lanes("a << b", lane!(1, 31 => i32::MIN), lane!(1, -1 => 0));
    assert_lanes("a << b", lane!(1i64, 1i64 => 2i64), lane!(1i64, 1i64 << 32 => 0i64));
}

#[test]
fn a_narrow_integer_wraps_at_each_step() {
    assert_lanes("(a + b) // 2", lane!(20u8, 10u8 => 15u8), lane!(200u8, 100u8 => 22u8));
}

#[test]
fn folding_follows_the_rules_of_run_time() {
    let folded = parse("-7 % 3");
    assert_gives(|| folded.call(), &[2i64]);
    assert_lanes("a % b", lane!(-7i64, 3i64 => 2i64), lane!(7i64, -3i64 => -2i64));
}

#[test]
fn maths_is_right_far_from_zero() {
    let sin = approximated("sin(a)", 1e22, -0.852_200_849_767_188_8, 2);
    assert_lanes("sin(a)", lane!(0.0 => 0.0), sin);
    let log = approximated("log(a)", 1e-300, -690.775_527_898_213_7, 2);
    assert_lanes("log(a)", lane!(1.0 => 0.0), log);
    let sigmoid = approximated("sigmoid(a)", -17f32, 1.0 / (1.0 + 17f64.exp()), 3);
    assert_lanes("sigmoid(a)", lane!(0f32 => 0.5f32), sigmoid);
}

#[test]
fn narrowing_rounds_once() {
    // Just past halfway from 1 to the next value, by less than an `f32` can hold.
    let past = |fraction_bits: i32| 1.0 + 2f64.powi(-fraction_bits - 1) + 2f64.powi(-40);
    let (next_f16, next_bf16) = (f16::from_bits(0x3c01), bf16::from_bits(0x3f81));
    assert_lanes("f16(a)", lane!(1.0 + 2f64.powi(-11) => f16::ONE), lane!(past(10) => next_f16));
    assert_lanes("bf16(a)", lane!(1.0 + 2f64.powi(-8) => bf16::ONE), lane!(past(7) => next_bf16));
    let [tie, above] = [0x3f80_8000, 0x3f80_8001].map(f32::from_bits);
    assert_lanes("bf16(a)", lane!(tie => bf16::ONE), lane!(above => next_bf16));
}

#[test]
fn a_scalar_is_not_rounded_to_the_storage_type() {
    let (kernel, x) = (parse("x - x*beta"), [bf16::from_f32(1000.0)]);
    assert_gives(|| kernel.call().input("x", &x).input("beta", 0.999), &[bf16::ONE]);
}

#[test]
fn a_long_sum_does_not_stall() {
    const LENGTH: usize = 1 << 25;
    // Overlapping rows stand for two columns without taking more memory.
    let tenths = vec![0.1f32; LENGTH + 1];
    for (axis, shape) in [(1, [2, LENGTH]), (0, [LENGTH, 2])] {
        let kernel = parse(&format!("sum(x, axis={axis})"));
        for &target in targets() {
            let x = View::strided(&tenths, 0, &shape, &[1, 1]).unwrap();
            let sums: Vec<f32> =
                kernel.call().target(target).input("x", x).run().unwrap().try_into().unwrap();
            let is_close = |&sum: &f32| (f64::from(sum) / 3_355_443.25 - 1.0).abs() < 1e-6;
            assert!(sums.len() == 2 && sums.iter().all(is_close), "{target}: {sums:?}");
        }
    }
}

#[test]
fn variance_does_not_cancel() {
    let (kernel, x) = (parse("var(x)"), [99_999f32, 100_000.0, 100_001.0].repeat(5000));
    for target in interpreter_and_targets() {
        let variance: f32 =
            kernel.call().target(target).input("x", &x).run().unwrap().try_into().unwrap();
        assert!((variance - 2.0 / 3.0).abs() < 1e-6, "{target}: {variance}");
    }
}

#[test]
fn a_variance_overflows_to_infinity_but_that_of_an_infinity_is_nan() {
    let kernel = parse("var(x)");
    let huge: Vec<f64> = (0..3000).map(|k| f64::from(k % 100) * 1e200).collect();
    let mut infinite = vec![1.0; 3000];
    infinite[2000] = f64::INFINITY;
    for target in interpreter_and_targets() {
        let variance = |x: &[f64]| -> f64 {
            kernel.call().target(target).input("x", x).run().unwrap().try_into().unwrap()
        };
        assert_eq!(variance(&huge), f64::INFINITY, "{target}");
        assert!(variance(&infinite).is_nan(), "{target}");
    }
}

/// Without FMA this loop computes in `f64`, so half of each `f32` register is spare.
#[test]
fn spare_lanes_keep_no_loop_going() {
    let (kernel, a, b) = (parse("fmod(a + 1e30, b + 0.001)"), [0f32; 3], [1000f32; 3]);
    for target in interpreter_and_targets() {
        let call = kernel.call().target(target).input("a", &a).input("b", &b);
        let rests: Vec<f32> = call.run().unwrap().try_into().unwrap();
        assert_eq!(rests, [1e30f32 % (1000.0 + 0.001); 3], "{target}");
    }
}

#[test]
#[ignore = "reads 2 GiB on each target"]
fn positions_pass_32_bits() {
    let mut x = vec![0u8; (1 << 31) + 9];
    x[(1 << 31) + 8] = 1;
    let kernel = parse("argmax(x)");
    // No chip of tiles holds this much.
    for &target in targets().iter().filter(|&&target| target != Target::Tile) {
        let position: i64 =
            kernel.call().target(target).input("x", &x).run().unwrap().try_into().unwrap();
        assert_eq!(position, 2_147_483_656, "{target}");
    }
}

#[test]
fn an_empty_sum_is_zero() {
    let kernel = parse("sum(z, axis=0)");
    assert_gives(|| kernel.call().input("z", View::new::<f32>(&[], &[0, 4]).unwrap()), &[0f32; 4]);
}

#[test]
fn an_output_cannot_overlap_itself() {
    let error = lanefuse::ViewMut::strided(&mut [0f32; 6], 0, &[3, 3], &[1, 1]).unwrap_err();
    assert!(error.message().contains("overlaps itself"), "{error}");
}

#[test]
fn random_numbers_follow_the_index_and_not_the_loops() {
    let (alone, added) = (parse("uniform(7)"), parse("x + uniform(7)"));
    let outputs = alone.call().target(Target::Interp).shape(&[37 * 70]).run().unwrap();
    let (wanted, zeros): (Vec<f32>, _) = (outputs.try_into().unwrap(), [0f32; 37 * 70]);
    let fortran = || View::strided(&zeros, 0, &[37, 70], &[1, 37]).unwrap();
    assert_gives(|| added.call().input("x", fortran()), &wanted);
}

/// No seed is known to give a block of these bits, so they go to the generators' shared maths.
#[test]
fn generators_survive_their_extreme_bits() {
    use lanefuse_ir::lanes::Val;
    use lanefuse_ir::maths::random::{normal_pair, uniform};
    for (ty, widths) in [(Type::U32, &[8, 11, 24][..]), (Type::U64, &[53])] {
        let [zeros, ones] = [0, u64::MAX].map(|bits| Val(Scalar::from_bits(ty, bits)));
        for &bits in widths {
            assert_eq!(uniform(ones, bits).0.to_f64(), 1.0 - 2f64.powi(-i32::from(bits)));
        }
        let pairs = [[zeros, zeros], [zeros, ones], [ones, zeros], [ones, ones]];
        let normals = pairs.map(normal_pair).concat().into_iter().map(|x| x.0.to_f64().abs());
        assert!(normals.clone().all(f64::is_finite) && normals.fold(0.0, f64::max) > 5.5);
    }
}

#[test]
fn one_kernel_serves_eight_threads_at_once() {
    let kernel = parse("let e = exp(x - max(x, axis=-1)); out = e / sum(e, axis=-1) - mean(e);");
    let input =
        |thread: usize| (0..6 * 700).map(|k| (k * (thread + 3) % 17) as f32).collect::<Vec<_>>();
    for &target in targets() {
        let run = |thread: usize| -> Vec<f32> {
            let x = input(thread);
            let call = kernel.call().target(target).input("x", View::new(&x, &[6, 700]).unwrap());
            call.run().unwrap().try_into().unwrap()
        };
        let serial: Vec<_> = (0..8).map(run).collect();
        std::thread::scope(|scope| {
            for (thread, wanted) in serial.iter().enumerate() {
                scope.spawn(move || {
                    (0..5).for_each(|_| assert!(run(thread) == *wanted, "{target}"))
                });
            }
        });
    }
}

#[test]
fn a_sum_of_100_000_terms_fits_a_small_stack() {
    let run = || {
        let kernel = parse(&vec!["x"; 100_000].join(" + "));
        for target in [targets()[0], Target::Interp] {
            let call = kernel.call().target(target).input("x", &[1i32, -2, 3]);
            assert_eq!(
                Vec::<i32>::try_from(call.run().unwrap()).unwrap(),
                [100_000, -200_000, 300_000]
            );
        }
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(run).unwrap().join().unwrap();
}

/// Linux lists a feature only if it also saves the feature's registers.
#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn no_feature_is_used_that_the_system_has_not_enabled() {
    let cpu = std::fs::read_to_string("/proc/cpuinfo").unwrap();
    let has = |flag: &&str| cpu.split_whitespace().any(|word| word == *flag);
    let avx512 = ["avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"];
    assert_eq!(Target::Avx512.is_available(), avx512.iter().all(has));
    assert_eq!(Target::Avx2.is_available(), ["avx2", "fma", "f16c", "bmi2"].iter().all(has));
}
