//! `pad`: an array in the middle of its borders.

use lanefuse_ir::Type;
use lanefuse_ir::graph::{Dim, Shape};
use lanefuse_ir::size::Size;

use super::index::{Run, runs_map};
use super::lists::Form;
use super::{Checker, Value};
use crate::diagnostic::{Result, Span};

/// How many axes are padded at once. Each triples the pieces.
const AXES_AT_ONCE: usize = 2;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Constant,
    Edge,
    Wrap,
    Reflect,
    Symmetric,
}

const MODES: [(&str, Mode); 5] = [
    ("constant", Mode::Constant),
    ("edge", Mode::Edge),
    ("wrap", Mode::Wrap),
    ("reflect", Mode::Reflect),
    ("symmetric", Mode::Symmetric),
];

/// An axis with a border.
struct Padded {
    axis: usize,
    /// Where the border before, the array and the border after lie in the result.
    parts: [Run; 3],
    total: Dim,
    at: Span,
}

impl Checker<'_> {
    pub(super) fn pad(
        &mut self,
        x: Value,
        widths: Value,
        mode: Option<Value>,
        fill: Option<Value>,
    ) -> Result<Value> {
        self.refuse_kept(x, "would be padded too")?;
        let (shape, mode) = (
            self.shape(x),
            mode.map_or(Ok(Mode::Constant), |mode| self.choice(mode, "mode", &MODES))?,
        );
        let mut axes = Vec::new();
        for (axis, [before, after]) in self.pairs(widths, shape.len())?.into_iter().enumerate() {
            let dims = [self.dim_from(before)?, shape[axis], self.dim_from(after)?];
            let (mut end, mut parts) = (Size::default(), dims.map(Run::whole));
            for part in &mut parts {
                part.start = self.offset(end.clone(), widths.span)?;
                end = end + self.extent(part.dim)?;
            }
            if end != self.extent(shape[axis])? {
                axes.push(Padded {
                    axis,
                    parts,
                    total: self.natural_dim(end, widths.span)?,
                    at: before.span.to(after.span),
                });
            }
        }
        if mode == Mode::Constant {
            return self.pad_with_constants(x, &axes, fill);
        }
        if let Some(fill) = fill {
            return Err(fill
                .span
                .error("only the mode \"constant\" takes `constant_values`")
                .with_help("remove one of the two"));
        }
        let mut are_near = true;
        for padded in &axes {
            self.require_elements(padded)?;
            are_near = are_near && self.is_near(padded, mode)?;
        }
        match are_near {
            true => {
                axes.chunks(AXES_AT_ONCE).try_fold(x, |x, axes| self.pad_with_views(x, axes, mode))
            }
            false => axes.iter().try_fold(x, |x, padded| self.pad_periodically(x, padded, mode)),
        }
    }

    /// A number before and one after each of so many axes, from one number, one pair, or a list.
    fn pairs(&mut self, value: Value, rank: usize) -> Result<Vec<[Value; 2]>> {
        let items = self.items(value);
        let is_nested = items.iter().any(|item| matches!(item.form, Form::List(_)));
        let rows = if is_nested { items } else { vec![value] };
        if rows.len() != 1 && rows.len() != rank {
            let error = value.span.error(format!("this has {} pairs, for {rank} axes", rows.len()));
            return Err(error.with_help("give one pair for all the axes, or one for each"));
        }
        let pair = |axis: usize| match self.arrays(rows[axis % rows.len()])?[..] {
            [both] => Ok([both; 2]),
            [before, after] => Ok([before, after]),
            _ => Err((rows[axis % rows.len()].span.error("this must be one number or two"))
                .with_help("write `[before, after]`, or `[[before, after], ...]` for each axis")),
        };
        (0..rank).map(pair).collect()
    }

    fn padded_shape(&self, x: Value, axes: &[Padded]) -> Shape {
        let mut shape = self.shape(x);
        axes.iter().for_each(|padded| shape[padded.axis] = padded.total);
        shape
    }

    /// A later axis's borders take the corners.
    fn pad_with_constants(
        &mut self,
        x: Value,
        axes: &[Padded],
        fill: Option<Value>,
    ) -> Result<Value> {
        let zero = self.constant(false.into());
        let fills = self.pairs(
            fill.unwrap_or(self.value(zero, Type::Bool, true)),
            self.node(x.node).shape.len(),
        )?;
        let mut values = vec![x];
        for &fill in axes.iter().flat_map(|padded| &fills[padded.axis]) {
            if !self.node(fill.node).shape.is_empty() {
                return Err(fill
                    .span
                    .error("a border is filled with a number, not an array")
                    .with_help("join arrays with `concatenate`"));
            }
            if !x.weak {
                self.require_holds("the array", x.ty, fill)?;
            }
            values.push(fill);
        }
        let values = self.of_one_type(&values)?;
        let mut runs: Vec<_> = self.shape(x).into_iter().map(Run::whole).collect();
        axes.iter().for_each(|padded| runs[padded.axis] = padded.parts[1].clone());
        let mut pieces = vec![(values[0].node, runs_map(&runs))];
        for (Padded { axis, parts: [before, _, after], total, .. }, fills) in
            axes.iter().zip(values[1..].chunks(2))
        {
            for (part, fill) in [before, after].into_iter().zip(fills) {
                runs[*axis] = part.clone();
                pieces.push((fill.node, runs_map(&runs)));
            }
            runs[*axis] = Run::whole(*total);
        }
        Ok(self.assemble(&values, pieces, self.padded_shape(x, axes)))
    }

    fn require_elements(
        &mut self,
        Padded { axis, parts: [before, own, after], at, .. }: &Padded,
    ) -> Result<()> {
        let (extent, border) =
            (self.extent(own.dim)?, self.extent(before.dim)? + self.extent(after.dim)?);
        if self.require_at_least(&extent, border.lesser(1)) {
            return Ok(());
        }
        Err(at
            .error(format!("axis {axis} is empty, so it has nothing to make a border of"))
            .with_help("only the mode \"constant\" can pad it"))
    }

    /// Whether each border is one run of the array. Calls in which that differs are typed apart,
    /// so it must not hang on an argument.
    fn is_near(
        &mut self,
        Padded { parts: [before, own, after], .. }: &Padded,
        mode: Mode,
    ) -> Result<bool> {
        let room = self.extent(own.dim)? - i32::from(mode == Mode::Reflect);
        for border in [before.dim, after.dim] {
            let width = self.extent(border)?;
            let is_plain = mode == Mode::Edge
                || width.is_zero()
                || self.proves(|prover| prover.at_most(&width, &room));
            let is_so_now = width
                .as_constant()
                .zip(self.known(&room))
                .is_some_and(|(width, room)| width <= room);
            if !(is_plain || is_so_now && self.require_at_least(&room, width)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn pad_with_views(&mut self, x: Value, axes: &[Padded], mode: Mode) -> Result<Value> {
        let whole: Vec<_> = self.shape(x).into_iter().map(Run::whole).collect();
        let mut corners = vec![(whole.clone(), whole)];
        for Padded { axis, parts, .. } in axes {
            let [width, extent] = [parts[0].dim, parts[1].dim].map(Size::from);
            let [before, after] = match mode {
                Mode::Wrap => [(&extent - width, 1), (0.into(), 1)],
                Mode::Reflect => [(width, -1), (&extent - 2, -1)],
                Mode::Symmetric => [(width - 1, -1), (&extent - 1, -1)],
                Mode::Edge | Mode::Constant => [(0.into(), 0), (&extent - 1, 0)],
            };
            let sources = [before, (0.into(), 1), after];
            let cut = |corner: (Vec<Run>, Vec<Run>)| {
                sources.iter().zip(parts).map(move |((start, step), part)| {
                    let (mut from, mut to) = corner.clone();
                    (from[*axis], to[*axis]) =
                        (Run { start: start.clone(), step: *step, dim: part.dim }, part.clone());
                    (from, to)
                })
            };
            corners = corners.into_iter().flat_map(cut).collect();
        }
        let piece = |(from, to): &(Vec<Run>, Vec<Run>)| {
            (self.view_node(x.node, runs_map(from)), runs_map(to))
        };
        let pieces = corners.iter().map(piece).collect();
        Ok(self.assemble(&[x], pieces, self.padded_shape(x, axes)))
    }

    fn pad_periodically(&mut self, x: Value, padded: &Padded, mode: Mode) -> Result<Value> {
        let Padded { axis, parts: [before, own, after], at, .. } = padded;
        let flip = |dim: Dim| Run { start: Size::from(dim) - 1, step: -1, dim };
        let flipped = self.along(x, *axis, flip(own.dim))?;
        let first = self.continuation(flipped, *axis, before.dim, mode, *at)?;
        let values = [
            self.along(first, *axis, flip(before.dim))?,
            x,
            self.continuation(x, *axis, after.dim, mode, *at)?,
        ];
        let mut runs: Vec<_> = self.shape(x).into_iter().map(Run::whole).collect();
        let piece = |(value, part): (&Value, &Run)| {
            runs[*axis] = part.clone();
            (value.node, runs_map(&runs))
        };
        let pieces = values.iter().zip(&padded.parts).map(piece).collect();
        Ok(self.assemble(&[x], pieces, self.padded_shape(x, std::slice::from_ref(padded))))
    }

    /// So many elements that follow `x` along an axis: one period or less, over and over.
    fn continuation(
        &mut self,
        x: Value,
        axis: usize,
        border: Dim,
        mode: Mode,
        at: Span,
    ) -> Result<Value> {
        let shape = self.shape(x);
        let (extent, width) = (self.extent(shape[axis])?, self.extent(border)?);
        // A single element reflects as itself.
        let halves = self.proves(|prover| match mode {
            Mode::Symmetric => vec![
                (prover.greater(&extent - 1, 0), -1, extent.clone()),
                (0.into(), 1, extent.clone()),
            ],
            Mode::Reflect => {
                let length = prover.greater(&extent - 1, 1);
                vec![
                    (prover.greater(&extent - 2, 0), -1, length.clone()),
                    (prover.lesser(prover.greater(&extent - 1, 0), 1), 1, length),
                ]
            }
            Mode::Wrap | Mode::Edge | Mode::Constant => vec![(0.into(), 1, extent.clone())],
        });
        let (mut parts, mut left) = (Vec::new(), width.clone());
        for (start, step, length) in halves {
            let length = self.proves(|prover| prover.lesser(length, &left));
            let run =
                Run { start: self.offset(start, at)?, step, dim: self.natural_dim(length, at)? };
            left = left - self.extent(run.dim)?;
            parts.push(self.along(x, axis, run)?);
        }
        let period = if let [whole] = parts[..] { whole } else { self.concatenate(&parts, axis)? };
        let mut counts = Shape::from_elem(Dim::ONE, shape.len());
        let length = self.extent(self.node(period.node).shape[axis])?;
        counts[axis] = self.natural_dim(width.div_ceil(length.greater(1)), at)?;
        let repeated = self.tiled(period, &counts)?;
        self.along(repeated, axis, Run::whole(border))
    }
}
