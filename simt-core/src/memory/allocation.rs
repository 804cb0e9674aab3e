//! One owner's life with a block of memory, shared by a buffer and all its views.

use std::mem::ManuallyDrop;
use std::sync::Arc;

use super::host::HostBorrows;
use crate::Result;
use crate::context::Ownership;
use crate::device::{Device, LoadedImage};
use crate::driver::{Address, MemoryKind};
use crate::pool::Block;

/// Memory that is in use.
pub(crate) struct Allocation {
    pub(crate) device: Arc<Device>,
    pub(crate) kind: MemoryKind,
    pub(crate) host_borrows: HostBorrows,
    /// Its length, which the block's capacity may exceed.
    pub(crate) bytes: usize,
    pub(crate) block: ManuallyDrop<Arc<Block>>,
    origin: Origin,
}

/// Where the memory came from, and so where it goes.
enum Origin {
    Pool,
    Foreign(Ownership),
    Global { _module: Arc<LoadedImage> },
}

impl Allocation {
    /// Memory from the pool, holding whatever its last owner left.
    #[inline]
    pub(super) fn new(device: &Arc<Device>, kind: MemoryKind, bytes: usize) -> Result<Self> {
        device.context.check()?;
        if kind == MemoryKind::Managed && !device.properties.managed_memory {
            let reason = "it has none that the host may touch while kernels run";
            return Err(device.unsupported("allocate managed memory", reason));
        }
        let (block, origin) = match bytes {
            0 => (Arc::default(), Origin::Foreign(Ownership::Borrowed)),
            _ => (device.take_block(kind, bytes)?, Origin::Pool),
        };
        Ok(Self::with(device, kind, (block, bytes), origin))
    }

    /// Device memory that another library allocated, and may go on using.
    pub(super) fn foreign(
        device: &Arc<Device>,
        address: Address,
        bytes: usize,
        ownership: Ownership,
    ) -> Self {
        let block = Block::foreign(address, bytes);
        Self::with(device, MemoryKind::Device, (block, bytes), Origin::Foreign(ownership))
    }

    /// A global variable, which the module's kernels use without naming it.
    pub(crate) fn global(module: &Arc<LoadedImage>, block: Arc<Block>, bytes: usize) -> Self {
        let origin = Origin::Global { _module: Arc::clone(module) };
        Self::with(&module.device, MemoryKind::Device, (block, bytes), origin)
    }

    #[inline]
    fn with(
        device: &Arc<Device>,
        kind: MemoryKind,
        (block, bytes): (Arc<Block>, usize),
        origin: Origin,
    ) -> Self {
        Self {
            device: Arc::clone(device),
            kind,
            host_borrows: HostBorrows::default(),
            bytes,
            block: ManuallyDrop::new(block),
            origin,
        }
    }

    /// Fails if its contents depend on a panic. The caller has waited for its last write.
    #[inline]
    pub(crate) fn check_unspoiled(&self) -> Result<()> {
        // A global is outside tracking for its own module's kernels alone.
        let is_untracked =
            self.block.has_escaped() && !matches!(self.origin, Origin::Global { .. });
        self.block.subject.check(is_untracked.then(|| self.device.streams.id()))
    }

    /// Waits for the whole device if the record may not know every use.
    #[inline]
    pub(crate) fn wait_for_untracked(&self) -> Result<()> {
        if self.block.has_escaped() { self.device.streams.sync() } else { Ok(()) }
    }
}

impl Drop for Allocation {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the field is not touched again.
        let block = unsafe { ManuallyDrop::take(&mut self.block) };
        let pool = self.device.pools.of(self.kind);
        match self.origin {
            Origin::Pool => {
                block.subject.reset();
                pool.put(block);
            }
            Origin::Foreign(Ownership::Owned) => pool.free_later(vec![block]),
            Origin::Foreign(Ownership::Borrowed) | Origin::Global { .. } => {}
        }
    }
}
