//! A tree as source text.

use std::fmt::{self, Write};

use rustc_hash::FxHashMap;

use super::{Expr, Form, Tree};
use crate::diagnostic::{Diagnostic, Result};
use crate::lexer::is_name;
use crate::limits;
use crate::number::Number;
use crate::parser::source_too_long;
use crate::syntax::{Infix, Prefix};

/// The depth at which a part of a tree is written as a `let`, to stay within the nesting limit.
const DEEPEST: usize = limits::NESTING / 4;

impl Expr {
    /// The text to parse. A name that would be read as anything else is refused.
    pub(crate) fn to_source(&self) -> Result<String> {
        for (tree, _) in self.0.parts() {
            let faulty = match &tree.form {
                Form::Input(name) if Number::CONSTANTS.contains(&name.as_str()) => {
                    let error =
                        Diagnostic::new(format!("the input `{name}` has a constant's name"));
                    return Err(error.with_help("rename it"));
                }
                Form::Input(name) => Some(name).filter(|name| !is_name(name)),
                Form::Call(name, keywords) => (keywords.iter().map(|(keyword, _)| keyword))
                    .chain([name])
                    .find(|name| !is_name(name)),
                _ => None,
            };
            if let Some(name) = faulty {
                let error = Diagnostic::new(format!("`{}` is not a name", name.escape_debug()));
                return Err(error.with_help("use letters, digits and `_`, and start with no digit"));
            }
        }
        let mut source = BoundedSource(String::new());
        write!(source, "{self}").map_err(|_| source_too_long())?;
        Ok(source.0)
    }
}

/// Stops at the limit on source text, as a small tree can repeat a long name very often.
struct BoundedSource(String);

impl Write for BoundedSource {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > limits::SOURCE_BYTES { Err(fmt::Error) } else { Ok(()) }
    }
}

impl Tree {
    fn id(&self) -> *const Tree {
        self
    }

    /// Each distinct subtree after its operands, with how often it is used.
    fn parts(&self) -> Vec<(&Tree, usize)> {
        let mut uses = FxHashMap::from_iter([(self.id(), 1)]);
        let (mut order, mut path) = (Vec::new(), vec![(self, self.operands.iter())]);
        while let Some((tree, operands)) = path.last_mut() {
            let Some(Expr(operand)) = operands.next() else {
                order.push(*tree);
                path.pop();
                continue;
            };
            if *uses.entry(operand.id()).and_modify(|count| *count += 1).or_insert(1) == 1 {
                path.push((operand, operand.operands.iter()));
            }
        }
        order.into_iter().map(|tree| (tree, uses[&tree.id()])).collect()
    }

    fn precedence(&self) -> u8 {
        match self.form {
            Form::Infix(operator) => operator.precedence(),
            Form::Prefix(_) => Prefix::PRECEDENCE,
            Form::Number(number) if number.value.to_f64().is_sign_negative() => Prefix::PRECEDENCE,
            _ => u8::MAX,
        }
    }

    /// The least precedence that the operand at `place` may have without brackets.
    fn precedence_needed(&self, place: usize) -> u8 {
        match self.form {
            Form::Infix(Infix::Power) => self.precedence() + u8::from(place == 0),
            Form::Infix(_) => self.precedence() + u8::from(place == 1),
            Form::Prefix(_) => self.precedence(),
            _ => 0,
        }
    }

    /// Writes what comes before the operand at `place`, or after the last.
    fn write_before(&self, place: usize, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.form, place) {
            (Form::Input(name), _) => f.write_str(name),
            (Form::Number(number), _) => write!(f, "{number}"),
            (Form::Type(ty), _) => write!(f, "{ty}"),
            (Form::Prefix(symbol), 0) => f.write_str(symbol),
            (Form::Infix(operator), 1) => write!(f, " {} ", operator.symbol()),
            (Form::Prefix(_) | Form::Infix(_), _) => Ok(()),
            (Form::Call(name, keywords), _) => {
                let mut comma = if place == 0 { write!(f, "{name}(").map(|()| "")? } else { ", " };
                let mut start = self.operands.len() - keywords.iter().map(|k| k.1).sum::<usize>();
                for (keyword, count) in keywords {
                    if place == start {
                        write!(f, "{comma}{keyword}={}", if *count == 1 { "" } else { "[" })?;
                        comma = "";
                    }
                    start += count;
                    if place == start && *count != 1 {
                        f.write_char(']')?;
                        comma = ", ";
                    }
                }
                f.write_str(if place == self.operands.len() { ")" } else { comma })
            }
        }
    }

    /// Writes the tree, with the subtrees that are in `named` by name.
    fn write(
        &self,
        named: &FxHashMap<*const Tree, String>,
        f: &mut fmt::Formatter<'_>,
    ) -> fmt::Result {
        let mut path = vec![(self, 0, false)];
        while let Some((tree, place, is_bracketed)) = path.pop() {
            tree.write_before(place, f)?;
            let Some(Expr(operand)) = tree.operands.get(place) else {
                f.write_str(if is_bracketed { ")" } else { "" })?;
                continue;
            };
            path.push((tree, place + 1, is_bracketed));
            if let Some(name) = named.get(&operand.id()) {
                f.write_str(name)?;
            } else {
                let needs_brackets = operand.precedence() < tree.precedence_needed(place);
                f.write_str(if needs_brackets { "(" } else { "" })?;
                path.push((operand, 0, needs_brackets));
            }
        }
        Ok(())
    }
}

/// Source text. Shared and very deep parts come first, each as a `let`.
impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.0.parts();
        // A temporary starts with more underscores than any input does.
        let underscores = |(tree, _): &(&Tree, usize)| match &tree.form {
            Form::Input(name) => name.len() - name.trim_start_matches('_').len(),
            _ => 0,
        };
        let prefix = "_".repeat(parts.iter().map(underscores).max().unwrap_or(0) + 1);
        let (mut named, mut depths) = (FxHashMap::default(), FxHashMap::default());
        for &(tree, uses) in &parts[..parts.len() - 1] {
            let below =
                tree.operands.iter().filter_map(|operand| depths.get(&operand.0.id())).max();
            let depth: usize = below.map_or(1, |below| below + 1);
            let is_atom = matches!(tree.form, Form::Input(_) | Form::Number(_) | Form::Type(_));
            if !is_atom && (uses > 1 || depth == DEEPEST) {
                let name = format!("{prefix}{}", named.len());
                write!(f, "let {name} = ")?;
                tree.write(&named, f)?;
                f.write_str(";\n")?;
                named.insert(tree.id(), name);
            } else {
                depths.insert(tree.id(), depth);
            }
        }
        self.0.write(&named, f)
    }
}
