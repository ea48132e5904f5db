//! Tables, loops and scans as trees.

use lanefuse_frontend::{Builder, Definition, Expr, Script};
use lanefuse_ir::Type;

use crate::run::{run, run_definition};

/// Checks a script's text, and that it and its trees both give `wanted`.
#[track_caller]
fn assert_script(script: &Script, text: &str, call: &str, wanted: &str) {
    assert_eq!(script.to_string(), text);
    assert_eq!(run(text, call), wanted);
    assert_eq!(run_definition(&Definition::from_script(script).unwrap(), call), wanted);
}

fn refusal(script: &Script) -> String {
    Definition::from_script(script).unwrap_err().message().to_owned()
}

#[test]
fn a_fault_points_into_the_text() {
    let mut script = Script::new();
    script.assign("y", Expr::input("t").at([Expr::input("i") + 1]));
    let wanted = "index 2 is out of range for axis 0, which has 2 elements";
    assert_script(&script, "y = t[i + 1];", "t=f32[2] i=i32[2]", wanted);
    let definition = Definition::from_script(&script).unwrap();
    let checked = crate::Call::new("t=f32[2] i=i32[2]").check(&definition).unwrap();
    assert_eq!(checked.fault([1, 2], &[2; 8]).unwrap().span(), Some(6..11));
}

#[test]
fn a_tree_is_computed_again_in_a_loop_that_assigns_what_it_reads() {
    let (x, mut script) = (Expr::input("x"), Script::new());
    let (twice, fixed) = (&x * 2, Expr::input("c") + 1);
    script.assign("y", &twice + &fixed);
    script.repeat("k", 0..2, |body, k| {
        body.repeat("j", 0..1, |body, _| body.assign(&x, &twice + &fixed * k));
    });
    script.assign("z", twice);
    let text = "let _0 = c + 1;\ny = x * 2 + _0;\nfor k in 0..2 {\n    for j in 0..1 {\n        \
        x = x * 2 + _0 * k;\n    }\n}\nz = x * 2;";
    assert_script(&script, text, "x=f32[1]:1 c=2", "f32[1]:7 f32[1]:5 f32[1]:14");
}

#[test]
fn a_condition_that_shares_parts_is_written_as_a_function() {
    let (x, mut script) = (Expr::input("x"), Script::new());
    let next = &x + 1;
    let goes_on = Expr::call("less", [&next * &next, 10.into()]);
    script.repeat_while("_", 0..9, goes_on, |body, _| body.assign(&x, next));
    let text = "fn _1() { let _0 = x + 1; less(_0 * _0, 10) }\n\
        for _ in 0..9 while _1() {\n    x = x + 1;\n}";
    assert_script(&script, text, "x=f32[2]:0,7", "f32[2]:3,7");
}

#[test]
fn a_scan_shares_what_it_uses_from_outside() {
    let (scaled, mut script) = (Expr::input("state") * 2, Script::new());
    let top = Expr::call("max", [scaled.clone()]);
    let step = |state: Expr, x: Expr| {
        let total = state.at([0]) + x;
        Expr::list([total.clone(), total - &top])
    };
    script.assign("y", Expr::scan(step, [0, 0], scaled).at([1]) + &top);
    let text = "fn _3(state_, element) { let _2 = state_[0] + element; [_2, _2 - _1] }\n\
        let _0 = state * 2;\nlet _1 = max(_0);\ny = scan(_3, [0, 0], _0)[1] + _1;";
    assert_script(&script, text, "state=f32[3]", "f32[3]:0,2,6");
}

#[test]
fn what_belongs_to_a_loop_or_a_scan_stays_there() {
    let (x, mut script, mut leaked) = (Expr::input("x"), Script::new(), None);
    script.repeat("k", 0..2, |body, k| leaked = Some(body.define(k)));
    script.assign("y", leaked.take().unwrap());
    assert_eq!(refusal(&script), "this value was defined inside a loop that has ended");

    let inner = |outer: Expr, _| Expr::scan(|state, _| state + outer, 0, &x);
    let _ = Expr::scan(|state, _| leaked.insert(state).clone(), 0, &x);
    for faulty in [Expr::scan(inner, 0, &x), leaked.unwrap() + 1] {
        let mut script = Script::new();
        script.assign("y", faulty);
        assert_eq!(refusal(&script), "a scan's state or element is used outside its own function");
    }
}

#[test]
fn a_builder_checks_a_loop_as_a_whole() {
    let mut builder = Builder::new();
    let x = builder.array("x", Type::F32, &[3]).unwrap();
    let sums = Expr::scan(|state, x| Expr::call("abs", [state + x]), 0, &x);
    assert_eq!(builder.define(&sums).unwrap().shape, [3]);
    let s = builder.define_mut("s", &x).unwrap();
    let error = builder.repeat("k", 0..2, |body, _| body.assign(&s, s.at([1..]))).unwrap_err();
    assert_eq!(error.message(), "`s` changes shape from [3] to [2] in each round");
    builder.repeat("k", 0..2, |body, k| body.update(&s, |old| old + sums.at([k + 1]))).unwrap();
    builder.assign("y", s + sums.with("reverse", true)).unwrap();
    assert_eq!(run_definition(&builder.finish().unwrap(), "x=f32[3]"), "f32[3]:7,8,8");
}
