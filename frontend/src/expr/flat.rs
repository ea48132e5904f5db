//! Statements laid out in an array: each distinct node once, after its operands.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::text::Text;
use super::{Expr, Form};
use crate::diagnostic::{Diagnostic, Result};

/// A bound on what a node or a use of one adds to the text, beside its word.
const TEXT_BYTES: usize = 48;

/// The most text that trees may stand for, so that a span can point anywhere in it.
const MOST_TEXT: usize = 1 << 30;

static EXPIRED: LazyLock<Expr> = LazyLock::new(|| Expr::new(Form::Expired, []));

/// Nodes are in the order in which a walk from the left completes them.
#[derive(Clone, Default)]
pub(crate) struct Flat {
    pub(super) nodes: Vec<Node>,
    /// The operands of all the nodes.
    pub(super) edges: Vec<usize>,
    pub(super) statements: Vec<usize>,
    /// A bound on the length of the text.
    text_bytes: usize,
}

#[derive(Clone)]
pub(super) struct Node {
    pub expr: Expr,
    pub edges: Range<usize>,
    /// How many nodes were complete when the walk came to it.
    pub entered: usize,
}

/// Which nodes a later statement can use again.
#[derive(Clone, Default)]
pub(super) struct Known {
    /// By the address of the tree, which the node keeps alive.
    nodes: FxHashMap<usize, usize>,
    /// The nodes that have read each name since it was last assigned.
    readers: FxHashMap<String, Vec<usize>>,
    /// For each node, those that use it; or nothing once a name that it reads has been assigned.
    users: Vec<Option<SmallVec<[usize; 2]>>>,
    /// The first node after the bounds of each loop that is open.
    loops: Vec<usize>,
}

impl Known {
    fn find(&self, expr: &Expr) -> Option<usize> {
        let node = *self.nodes.get(&Arc::as_ptr(&expr.0).addr())?;
        self.users[node].is_some().then_some(node)
    }

    /// Whether it is a `let` that can no longer be used.
    fn has_expired(&self, expr: &Expr) -> bool {
        expr.0.form == Form::Temporary && self.nodes.contains_key(&Arc::as_ptr(&expr.0).addr())
    }

    fn add(&mut self, expr: &Expr, operands: &[usize]) {
        let (node, form) = (self.users.len(), &expr.0.form);
        self.users.push(Some(SmallVec::new()));
        if form.is_shareable() {
            self.nodes.insert(Arc::as_ptr(&expr.0).addr(), node);
        }
        match form {
            Form::Name(name) => match self.readers.get_mut(name) {
                Some(readers) => readers.push(node),
                None => drop(self.readers.insert(name.clone(), vec![node])),
            },
            // It keeps its value, whatever is assigned later.
            Form::Temporary => {}
            _ => {
                for &operand in operands {
                    self.users[operand].as_mut().expect("an operand is current").push(node);
                }
            }
        }
    }

    fn forget_readers(&mut self, name: &str) {
        let Some(stale) = self.readers.get_mut(name) else { return };
        while let Some(node) = stale.pop() {
            stale.extend(self.users[node].take().into_iter().flatten());
        }
    }
}

impl Flat {
    pub(super) fn push(&mut self, statement: &Expr, known: &mut Known) {
        let mut complete = SmallVec::<[usize; 16]>::new();
        let mut path = SmallVec::<[_; 16]>::new();
        path.push((statement, statement.0.operands.iter(), self.nodes.len()));
        while let Some(&mut (expr, ref mut rest, entered)) = path.last_mut() {
            if let Some(operand) = rest.next() {
                match known.find(operand) {
                    Some(node) => complete.push(node),
                    None if known.has_expired(operand) => {
                        path.push((&EXPIRED, [].iter(), self.nodes.len()))
                    }
                    None => path.push((operand, operand.0.operands.iter(), self.nodes.len())),
                }
                continue;
            }
            path.pop();
            let (start, count) = (self.edges.len(), expr.0.operands.len());
            self.edges.extend(complete.drain(complete.len() - count..));
            known.add(expr, &self.edges[start..]);
            if matches!(expr.0.form, Form::Function { .. }) {
                for node in self.nodes[entered..].iter().filter(|node| node.expr.0.is_open) {
                    known.nodes.remove(&Arc::as_ptr(&node.expr.0).addr());
                }
            }
            complete.push(self.nodes.len());
            self.nodes.push(Node { expr: expr.clone(), edges: start..start + count, entered });
            self.text_bytes += TEXT_BYTES * (1 + count) + expr.0.form.word().map_or(0, str::len);
        }
        self.statements.push(complete[0]);
        if let Some(name) = self.assigned(complete[0]).and_then(|node| self.form(node).word()) {
            known.forget_readers(name);
        }
        match &statement.0.form {
            Form::For(counter, assigned) => {
                assigned.iter().chain([counter]).for_each(|name| known.forget_readers(name));
                known.loops.push(self.nodes.len());
            }
            // What a condition or a body has computed is not there afterwards.
            Form::Do => known.users[known.loops[known.loops.len() - 1]..].fill(None),
            Form::EndFor => known.users[known.loops.pop().expect("one is open")..].fill(None),
            _ => {}
        }
    }

    pub(super) fn form(&self, node: usize) -> &Form {
        &self.nodes[node].expr.0.form
    }

    pub(super) fn operands(&self, node: usize) -> &[usize] {
        &self.edges[self.nodes[node].edges.clone()]
    }

    /// The node that has the name which a statement assigns, if it assigns one.
    pub(super) fn assigned(&self, mut node: usize) -> Option<usize> {
        loop {
            match self.form(node) {
                Form::Assign | Form::Part => node = self.operands(node)[0],
                Form::Place(_) | Form::LetMut(_) => return Some(node),
                _ => return None,
            }
        }
    }

    /// For each node, whether it has several uses.
    pub(super) fn shared(&self) -> Vec<bool> {
        let mut is_used = vec![false; self.nodes.len()];
        let mut is_shared = is_used.clone();
        for &node in &self.edges {
            is_shared[node] = std::mem::replace(&mut is_used[node], true);
        }
        is_shared
    }

    /// Refuses trees too large to write out for an error, as a long name can be repeated very often.
    pub(crate) fn require_writable(&self) -> Result<()> {
        if self.text_bytes <= MOST_TEXT {
            return Ok(());
        }
        let limit = MOST_TEXT >> 30;
        Err(Diagnostic::new(format!("the tree is over the limit of {limit} GiB"))
            .with_help("split it into several kernels, and pass data as arrays"))
    }

    fn forms(&self) -> impl Iterator<Item = (&Form, usize)> {
        self.nodes.iter().map(|node| (&node.expr.0.form, node.edges.len()))
    }
}

impl PartialEq for Flat {
    fn eq(&self, other: &Flat) -> bool {
        self.statements == other.statements
            && self.edges == other.edges
            && self.forms().eq(other.forms())
    }
}

impl Hash for Flat {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.edges.hash(state);
        self.forms().for_each(|form| form.hash(state));
    }
}

impl fmt::Debug for Flat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Text::new(self).source)
    }
}
