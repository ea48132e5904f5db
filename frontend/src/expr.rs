//! Expression trees, for programs that build kernels.
//!
//! A tree is written out as source text and parsed. So it means exactly what that text means, and
//! its errors have a line to point at.

use std::fmt::{self, Write};
use std::ops;
use std::sync::Arc;

use lanefuse_ir::{Scalar, Type};
use rustc_hash::FxHashMap;

use crate::diagnostic::{Diagnostic, Result};
use crate::lexer::is_name;
use crate::limits;
use crate::number::Number;
use crate::op_types::{BinaryOpType, TernaryOpType, UnaryOpType};
use crate::parser::source_too_long;
use crate::syntax::{Infix, Prefix};

/// The depth at which a part of a tree is written as a `let`, to stay within the nesting limit.
const DEEPEST: usize = limits::NESTING / 4;

/// An expression. Cloning is cheap, and a clone is the same value, computed once.
///
/// Rust's operators mean what they mean in source text, so `/` is true division and `%` rounds
/// down; `!` is `~`. Rust numbers are weak.
///
/// ```
/// use lanefuse_frontend::{Expr, UnaryOpType};
///
/// let x = Expr::input("x");
/// let tree = 2.0 * (&x + 1) - Expr::unary(UnaryOpType::Sin, x);
/// assert_eq!(tree.to_string(), "2.0 * (x + 1) - SIN(x)");
/// ```
#[derive(Clone)]
pub struct Expr(Arc<Tree>);

struct Tree {
    form: Form,
    operands: Vec<Expr>,
}

enum Form {
    Input(String),
    Number(Number),
    Type(Type),
    Prefix(&'static str),
    Infix(Infix),
    /// With each keyword, and how many of the last operands are its values.
    Call(String, Vec<(String, usize)>),
}

impl Expr {
    fn new(form: Form, operands: impl IntoIterator<Item = Expr>) -> Expr {
        Expr(Arc::new(Tree { form, operands: operands.into_iter().collect() }))
    }

    /// The input of this name, which must be an identifier.
    pub fn input(name: impl Into<String>) -> Expr {
        Expr::new(Form::Input(name.into()), [])
    }

    /// A number that keeps its type, as `0.5f32` does.
    pub fn typed(value: impl Into<Scalar>) -> Expr {
        Number { value: value.into(), weak: false }.into()
    }

    /// `op(x)`.
    pub fn unary(op: UnaryOpType, x: impl Into<Expr>) -> Expr {
        Expr::call(op.name(), [x.into()])
    }

    /// `op(a, b)`.
    pub fn binary(op: BinaryOpType, a: impl Into<Expr>, b: impl Into<Expr>) -> Expr {
        Expr::call(op.name(), [a.into(), b.into()])
    }

    /// `op(a, b, c)`.
    pub fn ternary(
        op: TernaryOpType,
        a: impl Into<Expr>,
        b: impl Into<Expr>,
        c: impl Into<Expr>,
    ) -> Expr {
        Expr::call(op.name(), [a.into(), b.into(), c.into()])
    }

    /// A call of any built-in function. A [`Type`] converts to an operand, as `bitcast` needs.
    pub fn call(function: &str, operands: impl IntoIterator<Item = Expr>) -> Expr {
        Expr::call_with(function, operands, [])
    }

    /// A call with keywords, as in `Expr::call_with("sum", [x], [("axis", vec![0.into()])])`.
    pub fn call_with<'a>(
        function: &str,
        operands: impl IntoIterator<Item = Expr>,
        keywords: impl IntoIterator<Item = (&'a str, Vec<Expr>)>,
    ) -> Expr {
        let (counts, values): (Vec<_>, Vec<_>) = keywords
            .into_iter()
            .map(|(name, values)| ((name.to_owned(), values.len()), values))
            .unzip();
        let operands = operands.into_iter().chain(values.into_iter().flatten());
        Expr::new(Form::Call(function.to_owned(), counts), operands)
    }

    /// The cast `ty(self)`.
    pub fn cast(self, ty: Type) -> Expr {
        Expr::call(ty.name(), [self])
    }

    /// `self ** exponent`.
    pub fn pow(self, exponent: impl Into<Expr>) -> Expr {
        Expr::new(Form::Infix(Infix::Power), [self, exponent.into()])
    }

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

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Takes the tree apart in a loop: the default would recurse as deep as the tree.
impl Drop for Tree {
    fn drop(&mut self) {
        while let Some(Expr(operand)) = self.operands.pop() {
            if let Some(mut last_use) = Arc::into_inner(operand) {
                self.operands.append(&mut last_use.operands);
            }
        }
    }
}

impl From<&Expr> for Expr {
    fn from(expr: &Expr) -> Expr {
        expr.clone()
    }
}

impl From<Number> for Expr {
    fn from(number: Number) -> Expr {
        Expr::new(Form::Number(if number.weak { Number::weak(number.value) } else { number }), [])
    }
}

impl From<Type> for Expr {
    fn from(ty: Type) -> Expr {
        Expr::new(Form::Type(ty), [])
    }
}

macro_rules! weak_numbers {
    ($($number:ty)*) => {$(
        impl From<$number> for Expr {
            fn from(value: $number) -> Expr {
                Number::weak(value.into()).into()
            }
        }
    )*};
}

weak_numbers!(bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64);

fn infix(operator: Infix, a: Expr, b: Expr) -> Expr {
    match operator {
        // A program that writes `^ 2` has not mistaken it for a power.
        Infix::Xor => Expr::call("bitwise_xor", [a, b]),
        _ => Expr::new(Form::Infix(operator), [a, b]),
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $operator:ident;)*) => {$(
        operators!(@any $trait $method $operator: Expr, &Expr);
        // One type of each kind, so that a literal on the left needs no suffix.
        operators!(@number $trait $method $operator: i64, f64);
    )*};
    (@any $trait:ident $method:ident $operator:ident: $($left:ty),*) => {$(
        impl<T: Into<Expr>> ops::$trait<T> for $left {
            type Output = Expr;

            fn $method(self, other: T) -> Expr {
                infix(Infix::$operator, self.into(), other.into())
            }
        }
    )*};
    (@number $trait:ident $method:ident $operator:ident: $($left:ty),*) => {$(
        operators!(@pair $trait $method $operator: $left, Expr);
        operators!(@pair $trait $method $operator: $left, &Expr);
    )*};
    (@pair $trait:ident $method:ident $operator:ident: $left:ty, $right:ty) => {
        impl ops::$trait<$right> for $left {
            type Output = Expr;

            fn $method(self, other: $right) -> Expr {
                infix(Infix::$operator, self.into(), other.into())
            }
        }
    };
}

operators! {
    Add add Plus;
    Sub sub Minus;
    Mul mul Times;
    Div div Divide;
    Rem rem Modulo;
    BitAnd bitand And;
    BitOr bitor Or;
    BitXor bitxor Xor;
    Shl shl ShiftLeft;
    Shr shr ShiftRight;
}

macro_rules! prefix_operators {
    ($($trait:ident $method:ident $symbol:literal $operand:ty;)*) => {$(
        impl ops::$trait for $operand {
            type Output = Expr;

            fn $method(self) -> Expr {
                Expr::new(Form::Prefix($symbol), [self.into()])
            }
        }
    )*};
}

prefix_operators! {
    Neg neg "-" Expr;
    Neg neg "-" &Expr;
    Not not "~" Expr;
    Not not "~" &Expr;
}
