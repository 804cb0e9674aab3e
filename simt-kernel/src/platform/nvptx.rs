//! NVIDIA's cards.

use core::arch::asm;
use core::mem::MaybeUninit;

use super::gpu::position;
use crate::platform::Aligned;

mod registers {
    super::position!(thread_idx, "llvm.nvvm.read.ptx.sreg.tid");
    super::position!(block_idx, "llvm.nvvm.read.ptx.sreg.ctaid");
    super::position!(block_dim, "llvm.nvvm.read.ptx.sreg.ntid");
    super::position!(grid_dim, "llvm.nvvm.read.ptx.sreg.nctaid");
}

/// Defines each function by its registers, and by the y and z that it has in one dimension.
macro_rules! positions {
    ($($name:ident: $flat:literal),*) => {$(
        #[inline]
        pub(crate) fn $name() -> crate::Dim3 {
            let all = registers::$name();
            if is_compact() { crate::Dim3::new(all.x, $flat, $flat) } else { all }
        }
    )*};
}
positions!(thread_idx: 0, block_idx: 0, block_dim: 1, grid_dim: 1);

/// Shuffles and votes do not wait for lanes that have ended.
const ALL_LANES: u32 = u32::MAX;

unsafe extern "C" {
    #[link_name = "llvm.nvvm.read.ptx.sreg.laneid"]
    pub(crate) safe fn lane() -> u32;
    /// Each entry point has LLVM assume a value for this, and `simt-build` puts 0 for what is left.
    #[link_name = "llvm.nvvm.read.ptx.sreg.envreg31"]
    safe fn compact_mark() -> u32;
    #[link_name = "llvm.nvvm.shfl.sync.idx.i32"]
    safe fn shuffle_among(
        lanes: u32,
        word: MaybeUninit<u32>,
        lane: u32,
        last_lane: u32,
    ) -> MaybeUninit<u32>;
    #[link_name = "llvm.nvvm.vote.ballot.sync"]
    safe fn ballot_among(lanes: u32, vote: bool) -> u32;
    #[link_name = "llvm.nvvm.vote.all.sync"]
    safe fn all_among(lanes: u32, vote: bool) -> bool;
    #[link_name = "llvm.nvvm.barrier.cta.sync.all"]
    safe fn barrier(number: u32);
    #[link_name = "llvm.nvvm.bar.warp.sync"]
    safe fn sync_among(lanes: u32);
    #[link_name = "llvm.nvvm.activemask"]
    safe fn active_lanes() -> u32;
    #[link_name = "llvm.nvvm.isspacep.global"]
    safe fn is_global(address: *const u8) -> bool;
    /// Returns the address that instructions for shared memory take.
    #[link_name = "__simt_in_shared"]
    pub(crate) safe fn in_shared(address: *const u8) -> u32;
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
    #[link_name = "llvm.nvvm.rcp.approx.ftz.f"]
    pub(crate) safe fn fast_recip(x: f32) -> f32;
    #[link_name = "llvm.nvvm.rsqrt.approx.ftz.f"]
    pub(crate) safe fn fast_rsqrt(x: f32) -> f32;
}

/// Returns whether this code is in an entry point for compact launches, which
/// `simt_abi::report::COMPACT_PREFIX` describes. It is a constant in each.
#[inline(always)]
pub fn is_compact() -> bool {
    compact_mark() != 0
}

/// Returns `number as u32`, for which LLVM would use a mask and go on computing in 64 bits.
#[inline(always)]
pub(crate) fn low_half(number: usize) -> u32 {
    let low;
    // SAFETY: it only copies a register.
    unsafe {
        core::arch::asm!("cvt.u32.u64 {}, {};", out(reg32) low, in(reg64) number, options(pure, nomem, nostack));
    }
    low
}

#[inline]
pub(crate) fn warp_size() -> u32 {
    32
}

/// Unlike `bar.sync`, this barrier has a meaning even in a warp that has diverged.
#[inline]
pub(crate) fn sync_threads() {
    join_meeting();
    barrier(0);
}

#[inline]
pub(crate) fn sync_warp() {
    sync_among(ALL_LANES);
}

/// It has a number of its own, so that it never pairs with a [`sync_threads`].
#[inline]
pub(crate) fn sync_tagged() {
    barrier(1);
}

/// That barrier orders the tags and all else.
#[inline]
pub(crate) fn fence_tagged() {}

#[inline]
pub(crate) fn shuffle(word: MaybeUninit<u32>, lane: u32) -> MaybeUninit<u32> {
    shuffle_among(ALL_LANES, word, lane, 31)
}

#[inline]
pub(super) fn all(vote: bool) -> bool {
    all_among(ALL_LANES, vote)
}

#[inline]
pub(crate) fn meet(tag: u64) -> u64 {
    #[allow(improper_ctypes)]
    unsafe extern "unadjusted" {
        #[link_name = "llvm.nvvm.match.all.sync.i64p"]
        safe fn match_among(lanes: u32, value: u64) -> (u32, bool);
    }
    match_among(ALL_LANES, tag).0.into()
}

/// Begins a call that has no tag. Instructions of different kinds never pair up, so without this,
/// lanes that are at a meeting would wait for ever, and not panic. `ptxas` keeps the instruction only
/// for a warp that has diverged.
#[inline]
fn join_meeting() {
    meet(0);
}

#[inline]
pub(crate) fn converge(tag: u64) -> u64 {
    meet(tag) & u64::from(active_lanes())
}

/// As [`converge`], with no tag to compare.
#[inline]
pub(crate) fn lanes_here() -> u64 {
    join_meeting();
    active_lanes().into()
}

#[inline]
pub(crate) fn is_ampere_or_later() -> bool {
    super::target_capability() >= 80
}

/// LLVM would compute all that follows from it before any loop, and `ptxas` keep it in registers.
#[inline]
pub(crate) fn pinned(mut value: u32, limit: u32) -> u32 {
    value = value.min(limit - 1);
    // SAFETY: it changes nothing, so the value is still below the limit.
    unsafe {
        asm!("mov.b32 {0}, {0};", inout(reg32) value, options(nomem, nostack));
        core::hint::assert_unchecked(value < limit);
    }
    value
}

/// LLVM would divide by an unknown step to count the rounds, and then unroll eight of them.
#[inline]
pub(crate) fn step(step: u32) -> u32 {
    if core::intrinsics::is_val_statically_known(step) { step } else { pinned(step, u32::MAX) }
}

#[inline]
pub(crate) fn keep_rolled() {
    // SAFETY: it is no instruction.
    unsafe { asm!(".pragma \"nounroll\";", options(nomem, nostack)) };
}

#[inline]
pub(crate) unsafe fn start_copy(from: *const Aligned, is_inside: bool, to: *mut Aligned) {
    // SAFETY: the caller's promise. With a size of 0, the instruction reads nothing and writes zeros.
    unsafe {
        if is_ampere_or_later() && is_global(from.cast()) {
            asm!(
                "{{ .reg .u64 from; cvta.to.global.u64 from, {1};",
                "cp.async.cg.shared.global [{0}], [from], 16, {2}; }}",
                in(reg32) in_shared(to.cast()),
                in(reg64) from,
                in(reg32) if is_inside { 16 } else { 0 },
                options(nostack),
            );
        } else {
            super::copy_now(from, is_inside, to);
        }
    }
}

#[inline]
pub(crate) fn finish_copies() {
    if is_ampere_or_later() {
        // SAFETY: it only waits.
        unsafe { asm!("cp.async.wait_all;", options(nostack)) };
    }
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
        asm!("ld.param.u64 {}, [__simt_launch];", out(reg64) argument, options(nostack));
    }
    argument
}

/// The start of an input. As a reference it tells LLVM that nothing writes the elements, which are
/// then loaded through the read-only cache. It promises none of them, since there may be none.
#[repr(transparent)]
pub struct ReadOnly<T: 'static>(&'static [T; 0]);

impl<T> From<ReadOnly<T>> for *const T {
    #[inline(always)]
    fn from(start: ReadOnly<T>) -> Self {
        core::ptr::from_ref(start.0).cast()
    }
}

#[doc(hidden)]
#[macro_export]
#[allow_internal_unstable(abi_gpu_kernel)]
macro_rules! __entry {
    ($name:literal, $thread:ident($($param:ident: $passed:ty => $ty:ty),*)) => {
        $crate::__entry!(@ $name, false, $thread($($param: $passed => $ty),*));
        $crate::__entry!(@ concat!("__simt_compact_", $name), true, $thread($($param: $passed => $ty),*));
    };
    (@ $name:expr, $is_compact:literal, $thread:ident($($param:ident: $passed:ty => $ty:ty),*)) => {
        const _: () = {
            #[unsafe(export_name = $name)]
            #[allow(improper_ctypes_definitions)]
            unsafe extern "gpu-kernel" fn __simt_entry($($param: $passed,)* _launch: u64) {
                $(let $param: $ty = ::core::convert::Into::into($param);)*
                // SAFETY: the launch has checked the arguments, and has chosen this entry point.
                unsafe {
                    ::core::hint::assert_unchecked($crate::__private::is_compact() == $is_compact);
                    $crate::__call!($thread($($param),*))
                }
            }
        };
    };
}
