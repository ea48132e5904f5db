//! Scripts with `for` loops, and arguments for them.

use super::choices::{any_broadcast, any_number_type, any_type};
use super::running::any_body;
use super::steps::{along, any_axis, assign, target};
use super::{Case, Chain, Data, Dice, Value};

/// For [`looping`]: bodies whose states stay in registers. `a` and `b` have one type and shape, `t`
/// is a table of 13, and `n` is a count.
pub const ELEMENTWISE: &[&str] = &[
    "for k in 0..n { a = T(a * b + k); }",
    "let mut (p, c) = (f32(a), 0); for _ in 0..n + 4 while abs(p) > 1 { p = p / 2 - 0.3; c += 1; } y = p; z = c;",
    "let mut (p, q) = (a, b); for _ in 0..n { (p, q) = (q, T(p + q)); } y = p; z = q[..., ::-1];",
    "for _ in 0..n { (a, b) = (b, a); }",
    "let mut (p, q, r) = (a, b, T(1)); for _ in 0..n { (p, q, r) = (q, r, p); } y = p; z = r;",
    "let mut (x, y, c) = (0.0, 0.0, 0); for _ in 0..20 * n while x*x + y*y <= 4 { (x, y, c) = (x*x - y*y + f32(a) / 3, 2*x*y + f32(b) / 3, c + 1); } out = c;",
    "let mut c = 0u8; for k in 0..9 while k < f64(a) { c += 3; } y = c;",
    "let mut (s, on) = (a, true); for _ in 0..9 while on { s = T(s + b); on = s < 5; } y = s; z = on;",
    "let mut (s, m) = (a, 1); for k in 0..9 while m < 3 * n { s = T(s + b); m += k; } y = s; z = m;",
    "for k in -1..n while k < 2 { a += T(k); }",
    "for k in n..2 { a -= b; }",
    "for k in 0..n { for j in 0..2 { a = T(a * 3 + j); } a -= T(k); }",
    "let mut c = 0; for k in 0..n + 1 while k < f32(a) { for j in 0..5 while j < f32(b) + k { c += 1; } } y = c;",
    "let mut s = 0; for k in 0..n { s += f32(a) * f32(t[k]); } y = s;",
    "let mut i = i32(a) % 13; for _ in 0..n while i > 2 { i = i32(t[i]) % 26 - 13; } y = i;",
    "let mut (i, s) = (i32(a) % 13, 0); for _ in 0..20 while i < 13 { s += f64(t[i]); i += 3; } y = s;",
    "let mut s = f32(a); for k in 0..n { s = sin(s) + uniform(k, shape=a.shape); } y = s;",
    "let mut s = 0; for k in 0..n { s = s / 2 + normal(3, shape=a.shape, offset=k * size(a)); } y = s + f32(a);",
    "let m = mean(f32(b), axis=-1); let mut s = f32(a); for _ in 0..n while s < m { s += m + 1; } y = sum(s, axis=-1);",
    "let mut s = sum(f64(a), axis=0); for _ in 0..n while s > 1 { s = sqrt(s); } y = f64(b) * s;",
    "let mut s = f32(a); for _ in 0..n { s = s * s / 7; } y = s[..., 1:] - s[..., :-1]; z = cumsum(s, axis=-1);",
    "let mut s = a[..., 1:]; for _ in 0..n { s = T(s + a[..., :-1]); } a[..., :-1] = s;",
    "let mut s = 0.5; for k in 0..n { s = s * s + k; } y = f64(a) * s;",
];

/// For [`looping`] too: bodies that repeat their nests.
pub const STEPS: &[&str] = &[
    "for _ in 0..n { a[1:-1, 1:-1] += a[2:, 1:-1] + a[:-2, 1:-1] - a[1:-1, 2:] - a[1:-1, :-2]; }",
    "for _ in 0..n { a = T(roll(a, 1, axis=-1) - roll(a, -1, axis=0) + b); }",
    "let mut (p, q) = (a, b); for _ in 0..n { (p, q) = (T(2 * p - q + roll(p, 1)), p); } y = p; z = q;",
    "let mut s = f32(a); for _ in 0..n { s = s / (1 + sum(abs(s), axis=-1)) + f32(b); } y = s;",
    "for _ in 0..n { a[:, 1:] -= b[:, :-1]; b[1:] += a[:-1]; }",
    "for _ in 0..n { (a, b) = (b, flip(a)); }",
    "let mut (p, q, r) = (a, b, T(a + b)); for _ in 0..n { (p, q, r) = (q, r, flip(p, axis=0)); } y = p; z = r.T;",
    "let mut (p, q, r) = (a, b, b); for _ in 0..n { (p, q, r) = (T(flip(q) + r), p, p); } y = q; z = r;",
    "let mut (p, q) = (a, b); for _ in 0..n { let old = p; p[:, 1:] = q[:, :-1]; q = old; } y = p; z = q;",
    "let mut (s, c) = (abs(f32(a)), 0); for _ in 0..9 while sum(s) > size(s) { s = flip(s) / 3; c += 1; } y = s; z = c;",
    "let mut s = f64(a); for _ in 0..n while any(s > 1) { s /= 2; } y = s[::-1, 1:];",
    "for k in 0..n while k < 1 { a = flip(a); }",
    "let mut s = 0; for k in 0..min(a.shape[0], 9) { s = s / 2 + f32(a[k]); } y = s;",
    "for k in 1..min(a.shape[1], 6) { a[:, k] += a[:, k - 1]; }",
    "for k in 0..n { for j in 0..2 { a[1:] = T(a[:-1] + j); } b += flip(a); }",
    "for k in 0..n { a = roll(a, 1); for _ in 0..3 while a < b { a += 1; } }",
    "for k in 0..n { let mut s = b; for _ in 0..2 { s = T(flip(s) + a); } a = T(s + k); }",
    "let c = sin(f32(b)); let mut s = f32(a); for _ in 0..n { s = roll(s, 1, axis=0) * c + sum(c * c, axis=0); } y = s + c;",
    "let mut s = 0.0; for _ in 0..n { s += sum(f64(a) * (s + 1)) / 1e3; } y = s;",
    "for _ in 0..n { a = T(cumsum(a, axis=-1)); }",
    "for _ in 0..n { t = t[i32(t) % 26 - 13]; a += t[0]; }",
    "for k in 0..n { a = T(f32(flip(a)) * uniform(k, shape=a.shape)); }",
    "y = a; for _ in 0..n { y[1:] = y[:-1]; } let h = y; for _ in 0..n { y = T(flip(y) + h); }",
    "let mut c = f64(t[:4]); for _ in 0..n { let k = argmin(abs(ravel(f64(a))[:, None] - c), axis=1, keepdims=false); c = bincount(k, ravel(a), length=4) / max(bincount(k, length=4), 1); } y = c;",
];

/// One of [`ELEMENTWISE`] or [`STEPS`], with `n` set to a count of up to 13.
pub fn looping(dice: &mut Dice, source: &str, shape: &[usize], count: i64) -> Case {
    let ty = any_number_type(dice);
    let case = Case { weak: vec![("n".into(), count)], ..Case::typed(source, ty) };
    let arrays = [("a", shape), ("b", shape), ("t", &[13])];
    arrays.iter().fold(case, |case, (name, shape)| case.with(name, Data::calm(dice, ty, shape)))
}

/// An elementwise loop with two states of any types, whose body is any.
pub fn any_loop(dice: &mut Dice, shape: &[usize]) -> Case {
    let [first, second, third] = [(); 3].map(|()| any_type(dice));
    let [p, q, _] = any_body(dice, [("p", first), ("q", second), ("e", third)]);
    let condition = dice.pick(&["", " while k < 2", " while f32(p) < 3", " while f64(q) > -k"]);
    let (count, narrow) = (dice.between(0, 6), any_broadcast(dice, shape));
    // A state that nothing reads afterwards need not be frozen.
    let before = dice.pick(&["", "let mut p = p; ", "let mut q = q; "]);
    Case::new(format!("{before}for k in 0..{count}{condition} {{ (p, q) = ({p}, {q}); }}"))
        .with("p", Data::calm(dice, first, shape))
        .with("q", Data::calm(dice, second, shape))
        .with("e", Data::calm(dice, third, &narrow))
}

/// A step of a [`Chain`] that assigns all of a value, elementwise.
pub fn advance(chain: &mut Chain, dice: &mut Dice, x: &Value) -> String {
    let (target, counter) = (target(chain, dice, x), chain.counter());
    let other = chain.other(dice, x, |other| target.shape.ends_with(&other.shape));
    let own =
        if dice.one_in(3) { format!("tanh(f32({}))", target.name) } else { target.name.clone() };
    assign(
        dice,
        &target,
        &target.name,
        &format!("f32({own}) / 2 + f32({}) - {counter}", other.name),
    )
}

/// A step of a [`Chain`] that assigns a value from a loop's counter, or a part that it picks.
pub fn by_counter(chain: &mut Chain, dice: &mut Dice, x: &Value) -> String {
    let (target, counter) = (target(chain, dice, x), chain.counter());
    let axis = any_axis(dice, &target);
    let part =
        |item: &str| along(&target, axis, &format!("{item} % {}.shape[{axis}]", target.name));
    match dice.between(0, 2) {
        0 => assign(dice, &target, &target.name, &format!("f32({}) + {counter}", x.name)),
        _ => assign(dice, &target, &part(&counter), &part(&format!("(-1 - {counter})"))),
    }
}
