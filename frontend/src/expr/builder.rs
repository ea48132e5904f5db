//! A script that is checked as it grows.

use std::fmt;
use std::ops::{Deref, Range};
use std::sync::Arc;

use lanefuse_ir::Type;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::flat::Flat;
use super::terms::Lowered;
use super::text::Text;
use super::{Expr, Place, Script};
use crate::bind::Argument;
use crate::check::{Inferred, Paused};
use crate::definition::Definition;
use crate::diagnostic::{Diagnostic, Result};
use crate::number::Number;
use crate::resolve::{Cost, Scope, function_costs};

/// Builds a [`Script`] for inputs of known types and shapes, and checks each statement as it comes.
/// A statement that is refused leaves the builder as it was.
///
/// ```
/// use lanefuse_frontend::{Builder, Expr, ix};
/// use lanefuse_ir::Type;
///
/// let mut builder = Builder::new();
/// let x = builder.array("x", Type::U8, &[4, 6])?;
/// let left = builder.define(x.at(ix![.., ..3]) / 255)?;
/// assert_eq!((left.ty, &left.shape[..]), (Type::F32, &[4, 3][..]));
/// assert!(builder.define(&left + &x).is_err());
///
/// builder.assign("y", left.t())?;
/// assert_eq!(builder.finish()?.outputs().count(), 1);
/// # Ok::<(), lanefuse_frontend::Diagnostic>(())
/// ```
#[derive(Default)]
pub struct Builder {
    script: Script,
    inputs: FxHashMap<String, Input>,
    /// Whether a view whose extent happens to be 1 has had to broadcast.
    units_broadcast: bool,
    /// Nothing after an error, which may have left it half changed. It is then made again.
    progress: Option<Box<Progress>>,
}

/// A value that a [`Builder`] has checked. It keeps that value, whatever is assigned later.
#[derive(Clone, Debug)]
pub struct Value {
    /// What stands for it in later trees.
    pub expr: Expr,
    /// Its elements' type.
    pub ty: Type,
    /// Whether it takes the type that it meets, as a plain number does.
    pub is_weak: bool,
    /// Its extents, for the builder's inputs.
    pub shape: Vec<usize>,
}

impl Deref for Value {
    type Target = Expr;

    fn deref(&self) -> &Expr {
        &self.expr
    }
}

impl From<Value> for Expr {
    fn from(value: Value) -> Expr {
        value.expr
    }
}

impl From<&Value> for Expr {
    fn from(value: &Value) -> Expr {
        value.expr.clone()
    }
}

#[derive(Clone)]
enum Input {
    Array(Type, Vec<usize>),
    Number(Number),
}

fn argument(input: Option<&Input>) -> Argument<'_> {
    match input {
        Some(Input::Array(ty, shape)) => Argument::Array { ty: *ty, shape },
        Some(&Input::Number(number)) => number.into(),
        None => Argument::Absent,
    }
}

impl Builder {
    /// A builder with no inputs and no statements.
    pub fn new() -> Builder {
        Builder::default()
    }

    /// Adds an input array, and gives the value that it has when the kernel starts.
    pub fn array(&mut self, name: &str, ty: Type, shape: &[usize]) -> Result<Value> {
        let checker = self.progress().checker.as_ref();
        if !shape.is_empty() && checker.is_some_and(Paused::has_used_input_shapes) {
            let message = format!("`{name}` comes after a generator that took the inputs' shape");
            return Err(Diagnostic::new(message)
                .with_help("add the arrays first, or give the generator a `shape=`"));
        }
        self.input(name, Input::Array(ty, shape.to_vec()))
    }

    /// Adds an input number. Shapes that depend on it are inferred from this value.
    pub fn number(&mut self, name: &str, value: Number) -> Result<Value> {
        self.input(name, Input::Number(value))
    }

    fn input(&mut self, name: &str, input: Input) -> Result<Value> {
        if self.progress().lowered.symbols.contains_key(name) {
            let error = Diagnostic::new(format!("`{name}` is defined twice"));
            return Err(error.with_help("rename one of them"));
        }
        self.inputs.insert(name.to_owned(), input);
        self.define(Expr::input(name)).inspect_err(|_| drop(self.inputs.remove(name)))
    }

    /// Adds the operations of a tree, be they one or many, as [`Script::define`] does.
    pub fn define(&mut self, value: impl Into<Expr>) -> Result<Value> {
        let expr = self.script.define(value);
        let Inferred { ty, is_weak, shape } = self.check()?.expect("a `let` has a value");
        Ok(Value { expr, ty, is_weak, shape })
    }

    /// As [`Script::define_mut`]. [`define`](Self::define) tells what the variable holds.
    pub fn define_mut(&mut self, name: &str, value: impl Into<Expr>) -> Result<Expr> {
        let variable = self.script.define_mut(name, value);
        self.check().map(|_| variable)
    }

    /// As [`Script::assign`].
    pub fn assign(&mut self, place: impl Into<Place>, value: impl Into<Expr>) -> Result<()> {
        self.script.assign(place, value);
        self.check().map(drop)
    }

    /// As [`Script::update`].
    pub fn update(
        &mut self,
        place: impl Into<Place>,
        change: impl FnOnce(Expr) -> Expr,
    ) -> Result<()> {
        self.script.update(place, change);
        self.check().map(drop)
    }

    /// As [`Script::repeat`]. The loop is checked as a whole.
    pub fn repeat(
        &mut self,
        counter: &str,
        range: Range<impl Into<Expr>>,
        body: impl FnOnce(&mut Script, Expr),
    ) -> Result<()> {
        self.script.repeat(counter, range, body);
        self.check().map(drop)
    }

    /// As [`Script::repeat_while`].
    pub fn repeat_while(
        &mut self,
        counter: &str,
        range: Range<impl Into<Expr>>,
        condition: impl Into<Expr>,
        body: impl FnOnce(&mut Script, Expr),
    ) -> Result<()> {
        self.script.repeat_while(counter, range, condition, body);
        self.check().map(drop)
    }

    /// The statements so far. They hold none of the inputs' types, shapes or values.
    pub fn script(&self) -> &Script {
        &self.script
    }

    /// The kernel, which can be called with other types and shapes too. Its inputs are in the order
    /// in which they were added.
    ///
    /// Two faults depend on the whole kernel, and are reported only here: a kept axis that pairs up
    /// wrongly, and a weak integer that overflows 64 bits on its way to an output.
    pub fn finish(&self) -> Result<Definition> {
        let definition = Definition::from_script(&self.script)?;
        let inputs = definition.operands().iter().map(|operand| self.inputs.get(&operand.name));
        definition.check(&inputs.map(argument).collect::<Vec<_>>(), None)?;
        Ok(definition)
    }

    /// Checks the last statement, and takes it back if it is faulty.
    fn check(&mut self) -> Result<Option<Inferred>> {
        let verdict = self.script.flat.require_writable().and_then(|()| self.advance());
        verdict.inspect_err(|_| self.script.undo())
    }

    fn advance(&mut self) -> Result<Option<Inferred>> {
        let (flat, units_broadcast) = (&self.script.flat, self.units_broadcast);
        let usual = self.progress.take().unwrap_or_else(|| Progress::new(units_broadcast));
        // The second attempt is the one that checking a whole script makes.
        let second = std::iter::once_with(|| (Progress::new(true), true));
        for (mut progress, units_broadcast) in [(usual, units_broadcast)].into_iter().chain(second)
        {
            if let Ok(inferred) = progress.advance(flat, None, &self.inputs) {
                (self.progress, self.units_broadcast) = (Some(progress), units_broadcast);
                return Ok(inferred);
            }
        }
        let text = Text::new(flat);
        let verdict = Progress::new(units_broadcast).advance(flat, Some(&text), &self.inputs);
        verdict.map_err(|error| error.within(&text.source))
    }

    fn progress(&mut self) -> &Progress {
        if self.progress.is_none() {
            self.advance().expect("each statement has passed before");
        }
        self.progress.as_ref().expect("it has advanced")
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Builder").field(&self.script).finish()
    }
}

/// Each stage of the front end, paused after some statements.
struct Progress {
    lowered: Lowered,
    costs: Vec<Cost>,
    scope: Scope,
    /// It has only the latest statements.
    definition: Definition,
    /// The input that each operand is, if any.
    operands: Vec<Option<Input>>,
    /// Nothing after an error.
    checker: Option<Paused>,
}

impl Progress {
    fn new(units_broadcast: bool) -> Box<Progress> {
        Box::new(Progress {
            lowered: Lowered::default(),
            costs: Vec::new(),
            scope: Scope::default(),
            definition: Definition::empty(),
            operands: Vec::new(),
            checker: Some(Paused::new(units_broadcast)),
        })
    }

    /// Takes the statements that it has not seen through every stage.
    fn advance(
        &mut self,
        flat: &Flat,
        text: Option<&Text>,
        inputs: &FxHashMap<String, Input>,
    ) -> Result<Option<Inferred>> {
        let Progress { lowered, costs, scope, definition, operands, checker } = self;
        let syntax = Arc::get_mut(&mut definition.syntax).expect("the definition is not shared");
        syntax.script.clear();
        if syntax.functions.is_empty() {
            syntax.calls.clear();
        }
        // Any node may be used again by a later statement.
        lowered.extend(syntax, flat, text, |_| true)?;
        if costs.len() < syntax.functions.len() {
            *costs = function_costs(syntax)?;
        }
        scope.run(syntax, costs, &syntax.script)?;
        definition.targets = std::mem::take(&mut scope.targets);
        for operand in &scope.operands[operands.len()..] {
            operands.push(inputs.get(&operand.name).cloned());
            definition.operands.push(operand.clone());
        }
        let arguments: SmallVec<[_; 16]> =
            operands.iter().map(Option::as_ref).map(argument).collect();
        let paused = checker.take().expect("it stops at the first error");
        let (paused, inferred) = paused.resume(definition, &arguments)?;
        *checker = Some(paused);
        Ok(inferred)
    }
}
