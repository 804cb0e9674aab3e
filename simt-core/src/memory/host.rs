//! Lending pinned and managed memory to the host.
//!
//! The borrow checker keeps ordinary work away from memory that the host is looking at. A graph
//! holds its buffers itself, so its replay has to look at the counts that are kept here.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::Span;
use crate::Result;
use crate::order::Access;

/// The host's borrows of one allocation.
#[derive(Default)]
pub(crate) struct HostBorrows {
    readers: AtomicUsize,
    writers: AtomicUsize,
}

impl HostBorrows {
    /// Returns whether work with this access would race with the host.
    pub fn conflict_with(&self, access: Access) -> bool {
        self.writers.load(Ordering::SeqCst) > 0
            || (access != Access::Read && self.readers.load(Ordering::SeqCst) > 0)
    }
}

/// While this lives, no graph replays that would race with the host's access.
#[derive(Debug)]
pub struct HostBorrow<'a> {
    count: &'a AtomicUsize,
}

impl Drop for HostBorrow<'_> {
    fn drop(&mut self) {
        self.count.fetch_sub(1, Ordering::SeqCst);
    }
}

impl<'a> Span<'a> {
    /// Waits for pending writes, so that the host may read.
    pub fn lend_to_read(self) -> Result<HostBorrow<'a>> {
        self.lend(&self.allocation.host_borrows.readers, Access::Read)
    }

    /// Waits for all pending uses, so that the host may write. The caller has the buffer to itself,
    /// so any borrow that is still counted was forgotten, and ends here.
    pub fn lend_to_write(self) -> Result<HostBorrow<'a>> {
        let borrows = &self.allocation.host_borrows;
        borrows.readers.store(0, Ordering::SeqCst);
        borrows.writers.store(0, Ordering::SeqCst);
        self.lend(&borrows.writers, Access::Write)
    }

    fn lend(self, count: &'a AtomicUsize, access: Access) -> Result<HostBorrow<'a>> {
        // Counting comes first: a replay either sees the count, or is among the uses waited for.
        count.fetch_add(1, Ordering::SeqCst);
        let borrow = HostBorrow { count };
        self.device().wait("touch a buffer from the host", || {
            self.allocation.wait_for_untracked()?;
            self.hold(access).release_and_wait()?;
            self.allocation.check_unpoisoned()
        })?;
        Ok(borrow)
    }
}
