//! Shapes, strides, broadcasts and updates in place.

use lanefuse::Type;
use lanefuse_tests::differential::choices::{any_broadcast, any_shape, any_type};
use lanefuse_tests::differential::{Case, Data, Dice, Failure, Grower, Layout, Place, campaign};

const NAMES: [&str; 3] = ["a", "b", "c"];

/// `a` of the whole shape, and `b` and `c` that may broadcast to it, each in any layout.
fn arrays(dice: &mut Dice) -> Case {
    let rank = dice.pick(&[1, 2, 2, 2, 2, 3, 3, 4, 5]);
    let shape = any_shape(dice, rank, 6000);
    let common = dice.one_in(2).then(|| any_type(dice));
    let threads = dice.between(1, 3);
    NAMES.iter().fold(Case { threads, ..Case::default() }, |case, &name| {
        let is_whole = name == "a" || dice.one_in(3);
        let shape = if is_whole { shape.clone() } else { any_broadcast(dice, &shape) };
        let layout = if name == "a" { Layout::any } else { Layout::any_input }(dice, &shape);
        let ty = common.unwrap_or_else(|| any_type(dice));
        case.with(name, Data::mixed(dice, ty, layout, 100))
    })
}

#[test]
fn any_strides_and_broadcasts() {
    campaign(300, |dice| {
        let mut case = arrays(dice);
        let mut grower = Grower::new(&case);
        // Some kernels have rare paths and work to hoist.
        case.source =
            if dice.one_in(4) { grower.grow(dice, 3) } else { grower.grow_simply(dice, 3) };
        case.simpler = NAMES.map(String::from).into_iter().chain(grower.expressions()).collect();
        case.check(dice)
    });
}

#[test]
fn updates_and_outputs_of_different_shapes() {
    campaign(150, |dice| {
        let mut case = arrays(dice);
        let ty = case.arrays[0].1.ty;
        let mut grower = Grower::new(&case);
        let mut statements = vec![
            format!("a = {ty}(f64(a) + f64({}));", grower.grow_simply(dice, 2)),
            format!("x = {};", grower.grow_simply(dice, 1)),
            format!("y = {}(b);", any_type(dice)),
            format!("z = f32({})*2 - f32(c);", dice.pick(&NAMES)),
        ];
        dice.shuffle(&mut statements);
        statements.truncate(dice.between(2, 4));
        case.source = statements.join(" ");
        case.simpler = statements;
        case.check(dice)
    });
}

#[test]
fn an_update_that_a_wider_output_also_reads() {
    campaign(40, |dice| {
        let mut case = arrays(dice);
        let (_, narrow) = &case.arrays[1];
        let (ty, layout) = (narrow.ty, Layout::any(dice, &narrow.layout.shape));
        case.arrays[1].1 = Data::mixed(dice, ty, layout, 100);
        case.source =
            format!("before = f32(a) + f32(b); b = {ty}(f32(b) + 1); after = f32(a) - f32(b);");
        case.check(dice)
    });
}

#[test]
fn a_buffer_that_is_larger_than_its_value() {
    campaign(40, |dice| {
        let mut case = arrays(dice);
        case.source = format!("a = {}({});", case.arrays[0].1.ty, dice.pick(&["b", "c", "1"]));
        case.source.insert_str(0, "first = a;");
        case.check(dice)
    });
}

fn add(dice: &mut Dice, types: [Type; 2], layouts: [Layout; 2]) -> Result<(), Failure> {
    let [a, b] = [0, 1].map(|k| Data::mixed(dice, types[k], layouts[k].clone(), 100));
    let place = Place::any(dice);
    let case = Case::new(format!("{}(f32(a) + f32(b))", types[1])).with("a", a).with("b", b);
    case.check_into(|shape| Layout::dense(shape, place))
}

#[test]
fn short_inner_axes() {
    campaign(80, |dice| {
        let (rows, channels) = (dice.between(2, 400), dice.between(2, 17));
        let other =
            dice.pick(&[&[channels][..], &[channels], &[rows, 1], &[rows, channels]]).to_vec();
        let layouts =
            [Layout::dense(&[rows, channels], Place::any(dice)), Layout::any(dice, &other)];
        let types = [any_type(dice), any_type(dice)];
        add(dice, types, layouts)
    });
}

#[test]
fn transposed_operands() {
    campaign(50, |dice| {
        let mut shape = vec![dice.between(17, 150), dice.between(17, 150)];
        if dice.one_in(4) {
            shape.insert(dice.between(0, 2), 3);
        }
        let transposed = Layout::ordered(&shape, 0..shape.len(), Place::any(dice));
        let other = if dice.one_in(4) {
            Layout::any(dice, &shape)
        } else {
            Layout::dense(&shape, Place::AtEnd)
        };
        let types = [any_type(dice), any_type(dice)];
        add(dice, types, [transposed, other])
    });
}

#[test]
fn axes_that_are_declared_empty() {
    let sources = [
        "x * w",
        "x * w + uniform(7)",
        "sum(x * w, axis=0)",
        "sum(x * w, axis=[1, 2])",
        "var(x - w, axis=[1, 2])",
        "let e = exp(x * w); y = e / sum(e, axis=-1);",
    ];
    let dice = &mut Dice::new(0);
    for shape in [[0, 40, 3], [40, 0, 3], [0, 3, 40], [3, 0, 40], [3, 40, 0], [40, 0, 0]] {
        for source in sources {
            let [x, w] = [&shape[..], &shape[2..]]
                .map(|shape| Data::any(dice, Type::F32, Layout::dense(shape, Place::AtEnd)));
            let case = Case::new(source).with("x", x).with("w", w).declared().unwrap();
            case.check_into(|shape| Layout::dense(shape, Place::AtEnd)).unwrap();
        }
    }
}

#[test]
fn an_empty_array_is_not_read_among_named_extents() {
    let dice = &mut Dice::new(0);
    for (axes, result) in [("[1, 2]", "m, 1, 1, k"), ("[1, 2, 3]", "m, 1, 1, 1")] {
        let [x, w] = [&[20, 30, 0, 40][..], &[0, 1]]
            .map(|shape| Data::any(dice, Type::F32, Layout::dense(shape, Place::AtEnd)));
        let signature = format!("kernel f(x: f32[m, n, 0, k], w: f32[0, 1]) -> (y: f32[{result}])");
        let case = Case::new(format!("{signature} {{ y = sum(x * w, axis={axes}); }}"));
        let into = |shape: &[usize]| Layout::dense(shape, Place::AtEnd);
        case.with("x", x).with("w", w).check_into(into).unwrap();
    }
}

#[test]
fn narrow_rows_joined_into_runs() {
    campaign(40, |dice| {
        let length = dice.between(17, 520);
        let shape = [dice.between(1, 2), dice.between(1, 20_000 / length), length];
        let [x, w, b] = [&shape[..], &[length], &[shape[0], 1, length]].map(|shape| {
            let (ty, place) = (dice.pick(&[Type::F32, Type::F64, Type::U8]), Place::any(dice));
            let layout = Layout::dense(shape, place);
            Data::mixed(dice, ty, layout, 100)
        });
        let product = if [x.ty, w.ty] == [Type::U8; 2] { "u8(x * w)" } else { "x * w" };
        let source = format!("{product} + {}", dice.pick(&["b", "b * uniform(7) + index()"]));
        Case { threads: 2, ..Case::new(source) }.with("x", x).with("w", w).with("b", b).check(dice)
    });
}
