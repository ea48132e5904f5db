//! Trees as source text, with the place of each node in it.

use std::cmp::Reverse;
use std::fmt::{Display, Write};
use std::sync::Arc;

use lanefuse_ir::graph::{Node, NodeKind};
use rustc_hash::{FxHashMap, FxHashSet};

use super::flat::Flat;
use super::{Form, Script};
use crate::bind::Argument;
use crate::builtin::{Builtin, Keyword};
use crate::check::check;
use crate::definition::Definition;
use crate::diagnostic::Span;
use crate::limits;
use crate::syntax::{Infix, Prefix};

/// The depth at which a part of a tree is written as a `let`, to stay within the nesting limit.
const DEEPEST: usize = limits::NESTING / 4;

pub(crate) struct Text {
    pub(super) source: Arc<String>,
    /// The number in the name of each node that is written as a `let`.
    pub(super) names: Vec<Option<usize>>,
    /// For each node, the token that stands for it, and all of it.
    pub(super) nodes: Vec<[Span; 2]>,
    /// Where each use of a node is, be that by name or in full.
    pub(super) edges: Vec<Span>,
}

impl Text {
    pub fn new(flat: &Flat) -> Text {
        let (text, written) = Writer::run(flat, &FxHashMap::default());
        // A `let` comes before its statement, and so may take a generator out of its turn.
        let mut meant = written.clone();
        meant.sort_unstable_by_key(|&node| (flat.nodes[node].entered, Reverse(node)));
        if meant == written {
            return text;
        }
        let pinned: FxHashSet<_> = (0..flat.nodes.len()).filter_map(|it| pin(flat, it)).collect();
        let free = (0..).filter(|stream| !pinned.contains(stream));
        Writer::run(flat, &meant.into_iter().zip(free).collect()).0
    }
}

fn is_stream(form: &Form) -> bool {
    matches!(form, Form::Keyword(name) if name == Keyword::Stream.name())
}

/// The number that a `stream=` node gives. It may be any constant expression.
fn pin(flat: &Flat, node: usize) -> Option<i128> {
    let stream = is_stream(flat.form(node)).then(|| &flat.nodes[node].expr.0.operands[0])?;
    let definition = Definition::lower(&Script::of(stream).flat, None).ok()?;
    let arguments = vec![Argument::Absent; definition.operands().len()];
    match check(&definition, Some(&arguments), None).ok()?.graph().nodes[..] {
        [Node { kind: NodeKind::Constant(value), ty, .. }] if ty.is_integer() => {
            Some(value.to_integer())
        }
        _ => None,
    }
}

/// Numbers the nodes that are shared or very deep, so that no `_0` hides a name of the caller's.
fn names(flat: &Flat) -> Vec<Option<usize>> {
    let words = (0..flat.nodes.len()).filter_map(|node| flat.form(node).word());
    let taken: FxHashSet<usize> =
        words.filter_map(|it| it.strip_prefix('_')?.parse().ok()).collect();
    let mut free = (0..).filter(|number| !taken.contains(number));
    let mut depths: Vec<usize> = Vec::with_capacity(flat.nodes.len());
    let name = |(node, is_shared): (usize, bool)| {
        let depth = flat.operands(node).iter().map(|&it| depths[it]).max().unwrap_or(0) + 1;
        let form = flat.form(node);
        let is_named =
            form.is_shareable() && (is_shared || depth >= DEEPEST || *form == Form::Temporary);
        depths.push(if is_named { 0 } else { depth });
        is_named.then(|| free.next()).flatten()
    };
    flat.shared().into_iter().enumerate().map(name).collect()
}

impl Form {
    fn precedence(&self) -> u8 {
        match self {
            Form::Infix(operator) => operator.precedence(),
            Form::Prefix(_) => Prefix::PRECEDENCE,
            Form::Number(number) if number.value.to_f64().is_sign_negative() => Prefix::PRECEDENCE,
            // In `2.T` the point would be the number's.
            Form::Number(_) => u8::MAX - 1,
            // Alone in an index it would be a new axis.
            Form::Name(name) if matches!(name.as_str(), "None" | "newaxis") => 0,
            _ => u8::MAX,
        }
    }

    /// The least precedence that the operand at `place` may have without brackets.
    fn precedence_needed(&self, place: usize) -> u8 {
        match self {
            Form::Infix(Infix::Power) => self.precedence() + u8::from(place == 0),
            Form::Infix(_) => self.precedence() + u8::from(place == 1),
            Form::Prefix(_) => self.precedence(),
            Form::Index | Form::Transpose | Form::Shape if place == 0 => u8::MAX,
            Form::Index | Form::Part | Form::Slice(_) => 1,
            _ => 0,
        }
    }
}

struct Writer<'a> {
    flat: &'a Flat,
    /// The generators whose streams must be spelled out.
    streams: &'a FxHashMap<usize, i128>,
    /// The generators that pin no stream, in the order written.
    generators: Vec<usize>,
    source: String,
    names: Vec<Option<usize>>,
    nodes: Vec<[Span; 2]>,
    edges: Vec<Span>,
}

impl Writer<'_> {
    fn run(flat: &Flat, streams: &FxHashMap<usize, i128>) -> (Text, Vec<usize>) {
        let mut writer = Writer {
            flat,
            streams,
            generators: Vec::new(),
            source: String::new(),
            names: names(flat),
            nodes: vec![Default::default(); flat.nodes.len()],
            edges: vec![Span::default(); flat.edges.len()],
        };
        let mut statements = flat.statements.iter().peekable();
        for node in 0..flat.nodes.len() {
            if statements.next_if_eq(&&node).is_some() || writer.names[node].is_some() {
                writer.statement(node);
            }
        }
        let Writer { source, names, nodes, edges, generators, .. } = writer;
        (Text { source: Arc::new(source), names, nodes, edges }, generators)
    }

    fn put(&mut self, text: impl Display) -> Span {
        let start = self.source.len() as u32;
        write!(self.source, "{text}").expect("a string takes any text");
        Span { start, end: self.source.len() as u32 }
    }

    fn statement(&mut self, root: usize) {
        let flat = self.flat;
        self.put(if self.source.is_empty() { "" } else { "\n" });
        if let Some(name) = self.names[root] {
            self.put(format_args!("let _{name} = "));
        }
        // Each open node, with its next operand, its start, its use, and whether that is bracketed.
        let mut path = vec![(root, 0, self.put(""), None)];
        while let Some((node, place, start, edge)) = path.pop() {
            self.before(node, place);
            let Some(&operand) = flat.operands(node).get(place) else {
                let is_bracketed = edge.is_some_and(|(_, is_bracketed)| is_bracketed);
                self.nodes[node][1] = start.to(self.put(if is_bracketed { ")" } else { "" }));
                edge.iter()
                    .for_each(|&(edge, _): &(usize, _)| self.edges[edge] = self.nodes[node][1]);
                continue;
            };
            path.push((node, place + 1, start, edge));
            let edge = flat.nodes[node].edges.start + place;
            if let Some(name) = self.names[operand] {
                self.edges[edge] = self.put(format_args!("_{name}"));
            } else {
                let is_bracketed =
                    flat.form(operand).precedence() < flat.form(node).precedence_needed(place);
                let start = self.put(if is_bracketed { "(" } else { "" });
                path.push((operand, 0, start, Some((edge, is_bracketed))));
            }
        }
        self.put(if *flat.form(root) == Form::Result { "" } else { ";" });
    }

    /// Writes the token that stands for a node.
    fn token(&mut self, node: usize, before: &str, token: impl Display, after: &str) {
        self.source.push_str(before);
        self.nodes[node][0] = self.put(token);
        self.source.push_str(after);
    }

    /// Writes what comes before the operand at `place`, or after the last.
    fn before(&mut self, node: usize, place: usize) {
        let (flat, form) = (self.flat, self.flat.form(node));
        let is_end = place == flat.operands(node).len();
        match (form, place) {
            (Form::Name(name) | Form::Place(name), _) => self.token(node, "", name, ""),
            (Form::Number(number), _) => self.token(node, "", number, ""),
            (Form::Type(ty), _) => self.token(node, "", ty, ""),
            (Form::Text(text), _) => self.token(node, "\"", text, "\""),
            (Form::NewAxis, _) => self.token(node, "", "None", ""),
            (Form::Ellipsis, _) => self.token(node, "", "...", ""),
            (Form::Prefix(operator), 0) => self.token(node, "", operator.symbol(), ""),
            (Form::Infix(operator), 1) => self.token(node, " ", operator.symbol(), " "),
            (Form::Keyword(name), 0) => self.token(node, "", name, "="),
            (Form::Transpose, 1) => self.token(node, ".", "T", ""),
            (Form::Shape, 1) => self.token(node, ".", "shape", ""),
            (Form::LetMut(name), 0) => self.token(node, "let mut ", name, " = "),
            (Form::Assign, 1) => self.token(node, " ", "=", " "),
            (Form::Call(name), 0) => {
                self.token(node, "", name, "(");
                let is_pinned = flat.operands(node).iter().any(|&it| is_stream(flat.form(it)));
                if matches!(Builtin::named(name), Some(Builtin::Random(_))) && !is_pinned {
                    self.generators.push(node);
                }
            }
            (Form::List, 0) | (Form::Index | Form::Part, 1) => self.token(node, "", "[", ""),
            (Form::Call(_) | Form::List | Form::Index | Form::Part, 1..) if !is_end => {
                self.source.push_str(", ")
            }
            (&Form::Slice(given), _) => {
                // How many colons come before each part that is given, and before the end.
                let parts = (0..3).filter(|part| given >> part & 1 == 1);
                let mut colons = [0].into_iter().chain(parts).chain([1]).skip(place);
                let (so_far, wanted) = (colons.next().unwrap_or(0), colons.next().unwrap_or(0));
                self.source.extend((so_far..wanted).map(|_| ':'));
            }
            _ => {}
        }
        match form {
            Form::Call(_) if is_end => {
                if let Some(stream) = self.streams.get(&node) {
                    self.put(format_args!(", stream={stream}"));
                }
                self.put(")");
            }
            Form::List if is_end => self.source.push(']'),
            Form::Index | Form::Part if is_end => self.nodes[node][0].end = self.put("]").end,
            _ => {}
        }
    }
}
