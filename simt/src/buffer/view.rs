//! Borrowed ranges of any kind of buffer, which is what copies and launches take.

use std::alloc::Layout;
use std::fmt;
use std::marker::PhantomData;

use simt_core::memory::Span;

use super::methods::{read_methods, write_methods};
use crate::{GpuBuffer, ManagedBuffer, PinnedBuffer, Pod, Result};

/// A range of a buffer, for reading. A `&` of any buffer or view converts into one.
///
/// It is to a buffer what `&[T]` is to a `Vec<T>`, and copies nothing. Work on a view is ordered as
/// work on its whole buffer is.
///
/// ```
/// # let gpu = simt::Gpu::new(simt::PhysicalGpu::get(simt::ComputeApi::Cpu, 0)?)?;
/// let buffer = gpu.buffer_from_slice(&[1u32, 2, 3, 4])?;
/// assert_eq!(buffer.slice(1..3)?.to_vec()?, [2, 3]);
/// # Ok::<(), simt::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct GpuSlice<'a, T> {
    span: Span<'a>,
    elements: PhantomData<fn() -> T>,
}

/// A range of a buffer, for writing. A `&mut` of any buffer, or of one of these, converts into one.
///
/// ```
/// # let gpu = simt::Gpu::new(simt::PhysicalGpu::get(simt::ComputeApi::Cpu, 0)?)?;
/// let mut buffer = gpu.zeroed::<u32>(4)?;
/// buffer.slice_mut(2..)?.fill(7)?;
/// assert_eq!(buffer.to_vec()?, [0, 0, 7, 7]);
/// # Ok::<(), simt::Error>(())
/// ```
pub struct GpuSliceMut<'a, T> {
    span: Span<'a>,
    elements: PhantomData<fn() -> T>,
}

macro_rules! view_methods {
    ($view:ident) => {
        #[inline]
        pub(crate) fn of(span: Span<'a>) -> Self {
            Self { span, elements: PhantomData }
        }

        #[inline]
        pub(crate) fn span(&self) -> Span<'a> {
            self.span
        }

        /// Returns the same bytes as elements of another type.
        ///
        /// # Errors
        ///
        /// If the bytes are not a whole number of `U`, or not aligned for it.
        pub fn cast<U: Pod>(self) -> Result<$view<'a, U>> {
            self.span.check_holds(Layout::new::<U>()).map(|()| $view::of(self.span))
        }

        /// Returns whether the two share a byte, as [owned views](GpuBuffer::owned_slice) can.
        #[inline]
        pub fn overlaps<U: Pod>(&self, other: GpuSlice<'_, U>) -> bool {
            self.span.overlaps(other.span)
        }
    };
}

impl<'a, T: Pod> GpuSlice<'a, T> {
    view_methods!(GpuSlice);
    read_methods!('a);
}

impl<'a, T: Pod> GpuSliceMut<'a, T> {
    view_methods!(GpuSliceMut);
    read_methods!('_);
    write_methods!();
}

macro_rules! conversions {
    ($($source:ty),*) => {$(
        conversions!(&'a $source => GpuSlice);
        conversions!(&'a mut $source => GpuSlice);
        conversions!(&'a mut $source => GpuSliceMut);
    )*};
    ($source:ty => $view:ident) => {
        impl<'a, T: Pod> From<$source> for $view<'a, T> {
            #[inline]
            fn from(source: $source) -> Self {
                Self::of(source.span())
            }
        }
    };
}

conversions!(GpuBuffer<T>, PinnedBuffer<T>, ManagedBuffer<T>, GpuSliceMut<'_, T>);
conversions!(&'a GpuSlice<'_, T> => GpuSlice);
conversions!(GpuSliceMut<'a, T> => GpuSlice);

impl<T> fmt::Debug for GpuSlice<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("GpuSlice").field(&self.span).finish()
    }
}

impl<T> fmt::Debug for GpuSliceMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("GpuSliceMut").field(&self.span).finish()
    }
}
