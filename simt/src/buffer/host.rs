//! Buffers that the host can touch too, and the guards that it does so through.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use simt_core::driver::MemoryKind;
use simt_core::memory::{HostBorrow, Region, Span};

use super::methods::{byte_len, read_methods, write_methods};
use crate::{Gpu, Pod, Result};

macro_rules! host_buffer {
    ($(#[$doc:meta])* $name:ident, $kind:ident, $zeroed:ident, $from_slice:ident) => {
        $(#[$doc])*
        pub struct $name<T = u8>(Region, PhantomData<fn() -> T>);

        impl Gpu {
            #[doc = concat!("As [`", stringify!($name), "::zeroed`], for this device.")]
            pub fn $zeroed<T: Pod>(&self, len: usize) -> Result<$name<T>> {
                let region = Region::zeroed(self.core(), MemoryKind::$kind, byte_len::<T>(len)?)?;
                Ok($name(region, PhantomData))
            }

            #[doc = concat!("As [`", stringify!($name), "::from_slice`], for this device.")]
            pub fn $from_slice<T: Pod>(&self, src: &[T]) -> Result<$name<T>> {
                byte_len::<T>(src.len())?;
                let bytes = bytemuck::cast_slice(src);
                Ok($name(Region::from_bytes(self.core(), MemoryKind::$kind, bytes)?, PhantomData))
            }
        }

        impl<T: Pod> $name<T> {
            /// Allocates `len` zeroed elements for the current device.
            pub fn zeroed(len: usize) -> Result<Self> {
                Gpu::current()?.$zeroed(len)
            }

            /// Copies a slice to a new buffer for the current device.
            pub fn from_slice(src: &[T]) -> Result<Self> {
                Gpu::current()?.$from_slice(src)
            }

            /// Waits for pending writes, and lends the elements to the host.
            pub fn read(&self) -> Result<HostSlice<'_, T>> {
                let _borrow = self.span().lend_to_read()?;
                Ok(HostSlice { elements: Elements::of(self.span()), _borrow })
            }

            /// Waits for all pending work, and lends the elements to the host for writing.
            pub fn write(&mut self) -> Result<HostSliceMut<'_, T>> {
                let _borrow = self.span().lend_to_write()?;
                Ok(HostSliceMut { elements: Elements::of(self.span()), _borrow })
            }

            #[inline]
            pub(crate) fn span(&self) -> Span<'_> {
                self.0.span()
            }

            read_methods!('_);
            write_methods!();
        }

        impl<T> fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($name)).field(&self.0).finish()
            }
        }
    };
}

host_buffer! {
    /// Page-locked host memory, which a stream can [copy](crate::GpuStream::copy) from and to
    /// without the host waiting. Kernels can take it too, and then reach it across the bus.
    ///
    /// ```
    /// # let gpu = simt::Gpu::new(simt::PhysicalGpu::any_or_cpu()?)?;
    /// let (stream, mut data) = (gpu.stream()?, gpu.zeroed::<u8>(3)?);
    /// let mut batch = gpu.pinned_from_slice(b"one")?;
    /// stream.copy(&mut data, &batch)?;
    /// batch.write()?.copy_from_slice(b"two"); // Waits until the copy has read "one".
    /// assert_eq!(data.to_vec()?, b"one");
    /// # Ok::<(), simt::Error>(())
    /// ```
    #[doc(alias("cuMemHostAlloc", "hipHostMalloc"))]
    PinnedBuffer, Pinned, pinned_zeroed, pinned_from_slice
}

host_buffer! {
    /// Memory whose pages move to whichever side touches them. It needs a device with
    /// [`managed_memory`](crate::Properties::managed_memory).
    ///
    /// ```
    /// # let gpu = simt::Gpu::new(simt::PhysicalGpu::any_or_cpu()?)?;
    /// let mut shared = gpu.managed_zeroed::<u32>(4)?;
    /// shared.fill(7)?; // On the device.
    /// shared.write()?[0] = 1; // On the host, after the fill.
    /// assert_eq!(*shared.read()?, [1, 7, 7, 7]);
    /// # Ok::<(), simt::Error>(())
    /// ```
    #[doc(alias("cuMemAllocManaged", "hipMallocManaged"))]
    ManagedBuffer, Managed, managed_zeroed, managed_from_slice
}

/// The elements of a whole host buffer, which are aligned and initialised. A reference would have to
/// stay valid to the end of any call that its guard was passed to, even after the guard's drop.
struct Elements<T>(NonNull<[T]>, PhantomData<fn(T) -> T>);

// SAFETY: it stands for a `&[T]` or a `&mut [T]`, and these bounds suffice for both.
unsafe impl<T: Send + Sync> Send for Elements<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Sync> Sync for Elements<T> {}

impl<T> Elements<T> {
    fn of(span: Span<'_>) -> Self {
        let start = NonNull::new(span.address().as_ptr().cast()).unwrap_or(NonNull::dangling());
        Self(NonNull::slice_from_raw_parts(start, span.bytes() / size_of::<T>()), PhantomData)
    }
}

macro_rules! guard {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        pub struct $name<'a, T> {
            elements: Elements<T>,
            _borrow: HostBorrow<'a>,
        }

        impl<T> Deref for $name<'_, T> {
            type Target = [T];

            fn deref(&self) -> &[T] {
                // SAFETY: no write is pending, and none can begin: a new one needs the buffer,
                // which the guard borrows, and a graph's replay is refused while `_borrow` lives.
                unsafe { self.elements.0.as_ref() }
            }
        }

        impl<T: fmt::Debug> fmt::Debug for $name<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                (**self).fmt(f)
            }
        }
    };
}

guard! {
    /// The elements of a pinned or managed buffer, which no device is writing.
    HostSlice
}

guard! {
    /// The elements of a pinned or managed buffer, which no device is using.
    HostSliceMut
}

impl<T> DerefMut for HostSliceMut<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`; this guard waited for reads too, and borrows the buffer mutably.
        unsafe { self.elements.0.as_mut() }
    }
}
