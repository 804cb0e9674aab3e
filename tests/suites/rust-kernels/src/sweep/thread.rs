//! How the sweep's arguments and results travel, as words of 64 bits.

use core::cell::Cell;

use simt_kernel::prelude::*;

/// One thread's arguments, results and memory.
pub(super) struct Thread<'a> {
    pub arguments: &'a [u64; 4],
    pub results: core::slice::IterMut<'a, u64>,
    pub global: &'a Atomic<u64>,
    pub shared: &'a Cell<u64>,
}

impl Thread<'_> {
    /// The read is volatile, so that the compiler shares no work between two expressions.
    pub fn argument<T: Pod>(&self, index: usize) -> T {
        // SAFETY: it is a reference.
        let word = unsafe { core::ptr::read_volatile(&self.arguments[index]) };
        bytemuck::pod_read_unaligned(&word.to_le_bytes()[..size_of::<T>()])
    }

    pub fn push<T: bytemuck::NoUninit>(&mut self, result: T) {
        let mut word = [0; 8];
        word[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&result));
        if let Some(place) = self.results.next() {
            *place = u64::from_le_bytes(word);
        }
    }

    /// What `update` leaves of `x` in global memory.
    pub fn global<T: AtomicValue>(&self, x: T, update: impl Fn(&Atomic<T>) -> T) -> T {
        // SAFETY: the word is this thread's own, and is large enough.
        updated(unsafe { Atomic::from_ptr(core::ptr::from_ref(self.global) as *mut T) }, x, update)
    }

    /// What `update` leaves of `x` in shared memory.
    pub fn shared<T: AtomicValue>(&self, x: T, update: impl Fn(&Atomic<T>) -> T) -> T {
        // SAFETY: as in `global`.
        updated(unsafe { Atomic::from_ptr(self.shared.as_ptr().cast()) }, x, update)
    }
}

/// It gives a pattern of bits instead unless `update` returns the earlier value.
fn updated<T: AtomicValue>(atomic: &Atomic<T>, x: T, update: impl Fn(&Atomic<T>) -> T) -> T {
    atomic.store(x);
    match bytemuck::bytes_of(&update(atomic)) == bytemuck::bytes_of(&x) {
        true => atomic.load(),
        false => bytemuck::pod_read_unaligned(&[0x77; 8][..size_of::<T>()]),
    }
}
