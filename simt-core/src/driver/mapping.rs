//! The part of the contract for drivers that can map device memory at a chosen address.

use simt_types::{Address, DriverResult};

/// Reserving addresses, and mapping device memory there. Mappings that touch each other in one
/// reservation are as good as one allocation to every other call.
///
/// # Safety
///
/// The contract is that of [`Driver`](super::Driver). Callers also pass only addresses and sizes
/// that are multiples of the [`granule`](Self::granule).
#[expect(clippy::missing_safety_doc, reason = "the methods share the contract above")]
pub unsafe trait VirtualMemory {
    /// Returns the unit of a device's mappings in bytes, or `None` if it cannot have any.
    fn granule(&self, device: i32) -> DriverResult<Option<usize>>;
    /// Reserves addresses, with no memory behind them.
    unsafe fn reserve(&self, bytes: usize, align: usize) -> DriverResult<Address>;
    /// Ends a whole reservation, in which nothing is mapped any more.
    unsafe fn unreserve(&self, address: Address, bytes: usize) -> DriverResult;
    /// Maps new memory of `device` at reserved addresses that have none, for it and these peers to
    /// use. Enabling peer access does not cover such memory. A failure leaves nothing mapped.
    unsafe fn map(
        &self,
        address: Address,
        bytes: usize,
        device: i32,
        peers: &[i32],
    ) -> DriverResult;
    /// Frees all that one call of `map` made, which no work uses any more. It may wait for the
    /// device.
    unsafe fn unmap(&self, address: Address, bytes: usize) -> DriverResult;
}
