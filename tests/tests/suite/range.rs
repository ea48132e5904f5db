//! Means, deviations and products whose steps would leave the range that their results lie in.

use lanefuse::{Scalar, Type};
use lanefuse_tests::differential::{Case, Data, Dice, Layout, Place};

/// Unrolled, in one block, and in several.
const LENGTHS: [usize; 4] = [2, 12, 100, 2200];

/// The elements of a row by position, and its result given its length.
type Row<'r> = (&'r dyn Fn(usize) -> f64, &'r dyn Fn(f64) -> f64);

fn sign(k: usize) -> f64 {
    if k.is_multiple_of(2) { 1.0 } else { -1.0 }
}

/// The greatest and the least powers of two in a type, and some near them.
fn extremes(ty: Type) -> Vec<f64> {
    let (top, digits) = (ty.exponent_bias(), ty.fraction_bits() as i32);
    let exponents =
        [top, top - 9, top / 2 + 1, top / 2 - 4, 0, -top / 2, 1 - top, 1 - top - digits];
    exponents.iter().map(|&e| 2f64.powi(e / 2) * 2f64.powi(e - e / 2)).collect()
}

/// Checks the interpreter against the true results, and every target against the interpreter: with
/// the rows innermost, outermost, in two parts, and each by itself.
fn check(function: &str, ty: Type, rows: &[Row<'_>]) {
    let (dice, count) = (&mut Dice::new(0), rows.len().max(19));
    for length in LENGTHS {
        let element = |k: usize| Scalar::from(rows[k / length % rows.len()].0(k % length));
        let case = |axes: &str, shape: &[usize], order: &[usize]| {
            let layout = Layout::ordered(shape, order.iter().copied(), Place::AtEnd);
            let case = Case::new(format!("{function}(x, axis={axes})"));
            Case { threads: 2, ..case.with("x", Data::from_fn(ty, layout, element)) }
        };
        let cases = [
            case("1", &[count, length], &[1, 0]),
            case("1", &[count, length], &[0, 1]),
            case("[1, 2]", &[count, length / 2, 2], &[2, 0, 1]),
            case("2", &[1, rows.len().min(16), length], &[2, 1, 0]),
        ];
        for case in cases {
            let (_, results) = case.interpret().unwrap().remove(0);
            for (k, found) in results.iter().enumerate() {
                let truth = Scalar::from(rows[k % rows.len()].1(length as f64)).cast(ty);
                // Each factor of a product adds a rounding.
                let allowed = if function == "prod" && !ty.is_half() { length as u64 } else { 4 };
                let is_exact = !truth.to_f64().is_finite() || truth.to_f64() == 0.0;
                let is_close =
                    found.bits().abs_diff(truth.bits()) <= if is_exact { 0 } else { allowed };
                assert!(
                    is_close || (found.is_nan() && truth.is_nan()),
                    "{function} of row {k} of {length}: {found:?}, not {truth:?}"
                );
            }
            case.check(dice).unwrap();
        }
    }
}

/// Checks a row for each of the [`extremes`] `m`.
fn at_every_magnitude(function: &str, element: fn(f64, usize) -> f64, result: fn(f64, f64) -> f64) {
    for ty in [Type::F32, Type::F64, Type::BF16] {
        let row = |m| (move |k| element(m, k), move |n| result(m, n));
        let rows: Vec<_> = extremes(ty).into_iter().map(row).collect();
        check(
            function,
            ty,
            &Vec::from_iter(rows.iter().map(|row| -> Row<'_> { (&row.0, &row.1) })),
        );
    }
}

#[test]
fn a_mean_of_any_magnitude() {
    at_every_magnitude("mean", |m, _| m, |m, _| m);
    at_every_magnitude("mean", |m, k| m * sign(k), |_, _| 0.0);
}

#[test]
fn deviations_of_any_magnitude() {
    at_every_magnitude("std", |m, k| m * sign(k), |m, _| m);
    at_every_magnitude("var", |m, k| m * sign(k), |m, _| m * m);
}

#[test]
fn a_constant_has_no_deviation() {
    for (ty, values) in
        [(Type::F32, [3e38, 1e30, 0.1, 1e-30]), (Type::F64, [1.7e308, 1e170, 0.1, 1e-300])]
    {
        let [a, b, c, d] = values.map(|value| move |_| value);
        let rows = [&a, &b, &c, &d].map(|row| -> Row<'_> { (row, &|_| 0.0) });
        check("var", ty, &rows);
        check("std", ty, &rows);
    }
}

#[test]
fn blocks_of_different_scales_merge() {
    for (ty, large, small) in
        [(Type::F32, 2f64.powi(127), 1e-40), (Type::F64, 2f64.powi(1023), 1e-310)]
    {
        // Where the rows have several blocks, one of them is tiny or zero, and another huge.
        let first = |k| if k == 0 { large } else { small };
        let last = |k| if k == 2199 { -large } else { 0.0 };
        let spike = |n: f64| large / n * (n - 1.0).sqrt();
        let late = |n: f64, result: f64| if n > 2199.0 { result } else { 0.0 };
        check("mean", ty, &[(&first, &|n| large / n), (&last, &|n| late(n, -large / n))]);
        let halves = |k| if k < 1024 { large } else { -large };
        let apart = |n: f64| large / n * 2.0 * (1024.0 * (n - 1024.0).max(0.0)).sqrt();
        check("std", ty, &[(&last, &|n| late(n, spike(n))), (&halves, &apart)]);
    }
}

#[test]
fn a_product_may_leave_the_range_and_return() {
    for (ty, power) in [(Type::F32, 2f64.powi(127)), (Type::F64, 2f64.powi(1023))] {
        let alternating = |k| if sign(k) > 0.0 { 10.0 } else { 0.1 };
        let tenth = Scalar::from(0.1f64).cast(ty).to_f64();
        // `1 / power` is subnormal.
        let extreme = |k| if sign(k) > 0.0 { power } else { -1.0 / power };
        let rows: [Row<'_>; 7] = [
            (&alternating, &|n| (n / 2.0 * tenth.mul_add(10.0, -1.0)).exp()),
            (&extreme, &|n| sign(n as usize / 2)),
            (&|k| k as f64 * 1e30, &|_| 0.0),
            (&|_| power, &|_| f64::INFINITY),
            (&|k| if k == 0 { -1.0 / power } else { 1.0 / power }, &|_| -0.0),
            (&|k| [1.0 / power, 0.125].get(k).copied().unwrap_or(1.0), &|_| 0.125 / power),
            (&|k| if k == 1 { f64::INFINITY } else { 1.0 / power }, &|_| f64::INFINITY),
        ];
        check("prod", ty, &rows);
    }
}

#[test]
fn infinities_and_nans_stay() {
    let one_of = |odd: f64| move |k| if k == 1 { odd } else { 0.0 };
    let (infinite, nan) = (one_of(f64::INFINITY), one_of(f64::NAN));
    for ty in [Type::F32, Type::F64] {
        check("mean", ty, &[(&infinite, &|_| f64::INFINITY), (&nan, &|_| f64::NAN)]);
        for function in ["std", "prod"] {
            check(function, ty, &[(&infinite, &|_| f64::NAN), (&nan, &|_| f64::NAN)]);
        }
    }
}

/// A second attempt at a block must not see what the first one stored.
#[test]
fn an_update_happens_once() {
    let dice = &mut Dice::new(0);
    for length in LENGTHS {
        for (axes, order) in
            [("2", [2, 1, 0]), ("2", [1, 0, 2]), ("[0, 2]", [2, 1, 0]), ("[0, 1, 2]", [2, 1, 0])]
        {
            let layout = Layout::ordered(&[2, 19, length], order.into_iter(), Place::AtEnd);
            let element =
                |k| Scalar::from(if k / length % 3 == 0 { 1.0 } else { 3e38 * sign(k / 3) });
            let source = format!("x = x / 2; m = mean(x, axis={axes}); s = std(x, axis={axes});");
            Case::new(source)
                .with("x", Data::from_fn(Type::F32, layout, element))
                .check(dice)
                .unwrap();
        }
    }
}
