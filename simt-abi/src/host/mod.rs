//! How the CPU back end calls a kernel that was compiled for the host.
//!
//! It is a C ABI, which hand-written Rust ([`host_kernel!`](crate::host_kernel)), generated Rust
//! and C++ all meet. The loop over a block's threads is part of the kernel's own [`HostEntry`], so
//! that the compiler can vectorise it. Only a thread that waits for others calls back.

mod kernel;
mod thread;

use core::ffi::{c_char, c_void};
use core::panic::Location;

#[doc(hidden)]
pub use kernel::Arguments;
pub use kernel::{HostGlobal, HostKernel, KernelDetails};
pub use thread::{
    BlockThread, HostThread, WarpValues, exchange, exchange_tags, seems_to_spin,
    sync_threads_voting,
};

use crate::Dim3;

/// The version of everything in this module. The back end refuses code built for another.
pub const ABI_VERSION: u32 = 2;

/// The most threads that a warp may have.
pub const MAX_WARP_SIZE: usize = 64;

/// Runs the threads of a block one after another, x fastest, starting with `first`. It returns
/// after the block's last thread, or as soon as a thread that has waited (see [`HostServices`])
/// ends: the back end starts the later threads on other stacks.
///
/// `args` holds the arguments where [`HostKernel::params`] says, at any alignment. A block stays
/// on one host thread, which runs no other block meanwhile. When a launch fails, the threads that
/// are waiting end there. Those of a Rust kernel unwind, with [`Cancelled`] as the payload.
pub type HostEntry =
    unsafe extern "C-unwind" fn(block: *const HostBlock, args: *const u8, first: Dim3);

/// The payload that unwinds a waiting thread when its launch has failed.
#[derive(Clone, Copy, Debug)]
pub struct Cancelled;

/// What the threads of one block have in common. It does not change while the block runs.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct HostBlock {
    /// The block's position in the grid.
    pub block_idx: Dim3,
    /// The threads in a block.
    pub block_dim: Dim3,
    /// The blocks in the grid.
    pub grid_dim: Dim3,
    /// The threads in a warp: 32 or 64.
    pub warp_size: u32,
    /// Whether the processor has AVX2, F16C and FMA.
    pub has_avx2: bool,
    /// Whether it also runs AVX2's masked loads and stores at full speed. LLVM needs them to
    /// vectorise a loop whose body is guarded, as in `if i < n`.
    pub has_fast_masks: bool,
    /// The length of `shared`, in bytes.
    pub shared_bytes: u32,
    /// The dynamic shared memory, aligned to 256 bytes and not initialised. It is at the same
    /// address for all blocks that one host thread ever runs.
    pub shared: *mut u8,
    /// What a thread may ask of the back end.
    pub services: &'static HostServices,
    /// The back end's own state, which is the first argument of each service.
    pub context: *mut c_void,
    /// A word for the barrier of a cooperative launch, which starts at zero. It is null in others.
    pub grid_word: *mut u32,
}

/// The calls from a kernel to the back end. `rank` is the caller's position in its block, counted
/// with x fastest. A thread has *waited* once it has called any of the first four.
/// Nobody waits for a thread that has ended.
#[derive(Debug)]
#[repr(C)]
pub struct HostServices {
    /// Waits until the block's threads are all at the barrier at `site`, and counts their votes.
    pub barrier: unsafe extern "C-unwind" fn(
        context: *mut c_void,
        rank: u32,
        site: Site,
        vote: bool,
    ) -> Votes,
    /// Waits until the lanes in the mask have each offered a value, and returns them all; read them
    /// before waiting again. The result may also cover other lanes, which met at the same time.
    pub exchange: unsafe extern "C-unwind" fn(
        context: *mut c_void,
        rank: u32,
        exchange: *const Exchange,
    ) -> *const WarpValues,
    /// Waits until no lane of the warp can still get as far as the caller, and returns the lanes
    /// that have got exactly as far. `progress` has `len` levels. With `may_part`, it waits only
    /// so long for lanes that spin.
    pub converge: unsafe extern "C-unwind" fn(
        context: *mut c_void,
        rank: u32,
        progress: *const Level,
        len: usize,
        may_part: bool,
    ) -> u64,
    /// Lets the block's other threads run, for a loop that spins until one of them acts. A thread
    /// that keeps no track of its progress passes no levels, at an address that is not null.
    pub pause: unsafe extern "C-unwind" fn(
        context: *mut c_void,
        rank: u32,
        progress: *const Level,
        len: usize,
    ),
    /// The block's static shared variable that `key` and the layout name, not initialised.
    pub shared: unsafe extern "C-unwind" fn(
        context: *mut c_void,
        key: usize,
        bytes: usize,
        align: usize,
    ) -> *mut u8,
    /// Ends the launch with a fault that quotes the `len` bytes of `message`.
    pub fail: unsafe extern "C-unwind" fn(
        context: *mut c_void,
        rank: u32,
        site: Site,
        message: *const u8,
        len: usize,
    ) -> !,
}

/// One lane's part in a shuffle, a vote or the like.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Exchange {
    /// Where the lane is.
    pub site: Site,
    /// The lanes that take part, of which the caller is one.
    pub mask: u64,
    /// What the lane offers.
    pub value: u64,
    /// What sort of call it is. Lanes meet if they pass the same.
    pub kind: u32,
}

impl Exchange {
    /// The kind whose lanes must also be at the same site. The lanes of any other may be anywhere.
    pub const AT_ONE_SITE: u32 = 0;
    /// The kind that meets any other. Its lanes tell by the values whether all make the same call.
    pub const TAGGED: u32 = u32::MAX;
}

/// Where a thread is in one of the functions, loops and conditional expressions that it is in.
///
/// A thread's *progress* is its levels, outermost first. Of two lanes, the one whose progress
/// compares as less is behind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C)]
pub struct Level {
    /// The number of its statement or operand. Later ones have greater numbers.
    pub place: u32,
    /// The calls and the turns of a loop that it has finished there.
    pub steps: u32,
}

/// A place in a kernel's source.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Site {
    /// The file's name, which ends with a NUL and lives as long as the kernel.
    pub file: *const c_char,
    /// The line, from 1.
    pub line: u32,
}

impl Site {
    /// Returns where the caller was called from, as `#[track_caller]` sees it.
    #[inline(always)]
    #[track_caller]
    pub const fn caller() -> Self {
        let location = Location::caller();
        Self { file: location.file_as_c_str().as_ptr(), line: location.line() }
    }
}

/// The outcome of a barrier.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Votes {
    /// The threads that voted `true`.
    pub yes: u32,
    /// The threads that voted `false`.
    pub no: u32,
}
