//! Telling simt of a use that it cannot see.

use std::ffi::c_void;

use simt_core::memory::Use;

use crate::{GpuSlice, GpuSliceMut, Pod};

/// A declared read or write of a buffer, for work that takes a bare pointer: another library's call,
/// or a kernel with a pointer inside a struct. Unlike `as_ptr` on the buffer, it keeps tracking.
///
/// Pass it to [`GpuStream::with_uses`](crate::GpuStream::with_uses) or
/// [`Kernel::launch_with_uses`](crate::Kernel::launch_with_uses). Its pointer is good for the work
/// of those calls only.
///
/// ```
/// # use simt::BufferUse;
/// # use std::ffi::c_void;
/// # let gpu = simt::Gpu::new(simt::PhysicalGpu::any_or_cpu()?)?;
/// # unsafe fn library_scale(_: *mut c_void, _: *const f32, _: *mut f32) -> i32 { 0 }
/// let (stream, x, mut y) = (gpu.stream()?, gpu.zeroed::<f32>(8)?, gpu.zeroed::<f32>(8)?);
/// let (from, to) = (BufferUse::read(&x), BufferUse::write(&mut y));
/// let status = stream.with_uses(&[from, to], || unsafe {
///     library_scale(stream.as_raw(), from.as_ptr().cast(), to.as_ptr().cast())
/// })?;
/// assert_eq!(status, 0);
/// # Ok::<(), simt::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct BufferUse<'a>(Use<'a>);

impl<'a> BufferUse<'a> {
    /// Declares that the work only reads this buffer.
    #[inline]
    pub fn read<T: Pod>(buffer: impl Into<GpuSlice<'a, T>>) -> Self {
        Self(buffer.into().span().read())
    }

    /// Declares that the work may read and write this buffer.
    #[inline]
    pub fn write<T: Pod>(buffer: impl Into<GpuSliceMut<'a, T>>) -> Self {
        Self(buffer.into().span().write())
    }

    /// As [`write`](Self::write), for memory in which no earlier work has left a result, such as a
    /// library's own workspace. A panic that has poisoned the buffer does not reach this work.
    #[inline]
    pub fn workspace<T: Pod>(buffer: impl Into<GpuSliceMut<'a, T>>) -> Self {
        Self(buffer.into().span().write().replacing())
    }

    /// Returns the address of the first element; null if the buffer is empty.
    #[inline]
    pub fn as_ptr(&self) -> *mut c_void {
        self.0.address().as_ptr()
    }

    #[inline]
    pub(crate) fn of(used: Use<'a>) -> Self {
        Self(used)
    }

    #[inline]
    pub(crate) fn core(&self) -> Use<'a> {
        self.0
    }
}
