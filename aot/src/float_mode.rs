//! Keeps the caller's floating-point mode from changing a kernel's results.
//!
//! An exported function starts by reading the mode. If that is not the default, it sets the
//! default, calls itself, and puts the caller's back. Cranelift has no instructions for either.

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AbiParam, InstBuilder, Value};
use cranelift_codegen::isa::CallConv;
use cranelift_frontend::FunctionBuilder;
use cranelift_module::{FuncId, FuncOrDataId, Linkage, Module};
use cranelift_object::ObjectModule;
use target_lexicon::Architecture;

use crate::error::Failure;

/// An architecture's control register.
struct Register {
    /// `uint64_t read(void)`.
    read: &'static [u8],
    /// `void write(uint64_t)`.
    write: &'static [u8],
    /// Round to nearest, keep subnormals, and trap nothing.
    default: i64,
    /// The bits that are not status flags.
    control: i64,
}

#[rustfmt::skip]
const MXCSR: Register = Register {
    read: &[
        0x50,                   // push rax
        0x0f, 0xae, 0x1c, 0x24, // stmxcsr [rsp]
        0x8b, 0x04, 0x24,       // mov eax, [rsp]
        0x59,                   // pop rcx
        0xc3,                   // ret
    ],
    write: &[
        0x57,                   // push rdi
        0x0f, 0xae, 0x14, 0x24, // ldmxcsr [rsp]
        0x59,                   // pop rcx
        0xc3,                   // ret
    ],
    default: 0x1f80,
    control: !0x3f,
};

#[rustfmt::skip]
const WINDOWS_MXCSR: Register = Register {
    write: &[
        0x51,                   // push rcx
        0x0f, 0xae, 0x14, 0x24, // ldmxcsr [rsp]
        0x59,                   // pop rcx
        0xc3,                   // ret
    ],
    ..MXCSR
};

#[rustfmt::skip]
const FPCR: Register = Register {
    read: &[
        0x00, 0x44, 0x3b, 0xd5, // mrs x0, fpcr
        0xc0, 0x03, 0x5f, 0xd6, // ret
    ],
    write: &[
        0x00, 0x44, 0x1b, 0xd5, // msr fpcr, x0
        0xc0, 0x03, 0x5f, 0xd6, // ret
    ],
    default: 0,
    control: !0,
};

/// An object's means of reading and setting the mode.
pub(crate) struct FloatMode {
    register: Register,
    read: FuncId,
    write: FuncId,
}

impl FloatMode {
    pub fn define(module: &mut ObjectModule) -> Result<FloatMode, Failure> {
        let register = match (module.isa().triple().architecture, module.isa().default_call_conv())
        {
            (Architecture::X86_64, CallConv::WindowsFastcall) => WINDOWS_MXCSR,
            (Architecture::X86_64, _) => MXCSR,
            _ => FPCR,
        };
        let (mut reads, mut writes) = (module.make_signature(), module.make_signature());
        reads.returns.push(AbiParam::new(I64));
        writes.params.push(AbiParam::new(I64));
        let read = module.declare_function("lanefuse.read_mode", Linkage::Local, &reads)?;
        let write = module.declare_function("lanefuse.write_mode", Linkage::Local, &writes)?;
        module.define_function_bytes(read, 16, register.read, &[])?;
        module.define_function_bytes(write, 16, register.write, &[])?;
        Ok(FloatMode { register, read, write })
    }

    /// Builds the start of the function `name`, so that what follows runs in the default mode.
    pub fn make_default(
        &self,
        module: &mut ObjectModule,
        b: &mut FunctionBuilder,
        name: &str,
        parameters: &[Value],
    ) {
        let Some(FuncOrDataId::Func(itself)) = module.get_name(name) else {
            unreachable!("`{name}` is being defined")
        };
        let [read, write, itself] =
            [self.read, self.write, itself].map(|id| module.declare_func_in_func(id, b.func));
        let (unusual, usual) = (b.create_block(), b.create_block());
        let call = b.ins().call(read, &[]);
        let callers = b.inst_results(call)[0];
        let control = b.ins().band_imm_s(callers, self.register.control);
        let difference = b.ins().bxor_imm_s(control, self.register.default);
        b.ins().brif(difference, unusual, &[], usual, &[]);

        b.set_cold_block(unusual);
        b.switch_to_block(unusual);
        let default = b.ins().iconst(I64, self.register.default);
        b.ins().call(write, &[default]);
        let call = b.ins().call(itself, parameters);
        let results = b.inst_results(call).to_vec();
        b.ins().call(write, &[callers]);
        b.ins().return_(&results);

        b.switch_to_block(usual);
    }
}
