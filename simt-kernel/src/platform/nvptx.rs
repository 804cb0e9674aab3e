//! NVIDIA's cards.

use super::gpu::position;

position!(thread_idx, "llvm.nvvm.read.ptx.sreg.tid");
position!(block_idx, "llvm.nvvm.read.ptx.sreg.ctaid");
position!(block_dim, "llvm.nvvm.read.ptx.sreg.ntid");
position!(grid_dim, "llvm.nvvm.read.ptx.sreg.nctaid");

/// Shuffles and votes do not wait for lanes that have ended.
const ALL_LANES: u32 = u32::MAX;

unsafe extern "C" {
    #[link_name = "llvm.nvvm.read.ptx.sreg.laneid"]
    pub(crate) safe fn lane() -> u32;
    #[link_name = "llvm.nvvm.shfl.sync.idx.i32"]
    safe fn shuffle_among(lanes: u32, value: u32, lane: u32, last_lane: u32) -> u32;
    #[link_name = "llvm.nvvm.vote.ballot.sync"]
    safe fn ballot_among(lanes: u32, vote: bool) -> u32;
    #[link_name = "llvm.nvvm.barrier.cta.sync.all"]
    safe fn barrier(number: u32);
    #[link_name = "llvm.nvvm.bar.warp.sync"]
    safe fn sync_among(lanes: u32);
    #[link_name = "llvm.nvvm.exit"]
    pub(super) safe fn end_thread() -> !;

    #[link_name = "llvm.nvvm.ex2.approx.ftz.f32"]
    pub(crate) safe fn fast_exp2(x: f32) -> f32;
    #[link_name = "llvm.nvvm.lg2.approx.ftz.f"]
    pub(crate) safe fn fast_log2(x: f32) -> f32;
    #[link_name = "llvm.nvvm.sin.approx.ftz.f"]
    pub(crate) safe fn fast_sin(x: f32) -> f32;
    #[link_name = "llvm.nvvm.cos.approx.ftz.f"]
    pub(crate) safe fn fast_cos(x: f32) -> f32;
    #[link_name = "llvm.nvvm.rsqrt.approx.ftz.f"]
    pub(crate) safe fn fast_rsqrt(x: f32) -> f32;
}

#[inline]
pub(crate) fn warp_size() -> u32 {
    32
}

/// Unlike `bar.sync`, this barrier has a meaning even in a warp that has diverged.
#[inline]
pub(crate) fn sync_threads() {
    barrier(0);
}

#[inline]
pub(crate) fn sync_warp() {
    sync_among(ALL_LANES);
}

#[inline]
pub(crate) fn shuffle(value: u32, lane: u32) -> u32 {
    shuffle_among(ALL_LANES, value, lane, 31)
}

#[inline]
pub(crate) fn ballot(vote: bool) -> u64 {
    ballot_among(ALL_LANES, vote).into()
}

/// Returns the launch's last argument. `simt-build` gives every function a parameter that holds it.
#[inline]
pub(super) fn launch_argument() -> u64 {
    let argument;
    // SAFETY: it only reads that parameter.
    unsafe {
        core::arch::asm!("ld.param.u64 {}, [__simt_launch];", out(reg64) argument, options(nostack));
    }
    argument
}

#[doc(hidden)]
#[macro_export]
#[allow_internal_unstable(abi_gpu_kernel)]
macro_rules! __entry {
    ($name:literal, $thread:ident($($param:ident: $ty:ty),*)) => {
        #[unsafe(export_name = $name)]
        #[allow(improper_ctypes_definitions)]
        unsafe extern "gpu-kernel" fn __simt_entry($($param: $ty,)* _launch: u64) {
            // SAFETY: the launch has checked the arguments.
            unsafe { $thread($($param),*) }
        }
    };
}
