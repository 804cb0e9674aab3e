//! A barrier that proves that all threads of the block have come to it with the same tag.
//!
//! A card's own barrier does not: it pairs calls from anywhere, skips threads that have ended, and
//! on AMD counts a warp as there if any lane is. So each warp also posts its tag in shared memory,
//! and reads the others'. `docs/soundness.md` has the whole argument.

use core::mem::{MaybeUninit, offset_of};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::meeting::{Tag, Words};
use crate::{block_threads, platform, warp};

/// A block has at most 1,024 threads.
const MAX_WARPS: usize = 32;

/// The words that a warp can pass at one barrier.
const SLOT_WORDS: usize = 8;

/// The shared memory of a block's barriers. They use its two halves in turn, so that no warp
/// overwrites what a slower one has still to read.
#[derive(Debug)]
#[repr(C)]
pub struct Scratch {
    tags: [[u64; MAX_WARPS]; 2],
    words: [[[MaybeUninit<u32>; MAX_WARPS]; SLOT_WORDS]; 2],
}

/// One thread's part in its block's barriers.
#[derive(Debug)]
pub(crate) struct Barrier {
    /// It is null in a kernel that is called as a plain function.
    scratch: *mut Scratch,
    /// How many barriers the thread has passed.
    count: u32,
}

impl Barrier {
    #[cfg(any(unix, windows))]
    pub const ALONE: Self = Self { scratch: core::ptr::null_mut(), count: 0 };

    /// Clears the tags that an earlier block may have left, and waits for the other threads.
    ///
    /// # Safety
    ///
    /// Every thread must call it once, before any code of the user's. `scratch` must be in the
    /// block's shared memory, and nothing else may use it.
    #[inline]
    pub unsafe fn start(scratch: *mut Scratch) -> Self {
        if warp::lane() == 0 {
            // SAFETY: the caller's promise, and each warp clears its own.
            (0..2).for_each(|half| unsafe { tag_of(scratch, half, warp::index()).write(0) });
        }
        platform::sync_tagged();
        Self { scratch, count: 0 }
    }

    /// Returns whether the barrier waits for no other thread.
    #[inline]
    pub fn is_alone(&self) -> bool {
        cfg!(any(unix, windows)) && self.scratch.is_null()
    }

    /// Returns once every thread of the block has come with this tag, and called `finish`.
    ///
    /// # Safety
    ///
    /// No earlier call of this barrier may have panicked.
    #[inline]
    #[track_caller]
    pub unsafe fn wait(&mut self, tag: Tag, finish: impl FnOnce()) {
        // SAFETY: the caller's promise.
        unsafe { self.pass(tag, |_| {}, finish) };
    }

    /// Calls `each` with the index of each warp in turn, and the `value` of its first lane.
    ///
    /// # Safety
    ///
    /// As for [`wait`](Self::wait).
    #[inline]
    #[track_caller]
    pub unsafe fn gather<T: Copy + 'static>(&mut self, value: T, mut each: impl FnMut(usize, T)) {
        let (own, tag, len) = (Words::new(value), Tag::of::<T>(), Words::<T>::LEN);
        let scratch = self.scratch;
        let post = |first: usize| {
            move |half| {
                for word in first..len.min(first + SLOT_WORDS) {
                    // SAFETY: only this warp writes its slot, and all have finished reading this half.
                    unsafe {
                        word_of(scratch, half, warp::index(), word - first).write(own.get(word))
                    };
                }
            }
        };
        // SAFETY: the caller's promise.
        let Some(mut half) = (unsafe { self.pass(tag, post(0), || {}) }) else {
            return each(warp::index(), value);
        };
        let mut next = 0;
        while next < warps() {
            let (warp, mut theirs) = (next as usize, own);
            for word in 0..len {
                // A value that is too large for a slot takes a barrier for each warp and part.
                if len > SLOT_WORDS && word.is_multiple_of(SLOT_WORDS) && warp + word > 0 {
                    // SAFETY: the caller's promise.
                    half = unsafe { self.pass(tag, post(word), || {}) }.unwrap_or(half);
                }
                // SAFETY: the warp wrote it before the barrier, and cannot again until the next.
                theirs.set(word, unsafe { word_of(scratch, half, warp, word % SLOT_WORDS).read() });
            }
            // SAFETY: the equal tags show that these words are of the one `T` that it brought.
            each(warp, unsafe { theirs.into_value() });
            next += 1;
        }
    }

    /// Passes a barrier, before which each warp's first lane may `post` words to its slot. Each
    /// thread calls `finish` last, so that what it waits for there overlaps the checks. Returns the
    /// half of the scratch that was used, unless the thread is alone.
    #[inline]
    #[track_caller]
    unsafe fn pass(
        &mut self,
        tag: Tag,
        post: impl FnOnce(usize),
        finish: impl FnOnce(),
    ) -> Option<usize> {
        const MESSAGE: &str = "some threads of the block have ended, or are making another call";
        if self.is_alone() {
            return None;
        }
        let (Tag(tag), half) = (tag.in_block(self.count), self.count as usize % 2);
        if platform::meet(tag) != u64::MAX >> (64 - warp::lanes()) {
            platform::panic_for_missing_threads(MESSAGE);
        }

        // SAFETY: the scratch lasts as long as the block, and its tags are now used atomically.
        let posted = |warp| unsafe { AtomicU64::from_ptr(tag_of(self.scratch, half, warp)) };
        platform::fence_tagged();
        if warp::lane() == 0 {
            post(half);
            platform::fence_tagged();
            posted(warp::index()).store(tag, Relaxed);
        }
        finish();
        platform::sync_tagged();
        let is_same = platform::holds_for_each(warps(), |warp| posted(warp).load(Relaxed) == tag);
        if !is_same {
            platform::panic_for_missing_threads(MESSAGE);
        }
        platform::fence_tagged();
        self.count = self.count.wrapping_add(1);
        Some(half)
    }
}

#[inline]
fn warps() -> u32 {
    (block_threads() as u32).div_ceil(warp::size())
}

#[inline]
fn tag_of(scratch: *mut Scratch, half: usize, warp: usize) -> *mut u64 {
    scratch
        .wrapping_byte_add(offset_of!(Scratch, tags))
        .cast::<u64>()
        .wrapping_add(half * MAX_WARPS + warp)
}

#[inline]
fn word_of(scratch: *mut Scratch, half: usize, warp: usize, word: usize) -> *mut MaybeUninit<u32> {
    let words = scratch.wrapping_byte_add(offset_of!(Scratch, words)).cast::<MaybeUninit<u32>>();
    words.wrapping_add((half * SLOT_WORDS + word) * MAX_WARPS + warp)
}
