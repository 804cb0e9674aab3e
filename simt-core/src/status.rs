//! How a kernel reports a panic without faulting: through one word of pinned memory for each
//! device, which is read after every wait that a user asks for. Other libraries report work that
//! they gave up on in the same place.

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;

use crate::device::Device;
use crate::driver::{Address, MemoryKind};
use crate::memory::Block;
use crate::{Error, Result};

/// Reads a report from the word, and clears it.
pub type TakeReport = fn(&AtomicU64) -> Option<KernelPanic>;

const PAGE_BYTES: usize = 4096;

/// A panic in a Rust kernel. Its thread ended there, and the others ran on.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelPanic {
    /// The kernel.
    pub kernel: String,
    /// The source file.
    pub file: String,
    /// The line in it.
    pub line: u32,
    /// The panic's message, which only the CPU back end keeps.
    pub message: Option<String>,
}

impl KernelPanic {
    #[doc(hidden)]
    pub fn new(kernel: String, file: String, line: u32, message: Option<String>) -> Self {
        Self { kernel, file, line, message }
    }
}

impl fmt::Display for KernelPanic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "kernel `{}` panicked at {}:{}", self.kernel, self.file, self.line)?;
        match &self.message {
            Some(message) => write!(f, ": {message}"),
            None => f.write_str("; run it with SIMT_DEVICE=cpu to see the message"),
        }
    }
}

/// What a device's finished work has to say.
#[derive(Default)]
pub(crate) struct Status {
    /// The word, once a kernel has needed it.
    word: OnceLock<(Address, TakeReport)>,
    failure: Mutex<Option<Error>>,
    /// Whether `failure` is set, so that a wait takes no lock.
    has_failure: AtomicBool,
}

impl Status {
    /// Returns a library's failure, or else the panic that was reported since the last call.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.has_failure.load(Ordering::SeqCst) {
            self.failure.lock().clone().map_or(Ok(()), Err)?;
        }
        let Some(&(address, take)) = self.word.get() else { return Ok(()) };
        // SAFETY: the page is the host's, aligned and zeroed, and lives as long as the device.
        let word = unsafe { AtomicU64::from_ptr(address.as_ptr().cast()) };
        take(word).map_or(Ok(()), |panic| Err(Error::KernelPanic(Box::new(panic))))
    }
}

impl Device {
    /// The address of the device's word. The first caller says how to read it.
    pub fn watch_status(&self, take: TakeReport) -> Result<Address> {
        if let Some(&(address, _)) = self.status.word.get() {
            return Ok(address);
        }
        let page = self.context.call(&"allocate a status word", |driver| {
            // SAFETY: `call` makes the device current.
            unsafe { driver.allocate(MemoryKind::Pinned, PAGE_BYTES) }
        })?;
        // SAFETY: pinned memory is the host's, and nothing else knows of the page yet.
        unsafe { page.as_ptr().cast::<u8>().write_bytes(0, PAGE_BYTES) };
        let (address, _) = *self.status.word.get_or_init(|| (page, take));
        if address != page {
            self.free_status_page(page);
        }
        Ok(address)
    }

    /// Makes every wait return `error`, unless an earlier one has not been taken yet.
    pub fn report_failure(&self, error: Error) {
        let mut failure = self.status.failure.lock();
        failure.get_or_insert(error);
        self.status.has_failure.store(true, Ordering::SeqCst);
    }

    /// Waits for the device, and removes the reported failure.
    pub fn take_failure(&self) -> Result<Option<Error>> {
        self.context.check()?;
        crate::work::capture::refuse_on_this_thread(self, "wait for the device")?;
        self.streams.sync()?;
        let mut failure = self.status.failure.lock();
        self.status.has_failure.store(false, Ordering::SeqCst);
        Ok(failure.take())
    }

    /// For the device's drop.
    pub(crate) fn free_status(&mut self) {
        if let Some((page, _)) = self.status.word.take() {
            self.free_status_page(page);
        }
    }

    fn free_status_page(&self, page: Address) {
        self.pools.of(MemoryKind::Pinned).free_later(vec![Block::foreign(page, PAGE_BYTES)]);
    }
}
