//! A piece of the driver's memory, with the state that passes from one owner to the next.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Disposal, WaitScope};
use crate::context::{Record, Streams};
use crate::driver::{Address, MemoryKind};
use crate::panics::PoisonState;

/// One allocation of the driver's, or one global variable. The default has no memory.
#[derive(Default)]
pub(crate) struct PoolEntry {
    pub address: Address,
    pub capacity: usize,
    pub record: Record,
    /// Whether the contents depend on a panic.
    pub poison_state: PoisonState,
    /// Whether a raw pointer to the memory has escaped, so that the record may not know every use.
    escaped: AtomicBool,
}

impl PoolEntry {
    pub fn new(address: Address, capacity: usize) -> Arc<Self> {
        Arc::new(Self { address, capacity, ..Self::default() })
    }

    /// Wraps memory that work may use without declaring it.
    pub fn foreign(address: Address, capacity: usize) -> Arc<Self> {
        let entry = Self::new(address, capacity);
        entry.set_escaped(true);
        entry
    }

    #[inline]
    pub fn has_escaped(&self) -> bool {
        self.escaped.load(Ordering::SeqCst)
    }

    pub fn set_escaped(&self, escaped: bool) {
        self.escaped.store(escaped, Ordering::SeqCst);
    }

    /// Frees an entry that has no owner any more, once nothing uses it.
    pub fn disposal(self: Arc<Self>, kind: MemoryKind, streams: &Arc<Streams>) -> Disposal {
        let wait_scope = if self.has_escaped() { WaitScope::AllWork } else { WaitScope::Nothing };
        let address = self.address;
        // SAFETY: the disposal makes the call once, after the entry's work has ended.
        Disposal::new(
            streams,
            vec![self],
            wait_scope,
            Box::new(move |d| unsafe { d.free(kind, address) }),
        )
    }
}
