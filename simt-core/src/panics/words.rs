//! The status words that launches report panics in. Each is lent to one entry of the ledger
//! at a time, and holds 0 while it is free, so that a launch need not touch it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use simt_abi::report::{ReadWord, Report};
use simt_types::KernelPanic;

use super::Sites;
use crate::driver::Address;

fn word_at<'a>(address: Address) -> &'a AtomicU64 {
    // SAFETY: a page is the host's, aligned, and freed only once the ledger has forgotten it.
    unsafe { AtomicU64::from_ptr(address.as_ptr().cast()) }
}

/// A launch or a replay that may yet report a panic.
pub(crate) struct Launch {
    pub device: usize,
    pub word: Address,
    /// Whether it may write memory that is outside tracking.
    pub is_untracked: bool,
    /// What reads a Rust kernel's report, and what reads any other's. Both are `None` once it has
    /// been read.
    pub read: Option<ReadWord>,
    pub sites: Option<Arc<Sites>>,
}

impl Launch {
    pub fn is_silent(&self) -> bool {
        word_at(self.word).load(Ordering::Relaxed) == 0
    }

    /// Returns the launch's report, the first time that there is one.
    #[inline]
    pub fn take_report(&mut self) -> Option<KernelPanic> {
        let word = word_at(self.word).load(Ordering::Acquire);
        if word == 0 {
            return None;
        }
        let (read, mut panic) =
            (self.read.take(), self.sites.take().and_then(|sites| sites.read(word)));
        let Some(read) = read.filter(|_| panic.is_none()) else { return panic };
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
pub(crate) struct FreeWords(Vec<(usize, Vec<Address>)>);

impl FreeWords {
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    #[inline]
    fn of(&mut self, device: usize) -> Option<&mut Vec<Address>> {
        self.0.iter_mut().find(|(owner, _)| *owner == device).map(|(_, words)| words)
    }

    /// Words are reused last in, first out, so a graph that is waited for keeps getting the same
    /// one.
    #[inline]
    pub fn take(&mut self, device: usize) -> Option<Address> {
        self.of(device)?.pop()
    }

    #[inline]
    pub fn give_back(&mut self, device: usize, word: Address) {
        if let Some(words) = self.of(device) {
            // A needless store would take the line from the caches that only read it.
            if word_at(word).load(Ordering::Relaxed) != 0 {
                word_at(word).store(0, Ordering::SeqCst);
            }
            words.push(word);
        }
    }

    pub fn add_page(&mut self, device: usize, page: Address, words: usize) {
        if self.of(device).is_none() {
            self.0.push((device, Vec::new()));
        }
        for index in (0..words).rev() {
            self.give_back(device, page.offset(index * size_of::<u64>()));
        }
    }

    pub fn forget(&mut self, device: usize) {
        self.0.retain(|(owner, _)| *owner != device);
    }
}
