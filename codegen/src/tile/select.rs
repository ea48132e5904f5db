//! Turns a legalised function of the loop IR into tile instructions.

use lanefuse_ir::loops::{Control, Function, IndexOp, Kind, Opcode as Ir, Region, Value};
use lanefuse_ir::program::Argument;
use lanefuse_ir::{Op, Scalar, Type};
use lanefuse_tile::Machine;
use lanefuse_tile::isa::{Opcode, Operand};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use super::arithmetic::words_per_lane;
use super::code::{Arg, File, Item, Virtual};
use super::words::{Emitter, Word, Words};
use super::{Binding, WORKSPACE_OFFSET, bound_offset, frame_offset};

pub(super) struct Selector<'a> {
    pub code: Emitter<'a>,
    pub binding: &'a mut Binding,
    pub function: &'a Function,
    pub arguments: &'a [Argument],
    pub machine: &'a Machine,
    /// Where the function's own memory starts in the frame.
    pub locals: u32,
    /// What each value is; empty until it has been selected.
    pub values: Vec<Words>,
    /// How many iterations of the enclosing `Lanes` loop run at once; 1 outside any.
    pub width: usize,
    /// For each load or store that steps through memory, its pointer and its buffer's argument.
    pub streams: FxHashMap<Value, (Virtual, Option<u32>)>,
    /// For each strided load or store, its latest address and the bytes to its next.
    pub strides: FxHashMap<Value, (Virtual, Word)>,
    /// For each periodic load, how many bytes into its period it is.
    pub phases: FxHashMap<Value, Virtual>,
    /// Whether the loop being selected has a store that rewrites a word to change part of it.
    pub rewrites_words: bool,
}

impl Selector<'_> {
    pub fn region(&mut self, region: &Region) {
        for &value in &region.body {
            self.values[value.index()] = self.instruction(value);
        }
    }

    /// An index.
    pub fn index(&self, value: Value) -> Word {
        self.values[value.index()][0]
    }

    fn size(&self, value: Value) -> usize {
        if let Kind::Lanes(ty) = self.function[value].kind { words_per_lane(ty) } else { 1 }
    }

    fn lanes_of(&self, value: Value) -> usize {
        self.values[value.index()].len() / self.size(value)
    }

    /// A value in this many lanes, repeated if it is uniform.
    pub fn spread(&self, value: Value, lanes: usize) -> Words {
        self.values[value.index()].iter().copied().cycle().take(lanes * self.size(value)).collect()
    }

    fn instruction(&mut self, value: Value) -> Words {
        let function = self.function;
        let inst = &function[value];
        match inst.opcode {
            Ir::Integer(integer) => {
                smallvec![Word::Constant(integer.clamp(i32::MIN.into(), i32::MAX.into()) as u32)]
            }
            Ir::Constant(constant) => words_of_constant(constant).map(Word::Constant).collect(),
            Ir::Argument(slot) => self.argument(slot, value),
            Ir::Bound(word) => smallvec![Word::Field(Operand::WORKER, bound_offset(word) as i32)],
            Ir::Workspace => smallvec![Word::Field(Operand::WORKER, WORKSPACE_OFFSET as i32)],
            Ir::Local(offset) => {
                let sources = [
                    Arg::Fixed(Operand::WORKER),
                    (frame_offset(self.locals, offset) as i32).into(),
                ];
                smallvec![self.code.define(Opcode::Add, File::Main, &sources).into()]
            }
            Ir::Index(op) => {
                smallvec![self.index_op(op, self.index(inst.args[0]), self.index(inst.args[1]))]
            }
            Ir::Splat => self.code.convert_integer(
                &[self.index(inst.args[0])],
                Type::I32,
                function.ty(value),
            ),
            Ir::Unsplat => smallvec![self.index(inst.args[0])],
            Ir::Position => {
                let (counter, base) = (self.index(inst.args[0]), self.index(inst.args[1]));
                let first = self.code.main(Opcode::Add, counter, base);
                let lane = |lane: u32| {
                    let position = self.code.main(Opcode::Add, first, lane);
                    self.code.convert_integer(&[position], Type::I32, function.ty(value))
                };
                (0..self.width as u32).flat_map(lane).collect()
            }
            Ir::Apply(op) => self.apply(op, value),
            Ir::Lookup(table) => self.lookup(table as usize, inst.args[0]),
            Ir::Load(access) => self.load(value, access),
            Ir::Store(access) => {
                self.store(value, access);
                Words::new()
            }
            Ir::Region(control, region) => {
                self.control(control, &function.regions[region as usize], &inst.args);
                Words::new()
            }
            Ir::Prefetch(_)
            | Ir::Prefix(..)
            | Ir::Transpose(_)
            | Ir::Horizontal(_)
            | Ir::Parameter
            | Ir::Result
            | Ir::Vector(_) => {
                unreachable!("a tile's function has no {:?}", inst.opcode)
            }
        }
    }

    fn argument(&mut self, slot: u32, value: Value) -> Words {
        let bytes = if let Argument::Value(_) = self.arguments[slot as usize] { 8 } else { 4 };
        let offset = self.binding.offset(slot, bytes) as i32;
        let word = |k: usize| Word::Field(Operand::VERTEX, offset + 4 * k as i32);
        match self.function[value].kind {
            Kind::Lanes(Type::Bool) => smallvec![self.code.main(Opcode::Ne, word(0), 0)],
            Kind::Lanes(ty) if ty.bytes() < 4 => smallvec![self.code.normalise(word(0), ty)],
            Kind::Lanes(ty) if bytes == 4 => self.code.convert_integer(&[word(0)], Type::I32, ty),
            _ => (0..self.size(value)).map(word).collect(),
        }
    }

    fn index_op(&mut self, op: IndexOp, a: Word, b: Word) -> Word {
        let opcode = match op {
            IndexOp::Add => Opcode::Add,
            IndexOp::Sub => Opcode::Sub,
            IndexOp::Mul => Opcode::Mul,
            IndexOp::Min => Opcode::Min,
            IndexOp::Max => Opcode::Max,
            IndexOp::And => Opcode::And,
            IndexOp::Shr => Opcode::Shr,
            // There is no integer divider, but `f64` has digits to spare for 32-bit operands.
            IndexOp::Div => {
                let [a, b] = [a, b].map(|x| self.code.float(Opcode::U32ToF64, 1, &[&[x]]));
                let quotient = self.code.float(Opcode::F64Div, 2, &[&a, &b]);
                return self.code.float(Opcode::F64ToU32, 2, &[&quotient])[0];
            }
            IndexOp::Rem => {
                let quotient = self.index_op(IndexOp::Div, a, b);
                let product = self.code.main(Opcode::Mul, quotient, b);
                return self.code.main(Opcode::Sub, a, product);
            }
        };
        self.code.main(opcode, a, b)
    }

    fn apply(&mut self, op: Op, value: Value) -> Words {
        let function = self.function;
        let args = &function[value].args;
        let lanes = args.iter().map(|&arg| self.lanes_of(arg)).max().unwrap_or(1);
        if let Some((opcode, operands)) = half_arithmetic(function, value) {
            let [a, b] = operands.map(|operand| match operand {
                HalfOperand::Value(half) => self.spread(half, lanes),
                HalfOperand::Constant(half) => smallvec![Word::Constant(half.bits() as u32); lanes],
            });
            return self.code.half_arithmetic(opcode, &a, &b);
        }
        let operands: SmallVec<[Words; 3]> = args.iter().map(|&x| self.spread(x, lanes)).collect();
        let operands: SmallVec<[&[Word]; 3]> = operands.iter().map(|words| &words[..]).collect();
        self.code.apply(op, function.ty(args[args.len() - 1]), function.ty(value), &operands)
    }

    fn lookup(&mut self, table: usize, index: Value) -> Words {
        let table = self.function.tables[table];
        let (ty, entries) = (table.get(0).ty(), table.entries() as u32);
        let data: Vec<u32> =
            (0..entries).flat_map(|entry| words_of_constant(table.get(entry.into()))).collect();
        let start = self.code.pool.address(&data);
        let indices = self.values[index.index()].clone();
        let offset = |lane: &[Word]| {
            let entry = self.code.main(Opcode::And, lane[0], entries - 1);
            (self.code.main(Opcode::Mul, entry, ty.bytes() as u32), start)
        };
        let addresses: Vec<_> = indices.chunks(words_per_lane(ty)).map(offset).collect();
        self.gather(ty, &addresses)
    }

    fn control(&mut self, control: Control, region: &Region, args: &[Value]) {
        if control == Control::Lanes {
            return self.lanes_loop(region, args[0], args[1]);
        }
        let carried = self.enter(region);
        let item = match control {
            Control::IfAny => {
                let test = self.any(args[0]);
                Item::If(test, self.body(region, &carried, |_| {}))
            }
            Control::WhileAny => {
                let active = region.carried[0].parameter;
                let test = self.any(active);
                let body = self.body(region, &carried, |this| {
                    let again = this.any(active);
                    this.code.assign(test, &[again.into()]);
                });
                Item::While(test, body)
            }
            Control::For(step) => {
                let (counter, end) = (self.code.variable(self.index(args[0])), self.index(args[1]));
                self.values[region.counter.expect("a loop counts").index()] =
                    smallvec![counter.into()];
                let test = self.code.fresh(File::Main);
                let compare = |this: &mut Self| {
                    let end = this.code.in_main(end);
                    this.code.emit(Opcode::Lt, &[test.into(), counter.into(), end]);
                };
                compare(self);
                let body = self.body(region, &carried, |this| {
                    this.code.update(counter, Opcode::Add, step);
                    compare(this);
                });
                Item::While(test, body)
            }
            Control::Lanes => unreachable!("handled above"),
        };
        self.code.items.push(item);
    }

    /// A register that is not 0 if the bool is true in any lane.
    fn any(&mut self, condition: Value) -> Virtual {
        let mut lanes = self.values[condition.index()].clone();
        if lanes.len() > 1 && lanes.iter().all(|&lane| self.code.is_in_aux(lane)) {
            lanes = (lanes.chunks(2))
                .flat_map(|two| self.code.vector(Opcode::AuxOr, &[&two[..1], &two[1..]]))
                .collect();
        }
        let any = lanes.into_iter().fold(Word::ZERO, |any, x| self.code.main(Opcode::Or, any, x));
        self.code.variable(any)
    }

    /// Gives each carried value its registers, which hold it before, inside and after the region.
    fn enter(&mut self, region: &Region) -> Vec<(Virtual, Value, usize)> {
        let mut registers = Vec::new();
        for carried in &region.carried {
            let kind = self.function[carried.initial].kind;
            let is_float = matches!(kind, Kind::Lanes(Type::F32 | Type::F64));
            let initial =
                self.spread(carried.initial, if kind == Kind::Index { 1 } else { self.width });
            let mut words = Words::new();
            for chunk in initial.chunks(if is_float { 2 } else { 1 }) {
                let register = self.code.fresh(match chunk {
                    [_, _] => File::Pair,
                    _ if is_float => File::Aux,
                    _ => File::Main,
                });
                self.code.assign(register, chunk);
                registers.push((register, carried.next, words.len()));
                words.extend(self.code.words_of(register));
            }
            self.values[carried.parameter.index()] = words.clone();
            self.values[carried.result.index()] = words;
        }
        registers
    }

    /// A region's code. `carried` has each register, its next value, and which words of that.
    fn body(
        &mut self,
        region: &Region,
        carried: &[(Virtual, Value, usize)],
        finish: impl FnOnce(&mut Self),
    ) -> Vec<Item> {
        let outer = self.code.open();
        self.region(region);
        let (mut moves, mut overwritten) = (Vec::new(), FxHashSet::default());
        for &(register, next, first) in carried {
            let count = self.code.words_of(register).len();
            let mut words = Words::from(&self.spread(next, self.width)[first..first + count]);
            let is_overwritten = |word: &Word| match *word {
                Word::Register(x, _) | Word::Half(x, ..) => overwritten.contains(&x),
                Word::Constant(_) | Word::Field(..) => false,
            };
            if words.iter().any(is_overwritten) {
                let copy = self.code.fresh(self.code.registers[register.index()].file);
                self.code.assign(copy, &words);
                words = self.code.words_of(copy);
            }
            overwritten.insert(register);
            moves.push((register, words));
        }
        moves.iter().for_each(|(register, words)| self.code.assign(*register, words));
        finish(self);
        self.code.close(outer)
    }
}

fn words_of_constant(constant: Scalar) -> impl Iterator<Item = u32> {
    let bits = match constant.ty() {
        Type::Bool => constant.bits().wrapping_neg(),
        ty if ty.is_signed() => constant.to_integer() as u64,
        _ => constant.bits(),
    };
    [bits as u32, (bits >> 32) as u32].into_iter().take(words_per_lane(constant.ty()))
}

pub(super) enum HalfOperand {
    Value(Value),
    Constant(Scalar),
}

/// The `f16` instruction that gives `value`, if that rounds one operation on two `f16`s.
pub(super) fn half_arithmetic(
    function: &Function,
    value: Value,
) -> Option<(Opcode, [HalfOperand; 2])> {
    let cast_to = |value: Value, ty: Type| {
        let inst = &function[value];
        (inst.opcode == Ir::Apply(Op::Cast) && inst.kind == Kind::Lanes(ty)).then(|| inst.args[0])
    };
    let inner = &function[cast_to(value, Type::F16)?];
    let Ir::Apply(op) = inner.opcode else { return None };
    let opcode = Opcode::computing(op, Type::F16, Type::F16)?;
    let operand = |wide: Value| match function.constant(wide) {
        Some(constant) => {
            let half = constant.cast(Type::F16);
            (half.cast(Type::F32) == constant).then_some(HalfOperand::Constant(half))
        }
        None => cast_to(wide, Type::F32)
            .filter(|&x| function.ty(x) == Type::F16)
            .map(HalfOperand::Value),
    };
    Some((opcode, [operand(inner.args[0])?, operand(inner.args[1])?]))
}
