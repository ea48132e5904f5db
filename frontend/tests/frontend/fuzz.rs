//! Seeded random programs, sound and damaged: none panics, and every graph verifies.
//!
//! `LANEFUSE_FUZZ_ROUNDS` sets how many are tried.

use lanefuse_frontend::{Access, Definition, Function};
use lanefuse_ir::Type;
use rand::prelude::*;

use crate::Call;

const LEAVES: &str =
    "a b c a b c 0 1 -1 2 300 0.5 -0.0 1e300 0xffffffffffffffff 7u8 1.5f16 true nan";
const OPERATORS: &str = "+ - * / // % ** << >> & | ^ == < >= && ||";
const DAMAGE: &[&str] = &[
    "(", ")", "[", "]", "{", "}", ",", ";", "=", ":", "->", " fn ", " let ", " kernel ", " mut ",
    "#", "\r", "\n", "é", "\u{feff}", "\t", "温", "axis=", "f(", "!", "-", ".", "1", " ", "out",
];

fn pick<'a>(rng: &mut StdRng, words: &'a str) -> &'a str {
    words.split(' ').choose(rng).unwrap()
}

fn expression(rng: &mut StdRng, depth: u32) -> String {
    if depth == 0 {
        return pick(rng, LEAVES).to_owned();
    }
    let [x, y, z] = [(); 3].map(|()| {
        let depth = rng.random_range(0..depth);
        expression(rng, depth)
    });
    let axis = pick(rng, "0 -1 1 [0,-1]");
    match rng.random_range(0..10) {
        0..4 => format!("({x} {} {y})", pick(rng, OPERATORS)),
        4 => format!("where({x}, {y}, {z})"),
        5 => format!("{}({x}, axis={axis})", pick(rng, "sum max argmin var size all")),
        6 => format!("{}({x})", pick(rng, "- ~ f sum max size f16 u8")),
        7 => match rng.random_range(0..3) {
            0 => format!("index(shape=[{x}, {y}])"),
            1 => format!("uniform({x})"),
            _ => "index(-1)".to_owned(),
        },
        _ => {
            let function = Function::all().choose(rng).unwrap();
            format!("{}({})", function.name, [x, y, z][..function.operands().len()].join(", "))
        }
    }
}

fn program(rng: &mut StdRng) -> String {
    let [x, y] = [3, 2].map(|depth| expression(rng, depth));
    let mut source = match rng.random_range(0..4) {
        0 => format!("let t = {x}; a = t; y = {y}"),
        1 => format!(
            "kernel k(a: f64[n, m], b: mut f64[m], c: i64) -> (y: f64[n]) {{ y = {x}; b = {y} }}"
        ),
        _ => x,
    } + "; fn f(v) { let w = v * v; w + 1 }";
    while rng.random_ratio(1, 4) {
        let at = source.floor_char_boundary(rng.random_range(0..source.len()));
        let end = source.floor_char_boundary(at + rng.random_range(0..3));
        source.replace_range(at..end, DAMAGE.choose(rng).unwrap());
    }
    source
}

/// A call whose kind comes from `kind`, and whose extents and values come from `rng`.
fn call(definition: &Definition, kind: u64, rng: &mut StdRng) -> Call {
    let kind = &mut StdRng::seed_from_u64(kind);
    let mut words = Vec::new();
    let shape = |rank: usize, kind: &mut StdRng, rng: &mut StdRng| {
        let extent = |_| if kind.random_ratio(1, 3) { "1" } else { pick(rng, "2 2 2 2 2 3 0") };
        format!("[{}]", (0..rank).map(extent).collect::<Vec<_>>().join(","))
    };
    for operand in definition.operands() {
        let (ty, rank) = match &operand.declaration {
            Some(declared) => (declared.ty, declared.shape.as_ref().map(Vec::len)),
            None => (*Type::ALL.choose(kind).unwrap(), kind.random_range(0..6usize).checked_sub(2)),
        };
        let value = match rank {
            _ if operand.access == Access::Write && kind.random_ratio(2, 3) => continue,
            Some(rank) => format!("{ty}{}", shape(rank, kind, rng)),
            None if ty.is_float() => pick(rng, "0.5 -2.0 1e300 inf").to_owned(),
            None => pick(rng, "0 1 2 2 3 -1 300").to_owned(),
        };
        words.push(format!("{}={value}", operand.name));
    }
    if kind.random_ratio(1, 4) {
        words.push(format!("--shape={}", shape(kind.random_range(0..3), kind, rng)));
    }
    Call::new(&words.join(" "))
}

/// Whether the program checked. If so, a second call of the kind binds exactly if it checks too.
fn try_program(source: &str, rng: &mut StdRng) -> Result<(), lanefuse_frontend::Diagnostic> {
    let definition = Definition::parse(source)?;
    if let Ok(checked) = definition.check_declared() {
        assert_eq!(checked.graph().verify(), Ok(()));
    }
    let kind = rng.random();
    let [first, second] = [(); 2].map(|()| call(&definition, kind, rng));
    let checked = first.check(&definition)?;
    let again = second.check(&definition);
    assert_eq!(second.bind(&definition, &checked).is_some(), again.is_ok(), "{first:?} {second:?}");
    assert_eq!(again?.graph(), checked.graph(), "{first:?} {second:?}");
    Ok(())
}

#[test]
fn random_programs() {
    let rounds = std::env::var("LANEFUSE_FUZZ_ROUNDS").map_or(20_000, |text| text.parse().unwrap());
    let mut sound = 0;
    for seed in 0..rounds {
        let mut rng = StdRng::seed_from_u64(seed);
        let source = program(&mut rng);
        let attempt = || try_program(&source, &mut rng).map_err(|error| error.to_string());
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(attempt));
        sound += u64::from(outcome.unwrap_or_else(|_| panic!("seed {seed}: {source:?}")).is_ok());
    }
    assert!(sound > rounds / 10, "only {sound} programs were sound");
}
