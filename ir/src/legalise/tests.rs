//! Runs legalised functions on single lanes, beside [`Op::evaluate`].

use super::*;
use crate::lanes::{Lanes, Val};
use crate::loops::{Access, Control};
use crate::range::Range;
use crate::scalar::two_to;
use crate::{Scalar, Type};

/// What the module's documentation asks of every target.
struct Minimal;

impl Native for Minimal {
    fn has(&self, Query { op, operand, result, constant, .. }: Query) -> bool {
        match op {
            Op::And | Op::Or | Op::Xor | Op::Bitcast => true,
            _ if operand == Type::Bool => false,
            Op::Add | Op::Sub | Op::Select | Op::Eq => true,
            Op::Lt => operand.is_float() || operand.is_signed(),
            Op::Le | Op::Div | Op::Sqrt => operand.is_float(),
            Op::Mul => operand.is_float() || operand.bytes() == 2,
            Op::MulLow32 => operand == Type::U64,
            Op::Shl | Op::Shr => constant && operand.bytes() > 1,
            Op::Fma => operand == Type::F64,
            Op::TruncToInt => operand == Type::F32,
            Op::Cast => {
                (operand.is_integer() && result.is_integer())
                    || matches!(
                        (operand, result),
                        (Type::I32 | Type::F64, Type::F32) | (Type::F32, Type::F64)
                    )
            }
            _ => false,
        }
    }
}

/// Enough more to take the other branch of most rules.
struct Rich;

impl Native for Rich {
    fn has(&self, query: Query) -> bool {
        let Query { op, operand, .. } = query;
        Minimal.has(query)
            || match op {
                Op::Not | Op::AndNot | Op::Narrow | Op::TruncToInt | Op::RoundToInt => true,
                Op::Lesser | Op::Greater | Op::Floor | Op::Trunc | Op::RoundEven => true,
                Op::Fma | Op::Fms | Op::Fnma => operand.is_float(),
                Op::Min | Op::Max => operand.is_integer(),
                Op::Mul => operand.bytes() > 1,
                Op::MulHigh => matches!(operand.bytes(), 2 | 4),
                Op::Shl | Op::Shr | Op::Sar | Op::LeadingZeros => operand.bytes() == 4,
                _ => false,
            }
    }

    fn has_slow_divider(&self) -> bool {
        true
    }
}

/// How a case supplies an operand.
#[derive(Clone, Copy, Debug)]
enum Operand {
    Array(Type),
    Uniform(Type),
    Constant(Scalar),
}

/// A loop that stores `body` of its operands. Operand `k` is at the address `k`.
fn function(operands: &[Operand], body: impl for<'b> FnOnce(&[Lane<'b>]) -> Lane<'b>) -> Function {
    let builder = Builder::new(None);
    builder.each(Control::Lanes, (builder.integer(0), builder.integer(1)), |i| {
        let address = |k: usize| [builder.integer(k as i64).value(), i.value()];
        let operand = |(k, &operand)| match operand {
            Operand::Constant(value) => builder.constant(value),
            Operand::Uniform(ty) => {
                builder.lane(builder.pure(Opcode::Argument(k as u32), Kind::Lanes(ty), &[]))
            }
            Operand::Array(ty) => {
                let load = Opcode::Load(Access::Contiguous);
                builder.lane(builder.pure(load, Kind::Lanes(ty), &address(k)))
            }
        };
        let result = body(&operands.iter().enumerate().map(operand).collect::<Vec<_>>());
        let [base, i] = address(0);
        builder.pinned(Opcode::Store(Access::Contiguous), Kind::Effect, &[base, i, result.value()]);
    });
    builder.finish()
}

/// One lane of a function, converting out of range as x86 does.
struct Evaluator<'f> {
    function: &'f Function,
    operands: &'f [Scalar],
    values: Vec<Scalar>,
    stored: Option<Scalar>,
}

impl Evaluator<'_> {
    fn run(function: &Function, operands: &[Scalar]) -> Scalar {
        let values = vec![false.into(); function.insts.len()];
        let mut lane = Evaluator { function, operands, values, stored: None };
        lane.region(0);
        lane.stored.unwrap()
    }

    fn region(&mut self, id: u32) {
        for &value in &self.function.regions[id as usize].body {
            let inst = &self.function[value];
            let args: SmallVec<[Scalar; 4]> =
                inst.args.iter().map(|arg| self.values[arg.index()]).collect();
            self.values[value.index()] = match inst.opcode {
                Opcode::Integer(integer) => integer.into(),
                Opcode::Constant(constant) => constant,
                Opcode::Argument(k) => self.operands[k as usize],
                Opcode::Load(_) => self.operands[args[0].bits() as usize],
                Opcode::Store(_) => *self.stored.insert(args[2]),
                Opcode::Lookup(table) => self.function.tables[table as usize].get(args[0].bits()),
                Opcode::Apply(op) => {
                    let ty = self.function.ty(value);
                    let overflows = matches!(op, Op::TruncToInt | Op::RoundToInt)
                        && !Range::of_constant(args[0]).fits(ty);
                    if overflows {
                        Scalar::from_integer(ty, ty.limits().0)
                    } else {
                        op.evaluate(ty, &args)
                    }
                }
                Opcode::Region(control, id) => {
                    self.control(control, id, &args);
                    continue;
                }
                opcode => unreachable!("{opcode:?}"),
            };
        }
    }

    fn control(&mut self, control: Control, id: u32, args: &[Scalar]) {
        let carried = &self.function.regions[id as usize].carried;
        let mut state: Vec<Scalar> =
            carried.iter().map(|x| self.values[x.initial.index()]).collect();
        let mut runs = 0;
        while match control {
            Control::WhileAny => state[0].bits() != 0,
            Control::IfAny => runs == 0 && args[0].bits() != 0,
            _ => runs == 0,
        } {
            for (x, &value) in carried.iter().zip(&state) {
                self.values[x.parameter.index()] = value;
            }
            self.region(id);
            state = carried.iter().map(|x| self.values[x.next.index()]).collect();
            runs += 1;
            assert!(runs < 100, "a loop does not end");
        }
        for (x, value) in carried.iter().zip(state) {
            self.values[x.result.index()] = value;
        }
    }
}

/// A seeded xorshift generator.
struct Samples(u64);

impl Samples {
    fn bits(&mut self) -> u64 {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        self.0
    }

    /// A value that is likely to be at or beside an edge of some rule.
    fn next(&mut self, ty: Type) -> Scalar {
        let [kind, a, b, c] = [(); 4].map(|()| self.bits());
        let nudge = (c % 3) as i128 - 1;
        let sign = if c & 64 == 0 { 1 } else { -1 };
        let integer = match kind % 5 {
            _ if ty == Type::Bool => return (a & 8 == 0).into(),
            0 => return Scalar::from_bits(ty, a),
            1 => i128::from(a >> (b % 64)),
            2 => i128::from(a % 70),
            3 => (1 << (a % 65)) + nudge,
            _ => (1 << (a % 64)) + (1 << (b % 64)) + nudge,
        };
        if !ty.is_float() {
            return Scalar::from_integer(ty, sign * integer);
        }
        let specials = [0.0, 0.5, 1.0, 65520.0, f64::INFINITY, f64::NAN];
        let size = match kind / 5 % 6 {
            0 => specials[a as usize % specials.len()],
            1 => return Scalar::from_bits(ty, a >> (b % 64)),
            2 => integer as f64 / 2.0,
            3 => integer as f64 * two_to(-((kind >> 8) as u8 as i32)),
            _ => integer as f64,
        };
        let bits = Scalar::from_float(ty, size * sign as f64).bits();
        Scalar::from_bits(ty, bits.wrapping_add((kind >> 20 & 1) * nudge as u64))
    }
}

fn assert_legalises(
    operands: &[Operand],
    count: usize,
    body: impl for<'b> FnOnce(&[Lane<'b>]) -> Lane<'b>,
    expected: impl Fn(&[Scalar]) -> Option<Scalar>,
    name: &str,
) {
    let source = function(operands, body);
    let mut samples = Samples(0x9e37_79b9_7f4a_7c15);
    for (target, target_name) in [(&Minimal as &dyn Native, "minimal"), (&Rich, "rich")] {
        let legal = run(&source, target);
        for _ in 0..count {
            let sample = |&operand: &Operand| match operand {
                Operand::Constant(value) => value,
                Operand::Array(ty) | Operand::Uniform(ty) => samples.next(ty),
            };
            let values: Vec<Scalar> = operands.iter().map(sample).collect();
            let Some(expected) = expected(&values) else { continue };
            let found = Evaluator::run(&legal, &values);
            assert!(
                found == expected || (found.is_nan() && expected.is_nan()),
                "{name} of {values:?} as {operands:?} on {target_name}: {found:?}, not {expected:?}"
            );
        }
    }
}

/// Each exactly defined operation, with its operands' and its result's types.
fn signatures() -> impl Iterator<Item = (Op, Vec<Type>, Type)> {
    let pairs = || Type::ALL.into_iter().flat_map(|ty| Type::ALL.map(|result| (ty, result)));
    Op::ALL.iter().flat_map(move |&op| {
        pairs().filter_map(move |(ty, result)| {
            let mut types = vec![ty; op.arity()];
            if op == Op::Select {
                types[0] = Type::Bool;
            }
            let activations = [Op::Silu, Op::Softplus, Op::GeluErf, Op::GeluTanh];
            let is_approximate = op.info().ulp_bound.is_some() || activations.contains(&op);
            let is_exact = !(is_approximate && ty.is_float());
            let is_defined = op != Op::MulLow32 || ty == Type::U64;
            (op.accepts(&types, result) && is_exact && is_defined).then_some((op, types, result))
        })
    })
}

fn evaluate_if_defined(op: Op, result: Type, values: &[Scalar]) -> Option<Scalar> {
    let is_defined = match op {
        Op::TruncToInt | Op::RoundToInt => Range::of_constant(values[0]).fits(result),
        Op::Scale => values[1].to_f64().is_finite(),
        _ => true,
    };
    is_defined.then(|| op.evaluate(result, values))
}

#[test]
fn every_operation_keeps_its_bits() {
    let mut samples = Samples(1);
    let has_rule = |op| !matches!(op, Op::Scale | Op::Exponent | Op::Mantissa);
    for (op, types, result) in signatures().filter(|&(op, ..)| has_rule(op)) {
        let check = |operands: &[Operand], count| {
            assert_legalises(
                operands,
                count,
                |x| Val(Lanes::apply(op, result, &x.iter().map(|x| x.0).collect::<Vec<_>>())),
                |values| evaluate_if_defined(op, result, values),
                &format!("{op} to {result}"),
            );
        };
        let arrays: Vec<Operand> = types.iter().map(|&ty| Operand::Array(ty)).collect();
        check(&arrays, 1500);
        if op.arity() == 1 {
            continue;
        }
        let mut operands = arrays.clone();
        operands[1..].fill(Operand::Uniform(types[1]));
        check(&operands, 1000);
        for k in (0..60).map(|case| case % op.arity()) {
            let mut operands = arrays.clone();
            operands[k] = Operand::Constant(samples.next(types[k]));
            check(&operands, 30);
        }
    }
}

#[test]
fn ranges_hold_every_result() {
    let mut samples = Samples(2);
    for (op, types, result) in signatures() {
        for _ in 0..400 {
            let values: Vec<Scalar> = types.iter().map(|&ty| samples.next(ty)).collect();
            let around = |&value: &Scalar| {
                let other = if samples.bits() & 8 == 0 { value } else { samples.next(value.ty()) };
                let [a, b] = [value, other].map(Range::of_constant);
                let range = Range { min: a.min.min(b.min), max: a.max.max(b.max), nan: a.nan };
                (value.ty(), range)
            };
            let known: Vec<(Type, Range)> = values.iter().map(around).collect();
            let range = Range::of_result(op, result, &known);
            let Some(value) = evaluate_if_defined(op, result, &values) else { continue };
            let holds = match value.ty().is_float() {
                true if value.is_nan() => range.nan,
                true => range.contains(value.to_f64()),
                false => (range.min as i128..=range.max as i128).contains(&value.to_integer()),
            };
            assert!(holds, "{op} of {values:?} in {known:?} is {value:?}, outside {range:?}");
        }
    }
}

fn clamp<L: Lanes>(x: Val<L>, min: Val<L>, max: Val<L>) -> Val<L> {
    Val(L::apply(Op::Clamp, x.ty(), &[x.0, min.0, max.0]))
}

/// Checks an expression against itself on scalars, which assume no ranges.
macro_rules! assert_expression {
    ($operands:expr, $count:expr, |$x:ident| $body:expr) => {
        assert_legalises(
            &$operands,
            $count,
            |$x| $body,
            |values| {
                let $x: Vec<Val<Scalar>> = values.iter().copied().map(Val).collect();
                Some($body.0)
            },
            stringify!($body),
        )
    };
}

#[test]
fn quantisers_keep_their_bits() {
    let bounds = [
        (-127.0, 127.0),
        (0.0, 255.0),
        (-128.0, 5.0),
        (2.5, 9.5),
        (-9.5, -3.5),
        (7.0, 3.0),
        (-1e9, 1e30),
    ];
    for from in [Type::F32, Type::F64] {
        for to in Type::ALL.into_iter().filter(|ty| ty.is_integer()) {
            for (min, max) in bounds {
                let [min, max] = [min, max].map(|x| Operand::Constant(Scalar::from_float(from, x)));
                let operands = [Operand::Array(from), min, max];
                assert_expression!(operands, 300, |x| clamp(x[0].round_even(), x[1], x[2])
                    .cast(to));
                assert_expression!(operands, 300, |x| clamp(x[0], x[1], x[2])
                    .round_even()
                    .cast(to));
                assert_expression!(operands, 300, |x| x[0].trunc().max(x[1]).min(x[2]).cast(to));
            }
            let bound = Operand::Uniform(Type::U8);
            assert_expression!([Operand::Array(Type::I32), bound], 300, |x| {
                x[0].max(-5).min(x[1].cast(Type::I32)).max(3).cast(to)
            });
            assert_expression!([Operand::Array(from), bound, bound], 300, |x| {
                clamp(x[0].round_even(), x[1].cast(from), x[2].cast(from)).cast(to)
            });
            assert_expression!([Operand::Array(Type::I16)], 300, |x| {
                ((x[0].cast(from) - 121.0) * 0.5).round_even().cast(to)
            });
        }
    }
}

#[test]
fn quotients_through_reciprocals_round_correctly() {
    let mut samples = Samples(3);
    for ty in [Type::F32, Type::F64] {
        let random = (0..100).map(|_| (samples.bits() >> 11) as f64 * two_to(-45));
        for divisor in random.chain([255.0, -3.0, 0.1, 2.0 - two_to(-23), 2.0 - two_to(-52)]) {
            let divisor = Operand::Constant(Scalar::from_float(ty, divisor));
            for from in [Type::U8, Type::I16] {
                assert_expression!([Operand::Array(from), divisor], 200, |x| x[0].cast(ty) / x[1]);
            }
            assert_expression!([Operand::Array(ty), divisor], 200, |x| x[0]
                .abs()
                .greater(1e-9)
                .lesser(1e9)
                / x[1]);
        }
    }
}

/// The significands whose quotients by an odd `divisor` come nearest to a tie.
fn near_ties(divisor: u64) -> impl Iterator<Item = u64> {
    // Newton's iteration for the inverse modulo 2^64.
    let step = |y: u64, _| y.wrapping_mul(2u64.wrapping_sub(divisor.wrapping_mul(y)));
    let inverse = (0..5).fold(divisor, step);
    let misses = (-15..=15i64).step_by(2).flat_map(|miss| [(miss, 53), (miss, 54)]);
    misses.filter_map(move |(miss, shift)| {
        // `tie * divisor` is `miss` more than a multiple of `2^shift`.
        let tie = (inverse.wrapping_mul(miss as u64) % (1 << shift)) | (1 << 53);
        let product = i128::from(tie) * i128::from(divisor) - i128::from(miss);
        Some((product >> shift) as u64).filter(|x| product % (1 << shift) == 0 && x >> 53 == 0)
    })
}

#[test]
fn checked_quotients_round_correctly() {
    let operands = [Operand::Array(Type::F64), Operand::Uniform(Type::F64)];
    let legal = run(&function(&operands, |x| x[0] / x[1]), &Rich);
    let check = |x: f64, divisor: f64| {
        let found = Evaluator::run(&legal, &[x.into(), divisor.into()]);
        assert_eq!(found, (x / divisor).into(), "{x:e} / {divisor:e}");
    };
    let mut samples = Samples(4);
    // The reciprocals of significands just below 2 are rounded worst.
    let highest = (0..200).map(|k| (1 << 53) - 1 - 2 * k);
    for divisor in highest.chain((0..2000).map(|_| samples.bits() >> 11 | 1 << 52 | 1)) {
        assert_ne!(near_ties(divisor).count(), 0);
        for x in near_ties(divisor) {
            for (dividend_scale, divisor_scale) in [(0, -53), (-951, -21), (847, -84), (-1020, -53)]
            {
                check(x as f64 * two_to(dividend_scale), divisor as f64 * two_to(divisor_scale));
            }
        }
    }
    for divisor in [3.0, -3.0, 1e-300, 1e300, f64::MAX, 1e-320] {
        for size in [0.0, 5e-324, 1e-300, 7.0, f64::MAX, f64::INFINITY] {
            check(size, divisor);
            check(-size, divisor);
        }
    }
}

#[test]
fn only_loops_that_wait_for_the_divider_avoid_it() {
    let divides = |operands: &[Operand], body: for<'b> fn(&[Lane<'b>]) -> Lane<'b>| {
        loop_of(operands, body).contains("divide")
    };
    let [singles, doubles] =
        [Type::F32, Type::F64].map(|ty| [Operand::Array(ty), Operand::Uniform(ty)]);
    assert!(!divides(&doubles, |x| (x[0] - 1.0) / x[1]));
    assert!(!divides(&doubles, |x| x[0] / -3.0));
    assert!(divides(&doubles, |x| x[1] / x[0]));
    assert!(divides(&doubles, |x| (x[0] / x[1]).unary(Op::Exp)));
    assert!(divides(&singles, |x| x[0] / x[1]));
}

#[test]
fn tests_for_zero_merge() {
    for ty in [Type::U8, Type::I8, Type::I64] {
        let operands = [Operand::Array(ty); 2];
        assert_expression!(operands, 2000, |x| (x[0].ne(0) | x[1].ne(0)).cast(Type::U8));
        assert_expression!(operands, 2000, |x| (x[0].ne(0) & x[1].ne(0)).cast(ty));
    }
}

#[test]
fn signs_of_halves_change_without_conversion() {
    for (ty, op) in [(Type::F16, Op::Abs), (Type::BF16, Op::Neg)] {
        let operands = [Operand::Array(ty)];
        assert_expression!(operands, 2000, |x| x[0].cast(Type::F32).unary(op).cast(ty));
        assert!(!loop_of(&operands, |x| x[0].cast(Type::F32).unary(op).cast(ty)).contains(' '));
    }
}

/// The operations inside the loop, free conversions aside.
fn loop_of(operands: &[Operand], body: impl for<'b> FnOnce(&[Lane<'b>]) -> Lane<'b>) -> String {
    let legal = run(&function(operands, body), &Rich);
    let names = legal.regions[1].body.iter().filter_map(|&value| match legal[value].opcode {
        Opcode::Apply(op) if op != Op::Bitcast => Some(op.name()),
        _ => None,
    });
    names.collect::<Vec<_>>().join(" ")
}

#[test]
fn common_idioms_are_short() {
    let [floats, bytes] = [Type::F32, Type::U8].map(Operand::Array);
    let quantise = |min: f64, max: f64, to| {
        loop_of(&[floats], |x| clamp(x[0].round_even(), x[0].splat(min), x[0].splat(max)).cast(to))
    };
    assert_eq!(quantise(0.0, 255.0, Type::U8), "lesser round_to_int narrow");
    assert_eq!(quantise(-127.0, 127.0, Type::I8), "round_to_int less narrow maximum");
    assert_eq!(loop_of(&[bytes], |x| x[0].cast(Type::F32) / 255.0), "cast cast multiply fma");
    assert_eq!(loop_of(&[floats], |x| x[0] / 4.0 / 3.0), "multiply divide");
    assert_eq!(loop_of(&[floats], |x| x[0].max(-1.0).min(1.0)), "greater_of lesser");
    assert_eq!(loop_of(&[floats], |x| x[0] + 0.0), "add");
    assert_eq!(loop_of(&[floats; 2], |x| x[0].gt(x[1]).select(x[1], x[0])), "lesser");
    assert_eq!(loop_of(&[floats; 2], |x| x[0].ge(x[1]).select(x[1], x[0])), "less_equal where");
    let words = Operand::Array(Type::I32);
    assert_eq!(loop_of(&[words], |x| x[0].max(0).min(255).cast(Type::U8)), "narrow");
}
