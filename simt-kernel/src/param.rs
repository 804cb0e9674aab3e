//! Turns the plain values that an entry point receives into what its kernel takes.
//!
//! Each view borrows from a local of the entry point, so that no kernel can keep one.

use core::alloc::Layout;
use core::cell::Cell;

use crate::barrier::Barrier;
use crate::{Atomic, AtomicValue, InMatrix, KernelParam, Out, Out2d, OutChunks, OutRows, OutTiles};
use crate::{OutValue, Owner, Phased, Pod, Scatter, Shared, ThreadBlock, platform};

/// Shared arrays lie at multiples of this, which lets the compiler use its widest loads.
const SHARED_ALIGN: usize = 16;

/// The largest alignment at which all back ends lay parameters out alike.
const MAX_ALIGN: usize = 16;

/// A token that lives as long as one thread, and that the thread's views borrow from.
///
/// # Safety
///
/// Each method needs what the launch has checked: its memory is there, and no other argument
/// overlaps an output.
#[derive(Debug)]
pub struct Views;

#[expect(clippy::missing_safety_doc, reason = "the methods share the contract above")]
impl Views {
    /// For `&[T]`.
    #[inline(always)]
    pub unsafe fn input<T: Pod>(&self, start: *const T, len: usize) -> &[T] {
        // SAFETY: the type's contract.
        unsafe { core::slice::from_raw_parts(start, short_len::<T>(len)) }
    }

    /// For `&[Atomic<T>]`.
    #[inline(always)]
    pub unsafe fn atomics<T: AtomicValue>(&self, start: *mut T, len: usize) -> &[Atomic<T>] {
        // SAFETY: the type's contract.
        unsafe { core::slice::from_raw_parts(start.cast(), short_len::<T>(len)) }
    }

    /// For `Out<T>`.
    #[inline(always)]
    pub unsafe fn out<T: Pod>(&self, start: *mut T, len: usize) -> Out<'_, T> {
        // SAFETY: the type's contract.
        unsafe { Out::from_raw_parts(start, short_len::<T>(len)) }
    }

    /// For `Out2d<T>`.
    #[inline(always)]
    pub unsafe fn out_2d<T: Pod>(&self, start: *mut T, width: usize, rows: usize) -> Out2d<'_, T> {
        // SAFETY: the type's contract.
        unsafe { Out2d::from_raw_parts(start, width, rows) }
    }

    /// For `OutChunks<T>`.
    #[inline(always)]
    pub unsafe fn chunks<T: Pod>(&self, start: *mut T, len: usize, n: usize) -> OutChunks<'_, T> {
        // SAFETY: the type's contract.
        unsafe { OutChunks::from_raw_parts(start, len, n) }
    }

    /// For `InMatrix<T>`.
    #[inline(always)]
    pub unsafe fn matrix<T: Pod>(
        &self,
        start: *const T,
        width: usize,
        rows: usize,
    ) -> InMatrix<'_, T> {
        // SAFETY: the type's contract.
        unsafe { InMatrix::from_parameter(start, width, rows) }
    }

    /// For `OutRows<T, O>`.
    #[inline(always)]
    pub unsafe fn rows<T: Pod, O: Owner>(
        &self,
        start: *mut T,
        len: usize,
        row_len: usize,
        rows: usize,
    ) -> OutRows<'_, T, O> {
        // SAFETY: the type's contract.
        unsafe { OutRows::from_raw_parts(start, len, row_len, rows) }
    }

    /// For `OutTiles<T, O, ROWS, COLUMNS>`.
    #[inline(always)]
    pub unsafe fn tiles<T: Pod, O: Owner, const ROWS: usize, const COLUMNS: usize>(
        &self,
        start: *mut T,
        width: usize,
        rows: usize,
    ) -> OutTiles<'_, T, O, ROWS, COLUMNS> {
        // SAFETY: the type's contract.
        unsafe { OutTiles::from_raw_parts(start, width, rows) }
    }

    /// For `OutValue<T, O>`.
    #[inline(always)]
    pub unsafe fn value<T: Pod, O: Owner>(&self, start: *mut T, len: usize) -> OutValue<'_, T, O> {
        // SAFETY: the type's contract.
        unsafe { OutValue::from_raw_parts(start, len) }
    }

    /// For `Scatter<T>`.
    #[inline(always)]
    pub unsafe fn scatter<T: Pod>(&self, start: *mut T, len: usize) -> Scatter<'_, T> {
        // SAFETY: the type's contract.
        unsafe { Scatter::from_raw_parts(start, len) }
    }

    /// For `ThreadBlock`, of which a kernel has one at most. It comes after every `Phased`.
    #[inline(always)]
    pub unsafe fn block(&self, offset: usize) -> ThreadBlock<'_> {
        // SAFETY: the launch made room here, and the kernel's function has not begun.
        ThreadBlock::new(unsafe { Barrier::start(platform::shared_memory().add(offset).cast()) })
    }

    /// For `Phased<[T; N]>`. Each of a kernel's has another `bit`.
    #[inline(always)]
    pub unsafe fn phased<T: Pod>(&self, offset: usize, bit: u32) -> Phased<'_, T> {
        // SAFETY: as in `shared`.
        unsafe {
            Phased::cleared(platform::shared_memory().add(offset).cast(), shared_bytes::<T>(), bit)
        }
    }

    /// For `Phased<[T]>`.
    #[inline(always)]
    pub unsafe fn phased_slice<T: Pod>(
        &self,
        offset: usize,
        len: u32,
        bit: u32,
    ) -> Phased<'_, [T]> {
        // SAFETY: as in `shared`.
        unsafe {
            let start = platform::shared_memory().add(offset).cast::<T>();
            let contents = core::ptr::slice_from_raw_parts_mut(start, len as usize);
            Phased::cleared(contents, len as usize * size_of::<T>(), bit)
        }
    }

    /// For `Shared<[T; N]>`.
    #[inline(always)]
    pub unsafe fn shared<T: Pod>(&self, offset: usize) -> Shared<'_, T> {
        // SAFETY: the launch made room here, and any bytes are a `T`.
        Shared(unsafe { &*platform::shared_memory().add(offset).cast() })
    }

    /// For `Shared<[T]>`.
    #[inline(always)]
    pub unsafe fn shared_slice<T: Pod>(&self, offset: usize, len: u32) -> Shared<'_, [T]> {
        // SAFETY: as in `shared`.
        Shared(unsafe {
            let start = platform::shared_memory().add(offset).cast::<T>();
            &*(core::ptr::slice_from_raw_parts(start, len as usize) as *const Cell<[T]>)
        })
    }
}

/// Returns the same length of a view, which in a compact launch is then compared in 32 bits.
///
/// # Safety
///
/// The view must be in one of the launch's buffers.
#[inline(always)]
unsafe fn short_len<T>(len: usize) -> usize {
    if size_of::<T>() == 0 || !platform::is_compact() {
        return len;
    }
    let short = platform::low_half(len);
    // SAFETY: a compact launch's buffers have fewer than 2³¹ bytes.
    unsafe { core::hint::assert_unchecked(short.cast_signed() >= 0) };
    short as usize
}

/// Returns a hash of what a kernel's parameters are. An image's own layouts do not tell one view's
/// elements from another's, and `cfg` can make them differ between host and device.
pub const fn signature(mut facts: &[usize]) -> u64 {
    let mut hash = 0_u64;
    while let [fact, rest @ ..] = facts {
        hash = (hash.rotate_left(23) ^ *fact as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        facts = rest;
    }
    hash
}

/// Returns the most threads in a block and the fewest blocks on a multiprocessor, from the numbers in
/// `launch_bounds`. The second is 0 if it is left out.
#[track_caller]
pub const fn launch_bounds(numbers: &[u32]) -> [u32; 2] {
    match *numbers {
        [threads @ 1..=1024] => [threads, 0],
        [threads @ 1..=1024, blocks @ 1..=32] => [threads, blocks],
        _ => panic!("`launch_bounds` takes 1 to 1024 threads, and then perhaps 1 to 32 blocks"),
    }
}

/// Tells NVIDIA's assembler the bounds. `simt-build` moves this line to where PTX wants it.
#[inline(always)]
pub fn hint_bounds<const THREADS: u32, const BLOCKS: u32>() {
    #[cfg(target_arch = "nvptx64")]
    // SAFETY: they are no instructions, and a launch checks its block against the first.
    unsafe {
        use core::arch::asm;
        if BLOCKS == 0 {
            asm!(".maxntid {}", const THREADS, options(nomem, nostack));
        } else {
            asm!(".maxntid {} .minnctapersm {}", const THREADS, const BLOCKS, options(nomem, nostack));
        }
    }
}

/// Returns the room that a shared variable takes.
pub const fn shared_bytes<T>() -> usize {
    size_of::<T>().next_multiple_of(SHARED_ALIGN)
}

/// Compiles only for what shared memory can hold.
#[track_caller]
pub const fn check_shared<T: Pod>() {
    assert!(size_of::<T>() > 0, "shared memory cannot be empty");
    assert!(align_of::<T>() <= SHARED_ALIGN, "shared memory is aligned to 16 bytes at most");
}

/// Compiles only for what can be passed by value.
#[track_caller]
pub const fn check_value<T: KernelParam>() {
    check_layout(Layout::new::<T>());
}

/// Compiles only for what a safe launch can pass by value.
#[track_caller]
pub const fn check_safe_value<T: SafeParam>() {
    check_layout(Layout::new::<T>());
}

#[track_caller]
const fn check_layout(layout: Layout) {
    assert!(layout.size() > 0, "a kernel's parameter cannot be empty");
    assert!(layout.align() <= MAX_ALIGN, "a kernel's parameter is aligned to 16 bytes at most");
}

/// A value that a safe launch may pass.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed to this kernel",
    note = "kernels take integers, floats, `bool`, arrays of these, and `#[repr(C)]` structs with \
            `#[derive(KernelParam)]`",
    note = "a value that holds a raw pointer needs a kernel that is an `unsafe fn`"
)]
pub trait SafeParam {}

#[diagnostic::do_not_recommend]
impl<T: KernelParam + Send> SafeParam for T {}
