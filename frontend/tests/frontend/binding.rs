//! One checked kernel serves every later call of its kind.

use lanefuse_frontend::{Argument, Definition};
use lanefuse_ir::Type;
use lanefuse_ir::size::{Spelled, Statement};

use crate::Call;

/// Checks the first call. Each `good` one then binds and has the same graph; no `bad` one binds,
/// and checking it again gives the error.
fn assert_reuse(source: &str, good: &[&str], bad: &[&str]) {
    let definition = Definition::parse(source).unwrap();
    let checked = Call::new(good[0]).check(&definition).unwrap();
    for text in good {
        let call = Call::new(text);
        let fresh = call.check(&definition).unwrap();
        assert_eq!(fresh.graph(), checked.graph(), "{source} with {text}");
        assert_eq!(call.bind(&definition, &checked), call.bind(&definition, &fresh), "{text}");
    }
    for text in bad {
        let call = Call::new(text);
        assert_eq!(call.bind(&definition, &checked), None, "{source} with {text}");
        assert!(call.check(&definition).unwrap_err().span().is_some());
    }
}

#[test]
fn extents_must_agree_only_where_they_meet() {
    assert_reuse(
        "p = a + b; q = c",
        &["a=f32[4,4] b=f32[4] c=f32[4]", "a=f32[0,9] b=f32[9] c=f32[2]"],
        &["a=f32[4,4] b=f32[5] c=f32[4]", "a=f32[4,4] b=f32[0] c=f32[4]"],
    );
    assert_reuse(
        "sum(a, axis=1)",
        &["a=f32[2,3] out=f32[2]", "a=f32[5,2] out=f32[5]"],
        &["a=f32[2,3] out=f32[3]"],
    );
}

#[test]
fn declared_extents_and_scalars() {
    assert_reuse(
        "kernel k(x: mut u8[n, 3], w: u8[n, 1], a: u8) { x = x + w + a }",
        &["x=u8[5,3] w=u8[5,1] a=1", "x=u8[2,3] w=u8[2,1] a=255"],
        &["x=u8[5,4] w=u8[5,1] a=1", "x=u8[5,3] w=u8[4,1] a=1", "x=u8[5,3] w=u8[5,1] a=256"],
    );
}

#[test]
fn weak_numbers_must_fit_in_every_call() {
    assert_reuse("x + a", &["x=i8[2] a=0", "x=i8[2] a=-128"], &["x=i8[2] a=128"]);
    assert_reuse("x + a", &["x=f32[2] a=0.0", "x=f32[2] a=-inf"], &["x=f32[2] a=1e39"]);
    assert_reuse("x + (a - b)", &["x=u8[2] a=1 b=0", "x=u8[2] a=999 b=998"], &["x=u8[2] a=0 b=1"]);
    assert_reuse("x * where(x > 0, a, 1)", &["x=u8[2] a=1"], &["x=u8[2] a=256"]);
    assert_reuse("x + size(x)", &["x=u8[2]", "x=u8[255]"], &["x=u8[256]"]);
    assert_reuse("x < a", &["x=u8[2] a=1", "x=u8[2] a=-1000"], &[]);
    assert_reuse("x + x < a", &["x=u8[2] a=1", "x=u8[2] a=255"], &["x=u8[2] a=256"]);
    assert_reuse("x << a", &["x=u8[2] a=1", "x=u8[2] a=-1000"], &[]);
}

#[test]
fn weak_arithmetic_must_not_overflow_in_any_call() {
    let (most, over) = ("x=f32[2] n=3037000499", "x=f32[2] n=3037000500");
    assert_reuse("x * (n * n)", &["x=f32[2] n=1", most], &[over]);
    assert_reuse("x * n ** 2", &["x=f32[2] n=1", over], &[]);
    assert_reuse(
        "x * 2 ** n",
        &["x=i64[2] n=0", "x=i64[2] n=62"],
        &["x=i64[2] n=63", "x=i64[2] n=-1"],
    );
    assert_reuse("x ** n", &["x=i8[2] n=0", "x=i8[2] n=127"], &["x=i8[2] n=-1"]);
    assert_reuse(
        "x + 2 * where(x > 0, n, 1)",
        &["x=u8[2] n=0", "x=u8[2] n=127"],
        &["x=u8[2] n=128", "x=u8[2] n=-1"],
    );
}

#[test]
fn a_kernel_without_a_call_states_what_must_not_overflow() {
    let requirements = |body: &str| {
        let source = format!("kernel k(x: mut u8[n], y: mut f32[n], t: f32) {{ {body} }}");
        let checked = Definition::parse(&source).unwrap().check_declared().unwrap();
        let required = checked.graph().statements.iter().filter_map(|statement| match statement {
            Statement::Require(it) => Some(Spelled(it, &|_| "n".into()).to_string()),
            _ => None,
        });
        required.collect::<Vec<_>>().join(", ")
    };
    assert_eq!(requirements("y = y / (n * n)"), "n*n fits in i64");
    assert_eq!(requirements("x = x + (n - 1)"), "n - 1 fits in u8");
    assert_eq!(requirements("y = y / (n - 1) * 10 ** -n"), "");
    // No size compares floats, so either branch must do.
    assert_eq!(requirements("x = x + 2 * where(t > 0.5, 100, 0)"), "");
    assert_eq!(requirements("x = x + where(t > 0.5, n, 0)"), "n fits in u8");
}

#[test]
fn extremes_need_elements() {
    assert_reuse("argmax(x, axis=1)", &["x=f32[2,2]", "x=f32[0,2]"], &["x=f32[2,0]"]);
    assert_reuse("p = any(x); q = sum(x)", &["x=f32[2]", "x=f32[0]"], &[]);
}

#[test]
fn scalars_give_extents() {
    assert_reuse(
        "index(shape=[n, n - 1]) + x",
        &["n=3 x=i64[2]", "n=6 x=i64[5]"],
        &["n=3 x=i64[3]", "n=-1 x=i64[2]", "n=2 x=i64[2]"],
    );
    assert_reuse("uniform(0, shape=[n, n])", &["n=1", "n=0", "n=70000"], &["n=4000000000"]);
}

#[test]
fn sizes_must_not_overflow() {
    assert_reuse("a + b", &["a=u8[2,1] b=u8[2]"], &["a=u8[4294967296,1] b=u8[4294967296]"]);
    assert_reuse("sum(a | b)", &["a=u8[2,1] b=u8[2]"], &["a=u8[4294967296,1] b=u8[4294967296]"]);
}

#[test]
fn a_kernel_without_a_call_names_what_gives_each_extent() {
    let source = "kernel k(s: u64, paths: i64, w: f32[steps]) -> (p: f32) {
        p = mean(normal(s, shape=[paths, steps]) * w);
    }";
    let definition = Definition::parse(source).unwrap();
    assert_eq!(definition.dimensions().collect::<Vec<_>>(), ["steps"]);
    let checked = definition.check_declared().unwrap();
    let dims = &checked.graph().dims;
    assert_eq!((dims.len(), dims[1].name.as_deref()), (3, Some("steps")));
    assert!(checked.graph().to_string().contains("require paths >= 0\nlet #2 = paths\n"));
}

#[test]
fn only_a_call_can_compute_an_extent_with_floats() {
    let source =
        "kernel k(x: f32[n]) -> (s: i64) { s = sum(index(shape=[i64(n*0.5), 2*n, 2*3])); }";
    assert_reuse(source, &["x=f32[2]", "x=f32[5]"], &[]);
    let error = Definition::parse(source).unwrap().check_declared().unwrap_err();
    assert!(error.message().contains("ahead-of-time"), "{error}");
    Definition::parse(&source.replace("0.5", "5")).unwrap().check_declared().unwrap();
    assert_eq!(&source[error.span().unwrap()], "i64(n*0.5)");
}

#[test]
fn a_placeholder_types_as_a_number_does() {
    let definition = Definition::parse("index(shape=[n]) * a").unwrap();
    let [n, a] = [Type::I32, Type::F32].map(Argument::Placeholder);
    let checked = definition.check(&[n, a, Argument::Absent], None).unwrap();
    assert_eq!(checked.graph(), Call::new("n=5i32 a=1f32").check(&definition).unwrap().graph());
}
