//! The sizes past which source text is refused.

/// The length of the source, in bytes.
pub const SOURCE_BYTES: usize = 4 << 20;

/// How deep brackets, calls, unary operators and `**` nest.
pub const NESTING: usize = 1000;

/// The operators and calls of built-in functions, once every `fn` is inlined.
pub const OPERATIONS: usize = 1_000_000;

/// The inputs and outputs of one kernel.
pub const OPERANDS: usize = 4096;

/// The values that one loop or scan carries from round to round.
pub const STATES: usize = 1024;

pub use lanefuse_ir::graph::MAX_RANK as RANK;
