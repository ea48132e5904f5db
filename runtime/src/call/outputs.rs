//! The arrays that a call allocated.

use std::fmt;
use std::sync::Arc;

use half::{bf16, f16};
use ndarray::Dimension;

use super::variants::Typed;
use crate::{Array, Element, Error};

/// The outputs that a call was given no buffer for, by name.
///
/// If there is just one, `try_into` converts it to a `Vec`, an `ndarray` array or a number.
///
/// ```
/// let mut outputs = lanefuse::eval!("low = min(x); rest = x - low;", x = &[5, 3, 9])?;
/// assert_eq!(outputs.get("low")?.item::<i32>()?, 3);
/// assert_eq!(outputs.take("rest")?.into_vec::<i32>()?, [2, 0, 6]);
/// # Ok::<(), lanefuse::Error>(())
/// ```
#[derive(Default)]
pub struct Outputs {
    /// The graph that names the arrays, if there are any.
    typed: Option<Arc<Typed>>,
    /// Each with its operand's place.
    arrays: Vec<(usize, Array)>,
}

impl Outputs {
    pub(super) fn new(typed: Arc<Typed>, arrays: Vec<(usize, Array)>) -> Outputs {
        Outputs { typed: Some(typed), arrays }
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.arrays.len()
    }

    /// Whether every output had a buffer.
    pub fn is_empty(&self) -> bool {
        self.arrays.is_empty()
    }

    /// Each name and array, in the kernel's order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Array)> {
        self.typed.iter().flat_map(|typed| {
            let operands = &typed.checked.graph().operands;
            self.arrays.iter().map(|(place, array)| (operands[*place].name.as_str(), array))
        })
    }

    /// The output of this name.
    pub fn get(&self, name: &str) -> Result<&Array, Error> {
        Ok(&self.arrays[self.position(name)?].1)
    }

    /// Removes the output of this name.
    pub fn take(&mut self, name: &str) -> Result<Array, Error> {
        Ok(self.arrays.remove(self.position(name)?).1)
    }

    /// The only output.
    pub fn into_array(mut self) -> Result<Array, Error> {
        match self.arrays.len() {
            1 => Ok(self.arrays.remove(0).1),
            _ => Err(self.lacking("single output")),
        }
    }

    fn position(&self, name: &str) -> Result<usize, Error> {
        let position = self.iter().position(|(known, _)| known == name);
        position.ok_or_else(|| self.lacking(&format!("output `{name}`")))
    }

    fn lacking(&self, wanted: &str) -> Error {
        let names: Vec<_> = self.iter().map(|(name, _)| format!("`{name}`")).collect();
        let fix = match names[..] {
            [] => "outputs that had a buffer were written there".into(),
            _ => format!("take one of {} by name", names.join(", ")),
        };
        Error::argument(format!("the call returned no {wanted}; {fix}"))
    }
}

impl IntoIterator for Outputs {
    type Item = (String, Array);
    type IntoIter = std::vec::IntoIter<(String, Array)>;

    fn into_iter(self) -> Self::IntoIter {
        let names: Vec<String> = self.iter().map(|(name, _)| name.into()).collect();
        let arrays = self.arrays.into_iter().map(|(_, array)| array);
        names.into_iter().zip(arrays).collect::<Vec<_>>().into_iter()
    }
}

impl fmt::Debug for Outputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

/// Converts an [`Array`], or the only one of some [`Outputs`], by one of the array's methods.
macro_rules! conversions {
    ($([$($generics:tt)*] $target:ty: $method:ident;)*) => {$(
        impl<$($generics)*> TryFrom<Array> for $target {
            type Error = Error;

            fn try_from(array: Array) -> Result<Self, Error> {
                array.$method()
            }
        }

        impl<$($generics)*> TryFrom<Outputs> for $target {
            type Error = Error;

            fn try_from(outputs: Outputs) -> Result<Self, Error> {
                outputs.into_array()?.$method()
            }
        }
    )*};
    ($($number:ty),*) => {
        conversions! { $([] $number: item;)* }
    };
}

conversions! {
    [T: Element] Vec<T>: into_vec;
    [T: Element, D: Dimension] ndarray::Array<T, D>: into_ndarray;
}
conversions!(bool, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64);

impl TryFrom<Outputs> for Array {
    type Error = Error;

    fn try_from(outputs: Outputs) -> Result<Array, Error> {
        outputs.into_array()
    }
}
