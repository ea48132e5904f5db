//! The arithmetic and the stack memory of an exported function.

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, StackSlotData, StackSlotKind, Value};
use cranelift_frontend::FunctionBuilder;
use lanefuse_ir::graph::Dim;
use lanefuse_ir::program::{SCRATCH_ALIGNMENT, Size};

use crate::buffers::Buffers;
use crate::prototype::{Count, Prototype};

/// A function that is being built. Sizes saturate, as [`Size::evaluate`] does.
pub(crate) struct Frame<'a, 'f> {
    pub b: &'a mut FunctionBuilder<'f>,
    pub kernel: &'a Prototype,
    /// The parameters that counts name.
    given: Vec<(Count, Value)>,
    /// The current extent of each dim that is taken a part at a time.
    pub window: Vec<(Dim, Value)>,
}

impl<'a, 'f> Frame<'a, 'f> {
    /// `parameters` starts with the value of each of `counts`.
    pub fn new(
        b: &'a mut FunctionBuilder<'f>,
        kernel: &'a Prototype,
        counts: impl IntoIterator<Item = Count>,
        parameters: &[Value],
    ) -> Self {
        let given = counts.into_iter().zip(parameters.iter().copied()).collect();
        Frame { b, kernel, given, window: Vec::new() }
    }

    pub fn constant(&mut self, value: usize) -> Value {
        self.b.ins().iconst(I64, value as i64)
    }

    /// A scalar's bits, zero-extended.
    pub fn bits(&mut self, mut value: Value) -> Value {
        let ty = self.b.func.dfg.value_type(value);
        if ty.is_float() {
            value = self.b.ins().bitcast(ty.as_int(), MemFlagsData::new(), value);
        }
        if ty.bits() < 64 { self.b.ins().uextend(I64, value) } else { value }
    }

    fn count(&mut self, count: Count) -> Value {
        let given = self.given.iter().find(|(known, _)| *known == count).map(|&(_, value)| value);
        match (count, given) {
            (Count::Fixed(extent), _) => self.constant(extent),
            (Count::Scalar(place), Some(value)) if self.kernel.operands[place].ty.is_signed() => {
                // A negative extent breaks a requirement; as 0 it does no harm.
                let ty = self.b.func.dfg.value_type(value);
                let zero = self.b.ins().iconst(ty, 0);
                let extent = self.b.ins().smax(value, zero);
                self.bits(extent)
            }
            (_, given) => self.bits(given.expect("each count is a parameter")),
        }
    }

    fn saturate(&mut self, (value, overflowed): (Value, Value)) -> Value {
        let greatest = self.constant(usize::MAX);
        self.b.ins().select(overflowed, greatest, value)
    }

    fn product(&mut self, constant: usize, mut factors: Vec<Value>) -> Value {
        if constant != 1 || factors.is_empty() {
            factors.push(self.constant(constant));
        }
        factors[1..].iter().fold(factors[0], |product, &factor| {
            let product = self.b.ins().umul_overflow(product, factor);
            self.saturate(product)
        })
    }

    /// The stride of an operand's axis, in units of which an element has `scale`.
    pub fn stride(&mut self, operand: usize, axis: usize, scale: usize) -> Value {
        let factors = self.kernel.operands[operand].stride_factors(axis);
        let factors = factors.into_iter().map(|count| self.count(count)).collect();
        self.product(scale, factors)
    }

    pub fn extent(&mut self, dim: Dim) -> Value {
        match self.window.iter().find(|(known, _)| *known == dim) {
            Some(&(_, extent)) => extent,
            None => self.count(self.kernel.extents[dim.0 as usize]),
        }
    }

    pub fn size(&mut self, Size { factor, dims, blocked }: &Size) -> Value {
        let mut factors: Vec<_> = dims.iter().map(|&dim| self.extent(dim)).collect();
        if let Some((dims, length)) = blocked {
            let extents = dims.iter().map(|&dim| self.extent(dim)).collect();
            let elements = self.product(1, extents);
            let padding = self.constant(length - 1);
            let padded = self.sum(elements, padding);
            factors.push(self.b.ins().udiv_imm_u(padded, *length as i64));
        }
        self.product(*factor, factors)
    }

    fn sum(&mut self, a: Value, b: Value) -> Value {
        let sum = self.b.ins().uadd_overflow(a, b);
        self.saturate(sum)
    }

    /// Rounds an address up. It moves by less than the alignment.
    fn align(&mut self, address: Value) -> Value {
        let beyond = self.b.ins().iadd_imm_u(address, SCRATCH_ALIGNMENT as i64 - 1);
        self.b.ins().band_imm_s(beyond, -(SCRATCH_ALIGNMENT as i64))
    }

    fn stack(&mut self, bytes: usize) -> Value {
        let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, bytes as u32, 3);
        let slot = self.b.create_sized_stack_slot(slot);
        self.b.ins().stack_addr(I64, slot, 0)
    }

    /// The address of these 64-bit words, stored on the stack.
    pub fn words(&mut self, words: &[Value]) -> Value {
        let address = self.stack(8 * words.len());
        for (offset, &word) in (0..).step_by(8).zip(words) {
            self.b.ins().store(MemFlagsData::trusted(), word, address, offset);
        }
        address
    }

    /// The address of each buffer. Those with no offset lie from `scratch` on, or in the room
    /// that the stack has for them.
    pub fn buffers(&mut self, buffers: &Buffers, scratch: Value) -> Vec<Value> {
        let pool = self.stack(buffers.stack_bytes + SCRATCH_ALIGNMENT);
        let pool = self.align(pool);
        let mut next = buffers.room.map_or(scratch, |room| self.stack(room));
        let place = |&(size, offset): &(&Size, Option<usize>)| match offset {
            Some(offset) => self.b.ins().iadd_imm_u(pool, offset as i64),
            None => {
                let (start, bytes) = (self.align(next), self.size(size));
                next = self.b.ins().iadd(start, bytes);
                start
            }
        };
        buffers.places.iter().map(place).collect()
    }

    /// The bytes, at any alignment, that the buffers with no offset take.
    pub fn scratch_bytes(&mut self, buffers: &Buffers) -> Value {
        let unplaced = buffers.places.iter().filter(|(_, offset)| offset.is_none());
        self.total(unplaced.map(|&(size, _)| size.clone()), SCRATCH_ALIGNMENT - 1)
    }

    /// The sum of `sizes`, with `slack` more for each.
    pub fn total(&mut self, sizes: impl Iterator<Item = Size>, slack: usize) -> Value {
        let sizes: Vec<_> = sizes.collect();
        let slack = self.constant(slack * sizes.len());
        sizes.iter().fold(slack, |total, size| {
            let bytes = self.size(size);
            self.sum(total, bytes)
        })
    }
}
