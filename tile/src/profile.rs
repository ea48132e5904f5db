//! Where a simulation's cycles and memory went.

use serde_json::{Value, json};

use crate::isa::Opcode;
use crate::{Machine, Program};

/// What the chip does in a [`Step`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// All tiles meet.
    Sync,
    /// The host sends bytes to tiles.
    HostWrite,
    /// Tiles send bytes to tiles.
    Exchange,
    /// Workers run a vertex.
    Compute,
    /// Tiles send bytes to the host.
    HostRead,
}

impl Phase {
    /// Its name in a profile.
    pub fn name(self) -> &'static str {
        match self {
            Phase::Sync => "sync",
            Phase::HostWrite => "host write",
            Phase::Exchange => "exchange",
            Phase::Compute => "compute",
            Phase::HostRead => "host read",
        }
    }
}

/// A stretch of the timeline. It lasts until its slowest tile is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    /// What the chip does.
    pub phase: Phase,
    /// The vertex that it runs, if it computes.
    pub vertex: Option<usize>,
    /// How long it takes, in tile cycles.
    pub cycles: u64,
    /// How many tiles take part.
    pub tiles: usize,
    /// How many bytes arrive.
    pub bytes: u64,
}

/// What one tile did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TileUse {
    /// The tile cycles in which it ran a vertex.
    pub compute_cycles: u64,
    /// The bytes that it received from the host and from tiles.
    pub received_bytes: u64,
    /// The bytes of its memory that have held the program or been written.
    pub memory_bytes: u64,
}

/// What one bundle did, over all workers of all tiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Line {
    /// How often it ran.
    pub runs: u64,
    /// The worker cycles that it took.
    pub worker_cycles: u64,
}

/// The record of a simulation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile {
    /// The chip.
    pub machine: Machine,
    /// What it ran.
    pub program: Program,
    /// The timeline.
    pub steps: Vec<Step>,
    /// Each tile up to the last that was used.
    pub tiles: Vec<TileUse>,
    /// Each bundle of the program.
    pub lines: Vec<Line>,
}

impl Profile {
    /// The tile cycles of all steps of one phase.
    pub fn cycles(&self, phase: Phase) -> u64 {
        self.steps.iter().filter(|step| step.phase == phase).map(|step| step.cycles).sum()
    }

    /// The tile cycles from the first step to the last.
    pub fn total_cycles(&self) -> u64 {
        self.steps.iter().map(|step| step.cycles).sum()
    }

    /// The memory used by the fullest tile.
    pub fn peak_tile_bytes(&self) -> u64 {
        self.tiles.iter().map(|tile| tile.memory_bytes).max().unwrap_or(0)
    }

    /// How many instructions ran, not counting the `nop` and `fnop` that fill bundles.
    pub fn instructions(&self) -> u64 {
        let counts = self.program.code.iter().zip(&self.lines).map(|(bundle, line)| {
            let works =
                bundle.instructions().filter(|x| !matches!(x.opcode, Opcode::Nop | Opcode::AuxNop));
            line.runs * works.count() as u64
        });
        counts.sum()
    }

    /// The profile as JSON.
    pub fn to_json(&self) -> String {
        format!("{:#}\n", self.value())
    }

    /// The profile as a web page that needs no other file.
    pub fn to_html(&self) -> String {
        // In JSON a `<` occurs only in strings, where escaping it keeps names from ending the script.
        let data = self.value().to_string().replace('<', "\\u003c");
        include_str!("profile.html").replacen("/* profile */", &data, 1)
    }

    fn value(&self) -> Value {
        let machine = &self.machine;
        let steps = self.steps.iter().scan(0, |clock, step| {
            let start = std::mem::replace(clock, *clock + step.cycles);
            Some(json!({
                "phase": step.phase.name(),
                "vertex": step.vertex.map(|vertex| &self.program.vertices[vertex].name),
                "start": start,
                "cycles": step.cycles,
                "tiles": step.tiles,
                "bytes": step.bytes,
            }))
        });
        let tiles = self.tiles.iter().map(|tile| {
            json!({
                "compute_cycles": tile.compute_cycles,
                "received_bytes": tile.received_bytes,
                "memory_bytes": tile.memory_bytes,
            })
        });
        let labels = self.program.labels();
        let vertices = self.program.vertices.iter().enumerate().map(|(k, vertex)| {
            let lines = self.program.code_of(k).map(|place| {
                json!({
                    "label": labels.contains(&place).then(|| format!("L{place}")),
                    "text": self.program.code[place].to_string(),
                    "runs": self.lines[place].runs,
                    "worker_cycles": self.lines[place].worker_cycles,
                })
            });
            json!({ "name": vertex.name, "kind": vertex.kind, "lines": Value::from_iter(lines) })
        });
        json!({
            "machine": {
                "name": machine.name,
                "tiles": machine.tiles,
                "tile_bytes": machine.tile_bytes,
                "workers": machine.workers,
                "megahertz": machine.megahertz,
            },
            "total_cycles": self.total_cycles(),
            "compute_cycles": self.cycles(Phase::Compute),
            "exchange_cycles": self.cycles(Phase::Exchange),
            "host_cycles": self.cycles(Phase::HostWrite) + self.cycles(Phase::HostRead),
            "sync_cycles": self.cycles(Phase::Sync),
            "peak_tile_bytes": self.peak_tile_bytes(),
            "instructions": self.instructions(),
            "steps": Value::from_iter(steps),
            "tiles": Value::from_iter(tiles),
            "vertices": Value::from_iter(vertices),
        })
    }
}
