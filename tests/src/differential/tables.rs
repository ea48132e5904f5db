//! Scripts that read or count at indices which are values, and arguments for them.

use lanefuse::{Scalar, Type};

use super::choices::{any_broadcast, any_integer_type, any_number_type, any_shape, any_type};
use super::steps::{alike, along, any_axis, assign, list, target};
use super::{Case, Chain, Data, Dice, Layout, Step, Value};

/// For [`look_up`]. `t` and `u` are tables, and `j` is one of indices. `i` holds indices, and `x`
/// has its shape. Each script reads every element of `i`.
pub const LOOK_UPS: &[&str] = &[
    "t[i]",
    "x = t[i] + x;",
    "sum(T(t[i] * x), axis=-1)",
    "T(t * 3 + u)[i]",
    "y = t[i]; z = u[i] - t[j[i]];",
    "T(t[i] - max(u[i]))",
    "t[::-1][i]",
    "stack([t, u], axis=-1)[i]",
    "concatenate([t[1:], u[:1]])[i.T]",
    "roll(t, 1)[i[..., ::-1]]",
    "take(t, i)",
    "where(x > 0, t[i], x)",
    "index(shape=t.shape)[i]",
    "uniform(7, shape=t.shape)[i]",
    "cumsum(t)[i]",
    "y = cumsum(t[i], axis=-1);",
    "y = t[i]; t = u;",
    "y = t[i]; i = i // 2;",
    "t[:1] = u[-1:]; y = t[i];",
    "y = t[i]; x[..., 1:] = x[..., :-1];",
    "y = pad(t[i], 1, mode=\"edge\");",
    "let p = t[i]; y = p[..., 2:] - p[..., :-2];",
];

/// For [`look_up`] too, but these cannot fail. `w` holds any integers, in the shape of `i`.
pub const UNCHECKED: &[&str] = &[
    "take(t, w, mode=\"clip\")",
    "take(t, w, mode=\"wrap\")",
    "take(t * u, i32(x), mode=\"clip\")",
    "t[i64(w) % t.shape[0]]",
    "t[clamp(i64(w), 0, t.shape[0] - 1)]",
    "[3, 1, 4, 1, 5, 9, 2, 6][w & 7] + x",
    "[0.5, -2, 7][w % 3] * f32(x)",
    "t[argmax(u)] + x",
];

/// For [`in_place`]. `i` and `j` hold indices into arrays as long as themselves and `x`.
pub const IN_PLACE: &[&str] = &[
    "i = i[i];",
    "x = x[i];",
    "x += x[i] * x[j]; i = j[i];",
    "i = i[i]; i = i[i];",
    "y = x[i][j]; x[::-1] = y;",
];

/// For [`counting`]. `i` holds indices of `n` bins, and `x` has its shape.
pub const COUNTS: &[&str] = &[
    "y = bincount(i, length=n); z = bincount(i, x, length=n);",
    "bincount(i, x, length=n) / bincount(i, length=n)",
    "bincount(i.T, f32(x.T) * 2 + 1, length=n)[::-1]",
    "x = T(f64(x) - (bincount(i, x, length=n) / bincount(i, length=n))[i]);",
    "y = cumsum(bincount(i, 0.1, length=n)); z = bincount(x > 0, length=2);",
];

/// For [`searching`]. `t` is sorted, and `u` is as long.
pub const SEARCHES: &[&str] = &[
    "searchsorted(t, x)",
    "searchsorted(t, x, side=\"right\")",
    "searchsorted(f64(t) * 2, f64(x.T)) - searchsorted(t, t[0])",
    "take(u, searchsorted(t, x), mode=\"clip\")",
    "interp(x, t, u)",
    "interp(x, t, u[::-1], left=-1, right=u[0])",
    "x = T(interp(x, t, t) + sum(interp(t, t, u)));",
];

/// The steps of a [`Chain`] that have indices.
pub const STEPS: &[Step] = &[pick, pick, pick_along, count, reorder];

/// A case whose indices are all in range.
pub struct Indexed {
    /// The script and its arguments.
    pub case: Case,
    /// Each array of indices that is wholly read, with the least and the greatest that it may hold.
    bounds: Vec<(String, [i128; 2])>,
}

impl Indexed {
    fn new(case: Case) -> Indexed {
        Indexed { case, bounds: Vec::new() }
    }

    fn with(
        mut self,
        dice: &mut Dice,
        name: &str,
        ty: Type,
        shape: &[usize],
        bounds: [i128; 2],
    ) -> Indexed {
        let (layout, low) = (Layout::any(dice, shape), dice.pick(&[bounds[0], bounds[0], 0]));
        self.case = self.case.with(name, Data::integers(dice, ty, layout, [low, bounds[1]]));
        self.bounds.push((name.into(), bounds));
        self
    }

    /// The case with one index out of range, and the words of its error. There is none if an array
    /// is empty, or if the type holds no such index.
    pub fn spoiled(mut self, dice: &mut Dice) -> Option<(Case, String)> {
        self.case.arrays.iter().all(|(_, data)| !data.values.is_empty()).then_some(())?;
        let (name, [low, high]) = dice.pick(&self.bounds);
        let (_, data) = self.case.arrays.iter_mut().find(|array| array.0 == name)?;
        let (least, greatest) = data.ty.limits();
        // Some would be in range if they were cut to a narrower type.
        let mut bad = vec![low - 1, high + 1, high + 1, least, greatest, 256, 1 << 32, 1 << 63];
        bad.retain(|x| (least..=greatest).contains(x) && !(low..=high).contains(x));
        let (bad, last) = ((!bad.is_empty()).then(|| dice.pick(&bad))?, data.values.len() - 1);
        let places = [0, last, dice.between(0, last), dice.between(0, last)];
        data.values[dice.pick(&places)] = Scalar::from_integer(data.ty, bad);
        Some((self.case, format!("index {bad} is out of range")))
    }
}

fn either_end(extent: usize) -> [i128; 2] {
    [-(extent as i128), extent as i128 - 1]
}

/// One of [`LOOK_UPS`] or [`UNCHECKED`], with tables of so many entries.
pub fn look_up(
    dice: &mut Dice,
    source: &str,
    ty: Type,
    entries: usize,
    shape: &[usize],
) -> Indexed {
    let mut case = Case::typed(source, ty);
    for (name, shape) in [("t", &[entries][..]), ("u", &[entries]), ("x", shape)] {
        let layout = Layout::any(dice, shape);
        case = case.with(name, Data::mixed(dice, ty, layout, 200));
    }
    let [i, j, w] = [(); 3].map(|()| any_integer_type(dice));
    let [short, long] = [&[entries], shape].map(|shape| Layout::any_input(dice, shape));
    case = case.with("j", Data::integers(dice, j, short, either_end(entries)));
    case = case.with("w", Data::any(dice, w, long));
    Indexed::new(case).with(dice, "i", i, shape, either_end(entries))
}

/// One of [`IN_PLACE`].
pub fn in_place(dice: &mut Dice, source: &str, length: usize) -> Indexed {
    let (ty, index) = (any_number_type(dice), any_integer_type(dice));
    let layout = Layout::any(dice, &[length]);
    let others = Data::integers(dice, index, layout, either_end(length));
    let case = Case::new(source).with("x", Data::calm(dice, ty, &[length])).with("j", others);
    Indexed::new(case).with(dice, "i", index, &[length], either_end(length))
}

/// A table of several axes, some of which are picked by arrays.
pub fn several_axes(dice: &mut Dice) -> Indexed {
    let (rank, joint_rank, ty) = (dice.between(2, 4), dice.between(1, 2), any_type(dice));
    let table: Vec<_> = any_shape(dice, rank, 600).iter().map(|&n| n.max(1)).collect();
    let (joint, picked) = (any_shape(dice, joint_rank, 140), dice.between(0, rank - 1));
    let layout = Layout::any_input(dice, &table);
    let mut indexed = Indexed::new(Case::default().with("t", Data::any(dice, ty, layout)));
    let (form, mut items) = (dice.between(0, 5), Vec::new());
    for (axis, &extent) in table.iter().enumerate() {
        if axis != picked && (form < 2 || dice.one_in(2)) {
            items.push(dice.word(": : : 1: ::-1 ::2 0 -1").to_owned());
            continue;
        }
        let mut shape = if axis == picked { joint.clone() } else { any_broadcast(dice, &joint) };
        if form == 1 {
            shape = table.iter().map(|&n| if dice.one_in(4) { 1 } else { n }).collect();
            shape[axis] = dice.pick(&[1, 2, 9, 33]);
        }
        let (name, ty) = (format!("i{axis}"), any_integer_type(dice));
        indexed = indexed.with(dice, &name, ty, &shape, either_end(extent));
        items.push(name);
    }
    let axis = picked as i64 - dice.pick(&[0, rank as i64]);
    indexed.case.source = match form {
        0 => format!("take(t, i{picked}, axis={axis})"),
        1 => format!("take_along_axis(t, i{picked}, axis={axis})"),
        2 => format!("sum(f64(t)[{}], axis={})", list(items), dice.word("0 -1")),
        _ => format!("t[{}]", list(items)),
    };
    indexed
}

/// One of [`COUNTS`].
pub fn counting(dice: &mut Dice, source: &str, shape: &[usize], bins: usize) -> Indexed {
    let (ty, index) = (any_number_type(dice), any_integer_type(dice));
    let mut case = Case::typed(source, ty).with("x", Data::calm(dice, ty, shape));
    case.weak.push(("n".into(), bins as i64));
    Indexed::new(case).with(dice, "i", index, shape, [0, bins as i128 - 1])
}

/// One of [`SEARCHES`], in a table that has ties, some of which are sought.
pub fn searching(dice: &mut Dice, source: &str, entries: usize, shape: &[usize]) -> Case {
    let ty = any_number_type(dice);
    let (mut t, mut x) = (Data::calm(dice, ty, &[entries]), Data::calm(dice, ty, shape));
    for value in x.values.iter_mut().step_by(3).filter(|_| entries > 0) {
        *value = t.values[dice.between(0, entries - 1)];
    }
    t.values.sort_by(|a, b| a.is_nan().cmp(&b.is_nan()).then(a.to_f64().total_cmp(&b.to_f64())));
    Case::typed(source, ty).with("t", t).with("u", Data::calm(dice, ty, &[entries])).with("x", x)
}

/// Indices into an axis of `x`, made from `from`. Only the running kernel knows that some are good.
fn indices(dice: &mut Dice, from: &str, x: &Value, axis: usize) -> String {
    let (extent, any) = (format!("{}.shape[{axis}]", x.name), format!("i32(f32({from}) * 7)"));
    match dice.between(0, 2) {
        0 => format!("{any} % {extent}"),
        1 => format!("{any} % (2 * {extent}) - {extent}"),
        _ => format!("where({any} > 0, {any} % {extent}, -1)"),
    }
}

fn pick(chain: &mut Chain, dice: &mut Dice, x: &Value) -> String {
    let (axis, from) = (any_axis(dice, x), chain.other(dice, x, |_| true));
    let corner = list(from.shape.iter().skip(1).map(|_| "0").chain(["..."]));
    let from = dice.pick(&[format!("{}[{corner}]", from.name), from.name]);
    match dice.one_in(3) {
        true => format!("take({}, i64({from}), axis={axis}, mode=\"wrap\")", x.name),
        false => along(x, axis, &indices(dice, &from, x, axis)),
    }
}

fn pick_along(chain: &mut Chain, dice: &mut Dice, x: &Value) -> String {
    let (axis, from) = (any_axis(dice, x), alike(chain, dice, x).name);
    format!("take_along_axis({}, {}, axis={axis})", x.name, indices(dice, &from, x, axis))
}

fn count(chain: &mut Chain, dice: &mut Dice, x: &Value) -> String {
    let (bins, weights) = (chain.number(dice, 1, 40), alike(chain, dice, x).name);
    let weights = dice.pick(&[String::new(), format!(", {weights}")]);
    format!("bincount(i64({}) % {bins}{weights}, length={bins})", x.name)
}

/// An array from its own elements.
pub fn reorder(chain: &mut Chain, dice: &mut Dice, x: &Value) -> String {
    let target = target(chain, dice, x);
    let value = pick_along(chain, dice, &target);
    assign(dice, &target, &target.name, &value)
}
