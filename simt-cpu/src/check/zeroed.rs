//! The checker's own large tables, whose pages take memory only once they are touched.

use std::alloc::{self, Layout};
use std::io::ErrorKind;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU8, AtomicU64};

use super::watch::Cell;
use crate::room::with_room;

/// From this size a table is mapped with no memory set aside, since a kernel may use little of a buffer.
#[cfg(target_os = "linux")]
const MIN_MAPPED_BYTES: usize = 4 << 20;
/// Up to this size any table may as well take all its memory at once.
const MAX_SMALL_BYTES: usize = 32 << 20;

/// # Safety
///
/// Zeros must be a valid value, and it must not be empty.
pub unsafe trait Zeroed: Send + Sync {}
// SAFETY: it is an integer.
unsafe impl Zeroed for AtomicU8 {}
// SAFETY: it is an integer.
unsafe impl Zeroed for AtomicU64 {}
// SAFETY: they are integers.
unsafe impl Zeroed for Cell {}

#[derive(Debug)]
pub struct Table<T: Zeroed>(NonNull<[T]>);

// SAFETY: it owns its elements, as a box does.
unsafe impl<T: Zeroed> Send for Table<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Zeroed> Sync for Table<T> {}

impl<T: Zeroed> Table<T> {
    /// Returns `len` zeros, or the message for a host that has no room for them.
    pub fn new(len: usize) -> Result<Self, String> {
        Self::with_pages(len, len <= MAX_SMALL_BYTES / size_of::<T>())
    }

    /// As [`new`](Self::new), for a table of which most will be used.
    pub fn dense(len: usize) -> Result<Self, String> {
        Self::with_pages(len, true)
    }

    fn with_pages(len: usize, are_large: bool) -> Result<Self, String> {
        let allocate =
            || Layout::array::<T>(len).ok().and_then(|layout| allocate(layout, are_large));
        let start = with_room(|| Ok(allocate().ok_or(ErrorKind::OutOfMemory)?)).map_err(|_| {
            let mebibytes = len.saturating_mul(size_of::<T>()) >> 20;
            format!("the checker needs {mebibytes} MiB that the host lacks; check smaller buffers")
        })?;
        Ok(Self(NonNull::slice_from_raw_parts(start.cast(), len)))
    }
}

#[cfg_attr(not(target_os = "linux"), expect(unused_variables, reason = "only Linux is told"))]
fn allocate(layout: Layout, has_large_pages: bool) -> Option<NonNull<u8>> {
    match layout.size() {
        0 => Some(layout.dangling_ptr()),
        #[cfg(target_os = "linux")]
        bytes @ MIN_MAPPED_BYTES.. => {
            let access = libc::PROT_READ | libc::PROT_WRITE;
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
            // SAFETY: it asks for new pages, at no given address.
            let start = unsafe { libc::mmap(std::ptr::null_mut(), bytes, access, flags, -1, 0) };
            if has_large_pages && start != libc::MAP_FAILED {
                // SAFETY: it is only advice, on the new pages.
                unsafe { libc::madvise(start, bytes, libc::MADV_HUGEPAGE) };
            }
            NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED)
        }
        // SAFETY: the layout is not empty.
        _ => NonNull::new(unsafe { alloc::alloc_zeroed(layout) }),
    }
}

impl<T: Zeroed> Default for Table<T> {
    fn default() -> Self {
        Self(NonNull::slice_from_raw_parts(NonNull::dangling(), 0))
    }
}

impl<T: Zeroed> Drop for Table<T> {
    fn drop(&mut self) {
        let (start, layout) = (self.0.as_ptr().cast::<u8>(), Layout::for_value::<[T]>(self));
        // SAFETY: `allocate` made it in the same way, from the same layout.
        unsafe {
            match layout.size() {
                0 => {}
                #[cfg(target_os = "linux")]
                bytes @ MIN_MAPPED_BYTES.. => _ = libc::munmap(start.cast(), bytes),
                _ => alloc::dealloc(start, layout),
            }
        }
    }
}

impl<T: Zeroed> Deref for Table<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the table owns them, and zeros are valid.
        unsafe { self.0.as_ref() }
    }
}

impl<T: Zeroed> DerefMut for Table<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`.
        unsafe { self.0.as_mut() }
    }
}
