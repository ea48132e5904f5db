//! `Expr` trees reach the graphs that source text does.

use lanefuse_frontend::{BinaryOpType, Definition, Expr, TernaryOpType, UnaryOpType};
use lanefuse_ir::Type;
use lanefuse_ir::graph::simplify;

use crate::{Call, graph};

#[test]
fn trees_and_text_agree() {
    let (a, b) = (&Expr::input("a"), &Expr::input("b"));
    let shared = a - b;
    let keywords = [("shape", vec![2.into(), 3.into()]), ("stream", vec![7.into()])];
    for (tree, text) in [
        (Expr::binary(BinaryOpType::Add, a, Expr::unary(UnaryOpType::Sin, b)), "a + sin(b)"),
        (
            Expr::ternary(TernaryOpType::Select, a, b, Expr::binary(BinaryOpType::LessThan, a, 0)),
            "where(a < 0, a, b)",
        ),
        (2 * (a - (b - 1)) / -(a % b), "2 * (a - (b - 1)) / -(a % b)"),
        ((a ^ 2 | !b) & (1 << a) >> 3, "(a ^ 0x2 | ~b) & (1 << a) >> 3"),
        (Expr::from(-2).pow(a).pow(-b.clone().pow(2)), "((-2) ** a) ** -(b ** 2)"),
        (
            0.1 * a + b * Expr::typed(0.1f32) - Expr::typed(f32::NEG_INFINITY),
            "0.1 * a + b * 0.1f32 - f32(-inf)",
        ),
        (&shared * &shared + 1, "(a - b) * (a - b) + 1"),
        (
            Expr::call("bitcast", [(a + b).cast(Type::U32), Type::F32.into()]),
            "bitcast(u32(a + b), f32)",
        ),
        (Expr::call_with("sum", [a * b], [("axis", vec![(-1).into()])]), "sum(a * b, axis=-1)"),
        (Expr::call_with("uniform", [a + b], keywords), "uniform(a + b, shape=[2, 3], stream=7)"),
        (Expr::call_with("index", [], [("shape", vec![])]) + a + b, "index(shape=[]) + a + b"),
    ] {
        let call = "a=i32[2,3] b=i32[3]";
        let checked = Call::new(call).check(&Definition::from_expr(&tree).unwrap()).unwrap();
        assert_eq!(simplify(checked.graph()).to_string(), graph(text, call), "{tree}");
    }
}

#[test]
fn temporaries_never_hide_an_input() {
    let shared = Expr::input("x") + 1;
    assert_eq!(
        (&shared * &shared + Expr::input("_0")).to_string(),
        "let __0 = x + 1;\n__0 * __0 + _0"
    );
}

#[test]
fn a_name_is_never_read_as_code() {
    for name in ["a + b", "", "1", "x # y", "pi", " x"] {
        assert!(Definition::from_expr(&(Expr::input(name) + 1)).is_err(), "{name}");
    }
    assert!(Definition::from_expr(&Expr::call("1 + sin", [1.into()])).is_err());
}
