//! The Rust side of a host kernel: the loop over a block's threads, and what each thread can do.

use core::cell::Cell;
use core::ops::Deref;

use super::{Exchange, HostBlock, MAX_WARP_SIZE, Site, Votes};
use crate::{Dim3, Pod};

/// The position of one thread of a host kernel in its launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct HostThread {
    /// The thread's position in its block.
    pub thread_idx: Dim3,
    /// The block's position in the grid.
    pub block_idx: Dim3,
    /// The threads in a block.
    pub block_dim: Dim3,
    /// The blocks in the grid.
    pub grid_dim: Dim3,
}

impl HostThread {
    /// Returns the thread's position in the whole grid, along x.
    #[inline]
    pub const fn global_x(&self) -> usize {
        self.block_idx.x as usize * self.block_dim.x as usize + self.thread_idx.x as usize
    }

    /// Returns the thread's position in its block as one number, with x varying fastest.
    #[inline]
    pub const fn rank(&self) -> u32 {
        let Dim3 { x, y, z } = self.thread_idx;
        (z * self.block_dim.y + y) * self.block_dim.x + x
    }
}

/// What the lanes of a warp offered each other.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct WarpValues {
    /// A bit for each lane that took part.
    pub lanes: u64,
    /// The bits of `lanes` whose value is not 0.
    pub ballot: u64,
    /// Each lane's value. Those of other lanes mean nothing.
    pub values: [u64; MAX_WARP_SIZE],
}

impl WarpValues {
    /// Returns the value of `lane`, if it took part.
    #[inline]
    pub fn get(&self, lane: u32) -> Option<u64> {
        let value = self.values.get(lane as usize)?;
        (self.lanes >> lane & 1 == 1).then_some(*value)
    }
}

impl HostBlock {
    /// The body of a [`HostEntry`](super::HostEntry): calls `body` for each thread that the entry
    /// is to run. Mark the closure `#[inline(always)]` for the loop to vectorise.
    ///
    /// # Safety
    ///
    /// `self` and `first` must be the arguments of the entry that is running.
    #[inline(always)]
    pub unsafe fn run_threads(&self, first: Dim3, body: impl Fn(&BlockThread<'_>)) {
        #[cfg(all(target_arch = "x86_64", not(target_feature = "avx2")))]
        if self.has_avx2 && self.has_fast_masks {
            #[target_feature(enable = "avx2,f16c,fma")]
            fn with_avx2(block: &HostBlock, first: Dim3, body: impl Fn(&BlockThread<'_>)) {
                block.thread_loop(first, body);
            }
            // SAFETY: the back end found these features.
            return unsafe { with_avx2(self, first, body) };
        }
        self.thread_loop(first, body);
    }

    #[inline(always)]
    fn thread_loop(&self, first: Dim3, body: impl Fn(&BlockThread<'_>)) {
        let Self { block_idx, block_dim, grid_dim, .. } = *self;
        let Dim3 { mut x, mut y, mut z } = first;
        while z < block_dim.z {
            // Counting from zero lets LLVM keep the index in a vector, not build it at each step.
            for step in 0..block_dim.x.saturating_sub(x) {
                // SAFETY: the sum is below `block_dim.x`.
                let thread_idx = Dim3::new(unsafe { x.unchecked_add(step) }, y, z);
                let position = HostThread { thread_idx, block_idx, block_dim, grid_dim };
                let thread = BlockThread {
                    position,
                    block: self,
                    has_waited: Cell::new(false),
                    steps: Cell::new(0),
                };
                body(&thread);
                // A constant in a kernel that never waits, which leaves a plain counted loop.
                if thread.has_waited.get() {
                    return;
                }
            }
            (x, y, z) = if y + 1 < block_dim.y { (0, y + 1, z) } else { (0, 0, z + 1) };
        }
    }
}

/// A running thread of a host kernel. It dereferences to its position.
#[derive(Debug)]
pub struct BlockThread<'a> {
    position: HostThread,
    block: &'a HostBlock,
    has_waited: Cell<bool>,
    /// A weighted count of the thread's atomic operations since it last seemed to spin.
    steps: Cell<u32>,
}

impl Deref for BlockThread<'_> {
    type Target = HostThread;

    #[inline(always)]
    fn deref(&self) -> &HostThread {
        &self.position
    }
}

impl BlockThread<'_> {
    /// Returns the threads in a warp.
    #[inline]
    pub fn warp_size(&self) -> u32 {
        self.block.warp_size
    }

    /// Returns the thread's position in its warp.
    #[inline]
    pub fn lane(&self) -> u32 {
        self.rank() & (self.warp_size() - 1)
    }

    /// Returns the block's dynamic shared memory, as long as the launch asked for and not
    /// initialised.
    #[inline]
    pub fn dynamic_shared<T>(&self) -> *mut [T] {
        let len = (self.block.shared_bytes as usize).checked_div(size_of::<T>()).unwrap_or(0);
        core::ptr::slice_from_raw_parts_mut(self.block.shared.cast(), len)
    }

    /// Returns a variable in the block's static shared memory, not initialised. `key` tells it from
    /// the kernel's others of the same size: any number, such as the address of a `static`.
    #[inline]
    pub fn static_shared<T>(&self, key: usize) -> *mut T {
        let HostBlock { services, context, .. } = *self.block;
        // SAFETY: a `BlockThread` exists only while its block runs, and on the block's host thread.
        unsafe { (services.shared)(context, key, size_of::<T>(), align_of::<T>()) }.cast()
    }

    /// Waits until each thread of the block has come here or has ended: `__syncthreads`.
    #[inline]
    #[track_caller]
    pub fn sync_threads(&self) {
        sync_threads_voting(self, false);
    }

    /// Returns the `value`, of at most 8 bytes, that the thread at `lane` of this warp passes; the
    /// caller's own if there is no such thread. The whole warp must call it.
    #[inline]
    #[track_caller]
    pub fn shuffle<T: Pod>(&self, value: T, lane: u32) -> T {
        const { assert!(size_of::<T>() <= 8, "a shuffle moves at most 8 bytes") };
        let mut bytes = [0; 8];
        bytes[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value));
        let theirs = exchange(self, u64::MAX, u64::from_ne_bytes(bytes)).get(lane);
        theirs.map_or(value, |bits| {
            bytemuck::pod_read_unaligned(&bits.to_ne_bytes()[..size_of::<T>()])
        })
    }

    /// Returns a bit for each lane that passes `true`. The whole warp must call it.
    #[inline]
    #[track_caller]
    pub fn ballot(&self, vote: bool) -> u64 {
        exchange(self, u64::MAX, vote.into()).ballot
    }

    /// Lets the block's other threads run. A loop that spins until one of them acts must call it.
    #[inline]
    pub fn pause(&self) {
        let HostBlock { services, context, .. } = *self.block;
        self.has_waited.set(true);
        // SAFETY: as in `sync_threads_voting`.
        unsafe { (services.pause)(context, self.rank(), [].as_ptr(), 0) }
    }

    /// Ends the launch with a fault, as a failed `assert` does on a GPU. Unlike a panic, it also
    /// works under `panic = "abort"`.
    #[inline]
    #[track_caller]
    pub fn fail(&self, message: &str) -> ! {
        let HostBlock { services, context, .. } = *self.block;
        let (site, text) = (Site::caller(), message.as_ptr());
        self.has_waited.set(true);
        // SAFETY: the block is running on this host thread, and the length is the message's.
        unsafe { (services.fail)(context, self.rank(), site, text, message.len()) }
    }
}

/// Counts an atomic operation or a fence, and returns whether it is time to pause. After many that
/// changed nothing, the thread is likely to be spinning. The others count for less, since a pause
/// costs the thread a stack of its own.
#[inline]
pub fn seems_to_spin(thread: &BlockThread<'_>, is_idle: bool) -> bool {
    let steps = thread.steps.get() + if is_idle { 256 } else { 1 };
    let seems_to_spin = steps > 256 * 256;
    thread.steps.set(if seems_to_spin { 0 } else { steps });
    seems_to_spin
}

/// As [`sync_threads`](BlockThread::sync_threads), and counts the threads' votes.
#[inline]
#[track_caller]
pub fn sync_threads_voting(thread: &BlockThread<'_>, vote: bool) -> Votes {
    let HostBlock { services, context, .. } = *thread.block;
    thread.has_waited.set(true);
    // SAFETY: the block is running on this host thread, and the loop knows of the wait.
    unsafe { (services.barrier)(context, thread.rank(), Site::caller(), vote) }
}

/// Offers `value` to the warp's lanes in `mask`, and waits until they come here with theirs.
/// `u64::MAX` is the whole warp. Shuffles and votes are made of this.
#[inline]
#[track_caller]
pub fn exchange(thread: &BlockThread<'_>, mask: u64, value: u64) -> WarpValues {
    exchange_of_kind(thread, mask, value, Exchange::AT_ONE_SITE)
}

/// As [`exchange`] with the whole warp, whose other lanes may be at any exchange.
#[inline]
#[track_caller]
pub fn exchange_tags(thread: &BlockThread<'_>, tag: u64) -> WarpValues {
    exchange_of_kind(thread, u64::MAX, tag, Exchange::TAGGED)
}

#[inline]
#[track_caller]
fn exchange_of_kind(thread: &BlockThread<'_>, mask: u64, value: u64, kind: u32) -> WarpValues {
    let HostBlock { services, context, .. } = *thread.block;
    thread.has_waited.set(true);
    let exchange = Exchange { site: Site::caller(), mask, value, kind };
    // SAFETY: as in `sync_threads_voting`; the values are copied before the next wait.
    let warp = unsafe { &*(services.exchange)(context, thread.rank(), &exchange) };
    WarpValues { lanes: warp.lanes & mask, ballot: warp.ballot & mask, values: warp.values }
}
