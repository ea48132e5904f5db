//! Loads whose addresses differ by a small constant share whole registers, and shuffles cut each
//! one's lanes out of those: the channels of a pixel, and the taps of a stencil.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::convert::BLOCK_BYTES;
use super::memory::Place;
use super::{CACHE_LINE, Machine, Output, Registers, Step};
use crate::loops::{Access, Function, IndexOp, Kind, Opcode, Value};
use crate::{Op, Scalar, Type};

/// A lone load with a stride up to this is picked out of whole registers. Up to [`MOST_SHARING`]
/// channels together repay as many times more.
const SHUFFLED_STRIDE: usize = 8;
const MOST_SHARING: usize = 4;

/// Offsets below this fit any machine's addresses.
const FURTHEST_OFFSET: i64 = 1 << 30;

/// Where a load stands among its neighbours. All distances are in bytes.
#[derive(Clone, Copy)]
pub(super) struct Neighbours {
    /// The address of the source that they all count from, and how far from that the lowest is.
    pub root: Value,
    pub lowest: isize,
    /// From the lowest to this one, and to the end of the highest.
    pub offset: usize,
    pub extent: usize,
}

/// The loads of a region that had better be cut from whole registers.
pub(super) fn find(
    function: &Function,
    region: u32,
    machine: &Machine,
    found: &mut FxHashMap<Value, Neighbours>,
) {
    let mut loads = SmallVec::<[_; 8]>::new();
    for &value in &function.regions[region as usize].body {
        let inst = &function[value];
        let stride = match inst.opcode {
            // A load that is not aligned is only slow if every one straddles two cache lines.
            Opcode::Load(Access::Contiguous) if machine.bytes == CACHE_LINE => Some(1),
            Opcode::Load(Access::Strided) => function.integer(inst.args[2]),
            Opcode::Region(_, inner) => {
                find(function, inner, machine, found);
                None
            }
            _ => None,
        };
        if let Some(stride) = stride {
            let (root, offset) = without_constant(function, inst.args[0]);
            loads.push(((root, stride, function.ty(value).bytes()), offset, value));
        }
    }
    loads.sort_unstable();
    let mut rest = &loads[..];
    while let [(key @ (root, stride, bytes), lowest, _), ..] = *rest {
        let gap = stride.unsigned_abs() as usize;
        let is_near = |pair: &[(_, i64, _)]| match stride {
            1 => pair[1].1 - pair[0].1 < CACHE_LINE as i64,
            _ => ((pair[1].1 - lowest) as usize) < gap.saturating_mul(bytes),
        };
        let count = 1 + rest.windows(2).take_while(|x| x[1].0 == key && is_near(x)).count();
        let group;
        (group, rest) = rest.split_at(count);
        let gains = match stride {
            1 => count > 1 && bytes >= 4,
            _ => gap <= SHUFFLED_STRIDE * count.min(MOST_SHARING),
        };
        let extent = (group[count - 1].1 - lowest) as usize + bytes;
        found.extend(group.iter().filter(|_| gains).map(|&(_, at, value)| {
            (
                value,
                Neighbours {
                    root,
                    lowest: lowest as isize,
                    offset: (at - lowest) as usize,
                    extent,
                },
            )
        }));
    }
}

pub(super) fn without_constant(function: &Function, mut address: Value) -> (Value, i64) {
    let mut offset = 0i64;
    while let (Opcode::Index(IndexOp::Add), &[base, added]) =
        (function[address].opcode, &function[address].args[..])
        && let Some(sum) = function.integer(added).and_then(|added| offset.checked_add(added))
        && sum.unsigned_abs() < FURTHEST_OFFSET as u64
    {
        (address, offset) = (base, sum);
    }
    (address, offset)
}

/// One channel of some pixels in memory. Sizes are in bytes.
#[derive(Clone, Copy)]
pub(super) struct Channel<'b> {
    /// The first pixel.
    pub first: Place<'b>,
    pub pitch: usize,
    pub offset: usize,
    /// How much of the last pixel is known to exist.
    pub extent: usize,
}

impl Channel<'_> {
    fn bytes(&self, pixels: usize) -> usize {
        (pixels - 1) * self.pitch + self.extent
    }
}

impl<'b> Output<'b> {
    /// A load of up to a register, which the region does only once.
    fn load_shared(&self, place: Place<'b>, ty: Type, bytes: usize) -> Value {
        let known = self.loaded.borrow().get(&(place.key(), bytes)).copied();
        let loaded = known.unwrap_or_else(|| self.load_exactly(place, ty, bytes));
        self.loaded.borrow_mut().insert((place.key(), bytes), loaded);
        self.bitcast(loaded, ty)
    }

    pub(super) fn load_exactly(&self, place: Place<'b>, ty: Type, bytes: usize) -> Value {
        if bytes.is_power_of_two() {
            return self.load_bytes(place, Kind::Lanes(ty), bytes);
        }
        let unit = Type::integer(false, 1 << bytes.trailing_zeros().min(3));
        let (count, piece) = (bytes / unit.bytes(), 1 << bytes.ilog2());
        if self.can_mask(unit) {
            let count = Some(self.builder.integer(count as i64));
            return self.load_registers(place, unit, Step { lanes: 0, count })[0];
        }
        let pieces =
            [0, bytes - piece].map(|at| self.load_bytes(place.plus(at), Kind::Lanes(unit), piece));
        let lanes = piece / unit.bytes();
        self.select_lanes(
            &pieces,
            count,
            |k| if k < lanes { (0, k) } else { (1, k + lanes - count) },
        )
    }

    /// The registers of a contiguous load that is one of several from `first` on.
    pub(super) fn load_shifted(
        &self,
        first: Place<'b>,
        Neighbours { offset, extent, .. }: Neighbours,
        ty: Type,
        lanes: usize,
    ) -> Registers {
        let size = self.machine.bytes;
        let whole = ((lanes - 1) * ty.bytes() + extent) / size;
        let register = |at: usize| {
            let (k, shift) = (at / size, at % size / ty.bytes());
            if shift == 0 || k + 1 >= whole {
                return self.load_shared(first.plus(at), ty, size);
            }
            let [low, high] = [k, k + 1].map(|k| self.load_shared(first.plus(k * size), ty, size));
            self.shuffle(low, high, (shift..shift + size / ty.bytes()).map(|x| x as u8).collect())
        };
        (0..lanes * ty.bytes()).step_by(size).map(|at| register(offset + at)).collect()
    }

    /// A channel of so many pixels, whose pitch and offset are whole elements of `ty`.
    pub(super) fn load_channel(&self, channel: Channel<'b>, ty: Type, pixels: usize) -> Registers {
        let (size, count, end) =
            (self.machine.bytes, channel.pitch / ty.bytes(), channel.bytes(pixels));
        // Lanes that no pixel fills may hold anything.
        let load = |k: usize| {
            let at = size * k.min((end - 1) / size);
            self.load_shared(channel.first.plus(at), ty, size.min(end - at))
        };
        let register = |k: usize| {
            let packed: Registers = (k * count..(k + 1) * count).map(load).collect();
            self.split(&packed, channel.offset / ty.bytes())
        };
        (0..self.registers(pixels, ty.bytes())).map(register).collect()
    }

    /// A channel of integers in lanes of at most `widest` bytes, and the type of those, if they can
    /// be wider than its own. That takes fewer shuffles than to split it and then widen it.
    pub(super) fn load_channel_widened(
        &self,
        channel: Channel<'b>,
        (ty, widest): (Type, usize),
        pixels: usize,
    ) -> Option<(Registers, Type)> {
        let is_spread = channel.pitch < widest && !channel.pitch.is_power_of_two();
        let bytes = match is_spread {
            true => channel.pitch.next_power_of_two(),
            false => widest.min(1 << channel.pitch.trailing_zeros()),
        };
        (ty.is_integer() && bytes > ty.bytes()).then_some(())?;
        let (unit, below) = (Type::integer(false, bytes), channel.offset % bytes);
        let units = match is_spread {
            true => self.load_spread(channel, unit, pixels),
            false => self.load_channel(channel, unit, pixels),
        };
        let with = |op, x: Value, constant: usize| {
            let constant = self.builder.constant(Scalar::from_bits(unit, constant as u64));
            self.apply(op, Kind::Lanes(unit), &[x, constant.value()])
        };
        let (wide, sign) = (Type::integer(ty.is_signed(), bytes), 1 << (ty.bits() - 1));
        let field = |mut x: Value| {
            if below > 0 {
                x = with(Op::Shr, x, 8 * below);
            }
            if below + ty.bytes() < bytes {
                x = with(Op::And, x, 2 * sign - 1);
            }
            if ty.is_signed() {
                x = with(Op::Sub, with(Op::Xor, x, sign), sign);
            }
            self.bitcast(x, wide)
        };
        Some((units.into_iter().map(field).collect(), wide))
    }

    /// Each pixel in the low bytes of a lane that is a little wider.
    fn load_spread(&self, channel: Channel<'b>, unit: Type, pixels: usize) -> Registers {
        let (size, pitch, end) = (self.machine.bytes, channel.pitch, channel.bytes(pixels));
        let block_pitch = BLOCK_BYTES / unit.bytes() * pitch;
        let register = |k: usize| {
            let at = k * size / unit.bytes() * pitch;
            let words = self.load_shared(channel.first.plus(at), Type::U32, size.min(end - at));
            // Each block first gets the words that hold its pixels.
            let word = |k: usize| (0, k / 4 * block_pitch / 4 + k % 4);
            let bytes = self.bitcast(self.select_lanes(&[words], size / 4, word), Type::U8);
            let byte = |k: usize| {
                let (block, pixel) = (k / BLOCK_BYTES, k % BLOCK_BYTES / unit.bytes());
                let within =
                    block * block_pitch % 4 + pixel * pitch + (k % unit.bytes()).min(pitch - 1);
                (0, block * BLOCK_BYTES + within)
            };
            self.bitcast(self.select_lanes(&[bytes], size, byte), unit)
        };
        (0..self.registers(pixels, unit.bytes())).map(register).collect()
    }
}
