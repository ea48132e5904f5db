//! Indices that the kernel computes, and running values.

use insta::assert_snapshot;
use lanefuse_frontend::Definition;

use crate::run::assert_runs;
use crate::views::refused;
use crate::{Call, check};

const ARRAYS: &str = "t=f32[4]:10,11,12,13 x=i32[2,3] c=u8[2,3,2] i=i32[3]:3,-4,1 j=u8[2]:1,0 \
    none=i32[0] h=f16[3]:0.5,1.5,2.5 far=u64[2]:1,9223372036854775808 w=f32[3]:0.5,1,2";

#[test]
fn arrays_index_as_in_numpy() {
    assert_runs(
        ARRAYS,
        &[
            ("t[i]", "f32[3]:13,10,11"),
            ("h[j]", "f16[2]:1.5,0.5"),
            ("t[[0, 2]]", "f32[2]:10,12"),
            ("[5, 7][j] * j", "u8[2]:7,0"),
            ("x[j]", "i32[2,3]:3,4,5,0,1,2"),
            ("x[:, j]", "i32[2,2]:1,0,4,3"),
            ("x[j, j]", "i32[2]:4,0"),
            ("x[j[:, None], j]", "i32[2,2]:4,3,1,0"),
            ("x[j, 1:]", "i32[2,2]:4,5,1,2"),
            ("c[:, j, ::-1]", "u8[2,2,2]:3,2,1,0,9,8,7,6"),
            ("c[j, :, j]", "u8[2,3]:7,9,11,0,2,4"),
            ("c[0, :, j]", "u8[2,3]:1,3,5,0,2,4"),
            ("c[:, 0, j]", "u8[2,2]:1,0,7,6"),
            ("x[:, argmax(w)]", "i32[2]:2,5"),
            ("t[none]", "f32[0]:"),
            ("none[none]", "i32[0]:"),
            ("take(x, i)", "i32[3]:3,2,1"),
            ("take(x, j, axis=1)", "i32[2,2]:1,0,4,3"),
            ("take(w, i, mode=\"clip\")", "f32[3]:2,0.5,1"),
            ("take(w, i, mode=\"wrap\")", "f32[3]:0.5,2,1"),
            ("take_along_axis(x, argmax(x, axis=1), axis=1)", "i32[2,1]:2,5"),
            ("take_along_axis(x, x % 2, 0)", "i32[2,3]:0,4,2,3,1,5"),
        ],
    );
}

#[test]
fn a_bad_index_is_named_and_updates_nothing() {
    let beyond =
        |index: &str| format!("index {index} is out of range for axis 0, which has 4 elements");
    assert_runs(
        ARRAYS,
        &[
            ("t[i + 1]", &beyond("4")),
            ("t[i - 1]", &beyond("-5")),
            ("t[far]", &beyond("9223372036854775808")),
            ("where(false, t[i + 2], 0)", &beyond("5")),
            ("t[i + 3] + t[i + 4]", &beyond("6")),
            ("h = h + f16(t[i + 1])", &(beyond("4") + " f16[3]:0.5,1.5,2.5")),
            ("j = j[j]", "u8[2]:0,1"),
            ("bincount(i, length=4)", "index -4 is out of range for 4 bins"),
            ("bincount(j, length=1)", "index 1 is out of range for 1 bin"),
        ],
    );
}

#[test]
fn an_index_that_cannot_miss_is_not_checked() {
    let can_fail = |body: &str| {
        let head = "kernel f(t: f32[256], v: f32[n], p: u8[m], i: i32[m]) -> (y: f32[m])";
        let definition = Definition::parse(&format!("{head} {{ y = {body}; }}")).unwrap();
        definition.check_declared().unwrap().can_fail()
    };
    assert!(
        !["t[p]", "t[i & 255]", "t[i % 256]", "take(v, i, mode=\"clip\")"]
            .into_iter()
            .any(can_fail)
    );
    assert!(["t[i]", "v[p]", "t[i & 511]"].into_iter().all(can_fail));

    // Calls with a shorter table are of another kind.
    let definition = Definition::parse("t[p]").unwrap();
    let long = Call::new("t=f32[256] p=u8[9]").check(&definition).unwrap();
    assert!(!long.can_fail());
    assert_eq!(Call::new("t=f32[255] p=u8[9]").bind(&definition, &long), None);
    let short = check("t[p]", "t=f32[255] p=u8[9]").unwrap();
    assert_eq!(Vec::from_iter(short.fault_descriptions()), ["`p` is out of range in `t[p]`"]);
}

#[test]
fn totals_and_running_values() {
    assert_runs(
        ARRAYS,
        &[
            ("bincount(x % 2, length=3)", "i64[3]:3,3,0"),
            ("bincount(i & 1, w, length=2)", "f64[2]:1,2.5"),
            ("bincount(none, length=2)", "i64[2]:0,0"),
            ("bincount(index(shape=[40000]) % 3, length=3)", "i64[3]:13334,13333,13333"),
            ("cumsum(x)", "i64[6]:0,1,3,6,10,15"),
            ("cumsum(x, axis=0)", "i64[2,3]:0,1,2,3,5,7"),
            ("cumsum(j)", "u64[2]:1,1"),
            ("cumsum(2.5)", "f64[1]:2.5"),
            ("cumprod(h)", "f16[3]:0.5,0.75,1.875"),
            ("cummin(i)", "i32[3]:3,-4,-4"),
            ("let d = i8(i * 32); f32(cummax(d - min(d)))", "f32[3]:224,224,224"),
            ("f32(cummax(j) - j)", "f32[2]:0,1"),
            ("cummax(none)", "i32[0]:"),
        ],
    );
}

#[test]
fn refusals() {
    let report = refused(
        "t=f32[4] x=f32[2,3] i=i32[3] p=u8[3] none=f32[0] n=-1",
        &[
            "t[t]",
            "t[i > 0]",
            "none[i]",
            "x[i[:2], i]",
            "t[i] = 0",
            "take(t, i, mode=\"edge\")",
            "take_along_axis(x, i, axis=1)",
            "x[i[:2], argmax(x, axis=1)]",
            "bincount(i)",
            "bincount(t, length=4)",
            "bincount(i, t, length=4)",
            "bincount(i, length=n)",
            "cumsum(p - 1)",
            "cumsum(mean(x, axis=1), axis=-1)",
        ],
    );
    assert_snapshot!(report);
}
