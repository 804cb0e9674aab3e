//! Memory that is in use, in bytes.
//!
//! A buffer holds a [`Region`]: a range, and a counted reference to an `Allocation`. That is one
//! owner's life with a `Block` of the pool, which carries the record of pending uses from owner to
//! owner. A [`Span`] borrows a region, and a [`Use`] says what some work does with one.

mod allocation;
mod host;
mod region;
mod span;

pub(crate) use allocation::Allocation;
pub use host::HostBorrow;
pub use region::Region;
pub use span::{Span, Use, byte_len};
