//! Cuts a store into parts, or renumbers it, where that spares a copy or fills the lanes.
//!
//! | The value | The store |
//! |---|---|
//! | merges axes, or moves those of a reduction | runs over the axes as they were |
//! | is computed from a concatenation | has a part for each piece |
//! | has channels that do not continue from pixel to pixel | has a part for each channel |

use rustc_hash::FxHashSet;

use super::expand::{Expansion, Recipe};
use super::{Context, MOST_COPIED};
use crate::graph::{Dim, Map, NodeId, NodeKind, indices, trimmed};
use crate::size::Size;

/// How many nodes a survey looks at before it gives up, and through how many views in a row.
/// Without the second, each of a stack of stencils would survey all those beneath it.
const MOST_SURVEYED: usize = 512;
const MOST_STACKED: u32 = 16;

/// How many times in turn a store is cut or renumbered.
const DEEPEST: u32 = 4;

/// The most channels that are taken apart.
const MOST_CHANNELS: usize = 4;

/// A part of a store: where it goes, and which elements of the value.
pub(super) type Part = (Map, Map);

/// What lies beneath a node under a map.
#[derive(Default)]
pub(super) struct Survey {
    /// What is read from memory.
    leaves: Vec<(NodeId, Map)>,
    /// How many nodes that takes.
    nodes: usize,
    /// Whether every address was seen, and is affine.
    pub is_affine: bool,
    /// A map that undoes a view that was better not there, with that view.
    undoing: Option<(NodeId, Map)>,
}

impl Context<'_> {
    pub(super) fn survey(&self, root: NodeId, map: &Map) -> Survey {
        let (mut survey, mut seen) = (Survey::default(), FxHashSet::default());
        let mut pending = vec![(root, map.clone(), 0)];
        while let Some((id, own, stacked)) = pending.pop() {
            let node = &self.graph[id];
            if trimmed(&node.shape).is_empty() || !seen.insert((id, own.clone())) {
                continue;
            }
            survey.nodes += 1;
            let stacked = stacked + u32::from(self.graph.moves(id));
            if survey.nodes > MOST_SURVEYED || stacked > MOST_STACKED {
                return survey;
            }
            if let NodeKind::View(view) = &node.kind
                && survey.undoing.is_none()
                && own.shape == map.shape
                && own.is_identity(&node.shape)
                && self.graph.moves(id)
                && (!view.is_affine() || self.facts[id.index()].cost == u32::MAX)
            {
                let inverse = view.inverse(&self.graph[node.args[0]].shape);
                survey.undoing =
                    inverse.map(|it| (id, self.specialised(&it).of_operand(&map.shape)));
            }
            match self.see_through(id, &own) {
                None | Some(Expansion { recipe: Recipe::Leaf, .. }) => {
                    survey.leaves.push((id, own))
                }
                Some(expansion) => {
                    pending.extend(expansion.inputs.into_iter().map(|(id, map)| (id, map, stacked)))
                }
            }
        }
        let is_affine =
            |(node, map): &(NodeId, Map)| map.is_affine() || self.address(*node, map).is_affine();
        Survey { is_affine: survey.leaves.iter().all(is_affine), ..survey }
    }

    /// The parts of a store of `value` to a piece of an array with these strides.
    pub(super) fn split(&self, value: NodeId, piece: &Map, strides: &[Size]) -> Vec<Part> {
        let whole = (piece.clone(), Map::broadcast(&self.graph[value].shape, &piece.shape));
        // An assembled value's own pieces take the store's place, if nothing else reads it.
        let is_assembled = matches!(self.graph[value].kind, NodeKind::Assemble(_));
        if is_assembled || !self.facts[value.index()].has_views {
            return vec![whole];
        }
        let mut parts = Vec::new();
        self.refine(value, whole, strides, (DEEPEST, 1), &mut parts);
        parts
    }

    /// Adds the parts of a part, which has so many `siblings`.
    fn refine(
        &self,
        value: NodeId,
        part: Part,
        strides: &[Size],
        (depth, siblings): (u32, usize),
        parts: &mut Vec<Part>,
    ) {
        if depth == 0 {
            return parts.push(part);
        }
        let survey = self.survey(value, &part.1);
        let cut = |map: &Map| (self.through(&part.0, map), self.through(&part.1, map));
        let undone = survey.undoing.as_ref().map(|(view, map)| (*view, cut(map)));
        let undone =
            undone.filter(|(view, part)| *view == value || self.survey(value, &part.1).is_affine);
        let is_affordable = |count: usize| {
            survey.is_affine && siblings * count * survey.nodes <= MOST_COPIED as usize
        };
        let finer = undone.map(|(_, part)| vec![part]).or_else(|| {
            let pieces = self.pieces(&survey, &part.1).filter(|maps| is_affordable(maps.len()));
            let pieces = pieces.map(|maps| maps.iter().map(cut).collect::<Vec<_>>());
            pieces.filter(|parts| self.spare_assembling(value, parts, &survey, &part.1))
        });
        let finer = finer.or_else(|| {
            let channels =
                self.channels(&survey, &part.0, strides).filter(|x| is_affordable(x.len()));
            let channels = channels.map(|maps| maps.iter().map(cut).collect::<Vec<_>>());
            channels.filter(|parts| parts.iter().all(|part| self.survey(value, &part.1).is_affine))
        });
        let Some(finer) = finer else { return parts.push(part) };
        let below = (depth - 1, siblings * finer.len());
        finer.into_iter().for_each(|part| self.refine(value, part, strides, below, parts));
    }

    /// The pieces of a concatenation that is read whole, as maps into the store's shape.
    fn pieces(&self, survey: &Survey, store: &Map) -> Option<Vec<Map>> {
        survey.leaves.iter().find_map(|(id, map)| {
            let NodeKind::Assemble(pieces) = &self.graph[*id].kind else { return None };
            let is_whole = pieces.are_disjoint && map.shape == store.shape && map.is_affine();
            let inverse = is_whole.then(|| map.inverse(&self.graph[*id].shape))??;
            Some(
                pieces
                    .maps
                    .iter()
                    .map(|piece| self.through(&inverse, &self.specialised(piece)))
                    .collect(),
            )
        })
    }

    /// Whether some parts read none of the large assembled arrays that the whole did.
    fn spare_assembling(&self, value: NodeId, parts: &[Part], whole: &Survey, store: &Map) -> bool {
        let all = Map::identity(&store.shape).axes();
        let is_large = |(id, map): &&(NodeId, Map)| {
            matches!(self.graph[*id].kind, NodeKind::Assemble(_)) && map.axes() & all == all
        };
        let large: FxHashSet<_> = whole.leaves.iter().filter(is_large).map(|leaf| leaf.0).collect();
        parts.iter().all(|part| {
            let survey = self.survey(value, &part.1);
            survey.is_affine && survey.leaves.iter().all(|leaf| !large.contains(&leaf.0))
        })
    }

    /// Each index of a short axis that is the fastest in some array, and that joins no other axis.
    fn channels(&self, survey: &Survey, store: &Map, strides: &[Size]) -> Option<Vec<Map>> {
        let axes = || (0..store.shape.len()).filter(|&axis| store.dim(axis) != Dim::ONE);
        let extent = |axis: usize| self.extents.fixed[store.dim(axis).0 as usize].unwrap_or(0);
        let mut short =
            axes().filter(|&axis| (2..=MOST_CHANNELS).contains(&extent(axis))).peekable();
        short.peek()?;
        let leaves = survey.leaves.iter().map(|(node, map)| self.address(*node, map));
        let addresses: Vec<Size> = leaves.chain([store.address(strides)]).collect();
        let axis = short.find(|&axis| {
            let joins = |outer: usize| {
                addresses.iter().all(|x| {
                    x.slope(outer).is_zero() || x.slope(outer) == x.slope(axis) * extent(axis)
                })
            };
            addresses.iter().any(|x| matches!(x.slope(axis).as_constant(), Some(1 | -1)))
                && !axes().any(|outer| outer != axis && joins(outer))
        })?;
        let mut shape = store.shape.clone();
        shape[store.shape.len() - 1 - axis] = Dim::ONE;
        let channel = |k: usize| {
            let mut coordinates: Vec<_> = indices(&shape).collect();
            coordinates[shape.len() - 1 - axis] = k.into();
            Map { shape: shape.clone(), coordinates }
        };
        Some((0..extent(axis)).map(channel).collect())
    }
}
