//! Reductions, and their running values.

use lanefuse_ir::graph::{Dim, NodeId, NodeKind, Reduction, Shape};
use lanefuse_ir::{Class, Op, Type};
use smallvec::SmallVec;

use super::doubt::Extreme;
use super::kept::{Kept, KeptAxis};
use super::{Arguments, Checker, Value};
use crate::builtin::{Keyword, Reducer};
use crate::diagnostic::Result;
use crate::promote::computed_in;

/// The type of a sum or a product.
fn total_type(ty: Type) -> Type {
    match ty.class() {
        Class::Float => ty,
        Class::Unsigned => Type::U64,
        Class::Signed | Class::Bool => Type::I64,
    }
}

impl Checker<'_> {
    pub(super) fn reduce(&mut self, reducer: Reducer, arguments: &Arguments<'_>) -> Result<Value> {
        let named_axes = arguments.keyword(Keyword::Axis);
        let x = match (arguments.positional(), named_axes) {
            (&[x], _) => x,
            (pair, None) if arguments.call.keywords.is_empty() => {
                let op = if reducer == Reducer::Min { Op::Min } else { Op::Max };
                return self.lanewise(op.into(), pair);
            }
            _ => {
                let message =
                    format!("`{}` of two operands is elementwise, and has no axis", self.what());
                return Err(self
                    .term
                    .at
                    .error(message)
                    .with_help("drop an operand, or the keywords"));
            }
        };
        let keepdims = arguments.named(Keyword::Keepdims);
        let keepdims = keepdims.map(|flag| self.fixed_bool(flag, "`keepdims`")).transpose()?;
        let mut shape = self.node(x.node).shape.clone();
        let rank = shape.len();
        if shape.is_empty() && named_axes.is_none() {
            shape.push(Dim::ONE);
        }
        let every_axis = ((1u64 << shape.len()) - 1) as u32;
        let axes = named_axes.map_or(Ok(every_axis), |axes| self.axis_set(axes, &shape))?;
        if named_axes.is_some() {
            self.refuse_reducing_kept(x, axes)?;
        }
        let is_reduced = |axis: usize| axes >> (shape.len() - 1 - axis) & 1 == 1;
        let reduced = || (0..shape.len()).filter(|&axis| is_reduced(axis)).map(|axis| shape[axis]);

        let total = total_type(x.ty);
        let average = if x.ty.is_float() { x.ty } else { Type::F64 };
        let (reduction, element) = match reducer {
            Reducer::Size => return self.size(reduced()),
            Reducer::Sum => (Reduction::Sum, total),
            Reducer::Prod => (Reduction::Prod, total),
            Reducer::Mean => (Reduction::Mean, average),
            Reducer::Var => (Reduction::Var, average),
            Reducer::Std => (Reduction::Std, average),
            Reducer::Any => (Reduction::Max, Type::Bool),
            Reducer::All => (Reduction::Min, Type::Bool),
            Reducer::Min => (Reduction::Min, x.ty),
            Reducer::Max => (Reduction::Max, x.ty),
            Reducer::ArgMin => (Reduction::ArgMin, x.ty),
            Reducer::ArgMax => (Reduction::ArgMax, x.ty),
        };
        let is_position = matches!(reducer, Reducer::ArgMin | Reducer::ArgMax);
        if is_position || matches!(reducer, Reducer::Min | Reducer::Max) {
            self.nonempty.extend(reduced().map(|dim| (dim, self.term.at)));
        }
        self.sizes.push((shape.clone(), 1, self.term.at));

        if matches!(
            reduction,
            Reduction::Sum | Reduction::Prod | Reduction::Mean | Reduction::Var | Reduction::Std
        ) {
            self.require_undoubted(x, element)?;
        }
        let elements = self.widening(x, computed_in(element))?;
        let ordered = if element == x.ty { x.compared_as() } else { element };
        let elements = self.cast_node(elements, computed_in(ordered));
        let mut args = vec![self.broadcast_to(elements, &shape)];
        if matches!(reduction, Reduction::Var | Reduction::Std) {
            args.push(self.ddof(arguments)?);
        }
        let ty = if is_position { Type::I64 } else { element };
        let kept: Shape = (0..shape.len())
            .map(|axis| if is_reduced(axis) { Dim::ONE } else { shape[axis] })
            .collect();
        let result = if axes == every_axis { Shape::new() } else { kept.clone() };
        let found = if is_position { ty } else { computed_in(ordered) };
        let node = self.push(NodeKind::Reduce { reduction, axes }, &args, found, result);
        let mut node = self.cast_node(node, computed_in(ty));
        let keeps = keepdims.unwrap_or(named_axes.is_some());
        if keeps {
            node = self.broadcast_to(node, &kept[..rank]);
        } else if axes != every_axis {
            node = self.squeezed(node, |axis| !is_reduced(axis));
        }
        let mut result = self.value(node, ty, false);
        if matches!(reducer, Reducer::Min | Reducer::Max) {
            result.marks = x.marks;
            if ty.is_integer() {
                let op = if reducer == Reducer::Min { Op::Min } else { Op::Max };
                let are_leading = (every_axis & !axes).wrapping_add(1).is_power_of_two();
                let dropped = if keeps || are_leading { 0 } else { axes };
                self.doubts.extremes.insert(node, Extreme { op, of: x.node, dropped });
            }
        }
        result.marks.kept = match (keepdims, keeps) {
            (None, true) => self.keep(x, axes, &shape),
            _ => self.kept.rearrange(x.marks.kept, |axis| {
                let lost = if keeps { 0 } else { (axes & ((1 << axis) - 1)).count_ones() };
                (axes >> axis & 1 == 0).then_some(axis - lost as usize)
            }),
        };
        Ok(result)
    }

    pub(super) fn running(
        &mut self,
        reduction: Reduction,
        arguments: &Arguments<'_>,
    ) -> Result<Value> {
        let ([axis, ..], x) = (self.given(arguments)?, self.array(arguments.positional()[0])?);
        let (x, axis) = self.along_or_flat(x, axis)?;
        let is_total = matches!(reduction, Reduction::Sum | Reduction::Prod);
        let ty = if is_total { total_type(x.ty) } else { x.ty };
        if is_total {
            self.require_undoubted(x, ty)?;
        }
        let (elements, shape) = (self.widening(x, computed_in(ty))?, self.shape(x));
        let ordered = computed_in(if is_total { ty } else { x.compared_as() });
        let elements = self.cast_node(elements, ordered);
        self.sizes.push((shape.clone(), computed_in(ty).bytes(), self.term.at));
        let kind = NodeKind::Running { reduction, axis: (shape.len() - 1 - axis) as u8 };
        let node = self.push(kind, &[elements], ordered, shape);
        let node = self.cast_node(node, computed_in(ty));
        let result = self.value(node, ty, false);
        if is_total {
            return Ok(result.shaped_as(x));
        }
        let op = if reduction == Reduction::Min { Op::Min } else { Op::Max };
        self.doubts.extremes.insert(node, Extreme { op, of: x.node, dropped: 0 });
        Ok(Value { marks: x.marks, ..result })
    }

    /// The kept axes of `x`, and those that reducing `axes` of its `shape` adds.
    fn keep(&mut self, x: Value, axes: u32, shape: &[Dim]) -> Kept {
        let call = self.term.span;
        let new = shape.iter().rev().enumerate().filter(|(axis, _)| axes >> axis & 1 == 1);
        let mut all = SmallVec::<[_; 4]>::from_slice(self.kept.of(x.marks.kept));
        all.extend(new.map(|(axis, &reduced)| KeptAxis { axis, reduced, call, has_met: false }));
        self.kept.add(all)
    }

    /// The axis of `shape` that `value` names, counted from the first.
    pub(super) fn axis(&mut self, value: Value, shape: &[Dim]) -> Result<usize> {
        let (axis, rank) = (self.fixed_integer(value, "an axis")?, shape.len() as i128);
        if (-rank..rank).contains(&axis) {
            return Ok(axis.rem_euclid(rank) as usize);
        }
        let message = format!("shape {} has no axis {axis}", self.dims.describe(shape));
        Err(value.span.error(message).with_help(match rank {
            0 => "a scalar has no axes".to_owned(),
            _ => format!("its axes are numbered from {} to {}", -rank, rank - 1),
        }))
    }

    /// The axes as a [`NodeKind::Reduce`] has them.
    fn axis_set(&mut self, values: &[Value], shape: &[Dim]) -> Result<u32> {
        if values.is_empty() {
            let error = self.term.span.error("`axis=[]` names no axis");
            return Err(error.with_help("leave it out to reduce every axis"));
        }
        values.iter().try_fold(0, |axes, &value| {
            let axis = self.axis(value, shape)?;
            match 1 << (shape.len() - 1 - axis) {
                bit if axes & bit == 0 => Ok(axes | bit),
                _ => Err(value
                    .span
                    .error(format!("axis {axis} is named twice"))
                    .with_help("remove one")),
            }
        })
    }

    fn ddof(&mut self, arguments: &Arguments<'_>) -> Result<NodeId> {
        match arguments.keyword(Keyword::Ddof) {
            Some(&[ddof]) if self.node(ddof.node).shape.is_empty() => {
                self.convert_unchecked(ddof, Type::F64)
            }
            Some(&[ddof]) => Err(ddof.span.error("`ddof` must be a scalar, but this is an array")),
            _ => Ok(self.integer(Type::F64, 0)),
        }
    }

    /// The product of extents. It is weak, so that `sum(x) / size(x)` keeps the type of `x`.
    fn size(&mut self, dims: impl Iterator<Item = Dim>) -> Result<Value> {
        let mut product = None;
        for dim in dims {
            let extent = self.push(NodeKind::Extent(dim), &[], Type::I64, Shape::new());
            product =
                Some(product.map_or(Ok(extent), |so_far| self.apply(Op::Mul, &[so_far, extent]))?);
        }
        Ok(self.value(product.expect("some axis is reduced"), Type::I64, true))
    }
}
