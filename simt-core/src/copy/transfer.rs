//! Blocking copies between a buffer and ordinary host memory. Each follows the buffer's earlier
//! conflicting uses, and has finished with the host's memory by the time it returns.

use std::sync::Arc;

use simt_types::errors;

use crate::Result;
use crate::device::{Device, capturing};
use crate::driver::{Address, Direction, MemoryKind};
use crate::enqueue::Work;
use crate::memory::{Region, Span};
use crate::order::Access;
use crate::pool::Transfer;

/// A driver that queues small uploads does so up to this size. Such a call returns so soon that it
/// is tracked as a launch is, with the stream locked.
const INLINE_BYTES: usize = 64 << 10;
const UPLOAD: &str = "copy to the device";

#[inline]
pub(super) fn check_lengths(dst_bytes: usize, src_bytes: usize) -> Result<()> {
    if dst_bytes == src_bytes { Ok(()) } else { Err(errors::length_mismatch(src_bytes, dst_bytes)) }
}

impl Region {
    /// Allocates memory that holds a copy of `src`.
    pub fn from_bytes(device: &Arc<Device>, kind: MemoryKind, src: &[u8]) -> Result<Self> {
        let region = Self::uninit(device, kind, src.len())?;
        // SAFETY: the slice is as long as the region.
        let write = || unsafe { region.span().write_from(src.as_ptr(), Access::Initialize) };
        device.with_room(write)?;
        Ok(region)
    }
}

impl Span<'_> {
    /// Copies from the host.
    ///
    /// # Safety
    ///
    /// `src` must be valid to read `bytes` bytes from, outside this span.
    pub unsafe fn upload(self, src: *const u8, bytes: usize) -> Result<()> {
        check_lengths(self.bytes, bytes)?;
        // SAFETY: the caller's range is as long as the span.
        self.device().with_room(|| unsafe { self.write_from(src, Access::Write) })
    }

    /// # Safety
    ///
    /// `src` must be valid to read the span's length from, outside this span.
    #[inline]
    unsafe fn write_from(self, src: *const u8, access: Access) -> Result<()> {
        let (device, Self { address, bytes, .. }) = (self.device(), self);
        capturing::refuse_on_this_thread(device, "copy from a slice")?;
        let is_queued = (1..=INLINE_BYTES).contains(&bytes) && device.quirks().queues_small_uploads;
        if !is_queued || self.is_pinned() || self.allocation.entry.has_escaped() {
            // SAFETY: the caller's promise.
            return unsafe { self.write_blocking(src, access) };
        }
        device.enqueue_across(
            &Work::new(&UPLOAD, None),
            &[self.overwritten(access)],
            move |driver, _| {
                // SAFETY: the driver has read `src` when it returns, and it uses the default stream.
                unsafe { driver.upload(address, src.cast(), bytes) }
            },
        )
    }

    /// # Safety
    ///
    /// As for `write_from`.
    #[inline(never)]
    unsafe fn write_blocking(self, src: *const u8, access: Access) -> Result<()> {
        let (device, Self { address, bytes, .. }) = (self.device(), self);
        device.context.check()?;
        if bytes == 0 {
            return Ok(());
        }
        self.allocation.wait_for_untracked()?;
        if self.is_pinned() {
            let held = self.hold(access);
            held.wait()?;
            // SAFETY: pinned memory is the host's, and `held` keeps all other work off it.
            unsafe { address.as_ptr().cast::<u8>().copy_from_nonoverlapping(src, bytes) };
            self.note_overwritten();
        } else if let Some(pipelines) = device.staging.pipelines_for(&device.context, bytes) {
            let held = self.hold(access);
            held.wait()?;
            let host = Address::from_ptr(src.cast());
            // SAFETY: the caller vouches for `src`, and `held` keeps all other work off the span.
            unsafe {
                pipelines.run(Transfer { direction: Direction::ToDevice, host, address, bytes })
            }?;
            self.note_overwritten();
        } else {
            self.hold(access).enqueue_blocking(&device.streams.default, || {
                device.context.call(&UPLOAD, |driver| {
                    // SAFETY: the driver has read `src` when it returns, and the use is noted after it.
                    unsafe { driver.upload(address, src.cast(), bytes) }
                })?;
                self.note_overwritten();
                Ok(())
            })?;
        }
        // The data may still be on its way, and untracked work would not wait for it.
        self.allocation.wait_for_untracked()
    }

    /// Records that a blocking call has written all of the span. A whole buffer is then no longer
    /// poisoned.
    pub(super) fn note_overwritten(self) {
        if self.is_whole() {
            self.allocation.entry.poison_state.reset();
        }
    }

    /// Copies to the host.
    ///
    /// # Safety
    ///
    /// `dst` must be valid to write `bytes` bytes to, outside this span.
    pub unsafe fn download(self, dst: *mut u8, bytes: usize) -> Result<()> {
        check_lengths(bytes, self.bytes)?;
        // SAFETY: the caller's range is as long as the span.
        self.device().with_room(|| unsafe { self.read_into(dst) })
    }

    /// # Safety
    ///
    /// `dst` must be valid to write the span's length to, outside this span.
    #[inline]
    unsafe fn read_into(self, dst: *mut u8) -> Result<()> {
        let (device, Self { address, bytes, .. }) = (self.device(), self);
        device.wait("copy to a slice", || {
            if bytes == 0 {
                return Ok(());
            }
            self.allocation.wait_for_untracked()?;
            let pipelines = if self.is_pinned() {
                None
            } else {
                device.staging.pipelines_for(&device.context, bytes)
            };
            let mut held = self.hold(Access::Read);
            if self.is_pinned() {
                held.wait()?;
                // SAFETY: pinned memory is the host's, and `held` keeps writers off it.
                unsafe { dst.copy_from_nonoverlapping(address.as_ptr().cast(), bytes) };
            } else if let Some(pipelines) = pipelines {
                held.wait()?;
                let host = Address::from_ptr(dst.cast());
                // SAFETY: the caller vouches for `dst`, and `held` keeps writers off the span.
                unsafe {
                    pipelines.run(Transfer { direction: Direction::ToHost, host, address, bytes })
                }?;
            } else {
                held.run_to_end(&device.streams.default, || {
                    // SAFETY: the call blocks, so the driver cannot write to `dst` afterwards.
                    device.context.call(&"copy to the host", |d| unsafe {
                        d.download(dst.cast(), address, bytes)
                    })
                })?;
            }
            self.allocation.check_unpoisoned()
        })
    }

    /// As [`download`](Self::download), into memory that was just allocated.
    ///
    /// # Safety
    ///
    /// As for `download`.
    pub unsafe fn download_to_fresh(self, dst: *mut u8, bytes: usize) -> Result<()> {
        // Faulting in 4 KiB pages one by one takes several times as long as the copy itself.
        #[cfg(target_os = "linux")]
        {
            const HUGE_PAGE: usize = 2 << 20;
            let skip = dst.align_offset(HUGE_PAGE).min(bytes);
            let len = (bytes - skip) / HUGE_PAGE * HUGE_PAGE;
            if len > 0 {
                // SAFETY: the pages lie within the caller's range, and the advice changes no byte.
                unsafe { libc::madvise(dst.add(skip).cast(), len, libc::MADV_HUGEPAGE) };
            }
        }
        // SAFETY: the caller's promise is the same.
        unsafe { self.download(dst, bytes) }
    }
}
