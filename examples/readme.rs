//! Runs the Rust in the project's README as a test.

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
