//! How a kernel reports a panic without faulting: through one word of pinned memory for each
//! device, which is read after every wait that a user asks for.

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;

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

/// A device's word, once a kernel has needed it.
#[derive(Default)]
pub(crate) struct Status(OnceLock<(Address, TakeReport)>);

impl Status {
    /// Returns the report that was made since the last call, if any.
    #[inline]
    pub fn check(&self) -> Result<()> {
        let Some(&(address, take)) = self.0.get() else { return Ok(()) };
        // SAFETY: the page is the host's, aligned and zeroed, and lives as long as the device.
        let word = unsafe { AtomicU64::from_ptr(address.as_ptr().cast()) };
        take(word).map_or(Ok(()), |panic| Err(Error::KernelPanic(Box::new(panic))))
    }
}

impl Device {
    /// The address of the device's word. The first caller says how to read it.
    pub fn watch_status(&self, take: TakeReport) -> Result<Address> {
        if let Some(&(address, _)) = self.status.0.get() {
            return Ok(address);
        }
        let page = self.context.call(&"allocate a status word", |driver| {
            // SAFETY: `call` makes the device current.
            unsafe { driver.allocate(MemoryKind::Pinned, PAGE_BYTES) }
        })?;
        // SAFETY: pinned memory is the host's, and nothing else knows of the page yet.
        unsafe { page.as_ptr().cast::<u8>().write_bytes(0, PAGE_BYTES) };
        let (address, _) = *self.status.0.get_or_init(|| (page, take));
        if address != page {
            self.free_status_page(page);
        }
        Ok(address)
    }

    fn free_status_page(&self, page: Address) {
        let mut block = Block::new(page, PAGE_BYTES);
        block.untracked = true;
        self.pools.of(MemoryKind::Pinned).free_later(vec![*block]);
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        if let Some(&(page, _)) = self.status.0.get() {
            self.free_status_page(page);
        }
    }
}
