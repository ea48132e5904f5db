//! Arrays large enough to be shared between threads, and to be stored past the cache.

use lanefuse::Type;
use lanefuse_tests::differential::{Case, Data, Dice, Layout, Place, campaign, with_threads};

#[test]
fn any_number_of_threads() {
    let case = |dice: &mut Dice| {
        let columns = dice.pick(&[3, 100, 1025, 70_001, 300_007]);
        let shape = [300_007 / columns, columns];
        let (x, w) = (Layout::any(dice, &shape), Layout::any(dice, &shape[1..]));
        let [x, w] = [x, w].map(|layout| Data::mixed(dice, Type::F64, layout, usize::MAX));
        let source = dice.pick(&[
            "x = x / w + sqrt(abs(x));",
            "s = sum(x / w); k = argmax(x / w); v = var(x / w);",
            "s = sum(x / w, axis=0); v = var(x / w, axis=0);",
            "x / w - mean(x / w, axis=-1)",
            "x / w + uniform(3, offset=1)",
        ]);
        let case = Case { threads: dice.between(2, 7), ..Case::new(source) };
        case.with("x", x).with("w", w).check(dice)
    };
    with_threads(7, || campaign(12, case));
}

#[test]
fn streamed_outputs() {
    const BYTES: usize = 33 << 20;
    campaign(2, |dice| {
        let columns = dice.pick(&[1027, 4096]);
        let ty = dice.pick(&[Type::F64, Type::I64, Type::F32]);
        let shape = [BYTES / ty.bytes() / columns + 1, columns];
        let [column, row] = [[shape[0], 1], [1, columns]]
            .map(|shape| Data::mixed(dice, ty, Layout::dense(&shape, Place::AtEnd), 100));
        let mut layout = Layout::dense(&shape, Place::any(dice));
        layout.strides[0] += dice.pick(&[0, 3]);
        let case = Case { threads: 2, ..Case::new("a + b") }.with("a", column).with("b", row);
        case.check_into(|_| layout.clone())
    });
}

#[test]
fn streamed_random_numbers_that_start_within_a_line() {
    let dice = &mut Dice::new(0);
    let shape = [4099, 1025];
    let [column, row] = [[shape[0], 1], [1, shape[1]]]
        .map(|shape| Data::mixed(dice, Type::F64, Layout::dense(&shape, Place::AtEnd), 100));
    let source = "y = a + uniform(5, f64); z = f64(random_bits(5)) * b;";
    let case = Case::new(source).with("a", column).with("b", row);
    case.check_into(|shape| Layout::dense(shape, Place::AtEnd)).unwrap();
}

#[test]
fn columns_that_come_from_memory() {
    const ELEMENTS: usize = (16 << 20) / 8;
    let dice = &mut Dice::new(0);
    for (columns, source) in [(2300, "sum(x, axis=0)"), (21, "var(x, axis=0)")] {
        let layout = Layout::dense(&[ELEMENTS / columns + 1, columns], Place::AtEnd);
        let x = Data::mixed(dice, Type::F64, layout, usize::MAX);
        Case { threads: 2, ..Case::new(source) }.with("x", x).check(dice).unwrap();
    }
}
