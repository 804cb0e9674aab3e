//! The memory that a running kernel needs for itself, which idle buffers must not keep from it.

use std::io;

/// Runs `allocate`, and once more with the pools emptied if that fails.
pub fn with_room<T>(mut allocate: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    allocate().or_else(|_| {
        simt_core::device::release_finished_host_memory();
        allocate()
    })
}
