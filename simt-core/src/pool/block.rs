//! A piece of the driver's memory, with all that must outlast any one owner of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Disposal, Outlast};
use crate::context::{Record, Streams};
use crate::driver::{Address, MemoryKind};
use crate::panics::Subject;

/// One allocation of the driver's, or one global variable. The default has no memory.
#[derive(Default)]
pub(crate) struct Block {
    pub address: Address,
    pub capacity: usize,
    pub record: Record,
    /// Whether its contents depend on a panic.
    pub subject: Subject,
    /// Whether a raw pointer to it is abroad, so that the record may not know every use.
    escaped: AtomicBool,
}

impl Block {
    pub fn new(address: Address, capacity: usize) -> Arc<Self> {
        Arc::new(Self { address, capacity, ..Self::default() })
    }

    /// Memory that work may use without naming it.
    pub fn foreign(address: Address, capacity: usize) -> Arc<Self> {
        let block = Self::new(address, capacity);
        block.set_escaped(true);
        block
    }

    #[inline]
    pub fn has_escaped(&self) -> bool {
        self.escaped.load(Ordering::SeqCst)
    }

    pub fn set_escaped(&self, escaped: bool) {
        self.escaped.store(escaped, Ordering::SeqCst);
    }

    /// Frees a block that has no owner any more, once nothing uses it.
    pub fn disposal(self: Arc<Self>, kind: MemoryKind, streams: &Arc<Streams>) -> Disposal {
        let outlast = if self.has_escaped() { Outlast::AllWork } else { Outlast::Nothing };
        let address = self.address;
        // SAFETY: the disposal makes the call once, after the block's work has ended.
        Disposal::new(
            streams,
            vec![self],
            outlast,
            Box::new(move |d| unsafe { d.free(kind, address) }),
        )
    }
}
