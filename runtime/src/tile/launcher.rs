//! Runs batches on the simulator: brings each tile its pieces, computes, and fetches the results.

use std::collections::BTreeMap;
use std::ops::Range;

use lanefuse_codegen::tile::{Nest, Source, WORKSPACE_OFFSET, bound_offset};
use lanefuse_tile::{Fault, HostWrite, Launch, Place, Profile, Simulator, Transfer};

use super::mapper::{Batch, Mapping, Placed, Placement};
use crate::Error;
use crate::call::Performer;

/// Which bytes of one array are on the chip: by first byte, their end and their place.
type Directory = BTreeMap<usize, (usize, Place)>;

struct Launcher<'a> {
    mapping: &'a Mapping<'a>,
    chip: Simulator<'a>,
    /// The bytes of each array on the host; a scalar operand's are its value.
    host: &'a mut [Vec<u8>],
    directories: Vec<Directory>,
    /// The arrays from this one on stay on the chip.
    first_resident: usize,
    /// How many of the arrays are operands.
    operands: usize,
    /// How many rounds the innermost loop has finished.
    round: usize,
}

/// What must arrive before a batch computes.
#[derive(Default)]
struct Deliveries {
    /// A place, an array, and which of its bytes.
    from_host: Vec<(Place, usize, Range<usize>)>,
    /// States and frames.
    fields: Vec<(Place, Vec<u8>)>,
    exchanged: Vec<Transfer>,
    /// Memory of which the vertex rewrites words to store parts of them.
    cleared: Vec<(Place, usize)>,
}

fn at(tile: usize, address: u64, offset: usize) -> Place {
    Place { tile, address: (address + offset as u64) as u32 }
}

pub(super) fn zeros(bytes: usize) -> Result<Vec<u8>, Error> {
    bytemuck::try_zeroed_vec(bytes).map_err(|()| Error::out_of_memory(bytes))
}

/// Runs a call. `host` has the bytes of each operand, and gets those of the results.
pub(super) fn run(
    mapping: &Mapping<'_>,
    host: &mut Vec<Vec<u8>>,
    threads: usize,
) -> Result<Profile, Error> {
    let (arrays, operands) = (&mapping.compiled.arrays, host.len());
    let chip = Simulator::new(mapping.machine, &mapping.compiled.program)?.threads(threads);
    let resident = mapping.resident();
    let first_resident = if resident.is_some() { operands } else { arrays.len() };
    for array in &arrays[operands..first_resident] {
        host.push(zeros(array.elements.evaluate(mapping.extents) * array.element_bytes)?);
    }
    let directories = vec![Directory::new(); arrays.len()];
    let mut launcher =
        Launcher { mapping, chip, host, directories, first_resident, operands, round: 0 };
    match resident {
        Some(batches) => batches.iter().try_for_each(|batch| launcher.batch(batch))?,
        None => launcher.perform(&mapping.compiled.actions, mapping.extents)?,
    }
    Ok(launcher.chip.profile())
}

/// Streams every nest through the chip, so that the host has all the arrays between them.
impl Performer for Launcher<'_> {
    fn run(&mut self, nests: Range<usize>, round: usize) -> Result<(), Error> {
        self.round = round;
        self.mapping.streamed(nests).try_for_each(|batch| {
            self.directories.iter_mut().for_each(Directory::clear);
            Ok(self.batch(&batch)?)
        })
    }

    fn is_set(&mut self, buffer: usize) -> Result<bool, Error> {
        Ok(self.host[self.operands + buffer][0] != 0)
    }

    fn swap(&mut self, a: usize, b: usize) {
        self.host.swap(self.operands + a, self.operands + b);
    }
}

impl Launcher<'_> {
    fn batch(&mut self, batch: &Batch) -> Result<(), Fault> {
        if batch.tiles.is_empty() {
            return Ok(());
        }
        let nest = &self.mapping.compiled.nests[batch.nest];
        let mut deliveries = Deliveries::default();
        for (tile, placement) in batch.tiles.iter().enumerate() {
            self.fill_fields(batch.nest, tile, placement, &mut deliveries);
            for (footprint, placed) in nest.footprints.iter().zip(&placement.pieces) {
                self.fetch(tile, placed, (footprint.reads, footprint.writes), &mut deliveries);
            }
        }
        for &(place, bytes) in &deliveries.cleared {
            self.chip.clear(place, bytes as u32)?;
        }
        let arrays = deliveries
            .from_host
            .iter()
            .map(|(to, array, bytes)| (*to, &self.host[*array][bytes.clone()]));
        let fields = deliveries.fields.iter().map(|(to, bytes)| (*to, &bytes[..]));
        self.chip.write(&Vec::from_iter(
            arrays.chain(fields).map(|(to, bytes)| HostWrite { to, bytes }),
        ))?;
        self.chip.exchange(&deliveries.exchanged)?;
        let launches = batch.tiles.iter().enumerate().map(|(tile, placement)| Launch {
            tile,
            state: placement.state as u32,
            frames: placement.frames.iter().map(|&frame| frame as u32).collect(),
        });
        self.chip.compute(batch.nest, &Vec::from_iter(launches))?;
        self.collect(nest, batch)
    }

    fn fill_fields(
        &self,
        vertex: usize,
        tile: usize,
        placement: &Placement,
        deliveries: &mut Deliveries,
    ) {
        let (compiled, extents) = (self.mapping.compiled, self.mapping.extents);
        let nest = &compiled.nests[vertex];
        let mut state = vec![0; nest.state_bytes as usize];
        for &(offset, source) in &nest.state {
            let piece = |footprint: usize| &placement.pieces[footprint].piece;
            let word = match source {
                Source::Value(operand) => {
                    let value = &self.host[operand as usize];
                    state[offset as usize..][..value.len()].copy_from_slice(value);
                    continue;
                }
                // Only a loop's count can be more, and no worker may run for so many rounds.
                Source::Extent(dim) => extents[dim.0 as usize].min(i32::MAX as usize),
                Source::Round => self.round,
                Source::Address(footprint) => (placement.pieces[footprint].address as usize)
                    .wrapping_sub(piece(footprint).origin()),
                Source::Stride(footprint, span) => {
                    piece(footprint).sides[span].tile_stride / piece(footprint).element_bytes
                }
                Source::Pitch(footprint, span) => piece(footprint).sides[span].pitch,
            };
            put(&mut state, offset, word);
        }
        deliveries.fields.push((at(tile, placement.state, 0), state));

        let frame_bytes = compiled.program.vertices[vertex].frame_bytes as usize;
        for (share, &frame) in placement.shares.iter().zip(&placement.frames) {
            let mut fields = vec![0; bound_offset(2 * share.len() as u32) as usize];
            put(&mut fields, WORKSPACE_OFFSET, frame as usize + frame_bytes);
            for (k, bound) in (0..).zip(share.iter().flat_map(|range| [range.start, range.end])) {
                put(&mut fields, bound_offset(k), bound);
            }
            deliveries.fields.push((at(tile, frame, 0), fields));
            if let Some(zeroed) = &nest.zeroed {
                deliveries.cleared.push((at(tile, frame, zeroed.start as usize), zeroed.len()));
                deliveries
                    .cleared
                    .push((at(tile, frame, frame_bytes), nest.workspace.evaluate(extents)));
            }
        }
    }

    /// Brings a piece from the tiles that have its bytes, and from the host those that none has.
    fn fetch(
        &mut self,
        tile: usize,
        placed: &Placed,
        (reads, writes): (bool, bool),
        deliveries: &mut Deliveries,
    ) {
        let Placed { piece, address, is_present } = placed;
        let directory = &mut self.directories[piece.array];
        let needs_zeros = writes && self.mapping.compiled.arrays[piece.array].needs_zeros;
        let mut filled = 0;
        for run in if reads { piece.runs() } else { Vec::new() } {
            if needs_zeros && filled < run.in_piece {
                deliveries.cleared.push((at(tile, *address, filled), run.in_piece - filled));
            }
            filled = run.in_piece + run.bytes;
            let (mut next, end) = (run.in_array, run.in_array + run.bytes);
            while next < end && !is_present {
                let to = at(tile, *address, run.in_piece + next - run.in_array);
                let holder =
                    directory.range(..=next).next_back().filter(|(_, (held, _))| *held > next);
                next = if let Some((&first, &(held, place))) = holder {
                    let from = at(place.tile, place.address.into(), next - first);
                    deliveries.exchanged.push(Transfer {
                        from,
                        to,
                        bytes: (held.min(end) - next) as u32,
                    });
                    held.min(end)
                } else {
                    let gap_end =
                        directory.range(next..end).next().map_or(end, |(&first, _)| first);
                    directory.insert(next, (gap_end, to));
                    deliveries.from_host.push((to, piece.array, next..gap_end));
                    gap_end
                };
            }
        }
        if needs_zeros {
            deliveries.cleared.push((at(tile, *address, filled), piece.bytes - filled));
        }
    }

    /// Sends what a batch wrote to the host, or notes where on the chip it stays.
    fn collect(&mut self, nest: &Nest, batch: &Batch) -> Result<(), Fault> {
        let mut outgoing = vec![Vec::new(); self.host.len()];
        for (tile, placement) in batch.tiles.iter().enumerate() {
            let written = nest
                .footprints
                .iter()
                .zip(&placement.pieces)
                .filter(|(footprint, _)| footprint.writes);
            for (_, Placed { piece, address, .. }) in written {
                for run in piece.runs() {
                    let place = at(tile, *address, run.in_piece);
                    let (directory, end) =
                        (&mut self.directories[piece.array], run.in_array + run.bytes);
                    forget(directory, run.in_array..end);
                    if piece.array < self.first_resident {
                        outgoing[piece.array].push((run, place));
                    } else {
                        directory.insert(run.in_array, (end, place));
                    }
                }
            }
        }
        let mut reads = Vec::new();
        for (mut runs, array) in outgoing.into_iter().zip(self.host.iter_mut()) {
            runs.sort_unstable_by_key(|(run, _)| run.in_array);
            let mut rest = &mut array[..];
            for (run, place) in runs.into_iter().rev() {
                let (before, from_run) = rest.split_at_mut(run.in_array);
                reads.push((place, &mut from_run[..run.bytes]));
                rest = before;
            }
        }
        self.chip.read(reads)
    }
}

/// Drops the copies of some bytes that have been written anew.
fn forget(directory: &mut Directory, bytes: Range<usize>) {
    while let Some((&first, &(end, place))) =
        directory.range(..bytes.end).next_back().filter(|(_, (end, _))| *end > bytes.start)
    {
        directory.remove(&first);
        if end > bytes.end {
            directory
                .insert(bytes.end, (end, at(place.tile, place.address.into(), bytes.end - first)));
        }
        if first < bytes.start {
            directory.insert(first, (bytes.start, place));
        }
    }
}

fn put(bytes: &mut [u8], offset: u32, word: usize) {
    bytes[offset as usize..][..4].copy_from_slice(&(word as u32).to_le_bytes());
}
