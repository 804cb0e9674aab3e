//! The stacks that fibers run on. Rust and C++ kernels both probe each page of a large frame, so
//! an overflow cannot jump the guard at a stack's end, and stops the process.

/// A GPU thread may have 512 KiB of local memory; the rest is for printing a panic's backtrace.
/// Only the pages that a kernel touches take memory.
pub const STACK_BYTES: usize = 640 << 10;

/// Prints what is wrong, and what to do.
#[cfg(unix)]
pub struct Overflow;

#[cfg(unix)]
impl std::fmt::Display for Overflow {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "a thread has overflowed its stack of {} KiB; move large local arrays to a buffer, or \
             make its recursion shallower",
            STACK_BYTES >> 10
        )
    }
}

#[cfg(windows)]
pub use corosensei::stack::DefaultStack as FiberStack;

/// Returns the `index`th stack of a block.
#[cfg(windows)]
pub fn new_stack(_index: usize) -> std::io::Result<FiberStack> {
    FiberStack::new(STACK_BYTES)
}

/// Every stack has a guard on Windows.
#[cfg(windows)]
pub fn check_unguarded(_stacks: &[FiberStack], _kernel: &str) {}

#[cfg(target_os = "linux")]
pub use unix::is_guard;
#[cfg(unix)]
pub use unix::{FiberStack, check_unguarded, new_stack};

#[cfg(unix)]
mod unix {
    use std::ffi::c_void;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    use std::{io, ptr};

    use corosensei::stack::{Stack, StackPointer};

    /// A whole number of pages of any size in use.
    const GUARD_BYTES: usize = 64 << 10;
    /// An odd number of small pages. The tops of neighbouring stacks would otherwise fall in a few
    /// sets of the processor's cache of pages, and each switch would miss it.
    const MAPPED_BYTES: usize = GUARD_BYTES + super::STACK_BYTES + 4096;

    /// A guard made by `mprotect` costs two of the 65,530 mappings that Linux allows a process, and
    /// 32 cores with blocks of 1,024 would take them all. Stacks beyond this many are only
    /// checked after each launch.
    const MAX_PROTECTED: usize = 16 << 10;
    static PROTECTED: AtomicUsize = AtomicUsize::new(0);

    pub struct FiberStack {
        start: StackPointer,
        /// Unused bytes at the top. Without them the hot frames of a block's fibers would all fall
        /// in the same few cache sets.
        stagger: usize,
        guard: Guard,
    }

    /// How an overflow into the low end of a stack is detected.
    #[derive(Clone, Copy, PartialEq)]
    enum Guard {
        /// Linux faults on the guard, which costs no mapping.
        #[cfg(target_os = "linux")]
        Installed,
        /// Linux faults on the guard, which counts towards `PROTECTED`.
        Protected,
        /// Its pages take no memory until they are touched, which shows afterwards.
        Untouched,
    }

    /// Returns the `index`th stack of a block.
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
        let guard = unsafe { guard(start) };
        guard
            .map(|guard| FiberStack { start: address, stagger: index * 320 % 4096, guard })
            .inspect_err(|_| {
                // SAFETY: nothing else knows of the mapping.
                unsafe { libc::munmap(start, MAPPED_BYTES) };
            })
    }

    /// Stops the process if `kernel` has overflowed a stack that nothing protects, since it may
    /// then have written anywhere.
    pub fn check_unguarded(stacks: &[FiberStack], kernel: &str) {
        if stacks.iter().any(FiberStack::has_overflowed) {
            eprintln!("simt: kernel `{kernel}` failed: {}", super::Overflow);
            std::process::abort();
        }
    }

    /// Returns whether `address` is in the guard of the stack that has its first frame at `top`.
    #[cfg(target_os = "linux")]
    pub fn is_guard(top: usize, address: usize) -> bool {
        // The stagger and the fiber's own record lie above `top`, and take under two pages.
        (super::STACK_BYTES - 8192..MAPPED_BYTES).contains(&top.wrapping_sub(address))
    }

    /// Returns whether any page of the guard at `start` takes memory.
    fn is_touched(start: *mut c_void) -> bool {
        let mut pages = [0_u8; GUARD_BYTES / 4096];
        // SAFETY: it writes a byte for each page of the range, and no page is smaller than 4 KiB.
        unsafe { libc::mincore(start, GUARD_BYTES, pages.as_mut_ptr().cast()) };
        pages.iter().any(|page| page & 1 == 1)
    }

    /// Guards the low end of an unused stack.
    unsafe fn guard(start: *mut c_void) -> io::Result<Guard> {
        #[cfg(target_os = "linux")]
        {
            /// From Linux 6.13: a guard that does not split the mapping.
            const MADV_GUARD_INSTALL: i32 = 102;
            // SAFETY: both ranges lie in the caller's mapping, which holds nothing yet.
            unsafe {
                // Neighbouring stacks merge, and huge pages would make all of them resident.
                libc::madvise(start, MAPPED_BYTES, libc::MADV_NOHUGEPAGE);
                if libc::madvise(start, GUARD_BYTES, MADV_GUARD_INSTALL) == 0 {
                    return Ok(Guard::Installed);
                }
            }
        }
        // Under `mlockall` every page takes memory from the start.
        if PROTECTED.load(Relaxed) >= MAX_PROTECTED && !is_touched(start) {
            return Ok(Guard::Untouched);
        }
        // SAFETY: the range lies in the caller's mapping, which holds nothing yet.
        if unsafe { libc::mprotect(start, GUARD_BYTES, libc::PROT_NONE) } != 0 {
            return Err(io::Error::last_os_error());
        }
        PROTECTED.fetch_add(1, Relaxed);
        Ok(Guard::Protected)
    }

    impl FiberStack {
        fn as_ptr(&self) -> *mut c_void {
            ptr::with_exposed_provenance_mut(self.start.get())
        }

        fn has_overflowed(&self) -> bool {
            self.guard == Guard::Untouched && is_touched(self.as_ptr())
        }
    }

    // SAFETY: the range is mapped until the drop, and both ends are multiples of 64. The trait also
    // asks for a guard. One that is only `Untouched` stops the process late, but before the launch
    // ends; the manual names the depth of recursion as the one thing that a safe launch leaves open.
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
            // SAFETY: this is the mapping that `new_stack` made, and no fiber is on it.
            unsafe { libc::munmap(self.as_ptr(), MAPPED_BYTES) };
            PROTECTED.fetch_sub((self.guard == Guard::Protected).into(), Relaxed);
        }
    }

    #[test]
    fn an_overflow_shows_on_a_stack_that_nothing_protects() {
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a new anonymous mapping disturbs nothing, and the write lies within it.
        unsafe {
            let bytes =
                libc::mmap(ptr::null_mut(), MAPPED_BYTES, access, flags, -1, 0).cast::<u8>();
            let start = StackPointer::new(bytes.expose_provenance()).unwrap();
            let stack = FiberStack { start, stagger: 0, guard: Guard::Untouched };
            assert!(!stack.has_overflowed());
            // A probe may leave the value as it was.
            bytes.add(GUARD_BYTES - 1).write_volatile(0);
            assert!(stack.has_overflowed());
        }
    }
}
