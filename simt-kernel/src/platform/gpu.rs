//! What both vendors' cards have in common: the calls into `simt-build`'s glue, and panics.
//!
//! The glue is LLVM bitcode for what Rust cannot spell: address spaces and the scopes of atomics.

use core::panic::{Location, PanicInfo};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use simt_abi::report::{KERNEL_SHIFT, word_of};

use crate::atomic::Update;
use crate::status;

unsafe extern "C" {
    #[link_name = "__simt_shared_memory"]
    pub(crate) safe fn shared_memory() -> *mut u8;
    #[link_name = "__simt_target_capability"]
    pub(crate) safe fn target_capability() -> u32;
    #[link_name = "__simt_fence_block"]
    pub(crate) safe fn fence_block();
    #[link_name = "__simt_fence_device"]
    pub(crate) safe fn fence_device();
    #[link_name = "__simt_fence_system"]
    pub(crate) safe fn fence_system();
}

/// Defines a function that gathers three intrinsics, one for each axis.
macro_rules! position {
    ($name:ident, $intrinsic:literal) => {
        #[inline]
        pub(crate) fn $name() -> crate::Dim3 {
            unsafe extern "C" {
                #[link_name = concat!($intrinsic, ".x")]
                safe fn x() -> u32;
                #[link_name = concat!($intrinsic, ".y")]
                safe fn y() -> u32;
                #[link_name = concat!($intrinsic, ".z")]
                safe fn z() -> u32;
            }
            crate::Dim3::new(x(), y(), z())
        }
    };
}
pub(super) use position;

macro_rules! updates {
    ($name:ident, $word:ident, $float:ident) => {
        #[inline]
        pub(crate) unsafe fn $name(word: *mut $word, update: Update, value: $word) -> $word {
            macro_rules! call {
                ($operation:literal, $ty:ident, $value:expr) => {{
                    unsafe extern "C" {
                        #[link_name = concat!("__simt_atomic_", $operation, "_", stringify!($ty))]
                        fn glue(word: *mut $ty, value: $ty) -> $ty;
                    }
                    // SAFETY: the caller passes an aligned word that is only used atomically.
                    unsafe { glue(word.cast(), $value) }
                }};
            }
            match update {
                Update::Swap => call!("xchg", $word, value),
                Update::Add => call!("add", $word, value),
                Update::And => call!("and", $word, value),
                Update::Or => call!("or", $word, value),
                Update::Xor => call!("xor", $word, value),
                Update::SignedMin => call!("min", $word, value),
                Update::SignedMax => call!("max", $word, value),
                Update::UnsignedMin => call!("umin", $word, value),
                Update::UnsignedMax => call!("umax", $word, value),
                Update::FloatAdd => call!("fadd", $float, <$float>::from_bits(value)).to_bits(),
            }
        }
    };
}
updates!(update_32, u32, f32);
updates!(update_64, u64, f64);

macro_rules! instructions {
    ($float:ident: $($intrinsic:ident as $name:ident),*) => {
        pub(crate) mod $float {
            pub(crate) use core::intrinsics::{$($intrinsic as $name),*};
        }
    };
}
instructions!(f32: fmaf32 as mul_add, sqrtf32 as sqrt, floorf32 as floor, ceilf32 as ceil,
    truncf32 as trunc, round_ties_even_f32 as round_ties_even);
instructions!(f64: fmaf64 as mul_add, sqrtf64 as sqrt, floorf64 as floor, ceilf64 as ceil,
    truncf64 as trunc, round_ties_even_f64 as round_ties_even);

#[inline]
pub(crate) fn offer(word: u32) -> impl Fn(u32) -> u32 {
    // SAFETY: a register always holds some bits.
    move |lane| unsafe { super::shuffle(core::mem::MaybeUninit::new(word), lane).assume_init() }
}

/// The lanes share the work. Only a short warp may have too few for one each.
#[inline]
pub(crate) fn holds_for_each(len: u32, test: impl Fn(usize) -> bool) -> bool {
    let (mut index, lanes) = (super::lane(), crate::warp::lanes());
    let mut holds = test(index.min(len - 1) as usize);
    while lanes < len && holds && index + lanes < len {
        index += lanes;
        holds = test(index as usize);
    }
    super::all(holds)
}

/// A GPU switches between warps by itself, so this does nothing.
#[inline]
pub(crate) fn pause() {}

/// For the same reason, it need not know when a thread is spinning.
#[inline(always)]
pub(crate) fn note_step(_is_idle: bool) {}

/// Only the place is read, so the code that formats the message is optimised away.
#[panic_handler]
fn panic(info: &PanicInfo<'_>) -> ! {
    if let Some(location) = info.location() {
        report(
            Some(location),
            super::launch_argument(),
            #[cfg(target_arch = "amdgpu")]
            false,
        );
    }
    super::end_thread()
}

/// The one function that `simt-build` does not inline, since every check has a call to it. It is
/// given no place if the stack is too small.
#[cold]
#[optimize(size)]
// Only a definition that a linker might replace is safe from the inliner for AMD.
#[cfg_attr(target_arch = "amdgpu", linkage = "weak")]
#[unsafe(export_name = "__simt_report")]
pub(super) extern "C" fn report(
    location: Option<&Location<'_>>,
    launch: u64,
    #[cfg(target_arch = "amdgpu")] is_provisional: bool,
) {
    // The status word is across the bus, so while one thread writes it, the others of its launch
    // skip it. Threads of other launches have words of their own to write.
    static REPORTING: AtomicU64 = AtomicU64::new(0);
    if launch == 0 || REPORTING.load(Relaxed) == launch {
        return;
    }
    #[cfg(target_arch = "amdgpu")]
    if is_provisional {
        return super::provisional::report(launch, || {
            REPORTING.load(Relaxed) != launch && write_report(location, launch, false)
        });
    }
    if REPORTING.swap(launch, Relaxed) == launch {
        return;
    }
    #[cfg(target_arch = "amdgpu")]
    write_report(location, launch, super::provisional::take(launch));
    #[cfg(target_arch = "nvptx64")]
    write_report(location, launch, false);
    REPORTING.store(0, Relaxed);
}

/// Returns whether it wrote. The first report is the one to keep, unless this one `replaces` it.
#[inline]
fn write_report(location: Option<&Location<'_>>, launch: u64, replaces: bool) -> bool {
    let kernel = launch >> KERNEL_SHIFT << KERNEL_SHIFT;
    // SAFETY: the launch is running.
    let word = unsafe { word_of(launch ^ kernel) };
    // SAFETY: the word is lent until the launch has ended.
    let writes = !word.is_null() && (replaces || unsafe { word.read_volatile() } == 0);
    if writes {
        // SAFETY: as for the read.
        unsafe { word.write_volatile(kernel | location.map_or(status::STACK_OVERFLOW, place)) };
        fence_system();
    }
    writes
}

/// Returns the part of a status word that says where a panic began.
#[inline]
fn place(location: &Location<'_>) -> u64 {
    // SAFETY: it is a reference. Volatile reads keep the name in the image.
    let read = |byte: &u8| unsafe { core::ptr::read_volatile(byte) };
    let hash = location.file().as_bytes().iter().rev().map(read).fold(0, status::hash_byte);
    let line = u64::from(location.line().min(status::MAX_LINE));
    line << status::LINE_SHIFT | u64::from(hash & status::HASH_MASK)
}

#[doc(hidden)]
#[macro_export]
macro_rules! __on_host {
    ($($item:item)*) => {};
}

#[doc(hidden)]
#[macro_export]
macro_rules! __export {
    ($name:literal, $value:ident) => {
        #[unsafe(export_name = $name)]
        static mut __SIMT_EXPORT: u64 = $value;
    };
}
