//! A piece of the driver's memory, with the state that passes from one owner to the next.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::cache::Owners;
use crate::context::Record;
use crate::driver::Address;
use crate::panics::PoisonState;

/// The memory of one buffer, or of one global variable. The default has no memory.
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
    /// Returns the entry for memory that these had before, with all their pending uses. Their poison
    /// ended with their buffers.
    pub(super) fn succeeding(range: Range<usize>, mut owners: Owners) -> Arc<Self> {
        if let [owner] = &owners[..]
            && owner.range() == range
        {
            owner.record.hand_over();
            return owners.swap_remove(0);
        }
        Arc::new(Self {
            address: Address(range.start),
            capacity: range.len(),
            record: Record::succeeding(owners.iter().map(|owner| &owner.record)),
            poison_state: PoisonState::default(),
            escaped: owners.iter().any(|owner| owner.has_escaped()).into(),
        })
    }

    /// Wraps memory that work may use without declaring it.
    pub fn foreign(address: Address, capacity: usize) -> Arc<Self> {
        Arc::new(Self { address, capacity, escaped: true.into(), ..Self::default() })
    }

    pub(super) fn range(&self) -> Range<usize> {
        self.address.0..self.address.0 + self.capacity
    }

    #[inline]
    pub fn has_escaped(&self) -> bool {
        self.escaped.load(Ordering::SeqCst)
    }

    pub fn set_escaped(&self, escaped: bool) {
        self.escaped.store(escaped, Ordering::SeqCst);
    }
}
