//! Types, operations, intermediate representations and passes of lanefuse.
