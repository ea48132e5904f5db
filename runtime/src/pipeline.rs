//! Stands in for the pipeline driver of `lanefuse_codegen` until that exists.

use cranelift_jit::JITModule;
use cranelift_module::FuncId;
use lanefuse_codegen::{Stage, Target, TargetError};
use lanefuse_ir::graph::Graph;
use lanefuse_ir::layout::Layout;
use lanefuse_ir::program::Interface;
use lanefuse_ir::{lower, plan};

pub struct Compiled {
    pub interface: Interface,
    pub nests: Vec<FuncId>,
    pub frame_bytes: usize,
}

pub fn compile(
    _: &Graph,
    _: &[Layout],
    target: Target,
    _: &mut JITModule,
) -> Result<Compiled, TargetError> {
    Err(TargetError::NoMachineCode(target))
}

pub fn emit(
    graph: &Graph,
    layouts: &[Layout],
    target: Target,
    stage: Stage,
) -> Result<String, TargetError> {
    let options = plan::Options { parallel: true, staging: true };
    match stage {
        Stage::Ir => Ok(graph.to_string()),
        Stage::Loops => Ok(lower::lower(&plan::plan(graph, layouts, options)).to_string()),
        _ => Err(TargetError::NoMachineCode(target)),
    }
}
