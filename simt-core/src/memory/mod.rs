//! Memory that is in use, in bytes.
//!
//! A buffer holds a [`Region`]: a range, and a counted reference to an `Allocation`. An allocation
//! holds a `PoolEntry` until it is dropped, and the entry carries the record of pending uses from
//! one allocation to the next. A [`Span`] borrows a region, and a [`Use`] says what some work does
//! with one.

mod allocation;
mod host;
mod region;
mod span;

pub(crate) use allocation::Allocation;
pub use host::HostBorrow;
pub use region::Region;
pub use span::{Span, Use, byte_len};
