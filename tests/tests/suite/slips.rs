//! Formulas that could be read two ways: each gives the right value, or is refused.

use crate::language::{gives, refused, same};

#[test]
fn a_product_of_bools_is_a_bool() {
    let bools = "a = bool[true, false]; b = bool[true, true]";
    gives("where(~(a*b), 1, 0)", bools, "i64[0, 1]");
    for source in ["a * b", "multiply(a, b)", "MULTIPLY(a, b)", "a * true * b"] {
        gives(source, bools, "bool[true, false]");
    }
    gives("a*b + a", bools, "i32[2, 0]");
}

#[test]
fn a_count_of_bools_widens_no_float() {
    for ty in ["f16", "bf16", "f32", "f64"] {
        let x = format!("x = {ty}[-2, 0, 4]");
        for source in [
            "((x > 0) - (x < 0)) * x",
            "0.5 * ((x > 0) - (x < 0)) * 2 * x",
            "(2*((x > 0) + (x > 1)) - (x > 2) - 2*((x > 0) + (x > 3) - (x > 1)) - (x < 0)) * x",
            "where(x == 0, 0, (x > 0) - (x < 0)) * x",
            "max((x > 0) + (x > 9)) * abs(x)",
        ] {
            gives(source, &x, &format!("{ty}[2.0, 0.0, 4.0]"));
        }
    }
    gives("x = (x > 0) + (x > 1)", "x = f32[0, 1, 2]", "x = f32[0.0, 1.0, 2.0]");
    gives("(p + p) / 4", "p = bool[true]", "f64[0.5]");
    // Once it is cast or meets an integer array, it is an `i32` like any other.
    gives("i32(p + p) * x", "p = bool[true]; x = f32[1]", "f64[2.0]");
    gives("(p + p + n) * x", "p = bool[true]; n = u8[1]; x = f32[1]", "f64[3.0]");
}

#[test]
fn a_weak_float_finds_the_half_that_stores_it() {
    for ty in ["f16", "bf16"] {
        let x = format!("x = {ty}[0.1, 0.05]");
        for source in [
            "x == 0.1",
            "0.1 <= x",
            "x >= 0.1 && x <= 0.1",
            "!(x != 1 / 10)",
            "-x == -0.1",
            "max(abs(x), 0) == 0.1",
            "where(x > 0, x, nan) == 0.1",
            "x > 0.07 && max(x) == 0.1",
        ] {
            gives(source, &x, "bool[true, false]");
        }
        gives("x == t", &format!("{x}; t = 0.1"), "bool[true, false]");
    }
    gives("f16(x) == 0.1", "x = f64[0.1]", "bool[true]");
    // A temporary is not rounded, so neither is the number; nor is an integer or a typed float.
    gives("x / 10 == 0.1", "x = f16[1]", "bool[true]");
    gives("p = x == 2049; q = x == 2049f32", "x = f16[2048]", "p = bool[false]; q = bool[false]");
    // A number that overflows the type still goes by value.
    for limit in ["1e6", "t + 0*t"] {
        let source = format!("p = x < {limit}; q = x == {limit}; r = x > {limit} + 0*t");
        let expected = "p = bool[true, false]; q = bool[false, false]; r = bool[false, true]";
        gives(&source, "x = f16[65504, inf]; t = 1e6", expected);
    }
}

#[test]
fn narrow_integers_do_not_wrap_and_then_widen() {
    let bands = "N = u16[1000]; R = u16[2000]";
    refused("(N - R) / (N + R)", bands, "`f32(N) - R`, or write `u16(N - R)`");
    gives("(f32(N) - R) / (f32(N) + R)", bands, "f32[-0.33333334]");
    gives("u16(N - R) / 2", bands, "f32[32268.0]");
    refused("sum(a**2)", "a = u8[200, 100]", "`a**2` may wrap in u8");
    gives("sum(i64(a)**2)", "a = u8[200, 100]", "i64(50000)");
    refused("(1 - mask) * x", "mask = u8[1]; x = f32[2]", "`1 - f32(mask)`");
    gives("(1.0 - mask) * x", "mask = u8[0]; x = f32[2]", "f32[2.0]");
}

#[test]
fn where_doubt_starts_passes_and_ends() {
    let with = |ty: &str| format!("a = {ty}[100, 3]; b = {ty}[1, 120]");
    let sources =
        ["a + b", "a - b", "a * b", "a ** b", "-a + 0*b", "square(a) // b", "fma(a, b, a)"];
    for (source, ty) in sources.iter().flat_map(|s| ["i8", "u8", "i16", "u16"].map(|ty| (s, ty))) {
        refused(&format!("f32({source})"), &with(ty), "may wrap");
    }
    for ty in ["u32", "u64"] {
        refused("f64(a - b)", &with(ty), "may wrap");
        refused("sum((a - b) ** 2)", &with(ty), "may wrap");
        gives("f64(a * b + a)", &with(ty), "f64[200.0, 363.0]");
    }
    gives("f64(a - b)", &with("i32"), "f64[99.0, -117.0]");

    let bytes = with("u8");
    for passed in
        ["where(a > b, d, 0)", "min(d, a)", "max(d)", "clamp(d, 0, 9)", "d // 2", "d % 10", "+d"]
    {
        refused(&format!("let d = a - b; i32({passed})"), &bytes, "`a - b` may wrap");
    }
    refused("d = a - b; y = d / 2", &bytes, "`a - b` may wrap");
    refused("fn less(p, q) = p - q; less(a, b) / 2", &bytes, "`p - q` may wrap");
    for (ended, expected) in [
        ("d & 0xff", "i32[99, 139]"),
        ("d >> 1", "i32[49, 69]"),
        ("d % 16", "i32[3, 11]"),
        ("u8(d)", "i32[99, 139]"),
        ("i8(d)", "i32[99, -117]"),
        ("bitcast(d, i8)", "i32[99, -117]"),
        ("d > 100", "i32[0, 1]"),
        ("where(d, 1, a)", "i32[1, 1]"),
    ] {
        gives(&format!("let d = a - b; i32({ended})"), &bytes, expected);
    }
}

#[test]
fn what_a_doubtful_value_may_not_do() {
    let bytes = "a = u8[200]; b = u8[100]";
    for usage in [
        "u16(d)",
        "d + 1u16",
        "d + 1i8",
        "d * 0.5",
        "sqrt(d)",
        "d & 1u16",
        "abs(d)",
        "sum(d)",
        "prod(d)",
        "mean(d)",
        "var(d)",
        "std(d)",
        "d > 256",
        "-1 < d",
        "d < 0.5",
        "d == 1u16",
    ] {
        refused(&format!("let d = a + b; {usage}"), bytes, "may wrap");
    }
    refused("a + b", &format!("{bytes}; out = u16[0]"), "may wrap");
    refused("a + b > t", &format!("{bytes}; t = 256"), "outside that type");
    gives("a + b > t", &format!("{bytes}; t = 43"), "bool[true]");
    gives("(a + b) // 2", bytes, "u8[22]");
}

#[test]
fn what_cannot_wrap_is_not_doubtful() {
    let x = "x = u8[10, 250]";
    for (source, expected) in [
        ("255 - x", "245.0, 5.0"),
        ("u16(x) * x + 255", "355.0, 62755.0"),
        ("i16(x) - 128", "-118.0, 122.0"),
        ("(x >> 1) + x // 2", "10.0, 250.0"),
        ("(x & 15) ** 2", "100.0, 100.0"),
        ("(x > 10) * x", "0.0, 250.0"),
        ("max(x, 20) - 20", "0.0, 230.0"),
        ("x % 100 + where(x > 10, 156, 0)", "10.0, 206.0"),
        ("x - min(x)", "0.0, 240.0"),
        ("max(x, axis=0) - x", "240.0, 0.0"),
        ("x // 2 - min(x // 2)", "0.0, 120.0"),
        ("max(x, ~x) - min(x, ~x)", "235.0, 245.0"),
    ] {
        gives(&format!("f32({source})"), x, &format!("f32[{expected}]"));
    }
    for source in ["254 - x", "u16(x) * x + 511", "x % 100 + 157", "min(x) - x", "x - min(~x)"] {
        refused(&format!("f32({source})"), x, "may wrap");
    }
    // A signed distance need not fit its type.
    let normalised = "(x - min(x)) / (max(x) - min(x))";
    gives(normalised, "x = i16[-30000, 0, 30000]", "f32[0.0, 0.5, 1.0]");
    gives(normalised, "x = u32[1, 2, 5]", "f64[0.0, 0.25, 1.0]");
}

#[test]
fn a_kept_axis_makes_no_outer_product() {
    let labelled = "x = i64[[1, 0, 0], [0, 1, 0], [0, 0, 1]]; y = i64[0, 1, 2]";
    gives("mean(argmax(x, axis=1, keepdims=false) == y)", labelled, "f64(1.0)");
    gives("sum(argmax(x, axis=1, keepdims=true) == y)", labelled, "i64(3)");
    for source in [
        "mean(argmax(x,axis=1)==y)",
        "y - sqrt(f32(sum(x, axis=1)) + 1)",
        "where(any(x, axis=-1), y, 0)",
        "m = max(x, axis=1); z = m * y",
        "(max(x, axis=1) - min(x, axis=1)) * y",
        "max(sum(x, axis=1) * 2, 0) ** y",
    ] {
        refused(source, labelled, "keepdims=false");
    }
    refused("sum(x, axis=1) + y", "x = i64[[1], [2]]; y = i64[1, 2]", "keepdims=false");
    let cube = "index(shape=[2, 2, 2])";
    refused(&format!("sum({cube}, axis=1) + index(shape=[2, 2])"), "", "keepdims=false");
    let twice = format!("sum(sum({cube}, axis=2), axis=0, keepdims=false) + y");
    refused(&twice, "y = i64[1, 2]", "keepdims=false");
}

#[test]
fn a_kept_axis_may_stretch_along_what_it_reduced() {
    let given = "x = f32[[1, 3], [4, 0]]; w = f32[1, 10]";
    gives("w * mean(x, axis=1) * x", given, "f32[[2.0, 60.0], [8.0, 0.0]]");
    same("y = w * mean(x, axis=1); z = x * w", "y = w * 2 + 0 * x; z = x * w", given);
    gives("mean(x, axis=0) * w", given, "f32[[2.5, 15.0]]");
    gives("sum(x, axis=[0, 1]) * w", given, "f32[[8.0, 80.0]]");
    let column = "x = f32[[1], [2]]; w = f32[1, 10]";
    gives("(x + mean(x, axis=1)) * w", column, "f32[[2.0, 20.0], [4.0, 40.0]]");
}

#[test]
fn keepdims_is_numpys() {
    let x = "x = i64[[1, 2], [3, 5]]";
    for name in "sum prod mean var std min max any all argmin argmax".split(' ') {
        same(&format!("{name}(x, axis=1, keepdims=true)"), &format!("{name}(x, axis=1)"), x);
        same(&format!("{name}(x, keepdims=true)"), &format!("{name}(x, axis=[0, 1])"), x);
        same(&format!("{name}(x, axis=[0, 1], keepdims=false)"), &format!("{name}(x)"), x);
    }
    let rows = "sum(x, axis=1, keepdims=false)";
    gives(rows, x, "i64[3, 8]");
    gives("sum(x, axis=0, keepdims=false)", x, "i64[4, 7]");
    gives("sum(a, keepdims=true)", "a = 2", "i64(2)");
    // It lines up with the last axis, when it is broadcast and when it is stored.
    gives(&format!("x + {rows}"), x, "i64[[4, 10], [6, 13]]");
    gives(&format!("x = {rows}"), x, "x = i64[[3, 8], [3, 8]]");
    gives(rows, &format!("{x}; out = i64[[0, 0], [0, 0]]"), "i64[[3, 8], [3, 8]]");
    refused(rows, &format!("{x}; out = i64[[0], [0]]"), "has shape [2, 1]");
    gives(&format!("y = {rows}; z = y * y"), x, "y = i64[3, 8]; z = i64[9, 64]");

    let bytes = "x = u8[[1, 2], [3, 5]]";
    let [most, least] = ["max", "min"].map(|name| format!("{name}(x, axis=1, keepdims=false)"));
    gives(&format!("f32({most} - {least})"), bytes, "f32[1.0, 2.0]");
    refused(&format!("f32(x - {least})"), bytes, "may wrap");
}

#[test]
fn constant_integers_are_exact() {
    gives("6.022*10**23", "", "f64(6.022e23)");
    for (source, expected) in [
        ("0.5 / 10**23", "f64(5e-24)"),
        ("-1e300 * 10**300", "f64(-inf)"),
        ("1e-320 / 10**300", "f64(0.0)"),
        ("10**23 / 10**22", "f64(10.0)"),
        ("(10**30 + 7) / 3**40", "f64(82252633399.69958)"),
        ("10**-30", "f64(1e-30)"),
        ("10**30 + 1 - 10**30", "i64(1)"),
        ("-10**30 // 7 % 1000", "i64(142)"),
        ("(1 << 100) >> 98", "i64(4)"),
        ("0x1_0000_0000_0000_0000 - 1", "u64(18446744073709551615)"),
        ("-9223372036854775809 + 2", "i64(-9223372036854775807)"),
        ("2**63 - 2**64", "i64(-9223372036854775808)"),
        ("2**64 + 1 > 2**64", "bool(true)"),
        ("(-1)**(10**30 + 1)", "i64(-1)"),
        ("2**1023", "f64(8.98846567431158e307)"),
        ("u8(2**64 + 3)", "u8(3)"),
    ] {
        gives(source, "", expected);
    }
    gives("y / 2**64", "y = f64[1]", "f64[5.421010862427522e-20]");
    gives("y / 2**64", "y = f32[1]", "f32[5.421011e-20]");
    gives("y / 51090942171709440000", "y = f64[1]", "f64[1.9572941063391263e-20]");
    gives("y * where(y > 0, 10**20, 0)", "y = f64[1, -1]", "f64[1e20, -0.0]");
    gives("n * 10**20 * y", "n = 3; y = f64[1]", "f64[3e20]");
    let greatest = "x = u64[18446744073709551615]";
    gives("p = x < 2**64; q = x == 2**64", greatest, "p = bool[true]; q = bool[false]");
    for source in ["x + 2**64", "x % 2**64", "x & 2**70", "popcount(2**64) + x", "x * 2**1024"] {
        refused(source, greatest, "overflows");
    }
    refused("9 ** 9 ** 9 ** 9", "", "overflows");
    refused("y * (1e30 * 1e30)", "y = f32[1e-30]", "too large for f32");
}

#[test]
fn a_weak_power_that_meets_a_float_is_a_float() {
    for n in 0..=22 {
        let given = format!("n = {n}; y = f64[1]");
        gives("10**-n * y", &given, &format!("f64[{:?}]", 1.0 / 10u128.pow(n) as f64));
        gives("10**n * y", &given, &format!("f64[{:?}]", 10u128.pow(n) as f64));
    }
    gives("10**-n * y", "n = 3; y = f32[1]", "f32[0.001]");
    gives("(1 - 5 * 10**-n) * y", "n = 1; y = f32[1]", "f32[0.5]");
    gives("y / (2**n - 1)", "n = 64; y = f32[1]", "f32[5.421011e-20]");
    gives("y < 2**n", "n = 200; y = f32[1e38, inf]", "bool[true, false]");
    gives("y * 2**where(y > 0, 70, -n)", "n = 1; y = f32[1, -1]", "f32[1.1805916e21, -0.5]");
    gives("y / -(n**2)", "n = 0; y = f32[1]", "f32[inf]");
    // These would cancel as floats.
    gives("(2**n + 1 - 2**n) * y", "n = 60; y = f64[1]", "f64[1.0]");
    refused("(2**n + 1 - 2**n) * y", "n = 64; y = f64[1]", "overflows");
}

#[test]
fn other_weak_arithmetic_is_right_or_refused() {
    let large = "n = 4611686018427387904; y = f64[1]";
    for source in ["n + n", "-n - n - 1", "n * 2", "square(n)", "n << 1", "abs(-n - n)", "n**2 % 7"]
    {
        refused(&format!("y * ({source})"), large, "overflows");
    }
    gives("y * (n - 1 + n - n * 1 + 1)", large, "f64[4.611686018427388e18]");
    refused("10**-n", "n = 3", "negative exponent");
    for source in ["x * 10**-n", "x ** -n", "x ** -1 * n", "pow(x, where(x > 0, n, -1))"] {
        refused(source, "n = 3; x = i32[2]", "negative exponent");
    }
}

#[test]
fn arithmetic_on_a_weak_where_is_right_or_refused() {
    refused("A + 2*where(A > 0, 200, 0)", "A = u8[0, 5]", "400 does not fit in u8");
    gives("i32(A) + 2*where(A > 0, 200, 0)", "A = u8[0, 5]", "i32[0, 405]");
    gives("A + u8(2*where(A > 0, 200, 0))", "A = u8[0, 5]", "u8[0, 149]");
    // Each fits with the first `n`, and not with the second.
    for (source, [good, bad], expected) in [
        ("w + where(A > 9, 1, 5)", [250, 251], "7, 255"),
        ("w - 2", [2, 1], "0, 0"),
        ("-w * -3", [85, 86], "6, 255"),
        ("(w - 3) ** 2", [18, 19], "1, 225"),
        ("abs(w - 2) - 0", [-253, -254], "0, 255"),
        ("w // 2", [511, 512], "1, 255"),
        ("1 << w", [7, 8], "4, 128"),
        ("2 ** w", [7, 8], "4, 128"),
        ("min(w * w, 300)", [15, 16], "4, 225"),
        ("(w > 2) * n", [255, 256], "0, 255"),
    ] {
        let source = format!("let w = where(A > 0, n, 2); A * 0 + ({source})");
        gives(&source, &format!("A = u8[0, 5]; n = {good}"), &format!("u8[{expected}]"));
        refused(&source, &format!("A = u8[0, 5]; n = {bad}"), "does not fit in u8");
    }
    refused("y * (where(y > 0, 2**62, 0) * 2)", "y = f64[1]", "overflows");
}
