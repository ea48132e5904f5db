//! Every target gives the interpreter's bits, and touches nothing outside its arrays.

mod expressions;
mod generators;
mod large;
mod layouts;
mod pressure;
mod reductions;

use lanefuse::Type;
use lanefuse_tests::differential::Dice;

/// Any type, with the commonest more often.
fn any_type(dice: &mut Dice) -> Type {
    match dice.one_in(3) {
        true => dice.pick(&[Type::F32, Type::F32, Type::F64, Type::I32, Type::U8]),
        false => dice.pick(&Type::ALL),
    }
}

/// A shape of `rank` axes and at most `budget` elements, with extents near the sizes at which
/// code changes: short axes, registers, tiles and blocks.
fn any_shape(dice: &mut Dice, rank: usize, budget: usize) -> Vec<usize> {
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

/// A shape that broadcasts to `shape`, with some axes of extent 1 and perhaps fewer of them.
fn any_broadcast(dice: &mut Dice, shape: &[usize]) -> Vec<usize> {
    let dropped = if dice.one_in(2) { dice.between(0, shape.len()) } else { 0 };
    shape[dropped..].iter().map(|&extent| if dice.one_in(3) { 1 } else { extent }).collect()
}
