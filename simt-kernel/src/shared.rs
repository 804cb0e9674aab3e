//! Memory that the threads of a block share.

use core::cell::Cell;
use core::fmt;
use core::ops::Deref;

/// Memory that the threads of one block share. It is a parameter of the kernel, but no argument of
/// the launch, and starts with arbitrary contents.
///
/// `Shared<[T; N]>` has a fixed length. `Shared<[T]>` has as many elements as fit in the launch's
/// `shared_mem` bytes. Both dereference to cells, so indices are checked against the bounds.
/// [`Atomic::from_cell`](crate::Atomic::from_cell) lets several threads update one cell.
///
/// Nothing checks that a [`sync_threads`](crate::sync_threads) lies between one thread's write and
/// another's use of an element. That is why such a kernel's launch is `unsafe`.
///
/// ```
/// use simt_kernel::prelude::*;
///
/// /// Reverses each run of 64 values, in blocks of 64 threads.
/// #[kernel]
/// fn reverse(mut values: Out<u32>, tile: Shared<[u32; 64]>) {
///     tile[thread_rank()].set(values[global_index()]);
///     sync_threads();
///     values[global_index()] = tile[63 - thread_rank()].get();
/// }
/// ```
pub struct Shared<'a, T: ?Sized>(pub(crate) &'a Cell<T>);

impl<'a, T: ?Sized> Shared<'a, T> {
    /// Returns a view of `elements`, for calling a kernel as a plain function.
    #[inline]
    pub fn new(elements: &'a mut T) -> Self {
        Self(Cell::from_mut(elements))
    }
}

impl<T: ?Sized> Clone for Shared<'_, T> {
    #[inline]
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: ?Sized> Copy for Shared<'_, T> {}

impl<T, const N: usize> Deref for Shared<'_, [T; N]> {
    type Target = [Cell<T>; N];

    #[inline]
    fn deref(&self) -> &Self::Target {
        self.0.as_array_of_cells()
    }
}

impl<T> Deref for Shared<'_, [T]> {
    type Target = [Cell<T>];

    #[inline]
    fn deref(&self) -> &Self::Target {
        self.0.as_slice_of_cells()
    }
}

impl<T: ?Sized> fmt::Debug for Shared<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Shared({} bytes)", size_of_val(self.0))
    }
}
