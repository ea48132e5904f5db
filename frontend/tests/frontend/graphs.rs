//! The graphs that source text gives.

use insta::assert_snapshot;
use lanefuse_frontend::Definition;
use lanefuse_ir::Type;
use lanefuse_ir::graph::{Dim, Graph, NodeId, NodeKind, simplify};

use crate::{check, graph, outputs};

#[test]
fn gelu_tanh() {
    assert_snapshot!(graph("0.5*x*(1 + tanh(0.7978845608*(x + 0.044715*x**3)))", "x=f32[100]"));
}

#[test]
fn layer_norm() {
    let source = "let m = mean(x, axis=-1); out = (x - m)*rsqrt(var(x, axis=-1) + 1e-5)*w + b;";
    assert_snapshot!(graph(source, "x=f32[8,64] w=f32[64] b=f32[1,64]"));
}

#[test]
fn half_temporaries_are_f32_and_stores_round() {
    assert_snapshot!(graph("let t = x * beta; x = x - t; y = x + t", "x=bf16[9] beta=0.999"));
}

#[test]
fn weak_where_converts_its_branches() {
    assert_snapshot!(graph("x * where(x > 0, 1, where(x < -1, 0, slope))", "x=f32[9] slope=0.1"));
}

#[test]
fn comparisons_by_value_keep_narrow_lanes() {
    assert_snapshot!(graph("a = x < n; b = y >= t; c = x == 300", "x=u8[9] n=300 y=f32[9] t=0.5"));
}

#[test]
fn generators() {
    let source = "a = uniform(s, f16, offset=8); b = index(0); c = normal(s, f64, shape=[n, 2])";
    assert_snapshot!(graph(source, "s=1 n=5 --shape=[3,4]"));
}

#[test]
fn declared_kernel_without_a_call() {
    let source = "kernel norms(x: f32[rows, cols], p: mut f32[3], gain: f32) -> (y: f32[rows]) {
        y = sum(x * x, axis=1) * gain / cols;
        p = p * size(p);
    }";
    let checked = Definition::parse(source).unwrap().check_declared().unwrap();
    assert_eq!(checked.graph().verify(), Ok(()));
    assert_snapshot!(simplify(checked.graph()));
}

#[test]
fn drawing() {
    let checked = check("x - max(x)", "x=f32[9]").unwrap();
    let graph = checked.graph();
    assert_snapshot!(graph.to_dot(|id| match graph[id].kind {
        NodeKind::Operand(_) => None,
        NodeKind::Reduce { .. } => Some(0),
        _ => Some(1),
    }));
}

#[test]
fn simplify_shares_and_prunes_but_keeps_zero_signs_apart() {
    let source = "let unused = exp(x); (x + 0.0) * (x + 0.0) - (x + -0.0)";
    assert_snapshot!(graph(source, "x=f64[9]"));
}

#[test]
fn brackets_follow_precedence() {
    for (bare, bracketed) in [
        ("p || q && a < b", "p || (q && (a < b))"),
        ("p && q || a | b == 1", "(p && q) || ((a | b) == 1)"),
        (
            "(p == q) & (a | b ^ a & b << 1 + a * 5 > 0)",
            "(p == q) & ((a | (b ^ (a & (b << (1 + (a * 5)))))) > 0)",
        ),
        ("p + q + a - b - a // b % a * b", "(((p + q) + a) - b) - (((a // b) % a) * b)"),
        ("!p + q * -a ** b ** -a * ~b", "(!p) + ((q * (-(a ** (b ** (-a))))) * (~b))"),
        ("p + q + a * -2 ** b", "p + q + a * (-(2 ** b))"),
    ] {
        let call = "p=bool[9] q=bool[9] a=i32[9] b=i32[9]";
        assert_eq!(graph(bare, call), graph(bracketed, call), "{bare}");
    }
}

#[test]
fn functions_inline_to_the_same_graph() {
    let plain = graph("a + (b - a) * t", "a=f32[9] b=f32[9] t=0.5");
    for source in [
        "fn lerp(a, b, t) = a + (b - a) * t; lerp(a, b, t)",
        "fn mix(p, q, r,) { let q = q - p; let q = q * r; p + q } mix(a, b, t,)",
        "out = f(a, b); fn f(x, y) = x + exp(y - x); fn exp(x) = x * t",
    ] {
        assert_eq!(graph(source, "a=f32[9] b=f32[9] t=0.5"), plain, "{source}");
    }
}

#[test]
fn text_saved_on_windows_means_the_same() {
    let windows = graph("\u{feff}# größe\r\nlet é = x; # two\r\né * 2\r\n", "x=f32[9]");
    assert_eq!(windows, graph("x * 2", "x=f32[9]"));
}

#[test]
fn any_identifier_names_an_input() {
    let source = "let + fn * kernel - mut + sin(sin) + f32(f32) + 温度 + out";
    let call = "let=1 fn=1 kernel=1 mut=1 sin=1 f32=1 温度=1 out=u8[2]";
    assert_eq!(outputs(source, call).unwrap(), "f32[2]");
}

#[test]
fn streams_are_numbered_in_source_order_around_the_pins() {
    let streams = |source| -> Vec<u32> {
        let checked = check(source, "s=1 --shape=[4]").unwrap();
        let stream = |kind| match kind {
            NodeKind::Random { stream, .. } => Some(stream),
            _ => None,
        };
        checked.graph().nodes.iter().filter_map(|node| stream(node.kind.clone())).collect()
    };
    assert_eq!(streams("uniform(s) - uniform(s) + normal(s, stream=1) + normal(s)"), [0, 2, 1, 3]);
    assert_eq!(streams("uniform(random_bits(s))"), [1, 0]);
    assert_eq!(streams("fn f(x) = x * x + uniform(s); f(f(normal(s)))"), [0, 1, 2]);
    assert_eq!(streams("let unused = uniform(s); uniform(s)"), [1]);
}

#[test]
fn the_verifier_names_what_is_broken() {
    let fault = |damage: fn(&mut Graph)| {
        let mut graph = check("x - sum(x, axis=1)", "x=f32[2,3]").unwrap().graph().clone();
        damage(&mut graph);
        graph.verify().unwrap_err()
    };
    assert_eq!(fault(|g| g.nodes[1].args[0] = NodeId(2)), "%1: an argument does not precede it");
    assert_eq!(fault(|g| g.nodes[1].args.clear()), "%1: wrong number of arguments");
    assert_eq!(fault(|g| g.nodes[1].shape.reverse()), "%1: wrong shape");
    assert_eq!(fault(|g| g.nodes[2].ty = Type::F16), "%2: wrong types");
    assert_eq!(fault(|g| g.nodes[2].shape[0] = Dim(9)), "%2: no such dim");
    assert_eq!(fault(|g| g.nodes[0].kind = NodeKind::Operand(1)), "%0: an output is read");
    assert_eq!(
        fault(|g| g.operands[1].shape.reverse()),
        "`out`: its value does not broadcast to it"
    );
}
