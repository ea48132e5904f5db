//! Statements made of trees.

use std::fmt;
use std::hash::{Hash, Hasher};

use super::flat::{Flat, Known};
use super::text::Text;
use super::{Expr, Form};

/// The statements of a kernel, which mean what they do in source text. Faults are reported when a
/// kernel is made from it.
///
/// A tree that several statements use is computed once, unless a name that it reads is assigned in
/// between. Scripts that are equal give the same kernel, so a script can be the key of a cache.
///
/// ```
/// use lanefuse_frontend::{Expr, Script, ix};
///
/// let (u, mut script) = (Expr::input("u"), Script::new());
/// script.update(u.at(ix![1..]), |old| old + u.at(ix![..-1]));
/// script.assign("top", Expr::call("max", [u]));
/// assert_eq!(script.to_string(), "u[1:] = u[1:] + u[:-1];\ntop = max(u);");
/// ```
#[derive(Clone, Default)]
pub struct Script {
    pub(crate) flat: Flat,
    known: Known,
}

/// What a statement assigns: a name, an [`Expr::input`], or a part of one from [`Expr::at`].
#[derive(Clone, Debug)]
pub struct Place(Expr);

impl From<&str> for Place {
    fn from(name: &str) -> Place {
        Place(Expr::input(name))
    }
}

impl From<Expr> for Place {
    fn from(expr: Expr) -> Place {
        Place(expr)
    }
}

impl From<&Expr> for Place {
    fn from(expr: &Expr) -> Place {
        Place(expr.clone())
    }
}

impl Place {
    /// The same tree, in forms that are not reads.
    fn target(&self) -> Expr {
        let (mut whole, mut indices) = (&self.0, Vec::new());
        while whole.0.form == Form::Index {
            indices.push(&whole.0.operands[1..]);
            whole = &whole.0.operands[0];
        }
        let Form::Name(name) = &whole.0.form else { return self.0.clone() };
        indices.into_iter().rfold(Expr::new(Form::Place(name.clone()), []), |place, items| {
            Expr::new(Form::Part, [place].into_iter().chain(items.iter().cloned()))
        })
    }
}

impl Script {
    /// A script with no statements.
    pub fn new() -> Script {
        Script::default()
    }

    /// The bare expression `expr`.
    pub(crate) fn of(expr: &Expr) -> Script {
        let mut script = Script::new();
        script.push(&Expr::new(Form::Result, [expr.clone()]));
        script
    }

    /// `let _ = value;`. The tree that it gives keeps this value, whatever is assigned later.
    pub fn define(&mut self, value: impl Into<Expr>) -> Expr {
        let temporary = Expr::new(Form::Temporary, [value.into()]);
        self.push(&temporary);
        temporary
    }

    /// `let mut name = value;`. It gives the variable, to read and to assign.
    pub fn define_mut(&mut self, name: &str, value: impl Into<Expr>) -> Expr {
        self.push(&Expr::new(Form::LetMut(name.to_owned()), [value.into()]));
        Expr::input(name)
    }

    /// `place = value;`. A new name becomes an output, and an input is updated in place.
    pub fn assign(&mut self, place: impl Into<Place>, value: impl Into<Expr>) {
        self.push(&Expr::new(Form::Assign, [place.into().target(), value.into()]));
    }

    /// A compound assignment: `update(place, |old| old + value)` is `place += value;`.
    pub fn update(&mut self, place: impl Into<Place>, change: impl FnOnce(Expr) -> Expr) {
        let place = place.into();
        self.assign(place.clone(), change(place.0));
    }

    fn push(&mut self, statement: &Expr) {
        self.flat.push(statement, &mut self.known);
    }

    /// Takes back the last statement.
    pub(super) fn undo(&mut self) {
        let Flat { nodes, mut statements, .. } = std::mem::take(self).flat;
        statements.pop();
        statements.into_iter().for_each(|node| self.push(&nodes[node].expr));
    }
}

impl PartialEq for Script {
    fn eq(&self, other: &Script) -> bool {
        self.flat == other.flat
    }
}

impl Eq for Script {}

impl Hash for Script {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.flat.hash(state);
    }
}

/// Source text that means the same.
impl fmt::Display for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Text::new(&self.flat).source)
    }
}

impl fmt::Debug for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
