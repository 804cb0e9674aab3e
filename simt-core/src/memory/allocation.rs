//! An allocation holds a pool entry for one buffer and all its views.

use std::mem::ManuallyDrop;
use std::sync::Arc;

use super::host::HostBorrows;
use crate::Result;
use crate::context::Ownership;
use crate::device::{Device, LoadedImage};
use crate::driver::{Address, EscapedBuffers, MemoryKind};
use crate::pool::PoolEntry;

/// Memory that is in use.
pub(crate) struct Allocation {
    pub(crate) device: Arc<Device>,
    pub(crate) kind: MemoryKind,
    pub(crate) host_borrows: HostBorrows,
    /// The length in bytes, which the entry's capacity may exceed.
    pub(crate) bytes: usize,
    pub(crate) entry: ManuallyDrop<Arc<PoolEntry>>,
    /// Whether each replay of a graph that writes it starts it afresh.
    pub(crate) is_scratch: bool,
    origin: Origin,
}

/// Where the memory came from, and so where it goes.
enum Origin {
    Pool,
    Foreign(Ownership),
    Global { _module: Arc<LoadedImage> },
}

impl Allocation {
    /// Takes memory from the pool. It holds whatever its last owner left.
    #[inline(always)]
    pub(crate) fn new(device: &Arc<Device>, kind: MemoryKind, bytes: usize) -> Result<Self> {
        device.context.check()?;
        if kind == MemoryKind::Managed && !device.properties.managed_memory {
            let reason = "it has none that the host may touch while kernels run";
            return Err(device.unsupported("allocate managed memory", reason));
        }
        let (entry, origin) = match bytes {
            0 => (Arc::default(), Origin::Foreign(Ownership::Borrowed)),
            _ => (device.take_entry(kind, bytes)?, Origin::Pool),
        };
        Ok(Self::with(device, kind, (entry, bytes), origin))
    }

    /// Device memory that another library allocated, and may go on using.
    pub(super) fn foreign(
        device: &Arc<Device>,
        address: Address,
        bytes: usize,
        ownership: Ownership,
    ) -> Self {
        let entry = PoolEntry::foreign(address, bytes);
        let origin = Origin::Foreign(ownership);
        let allocation = Self::with(device, MemoryKind::Device, (entry, bytes), origin);
        if device.is_checked {
            allocation.note_escaped();
        }
        allocation
    }

    /// Makes a global variable, which the module's kernels use without naming it.
    pub(crate) fn global(module: &Arc<LoadedImage>, entry: Arc<PoolEntry>, bytes: usize) -> Self {
        let origin = Origin::Global { _module: Arc::clone(module) };
        Self::with(&module.device, MemoryKind::Device, (entry, bytes), origin)
    }

    #[inline]
    fn with(
        device: &Arc<Device>,
        kind: MemoryKind,
        (entry, bytes): (Arc<PoolEntry>, usize),
        origin: Origin,
    ) -> Self {
        Self {
            device: Arc::clone(device),
            kind,
            host_borrows: HostBorrows::default(),
            bytes,
            entry: ManuallyDrop::new(entry),
            is_scratch: false,
            origin,
        }
    }

    /// Fails if the allocation's contents depend on a panic. The caller has waited for its last
    /// write.
    #[inline]
    pub(crate) fn check_unpoisoned(&self) -> Result<()> {
        // A global is outside tracking for its own module's kernels alone.
        let is_untracked =
            self.entry.has_escaped() && !matches!(self.origin, Origin::Global { .. });
        self.entry.poison_state.check(is_untracked.then(|| self.device.streams.id()))
    }

    /// Waits for the whole device if the record may not know every use.
    #[inline]
    pub(crate) fn wait_for_untracked(&self) -> Result<()> {
        if self.entry.has_escaped() { self.device.streams.sync() } else { Ok(()) }
    }
}

impl Drop for Allocation {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the field is not touched again.
        let entry = unsafe { ManuallyDrop::take(&mut self.entry) };
        let pool = self.device.pools.of(self.kind);
        if self.device.is_checked
            && matches!(self.origin, Origin::Pool | Origin::Foreign(Ownership::Owned))
        {
            EscapedBuffers::free(entry.address.0);
        }
        match self.origin {
            Origin::Pool => {
                entry.poison_state.reset();
                pool.put(entry);
            }
            Origin::Foreign(Ownership::Owned) => pool.free_foreign(entry),
            Origin::Foreign(Ownership::Borrowed) | Origin::Global { .. } => {}
        }
    }
}
