//! The instruction for each lane-wise operation. What has none here, the legaliser rewrites.

use iced_x86::Code;
use lanefuse_ir::loops::Query;
use lanefuse_ir::{Op, Type};

use super::mnemonics::*;
use super::{Isa, sequences};

/// How an operation becomes an instruction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Form {
    /// One operand, and perhaps an immediate.
    Unary(Code, Option<u8>),
    Binary(Code),
    Commutative(Code),
    /// Two operands, the second first.
    Swapped(Code),
    /// Two operands, or one twice, and a predicate.
    Compare(Code, u8),
    /// A constant count.
    Shift(Code),
    /// The 132, 213 and 231 forms.
    Fused([Code; 3]),
    /// Bitwise logic on registers or masks.
    Logic,
    Select,
    /// A few instructions on lanes of another width.
    Sequence(Op),
    /// The vectoriser does it.
    Conversion,
}

/// Rounding immediates: no inexact flag, and the mode.
const ROUND_EVEN: u8 = 8;
const ROUND_DOWN: u8 = 9;
const ROUND_UP: u8 = 10;
const ROUND_TO_ZERO: u8 = 11;

/// `vgetmant`: in [1, 2), and NaN below zero.
const POSITIVE_MANTISSA: u8 = 12;

/// `vfpclass`: either infinity.
const INFINITIES: u8 = 0x18;

/// The form of an operation, if the ISA has it.
pub(super) fn form(isa: Isa, query: Query) -> Option<Form> {
    let Query { op, operand: ty, result, .. } = query;
    let is_computed = |ty| matches!(ty, Type::F32 | Type::F64);
    match op {
        Op::And | Op::Or | Op::Xor | Op::AndNot | Op::Not => Some(Form::Logic),
        _ if ty == Type::Bool => None,
        Op::BitSelect => (isa == Isa::Avx512).then_some(Form::Logic),
        Op::Select => Some(Form::Select),
        Op::Bitcast | Op::Narrow => Some(Form::Conversion),
        Op::Cast => match (ty, result) {
            _ if ty.is_integer() && result.is_integer() => Some(Form::Conversion),
            (Type::F32, Type::F16 | Type::F64) | (Type::F16 | Type::F64, Type::F32) => {
                Some(Form::Conversion)
            }
            (Type::I64 | Type::U64, Type::F32) if isa == Isa::Avx512 => Some(Form::Conversion),
            (Type::I32, Type::F32) => VCVTDQ2PS.on(isa).map(unary),
            (Type::U32, Type::F32) => VCVTUDQ2PS.on(isa).map(unary),
            (Type::I64, Type::F64) => VCVTQQ2PD.on(isa).map(unary),
            (Type::U64, Type::F64) => VCVTUQQ2PD.on(isa).map(unary),
            _ => None,
        },
        _ if is_computed(ty) => on_floats(isa, op, ty),
        _ if ty.is_integer() && sequences::covers(query) => Some(Form::Sequence(op)),
        _ if ty.is_integer() => on_integers(isa, query),
        _ => None,
    }
}

fn unary(code: Code) -> Form {
    Form::Unary(code, None)
}

fn on_floats(isa: Isa, op: Op, ty: Type) -> Option<Form> {
    let pick =
        |single: Mnemonic, double: Mnemonic| if ty == Type::F32 { single } else { double }.on(isa);
    let with = |immediate| move |code| Form::Unary(code, Some(immediate));
    let round = |mode| pick(VRNDSCALEPS, VRNDSCALEPD).or(pick(VROUNDPS, VROUNDPD)).map(with(mode));
    // The predicates are the quiet ones.
    let compare = |predicate| pick(VCMPPS, VCMPPD).map(|code| Form::Compare(code, predicate));
    let fused = |[a, b, c]: [(Mnemonic, Mnemonic); 3]| {
        Some(Form::Fused([pick(a.0, a.1)?, pick(b.0, b.1)?, pick(c.0, c.1)?]))
    };
    match op {
        Op::Add => pick(VADDPS, VADDPD).map(Form::Commutative),
        Op::Sub => pick(VSUBPS, VSUBPD).map(Form::Binary),
        Op::Mul => pick(VMULPS, VMULPD).map(Form::Commutative),
        Op::Div => pick(VDIVPS, VDIVPD).map(Form::Binary),
        Op::Lesser => pick(VMINPS, VMINPD).map(Form::Binary),
        Op::Greater => pick(VMAXPS, VMAXPD).map(Form::Binary),
        Op::Scale => pick(VSCALEFPS, VSCALEFPD).map(Form::Binary),
        Op::Sqrt => pick(VSQRTPS, VSQRTPD).map(unary),
        Op::Exponent => pick(VGETEXPPS, VGETEXPPD).map(unary),
        Op::Mantissa => pick(VGETMANTPS, VGETMANTPD).map(with(POSITIVE_MANTISSA)),
        Op::IsInf => pick(VFPCLASSPS, VFPCLASSPD).map(with(INFINITIES)),
        Op::TruncToInt => pick(VCVTTPS2DQ, VCVTTPD2QQ).map(unary),
        Op::RoundToInt => pick(VCVTPS2DQ, VCVTPD2QQ).map(unary),
        Op::RoundEven => round(ROUND_EVEN),
        Op::Floor => round(ROUND_DOWN),
        Op::Ceil => round(ROUND_UP),
        Op::Trunc => round(ROUND_TO_ZERO),
        Op::Eq => compare(0x00),
        Op::IsNan => compare(0x03),
        Op::Ne => compare(0x04),
        Op::Lt => compare(0x11),
        Op::Le => compare(0x12),
        Op::Ge => compare(0x1d),
        Op::Gt => compare(0x1e),
        Op::Fma => fused([
            (VFMADD132PS, VFMADD132PD),
            (VFMADD213PS, VFMADD213PD),
            (VFMADD231PS, VFMADD231PD),
        ]),
        Op::Fms => fused([
            (VFMSUB132PS, VFMSUB132PD),
            (VFMSUB213PS, VFMSUB213PD),
            (VFMSUB231PS, VFMSUB231PD),
        ]),
        Op::Fnma => fused([
            (VFNMADD132PS, VFNMADD132PD),
            (VFNMADD213PS, VFNMADD213PD),
            (VFNMADD231PS, VFNMADD231PD),
        ]),
        _ => None,
    }
}

fn on_integers(isa: Isa, Query { op, operand: ty, constant, .. }: Query) -> Option<Form> {
    let pick = |widths: [Mnemonic; 4]| by_width(widths, ty.bytes()).on(isa);
    let by_sign = |signed, unsigned| pick(if ty.is_signed() { signed } else { unsigned });
    let compare = |predicate| {
        let code = by_sign([VPCMPB, VPCMPW, VPCMPD, VPCMPQ], [VPCMPUB, VPCMPUW, VPCMPUD, VPCMPUQ]);
        code.map(|code| Form::Compare(code, predicate))
    };
    let shift = |fixed, each| {
        if constant { pick(fixed).map(Form::Shift) } else { pick(each).map(Form::Binary) }
    };
    let greater = by_sign([VPCMPGTB, VPCMPGTW, VPCMPGTD, VPCMPGTQ], [NONE; 4]);
    match op {
        Op::Add => pick([VPADDB, VPADDW, VPADDD, VPADDQ]).map(Form::Commutative),
        Op::Sub => pick([VPSUBB, VPSUBW, VPSUBD, VPSUBQ]).map(Form::Binary),
        Op::Mul => pick([NONE, VPMULLW, VPMULLD, VPMULLQ]).map(Form::Commutative),
        Op::MulHigh => by_sign([NONE, VPMULHW, NONE, NONE], [NONE, VPMULHUW, NONE, NONE])
            .map(Form::Commutative),
        Op::MulLow32 => pick([NONE, NONE, NONE, VPMULUDQ]).map(Form::Commutative),
        Op::Min => {
            by_sign([VPMINSB, VPMINSW, VPMINSD, VPMINSQ], [VPMINUB, VPMINUW, VPMINUD, VPMINUQ])
                .map(Form::Commutative)
        }
        Op::Max => {
            by_sign([VPMAXSB, VPMAXSW, VPMAXSD, VPMAXSQ], [VPMAXUB, VPMAXUW, VPMAXUD, VPMAXUQ])
                .map(Form::Commutative)
        }
        Op::Abs => by_sign([VPABSB, VPABSW, VPABSD, VPABSQ], [NONE; 4]).map(unary),
        Op::LeadingZeros => pick([NONE, NONE, VPLZCNTD, VPLZCNTQ]).map(unary),
        Op::Shl => shift([NONE, VPSLLW, VPSLLD, VPSLLQ], [NONE, VPSLLVW, VPSLLVD, VPSLLVQ]),
        Op::Shr => shift([NONE, VPSRLW, VPSRLD, VPSRLQ], [NONE, VPSRLVW, VPSRLVD, VPSRLVQ]),
        Op::Sar => shift([NONE, VPSRAW, VPSRAD, VPSRAQ], [NONE, VPSRAVW, VPSRAVD, VPSRAVQ]),
        Op::Eq => {
            compare(0).or(pick([VPCMPEQB, VPCMPEQW, VPCMPEQD, VPCMPEQQ]).map(Form::Commutative))
        }
        Op::Lt => compare(1).or(greater.map(Form::Swapped)),
        Op::Le => compare(2),
        Op::Ne => compare(4),
        Op::Ge => compare(5),
        Op::Gt => compare(6).or(greater.map(Form::Binary)),
        _ => None,
    }
}
