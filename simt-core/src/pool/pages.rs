//! The pinned memory that a device's Rust kernels report panics in.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Disposal, WaitScope};
use crate::context::Streams;
use crate::driver::{Address, Driver, MemoryKind};
use crate::panics::{Ledger, with_ledger};
use crate::{Result, process};

/// A driver queues about a thousand launches, and the ledger lags by two thousand at most.
const WORDS_IN_A_PAGE: usize = 4096;

/// The pages that hold a device's status words.
pub(crate) struct Pages {
    streams: Arc<Streams>,
    addresses: Mutex<Vec<Address>>,
}

impl Pages {
    pub fn new(streams: &Arc<Streams>) -> Self {
        Self { streams: Arc::clone(streams), addresses: Mutex::default() }
    }

    /// Allocates the first page, so that a launch need not.
    pub fn reserve(&self) -> Result<()> {
        let is_empty = self.addresses.lock().is_empty();
        if is_empty { self.grow() } else { Ok(()) }
    }

    #[cold]
    fn grow(&self) -> Result<()> {
        const BYTES: usize = WORDS_IN_A_PAGE * size_of::<u64>();
        let page =
            self.streams.context.call(&"allocate memory for reports of panics", |driver| {
                // SAFETY: `call` makes the device current.
                unsafe { driver.allocate(MemoryKind::Pinned, BYTES) }
            })?;
        // SAFETY: pinned memory is the host's, and nothing else knows of the page yet.
        unsafe { page.as_ptr().cast::<u8>().write_bytes(0, BYTES) };
        self.addresses.lock().push(page);
        with_ledger(|ledger| ledger.words.add_page(self.streams.id(), page, WORDS_IN_A_PAGE));
        Ok(())
    }

    /// Runs `take` under the ledger's lock, and again with one more page if it finds no free word.
    #[inline]
    pub fn take_word(&self, take: impl Fn(&mut Ledger) -> Option<Address>) -> Result<Address> {
        loop {
            match with_ledger(&take) {
                Some(word) => return Ok(word),
                None => self.grow()?,
            }
        }
    }
}

/// Takes a device out of the ledger when it is dropped. Until then the device's context stays open.
struct Closing(Arc<Streams>);

impl Drop for Closing {
    fn drop(&mut self) {
        if process::is_running() {
            with_ledger(|ledger| ledger.close(self.0.id()));
        }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        let pages = std::mem::take(self.addresses.get_mut());
        if pages.is_empty() {
            return;
        }
        let closing = Closing(Arc::clone(&self.streams));
        let free = move |driver: &dyn Driver| {
            drop(closing);
            // SAFETY: the device's work has ended, and the ledger has forgotten the pages.
            pages.into_iter().try_for_each(|page| unsafe { driver.free(MemoryKind::Pinned, page) })
        };
        Disposal::new(&self.streams, Vec::new(), WaitScope::AllWork, Box::new(free)).defer(true);
    }
}
