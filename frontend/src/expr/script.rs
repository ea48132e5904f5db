//! Statements made of trees.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;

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
    /// The statements of the loops that are being written. They are laid out when the outermost
    /// ends, since what it assigns decides which earlier trees it can share.
    pending: Vec<Expr>,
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

/// The name that an assignment assigns, wholly or in part.
fn assigned_name(mut statement: &Expr) -> Option<&str> {
    while matches!(statement.0.form, Form::Assign | Form::Part) {
        statement = &statement.0.operands[0];
    }
    statement.0.form.word().filter(|_| matches!(statement.0.form, Form::Place(_)))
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

    /// `for counter in range { ... }`. `body` is called once, with the counter, to add the loop's
    /// statements. What it defines lasts until the loop ends.
    ///
    /// ```
    /// use lanefuse_frontend::{Expr, Script};
    ///
    /// let (x, mut script) = (Expr::input("x"), Script::new());
    /// script.repeat("k", 1..4, |body, k| body.update(&x, |old| old * k));
    /// assert_eq!(script.to_string(), "for k in 1..4 {\n    x = x * k;\n}");
    /// ```
    pub fn repeat(
        &mut self,
        counter: &str,
        range: Range<impl Into<Expr>>,
        body: impl FnOnce(&mut Script, Expr),
    ) {
        self.push_loop(counter, range, None, body);
    }

    /// `for counter in range while condition { ... }`. The condition can read the counter with
    /// [`Expr::input`].
    pub fn repeat_while(
        &mut self,
        counter: &str,
        range: Range<impl Into<Expr>>,
        condition: impl Into<Expr>,
        body: impl FnOnce(&mut Script, Expr),
    ) {
        self.push_loop(counter, range, Some(condition.into()), body);
    }

    fn push_loop(
        &mut self,
        counter: &str,
        Range { start, end }: Range<impl Into<Expr>>,
        condition: Option<Expr>,
        body: impl FnOnce(&mut Script, Expr),
    ) {
        let first = self.pending.len();
        self.pending.push(Expr::new(Form::Do, condition));
        body(self, Expr::input(counter));
        let mut assigned: Vec<_> = self.pending[first..].iter().filter_map(assigned_name).collect();
        assigned.sort_unstable();
        assigned.dedup();
        let head = Form::For(counter.to_owned(), assigned.into_iter().map(str::to_owned).collect());
        self.pending.insert(first, Expr::new(head, [start.into(), end.into()]));
        self.pending.push(Expr::new(Form::EndFor, []));
        if first == 0 {
            std::mem::take(&mut self.pending).iter().for_each(|statement| self.push(statement));
        }
    }

    fn push(&mut self, statement: &Expr) {
        match self.pending.is_empty() {
            true => self.flat.push(statement, &mut self.known),
            false => self.pending.push(statement.clone()),
        }
    }

    /// Takes back the last statement, or loop.
    pub(super) fn undo(&mut self) {
        let Flat { nodes, mut statements, .. } = std::mem::take(self).flat;
        let mut depth = 0;
        while let Some(last) = statements.pop() {
            let form = &nodes[last].expr.0.form;
            depth += i32::from(*form == Form::EndFor) - i32::from(matches!(form, Form::For(..)));
            if depth == 0 {
                break;
            }
        }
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
