//! Loops, scans and running values, a round at a time.

use super::dense::{Dense, Extents};
use super::{Interpreter, Memory, Offsets, OutOfMemory};
use crate::graph::{Node, NodeId, NodeKind, Reduction, Rounds};
use crate::{Op, Scalar, Type};

/// The axis that a scan is on, counted from the end, and its index there.
pub(super) type Position = (usize, usize);

impl<M: Memory> Interpreter<'_, M> {
    /// All the results of a loop. `outer` is where any scan around it stands.
    pub(super) fn iterate(
        &mut self,
        node: &Node,
        outer: Option<Position>,
    ) -> Result<Vec<Dense>, OutOfMemory> {
        let NodeKind::Loop { level, rounds, .. } = node.kind else { unreachable!("it is a loop") };
        let graph = self.graph;
        let own = |roots: &[NodeId]| {
            let mut body = self.levels.body(&graph.nodes, level, roots);
            let is_bound = |id: NodeId| matches!(graph[id].kind, NodeKind::State { .. });
            body.retain(|&id| self.levels.innermost(id) == Some(level) && !is_bound(id));
            body
        };
        let (test, body) = (own(&node.args[..1]), own(&node.args[1..]));
        let (count, axis) = match rounds {
            Rounds::Count(count) => (self.extents[count.0 as usize], None),
            Rounds::Along { axis, is_reversed } => (
                self.shape(node, None)[node.shape.len() - 1 - usize::from(axis)],
                Some((axis, is_reversed)),
            ),
        };
        let position = |round: usize| match axis {
            Some((axis, true)) => Some((axis.into(), count - 1 - round)),
            Some((axis, false)) => Some((axis.into(), round)),
            None => outer,
        };
        let (mut results, first) = (Vec::new(), axis.map(|(axis, _)| (axis.into(), 0)).or(outer));
        let mut states = Vec::new();
        for &[state, _] in node.states() {
            let (ty, shape) = (graph[state].ty, self.shape(&graph[state], first));
            let initial = self.operand(graph[state].args[0], outer)?;
            states.push(Dense::collect(ty, shape.clone(), initial.broadcast(&shape))?);
            if axis.is_some() {
                results.push(Dense::zeros(ty, self.shape(node, None))?);
            }
        }
        for round in 0..count {
            let at = position(round);
            for (&[state, _], value) in node.states().iter().zip(&states) {
                self.values[state.index()] = Some(value.clone());
            }
            self.run(&test, at)?;
            let goes_on = self.operand(node.args[0], at)?.into_owned();
            if goes_on.broadcast(&goes_on.shape).all(|x| x.bits() == 0) {
                break;
            }
            self.run(&body, at)?;
            for (&[_, next], state) in node.states().iter().zip(&mut states) {
                let (next, shape) = (self.operand(next, at)?, &state.shape);
                let pairs = next.broadcast(shape).zip(state.broadcast(shape));
                let kept = pairs.zip(goes_on.broadcast(shape));
                let kept =
                    kept.map(|((new, old), goes_on)| if goes_on.bits() == 0 { old } else { new });
                *state = Dense::collect(state.ty, shape.clone(), kept)?;
            }
            for (result, state) in results.iter_mut().zip(&states) {
                let places = result.slice_positions(at.expect("a scan has a position"));
                places.zip(state.broadcast(&state.shape)).for_each(|(at, x)| result.set(at, x));
            }
        }
        Ok(if axis.is_some() { results } else { states })
    }
}

/// The running value of `source` along an axis that is counted from the end.
pub(super) fn running(
    reduction: Reduction,
    axis: usize,
    shape: Extents,
    source: &Dense,
) -> Result<Dense, OutOfMemory> {
    let mut result = Dense::collect(source.ty, shape.clone(), source.broadcast(&shape))?;
    let along = result.axes()[shape.len() - 1 - axis];
    for start in result.slice_positions((axis, 0)).filter(|_| along.0 > 0) {
        let places = || Offsets::new([along].into_iter()).map(move |offset| start + offset);
        let mut row: Vec<Scalar> = places().map(|at| result.get(at)).collect();
        if reduction == Reduction::Sum && source.ty.is_float() {
            sum_in_groups(&mut row);
        } else {
            for k in 1..row.len() {
                row[k] = match reduction {
                    Reduction::Prod => Op::Mul.evaluate(source.ty, &row[k - 1..=k]),
                    _ => super::reduce::reduce(
                        reduction,
                        source.ty,
                        None,
                        row[k - 1..=k].iter().copied(),
                    ),
                };
            }
        }
        places().zip(row).for_each(|(at, x)| result.set(at, x));
    }
    Ok(result)
}

/// Running sums in the order of [`maths::running`](crate::maths::running).
fn sum_in_groups(row: &mut [Scalar]) {
    fn tree(terms: &[f64]) -> f64 {
        let (low, high) = terms.split_at(terms.len().next_power_of_two() / 2);
        if low.is_empty() { high[0] } else { tree(low) + tree(high) }
    }
    let mut before = -0.0;
    for group in row.chunks_mut(crate::maths::running::GROUP) {
        let terms: Vec<f64> = group.iter().map(|x| x.to_f64()).collect();
        for (k, x) in group.iter_mut().enumerate() {
            let sum = Scalar::from(before + tree(&terms[..=k]));
            *x = if x.ty() == Type::F64 { sum } else { Op::Cast.evaluate(x.ty(), &[sum]) };
        }
        before += tree(&terms);
    }
}
