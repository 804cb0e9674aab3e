//! What differs between NVIDIA, AMD and the host. Each of them has the same functions.
//!
//! `builtins`, `entry` and `print` are what GPUs need and the host has of itself.
//!
//! | Function | What it does |
//! |---|---|
//! | `meet(tag)` | Waits for the warp's live lanes, and returns them, or 0 if their tags differ |
//! | `converge(tag)` | Waits for them too, and returns those that are at this very instruction. If their tags differ, it leaves some out |
//! | `offer(word)` | Returns a function that gives any lane's word. The whole warp calls both |
//! | `holds_for_each(len, test)` | Returns whether a test holds for `0..len`, which is not empty. The whole warp calls it |
//! | `sync_tagged`, `fence_tagged` | The barrier and the fence that `barrier` is made of |
//! | `start_copy`, `finish_copies` | As [`copy_now`], but it need only be done after the second call |

#[cfg(target_arch = "amdgpu")]
mod amdgpu;
#[cfg(any(target_arch = "nvptx64", target_arch = "amdgpu"))]
mod builtins;
#[cfg(any(target_arch = "nvptx64", target_arch = "amdgpu"))]
pub(crate) mod entry;
#[cfg(any(target_arch = "nvptx64", target_arch = "amdgpu"))]
mod gpu;
#[cfg(any(unix, windows))]
mod host;
#[cfg(target_arch = "nvptx64")]
pub(crate) mod nvptx;
#[cfg(any(target_arch = "nvptx64", target_arch = "amdgpu"))]
pub(crate) mod print;
#[cfg(target_arch = "amdgpu")]
mod provisional;

/// Only NVIDIA's cards have entry points for compact launches.
#[cfg(not(target_arch = "nvptx64"))]
#[inline(always)]
pub(crate) fn is_compact() -> bool {
    false
}

#[cfg(not(target_arch = "nvptx64"))]
#[inline(always)]
pub(crate) fn low_half(number: usize) -> u32 {
    number as u32
}

#[cfg(any(unix, windows))]
pub use host::*;
#[cfg(target_arch = "amdgpu")]
pub(crate) use {amdgpu::*, gpu::*, provisional::panic_for_missing_threads};
#[cfg(target_arch = "nvptx64")]
pub(crate) use {gpu::*, nvptx::*};

/// Sixteen bytes, which a card moves with one instruction.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub(crate) struct Aligned(pub [u32; 4]);

/// Copies 16 bytes to a block's shared memory if they lie inside their matrix, and else zeros.
///
/// # Safety
///
/// `from` must be valid and aligned if it is inside. `to` must be valid, and on a card aligned. Other
/// threads may write to it meanwhile, but not read it.
#[inline]
pub(crate) unsafe fn copy_now(from: *const Aligned, is_inside: bool, to: *mut Aligned) {
    // SAFETY: the caller's promise. On the CPU a block's threads never run at once, and on a card a
    // volatile store is a relaxed one.
    unsafe {
        let bits = if is_inside { from.cast::<u128>().read() } else { 0 };
        if cfg!(any(unix, windows)) {
            to.cast::<u128>().write_unaligned(bits);
        } else {
            to.cast::<u128>().write_volatile(bits);
        }
    }
}

/// Returns `value`, which is below `limit`. Only NVIDIA's needs more.
#[cfg(not(target_arch = "nvptx64"))]
#[inline]
pub(crate) fn pinned(value: u32, _limit: u32) -> u32 {
    value
}

/// Returns the step of a loop that should unroll only if that is a constant.
#[cfg(not(target_arch = "nvptx64"))]
#[inline]
pub(crate) fn step(step: u32) -> u32 {
    step
}

/// Starts the body of a loop that is not worth unrolling.
#[cfg(not(target_arch = "nvptx64"))]
#[inline]
pub(crate) fn keep_rolled() {}

/// Panics because other threads have not come to a call, perhaps since they have panicked.
#[cfg(not(target_arch = "amdgpu"))]
#[inline]
#[track_caller]
pub(crate) fn panic_for_missing_threads(message: &str) -> ! {
    panic!("{message}")
}
