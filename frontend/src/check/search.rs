//! `searchsorted` and `interp`: a binary search without branches.

use lanefuse_ir::graph::{Dim, NodeId, NodeKind, Rounds, Shape};
use lanefuse_ir::size::{Size, SizeOp};
use lanefuse_ir::{Op, Type};

use super::{Checker, Value};
use crate::diagnostic::Result;
use crate::promote::computed_in;

/// Whether each `side=` puts a value after those that equal it.
const SIDES: [(&str, bool); 2] = [("left", false), ("right", true)];

impl Checker<'_> {
    pub(super) fn search_sorted(
        &mut self,
        table: Value,
        x: Value,
        side: Option<Value>,
    ) -> Result<Value> {
        let is_right = side.map_or(Ok(false), |side| self.choice(side, "side", &SIDES))?;
        let dim = self.table_dim(table)?;
        let (extent, shape) = (self.extent(dim)?, self.shape(x));
        let passed = self.bisect(extent, shape, |checker, count| {
            let one = checker.integer(checker.node(count).ty, 1);
            let last = checker.apply(Op::Sub, &[count, one])?;
            let entry = Value { node: checker.entry(table.node, last), literal: false, ..table };
            // NaNs are sorted last.
            let (op, unordered) = if is_right { (Op::Le, x) } else { (Op::Ge, entry) };
            let mut node = checker.lanewise(op.into(), &[entry, x])?.node;
            if unordered.ty.is_float() {
                let is_nan = checker.lanewise(Op::IsNan.into(), &[unordered])?.node;
                node = checker.apply(Op::Or, &[node, is_nan])?;
            }
            if is_right { Ok(node) } else { checker.apply(Op::Not, &[node]) }
        })?;
        let extent = self.extent_node(dim);
        let extent = self.cast_node(extent, self.node(passed).ty);
        let position = self.apply(Op::Min, &[passed, extent])?;
        let position = self.cast_node(position, Type::I64);
        Ok(self.value(position, Type::I64, false).shaped_as(x))
    }

    pub(super) fn interp(
        &mut self,
        x: Value,
        [xp, fp]: [Value; 2],
        ends: [Option<Value>; 2],
    ) -> Result<Value> {
        let (dim, other) = (self.table_dim(xp)?, self.table_dim(fp)?);
        if !self.dims.unify(dim, other) {
            let [own, wanted] = [other, dim].map(|dim| self.dims.text(dim));
            let error = fp.span.error(format!("this has {own} values, for {wanted} points"));
            return Err(self.dims.explain(error, [dim, other], "give one value for each point"));
        }
        let extent = self.extent(dim)?;
        if !self.require_at_least(&extent, 1) {
            return Err(xp.span.error("`interp` has no point").with_help("give at least one"));
        }
        let [at, xs, ys] = [x, xp, fp].map(|value| self.convert(value, Type::F64));
        let (at, xs, ys) = (at?, xs?, ys?);
        let [first, last] = [0, -1].map(|place| self.integer(Type::I64, place));
        let mut bounds = [first, last].map(|place| [xs, ys].map(|table| self.entry(table, place)));
        for (bound, end) in bounds.iter_mut().zip(ends) {
            if let Some(end) = end {
                bound[1] = self.array(end).and_then(|end| self.convert(end, Type::F64))?;
            }
        }
        let [[mut lowest, mut left], [highest, right]] = bounds;
        // A first point of -inf has no line of its own, and nothing lies left of it.
        let (least, own) = (self.constant(f64::MIN.into()), self.entry(ys, first));
        let is_unbounded = self.apply(Op::Lt, &[lowest, least])?;
        left = self.apply(Op::Select, &[is_unbounded, own, left])?;
        lowest = self.apply(Op::Max, &[lowest, least])?;

        // Narrow floats compare as their wide copies do, in half the registers.
        let is_narrow = [x, xp].iter().all(|it| !it.weak && computed_in(it.ty) == Type::F32);
        let ty = if is_narrow { Type::F32 } else { Type::F64 };
        let (sought, points) = (self.convert(x, ty)?, self.convert(xp, ty)?);
        let line = self.bisect(&extent - 1, self.shape(x), |checker, place| {
            let point = checker.entry(points, place);
            checker.apply(Op::Le, &[point, sought])
        })?;
        let [origin, base, slope] = self.lines(xs, ys, dim)?.map(|table| self.entry(table, line));
        let run = self.apply(Op::Sub, &[at, origin])?;
        let rise = self.apply(Op::Mul, &[slope, run])?;
        let mut y = self.apply(Op::Add, &[rise, base])?;
        let mut is_at_point = self.apply(Op::Eq, &[at, origin])?;
        if !self.relies_on_at_least(&extent, 2) {
            // NumPy gives the only value even for a NaN.
            let args = [self.extent_node(dim), self.integer(Type::I64, 1)];
            let is_alone = self.apply(Op::Eq, &args)?;
            is_at_point = self.apply(Op::Or, &[is_at_point, is_alone])?;
        }
        y = self.apply(Op::Select, &[is_at_point, base, y])?;
        for (op, bound, end) in [(Op::Lt, lowest, left), (Op::Gt, highest, right)] {
            let is_outside = self.apply(op, &[at, bound])?;
            y = self.apply(Op::Select, &[is_outside, end, y])?;
        }
        Ok(self.value(y, Type::F64, false).shaped_as(x))
    }

    /// For the line from each point to the next: an `x` on it, the value there, and its slope.
    ///
    /// Where an infinite start makes NaNs, NumPy works from the other end, and then takes the
    /// value that both ends have. That gives one value for the whole line, so it is found here.
    fn lines(&mut self, x0: NodeId, y0: NodeId, dim: Dim) -> Result<[NodeId; 3]> {
        let place = self.push(NodeKind::Index, &[], Type::I64, Shape::from_slice(&[dim]));
        let one = self.integer(Type::I64, 1);
        let next = self.apply(Op::Add, &[place, one])?;
        let [x1, y1] = [x0, y0].map(|table| self.entry(table, next));
        let (rise, run) = (self.apply(Op::Sub, &[y1, y0])?, self.apply(Op::Sub, &[x1, x0])?);
        let slope = self.apply(Op::Div, &[rise, run])?;

        let [zero, minus_one, least] = [0.0, -1.0, f64::MIN].map(|it| self.constant(it.into()));
        let far = self.apply(Op::Neg, &[x1])?;
        let back = self.apply(Op::Min, &[far, minus_one])?;
        let fall = self.apply(Op::Mul, &[slope, back])?;
        let (from_end, is_level) =
            (self.apply(Op::Add, &[fall, y1])?, self.apply(Op::Eq, &[y0, y1])?);
        let value = self.apply(Op::Select, &[is_level, y0, from_end])?;
        let is_nan = self.apply(Op::IsNan, &[value])?;
        let flat = self.apply(Op::Select, &[is_nan, value, zero])?;

        let (is_unbounded, is_infinite) =
            (self.apply(Op::Lt, &[x0, least])?, self.apply(Op::IsInf, &[y0])?);
        let is_flat = self.apply(Op::Or, &[is_unbounded, is_infinite])?;
        Ok([
            self.apply(Op::Select, &[is_unbounded, zero, x0])?,
            self.apply(Op::Select, &[is_unbounded, value, y0])?,
            self.apply(Op::Select, &[is_flat, flat, slope])?,
        ])
    }

    fn table_dim(&mut self, table: Value) -> Result<Dim> {
        if let [dim] = self.node(table.node).shape[..] {
            return Ok(dim);
        }
        let shape = self.dims.describe(&self.shape(table));
        let error =
            format!("`{}` takes a table of one axis, but this has shape {shape}", self.what());
        Err(table.span.error(error).with_help("pick one row, or use `ravel`"))
    }

    /// Elements of a table of one axis. An index past the end picks the last.
    fn entry(&mut self, table: NodeId, index: NodeId) -> NodeId {
        let (ty, shape) = (self.node(table).ty, self.node(index).shape.clone());
        self.push(NodeKind::Take { first: 0 }, &[table, index], ty, shape)
    }

    /// The greatest number from 1 to `most` that `passes`, or 0; or any more, if `most` passes.
    /// It is found a bit at a time, from the highest that `most` has.
    fn bisect(
        &mut self,
        most: Size,
        shape: Shape,
        passes: impl FnOnce(&mut Self, NodeId) -> Result<NodeId>,
    ) -> Result<NodeId> {
        let is_short = self.relies_on_at_least(&i32::MAX.into(), &most);
        let (ty, mut bits) = (if is_short { Type::U32 } else { Type::U64 }, Size::default());
        for width in (0..ty.bits().ilog2()).rev().map(|power| 1 << power) {
            let least = Size::from(2).apply(SizeOp::Pow, &bits + (width - 1));
            bits = bits + (least - 1).apply(SizeOp::Less, &most) * width;
            bits = self.named(bits);
        }
        let rounds = self.defined_as(bits, self.term.span)?;
        self.open_loop(Rounds::Count(rounds), 0)?;
        let ([zero, one], count) = ([0, 1].map(|n| self.integer(ty, n)), self.extent_node(rounds));
        let count = self.cast_node(count, ty);
        let above = self.apply(Op::Shl, &[one, count])?;
        let highest = self.apply(Op::Shr, &[above, one])?;
        let (found, bit) = (self.state(zero, shape)?, self.state(highest, Shape::new())?);
        let tried = self.apply(Op::Or, &[found, bit])?;
        let is_passed = passes(self, tried)?;
        let next = [
            self.apply(Op::Select, &[is_passed, tried, found])?,
            self.apply(Op::Shr, &[bit, one])?,
        ];
        let mut states = [self.carried(found, next[0]), self.carried(bit, next[1])];
        let always = self.constant(true.into());
        self.close_loop(always, &mut states);
        Ok(states[0].result.node)
    }
}
