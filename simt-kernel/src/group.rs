//! The groups of threads that can own part of an output: warps, blocks, and the whole grid.
//!
//! A thread's place follows from the launch alone, and no two threads have the same.

use crate::out::Stride;
use crate::platform;
use crate::{block_idx, block_threads, global_index, grid_dim, grid_threads, thread_rank, warp};

/// Who owns each part of an output: [`ByWarp`], [`ByBlock`] or [`ByGrid`]. It is sealed.
#[diagnostic::on_unimplemented(message = "an output is owned `ByWarp`, `ByBlock` or `ByGrid`")]
pub trait Owner: sealed::Sealed {}

/// Each part belongs to a warp. Warps are counted block by block, short ones included.
#[derive(Clone, Copy, Debug)]
pub enum ByWarp {}

/// Each part belongs to a block. Blocks are counted with x fastest.
#[derive(Clone, Copy, Debug)]
pub enum ByBlock {}

/// All parts belong to the launch as a whole.
#[derive(Clone, Copy, Debug)]
pub enum ByGrid {}

mod sealed {
    /// A thread is number `rank` of the `threads` in its group, which is number `group` of `groups`.
    #[derive(Clone, Copy, Debug)]
    pub struct Place {
        pub group: usize,
        pub groups: usize,
        pub rank: usize,
        pub threads: usize,
        pub is_grid: bool,
    }

    pub trait Sealed: 'static {
        fn place() -> Place;
    }
}
pub(crate) use sealed::Place;

impl Place {
    /// Returns what `part` makes of each index below `len` that the thread's group owns. It is also
    /// given `len` itself. LLVM threads no jumps for a GPU, and of a part that was made in a branch
    /// it would forget all that it knows, such as the alignment.
    #[inline]
    pub(crate) fn parts<P>(self, len: usize, part: impl Fn(usize) -> P) -> impl Iterator<Item = P> {
        let mut next = self.group;
        core::iter::from_fn(move || {
            let index = next.min(len);
            next = index + self.groups;
            let mut item = Some(part(index));
            if index == len {
                item = None;
            }
            item
        })
    }

    /// Returns which of a part's `len` elements the thread owns.
    #[inline]
    pub(crate) fn elements(self, len: usize) -> Stride {
        if self.is_grid {
            return Stride::in_memory(self.rank.min(len), self.threads.min(len), len);
        }
        // Most groups own one part, and would only lose by work that is moved out of their loop.
        let threads = self.threads as u32;
        Stride::in_memory(
            platform::pinned(self.rank as u32, threads) as usize,
            threads as usize,
            len,
        )
    }
}

impl Owner for ByWarp {}
impl Owner for ByBlock {}
impl Owner for ByGrid {}

impl sealed::Sealed for ByWarp {
    #[inline]
    fn place() -> Place {
        let (block, size) = (ByBlock::place(), warp::size() as usize);
        let warps = block.threads.div_ceil(size);
        Place {
            group: block.group * warps + warp::index(),
            groups: block.groups * warps,
            rank: block.rank % size,
            threads: warp::lanes() as usize,
            is_grid: false,
        }
    }
}

impl sealed::Sealed for ByBlock {
    #[inline]
    fn place() -> Place {
        let (block, grid) = (block_idx(), grid_dim());
        let row = block.z as usize * grid.y as usize + block.y as usize;
        Place {
            group: row * grid.x as usize + block.x as usize,
            groups: grid.x as usize * grid.y as usize * grid.z as usize,
            rank: thread_rank(),
            threads: block_threads(),
            is_grid: false,
        }
    }
}

impl sealed::Sealed for ByGrid {
    #[inline]
    fn place() -> Place {
        Place { group: 0, groups: 1, rank: global_index(), threads: grid_threads(), is_grid: true }
    }
}

/// Returns the thread's rank and its block's size, and tells the compiler that one is below the
/// other. A kernel that asserts the size then has loops and bounds that are constants.
#[inline]
pub(crate) fn rank_and_threads() -> (u32, u32) {
    let (rank, threads) = (thread_rank() as u32, block_threads() as u32);
    // SAFETY: a thread is one of its block's.
    unsafe { core::hint::assert_unchecked(rank < threads) };
    (rank, threads)
}

/// Calls `each` with the indices of [`block_stride`](crate::block_stride), for a `len` that fits
/// shared memory. The loop is the same for all threads, so it unrolls if the block's size is known.
#[inline]
pub(crate) fn for_each_in_block(len: usize, mut each: impl FnMut(usize)) {
    let (rank, threads) = rank_and_threads();
    let (rank, threads, mut start) = (platform::pinned(rank, threads), platform::step(threads), 0);
    while start < len as u32 {
        if start + rank < len as u32 {
            each((start + rank) as usize);
        }
        start += threads;
    }
}
