//! The methods that every buffer and view has. The type gives a `span()`; a macro adds the rest.

use std::alloc::Layout;
use std::ops::RangeBounds;

use simt_core::memory::Span;

use crate::{Pod, Result};

#[inline]
pub(super) fn byte_len<T>(len: usize) -> Result<usize> {
    simt_core::memory::byte_len(len, Layout::new::<T>())
}

pub(super) fn slice<T>(span: Span<'_>, range: impl RangeBounds<usize>) -> Result<Span<'_>> {
    span.slice((range.start_bound().cloned(), range.end_bound().cloned()), size_of::<T>())
}

pub(super) fn to_vec<T: Pod>(span: Span<'_>) -> Result<Vec<T>> {
    let len = span.bytes() / size_of::<T>();
    let mut vec = span.device().host_vec::<T>(len)?;
    // SAFETY: the vector has room for the span, the download fills it, and any bytes are a `Pod`.
    unsafe {
        span.download_to_fresh(vec.as_mut_ptr().cast(), span.bytes())?;
        vec.set_len(len);
    }
    Ok(vec)
}

/// The methods that only read. Views that they return live for `$view`.
macro_rules! read_methods {
    ($view:lifetime) => {
        /// Returns the number of elements.
        #[inline]
        pub fn len(&self) -> usize {
            self.span().bytes() / size_of::<T>()
        }

        /// Returns whether the buffer has no elements.
        #[inline]
        pub fn is_empty(&self) -> bool {
            self.span().bytes() == 0
        }

        /// Returns the device that the buffer belongs to.
        pub fn gpu(&self) -> $crate::Gpu {
            $crate::Gpu::of(std::sync::Arc::clone(self.span().device()))
        }

        /// Returns a view of all the elements.
        #[inline]
        pub fn as_slice(&self) -> $crate::GpuSlice<$view, T> {
            $crate::GpuSlice::of(self.span())
        }

        /// Returns a view of a range of elements.
        ///
        /// # Errors
        ///
        /// [`OutOfBounds`](crate::Error::OutOfBounds) if the range is not within it.
        pub fn slice(
            &self,
            range: impl std::ops::RangeBounds<usize>,
        ) -> $crate::Result<$crate::GpuSlice<$view, T>> {
            $crate::buffer::methods::slice::<T>(self.span(), range).map($crate::GpuSlice::of)
        }

        /// Waits for earlier writes, and copies the elements to a new vector.
        pub fn to_vec(&self) -> $crate::Result<Vec<T>> {
            $crate::buffer::methods::to_vec(self.span())
        }

        /// Waits for earlier writes, and copies the elements to a slice of the same length.
        #[doc(alias("cuMemcpyDtoH", "hipMemcpyDtoH"))]
        pub fn download(&self, dst: &mut [T]) -> $crate::Result<()> {
            // SAFETY: the range is the slice's own, and any bytes are a `Pod`.
            unsafe { self.span().download(dst.as_mut_ptr().cast(), size_of_val(dst)) }
        }

        /// Returns the buffer's address, for work that simt does not track. It is null if the
        /// buffer is empty.
        ///
        /// This waits for the buffer's pending work, and the memory **leaves tracking** for the rest
        /// of its life: copies and fills that name no stream, and the memory's next owner, wait for the whole
        /// device. That is slower, and still right. A [`BufferUse`](crate::BufferUse) gives the
        /// address at no such cost.
        pub fn as_ptr(&self) -> *const T {
            self.span().escape().as_ptr().cast()
        }
    };
}

/// The methods that write.
macro_rules! write_methods {
    () => {
        /// Returns a view of all the elements, for writing.
        #[inline]
        pub fn as_slice_mut(&mut self) -> $crate::GpuSliceMut<'_, T> {
            $crate::GpuSliceMut::of(self.span())
        }

        /// Waits for the buffer's work, and accepts its contents as they are, even if a Rust
        /// kernel's panic has poisoned them. It returns that panic, and the buffer can be read
        /// again.
        ///
        /// All views count as the one buffer. Buffers that were computed from it stay poisoned.
        pub fn take_panic(&mut self) -> $crate::Result<Option<$crate::KernelPanic>> {
            self.span().take_panic()
        }

        /// As [`slice`](Self::slice), for writing.
        pub fn slice_mut(
            &mut self,
            range: impl std::ops::RangeBounds<usize>,
        ) -> $crate::Result<$crate::GpuSliceMut<'_, T>> {
            $crate::buffer::methods::slice::<T>(self.span(), range).map($crate::GpuSliceMut::of)
        }

        /// Returns views of the elements before `mid`, and of the rest. Both count as the one
        /// buffer when work is ordered, so writes to them on two streams do not overlap in time.
        pub fn split_at_mut(
            &mut self,
            mid: usize,
        ) -> $crate::Result<($crate::GpuSliceMut<'_, T>, $crate::GpuSliceMut<'_, T>)> {
            let (head, tail) = (self.slice(..mid)?.span(), self.slice(mid..)?.span());
            Ok(($crate::GpuSliceMut::of(head), $crate::GpuSliceMut::of(tail)))
        }

        /// Copies from a slice of the same length, which has been read when this returns.
        #[doc(alias("cuMemcpyHtoD", "hipMemcpyHtoD"))]
        pub fn upload(&mut self, src: &[T]) -> $crate::Result<()> {
            // SAFETY: the range is the slice's own.
            unsafe { self.span().upload(src.as_ptr().cast(), size_of_val(src)) }
        }

        /// Sets every element to `value`, on the default stream.
        #[doc(alias("cuMemsetD32", "hipMemset"))]
        pub fn fill(&mut self, value: T) -> $crate::Result<()> {
            self.span().fill(bytemuck::bytes_of(&value), None)
        }

        /// As [`GpuStream::copy`](crate::GpuStream::copy), on the default stream.
        #[doc(alias("cuMemcpyDtoD", "hipMemcpyDtoD"))]
        pub fn copy_from_buffer<'src>(
            &mut self,
            src: impl Into<$crate::GpuSlice<'src, T>>,
        ) -> $crate::Result<()> {
            self.span().copy_from(src.into().span(), None)
        }

        /// As [`as_ptr`](Self::as_ptr), for writing.
        pub fn as_mut_ptr(&mut self) -> *mut T {
            self.as_ptr().cast_mut()
        }
    };
}

pub(super) use {read_methods, write_methods};
