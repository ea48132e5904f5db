//! The values that an integer can have, as far as types and constants show.

use lanefuse_ir::graph::{Node, NodeId, NodeKind, Reduction};
use lanefuse_ir::{Op, Type};
use smallvec::SmallVec;

use super::Checker;

/// The least and the greatest value. Arithmetic saturates, far outside every type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Range(pub i128, pub i128);

impl Range {
    pub fn of(ty: Type) -> Range {
        let (least, greatest) = ty.limits();
        Range(least, greatest)
    }

    pub fn fits(self, ty: Type) -> bool {
        self.within(ty) == self
    }

    /// The part that `ty` holds.
    pub fn within(self, ty: Type) -> Range {
        let (least, greatest) = ty.limits();
        Range(self.0.clamp(least, greatest), self.1.clamp(least, greatest))
    }

    pub fn or(self, other: Range) -> Range {
        Range(self.0.min(other.0), self.1.max(other.1))
    }

    fn magnitude(self) -> Range {
        Range(self.0.max(-self.1).max(0), self.1.max(-self.0))
    }

    /// The range of a function that is monotonic in each operand.
    fn corners(self, other: Range, f: impl Fn(i128, i128) -> i128) -> Range {
        let at = |a, b| Range(f(a, b), f(a, b));
        at(self.0, other.0).or(at(self.0, other.1)).or(at(self.1, other.0)).or(at(self.1, other.1))
    }

    /// The range of `op` on operands of type `ty`, before it wraps.
    pub fn exact(op: Op, operands: &[Range], ty: Type) -> Range {
        let [a, b, c] = [0, 1, 2].map(|k| operands[k.min(operands.len() - 1)]);
        let (zero, size) = (Range(0, 0), a.magnitude().1);
        let power = |x: i128, n: i128| x.saturating_pow(n.clamp(0, 128) as u32);
        // A negative count shifts everything out, as the width does.
        let width = i128::from(ty.bits());
        let count = Range(b.0.clamp(0, width), if b.0 < 0 { width } else { b.1.min(width) });
        let ones = |x: i128| (1 << (128 - x.leading_zeros())) - 1;
        match op {
            Op::Cast => a,
            Op::Select => b.or(c),
            Op::Add => a.corners(b, i128::saturating_add),
            Op::Sub => a.corners(b, i128::saturating_sub),
            Op::Mul => a.corners(b, i128::saturating_mul),
            Op::Fma => a.corners(b, i128::saturating_mul).corners(c, i128::saturating_add),
            Op::Neg => Range(-a.1, -a.0),
            Op::Abs => a.magnitude(),
            Op::Sign => Range(a.0.signum(), a.1.signum()),
            Op::Square => a.magnitude().corners(Range(2, 2), power),
            Op::Pow if a.0 >= 0 || b.0 == b.1 && b.0 % 2 == 0 => {
                let powers = a.magnitude().corners(b, power);
                if b.0 < 0 { powers.or(zero) } else { powers }
            }
            Op::Pow if b.0 == b.1 && b.0 > 0 && b.0 < 128 => a.corners(b, power),
            Op::Pow => Range(-power(size, b.1), power(size, b.1)),
            Op::Min => a.corners(b, i128::min),
            Op::Max => a.corners(b, i128::max),
            Op::Relu => a.corners(zero, i128::max),
            Op::Clamp => a.corners(b, i128::max).corners(c, i128::min),
            Op::FloorDiv if b.0 > 0 => a.corners(b, i128::div_euclid),
            Op::Div if b.0 > 0 => a.corners(b, |a, b| a / b),
            Op::FloorDiv | Op::Div if b.0 == 0 => a.or(zero),
            Op::FloorDiv | Op::Div => Range(-size, size),
            Op::Mod | Op::Rem if a.0 >= 0 && b.0 >= 0 => Range(0, a.1.min(b.1 - 1).max(0)),
            Op::Mod => Range((b.0 + 1).min(0), (b.1 - 1).max(0)),
            Op::Rem => a.or(zero),
            Op::And if a.0 >= 0 && b.0 >= 0 => Range(0, a.1.min(b.1)),
            Op::And if a.0 >= 0 || b.0 >= 0 => Range(0, if a.0 >= 0 { a.1 } else { b.1 }),
            Op::Or | Op::Xor if a.0 >= 0 && b.0 >= 0 => Range(0, ones(a.1.max(b.1))),
            Op::Not if ty.is_signed() => Range(!a.1, !a.0),
            Op::Shl if b.1 < 0 => zero,
            Op::Shl => {
                let counts = Range(count.0, b.1.min(width));
                let shifted = a.corners(counts, |a, n| a.saturating_mul(1 << n));
                if b.0 < 0 { shifted.or(zero) } else { shifted }
            }
            Op::Shr if a.0 >= 0 => a.corners(count, |a, n| a >> n),
            Op::Sar if a.fits(ty.signed()) => a.corners(count, |a, n| a >> n),
            Op::Popcount | Op::LeadingZeros => Range(0, width),
            _ => Range::of(ty),
        }
    }
}

impl Checker<'_> {
    /// Ranges are found only once one is wanted, so a kernel of floats never pays for them.
    pub(super) fn range(&mut self, id: NodeId) -> Range {
        while self.ranges.len() <= id.index() {
            let node = &self.nodes[self.ranges.len()];
            let counter = self.loops.counters.get(&NodeId(self.ranges.len() as u32));
            let range = counter
                .map(|it| it.range)
                .or_else(|| self.unwrapped(node))
                .filter(|range| range.fits(node.ty));
            self.ranges.push(range.unwrap_or(Range::of(node.ty)));
        }
        self.ranges[id.index()]
    }

    fn unwrapped(&self, node: &Node) -> Option<Range> {
        let mut types = node.args.iter().map(|&arg| self.node(arg).ty);
        if !node.ty.is_integer() || types.any(Type::is_float) {
            return None;
        }
        let args: SmallVec<[Range; 3]> =
            node.args.iter().map(|arg| self.ranges[arg.index()]).collect();
        match node.kind {
            NodeKind::Constant(value) => Some(Range(value.to_integer(), value.to_integer())),
            NodeKind::Extent(_) | NodeKind::Index => Some(Range(0, i64::MAX.into())),
            NodeKind::Apply(op) => Some(Range::exact(op, &args, node.ty)),
            NodeKind::Assemble(_) => args.into_iter().reduce(Range::or),
            NodeKind::View(_)
            | NodeKind::Take { .. }
            | NodeKind::Running { reduction: Reduction::Min | Reduction::Max, .. }
            | NodeKind::Reduce { reduction: Reduction::Min | Reduction::Max, .. } => Some(args[0]),
            NodeKind::Operand(_)
            | NodeKind::Reduce { .. }
            | NodeKind::Combine(..)
            | NodeKind::Random { .. }
            | NodeKind::Tally
            | NodeKind::Running { .. }
            | NodeKind::State { .. }
            | NodeKind::Loop { .. } => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use lanefuse_ir::Scalar;

    use super::*;

    #[test]
    fn a_range_that_fits_holds_every_result() {
        let spans = [(-128, -126), (-4, -2), (-3, 3), (-1, 0), (0, 0), (0, 9), (2, 2), (3, 3)];
        let spans = spans.into_iter().chain([(5, 9), (125, 130), (253, 255)]);
        for ty in [Type::I8, Type::U8] {
            let ranges: Vec<_> = spans.clone().map(|(a, b)| Range(a, b).within(ty)).collect();
            let pairs = || ranges.iter().flat_map(|&a| ranges.iter().map(move |&b| (a, b)));
            for &op in Op::ALL.iter().filter(|op| op.accepts(&[ty; 3][..op.arity()], ty)) {
                for (a, b) in pairs() {
                    let range = Range::exact(op, &[a, b, b][..op.arity()], ty);
                    let points = (a.0..=a.1).flat_map(|x| (b.0..=b.1).map(move |y| [x, y, b.0]));
                    for point in points.filter(|_| range.fits(ty) && range != Range::of(ty)) {
                        let args = point.map(|n| Scalar::from_integer(ty, n));
                        let result = op.evaluate(ty, &args[..op.arity()]).to_integer();
                        assert!((range.0..=range.1).contains(&result), "{op} of {args:?}");
                    }
                }
            }
        }
    }
}
