//! Defining a small Cranelift function in an object.

use cranelift_codegen::ir::{Signature, Value};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_module::{FuncId, Linkage, Module};
use cranelift_object::ObjectModule;

use crate::error::Failure;

/// Defines `name` as the instructions that `body` builds from its parameters.
pub(crate) fn define(
    module: &mut ObjectModule,
    name: &str,
    linkage: Linkage,
    signature: Signature,
    body: impl FnOnce(&mut ObjectModule, &mut FunctionBuilder, &[Value]),
) -> Result<FuncId, Failure> {
    let id = module.declare_function(name, linkage, &signature)?;
    let mut context = module.make_context();
    context.func.signature = signature;
    let mut builder_context = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut context.func, &mut builder_context);
    let entry = builder.create_block();
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    let parameters = builder.block_params(entry).to_vec();
    body(module, &mut builder, &parameters);
    builder.seal_all_blocks();
    builder.finalize(module.target_config());
    module.define_function(id, &mut context)?;
    Ok(id)
}
