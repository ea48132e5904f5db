//! `Expr` trees reach the graphs that source text does.

use std::hash::{BuildHasher, RandomState};

use lanefuse_frontend::{
    BinaryOpType, Definition, Diagnostic, Expr, Index, Script, Slice, TernaryOpType, UnaryOpType,
    ix,
};
use lanefuse_ir::Type;
use lanefuse_ir::graph::simplify;

use crate::{Call, check, graph};

fn graph_of(definition: Result<Definition, Diagnostic>, call: &str) -> String {
    simplify(Call::new(call).check(&definition.unwrap()).unwrap().graph()).to_string()
}

/// Sees that a tree, the text that it is written as, and `text` draw the same numbers. Their nodes
/// may come in different orders.
fn assert_same_draws(tree: &Expr, text: &str) {
    let state = RandomState::new();
    let definitions = [
        Definition::from_expr(tree),
        Definition::parse(&tree.to_string()),
        Definition::parse(text),
    ];
    let [own, written, expected] = definitions.map(|definition| {
        let checked = Call::new("s=7 --shape=[5]").check(&definition.unwrap()).unwrap();
        let mut hashes: Vec<u64> = Vec::new();
        for node in &checked.graph().nodes {
            let args: Vec<_> = node.args.iter().map(|arg| hashes[arg.index()]).collect();
            hashes.push(state.hash_one((&node.kind, args)));
        }
        hashes.pop()
    });
    assert_eq!([own, written], [expected; 2], "{tree}");
}

fn of(function: &str, x: impl Into<Expr>) -> Expr {
    Expr::call(function, [x.into()])
}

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
        assert_eq!(graph_of(Definition::from_expr(&tree), call), graph(text, call), "{tree}");
    }
}

#[test]
fn views_are_written_and_checked_as_their_text() {
    let (x, n) = (&Expr::input("x"), &Expr::input("n"));
    let slice = Slice { start: Some(1.into()), stop: Some(n + 2), step: Some(2.into()) };
    for (tree, text) in [
        (x.at([-1]), "x[-1]"),
        (x.at([0, 1]), "x[0, 1]"),
        (x.at([1..]).at(ix![..-1, 2..5]), "x[1:][:-1, 2:5]"),
        (x.at(ix![..;-1, 4..;-2]), "x[::-1, 4::-2]"),
        (x.at(ix![Index::NewAxis, Index::Ellipsis, n]), "x[None, ..., n]"),
        (x.at(ix![.., slice]), "x[:, 1:n + 2:2]"),
        (x.at([..x.extent(0).floor_div(2) * 2]), "x[:x.shape[0] // 2 * 2]"),
        ((-x).t().at([0]), "(-x).T[0]"),
        (Expr::from(2).t() * x, "(2).T * x"),
        (x.at(ix![.., ..3]) * [0.25, 0.5, 1.0], "x[:, :3] * [0.25, 0.5, 1.0]"),
        (of("reshape", x).with("shape", [n.clone(), (-1).into()]), "reshape(x, shape=[n, -1])"),
        (of("ravel", x), "ravel(x)"),
        (Expr::call("transpose", [x.clone(), [1, 0].into()]), "transpose(x, [1, 0])"),
        (Expr::call("swapaxes", [x.clone(), 0.into(), 1.into()]), "swapaxes(x, 0, 1)"),
        (
            of("moveaxis", x).with("source", 0).with("destination", -1),
            "moveaxis(x, source=0, destination=-1)",
        ),
        (of("squeeze", of("expand_dims", x).with("axis", 1)), "squeeze(expand_dims(x, axis=1))"),
        (of("broadcast_to", 1).with("shape", x.shape()), "broadcast_to(1, shape=x.shape)"),
        (of("flip", x).with("axis", vec![0usize]), "flip(x, axis=[0])"),
        (of("roll", x).with("shift", n).with("axis", 1), "roll(x, shift=n, axis=1)"),
        (of("repeat", x).with("repeats", 2), "repeat(x, repeats=2)"),
        (of("tile", x).with("reps", [2, 1]), "tile(x, reps=[2, 1])"),
        (of("diff", x).with("n", 2).with("prepend", 0), "diff(x, n=2, prepend=0)"),
        (of("stack", [x.clone(), -x]).with("axis", -1), "stack([x, -x], axis=-1)"),
        (of("concatenate", [x, x]), "concatenate([x, x])"),
        (
            of("pad", x).with("pad_width", [[1, 0], [0, 2]]).with("mode", "reflect"),
            "pad(x, pad_width=[[1, 0], [0, 2]], mode=\"reflect\")",
        ),
        (
            of("mean", of("windows", x).with("window_shape", 3))
                .with("axis", -1)
                .with("keepdims", false),
            "mean(windows(x, window_shape=3), axis=-1, keepdims=false)",
        ),
        (Expr::call("bitcast", [x.clone(), Type::U8.into()]), "bitcast(x, u8)"),
    ] {
        assert_eq!(tree.to_string(), text);
        let definition = Definition::from_expr(&tree);
        let has_n = definition.as_ref().unwrap().input("n").is_ok();
        let call = if has_n { "x=f32[4,6] n=3" } else { "x=f32[4,6]" };
        assert_eq!(graph_of(definition, call), graph(text, call), "{text}");
    }
}

fn assert_means(script: &Script, text: &str, call: &str) {
    assert_eq!(graph_of(Definition::from_script(script), call), graph(text, call), "{script}");
    assert_eq!(graph(&script.to_string(), call), graph(text, call), "{script}");
}

#[test]
fn statements() {
    let (u, mut script) = (Expr::input("u"), Script::new());
    let inner = u.at(ix![1..-1]);
    script.update(&inner, |old| old + 0.1 * (u.at([2..]) - 2 * &inner + u.at([..-2])));
    let t = script.define_mut("t", &u * 2);
    script.assign(t.at([1..]).at([0]), 5);
    script.update(&t, |t| t / 3);
    script.assign("y", &t);
    script.assign("total", of("sum", Expr::input("y")));
    let text = "u[1:-1] += 0.1 * (u[2:] - 2 * u[1:-1] + u[:-2]);
        let mut t = u * 2; t[1:][0] = 5; t /= 3; y = t; total = sum(y);";
    assert_means(&script, text, "u=f32[8]");
}

#[test]
fn a_shared_tree_sees_an_assignment_and_a_temporary_does_not() {
    let (u, mut script) = (Expr::input("u"), Script::new());
    let twice = -(&u * 2);
    let before = script.define(&twice) + 1;
    script.assign("a", &before);
    script.assign(&u, &twice);
    script.assign("b", &twice - &before);
    let text = "let t = -(u * 2); a = t + 1; u = -(u * 2); b = -(u * 2) - (t + 1);";
    assert_means(&script, text, "u=f32[8]");
}

#[test]
fn streams_are_numbered_from_the_left_whatever_is_shared() {
    let draw = |function| of(function, Expr::input("s"));
    let (first, second, bits) = (&draw("uniform"), &draw("normal"), &draw("random_bits"));
    let scaled = &(second * 2);
    let in_order = "let a = uniform(s); let b = normal(s); a + b * 2 * (b * 2)";
    for (tree, text) in [
        (draw("uniform") - draw("uniform"), "uniform(s) - uniform(s)"),
        (first - first, "let a = uniform(s); a - a"),
        (first + scaled * scaled, in_order),
        (first + second * 2 * (second * 2), in_order),
        (of("uniform", bits) * bits, "let b = random_bits(s, stream=1); uniform(b) * b"),
        (
            draw("normal").with("stream", Expr::from(1) - 1) + first + second * second,
            "let b = normal(s, stream=2); normal(s, stream=0) + uniform(s, stream=1) + b * b",
        ),
    ] {
        assert_same_draws(&tree, text);
    }

    let mut script = Script::new();
    script.assign("a", first);
    script.assign("b", second + first);
    let text = "a = uniform(s); b = normal(s) + a;";
    assert_means(&script, text, "s=7 --shape=[5]");
}

#[test]
fn depth_changes_no_stream() {
    let draw = |function| of(function, Expr::input("s"));
    let tree = draw("uniform") + (0..600).fold(draw("normal"), |x, _| x + 1);
    assert_same_draws(&tree, &format!("uniform(s) + (normal(s){})", " + 1".repeat(600)));
}

#[test]
fn errors_are_those_of_the_text() {
    let (x, p) = (&Expr::input("x"), &Expr::input("p"));
    let (shared, wrapped) = (&(x + 1), &(p - p.t()));
    let assignment = |place: Expr, value: Expr| {
        let mut script = Script::new();
        script.assign(place, value);
        (Definition::from_script(&script), script.to_string())
    };
    let trees = [
        of("sine", x),
        of("sum", x).with("axes", 0),
        of("sum", x).with("axis", 0).with("axis", 1),
        Expr::call("sum", [x.clone(), 0.into()]),
        of("atan2", x),
        x + x.t(),
        shared * shared.t(),
        (x + 1) << 2,
        x.at([0, 6]),
        x.at(ix![.., .., 1..]),
        x.at(ix![..;0]),
        x + "y",
        of("pad", x).with("pad_width", 1).with("mode", "mirror"),
        of("reshape", x).with("shape", [5, 5]),
        (p - p.t()) / 2.0,
        wrapped / wrapped,
        of("argmax", x).with("axis", 1) + x.t().at([0]),
    ];
    let assignments = [
        assignment(x.at([1..]), x.clone()),
        assignment(p.at([0]), x.at([0, 0])),
        assignment(x.clone(), x.t()),
    ];
    let trees = trees.iter().map(|tree| (Definition::from_expr(tree), tree.to_string()));
    for (definition, text) in trees.chain(assignments) {
        let reads = |name| definition.as_ref().is_ok_and(|it| it.input(name).is_ok());
        let inputs = [("x", "x=f32[4,6] "), ("p", "p=u8[2,2] ")];
        let call: String = inputs.iter().filter(|it| reads(it.0)).map(|it| it.1).collect();
        let error = definition.and_then(|it| Call::new(&call).check(&it)).unwrap_err();
        assert_eq!(error, check(&text, &call).unwrap_err());
    }
}

#[test]
fn what_no_text_could_say_is_refused() {
    let (x, mut script) = (Expr::input("x"), Script::new());
    script.assign((&x + 1).at([0]), 2);
    for (definition, message, place) in [
        (Definition::from_expr(&(&x + Type::F32)), "expected a value, found the type `f32`", 4..7),
        (Definition::from_expr(&Expr::call("bitcast", [x.clone(), x])), "expected a type", 11..12),
        (Definition::from_expr(&"a\"b".into()), "text cannot hold a quote", 0..5),
        (Definition::from_script(&script), "only a name or a part of one", 0..10),
        (Definition::from_script(&Script::new()), "the source has no output", 0..0),
    ] {
        let error = definition.unwrap_err();
        assert!(error.to_string().starts_with(message) && error.span() == Some(place), "{error}");
    }
}

#[test]
fn equal_trees_are_built_alike() {
    let trees = || {
        let (x, draw) = (Expr::input("x"), || of("uniform", 1));
        let once = draw();
        [
            &x + 0,
            &x + 0.0,
            &x + -0.0,
            &x + Expr::typed(0.0),
            &x - 0,
            Expr::input("y") + 0,
            x.at([1..]),
            x.at([..1]),
            Expr::list([Expr::list([1]), 2.into()]),
            [[1, 2]].into(),
            &once - &once,
            draw() - draw(),
        ]
    };
    let state = RandomState::new();
    for (i, a) in trees().iter().enumerate() {
        for (j, b) in trees().iter().enumerate() {
            assert_eq!(
                (a == b, state.hash_one(a) == state.hash_one(b)),
                (i == j, i == j),
                "{a} {b}"
            );
        }
    }
}

#[test]
fn temporaries_never_hide_an_input() {
    let shared = Expr::input("x") + 1;
    assert_eq!(
        (&shared * &shared + Expr::input("_0")).to_string(),
        "let _1 = x + 1;\n_1 * _1 + _0"
    );
}

#[test]
fn a_name_is_never_read_as_code() {
    for name in ["a + b", "", "1", "x # y", "pi", " x"] {
        assert!(Definition::from_expr(&(Expr::input(name) + 1)).is_err(), "{name}");
    }
    assert_eq!(Expr::input("x").at([Expr::input("None")]).to_string(), "x[(None)]");
    assert!(Definition::from_expr(&Expr::call("1 + sin", [1.into()])).is_err());
}
