//! How lanes make sure that they are making the same call, and then pass each other any value.
//!
//! NVIDIA and the CPU pair up shuffles from different places in the code. So without a check, one
//! lane's number could arrive as another's reference. `docs/soundness.md` has the whole argument.

use core::any::TypeId;
use core::mem::MaybeUninit;
use core::panic::Location;

use crate::{bf16, f16, platform};

/// Names a call, for threads to compare. It is never 0, and no shuffle's word or vote equals it.
///
/// From the top it has a set bit, a bit for barriers that pass no value, the caller's line, the
/// subject, a bit for calls of a whole block, and the last two bits of that block's count of them.
#[derive(Clone, Copy)]
pub(crate) struct Tag(pub u64);

impl Tag {
    /// Returns the tag of a call that passes a `T`.
    #[inline]
    #[track_caller]
    pub fn of<T: 'static>() -> Self {
        // Constants with different contents have different addresses, and this one is aligned to 8.
        let address = || core::ptr::from_ref(const { &TypeId::of::<T>() }).addr() as u64;
        Self::at_caller(number_kind::<T>().map_or_else(address, |kind| 8 * kind))
    }

    /// Returns the tag of a call that passes no value, and whose threads must agree on `subject`.
    #[inline]
    #[track_caller]
    pub fn about(subject: u64) -> Self {
        Self(Self::at_caller(subject << 3).0 | 1 << 62)
    }

    /// Returns the tag of a product of fragments from these places. It is made in hot loops, so it
    /// has a simpler form, whose top bit is clear. No other tag equals it.
    #[inline]
    #[track_caller]
    pub fn of_places(rows: u32, columns: u32) -> Self {
        let high = (rows ^ Location::caller().line() << 16) & u32::MAX >> 1;
        Self(u64::from(high) << 32 | u64::from(columns))
    }

    /// Returns the tag of this call, when it is made at a block's barrier number `count`.
    #[inline]
    pub fn in_block(self, count: u32) -> Self {
        Self(self.0 | 4 | u64::from(count & 3))
    }

    #[inline]
    #[track_caller]
    fn at_caller(subject: u64) -> Self {
        let line = u64::from(Location::caller().line() & 0x3FFF);
        Self(1 << 63 | line << 48 | subject & ((1 << 48) - 8))
    }
}

/// Counts from 1 the usual types that any bits are a value of.
#[inline]
fn number_kind<T: 'static>() -> Option<u64> {
    macro_rules! find {
        ($($kind:literal $number:ty),*) => {
            $(if TypeId::of::<T>() == TypeId::of::<$number>() { Some($kind) } else)* { None }
        };
    }
    find!(1 f32, 2 u32, 3 i32, 4 f64, 5 u64, 6 i64, 7 usize, 8 isize, 9 f16, 10 bf16, 11 u16, 12 i16, 13 u8, 14 i8)
}

/// What a warp's lanes go on to do. A line may have several calls, as that of a macro has.
#[derive(Clone, Copy)]
pub(crate) enum Call {
    Vote,
    Reduce,
    Scan,
    Previous,
    Sync,
}

/// Returns the lanes that have not ended, which have all come here for this call.
#[inline]
#[track_caller]
pub(crate) fn live_lanes(call: Call) -> u64 {
    meet(Tag::about(call as u64))
}

#[inline]
#[track_caller]
fn meet(tag: Tag) -> u64 {
    let live = platform::meet(tag.0);
    assert!(live != 0, "the lanes of this warp are making different calls");
    live
}

/// Returns the `value` of `lane`, which is below the warp's size; its own if that lane has ended.
#[inline]
#[track_caller]
pub(crate) fn fetch<T: Copy + 'static>(value: T, lane: u32) -> T {
    let is_live = meet(Tag::of::<T>()) >> lane & 1 == 1;
    // SAFETY: all live lanes have just met with this type, and nothing diverts them from here.
    unsafe { shuffle_words(value, if is_live { lane } else { platform::lane() }) }
}

/// As [`fetch`], from a lane that was live a moment ago. A number needs no new check, since at
/// worst it arrives as another number.
#[inline]
#[track_caller]
pub(crate) fn fetch_again<T: Copy + 'static>(value: T, lane: u32) -> T {
    match number_kind::<T>() {
        // SAFETY: any bits are a number.
        Some(_) => unsafe { shuffle_words(value, lane) },
        None => fetch(value, lane),
    }
}

/// # Safety
///
/// Either `lane` makes this call with a `T` too, or any bits are a `T`.
#[inline]
#[track_caller]
unsafe fn shuffle_words<T: Copy>(value: T, lane: u32) -> T {
    let mut words = Words::new(value);
    for index in 0..Words::<T>::LEN {
        words.set(index, platform::shuffle(words.get(index), lane));
    }
    // SAFETY: the caller's promise.
    unsafe { words.into_value() }
}

/// A value's bytes, four at a time. Those of its padding are not initialised.
#[derive(Clone, Copy)]
pub(crate) struct Words<T: Copy>(MaybeUninit<T>);

impl<T: Copy> Words<T> {
    pub const LEN: usize = size_of::<T>().div_ceil(4);

    #[inline]
    pub fn new(value: T) -> Self {
        Self(MaybeUninit::new(value))
    }

    #[inline]
    pub fn get(mut self, index: usize) -> MaybeUninit<u32> {
        let (own, mut word) = (self.bytes(index), MaybeUninit::<u32>::uninit());
        // SAFETY: `own` has four bytes at most.
        unsafe { own.as_ptr().copy_to_nonoverlapping(word.as_mut_ptr().cast(), own.len()) };
        word
    }

    #[inline]
    pub fn set(&mut self, index: usize, word: MaybeUninit<u32>) {
        let own = self.bytes(index);
        // SAFETY: as in `get`.
        unsafe { own.as_mut_ptr().copy_from_nonoverlapping(word.as_ptr().cast(), own.len()) };
    }

    /// # Safety
    ///
    /// The words must all be those of one `T`.
    #[inline]
    pub unsafe fn into_value(self) -> T {
        // SAFETY: the caller's promise.
        unsafe { self.0.assume_init() }
    }

    #[inline]
    fn bytes(&mut self, index: usize) -> &mut [MaybeUninit<u8>] {
        let start = self.0.as_mut_ptr().cast();
        // SAFETY: these are the value's own bytes, and any of them may be uninitialised.
        let all = unsafe { core::slice::from_raw_parts_mut(start, size_of::<T>()) };
        &mut all[4 * index..size_of::<T>().min(4 * index + 4)]
    }
}
