//! The text form of the loop IR. Values are numbered in order, and constants stand where used.

use std::fmt::{self, Write};

use super::{Control, Function, Kind, Opcode, Program, Value, VectorOp};
use crate::program::{Action, write_actions};

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (k, argument) in self.interface.arguments.iter().enumerate() {
            writeln!(f, "argument {k}: {}", words(argument))?;
        }
        for (k, bytes) in self.interface.scratch.iter().enumerate() {
            writeln!(f, "scratch {k}: {bytes} bytes")?;
        }
        if self.interface.actions.iter().any(|action| !matches!(action, Action::Run(_))) {
            write_actions(f, &self.interface.actions, ["nest", "scratch"], 0)?;
        }
        for (k, (nest, function)) in self.interface.nests.iter().zip(&self.functions).enumerate() {
            let extents: Vec<_> = nest.axes.iter().map(|axis| axis.extent.to_string()).collect();
            write!(f, "\nnest {k} over [{}]", extents.join(", "))?;
            if !nest.workspace.is_zero() {
                write!(f, " with {} bytes of workspace", nest.workspace)?;
            }
            write!(f, " {function}")?;
        }
        Ok(())
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut printer = Printer {
            function: self,
            numbers: vec![0; self.insts.len()],
            next: 0,
            text: String::new(),
        };
        printer.region(0, 1)?;
        writeln!(f, "{{\n{}}}", printer.text)
    }
}

/// A derived `Debug` form as lower-case words: `LoadSplat(4)` gives `load_splat 4`.
fn words(item: impl fmt::Debug) -> String {
    let mut text = String::new();
    for c in format!("{item:?}").chars() {
        if c.is_uppercase() && text.ends_with(char::is_lowercase) {
            text.push('_');
        }
        text.push(if c.is_alphanumeric() || c == '-' { c.to_ascii_lowercase() } else { ' ' });
    }
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

struct Printer<'f> {
    function: &'f Function,
    numbers: Vec<u32>,
    next: u32,
    text: String,
}

impl Printer<'_> {
    fn name(&self, value: Value) -> String {
        match self.function[value].opcode {
            Opcode::Integer(integer) => integer.to_string(),
            Opcode::Constant(constant) => constant.to_string(),
            _ => format!("%{}", self.numbers[value.index()]),
        }
    }

    fn names(&self, values: impl IntoIterator<Item = Value>) -> String {
        values.into_iter().map(|value| self.name(value)).collect::<Vec<_>>().join(", ")
    }

    fn define(&mut self, value: Value) -> String {
        self.numbers[value.index()] = self.next;
        self.next += 1;
        match self.function[value].kind {
            Kind::Lanes(ty) => format!("{}: {ty}", self.name(value)),
            Kind::Mask(bytes) => format!("{}: mask{}", self.name(value), 8 * bytes),
            Kind::Index | Kind::Effect => self.name(value),
        }
    }

    fn mnemonic(&self, opcode: Opcode) -> String {
        match opcode {
            Opcode::Apply(op) => op.name().into(),
            Opcode::Index(op) => words(op),
            Opcode::Vector(VectorOp::Pattern(k)) => {
                format!("pattern {:02x?}", self.function.patterns[k as usize])
            }
            Opcode::Vector(VectorOp::Shuffle(k)) => {
                format!("shuffle {:?}", self.function.patterns[k as usize])
            }
            Opcode::Vector(op) => words(op).replace("address ", ""),
            _ => words(opcode),
        }
    }

    fn region(&mut self, region: u32, depth: usize) -> fmt::Result {
        let (function, indent) = (self.function, "  ".repeat(depth));
        for &value in &function.regions[region as usize].body {
            let inst = &function[value];
            let args = self.names(inst.args.iter().copied());
            let line = match inst.opcode {
                Opcode::Integer(_) | Opcode::Constant(_) => continue,
                Opcode::Region(control, inner) => self.nested(control, inner, &args, depth)?,
                opcode if inst.kind == Kind::Effect => format!("{} {args}", self.mnemonic(opcode)),
                opcode => format!("{} = {} {args}", self.define(value), self.mnemonic(opcode)),
            };
            writeln!(self.text, "{indent}{}", line.trim_end())?;
        }
        Ok(())
    }

    /// Prints a region up to its closing line, which it returns.
    fn nested(
        &mut self,
        control: Control,
        id: u32,
        args: &str,
        depth: usize,
    ) -> Result<String, fmt::Error> {
        let (region, indent) = (&self.function.regions[id as usize], "  ".repeat(depth));
        let counted = region
            .counter
            .map(|counter| format!("{} in {}", self.define(counter), args.replace(", ", "..")));
        let mut head = match (control, counted.unwrap_or_default()) {
            (Control::For(1), counted) => format!("for {counted}"),
            (Control::For(step), counted) => format!("for {counted} step {step}"),
            (Control::Lanes, counted) => format!("lanes {counted}"),
            (Control::IfAny, _) => format!("if any {args}"),
            (Control::WhileAny, _) => "while any".into(),
        };
        for carried in &region.carried {
            write!(head, ", {} = {}", self.define(carried.parameter), self.name(carried.initial))?;
        }
        writeln!(self.text, "{indent}{head} {{")?;
        self.region(id, depth + 1)?;
        if region.carried.is_empty() {
            return Ok("}".into());
        }
        writeln!(
            self.text,
            "{indent}  next {}",
            self.names(region.carried.iter().map(|carried| carried.next))
        )?;
        let results: Vec<_> =
            region.carried.iter().map(|carried| self.define(carried.result)).collect();
        Ok(format!("}} -> {}", results.join(", ")))
    }
}
