//! Buffers in the device's own memory.

use std::alloc::Layout;
use std::ffi::c_void;
use std::ops::RangeBounds;

use simt_core::driver::{Address, MemoryKind};
use simt_core::memory::{Region, Span};

use super::methods::{byte_len, read_methods, write_methods};
use crate::variants::variants;
use crate::{Error, Gpu, Ownership, Pod, Result};

variants! {
    /// Elements in a device's memory.
    ///
    /// Its uses happen in program order, on whatever streams and threads they are made. Dropping it
    /// never waits: the memory goes to the device's pool, and its next owner's work queues behind
    /// whatever is pending.
    ///
    /// ```
    /// # use simt::{Gpu, GpuBuffer, PhysicalGpu};
    /// # let gpu = Gpu::new(PhysicalGpu::any_or_cpu()?)?;
    /// # let _scope = gpu.lock()?;
    /// let mut data = GpuBuffer::from_slice(&[1u32, 2, 3, 4])?;
    /// let (mut head, tail) = data.split_at_mut(2)?;
    /// head.copy_from_buffer(&tail)?;
    /// data.slice_mut(3..)?.fill(9)?;
    /// assert_eq!(data.to_vec()?, [3, 4, 3, 9]);
    /// # Ok::<(), simt::Error>(())
    /// ```
    pub enum GpuBuffer<T = u8>(Region);
}

impl Gpu {
    /// As [`GpuBuffer::zeroed`], on this device.
    pub fn zeroed<T: Pod>(&self, len: usize) -> Result<GpuBuffer<T>> {
        Region::zeroed(self.core(), MemoryKind::Device, byte_len::<T>(len)?).map(GpuBuffer::of)
    }

    /// As [`GpuBuffer::uninit`], on this device.
    ///
    /// # Safety
    ///
    /// Each element must be written before it is read.
    #[inline]
    pub unsafe fn uninit<T: Pod>(&self, len: usize) -> Result<GpuBuffer<T>> {
        Region::unwritten(self.core(), byte_len::<T>(len)?).map(GpuBuffer::of)
    }

    /// As [`uninit`](Self::uninit), for what one launch leaves for the next within a library's call. If
    /// a graph writes it, each replay starts it afresh, so that one replay's panic does not poison the
    /// later ones through a buffer that their user cannot mend.
    ///
    /// # Safety
    ///
    /// Each element must be written before it is read. One that is made in a capture may share its
    /// memory with others that were, so it keeps nothing from before a replay, and no work that was
    /// captured before it may use it.
    pub unsafe fn scratch<T: Pod>(&self, len: usize) -> Result<GpuBuffer<T>> {
        Region::scratch(self.core(), byte_len::<T>(len)?).map(GpuBuffer::of)
    }

    /// As [`GpuBuffer::from_slice`], on this device.
    pub fn buffer_from_slice<T: Pod>(&self, src: &[T]) -> Result<GpuBuffer<T>> {
        byte_len::<T>(src.len())?;
        Region::from_bytes(self.core(), MemoryKind::Device, bytemuck::cast_slice(src))
            .map(GpuBuffer::of)
    }
}

impl<T: Pod> GpuBuffer<T> {
    /// Allocates `len` zeroed elements on the current device.
    ///
    /// # Errors
    ///
    /// [`Error::OutOfMemory`], after waiting for dropped buffers and emptying the pool.
    #[doc(alias("cuMemAlloc", "hipMalloc"))]
    pub fn zeroed(len: usize) -> Result<Self> {
        Gpu::current()?.zeroed(len)
    }

    /// Allocates `len` elements on the current device, and leaves them as they are.
    ///
    /// # Safety
    ///
    /// Each element must be written before it is read.
    #[inline]
    pub unsafe fn uninit(len: usize) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Gpu::current()?.uninit(len) }
    }

    /// Copies a slice to a new buffer on the current device.
    pub fn from_slice(src: &[T]) -> Result<Self> {
        Gpu::current()?.buffer_from_slice(src)
    }

    /// Wraps device memory that another library allocated. It is [outside tracking](Self::as_ptr).
    ///
    /// # Safety
    ///
    /// `pointer` must be to `len` initialised elements on `gpu`. Borrowed memory must stay allocated
    /// until the buffer, its views and graphs are dropped and their work has finished. Owned memory
    /// must be one whole allocation of `cuMemAlloc` or `hipMalloc`.
    pub unsafe fn from_raw(
        gpu: &Gpu,
        pointer: *mut T,
        len: usize,
        ownership: Ownership,
    ) -> Result<Self> {
        let (address, bytes) = (Address::from_ptr(pointer.cast()), byte_len::<T>(len)?);
        if !pointer.is_aligned() || (pointer.is_null() && len > 0) {
            let reason = format!("{pointer:p} is null, or not aligned for its elements");
            return Err(Error::invalid_argument("adopt device memory", reason));
        }
        // SAFETY: the caller's promise.
        Ok(Self::of(unsafe { Region::from_raw(gpu.core(), address, bytes, ownership) }))
    }

    #[inline]
    pub(crate) fn of(region: Region) -> Self {
        Self::wrap(region.span().device().api(), region)
    }

    #[inline]
    pub(crate) fn span(&self) -> Span<'_> {
        self.core().span()
    }

    read_methods!('_);
    write_methods!();

    /// Returns a view that owns a share of the memory, and so has no lifetime. A write through
    /// either handle shows in the other, in program order.
    pub fn owned_slice(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        Ok(Self::of(self.slice(range)?.span().to_region()))
    }

    /// Returns the same bytes as elements of another type. To keep this handle too, or to keep it
    /// after an error, cast a [view](Self::as_slice) or an [owned view](Self::owned_slice).
    ///
    /// # Errors
    ///
    /// If the bytes are not a whole number of `U`, or not aligned for it.
    pub fn cast<U: Pod>(self) -> Result<GpuBuffer<U>> {
        self.span().check_holds(Layout::new::<U>())?;
        Ok(GpuBuffer::of(self.into_core()))
    }
}

impl GpuBuffer<u8> {
    /// Allocates zeroed bytes on the current device.
    pub fn new(bytes: usize) -> Result<Self> {
        Self::zeroed(bytes)
    }

    /// As [`upload`](Self::upload), from a slice of any type with the same length in bytes.
    pub fn copy_from_slice<U: Pod>(&mut self, src: &[U]) -> Result<()> {
        // SAFETY: the range is the slice's own.
        unsafe { self.span().upload(src.as_ptr().cast(), size_of_val(src)) }
    }

    /// As [`download`](Self::download), to a slice of any type with the same length in bytes.
    pub fn copy_to_slice<U: Pod>(&self, dst: &mut [U]) -> Result<()> {
        // SAFETY: the range is the slice's own, and any bytes are a `Pod`.
        unsafe { self.span().download(dst.as_mut_ptr().cast(), size_of_val(dst)) }
    }

    /// Copies from host memory to the buffer's first `bytes` bytes.
    ///
    /// # Errors
    ///
    /// If the buffer is shorter than that.
    ///
    /// # Safety
    ///
    /// `src` must be valid to read that many initialised bytes from.
    pub unsafe fn copy_from(&mut self, src: *const c_void, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.prefix(bytes).upload(src.cast(), bytes) }
    }

    /// Copies the buffer's first `bytes` bytes to host memory.
    ///
    /// # Errors
    ///
    /// If the buffer is shorter than that.
    ///
    /// # Safety
    ///
    /// `dst` must be valid to write that many bytes to.
    pub unsafe fn copy_to(&self, dst: *mut c_void, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.prefix(bytes).download(dst.cast(), bytes) }
    }

    /// Returns the first `bytes` bytes. If there are fewer it returns them all, and the copy then
    /// refuses.
    fn prefix(&self, bytes: usize) -> Span<'_> {
        self.slice(..bytes).map_or(self.span(), |prefix| prefix.span())
    }
}
