//! Shifts. A count outside the width shifts everything out.

use crate::loops::Lane;
use crate::{Op, Type};

pub(super) fn rewrite<'b>(op: Op, x: Lane<'b>, count: Lane<'b>) -> Option<Lane<'b>> {
    let ty = x.ty();
    let wider = |ty: Type| (ty.bytes() < 8).then(|| Type::integer(op == Op::Sar, 2 * ty.bytes()));
    let widened = |wide: Type| {
        let x = if op == Op::Sar { x.to_signed() } else { x.to_bits() };
        x.cast(wide).binary(op, count.to_bits().cast(wide)).cast(ty)
    };
    if let Some(count) = count.as_integer() {
        return Some(match op {
            Op::Shl if ty.bytes() == 1 && count <= 3 => (0..count).fold(x, |x, _| x + x),
            Op::Sar if count as u32 == ty.bits() - 1 => x.to_signed().lt(0).select(x.splat(-1), 0),
            // Subtracting the shifted sign bit twice over spreads it upwards.
            Op::Sar => {
                let sign = 1u64 << (ty.bits() - 1) >> count;
                (x.binary(Op::Shr, count) ^ sign) - sign
            }
            _ if ty.bytes() == 1 => widened(wider(ty)?),
            _ => return None,
        });
    }
    let scales = count.is_uniform() && !x.is_uniform();
    let x_bits = x.to_bits();
    Some(match op {
        Op::Sar if x.has(Op::Shr) || scales => {
            let sign = x.sign_fill();
            (x ^ sign).binary(Op::Shr, count) ^ sign
        }
        Op::Shl if scales && x.has(Op::Mul) => x * (count.splat(1) << count),
        Op::Shr if scales && x_bits.has(Op::MulHigh) => {
            let factor = count.splat(1) << (count.splat(ty.bits()) - count);
            count.eq(0).select(x, x_bits.mul_high(factor.to_bits()).bitcast(ty))
        }
        _ => match wider(ty).filter(|&wide| x.has_on(op, wide)) {
            Some(wide) => widened(wide),
            None => by_powers_of_two(op, x, count),
        },
    })
}

/// One constant shift for each bit of the count.
fn by_powers_of_two<'b>(op: Op, x: Lane<'b>, count: Lane<'b>) -> Lane<'b> {
    let width = x.ty().bits();
    let steps = (0..width.ilog2()).map(|bit| 1u32 << bit);
    let shifted = steps.fold(x, |x, step| (count & step).eq(0).select(x, x.binary(op, step)));
    let is_inside = (count & -i64::from(width)).eq(0);
    is_inside.select(shifted, x.binary(op, width))
}
