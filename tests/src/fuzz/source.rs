//! Source text: it is refused with a report, or else it checks, binds and compiles.

use lanefuse::{Access, Definition, Diagnostic, Function, Scalar, Stage, Target, Type};
use lanefuse_frontend::{Argument, Checked};
use lanefuse_ir::graph::{Dim, Node, NodeKind, Operand};
use lanefuse_ir::layout::Layout;

use super::damage;
use crate::differential::Dice;

const LEAVES: &str =
    "a b c a b c 0 1 -1 2 300 0.5 -0.0 1e300 0xffffffffffffffff 7u8 1.5f16 true nan";
const OPERATORS: &str = "+ - * / // % ** << >> & | ^ == < >= && ||";
const DAMAGE: &[&str] = &[
    "(", ")", "[", "]", "{", "}", ",", ";", "=", ":", "->", " fn ", " let ", " kernel ", " mut ",
    "#", "\r", "\n", "é", "\u{feff}", "\t", "温", "axis=", "f(", "!", "-", ".", "1", " ", "out",
    " for ", " while ", "..",
];

/// A script or a kernel.
pub fn sample(dice: &mut Dice) -> String {
    let [x, y] = [3, 2].map(|depth| expression(dice, depth));
    let stride = dice.pick(&["", "", " stride s"]);
    let source = match dice.between(0, 3) {
        0 => format!("let t = {x}; a = t; y = {y}"),
        1 => format!(
            "kernel k(a: f64[n, m]{stride}, b: mut f64[m], c: i64) -> (y: f64[n]) \
             {{ y = {x}; b = {y} }}"
        ),
        _ => x,
    };
    damage(dice, source + "; fn f(v) { let w = v * v; w + 1 }", DAMAGE)
}

/// A script with indices, a scan or a loop.
pub fn sample_with_loops(dice: &mut Dice) -> String {
    let [x, y] = [2, 1].map(|depth| {
        let depth = dice.between(0, depth);
        expression(dice, depth)
    });
    let count = dice.word("0 1 3 c size(a) -1");
    let source = match dice.between(0, 6) {
        0 => format!("let mut b = a; for k in 0..{count} {{ b += {x}; a = {y}; }} y = b"),
        1 => format!("let mut b = 0; for c in 0..{count} while {y} > b {{ b = f64({x}); }} b"),
        2 => {
            format!("for k in 0..{count} {{ (a, b) = ({y}, a); for c in -1..2 {{ a[c] = {x}; }} }}")
        }
        3 => format!("fn g(a, b) = {x}; scan(g, {y}, c, axis={})", dice.word("0 -1 1")),
        4 => format!("({x} + a)[{}i32({y} + b)]", dice.pick(&["", ":, ", "..., ", "c, "])),
        5 => format!("bincount(u8({y} + a), {x}, length={count})"),
        _ => format!("{}({x} + a) + {y}", dice.word("cumsum cumprod cummin cummax")),
    };
    damage(dice, source + "; fn f(v) { let w = v * v; w + 1 }", DAMAGE)
}

fn expression(dice: &mut Dice, depth: usize) -> String {
    if depth == 0 {
        return dice.word(LEAVES).into();
    }
    let [x, y, z] = [(); 3].map(|()| {
        let depth = dice.between(0, depth - 1);
        expression(dice, depth)
    });
    let axis = dice.word("0 -1 1 [0,-1] 0,keepdims=false -1,keepdims=false -1,keepdims=true");
    match dice.between(0, 9) {
        0..4 => format!("({x} {} {y})", dice.word(OPERATORS)),
        4 => format!("where({x}, {y}, {z})"),
        5 => format!("{}({x}, axis={axis})", dice.word("sum max argmin var size all cumsum")),
        6 => format!("{}({x})", dice.word("- ~ f sum max size f16 u8")),
        7 => dice.pick(&[
            format!("index(shape=[{x}, {y}])"),
            format!("uniform({x})"),
            format!("normal({x}, f64, offset={y}, stream=1)"),
            "index(-1)".into(),
        ]),
        _ => {
            let function = &Function::all()[dice.between(0, Function::all().len() - 1)];
            let count = function.operands().len().min(3);
            format!("{}({})", function.name, [x, y, z][..count].join(", "))
        }
    }
}

/// Whether `source` suits a call that its length picks.
pub fn check(source: &str) -> bool {
    let Err(error) = try_calls(source, &mut Dice::new(source.len() as u64)) else { return true };
    assert!(error.span().is_none_or(|span| source.get(span).is_some()), "{error}");
    assert!(error.render(None, false).starts_with("error: "));
    false
}

/// A second call of one kind must bind exactly if it checks, and must give the same graph.
fn try_calls(source: &str, dice: &mut Dice) -> Result<(), Diagnostic> {
    let definition = Definition::parse(source)?;
    if let Ok(checked) = definition.check_declared() {
        compile(&checked, dice);
    }
    let kind = dice.bits();
    let [first, second] = [(); 2].map(|()| Call::any(&definition, &mut Dice::new(kind), dice));
    let checked = first.check(&definition)?;
    assert!(first.binds(&checked), "{first:?}");
    compile(&checked, dice);
    let again = second.check(&definition);
    // A check of indices is left out where the extents allow, so they are then part of the kind.
    let has_indices = |node: &Node| matches!(node.kind, NodeKind::Take { .. } | NodeKind::Tally);
    if checked.graph().nodes.iter().any(has_indices) {
        assert!(again.is_ok() || !second.binds(&checked), "{first:?} {second:?}");
        return again.map(drop);
    }
    assert_eq!(second.binds(&checked), again.is_ok(), "{first:?} {second:?}");
    assert_eq!(again?.graph(), checked.graph(), "{first:?} {second:?}");
    Ok(())
}

/// Takes a graph through one of the back ends that are quick enough. Only a tile may be too small.
fn compile(checked: &Checked, dice: &mut Dice) {
    let graph = checked.graph();
    assert_eq!(graph.verify(), Ok(()), "{graph}");
    let layout = |it: &Operand| Layout::row_major(it.shape.iter().map(|&dim| dim != Dim::ONE));
    let layouts: Vec<_> = graph.operands.iter().map(layout).collect();
    let target = dice.pick(&[Target::Avx2, Target::Avx512, Target::Tile, Target::Cuda]);
    if let Err(error) = lanefuse_codegen::emit(graph, &layouts, target, Stage::Asm) {
        assert_eq!(target, Target::Tile, "{error}");
    }
}

#[derive(Debug)]
enum Given {
    Nothing,
    Number(Scalar),
    Array(Type, Vec<usize>),
}

#[derive(Debug)]
struct Call {
    arguments: Vec<Given>,
    shape: Option<Vec<usize>>,
}

impl Call {
    /// A call whose types, ranks and axes of extent 1 come from `kind`, and the rest from `dice`.
    fn any(definition: &Definition, kind: &mut Dice, dice: &mut Dice) -> Call {
        let shape = |rank: usize, kind: &mut Dice, dice: &mut Dice| -> Vec<usize> {
            let extent = |_| if kind.one_in(3) { 1 } else { dice.pick(&[2, 2, 2, 2, 2, 3, 0]) };
            (0..rank).map(extent).collect()
        };
        let argument = |operand: &lanefuse::Parameter| {
            let (ty, rank) = match &operand.declaration {
                Some(declared) => (declared.ty, declared.shape.as_ref().map(Vec::len)),
                None => (kind.pick(&Type::ALL), kind.between(0, 5).checked_sub(2)),
            };
            match rank {
                _ if operand.access == Access::Write && !kind.one_in(3) => Given::Nothing,
                Some(rank) => Given::Array(ty, shape(rank, kind, dice)),
                None if ty.is_float() => {
                    Given::Number(dice.pick(&[0.5, -2.0, 1e300, f64::INFINITY]).into())
                }
                None => Given::Number(dice.pick(&[0i64, 1, 2, 2, 3, -1, 300]).into()),
            }
        };
        let arguments = definition.operands().iter().map(argument).collect();
        let shape = kind.one_in(4).then(|| shape(kind.between(0, 2), kind, dice));
        Call { arguments, shape }
    }

    fn argument(&self, place: usize) -> Argument<'_> {
        match &self.arguments[place] {
            Given::Nothing => Argument::Absent,
            Given::Number(value) => Argument::Weak(*value),
            Given::Array(ty, shape) => Argument::Array { ty: *ty, shape },
        }
    }

    fn check(&self, definition: &Definition) -> Result<Checked, Diagnostic> {
        let arguments: Vec<_> = (0..self.arguments.len()).map(|k| self.argument(k)).collect();
        definition.check(&arguments, self.shape.as_deref())
    }

    fn binds(&self, checked: &Checked) -> bool {
        let mut extents = vec![usize::MAX; checked.graph().dims.len()];
        checked.bind(|place| self.argument(place), self.shape.as_deref(), &mut extents)
    }
}
