//! Finds a vendor library at run time and looks up its symbols.
//!
//! A [`Search`] offers each candidate [`Library`] to its caller, who loads a table made by
//! [`symbols!`] from it and may pass it over. The tables, constants and structs are also kept as
//! [`Declarations`], which the tests compare with the vendors' headers.
//!
//! What CUDA's and HIP's back ends would otherwise both spell out is here too: [`start`],
//! [`VendorDriver`] and [`shared_methods!`].

mod declare;
mod file;
mod folders;
mod known;
mod methods;
mod nvtx;
mod ranges;
mod search;
mod vendor;

pub use declare::{CType, Constant, Declarations, Field, Function, Need, Shape, Struct};
pub use file::Library;
pub use folders::below;
pub use known::*;
pub use nvtx::NVTX_DECLARATIONS;
pub use ranges::{ProfilerRange, ROCTX_DECLARATIONS};
pub use search::{Outcome, Search, Vendor};
pub use vendor::{Candidate, VendorDriver, if_available, start, status_failure, text_in};

#[doc(inline)]
pub use crate::{
    __call as call, __constants as constants, __shared_methods as shared_methods,
    __structs as structs, __symbols as symbols,
};
