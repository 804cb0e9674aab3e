//! What the checker needs of a kernel's library.

use std::ffi::c_void;
use std::sync::Arc;

use libloading::Library;
use simt_abi::Dim3;
use simt_abi::host::{HostBlock, HostEntry};
use simt_compile::host::{ENTER, LOCATE, Layout};

/// A loaded library that was compiled for checking.
#[derive(Debug)]
pub struct CheckedCode {
    pub layout: Layout,
    /// Returns the layout's anchor on this host thread.
    locate: extern "C" fn() -> usize,
    /// Calls an entry with the last three arguments, and gives the hooks their state.
    pub enter:
        unsafe extern "C-unwind" fn(*mut c_void, HostEntry, *const HostBlock, *const u8, Dim3),
}

impl CheckedCode {
    /// Returns `None` if `image`, which `library` was loaded from, is not such a library.
    pub fn of(library: &Library, image: &[u8]) -> Option<Arc<Self>> {
        // SAFETY: only the checker's runtime has symbols of these names, and these are their types.
        let (locate, enter) = unsafe {
            (*library.get(LOCATE.as_bytes()).ok()?, *library.get(ENTER.as_bytes()).ok()?)
        };
        Some(Arc::new(Self { layout: Layout::of_library(image)?, locate, enter }))
    }

    /// Returns the address that the library is loaded at.
    pub fn base(&self) -> usize {
        self.locate as usize - self.layout.locate
    }

    /// Returns where its thread-local variables are on this host thread.
    pub fn storage(&self) -> usize {
        (self.locate)() - self.layout.anchor
    }
}
