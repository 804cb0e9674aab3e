//! A block's shared memory, and the traps in the part of it that the launch did not ask for.

use std::cell::{Cell, RefCell, UnsafeCell};
use std::mem::MaybeUninit;
use std::ptr;

use super::MAX_SHARED_BYTES;

/// A block's shared memory: the dynamic part first, then each static variable as it is asked for.
#[derive(Default)]
pub struct SharedMemory {
    memory: Cell<*mut u8>,
    used: Cell<usize>,
    /// The key, size and address of each static variable.
    variables: RefCell<Vec<(usize, usize, *mut u8)>>,
    /// The offset from which any access faults, while there is one.
    protected_from: Cell<Option<usize>>,
    /// The offset of the access that ended the protection.
    faulted_at: Cell<Option<usize>>,
}

/// How a kernel went past its dynamic shared memory.
pub enum Overrun {
    /// It changed the byte at this offset, and none after it.
    Write(usize),
    /// It changed nothing there, but used the byte at this offset.
    Read(usize),
}

/// Fills shared memory that a kernel must not touch. Kernels seldom write this byte.
const UNUSED: u8 = 0xA5;

const BYTES: usize = (MAX_SHARED_BYTES as usize).next_multiple_of(64 << 10);

/// It is a whole number of pages of any size in use.
#[repr(C, align(65536))]
struct SharedBytes([u8; BYTES]);

thread_local! {
    /// The ABI promises that a host thread's shared memory never moves.
    static SHARED_BYTES: Box<UnsafeCell<MaybeUninit<SharedBytes>>> = {
        // SAFETY: the contents are a `MaybeUninit`, which needs no initialising. They are zeroed
        // all the same, since a Rust kernel may read an element before it writes one.
        unsafe { Box::new_zeroed().assume_init() }
    };
}

impl SharedMemory {
    /// Lays it out anew for a launch on this host thread, and returns the dynamic part.
    pub fn reset(&self, dynamic_bytes: u32) -> *mut u8 {
        self.used.set(dynamic_bytes as usize);
        self.variables.borrow_mut().clear();
        self.memory.set(SHARED_BYTES.with(|bytes| bytes.get().cast()));
        self.memory.get()
    }

    /// Sets traps on the bytes that the launch did not ask for. Whole pages are protected, which
    /// catches reads too, and the bytes before them are filled with a pattern.
    pub fn set_traps(&self) {
        let first_page = self.used.get().next_multiple_of(page_bytes());
        self.protected_from.set(self.set_access(first_page, false).then_some(first_page));
        self.faulted_at.set(None);
        // SAFETY: the range is this host thread's own, and no kernel is running on it.
        unsafe { &mut *self.marked() }.fill(UNUSED);
    }

    /// Returns whether a fault at `address` is in the protected pages. If so, they are unprotected
    /// and filled with the pattern, so that the kernel can go on. A signal handler may call this.
    #[cfg(target_os = "linux")]
    pub fn absorb_fault(&self, address: usize) -> bool {
        let offset = address.wrapping_sub(self.memory.get().addr());
        let protected = self.protected_from.get().filter(|&from| (from..BYTES).contains(&offset));
        let Some(from) = protected else { return false };
        self.unprotect();
        self.faulted_at.set(Some(offset));
        // SAFETY: the range is this host thread's own, and no kernel has been able to use it.
        unsafe { self.memory.get().add(from).write_bytes(UNUSED, BYTES - from) };
        true
    }

    /// Returns what the traps have caught since they were set.
    pub fn overrun(&self) -> Option<Overrun> {
        // SAFETY: as in `set_traps`.
        let marked = unsafe { &*self.marked() };
        // Comparing slices is fast even in an unoptimised build.
        let is_intact =
            marked.first() == Some(&UNUSED) && marked[1..] == marked[..marked.len() - 1];
        let last = (!is_intact).then(|| marked.iter().rposition(|&byte| byte != UNUSED)).flatten();
        let write = last.map(|last| Overrun::Write(self.used.get() + last));
        write.or(self.faulted_at.get().map(Overrun::Read))
    }

    /// Gives all of the memory back to the host thread.
    pub fn unprotect(&self) {
        if let Some(from) = self.protected_from.take() {
            self.set_access(from, true);
        }
    }

    fn marked(&self) -> *mut [u8] {
        let (start, end) = (self.used.get(), self.protected_from.get().unwrap_or(BYTES));
        ptr::slice_from_raw_parts_mut(self.memory.get().wrapping_add(start), end - start)
    }

    /// Allows or forbids the pages from this offset on, and returns whether it could.
    #[cfg(target_os = "linux")]
    fn set_access(&self, from: usize, is_allowed: bool) -> bool {
        let access = if is_allowed { libc::PROT_READ | libc::PROT_WRITE } else { libc::PROT_NONE };
        // SAFETY: the pages are this host thread's own, and the runner's drop allows them again.
        unsafe { libc::mprotect(self.memory.get().add(from).cast(), BYTES - from, access) == 0 }
    }

    #[cfg(not(target_os = "linux"))]
    fn set_access(&self, _from: usize, _is_allowed: bool) -> bool {
        false
    }

    pub fn variable(&self, key: usize, bytes: usize, align: usize) -> Option<*mut u8> {
        let mut variables = self.variables.borrow_mut();
        let known = variables.iter().find(|&&(other, size, address)| {
            (other, size) == (key, bytes) && address.addr() & (align - 1) == 0
        });
        if let Some(&(.., address)) = known {
            return Some(address);
        }
        let start = self.memory.get().addr();
        let offset = (start + self.used.get()).checked_next_multiple_of(align)? - start;
        self.used.set(offset.checked_add(bytes).filter(|&end| end <= MAX_SHARED_BYTES as usize)?);
        let address = self.memory.get().wrapping_add(offset);
        variables.push((key, bytes, address));
        Some(address)
    }
}

fn page_bytes() -> usize {
    #[cfg(target_os = "linux")]
    // SAFETY: the call has no preconditions.
    return unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    #[cfg(not(target_os = "linux"))]
    4096
}
