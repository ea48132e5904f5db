//! Gives a function a vector width.

/// What the vectoriser knows of a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Machine {
    /// The bytes in a register: 16, 32 or 64.
    pub bytes: usize,
    /// How many registers there are.
    pub registers: usize,
    /// The narrowest lane that has masked loads and stores, if any has.
    pub masked_bytes: Option<usize>,
    /// Whether a load can convert narrow elements on the way.
    pub widening_loads: bool,
    /// Whether stores can bypass the cache.
    pub streaming: bool,
}
