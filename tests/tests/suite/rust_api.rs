//! Calls, their results and their errors.

use half::f16;
use lanefuse::{
    Argument, Array, Error, ErrorKind, Kernel, Scalar, Stage, Target, Type, View, eval,
};
use lanefuse_tests::interpreter_and_targets;
use ndarray::{Array2, array};

#[track_caller]
fn message<T: std::fmt::Debug>(result: Result<T, Error>) -> String {
    result.unwrap_err().message().to_owned()
}

#[test]
fn public_types_cross_threads() {
    fn crosses<T: Send + Sync>() {}
    crosses::<(Kernel, lanefuse::Prepared, lanefuse::Outputs, lanefuse::Specialized, Error)>();
    crosses::<(Array, View, lanefuse::ViewMut, lanefuse::Call)>();
}

#[test]
fn rust_numbers_are_weak_and_scalars_are_typed() {
    let ty =
        |a: Argument| eval!("a * x", a = a, x = &[f16::ONE]).unwrap().into_array().unwrap().ty();
    assert_eq!(ty(2.5f64.into()), Type::F16);
    assert_eq!(ty(3usize.into()), Type::F16);
    assert_eq!(ty(Scalar::from(2.5f64).into()), Type::F64);
}

#[test]
fn eval_takes_texts_made_at_run_time() {
    for power in 0..4 {
        let source = format!("sum(x ** {power})");
        let total: i64 = eval!(source, x = &[2, 3]).unwrap().try_into().unwrap();
        assert_eq!(total, 2i64.pow(power) + 3i64.pow(power));
    }
}

#[test]
fn outputs_are_written_or_returned() {
    let kernel = Kernel::parse("x = x + 1; twice = 2 * x; top = max(x); low = min(x);").unwrap();
    assert_eq!((kernel.inputs(), kernel.outputs()), (vec!["x"], vec!["x", "twice", "top", "low"]));
    for target in interpreter_and_targets() {
        let (mut x, mut top) = ([1, 5, 3], 0);
        let call = kernel.call().output("top", &mut top).inout("x", &mut x).target(target);
        let returned: Vec<_> = call
            .run()
            .unwrap()
            .into_iter()
            .map(|(name, array)| format!("{name} {array:?}"))
            .collect();
        assert_eq!(returned, ["twice i32[3] [4, 12, 8]", "low i32[] [2]"]);
        assert_eq!((x, top), ([2, 6, 4], 6));
    }
}

#[test]
fn misnamed_and_misused_operands_are_refused_before_anything_is_written() {
    let kernel = Kernel::parse("p = p + g; y = p;").unwrap();
    let (mut p, g, mut y) = ([1.0f32; 3], [1.0f32; 3], [0.0f32; 2]);
    let call = || kernel.call().input("g", &g);
    assert_eq!(
        message(call().input("p", &p).run()),
        "`p` is updated in place; give it with `inout`"
    );
    assert_eq!(message(call().bind("p", &p).run()), "`p` is assigned; borrow it with `&mut`");
    assert_eq!(message(call().inout("p", &mut p).input("g", 1).run()), "`g` is given twice");
    assert_eq!(
        message(call().inout("p", &mut p).input("h", 1).run()),
        "the kernel has no input `h`"
    );
    assert_eq!(message(call().run()), "the input `p` has no value");
    let too_short = call().inout("p", &mut p).output("y", &mut y).run().unwrap_err();
    assert_eq!(too_short.kind(), ErrorKind::Source);
    assert_eq!(p, [1.0; 3]);
}

#[test]
fn a_repeated_call_checks_its_arguments_again() {
    let kernel = Kernel::parse("x + y + k").unwrap();
    let add = |x: &[u8], y: &[u8], k: i32| -> Result<Vec<u8>, Error> {
        kernel.call().input("x", x).input("y", y).input("k", k).run()?.try_into()
    };
    for _ in 0..2 {
        assert_eq!(add(&[1, 2], &[1, 1], 10).unwrap(), [12, 13]);
        assert!(message(add(&[1, 2], &[1, 1], 300)).contains("does not fit in u8"));
        assert!(message(add(&[1, 2], &[1, 1], 300)).contains("does not fit in u8"));
        assert!(add(&[1, 2], &[1, 1, 1], 10).is_err());
    }
}

#[test]
fn names_decide_the_operands_whatever_their_order() {
    let kernel = Kernel::parse("a - b").unwrap();
    let difference = |first, second| -> Vec<i32> {
        kernel
            .call()
            .input(first, &[5, 5])
            .input(second, &[1, 2])
            .run()
            .unwrap()
            .try_into()
            .unwrap()
    };
    assert_eq!((difference("a", "b"), difference("b", "a")), (vec![4, 3], vec![-4, -3]));
}

#[test]
fn an_input_may_be_called_out() {
    let (kernel, mut y) = (Kernel::parse_expression("out + 1").unwrap(), [0; 2]);
    kernel.call().output("out", &mut y).input("out", &[1, 2]).run().unwrap();
    assert_eq!(y, [2, 3]);
    assert_eq!(Vec::<i32>::try_from(eval!("out + 1", out = &mut y).unwrap()).unwrap(), [3, 4]);
}

#[test]
fn a_prepared_call_follows_its_arguments() {
    let kernel = Kernel::parse("y = k * x;").unwrap();
    for target in interpreter_and_targets() {
        let call = kernel.call().describe("y", "i8[4]").unwrap().describe("x", "i8[4]").unwrap();
        let mut scale = call.input("k", 1).target(target).prepare().unwrap();
        let (mut y, mut wide) = ([0i8; 4], Array2::<f64>::zeros((2, 2)));
        scale.run((&mut y, &[1i8, 2, 3, 4], 2)).unwrap();
        scale.run((&mut y[1..], &[1i8, 2, 3], -3)).unwrap();
        assert_eq!(y, [2, -3, -6, -9]);
        scale.run(vec![(&mut wide).into(), (&[1.0, 2.0]).into(), Argument::from(0.5)]).unwrap();
        assert_eq!(wide, array![[0.5, 1.0], [0.5, 1.0]]);

        scale.run((&mut y, &[1i8; 4], 1)).unwrap();
        assert!(message(scale.run((&mut y, &[1i8; 4], 200))).contains("does not fit in i8"));
        assert!(message(scale.run((&mut y, &[1i8; 4], 200))).contains("does not fit in i8"));
        assert_eq!(
            message(scale.run((&y, &[1i8; 4], 1))),
            "`y` is assigned; borrow it with `&mut`"
        );
        assert_eq!(
            message(scale.run((&mut y,))),
            "the call was prepared with 3 arguments (y, x, k), but is given 1"
        );
        scale.run((&mut y, &[1i8; 4], 7)).unwrap();
        assert_eq!(y, [7; 4]);
    }
}

#[test]
fn an_extent_from_a_number_follows_the_number() {
    let kernel = Kernel::parse("index(shape=[n])").unwrap();
    let mut count = kernel.call().input("n", 3).prepare().unwrap();
    for n in [3, 70, 1, 0, 70, 2] {
        let found: Vec<i64> = count.run((n,)).unwrap().try_into().unwrap();
        assert_eq!(found, Vec::from_iter(0..n));
    }
    assert!(count.run((-1,)).is_err());
    assert!(message(kernel.specialize([("n", "i64")], Target::Avx2)).contains("give its value"));
}

#[test]
fn an_output_too_large_for_memory_is_an_error() {
    let kernel = Kernel::parse("uniform(1)").unwrap();
    for target in interpreter_and_targets() {
        let error = kernel.call().shape(&[1 << 58]).target(target).run().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Memory, "{error}");
        assert!(kernel.call().shape(&[1 << 40; 3]).target(target).run().is_err());
        assert!(kernel.call().shape(&[1; 33]).target(target).run().is_err());
    }
}

#[test]
fn a_target_that_cannot_run_here_still_emits() {
    let foreign = if cfg!(target_arch = "aarch64") { Target::Avx2 } else { Target::Neon };
    let kernel = Kernel::parse("x + 1").unwrap();
    let call = || kernel.call().input("x", &[1f32; 4]).target(foreign);
    assert_eq!(call().run().unwrap_err().kind(), ErrorKind::Target);
    assert!(call().specialize().unwrap().emit(Stage::Asm).unwrap().contains("add"));
}

#[test]
fn descriptions_give_outputs_but_do_not_run() {
    let source = "kernel first(x: f32[n]) -> (y: f32[n]) { y = x; }
                  kernel rows(x: u8[n, 3]) -> (y: u64[n, 1], z: u64[3]) { y = sum(x, axis=1); z = 0; }";
    let kernel = Kernel::parse_named(source, "rows").unwrap();
    let shapes = |operands: &[(&str, &str)]| -> Vec<_> {
        let specialized = kernel.specialize(operands.iter().copied(), Target::Avx2).unwrap();
        specialized.outputs().iter().map(|output| output.shape.clone()).collect()
    };
    assert_eq!(shapes(&[("x", " u8[ 5, 3 ] ")]), [Some(vec![5, 1]), Some(vec![3])]);
    assert_eq!(shapes(&[]), [None, Some(vec![3])]);
    assert!(
        message(kernel.call().describe("x", "u8[5,3]").unwrap().run()).contains("only described")
    );
    for faulty in ["", "byte[5,3]", "u8[5,3", "u8[5,,3]", "u8[-5,3]"] {
        assert!(message(kernel.call().describe("x", faulty)).contains("is not a type such as"));
    }
}

#[test]
fn results_convert_only_to_their_own_type_and_rank() {
    let result = || eval!("x + 1", x = &[1f32, 2.0]).unwrap();
    assert!(message(Vec::<f64>::try_from(result())).starts_with("the array holds f32, not f64"));
    assert_eq!(message(f32::try_from(result())), "the array is f32[2], not one number");
    assert!(message(Array2::<f32>::try_from(result())).ends_with("does not have 2 axes"));
    assert_eq!(
        message(eval!("a = 1; b = 2;").unwrap().into_array()),
        "the call returned no single output; take one of `a`, `b` by name"
    );
}

#[test]
fn an_update_need_not_read_its_array() {
    let mut x = [1.0f32; 3];
    Kernel::parse("x = 2;").unwrap().call().inout("x", &mut x).run().unwrap();
    assert_eq!(x, [2.0; 3]);
}
