//! Gets a kernel's `printf` out of the process by the time that the kernel has ended, as CUDA does.
//!
//! AMD's runtime prints to C's `stdout` and never flushes it. The text would come after what Rust
//! prints later, and be lost when a fault aborts the process. A flush after each wait would not do,
//! since that abort comes before the wait returns.

use std::ptr;
use std::sync::Once;

/// The hidden arguments through which a kernel prints, as a code object's metadata names them.
const PRINT_BUFFERS: [&str; 2] = ["hidden_hostcall_buffer", "hidden_printf_buffer"];

unsafe extern "C" {
    static mut stdout: *mut libc::FILE;
}

/// Turns off the buffer of C's `stdout` if `image` can print. Other programs keep their buffer.
pub(crate) fn prepare_for(image: &[u8]) {
    static UNBUFFER: Once = Once::new();
    if !UNBUFFER.is_completed() && PRINT_BUFFERS.iter().any(|name| contains(image, name)) {
        UNBUFFER.call_once(|| {
            // SAFETY: glibc, which ROCm needs, locks and flushes a stream that is already in use.
            unsafe { libc::setvbuf(stdout, ptr::null_mut(), libc::_IONBF, 0) };
        });
    }
}

fn contains(image: &[u8], name: &str) -> bool {
    // SAFETY: the call only reads the two slices.
    !unsafe { libc::memmem(image.as_ptr().cast(), image.len(), name.as_ptr().cast(), name.len()) }
        .is_null()
}
