//! A `Builder` knows each value's type and shape at once, and gives the kernel that text does.

use lanefuse_frontend::{Builder, Expr, Number, Value, ix};
use lanefuse_ir::Type;
use lanefuse_ir::graph::simplify;

use crate::{Call, graph};

fn of(function: &str, x: impl Into<Expr>) -> Expr {
    Expr::call(function, [x.into()])
}

fn described(value: &Value) -> String {
    format!("{}{}{:?}", if value.is_weak { "weak " } else { "" }, value.ty, value.shape)
}

fn assert_means(builder: &Builder, text: &str, call: &str) {
    let checked = Call::new(call).check(&builder.finish().unwrap()).unwrap();
    assert_eq!(simplify(checked.graph()).to_string(), graph(text, call), "{builder:?}");
}

#[test]
fn types_and_shapes() {
    let mut builder = Builder::new();
    let x = &builder.array("x", Type::U8, &[4, 6]).unwrap();
    let n = &builder.number("n", Number::weak(5.into())).unwrap();
    for (tree, expected) in [
        (x / 255, "f32[4, 6]"),
        (n * x.extent(0), "weak i64[]"),
        (x.shape(), "weak i64[2]"),
        (x.at(ix![1..-1, ..n;2]), "u8[2, 3]"),
        (of("sum", x).with("axis", 1), "u64[4, 1]"),
        (of("pad", x.t()).with("pad_width", n).with("mode", "edge"), "u8[16, 14]"),
        (of("uniform", n), "f32[4, 6]"),
    ] {
        assert_eq!(described(&builder.define(&tree).unwrap()), expected, "{tree}");
    }
}

#[test]
fn inputs_outputs_and_updates_come_in_any_order() {
    let mut builder = Builder::new();
    let before = builder.array("u", Type::F32, &[8]).unwrap();
    builder.assign("y", &before * 2).unwrap();
    let w = builder.array("w", Type::F32, &[7]).unwrap();
    builder.update(Expr::input("u").at([1..]), |old| old + &w).unwrap();
    let change = builder.define_mut("change", Expr::input("u") - &before).unwrap();
    builder.assign(change.at([0]), 1).unwrap();
    builder.assign("z", change).unwrap();
    let text = "let before = u; y = u * 2; u[1:] += w;
        let mut change = u - before; change[0] = 1; z = change;";
    assert_means(&builder, text, "u=f32[20] w=f32[19]");
}

#[test]
fn an_error_comes_at_its_operation_and_changes_nothing() {
    let mut builder = Builder::new();
    let x = &builder.array("x", Type::U16, &[4, 6]).unwrap();
    let n = &builder.number("n", Number::weak(9.into())).unwrap();
    let wrapped = &builder.define(x - 1).unwrap();
    let before = builder.script().clone();
    for (tree, message) in [
        (x + x.t(), "shapes [4, 6] and [6, 4] do not broadcast"),
        (x.at([n]), "index 9"),
        (wrapped / 2.0, "`_0 - 1` may wrap in u16"),
        (of("max", x.at([..0])), "`max` of no elements"),
        (of("sine", x), "there is no function `sine`"),
        (of("uniform", 0.5), "a seed must be an integer"),
        (Expr::input("y") + 1, "the input `y` has no value"),
    ] {
        let error = builder.define(tree).unwrap_err();
        assert!(error.message().starts_with(message) && error.span().is_some(), "{error}");
    }
    for (verdict, message) in [
        (builder.assign("n", 1), "`n` is assigned, so it must be an array"),
        (builder.assign("x", 0.5), "`x` is u16, which cannot hold"),
        (builder.assign(x.at([0]), 1), "only a name or a part of one"),
        (builder.array("x", Type::F32, &[]).map(drop), "`x` is defined twice"),
        (builder.array("y", Type::F32, &[2; 33]).map(drop), "this array is over the limit"),
    ] {
        let error = verdict.unwrap_err();
        assert!(error.message().starts_with(message), "{error}");
    }
    assert_eq!(*builder.script(), before);
    builder.assign("y", wrapped * n + x).unwrap();
    assert_means(&builder, "y = (x - 1) * n + x", "x=u16[4,6] n=9");
}

#[test]
fn faults_of_the_whole_kernel_come_at_the_end() {
    let mut builder = Builder::new();
    let x = builder.array("x", Type::F32, &[4, 6]).unwrap();
    let labels = builder.array("labels", Type::I64, &[4]).unwrap();
    builder.assign("y", of("argmax", x).with("axis", 1) - labels).unwrap();
    assert!(builder.finish().unwrap_err().message().contains("keeps its axis"));

    let mut builder = Builder::new();
    let n = builder.number("n", Number::weak(i64::MAX.into())).unwrap();
    builder.assign("y", &n * &n).unwrap();
    assert!(builder.finish().unwrap_err().message().contains("overflows"));
}

#[test]
fn a_slice_of_one_element_broadcasts() {
    let mut builder = Builder::new();
    let x = builder.array("x", Type::F32, &[5]).unwrap();
    let last = builder.define(x.at([4..])).unwrap();
    let sum = builder.define(&x + &last).unwrap();
    assert_eq!([&last, &sum].map(described), ["f32[1]", "f32[5]"]);
    assert!(builder.define(&x + x.at([3..])).is_err());
    builder.assign("y", sum).unwrap();
    assert_means(&builder, "y = x + x[4:]", "x=f32[5]");
}

#[test]
fn no_later_input_changes_a_generators_shape() {
    let mut builder = Builder::new();
    let x = builder.array("x", Type::F32, &[5]).unwrap();
    builder.assign("y", &x + of("uniform", 1).with("shape", x.shape())).unwrap();
    builder.array("w", Type::F32, &[2, 1]).unwrap();
    assert_eq!(builder.define(of("uniform", 1)).unwrap().shape, [2, 5]);
    let error = builder.array("v", Type::F32, &[3, 1, 1]).unwrap_err();
    assert!(error.message().contains("after a generator"), "{error}");
}

#[test]
fn scripts_are_equal_whatever_the_sizes_and_numbers() {
    let script = |length, gain: f64, offset: i32| {
        let mut builder = Builder::new();
        let x = builder.array("x", Type::F32, &[length]).unwrap();
        let gain = builder.number("gain", Number::weak(gain.into())).unwrap();
        builder.assign("y", &x * gain + offset).unwrap();
        builder.script().clone()
    };
    assert_eq!(script(4, 0.5, 1), script(100, 2.0, 1));
    assert_ne!(script(4, 0.5, 1), script(4, 0.5, 2));
}
