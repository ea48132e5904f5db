//! Random types, shapes, reductions and generators.

use lanefuse::Type;

use super::Dice;

/// Any type, with the commonest more often.
pub fn any_type(dice: &mut Dice) -> Type {
    match dice.one_in(3) {
        true => dice.pick(&[Type::F32, Type::F32, Type::F64, Type::I32, Type::U8]),
        false => dice.pick(&Type::ALL),
    }
}

/// A shape of `rank` axes and at most `budget` elements, with extents near the sizes at which
/// code changes: short axes, registers, tiles and blocks.
pub fn any_shape(dice: &mut Dice, rank: usize, budget: usize) -> Vec<usize> {
    let least = if dice.one_in(5) { 0 } else { budget / 30 };
    loop {
        let extent = |_| match dice.between(0, 39) {
            0..=1 => 0,
            2..=4 => 1,
            5..=16 => dice.between(2, 5),
            17..=22 => dice.between(6, 18),
            23..=27 => dice.between(19, 140),
            28..=33 => dice.pick(&[32, 64, 128, 256]) + dice.between(0, 2) - 1,
            34..=37 => dice.pick(&[1024, 2048, 4096]) + dice.pick(&[0, 1, 2, 78]) - 1,
            _ => dice.between(141, budget.max(141)),
        };
        let shape: Vec<usize> = (0..rank).map(extent).collect();
        let size = shape.iter().fold(1usize, |size, &n| size.saturating_mul(n.max(1)));
        if (least..=budget).contains(&size) && (least == 0 || !shape.contains(&0)) {
            return shape;
        }
    }
}

/// Any type but `bool`.
pub fn any_number_type(dice: &mut Dice) -> Type {
    Some(any_type(dice)).filter(|&ty| ty != Type::Bool).unwrap_or(Type::F32)
}

/// Any integer type.
pub fn any_integer_type(dice: &mut Dice) -> Type {
    dice.pick(&Type::ALL[1..9])
}

/// A length up to about `most`: none, one, or near the end of a group, a register or a block.
pub fn any_length(dice: &mut Dice, most: usize) -> usize {
    let ends = [8, 16, 32, 64, 128, 256, 512, 1024, 2048];
    let ends: Vec<_> = ends.into_iter().filter(|&end| end <= most.max(8)).collect();
    match dice.between(0, 15) {
        0 => dice.between(0, 1),
        1 => 1,
        2..=5 => dice.between(2, most.max(2)),
        _ => dice.pick(&ends) + dice.pick(&[0, 0, 1, 2, 2, 8]) - 1,
    }
}

/// The shape of one row, a few or many, with about `budget` elements at most. The rows run along
/// either of two axes.
pub fn any_rows(dice: &mut Dice, budget: usize) -> [usize; 2] {
    let rows = dice.pick(&[1, 1, 2, 3, 7, 8, 9, 16, 17, 33, 65, 130]);
    let mut shape = [rows, any_length(dice, budget / rows)];
    if dice.one_in(4) {
        shape.reverse();
    }
    shape
}

/// A shape that broadcasts to `shape`, with some axes of extent 1 and perhaps fewer of them.
pub fn any_broadcast(dice: &mut Dice, shape: &[usize]) -> Vec<usize> {
    let dropped = if dice.one_in(2) { dice.between(0, shape.len()) } else { 0 };
    shape[dropped..].iter().map(|&extent| if dice.one_in(3) { 1 } else { extent }).collect()
}

const REDUCTIONS: [&str; 11] =
    ["sum", "prod", "mean", "var", "std", "min", "max", "any", "all", "argmin", "argmax"];

/// What follows the operand in a reduction's call.
pub fn any_axes(dice: &mut Dice, rank: usize) -> String {
    let some: Vec<usize> = (0..rank).filter(|_| dice.one_in(2)).collect();
    match dice.between(0, 5) {
        0 => String::new(),
        1 | 2 => ", axis=-1".into(),
        3 | 4 if !some.is_empty() => format!(", axis={some:?}"),
        _ => format!(", axis={}", dice.between(0, rank - 1)),
    }
}

/// Any reduction of `operand` that has a value for `shape`.
pub fn any_reduction(dice: &mut Dice, shape: &[usize], operand: &str, axes: &str) -> String {
    let defined = if shape.contains(&0) { &REDUCTIONS[..5] } else { &REDUCTIONS[..] };
    match dice.pick(defined) {
        name @ ("var" | "std") if dice.one_in(3) => format!("{name}({operand}{axes}, ddof=1)"),
        // Factors near 1 keep a product finite, and its order visible.
        "prod" if dice.one_in(2) => format!("prod(1 + f32({operand})/1024{axes})"),
        name @ ("any" | "all") => {
            format!("{name}(f32({operand}) {}{axes})", dice.pick(&["> 3.9", "< 3.9", "!= 0"]))
        }
        name => format!("{name}({operand}{axes})"),
    }
}

/// Offsets that split a Philox block, and that carry into the counter's second word.
pub const OFFSETS: [u64; 9] = [0, 1, 2, 3, 4, 1001, (1 << 32) - 70, (1 << 34) - 33, (1 << 62) + 5];

/// A generator of `shape` or of one that broadcasts to it. It may read `seed` and `offset`.
pub fn any_generator(dice: &mut Dice, shape: &[usize]) -> String {
    let ty = dice.pick(&["", "", ", f32", ", f64", ", f16", ", bf16"]);
    let mut options = String::new();
    if dice.one_in(2) {
        let offset = dice.pick(&OFFSETS).to_string();
        options += &format!(", offset={}", dice.pick(&["offset", &offset]));
    }
    if dice.one_in(5) {
        options += &format!(", stream={}", dice.pick(&[0, 7, u32::MAX]));
    }
    if dice.one_in(6) {
        options += &format!(", shape={:?}", any_broadcast(dice, shape));
    }
    let seed = dice.pick(&["seed", "seed", "seed", "7"]);
    match dice.between(0, 8) {
        0 => "index()".into(),
        1 => format!("index({})", dice.between(0, shape.len() - 1)),
        2..=4 => format!("random_bits({seed}{options})"),
        5 | 6 => format!("uniform({seed}{ty}{options})"),
        _ => format!("normal({seed}{ty}{options})"),
    }
}
