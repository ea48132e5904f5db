//! Weak integers that loops carry: one that may outgrow 64 bits is refused, rather than wrapped.
//!
//! A state that only takes steps is let through, as a counter would need centuries to wrap. One
//! that may multiply is followed round by round, as a range.

use lanefuse_ir::Op;
use lanefuse_ir::graph::{NodeId, NodeKind, Rounds};
use lanefuse_ir::size::Requirement;
use rustc_hash::{FxHashMap, FxHashSet};

use super::range::Range;
use super::{Checker, Value};
use crate::diagnostic::{Result, Span};

/// How many ranges are worked out to see that one state fits.
const MOST_STEPS: usize = 1 << 16;

/// A state that is a weak integer at both ends of the body.
pub(super) struct WeakState {
    next: NodeId,
    name: String,
    at: Span,
    /// The places of its loop's nodes. The start tells the loops apart.
    body: std::ops::Range<usize>,
    /// A scan has none.
    counter: Option<NodeId>,
    is_outermost: bool,
}

pub(super) type WeakStates = FxHashMap<NodeId, WeakState>;

/// A value as multiples of the states that feed one another, leaving out what does not grow.
#[derive(Clone, Default)]
struct Gain {
    /// These keep their signs, so that `low + (high - low) // 2` comes to a mean.
    factors: FxHashMap<NodeId, f64>,
    /// At most this multiple of the greatest state is added.
    rest: f64,
    /// Whether it grows with any state, even one that it does not feed.
    is_carried: bool,
}

impl Gain {
    fn total(&self) -> f64 {
        self.factors.values().map(|factor| factor.abs()).sum::<f64>() + self.rest
    }

    fn at_most(rest: f64) -> Gain {
        Gain { rest, is_carried: true, ..Gain::default() }
    }

    fn any_of(gains: &[Gain]) -> Gain {
        let rest = gains.iter().map(Gain::total).fold(0.0, f64::max);
        Gain { rest, is_carried: gains.iter().any(|it| it.is_carried), ..Gain::default() }
    }

    fn plus(mut self, other: &Gain, scale: f64) -> Gain {
        for (&state, factor) in &other.factors {
            *self.factors.entry(state).or_default() += factor * scale;
        }
        self.rest += if scale == 0.0 { 0.0 } else { other.rest * scale.abs() };
        self.is_carried |= other.is_carried;
        self
    }

    fn times(&self, Range(least, greatest): Range) -> Gain {
        match least == greatest {
            true => Gain::default().plus(self, least as f64),
            false => Gain::at_most(self.total() * greatest.max(-least) as f64),
        }
    }
}

/// The ranges of some nodes, in the round that has been reached.
struct Trial<'a> {
    states: &'a WeakStates,
    ranges: FxHashMap<NodeId, Range>,
    steps: usize,
}

impl Checker<'_> {
    pub(super) fn weak_state(&self, state: Value, next: Value, name: &str) -> WeakState {
        let open = &self.loops.open[usize::from(self.level())];
        let body = open.first_node..self.nodes.len();
        let counter = (body.clone().map(|place| NodeId(place as u32)))
            .take_while(|&id| id < state.node && matches!(open.rounds, Rounds::Count(_)))
            .find(|id| self.loops.counters.contains_key(id));
        let (name, is_outermost) = (name.to_owned(), self.level() == 0);
        WeakState { next: next.node, name, at: next.span, body, counter, is_outermost }
    }

    /// Refuses the first of a settled nest's `states` that may overflow.
    pub(super) fn refuse_growth(&mut self, states: &WeakStates) -> Result<()> {
        let mut order: Vec<_> = states.keys().copied().collect();
        order.sort_unstable();
        for id in order {
            let cone = self.cone(id, states);
            let mut trial = Trial { states, ranges: FxHashMap::default(), steps: 0 };
            if self.may_multiply(id, &cone, states) && self.follow(&cone, &mut trial).is_none() {
                let WeakState { name, at, .. } = &states[&id];
                let error = format!("{name} is a weak integer that may outgrow 64 bits");
                return Err(at.error(error).with_help(
                    "start it as a float, as in `1.0`, or as in `i64(1)` to wrap on purpose",
                ));
            }
        }
        Ok(())
    }

    /// The nodes that an integer's size comes from.
    fn feeders(&self, id: NodeId, states: &WeakStates) -> Vec<NodeId> {
        let node = self.node(id);
        let is_float = |arg: &NodeId| self.node(*arg).ty.is_float();
        match node.kind {
            NodeKind::State { .. } => {
                states.get(&id).map_or(Vec::new(), |state| vec![node.args[0], state.next])
            }
            NodeKind::Loop { result, .. } => vec![node.states()[usize::from(result)][0]],
            _ if !node.ty.is_integer() || node.args.iter().any(is_float) => Vec::new(),
            NodeKind::Apply(_) => node.args.to_vec(),
            _ => node.args[self.passed_on(id)].to_vec(),
        }
    }

    /// A state and all that feeds it, in order.
    fn cone(&self, state: NodeId, states: &WeakStates) -> Vec<NodeId> {
        let (mut seen, mut pending) = (FxHashSet::default(), vec![state]);
        while let Some(id) = pending.pop() {
            if seen.insert(id) {
                pending.extend(self.feeders(id, states));
            }
        }
        let mut cone = Vec::from_iter(seen);
        cone.sort_unstable();
        cone
    }

    /// Whether a state can grow by more than a step in each round.
    fn may_multiply(&mut self, state: NodeId, cone: &[NodeId], states: &WeakStates) -> bool {
        let mut users = FxHashMap::<NodeId, Vec<NodeId>>::default();
        for &id in cone {
            self.feeders(id, states).iter().for_each(|&it| users.entry(it).or_default().push(id));
        }
        let (mut fed, mut pending) = (FxHashSet::default(), vec![state]);
        while let Some(id) = pending.pop() {
            pending.extend(users.remove(&id).into_iter().flatten().filter(|&it| fed.insert(it)));
        }
        let initial = self.node(state).args[0];
        let is_negative = self.range(initial).1 < 0;
        let mut gains = FxHashMap::<NodeId, Gain>::default();
        for &id in cone {
            let gain = if states.contains_key(&id) {
                let factors = fed.contains(&id).then_some((id, 1.0)).into_iter().collect();
                Gain { factors, ..Gain::at_most(0.0) }
            } else {
                let args: Vec<_> =
                    self.feeders(id, states).iter().map(|arg| gains[arg].clone()).collect();
                match self.node(id).kind {
                    _ if !args.iter().any(|arg| arg.is_carried) => Gain::default(),
                    NodeKind::Apply(op) => self.gain(id, op, &args, is_negative),
                    _ => Gain::any_of(&args),
                }
            };
            gains.insert(id, gain);
        }
        // Thirds do not add up to 1 exactly.
        [initial, states[&state].next].iter().any(|id| gains[id].total() > 1.0 + 1e-9)
    }

    /// The gain of an operation, in a state that `is_negative` at first or not.
    fn gain(&mut self, id: NodeId, op: Op, args: &[Gain], is_negative: bool) -> Gain {
        use Op::*;
        let ranges: Vec<_> = self.node(id).args.clone().iter().map(|&it| self.range(it)).collect();
        let is_mask = |k: usize| !args[k].is_carried && ranges[k].1 >= 0;
        let product = || match (args[0].is_carried, args[1].is_carried) {
            (false, false) => Gain::default(),
            (true, false) => args[0].times(ranges[1]),
            (false, true) => args[1].times(ranges[0]),
            (true, true) => Gain::at_most(f64::INFINITY),
        };
        let constant = ranges.get(1).filter(|it| it.0 == it.1 && it.0 > 0).map(|it| it.0 as f64);
        match (op, constant) {
            (Add, _) => args[0].clone().plus(&args[1], 1.0),
            (Sub, _) => args[0].clone().plus(&args[1], -1.0),
            (Neg | Not, _) => args[0].times(Range(-1, -1)),
            (Mul, _) => product(),
            (Fma, _) => product().plus(&args[2], 1.0),
            (FloorDiv | Div, Some(n)) => Gain::default().plus(&args[0], 1.0 / n),
            (Sar | Shr, Some(n)) => Gain::default().plus(&args[0], (-n).exp2()),
            (FloorDiv | Div | Sar | Shr, _) => Gain::any_of(&args[..1]),
            (Mod | Rem, _) => Gain::any_of(&args[1..]),
            (And, _) if is_mask(0) || is_mask(1) => Gain::default(),
            (Min, _) if !is_negative && args.iter().any(|it| !it.is_carried) => Gain::default(),
            (Clamp, _) => Gain::any_of(&args[1..]),
            (Sign | Popcount | LeadingZeros, _) => Gain::default(),
            (Shl, Some(n)) => Gain::default().plus(&args[0], n.min(64.0).exp2()),
            (Pow, _) if ranges[0].0 >= -1 && ranges[0].1 <= 1 => Gain::default(),
            (Pow | Shl | Square, _) => Gain::at_most(f64::INFINITY),
            _ => Gain::any_of(args),
        }
    }

    /// Works out the ranges of some nodes in turn. Gives nothing if one may overflow.
    fn follow(&mut self, mut nodes: &[NodeId], trial: &mut Trial<'_>) -> Option<()> {
        let states = trial.states;
        while let [id, rest @ ..] = nodes {
            trial.steps += 1;
            if trial.steps > MOST_STEPS {
                return None;
            }
            if let Some(state) = states.get(id) {
                let own = nodes.iter().filter_map(|id| states.get(id));
                let own = own.filter(|it| it.body.start == state.body.start);
                let end = own.map(|it| it.body.end).max()?;
                let (body, rest) = nodes.split_at(nodes.partition_point(|id| id.index() < end));
                self.follow_loop(state, body, trial)?;
                nodes = rest;
                continue;
            }
            let args: Vec<_> =
                self.feeders(*id, states).iter().map(|it| trial.ranges[it]).collect();
            let ty = self.node(*id).ty;
            let range = match self.node(*id).kind {
                _ if args.is_empty() => self.range(*id),
                NodeKind::Apply(op) => Range::exact(op, &args, ty),
                _ => args.into_iter().reduce(Range::or)?,
            };
            if ty.is_integer() && !range.fits(ty) {
                return None;
            }
            trial.ranges.insert(*id, range);
            nodes = rest;
        }
        Some(())
    }

    /// Follows the loop of `state` to its end. If its count depends on the call, it is followed
    /// for as long as it fits, and every call must stop by then.
    fn follow_loop(
        &mut self,
        state: &WeakState,
        nodes: &[NodeId],
        trial: &mut Trial<'_>,
    ) -> Option<()> {
        let states = trial.states;
        let is_own =
            |id: &NodeId| states.get(id).is_some_and(|it| it.body.start == state.body.start);
        let (own, body): (Vec<_>, Vec<_>) = nodes.iter().copied().partition(is_own);
        let first_values = body.partition_point(|id| Some(id) < own.last());
        self.follow(&body[..first_values], trial)?;
        for &id in &own {
            trial.ranges.insert(id, trial.ranges[&self.node(id).args[0]]);
        }
        let counter = state.counter.map(|id| &self.loops.counters[&id]);
        let count = counter.map(|it| &it.last - &it.first + 1);
        let first = counter.and_then(|it| it.first.as_constant());
        let stepped = state.counter.filter(|id| trial.ranges.contains_key(id)).zip(first);
        let fixed = count.as_ref().and_then(|count| count.as_constant());
        for round in (0..).take_while(|&round| fixed.is_none_or(|fixed| round < fixed)) {
            trial.ranges.extend(stepped.map(|(id, k)| (id, Range(k + round, k + round))));
            trial.steps += 1;
            if trial.steps > MOST_STEPS || self.follow(&body[first_values..], trial).is_none() {
                let count = count.filter(|_| state.is_outermost)?;
                let fits = self.known(&count)? <= round;
                return (fits && self.require(Requirement::AtLeast(round.into(), count)))
                    .then_some(());
            }
            // Ranges only widen, as `while` may stop the loop in any round.
            let widened = |id: &NodeId| (*id, trial.ranges[id].or(trial.ranges[&states[id].next]));
            let next: Vec<_> = own.iter().map(widened).collect();
            if stepped.is_none() && next.iter().all(|(id, range)| trial.ranges[id] == *range) {
                break;
            }
            trial.ranges.extend(next);
        }
        Some(())
    }
}
