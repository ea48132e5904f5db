//! Functions that put an array together from pieces.

use std::sync::Arc;

use lanefuse_ir::graph::{Dim, Map, NodeId, NodeKind, Pieces, Shape};
use lanefuse_ir::size::Size;
use lanefuse_ir::{Op, Type, Typing};

use super::doubt::Doubt;
use super::index::{Run, runs_map};
use super::lists::Form;
use super::{Checker, Value};
use crate::builtin::Movement;
use crate::diagnostic::Result;
use crate::limits;
use crate::promote::computed_in;
use crate::resolve::too_many_operations;

impl Checker<'_> {
    /// An array of pieces that do not overlap, with the marks of the values that it is made of.
    pub(super) fn assemble(
        &mut self,
        sources: &[Value],
        pieces: Vec<(NodeId, Map)>,
        shape: Shape,
    ) -> Value {
        let (args, maps): (Vec<_>, Vec<_>) = pieces.into_iter().unzip();
        let (mut value, kind) =
            (sources[0], NodeKind::Assemble(Arc::new(Pieces { maps, are_disjoint: true })));
        self.sizes.push((shape.clone(), value.ty.bytes(), self.term.at));
        (value.node, value.literal) = (self.push(kind, &args, self.node(args[0]).ty, shape), false);
        sources[1..].iter().fold(value, Value::mixed_with)
    }

    /// The values in the type that they meet in.
    pub(super) fn of_one_type(&mut self, values: &[Value]) -> Result<Vec<Value>> {
        let (ty, weak) = self.meet(values, Typing::Select)?;
        let are_stored = values.iter().all(|value| self.node(value.node).ty == ty);
        let convert = |&value: &Value| {
            let node = self.convert(value, if are_stored { ty } else { computed_in(ty) })?;
            let converted = self.value(node, ty, weak).shaped_as(value);
            Ok(Value {
                span: value.span,
                marks: if value.ty == ty { value.marks } else { converted.marks },
                ..converted
            })
        };
        values.iter().map(convert).collect()
    }

    /// `stack` or `concatenate`.
    pub(super) fn join(
        &mut self,
        movement: Movement,
        list: Value,
        axis: Option<Value>,
    ) -> Result<Value> {
        let items = self.arrays(list)?;
        if !matches!(list.form, Form::List(_)) || items.is_empty() {
            let error =
                list.span.error(format!("`{}` takes a list of one or more arrays", self.what()));
            return Err(error.with_help(format!("write `{}([a, b], axis=0)`", self.what())));
        }
        if movement == Movement::Concatenate && axis.is_some_and(|axis| axis.is_none()) {
            let flat = items.iter().map(|&item| self.ravel(item)).collect::<Result<Vec<_>>>()?;
            return self.concatenate(&flat, 0);
        }
        let zero = self.integer(Type::I64, 0);
        let axis = self.array(axis.unwrap_or(self.value(zero, Type::I64, true)))?;
        let fullest = *items
            .iter()
            .rev()
            .max_by_key(|item| self.node(item.node).shape.len())
            .expect("there is one");
        let shape = self.shape(fullest);
        if movement == Movement::Stack {
            let axis = self.new_axis(axis, shape.len() + 1)?;
            // A number stands for an array of itself.
            let fill =
                |&item: &Value| match self.node(item.node).shape.is_empty() && !shape.is_empty() {
                    true => self.broadcast_value(item, &shape),
                    false => Ok(item),
                };
            let items: Vec<_> = items.iter().map(fill).collect::<Result<_>>()?;
            return self.stack(&items, axis);
        }
        // Beside an array with that axis of its own, a kept one is meant to be there.
        let plain = items.iter().find(|item| {
            self.kept.of(item.marks.kept).is_empty()
                && self.node(item.node).shape.len() == shape.len()
        });
        let axis = self.axis_along(*plain.unwrap_or(&fullest), axis)?;
        self.concatenate(&items, axis)
    }

    pub(super) fn stack(&mut self, items: &[Value], axis: usize) -> Result<Value> {
        let shape = self.shape(items[0]);
        let mut order: Vec<_> = (0..shape.len()).map(Some).collect();
        order.insert(axis.min(shape.len()), None);
        let mut layers = Vec::with_capacity(items.len());
        for item in self.of_one_type(items)? {
            self.require_same_shape(items[0], item, None)?;
            // A number broadcasts to its place as it is.
            layers.push(if shape.is_empty() { item } else { self.permute(item, &order)? });
        }
        let mut shape = shape;
        shape.insert(axis, Dim::ONE);
        self.end_to_end(&layers, shape, axis, |_, _| Dim::ONE)
    }

    pub(super) fn concatenate(&mut self, items: &[Value], axis: usize) -> Result<Value> {
        let items = self.of_one_type(items)?;
        items.iter().try_for_each(|&item| self.require_same_shape(items[0], item, Some(axis)))?;
        self.end_to_end(&items, self.shape(items[0]), axis, |checker, item| {
            checker.node(item.node).shape[axis]
        })
    }

    fn require_same_shape(&mut self, first: Value, item: Value, free: Option<usize>) -> Result<()> {
        let (wanted, own) = (self.shape(first), self.shape(item));
        let mut pairs = wanted.iter().zip(&own).enumerate().filter(|(axis, _)| Some(*axis) != free);
        let clash = pairs.find(|&(_, (&a, &b))| !self.dims.unify(a, b)).map(|(_, (&a, &b))| [a, b]);
        if clash.is_none() && own.len() == wanted.len() {
            return Ok(());
        }
        let message = format!(
            "this has shape {}, but the first has {}",
            self.dims.describe(&own),
            self.dims.describe(&wanted)
        );
        let rule = free.map_or("they must all have one shape".to_owned(), |axis| {
            format!("they may differ only along axis {axis}")
        });
        Err(self.dims.explain(item.span.error(message), clash.unwrap_or([Dim::ONE; 2]), &rule))
    }

    /// Values of one type in turn along an axis of a shape, each as long as `length` says.
    fn end_to_end(
        &mut self,
        items: &[Value],
        mut shape: Shape,
        axis: usize,
        length: impl Fn(&Self, Value) -> Dim,
    ) -> Result<Value> {
        let mut runs: Vec<_> = shape.iter().copied().map(Run::whole).collect();
        let (mut pieces, mut end) = (Vec::with_capacity(items.len()), Size::default());
        for &item in items {
            runs[axis] = Run {
                start: self.offset(end.clone(), item.span)?,
                step: 1,
                dim: length(self, item),
            };
            pieces.push((item.node, runs_map(&runs)));
            end = end + self.extent(runs[axis].dim)?;
            end = self.kept_small(end);
        }
        shape[axis] = self.natural_dim(end, self.term.span)?;
        let (mut joined, from_end) =
            (self.assemble(items, pieces, shape.clone()), shape.len() - 1 - axis);
        joined.marks.kept =
            self.kept.rearrange(joined.marks.kept, |axis| (axis != from_end).then_some(axis));
        Ok(joined)
    }

    pub(super) fn roll(
        &mut self,
        mut x: Value,
        shifts: Value,
        axes: Option<Value>,
    ) -> Result<Value> {
        let (shape, amounts) = (self.shape(x), self.arrays(shifts)?);
        let Some(axes) = axes else {
            let kept = x;
            x = self.ravel(x)?;
            x = amounts.into_iter().try_fold(x, |x, shift| self.rolled(x, shift, 0))?;
            return Ok(self.reshaped(x, &shape)?.shaped_as(kept));
        };
        let axes = self.items(axes);
        let count = if amounts.len() == 1 { axes.len() } else { amounts.len() };
        if axes.len() != count && axes.len() != 1 {
            return Err(self.miscounted(shifts, amounts.len(), axes.len()));
        }
        for k in 0..count {
            let axis = self.axis_along(x, axes[k % axes.len()])?;
            x = self.rolled(x, amounts[k % amounts.len()], axis)?;
        }
        Ok(x)
    }

    fn rolled(&mut self, x: Value, shift: Value, axis: usize) -> Result<Value> {
        let shape = self.shape(x);
        let extent = self.extent(shape[axis])?;
        let wrapped = self.early_integer(shift, "a shift")? % &extent;
        let head = self.natural_dim(wrapped.clone(), shift.span)?;
        let tail = self.natural_dim(extent - wrapped, shift.span)?;
        let (mut runs, mut pieces) =
            (Vec::from_iter(shape.iter().copied().map(Run::whole)), Vec::new());
        for (dim, from, to) in [(head, tail.into(), Size::default()), (tail, 0.into(), head.into())]
        {
            runs[axis] = Run { start: to, step: 1, dim };
            pieces.push((
                self.along(x, axis, Run { start: from, step: 1, dim })?.node,
                runs_map(&runs),
            ));
        }
        Ok(self.assemble(&[x], pieces, shape))
    }

    pub(super) fn diff(
        &mut self,
        mut x: Value,
        [order, axis, before, after]: [Option<Value>; 4],
    ) -> Result<Value> {
        let rounds = order
            .map(|order| self.array(order).and_then(|it| self.fixed_integer(it, "`n`")))
            .transpose()?
            .unwrap_or(1);
        if rounds < 0 {
            return Err(order
                .unwrap_or(x)
                .span
                .error("`n` cannot be negative")
                .with_help("it counts the differences taken in turn"));
        }
        if rounds > limits::OPERATIONS as i128 / 8 {
            return Err(too_many_operations(self.term.at));
        }
        let last = self.integer(Type::I64, -1);
        let axis = self.axis_along(x, axis.unwrap_or(self.value(last, Type::I64, true)))?;
        if rounds > 0 && before.or(after).is_some() {
            let (mut edge, mut parts) = (self.shape(x), Vec::new());
            edge[axis] = Dim::ONE;
            for part in [before, Some(x), after].into_iter().flatten() {
                let part = self.array(part)?;
                parts.push(if self.node(part.node).shape.is_empty() {
                    self.broadcast_value(part, &edge)?
                } else {
                    part
                });
            }
            x = Value { span: x.span, ..self.concatenate(&parts, axis)? };
        }
        for _ in 0..rounds {
            let dim = self.node(x.node).shape[axis];
            let later = self.run_between(dim, [Some(1.into()), None], 1, x.span)?;
            let operands =
                [self.along(x, axis, later.clone())?, self.along(x, axis, Run::whole(later.dim))?];
            let op = if x.ty == Type::Bool { Op::Ne } else { Op::Sub };
            x = Value { span: x.span, ..self.lanewise(op.into(), &operands)? };
        }
        Ok(x)
    }
}

impl Value {
    /// The marks of a value that has some elements of another.
    pub(super) fn mixed_with(mut self, other: &Value) -> Value {
        self.marks.is_count &= other.marks.is_count;
        self.marks.is_rounded &= other.marks.is_rounded;
        self.marks.doubt = match (self.marks.doubt, other.marks.doubt) {
            (wrapped @ Doubt::Wrapped(_), _) | (_, wrapped @ Doubt::Wrapped(_)) => wrapped,
            (Doubt::Distance, Doubt::Distance) => Doubt::Distance,
            _ => Doubt::None,
        };
        self
    }
}
