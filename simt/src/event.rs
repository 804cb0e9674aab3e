//! Events, which mark points in a stream to wait for and to time.

use std::ffi::c_void;
use std::sync::Arc;
use std::time::Duration;

use simt_core::driver::EventHandle;
use simt_core::enqueue::Event;

use crate::{Completion, Gpu, Ownership, Result};

/// A point in a stream: the work that it had when [`GpuStream::record`](crate::GpuStream::record)
/// was called. An event is recorded once, so it always stands for the same work.
///
/// ```
/// # let gpu = simt::Gpu::new(simt::PhysicalGpu::any_or_cpu()?)?;
/// let (stream, mut data) = (gpu.stream()?, gpu.zeroed::<u32>(1 << 20)?);
/// let start = stream.record()?;
/// stream.fill(&mut data, 7)?;
/// let end = stream.record()?;
/// println!("the fill took {:?}", end.elapsed_since(&start)?);
/// assert!(end.is_done()?);
/// # Ok::<(), simt::Error>(())
/// ```
#[derive(Debug)]
pub struct GpuEvent(pub(crate) Event);

impl GpuEvent {
    /// Wraps a `CUevent` or `hipEvent_t` that another library made.
    ///
    /// # Safety
    ///
    /// It must be an event of `gpu`. A borrowed one must outlive the result, and on HIP so must the
    /// stream that it is recorded on.
    pub unsafe fn from_raw(gpu: &Gpu, event: *mut c_void, ownership: Ownership) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { Event::from_raw(gpu.core(), EventHandle::from_ptr(event), ownership) })
    }

    /// Returns the device that the event belongs to.
    pub fn gpu(&self) -> Gpu {
        Gpu::of(Arc::clone(self.0.device()))
    }

    /// Returns the `CUevent` or `hipEvent_t`. If it was recorded on a borrowed stream, HIP can be
    /// asked about it only while that stream is alive.
    pub fn as_raw(&self) -> *mut c_void {
        self.0.raw().as_ptr()
    }

    /// Waits for the event, spinning. To sleep instead, use `completion()?.wait()`.
    #[doc(alias("cuEventSynchronize", "hipEventSynchronize"))]
    pub fn sync(&self) -> Result<()> {
        self.0.sync()
    }

    /// Returns whether the event has completed.
    #[doc(alias("cuEventQuery", "hipEventQuery"))]
    pub fn is_done(&self) -> Result<bool> {
        self.0.is_done()
    }

    /// Returns a future that completes with the event.
    pub fn completion(&self) -> Result<Completion> {
        self.0.completion()
    }

    /// Waits for both events, and returns the device's time from `start` to this one.
    ///
    /// # Errors
    ///
    /// If `start` is another device's, or came later.
    #[doc(alias("cuEventElapsedTime", "hipEventElapsedTime"))]
    pub fn elapsed_since(&self, start: &Self) -> Result<Duration> {
        self.0.elapsed_since(&start.0)
    }
}
