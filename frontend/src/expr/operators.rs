//! Rust's operators on trees.

use std::ops;

use super::{Expr, Form, Value};
use crate::syntax::{Infix, Prefix};

fn infix(operator: Infix, a: Expr, b: Expr) -> Expr {
    match operator {
        // A program that writes `^ 2` has not mistaken it for a power.
        Infix::Xor => Expr::call("bitwise_xor", [a, b]),
        _ => Expr::new(Form::Infix(operator), [a, b]),
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $operator:ident;)*) => {$(
        operators!(@any $trait $method $operator: Expr, &Expr, &Value);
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
        operators!(@pair $trait $method $operator: $left, &Value);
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
    ($($trait:ident $method:ident $operator:ident $operand:ty;)*) => {$(
        impl ops::$trait for $operand {
            type Output = Expr;

            fn $method(self) -> Expr {
                Expr::new(Form::Prefix(Prefix::$operator), [self.into()])
            }
        }
    )*};
}

prefix_operators! {
    Neg neg Minus Expr;
    Neg neg Minus &Expr;
    Neg neg Minus &Value;
    Not not Invert Expr;
    Not not Invert &Expr;
    Not not Invert &Value;
}
