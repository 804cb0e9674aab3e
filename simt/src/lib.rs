//! One binary that runs its kernels on whatever the machine has: NVIDIA through CUDA, AMD through
//! HIP, and the CPU when there is neither. Drivers are found at run time; nothing links against one.
//!
//! ```
//! use simt::{Gpu, GpuBuffer, GpuModule, Kernel, LaunchParams, PhysicalGpu};
//! # use simt_test_conformance::KERNELS;
//!
//! let gpu = Gpu::new(PhysicalGpu::any_or_cpu()?)?;
//! let _scope = gpu.lock()?;
//!
//! let module = GpuModule::load(&KERNELS)?; // A `Bundle`: PTX, cubins, AMD code objects, host code.
//! let saxpy = Kernel::<(u32, f32, *const f32, *mut f32)>::new(&module, "saxpy")?;
//!
//! let x = GpuBuffer::from_slice(&[1.0, 2.0, 3.0])?;
//! let mut y = GpuBuffer::from_slice(&[10.0, 20.0, 30.0])?;
//! // SAFETY: saxpy touches the first 3 elements of x and y.
//! unsafe { saxpy.launch(LaunchParams::for_elements(3), (3, 2.0, &x, &mut y))? };
//! assert_eq!(y.to_vec()?, [12.0, 24.0, 36.0]);
//! # Ok::<(), simt::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Find and open a device | [`PhysicalGpu`], [`Gpu`], [`ScopedGpu`] |
//! | Hold data | [`GpuBuffer`], its views [`GpuSlice`] and [`GpuSliceMut`], [`PinnedBuffer`], [`ManagedBuffer`] |
//! | Load and launch code | [`Bundle`], [`GpuModule`], [`Kernel`], [`LaunchParams`], [`KernelArgs`], [`launch!`], [`kernels!`] |
//! | Overlap and time work | [`GpuStream`], [`GpuEvent`], [`Completion`], [`GpuGraph`] |
//! | Work beside other libraries | [`BufferUse`], and each type's `as_raw` and `from_raw` |
//!
//! # What you can rely on
//!
//! - **Each buffer sees its uses in program order**, on whatever streams and threads they are made.
//! - **A drop never blocks and never frees early**, so a buffer may go while kernels still use it.
//! - **A kernel's parameters are checked** against its image, and a launch against the device.
//! - **Nothing outside the program makes it panic**: not a missing driver, nor a damaged image.
//!
//! # Building a library on simt
//!
//! `simt-ops` and `simt-collectives` use nothing of the runtime that these pages do not show.
//!
//! | To | Use |
//! |---|---|
//! | Order a foreign call with the other uses of its buffers | [`GpuStream::with_uses`], or [`GpuStream::with_uses_held`] in a safe wrapper |
//! | Order a kernel with buffers that are not its arguments | [`KernelArgs::declare`], [`Kernel::launch_with_uses`] |
//! | Fail a launch from a C++ or host kernel, as a panic does | [`Kernel::launch_with_status`], [`Status`] |
//! | Keep a panic from living on in memory that users cannot reach | [`Gpu::scratch`], [`BufferUse::workspace`] |
//! | Keep users from reading what abandoned work left | [`Gpu::report_failure`], [`Gpu::take_failure`] |
//! | Return errors of your own | [`Error::Extension`], [`Error::invalid_argument`], [`Error::invalid_variable`] |
//!
//! # Environment
//!
//! | Variable | Effect |
//! |---|---|
//! | `SIMT_DEVICE` | The device that [`PhysicalGpu::any`] gives: `cuda`, `hip:1`, `cpu` |
//! | `SIMT_CUDA_LIBRARY`, `SIMT_HIP_LIBRARY` | The driver's file, in place of the search |
//! | `SIMT_NVRTC_LIBRARY`, `SIMT_HIPRTC_LIBRARY` | The same for the run-time compilers |
//! | `SIMT_CACHE_DIR`, `SIMT_CACHE_MAX_MIB` | Where compiled kernels are kept, and how much of them (1024) |
//! | `SIMT_CPU_WARP_SIZE` | 32 (the default) or 64 |
//! | `SIMT_PLAIN_MEMORY=1` | Takes all device memory from `cuMemAlloc` and maps none, as `cuIpcGetMemHandle` needs |
//! | `SIMT_LOG=1` | Prints libraries tried, images chosen and cache hits; they also go to the `log` facade |
//! | `SIMT_SYNC_LAUNCHES=1` | Waits after each launch, so that a fault names its kernel |
//!
//! # Source layout
//!
//! Each type here adds element types and tuples to a type of `simt-core`, which works in bytes, and
//! has a file or folder of its own. `back_ends` is the table that gives each enum its variants.

mod back_ends;
mod buffer;
mod compile;
mod event;
mod gpu;
mod graph;
mod kernel;
mod module;
mod physical;
mod stream;
mod variants;

pub use buffer::{
    BufferUse, GpuBuffer, GpuSlice, GpuSliceMut, HostSlice, HostSliceMut, ManagedBuffer,
    PinnedBuffer,
};
pub use event::GpuEvent;
pub use gpu::{Gpu, ScopedGpu};
pub use graph::GpuGraph;
pub use kernel::{Accepts, AcceptsAll, Kernel, KernelArgs, LaunchParams, Params, Status, Untyped};
pub use module::GpuModule;
pub use physical::PhysicalGpu;
pub use stream::{Copy2d, GpuStream};

#[doc(hidden)]
pub use kernel::rust as __rust;
#[doc(hidden)]
pub use simt_abi as __abi;
pub use simt_abi::host::BlockThread;
pub use simt_abi::{
    Bundle, BundleImage, Dim3, HostGlobal, HostKernel, HostThread, KernelParam, ParamLayout, Pod,
    Zeroable, bf16, f16, host_kernel,
};
pub use simt_compile::Source;
pub use simt_core::context::{Ownership, Properties};
pub use simt_core::device::{MemoryInfo, Swizzle, TensorMap, TensorTiles};
pub use simt_core::driver::JitOptions;
pub use simt_core::enqueue::{Completion, Priority};
pub use simt_core::kernel::{KernelAttributes, LinkedLauncher};
pub use simt_core::pool::{PoolStats, TransferLimits};
pub use simt_image::{ImageFormat, ImageInfo, KernelInfo, Target, inspect};
pub use simt_loader::ProfilerRange;
pub use simt_macros::KernelParam;
pub use simt_types::{
    BugKind, BugSite, CallError, CompileError, CompileErrorKind, ComputeApi, DriverReport, Error,
    KernelBug, KernelPanic, ParseTargetError, PassedOver, Result,
};

macro_rules! export_payloads {
    ($($(#[$doc:meta])* $variant:ident in $krate:ident [$($payload:ident)*])*) => {
        $(pub use $krate::{$($payload),*};)*
    };
}
back_ends::back_ends!(export_payloads);
