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
    /// The checked call, its program, and for each operand a number's bits or else 0.
    pub(crate) fn compile(&self) -> Result<(Resolved, Program, Vec<u64>), Error> {
        self.with_request(|request| {
            let call = Resolved::new(request)?;
            let program = self.kernel.0.variants.program(&call, self.settings)?;
            let mut words = vec![0; call.operands.len()];
            for &(place, argument) in request.arguments {
                if argument.form.kind.is_number() {
                    words[place] = argument.scalar().cast(call.operands[place].ty).bits();
                }
            }
            Ok((call, program, words))
        })
    }
}
