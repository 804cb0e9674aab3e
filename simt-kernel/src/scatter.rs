//! Stores that may collide. They are relaxed atomics, so that a collision has a meaning.

use core::marker::PhantomData;
use core::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::Relaxed};

use crate::Pod;
use crate::out::check_bounds;

/// An output of which any thread may set any element. A launch passes it as `&mut buffer`.
///
/// Where several threads set one element, a number ends up as one of theirs. An array or a struct
/// may end up with parts from several.
///
/// ```
/// use simt_kernel::prelude::*;
///
/// #[kernel]
/// fn invert(order: &[u32], inverse: Scatter<u32>) {
///     for i in grid_stride(order.len()) {
///         inverse.set(order[i] as usize, i as u32);
///     }
/// }
///
/// # let gpu = simt::Gpu::new(simt::PhysicalGpu::get(simt::ComputeApi::Cpu, 0)?)?;
/// let (order, mut inverse) = (gpu.buffer_from_slice(&[2, 0, 1])?, gpu.zeroed(3)?);
/// invert::load_on(&gpu)?.launch(simt::LaunchParams::for_elements(3), (&order, &mut inverse))?;
/// assert_eq!(inverse.to_vec()?, [1, 2, 0]);
/// # Ok::<(), simt::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Scatter<'a, T> {
    start: *mut T,
    len: usize,
    borrow: PhantomData<&'a mut [T]>,
}

impl<'a, T: Pod> Scatter<'a, T> {
    /// Returns a view of `elements`, for calling a kernel as a plain function.
    #[inline]
    pub fn new(elements: &'a mut [T]) -> Self {
        // SAFETY: the borrow is exclusive.
        unsafe { Self::from_raw_parts(elements.as_mut_ptr(), elements.len()) }
    }

    /// # Safety
    ///
    /// The elements must be writable for `'a`, and used only atomically meanwhile.
    #[inline]
    pub(crate) unsafe fn from_raw_parts(start: *mut T, len: usize) -> Self {
        Self { start, len, borrow: PhantomData }
    }

    /// Returns the number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Returns whether there are no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Sets an element.
    ///
    /// # Panics
    ///
    /// If the index is out of bounds.
    #[inline]
    #[track_caller]
    pub fn set(&self, index: usize, value: T) {
        // SAFETY: the element is in bounds, and used only atomically.
        unsafe { store(self.element(index), value) }
    }

    #[inline]
    pub(crate) fn as_ptr(&self) -> *mut T {
        self.start
    }

    #[inline]
    #[track_caller]
    pub(crate) fn element(&self, index: usize) -> *mut T {
        check_bounds(index, self.len);
        // SAFETY: it is in bounds.
        unsafe { self.start.add(index) }
    }
}

/// Runs `$body` for each unit of the `T` at `$address` and of `$value`. A unit is as large as the
/// alignment, up to 8 bytes, so all threads cut an element alike.
macro_rules! for_each_unit {
    ($address:ident, $value:ident, |$atomic:ident, $unit:ident| $body:expr) => {
        match align_of::<T>() {
            1 => for_each_unit!(@ AtomicU8, u8, $address, $value, |$atomic, $unit| $body),
            2 => for_each_unit!(@ AtomicU16, u16, $address, $value, |$atomic, $unit| $body),
            4 => for_each_unit!(@ AtomicU32, u32, $address, $value, |$atomic, $unit| $body),
            _ => for_each_unit!(@ AtomicU64, u64, $address, $value, |$atomic, $unit| $body),
        }
    };
    (@ $kind:ident, $word:ident, $address:ident, $value:ident, |$atomic:ident, $unit:ident| $body:expr) => {
        for index in 0..size_of::<T>() / size_of::<$word>() {
            // SAFETY: the caller passes a `T` that is used only atomically. A `Pod` has no padding.
            let ($atomic, $unit) = unsafe {
                let unit = (&raw mut $value).cast::<$word>().add(index);
                ($kind::from_ptr($address.cast::<$word>().add(index)), &mut *unit)
            };
            $body
        }
    };
}

/// # Safety
///
/// `address` must hold a `T` that other threads use only through [`load`], this, or an `Atomic`.
#[inline]
pub(crate) unsafe fn store<T: Pod>(address: *mut T, mut value: T) {
    for_each_unit!(address, value, |atomic, unit| atomic.store(*unit, Relaxed));
}

/// # Safety
///
/// As for [`store`].
#[inline]
pub(crate) unsafe fn load<T: Pod>(address: *mut T) -> T {
    let mut value = T::zeroed();
    for_each_unit!(address, value, |atomic, unit| *unit = atomic.load(Relaxed));
    value
}
