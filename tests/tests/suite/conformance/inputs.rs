//! The bits that operations are tried on.

use lanefuse::Type;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::Rows;
use super::numbers::Number::{Float, Integer};
use super::numbers::{decode, encode, to_f64};

fn all_ones(ty: Type) -> u64 {
    if ty == Type::Bool { 1 } else { u64::MAX >> (64 - ty.bits()) }
}

fn distinct(values: impl IntoIterator<Item = u64>) -> Vec<u64> {
    let mut values: Vec<u64> = values.into_iter().collect();
    values.sort_unstable();
    values.dedup();
    values
}

/// Both signs of numbers at and beside the limits of every type.
fn edges(ty: Type) -> Vec<u64> {
    let powers = [0, 3, 4, 5, 6, 7, 8, 15, 16, 23, 24, 31, 32, 52, 53, 63, 64].map(|n| 1i128 << n);
    if !ty.is_float() {
        let near = powers.into_iter().flat_map(|power| [power - 1, power, power + 1]);
        return distinct(near.flat_map(|x| [x, -x]).map(|x| encode(ty, Integer(x))));
    }
    let others = [0.0, 0.5, 1.5, 2.5, 65504.0, 65520.0, f64::INFINITY];
    let numbers = powers.map(|x| x as f64).into_iter().chain(others).map(|x| encode(ty, Float(x)));
    let least_normal = 1 << ty.fraction_bits();
    let near = numbers.chain([least_normal]).flat_map(|x| [x.saturating_sub(1), x, x + 1]);
    distinct(near.chain([all_ones(ty) >> 1]).flat_map(|x| [x, x | 1 << (ty.bits() - 1)]))
}

/// Bounds for the first and for the later operands, as poplibs' tests choose them: wide, for
/// powers, for shifts and for divisions.
fn ranges(ty: Type) -> Vec<[(f64, f64); 2]> {
    if ty.is_float() {
        let most = if ty.is_half() { 200.0 } else { 32000.0 };
        return vec![
            [(-most, most); 2],
            [(1.0, 5.0); 2],
            [(0.0, most); 2],
            [(0.01, most), (0.7, 600.0)],
        ];
    }
    let all = (ty.limits().0 as f64, ty.limits().1 as f64);
    vec![[(-12.0, 12.0), (-1.0, 9.0)], [all, (0.0, 31.0)], [all, (-32767.0, 32767.0)]]
}

fn random_rows(ty: Type, count: usize) -> Rows {
    let mut random = StdRng::seed_from_u64(ty as u64);
    let mut rows = Rows::new();
    for [first, later] in ranges(ty) {
        let mut draw = |(min, max): (f64, f64)| encode(ty, Float(random.random_range(min..=max)));
        rows.extend((0..count).map(|_| [draw(first), draw(later), draw(later)]));
    }
    for _ in 0..count {
        let [a, b, c] = [(); 3].map(|()| random.random::<u64>() & all_ones(ty));
        let shorter = b >> random.random_range(0..ty.bits());
        rows.extend([[a, b, c], [a, shorter, c], [shorter, shorter, a]]);
    }
    rows
}

/// Edge values, and a few of each range.
pub fn values(ty: Type) -> Vec<u64> {
    edges(ty).into_iter().chain(random_rows(ty, 8).into_iter().map(|row| row[0])).collect()
}

/// Second operands that are special to division, to shifts or to comparison.
pub fn seconds(ty: Type) -> Vec<u64> {
    if ty.is_float() {
        let numbers = [0.0, -0.0, 1.0, 0.25, -3.0, 255.0, 1e-40, f64::INFINITY, f64::NAN];
        return distinct(numbers.map(|x| encode(ty, Float(x))));
    }
    let (least, greatest) = ty.limits();
    let numbers =
        [0, 1, -1, 3, 7, -7, 8, 1000, ty.bits().into(), greatest / 2 + 2, greatest, least];
    distinct(numbers.map(|x| encode(ty, Integer(x))))
}

/// Every input of a unary operation on a narrow type; otherwise all pairs of edge values, and a
/// sample of each range.
pub fn rows(ty: Type, arity: usize) -> Rows {
    if arity == 1 && (ty.is_half() || ty.bytes() == 1) {
        return (0..=all_ones(ty)).map(|a| [a; 3]).collect();
    }
    let (edges, mut rows) = (edges(ty), random_rows(ty, 200));
    for (j, &a) in edges.iter().enumerate() {
        let seconds = edges.iter().enumerate().take(if arity == 1 { 1 } else { edges.len() });
        rows.extend(seconds.map(|(k, &b)| [a, b, edges[(3 * j + 5 * k) % edges.len()]]));
    }
    rows
}

/// The numbers of `from` that are nearest to midpoints between neighbours in `to`.
pub fn beside_midpoints(from: Type, to: Type) -> Vec<u64> {
    let mut random = StdRng::seed_from_u64(0);
    let lower =
        (0..4000).map(|_| random.random::<u64>() & all_ones(to) & !1).flat_map(|x| [x, x + 1]);
    let midpoints = lower.map(|x| (to_f64(decode(to, x)) + to_f64(decode(to, x + 1))) / 2.0);
    let near = |x: u64| [x.wrapping_sub(1), x, x.wrapping_add(1)].map(|x| x & all_ones(from));
    distinct(midpoints.flat_map(|midpoint| near(encode(from, Float(midpoint)))))
}
