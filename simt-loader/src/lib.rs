//! Finds a vendor's library at run time, and binds its symbols. Nothing in simt links against one.
//!
//! A [`Search`] offers each candidate [`Library`] to its caller, who loads a table made by
//! [`symbols!`] from it and may pass it over. The tables, constants and structs are also kept as
//! [`Declarations`], which the tests compare with the vendors' headers.
//!
//! | File | What it holds |
//! |---|---|
//! | `known` | The names of the libraries that simt loads |
//! | `folders`, `search` | Where they may lie, and the order in which those places are tried |
//! | `file` | The checks on one file, and opening it |
//! | `declare` | The macros that declare a C interface |
//! | `ranges`, `nvtx` | [`ProfilerRange`], over the libraries that profilers bring |
//!
//! Use this crate through `simt`. What `simt` does not re-export may change in any release.

mod declare;
mod file;
mod folders;
mod known;
mod nvtx;
mod ranges;
mod search;

pub use declare::{
    CType, Constant, Declarations, Field, FunctionDecl, Need, Shape, Struct, Symbol,
};
pub use file::Library;
pub use folders::below;
pub use known::*;
pub use nvtx::NVTX_DECLARATIONS;
pub use ranges::{ProfilerRange, ROCTX_DECLARATIONS};
pub use search::{Search, SearchResult, Vendor};
