//! Expressions over contiguous arrays.

use lanefuse::Type;
use lanefuse_tests::differential::choices::any_type;
use lanefuse_tests::differential::{Case, Data, Dice, Grower, Layout, Place, campaign};

/// Past four unrolled iterations of the widest step, which is 256 lanes.
const LONGEST: usize = 4 * 256 + 70;

/// Three arrays of `length` and two scalars, of one type or of any.
fn arguments(dice: &mut Dice, length: usize) -> Case {
    let common = dice.one_in(2).then(|| any_type(dice));
    let data = |dice: &mut Dice, shape: &[usize]| {
        let (ty, place) = (common.unwrap_or_else(|| any_type(dice)), Place::any(dice));
        Data::any(dice, ty, Layout::dense(shape, place))
    };
    let arrays = ["a", "b", "c"].map(|name| (name.into(), data(dice, &[length]))).into();
    let scalars = ["s", "t"].map(|name| (name.into(), data(dice, &[]).values[0])).into();
    Case { arrays, scalars, ..Case::default() }
}

/// The same case on the first `length` elements, all in one place.
fn shortened(case: &Case, length: usize, place: Place) -> Case {
    let shorten = |(name, data): &(String, Data)| {
        (name.clone(), Data::from_fn(data.ty, Layout::dense(&[length], place), |k| data.values[k]))
    };
    let arrays = case.arrays.iter().map(shorten).collect();
    Case { arrays, scalars: case.scalars.clone(), ..Case::new(&case.source) }
}

#[test]
fn trees_of_any_operations() {
    campaign(400, |dice| {
        let length =
            if dice.one_in(4) { dice.between(300, LONGEST) } else { dice.between(65, 300) };
        let mut case = arguments(dice, length);
        let mut grower = Grower::new(&case);
        let steps = dice.between(1, 10);
        let last = grower.grow(dice, steps);
        case.simpler = grower.expressions();
        // A second output keeps values alive, and shows what a later comparison would hide.
        case.source = match dice.one_in(2) {
            true => format!("y = {}; z = {last};", dice.pick(&case.simpler)),
            false => last,
        };
        let place = Place::any(dice);
        case.check_into(|shape| Layout::dense(shape, place))?;
        [0, dice.between(2, 16), dice.between(17, 64)].into_iter().try_for_each(|length| {
            let place = Place::any(dice);
            shortened(&case, length, place).check_into(|shape| Layout::dense(shape, place))
        })
    });
}

/// Loops this light multiply by a reciprocal, and divide only in the lanes that need it.
#[test]
fn doubles_divided_by_a_scalar() {
    campaign(60, |dice| {
        let mut data =
            |shape: &[usize]| Data::any(dice, Type::F64, Layout::dense(shape, Place::AtEnd));
        let (a, s) = (data(&[150]), data(&[]).values[0]);
        let source = dice.pick(&["a / s", "a / s + a / -3", "sum(a / s)"]);
        Case { scalars: vec![("s".into(), s)], ..Case::new(source).with("a", a) }.check(dice)
    });
}

#[test]
fn every_length_against_both_guard_pages() {
    let kernels = [
        ("a = a - b*3", [Type::U8, Type::U8]),
        ("a = a - b*0.25", [Type::F32, Type::F16]),
        ("y = a < b; z = i16(a)", [Type::F64, Type::I8]),
    ];
    let dice = &mut Dice::new(0);
    for (source, types) in kernels {
        let [a, b] =
            types.map(|ty| Data::mixed(dice, ty, Layout::dense(&[LONGEST], Place::AtEnd), 50));
        let case = Case::new(source).with("a", a).with("b", b);
        for length in 0..=LONGEST {
            let places = [Place::AtEnd, Place::FromStart(0), Place::FromStart(1 + length % 63)];
            for place in if length <= 130 { &places[..] } else { &places[..1] } {
                let case = shortened(&case, length, *place);
                case.check_into(|shape| Layout::dense(shape, *place)).unwrap();
            }
        }
    }
}
