//! The checker's own large tables, whose pages take memory only once they are touched.

use std::alloc::{self, Layout};
use std::ptr;
use std::sync::atomic::AtomicU8;

use super::watch::Cell;

/// # Safety
///
/// Zeros must be a valid value, and it must not be empty.
pub unsafe trait Zeroed {}
// SAFETY: it is an integer.
unsafe impl Zeroed for AtomicU8 {}
// SAFETY: they are integers.
unsafe impl Zeroed for Cell {}

/// Returns `len` zeros, or the message for a host that has no room for them.
pub fn table<T: Zeroed>(len: usize) -> Result<Box<[T]>, String> {
    if len == 0 {
        return Ok(Box::default());
    }
    // SAFETY: the layout is not empty.
    let start = Layout::array::<T>(len).map(|layout| unsafe { alloc::alloc_zeroed(layout) });
    let start = start.ok().filter(|start| !start.is_null()).ok_or_else(|| {
        let mebibytes = len.saturating_mul(size_of::<T>()) >> 20;
        format!("the checker needs {mebibytes} MiB more than the host has; check smaller buffers")
    })?;
    // SAFETY: the global allocator made it with this layout, and zeros are valid.
    Ok(unsafe { Box::from_raw(ptr::slice_from_raw_parts_mut(start.cast(), len)) })
}
