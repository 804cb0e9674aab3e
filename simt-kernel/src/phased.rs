//! Shared memory that is written in one phase and read in the next.

use core::fmt;
use core::marker::PhantomData;
use core::ops::Deref;

use crate::group::for_each_in_block;
use crate::platform::Aligned;
use crate::{Pod, Scatter, Writer};

/// Shared memory whose barriers cannot be forgotten. It is a parameter of the kernel, but no
/// argument of the launch, which stays safe.
///
/// The block writes it inside [`ThreadBlock::write`](crate::ThreadBlock::write). Between such calls
/// it dereferences to a plain array, which panics before the first. Elements start as zeros.
///
/// `Phased<[T; N]>` has a fixed length. `Phased<[T]>` has as many elements as fit in the launch's
/// `shared_mem` bytes.
///
/// ```
/// use simt_kernel::prelude::*;
///
/// /// Reverses each row of 64 values.
/// #[kernel]
/// fn reverse(
///     mut block: ThreadBlock,
///     mut rows: OutRows<u32, ByBlock>,
///     mut copy: Phased<[u32; 64]>,
/// ) {
///     for (_, mut row) in rows.iter_mut() {
///         block.write(&mut copy, |copy| row.iter_mut().for_each(|(i, value)| copy.set(i, *value)));
///         row.fill(|i| copy[63 - i]);
///     }
/// }
/// ```
#[doc(alias = "__shared__")]
pub struct Phased<'a, T: ?Sized> {
    contents: *mut T,
    /// The one of the low 16 bits that stands for it at a barrier, or 0 if no other thread has it.
    bit: u32,
    is_readable: bool,
    borrow: PhantomData<&'a mut T>,
}

impl<'a, T: ?Sized> Phased<'a, T> {
    /// Returns a view of `elements`, for calling a kernel as a plain function.
    #[cfg(any(unix, windows))]
    pub fn new(elements: &'a mut T) -> Self {
        // SAFETY: the borrow is exclusive.
        unsafe { Self::from_raw(elements, 0) }
    }

    /// Returns a view of a block's shared memory, and clears this thread's share of it.
    ///
    /// # Safety
    ///
    /// As for [`from_raw`](Self::from_raw). It must be `bytes` long and aligned to 16, and the block
    /// must pass a barrier before it uses the view.
    #[inline]
    pub(crate) unsafe fn cleared(contents: *mut T, bytes: usize, bit: u32) -> Self {
        // SAFETY: the caller's promise, and each thread clears other bytes.
        unsafe {
            for_each_in_block(bytes / 16, |i| {
                contents.cast::<Aligned>().add(i).write(Aligned([0; 4]))
            });
            for_each_in_block(bytes % 16, |i| contents.cast::<u8>().add(bytes - 1 - i).write(0));
            Self::from_raw(contents, bit)
        }
    }

    /// # Safety
    ///
    /// `contents` must be valid for `'a`. Only the threads of one block may use it, each through one
    /// such view, with the same `bit` that no other array has.
    #[inline]
    unsafe fn from_raw(contents: *mut T, bit: u32) -> Self {
        Self { contents, bit, is_readable: false, borrow: PhantomData }
    }
}

impl<T: ?Sized> Deref for Phased<'_, T> {
    type Target = T;

    #[inline]
    #[track_caller]
    fn deref(&self) -> &T {
        assert!(self.is_readable, "this shared memory is read before the block has written it");
        // SAFETY: all threads have finished writing, and none can begin again until this one comes
        // to the barrier with the array borrowed exclusively.
        unsafe { &*self.contents }
    }
}

impl<T: ?Sized> fmt::Debug for Phased<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Phased").field("is_readable", &self.is_readable).finish_non_exhaustive()
    }
}

/// What [`ThreadBlock::write`](crate::ThreadBlock::write) takes: `&mut` a [`Phased`] array, or a tuple
/// of up to four, which may hold more tuples. It is sealed.
#[diagnostic::on_unimplemented(
    message = "a block cannot write `{Self}`",
    note = "pass `&mut array` of a `Phased<[T; N]>` or `Phased<[T]>`, or a tuple of those"
)]
pub trait PhasedArrays: sealed::Sealed {
    /// A [`Writer`], or a tuple of them.
    type Writers<'phase>;

    /// A `&Phased`, or a tuple of them.
    type Readers<'phase>;

    /// # Safety
    ///
    /// The views must stay where they are, and unchanged, during `'phase`.
    #[doc(hidden)]
    unsafe fn readers<'phase>(&self) -> Self::Readers<'phase>;

    /// # Safety
    ///
    /// No thread may read the arrays during `'phase`.
    #[doc(hidden)]
    unsafe fn writers<'phase>(&self) -> Self::Writers<'phase>;
}

mod sealed {
    /// Only this crate can make one, and so call [`Sealed::set_readable`].
    #[derive(Clone, Copy, Debug)]
    pub struct Readable(pub(crate) bool);

    pub trait Sealed {
        fn bits(&self) -> u32;
        /// Returns whether any of the arrays was readable.
        fn set_readable(&mut self, readable: Readable) -> bool;
        fn swap(&mut self, other: &mut Self);
    }
}
pub(crate) use sealed::Readable;

impl<T: ?Sized> sealed::Sealed for &mut Phased<'_, T> {
    #[inline]
    fn bits(&self) -> u32 {
        self.bit
    }

    #[inline]
    fn set_readable(&mut self, readable: Readable) -> bool {
        core::mem::replace(&mut self.is_readable, readable.0)
    }

    /// Swapped whole, the fields would be one number, in which LLVM loses track of the flag.
    #[inline]
    fn swap(&mut self, other: &mut Self) {
        (self.contents, other.contents) = (other.contents, self.contents);
        (self.bit, other.bit) = (other.bit, self.bit);
        (self.is_readable, other.is_readable) = (other.is_readable, self.is_readable);
    }
}

impl<T: Pod, const N: usize> PhasedArrays for &mut Phased<'_, [T; N]> {
    type Writers<'phase> = Writer<'phase, T>;
    type Readers<'phase> = &'phase Phased<'phase, [T; N]>;

    #[inline]
    unsafe fn readers<'phase>(&self) -> Self::Readers<'phase> {
        // SAFETY: the caller's promise.
        unsafe { &*core::ptr::from_ref::<Phased<'_, _>>(self).cast() }
    }

    #[inline]
    unsafe fn writers<'phase>(&self) -> Writer<'phase, T> {
        // SAFETY: the caller's promise.
        Writer(unsafe { Scatter::from_raw_parts(self.contents.cast(), N) })
    }
}

impl<T: Pod> PhasedArrays for &mut Phased<'_, [T]> {
    type Writers<'phase> = Writer<'phase, T>;
    type Readers<'phase> = &'phase Phased<'phase, [T]>;

    #[inline]
    unsafe fn readers<'phase>(&self) -> Self::Readers<'phase> {
        // SAFETY: the caller's promise.
        unsafe { &*core::ptr::from_ref::<Phased<'_, _>>(self).cast() }
    }

    #[inline]
    unsafe fn writers<'phase>(&self) -> Writer<'phase, T> {
        // SAFETY: the caller's promise.
        Writer(unsafe { Scatter::from_raw_parts(self.contents.cast(), self.contents.len()) })
    }
}

macro_rules! tuples {
    ($(($($member:ident $at:tt),*))*) => {$(
        impl<$($member: PhasedArrays),*> sealed::Sealed for ($($member,)*) {
            #[inline]
            fn bits(&self) -> u32 {
                $(self.$at.bits())|*
            }

            #[inline]
            fn set_readable(&mut self, readable: Readable) -> bool {
                $(self.$at.set_readable(readable))|*
            }

            #[inline]
            fn swap(&mut self, other: &mut Self) {
                $(self.$at.swap(&mut other.$at);)*
            }
        }

        impl<$($member: PhasedArrays),*> PhasedArrays for ($($member,)*) {
            type Writers<'phase> = ($($member::Writers<'phase>,)*);
            type Readers<'phase> = ($($member::Readers<'phase>,)*);

            #[inline]
            unsafe fn readers<'phase>(&self) -> Self::Readers<'phase> {
                // SAFETY: the caller's promise.
                unsafe { ($(self.$at.readers(),)*) }
            }

            #[inline]
            unsafe fn writers<'phase>(&self) -> Self::Writers<'phase> {
                // SAFETY: the caller's promise.
                unsafe { ($(self.$at.writers(),)*) }
            }
        }
    )*};
}
tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));
