//! The function that runs one strategy.
//!
//! It does what the JIT's runtime does for one thread: it lays out the buffers, fills the argument
//! block, and calls each nest over its whole range.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{InstBuilder, Value};
use cranelift_module::Module;
use cranelift_object::ObjectModule;
use lanefuse_ir::program::{Argument, Interface};

use crate::buffers::Buffers;
use crate::frame::Frame;
use crate::strategy::Strategy;

/// Builds the function, whose `parameters` are the kernel's and then the chosen variant's place.
pub(crate) fn build(
    module: &mut ObjectModule,
    mut frame: Frame,
    strategy: &Strategy,
    buffers: &Buffers,
    parameters: &[Value],
) {
    let (kernel, chosen) = (frame.kernel, parameters[parameters.len() - 1]);
    // The kernel's last parameter is the scratch memory whenever a buffer lies there.
    let addresses = frame.buffers(buffers, parameters[parameters.len() - 2]);
    let mut operands = parameters[..kernel.operands.len()].to_vec();

    let mut loops = Vec::new();
    for &(dim, length) in &buffers.chunk {
        let (extent, length) = (frame.extent(dim), frame.constant(length));
        let zero = frame.constant(0);
        let [head, body, exit] = [(); 3].map(|()| frame.b.create_block());
        let start = frame.b.append_block_param(head, I64);
        frame.b.ins().jump(head, &[zero.into()]);
        frame.b.switch_to_block(head);
        let left = frame.b.ins().isub(extent, start);
        frame.b.ins().brif(left, body, &[], exit, &[]);
        frame.b.switch_to_block(body);
        let taken = frame.b.ins().umin(left, length);
        frame.chunk.push((dim, taken));
        loops.push((head, frame.b.ins().iadd(start, taken), exit));

        for (place, operand) in kernel.operands.iter().enumerate() {
            if let Some(axis) = operand.shape.iter().position(|extent| *extent == dim.into()) {
                let stride = frame.stride(place, axis, operand.ty.bytes());
                let offset = frame.b.ins().imul(start, stride);
                operands[place] = frame.b.ins().iadd(operands[place], offset);
            }
        }
    }
    call_nests(module, &mut frame, strategy, chosen, &operands, &addresses);
    for (head, next, exit) in loops.into_iter().rev() {
        frame.b.ins().jump(head, &[next.into()]);
        frame.b.switch_to_block(exit);
    }
    frame.b.ins().return_(&[]);
}

fn call_nests(
    module: &mut ObjectModule,
    frame: &mut Frame,
    strategy: &Strategy,
    chosen: Value,
    operands: &[Value],
    buffers: &[Value],
) {
    let Interface { arguments, scratch, nests, .. } = &strategy.interface;
    let (scratch, workspaces) = buffers.split_at(scratch.len());
    let argument = |argument: &Argument| match *argument {
        Argument::Address(operand) => operands[operand as usize],
        Argument::Value(operand) => frame.bits(operands[operand as usize]),
        Argument::Extent(dim) => frame.extent(dim),
        Argument::Stride { operand, axis } => frame.stride(operand as usize, axis.into(), 1),
        Argument::Scratch(buffer) => scratch[buffer as usize],
        _ => todo!(),
    };
    let arguments: Vec<_> = arguments.iter().map(argument).collect();
    let arguments = frame.words(&arguments);

    for (place, (nest, &workspace)) in nests.iter().zip(workspaces).enumerate() {
        let done = frame.b.create_block();
        let mut ranges = Vec::new();
        for axis in &nest.axes {
            let (end, not_empty) = (frame.size(&axis.extent), frame.b.create_block());
            frame.b.ins().brif(end, not_empty, &[], done, &[]);
            frame.b.switch_to_block(not_empty);
            ranges.extend([frame.constant(0), end]);
        }
        let ranges = frame.words(&ranges);
        let b = &mut *frame.b;
        for (variant, nests) in strategy.variants.iter().enumerate() {
            let other = (variant + 1 < strategy.variants.len()).then(|| {
                let (this, other) = (b.create_block(), b.create_block());
                let is_this = b.ins().icmp_imm_u(IntCC::Equal, chosen, variant as i64);
                b.ins().brif(is_this, this, &[], other, &[]);
                b.switch_to_block(this);
                other
            });
            let callee = module.declare_func_in_func(nests[place], b.func);
            b.ins().call(callee, &[arguments, ranges, workspace]);
            b.ins().jump(done, &[]);
            b.switch_to_block(other.unwrap_or(done));
        }
    }
}
