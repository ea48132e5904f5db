//! Narrow elements: the channels of packed pixels, and integer arithmetic on widened operands.

use lanefuse::Type;
use lanefuse_tests::differential::{Case, Data, Dice, Layout, Place, campaign_over};

use super::common::each;

/// A type that is wider than `ty`, if there is one.
fn wider(dice: &mut Dice, ty: Type) -> Type {
    let is_wider = |to: &Type| to.bytes() > ty.bytes() && !matches!(to, Type::F16 | Type::BF16);
    let types = Vec::from_iter(Type::ALL.into_iter().filter(is_wider));
    if types.is_empty() { ty } else { dice.pick(&types) }
}

/// The last pixel ends at a guard page, often without the channels that nothing reads.
#[test]
fn channels_of_each_count_and_size() {
    let sizes = [
        [Type::U8, Type::I8],
        [Type::U16, Type::I16],
        [Type::F32, Type::I32],
        [Type::F64, Type::U64],
    ];
    let pixels = Vec::from_iter((2..=16usize).flat_map(|count| sizes.map(|types| (count, types))));
    campaign_over(&pixels, 1, |dice, (count, types)| {
        let (ty, length) = (dice.pick(&types), dice.pick(&[64, 128, 129, 191]));
        let held = if dice.one_in(2) { count } else { dice.between(1, count - 1) };
        let mut layout = Layout::dense(&[length, held], Place::AtEnd);
        layout.strides[0] = count as isize;
        let mut case = Case::default();
        // Each array has a loop's worth of loads to itself.
        for (name, to) in [("x", ty), ("w", wider(dice, ty))] {
            let first = if dice.one_in(3) { dice.between(0, held - 1) } else { 0 };
            let read = (first..held).filter(|&k| k + 1 == held || !dice.one_in(5));
            let read: Vec<_> = read.map(|k| format!("{to}({name}[:, {k}])")).collect();
            let value = match dice.one_in(3) && read.len() > 1 {
                true => format!("stack([{}], axis=-1)[:, ::-1]", read.join(", ")),
                false => {
                    read.into_iter().reduce(|all, one| format!("({all}) * 3 + {one}")).unwrap()
                }
            };
            case.source += &format!("from_{name} = {value}; ");
            let odd_one_in = if ty.is_float() { usize::MAX } else { 1 };
            case = case.with(name, Data::mixed(dice, ty, layout.clone(), odd_one_in));
        }
        case.check_into(|shape| Layout::dense(shape, Place::AtEnd))
    });
}

/// An expression in `wide` whose values may well fit a narrower type.
fn widened(dice: &mut Dice, wide: Type, depth: usize) -> String {
    if depth == 0 {
        return format!("{wide}({})", dice.word("a b c"));
    }
    let (x, other) = (widened(dice, wide, depth - 1), dice.between(0, depth - 1));
    let (y, number) =
        (widened(dice, wide, other), dice.word("1 2 3 7 9 127 128 255 256 257 32767"));
    let number =
        if wide.is_signed() && dice.one_in(3) { format!("-{number}") } else { number.into() };
    match dice.between(0, 11) {
        0..=2 => format!("({x} {} {y})", dice.word("+ - - * & //")),
        3..=5 => format!("({x} {} {number})", dice.word("+ - * & // //")),
        6..=8 => {
            format!("({x} {} {})", dice.word("<< >> >>"), dice.word("0 1 4 7 8 9 15 16 17 31"))
        }
        9 => format!("{}({x}, {y})", dice.word("min max")),
        10 => format!("clamp({x}, {number}, 40000)"),
        _ if wide.is_signed() => format!("{}({x})", dice.word("abs - square")),
        _ => format!("square({x})"),
    }
}

#[test]
fn arithmetic_on_widened_integers() {
    each(&[Type::I32, Type::I32, Type::I64, Type::U32, Type::U64], 4, |dice, wide| {
        let values: Vec<_> = (0..9).map(|k| widened(dice, wide, 1 + k % 3)).collect();
        let source: String = (0..).zip(&values).map(|(k, x)| format!("y{k} = {x}; ")).collect();
        ["a", "b", "c"].iter().fold(Case { simpler: values, ..Case::new(source) }, |case, name| {
            let ty = dice.pick(&[Type::U8, Type::U8, Type::I8, Type::I8, Type::U16, Type::I16]);
            let (layout, (low, high)) = (Layout::dense(&[300], Place::AtEnd), ty.limits());
            case.with(name, Data::integers(dice, ty, layout, [low, high]))
        })
    });
}
