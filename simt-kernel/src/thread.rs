//! A thread's position in its launch, and the barriers and fences that synchronise it with others.

use crate::{Dim3, platform};

/// Returns the thread's position in its block.
#[doc(alias = "threadIdx")]
#[inline]
pub fn thread_idx() -> Dim3 {
    platform::thread_idx()
}

/// Returns the block's position in the grid.
#[doc(alias = "blockIdx")]
#[inline]
pub fn block_idx() -> Dim3 {
    platform::block_idx()
}

/// Returns the number of threads in a block, along each axis.
#[doc(alias = "blockDim")]
#[inline]
pub fn block_dim() -> Dim3 {
    platform::block_dim()
}

/// Returns the number of blocks in the grid, along each axis.
#[doc(alias = "gridDim")]
#[inline]
pub fn grid_dim() -> Dim3 {
    platform::grid_dim()
}

/// Returns the thread's position in its block as one number, with x varying fastest.
#[inline]
pub fn thread_rank() -> usize {
    let (thread, block) = (thread_idx(), block_dim());
    ((thread.z * block.y + thread.y) * block.x + thread.x) as usize
}

/// Returns the number of threads in a block.
#[inline]
pub fn block_threads() -> usize {
    let block = block_dim();
    (block.x * block.y * block.z) as usize
}

/// Returns the thread's position among all of the launch, below [`grid_threads`]. No two threads
/// have the same, whatever the grid's shape: blocks are counted with x fastest, and so are their
/// threads.
#[inline]
pub fn global_index() -> usize {
    let (block, grid) = (block_idx(), grid_dim());
    if platform::is_compact() {
        return (block.x * block_dim().x + thread_idx().x) as usize;
    }
    let row = block.z as usize * grid.y as usize + block.y as usize;
    (row * grid.x as usize + block.x as usize) * block_threads() + thread_rank()
}

/// Returns the number of threads in the launch.
#[inline]
pub fn grid_threads() -> usize {
    let grid = grid_dim();
    if platform::is_compact() {
        return (grid.x * block_dim().x) as usize;
    }
    grid.x as usize * grid.y as usize * grid.z as usize * block_threads()
}

/// Returns the thread's position in the whole grid, along x, y and z.
#[inline]
pub fn global_position() -> (usize, usize, usize) {
    let (thread, block, size) = (thread_idx(), block_idx(), block_dim());
    let along = |thread, block, size| block as usize * size as usize + thread as usize;
    (
        along(thread.x, block.x, size.x),
        along(thread.y, block.y, size.y),
        along(thread.z, block.z, size.z),
    )
}

/// Returns this thread's share of `0..len`: [`global_index`], then every [`grid_threads`]th index
/// after it. Between them, the threads of any launch visit each index once.
#[inline]
pub fn grid_stride(len: usize) -> impl Iterator<Item = usize> + Clone {
    crate::out::Stride::over_grid(len.min(isize::MAX as usize))
}

/// Returns the target that this code was built for, as a number: 90 for `sm_90`, 90402 for
/// `gfx942`, 110000 for `gfx1100`, and 0 on the CPU. The card itself may be newer.
///
/// It is a constant in each image, so a branch on it may hold `asm!` that older targets lack.
#[doc(alias = "__CUDA_ARCH__")]
#[inline]
pub fn target_capability() -> u32 {
    platform::target_capability()
}

/// Returns this thread's share of `0..len` within its block: [`thread_rank`], then every
/// [`block_threads`]th index after it.
#[inline]
pub fn block_stride(len: usize) -> impl Iterator<Item = usize> + Clone {
    crate::out::Stride::new(thread_rank(), block_threads(), len)
}

/// Reads the element at [`global_index`].
///
/// # Safety
///
/// That element must exist and be initialised, and no other thread may be writing it.
#[inline]
pub unsafe fn read_by_thread<T: Copy>(elements: *const T) -> T {
    // SAFETY: the caller's promise.
    unsafe { elements.add(global_index()).read() }
}

/// Writes the element at [`global_index`].
///
/// # Safety
///
/// That element must exist, and no other thread may be reading or writing it.
#[inline]
pub unsafe fn write_by_thread<T: Copy>(elements: *mut T, value: T) {
    // SAFETY: the caller's promise.
    unsafe { elements.add(global_index()).write(value) }
}

/// Waits until each thread of the block has come here or has ended. What they wrote before is
/// visible after. The CPU back end reports threads that wait at different places.
#[doc(alias = "__syncthreads", alias = "barrier")]
#[inline]
#[track_caller]
pub fn sync_threads() {
    platform::sync_threads();
}

/// Orders this thread's reads and writes, as the other threads of its block see them.
#[doc(alias = "__threadfence_block")]
#[inline]
pub fn fence_block() {
    platform::fence_block();
}

/// Orders this thread's reads and writes, as every thread of the device sees them.
#[doc(alias = "__threadfence")]
#[inline]
pub fn fence_device() {
    platform::fence_device();
}

/// Orders this thread's reads and writes, as the host and other devices see them too.
#[doc(alias = "__threadfence_system")]
#[inline]
pub fn fence_system() {
    platform::fence_system();
}

/// Lets the block's other threads run, which on the CPU take turns. On a GPU it does nothing.
///
/// A loop that spins needs it only if it is outside the kernel's own function, and has neither a
/// fence nor a method of [`Atomic`](crate::Atomic).
///
/// AMD's cards run a warp's threads in step, so there a thread may only wait for another warp.
///
/// ```
/// use simt_kernel::prelude::*;
///
/// /// Thread 0 waits for thread 64, which is in another warp on every card.
/// #[kernel]
/// fn hand_over(flag: &[Atomic<u32>]) {
///     if thread_rank() == 64 {
///         flag[0].store(1);
///     }
///     while thread_rank() == 0 && flag[0].load() == 0 {
///         pause();
///     }
/// }
/// ```
#[doc(alias = "__nanosleep", alias = "spin_loop", alias = "yield_now")]
#[inline]
pub fn pause() {
    platform::pause();
}
