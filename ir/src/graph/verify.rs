//! The graph's invariants, which the planner and the interpreter rely on.

use smallvec::SmallVec;

use super::{
    Dim, Distribution, Graph, MAX_RANK, Node, NodeId, NodeKind, Operand, Reduction, Role, Shape,
};
use crate::Type;

type Verdict = Result<(), &'static str>;

fn require(holds: bool, fault: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(fault) }
}

/// The shape that all of `shapes` broadcast to.
fn broadcast<'a>(shapes: impl IntoIterator<Item = &'a Shape>) -> Option<Shape> {
    let mut reversed = Shape::new();
    for (axis, &dim) in shapes.into_iter().flat_map(|shape| shape.iter().rev().enumerate()) {
        match reversed.get_mut(axis) {
            None => reversed.push(dim),
            Some(known @ &mut Dim::ONE) => *known = dim,
            Some(known) if *known != dim && dim != Dim::ONE => return None,
            Some(_) => {}
        }
    }
    reversed.reverse();
    Some(reversed)
}

fn broadcasts_to(from: &Shape, to: &Shape) -> bool {
    broadcast([from, to]).as_ref() == Some(to)
}

/// Whether `to` is `from` with some axes of extent 1 removed.
fn squeezes_to(from: &Shape, to: &Shape) -> bool {
    let mut rest = to.iter().peekable();
    from.iter().all(|dim| rest.next_if_eq(&dim).is_some() || *dim == Dim::ONE)
        && rest.next().is_none()
}

impl Graph {
    /// Checks every invariant, and names the first node or operand that breaks one.
    pub fn verify(&self) -> Result<(), String> {
        for (id, node) in self.iter() {
            self.verify_node(id, node).map_err(|fault| format!("{id}: {fault}"))?;
        }
        for operand in &self.operands {
            self.verify_operand(operand).map_err(|fault| format!("`{}`: {fault}", operand.name))?;
        }
        Ok(())
    }

    fn verify_shape(&self, shape: &[Dim]) -> Verdict {
        require(shape.len() <= MAX_RANK, "too many axes")?;
        require(shape.iter().all(|dim| (dim.0 as usize) < self.dims.len()), "no such dim")
    }

    fn verify_operand(&self, operand: &Operand) -> Verdict {
        self.verify_shape(&operand.shape)?;
        require(operand.role != Role::Scalar || operand.shape.is_empty(), "a scalar has axes")?;
        let is_written = matches!(operand.role, Role::Output | Role::Update);
        require(is_written == operand.value.is_some(), "exactly the written operands have values")?;
        let Some(value) = operand.value else { return Ok(()) };
        let value = self.nodes.get(value.index()).ok_or("no such node")?;
        require(value.ty == operand.ty, "its value has another type")?;
        require(broadcasts_to(&value.shape, &operand.shape), "its value does not broadcast to it")
    }

    fn verify_node(&self, id: NodeId, node: &Node) -> Verdict {
        require(node.args.iter().all(|&arg| arg < id), "an argument does not precede it")?;
        self.verify_shape(&node.shape)?;
        let args: SmallVec<[&Node; 3]> = node.args.iter().map(|&arg| &self[arg]).collect();
        let types: SmallVec<[Type; 3]> = args.iter().map(|arg| arg.ty).collect();
        let is_joint_shape =
            || broadcast(args.iter().map(|arg| &arg.shape)).as_ref() == Some(&node.shape);
        let (has_types, has_shape) = match (node.kind, &args[..]) {
            (NodeKind::Operand(place), []) => {
                let operand = self.operands.get(place as usize).ok_or("no such operand")?;
                require(operand.role != Role::Output, "an output is read")?;
                (node.ty == operand.ty, node.shape == operand.shape)
            }
            (NodeKind::Constant(value), []) => (node.ty == value.ty(), node.shape.is_empty()),
            (NodeKind::Extent(dim), []) => {
                self.verify_shape(&[dim])?;
                (node.ty == Type::I64, node.shape.is_empty())
            }
            (NodeKind::Apply(op), _) => (op.accepts(&types, node.ty), is_joint_shape()),
            (NodeKind::Broadcast, [x]) => (node.ty == x.ty, broadcasts_to(&x.shape, &node.shape)),
            (NodeKind::Squeeze, [x]) => (node.ty == x.ty, squeezes_to(&x.shape, &node.shape)),
            (NodeKind::Reduce { reduction, axes }, [x, rest @ ..]) => (
                reduction.result(&types) == Some(node.ty),
                reduces_to(&x.shape, axes, &node.shape)
                    && rest.iter().all(|arg| arg.shape.is_empty()),
            ),
            (NodeKind::Index, []) => (node.ty == Type::I64, true),
            (NodeKind::Random { distribution, .. }, [_, index, _]) => {
                require(index.kind == NodeKind::Index, "its position is not an index")?;
                let has_types = types[..] == [Type::U64, Type::I64, Type::U64];
                (has_types && distribution.yields(node.ty), is_joint_shape())
            }
            _ => return Err("wrong number of arguments"),
        };
        require(has_types, "wrong types")?;
        require(has_shape, "wrong shape")
    }
}

fn reduces_to(from: &Shape, axes: u32, to: &Shape) -> bool {
    let every_axis = (1u64 << from.len()) - 1;
    let kept = from
        .iter()
        .rev()
        .enumerate()
        .map(|(k, &dim)| if axes >> k & 1 == 1 { Dim::ONE } else { dim });
    (1..=every_axis).contains(&axes.into())
        && (to.is_empty() && every_axis == axes.into() || kept.eq(to.iter().rev().copied()))
}

impl Reduction {
    /// The result's type, if the reduction takes operands of these types.
    fn result(self, operands: &[Type]) -> Option<Type> {
        use Type::{F32, F64, I64, U64};
        match (self, operands) {
            (_, [ty, ..]) if ty.is_half() => None,
            (Reduction::Sum | Reduction::Prod, &[ty @ (I64 | U64 | F32 | F64)])
            | (Reduction::Mean, &[ty @ (F32 | F64)])
            | (Reduction::Var | Reduction::Std, &[ty @ (F32 | F64), F64])
            | (Reduction::Min | Reduction::Max, &[ty]) => Some(ty),
            (Reduction::ArgMin | Reduction::ArgMax, [_]) => Some(I64),
            _ => None,
        }
    }
}

impl Distribution {
    fn yields(self, ty: Type) -> bool {
        matches!(
            (self, ty),
            (Distribution::Bits, Type::U32)
                | (Distribution::Uniform { bits: 1..=24 }, Type::F32)
                | (Distribution::Uniform { bits: 53 }, Type::F64)
                | (Distribution::Normal, Type::F32 | Type::F64)
        )
    }
}
