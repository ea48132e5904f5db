//! Calls on arrays that are not in the host's memory.

use super::argument::Kind;
use super::{Argument, Call, Resolved};
use crate::Error;
use crate::array::Geometry;
use crate::executable::Program;

impl Argument<'_> {
    /// An array whose address its owner supplies later.
    pub(crate) fn elsewhere(geometry: Geometry) -> Self {
        Argument::new(Kind::DescribedArray, geometry, 0)
    }
}

impl Call<'_> {
    /// The checked call, its program, and the place of each argument's operand.
    pub(crate) fn compile(&self) -> Result<(Resolved, Program, Vec<usize>), Error> {
        let places = self.0.places()?;
        let call = self.0.resolve(&places)?;
        let (variants, layouts) = (&self.0.kernel.0.variants, call.layouts().collect());
        let program = variants.program(&call.typed, layouts, self.0.settings.target)?;
        Ok((call, program, places))
    }
}
