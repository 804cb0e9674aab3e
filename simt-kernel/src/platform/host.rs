//! The host: a thread of a launch on the CPU back end, or else the one that a test has chosen.

use core::cell::Cell;
use core::mem::MaybeUninit;
use core::ptr::NonNull;
use core::sync::atomic::{self, AtomicI32, AtomicI64, AtomicU32, AtomicU64, Ordering};

use simt_abi::HostThread;
use simt_abi::host::{BlockThread, WarpValues};

use crate::Dim3;
use crate::atomic::Update;

std::thread_local! {
    /// The kernel's thread that runs on this host thread now.
    static LAUNCHED: Cell<Option<NonNull<BlockThread<'static>>>> = const { Cell::new(None) };
    /// The thread that a kernel runs as outside a launch.
    static CHOSEN: Cell<TestThread> = const { Cell::new(TestThread::ALONE) };
}

/// Puts a thread-local value back as it was.
struct Restore<T: Copy + 'static>(&'static std::thread::LocalKey<Cell<T>>, T);

impl<T: Copy> Restore<T> {
    #[inline]
    fn after_setting(key: &'static std::thread::LocalKey<Cell<T>>, value: T) -> Self {
        Self(key, key.replace(value))
    }
}

impl<T: Copy> Drop for Restore<T> {
    #[inline]
    fn drop(&mut self) {
        self.0.set(self.1);
    }
}

/// Runs `body` as this thread of a launch.
#[inline(always)]
pub(crate) fn enter<R>(thread: &BlockThread<'_>, body: impl FnOnce() -> R) -> R {
    let _restore = Restore::after_setting(&LAUNCHED, Some(NonNull::from(thread).cast()));
    body()
}

pub(crate) fn is_launched() -> bool {
    LAUNCHED.get().is_some()
}

#[inline]
fn launched<'a>() -> Option<&'a BlockThread<'a>> {
    // SAFETY: `enter` takes the pointer away before the thread ends, and callers do not keep it.
    LAUNCHED.get().map(|thread| unsafe { thread.cast().as_ref() })
}

/// Returns the launched thread, for a call that yields to others of its block. No thread is current
/// until the guard is dropped, since a wait may never return.
#[inline]
fn waiting<'a>() -> Option<(&'a BlockThread<'a>, impl Drop)> {
    Some((launched()?, Restore::after_setting(&LAUNCHED, None)))
}

/// One thread of a launch that never happens, for calling a kernel as a plain function.
///
/// Barriers return at once, shuffles return the thread's own value, and it alone votes. Outside
/// [`run`](Self::run), a kernel is the only thread of its grid.
///
/// ```
/// use simt_kernel::{TestThread, prelude::*};
///
/// #[kernel]
/// fn number(mut output: Out<u32>) {
///     output[global_index()] = global_index() as u32;
/// }
///
/// let mut output = [0; 8];
/// TestThread::new(2, 4).block(1).thread(2).run(|| number(Out::new(&mut output)));
/// assert_eq!(output, [0, 0, 0, 0, 0, 0, 6, 0]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TestThread {
    position: HostThread,
    warp_size: u32,
}

impl TestThread {
    const ALONE: Self = {
        let (origin, one) = (Dim3::new(0, 0, 0), Dim3::single(1));
        let position =
            HostThread { thread_idx: origin, block_idx: origin, block_dim: one, grid_dim: one };
        Self { position, warp_size: 32 }
    };

    /// Makes the first thread of the first block, in a launch of this shape with warps of 32.
    pub fn new(blocks: impl Into<Dim3>, threads: impl Into<Dim3>) -> Self {
        let (grid_dim, block_dim) = (blocks.into(), threads.into());
        Self { position: HostThread { grid_dim, block_dim, ..Self::ALONE.position }, ..Self::ALONE }
    }

    /// Chooses the block at `x` of a grid with one dimension.
    #[must_use]
    pub fn block(self, x: u32) -> Self {
        self.block_at(x, 0, 0)
    }

    /// Chooses the block at this position.
    #[must_use]
    pub fn block_at(mut self, x: u32, y: u32, z: u32) -> Self {
        self.position.block_idx = Dim3::new(x, y, z);
        self
    }

    /// Chooses the thread at `x` of a block with one dimension.
    #[must_use]
    pub fn thread(self, x: u32) -> Self {
        self.thread_at(x, 0, 0)
    }

    /// Chooses the thread at this position in its block.
    #[must_use]
    pub fn thread_at(mut self, x: u32, y: u32, z: u32) -> Self {
        self.position.thread_idx = Dim3::new(x, y, z);
        self
    }

    /// Sets the threads in a warp: 32 or 64.
    #[must_use]
    pub fn warp_size(self, warp_size: u32) -> Self {
        Self { warp_size, ..self }
    }

    /// Calls `body` as the chosen thread.
    ///
    /// # Panics
    ///
    /// If no launch could have such a thread, or if it is called from a launched kernel.
    #[track_caller]
    pub fn run<R>(self, body: impl FnOnce() -> R) -> R {
        let HostThread { thread_idx, block_idx, block_dim, grid_dim } = self.position;
        let inside = |at: Dim3, size: Dim3| at.x < size.x && at.y < size.y && at.z < size.z;
        assert!(inside(block_idx, grid_dim), "a {grid_dim} grid has no block at {block_idx:?}");
        assert!(
            inside(thread_idx, block_dim),
            "a {block_dim} block has no thread at {thread_idx:?}"
        );
        assert!(
            count_threads(Dim3::single(1), block_dim).is_some_and(|threads| threads <= 1024)
                && count_threads(grid_dim, block_dim).is_some(),
            "a {grid_dim} grid of {block_dim} blocks is too large"
        );
        assert!(matches!(self.warp_size, 32 | 64), "a warp has 32 or 64 threads");
        assert!(!is_launched(), "a launched thread cannot become another");
        let _restore = Restore::after_setting(&CHOSEN, self);
        body()
    }
}

/// Counts the threads of a launch, or returns `None` if the count overflows.
#[inline]
pub(crate) fn count_threads(blocks: Dim3, threads: Dim3) -> Option<isize> {
    [blocks.x, blocks.y, blocks.z, threads.x, threads.y, threads.z]
        .into_iter()
        .try_fold(1_isize, |count, extent| count.checked_mul(extent.try_into().ok()?))
}

macro_rules! positions {
    ($($name:ident),*) => {$(
        #[inline]
        pub(crate) fn $name() -> Dim3 {
            launched().map_or_else(|| CHOSEN.get().position.$name, |thread| thread.$name)
        }
    )*};
}
positions!(thread_idx, block_idx, block_dim, grid_dim);

#[inline]
pub(crate) fn warp_size() -> u32 {
    launched().map_or_else(|| CHOSEN.get().warp_size, BlockThread::warp_size)
}

#[inline]
pub(crate) fn lane() -> u32 {
    crate::thread_rank() as u32 & (warp_size() - 1)
}

#[inline]
pub(crate) fn target_capability() -> u32 {
    0
}

/// Only entry points ask, and so only in a launch.
#[inline]
pub(crate) fn shared_memory() -> *mut u8 {
    launched().map_or(core::ptr::null_mut(), |thread| thread.dynamic_shared::<u8>().cast())
}

#[inline]
#[track_caller]
pub(crate) fn sync_threads() {
    if let Some((thread, _resume)) = waiting() {
        thread.sync_threads();
    }
}

/// A block's threads share one host thread, and the meeting before it does the waiting.
#[inline]
pub(crate) fn sync_warp() {}

/// All such barriers are one place to the back end, and the tags tell them apart.
#[inline]
pub(crate) fn sync_tagged() {
    sync_threads();
}

/// A block's threads share one host thread.
#[inline]
pub(crate) fn fence_tagged() {}

#[inline]
#[track_caller]
pub(crate) fn shuffle(mut word: MaybeUninit<u32>, lane: u32) -> MaybeUninit<u32> {
    let Some((thread, _resume)) = waiting() else { return word };
    // SAFETY: for all that the compiler knows, the assembly has initialised any padding.
    let bits = unsafe {
        core::arch::asm!("/* {} */", in(reg) word.as_mut_ptr(), options(nostack, preserves_flags));
        word.assume_init()
    };
    let theirs = thread.shuffle(bits, lane);
    MaybeUninit::new(if lane == thread.lane() { bits } else { theirs })
}

/// Returns what each live lane of the warp passes, unless there is no launch. All such calls are one
/// place to the back end, and the tags tell them apart.
#[inline]
fn exchange(value: u64) -> Option<WarpValues> {
    let (thread, _resume) = waiting()?;
    Some(simt_abi::host::exchange(thread, u64::MAX, value))
}

#[inline]
pub(crate) fn meet(tag: u64) -> u64 {
    // Once a launch has failed, a destructor's exchanges return at once, with no lanes.
    let met = waiting().map(|(thread, _resume)| simt_abi::host::exchange_tags(thread, tag));
    let met = met.filter(|met| met.lanes != 0);
    let Some(WarpValues { lanes, values, .. }) = met else { return 1 << lane() };
    let (mut left, mut is_same) = (lanes, true);
    while left != 0 {
        is_same &= values[left.trailing_zeros() as usize] == tag;
        left &= left - 1;
    }
    if is_same { lanes } else { 0 }
}

pub(crate) use {super::copy_now as start_copy, meet as converge};

#[inline]
pub(crate) fn finish_copies() {}

#[inline]
pub(crate) fn offer(word: u32) -> impl Fn(u32) -> u32 {
    let offered = exchange(word.into());
    move |lane| offered.as_ref().and_then(|all| all.get(lane)).map_or(word, |theirs| theirs as u32)
}

/// Each lane does all the work, which costs less than a vote.
#[inline]
pub(crate) fn holds_for_each(len: u32, test: impl Fn(usize) -> bool) -> bool {
    (0..len as usize).all(test)
}

#[inline]
#[track_caller]
pub(crate) fn ballot(vote: bool) -> u64 {
    match waiting() {
        Some((thread, _resume)) => thread.ballot(vote),
        None => u64::from(vote) << lane(),
    }
}

#[inline]
pub(crate) fn pause() {
    if let Some((thread, _resume)) = waiting() {
        thread.pause();
    }
}

/// Notes an atomic operation or a fence, which is idle if it changed nothing. A thread that seems to
/// be spinning lets the others of its block run, as a card would.
#[inline]
pub(crate) fn note_step(is_idle: bool) {
    if launched().is_some_and(|thread| simt_abi::host::seems_to_spin(thread, is_idle)) {
        pause();
    }
}

/// A block's threads share one host thread.
#[inline]
pub(crate) fn fence_block() {
    atomic::compiler_fence(Ordering::SeqCst);
    note_step(true);
}

#[inline]
pub(crate) fn fence_device() {
    atomic::fence(Ordering::SeqCst);
    note_step(true);
}

pub(crate) use fence_device as fence_system;

macro_rules! updates {
    ($name:ident, $word:ident, $unsigned:ident, $signed:ident, $float:ident) => {
        #[inline]
        pub(crate) unsafe fn $name(word: *mut $word, update: Update, value: $word) -> $word {
            use Ordering::Relaxed;
            // SAFETY: the caller passes an aligned word that is only used atomically.
            let signed = unsafe { $signed::from_ptr(word.cast()) };
            // SAFETY: the same.
            let word = unsafe { $unsigned::from_ptr(word) };
            let add = |held| (<$float>::from_bits(held) + <$float>::from_bits(value)).to_bits();
            let earlier = match update {
                Update::Swap => word.swap(value, Relaxed),
                Update::Add => word.fetch_add(value, Relaxed),
                Update::And => word.fetch_and(value, Relaxed),
                Update::Or => word.fetch_or(value, Relaxed),
                Update::Xor => word.fetch_xor(value, Relaxed),
                Update::SignedMin => signed.fetch_min(value.cast_signed(), Relaxed).cast_unsigned(),
                Update::SignedMax => signed.fetch_max(value.cast_signed(), Relaxed).cast_unsigned(),
                Update::UnsignedMin => word.fetch_min(value, Relaxed),
                Update::UnsignedMax => word.fetch_max(value, Relaxed),
                Update::FloatAdd => word.update(Relaxed, Relaxed, add),
            };
            note_step(word.load(Relaxed) == earlier);
            earlier
        }
    };
}
updates!(update_32, u32, AtomicU32, AtomicI32, f32);
updates!(update_64, u64, AtomicU64, AtomicI64, f64);

macro_rules! instructions {
    ($($float:ident),*) => {$(
        pub(crate) mod $float {
            instructions!(@ $float: mul_add(x, factor, addend), sqrt(x), floor(x), ceil(x), trunc(x),
                round_ties_even(x));
        }
    )*};
    (@ $float:ident: $($name:ident($($arg:ident),*)),*) => {$(
        #[inline]
        pub(crate) fn $name($($arg: $float),*) -> $float {
            <$float>::$name($($arg),*)
        }
    )*};
}
instructions!(f32, f64);

pub(crate) use libm::{cosf as fast_cos, exp2f as fast_exp2, log2f as fast_log2, sinf as fast_sin};

#[inline]
pub(crate) fn fast_rsqrt(x: f32) -> f32 {
    x.sqrt().recip()
}

#[doc(hidden)]
#[macro_export]
macro_rules! __entry {
    ($($gpu_only:tt)*) => {};
}

#[doc(hidden)]
#[macro_export]
macro_rules! __on_host {
    ($($item:item)*) => { $($item)* };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __export {
    ($($gpu_only:tt)*) => {};
}
