//! Groups reductions and stores into as few nests as their dependencies allow.
//!
//! Elementwise nodes belong to no group: each is computed wherever it is needed. One sweep in
//! dependency order finds when each node's value can first be had, and puts every reduction and
//! store into an existing group if one fits.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::{Axes, Plan, Rows, View, axes_of};
use crate::graph::{Dim, Node, NodeId, NodeKind, Role, Shape};

/// Work that costs this much is worth a store and a load to avoid repeating.
pub(super) const WORTH_KEEPING: u32 = 8;

/// A value that is refined by this many reductions in turn, as in an unrolled iteration, is stored.
/// Each reduction would otherwise repeat all the refinements before it.
const MOST_ROUNDS: u32 = 32;

/// The reductions and stores of one nest.
pub(super) struct Group {
    /// The shape that is iterated over, without leading axes of extent 1.
    pub domain: Shape,
    pub reduced: Axes,
    pub passes: Vec<Roots>,
    /// The stores that happen once for each kept index.
    pub stores: Vec<(NodeId, View)>,
    /// Whether a row lies together in memory, so that a second pass finds it in the cache.
    revisits_rows: bool,
}

#[derive(Clone, Default)]
pub(super) struct Roots {
    pub reductions: Vec<NodeId>,
    pub stores: Vec<(NodeId, View)>,
}

pub(super) struct Fusion {
    pub groups: Vec<Group>,
    pub facts: Vec<Facts>,
}

/// What the sweep learns about a node.
#[derive(Clone, Copy, Default)]
pub(super) struct Facts {
    /// The group that produces it, if later ones are to load it rather than compute it.
    pub producer: Option<usize>,
    /// Where they load it from, once that is settled.
    pub home: Option<View>,
    /// The cost of its dearest chain of operations of the same shape.
    pub cost: u32,
    ready: Ready,
    /// The most times that such a chain waits for a later pass or group.
    rounds: u32,
    /// Its operand with the most axes, whose layout suggests the loop order.
    guide: Option<View>,
    reads_updated: bool,
}

/// The earliest place where a value can be had: in `group` after `passes` passes, or in any
/// later group.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Ready {
    group: usize,
    passes: usize,
}

struct Fuser<'p, 'g> {
    plan: &'p mut Plan<'g>,
    groups: Vec<Group>,
    facts: Vec<Facts>,
    /// The last group for each domain and set of reduced axes.
    latest: FxHashMap<(Shape, Axes), usize>,
    /// The last group that reads an array which is updated in place.
    last_reader: usize,
}

pub(super) fn run(plan: &mut Plan<'_>) -> Fusion {
    let graph = plan.graph;
    let facts = Vec::with_capacity(graph.nodes.len());
    let mut fuser =
        Fuser { plan, groups: Vec::new(), facts, latest: FxHashMap::default(), last_reader: 0 };
    let needed = needed_nodes(fuser.plan);
    for (id, node) in graph.iter() {
        let facts = if needed[id.index()] { fuser.visit(id, node) } else { Facts::default() };
        fuser.facts.push(facts);
        if facts.rounds >= MOST_ROUNDS && fuser.plan.options.parallel {
            let group = fuser.store_for_later(id);
            fuser.facts[id.index()].ready = Ready { group: group + 1, passes: 0 };
        }
    }
    fuser.place_results();
    Fusion { groups: fuser.groups, facts: fuser.facts }
}

/// The node that a result stores. A plain output takes a squeeze's operand directly.
fn stored_node(plan: &Plan<'_>, operand: usize) -> Option<NodeId> {
    let operand = &plan.graph.operands[operand];
    let node = &plan.graph[operand.value?];
    let fills_it = trimmed(&node.shape) == trimmed(&operand.shape);
    match node.kind {
        NodeKind::Squeeze if operand.role == Role::Output && fills_it => Some(node.args[0]),
        _ => operand.value,
    }
}

fn needed_nodes(plan: &Plan<'_>) -> Vec<bool> {
    let mut needed = vec![false; plan.graph.nodes.len()];
    for node in (0..plan.graph.operands.len()).filter_map(|operand| stored_node(plan, operand)) {
        needed[node.index()] = true;
    }
    for (id, node) in plan.graph.iter().rev() {
        for arg in &node.args {
            needed[arg.index()] |= needed[id.index()];
        }
    }
    needed
}

fn trimmed(shape: &[Dim]) -> Shape {
    shape.iter().copied().skip_while(|&dim| dim == Dim::ONE).collect()
}

impl Group {
    /// The domain with only the given axes.
    pub fn restricted(&self, axes: Axes) -> Shape {
        let last = self.domain.len().wrapping_sub(1);
        let dims = self.domain.iter().enumerate();
        trimmed(
            &dims
                .map(|(k, &dim)| if axes >> (last - k) & 1 == 1 { dim } else { Dim::ONE })
                .collect::<Shape>(),
        )
    }

    fn pass(&mut self, pass: usize) -> &mut Roots {
        self.passes.resize(self.passes.len().max(pass + 1), Roots::default());
        &mut self.passes[pass]
    }
}

impl Fuser<'_, '_> {
    fn visit(&mut self, id: NodeId, node: &Node) -> Facts {
        let graph = self.plan.graph;
        let axes = axes_of(&node.shape);
        let guides = node.args.iter().rev().filter_map(|arg| self.facts[arg.index()].guide);
        let mut facts =
            Facts { guide: guides.max_by_key(|view| view.axes.count_ones()), ..Facts::default() };
        for &arg in &node.args {
            let arg_axes = axes_of(&graph[arg].shape);
            if arg_axes == axes {
                facts.cost = facts.cost.max(self.facts[arg.index()].cost);
            } else if arg_axes & !axes == 0 && arg_axes & self.fastest(facts.guide, axes) != 0 {
                self.hoist(arg);
            }
            facts.ready = facts.ready.max(self.facts[arg.index()].ready);
            facts.reads_updated |= self.facts[arg.index()].reads_updated;
        }
        for arg in node.args.iter().filter(|&&arg| axes_of(&graph[arg].shape) == axes) {
            let Facts { rounds, ready, .. } = self.facts[arg.index()];
            facts.rounds = facts.rounds.max(rounds + u32::from(ready < facts.ready));
        }
        match node.kind {
            NodeKind::Operand(buffer) => {
                facts.guide = (axes != 0).then_some(View { buffer, axes });
                facts.reads_updated = graph.operands[buffer as usize].role == Role::Update;
            }
            NodeKind::Squeeze if axes != axes_of(&graph[node.args[0]].shape) => {
                let stored = self.plan.add_scratch(node.args[0]);
                let group =
                    self.place_stores(&graph[node.args[0]].shape, &[(node.args[0], stored)], false);
                let (producer, home) = (Some(group), Some(View { axes, ..stored }));
                return Facts {
                    producer,
                    home,
                    ready: Ready { group: group + 1, passes: 0 },
                    ..Facts::default()
                };
            }
            NodeKind::Reduce { axes, .. } if axes & axes_of(&graph[node.args[0]].shape) != 0 => {
                let ready = self.place_reduction(id, &graph[node.args[0]].shape, axes, facts);
                return Facts { producer: Some(ready.group), ready, ..Facts::default() };
            }
            kind => facts.cost += kind.cost(),
        }
        facts
    }

    /// The one of `axes` that is likely to be innermost.
    fn fastest(&self, guide: Option<View>, axes: Axes) -> Axes {
        let guide = guide.filter(|guide| guide.axes == axes);
        let axis = guide.and_then(|guide| self.plan.memory_order(guide).next());
        axis.map_or(axes & axes.wrapping_neg(), |axis| 1 << axis)
    }

    /// Computes a costly value once, in a nest of its own shape, rather than once for every row.
    fn hoist(&mut self, node: NodeId) {
        let facts = self.facts[node.index()];
        if self.plan.options.parallel && facts.cost >= WORTH_KEEPING && facts.producer.is_none() {
            self.store_for_later(node);
        }
    }

    /// Has a group put a value in scratch for later groups to load, and returns that group.
    fn store_for_later(&mut self, node: NodeId) -> usize {
        let home = self.plan.add_scratch(node);
        let group = self.place_stores(&self.plan.graph[node].shape, &[(node, home)], false);
        let facts = &mut self.facts[node.index()];
        let ready = facts.ready.max(Ready { group, passes: 0 });
        *facts =
            Facts { producer: Some(group), home: Some(home), cost: 0, rounds: 0, ready, ..*facts };
        group
    }

    fn place_reduction(
        &mut self,
        node: NodeId,
        domain: &[Dim],
        axes: Axes,
        operand: Facts,
    ) -> Ready {
        let all = axes_of(domain);
        let key = (trimmed(domain), axes & all);
        let joined = self
            .latest
            .get(&key)
            .and_then(|&group| Some((group, self.pass_in(group, operand.ready)?)));
        let (group, pass) = joined.unwrap_or_else(|| {
            // Threads share a nest by rows, so a single row is better off as separate nests.
            let has_rows = (key.1 != all || !self.plan.options.parallel)
                && self.plan.distributed != Some(Rows::Split);
            (
                self.add_group(
                    key.clone(),
                    has_rows && self.fastest(operand.guide, all) & axes != 0,
                ),
                0,
            )
        });
        self.groups[group].pass(pass).reductions.push(node);
        self.note_reads(group, operand.reads_updated);
        Ready { group, passes: pass + 1 }
    }

    /// The first pass of `group` that can use a value.
    fn pass_in(&self, group: usize, ready: Ready) -> Option<usize> {
        let pass = if ready.group == group { ready.passes } else { 0 };
        (ready.group <= group && (pass == 0 || self.groups[group].revisits_rows)).then_some(pass)
    }

    /// Places stores of one shape together. Updates wait until nothing needs the old values.
    fn place_stores(&mut self, shape: &[Dim], stores: &[(NodeId, View)], updates: bool) -> usize {
        let facts = || stores.iter().map(|(node, _)| self.facts[node.index()]);
        let barrier = Ready { group: if updates { self.last_reader } else { 0 }, passes: 0 };
        let ready = facts().map(|facts| facts.ready).fold(barrier, Ready::max);
        let reads_updated = facts().any(|facts| facts.reads_updated);
        let domain = trimmed(shape);
        let first = self.groups.get(ready.group).filter(|group| group.reduced != 0);
        let shares_pass =
            first.filter(|group| group.domain == domain && group.revisits_rows).map(|group| {
                if updates { ready.passes.max(group.passes.len() - 1) } else { ready.passes }
            });
        let follows_passes = first
            .is_some_and(|group| ready.passes > 0 && group.restricted(!group.reduced) == domain);
        let group = if let Some(pass) = shares_pass {
            self.groups[ready.group].pass(pass).stores.extend(stores);
            ready.group
        } else {
            let key = (domain, 0);
            let group = match self.latest.get(&key) {
                _ if follows_passes => ready.group,
                Some(&group) if group >= ready.group => group,
                _ => self.add_group(key, false),
            };
            self.groups[group].stores.extend(stores);
            group
        };
        self.note_reads(group, reads_updated);
        group
    }

    fn place_results(&mut self) {
        let graph = self.plan.graph;
        let mut updates = Vec::new();
        for (k, operand) in graph.operands.iter().enumerate() {
            let Some(node) = stored_node(self.plan, k) else { continue };
            let shape =
                if Some(node) == operand.value { &operand.shape } else { &graph[node].shape };
            let store = (node, View { buffer: k as u32, axes: axes_of(shape) });
            if operand.role == Role::Update {
                updates.push((trimmed(shape), store));
            } else {
                self.place_stores(shape, &[store], false);
            }
        }
        // A store reads only arrays that broadcast to its shape, so larger shapes go first.
        updates.sort_by_key(|(shape, store)| (Reverse(store.1.axes.count_ones()), shape.clone()));
        for same_shape in updates.chunk_by(|a, b| a.0 == b.0) {
            let stores: Vec<_> = same_shape.iter().map(|&(_, store)| store).collect();
            self.place_stores(&same_shape[0].0, &stores, true);
        }
    }

    fn add_group(&mut self, key: (Shape, Axes), revisits_rows: bool) -> usize {
        let (domain, reduced) = key.clone();
        self.groups.push(Group {
            domain,
            reduced,
            passes: Vec::new(),
            stores: Vec::new(),
            revisits_rows,
        });
        self.latest.insert(key, self.groups.len() - 1);
        self.groups.len() - 1
    }

    fn note_reads(&mut self, group: usize, reads_updated: bool) {
        if reads_updated {
            self.last_reader = self.last_reader.max(group);
        }
    }
}

impl NodeKind {
    /// Roughly how many vector instructions an element takes.
    pub(crate) fn cost(self) -> u32 {
        match self {
            NodeKind::Apply(op) => op.info().cost,
            NodeKind::Random { .. } => 32,
            _ => 0,
        }
    }
}
