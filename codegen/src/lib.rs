//! Pipeline driver and back ends of lanefuse.
