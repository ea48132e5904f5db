//! Prints the table of errors in `docs/functions.md`, and fails if one passes its bound.

use std::process::ExitCode;

use clap::Parser;
use lanefuse::{Error, Target};
use lanefuse_accuracy::{Finding, Subject, approximated};
use lanefuse_ir::{Op, Scalar, Type};

const ROUND: usize = 100_000;

/// Measures the greatest error of lanefuse's maths functions, in units of the last place.
#[derive(Parser)]
struct Options {
    /// The functions to measure [default: all]
    #[arg(value_parser = function)]
    functions: Vec<Op>,
    /// Rounds of 100,000 samples for each function and type that is not tried in full
    #[arg(long, default_value_t = 10)]
    rounds: u64,
    /// Sample the f32 functions of one operand too, instead of trying all 2^32 inputs
    #[arg(long)]
    quick: bool,
    /// The target to measure; all give the same bits
    #[arg(long, default_value = "native")]
    target: Target,
}

fn function(name: &str) -> Result<Op, String> {
    approximated().find(|&op| Op::function(name) == Some(op)).ok_or_else(|| {
        format!("use one of {}", approximated().map(Op::name).collect::<Vec<_>>().join(", "))
    })
}

/// Two cells of the table. The error is rounded up, so that it is a bound.
fn cells(subject: Subject, worst: Finding) -> String {
    let operands = worst.input.map(|x| Scalar::from_float(subject.ty, x).to_string());
    let error = (worst.error * 100.0).ceil() / 100.0;
    format!("{error:.2} | {}", operands[..subject.op.arity()].join(", "))
}

/// Prints one row, and says whether the function keeps its promise.
fn measure(op: Op, options: &Options) -> Result<bool, Error> {
    let bound = op.info().ulp_bound;
    let mut row = format!("| `{op}` | {} |", bound.map_or("none".into(), |ulp| ulp.to_string()));
    let mut is_within = true;
    for ty in [Type::F32, Type::F64] {
        let subject = Subject { op, ty, target: options.target };
        let worst = if ty == Type::F32 && op.arity() == 1 && !options.quick {
            subject.exhaust()?.worse(subject.sample(1, ROUND)?)
        } else {
            subject.sample(options.rounds, ROUND)?
        };
        row += &format!(" {} |", cells(subject, worst));
        is_within &= worst.error <= bound.map_or(f64::MAX, f64::from);
    }
    println!("{row}");
    Ok(is_within)
}

fn main() -> Result<ExitCode, Error> {
    let options = Options::parse();
    println!("| Function | Promised | f32 | At | f64 | At |\n|---|--:|--:|---|--:|---|");
    let mut status = ExitCode::SUCCESS;
    let is_wanted = |op: &Op| options.functions.is_empty() || options.functions.contains(op);
    for op in approximated().filter(is_wanted) {
        if !measure(op, &options)? {
            eprintln!("error: `{op}` is less accurate than promised");
            status = ExitCode::FAILURE;
        }
    }
    Ok(status)
}
