//! One entry point: its parameters, the loop over boxes, and structured control flow.

use lanefuse_ir::loops::{
    Access, Carried, Control, Function, IndexOp, Inst, Kind, Opcode, Region, Value,
};
use lanefuse_ir::program::Argument;
use lanefuse_ir::{Op, Type};
use rustc_hash::FxHashSet;
use smallvec::{SmallVec, smallvec};

use super::lanes::Spread;
use super::memory::Spaces;
use super::writer::Bank::{B32, B64, Predicate};
use super::writer::{Bank, Reg, Writer, define, put};
use super::{BLOCK_THREADS, Entry, MAX_DIRECT_ARGUMENTS, WARP};

/// A value's registers: one if it is uniform, else one for each of the thread's lanes.
pub(super) type Regs = SmallVec<[Reg; 4]>;

pub(super) struct Emitter<'f> {
    pub function: &'f Function,
    pub writer: Writer,
    pub spaces: Spaces,
    /// A body that is emitted again replaces the registers of its values.
    pub values: Vec<Regs>,
    /// The thread's number within its warp, as an index.
    pub thread: Reg,
    /// Which iterations the thread is running, inside a `Lanes` loop.
    pub spread: Option<Spread>,
    pub entry: &'f Entry,
    /// The address of the warp's local memory, which its workspace follows.
    memory: Option<Reg>,
    argument_block: Option<Reg>,
    bounds: Vec<Reg>,
}

/// The tables and the entry point of a legalised function.
pub(super) fn emit(function: &Function, entry: &Entry, arguments: &[Argument]) -> String {
    let mut text = String::new();
    for (place, table) in function.tables.iter().enumerate() {
        let (name, ty) = (&entry.name, table.get(0).ty());
        let bits = (0..table.entries()).map(|k| format!("{:#x}", table.get(k as u64).bits()));
        let bits = bits.collect::<Vec<_>>().join(", ");
        text += &format!(".global .{} {name}_table{place}[] = {{{bits}}};\n", Bank::of(ty));
    }

    let mut parameters = ["boxes", "memory", "memory_bytes"].map(String::from).to_vec();
    for axis in 0..entry.rank() {
        parameters.extend(["extent", "length", "pieces"].map(|name| format!("{name}{axis}")));
    }
    let has_block = arguments.len() > MAX_DIRECT_ARGUMENTS;
    if has_block {
        parameters.push("arguments".into());
    } else {
        parameters.extend((0..arguments.len()).map(|slot| format!("argument{slot}")));
    }
    format!(
        "{text}.visible .entry {}(\n    .param .u64 {}\n)\n.maxntid {BLOCK_THREADS}, 1, 1\n{{\n{}}}\n",
        entry.name,
        parameters.join(",\n    .param .u64 "),
        body(function, entry, Spaces::of(function, arguments), has_block),
    )
}

/// Warp `w` of `n` runs boxes `w`, `w + n` and so on.
fn body(function: &Function, entry: &Entry, spaces: Spaces, has_block: bool) -> String {
    let mut w = Writer::default();
    let [thread, block, blocks] =
        ["%tid.x", "%ctaid.x", "%nctaid.x"].map(|special| define!(w, B32, "mov.u32", "{special}"));
    let warp_in_block = define!(w, B32, "shr.u32", "{thread}, {}", WARP.ilog2());
    let warps_in_block = BLOCK_THREADS / WARP;
    let warp = define!(w, B32, "mad.lo.u32", "{block}, {warps_in_block}, {warp_in_block}");
    let warps = define!(w, B32, "mul.lo.u32", "{blocks}, {warps_in_block}");
    let thread = define!(w, B32, "and.b32", "{thread}, {}", WARP - 1);
    let thread = define!(w, B64, "cvt.u64.u32", "{thread}");
    let memory = entry.has_memory().then(|| own_memory(&mut w, warp, warp_in_block));
    let argument_block = has_block.then(|| define!(w, B64, "ld.param.u64", "[arguments]"));

    let boxes = define!(w, B32, "ld.param.u32", "[boxes]");
    let current = w.copy(warp);
    let labels = w.open_loop();
    let done = define!(w, Predicate, "setp.ge.u32", "{current}, {boxes}");
    put!(w, "@{done} bra {}", labels.1);
    let bounds = bounds(&mut w, current, entry.rank());
    let mut emitter = Emitter {
        function,
        writer: w,
        spaces,
        values: vec![Regs::new(); function.insts.len()],
        thread,
        spread: None,
        entry,
        memory,
        argument_block,
        bounds,
    };
    emitter.run(&function.regions[0]);
    let mut w = emitter.writer;
    put!(w, "add.u32 {current}, {current}, {warps}");
    w.close_loop(labels);
    put!(w, "ret");
    w.finish()
}

/// The generic address of the warp's memory: in the caller's buffer, or without one in the block's.
fn own_memory(w: &mut Writer, warp: Reg, warp_in_block: Reg) -> Reg {
    let buffer = define!(w, B64, "ld.param.u64", "[memory]");
    let bytes = define!(w, B64, "ld.param.u64", "[memory_bytes]");
    let shared = define!(w, B64, "cvta.shared.u64", "block_memory");
    let is_shared = define!(w, Predicate, "setp.eq.u64", "{buffer}, 0");
    let base = define!(w, B64, "selp.b64", "{shared}, {buffer}, {is_shared}");
    let place = define!(w, B32, "selp.b32", "{warp_in_block}, {warp}, {is_shared}");
    let place = define!(w, B64, "cvt.u64.u32", "{place}");
    define!(w, B64, "mad.lo.s64", "{place}, {bytes}, {base}")
}

/// The start and end of each axis in a box. Boxes are numbered in row-major order.
fn bounds(w: &mut Writer, mut number: Reg, rank: usize) -> Vec<Reg> {
    let mut bounds = Vec::new();
    for axis in (0..rank).rev() {
        let mut piece = number;
        if axis > 0 {
            let pieces = define!(w, B32, "ld.param.u32", "[pieces{axis}]");
            piece = define!(w, B32, "rem.u32", "{number}, {pieces}");
            number = define!(w, B32, "div.u32", "{number}, {pieces}");
        }
        let piece = define!(w, B64, "cvt.u64.u32", "{piece}");
        let extent = define!(w, B64, "ld.param.u64", "[extent{axis}]");
        let length = define!(w, B64, "ld.param.u64", "[length{axis}]");
        let start = define!(w, B64, "mul.lo.s64", "{piece}, {length}");
        let end = define!(w, B64, "add.s64", "{start}, {length}");
        bounds.extend([define!(w, B64, "min.s64", "{end}, {extent}"), start]);
    }
    bounds.reverse();
    bounds
}

impl Emitter<'_> {
    /// The register of a value in one of the thread's lanes.
    pub fn lane(&self, value: Value, lane: usize) -> Reg {
        match self.values[value.index()][..] {
            [uniform] => uniform,
            ref lanes => lanes[lane],
        }
    }

    /// The register of a uniform value. For the counter of a `Lanes` loop, of its first lane.
    pub fn uniform(&self, value: Value) -> Reg {
        self.values[value.index()][0]
    }

    pub fn run(&mut self, region: &Region) {
        for &value in &region.body {
            self.values[value.index()] = self.instruction(&self.function[value]);
        }
    }

    fn instruction(&mut self, inst: &Inst) -> Regs {
        let ty = match inst.kind {
            Kind::Lanes(ty) => ty,
            Kind::Effect | Kind::Index | Kind::Mask(_) => Type::I64,
        };
        let args = &inst.args[..];
        let w = &mut self.writer;
        let uniform = match inst.opcode {
            Opcode::Integer(integer) => w.constant(integer.into()),
            Opcode::Constant(constant) => w.constant(constant),
            Opcode::Argument(slot) => {
                let bits = match self.argument_block {
                    Some(block) => define!(w, B64, "ld.global.nc.u64", "[{block}+{}]", 8 * slot),
                    None => define!(w, B64, "ld.param.u64", "[argument{slot}]"),
                };
                w.low_bits(bits, ty)
            }
            Opcode::Bound(word) => self.bounds[word as usize],
            Opcode::Local(offset) => self.own_address(offset),
            Opcode::Workspace => self.own_address(self.function.local_bytes),
            Opcode::Index(op) => self.index(op, self.uniform(args[0]), self.uniform(args[1])),
            Opcode::Splat => {
                let index = self.uniform(args[0]);
                self.writer.low_bits(index, ty)
            }
            Opcode::Unsplat => self.uniform(args[0]),
            Opcode::Horizontal(op) => self.horizontal(op, ty, args[0]),
            Opcode::Position => return self.position(ty, args[0], args[1]),
            Opcode::Apply(op) => return self.apply(op, ty, args),
            Opcode::Lookup(table) => return self.lookup(table, ty, args[0]),
            Opcode::Load(access) => return self.load(access, ty, args),
            Opcode::Store(_) | Opcode::Region(..) => {
                self.effect(inst);
                return Regs::new();
            }
            Opcode::Parameter
            | Opcode::Result
            | Opcode::Prefetch(_)
            | Opcode::Transpose(_)
            | Opcode::Prefix(..)
            | Opcode::Vector(_) => {
                unreachable!("{:?} is in no body that was planned for a GPU", inst.opcode)
            }
        };
        smallvec![uniform]
    }

    /// Threads share the work of a store, so the warp meets before it, in case another thread has
    /// yet to read the old value, and after it, in case another wants the new one.
    fn effect(&mut self, inst: &Inst) {
        let function = self.function;
        let mut stores = matches!(inst.opcode, Opcode::Store(_));
        if let Opcode::Region(Control::Lanes, id) = inst.opcode {
            function.walk(id, &mut |_, inner| stores |= matches!(inner.opcode, Opcode::Store(_)));
        }
        let meets = stores && self.spread.is_none();
        if meets {
            self.writer.synchronise();
        }
        match inst.opcode {
            Opcode::Store(Access::Broadcast) if meets => self.store_once(&inst.args),
            Opcode::Store(access) => self.store(access, &inst.args),
            Opcode::Region(control, id) => self.region(control, id, &inst.args),
            _ => unreachable!("{:?} is no effect", inst.opcode),
        }
        if meets {
            self.writer.synchronise();
        }
    }

    fn own_address(&mut self, offset: usize) -> Reg {
        let memory = self.memory.expect("the entry point has memory if the function uses any");
        define!(self.writer, B64, "add.s64", "{memory}, {offset}")
    }

    fn index(&mut self, op: IndexOp, a: Reg, b: Reg) -> Reg {
        let mnemonic = match op {
            IndexOp::Add => "add.s64",
            IndexOp::Sub => "sub.s64",
            IndexOp::Mul => "mul.lo.s64",
            IndexOp::Div => "div.u64",
            IndexOp::Rem => "rem.u64",
            IndexOp::Min => "min.s64",
            IndexOp::Max => "max.s64",
            IndexOp::And => "and.b64",
            IndexOp::Shr => return self.writer.apply(Op::Shr, Type::U64, Type::U64, &[a, b]),
        };
        define!(self.writer, B64, "{mnemonic}", "{a}, {b}")
    }

    fn apply(&mut self, op: Op, result: Type, args: &[Value]) -> Regs {
        let ty = self.function.ty(args[args.len() - 1]);
        let lanes = args.iter().map(|arg| self.values[arg.index()].len()).max().unwrap_or(1);
        (0..lanes)
            .map(|lane| {
                let operands: Regs = args.iter().map(|&arg| self.lane(arg, lane)).collect();
                self.writer.apply(op, ty, result, &operands)
            })
            .collect()
    }

    fn region(&mut self, control: Control, id: u32, args: &[Value]) {
        let region = &self.function.regions[id as usize];
        let lanes = self.spread.map_or(1, Spread::lanes);
        match control {
            Control::Lanes => self.lanes_loop(id, self.uniform(args[0]), self.uniform(args[1])),
            Control::For(step) => {
                self.enter(&region.carried, lanes);
                let (start, end) = (self.uniform(args[0]), self.uniform(args[1]));
                let counter = self.writer.copy(start);
                self.set_counter(region, counter);
                let labels = self.writer.open_loop();
                self.writer.leave_unless_below(counter, end, labels.1);
                self.iterate(region);
                put!(self.writer, "add.s64 {counter}, {counter}, {step}");
                self.writer.close_loop(labels);
            }
            Control::IfAny => {
                self.enter(&region.carried, lanes);
                let (any, skip) = (self.any(args[0]), self.writer.label());
                put!(self.writer, "@!{any} bra {skip}");
                self.iterate(region);
                self.writer.place(skip);
            }
            Control::WhileAny => {
                self.enter(&region.carried, lanes);
                let labels = self.writer.open_loop();
                let any = self.any(region.carried[0].parameter);
                put!(self.writer, "@!{any} bra {}", labels.1);
                self.iterate(region);
                self.writer.close_loop(labels);
            }
        }
    }

    pub fn set_counter(&mut self, region: &Region, counter: Reg) {
        self.values[region.counter.expect("the loop has a counter").index()] = smallvec![counter];
    }

    /// Gives each carried value registers of its own, which its parameter and its result share.
    pub fn enter(&mut self, carried: &[Carried], lanes: usize) {
        for carried in carried {
            let lanes = if self.function[carried.initial].kind == Kind::Index { 1 } else { lanes };
            let initial: Regs = (0..lanes).map(|lane| self.lane(carried.initial, lane)).collect();
            let own: Regs = initial.into_iter().map(|x| self.writer.copy(x)).collect();
            self.values[carried.parameter.index()] = own.clone();
            self.values[carried.result.index()] = own;
        }
    }

    /// Runs a body once, and moves the next values into the parameters, all at the same time.
    pub fn iterate(&mut self, region: &Region) {
        self.run(region);
        let parameters: FxHashSet<Reg> =
            region.carried.iter().flat_map(|x| self.values[x.parameter.index()].clone()).collect();
        let mut moves = Vec::new();
        for carried in &region.carried {
            for (lane, to) in self.values[carried.parameter.index()].clone().into_iter().enumerate()
            {
                let from = self.lane(carried.next, lane);
                moves.push((
                    to,
                    if parameters.contains(&from) { self.writer.copy(from) } else { from },
                ));
            }
        }
        for (to, from) in moves {
            put!(self.writer, "mov.{} {to}, {from}", to.bank);
        }
    }

    fn any(&mut self, condition: Value) -> Reg {
        let lanes = self.values[condition.index()].iter().copied();
        let either = |a, b| define!(self.writer, Predicate, "or.pred", "{a}, {b}");
        lanes.reduce(either).expect("a value has a register")
    }
}
