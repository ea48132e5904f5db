//! A kernel's exported functions.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F32, F64, I32, I64};
use cranelift_codegen::ir::{self, AbiParam, InstBuilder, Value};
use cranelift_module::{FuncId, Linkage, Module};
use cranelift_object::ObjectModule;
use lanefuse_ir::Type;
use lanefuse_ir::graph::{Graph, Role};
use lanefuse_ir::layout::STREAMING_FOOTPRINT;

use crate::buffers::Buffers;
use crate::dispatch::Dispatch;
use crate::error::Failure;
use crate::float_mode::FloatMode;
use crate::frame::Frame;
use crate::prototype::{Parameter, Prototype};
use crate::strategy::{Kind, Strategy, footprint};
use crate::{function, runner};

/// How the C convention passes a parameter.
fn abi(kernel: &Prototype, parameter: Parameter) -> AbiParam {
    let Parameter::Operand(place) = parameter else { return AbiParam::new(I64) };
    AbiParam::new(match (kernel.operands[place].role, kernel.operands[place].ty) {
        (Role::Scalar, Type::F32) => F32,
        (Role::Scalar, Type::F64) => F64,
        (Role::Scalar, ty) => ir::Type::int_with_byte_size(ty.bytes() as u16).unwrap_or(I64),
        _ => I64,
    })
}

/// Defines the kernel's function, which chooses the variant and calls the first strategy that
/// suits the call. Drops the prototype's scratch parameter if it can.
pub(crate) fn define(
    module: &mut ObjectModule,
    kernel: &mut Prototype,
    graph: &Graph,
    strategies: &[Strategy],
    dispatch: Option<Dispatch>,
) -> Result<(), Failure> {
    let place = |strategy| Buffers::new(graph, strategy);
    let buffers: Vec<_> = strategies.iter().map(place).collect();
    let frugal = &buffers[buffers.len() - 1];
    match frugal.need_scratch() {
        true => define_scratch_size(module, kernel, frugal)?,
        false => kernel.scratch = None,
    }
    let kernel = &*kernel;
    let mut signature = module.make_signature();
    signature.params.extend(kernel.parameters().map(|parameter| abi(kernel, parameter)));
    signature.params.extend(kernel.scratch.iter().map(|_| AbiParam::new(I64)));
    signature.returns.extend(kernel.can_fail().then(|| AbiParam::new(I32)));

    // Each is a function of its own, so that a call takes only the stack of the one that it runs.
    let mut runners: Vec<FuncId> = Vec::new();
    for (place, (strategy, buffers)) in strategies.iter().zip(&buffers).enumerate() {
        let (name, mut signature) = (format!("{}.{place}", kernel.name), signature.clone());
        signature.params.push(AbiParam::new(I32));
        runners.push(function::define(
            module,
            &name,
            Linkage::Local,
            signature,
            |module, b, all| {
                let frame = Frame::new(b, kernel, kernel.parameters(), all);
                runner::build(module, frame, strategy, buffers, all);
            },
        )?);
    }

    let mode = FloatMode::define(module)?;
    function::define(module, &kernel.name, Linkage::Export, signature, |module, b, parameters| {
        mode.make_default(module, b, &kernel.name, parameters);
        let variant = match dispatch {
            Some(dispatch) => dispatch.chosen(module, b),
            None => b.ins().iconst(I32, 0),
        };
        let mut frame = Frame::new(b, kernel, kernel.parameters(), parameters);
        for ((strategy, buffers), runner) in strategies.iter().zip(&buffers).zip(runners) {
            let otherwise = frame.b.create_block();
            for condition in conditions(&mut frame, graph, strategy, buffers, variant) {
                let holds = frame.b.create_block();
                frame.b.ins().brif(condition, holds, &[], otherwise, &[]);
                frame.b.switch_to_block(holds);
            }
            let runner = module.declare_func_in_func(runner, frame.b.func);
            let call = frame.b.ins().call(runner, &[parameters, &[variant]].concat());
            let fault = frame.b.inst_results(call).to_vec();
            frame.b.ins().return_(&fault);
            if strategy.kind != Kind::Frugal {
                frame.b.switch_to_block(otherwise);
            }
        }
    })?;
    Ok(())
}

/// What must hold for a call to take `strategy`.
fn conditions(
    frame: &mut Frame,
    graph: &Graph,
    strategy: &Strategy,
    buffers: &Buffers,
    variant: Value,
) -> Vec<Value> {
    let mut conditions = Vec::new();
    let mut below = |frame: &mut Frame, value, limit: usize| {
        conditions.push(frame.b.ins().icmp_imm_u(IntCC::UnsignedLessThan, value, limit as i64));
    };
    if let Some(room) = buffers.room {
        let bytes = frame.scratch_bytes(buffers);
        below(frame, bytes, room + 1);
    }
    if strategy.kind == Kind::Streamed {
        below(frame, variant, strategy.variants.len());
        let (bytes, least) = (frame.total(footprint(graph), 0), STREAMING_FOOTPRINT as i64);
        conditions.push(frame.b.ins().icmp_imm_u(IntCC::UnsignedGreaterThanOrEqual, bytes, least));
    }
    conditions
}

fn define_scratch_size(
    module: &mut ObjectModule,
    kernel: &Prototype,
    buffers: &Buffers,
) -> Result<(), Failure> {
    let (name, given) = (kernel.scratch_size_name(), kernel.scratch_size_parameters());
    let mut signature = module.make_signature();
    signature.params.extend(given.iter().map(|&parameter| abi(kernel, parameter)));
    signature.returns.push(AbiParam::new(I64));
    function::define(module, &name, Linkage::Export, signature, |_, b, parameters| {
        let bytes = Frame::new(b, kernel, given, parameters).scratch_bytes(buffers);
        b.ins().return_(&[bytes]);
    })?;
    Ok(())
}
