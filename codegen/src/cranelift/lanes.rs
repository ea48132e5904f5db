//! Lane-wise operations.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{I32X4, I64};
use cranelift_codegen::ir::{self, InstBuilder};
use lanefuse_ir::loops::{Inst, Kind, Value};
use lanefuse_ir::{Op, Type};

use super::fma;
use super::translate::{Translator, register};

/// A uniform count, as Cranelift's shifts need it: they take a scalar, modulo the width.
#[derive(Clone, Copy)]
pub(super) struct ShiftCount {
    /// The count, or the width less one if that is less.
    limited: ir::Value,
    /// All ones if the count is below the width. A constant count always is.
    is_inside: Option<ir::Value>,
}

fn conditions(op: Op) -> Option<(FloatCC, IntCC)> {
    Some(match op {
        Op::Eq => (FloatCC::Equal, IntCC::Equal),
        Op::Ne => (FloatCC::NotEqual, IntCC::NotEqual),
        Op::Lt => (FloatCC::LessThan, IntCC::SignedLessThan),
        Op::Le => (FloatCC::LessThanOrEqual, IntCC::SignedLessThanOrEqual),
        Op::Gt => (FloatCC::GreaterThan, IntCC::SignedGreaterThan),
        Op::Ge => (FloatCC::GreaterThanOrEqual, IntCC::SignedGreaterThanOrEqual),
        _ => return None,
    })
}

impl Translator<'_> {
    pub fn apply(&mut self, op: Op, inst: &Inst) -> ir::Value {
        let operand = |k: usize| inst.args[k.min(inst.args.len() - 1)];
        let [a, b, c] = [0, 1, 2].map(|k| self.get(operand(k)));
        let (ty, result) = (self.source.ty(operand(2)), register(inst.kind));
        match op {
            Op::Bitcast => self.view(a, result),
            Op::Select => self.select(a, b, c),
            Op::Shl | Op::Shr | Op::Sar => self.shift(op, a, operand(1)),
            Op::Cast if ty.is_float() && inst.kind != Kind::Lanes(ty.signed()) => {
                self.builder.ins().fcvt_to_uint_sat(result, a)
            }
            _ if ty.is_float() => self.on_floats(op, result, [a, b, c]),
            _ => self.on_integers(op, ty, result, [a, b, c]),
        }
    }

    pub fn select(&mut self, mask: ir::Value, a: ir::Value, b: ir::Value) -> ir::Value {
        let mask = self.view(mask, self.type_of(a));
        self.builder.ins().bitselect(mask, a, b)
    }

    fn on_floats(&mut self, op: Op, result: ir::Type, [a, b, c]: [ir::Value; 3]) -> ir::Value {
        if op == Op::Fma && !self.features.fma {
            let routine = *self.fma.get_or_insert_with(|| fma::import(&mut self.builder));
            let call = self.builder.ins().call(routine, &[a, b, c]);
            return self.builder.inst_results(call)[0];
        }
        let ins = self.builder.ins();
        match op {
            Op::Add => ins.fadd(a, b),
            Op::Sub => ins.fsub(a, b),
            Op::Mul => ins.fmul(a, b),
            Op::Div => ins.fdiv(a, b),
            Op::Sqrt => ins.sqrt(a),
            Op::Neg => ins.fneg(a),
            Op::Abs => ins.fabs(a),
            Op::Floor => ins.floor(a),
            Op::Ceil => ins.ceil(a),
            Op::Trunc => ins.trunc(a),
            Op::RoundEven => ins.nearest(a),
            Op::Fma => ins.fma(a, b, c),
            Op::Fms => {
                let negated = ins.fneg(c);
                self.builder.ins().fma(a, b, negated)
            }
            Op::Fnma => {
                let negated = ins.fneg(a);
                self.builder.ins().fma(negated, b, c)
            }
            // On x86-64, Cranelift makes one instruction of exactly these forms.
            Op::Lesser | Op::Greater => {
                let (low, high) = if op == Op::Lesser { (a, b) } else { (b, a) };
                let picks_first = ins.fcmp(FloatCC::LessThan, low, high);
                self.select(picks_first, a, b)
            }
            Op::TruncToInt if !self.features.is_arm => ins.x86_cvtt2dq(result, a),
            Op::TruncToInt | Op::Cast => ins.fcvt_to_sint_sat(result, a),
            _ => ins.fcmp(conditions(op).expect("the function is legal").0, a, b),
        }
    }

    fn on_integers(
        &mut self,
        op: Op,
        ty: Type,
        result: ir::Type,
        [a, b, c]: [ir::Value; 3],
    ) -> ir::Value {
        let (ins, signed) = (self.builder.ins(), ty.is_signed());
        match op {
            Op::Add => ins.iadd(a, b),
            Op::Sub => ins.isub(a, b),
            Op::Mul => ins.imul(a, b),
            Op::Neg => ins.ineg(a),
            Op::Abs => ins.iabs(a),
            Op::Min if signed => ins.smin(a, b),
            Op::Min => ins.umin(a, b),
            Op::Max if signed => ins.smax(a, b),
            Op::Max => ins.umax(a, b),
            Op::And => ins.band(a, b),
            Op::Or => ins.bor(a, b),
            Op::Xor => ins.bxor(a, b),
            Op::Not => ins.bnot(a),
            Op::AndNot => ins.band_not(a, b),
            Op::BitSelect => ins.bitselect(a, b, c),
            Op::Popcount => ins.popcnt(a),
            Op::Cast if signed => ins.fcvt_from_sint(result, a),
            Op::Cast => ins.fcvt_from_uint(result, a),
            // A product of widened lanes is the only way to the 32-bit multiplier.
            Op::MulLow32 => {
                let [a, b] = [a, b].map(|x| {
                    let words = self.view(x, I32X4);
                    let evens = self.shuffle(words, words, &[0, 2, 0, 2]);
                    self.builder.ins().uwiden_low(evens)
                });
                self.builder.ins().imul(a, b)
            }
            _ => {
                let condition = conditions(op).expect("the function is legal").1;
                ins.icmp(if signed { condition } else { condition.unsigned() }, a, b)
            }
        }
    }

    pub fn shift_count(&mut self, count: Value) -> ShiftCount {
        if let Some(constant) = self.source.constant(count) {
            let limited = self.builder.ins().iconst(I64, constant.bits() as i64);
            return ShiftCount { limited, is_inside: None };
        }
        let lanes = self.get(count);
        let ty = self.type_of(lanes);
        let most = self.repeated(ty, u64::from(ty.lane_bits()) - 1);
        let limited = self.builder.ins().umin(lanes, most);
        ShiftCount {
            is_inside: Some(self.builder.ins().icmp(IntCC::Equal, limited, lanes)),
            limited: self.builder.ins().extractlane(limited, 0),
        }
    }

    fn shift(&mut self, op: Op, x: ir::Value, count: Value) -> ir::Value {
        let count = self.counts[&count].expect("a count is defined before its use");
        let shifted = match op {
            Op::Sar => return self.builder.ins().sshr(x, count.limited),
            Op::Shl => self.builder.ins().ishl(x, count.limited),
            _ => self.builder.ins().ushr(x, count.limited),
        };
        count.is_inside.map_or(shifted, |mask| self.builder.ins().band(shifted, mask))
    }
}
