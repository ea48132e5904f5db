//! The tests that go through public interfaces, as one binary.

mod cuda;
mod differential;
mod pitfalls;
