//! Calls on device arrays.

use std::collections::BTreeMap;

use super::{DeviceArray, Gpu};
use crate::executable::Program;
use crate::{Access, Argument, Call, Element, Error, Kernel, Number, Scalar, Target};

/// A number, as in an [`Argument`], or a borrowed [`DeviceArray`].
#[derive(Debug)]
pub struct DeviceInput<'a>(Argument<'a>, Option<&'a DeviceArray>);

impl<'a> From<&'a DeviceArray> for DeviceInput<'a> {
    fn from(array: &'a DeviceArray) -> Self {
        DeviceInput(Argument::elsewhere(array.geometry.clone()), Some(array))
    }
}

impl From<Number> for DeviceInput<'_> {
    fn from(number: Number) -> Self {
        DeviceInput(number.into(), None)
    }
}

impl From<Scalar> for DeviceInput<'_> {
    fn from(value: Scalar) -> Self {
        Number { value, weak: false }.into()
    }
}

impl<T: Element> From<T> for DeviceInput<'_> {
    fn from(value: T) -> Self {
        Number { value: value.into(), weak: true }.into()
    }
}

/// A call on device arrays that is being put together; see [`Gpu::call`]. Its methods are those
/// of a [`Call`].
#[derive(Debug)]
#[must_use = "a call does nothing until it is run"]
pub struct DeviceCall<'a> {
    gpu: &'a Gpu,
    /// The call, with each array described by its geometry alone.
    call: Call<'a>,
    read: Vec<(&'a str, &'a DeviceArray)>,
    written: Vec<(&'a str, &'a mut DeviceArray)>,
}

impl<'a> DeviceCall<'a> {
    pub(super) fn new(gpu: &'a Gpu, kernel: &'a Kernel) -> DeviceCall<'a> {
        let call = kernel.call().target(Target::Cuda);
        DeviceCall { gpu, call, read: Vec::new(), written: Vec::new() }
    }

    /// Gives an input: a number or a device array.
    pub fn input(mut self, name: &'a str, value: impl Into<DeviceInput<'a>>) -> Self {
        let DeviceInput(argument, array) = value.into();
        self.read.extend(array.map(|array| (name, array)));
        DeviceCall { call: self.call.input(name, argument), ..self }
    }

    /// Gives the array for an output. Outputs without one are allocated on the device.
    pub fn output(self, name: &'a str, array: &'a mut DeviceArray) -> Self {
        self.writing(name, Access::Write, array)
    }

    /// Gives an input that the kernel assigns, and so updates in place.
    pub fn inout(self, name: &'a str, array: &'a mut DeviceArray) -> Self {
        self.writing(name, Access::Update, array)
    }

    fn writing(mut self, name: &'a str, access: Access, array: &'a mut DeviceArray) -> Self {
        let call = self.call.with(name, Some(access), Argument::elsewhere(array.geometry.clone()));
        self.written.push((name, array));
        DeviceCall { call, ..self }
    }

    /// Sets the shape of the generators, which is otherwise that of the inputs.
    pub fn shape(self, shape: &[usize]) -> Self {
        DeviceCall { call: self.call.shape(shape), ..self }
    }

    /// Queues the kernel, compiling it if this kind of call is new, and returns the outputs that
    /// had no array, by name.
    pub fn run(self) -> Result<BTreeMap<String, DeviceArray>, Error> {
        let gpu = self.gpu;
        let (call, program, mut words) = self.call.compile()?;
        let Program::Cuda(code) = program else { unreachable!("the target is `cuda`") };
        let operands = &call.graph().operands;
        let allocate = |&place: &usize| {
            Ok((operands[place].name.clone(), gpu.unfilled(call.operands[place].clone())?))
        };
        let mut fresh =
            call.fresh.iter().map(allocate).collect::<Result<BTreeMap<_, _>, Error>>()?;

        let read = self.read.into_iter().map(|(name, array)| (name, array.lend(gpu)));
        let given = self.written.into_iter().map(|(name, array)| (name, array.lend_mut(gpu)));
        let new = fresh.iter_mut().map(|(name, array)| (name.as_str(), array.lend_mut(gpu)));
        let mut loans = Vec::new();
        let mut note = |name: &str, loan: Result<_, Error>| {
            let (address, loan) = loan?;
            let place = operands.iter().position(|operand| operand.name == name);
            words[place.expect("the call's names were checked")] = address;
            loans.push(loan);
            Ok::<_, Error>(())
        };
        read.chain(given).try_for_each(|(name, loan)| note(name, loan))?;
        new.into_iter().try_for_each(|(name, loan)| note(name, loan))?;
        // SAFETY: the call was resolved from these arrays' geometry. Those that are written are
        // borrowed exclusively, and the loans make later uses on other streams wait.
        unsafe { code.queue(gpu, &call, &words) }?;
        drop(loans);
        Ok(fresh)
    }
}
