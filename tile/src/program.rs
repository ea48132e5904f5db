//! Programs: their parts, the rules that they keep, and their text form.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;

use crate::isa::{INSTRUCTION_BYTES, Instruction, Opcode, Unit};

/// What a worker issues at once. Both halves read their registers before either writes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bundle {
    /// An integer instruction, a memory access or a branch.
    pub main: Option<Instruction>,
    /// A floating-point instruction.
    pub aux: Option<Instruction>,
}

impl Bundle {
    /// The one or two instructions.
    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.main.iter().chain(&self.aux)
    }
}

impl From<Instruction> for Bundle {
    fn from(instruction: Instruction) -> Bundle {
        match instruction.opcode.info().unit {
            Unit::Aux => Bundle { main: None, aux: Some(instruction) },
            _ => Bundle { main: Some(instruction), aux: None },
        }
    }
}

impl fmt::Display for Bundle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.main, &self.aux) {
            (Some(main), Some(aux)) => write!(f, "{{ {:<28} ; {aux} }}", main.to_string()),
            (Some(lone), None) | (None, Some(lone)) => lone.fmt(f),
            (None, None) => Ok(()),
        }
    }
}

/// Where a [`Field`] lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    /// In the state that all workers of the vertex share, at `mvertex`.
    State,
    /// In each worker's frame, at `mworker`.
    Worker,
}

/// A word that whoever launches a vertex must fill in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    /// What the offset counts from.
    pub base: Base,
    /// Its place, in bytes.
    pub offset: u32,
    /// What it holds.
    pub name: String,
}

/// An entry point of a program.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Vertex {
    /// Its name.
    pub name: String,
    /// How it goes through its data, for people to read.
    pub kind: String,
    /// The place of its first bundle. Its code runs up to the next vertex's.
    pub entry: usize,
    /// The size of each worker's frame, which is aligned to 8.
    pub frame_bytes: u32,
    /// The words that it reads from its state and its frames.
    pub fields: Vec<Field>,
    /// The fields that point to buffers of which no two may share a bank.
    pub banked: Vec<String>,
}

/// What every tile in use holds: constants from address 0, and then code.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Program {
    /// The constants.
    pub data: Vec<u32>,
    /// The code of all vertices.
    pub code: Vec<Bundle>,
    /// The entry points, in the order of their code.
    pub vertices: Vec<Vertex>,
    /// How the caller launches them, a step a line, unless each just runs once in turn.
    pub order: Vec<String>,
}

/// A bundle that no worker could run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("bundle {place}: {reason}")]
pub struct InvalidProgram {
    /// The bundle's place in [`Program::code`].
    pub place: usize,
    /// What is wrong with it.
    pub reason: String,
}

impl Program {
    /// The memory that the constants and the code take on a tile.
    pub fn bytes(&self) -> u64 {
        let instructions = self.code.iter().flat_map(Bundle::instructions).count() as u64;
        4 * self.data.len() as u64 + u64::from(INSTRUCTION_BYTES) * instructions
    }

    /// The places of a vertex's bundles.
    pub fn code_of(&self, vertex: usize) -> Range<usize> {
        let end = self.vertices.get(vertex + 1).map_or(self.code.len(), |next| next.entry);
        self.vertices[vertex].entry..end
    }

    /// The places that branches and loops name.
    pub(crate) fn labels(&self) -> BTreeSet<usize> {
        self.code.iter().filter_map(|bundle| bundle.main.as_ref()?.target()).collect()
    }

    /// Checks the rules that hold on every machine.
    pub fn verify(&self) -> Result<(), InvalidProgram> {
        for place in 0..self.code.len() {
            self.verify_bundle(place).map_err(|reason| InvalidProgram { place, reason })?;
        }
        for (k, vertex) in self.vertices.iter().enumerate() {
            let last = self.code.get(self.code_of(k)).and_then(|code| code.last()?.main.as_ref());
            if !last.is_some_and(|last| matches!(last.opcode, Opcode::Exit | Opcode::Branch)) {
                let reason = format!("vertex `{}` must end with `exit` or `br`", vertex.name);
                return Err(InvalidProgram {
                    place: self.code_of(k).end.saturating_sub(1),
                    reason,
                });
            }
        }
        Ok(())
    }

    fn verify_bundle(&self, place: usize) -> Result<(), String> {
        let bundle = &self.code[place];
        let is_aux = |instruction: &Instruction| instruction.opcode.info().unit == Unit::Aux;
        if bundle.main.as_ref().is_some_and(is_aux) || !bundle.aux.as_ref().is_none_or(is_aux) {
            return Err("a bundle is one main instruction and then one aux instruction".into());
        }
        let mut written = 0u32;
        for instruction in bundle.instructions() {
            let (name, slots) = (instruction.opcode.info().name, instruction.opcode.info().slots);
            if instruction.operands.len() != slots.len() {
                return Err(format!("`{name}` takes {} operands", slots.len()));
            }
            if let Some((slot, found)) = instruction.slots().find(|&(slot, x)| !slot.accepts(x)) {
                let to = if slot.writes { " to write" } else { "" };
                return Err(format!("`{name}` needs {}{to}, not `{found}`", slot.class));
            }
            for register in instruction.written() {
                if written & 1 << register != 0 {
                    return Err("the bundle writes one register twice".into());
                }
                written |= 1 << register;
            }
        }
        let Some(main) = &bundle.main else { return Ok(()) };
        let Some(target) = main.target() else { return Ok(()) };
        if target >= self.code.len() {
            return Err("the label has no instruction after it".into());
        }
        let repeats = |bundle: &Bundle| {
            let main = bundle.main.as_ref();
            bundle.aux.is_some() && main.is_some_and(|x| x.opcode.info().unit != Unit::Control)
        };
        let body = self.code.get(place + 1..target).unwrap_or_default();
        if main.opcode == Opcode::Repeat && (body.is_empty() || !body.iter().all(repeats)) {
            return Err("`rpt` repeats only full bundles without branches; \
                        pad with `nop` or `fnop`, or loop with `brnzdec`"
                .into());
        }
        Ok(())
    }
}

/// The text form, which [`str::parse`] reads back.
impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.order.iter().try_for_each(|step| writeln!(f, ".order {step}"))?;
        for words in self.data.chunks(8) {
            f.write_str(".data")?;
            words.iter().try_for_each(|word| write!(f, " {word:#010x}"))?;
            writeln!(f)?;
        }
        let labels = self.labels();
        for (k, vertex) in self.vertices.iter().enumerate() {
            let gap =
                if k == 0 && self.data.is_empty() && self.order.is_empty() { "" } else { "\n" };
            writeln!(f, "{gap}.vertex {}", vertex.name)?;
            if !vertex.kind.is_empty() {
                writeln!(f, ".kind {}", vertex.kind)?;
            }
            for Field { base, offset, name } in &vertex.fields {
                let base = if *base == Base::State { "state" } else { "worker" };
                writeln!(f, ".{base} {offset} {name}")?;
            }
            if !vertex.banked.is_empty() {
                writeln!(f, ".banked {}", vertex.banked.join(" "))?;
            }
            writeln!(f, ".frame {}", vertex.frame_bytes)?;
            for place in self.code_of(k) {
                if labels.contains(&place) {
                    writeln!(f, "L{place}:")?;
                }
                writeln!(f, "    {}", self.code[place])?;
            }
        }
        Ok(())
    }
}
