//! The stacks that fibers run on.

/// A GPU thread may have 512 KiB of local memory; the rest is for printing a panic's backtrace.
/// Only the pages that a kernel touches take memory.
const STACK_BYTES: usize = 640 << 10;

#[cfg(windows)]
pub use corosensei::stack::DefaultStack as FiberStack;

/// The `index`th stack of a block.
#[cfg(windows)]
pub fn new_stack(_index: usize) -> std::io::Result<FiberStack> {
    FiberStack::new(STACK_BYTES)
}

#[cfg(unix)]
pub use unix::{FiberStack, new_stack};

#[cfg(unix)]
mod unix {
    use std::ffi::c_void;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    use std::{io, ptr};

    use corosensei::stack::{Stack, StackPointer};

    /// A whole number of pages of any size in use.
    const GUARD_BYTES: usize = 64 << 10;
    const MAPPED_BYTES: usize = GUARD_BYTES + super::STACK_BYTES;

    /// A guard made by `mprotect` costs two of the 65,530 mappings that Linux allows a process, and
    /// 32 cores with blocks of 1,024 would take them all. Stacks beyond this many go unguarded.
    const MAX_PROTECTED: usize = 16 << 10;
    static PROTECTED: AtomicUsize = AtomicUsize::new(0);

    pub struct FiberStack {
        start: StackPointer,
        /// Unused bytes at the top. Without them the hot frames of a block's fibers would all fall
        /// in the same few cache sets.
        stagger: usize,
        is_protected: bool,
    }

    /// The `index`th stack of a block.
    pub fn new_stack(index: usize) -> io::Result<FiberStack> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        #[cfg(target_os = "linux")]
        let flags = flags | libc::MAP_NORESERVE | libc::MAP_STACK;
        // SAFETY: a new anonymous mapping disturbs nothing.
        let start = unsafe { libc::mmap(ptr::null_mut(), MAPPED_BYTES, access, flags, -1, 0) };
        let address = StackPointer::new(start.expose_provenance())
            .filter(|_| start != libc::MAP_FAILED)
            .ok_or_else(io::Error::last_os_error)?;
        // SAFETY: the mapping was made just now.
        let is_protected = unsafe { guard(start) };
        Ok(FiberStack { start: address, stagger: index * 320 % 4096, is_protected })
    }

    /// Guards the low end of an unused stack, and tells whether that counted towards `PROTECTED`.
    unsafe fn guard(start: *mut c_void) -> bool {
        #[cfg(target_os = "linux")]
        {
            /// From Linux 6.13: a guard that does not split the mapping.
            const MADV_GUARD_INSTALL: i32 = 102;
            // SAFETY: both ranges lie in the caller's mapping, which holds nothing yet.
            unsafe {
                // Neighbouring stacks merge, and huge pages would make all of them resident.
                libc::madvise(start, MAPPED_BYTES, libc::MADV_NOHUGEPAGE);
                if libc::madvise(start, GUARD_BYTES, MADV_GUARD_INSTALL) == 0 {
                    return false;
                }
            }
        }
        let one_more = |count| (count < MAX_PROTECTED).then_some(count + 1);
        let is_allowed = PROTECTED.fetch_update(Relaxed, Relaxed, one_more).is_ok();
        if is_allowed {
            // SAFETY: the range lies in the caller's mapping, which holds nothing yet.
            unsafe { libc::mprotect(start, GUARD_BYTES, libc::PROT_NONE) };
        }
        is_allowed
    }

    // SAFETY: the range is mapped until the drop, and both ends are multiples of 64. The trait also
    // asks for a guard, which a stack lacks if it is beyond `MAX_PROTECTED` or `mprotect` failed.
    // Nothing makes up for that: even a safe launch can overflow such a stack, as it can a GPU's,
    // and the manual names the depth of recursion as the one thing that it leaves unchecked.
    unsafe impl Stack for FiberStack {
        fn base(&self) -> StackPointer {
            self.start.saturating_add(MAPPED_BYTES - self.stagger)
        }

        fn limit(&self) -> StackPointer {
            self.start
        }
    }

    impl Drop for FiberStack {
        fn drop(&mut self) {
            let start = ptr::with_exposed_provenance_mut(self.start.get());
            // SAFETY: this is the mapping that `new_stack` made, and no fiber is on it.
            unsafe { libc::munmap(start, MAPPED_BYTES) };
            PROTECTED.fetch_sub(self.is_protected.into(), Relaxed);
        }
    }
}
