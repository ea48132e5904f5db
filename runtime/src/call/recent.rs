//! Each thread's latest launches, so that repeating a call by name takes no lock and no look-up
//! of compiled code.

use std::cell::Cell;

use lanefuse_frontend::Access;

use super::Call;
use super::launch::Launch;

const SHELVES: usize = 64;

thread_local! {
    static RECENT: [Cell<Option<Box<Entry>>>; SHELVES] =
        const { [const { Cell::new(None) }; SHELVES] };
}

/// A launch, and how the call that made it named its arguments.
pub(super) struct Entry {
    kernel: u64,
    names: Vec<(Box<str>, Option<Access>)>,
    pub launch: Launch,
}

impl Entry {
    pub fn new(call: &Call, launch: Launch) -> Box<Entry> {
        let names = call.bindings.iter().map(|binding| (binding.name.into(), binding.access));
        Box::new(Entry { kernel: call.kernel.0.id, names: names.collect(), launch })
    }

    /// Whether `call` is the same but perhaps for its arguments, which the launch checks itself.
    fn is_for(&self, call: &Call) -> bool {
        self.kernel == call.kernel.0.id
            && self.launch.settings == call.settings
            && self.launch.shape.as_ref() == call.shape.as_deref()
            && self.names.len() == call.bindings.len()
            && self.names.iter().zip(&call.bindings).all(|((name, access), binding)| {
                *access == binding.access && name.bytes().eq(binding.name.bytes())
            })
    }
}

/// Where the launch for `call` is kept. Calls of one kernel on different arrays mostly differ.
pub(super) fn shelf(call: &Call) -> usize {
    let mix =
        |hash: u64, word: u64| (hash.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let words = call.bindings.iter().map(|binding| {
        let geometry = &binding.argument.form.geometry;
        let axes = geometry.axes().map(|(extent, stride)| extent as u64 ^ (stride as u64) << 32);
        axes.fold(geometry.ty as u64, |hash, axis| hash.rotate_left(19) ^ axis)
    });
    let hash = words.fold(mix(call.kernel.0.id, call.settings.target as u64), mix);
    (hash >> (u64::BITS - SHELVES.ilog2())) as usize
}

/// Empties the shelf, so that a call made while this one runs cannot share its scratch memory.
pub(super) fn take(shelf: usize, call: &Call) -> Option<Box<Entry>> {
    RECENT.try_with(|shelves| shelves[shelf].take()).ok()?.filter(|entry| entry.is_for(call))
}

/// Shelves a launch, unless it holds much memory or the thread is ending.
pub(super) fn put(shelf: usize, entry: Option<Box<Entry>>) {
    let entry = entry.filter(|entry| entry.launch.is_light);
    let _ = RECENT.try_with(|shelves| shelves[shelf].set(entry));
}

/// Drops this thread's launches of a kernel. Other threads' go when their shelves are reused.
pub(crate) fn forget(kernel: u64) {
    let _ = RECENT.try_with(|shelves| {
        for shelf in shelves {
            shelf.set(shelf.take().filter(|entry| entry.kernel != kernel));
        }
    });
}
