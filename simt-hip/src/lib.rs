//! simt's back end for AMD GPUs. It loads HIP at run time, so building needs no SDK.
//!
//! Use this crate through `simt`.

#[doc(hidden)]
pub mod compiler;
