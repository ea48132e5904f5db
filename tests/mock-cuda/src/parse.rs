//! Reads the part of PTX that lanefuse writes. `ptxas` checks the syntax; this trusts it.

use std::collections::HashMap;

use crate::compute::Ty;
use crate::memory::Memory;

/// The registers that a thread starts with, which come first in its register file.
pub const SPECIAL: [&str; 4] = ["%tid.x", "%ctaid.x", "%nctaid.x", "block_memory"];

#[derive(Clone, Debug)]
pub enum Operand {
    Register(usize),
    Immediate(u64),
    /// A register plus a number of bytes.
    Address(usize, u64),
    Parameter(usize),
    Vector(Vec<usize>),
    Label(usize),
}

#[derive(Debug)]
pub struct Instruction {
    pub text: String,
    /// A predicate, and the value for which the instruction runs.
    pub guard: Option<(usize, u64)>,
    pub name: String,
    /// What lies between the name and the types, such as `global.nc`.
    pub modifiers: String,
    /// The first and the last type suffix.
    pub types: [Ty; 2],
    pub operands: Vec<Operand>,
}

#[derive(Debug, Default)]
pub struct Entry {
    pub parameters: usize,
    pub registers: usize,
    pub instructions: Vec<Instruction>,
    /// The instruction that each label stands before.
    pub labels: HashMap<usize, usize>,
}

#[derive(Default)]
pub struct Module {
    pub entries: HashMap<String, Box<Entry>>,
    /// The address of each table.
    pub tables: HashMap<String, u64>,
}

/// The names that an entry point's instructions can use, beside the module's tables.
struct Scope {
    parameters: Vec<String>,
    registers: HashMap<String, usize>,
}

fn number(text: &str) -> u64 {
    match ["0x", "0f", "0d"].iter().find_map(|prefix| text.strip_prefix(prefix)) {
        Some(digits) => u64::from_str_radix(digits, 16).expect(text),
        None => text.parse::<i64>().expect(text) as u64,
    }
}

impl Module {
    pub fn parse(text: &str, memory: &mut Memory) -> Module {
        let mut module = Module::default();
        let mut lines = text.lines().map(|line| line.trim().trim_end_matches(';'));
        while let Some(line) = lines.next() {
            if let Some(table) = line.strip_prefix(".global .") {
                module.define_table(table, memory);
            } else if let Some(name) = line.strip_prefix(".visible .entry ") {
                let entry = module.entry(lines.by_ref().take_while(|&line| line != "}"));
                module.entries.insert(name.trim_end_matches('(').into(), Box::new(entry));
            }
        }
        module
    }

    fn define_table(&mut self, line: &str, memory: &mut Memory) {
        let (head, entries) = line.split_once("[] = ").expect(line);
        let (ty, name) = head.split_once(' ').expect(line);
        let width = Ty::parse(ty).expect(line).bytes();
        let entries = entries.trim_matches(['{', '}']).split(", ");
        let bytes = entries.flat_map(|entry| number(entry).to_le_bytes().into_iter().take(width));
        self.tables.insert(name.into(), memory.add(bytes.collect()));
    }

    fn entry<'t>(&self, lines: impl Iterator<Item = &'t str>) -> Entry {
        let registers = SPECIAL.into_iter().map(String::from).zip(0..).collect();
        let mut scope = Scope { parameters: Vec::new(), registers };
        let mut entry = Entry::default();
        for line in lines {
            if let Some(name) = line.strip_prefix(".param .u64 ") {
                scope.parameters.push(name.trim_end_matches(',').into());
            } else if let Some(label) = line.strip_suffix(':') {
                entry.labels.insert(number(&label[1..]) as usize, entry.instructions.len());
            } else if !line.starts_with(['.', '{', ')']) {
                entry.instructions.push(self.instruction(line, &mut scope));
            }
        }
        Entry { parameters: scope.parameters.len(), registers: scope.registers.len(), ..entry }
    }

    fn instruction(&self, text: &str, scope: &mut Scope) -> Instruction {
        let (mut guard, mut rest) = (None, text);
        if let Some((predicate, guarded)) = text.strip_prefix('@').and_then(|x| x.split_once(' ')) {
            let register = scope.register(predicate.trim_start_matches('!'));
            (guard, rest) = (Some((register, u64::from(!predicate.starts_with('!')))), guarded);
        }
        let (mnemonic, mut rest) = rest.split_once(' ').unwrap_or((rest, ""));
        let (types, words): (Vec<&str>, Vec<&str>) =
            mnemonic.split('.').partition(|word| Ty::parse(word).is_some());
        let ty = |word: Option<&&str>| Ty::parse(word.unwrap_or(&"b64")).expect(text);
        let mut operands = Vec::new();
        while !rest.is_empty() {
            let end =
                if rest.starts_with('{') { rest.find('}').map(|k| k + 1) } else { rest.find(',') };
            let (operand, others) = rest.split_at(end.unwrap_or(rest.len()));
            operands.push(self.operand(operand, scope));
            rest = others.trim_start_matches([',', ' ']);
        }
        Instruction {
            text: text.into(),
            guard,
            name: words[0].into(),
            modifiers: words[1..].join("."),
            types: [ty(types.first()), ty(types.last())],
            operands,
        }
    }

    fn operand(&self, text: &str, scope: &mut Scope) -> Operand {
        let inside = text.trim_matches(['[', ']', '{', '}']);
        match (text.as_bytes()[0], inside.split_once('+')) {
            (b'{', _) => Operand::Vector(inside.split(", ").map(|x| scope.register(x)).collect()),
            (b'[', Some((base, offset))) => Operand::Address(scope.register(base), number(offset)),
            (b'[', None) => {
                Operand::Parameter(scope.parameters.iter().position(|x| x == inside).expect(text))
            }
            (b'L', _) => Operand::Label(number(&text[1..]) as usize),
            (b'-' | b'0'..=b'9', _) => Operand::Immediate(number(text)),
            _ if self.tables.contains_key(text) => Operand::Immediate(self.tables[text]),
            _ => Operand::Register(scope.register(text)),
        }
    }
}

impl Scope {
    fn register(&mut self, name: &str) -> usize {
        let next = self.registers.len();
        *self.registers.entry(name.into()).or_insert(next)
    }
}
