//! Calling a kernel.
//!
//! A call is [resolved](resolved) to a typed graph, extents and layouts; a program for those is
//! found among the kernel's [variants] or compiled; and the two make a [launch], which can run
//! again on any arguments of the same form. [`Prepared`] owns one, and a call by name borrows one
//! from those of the thread's [recent] calls.

mod argument;
#[cfg(feature = "cuda")]
mod elsewhere;
mod launch;
mod memory_order;
mod outputs;
mod prepared;
pub(crate) mod recent;
mod resolved;
mod simulate;
mod specialized;
mod variants;

use std::mem;

use lanefuse_codegen::Target;
use lanefuse_frontend::{Access, Definition};

use crate::array::Extents;
use crate::{Error, Kernel, Settings, ViewMut};
pub use argument::{Argument, Arguments};
use launch::Launch;
pub use outputs::Outputs;
pub use prepared::Prepared;
use resolved::Request;
pub(crate) use resolved::Resolved;
pub use specialized::{Inferred, Specialized};
pub(crate) use variants::Variants;

/// A call that is being put together; see [`Kernel::call`]. Its faults show when it is finished,
/// by [`run`](Self::run), [`prepare`](Self::prepare) or [`specialize`](Self::specialize).
#[derive(Debug)]
#[must_use = "a call does nothing until it is run"]
pub struct Call<'a> {
    kernel: &'a Kernel,
    bindings: Vec<Binding<'a>>,
    shape: Option<Box<Extents>>,
    settings: Settings,
}

#[derive(Debug)]
struct Binding<'a> {
    name: &'a str,
    /// How the caller expects it to be used, if they say.
    access: Option<Access>,
    argument: Argument<'a>,
}

impl<'a> Call<'a> {
    #[inline]
    pub(crate) fn new(kernel: &'a Kernel) -> Call<'a> {
        let bindings = Vec::with_capacity(kernel.definition().operands().len());
        Call { kernel, bindings, shape: None, settings: Settings::default() }
    }

    /// Gives an input: a number or an array.
    #[inline]
    pub fn input(self, name: &'a str, value: impl Into<Argument<'a>>) -> Self {
        self.with(name, Some(Access::Read), value.into())
    }

    /// Gives the buffer for an output. Outputs without one are allocated.
    #[inline]
    pub fn output(self, name: &'a str, buffer: impl Into<ViewMut<'a>>) -> Self {
        self.with(name, Some(Access::Write), buffer.into().into())
    }

    /// Gives an input that the kernel assigns, and so updates in place.
    #[inline]
    pub fn inout(self, name: &'a str, array: impl Into<ViewMut<'a>>) -> Self {
        self.with(name, Some(Access::Update), array.into().into())
    }

    /// Gives an operand of any of those three kinds; the kernel decides how it is used.
    #[inline]
    pub fn bind(self, name: &'a str, value: impl Into<Argument<'a>>) -> Self {
        self.with(name, None, value.into())
    }

    /// Gives only an operand's type, to [`prepare`](Self::prepare) or
    /// [`specialize`](Self::specialize) with: `f32` for a typed number, or `f32[8,1024]` for a
    /// row-major array.
    pub fn describe(self, name: &'a str, description: &str) -> Result<Self, Error> {
        Ok(self.with(name, None, Argument::described(description)?))
    }

    #[inline]
    pub(crate) fn with(
        mut self,
        name: &'a str,
        access: Option<Access>,
        argument: Argument<'a>,
    ) -> Self {
        self.bindings.push(Binding { name, access, argument });
        self
    }

    /// Sets the shape of the generators, which is otherwise that of the inputs.
    pub fn shape(mut self, shape: &[usize]) -> Self {
        self.shape = Some(Box::new(Extents::from_slice(shape)));
        self
    }

    /// See [`Settings::target`].
    #[inline]
    pub fn target(mut self, target: Target) -> Self {
        self.settings = self.settings.target(target);
        self
    }

    /// See [`Settings::threads`].
    #[inline]
    pub fn threads(mut self, threads: usize) -> Self {
        self.settings = self.settings.threads(threads);
        self
    }

    /// Sets the target and the threads together.
    #[inline]
    pub fn settings(mut self, settings: impl Into<Settings>) -> Self {
        self.settings = settings.into();
        self
    }

    /// Runs the kernel, compiling it if this kind of call is new, and returns the outputs that
    /// had no buffer. After an error no array has been written.
    pub fn run(self) -> Result<Outputs, Error> {
        let arguments = self.bindings.iter().map(|binding| &binding.argument);
        let shelf = recent::shelf(&self);
        let mut entry = recent::take(shelf, &self);
        // SAFETY: the call is consumed, so its exclusive borrows are used here alone.
        let outputs =
            match entry.as_mut().and_then(|it| unsafe { it.launch.run(arguments.clone()) }) {
                Some(outputs) => outputs,
                None => {
                    let launch = self.launch()?;
                    let launch = &mut entry.insert(recent::Entry::new(&self, launch)).launch;
                    // SAFETY: as above.
                    unsafe { launch.run_own(arguments) }
                }
            };
        recent::put(shelf, entry);
        outputs
    }

    /// Compiles the call without running it, for a hot loop. The arguments given so far serve as
    /// examples: [`Prepared::run`] takes the real ones, in the same order.
    pub fn prepare(self) -> Result<Prepared, Error> {
        Ok(Prepared::new(self.kernel.clone(), self.launch()?))
    }

    /// Types the call without compiling it, to see its outputs or the text of a stage. A declared
    /// kernel may be given no operands at all.
    pub fn specialize(self) -> Result<Specialized, Error> {
        let definition = self.kernel.definition();
        if self.bindings.is_empty() && self.shape.is_none() && definition.name().is_some() {
            return Specialized::declared(definition, self.settings);
        }
        self.with_request(|request| Ok(Specialized::new(Resolved::new(request)?, self.settings)))
    }

    fn launch(&self) -> Result<Launch, Error> {
        self.with_request(Launch::new)
    }

    fn with_request<R>(&self, then: impl FnOnce(&Request) -> Result<R, Error>) -> Result<R, Error> {
        let definition = self.kernel.definition();
        let mut is_given = vec![false; definition.operands().len()];
        let arguments = self.bindings.iter().map(|binding| {
            let place = binding.place(definition)?;
            if mem::replace(&mut is_given[place], true) {
                return Err(Error::argument(format!("`{}` is given twice", binding.name)));
            }
            Ok((place, &binding.argument))
        });
        then(&Request {
            kernel: self.kernel,
            arguments: &arguments.collect::<Result<Vec<_>, Error>>()?,
            shape: self.shape.as_deref().map(|shape| &shape[..]),
            settings: self.settings,
        })
    }
}

impl Binding<'_> {
    /// The place among the kernel's operands of the one that this gives.
    fn place(&self, definition: &Definition) -> Result<usize, Error> {
        let name = self.name;
        let operands = definition.operands();
        let Some(place) = operands.iter().position(|operand| operand.name == name) else {
            return Ok(match self.access {
                Some(Access::Write) => definition.output(name)?,
                _ => definition.input(name)?,
            });
        };
        let access = operands[place].access;
        // A kernel may overwrite an array without reading it.
        let is_overwritten = (self.access, access) == (Some(Access::Update), Access::Write);
        if is_overwritten || self.access.is_none_or(|expected| expected == access) {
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
