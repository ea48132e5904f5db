//! The arguments of a call by name.

use std::ops::Deref;
use std::{array, iter, mem};

use lanefuse_frontend::{Access, Definition};

use super::Argument;
use crate::Error;

/// How many bindings need no memory of their own.
const FEW: usize = 6;

#[derive(Debug)]
pub(super) struct Binding<'a> {
    pub name: &'a str,
    /// How the caller expects it to be used, if they say.
    pub access: Option<Access>,
    pub argument: Argument<'a>,
}

/// A list of bindings. A `SmallVec` would not let a call's lifetime shorten.
#[derive(Debug)]
pub(super) struct Bindings<'a> {
    count: usize,
    few: [Binding<'a>; FEW],
    /// All of them, once they are more.
    many: Vec<Binding<'a>>,
}

impl<'a> Bindings<'a> {
    #[inline(always)]
    pub fn new() -> Self {
        Bindings { count: 0, few: array::from_fn(|_| Binding::blank()), many: Vec::new() }
    }

    /// The binding is made in its place, since copying it there would double the cost of a call.
    #[inline(always)]
    pub fn push(&mut self, make: impl FnOnce() -> Binding<'a>) {
        let blank = if self.count < FEW { &mut self.few[self.count] } else { self.grow() };
        mem::forget(mem::replace(blank, make()));
        self.count += 1;
    }

    fn grow(&mut self) -> &mut Binding<'a> {
        if self.count == FEW {
            self.many.reserve(2 * FEW);
            self.many.extend(self.few.iter_mut().map(|it| mem::replace(it, Binding::blank())));
        }
        self.many.push_mut(Binding::blank())
    }
}

impl<'a> Deref for Bindings<'a> {
    type Target = [Binding<'a>];

    #[inline]
    fn deref(&self) -> &[Binding<'a>] {
        self.few.get(..self.count).unwrap_or(&self.many)
    }
}

impl Binding<'_> {
    #[inline(always)]
    fn blank() -> Self {
        Binding { name: "", access: None, argument: false.into() }
    }

    /// The place among the kernel's operands of the one that this gives. Trying `guess` first
    /// lets thousands of operands in the kernel's own order take linear time.
    pub fn place(&self, definition: &Definition, guess: usize) -> Result<usize, Error> {
        let (name, operands) = (self.name, definition.operands());
        // A bare expression may read an input `out`, so two operands can have one name.
        let is_it = |&k: &usize| {
            operands.get(k).is_some_and(|it| it.name == name && Some(it.access) == self.access)
        };
        if let Some(place) = iter::once(guess).chain(0..operands.len()).find(is_it) {
            return Ok(place);
        }
        let Some(place) = operands.iter().position(|operand| operand.name == name) else {
            return Ok(match self.access {
                Some(Access::Write) => definition.output(name)?,
                _ => definition.input(name)?,
            });
        };
        let access = operands[place].access;
        // A kernel may overwrite an array without reading it.
        if self.access.is_none() || (self.access, access) == (Some(Access::Update), Access::Write) {
            return Ok(place);
        }
        let (usage, method) = match access {
            Access::Read => ("only read", "input"),
            Access::Update => ("updated in place", "inout"),
            Access::Write => ("only written", "output"),
        };
        Err(Error::argument(format!("`{name}` is {usage}; give it with `{method}`")))
    }
}
