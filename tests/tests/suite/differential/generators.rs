//! Indices and random numbers follow the logical index, whatever order the loops take.

use lanefuse::Type;
use lanefuse_tests::differential::{Case, Data, Dice, Layout, campaign};

use super::{any_broadcast, any_shape};

/// Offsets that split a Philox block, and that carry into the counter's second word.
const OFFSETS: [u64; 9] = [0, 1, 2, 3, 4, 1001, (1 << 32) - 70, (1 << 34) - 33, (1 << 62) + 5];

fn any_generator(dice: &mut Dice, shape: &[usize]) -> String {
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

fn arguments(dice: &mut Dice) -> (Case, Vec<usize>) {
    let rank = dice.pick(&[1, 1, 2, 2, 2, 3, 4]);
    let shape = any_shape(dice, rank, 4000);
    let scalars =
        vec![("seed".into(), dice.bits().into()), ("offset".into(), dice.pick(&OFFSETS).into())];
    let (ty, layout) = (dice.pick(&[Type::F32, Type::F64, Type::U8]), Layout::any(dice, &shape));
    let case = Case { scalars, shape: Some(shape.clone()), threads: 2, ..Case::default() };
    (case.with("x", Data::mixed(dice, ty, layout, usize::MAX)), shape)
}

#[test]
fn into_any_layout() {
    campaign(100, |dice| {
        let (mut case, shape) = arguments(dice);
        case.source = any_generator(dice, &shape);
        case.check(dice)
    });
}

#[test]
fn beside_arrays_and_inside_reductions() {
    campaign(60, |dice| {
        let (mut case, shape) = arguments(dice);
        let [first, second] = [(); 2].map(|()| any_generator(dice, &shape));
        let axis = dice.between(0, shape.len() - 1);
        case.source = dice.pick(&[
            format!("x + {first}"),
            format!("y = where({first} < 0.5, x, 0); z = {second};"),
            format!("f32({first}) - f32({second})"),
            format!("sum(x * {first}, axis={axis})"),
            format!("let r = x + {first}; out = r - mean(r, axis={axis});"),
            format!("mean(f32({first} < {second}))"),
        ]);
        case.simpler = vec![first, second];
        case.check(dice)
    });
}
