//! The pinned memory that a device's Rust kernels report panics in.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Disposal, WaitScope};
use crate::context::Streams;
use crate::driver::{Address, Driver, DriverResult, MemoryKind};
use crate::panics::{Ledger, with_ledger};
use crate::{Result, process};

/// A driver queues about a thousand launches, and the ledger lags by two thousand at most.
const WORDS_IN_A_PAGE: usize = 4096;
const BYTES: usize = WORDS_IN_A_PAGE * size_of::<u64>();

/// Memory that both the host and a device can use.
enum Page {
    /// CUDA's first pinned allocation takes a millisecond, and registering this a tenth of that.
    #[cfg(target_os = "linux")]
    Registered(Address),
    Allocated(Address),
}

impl Page {
    /// # Safety
    ///
    /// The device with this index must be current.
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    unsafe fn new(driver: &dyn Driver, device: i32) -> DriverResult<Self> {
        #[cfg(target_os = "linux")]
        {
            // After a fork, a write to a private mapping would move it away from what is pinned.
            let flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS;
            let access = libc::PROT_READ | libc::PROT_WRITE;
            // SAFETY: the mapping is new, and either stays until `free` or is never registered.
            unsafe {
                let start = libc::mmap(std::ptr::null_mut(), BYTES, access, flags, -1, 0);
                if start != libc::MAP_FAILED {
                    let address = Address::from_ptr(start);
                    if matches!(driver.register(device, address, BYTES), Ok(true)) {
                        return Ok(Self::Registered(address));
                    }
                    libc::munmap(start, BYTES);
                }
            }
        }
        // SAFETY: the caller's promise.
        unsafe { driver.allocate(MemoryKind::Pinned, BYTES) }.map(Self::Allocated)
    }

    fn address(&self) -> Address {
        match *self {
            #[cfg(target_os = "linux")]
            Self::Registered(address) => address,
            Self::Allocated(address) => address,
        }
    }

    /// # Safety
    ///
    /// Its device must be current, and nothing may use it any more.
    unsafe fn free(self, driver: &dyn Driver) -> DriverResult {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                #[cfg(target_os = "linux")]
                Self::Registered(address) => {
                    driver.unregister(address).map(|()| _ = libc::munmap(address.as_ptr(), BYTES))
                }
                Self::Allocated(address) => driver.free(MemoryKind::Pinned, address),
            }
        }
    }
}

/// The pages that hold a device's status words.
pub(crate) struct Pages {
    streams: Arc<Streams>,
    pages: Mutex<Vec<Page>>,
}

impl Pages {
    pub fn new(streams: &Arc<Streams>) -> Self {
        Self { streams: Arc::clone(streams), pages: Mutex::default() }
    }

    /// Allocates the first page, so that a launch need not.
    pub fn reserve(&self) -> Result<()> {
        let is_empty = self.pages.lock().is_empty();
        if is_empty { self.grow() } else { Ok(()) }
    }

    #[cold]
    fn grow(&self) -> Result<()> {
        let context = &self.streams.context;
        let page = context.call(&"allocate memory for reports of panics", |driver| {
            // SAFETY: `call` makes the device current.
            unsafe { Page::new(driver, context.physical.index()) }
        })?;
        let address = page.address();
        // SAFETY: pinned memory is the host's, and nothing else knows of the page yet.
        unsafe { address.as_ptr().cast::<u8>().write_bytes(0, BYTES) };
        self.pages.lock().push(page);
        with_ledger(|ledger| ledger.words.add_page(self.streams.id(), address, WORDS_IN_A_PAGE));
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
        let pages = std::mem::take(self.pages.get_mut());
        if pages.is_empty() {
            return;
        }
        let closing = Closing(Arc::clone(&self.streams));
        let free = move |driver: &dyn Driver| {
            drop(closing);
            // SAFETY: the device's work has ended, and the ledger has forgotten the pages.
            pages.into_iter().try_for_each(|page| unsafe { page.free(driver) })
        };
        Disposal::new(&self.streams, Vec::new(), WaitScope::AllWork, Box::new(free)).defer(true);
    }
}
