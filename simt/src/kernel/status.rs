//! How a C++ or host kernel fails its launch, as a Rust kernel does with a panic.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use simt_abi::report::{KERNEL_SHIFT, word_of};
use simt_core::kernel::Uses;

use crate::{Kernel, KernelArgs, KernelParam, LaunchParams, Result, Untyped};

/// The last parameter of a kernel that may fail its launch. Only
/// [`launch_with_status`](Kernel::launch_with_status) can pass one.
///
/// The failure is an [`Error::KernelPanic`](crate::Error::KernelPanic), and like a Rust kernel's it
/// poisons what the launch writes, and leaves the device and other work as they are.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Status(u64);

// SAFETY: it is a `u64`, as `simt::Status` is in C++.
unsafe impl KernelParam for Status {}

impl Status {
    /// The text of a C++ header, for [`Source::header`](crate::Source::header). It declares
    /// `simt::Status`, which has the same `panic(code)`.
    pub const HEADER: &str = include_str!("status.h");

    /// How many of a code's low bits reach the host.
    pub const CODE_BITS: u32 = KERNEL_SHIFT;

    /// Fails the launch from a [host kernel](crate::host_kernel), unless it has failed already. The
    /// thread goes on.
    ///
    /// # Safety
    ///
    /// The launch that was given this must still be running.
    #[cold]
    pub unsafe fn panic(self, code: u64) {
        const LOW: u64 = (1 << KERNEL_SHIFT) - 1;
        // SAFETY: a word is aligned, and lent until its launch has ended.
        let word = unsafe { AtomicU64::from_ptr(word_of(self.0 & LOW)) };
        let report = self.0 & !LOW | code & LOW;
        _ = word.compare_exchange(0, report, Ordering::Release, Ordering::Relaxed);
    }
}

impl Kernel<Untyped> {
    /// As [`launch`](Self::launch), for a kernel that takes a [`Status`] after `args`. If it reports
    /// a code, whatever depends on the launch returns a panic at the caller's line, whose message is
    /// `message(code)`. Nothing waits, and each replay of a graph reports for itself.
    ///
    /// `message` is called under a lock, so it must not call simt.
    ///
    /// # Errors
    ///
    /// Also if the arguments are [packed](KernelArgs::packed), or the launch would be a graph's
    /// 32,769th with a status.
    ///
    /// # Safety
    ///
    /// As for `launch`.
    #[track_caller]
    pub unsafe fn launch_with_status(
        &self,
        params: LaunchParams<'_>,
        args: &KernelArgs<'_>,
        message: impl Fn(u64) -> String + Copy + Send + Sync + 'static,
    ) -> Result<()> {
        let uses: Uses<'_> = args.0.uses(self.core()).collect();
        // SAFETY: the caller's promise.
        unsafe {
            self.core().launch_with_status(&params.shape(), &args.0, &uses, Arc::new(message))
        }
    }
}
