//! Selects loads and stores.

use iced_x86::{Code, Register};
use lanefuse_ir::Type;
use lanefuse_ir::loops::{Address, Inst, Kind, Opcode, Value};

use super::Isa;
use super::listing::Operand::{self, Fixed, Immediate, Read, ReadAny, Write};
use super::listing::{Class, Item, Memory, Virtual, displacement};
use super::mnemonics::*;
use super::select::Selector;
use super::shuffles::widening;

/// A longer list of delayed loads would take longer to search than it saves.
const MAX_DELAYED: usize = 32;

impl Selector<'_> {
    pub(super) fn memory(&mut self, address: Address, inst: &Inst) -> Memory {
        let index = (address.scale != 0).then(|| (self.register(inst.args[1]), address.scale));
        match self.function[inst.args[0]].opcode {
            Opcode::Local(offset) => Memory {
                base: self.locals,
                index,
                offset: displacement(offset as i64 + i64::from(address.offset)),
            },
            _ => Memory { base: Some(self.register(inst.args[0])), index, offset: address.offset },
        }
    }

    /// A slot of one of the two blocks that the caller passes.
    pub(super) fn slot(&mut self, block: Virtual, slot: u32, kind: Kind) -> Virtual {
        let memory =
            Memory { base: Some(block), index: None, offset: displacement(8 * u64::from(slot)) };
        match kind {
            Kind::Index => self.general(Code::Mov_r64_rm64, &[Operand::Memory(memory)]),
            _ => self.load_splat(memory, kind),
        }
    }

    pub(super) fn load_splat(&mut self, memory: Memory, kind: Kind) -> Virtual {
        self.vector(by_width(SPLAT, kind.lane_bytes().unwrap_or(8)), &[Operand::Memory(memory)])
    }

    pub(super) fn load(&mut self, value: Value, address: Address, bytes: u8) -> Option<Virtual> {
        let inst = &self.function[value];
        let memory = self.memory(address, inst);
        let operands = [Operand::Memory(memory)];
        let scalar = || {
            by_width(
                [Code::Movzx_r32_rm8, Code::Movzx_r32_rm16, Code::Mov_r32_rm32, Code::Mov_r64_rm64],
                bytes.into(),
            )
        };
        Some(match bytes {
            _ if inst.kind == Kind::Index => self.define(
                scalar(),
                Class::General,
                |result| Write(result, bytes.max(4)),
                &operands,
                None,
            ),
            1 | 2 => {
                self.push(scalar(), &[Fixed(Register::EAX), operands[0]], None);
                self.sized(VMOVD_LOAD, 16, &[Fixed(Register::EAX)])
            }
            4 => self.sized(VMOVD_LOAD, 16, &operands),
            8 => self.sized(VMOVQ_LOAD, 16, &operands),
            16 => self.sized(VMOVUPS_128, 16, &operands),
            _ if bytes < self.size => self.sized(VMOVUPS_256, 32, &operands),
            _ if self.folds.has_one_use(value) && self.delayed.len() < MAX_DELAYED => {
                self.delayed.push((value, memory));
                return None;
            }
            _ => self.vector(VMOVUPS, &operands),
        })
    }

    pub(super) fn load_widened(&mut self, inst: &Inst, address: Address, from: Type) -> Virtual {
        let memory = self.memory(address, inst);
        self.vector(widening(from, inst.kind), &[Operand::Memory(memory)])
    }

    pub(super) fn load_masked(&mut self, inst: &Inst, address: Address) -> Virtual {
        let (memory, size) = (Operand::Memory(self.memory(address, inst)), self.size);
        let mask = self.register(inst.args[address.operands()]);
        match self.isa {
            // A mask of wider lanes has the same bits in both halves of each.
            Isa::Avx2 => self.vector(VMASKMOVPS_LOAD, &[Read(mask, size), memory]),
            Isa::Avx512 => {
                let code = self.code(by_width(LOAD_MASKED, inst.kind.lane_bytes().unwrap_or(8)));
                self.define(
                    code,
                    Class::Vector,
                    |result| Write(result, size),
                    &[memory],
                    Some((mask, true)),
                )
            }
        }
    }

    /// A store's address and value.
    fn stored(&mut self, inst: &Inst, address: Address) -> (Operand, Virtual) {
        (Operand::Memory(self.memory(address, inst)), self.register(inst.args[address.operands()]))
    }

    pub(super) fn store(&mut self, inst: &Inst, address: Address, bytes: u8) {
        let (memory, value) = self.stored(inst, address);
        if self.function[inst.args[address.operands()]].kind == Kind::Index {
            let code = by_width(
                [Code::Mov_rm8_r8, Code::Mov_rm16_r16, Code::Mov_rm32_r32, Code::Mov_rm64_r64],
                bytes.into(),
            );
            return self.push(code, &[memory, Read(value, bytes)], None);
        }
        let mnemonic = match bytes {
            1 => VPEXTRB,
            2 => VPEXTRW,
            4 => VMOVD_STORE,
            8 => VMOVQ_STORE,
            16 => VMOVUPS_STORE_128,
            _ if bytes < self.size => VMOVUPS_STORE_256,
            _ => VMOVUPS_STORE,
        };
        let operands = [memory, Read(value, bytes.max(16)), Immediate(0)];
        self.push(self.code(mnemonic), &operands[..if bytes < 4 { 3 } else { 2 }], None);
    }

    pub(super) fn store_streamed(&mut self, inst: &Inst, address: Address) {
        let (memory, value) = self.stored(inst, address);
        self.push(Code::Lea_r64_m, &[Fixed(Register::RAX), memory], None);
        let bits = self.register(inst.args[address.operands() + 1]);
        self.push(Code::Test_rm64_r64, &[ReadAny(bits, 8), Fixed(Register::RAX)], None);
        self.listing.items.push(Item::Stream(value));
        self.listing.streams = true;
    }

    pub(super) fn store_block(&mut self, inst: &Inst, address: Address, block: u8) {
        if block == 0 {
            return self.store(inst, address, 16);
        }
        let (memory, value) = self.stored(inst, address);
        self.push(
            self.code(EXTRACT_BLOCK),
            &[memory, Read(value, self.size), Immediate(block.into())],
            None,
        );
    }

    pub(super) fn store_masked(&mut self, inst: &Inst, address: Address) {
        let (memory, value) = self.stored(inst, address);
        let (value, mask) = (Read(value, self.size), inst.args[address.operands() + 1]);
        let (bytes, mask) = (self.lane_bytes(mask), self.register(mask));
        match self.isa {
            Isa::Avx2 => self.push(
                self.code(VMASKMOVPS_STORE),
                &[memory, Read(mask, self.size), value],
                None,
            ),
            Isa::Avx512 => self.push(
                self.code(by_width(STORE_MASKED, bytes)),
                &[memory, value],
                Some((mask, false)),
            ),
        }
    }
}
