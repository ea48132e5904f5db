//! The whole chip: steps of host transfer, exchange and compute, each after a sync.

use std::collections::{HashMap, HashSet};
use std::num::NonZero;
use std::sync::Mutex;
use std::thread;

use crate::isa::Opcode;
use crate::memory::Memory;
use crate::worker::{Decoded, Worker};
use crate::{
    Cause, Fault, InvalidProgram, Line, Machine, Phase, Profile, Program, Site, Step, TileUse,
};

/// An address on a tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    /// The tile.
    pub tile: usize,
    /// The address in its memory.
    pub address: u32,
}

/// Bytes that the host sends to a tile.
#[derive(Clone, Copy, Debug)]
pub struct HostWrite<'a> {
    /// Where they go.
    pub to: Place,
    /// The bytes.
    pub bytes: &'a [u8],
}

/// Bytes that cross the exchange.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    /// Where they are.
    pub from: Place,
    /// Where they go.
    pub to: Place,
    /// How many there are.
    pub bytes: u32,
}

/// What one tile's supervisor starts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launch {
    /// The tile.
    pub tile: usize,
    /// Every worker's `mvertex`.
    pub state: u32,
    /// The `mworker` of each worker that runs.
    pub frames: Vec<u32>,
}

/// Why a machine cannot run a program.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LoadError {
    /// The program breaks a rule.
    #[error(transparent)]
    Invalid(#[from] InvalidProgram),
    /// A figure of the machine makes no sense.
    #[error("the machine's `{0}` is out of range; start from a preset such as `Machine::mk2()`")]
    Figure(&'static str),
    /// The program is larger than a tile.
    #[error(
        "the code and constants take {needed} bytes but a tile holds {available}; \
         split the kernel into smaller ones"
    )]
    TooLarge {
        /// The program's size.
        needed: u64,
        /// The size of a tile's memory.
        available: u32,
    },
}

struct Tile {
    memory: Memory,
    usage: TileUse,
}

/// A chip with a program on its tiles.
pub struct Simulator<'a> {
    machine: Machine,
    program: &'a Program,
    program_bytes: u32,
    data: Vec<u8>,
    code: Vec<Decoded>,
    /// Tiles appear when they are first used.
    tiles: Vec<Option<Tile>>,
    steps: Vec<Step>,
    /// How often each bundle has run.
    counts: Vec<u64>,
    threads: Option<usize>,
}

impl<'a> Simulator<'a> {
    /// Loads a program. Everything past it in each tile's memory is unwritten.
    pub fn new(machine: &Machine, program: &'a Program) -> Result<Simulator<'a>, LoadError> {
        machine.verify()?;
        machine.holds(program)?;
        program.verify()?;
        for (place, bundle) in program.code.iter().enumerate() {
            let repeat = bundle.main.as_ref().filter(|main| main.opcode == Opcode::Repeat);
            let limit = machine.max_repeat_bundles;
            if repeat.and_then(|repeat| repeat.target()).is_some_and(|end| end - place - 1 > limit)
            {
                let reason = format!("`rpt` repeats at most {limit} bundles; loop with `brnzdec`");
                return Err(InvalidProgram { place, reason }.into());
            }
        }

        Ok(Simulator {
            machine: machine.clone(),
            program,
            program_bytes: program.bytes() as u32,
            data: program.data.iter().flat_map(|word| word.to_le_bytes()).collect(),
            code: program.code.iter().map(|bundle| Decoded::new(bundle, machine)).collect(),
            tiles: Vec::new(),
            steps: Vec::new(),
            counts: vec![0; program.code.len()],
            threads: None,
        })
    }

    /// Runs tiles on at most this many threads, and not on one for each core.
    #[must_use]
    pub fn threads(self, threads: usize) -> Simulator<'a> {
        Simulator { threads: Some(threads.max(1)), ..self }
    }

    fn tile(&mut self, tile: usize) -> Result<&mut Tile, Fault> {
        if tile >= self.machine.tiles {
            return Err(outside(tile)(Cause::NoSuchTile { tiles: self.machine.tiles }));
        }
        self.tiles.resize_with(self.tiles.len().max(tile + 1), || None);
        Ok(self.tiles[tile].get_or_insert_with(|| Tile {
            memory: Memory::new(self.machine.tile_bytes, &self.data, self.program_bytes),
            usage: TileUse::default(),
        }))
    }

    fn receive(&mut self, to: Place, bytes: &[u8]) -> Result<(), Fault> {
        let tile = self.tile(to.tile)?;
        tile.usage.received_bytes += bytes.len() as u64;
        tile.memory.write(to.address, bytes).map_err(outside(to.tile))
    }

    fn send(&mut self, from: Place, bytes: &mut [u8]) -> Result<(), Fault> {
        self.tile(from.tile)?.memory.read(from.address, bytes).map_err(outside(from.tile))
    }

    /// Records a step that lasts as long as its busiest port, or the host link, needs.
    fn record_traffic(&mut self, phase: Phase, sent: &Traffic, received: &Traffic) {
        let Some(busiest) = sent.values().chain(received.values()).max() else { return };
        let bytes = sent.values().sum::<u64>().max(received.values().sum());
        let mut cycles = busiest.div_ceil(self.machine.exchange_bytes_per_cycle);
        if phase != Phase::Exchange {
            cycles = cycles.max(bytes.div_ceil(self.machine.host_bytes_per_cycle));
        }
        let tiles = sent.keys().chain(received.keys()).collect::<HashSet<_>>().len();
        let cycles = self.machine.exchange_latency + cycles;
        self.record(Step { phase, vertex: None, cycles, tiles, bytes });
    }

    fn record(&mut self, step: Step) {
        let cycles = self.machine.sync_cycles;
        self.steps.push(Step { phase: Phase::Sync, vertex: None, cycles, bytes: 0, ..step });
        self.steps.push(step);
    }

    /// Lets memory be read before it is written, as the words that a vertex stores parts of must
    /// be. It then holds zeros. A real chip needs no such thing, so this takes no time.
    pub fn clear(&mut self, place: Place, bytes: u32) -> Result<(), Fault> {
        let zeros = vec![0; bytes.min(self.machine.tile_bytes + 1) as usize];
        self.tile(place.tile)?.memory.write(place.address, &zeros).map_err(outside(place.tile))
    }

    /// A step in which the host sends bytes to tiles.
    pub fn write(&mut self, writes: &[HostWrite<'_>]) -> Result<(), Fault> {
        let mut received = Traffic::new();
        for &HostWrite { to, bytes } in writes {
            self.receive(to, bytes)?;
            *received.entry(to.tile).or_default() += bytes.len() as u64;
        }
        self.record_traffic(Phase::HostWrite, &Traffic::new(), &received);
        Ok(())
    }

    /// A step in which the host fills buffers from tiles.
    pub fn read<'b>(
        &mut self,
        reads: impl IntoIterator<Item = (Place, &'b mut [u8])>,
    ) -> Result<(), Fault> {
        let mut sent = Traffic::new();
        for (from, bytes) in reads {
            self.send(from, bytes)?;
            *sent.entry(from.tile).or_default() += bytes.len() as u64;
        }
        self.record_traffic(Phase::HostRead, &sent, &Traffic::new());
        Ok(())
    }

    /// A step in which tiles send bytes to tiles. Bytes that several want are sent once.
    pub fn exchange(&mut self, transfers: &[Transfer]) -> Result<(), Fault> {
        let (mut sent, mut received) = (Traffic::new(), Traffic::new());
        // Everything is read before anything is written.
        let mut messages: HashMap<(Place, u32), Vec<u8>> = HashMap::new();
        for &Transfer { from, to, bytes } in transfers {
            if bytes > self.machine.tile_bytes {
                return Err(outside(to.tile)(Cause::OutOfBounds { address: bytes }));
            }
            if messages.contains_key(&(from, bytes)) {
                continue;
            }
            let mut message = vec![0; bytes as usize];
            self.send(from, &mut message)?;
            *sent.entry(from.tile).or_default() += u64::from(bytes);
            messages.insert((from, bytes), message);
        }
        for &Transfer { from, to, bytes } in transfers {
            self.receive(to, &messages[&(from, bytes)])?;
            *received.entry(to.tile).or_default() += u64::from(bytes);
        }
        self.record_traffic(Phase::Exchange, &sent, &received);
        Ok(())
    }

    /// A step in which tiles run this one of the program's vertices.
    ///
    /// # Panics
    /// If the program has no such vertex.
    pub fn compute(&mut self, vertex: usize, launches: &[Launch]) -> Result<(), Fault> {
        let mut by_tile = HashMap::new();
        for launch in launches {
            self.tile(launch.tile)?;
            let workers = self.machine.workers;
            if by_tile.insert(launch.tile, launch).is_some() || launch.frames.len() > workers {
                return Err(outside(launch.tile)(Cause::TooManyWorkers { workers }));
            }
        }
        let (machine, program, code) = (&self.machine, self.program, &self.code);
        let entry = program.vertices[vertex].entry;
        let run = |tile: &mut Tile, launch: &Launch, counts: &mut [u64]| {
            tile.memory.start_step();
            let mut slowest = 0;
            // Workers never wait for each other, so running them in turn gives the same cycles.
            for (id, &frame) in launch.frames.iter().enumerate() {
                let mut worker =
                    Worker::new(machine, &mut tile.memory, id as u8, [launch.state, frame]);
                slowest = slowest.max(worker.run(code, entry, counts).map_err(|cause| {
                    let text = program.code[worker.place].to_string();
                    let site = Some(Site { worker: id, place: worker.place, text });
                    Fault { tile: launch.tile, site, cause }
                })?);
            }
            let cycles = machine.launch_cycles + slowest * machine.workers as u64;
            tile.usage.compute_cycles += cycles;
            Ok(cycles)
        };
        let tiles = self.tiles.iter_mut().enumerate();
        let mut jobs: Vec<_> =
            tiles.filter_map(|(k, tile)| Some((tile.as_mut()?, *by_tile.get(&k)?))).collect();
        let share = |jobs: &mut [(&mut Tile, &Launch)]| {
            let mut counts = vec![0; code.len()];
            let slowest = jobs.iter_mut().try_fold(0, |slowest: u64, (tile, launch)| {
                Ok::<u64, Fault>(slowest.max(run(tile, launch, &mut counts)?))
            });
            (slowest, counts)
        };
        let cores = || thread::available_parallelism().map_or(1, NonZero::get);
        let chunks = jobs.chunks_mut(TILES_PER_SHARE);
        let threads = self.threads.unwrap_or_else(cores).min(chunks.len());
        let shares = map_on_threads(threads, chunks, share);
        let mut cycles = 0;
        for (slowest, counts) in shares {
            cycles = cycles.max(slowest?);
            self.counts.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
        }
        let (vertex, tiles) = (Some(vertex), launches.len());
        self.record(Step { phase: Phase::Compute, vertex, cycles, tiles, bytes: 0 });
        Ok(())
    }

    /// What has happened so far.
    pub fn profile(&self) -> Profile {
        let usage = |tile: &Tile| TileUse {
            memory_bytes: u64::from(self.program_bytes) + tile.memory.used_bytes(),
            ..tile.usage
        };
        let line = |(&runs, bundle): (&u64, &Decoded)| Line {
            runs,
            worker_cycles: runs * u64::from(bundle.cycles),
        };
        Profile {
            machine: self.machine.clone(),
            program: self.program.clone(),
            steps: self.steps.clone(),
            tiles: self
                .tiles
                .iter()
                .map(|tile| tile.as_ref().map(usage).unwrap_or_default())
                .collect(),
            lines: self.counts.iter().zip(&self.code).map(line).collect(),
        }
    }
}

/// The fewest tiles that a host thread takes at a time.
const TILES_PER_SHARE: usize = 4;

/// The bytes through each tile's port.
type Traffic = HashMap<usize, u64>;

/// A fault outside any worker.
fn outside(tile: usize) -> impl Fn(Cause) -> Fault {
    move |cause| Fault { tile, site: None, cause }
}

/// `work` of each item, in order. New threads start in this one's floating-point mode or the
/// default, unlike a pool's, and can start after a fork. Those that cannot start are done without.
fn map_on_threads<T, R: Send>(
    threads: usize,
    items: impl Iterator<Item = T> + Send,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let items = Mutex::new(items.enumerate());
    let next = || items.lock().expect("taking an item cannot panic").next();
    let drain = || Vec::from_iter(std::iter::from_fn(next).map(|(k, item)| (k, work(item))));
    let mut results = thread::scope(|scope| {
        let start = |_| thread::Builder::new().spawn_scoped(scope, drain).ok();
        let helpers: Vec<_> = (1..threads).map_while(start).collect();
        let mut results = drain();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|cause| std::panic::resume_unwind(cause)));
        }
        results
    });
    results.sort_by_key(|&(k, _)| k);
    results.into_iter().map(|(_, result)| result).collect()
}
