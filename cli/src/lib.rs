//! The lanefuse command.
