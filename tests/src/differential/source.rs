//! Random expressions. The front end says which are well typed, so every mix that it allows occurs.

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

/// Grows expressions over the arguments of a [`Case`], each from the ones before.
pub struct Grower {
    /// The case with one element in each array, for asking types.
    probe: Case,
    leaves: usize,
    /// The arguments, then the expressions, with their types.
    terms: Vec<(String, Type)>,
}

impl Grower {
    /// Starts from the arrays and scalars of `case`.
    pub fn new(case: &Case) -> Grower {
        let single = |ty| Data::from_fn(ty, Layout::dense(&[1], Place::AtEnd), |_| 1.into());
        let arrays = case.arrays.iter().map(|(name, data)| (name.clone(), single(data.ty)));
        let probe =
            Case { arrays: arrays.collect(), scalars: case.scalars.clone(), ..Case::new("") };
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
            if let Ok(outputs) = self.probe.interpret() {
                self.terms.push((self.probe.source.clone(), outputs[0].1.ty()));
            }
        }
        self.terms[wanted - 1].0.clone()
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
        let mut other = || match dice.pick(&short) {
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
        match dice.between(0, 19) {
            0..=5 => format!("({a} {} {b})", dice.pick(&OPERATORS)),
            6 => format!("({}{first})", dice.pick(&["-", "~", "!"])),
            7 | 8 => format!("{}({first})", dice.pick(&Type::ALL)),
            9 => format!("bitcast({}, {})", no_nan(&first, ty), dice.pick(&Type::ALL)),
            10 => {
                format!("where({a} {} {b}, {}, {first})", dice.pick(&OPERATORS[12..18]), texts[2])
            }
            11 => match dice.between(0, 6) {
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
fn no_nan(text: &str, ty: Type) -> String {
    if ty.is_float() { format!("where(is_nan({text}), 1, {text})") } else { text.into() }
}
