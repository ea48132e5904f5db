//! Selects arithmetic on indices, and moves from them into lanes.

use iced_x86::{Code, Register};
use lanefuse_ir::loops::{IndexOp, Kind, Value};

use super::Isa;
use super::listing::Operand::{self, Fixed, Immediate, Overwrite, Read, ReadAny};
use super::listing::{Class, Constant, Memory, Virtual};
use super::mnemonics::*;
use super::select::Selector;

const RAX: Operand = Fixed(Register::RAX);
const RDX: Operand = Fixed(Register::RDX);

impl Selector<'_> {
    fn overwrite(&mut self, code: Code, value: Virtual, other: Operand) -> Virtual {
        self.define(code, Class::General, |result| Overwrite(result, value), &[other], None)
    }

    pub(super) fn index(&mut self, op: IndexOp, a: Value, b: Value) -> Virtual {
        let small = self.function.integer(b).and_then(|b| i32::try_from(b).ok());
        let (a, b) = (self.register(a), self.register(b));
        let sum = |index, offset| [Operand::Memory(Memory { base: Some(a), index, offset })];
        match (op, small) {
            (IndexOp::Add, Some(offset)) => self.general(Code::Lea_r64_m, &sum(None, offset)),
            (IndexOp::Add, None) => self.general(Code::Lea_r64_m, &sum(Some((b, 1)), 0)),
            (IndexOp::Sub, _) => self.overwrite(Code::Sub_r64_rm64, a, ReadAny(b, 8)),
            (IndexOp::Mul, Some(factor)) if factor > 0 && factor.count_ones() == 1 => {
                self.overwrite(Code::Shl_rm64_imm8, a, Immediate(factor.ilog2() as i32))
            }
            (IndexOp::Mul, Some(factor)) => {
                self.general(Code::Imul_r64_rm64_imm32, &[ReadAny(a, 8), Immediate(factor)])
            }
            (IndexOp::Mul, None) => self.overwrite(Code::Imul_r64_rm64, a, ReadAny(b, 8)),
            (IndexOp::And, Some(bits)) => self.overwrite(Code::And_rm64_imm32, a, Immediate(bits)),
            (IndexOp::And, None) => self.overwrite(Code::And_r64_rm64, a, ReadAny(b, 8)),
            (IndexOp::Shr, _) => {
                self.general(Code::VEX_Shrx_r64_rm64_r64, &[ReadAny(a, 8), Read(b, 8)])
            }
            (IndexOp::Min | IndexOp::Max, _) => {
                // Nothing that the allocator puts between these two changes the flags.
                self.push(Code::Cmp_r64_rm64, &[Read(a, 8), ReadAny(b, 8)], None);
                self.overwrite(
                    if op == IndexOp::Min { Code::Cmovg_r64_rm64 } else { Code::Cmovl_r64_rm64 },
                    a,
                    ReadAny(b, 8),
                )
            }
            (IndexOp::Div, Some(divisor @ 3..)) => self.quotient(a, divisor),
            (IndexOp::Rem, Some(divisor @ 3..)) => {
                let quotient = self.quotient(a, divisor);
                let multiple = self.general(
                    Code::Imul_r64_rm64_imm32,
                    &[ReadAny(quotient, 8), Immediate(divisor)],
                );
                self.overwrite(Code::Sub_r64_rm64, a, ReadAny(multiple, 8))
            }
            (IndexOp::Div | IndexOp::Rem, _) => {
                self.push(Code::Mov_r64_rm64, &[RAX, ReadAny(a, 8)], None);
                self.push(Code::Xor_r64_rm64, &[RDX, RDX], None);
                self.push(Code::Div_rm64, &[ReadAny(b, 8)], None);
                self.general(Code::Mov_r64_rm64, &[if op == IndexOp::Div { RAX } else { RDX }])
            }
        }
    }

    /// Divides by multiplying, which is exact for dividends below 2**63. The builder has already
    /// turned powers of two into shifts.
    fn quotient(&mut self, dividend: Virtual, divisor: i32) -> Virtual {
        let shift = divisor.ilog2();
        let multiplier = (1u128 << (64 + shift)).div_ceil(divisor as u128);
        let multiplier = self.constant(Class::General, Constant::Integer(multiplier as i64));
        self.push(Code::Mov_r64_rm64, &[RAX, ReadAny(multiplier, 8)], None);
        self.push(Code::Mul_rm64, &[ReadAny(dividend, 8)], None);
        self.push(Code::Shr_rm64_imm8, &[RDX, Immediate(shift as i32)], None);
        self.general(Code::Mov_r64_rm64, &[RDX])
    }

    pub(super) fn splat(&mut self, index: Value, kind: Kind) -> Virtual {
        let (index, bytes) = (self.register(index), kind.lane_bytes().unwrap_or(8));
        match by_width(SPLAT_GENERAL, bytes).on(self.isa) {
            Some(_) => {
                self.vector(by_width(SPLAT_GENERAL, bytes), &[Read(index, bytes.max(4) as u8)])
            }
            None => {
                let low = self.sized(VMOVQ_LOAD, 16, &[ReadAny(index, 8)]);
                self.vector(by_width(SPLAT, bytes), &[ReadAny(low, 16)])
            }
        }
    }

    pub(super) fn first_lanes(&mut self, count: Value, kind: Kind) -> Virtual {
        if self.isa == Isa::Avx2 {
            let bytes = kind.lane_bytes().unwrap_or(8);
            let (counts, lanes) =
                (self.splat(count, kind), self.pattern(bytes, |lane| lane as u64));
            return self.binary(
                by_width([VPCMPGTB, VPCMPGTW, VPCMPGTD, VPCMPGTQ], bytes),
                counts,
                lanes,
            );
        }
        let count = self.register(count);
        self.push(Code::Mov_rm64_imm32, &[RAX, Immediate(-1)], None);
        self.push(Code::VEX_Bzhi_r64_rm64_r64, &[RAX, RAX, Read(count, 8)], None);
        self.mask(Code::VEX_Kmovq_kr_r64, &[RAX])
    }
}
