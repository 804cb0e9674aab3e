//! AMD's cards.

use core::f32::consts::TAU;
use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::gpu::position;
use crate::Dim3;

position!(thread_idx, "llvm.amdgcn.workitem.id");
position!(block_idx, "llvm.amdgcn.workgroup.id");

/// The start of HSA's dispatch packet, which is all that a code object of version 4 has.
#[repr(C)]
struct Dispatch {
    header: [u16; 2],
    block_dim: [u16; 4],
    grid_threads: [u32; 3],
    stack_bytes: u32,
}

/// The start of the arguments that the runtime adds from version 5, which are quicker to read.
#[repr(C)]
struct HiddenArguments {
    grid_dim: [u32; 3],
    block_dim: [u16; 3],
}

unsafe extern "C" {
    #[link_name = "__simt_sync_threads"]
    pub(crate) safe fn sync_threads();
    #[link_name = "__simt_sync_warp"]
    pub(crate) safe fn sync_warp();
    #[link_name = "__simt_warp_size"]
    pub(crate) safe fn warp_size() -> u32;
    #[link_name = "__simt_live_lanes"]
    safe fn live_lanes_of_warps() -> *mut u64;
    #[link_name = "__simt_end_lane"]
    safe fn end_lane() -> !;
    #[link_name = "__simt_end_warp"]
    safe fn end_warp() -> !;
    #[link_name = "__simt_stack_margin"]
    safe fn stack_margin() -> u32;
    #[link_name = "__simt_dispatch"]
    safe fn dispatch() -> &'static Dispatch;
    #[link_name = "__simt_hidden_arguments"]
    safe fn hidden_arguments() -> *const HiddenArguments;
    #[link_name = "__simt_by_version"]
    safe fn by_version(version_4: u32, later: u32) -> u32;

    #[link_name = "llvm.returnaddress"]
    safe fn return_address(callers: u32) -> *const u8;
    #[link_name = "llvm.amdgcn.mbcnt.lo"]
    safe fn count_lanes_below_32(lanes: u32, start: u32) -> u32;
    #[link_name = "llvm.amdgcn.mbcnt.hi"]
    safe fn count_lanes_from_32(lanes: u32, start: u32) -> u32;
    #[link_name = "llvm.amdgcn.ds.bpermute"]
    safe fn permute(byte_offset: u32, word: MaybeUninit<u32>) -> MaybeUninit<u32>;
    #[link_name = "llvm.amdgcn.readfirstlane.i64"]
    safe fn of_first_lane(value: u64) -> u64;
    #[link_name = "llvm.amdgcn.ballot.i64"]
    pub(crate) safe fn ballot(vote: bool) -> u64;

    #[link_name = "llvm.amdgcn.exp2.f32"]
    pub(crate) safe fn fast_exp2(x: f32) -> f32;
    #[link_name = "llvm.amdgcn.log.f32"]
    pub(crate) safe fn fast_log2(x: f32) -> f32;
    #[link_name = "llvm.amdgcn.sin.f32"]
    safe fn sin_of_turns(x: f32) -> f32;
    #[link_name = "llvm.amdgcn.cos.f32"]
    safe fn cos_of_turns(x: f32) -> f32;
    #[link_name = "llvm.amdgcn.rcp.f32"]
    pub(crate) safe fn fast_recip(x: f32) -> f32;
    #[link_name = "llvm.amdgcn.rsq.f32"]
    pub(crate) safe fn fast_rsqrt(x: f32) -> f32;
}

/// Returns whether the runtime adds [`HiddenArguments`]. An `Option` of them would leave a test for
/// null, after which LLVM no longer knows which are used, and asks the runtime for all.
#[inline]
fn has_hidden_arguments() -> bool {
    by_version(0, 1) == 1
}

/// Returns the launch's last argument. In every version it ends where the runtime's own would
/// begin, and unlike the start of the arguments, that address reaches functions that are not
/// inlined.
#[inline]
pub(super) fn launch_argument() -> u64 {
    // SAFETY: every entry point has that parameter, and both lists are aligned to 8 bytes.
    unsafe { hidden_arguments().cast::<u64>().wrapping_sub(1).read() }
}

#[inline]
fn axes(along: impl Fn(usize) -> u32) -> Dim3 {
    Dim3::new(along(0), along(1), along(2))
}

#[inline]
pub(crate) fn block_dim() -> Dim3 {
    if has_hidden_arguments() {
        // SAFETY: they are there in this version.
        axes(|axis| unsafe { (*hidden_arguments()).block_dim[axis] }.into())
    } else {
        axes(|axis| dispatch().block_dim[axis].into())
    }
}

#[inline]
pub(crate) fn grid_dim() -> Dim3 {
    let blocks =
        |axis: usize| dispatch().grid_threads[axis] / u32::from(dispatch().block_dim[axis]).max(1);
    if has_hidden_arguments() {
        // SAFETY: they are there in this version.
        axes(|axis| unsafe { (*hidden_arguments()).grid_dim[axis] })
    } else {
        axes(blocks)
    }
}

#[inline]
pub(crate) fn lane() -> u32 {
    count_lanes_from_32(u32::MAX, count_lanes_below_32(u32::MAX, 0))
}

#[inline]
pub(crate) fn shuffle(word: MaybeUninit<u32>, lane: u32) -> MaybeUninit<u32> {
    permute(lane * 4, word)
}

#[inline]
pub(super) fn all(vote: bool) -> bool {
    ballot(!vote) == 0
}

/// A warp runs in step, and a lane that is on the other side of a branch looks like one that has
/// ended. So the warp notes which lanes came, and one that was missing must never come again.
#[inline]
pub(crate) fn meet(tag: u64) -> u64 {
    // These barriers are no instructions. Without them LLVM would make one load, or one store, for
    // both sides of a branch.
    sync_warp();
    let (noted, here) = (live_lanes(), ballot(true));
    let before = of_first_lane(noted.load(Relaxed));
    if here != before {
        noted.store(here & before, Relaxed);
    }
    sync_warp();
    if converge(tag) & before == here { here } else { 0 }
}

#[inline]
pub(crate) fn converge(tag: u64) -> u64 {
    ballot(tag == of_first_lane(tag))
}

/// Returns the word of shared memory that has the lanes which came to all this warp's meetings.
#[inline]
fn live_lanes() -> &'static AtomicU64 {
    // SAFETY: the glue has a word for each warp, which is only used atomically.
    unsafe { AtomicU64::from_ptr(live_lanes_of_warps().add(crate::warp::index())) }
}

/// `simt-build` starts each kernel that can reach [`meet`] with a call of this.
#[unsafe(export_name = "__simt_start_warp")]
extern "C" fn start_warp() {
    live_lanes().store(ballot(true), Relaxed);
}

/// A block has one barrier, which any other call may have opened. So the tags need fences too.
pub(crate) use {super::gpu::fence_block as fence_tagged, sync_threads as sync_tagged};

pub(crate) use super::copy_now as start_copy;

#[inline]
pub(crate) fn finish_copies() {}

#[inline]
pub(crate) fn fast_sin(x: f32) -> f32 {
    sin_of_turns(x * (1.0 / TAU))
}

#[inline]
pub(crate) fn fast_cos(x: f32) -> f32 {
    cos_of_turns(x * (1.0 / TAU))
}

/// A caller would bring an ended lane back, so inside a call the whole warp ends. An entry point
/// has no return address, and keeps only its own side of the branch.
#[inline]
pub(super) fn end_thread() -> ! {
    if return_address(0).is_null() { end_lane() } else { end_warp() }
}

/// `simt-build` has LLVM start each function that leads to a recursive or indirect call with a call of this name.
#[unsafe(export_name = "__cyg_profile_func_enter_bare")]
extern "C" fn check_stack() {
    // The stack grows up from 0, and the low half of an address is the offset in it.
    let top = core::mem::MaybeUninit::<u32>::uninit();
    if top.as_ptr().addr() as u32 + stack_margin() > dispatch().stack_bytes {
        super::report(None, launch_argument(), false);
        end_thread();
    }
}

/// rustc passes a struct to an AMD kernel as a pointer that nobody sets. So `simt-build` writes the
/// real entry point from the exported layouts, and that passes the address of the arguments here.
#[doc(hidden)]
#[macro_export]
macro_rules! __entry {
    ($name:literal, $thread:ident($($param:ident: $passed:ty => $ty:ty),*)) => {
        // Each parameter's size, and its alignment on the host. The last is the launch's own.
        #[unsafe(export_name = concat!("__simt_params.", $name))]
        static __SIMT_PARAMS: [[u32; 2]; 1 + <[&str]>::len(&[$(stringify!($param)),*])] =
            [$([size_of::<$ty>() as u32, <$ty as $crate::KernelParam>::HOST_ALIGN as u32],)* [8; 2]];

        #[unsafe(export_name = concat!("__simt_body.", $name))]
        #[allow(unused_mut, unused_variables)]
        unsafe extern "C" fn __simt_entry(arguments: *const u8) {
            let mut end = 0_usize;
            $(
                let offset = end.next_multiple_of(<$ty as $crate::KernelParam>::HOST_ALIGN);
                // SAFETY: the entry point lays its parameters out as C lays out a struct.
                let $param = unsafe { arguments.add(offset).cast::<$ty>().read() };
                end = offset + size_of::<$ty>();
            )*
            // SAFETY: the launch has checked the arguments.
            unsafe { $crate::__call!($thread($($param),*)) }
        }
    };
}
