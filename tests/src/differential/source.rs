//! Random expressions. The front end says which are well typed, so every mix that it allows occurs.

use std::collections::HashSet;

use lanefuse::{BinaryOpType, TernaryOpType, Type, UnaryOpType};
use lanefuse_ir::Op;

use super::{Case, Data, Dice, Layout, Place};

const OPERATORS: [&str; 20] = [
    "+", "-", "*", "/", "//", "%", "**", "&", "|", "^", "<<", ">>", "==", "!=", "<", "<=", ">",
    ">=", "&&", "||",
];

/// Numbers that passes treat specially, and a few that they do not.
const LITERALS: [&str; 30] = [
    "0", "1", "(-1)", "2", "(-2)", "3", "4", "5", "7", "8", "(-8)", "10", "15", "16", "31", "33",
    "64", "127", "(-128)", "255", "1000", "65536", "0.0", "(-0.0)", "0.5", "1.0", "2.5", "(-0.1)",
    "inf", "nan",
];

/// How many elements a new expression is tried on.
const SAMPLE: usize = 32;

/// Grows expressions over the arguments of a [`Case`], each from the ones before. Left to chance,
/// most would be constant and hide any fault below them, so few of those are kept.
pub struct Grower {
    /// The case with a sample of each array.
    probe: Case,
    leaves: usize,
    /// The arguments, then the expressions, with their types.
    terms: Vec<(String, Type)>,
}

impl Grower {
    /// Starts from the arrays and scalars of `case`.
    pub fn new(case: &Case) -> Grower {
        let sample = |(name, data): &(String, Data)| {
            let value = |k: usize| data.values.get(k).copied().unwrap_or((k as u8).into());
            (name.clone(), Data::from_fn(data.ty, Layout::dense(&[SAMPLE], Place::AtEnd), value))
        };
        let arrays = case.arrays.iter().map(sample).collect();
        let probe = Case { arrays, scalars: case.scalars.clone(), ..Case::default() };
        let arrays = case.arrays.iter().map(|(name, data)| (name.clone(), data.ty));
        let scalars = case.scalars.iter().map(|(name, scalar)| (name.clone(), scalar.ty()));
        let terms: Vec<_> = arrays.chain(scalars).collect();
        Grower { probe, leaves: terms.len(), terms }
    }

    /// Adds `steps` expressions of any operations, and gives the last.
    pub fn grow(&mut self, dice: &mut Dice, steps: usize) -> String {
        self.grow_with(dice, steps, Grower::any_operation)
    }

    /// As [`Grower::grow`], with cheap operations in which every operand shows.
    pub fn grow_simply(&mut self, dice: &mut Dice, steps: usize) -> String {
        self.grow_with(dice, steps, |grower, dice| {
            let [(a, _), (b, _), (c, _)] = grower.operands(dice);
            match dice.between(0, 7) {
                0 => format!("{}({a})", dice.pick(&Type::ALL)),
                1 => format!("where({b} < {c}, {a}, {b})"),
                _ => format!("({a} {} {b})", dice.pick(&["+", "-", "*", "+", "^"])),
            }
        })
    }

    fn grow_with(
        &mut self,
        dice: &mut Dice,
        steps: usize,
        propose: impl Fn(&Grower, &mut Dice) -> String,
    ) -> String {
        let wanted = self.terms.len() + steps;
        while self.terms.len() < wanted {
            self.probe.source = propose(self, dice);
            let Ok(outputs) = self.probe.interpret() else { continue };
            let values = &outputs[0].1;
            // Work on scalars alone is worth having, but not as the result.
            let is_hoisted = values.len() == 1 && self.terms.len() + 1 < wanted;
            let distinct = values.iter().filter(|x| !x.is_nan()).collect::<HashSet<_>>().len();
            let is_varied = distinct >= if values.ty() == Type::Bool { 2 } else { 5 };
            if is_varied || dice.one_in(if is_hoisted { 4 } else { 25 }) {
                let ty = values.ty();
                let text = self.wrapped_on_purpose(ty);
                self.terms.push((text, ty));
            }
        }
        self.terms[wanted - 1].0.clone()
    }

    /// The probe's expression, in a cast that changes nothing if only that lets it be widened.
    fn wrapped_on_purpose(&mut self, ty: Type) -> String {
        let text = std::mem::take(&mut self.probe.source);
        self.probe.source = format!("f64({text})");
        if ty.is_integer() && self.probe.interpret().is_err() {
            format!("{ty}({text})")
        } else {
            text
        }
    }

    /// Every expression so far, in the order that they grew.
    pub fn expressions(&self) -> Vec<String> {
        self.terms[self.leaves..].iter().map(|(text, _)| text.clone()).collect()
    }

    /// Three operands in any order but for the first, which is usually the newest expression.
    fn operands(&self, dice: &mut Dice) -> [(String, Type); 3] {
        let short: Vec<_> = self.terms.iter().filter(|(text, _)| text.len() < 200).collect();
        let has_grown = self.terms.len() > self.leaves;
        let first =
            if has_grown && !dice.one_in(4) { short[short.len() - 1] } else { dice.pick(&short) };
        let others: Vec<_> = short.iter().copied().filter(|&term| term != first).collect();
        let others = if others.is_empty() || dice.one_in(8) { &short } else { &others };
        let mut other = || match dice.pick(others) {
            _ if dice.one_in(4) => (dice.pick(&LITERALS).into(), first.1),
            // Promotion alone would make nearly everything `f64`.
            (text, ty) if *ty != first.1 && dice.one_in(2) => {
                (format!("{}({text})", first.1), first.1)
            }
            term => term.clone(),
        };
        [first.clone(), other(), other()]
    }

    fn any_operation(&self, dice: &mut Dice) -> String {
        let mut operands = self.operands(dice);
        let (first, ty) = operands[0].clone();
        if dice.one_in(4) {
            operands.swap(0, 1);
        }
        let texts = operands.map(|(text, _)| text);
        let call = |name: &str, arity: usize| format!("{name}({})", texts[..arity].join(", "));
        let [a, b, _] = &texts;
        match dice.between(0, 22) {
            0..=5 => format!("({a} {} {b})", dice.pick(&OPERATORS)),
            6 => format!("({}{first})", dice.pick(&["-", "~", "!"])),
            7 | 8 => format!("{}({first})", dice.pick(&Type::ALL)),
            9 => {
                let alike = Type::ALL.into_iter().filter(|to| to.bytes() == ty.bytes());
                format!("bitcast({}, {})", no_nan(&first, ty), dice.pick(&Vec::from_iter(alike)))
            }
            10 => {
                format!("where({a} {} {b}, {}, {first})", dice.pick(&OPERATORS[12..18]), texts[2])
            }
            // A known range lets the passes drop checks from what follows.
            11 | 12 => {
                let [low, high] = [(); 2].map(|()| dice.pick(&LITERALS));
                let limiting = dice.pick(&["&", "%", ">>", "//"]);
                dice.pick(&[
                    format!("clamp({first}, {low}, {high})"),
                    format!("round(clamp({first}, {low}, {high}))"),
                    format!("({first} {} {high})", limiting),
                    format!("min(abs({first}), {high})"),
                ])
            }
            13 => format!("{}({first})", dice.pick(&Type::ALL[1..9])),
            14 => match dice.between(0, 6) {
                0..=2 => call(dice.pick(&UnaryOpType::ALL).name(), 1),
                3..=5 => call(dice.pick(&BinaryOpType::ALL).name(), 2),
                _ => call(dice.pick(&TernaryOpType::ALL).name(), 3),
            },
            _ => match dice.pick(Op::ALL) {
                Op::CopySign => format!("copysign({b}, {})", no_nan(&first, ty)),
                op if op.info().is_function => call(op.name(), op.arity()),
                _ => format!("({a} {} {b})", dice.pick(&OPERATORS[..3])),
            },
        }
    }
}

/// A NaN's sign and payload may differ between targets, so nothing that reads them may get one.
pub(super) fn no_nan(text: &str, ty: Type) -> String {
    if ty.is_float() { format!("where(is_nan({text}), 1, {text})") } else { text.into() }
}
