//! Compiles array expressions to fused SIMD code in microseconds.
