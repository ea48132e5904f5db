//! Parser and type checker of the lanefuse language.
