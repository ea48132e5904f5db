//! Random scripts of views and updates, a statement at a time. The front end gives each value's
//! shape, and says which proposals are well formed.

use lanefuse::{Argument, Kernel, Scalar, Type};

use super::{Case, Data, Dice, Layout};

/// How often a step is tried before the script goes on without it.
const ATTEMPTS: usize = 12;
const MOST_AXES: usize = 5;

/// A named array of a [`Chain`].
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the names say it")]
pub struct Value {
    pub name: String,
    pub ty: Type,
    pub shape: Vec<usize>,
    pub is_assignable: bool,
}

/// Proposes an expression of a value, or a statement with its `;`. It need not be well formed.
pub type Step = fn(&mut Chain, &mut Dice, &Value) -> String;

/// A script that is being grown, with its arguments.
pub struct Chain {
    /// The arguments, with no script.
    arguments: Case,
    /// What each array's layout was drawn from, so that other extents can lie alike.
    layout_seeds: Vec<u64>,
    /// The inputs, then the temporaries.
    values: Vec<Value>,
    /// Each statement, and the value that it names or assigns.
    statements: Vec<(String, usize)>,
    /// The `fn`s that have been proposed, each without its name, which is `f` and its place.
    functions: Vec<String>,
    /// How many loops are being grown.
    depth: usize,
    /// The most elements in a value.
    budget: usize,
    /// One number in so many comes from an argument.
    arguments_one_in: usize,
}

fn any_data(dice: &mut Dice, ty: Type, shape: &[usize], layout_seed: u64) -> Data {
    // Many infinities and NaNs would leave a stencil or a sum with nothing else.
    let odd_one_in = dice.pick(&[50, usize::MAX, usize::MAX, usize::MAX]);
    Data::mixed(dice, ty, Layout::any(&mut Dice::new(layout_seed), shape), odd_one_in)
}

impl Chain {
    /// Starts from two arrays of one type and shape, `a` and `b`, each in any layout.
    pub fn new(dice: &mut Dice, ty: Type, shape: &[usize], budget: usize) -> Chain {
        let first = dice.bits();
        let layout_seeds = vec![first, if dice.one_in(2) { first } else { dice.bits() }];
        let (mut arguments, mut values) = (Case::default(), Vec::new());
        for (name, &seed) in ["b", "a"].into_iter().zip(&layout_seeds) {
            arguments = arguments.with(name, any_data(dice, ty, shape, seed));
            values.push(Value { name: name.into(), ty, shape: shape.into(), is_assignable: true });
        }
        let arguments_one_in = dice.pick(&[2, 5, 5, usize::MAX]);
        let (statements, functions) = (Vec::new(), Vec::new());
        Chain {
            arguments,
            layout_seeds,
            values,
            statements,
            functions,
            depth: 0,
            budget,
            arguments_one_in,
        }
    }

    /// Adds a statement from one of `steps`, usually of the newest value, if any suits.
    pub fn grow(&mut self, dice: &mut Dice, steps: &[Step]) {
        for _ in 0..ATTEMPTS {
            let newest = self.statements.last().map_or(self.values.len() - 1, |last| last.1);
            let value =
                if dice.one_in(6) { dice.pick(&self.values) } else { self.values[newest].clone() };
            let proposal = dice.pick(steps)(self, dice, &value);
            if self.accept(dice, proposal).is_some() {
                return;
            }
        }
    }

    /// Adds a loop around the statements that `body` grows, if they assign something from outside
    /// and the front end takes it. If they are elementwise, each element may stop on its own.
    pub fn repeat(
        &mut self,
        dice: &mut Dice,
        is_elementwise: bool,
        body: impl FnOnce(&mut Chain, &mut Dice),
    ) {
        let (first, outside) = (self.statements.len(), self.values.len());
        let newest = self.statements.last().map_or(outside - 1, |last| last.1);
        self.depth += 1;
        // The body is typed as if it ran once.
        let counter = self.counter();
        self.statements.push((format!("let {counter} = 1;"), newest));
        body(self, dice);
        self.depth -= 1;
        let inside = self.statements.split_off(first).split_off(1);
        self.values.truncate(outside);
        let assigned: Vec<_> = inside.iter().map(|it| it.1).filter(|&it| it < outside).collect();
        let Some(&last) = assigned.last() else { return };
        let condition = match dice.between(0, 5) {
            2..=4 if is_elementwise => {
                format!(" while f32({}) < 3 * {counter}", self.values[last].name)
            }
            0 => format!(" while {counter} < {}", self.number(dice, 0, 3)),
            1 => format!(" while sum(f32({})) * {counter} < 100", self.values[last].name),
            _ => String::new(),
        };
        let range = format!("{}..{}", self.number(dice, 0, 1), self.number(dice, 1, 5));
        let body: String = inside.iter().map(|it| format!("{} ", it.0)).collect();
        self.statements.push((format!("for {counter} in {range}{condition} {{ {body}}}"), last));
        // Empty statements note what else it assigns.
        self.statements.extend(assigned.into_iter().map(|place| (String::new(), place)));
        if infer(&self.arguments, &(self.script(self.statements.len()) + "probe = a;")).is_none() {
            self.statements.truncate(first);
        }
    }

    /// The counter of the innermost loop that is being grown, or else 1.
    pub fn counter(&self) -> String {
        if self.depth == 0 { "1".into() } else { format!("r{}", self.depth) }
    }

    /// Names a function such as `(x) = x + 1`, which the script defines if it uses it.
    pub fn function(&mut self, text: String) -> String {
        self.functions.push(text);
        format!("f{}_", self.functions.len() - 1)
    }

    fn definitions(&self, code: &str) -> String {
        let named = self.functions.iter().enumerate().map(|(k, text)| (format!("f{k}_"), text));
        let used = named.filter(|(name, _)| code.contains(name));
        used.map(|(name, text)| format!("fn {name}{text}; ")).collect()
    }

    fn accept(&mut self, dice: &mut Dice, proposal: String) -> Option<()> {
        let script = self.definitions(&proposal) + &self.script(self.statements.len());
        if proposal.ends_with(';') {
            infer(&self.arguments, &format!("{script}{proposal} probe = a;"))?;
            let target = proposal.split([' ', '[']).next()?;
            let place = self.values.iter().position(|value| value.name == target)?;
            self.statements.push((proposal, place));
            return Some(());
        }
        let (ty, shape) = infer(&self.arguments, &format!("{script}probe = {proposal};"))?.pop()?;
        // Empty arrays and single numbers end a chain's interest, so few are kept.
        let is_dull = shape.iter().product::<usize>() < 2 && !dice.one_in(6);
        (self.has_room(&shape, 1) && shape.len() <= MOST_AXES && !is_dull).then_some(())?;
        let (name, is_assignable) = (format!("t{}", self.statements.len()), dice.one_in(3));
        let keyword = if is_assignable { "let mut" } else { "let" };
        // The cast changes nothing, but lets a narrow integer that may have wrapped be widened.
        let is_narrow = ty.is_integer() && (ty.bytes() < 4 || !ty.is_signed());
        let value = if is_narrow { format!("{ty}({proposal})") } else { proposal };
        self.statements.push((format!("{keyword} {name} = {value};"), self.values.len()));
        self.values.push(Value { name, ty, shape, is_assignable });
        Some(())
    }

    fn has_room(&self, shape: &[usize], budgets: usize) -> bool {
        shape.iter().map(|&extent| extent.max(1)).product::<usize>() <= budgets * self.budget
    }

    /// A number from `low` to `high`: a literal, or a new argument, weak or typed.
    pub fn number(&mut self, dice: &mut Dice, low: i64, high: i64) -> String {
        let value = low + dice.between(0, (high - low).max(0) as usize) as i64;
        if !dice.one_in(self.arguments_one_in) {
            return value.to_string();
        }
        let Case { weak, scalars, .. } = &mut self.arguments;
        let name = format!("k{}", weak.len() + scalars.len());
        let ty = dice.pick(&[Type::I32, Type::I64, Type::I8, Type::U32, Type::U64]);
        if dice.one_in(3) && (ty.limits().0..=ty.limits().1).contains(&value.into()) {
            scalars.push((name.clone(), Scalar::from_integer(ty, value.into())));
            return name;
        }
        let (offset, text) = dice.pick(&[(0, ""), (0, ""), (1, " - 1"), (-2, " + 2")]);
        weak.push((name.clone(), value + offset));
        if text.is_empty() { name } else { format!("({name}{text})") }
    }

    /// Any value that passes a test, or else `x`.
    pub fn other(&self, dice: &mut Dice, x: &Value, suits: impl Fn(&Value) -> bool) -> Value {
        let suitable: Vec<_> = self.values.iter().filter(|value| suits(value)).collect();
        if suitable.is_empty() { x } else { dice.pick(&suitable) }.clone()
    }

    fn script(&self, statements: usize) -> String {
        let texts = self.statements[..statements].iter().filter(|it| !it.0.is_empty());
        let code: String = texts.map(|(text, _)| format!("{text} ")).collect();
        self.definitions(&code) + &code
    }

    /// The first statements, with an output for each temporary that no later one reads.
    fn finished(&self, statements: usize) -> String {
        let (mut script, statements) = (self.script(statements), &self.statements[..statements]);
        for (place, value) in self.values.iter().enumerate().skip(self.layout_seeds.len()) {
            let Some(last) = statements.iter().rposition(|it| it.1 == place) else { continue };
            let mut later = statements[last + 1..].iter();
            if !later.any(|it| it.0.split(|c: char| !c.is_alphanumeric()).any(|w| w == value.name))
            {
                script += &format!("y{} = {}; ", &value.name[1..], value.name);
            }
        }
        if statements.is_empty() { "y = a;".into() } else { script.trim_end().into() }
    }

    /// The script so far, with its arguments.
    pub fn case(&self) -> Case {
        let simpler = (1..self.statements.len()).map(|count| self.finished(count)).collect();
        Case { source: self.finished(self.statements.len()), simpler, ..self.arguments.clone() }
    }

    /// The same script with extents and numbers a little different, unless a value would grow too
    /// large. The script may refuse them.
    pub fn another_call(&self, dice: &mut Dice) -> Option<Case> {
        let mut case = Case { simpler: Vec::new(), ..self.case() };
        let change = |dice: &mut Dice| dice.pick(&[0, 0, 0, 0, 1, -1, 1, -1, 2, -3]);
        let resize = |&extent: &usize| extent.saturating_add_signed(change(dice));
        let shape: Vec<_> = self.values[0].shape.iter().map(resize).collect();
        for ((_, data), &seed) in case.arrays.iter_mut().zip(&self.layout_seeds) {
            *data = any_data(dice, data.ty, &shape, seed);
        }
        case.weak.iter_mut().for_each(|(_, value)| *value += change(dice) as i64);
        for (_, value) in &mut case.scalars {
            let (changed, (min, max)) =
                (value.to_integer() + change(dice) as i128, value.ty().limits());
            *value = Scalar::from_integer(value.ty(), changed.clamp(min, max));
        }
        let outputs = self.values.iter().map(|value| format!("probe_{0} = {0};", value.name));
        let probe = self.script(self.statements.len()) + &outputs.collect::<String>();
        let values = infer(&case, &probe).unwrap_or_default();
        values.iter().all(|(_, shape)| self.has_room(shape, 4)).then_some(case)
    }
}

/// The type and shape of each output of a script on a case's arguments, if it takes them.
fn infer(case: &Case, source: &str) -> Option<Vec<(Type, Vec<usize>)>> {
    let kernel = Kernel::parse(source).ok()?;
    let (mut call, inputs) = (kernel.call(), kernel.inputs());
    for (name, data) in case.arrays.iter().filter(|(name, _)| inputs.contains(&name.as_str())) {
        let description = format!("{}{:?}", data.ty, data.layout.shape).replace(' ', "");
        call = call.describe(name, &description).expect("a type and a shape");
    }
    let typed = case.scalars.iter().map(|(name, value)| (name, Argument::from(*value)));
    let weak = case.weak.iter().map(|(name, value)| (name, Argument::from(*value)));
    for (name, value) in typed.chain(weak).filter(|(name, _)| inputs.contains(&name.as_str())) {
        call = call.input(name, value);
    }
    let typed = call.specialize().ok()?;
    typed.outputs().iter().map(|output| Some((output.ty, output.shape.clone()?))).collect()
}
