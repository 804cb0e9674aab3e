//! Kernels written in Rust. One function runs on NVIDIA and AMD cards and, unchanged, on the CPU.
//!
//! ```
//! use simt_kernel::prelude::*;
//!
//! #[kernel]
//! pub fn add_four(input: &[u32], mut output: Out<u32>) {
//!     for (i, element) in output.iter_mut() {
//!         *element = input[i] + 4;
//!     }
//! }
//!
//! # let gpu = simt::Gpu::new(simt::PhysicalGpu::get(simt::ComputeApi::Cpu, 0)?)?;
//! let (input, mut output) = (gpu.buffer_from_slice(&[1, 2, 3])?, gpu.zeroed(3)?);
//! add_four::load_on(&gpu)?.launch(simt::LaunchParams::for_elements(3), (&input, &mut output))?;
//! assert_eq!(output.to_vec()?, [5, 6, 7]);
//! # Ok::<(), simt::Error>(())
//! ```
//!
//! For a GPU to run it, `build.rs` names its module to `simt_build::RustKernels`. The repository's
//! `docs/rust-kernels.md` is the manual.
//!
//! | Parameter | Argument of the launch |
//! |---|---|
//! | A [`KernelParam`](trait@KernelParam) | The value |
//! | `&[T]` | `&buffer` |
//! | [`InMatrix<T>`] | `(&buffer, width)` |
//! | [`Out<T>`], [`OutValue`], [`Scatter<T>`], `&[`[`Atomic<T>`]`]` | `&mut buffer` |
//! | [`Out2d<T>`], [`OutChunks<T>`], [`OutRows`], [`OutTiles`] | `(&mut buffer, width)` |
//! | [`ThreadBlock`], [`Phased`] | None |
//! | [`Shared`] | None. The launch is `unsafe` |
//! | `*const T`, `*mut T` | A buffer or a pointer. The launch is `unsafe` |
//!
//! A panic ends its own thread. The launch's stream, its outputs and whatever is computed from them
//! then return `Error::KernelPanic`.
//!
//! # Source layout
//!
//! `thread`, [`warp`], `block`, [`math`], [`mma`] and `atomic` are what a thread can do. `out`,
//! `rows`, `tiles`, `scatter`, `phased` and `shared` are its views of memory. `meeting` and `barrier`
//! check that threads are making the same call. All are written once over `platform`, which has a
//! file for NVIDIA, AMD and the host, as `mma` has. What `#[kernel]` generates calls `param` on the
//! device, and `launch` on the host.

#![no_std]
#![cfg_attr(
    any(target_arch = "nvptx64", target_arch = "amdgpu"),
    feature(allow_internal_unstable, core_intrinsics, f16, link_llvm_intrinsics),
    feature(min_specialization, optimize_attribute),
    allow(internal_features)
)]
#![cfg_attr(target_arch = "nvptx64", feature(abi_unadjusted, asm_experimental_arch))]
#![cfg_attr(target_arch = "amdgpu", feature(abi_unadjusted, linkage, repr_simd, simd_ffi))]

mod atomic;
mod barrier;
mod block;
mod group;
mod loops;
pub mod math;
mod meeting;
pub mod mma;
mod out;
mod param;
mod phased;
mod platform;
mod rows;
mod scatter;
mod shared;
mod status;
mod thread;
mod tiles;
pub mod warp;
mod writer;

#[cfg(any(unix, windows))]
extern crate std;
#[cfg(any(unix, windows))]
mod launch;
#[cfg(any(unix, windows))]
pub use platform::TestThread;

pub use atomic::{Atomic, AtomicValue};
pub use block::ThreadBlock;
pub use group::{ByBlock, ByGrid, ByWarp, Owner};
pub use loops::unroll;
pub use out::{Out, Out2d, OutChunks};
pub use phased::{Phased, PhasedArrays};
pub use rows::{OutRows, OutValue, Row};
pub use scatter::Scatter;
pub use shared::Shared;
pub use simt_abi::{Dim3, KernelParam, Pod, Zeroable, bf16, f16};
pub use simt_macros::{KernelParam, kernel};
#[cfg(any(unix, windows))]
#[doc(no_inline)]
pub use std::{dbg, eprint, eprintln, print, println};
pub use thread::*;
pub use tiles::{InMatrix, OutTiles, Tile};
pub use writer::Writer;

/// All that most kernels need: `use simt_kernel::prelude::*;`.
pub mod prelude {
    pub use crate::math::{self, Float};
    pub use crate::thread::*;
    pub use crate::{Atomic, AtomicValue, Dim3, KernelParam, Out, Out2d, OutChunks, Pod, Shared};
    pub use crate::{ByBlock, ByGrid, ByWarp, InMatrix, OutRows, OutTiles, OutValue};
    pub use crate::{Phased, Scatter, ThreadBlock};
    pub use crate::{Zeroable, bf16, f16, kernel, unroll, warp};
    #[doc(no_inline)]
    pub use crate::{dbg, eprint, eprintln, print, println};
}

/// What `#[kernel]` expands to. It is no part of the API.
#[doc(hidden)]
pub mod __private {
    #[cfg(any(unix, windows))]
    pub use {crate::launch::*, simt};

    pub use crate::barrier::Scratch;
    pub use crate::param::*;
    #[cfg(target_arch = "nvptx64")]
    pub use crate::platform::nvptx::{ReadOnly, is_compact};
    #[cfg(not(any(unix, windows)))]
    pub use crate::platform::{entry::*, print::print};
    pub use crate::{__entry as entry, __export as export, __on_host as on_host};

    /// Starts each iteration of a loop that may spin on something other than an `Atomic`.
    #[inline(always)]
    pub fn maybe_yield() {
        crate::platform::note_step(true);
    }
}
