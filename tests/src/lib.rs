//! Conformance, differential and snapshot tests of lanefuse.
