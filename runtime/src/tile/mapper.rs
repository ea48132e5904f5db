//! Decides which tile takes which box, and where in its memory everything goes.

use std::ops::Range;

use lanefuse_codegen::tile::{Compiled, Footprint};
use lanefuse_ir::program::Action;
use lanefuse_tile::Machine;
use rustc_hash::FxHashMap;

use super::geometry::{Cuboid, Grid, Piece, shares};
use super::refusal;
use crate::Error;

/// A worker given fewer elements than this would spend most of its time starting.
const LEAST_POINTS_PER_WORKER: usize = 16;

/// One tile's part in one step of computing.
pub(super) struct Placement {
    /// Each worker's box.
    pub shares: Vec<Cuboid>,
    pub state: u64,
    /// Each worker's frame. Its workspace follows it.
    pub frames: Vec<u64>,
    /// Each footprint of the nest.
    pub pieces: Vec<Placed>,
    /// The first address that is left.
    end: u64,
}

pub(super) struct Placed {
    pub piece: Piece,
    pub address: u64,
    /// Whether an earlier step has left it there.
    pub is_present: bool,
}

/// A step of computing; tile `k` takes placement `k`.
pub(super) struct Batch {
    pub nest: usize,
    pub tiles: Vec<Placement>,
}

/// What one tile keeps from earlier steps.
#[derive(Clone)]
struct Held {
    end: u64,
    /// Each piece's address, and whether it starts a bank.
    pieces: FxHashMap<Piece, (u64, bool)>,
}

/// A call's boxes, every one of which fits an empty tile.
pub(super) struct Mapping<'a> {
    pub compiled: &'a Compiled,
    pub machine: &'a Machine,
    pub extents: &'a [usize],
    empty: Held,
    grids: Vec<Grid>,
}

impl<'a> Mapping<'a> {
    pub fn new(
        compiled: &'a Compiled,
        machine: &'a Machine,
        extents: &'a [usize],
    ) -> Result<Self, Error> {
        let empty = Held {
            end: compiled.program.bytes().next_multiple_of(8),
            pieces: FxHashMap::default(),
        };
        let mut mapping = Mapping { compiled, machine, extents, empty, grids: Vec::new() };
        for nest in 0..compiled.nests.len() {
            mapping.grids.push(mapping.grid(nest)?);
        }
        Ok(mapping)
    }

    /// Spreads a nest over the tiles, then halves its boxes until they fit.
    fn grid(&self, nest: usize) -> Result<Grid, Error> {
        let description = &self.compiled.nests[nest];
        let points = description.points.evaluate(self.extents);
        let worthwhile = points / (self.machine.workers * LEAST_POINTS_PER_WORKER);
        let mut grid =
            Grid::spread(description, self.extents, worthwhile.clamp(1, self.machine.tiles));
        let place = |grid: &Grid, k: usize| self.place(nest, &grid.get(k), &self.empty);
        let available = self.machine.tile_bytes;
        while let Some(full) =
            (0..grid.len()).map(|k| place(&grid, k)).find(|x| x.end > available.into())
        {
            let data =
                |placement: &Placement| placement.pieces.iter().map(|x| x.piece.bytes as u64).sum();
            let Some(finer) = grid.finer().min_by_key::<u64, _>(|finer| data(&place(finer, 0)))
            else {
                let (needed, code, data) = (full.end, self.empty.end, data(&full));
                let rest = needed - code - data;
                let fix = match &description.indivisible {
                    Some(part) => format!("a tile needs all of {part}, so shorten that"),
                    None => "split the kernel, or reduce over fewer elements at a time".into(),
                };
                return Err(refusal(format!(
                    "the least part of this kernel needs {needed} bytes on a tile, which holds \
                     {available}: {code} for code, {data} for arrays and {rest} for stacks and \
                     banks; {fix}"
                )));
            };
            grid = finer;
        }
        Ok(grid)
    }

    /// Lays out state, frames, and then pieces. Those that combined accesses use go last, each
    /// from the start of a bank.
    fn place(&self, nest: usize, cuboid: &Cuboid, held: &Held) -> Placement {
        let (frame_bytes, nest) =
            (self.compiled.program.vertices[nest].frame_bytes, &self.compiled.nests[nest]);
        let piece = |footprint: &Footprint| {
            Piece::new(
                footprint,
                self.compiled.arrays[footprint.array].element_bytes,
                cuboid,
                self.extents,
            )
        };
        let pieces: Vec<Piece> = nest.footprints.iter().map(piece).collect();
        let shares = shares(nest, cuboid, &pieces, self.machine.workers);
        let mut end = held.end;
        let mut take = |bytes: usize, starts_bank: bool| {
            let start = if starts_bank { self.machine.next_bank_boundary(end) } else { end };
            end = start + bytes as u64;
            start
        };
        let state = take(nest.state_bytes as usize, false);
        let frame_bytes = frame_bytes as usize + nest.workspace.evaluate(self.extents);
        let frames = shares.iter().map(|_| take(frame_bytes, false)).collect();
        let unplaced = |piece| Placed { piece, address: 0, is_present: false };
        let mut pieces: Vec<Placed> = pieces.into_iter().map(unplaced).collect();
        let plain = (0..pieces.len()).filter(|footprint| !nest.banked.contains(footprint));
        let mut banks = Vec::new();
        for (footprint, banked) in
            plain.map(|k| (k, false)).chain(nest.banked.iter().map(|&k| (k, true)))
        {
            let placed = &mut pieces[footprint];
            // Two views can come to the same piece, and each still needs a bank of its own.
            let kept = held.pieces.get(&placed.piece).filter(|&&(address, starts_bank)| {
                !banked || starts_bank && !banks.contains(&address)
            });
            placed.is_present = kept.is_some();
            placed.address =
                kept.map_or_else(|| take(placed.piece.bytes, banked), |&(address, _)| address);
            banks.extend(banked.then_some(placed.address));
        }
        Placement { shares, state, frames, pieces, end }
    }

    /// One batch for each nest, if each runs once and the chip can keep everything that they touch.
    pub fn resident(&self) -> Option<Vec<Batch>> {
        let [Action::Run(_)] = self.compiled.actions[..] else { return None };
        let most = self.grids.iter().map(Grid::len).max().unwrap_or(0);
        let mut tiles = (most <= self.machine.tiles).then(|| vec![self.empty.clone(); most])?;
        let batches = self.grids.iter().enumerate().map(|(nest, grid)| {
            let placements = tiles.iter_mut().enumerate().take(grid.len()).map(|(k, held)| {
                let placement = self.place(nest, &grid.get(k), held);
                held.end = placement.end;
                // Of two copies of a piece, the one that is written is the one to keep.
                let pieces = || placement.pieces.iter().zip(&self.compiled.nests[nest].footprints);
                let is_outdated = |read: &Placed| {
                    pieces().any(|(other, footprint)| footprint.writes && other.piece == read.piece)
                };
                for (footprint, (placed, _)) in
                    pieces().enumerate().filter(|(_, (placed, footprint))| {
                        !placed.is_present && (footprint.writes || !is_outdated(placed))
                    })
                {
                    let starts_bank = self.compiled.nests[nest].banked.contains(&footprint);
                    held.pieces.insert(placed.piece.clone(), (placed.address, starts_bank));
                }
                (placement.end <= self.machine.tile_bytes.into()).then_some(placement)
            });
            let batch = Batch { nest, tiles: placements.collect::<Option<_>>()? };
            // Other copies of an array that has been written may be out of date.
            let footprints = self.compiled.nests[nest].footprints.iter().enumerate();
            let written: Vec<_> = footprints.filter(|(_, footprint)| footprint.writes).collect();
            for (k, held) in tiles.iter_mut().enumerate().filter(|_| !written.is_empty()) {
                held.pieces.retain(|piece, _| {
                    let is_new =
                        |own: &Placement| written.iter().any(|x| own.pieces[x.0].piece == *piece);
                    written.iter().all(|x| x.1.array != piece.array)
                        || batch.tiles.get(k).is_some_and(is_new)
                });
            }
            Some(batch)
        });
        batches.collect()
    }

    /// Batches for some nests that each start from an empty chip.
    pub fn streamed(&self, nests: Range<usize>) -> impl Iterator<Item = Batch> {
        nests.map(|nest| (nest, &self.grids[nest])).flat_map(move |(nest, grid)| {
            (0..grid.len()).step_by(self.machine.tiles).map(move |first| {
                let boxes = (first..grid.len()).take(self.machine.tiles);
                Batch {
                    nest,
                    tiles: boxes.map(|k| self.place(nest, &grid.get(k), &self.empty)).collect(),
                }
            })
        })
    }
}
