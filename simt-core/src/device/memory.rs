//! A device's methods for its pools and its staging buffers.

use std::sync::Arc;

use simt_types::errors;

use super::Device;
use crate::driver::{MemoryKind, RED_ZONE_BYTES};
use crate::pool::{PoolEntry, PoolStats, TransferLimits};
use crate::process::REAPER;
use crate::{Error, Result};

/// How much of a device's memory is taken, by every process. The pool's cache counts as taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryInfo {
    /// The bytes that can still be allocated.
    pub free_bytes: usize,
    /// The device's total memory, in bytes.
    pub total_bytes: usize,
}

impl Device {
    /// Takes a pool entry of at least `bytes`, which must be from 1 to `isize::MAX`.
    #[inline]
    pub(crate) fn take_entry(&self, kind: MemoryKind, bytes: usize) -> Result<Arc<PoolEntry>> {
        match self.pools.of(kind).try_take(self.with_red_zone(bytes))? {
            Some(entry) => Ok(entry),
            None => self.take_entry_after_trim(kind, bytes),
        }
    }

    #[inline]
    fn with_red_zone(&self, bytes: usize) -> usize {
        if self.is_checked { (bytes + RED_ZONE_BYTES).min(isize::MAX as usize) } else { bytes }
    }

    #[cold]
    fn take_entry_after_trim(&self, kind: MemoryKind, bytes: usize) -> Result<Arc<PoolEntry>> {
        self.make_room(kind);
        let name = match kind {
            MemoryKind::Device => "device",
            MemoryKind::Pinned => "pinned",
            MemoryKind::Managed => "managed",
        };
        self.pools
            .of(kind)
            .try_take(self.with_red_zone(bytes))?
            .ok_or_else(|| self.out_of_memory(name, bytes))
    }

    /// Returns the error for memory of this kind that could not be had.
    pub(crate) fn out_of_memory(&self, kind: &'static str, requested_bytes: usize) -> Error {
        match self.memory_info() {
            Ok(MemoryInfo { free_bytes, total_bytes }) => {
                let device = self.to_string();
                errors::out_of_memory(device, kind, requested_bytes, free_bytes, total_bytes)
            }
            Err(error) => error,
        }
    }

    /// Returns the device's free and total memory.
    pub fn memory_info(&self) -> Result<MemoryInfo> {
        // SAFETY: `call` makes the device current.
        let info = self.context.call(&"ask for free memory", |d| unsafe { d.memory_info() })?;
        Ok(MemoryInfo { free_bytes: info.0, total_bytes: info.1 })
    }

    /// Returns what the pool of device memory holds.
    pub fn pool_stats(&self) -> PoolStats {
        self.pools.of(MemoryKind::Device).stats()
    }

    /// Sets the most device memory that the pool keeps idle.
    pub fn set_pool_cap(&self, bytes: usize) {
        self.pools.of(MemoryKind::Device).set_cap(bytes);
    }

    /// Gives all idle memory back to the driver, once the work that uses it has finished.
    pub fn trim(&self) -> Result<()> {
        self.wait("trim the pool", || {
            self.release_idle();
            REAPER.flush(self.streams.id());
            self.context.check()
        })
    }

    /// Returns what large copies may use.
    pub fn transfer_limits(&self) -> TransferLimits {
        self.staging.limits()
    }

    /// Sets what large copies may use from now on.
    pub fn set_transfer_limits(&self, limits: TransferLimits) -> Result<()> {
        self.staging.set_limits(limits)
    }
}
