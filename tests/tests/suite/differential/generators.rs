//! Indices and random numbers follow the logical index, whatever order the loops take.

use lanefuse::Type;
use lanefuse_tests::differential::choices::{OFFSETS, any_generator, any_shape};
use lanefuse_tests::differential::{Case, Data, Dice, Layout, campaign};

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
