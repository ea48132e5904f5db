//! Runs a checked kernel on the interpreter.

use lanefuse_frontend::{Argument, Definition, Number};
use lanefuse_ir::Scalar;
use lanefuse_ir::graph::{Role, simplify};
use lanefuse_ir::interpret::{self, Memory};

use crate::Call;

struct Operands(Vec<Vec<Scalar>>);

impl Memory for Operands {
    fn load(&self, operand: usize) -> impl Iterator<Item = Scalar> {
        self.0[operand].iter().copied()
    }

    fn store(&mut self, operand: usize, elements: impl Iterator<Item = Scalar>) {
        self.0[operand] = elements.collect();
    }
}

/// What a call writes, as in `f32[2]:0.5,1`, or its error and then its updated inputs. An array's
/// elements follow it in the same way, or else are 0, 1, 2 and so on.
pub fn run(source: &str, call: &str) -> String {
    match Definition::parse(source) {
        Ok(definition) => run_definition(&definition, call),
        Err(error) => error.message().to_owned(),
    }
}

pub fn run_definition(definition: &Definition, text: &str) -> String {
    let words =
        Vec::from_iter(text.split(' ').map(|word| word.split_once(':').unwrap_or((word, ""))));
    let call = Call::new(&Vec::from_iter(words.iter().map(|word| word.0)).join(" "));
    let checked = match call.check(definition) {
        Ok(checked) => checked,
        Err(error) => return error.message().to_owned(),
    };
    let (graph, extents) = (simplify(checked.graph()), call.bind(definition, &checked).unwrap());
    let mut operands = Operands(vec![Vec::new(); graph.operands.len()]);
    for (place, argument) in call.arguments(definition).unwrap().into_iter().enumerate() {
        let operand = &graph.operands[place];
        let given = words.iter().find(|word| word.0.split('=').next() == Some(&operand.name));
        let values = match (argument, given) {
            (Argument::Weak(value) | Argument::Typed(value), _) => vec![value],
            (Argument::Array { shape, .. }, Some((_, ""))) => {
                (0..shape.iter().product::<usize>() as i64).map(Scalar::from).collect()
            }
            (_, Some((_, values))) => {
                values.split(',').map(|it| it.parse::<Number>().unwrap().value).collect()
            }
            _ => Vec::new(),
        };
        operands.0[place] = values.into_iter().map(|value| value.cast(operand.ty)).collect();
    }
    interpret::run(&graph, &extents, &mut operands).unwrap();
    let status =
        operands.0[definition.operands().len()..].iter().map(|it| it[0].to_integer() as i64);
    let fault = Vec::from_iter(status).try_into().ok().and_then(|it| checked.fault(it, &extents));
    let mut shown = Vec::from_iter(fault.iter().map(|fault| fault.message().to_owned()));
    for (operand, values) in graph.operands.iter().zip(&operands.0) {
        if operand.role == Role::Update || operand.role == Role::Output && fault.is_none() {
            let shape = operand.shape.iter().map(|dim| extents[dim.0 as usize].to_string());
            let values = values.iter().map(|value| value.to_f64().to_string());
            let [shape, values] = [Vec::from_iter(shape), values.collect()].map(|it| it.join(","));
            shown.push(format!("{}[{shape}]:{values}", operand.ty));
        }
    }
    shown.join(" ")
}

/// Checks that each source, with those of the `arguments` that it names, gives what is beside it.
#[track_caller]
pub fn assert_runs(arguments: &str, cases: &[(&str, &str)]) {
    let sources: Vec<_> = cases.iter().map(|case| case.0).collect();
    let calls = crate::views::with_arguments(arguments, &sources);
    let wrong = calls.iter().zip(cases).filter_map(|((source, call), (_, wanted))| {
        let found = run(source, call);
        (found != *wanted).then(|| format!("{source}\n  gives {found}\n  not   {wanted}\n"))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
}
