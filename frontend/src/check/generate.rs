//! Generators: positions and random numbers.

use lanefuse_ir::graph::{Dim, Distribution, Node, NodeId, NodeKind, Role, Shape};
use lanefuse_ir::{Op, Type};
use rustc_hash::FxHashSet;

use super::{Arguments, Checker, Value};
use crate::builtin::{Keyword, Random};
use crate::definition::Access;
use crate::diagnostic::Result;
use crate::limits;
use crate::parser::too_many_axes;
use crate::promote::computed_in;

/// The streams of the call sites. They are numbered last, once every pinned number is known.
#[derive(Default)]
pub(super) struct Streams {
    /// The node of each site that pins no stream, in source order.
    sites: Vec<Option<NodeId>>,
    /// The sites whose arguments are being checked.
    open: Vec<usize>,
    pinned: FxHashSet<u32>,
}

impl Streams {
    pub fn open(&mut self) {
        self.open.push(self.sites.len());
        self.sites.push(None);
    }

    pub fn mark(&self) -> usize {
        self.sites.len()
    }

    pub fn return_to(&mut self, mark: usize) {
        self.sites.truncate(mark);
    }

    fn close(&mut self, node: NodeId, pinned: Option<u32>) {
        let site = self.open.pop().expect("the call's start opened it");
        self.sites[site] = pinned.is_none().then_some(node);
        self.pinned.extend(pinned);
    }

    pub fn number(&self, nodes: &mut [Node]) {
        let free = (0..).filter(|number| !self.pinned.contains(number));
        for (node, number) in self.sites.iter().flatten().zip(free) {
            if let NodeKind::Random { stream, .. } = &mut nodes[node.index()].kind {
                *stream = number;
            }
        }
    }
}

impl Checker<'_> {
    pub(super) fn index(&mut self, arguments: &Arguments<'_>) -> Result<Value> {
        let shape = self.generator_shape(arguments)?;
        let mut counted = shape.clone();
        match (arguments.positional(), arguments.keyword(Keyword::Axis)) {
            ([], None) => {}
            (&[axis], None) | ([], Some(&[axis])) => {
                let axis = self.axis(axis, &shape)?;
                counted.drain(..axis);
                counted[1..].fill(Dim::ONE);
            }
            _ => return Err(self.term.span.error("`index` takes one axis at most")),
        }
        let node = self.push(NodeKind::Index, &[], Type::I64, counted);
        let mut node = self.broadcast_to(node, &shape);
        if let Some(&[offset]) = arguments.keyword(Keyword::Offset) {
            let offset = self.integer_argument(offset, "an offset", Type::I64)?;
            node = self.apply(Op::Add, &[node, offset])?;
        }
        Ok(self.value(node, Type::I64, false))
    }

    pub(super) fn random(&mut self, random: Random, arguments: &Arguments<'_>) -> Result<Value> {
        let (distribution, ty) = match (random, arguments.call.ty.unwrap_or(Type::F32)) {
            (Random::Bits, _) => (Distribution::Bits, Type::U32),
            (_, ty) if !ty.is_float() => {
                let error =
                    self.term.span.error(format!("`{}` makes floats, not {ty}", self.what()));
                return Err(error.with_help("for integers use `random_bits(seed)`"));
            }
            (Random::Uniform, ty) => {
                (Distribution::Uniform { bits: ty.fraction_bits() as u8 + 1 }, ty)
            }
            (Random::Normal, ty) => (Distribution::Normal, ty),
        };
        let seed = self.integer_argument(arguments.positional()[0], "a seed", Type::U64)?;
        let shape = self.generator_shape(arguments)?;
        let index = self.push(NodeKind::Index, &[], Type::I64, shape);
        let offset = match arguments.keyword(Keyword::Offset) {
            Some(&[offset]) => self.integer_argument(offset, "an offset", Type::U64)?,
            _ => self.integer(Type::U64, 0),
        };
        let pinned = match arguments.keyword(Keyword::Stream) {
            Some(&[stream]) => {
                Some(u32::try_from(self.fixed_integer(stream, "a stream")?).map_err(|_| {
                    stream.span.error(format!("a stream must be from 0 to {}", u32::MAX))
                })?)
            }
            _ => None,
        };
        let args = [seed, index, offset];
        let shape = self.broadcast_shapes(&args)?;
        let kind = NodeKind::Random { distribution, stream: pinned.unwrap_or(0) };
        let node = self.push(kind, &args, computed_in(ty), shape);
        self.streams.close(node, pinned);
        Ok(self.value(node, ty, false))
    }

    fn integer_argument(&mut self, value: Value, what: &str, ty: Type) -> Result<NodeId> {
        if !value.ty.is_integer() {
            let error =
                value.span.error(format!("{what} must be an integer, but this is {}", value.ty));
            return Err(error.with_help(format!("cast it with `{ty}(...)`")));
        }
        self.convert(value, ty)
    }

    fn generator_shape(&mut self, arguments: &Arguments<'_>) -> Result<Shape> {
        let shape = match (arguments.keyword(Keyword::Shape), &self.kernel_shape) {
            (Some(extents), _) if extents.len() > limits::RANK => {
                return Err(too_many_axes(extents[limits::RANK].span));
            }
            (Some(extents), _) => {
                // A wide extent that wrapped is too large for memory, and is refused as that.
                for &narrow in extents.iter().filter(|extent| extent.ty.bytes() <= 2) {
                    self.widening(narrow, Type::I64)?;
                }
                let shape: Shape =
                    extents.iter().map(|&e| self.dim_from(e)).collect::<Result<_>>()?;
                shape.iter().for_each(|&dim| self.dims.class(dim).is_generated = true);
                shape
            }
            (None, Some(shape)) => shape.clone(),
            (None, None) => {
                let shape = self.shape_of_operands()?;
                self.kernel_shape.insert(shape).clone()
            }
        };
        self.sizes.push((shape.clone(), 1, self.term.at));
        Ok(shape)
    }

    /// The broadcast of the array inputs, or if none has an axis, of the shaped outputs.
    fn shape_of_operands(&mut self) -> Result<Shape> {
        let help = "give the call a shape, or write `shape=[...]` in the generator";
        let (mut shape, mut has_array) = (Shape::new(), false);
        let is_input = |place: usize| self.definition.operands()[place].access != Access::Write;
        let mut operands = self.operands.iter().enumerate();
        let inputs_have_axes = operands.any(|(place, it)| is_input(place) && !it.shape.is_empty());
        for (place, operand) in self.operands.iter().enumerate() {
            let counts = is_input(place) || !inputs_have_axes;
            if !counts || operand.role == Role::Scalar || !self.is_shaped(place) {
                continue;
            }
            has_array = true;
            let so_far = shape.clone();
            if self.dims.broadcast(&mut shape, &operand.shape).is_some() {
                let (a, b) = (self.dims.describe(&so_far), self.dims.describe(&operand.shape));
                let message =
                    format!("`{}` has no one shape: {a} and {b} do not broadcast", self.what());
                return Err(self.term.at.error(message).with_help(help));
            }
        }
        if !has_array {
            let message = format!("`{}` needs a shape, and no array gives one", self.what());
            return Err(self.term.at.error(message).with_help(help));
        }
        Ok(shape)
    }
}
