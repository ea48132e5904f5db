//! Scripts with running values and scans, and arguments for them.

use lanefuse::Type;

use super::choices::{any_number_type, any_type};
use super::steps::{alike, assign, axis, target};
use super::{Case, Chain, Data, Dice, Grower, Layout, Step, Value};

/// For [`along_rows`]. `RUN` is any running value, and `AXIS` the same axis throughout. `x` and `w`
/// have one type and shape, and `t` is a table of 13.
pub const RUNNING: &[&str] = &[
    "cumsum(x, axis=AXIS)",
    "cumsum(x)",
    "x = T(RUN(x, axis=AXIS));",
    "1 - f32(x) / cummax(f32(x), axis=AXIS)",
    "RUN(x, axis=AXIS)",
    "RUN(x)",
    "y = cummin(x, axis=AXIS); z = cummax(x, axis=AXIS);",
    "cumprod(1 + f32(x) / 1024, axis=AXIS)",
    "cumsum(x > w, axis=AXIS)",
    "RUN(x > 0, axis=AXIS)",
    "exp(cumsum(tanh(f32(x)) / 8, axis=AXIS)) * f32(w)",
    "RUN(RUN(x, axis=AXIS), axis=AXIS)",
    "cumsum(cumsum(x, axis=0), axis=-1)",
    "let c = cumsum(f64(x), axis=AXIS); y = c - cummax(c, axis=AXIS); z = c;",
    "mean(exp(cumsum(normal(7, shape=x.shape) / 16, axis=AXIS)) + f32(x), axis=AXIS)",
    "cumsum(f32(x) - mean(f32(x), axis=AXIS), axis=AXIS) / sum(f32(w), axis=AXIS)",
    "cumsum(sum(x, axis=AXIS, keepdims=false))",
    "flip(RUN(flip(x, axis=AXIS), axis=AXIS), axis=AXIS)",
    "RUN(x[..., ::2], axis=AXIS)[..., 1:]",
    "diff(cumsum(pad(f32(x), 1), axis=AXIS), axis=AXIS)",
    "x[..., 1:] = T(RUN(x[..., :-1], axis=AXIS));",
    "y = RUN(x, axis=AXIS); x = w;",
    "cumsum(broadcast_to(t[3], x.shape), axis=AXIS) + RUN(x[:1], axis=AXIS)[:1]",
    "t[cumsum(x > 0, axis=AXIS) % 13]",
];

/// For [`along_rows`] too. `BACK` says whether a scan is reversed.
pub const SCANS: &[&str] = &[
    "fn f(s, e) = s + 0.1 * (e - s); scan(f, 0, f32(x), axis=AXIS, reverse=BACK)",
    "fn f(s, e) = T(s * 3 - e); x = scan(f, 1, x, axis=AXIS, reverse=BACK);",
    "fn f((p, q), (d, e)) = (T(q + d), T(p - e)); (y, z) = scan(f, (0, 1), (x, w), axis=AXIS);",
    "fn f((p, q), e) = (e, p); scan(f, (5, 7), x, axis=AXIS, reverse=BACK)[1]",
    "fn f((s, n), e) = (max(s, e), i16(where(e > s, 0, n + 1))); (y, z) = scan(f, (0, 0i16), x, axis=AXIS, reverse=BACK);",
    "fn f(s, e) = s != (e > 0); scan(f, false, x, axis=AXIS, reverse=BACK)",
    "fn f(s, e) = T(s - e); scan(f, T(sum(w, axis=AXIS)), x, axis=AXIS)",
    "let m = mean(f64(w), axis=AXIS); fn f(s, e) = s / 2 + e * m; scan(f, m, f64(x), axis=AXIS, reverse=BACK)",
    "fn f(s, e) = T(t[i32(s) % 13] + e); scan(f, 0, x, axis=AXIS, reverse=BACK)",
    "fn f(s, e) = T(s + t[i32(e) % 26 - 13]); scan(f, 0, x, axis=AXIS)",
    "fn f(s, e) = s / 2 + e * uniform(3, shape=x.shape); scan(f, 0, f32(x), axis=AXIS, reverse=BACK)",
    "fn f(s, (e, z)) = 0.9 * s + e * z; scan(f, 0, (f32(x), normal(3, shape=x.shape)), axis=AXIS, reverse=BACK)",
    "fn f(s, e) = tanh(s + e); sum(scan(f, 0, sin(f32(x)), axis=AXIS, reverse=BACK) * f32(w), axis=AXIS)",
    "fn f(s, e) = T(s - e); scan(f, 0, scan(f, 1, x, axis=AXIS), axis=AXIS, reverse=true)",
    "fn f(s, e) = T(s - e); y = scan(f, 0, x, axis=0); z = scan(f, 0, y, axis=-1, reverse=BACK);",
    "fn f(s, e) = T(s + e); x[..., 1:] = scan(f, 0, x[..., :-1], axis=AXIS, reverse=BACK);",
    "fn f(s, e) = T(s + 1); scan(f, 0, x, axis=AXIS, reverse=BACK)[..., ::-2]",
    "fn f(s, e) = e; scan(f, 0, x, axis=AXIS, reverse=BACK)",
];

/// The steps of a [`Chain`] that go along an axis in order.
pub const STEPS: &[Step] = &[running, running, scan, accumulate];

const NAMES: &str = "cumsum cumsum cumprod cummin cummax";

/// One of [`RUNNING`] or [`SCANS`].
pub fn along_rows(dice: &mut Dice, source: &str, shape: &[usize]) -> Case {
    let ty = any_number_type(dice);
    let axis = if dice.one_in(2) { -1 } else { axis(dice, shape.len()) };
    let mut source = source.replace("AXIS", &axis.to_string());
    source = source.replace("BACK", dice.word("true false"));
    while source.contains("RUN") {
        source = source.replacen("RUN", dice.word(NAMES), 1);
    }
    let arrays = [("x", shape), ("w", shape), ("t", &[13])];
    arrays.iter().fold(Case::typed(&source, ty), |case, (name, shape)| {
        case.with(name, Data::calm(dice, ty, shape))
    })
}

/// Expressions of any operations on some names, cast to the types that are given with those.
pub(super) fn any_body<const N: usize>(dice: &mut Dice, names: [(&str, Type); N]) -> [String; N] {
    let sample = names.iter().fold(Case::default(), |case, &(name, ty)| {
        let layout = Layout::any(dice, &[32]);
        case.with(name, Data::mixed(dice, ty, layout, usize::MAX))
    });
    let mut grower = Grower::new(&sample);
    names.map(|(name, ty)| {
        let value = if dice.one_in(2) { grower.grow(dice, 1) } else { grower.grow_simply(dice, 2) };
        // The last value must show, or no mistake would outlast its round.
        format!("{ty}({ty}({value}) {} {name})", if ty.is_float() { "-" } else { "^" })
    })
}

/// A scan with two states of any types, whose function is any.
pub fn any_scan(dice: &mut Dice, shape: &[usize]) -> Case {
    let [first, second, element] = [(); 3].map(|()| any_type(dice));
    let [p, q, _] = any_body(dice, [("p", first), ("q", second), ("e", element)]);
    let (axis, is_reversed) = (axis(dice, shape.len()), dice.one_in(2));
    Case::new(format!(
        "fn f((p, q), e) = ({p}, {q}); \
         (y, z) = scan(f, ({first}(1), {second}(0)), x, axis={axis}, reverse={is_reversed});"
    ))
    .with("x", Data::calm(dice, element, shape))
}

fn running(_: &mut Chain, dice: &mut Dice, x: &Value) -> String {
    match dice.one_in(4) {
        true => format!("{}({})", dice.word(NAMES), x.name),
        false => format!("{}({}, axis={})", dice.word(NAMES), x.name, axis(dice, x.shape.len())),
    }
}

fn scan(chain: &mut Chain, dice: &mut Dice, x: &Value) -> String {
    let (Value { name, ty, .. }, other) = (x, alike(chain, dice, x).name);
    let options = format!("axis={}, reverse={}", axis(dice, x.shape.len()), dice.one_in(2));
    if dice.one_in(2) {
        let function = chain.function(format!("(s, e) = {ty}(e - s)"));
        return format!("scan({function}, 1, {name}, {options})");
    }
    let function = chain.function(format!("((p, q), (d, e)) = ({ty}(q + d), max(p, {ty}(e)))"));
    format!("scan({function}, (0, 1), ({name}, {other}), {options})[{}]", dice.between(0, 1))
}

/// An array from its own running values.
pub fn accumulate(chain: &mut Chain, dice: &mut Dice, x: &Value) -> String {
    let target = target(chain, dice, x);
    let source = if x.shape == target.shape { x } else { &target };
    let value = dice.pick(&[running as Step, scan])(chain, dice, source);
    assign(dice, &target, &target.name, &value)
}
