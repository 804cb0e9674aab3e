//! AMD's cards.

use core::f32::consts::TAU;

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
    #[link_name = "__simt_end_thread"]
    safe fn end_thread_unless(keep: bool) -> !;
    #[link_name = "__simt_dispatch"]
    safe fn dispatch() -> &'static Dispatch;
    #[link_name = "__simt_hidden_arguments"]
    fn hidden_arguments() -> &'static HiddenArguments;
    #[link_name = "__simt_by_version"]
    safe fn by_version(version_4: u32, later: u32) -> u32;

    #[link_name = "llvm.amdgcn.mbcnt.lo"]
    safe fn count_lanes_below_32(lanes: u32, start: u32) -> u32;
    #[link_name = "llvm.amdgcn.mbcnt.hi"]
    safe fn count_lanes_from_32(lanes: u32, start: u32) -> u32;
    #[link_name = "llvm.amdgcn.ds.bpermute"]
    safe fn permute(byte_offset: u32, value: u32) -> u32;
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
    #[link_name = "llvm.amdgcn.rsq.f32"]
    pub(crate) safe fn fast_rsqrt(x: f32) -> f32;
}

#[inline]
fn hidden() -> Option<&'static HiddenArguments> {
    // SAFETY: they are there in this version.
    (by_version(0, 1) == 1).then(|| unsafe { hidden_arguments() })
}

#[inline]
fn axes(along: impl Fn(usize) -> u32) -> Dim3 {
    Dim3::new(along(0), along(1), along(2))
}

#[inline]
pub(crate) fn block_dim() -> Dim3 {
    match hidden() {
        Some(hidden) => axes(|axis| hidden.block_dim[axis].into()),
        None => axes(|axis| dispatch().block_dim[axis].into()),
    }
}

#[inline]
pub(crate) fn grid_dim() -> Dim3 {
    let blocks =
        |axis: usize| dispatch().grid_threads[axis] / u32::from(dispatch().block_dim[axis]).max(1);
    match hidden() {
        Some(hidden) => axes(|axis| hidden.grid_dim[axis]),
        None => axes(blocks),
    }
}

#[inline]
pub(crate) fn lane() -> u32 {
    count_lanes_from_32(u32::MAX, count_lanes_below_32(u32::MAX, 0))
}

#[inline]
pub(crate) fn shuffle(value: u32, lane: u32) -> u32 {
    permute(lane * 4, value)
}

#[inline]
pub(crate) fn fast_sin(x: f32) -> f32 {
    sin_of_turns(x * (1.0 / TAU))
}

#[inline]
pub(crate) fn fast_cos(x: f32) -> f32 {
    cos_of_turns(x * (1.0 / TAU))
}

/// The glue has no constants of its own.
#[inline]
pub(super) fn end_thread() -> ! {
    end_thread_unless(false)
}

/// rustc passes a struct to an AMD kernel as a pointer that nobody sets. So `simt-build` writes the
/// real entry point from the exported layouts, and that passes the address of the arguments here.
#[doc(hidden)]
#[macro_export]
macro_rules! __entry {
    ($name:literal, $thread:ident($($param:ident: $ty:ty),*)) => {
        // Sizes and alignments. The last pair keeps LLVM from printing an empty list differently.
        #[unsafe(export_name = concat!("__simt_params.", $name))]
        static __SIMT_PARAMS: [[u32; 2]; 1 + <[&str]>::len(&[$(stringify!($param)),*])] =
            [$([size_of::<$ty>() as u32, align_of::<$ty>() as u32],)* [u32::MAX; 2]];

        #[unsafe(export_name = concat!("__simt_body.", $name))]
        unsafe extern "C" fn __simt_entry(arguments: *const u8) {
            #[repr(C)]
            struct Arguments { $($param: $ty),* }
            // SAFETY: the entry point lays its parameters out as C lays out a struct.
            let Arguments { $($param),* } = unsafe { arguments.cast::<Arguments>().read() };
            // SAFETY: the launch has checked the arguments.
            unsafe { $thread($($param),*) }
        }
    };
}
