//! Kernels written in Rust.
