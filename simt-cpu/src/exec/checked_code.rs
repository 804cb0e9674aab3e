//! What the checker needs of a kernel's library.

use std::ffi::c_void;
use std::sync::Arc;

use libloading::Library;
use simt_compile::host::{ATTACH, Layout};

/// A loaded library that was compiled for checking.
#[derive(Debug)]
pub struct CheckedCode {
    pub layout: Layout,
    /// Gives the hooks their state on this host thread, and returns the layout's anchor there.
    pub attach: unsafe extern "C" fn(watch: *mut c_void) -> usize,
}

impl CheckedCode {
    /// Returns `None` if `image`, which `library` was loaded from, is not such a library.
    pub fn of(library: &Library, image: &[u8]) -> Option<Arc<Self>> {
        // SAFETY: only the checker's runtime has a symbol of this name, and this is its type.
        let attach = *unsafe { library.get(ATTACH.as_bytes()) }.ok()?;
        Some(Arc::new(Self { layout: Layout::of_library(image)?, attach }))
    }

    /// Returns the address that the library is loaded at.
    pub fn base(&self) -> usize {
        self.attach as usize - self.layout.attach
    }
}
