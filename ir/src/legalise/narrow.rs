//! Does integer arithmetic on widened operands at the least width that holds it, where each
//! register has more lanes.

use smallvec::SmallVec;

use crate::lanes::{Lanes, Val};
use crate::loops::{Lane, Value};
use crate::range::Range;
use crate::{Op, Type};

/// `op` in a narrower type and then widened, if that gives the same numbers.
pub(super) fn arithmetic<'b>(
    op: Op,
    args: &[Value],
    copy: &impl Fn(Value) -> Lane<'b>,
) -> Option<Lane<'b>> {
    let ty = copy(args[0]).ty();
    let is_shift = matches!(op, Op::Shl | Op::Shr | Op::Sar);
    let keeps_numbers = is_shift
        || matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Square | Op::Neg | Op::Abs)
        || matches!(op, Op::Min | Op::Max | Op::Clamp | Op::And | Op::FloorDiv);
    if !keeps_numbers || !ty.is_integer() || ty.bytes() <= 2 {
        return None;
    }
    let operands: SmallVec<[_; 3]> = args.iter().map(|&arg| copy(arg)).collect();
    operands.iter().find(|x| !x.is_uniform())?;
    let mut least = 2;
    for x in operands.iter().filter(|x| !x.is_uniform()) {
        let (_, origin) = x.as_applied().filter(|(op, _)| *op == Op::Cast)?;
        least = least.max(Some(origin[0].ty()).filter(|ty| ty.is_integer())?.bytes());
    }
    let known: SmallVec<[_; 3]> = operands.iter().map(|x| (x.ty(), x.range())).collect();
    let result = Range::of_result(op, ty, &known);
    let holds = |&narrow: &Type| {
        let shifts_alike = known[known.len() - 1].1.within(0.0, f64::from(narrow.bits() - 1))
            && operands[operands.len() - 1].as_constant().is_some()
            && match op {
                Op::Sar => narrow.is_signed(),
                _ => known[0].1.min >= 0.0,
            };
        (least..ty.bytes()).contains(&narrow.bytes())
            && known.iter().map(|known| known.1).chain([result]).all(|range| range.fits(narrow))
            && (!is_shift || shifts_alike)
    };
    let narrow = [Type::I16, Type::U16, Type::I32, Type::U32].into_iter().find(holds)?;
    let operands: SmallVec<[_; 3]> = operands.iter().map(|x| x.cast(narrow).0).collect();
    Some(Val(Lanes::apply(op, narrow, &operands)).cast(ty))
}
