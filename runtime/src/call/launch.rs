//! A compiled call that can run again on other arguments of the same form.

use lanefuse_ir::Scalar;

use super::argument::{Argument, Form};
use super::outputs::Outputs;
use super::resolved::{Request, Resolved};
use crate::array::Extents;
use crate::executable::{Launcher, Program};
use crate::{Array, Error, Settings};

/// The most scratch memory that a [light](Launch::is_light) launch holds.
const LIGHT_BYTES: usize = 64 << 10;

pub(super) struct Launch {
    pub settings: Settings,
    pub shape: Option<Extents>,
    /// Whether it is small enough to keep without being asked to.
    pub is_light: bool,
    slots: Vec<Slot>,
    /// Whether no slot's form is a mere description.
    has_values: bool,
    resolved: Resolved,
    /// Each operand's address, or a number's bits in its operand's type.
    words: Vec<u64>,
    /// Each operand's latest value as it was given, if it is a number.
    numbers: Vec<Option<Scalar>>,
    /// Whether those are known to fit, and to give the same extents.
    numbers_are_checked: bool,
    pub launcher: Launcher,
}

/// What one argument must be, and where it goes.
struct Slot {
    form: Form,
    place: usize,
}

impl Launch {
    pub fn new(request: &Request) -> Result<Launch, Error> {
        let resolved = Resolved::new(request)?;
        let program = request.kernel.0.variants.program(&resolved, request.settings)?;
        Launch::of_program(request, resolved, program)
    }

    pub fn of_program(
        request: &Request,
        resolved: Resolved,
        program: Program,
    ) -> Result<Launch, Error> {
        let launcher = program.launcher(&resolved, request.settings)?;
        let mut words = vec![0; resolved.operands.len()];
        let mut numbers = vec![None; resolved.operands.len()];
        let slots = request.arguments.iter().map(|&(place, argument)| {
            if argument.form.kind.is_number() {
                numbers[place] = Some(argument.scalar());
                words[place] = argument.scalar().cast(resolved.operands[place].ty).bits();
            }
            Slot { form: argument.form.clone(), place }
        });
        Ok(Launch {
            settings: request.settings,
            shape: request.shape.map(Extents::from_slice),
            is_light: resolved.typed.weight() == 1 && launcher.held_bytes() <= LIGHT_BYTES,
            slots: slots.collect(),
            has_values: request.arguments.iter().all(|(_, it)| !it.form.kind.is_described()),
            resolved,
            words,
            numbers,
            numbers_are_checked: true,
            launcher,
        })
    }

    /// The place of each argument's operand.
    pub fn places(&self) -> impl ExactSizeIterator<Item = usize> {
        self.slots.iter().map(|slot| slot.place)
    }

    /// Runs on `arguments`, or gives `None` if they need another launch or are faulty.
    ///
    /// # Safety
    ///
    /// Nothing else uses the exclusive borrows among `arguments` meanwhile.
    #[inline]
    pub unsafe fn run<'a>(
        &mut self,
        arguments: impl ExactSizeIterator<Item = &'a Argument<'a>>,
    ) -> Option<Result<Outputs, Error>> {
        if arguments.len() != self.slots.len() || !self.has_values {
            return None;
        }
        for (argument, &Slot { ref form, place }) in arguments.zip(&self.slots) {
            if argument.form != *form {
                return None;
            }
            match &mut self.numbers[place] {
                None => self.words[place] = argument.word,
                Some(last) if last.bits() == argument.word => {}
                Some(last) => {
                    *last = argument.scalar();
                    self.words[place] = last.cast(self.resolved.operands[place].ty).bits();
                    self.numbers_are_checked = false;
                }
            }
        }
        if !self.numbers_are_checked {
            let Resolved { typed, extents, .. } = &mut self.resolved;
            typed.checked.rebind(|place| self.numbers[place], extents).then_some(())?;
            self.numbers_are_checked = true;
        }
        // SAFETY: each array has the form that was resolved, so the geometry that the launcher
        // expects. Those that are written are exclusive borrows, so they overlap no other.
        Some(unsafe {
            if self.resolved.fresh.is_empty() {
                self.launcher.run(&self.resolved, &self.words).map(|()| Outputs::default())
            } else {
                self.run_into_fresh_arrays()
            }
        })
    }

    /// As [`run`](Self::run), on the arguments that the launch was made from.
    pub unsafe fn run_own<'a>(
        &mut self,
        arguments: impl ExactSizeIterator<Item = &'a Argument<'a>>,
    ) -> Result<Outputs, Error> {
        // SAFETY: the caller's promise is passed on.
        unsafe { self.run(arguments) }.unwrap_or_else(|| {
            Err(Error::argument("an operand is only described; give its value to run the kernel"))
        })
    }

    /// # Safety
    ///
    /// The words of all other operands are fit to run on.
    unsafe fn run_into_fresh_arrays(&mut self) -> Result<Outputs, Error> {
        let mut arrays = Vec::with_capacity(self.resolved.fresh.len());
        for &place in &self.resolved.fresh {
            // SAFETY: a fresh output is dense. The kernel stores all of it, or else it is dropped.
            let array = unsafe { Array::uninitialised(self.resolved.operands[place].clone()) }?;
            self.words[place] = array.strided.first.expose_provenance() as u64;
            arrays.push((place, array));
        }
        // SAFETY: the new arrays overlap nothing, and the caller vouches for the rest.
        unsafe { self.launcher.run(&self.resolved, &self.words) }?;
        Ok(Outputs::new(self.resolved.typed.clone(), arrays))
    }
}
