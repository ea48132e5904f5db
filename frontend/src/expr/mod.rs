//! Expression trees, for programs that build kernels.
//!
//! A tree is written out as source text and parsed. So it means exactly what that text means, and
//! its errors have a line to point at.

mod operators;
mod text;

use std::fmt;
use std::sync::Arc;

use lanefuse_ir::{Scalar, Type};

use crate::number::Number;
use crate::op_types::{BinaryOpType, TernaryOpType, UnaryOpType};
use crate::syntax::Infix;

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
