//! Choosing the fastest variant that the CPU and the operating system support, without libc.
//!
//! The first call asks the CPU and stores the answer in a word of the object's own. Threads that
//! race there store the same answer.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{
    AbiParam, InstBuilder, MemFlagsData, Signature, StackSlotData, StackSlotKind, TrapCode, Value,
};
use cranelift_codegen::isa::CallConv;
use cranelift_frontend::FunctionBuilder;
use cranelift_module::{DataDescription, DataId, FuncId, Linkage, Module};
use cranelift_object::ObjectModule;
use lanefuse_codegen::Target;

use crate::error::Failure;
use crate::function;

/// `void read_features(uint32_t words[3])`, which Cranelift has no instructions for. It stores
/// the words of [`required_features`], and leaves alone those that the CPU does not have.
#[rustfmt::skip]
const READ_FEATURES: &[u8] = &[
    0x53,                         //     push rbx
    0x31, 0xc0,                   //     xor eax, eax
    0x0f, 0xa2,                   //     cpuid
    0x83, 0xf8, 0x07,             //     cmp eax, 7       ; the highest leaf
    0x72, 0x0c,                   //     jb 1f
    0xb8, 0x07, 0x00, 0x00, 0x00, //     mov eax, 7
    0x31, 0xc9,                   //     xor ecx, ecx
    0x0f, 0xa2,                   //     cpuid
    0x89, 0x5f, 0x04,             //     mov [rdi+4], ebx
    0xb8, 0x01, 0x00, 0x00, 0x00, // 1:  mov eax, 1
    0x0f, 0xa2,                   //     cpuid
    0x89, 0x0f,                   //     mov [rdi], ecx
    0x0f, 0xba, 0xe1, 0x1b,       //     bt ecx, 27       ; OSXSAVE: xgetbv is enabled
    0x73, 0x08,                   //     jnc 2f
    0x31, 0xc9,                   //     xor ecx, ecx
    0x0f, 0x01, 0xd0,             //     xgetbv
    0x89, 0x47, 0x08,             //     mov [rdi+8], eax
    0x5b,                         // 2:  pop rbx
    0xc3,                         //     ret
];

/// The bits that a target needs in ECX of CPUID leaf 1, in EBX of leaf 7, and in XCR0, which
/// says what registers the operating system saves.
fn required_features(target: Target) -> [u32; 3] {
    let [sse3, ssse3, fma, avx, f16c] = [0, 9, 12, 28, 29].map(|bit| 1 << bit);
    let [avx2, bmi2, f, dq, cd, bw, vl] = [5, 8, 16, 17, 28, 30, 31].map(|bit| 1 << bit);
    let (ymm_state, zmm_state) = (0b110, 0b1110_0110);
    match target {
        Target::Avx512 => [avx | fma | f16c, avx2 | bmi2 | f | dq | cd | bw | vl, zmm_state],
        Target::Avx2 => [avx | fma | f16c, avx2 | bmi2, ymm_state],
        Target::Ssse3 => [sse3 | ssse3, 0, 0],
        _ => [0; 3],
    }
}

/// An object's means of choosing.
pub(crate) struct Dispatch {
    /// 0, or one more than the chosen variant's place.
    choice: DataId,
    choose: FuncId,
}

impl Dispatch {
    /// Chooses the first of `targets` that runs; none is needed if that always does.
    pub fn define(
        module: &mut ObjectModule,
        targets: &[Target],
    ) -> Result<Option<Dispatch>, Failure> {
        if required_features(targets[0]) == [0; 3] {
            return Ok(None);
        }
        let choice = module.declare_data("lanefuse.choice", Linkage::Local, true, false)?;
        let mut word = DataDescription::new();
        word.define_zeroinit(4);
        word.set_align(4);
        module.define_data(choice, &word)?;

        let mut signature = Signature::new(CallConv::SystemV);
        signature.params.push(AbiParam::new(I64));
        let read = module.declare_function("lanefuse.read_features", Linkage::Local, &signature)?;
        module.define_function_bytes(read, 16, READ_FEATURES, &[])?;

        let mut signature = module.make_signature();
        signature.returns.push(AbiParam::new(I32));
        let name = "lanefuse.choose";
        let choose = function::define(module, name, Linkage::Local, signature, |module, b, _| {
            let slot =
                b.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, 12, 2));
            let (words, offsets) = (b.ins().stack_addr(I64, slot, 0), [0, 4, 8]);
            let mut chosen = b.ins().iconst(I32, 0);
            for offset in offsets {
                b.ins().store(MemFlagsData::trusted(), chosen, words, offset);
            }
            let read = module.declare_func_in_func(read, b.func);
            b.ins().call(read, &[words]);
            let found = offsets.map(|at| b.ins().load(I32, MemFlagsData::trusted(), words, at));
            for (place, &target) in targets.iter().enumerate().rev() {
                let mut missing = b.ins().iconst(I32, 0);
                for (found, required) in found.into_iter().zip(required_features(target)) {
                    let required = b.ins().iconst(I32, i64::from(required));
                    let lacking = b.ins().band_not(required, found);
                    missing = b.ins().bor(missing, lacking);
                }
                let this = b.ins().iconst(I32, place as i64 + 1);
                chosen = b.ins().select(missing, chosen, this);
            }
            // Stopping here is safer than running instructions that may decode as others.
            b.ins().trapz(chosen, TrapCode::unwrap_user(1));
            b.ins().return_(&[chosen]);
        })?;
        Ok(Some(Dispatch { choice, choose }))
    }

    /// Builds the code that gives the chosen variant's place.
    pub fn chosen(&self, module: &mut ObjectModule, b: &mut FunctionBuilder) -> Value {
        let symbol = module.declare_data_in_func(self.choice, b.func);
        let address = b.ins().symbol_value(I64, symbol);
        let stored = b.ins().atomic_load(I32, MemFlagsData::trusted(), address);
        let (first_call, known) = (b.create_block(), b.create_block());
        let choice = b.append_block_param(known, I32);
        let is_unknown = b.ins().icmp_imm_u(IntCC::Equal, stored, 0);
        b.ins().brif(is_unknown, first_call, &[], known, &[stored.into()]);

        b.set_cold_block(first_call);
        b.switch_to_block(first_call);
        let choose = module.declare_func_in_func(self.choose, b.func);
        let call = b.ins().call(choose, &[]);
        let fresh = b.inst_results(call)[0];
        b.ins().atomic_store(MemFlagsData::trusted(), fresh, address);
        b.ins().jump(known, &[fresh.into()]);

        b.switch_to_block(known);
        b.ins().iadd_imm_s(choice, -1)
    }
}
