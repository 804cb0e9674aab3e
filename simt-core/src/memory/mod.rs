//! Memory in bytes: who owns it, where it goes when dropped, and how it is filled and copied.

mod allocation;
mod block;
mod copy;
mod fill;
mod globals;
mod host;
mod pool;
mod share;
mod span;
mod staging;
mod transfer;
mod uncached;

pub(crate) use allocation::Allocation;
pub(crate) use block::Block;
pub use copy::Rows;
pub use host::HostBorrow;
pub(crate) use pool::Pools;
pub use pool::{MemoryInfo, PoolStats};
pub(crate) use share::Share;
pub use span::{Region, Span, Use, byte_len};
pub(crate) use staging::Staging;
pub use staging::TransferLimits;
