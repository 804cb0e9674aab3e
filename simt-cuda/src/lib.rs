//! simt's back end for NVIDIA GPUs. It loads CUDA at run time, so building needs no SDK.
//!
//! Use this crate through `simt`.

#[doc(hidden)]
pub mod compiler;
