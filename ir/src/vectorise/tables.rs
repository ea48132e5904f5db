//! Loads at an offset for each lane: by permuting registers that hold a small table, or else one
//! by one through memory, which no machine's gather instruction beats by much.

use smallvec::SmallVec;

use super::convert::BLOCK_BYTES;
use super::memory::Place;
use super::{Image, Output, Registers, Step, Vectoriser};
use crate::loops::{Access, Control, Index, Kind, Opcode, Value, VectorOp};
use crate::{Op, Scalar, Type};

/// How many elements each iteration loads, when their number allows.
const UNROLL: usize = 8;

/// What tells small tables apart: the source's address, the entries, and their size.
pub(super) type TableKey = (Value, u16, usize);

impl<'b> Output<'b> {
    /// How many entries of this size one permutation reaches, if the machine has one.
    fn permuted_entries(&self, bytes: usize) -> Option<usize> {
        let lanes = self.machine.bytes / bytes;
        match bytes {
            _ if self.machine.bytes == BLOCK_BYTES => None,
            1 => Some(BLOCK_BYTES),
            _ if self.permutes_pairs(bytes) => Some(2 * lanes),
            _ => (bytes >= self.narrowest_shuffle()).then_some(lanes),
        }
    }

    /// The registers of a table, if it takes no more permutations than a register has lanes.
    fn load_table(&self, base: Index<'b>, entries: usize, ty: Type) -> Option<Registers> {
        let (size, bytes) = (self.machine.bytes, entries * ty.bytes());
        (entries.div_ceil(self.permuted_entries(ty.bytes())?) <= size / ty.bytes()).then_some(())?;
        let piece = if ty.bytes() == 1 { BLOCK_BYTES } else { size };
        let register = |at: usize| {
            let loaded = self.load_exactly(Place::at(base).plus(at), ty, piece.min(bytes - at));
            let words = [self.bitcast(loaded, Type::U64)];
            self.bitcast(self.select_lanes(&words, size / 8, |k| (0, k % (piece / 8))), ty)
        };
        Some((0..bytes).step_by(piece).map(register).collect())
    }

    fn with_constant(&self, op: Op, x: Value, constant: u64) -> Value {
        let constant = self.builder.constant(Scalar::from_bits(self.ty(x), constant)).value();
        let kind = if op == Op::Eq { Kind::Mask(self.width(x) as u8) } else { self.kind(x) };
        self.builder.pure(Opcode::Apply(op), kind, &[x, constant])
    }

    /// The entries of a table in registers at some offsets, which have the same unsigned type.
    fn look_up(&self, table: &[Value], offsets: Value) -> Value {
        let (ty, with) = (self.ty(offsets), |op, x, constant| self.with_constant(op, x, constant));
        let reach = self.permuted_entries(ty.bytes()).expect("the table is in registers");
        let sources = reach.div_ceil(self.lanes(offsets));
        if table.len() > sources {
            let (low, high) = table.split_at(table.len().next_power_of_two() / 2);
            let bit = with(Op::And, offsets, (low.len() / sources * reach) as u64);
            let [low, high] = [low, high].map(|half| self.look_up(half, offsets));
            return self.apply(Op::Select, Kind::Lanes(ty), &[with(Op::Eq, bit, 0), low, high]);
        }
        let indices = match ty.bytes() {
            1 => with(Op::And, offsets, BLOCK_BYTES as u64 - 1),
            8 if sources == 1 => {
                // Each entry is two lanes of half the width.
                let [low, high] = [1, 33].map(|count| with(Op::Shl, offsets, count));
                let both = self.builder.pure(Opcode::Apply(Op::Or), Kind::Lanes(ty), &[low, high]);
                self.bitcast(with(Op::Or, both, 1 << 32), Type::U32)
            }
            _ => offsets,
        };
        let parts = table.iter().map(|&part| self.bitcast(part, self.ty(indices)));
        let operands: SmallVec<[Value; 3]> = parts.chain([indices]).collect();
        self.bitcast(self.vector(VectorOp::Permute, self.kind(indices), &operands), ty)
    }

    fn load_at_offsets(
        &self,
        base: Index<'b>,
        offsets: &[Value],
        ty: Type,
        step: Step<'b>,
    ) -> Registers {
        let (builder, offset_type) = (self.builder, self.ty(offsets[0]));
        let (whole, [elements, list]) =
            (Step { count: None, ..step }, [self.bounce(), self.offset_list()]);
        self.store_registers(Place::at(list), offset_type, offsets, whole);
        self.clear_spare_lanes(step);
        let unroll = if step.count.is_some() { 1 } else { UNROLL.min(step.lanes) };
        builder.each(
            Control::For(unroll as u32),
            (builder.integer(0), self.count(step)),
            |first| {
                for k in 0..unroll {
                    let at = |start, bytes| Place::indexed(start, first, bytes).plus(k * bytes);
                    let load = |place, bytes| self.load_bytes(place, Kind::Index, bytes);
                    let offset =
                        builder.index(load(at(list, offset_type.bytes()), offset_type.bytes()));
                    let element = load(Place::indexed(base, offset, ty.bytes()), ty.bytes());
                    self.store_bytes(at(elements, ty.bytes()), element, ty.bytes());
                }
            },
        );
        self.load_registers(Place::at(elements), ty, whole)
    }
}

impl<'b> Vectoriser<'b> {
    fn table_key(&self, load: Value) -> Option<TableKey> {
        let inst = &self.source[load];
        let Opcode::Load(Access::Indexed(entries @ 1..)) = inst.opcode else { return None };
        Some((inst.args[0], entries, self.source.ty(load).bytes()))
    }

    /// Loads the small tables that a `Lanes` loop reads and that it does not move.
    pub(super) fn load_tables(&self, region: u32) {
        let counter = self.source.regions[region as usize].counter.expect("the loop has a counter");
        let mut tables = self.tables.borrow_mut();
        tables.clear();
        self.source.walk(region, &mut |value, _| {
            if let Some(key @ (base, entries, bytes)) = self.table_key(value)
                && base < counter
            {
                let ty = Type::integer(false, bytes);
                tables
                    .entry(key)
                    .or_insert_with(|| self.out.load_table(self.index(base), entries.into(), ty));
            }
        });
    }

    pub(super) fn load_indexed(&self, load: Value, ty: Type, step: Step<'b>) -> Image<'b> {
        let (out, args, tables) = (self.out, &self.source[load].args, self.tables.borrow());
        let offsets = self.spread(args[1], self.source.ty(args[1]).bytes(), step);
        Image::varying(match self.table_key(load).and_then(|key| tables.get(&key)?.as_ref()) {
            Some(table) => {
                offsets.iter().map(|&x| out.bitcast(out.look_up(table, x), ty)).collect()
            }
            None => out.load_at_offsets(self.index(args[0]), &offsets, ty, step),
        })
    }
}
