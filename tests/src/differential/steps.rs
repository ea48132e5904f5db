//! The statements that a [`Chain`] is made of.

use lanefuse::Type;

use super::choices::any_reduction;
use super::source::no_nan;
use super::{Chain, Dice, Step, Value};

/// Those that only move elements.
pub const VIEWS: &[Step] = &[
    index, index, index, permute, unit_axes, reshape, reshape, flip, roll, repeat, join, pad, pad,
    windows, bitcast,
];

/// Those that compute.
pub const ARITHMETIC: &[Step] =
    &[costly, combine, diff, stencil, filter, channels, reduce, reduce, centre, pairs];

/// Those that assign an array from parts of itself.
pub const UPDATES: &[Step] = &[shift, shift, relax, replace, fill];

pub(super) fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// One of so many axes, counted from either end.
pub(super) fn axis(dice: &mut Dice, rank: usize) -> i64 {
    dice.between(0, 2 * rank.max(1) - 1) as i64 - rank.max(1) as i64
}

/// One or more different axes, as a number or in either kind of brackets.
fn axes(dice: &mut Dice, rank: usize) -> String {
    let mut all: Vec<_> = (0..rank).collect();
    dice.shuffle(&mut all);
    match dice.between(0, 3) {
        0 if rank > 1 => format!("[{}]", list(&all[..dice.between(1, rank)])),
        1 if rank > 1 => format!("({})", list(&all[..2])),
        _ => axis(dice, rank).to_string(),
    }
}

/// `x` with one axis indexed.
pub(super) fn along(x: &Value, axis: usize, item: &str) -> String {
    format!("{}[{}{item}]", x.name, ":, ".repeat(axis))
}

pub(super) fn any_axis(dice: &mut Dice, x: &Value) -> usize {
    dice.between(0, x.shape.len().max(1) - 1)
}

pub(super) fn alike(chain: &Chain, dice: &mut Dice, x: &Value) -> Value {
    chain.other(dice, x, |other| other.shape == x.shape)
}

/// An integer or a slice for one axis of `x`.
fn item(chain: &mut Chain, dice: &mut Dice, x: &Value, axis: usize) -> String {
    let extent = x.shape[axis] as i64;
    match dice.between(0, 9) {
        0 => return chain.number(dice, -extent, extent - 1),
        1 | 2 => return ":".into(),
        _ => {}
    }
    let mut bound = |low, high| match dice.between(0, 11) {
        0..=3 => String::new(),
        4 => chain.number(dice, -extent - 2, extent + 2),
        5 => format!("{}.shape[{axis}] // {}", x.name, dice.between(2, 3)),
        _ => chain.number(dice, low, high),
    };
    let (near, far) = (bound(0, 3), bound(-3, -1));
    match dice.pick(&[1, 1, 1, 1, 1, 1, 2, 2, 3, 5, -1, -1, -2]) {
        1 => format!("{near}:{far}"),
        step @ 2.. => format!("{near}:{far}:{step}"),
        step => format!("{far}:{near}:{step}"),
    }
}

/// Basic indexing.
pub fn index(chain: &mut Chain, dice: &mut Dice, x: &Value) -> String {
    let mut items: Vec<_> = (0..x.shape.len()).map(|axis| item(chain, dice, x, axis)).collect();
    if dice.one_in(4) || items.is_empty() {
        let first = dice.between(0, items.len());
        items.splice(first..dice.between(first, items.len()), ["...".into()]);
    }
    if dice.one_in(8) {
        items.insert(dice.between(0, items.len()), "None".into());
    }
    format!("{}[{}]", x.name, list(items))
}

fn permute(_: &mut Chain, dice: &mut Dice, Value { name, shape, .. }: &Value) -> String {
    let mut order: Vec<_> = (0..shape.len()).collect();
    dice.shuffle(&mut order);
    let [from, to] = [(); 2].map(|()| axis(dice, shape.len()));
    dice.pick(&[
        format!("{name}.T"),
        format!("transpose({name}, {order:?})"),
        format!("swapaxes({name}, {from}, {to})"),
        format!("moveaxis({name}, {from}, {to})"),
    ])
}

fn unit_axes(chain: &mut Chain, dice: &mut Dice, Value { name, shape, .. }: &Value) -> String {
    let new = axis(dice, shape.len() + 1);
    match dice.between(0, 2) {
        0 => format!("expand_dims({name}, {new})"),
        1 => match shape.iter().position(|&extent| extent == 1) {
            Some(axis) => format!("squeeze({name}, axis={axis})"),
            None => format!("squeeze({name}[None], axis=0)"),
        },
        _ => {
            let own = (0..shape.len()).map(|axis| format!("{name}.shape[{axis}]"));
            let extents = list([chain.number(dice, 1, 4)].into_iter().chain(own));
            format!("broadcast_to({name}, [{extents}])")
        }
    }
}

fn reshape(chain: &mut Chain, dice: &mut Dice, x: &Value) -> String {
    let (Value { name, shape, .. }, axis) = (x, any_axis(dice, x));
    let mut extents: Vec<_> = (0..shape.len()).map(|k| format!("{name}.shape[{k}]")).collect();
    match dice.between(0, 5) {
        0 => return format!("ravel({name})"),
        1 if axis > 0 => drop(extents.splice(axis - 1..=axis, ["-1".into()])),
        2 => dice.shuffle(&mut extents),
        3 | 4 if !shape.is_empty() => {
            let (part, whole) = (chain.number(dice, 2, 4), extents[axis].clone());
            let mut halves = [format!("{whole} // {part}"), part.clone()];
            dice.shuffle(&mut halves);
            extents.splice(axis..=axis, halves);
            let cut = along(x, axis, &format!(":{whole} // {part} * {part}"));
            return format!("reshape({cut}, [{}])", list(extents));
        }
        _ => {
            let count: usize = shape.iter().product();
            let factors: Vec<_> = (1..=70).filter(|&k| count.is_multiple_of(k)).collect();
            let factor = dice.pick(&factors) as i64;
            extents = vec![chain.number(dice, factor, factor), "-1".into()];
            dice.shuffle(&mut extents);
        }
    }
    format!("reshape({name}, [{}])", list(extents))
}

fn flip(_: &mut Chain, dice: &mut Dice, Value { name, shape, .. }: &Value) -> String {
    match dice.one_in(3) {
        true => format!("flip({name})"),
        false => format!("flip({name}, axis={})", axes(dice, shape.len())),
    }
}

/// `roll`, by a little or by more than an axis has.
pub fn roll(chain: &mut Chain, dice: &mut Dice, Value { name, shape, .. }: &Value) -> String {
    let most = dice.pick(&[1, 2, 11, 100]);
    let shift = chain.number(dice, -most, most);
    match dice.between(0, 5) {
        0 => format!("roll({name}, {shift})"),
        1 => format!("roll({name}, [{shift}, {}], axis=[0, -1])", chain.number(dice, -2, 2)),
        _ => format!("roll({name}, {shift}, axis={})", axis(dice, shape.len())),
    }
}

fn repeat(chain: &mut Chain, dice: &mut Dice, Value { name, shape, .. }: &Value) -> String {
    let count = chain.number(dice, 1, 4);
    match dice.between(0, 5) {
        0 => format!("repeat({name}, {count})"),
        1 | 2 => format!("repeat({name}, {count}, axis={})", axis(dice, shape.len())),
        3 => format!("tile({name}, {count})"),
        _ => format!("tile({name}, [{count}, {}])", chain.number(dice, 1, 2)),
    }
}

/// `stack` or `concatenate`.
pub fn join(chain: &mut Chain, dice: &mut Dice, x: &Value) -> String {
    let mut parts = vec![x.name.clone(), alike(chain, dice, x).name];
    parts.extend((0..dice.between(0, 2)).map(|k| format!("flip({}) * {}", x.name, k + 2)));
    if dice.one_in(2) || x.shape.is_empty() {
        return format!("stack([{}], axis={})", list(parts), axis(dice, x.shape.len() + 1));
    }
    let axis = any_axis(dice, x);
    parts.push(along(x, axis, &item(chain, dice, x, axis)));
    dice.shuffle(&mut parts);
    format!("concatenate([{}], axis={axis})", list(&parts[dice.between(0, 1)..]))
}

/// `pad`, in any mode, and now and then wider than a short axis.
pub fn pad(chain: &mut Chain, dice: &mut Dice, Value { name, shape, .. }: &Value) -> String {
    let most = dice.pick(&[1, 2, 2, 9]);
    // Every axis with a border triples the nests, and the time that they take to compile.
    let padded = [(); 2].map(|()| dice.between(0, shape.len().max(1) - 1));
    let widths = if shape.len() < 3 && dice.one_in(3) {
        chain.number(dice, 1, most)
    } else {
        let pair = |axis| match padded.contains(&axis) {
            true => format!("({})", list([(); 2].map(|()| chain.number(dice, 0, most)))),
            false => "(0, 0)".into(),
        };
        format!("[{}]", list((0..shape.len()).map(pair)))
    };
    match dice.word("constant edge wrap reflect symmetric") {
        "constant" if dice.one_in(2) => format!("pad({name}, {widths}, constant_values=[4, 5])"),
        mode => format!("pad({name}, {widths}, mode=\"{mode}\")"),
    }
}

fn windows(chain: &mut Chain, dice: &mut Dice, Value { name, shape, .. }: &Value) -> String {
    let length = chain.number(dice, 1, 4);
    match dice.between(0, 3) {
        0 => format!("windows({name}, {length})"),
        1 => format!("windows({name}, [{length}, 2], axis=[0, -1])"),
        _ => format!("windows({name}, {length}, axis={})", axis(dice, shape.len())),
    }
}

fn bitcast(_: &mut Chain, dice: &mut Dice, Value { name, ty, .. }: &Value) -> String {
    let others: Vec<_> = Type::ALL.into_iter().filter(|to| to.bytes() != ty.bytes()).collect();
    let to = dice.pick(&others);
    let ratio = (to.bytes() / ty.bytes()).max(1);
    let whole = format!("{name}[..., :{name}.shape[-1] // {ratio} * {ratio}]");
    format!("bitcast({}, {to})", no_nan(&whole, *ty))
}

/// Work that is better stored than repeated.
pub fn costly(_: &mut Chain, dice: &mut Dice, Value { name, ty, .. }: &Value) -> String {
    match dice.between(0, 5) {
        0 => format!("{name} * uniform(3, shape={name}.shape)"),
        _ if ty.is_float() => format!("{}({name} / 8)", dice.word("sin tanh erf")),
        1 => format!("tanh(f32({name}) / 64)"),
        _ => format!("{name} // 3 + {name} * 5 % 11"),
    }
}

fn combine(chain: &mut Chain, dice: &mut Dice, x: &Value) -> String {
    let (name, other) = (&x.name, alike(chain, dice, x).name);
    match dice.between(0, 5) {
        0 => format!("{}({name})", dice.pick(&Type::ALL[1..])),
        1 => format!("where({name} > flip({other}), {name}, {})", roll(chain, dice, x)),
        2 => format!("{name} + index(shape={name}.shape) % {name}.shape[-1]"),
        3 => format!("{name} * {}", index(chain, dice, x)),
        _ => format!("{name} * 3 - {}", chain.other(dice, x, |_| true).name),
    }
}

/// `diff`, with each of its keywords.
pub fn diff(_: &mut Chain, dice: &mut Dice, Value { name, shape, .. }: &Value) -> String {
    let option = dice.pick(&["", "", ", n=2", ", prepend=0", ", append=1"]);
    format!("diff({name}, axis={}{option})", axis(dice, shape.len()))
}

/// The slices of an axis for the elements before, at and after each of its inner ones.
fn neighbours(chain: &mut Chain, dice: &mut Dice) -> [String; 3] {
    match dice.one_in(3) {
        true => {
            let k = chain.number(dice, 1, 3);
            [format!(":-2 * {k}"), format!("{k}:-1 * {k}"), format!("2 * {k}:")]
        }
        false => [":-2", "1:-1", "2:"].map(String::from),
    }
}

/// The inner elements' index, and a sum of their neighbours along one axis or two.
fn laplacian(chain: &mut Chain, dice: &mut Dice, x: &Value) -> (String, String) {
    let [before, at, after] = neighbours(chain, dice);
    let mut axes = vec![any_axis(dice, x), any_axis(dice, x)];
    axes.dedup();
    let index = |moved: usize, item: &str| {
        let rank = x.shape.len();
        let own = |axis| if axes.contains(&axis) { at.as_str() } else { ":" };
        list((0..rank).map(|axis| if axis == moved { item } else { own(axis) }))
    };
    let terms = axes.iter().map(|&axis| {
        format!("{0}[{1}] - {0}[{2}] * 3", x.name, index(axis, &before), index(axis, &after))
    });
    (index(axes[0], &at), terms.collect::<Vec<_>>().join(" + "))
}

/// Neighbours, by slices or rolls, or every other element.
pub fn stencil(chain: &mut Chain, dice: &mut Dice, x: &Value) -> String {
    let axis = any_axis(dice, x);
    match dice.between(0, 7) {
        0 => format!("{0} - roll({0}, 1, axis={axis}) * roll({0}, -1, axis={axis})", x.name),
        1 => {
            let [a, b, c] = [":-2:2", "1:-1:2", "2::2"].map(|item| along(x, axis, item));
            format!("{a} + {b} * 2 - {c}")
        }
        _ => {
            let (inner, sum) = laplacian(chain, dice, x);
            format!("{sum} + {}[{inner}]", x.name)
        }
    }
}

/// A reduction of sliding windows, on both sides of the length that is unrolled.
pub fn filter(chain: &mut Chain, dice: &mut Dice, x: &Value) -> String {
    let (name, axis) = (&x.name, any_axis(dice, x));
    let elements: usize = x.shape.iter().product();
    let length = dice.pick(if elements < 5000 { &[2, 3, 5, 17, 64, 65] } else { &[2, 3, 5] });
    let operand = match dice.between(0, 3) {
        0 => format!("windows({name}, 3, axis={axis}) * [1, 2, 5]"),
        _ => format!("windows({name}, {}, axis={axis})", chain.number(dice, length, length)),
    };
    any_reduction(dice, &x.shape, &operand, ", axis=-1, keepdims=false")
}

/// Interleaved channels: split, mixed and joined.
pub fn channels(_: &mut Chain, dice: &mut Dice, x: &Value) -> String {
    let name = &x.name;
    let (count, channel): (usize, &dyn Fn(usize, usize) -> String) = match x.shape.last() {
        Some(&count @ 2..=5) => (count, &|k, _| format!("{name}[..., {k}]")),
        _ => (dice.between(2, 4), &|k, n| {
            format!("{name}[..., {k}:{name}.shape[-1] // {n} * {n}:{n}]")
        }),
    };
    let any = |dice: &mut Dice| channel(dice.between(0, count - 1), count);
    match dice.between(0, 4) {
        0 => format!("sum({name} * [{}], axis=-1, keepdims=false)", list(2..count + 2)),
        1 => format!("{} * 2 - {}", any(dice), any(dice)),
        _ => {
            let mixed =
                (0..dice.between(2, 4)).map(|_| format!("{} * 3 + {}", any(dice), any(dice)));
            format!("stack([{}], axis=-1)", list(mixed))
        }
    }
}

/// A reduction of some axes.
pub fn reduce(_: &mut Chain, dice: &mut Dice, x: &Value) -> String {
    let options = format!(", axis={}, keepdims={}", axes(dice, x.shape.len()), dice.one_in(3));
    any_reduction(dice, &x.shape, &x.name, &options)
}

/// A value beside its own reduction.
pub fn centre(_: &mut Chain, dice: &mut Dice, x: &Value) -> String {
    let options = format!(", axis={}, keepdims=true", axes(dice, x.shape.len()));
    format!("{} - {}", x.name, any_reduction(dice, &x.shape, &x.name, &options))
}

/// Every row against every row of another value.
pub fn pairs(chain: &mut Chain, dice: &mut Dice, x: &Value) -> String {
    let (name, other) = (&x.name, alike(chain, dice, x).name);
    match x.shape[..] {
        [rows, columns] if rows * rows * columns < 1 << 20 => {
            let squares = format!("(f32({name}[:, None]) - f32({other}))**2");
            format!("sum({squares}, axis=2, keepdims=false)")
        }
        _ => format!("{name}[..., None] - {other}[..., None, :]"),
    }
}

/// `x` if it can be assigned, or else something that can, of its shape if possible.
pub(super) fn target(chain: &Chain, dice: &mut Dice, x: &Value) -> Value {
    let any = chain.other(dice, x, |other| other.is_assignable);
    match x.is_assignable {
        true => x.clone(),
        false => chain.other(dice, &any, |other| other.is_assignable && other.shape == x.shape),
    }
}

pub(super) fn assign(dice: &mut Dice, target: &Value, place: &str, value: &str) -> String {
    let operator = dice.word(if target.ty.is_float() { "= = += -= *= /=" } else { "= = += -= *=" });
    format!("{place} {operator} {}({value});", target.ty)
}

/// One part of an array from another of its shape, which it may overlap.
pub fn shift(chain: &mut Chain, dice: &mut Dice, x: &Value) -> String {
    let target = target(chain, dice, x);
    let source = if x.shape == target.shape { x } else { &target };
    let (mut to, mut from) = (Vec::new(), Vec::new());
    for (axis, &extent) in target.shape.iter().enumerate() {
        let mut pair: [String; 2] = match dice.between(0, 11) {
            0 => [(); 2].map(|()| chain.number(dice, -(extent as i64), extent as i64 - 1)),
            1 => [item(chain, dice, &target, axis), String::new()],
            2 | 3 => {
                let k = chain.number(dice, 1, 3);
                [format!("{k}:"), format!(":-1 * {k}")]
            }
            4..=6 => [":", ":"].map(String::from),
            _ => {
                let pairs = [[":", "::-1"], [":-1:2", "1::2"], ["2::3", ":-2:3"], ["1:", ":1"]];
                dice.pick(&pairs).map(String::from)
            }
        };
        if pair[1].is_empty() {
            pair[1] = pair[0].clone();
        }
        dice.shuffle(&mut pair);
        let [own, other] = pair;
        to.push(own);
        from.push(other);
    }
    let place = format!("{}[{}]", target.name, list(to));
    assign(dice, &target, &place, &format!("{}[{}]", source.name, list(from)))
}

/// A stencil in place.
pub fn relax(chain: &mut Chain, dice: &mut Dice, x: &Value) -> String {
    let target = target(chain, dice, x);
    let (inner, sum) = laplacian(chain, dice, if x.shape == target.shape { x } else { &target });
    assign(dice, &target, &format!("{}[{inner}]", target.name), &sum)
}

/// All of an array from a view of itself.
pub fn replace(chain: &mut Chain, dice: &mut Dice, x: &Value) -> String {
    let target = target(chain, dice, x);
    let source = if x.shape == target.shape { x } else { &target };
    let steps: [Step; 6] = [flip, roll, roll, permute, centre, costly];
    let value = dice.pick(&steps)(chain, dice, source);
    let place = format!("{}{}", target.name, dice.pick(&["", "[...]"]));
    assign(dice, &target, &place, &value)
}

/// Any part of an array from a number, which may come from the array.
fn fill(chain: &mut Chain, dice: &mut Dice, x: &Value) -> String {
    let target = target(chain, dice, x);
    let place = index(chain, dice, &target);
    let corner = format!("{}[{}]", x.name, list(x.shape.iter().map(|_| dice.pick(&[0, -1]))));
    let value = dice.pick(&["7".into(), corner, format!("max({})", x.name)]);
    assign(dice, &target, &place, &value)
}
