//! Streams, and the copies and fills that go on one without waiting.

use std::ffi::c_void;
use std::sync::Arc;

use simt_core::copy::Rows;
use simt_core::driver::StreamHandle;
use simt_core::enqueue::{Event, Stream};
use simt_core::kernel::Uses;

use crate::variants::variants;
use crate::{
    BufferUse, Completion, Gpu, GpuEvent, GpuSlice, GpuSliceMut, Ownership, Pod, Priority, Result,
};

variants! {
    /// A queue of work that runs in order, beside other streams. Work that shares a buffer is ordered
    /// across streams too, so there is nothing to wait for by hand.
    ///
    /// ```
    /// # use simt::{Gpu, GpuBuffer, GpuStream, PhysicalGpu, PinnedBuffer};
    /// # let gpu = Gpu::new(PhysicalGpu::any_or_cpu()?)?;
    /// # let _scope = gpu.lock()?;
    /// let (first, second) = (GpuStream::new()?, GpuStream::new()?);
    /// let mut data = GpuBuffer::<f32>::zeroed(1024)?;
    /// let mut result = PinnedBuffer::zeroed(1024)?;
    ///
    /// first.fill(&mut data, 1.5)?;
    /// second.copy(&mut result, &data)?; // Follows the fill.
    /// assert_eq!(result.read()?[1023], 1.5); // Waits for the copy.
    /// # Ok::<(), simt::Error>(())
    /// ```
    #[derive(Clone)]
    pub enum GpuStream(Arc<Stream>);
}

/// The shape of a strided copy, in elements. A pitch is the distance from one row to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Copy2d {
    /// The length of a row.
    pub width: usize,
    /// The number of rows.
    pub height: usize,
    /// The destination's pitch.
    pub dst_pitch: usize,
    /// The source's pitch.
    pub src_pitch: usize,
}

impl Gpu {
    /// As [`GpuStream::new`], on this device.
    pub fn stream(&self) -> Result<GpuStream> {
        self.stream_with_priority(Priority::Normal)
    }

    /// As [`GpuStream::with_priority`], on this device.
    pub fn stream_with_priority(&self, priority: Priority) -> Result<GpuStream> {
        Stream::new(self.core(), priority).map(GpuStream::of)
    }

    /// Returns the stream that work goes to when none is named: the driver's null stream.
    pub fn default_stream(&self) -> GpuStream {
        GpuStream::of(Stream::default_of(self.core()))
    }
}

impl GpuStream {
    /// Makes a stream on the current device. It does not wait for the default stream.
    #[doc(alias("cuStreamCreate", "hipStreamCreate"))]
    pub fn new() -> Result<Self> {
        Gpu::current()?.stream()
    }

    /// Makes a stream whose kernels go before or after those of other streams.
    pub fn with_priority(priority: Priority) -> Result<Self> {
        Gpu::current()?.stream_with_priority(priority)
    }

    /// Wraps a `CUstream` or `hipStream_t` that another library made. Null is the default stream.
    ///
    /// # Safety
    ///
    /// It must be a stream of `gpu`, and not a per-thread one. A borrowed one must outlive the result
    /// and its clones, which must not be dropped inside a host callback.
    pub unsafe fn from_raw(gpu: &Gpu, stream: *mut c_void, ownership: Ownership) -> Self {
        // SAFETY: the caller's promise.
        Self::of(unsafe { Stream::from_raw(gpu.core(), StreamHandle::from_ptr(stream), ownership) })
    }

    pub(crate) fn of(stream: Arc<Stream>) -> Self {
        Self::wrap(stream.device().api(), stream)
    }

    /// Returns the device that the stream belongs to.
    pub fn gpu(&self) -> Gpu {
        Gpu::of(Arc::clone(self.core().device()))
    }

    /// Returns the `CUstream` or `hipStream_t`.
    pub fn as_raw(&self) -> *mut c_void {
        self.core().raw().as_ptr()
    }

    /// Waits for the stream's work, spinning. To sleep instead, use `completion()?.wait()`.
    ///
    /// # Errors
    ///
    /// A fault of any kernel on the device. Also, once, the panic of a Rust kernel that its work
    /// depends on.
    #[doc(alias("cuStreamSynchronize", "hipStreamSynchronize"))]
    pub fn sync(&self) -> Result<()> {
        self.core().sync()
    }

    /// Returns whether the stream's work is done.
    #[doc(alias("cuStreamQuery", "hipStreamQuery"))]
    pub fn is_done(&self) -> Result<bool> {
        self.core().is_done()
    }

    /// Returns a future for the stream's work so far.
    pub fn completion(&self) -> Result<Completion> {
        self.core().completion(None)
    }

    /// Runs `callback` on a thread of the driver's after the work so far, and before later work.
    ///
    /// It must not wait for the device, nor for another thread's calls to it: on ROCm 5 those can
    /// wait for the callback. Calls into simt fail there; drops are fine. It is dropped unrun after
    /// a fault. A panic is caught, and is the error of the returned future.
    #[doc(alias("cuLaunchHostFunc", "hipStreamAddCallback"))]
    pub fn callback(&self, callback: impl FnOnce() + Send + 'static) -> Result<Completion> {
        self.core().completion(Some(Box::new(callback)))
    }

    /// Records an event for the stream's work so far.
    #[doc(alias("cuEventRecord", "hipEventRecord"))]
    pub fn record(&self) -> Result<GpuEvent> {
        Event::record(self.core()).map(GpuEvent)
    }

    /// Makes the stream's later work wait for an event of any device of the same vendor.
    #[doc(alias("cuStreamWaitEvent", "hipStreamWaitEvent"))]
    pub fn wait_for(&self, event: &GpuEvent) -> Result<()> {
        self.core().wait_for(&event.0)
    }

    /// Enqueues a copy between any two buffers or views: device, pinned or managed.
    ///
    /// Between two devices, the stream may be either's. Between two vendors, the copy goes through
    /// the host, and this call waits for it.
    ///
    /// # Errors
    ///
    /// If the lengths differ, or the two overlap.
    #[doc(alias("cuMemcpyAsync", "hipMemcpyAsync", "cuMemcpyPeerAsync"))]
    pub fn copy<'a, T: Pod>(
        &self,
        dst: impl Into<GpuSliceMut<'a, T>>,
        src: impl Into<GpuSlice<'a, T>>,
    ) -> Result<()> {
        dst.into().span().copy_from(src.into().span(), Some(self.core()))
    }

    /// Enqueues a copy of a rectangle, from the start of `src` to the start of `dst`. To begin
    /// elsewhere, pass views.
    ///
    /// # Errors
    ///
    /// If a row is longer than a pitch or lies outside its buffer, or the two sides' extents overlap.
    #[doc(alias("cuMemcpy2DAsync", "hipMemcpy2DAsync"))]
    pub fn copy_2d<'a, T: Pod>(
        &self,
        dst: impl Into<GpuSliceMut<'a, T>>,
        src: impl Into<GpuSlice<'a, T>>,
        shape: Copy2d,
    ) -> Result<()> {
        // A size that saturates fits no buffer, and is refused as that.
        let [bytes, dst_pitch, src_pitch] = [shape.width, shape.dst_pitch, shape.src_pitch]
            .map(|len| len.saturating_mul(size_of::<T>()));
        let rows = Rows { count: shape.height, bytes, dst_pitch, src_pitch };
        dst.into().span().copy_rows_from(src.into().span(), rows, self.core())
    }

    /// Enqueues setting every element to `value`.
    #[doc(alias("cuMemsetD32Async", "hipMemsetAsync"))]
    pub fn fill<'a, T: Pod>(&self, dst: impl Into<GpuSliceMut<'a, T>>, value: T) -> Result<()> {
        dst.into().span().fill(bytemuck::bytes_of(&value), Some(self.core()))
    }

    /// Runs `body`. In a capture, the launches that it makes get this label, by which
    /// [`GpuGraph::update`](crate::GpuGraph::update) finds them. A label may be given many times, and
    /// a launch may have several.
    pub fn label<R>(&self, label: &str, body: impl FnOnce() -> R) -> R {
        self.core().label(label, body)
    }

    /// As [`with_uses`](Self::with_uses), for a library that wraps another's call in a safe one. No
    /// other thread's use of the buffers, through an owned view or a graph, can come between.
    /// `enqueue` must not use them through simt itself, since that would wait for ever.
    ///
    /// # Errors
    ///
    /// What `enqueue` returns, or if a buffer is another device's. A capture refuses the call, with
    /// an error in which `action` completes "cannot …".
    pub fn with_uses_held(
        &self,
        uses: &[BufferUse<'_>],
        action: &'static str,
        enqueue: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        let uses: Uses<'_> = uses.iter().map(|used| used.core()).collect();
        self.core().with_uses_held(&uses, action, enqueue)
    }

    /// Lends buffers to another library, without their leaving tracking. `enqueue` runs at once,
    /// with the device current; what it puts on [this stream](Self::as_raw) is ordered as a launch
    /// with these uses would be. See [`BufferUse`] for an example.
    pub fn with_uses<R>(&self, uses: &[BufferUse<'_>], enqueue: impl FnOnce() -> R) -> Result<R> {
        let uses: Uses<'_> = uses.iter().map(|used| used.core()).collect();
        self.core().with_uses(&uses, enqueue)
    }
}
