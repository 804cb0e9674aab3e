//! Finds a vendor library at run time and looks up its symbols.
//!
//! A [`Search`] offers each candidate [`Library`] to its caller, who loads a table made by
//! [`symbols!`] from it and may pass it over. The tables, constants and structs are also kept as
//! [`Declarations`], which the tests compare with the vendors' headers.

mod declare;
mod file;
mod folders;
mod known;
mod search;

pub use declare::{CType, Constant, Declarations, Field, Function, Need, Shape, Struct};
pub use file::Library;
pub use known::*;
pub use search::{Outcome, Search, Vendor};

#[doc(inline)]
pub use crate::{__constants as constants, __structs as structs, __symbols as symbols};
