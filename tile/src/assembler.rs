//! Reads the text form of a program.

use std::collections::HashMap;
use std::str::FromStr;

use crate::isa::{AUX_REGISTERS, Instruction, MAIN_REGISTERS, Opcode, Operand};
use crate::{Base, Bundle, Field, Program, Vertex};

/// Text that is not a program.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {reason}")]
pub struct AssemblyError {
    /// The line, counted from 1.
    pub line: usize,
    /// What is wrong with it.
    pub reason: String,
}

type Labels<'t> = HashMap<&'t str, u32>;

impl FromStr for Program {
    type Err = AssemblyError;

    fn from_str(text: &str) -> Result<Program, AssemblyError> {
        let mut program = Program::default();
        let mut labels = Labels::new();
        let mut bundles = Vec::new();
        for (line, text) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            let fail = |reason| AssemblyError { line, reason };
            let text = text.split('#').next().unwrap_or_default().trim();
            if let Some(text) = text.strip_prefix('.') {
                directive(&mut program, text, bundles.len()).map_err(fail)?;
            } else if let Some(label) = text.strip_suffix(':') {
                if labels.insert(label, bundles.len() as u32).is_some() {
                    return Err(fail(format!("the label `{label}` is defined twice")));
                }
            } else if !text.is_empty() {
                current(&mut program).map_err(fail)?;
                bundles.push((line, text));
            }
        }
        for &(line, text) in &bundles {
            let bundle = bundle(text, &labels).map_err(|reason| AssemblyError { line, reason })?;
            program.code.push(bundle);
        }
        program.verify().map_err(|invalid| AssemblyError {
            line: bundles.get(invalid.place).map_or(1, |&(line, _)| line),
            reason: invalid.reason,
        })?;
        Ok(program)
    }
}

fn current(program: &mut Program) -> Result<&mut Vertex, String> {
    program.vertices.last_mut().ok_or_else(|| "start with `.vertex NAME`".into())
}

fn first_word(text: &str) -> (&str, &str) {
    let (first, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (first, rest.trim())
}

fn directive(program: &mut Program, text: &str, place: usize) -> Result<(), String> {
    let (name, rest) = first_word(text);
    match name {
        "data" => {
            for word in rest.split_whitespace() {
                program.data.push(number(word)?);
            }
        }
        "order" => program.order.push(rest.into()),
        "vertex" => {
            program.vertices.push(Vertex { name: rest.into(), entry: place, ..Vertex::default() });
        }
        "kind" => current(program)?.kind = rest.into(),
        "frame" => current(program)?.frame_bytes = number(rest)?,
        "banked" => current(program)?.banked.extend(rest.split_whitespace().map(String::from)),
        "state" | "worker" => {
            let base = if name == "state" { Base::State } else { Base::Worker };
            let (offset, name) = first_word(rest);
            let field = Field { base, offset: number(offset)?, name: name.into() };
            current(program)?.fields.push(field);
        }
        _ => {
            return Err(format!(
                "`.{name}` is not a directive; \
                 use .order, .data, .vertex, .kind, .state, .worker, .banked or .frame"
            ));
        }
    }
    Ok(())
}

fn number<T: TryFrom<i64>>(text: &str) -> Result<T, String> {
    let value = match text.strip_prefix("0x") {
        Some(digits) => i64::from_str_radix(digits, 16),
        None => text.parse(),
    };
    let value = value.ok().and_then(|value| T::try_from(value).ok());
    value.ok_or_else(|| format!("`{text}` is not a number that fits here"))
}

fn bundle(text: &str, labels: &Labels<'_>) -> Result<Bundle, String> {
    let Some(inside) = text.strip_prefix('{') else {
        return instruction(text, labels).map(Bundle::from);
    };
    let halves = inside.strip_suffix('}').and_then(|inside| inside.split_once(';'));
    let (main, aux) = halves.ok_or("write a bundle on one line, as `{ MAIN ; AUX }`")?;
    Ok(Bundle { main: Some(instruction(main, labels)?), aux: Some(instruction(aux, labels)?) })
}

fn instruction(text: &str, labels: &Labels<'_>) -> Result<Instruction, String> {
    let (name, rest) = first_word(text.trim());
    let opcode = Opcode::ALL.iter().find(|opcode| opcode.info().name == name);
    let &opcode = opcode.ok_or_else(|| format!("`{name}` is not an instruction"))?;
    let operands = rest.split_terminator(',').map(|text| operand(text.trim(), labels));
    Ok(Instruction { opcode, operands: operands.collect::<Result<_, _>>()? })
}

fn operand(text: &str, labels: &Labels<'_>) -> Result<Operand, String> {
    if text.starts_with(|first: char| first == '-' || first.is_ascii_digit()) {
        return number(text).map(Operand::Immediate);
    }
    let mut registers = (0..MAIN_REGISTERS)
        .map(Operand::Main)
        .chain((0..AUX_REGISTERS).map(Operand::Aux))
        .chain((0..AUX_REGISTERS).step_by(2).map(Operand::Pair))
        .chain(Operand::NAMED.map(|(register, _)| register));
    registers
        .find(|register| register.to_string() == text)
        .or_else(|| labels.get(text).copied().map(Operand::Label))
        .ok_or_else(|| format!("`{text}` is not a register, a number or a label"))
}
