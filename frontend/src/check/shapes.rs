//! Extents, and how broadcasting makes them one.
//!
//! Every choice here depends only on ranks and on which axes are [`Dim::ONE`]. This call's
//! extents serve to report faults, so the graph stays right for other calls.

use lanefuse_ir::graph::{Dim, DimInfo, Map, NodeId, Shape, indices};
use lanefuse_ir::size::Size;

use super::Checker;
use crate::diagnostic::{Diagnostic, Result};

/// Something's values in a few made-up calls on large arrays. They stand in for the call that an
/// ahead-of-time build lacks, so that extents which no real call could make equal are refused.
pub(super) type Samples = [i128; 4];

/// Whether two extents are the same distance apart in all the samples, and that is not 0.
pub(super) fn always_differ((a, b): (Samples, Samples)) -> bool {
    a[0] != b[0] && (1..a.len()).all(|k| a[k].saturating_sub(b[k]) == a[0].saturating_sub(b[0]))
}

/// What is known of a set of axes that must be equally long.
#[derive(Clone, Default)]
pub(super) struct DimClass {
    pub info: DimInfo,
    /// The extent in this call.
    pub extent: Option<usize>,
    /// Its samples, if it is derived and there is no call.
    pub samples: Option<Samples>,
    /// How it is derived, for messages without a call.
    pub formula: Option<String>,
    /// Whether an array or the call's shape has it, so that its being 1 is part of the call's kind.
    pub is_measured: bool,
    /// Whether a generator's `shape=` has it.
    pub is_generated: bool,
    /// Whether an axis of extent 1 was stored along it.
    pub received_one: bool,
}

impl DimClass {
    /// Whether the source says what it is.
    pub fn is_declared(&self) -> bool {
        self.info.name.is_some() || self.info.fixed.is_some()
    }
}

/// A union-find over dims, in which the earliest of a class stands for it.
pub(super) struct Dims {
    pub classes: Vec<DimClass>,
    parents: Vec<Dim>,
}

impl Dims {
    pub fn new() -> Dims {
        let mut dims = Dims { classes: Vec::with_capacity(8), parents: Vec::with_capacity(8) };
        let info = DimInfo { name: None, fixed: Some(1) };
        dims.add(DimClass { info, extent: Some(1), ..DimClass::default() });
        dims
    }

    pub fn add(&mut self, class: DimClass) -> Dim {
        let dim = Dim(self.parents.len() as u32);
        self.classes.push(class);
        self.parents.push(dim);
        dim
    }

    pub fn fixed(&mut self, extent: usize) -> Dim {
        if extent == 1 {
            return Dim::ONE;
        }
        let info = DimInfo { name: None, fixed: Some(extent) };
        self.add(DimClass { info, extent: Some(extent), ..DimClass::default() })
    }

    pub fn measured(&mut self, extent: usize) -> Dim {
        if extent == 1 {
            return Dim::ONE;
        }
        self.add(DimClass { extent: Some(extent), is_measured: true, ..DimClass::default() })
    }

    pub fn root(&mut self, mut dim: Dim) -> Dim {
        while self.parents[dim.0 as usize] != dim {
            let grandparent = self.parents[self.parents[dim.0 as usize].0 as usize];
            self.parents[dim.0 as usize] = grandparent;
            dim = grandparent;
        }
        dim
    }

    fn find(&self, mut dim: Dim) -> (Dim, &DimClass) {
        while self.parents[dim.0 as usize] != dim {
            dim = self.parents[dim.0 as usize];
        }
        (dim, &self.classes[dim.0 as usize])
    }

    /// The extent in this call.
    pub fn extent(&self, dim: Dim) -> Option<usize> {
        self.find(dim).1.extent
    }

    pub fn samples(&self, dim: Dim) -> Samples {
        let (root, class) = self.find(dim);
        // Some are multiples of every small number, and the others have each small remainder.
        let free = |k: usize| 720_720 * i128::from(root.0 + 1) * (k as i128 + 1) + k as i128;
        class
            .extent
            .map(|extent| [extent as i128; 4])
            .or(class.samples)
            .unwrap_or_else(|| std::array::from_fn(free))
    }

    pub fn class(&mut self, dim: Dim) -> &mut DimClass {
        let root = self.root(dim);
        &mut self.classes[root.0 as usize]
    }

    pub fn is_one(&mut self, dim: Dim) -> bool {
        self.root(dim) == Dim::ONE
    }

    /// Makes two dims one, unless they differ in this call or are declared differently.
    pub fn unify(&mut self, a: Dim, b: Dim) -> bool {
        let (a, b) = (self.root(a), self.root(b));
        let (first, second) = (a.min(b), a.max(b));
        let is_sampled = [a, b].iter().any(|dim| self.classes[dim.0 as usize].samples.is_some());
        if is_sampled && always_differ((self.samples(a), self.samples(b))) {
            return false;
        }
        let Ok([kept, merged]) =
            self.classes.get_disjoint_mut([first, second].map(|d| d.0 as usize))
        else {
            return true;
        };
        if kept.extent.zip(merged.extent).is_some_and(|(a, b)| a != b)
            || kept.is_declared() && merged.is_declared() && kept.info != merged.info
        {
            return false;
        }
        if merged.is_declared() {
            kept.info = std::mem::take(&mut merged.info);
        }
        kept.extent = kept.extent.or(merged.extent);
        kept.samples = kept.samples.or(merged.samples.filter(|_| kept.info.name.is_none()));
        kept.formula = kept.formula.take().or(merged.formula.take());
        kept.is_measured |= merged.is_measured;
        kept.is_generated |= merged.is_generated;
        kept.received_one |= merged.received_one;
        self.parents[second.0 as usize] = first;
        true
    }

    /// Widens `shape` to its broadcast with `other`, or gives the two dims that clash.
    pub fn broadcast(&mut self, shape: &mut Shape, other: &[Dim]) -> Option<[Dim; 2]> {
        for (own, &dim) in shape.iter_mut().rev().zip(other.iter().rev()) {
            if self.is_one(*own) {
                *own = dim;
            } else if *own != dim && !self.is_one(dim) && !self.unify(*own, dim) {
                return Some([*own, dim]);
            }
        }
        if other.len() > shape.len() {
            shape.insert_from_slice(0, &other[..other.len() - shape.len()]);
        }
        None
    }

    /// An extent for a message.
    pub fn text(&self, dim: Dim) -> String {
        match self.find(dim).1 {
            DimClass { info: DimInfo { name: Some(name), .. }, .. } => name.clone(),
            DimClass { extent: Some(extent), .. } => extent.to_string(),
            DimClass { formula, .. } => formula.as_deref().unwrap_or("?").to_owned(),
        }
    }

    /// A shape for a message, as in `[rows, 3]`.
    pub fn describe(&self, shape: &[Dim]) -> String {
        format!("[{}]", shape.iter().map(|&dim| self.text(dim)).collect::<Vec<_>>().join(", "))
    }

    /// Adds to `error` why two dims cannot be one.
    pub fn explain(&mut self, error: Diagnostic, clash: [Dim; 2], otherwise: &str) -> Diagnostic {
        let [a, b] = clash.map(|dim| self.class(dim).clone());
        let one =
            [&a, &b].into_iter().find(|class| class.extent == Some(1) && !class.is_declared());
        if a.is_declared() && b.is_declared() && a.info.name != b.info.name {
            return error.with_help("dimensions that must be equal need the same name or number");
        }
        match one {
            Some(class) if class.is_generated => error.with_help(
                "an extent that comes from an argument does not broadcast; write the 1 in `shape=`",
            ),
            Some(_) => error.with_help(format!(
                "{otherwise}; an extent that only some calls make 1 does not broadcast"
            )),
            None => error.with_help(otherwise),
        }
    }

    /// Which axes of `shape` remain when it loses those of extent 1 to fit the shorter `target`.
    fn squeezed(&mut self, shape: &[Dim], target: &[Dim]) -> Shape {
        let excess = shape.len() - target.len();
        // Best is to leave exactly the target's pattern of ones, as after a reduction.
        let mut kept = Shape::new();
        for &dim in shape {
            let wants_one = target.get(kept.len()).is_some_and(|&next| self.is_one(next));
            if wants_one || !self.is_one(dim) {
                kept.push(dim);
            }
        }
        if kept.len() == target.len()
            && kept.iter().zip(target).all(|(&a, &b)| self.is_one(a) == self.is_one(b))
        {
            return kept;
        }
        if shape[..excess].iter().all(|&dim| self.is_one(dim)) {
            return Shape::from_slice(&shape[excess..]);
        }
        kept = Shape::from_slice(shape);
        while kept.len() > target.len()
            && let Some(last) = kept.iter().rposition(|&dim| self.is_one(dim))
        {
            kept.remove(last);
        }
        kept
    }
}

pub(super) const BROADCAST_RULE: &str =
    "counted from the last, each pair of axes must be equal or hold a 1";

impl Checker<'_> {
    pub(super) fn broadcast_shapes(&mut self, args: &[NodeId]) -> Result<Shape> {
        let mut shape = Shape::from_slice(&self.node(args[0]).shape);
        for (place, arg) in args.iter().enumerate().skip(1) {
            if let Some(clash) = self.dims.broadcast(&mut shape, &self.nodes[arg.index()].shape) {
                let shapes = args[..=place].iter().map(|arg| &self.nodes[arg.index()].shape);
                let shapes: Vec<_> =
                    shapes.filter(|s| !s.is_empty()).map(|s| self.dims.describe(s)).collect();
                let message = format!("shapes {} do not broadcast", shapes.join(" and "));
                return Err(self.dims.explain(self.term.at.error(message), clash, BROADCAST_RULE));
            }
        }
        Ok(shape)
    }

    /// `node` repeated to fill `shape`, which it is known to broadcast to.
    pub(super) fn broadcast_to(&mut self, node: NodeId, shape: &[Dim]) -> NodeId {
        let own = &self.nodes[node.index()].shape;
        if own.len() == shape.len()
            && own.iter().zip(shape).all(|(&a, &b)| self.dims.root(a) == self.dims.root(b))
        {
            return node;
        }
        self.view_node(node, Map::broadcast(own, shape))
    }

    /// `node` with only the axes that `is_kept` picks. The others have extent 1.
    pub(super) fn squeezed(&mut self, node: NodeId, is_kept: impl Fn(usize) -> bool) -> NodeId {
        let own = &self.node(node).shape;
        let shape: Shape =
            (0..own.len()).filter(|&axis| is_kept(axis)).map(|axis| own[axis]).collect();
        let mut indices = Vec::from_iter(indices(&shape)).into_iter();
        let coordinate = |axis| is_kept(axis).then(|| indices.next()).flatten();
        let coordinates: Vec<Size> =
            (0..own.len()).map(coordinate).map(Option::unwrap_or_default).collect();
        self.view_node(node, Map { shape, coordinates })
    }

    /// `node` with no more axes than what it is stored to, and broadcasting to that.
    pub(super) fn fit_shape(
        &mut self,
        node: NodeId,
        target: &[Dim],
        name: impl std::fmt::Display,
    ) -> Result<NodeId> {
        let own = &self.nodes[node.index()].shape;
        let dims = &mut self.dims;
        let shape = if own.len() > target.len() { dims.squeezed(own, target) } else { own.clone() };
        let is_too_long = shape.len() > target.len();
        let clash = shape.iter().rev().zip(target.iter().rev()).find(|&(&dim, &wanted)| {
            let is_one = dims.is_one(dim);
            dims.class(wanted).received_one |= is_one;
            !is_too_long && !is_one && !dims.unify(dim, wanted)
        });
        if clash.is_some() || is_too_long {
            let (own, target) = (dims.describe(own), dims.describe(target));
            let message = format!("`{name}` has shape {target}, but its value has shape {own}");
            let clash = clash.map_or([Dim::ONE; 2], |(&a, &b)| [a, b]);
            let rule = "a value may broadcast up to its output, or lose axes of length 1";
            return Err(dims.explain(self.term.at.error(message), clash, rule));
        }
        if shape.len() == own.len() {
            return Ok(node);
        }
        // Which of several axes of extent 1 go makes no difference.
        let mut rest = shape.iter().peekable();
        let is_kept: Vec<_> = own.iter().map(|dim| rest.next_if_eq(&dim).is_some()).collect();
        Ok(self.squeezed(node, |axis| is_kept[axis]))
    }
}
