//! Scalars that are needed before the kernel runs: weak numbers that must fit a type, and extents.
//!
//! Each is recorded as [`Step`]s for later calls, and worked out here for this one.

use lanefuse_ir::graph::{Dim, NodeId, NodeKind, Operand, Role};
use lanefuse_ir::{Scalar, Type};
use rustc_hash::{FxHashMap, FxHashSet};

use super::shapes::DimClass;
use super::{Checker, Value};
use crate::bind::{Claim, Step};
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::promote::{does_not_fit, fits};

#[derive(Default)]
pub(super) struct Early {
    pub steps: Vec<Step>,
    /// For each node, whether it depends only on constants, scalar arguments and extents.
    is_early: Vec<bool>,
    /// What the steps give in this call, where it is known.
    values: Vec<Option<Scalar>>,
    places: FxHashMap<NodeId, u32>,
    fitted: FxHashSet<(NodeId, Type)>,
    extents: FxHashMap<NodeId, Dim>,
}

impl Early {
    pub fn with_capacity(nodes: usize) -> Early {
        Early { is_early: Vec::with_capacity(nodes), ..Early::default() }
    }

    /// Takes note of the next node.
    pub fn note(&mut self, kind: NodeKind, args: &[NodeId], operands: &[Operand]) {
        self.is_early.push(match kind {
            NodeKind::Constant(_) | NodeKind::Extent(_) => true,
            NodeKind::Operand(place) => operands[place as usize].role == Role::Scalar,
            NodeKind::Apply(_) => args.iter().all(|&arg| self.has(arg)),
            _ => false,
        });
    }

    pub fn has(&self, node: NodeId) -> bool {
        self.is_early[node.index()]
    }
}

impl Checker<'_> {
    /// Records the steps that compute an early node. Gives its place, and its value in this call.
    fn evaluate(&mut self, root: NodeId) -> Result<(u32, Option<Scalar>)> {
        let mut pending = vec![root];
        while let Some(&id) = pending.last() {
            let node = &self.nodes[id.index()];
            if let Some(&arg) = node.args.iter().find(|arg| !self.early.places.contains_key(arg)) {
                pending.push(arg);
                continue;
            }
            pending.pop();
            if self.early.places.contains_key(&id) {
                continue;
            }
            let (step, value) = match node.kind {
                NodeKind::Constant(value) => (Step::Constant(value), Some(value)),
                NodeKind::Operand(place) => {
                    let value = self.argument(place as usize).scalar();
                    (Step::Argument(place as usize, node.ty), value.map(|v| v.cast(node.ty)))
                }
                NodeKind::Extent(dim) => {
                    let class = self.dims.class(dim);
                    if class.extent.is_none()
                        && class.info.name.is_some()
                        && self.arguments.is_some()
                    {
                        return Err(unknown_extent(class, self.term.at));
                    }
                    (Step::Extent(dim), class.extent.map(|extent| (extent as i64).into()))
                }
                NodeKind::Apply(op) => {
                    let places = [0, 1, 2].map(|k| self.early.places[&node.args[k % op.arity()]]);
                    let value = match places.map(|place| self.early.values[place as usize]) {
                        [Some(a), Some(b), Some(c)] => {
                            Some(op.evaluate(node.ty, &[a, b, c][..op.arity()]))
                        }
                        _ => None,
                    };
                    (Step::Apply(op, node.ty, places), value)
                }
                _ => unreachable!("only early nodes are evaluated"),
            };
            self.early.places.insert(id, self.early.values.len() as u32);
            self.early.values.push(value);
            self.early.steps.push(step);
        }
        let place = self.early.places[&root];
        Ok((place, self.early.values[place as usize]))
    }

    /// Refuses a weak number that `ty` cannot hold, now and in later calls. A computed float just
    /// overflows, and an array is not known in time.
    pub(super) fn require_fits(&mut self, value: Value, ty: Type) -> Result<()> {
        let (node, from) = (value.node, value.ty);
        if from == Type::Bool || ty.is_float() && (from != Type::F64 || ty == Type::F64) {
            return Ok(());
        }
        let known = match self.nodes[node.index()].kind {
            NodeKind::Constant(_) if ty.is_float() && !value.literal => None,
            NodeKind::Constant(constant) => Some(constant),
            _ if !self.early.has(node) || !self.early.fitted.insert((node, ty)) => None,
            NodeKind::Operand(place) => {
                return self.require_argument_fits(place as usize, ty, value.span);
            }
            _ if ty.is_float() => None,
            _ => {
                let (place, known) = self.evaluate(node)?;
                self.early.steps.push(Step::Fits(place, ty));
                known
            }
        };
        match known {
            Some(known) if !fits(known, ty) => Err(misfit(known.to_string(), ty, value.span)),
            _ => Ok(()),
        }
    }

    pub(super) fn require_argument_fits(&mut self, place: usize, ty: Type, at: Span) -> Result<()> {
        self.early.steps.push(Step::ArgumentFits(place, ty));
        let parameter = &self.definition.operands()[place];
        match self.argument(place).scalar() {
            Some(value) if !fits(value, ty) => {
                let what = format!("`{}` = {value}", parameter.name);
                Err(match parameter.declaration {
                    Some(_) => does_not_fit(what, ty).at(at).with_help("declare a wider type"),
                    None => misfit(what, ty, at),
                })
            }
            _ => Ok(()),
        }
    }

    /// The dim that an entry of `shape=[...]` stands for.
    pub(super) fn dim_from(&mut self, value: Value) -> Result<Dim> {
        if !value.ty.is_integer() || !self.early.has(value.node) {
            return Err((value
                .span
                .error("an extent must be an integer that is known before the kernel runs"))
            .with_help("use whole numbers, scalar arguments, dimensions and `size`"));
        }
        let to_extent = |scalar: Scalar| {
            usize::try_from(scalar.to_integer())
                .map_err(|_| value.span.error(format!("an extent cannot be {scalar}")))
        };
        match self.node(value.node).kind {
            NodeKind::Constant(extent) => return Ok(self.dims.fixed(to_extent(extent)?)),
            NodeKind::Extent(dim) => return Ok(dim),
            NodeKind::Apply(_) if self.arguments.is_none() => {
                let error = value.span.error("an ahead-of-time build cannot compute an extent");
                return Err(error.with_help(
                    "have the caller compute it: add a parameter `count: i64`, and write `count` here",
                ));
            }
            _ => {}
        }
        if let Some(&dim) = self.early.extents.get(&value.node) {
            return Ok(dim);
        }
        let (place, known) = self.evaluate(value.node)?;
        let extent = known.map(to_extent).transpose()?;
        let dim = self.dims.add(DimClass { extent, ..DimClass::default() });
        self.early.steps.push(Step::Gives(place, Claim { dim, is_first: false }));
        self.early.extents.insert(value.node, dim);
        Ok(dim)
    }
}

fn misfit(what: String, ty: Type, at: Span) -> Diagnostic {
    let wider = if ty.is_float() || ty.bytes() == 8 { Type::F64 } else { Type::I64 };
    does_not_fit(what, ty).at(at).with_help(format!(
        "widen what it meets, as with `{wider}(...)`, or convert it with `{ty}(...)`"
    ))
}

pub(super) fn unknown_extent(class: &DimClass, at: Span) -> Diagnostic {
    let name = class.info.name.as_deref().unwrap_or_default();
    at.error(format!("nothing gives the extent of `{name}`"))
        .with_help("give the call a shape, or pass a buffer for the output")
}
