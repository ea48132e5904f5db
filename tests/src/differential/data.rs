//! Arrays of test values.

use lanefuse::{Scalar, Type};

use super::{Dice, Layout};

/// The values of a type on which operations most often go wrong.
pub fn edge_values(ty: Type) -> Vec<Scalar> {
    if !ty.is_float() {
        let (min, max) = ty.limits();
        let width = i128::from(ty.bits());
        let powers = [7, 8, 15, 16, 24, 31, 32, 53].map(|bits| 1i128 << bits);
        let near_powers =
            powers.into_iter().flat_map(|power| [power - 1, power, power + 1, -power]);
        let small = [min, min + 1, max - 1, max, -7, -2, -1, 0, 1, 2, 3, width - 1, width];
        return small.into_iter().chain(near_powers).map(|x| Scalar::from_integer(ty, x)).collect();
    }
    let infinity = Scalar::from_float(ty, f64::INFINITY).bits();
    let least_normal = 1 << ty.fraction_bits();
    let half = Scalar::from_float(ty, 0.5).bits();
    let extremes = [0, 1, least_normal - 1, least_normal, half - 1, infinity - 1, infinity];
    let powers = [7, 8, 15, 16, 23, 24, 31, 32, 52, 53, 63, 64].map(|bits| 2f64.powi(bits));
    let others =
        [0.5, 1.0, 1.5, 2.0, 2.5, 88.7, 104.0, 127.5, 255.5, 709.8, 65520.0, 72000.0, 1e22];
    let numbers = powers.into_iter().chain(others).chain([std::f64::consts::PI, f64::NAN]);
    let magnitudes = numbers.map(|x| Scalar::from_float(ty, x).bits()).chain(extremes);
    let sign = 1 << (ty.bits() - 1);
    magnitudes.flat_map(|bits| [bits, bits | sign].map(|x| Scalar::from_bits(ty, x))).collect()
}

/// An array's values in row-major order, and how it is to lie in memory.
#[derive(Clone, Debug)]
pub struct Data {
    /// The elements' type.
    pub ty: Type,
    /// The extents and the strides.
    pub layout: Layout,
    /// One for each index. Along a stride of 0, the last one is stored.
    pub values: Vec<Scalar>,
}

impl Data {
    /// Values from a function of the row-major position.
    pub fn from_fn(ty: Type, layout: Layout, value: impl FnMut(usize) -> Scalar) -> Data {
        Data { ty, values: (0..layout.elements()).map(value).map(|x| x.cast(ty)).collect(), layout }
    }

    /// Values that are nearly all ordinary, in any layout. Many infinities and NaNs would leave a
    /// running value or a loop with nothing else.
    pub fn calm(dice: &mut Dice, ty: Type, shape: &[usize]) -> Data {
        let rarely = shape.iter().product::<usize>().max(20);
        let (layout, odd_one_in) = (Layout::any(dice, shape), dice.pick(&[rarely, usize::MAX]));
        Data::mixed(dice, ty, layout, odd_one_in)
    }

    /// Integers from `low` to `high`, as far as the type goes, and often those two themselves.
    pub fn integers(dice: &mut Dice, ty: Type, layout: Layout, [low, high]: [i128; 2]) -> Data {
        let (low, high) = (low.max(ty.limits().0), high.min(ty.limits().1));
        let value = |dice: &mut Dice| match dice.one_in(8) {
            true => dice.pick(&[low, high]),
            false => low + dice.between(0, (high - low).max(0) as usize) as i128,
        };
        dice.unloaded(|dice| Data::from_fn(ty, layout, |_| Scalar::from_integer(ty, value(dice))))
    }

    /// Ordinary values, with no edge values or random bits among them, a few, or many.
    pub fn any(dice: &mut Dice, ty: Type, layout: Layout) -> Data {
        let odd_one_in = dice.pick(&[1, 3, 20, 200, usize::MAX]);
        Data::mixed(dice, ty, layout, odd_one_in)
    }

    /// Ordinary values, but for one in `odd_one_in`.
    pub fn mixed(dice: &mut Dice, ty: Type, layout: Layout, odd_one_in: usize) -> Data {
        let edges = edge_values(ty);
        let scale = dice.pick(if ty.is_float() { &[1.0, 4.0, 100.0] } else { &[4.0, 70.0, 1e9] });
        let is_whole = !ty.is_float() || dice.one_in(5);
        let value = |dice: &mut Dice| match (dice.one_in(odd_one_in), dice.real() * scale) {
            (_, x) if ty == Type::Bool => (x > 0.0).into(),
            (true, _) if dice.one_in(2) => dice.pick(&edges),
            (true, _) => Scalar::from_bits(ty, dice.bits()),
            (false, x) if is_whole && ty.limits().0 == 0 && !ty.is_float() => {
                Scalar::from_integer(ty, x.abs() as i128)
            }
            (false, x) if is_whole => Scalar::from_integer(ty, x as i128),
            (false, x) => Scalar::from_float(ty, x),
        };
        dice.unloaded(|dice| Data::from_fn(ty, layout, |_| value(dice)))
    }
}
