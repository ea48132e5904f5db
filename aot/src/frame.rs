//! The arithmetic and the stack memory of an exported function.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, StackSlotData, StackSlotKind, Value};
use cranelift_frontend::FunctionBuilder;
use lanefuse_ir::graph::{Dim, Role};
use lanefuse_ir::program::SCRATCH_ALIGNMENT;
use lanefuse_ir::size::{Atom, Size, SizeOp, Term};
use rustc_hash::FxHashMap;

use crate::buffers::Buffers;
use crate::prototype::{Parameter, Prototype};

/// A function that is being built.
pub(crate) struct Frame<'a, 'f> {
    pub b: &'a mut FunctionBuilder<'f>,
    pub kernel: &'a Prototype,
    /// The parameters that sizes can name, and what is derived from them.
    atoms: FxHashMap<Atom, Value>,
    /// The current extent of each dim that is taken a part at a time.
    pub chunk: Vec<(Dim, Value)>,
}

/// What becomes of a product or a sum that overflows.
#[derive(Clone, Copy, PartialEq)]
enum Overflow {
    /// A formula whose value fits is then exact, whatever happens on the way.
    Wraps,
    /// An amount of memory is then more than there can be.
    Saturates,
}

impl<'a, 'f> Frame<'a, 'f> {
    /// `values` starts with the value of each of `parameters`.
    pub fn new(
        b: &'a mut FunctionBuilder<'f>,
        kernel: &'a Prototype,
        parameters: impl IntoIterator<Item = Parameter>,
        values: &[Value],
    ) -> Self {
        let mut frame = Frame { b, kernel, atoms: FxHashMap::default(), chunk: Vec::new() };
        for (parameter, &value) in parameters.into_iter().zip(values) {
            let (atom, value) = match parameter {
                Parameter::Size(place) => (Atom::Extent(kernel.sizes[place].1), value),
                Parameter::Operand(place) if kernel.operands[place].role == Role::Scalar => {
                    let ty = kernel.operands[place].ty;
                    let value = match ty.is_signed() && ty.bytes() < 8 {
                        true => frame.b.ins().sextend(I64, value),
                        false => frame.bits(value),
                    };
                    (Atom::Argument(place as u32), value)
                }
                Parameter::Operand(_) => continue,
            };
            frame.atoms.insert(atom, value);
        }
        for (atom, size) in kernel.derived() {
            let mut value = frame.evaluate(size, Overflow::Wraps);
            if let Atom::Extent(_) = atom {
                // A negative extent breaks a requirement; as 0 it does no harm.
                let zero = frame.constant(0);
                value = frame.b.ins().smax(value, zero);
            }
            frame.atoms.insert(atom, value);
        }
        frame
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

    fn saturate(&mut self, (value, overflowed): (Value, Value)) -> Value {
        let greatest = self.constant(usize::MAX);
        self.b.ins().select(overflowed, greatest, value)
    }

    fn sum(&mut self, a: Value, b: Value) -> Value {
        let sum = self.b.ins().uadd_overflow(a, b);
        self.saturate(sum)
    }

    /// The stride of an operand's axis, in units of which an element has `scale`.
    pub fn stride(&mut self, operand: usize, axis: usize, scale: usize) -> Value {
        let chunk = std::mem::take(&mut self.chunk);
        let stride = &self.kernel.operands[operand].strides()[axis] * scale;
        let stride = self.evaluate(&stride, Overflow::Wraps);
        self.chunk = chunk;
        stride
    }

    pub fn extent(&mut self, dim: Dim) -> Value {
        let part = self.chunk.iter().find(|(known, _)| *known == dim).map(|&(_, extent)| extent);
        match (part, self.kernel.fixed[dim.0 as usize]) {
            (Some(extent), _) => extent,
            (_, Some(extent)) => self.constant(extent),
            _ => self.given(&Atom::Extent(dim)),
        }
    }

    /// Nothing that a function computes depends on a parameter that it lacks.
    fn given(&mut self, atom: &Atom) -> Value {
        self.atoms.get(atom).copied().unwrap_or_else(|| self.constant(0))
    }

    /// An amount of memory or of iterations. It saturates, as [`Size::evaluate`] does.
    pub fn size(&mut self, size: &Size) -> Value {
        self.evaluate(size, Overflow::Saturates)
    }

    fn evaluate(&mut self, size: &Size, mut overflow: Overflow) -> Value {
        // Only sums of products of extents grow without bound; the rest are offsets within those.
        if size.terms().iter().any(|term| term.coefficient < 0) {
            overflow = Overflow::Wraps;
        }
        let mut total = None;
        for Term { factors, coefficient } in size.terms() {
            let mut values: Vec<_> = factors.iter().map(|atom| self.atom(atom, overflow)).collect();
            if *coefficient != 1 || values.is_empty() {
                let greatest =
                    if overflow == Overflow::Wraps { i128::MAX } else { u64::MAX.into() };
                values.push(self.constant(*coefficient.min(&greatest) as usize));
            }
            let product = values[1..].iter().fold(values[0], |product, &factor| match overflow {
                Overflow::Wraps => self.b.ins().imul(product, factor),
                Overflow::Saturates => {
                    let product = self.b.ins().umul_overflow(product, factor);
                    self.saturate(product)
                }
            });
            total = Some(match (total, overflow) {
                (None, _) => product,
                (Some(total), Overflow::Wraps) => self.b.ins().iadd(total, product),
                (Some(total), Overflow::Saturates) => self.sum(total, product),
            });
        }
        total.unwrap_or_else(|| self.constant(0))
    }

    fn atom(&mut self, atom: &Atom, overflow: Overflow) -> Value {
        let (op, args) = match atom {
            Atom::Extent(dim) => return self.extent(*dim),
            Atom::Argument(_) | Atom::Named(_) => return self.given(atom),
            Atom::Apply(op, args) => (*op, args),
            Atom::Index(_) | Atom::Stride(..) | Atom::Foreign(_) => {
                unreachable!("a built function does not compute {atom:?}")
            }
        };
        let [a, b] = args.each_ref().map(|arg| {
            let value = self.evaluate(arg, overflow);
            let is_signed = arg.terms().iter().any(|term| term.coefficient < 0);
            if overflow == Overflow::Wraps || is_signed {
                return value;
            }
            let greatest = self.constant(isize::MAX as usize);
            self.b.ins().umin(value, greatest)
        });
        match op {
            SizeOp::Min => self.b.ins().smin(a, b),
            SizeOp::Max => self.b.ins().smax(a, b),
            SizeOp::And => self.b.ins().band(a, b),
            SizeOp::Less => {
                let is_less = self.b.ins().icmp(IntCC::SignedLessThan, a, b);
                self.b.ins().uextend(I64, is_less)
            }
            SizeOp::Div => self.divide(a, b).0,
            SizeOp::Mod => self.divide(a, b).1,
            SizeOp::Pow => self.power(a, b),
        }
    }

    /// The quotient rounded down, and its remainder. No divisor traps.
    fn divide(&mut self, a: Value, b: Value) -> (Value, Value) {
        let (zero, one) = (self.constant(0), self.constant(1));
        let f = &mut *self.b;
        // Dividing by 0 or -1 is multiplying by it.
        let above = f.ins().iadd(b, one);
        let is_special = f.ins().icmp(IntCC::UnsignedLessThanOrEqual, above, one);
        let divisor = f.ins().select(is_special, one, b);
        let (quotient, rest) = (f.ins().sdiv(a, divisor), f.ins().srem(a, divisor));
        let signs = f.ins().bxor(rest, divisor);
        let signs = f.ins().select(rest, signs, zero);
        let excess = f.ins().sshr_imm_u(signs, 63);
        let (quotient, owed) = (f.ins().iadd(quotient, excess), f.ins().band(divisor, excess));
        let product = f.ins().imul(a, b);
        (f.ins().select(is_special, product, quotient), f.ins().iadd(rest, owed))
    }

    fn power(&mut self, mut base: Value, exponent: Value) -> Value {
        let (zero, mut power) = (self.constant(0), self.constant(1));
        let f = &mut *self.b;
        // Only 0, 1 and -1 have greater powers that fit, and those repeat.
        let parity = f.ins().band_imm_u(exponent, 1);
        let greatest = f.ins().iadd_imm_u(parity, 64);
        let exponent = f.ins().smin(exponent, greatest);
        let exponent = f.ins().smax(exponent, zero);
        for bit in 0..7 {
            let (is_set, more) =
                (f.ins().band_imm_u(exponent, 1 << bit), f.ins().imul(power, base));
            power = f.ins().select(is_set, more, power);
            base = f.ins().imul(base, base);
        }
        power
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
