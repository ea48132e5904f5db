//! The end of checking: each class of extents becomes one dim, and the demands on them are tested.

use lanefuse_ir::graph::{Dim, DimInfo, Graph, NodeKind, Role, Shape};
use rustc_hash::FxHashSet;

use super::Checker;
use super::early::unknown_extent;
use crate::bind::{Argument, Checked, Claim, Step, is_addressable};
use crate::diagnostic::Result;

impl Checker<'_> {
    pub(super) fn finish(mut self) -> Result<Checked> {
        self.settle_outputs()?;
        self.test_extents()?;
        self.streams.number(&mut self.nodes);

        let (dims, renamed) = self.number_dims();
        let rename = |dim: &mut Dim| *dim = renamed[dim.0 as usize];
        for node in &mut self.nodes {
            node.shape.iter_mut().for_each(rename);
            if let NodeKind::Extent(dim) = &mut node.kind {
                rename(dim);
            }
        }
        self.operands.iter_mut().flat_map(|operand| &mut operand.shape).for_each(rename);

        let mut is_set: Vec<bool> = dims.iter().map(|dim| dim.fixed.is_some()).collect();
        let mut settle = |claim: &mut Claim| {
            rename(&mut claim.dim);
            claim.is_first = !std::mem::replace(&mut is_set[claim.dim.0 as usize], true);
        };
        self.measures.iter_mut().flat_map(|measure| &mut measure.axes).for_each(&mut settle);
        for step in &mut self.early.steps {
            match step {
                Step::Extent(dim) => rename(dim),
                Step::Gives(_, claim) => settle(claim),
                _ => {}
            }
        }

        let mut nonempty: Vec<_> =
            self.nonempty.iter().map(|(dim, _)| renamed[dim.0 as usize]).collect();
        nonempty.sort_unstable();
        nonempty.dedup();
        let mut sizes: Vec<(Shape, usize)> = (self.sizes.drain(..))
            .map(|(shape, bytes, _)| {
                (shape.iter().map(|dim| renamed[dim.0 as usize]).collect(), bytes)
            })
            .collect();
        if sizes.len() > 1 {
            let mut seen = FxHashSet::default();
            sizes.retain(|size| seen.insert(size.clone()));
        }

        let initial = dims.iter().map(|dim| dim.fixed.unwrap_or(0)).collect();
        let mut graph = Graph { dims, operands: self.operands, nodes: self.nodes };
        graph.remove_dead_nodes();
        Ok(Checked {
            graph,
            initial,
            measures: self.measures,
            steps: self.early.steps,
            nonempty,
            sizes,
        })
    }

    /// Sees that each output without a buffer has extents.
    fn settle_outputs(&mut self) -> Result<()> {
        let has_call_shape = self.measures.last().is_some_and(|measure| measure.operand.is_none());
        for (place, parameter) in self.definition.operands().iter().enumerate() {
            let operand = &self.operands[place];
            if operand.role != Role::Output || self.argument(place) != Argument::Absent {
                continue;
            }
            self.sizes.push((operand.shape.clone(), operand.ty.bytes(), parameter.at));
            let Some(arguments) = self.arguments else { continue };
            for &dim in &operand.shape {
                let class = self.dims.class(dim);
                if class.extent.is_none() && has_call_shape && class.received_one {
                    // An axis of the call's shape was stored here, and it was 1.
                    (class.extent, class.is_measured) = (Some(1), true);
                }
                let is_placeholder =
                    |argument: &Argument<'_>| matches!(argument, Argument::Placeholder(_));
                if class.extent.is_none() && !arguments.iter().any(is_placeholder) {
                    return Err(unknown_extent(class, parameter.at));
                }
            }
        }
        Ok(())
    }

    fn test_extents(&mut self) -> Result<()> {
        for &(dim, at) in &self.nonempty {
            if self.dims.class(dim).extent == Some(0) {
                let error =
                    at.error(format!("`{}` of no elements has no value", self.syntax.text(at)));
                return Err(error.with_help("each reduced axis needs at least one element"));
            }
        }
        for (shape, bytes, at) in &self.sizes {
            if !is_addressable(shape.iter().filter_map(|&dim| self.dims.class(dim).extent), *bytes)
            {
                let shape = self.dims.describe(shape);
                let error = at.error(format!("an array of shape {shape} does not fit in memory"));
                return Err(error.with_help("work on it in smaller parts"));
            }
        }
        Ok(())
    }

    /// The graph's dims, and which of them each of the checker's has become. A declared dimension
    /// that is 1 in this call turns into [`Dim::ONE`] only now, so that it typed as any other.
    fn number_dims(&mut self) -> (Vec<DimInfo>, Vec<Dim>) {
        let count = self.dims.classes.len();
        let (mut dims, mut renamed) = (Vec::new(), Vec::with_capacity(count));
        for dim in (0..count as u32).map(Dim) {
            let root = self.dims.root(dim);
            let class = self.dims.class(dim);
            renamed.push(if root != dim {
                renamed[root.0 as usize]
            } else if dim != Dim::ONE && class.is_measured && class.extent == Some(1) {
                Dim::ONE
            } else {
                dims.push(std::mem::take(&mut class.info));
                Dim(dims.len() as u32 - 1)
            });
        }
        (dims, renamed)
    }
}
