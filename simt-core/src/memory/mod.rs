//! Memory that is in use, in bytes.
//!
//! A buffer holds a [`Region`]: a range, and a counted reference to an `Allocation`. An allocation
//! holds a `PoolEntry` until it is dropped, and the pool passes its record of pending uses on
//! to whatever gets that memory next. A [`Span`] borrows a region, and a [`Use`] says what some work does
//! with one.

mod allocation;
mod checked;
mod host;
mod region;
mod span;

pub(crate) use allocation::Allocation;
pub use host::HostBorrow;
pub use region::Region;
pub use span::{Span, Use, byte_len};
