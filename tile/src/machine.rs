//! The figures that describe a chip.

use crate::isa::Opcode;
use crate::{LoadError, Program};

/// A chip. Start from a preset and change any figure.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Machine {
    /// What profiles call it.
    pub name: String,
    /// How many tiles it has.
    pub tiles: usize,
    /// The bytes on each tile, which hold code, vertex state, data and stacks; at most 1 MiB.
    pub tile_bytes: u32,
    /// The size of a bank, which serves one access a cycle.
    pub bank_bytes: u32,
    /// How many banks come first and stand alone. The rest are pairs that alternate every 8 bytes.
    pub plain_banks: u32,
    /// How many workers take turns on a tile, so how many tile cycles a worker cycle lasts.
    pub workers: usize,
    /// The clock, which turns cycles into time in a profile.
    pub megahertz: u32,
    /// The most times that `rpt` can repeat.
    pub max_repeat_count: u32,
    /// The most bundles that `rpt` can repeat.
    pub max_repeat_bundles: usize,
    /// The tile cycles that the supervisor takes to launch a vertex.
    pub launch_cycles: u64,
    /// The tile cycles that it takes all tiles to meet.
    pub sync_cycles: u64,
    /// The tile cycles before the first byte of an exchange or a host transfer arrives.
    pub exchange_latency: u64,
    /// The bytes that a tile can send in a cycle, and receive in the same cycle.
    pub exchange_bytes_per_cycle: u64,
    /// The bytes that cross the host link in a cycle.
    pub host_bytes_per_cycle: u64,
    /// The worker cycles that each instruction takes, indexed by [`Opcode`].
    pub instruction_cycles: Vec<u8>,
    /// A worker that has run for more cycles than this is a runaway.
    pub cycle_limit: u64,
    /// Whether a finite result too large for `f16` becomes ±65,504 instead of an infinity.
    pub clip_f16: bool,
}

impl Machine {
    /// A chip with the figures of Graphcore's GC200.
    pub fn mk2() -> Machine {
        Machine {
            name: "Mk2".into(),
            tiles: 1472,
            tile_bytes: 624 << 10,
            bank_bytes: 16 << 10,
            plain_banks: 13,
            workers: 6,
            megahertz: 1330,
            max_repeat_count: 65_535,
            max_repeat_bundles: 256,
            launch_cycles: 11,
            sync_cycles: 90,
            exchange_latency: 100,
            exchange_bytes_per_cycle: 4,
            host_bytes_per_cycle: 24,
            instruction_cycles: Opcode::ALL.iter().map(|opcode| opcode.info().cycles).collect(),
            cycle_limit: 1 << 30,
            clip_f16: false,
        }
    }

    /// A chip with the figures of Graphcore's GC2.
    pub fn mk1() -> Machine {
        Machine {
            name: "Mk1".into(),
            tiles: 1216,
            tile_bytes: 256 << 10,
            plain_banks: 8,
            megahertz: 1600,
            max_repeat_count: 4095,
            host_bytes_per_cycle: 4,
            ..Machine::mk2()
        }
    }

    /// The bank that serves an address.
    #[inline]
    pub fn bank(&self, address: u32) -> u32 {
        let bank = address / self.bank_bytes;
        match bank.checked_sub(self.plain_banks) {
            Some(interleaved) => self.plain_banks + (interleaved & !1) + (address >> 3 & 1),
            None => bank,
        }
    }

    /// The first address from `address` on that shares no bank with any address before it.
    pub fn next_bank_boundary(&self, address: u64) -> u64 {
        let (bank, plain) = (address.div_ceil(self.bank_bytes.into()), self.plain_banks.into());
        (bank + bank.saturating_sub(plain) % 2) * u64::from(self.bank_bytes)
    }

    /// Checks that a program leaves a tile some memory.
    pub fn holds(&self, program: &Program) -> Result<(), LoadError> {
        let (needed, available) = (program.bytes(), self.tile_bytes);
        if needed < available.into() {
            Ok(())
        } else {
            Err(LoadError::TooLarge { needed, available })
        }
    }

    /// Checks that a chip could have these figures.
    pub fn verify(&self) -> Result<(), LoadError> {
        let figures = [
            ("tiles", self.tiles > 0),
            // An instruction must be able to hold any address.
            ("tile_bytes", self.tile_bytes <= 1 << 20),
            ("bank_bytes", self.bank_bytes > 0 && self.bank_bytes.is_multiple_of(8)),
            ("workers", (1..255).contains(&self.workers)),
            ("megahertz", self.megahertz > 0),
            ("max_repeat_count", (1..1 << 31).contains(&self.max_repeat_count)),
            // Sums of these must not overflow.
            ("launch_cycles", self.launch_cycles < 1 << 32),
            ("sync_cycles", self.sync_cycles < 1 << 32),
            ("exchange_latency", self.exchange_latency < 1 << 32),
            ("exchange_bytes_per_cycle", self.exchange_bytes_per_cycle > 0),
            ("host_bytes_per_cycle", self.host_bytes_per_cycle > 0),
            ("instruction_cycles", self.instruction_cycles.len() == Opcode::ALL.len()),
        ];
        figures
            .into_iter()
            .try_for_each(|(name, valid)| valid.then_some(()).ok_or(LoadError::Figure(name)))
    }
}

impl Default for Machine {
    fn default() -> Machine {
        Machine::mk2()
    }
}
