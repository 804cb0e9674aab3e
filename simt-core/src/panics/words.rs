//! The words of pinned memory that launches report in. Each is lent to one launch at a time.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use simt_abi::report::{ReadWord, Report};

use super::{Ledger, with_ledger};
use crate::device::{Device, Disposal, Outlast, Streams};
use crate::driver::{Address, Driver, MemoryKind};
use crate::status::KernelPanic;
use crate::{Result, process};

/// A driver queues about a thousand launches, and the ledger lags by two thousand at most.
const WORDS_IN_A_PAGE: usize = 4096;

fn word_at<'a>(address: Address) -> &'a AtomicU64 {
    // SAFETY: a page is the host's, aligned, and freed only once the ledger has forgotten it.
    unsafe { AtomicU64::from_ptr(address.as_ptr().cast()) }
}

/// A launch or a replay that may yet report a panic.
pub(super) struct Launch {
    pub device: usize,
    pub word: Address,
    /// Whether it may write memory that is outside tracking.
    pub is_untracked: bool,
    /// `None` once the report has been read.
    pub read: Option<ReadWord>,
}

impl Launch {
    pub fn is_silent(&self) -> bool {
        word_at(self.word).load(Ordering::Relaxed) == 0
    }

    /// Its report, the first time that there is one.
    #[inline]
    pub fn hear(&mut self) -> Option<KernelPanic> {
        let word = word_at(self.word).load(Ordering::Acquire);
        let (read, mut panic) = (self.read.take_if(|_| word != 0)?, None);
        let mut keep = |Report { kernel, file, line, message }: Report<'_>| {
            let (kernel, file, message) = (kernel.into(), file.into(), message.map(Into::into));
            panic = Some(simt_types::kernel_panic::new(kernel, file, line, message));
        };
        // SAFETY: the launch's kernel stored the word, and `read` was taken for this one use.
        unsafe { read(word, &mut keep) };
        panic
    }
}

/// Each device's words that are not lent.
pub(super) struct FreeWords(Vec<(usize, Vec<Address>)>);

impl FreeWords {
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    #[inline]
    fn of(&mut self, device: usize) -> Option<&mut Vec<Address>> {
        self.0.iter_mut().find(|(owner, _)| *owner == device).map(|(_, words)| words)
    }

    /// The last one back goes first, so a graph that is waited for keeps getting the same.
    #[inline]
    fn take(&mut self, device: usize) -> Option<Address> {
        let word = self.of(device)?.pop()?;
        // A needless store would take the line from the caches that only read it.
        if word_at(word).load(Ordering::Relaxed) != 0 {
            word_at(word).store(0, Ordering::SeqCst);
        }
        Some(word)
    }

    #[inline]
    pub fn give_back(&mut self, device: usize, word: Address) {
        if let Some(words) = self.of(device) {
            words.push(word);
        }
    }

    fn add_page(&mut self, device: usize, page: Address) {
        if self.of(device).is_none() {
            self.0.push((device, Vec::new()));
        }
        for index in (0..WORDS_IN_A_PAGE).rev() {
            self.give_back(device, page.offset(index * size_of::<u64>()));
        }
    }

    pub fn forget(&mut self, device: usize) {
        self.0.retain(|(owner, _)| *owner != device);
    }
}

/// The memory of a device's words.
pub(crate) struct Pages {
    streams: Arc<Streams>,
    addresses: Mutex<Vec<Address>>,
}

impl Pages {
    pub fn new(streams: &Arc<Streams>) -> Self {
        Self { streams: Arc::clone(streams), addresses: Mutex::default() }
    }

    /// Allocates the first page, so that a launch need not.
    pub(super) fn reserve(&self) -> Result<()> {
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
        with_ledger(|ledger| ledger.words.add_page(self.streams.id(), page));
        Ok(())
    }
}

impl Device {
    /// Takes a word that holds 0, and lets `lend` put it in the ledger under the same lock.
    #[inline]
    pub(super) fn take_word(&self, lend: impl Fn(&mut Ledger, Address)) -> Result<Address> {
        loop {
            let taken = with_ledger(|ledger| {
                ledger.words.take(self.streams.id()).inspect(|&word| lend(ledger, word))
            });
            match taken {
                Some(word) => return Ok(word),
                None => self.pages.grow()?,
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
        Disposal::new(&self.streams, Vec::new(), Outlast::AllWork, Box::new(free)).defer(true);
    }
}
