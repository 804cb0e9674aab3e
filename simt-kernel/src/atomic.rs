//! Numbers that many threads may update at once.

use core::cell::Cell;
use core::fmt;
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use bytemuck::cast;

use self::sealed::{Integer, Kind, Number, Word};
use crate::{Pod, platform};

/// What a read-modify-write instruction does.
#[derive(Clone, Copy, Debug)]
pub enum Update {
    Swap,
    Add,
    And,
    Or,
    Xor,
    SignedMin,
    SignedMax,
    UnsignedMin,
    UnsignedMax,
    FloatAdd,
}

/// A number that any thread of the device may update. A kernel takes `&[Atomic<T>]`, which a launch
/// passes as `&mut buffer`.
///
/// Operations are relaxed: order other accesses around them with
/// [`fence_device`](crate::fence_device). Each `fetch_` method returns the earlier value. A thread
/// may spin on one until another warp of its block changes it.
///
/// ```
/// use simt_kernel::prelude::*;
///
/// #[kernel]
/// fn histogram(bytes: &[u8], bins: &[Atomic<u32>]) {
///     for i in grid_stride(bytes.len()) {
///         bins[usize::from(bytes[i])].fetch_add(1);
///     }
/// }
/// ```
#[repr(transparent)]
pub struct Atomic<T>(Cell<T>);

/// The types that an [`Atomic`] holds: `u32`, `i32`, `u64`, `i64`, `f32` and `f64`.
pub trait AtomicValue: Number {}

impl<T: AtomicValue> Atomic<T> {
    /// Views an element of [`Shared`](crate::Shared) memory as an atomic, for threads that update
    /// it at once.
    #[inline]
    pub fn from_cell(cell: &Cell<T>) -> &Self {
        // SAFETY: the layout is the same, and like the cell it cannot leave this host thread.
        unsafe { Self::from_ptr(cell.as_ptr()) }
    }

    /// Returns a view of `values`, for calling a kernel as a plain function.
    #[inline]
    pub fn from_mut_slice(values: &mut [T]) -> &[Self] {
        // SAFETY: the layout is the same, and the borrow is exclusive.
        unsafe { core::slice::from_raw_parts(values.as_mut_ptr().cast(), values.len()) }
    }

    /// Views the number at `address` as an atomic.
    ///
    /// # Safety
    ///
    /// It must be aligned, initialised and writable for `'a`, and other threads may only touch it
    /// atomically meanwhile.
    #[inline]
    pub unsafe fn from_ptr<'a>(address: *mut T) -> &'a Self {
        // SAFETY: the caller's promise.
        unsafe { &*address.cast() }
    }

    /// Returns the value.
    #[inline]
    pub fn load(&self) -> T {
        platform::note_step(true);
        // SAFETY: here and below, the word is aligned, and other threads only touch it atomically.
        cast(unsafe { Word::load(self.word()) })
    }

    /// Sets the value.
    #[inline]
    pub fn store(&self, value: T) {
        // SAFETY: as in `load`.
        unsafe { Word::store(self.word(), cast(value)) }
    }

    /// Sets the value, and returns the earlier one.
    #[inline]
    pub fn swap(&self, value: T) -> T {
        self.update(Update::Swap, value)
    }

    /// Sets the value to `new` if it has the bits of `current`.
    ///
    /// # Errors
    ///
    /// If the value has other bits. Both `Ok` and `Err` hold the earlier value.
    #[inline]
    pub fn compare_exchange(&self, current: T, new: T) -> Result<T, T> {
        // SAFETY: as in `load`.
        let earlier = unsafe { Word::compare_exchange(self.word(), cast(current), cast(new)) };
        platform::note_step(earlier.is_err());
        earlier.map(cast).map_err(cast)
    }

    /// Adds to the value. Integers wrap.
    #[doc(alias = "atomicAdd")]
    #[inline]
    pub fn fetch_add(&self, value: T) -> T {
        self.update(if let Kind::Float = T::KIND { Update::FloatAdd } else { Update::Add }, value)
    }

    /// Subtracts from the value. Integers wrap.
    #[inline]
    pub fn fetch_sub(&self, value: T) -> T {
        self.fetch_add(value.negated())
    }

    /// Keeps the lesser of the two. A number replaces a NaN, and a NaN replaces nothing.
    #[inline]
    pub fn fetch_min(&self, value: T) -> T {
        match T::KIND {
            Kind::Signed => self.update(Update::SignedMin, value),
            Kind::Unsigned => self.update(Update::UnsignedMin, value),
            Kind::Float => self.replace_unless(value, |held| held <= value),
        }
    }

    /// Keeps the greater of the two. A number replaces a NaN, and a NaN replaces nothing.
    #[inline]
    pub fn fetch_max(&self, value: T) -> T {
        match T::KIND {
            Kind::Signed => self.update(Update::SignedMax, value),
            Kind::Unsigned => self.update(Update::UnsignedMax, value),
            Kind::Float => self.replace_unless(value, |held| held >= value),
        }
    }

    #[inline]
    fn replace_unless(&self, value: T, keep: impl Fn(T) -> bool) -> T {
        let is_nan = value.partial_cmp(&value).is_none();
        let mut held = self.load();
        while !is_nan && !keep(held) {
            match self.compare_exchange(held, value) {
                Ok(_) => break,
                Err(newer) => held = newer,
            }
        }
        held
    }

    #[inline]
    fn update(&self, update: Update, value: T) -> T {
        // SAFETY: as in `load`.
        cast(unsafe { Word::update(self.word(), update, cast(value)) })
    }

    #[inline]
    fn word(&self) -> *mut T::Word {
        self.0.as_ptr().cast()
    }
}

impl<T: AtomicValue + Integer> Atomic<T> {
    /// Clears the bits that `value` lacks.
    #[inline]
    pub fn fetch_and(&self, value: T) -> T {
        self.update(Update::And, value)
    }

    /// Sets the bits that `value` has.
    #[inline]
    pub fn fetch_or(&self, value: T) -> T {
        self.update(Update::Or, value)
    }

    /// Flips the bits that `value` has.
    #[inline]
    pub fn fetch_xor(&self, value: T) -> T {
        self.update(Update::Xor, value)
    }
}

impl<T: AtomicValue + fmt::Debug> fmt::Debug for Atomic<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.load().fmt(f)
    }
}

mod sealed {
    use super::{Pod, Update};

    #[derive(Debug)]
    pub enum Kind {
        Signed,
        Unsigned,
        Float,
    }

    pub trait Number: Pod + PartialOrd {
        const KIND: Kind;
        type Word: Word;
        fn negated(self) -> Self;
    }

    pub trait Integer {}

    /// The bits of a number. Each method needs an aligned word that is only used atomically.
    pub trait Word: Pod {
        unsafe fn load(word: *mut Self) -> Self;
        unsafe fn store(word: *mut Self, value: Self);
        unsafe fn compare_exchange(word: *mut Self, old: Self, new: Self) -> Result<Self, Self>;
        unsafe fn update(word: *mut Self, update: Update, value: Self) -> Self;
    }
}

macro_rules! words {
    ($($word:ident: $atomic:ident, $update:ident, $signed:ident, $float:ident;)*) => {$(
        impl Word for $word {
            #[inline]
            unsafe fn load(word: *mut Self) -> Self {
                // SAFETY: the trait's contract.
                unsafe { $atomic::from_ptr(word) }.load(Relaxed)
            }

            #[inline]
            unsafe fn store(word: *mut Self, value: Self) {
                // SAFETY: the trait's contract.
                unsafe { $atomic::from_ptr(word) }.store(value, Relaxed);
            }

            #[inline]
            unsafe fn compare_exchange(word: *mut Self, old: Self, new: Self) -> Result<Self, Self> {
                // SAFETY: the trait's contract.
                unsafe { $atomic::from_ptr(word) }.compare_exchange(old, new, Relaxed, Relaxed)
            }

            #[inline]
            unsafe fn update(word: *mut Self, update: Update, value: Self) -> Self {
                // SAFETY: the trait's contract.
                unsafe { platform::$update(word, update, value) }
            }
        }

        words!(@number $word, $word, Unsigned, $word::wrapping_neg);
        words!(@number $signed, $word, Signed, $signed::wrapping_neg);
        words!(@number $float, $word, Float, core::ops::Neg::neg);
        impl Integer for $word {}
        impl Integer for $signed {}
    )*};
    (@number $number:ident, $word:ident, $kind:ident, $negate:path) => {
        impl AtomicValue for $number {}

        impl Number for $number {
            const KIND: Kind = Kind::$kind;
            type Word = $word;

            #[inline]
            fn negated(self) -> Self {
                $negate(self)
            }
        }
    };
}

words! {
    u32: AtomicU32, update_32, i32, f32;
    u64: AtomicU64, update_64, i64, f64;
}
