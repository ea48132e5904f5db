//! Comparisons, and operations on bools.

use crate::Op;
use crate::loops::Lane;

/// `y`, if `x` is `!y`.
pub(super) fn negation_of(x: Lane<'_>) -> Option<Lane<'_>> {
    match x.as_applied()? {
        (Op::Not, operands) => Some(operands[0]),
        (Op::Xor, operands) => (operands[1].as_constant()? == true.into()).then_some(operands[0]),
        _ => None,
    }
}

pub(super) fn on_bools(op: Op, [a, b, c]: [Lane<'_>; 3]) -> Option<Lane<'_>> {
    Some(match op {
        Op::Not => a ^ a.constant(true),
        Op::AndNot => a & !b,
        Op::Select => (a & b) | c.and_not(a),
        Op::Abs | Op::Relu => a,
        Op::Min => a & b,
        Op::Max => a | b,
        Op::Clamp => (a | b) & c,
        Op::Eq => !(a ^ b),
        Op::Ne => a ^ b,
        Op::Lt => b.and_not(a),
        Op::Gt => a.and_not(b),
        Op::Le => !a.and_not(b),
        Op::Ge => !b.and_not(a),
        _ => return None,
    })
}

/// The comparison that gives the same answer with its operands exchanged.
fn mirrored(op: Op) -> Op {
    match op {
        Op::Lt => Op::Gt,
        Op::Gt => Op::Lt,
        Op::Le => Op::Ge,
        Op::Ge => Op::Le,
        _ => op,
    }
}

pub(super) fn rewrite<'b>(op: Op, a: Lane<'b>, b: Lane<'b>) -> Option<Lane<'b>> {
    let ty = a.ty();
    let is_signed_anyway = |x: Lane<'b>| x.range().fits(ty.signed());
    Some(match op {
        Op::Eq => return None,
        Op::Ne => !a.eq(b),
        _ if a.has(mirrored(op)) => b.binary(mirrored(op), a),
        _ if ty.is_float() => return None,
        _ if !ty.is_signed() && is_signed_anyway(a) && is_signed_anyway(b) => {
            a.to_signed().binary(op, b.to_signed())
        }
        Op::Le if !ty.is_signed() && a.has(Op::Min) => a.min(b).eq(a),
        Op::Ge if !ty.is_signed() && a.has(Op::Max) => a.max(b).eq(a),
        Op::Le | Op::Ge => {
            let (strict, step) = if op == Op::Le { (Op::Lt, 1) } else { (Op::Gt, -1) };
            let (least, greatest) = ty.limits();
            match b.as_integer().map(|bound| bound + step) {
                Some(next) if (least..=greatest).contains(&next) => a.binary(strict, next),
                _ => !b.binary(strict, a),
            }
        }
        _ if ty.is_signed() => return None,
        // Flipping the top bit turns unsigned order into signed order.
        _ => {
            let flip = |x: Lane<'b>| (x ^ (1u64 << (ty.bits() - 1))).to_signed();
            flip(a).binary(op, flip(b))
        }
    })
}
