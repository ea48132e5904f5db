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
