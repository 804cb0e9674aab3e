//! Kernels, typed by their parameters.

mod accepts;
mod args;
mod macros;
mod params;
pub mod rust;
mod status;
mod tuples;

use std::ffi::c_void;
use std::sync::Arc;

use simt_core::driver::FunctionHandle;
use simt_core::kernel::Function;

pub use accepts::Accepts;
pub use args::{KernelArgs, Untyped};
pub use params::LaunchParams;
pub use status::Status;
pub use tuples::{AcceptsAll, Params};

use crate::variants::variants;
use crate::{
    BufferUse, Dim3, Gpu, GpuModule, KernelAttributes, LinkedLauncher, ParamLayout, Result,
};

variants! {
    /// A kernel whose parameters are the tuple `P`, of up to 24 [`KernelParam`](trait@crate::KernelParam)s.
    /// It keeps its module loaded, and clones are cheap.
    ///
    /// ```
    /// # use simt::{Gpu, Kernel, LaunchParams, PhysicalGpu};
    /// # let gpu = Gpu::new(PhysicalGpu::any_or_cpu()?)?;
    /// # let module = gpu.load(&simt_test_conformance::KERNELS)?;
    /// // __global__ void saxpy(unsigned n, float a, const float* x, float* y)
    /// let saxpy = Kernel::<(u32, f32, *const f32, *mut f32)>::new(&module, "saxpy")?;
    /// assert!(Kernel::<(u64, f32, *const f32, *mut f32)>::new(&module, "saxpy").is_err());
    ///
    /// let y = gpu.buffer_from_slice(&[1.0, 2.0])?;
    /// // SAFETY: each thread reads and then writes its own one of the 2 elements.
    /// unsafe { saxpy.launch(LaunchParams::new(1, 32), (2, 10.0, &y, &y))? };
    /// assert_eq!(y.to_vec()?, [11.0, 22.0]);
    /// # Ok::<(), simt::Error>(())
    /// ```
    pub enum Kernel<P>(Function);
}

// The bounds are on the methods, where the compiler explains one that fails.
impl<P> Kernel<P> {
    /// Looks a kernel up, and checks the number, sizes and offsets of `P` against its image. Images
    /// carry no types, so `f32` passes for `u32`, and any pointer for any other.
    ///
    /// # Errors
    ///
    /// [`InvalidKernelName`](crate::Error::InvalidKernelName), which lists the names that there are,
    /// or [`SignatureMismatch`](crate::Error::SignatureMismatch), which shows both layouts.
    #[doc(alias("cuModuleGetFunction", "hipModuleGetFunction"))]
    pub fn new(module: &GpuModule, name: &str) -> Result<Self>
    where
        P: Params,
    {
        Function::new(module.core(), name, P::LAYOUT).map(Self::of)
    }

    /// Wraps a `CUfunction` or `hipFunction_t` that another library loaded. `name` is for messages.
    /// A function belongs to its module, so it is always borrowed.
    ///
    /// # Safety
    ///
    /// It must be a function of `gpu` with the parameters `P`, and stay loaded until the result and
    /// its graphs are dropped and their work has finished.
    pub unsafe fn from_raw(gpu: &Gpu, name: &str, function: *mut c_void) -> Result<Self> {
        let handle = FunctionHandle::from_ptr(function);
        // SAFETY: the caller's promise.
        unsafe { Function::from_raw(gpu.core(), name, handle, None) }.map(Self::of)
    }

    /// Wraps a kernel that nvcc or hipcc linked into the program, by the address of its
    /// `__global__` function. `launcher` is `cudaLaunchKernel` or `hipLaunchKernel` from the
    /// runtime that the program links, since only that copy knows the kernel. It has no attributes
    /// or occupancy.
    ///
    /// # Safety
    ///
    /// `function` must be such a kernel with the parameters `P`, and `launcher` the one for `gpu`.
    #[doc(alias("cudaLaunchKernel", "hipLaunchKernel"))]
    pub unsafe fn from_linked(
        gpu: &Gpu,
        name: &str,
        function: *const c_void,
        launcher: LinkedLauncher,
    ) -> Result<Self> {
        let handle = FunctionHandle::from_ptr(function);
        // SAFETY: the caller's promise.
        unsafe { Function::from_raw(gpu.core(), name, handle, Some(launcher)) }.map(Self::of)
    }

    /// Enqueues the kernel, after earlier work that conflicts over its buffers. A `*const` parameter
    /// counts as a read and a `*mut` one as a write; [`Accepts`] says what each takes. Where the
    /// kernel's source or mangled name has a pointer to non-`const`, that is a write too.
    ///
    /// A grid with no blocks does nothing. Dynamic shared memory may go up to the
    /// [device's limit](crate::Properties::max_shared_bytes) with no further call.
    ///
    /// # Errors
    ///
    /// [`InvalidLaunch`](crate::Error::InvalidLaunch) for a block, grid or shared memory beyond the
    /// limits, and [`WrongDevice`](crate::Error::WrongDevice). A fault shows at a later wait.
    ///
    /// # Safety
    ///
    /// With this grid and these arguments, the kernel must stay within its buffers, be free of data
    /// races, and write only through `*mut` parameters, and not to memory that the host has
    /// borrowed. `P` must have the kernel's real types. Raw pointers must stay valid until it ends.
    /// A host kernel must also stay within its stack.
    #[doc(alias("cuLaunchKernel", "hipModuleLaunchKernel"))]
    #[inline]
    pub unsafe fn launch<A>(&self, params: LaunchParams<'_>, args: A) -> Result<()>
    where
        P: AcceptsAll<A>,
    {
        // SAFETY: the caller's promise.
        unsafe { self.launch_with_uses(params, args, &[]) }
    }

    /// As [`launch`](Self::launch), for a kernel that also reaches buffers through pointers inside
    /// structs or other buffers.
    ///
    /// # Safety
    ///
    /// As for `launch`, where the kernel may also do what `uses` declares.
    #[inline]
    pub unsafe fn launch_with_uses<A>(
        &self,
        params: LaunchParams<'_>,
        args: A,
        uses: &[BufferUse<'_>],
    ) -> Result<()>
    where
        P: AcceptsAll<A>,
    {
        // SAFETY: `P` was checked against the function, or vouched for; the rest is the caller's.
        unsafe { P::launch(self.core(), &params.shape(), args, uses) }
    }

    fn of(function: Function) -> Self {
        Self::wrap(function.device().api(), function)
    }

    /// Makes each launch cooperative: all its blocks run at once, so they may wait for each other.
    /// The grid must fit, at [`occupancy`](Self::occupancy) blocks for each multiprocessor.
    #[doc(alias("cuLaunchCooperativeKernel", "hipModuleLaunchCooperativeKernel"))]
    #[must_use]
    pub fn cooperative(self) -> Self {
        let mut function = self.into_core();
        function.cooperative = true;
        Self::of(function)
    }

    /// Makes each launch group its blocks in clusters of this shape, which must divide the grid. It
    /// needs a device with [`cluster_launch`](crate::Properties::cluster_launch).
    #[doc(alias = "cuLaunchKernelEx")]
    #[must_use]
    pub fn in_clusters(self, blocks: impl Into<Dim3>) -> Self {
        let mut function = self.into_core();
        function.cluster = Some(blocks.into());
        Self::of(function)
    }

    /// Lets a [graph](crate::GpuGraph) run each launch beside whatever shares no memory with it.
    /// Without this a launch keeps its place in program order, since it may follow any pointer.
    ///
    /// # Safety
    ///
    /// Each launch must touch only the buffers and views that are its arguments or its declared
    /// uses, and memory that no other work of its graph writes. It must write no other memory, be
    /// that through a raw pointer, in a global variable, or in a buffer but outside the view.
    #[must_use]
    pub unsafe fn assume_tracked(self) -> Self {
        let mut function = self.into_core();
        function.is_tracked = true;
        Self::of(function)
    }

    /// Lets a [graph](crate::GpuGraph) start each launch while the one that it depends on is still
    /// running. That is programmatic dependent launch, which takes an image for `sm_90` or later.
    /// Elsewhere this changes nothing.
    ///
    /// # Safety
    ///
    /// Each thread must call `cudaGridDependencySynchronize()` before it writes global memory, or
    /// reads any that earlier work writes. At least one thread of each launch must call it. It must not
    /// read that memory with `__ldg` or a `const __restrict__` pointer, since the compiler may move
    /// such a load above the call.
    #[doc(alias("PDL", "cudaLaunchAttributeProgrammaticStreamSerialization"))]
    #[must_use]
    pub unsafe fn with_dependent_launch(self) -> Self {
        let mut function = self.into_core();
        function.waits_for_dependencies = true;
        Self::of(function)
    }

    /// Returns the device that the kernel belongs to.
    pub fn gpu(&self) -> Gpu {
        Gpu::of(Arc::clone(self.core().device()))
    }

    /// Returns the name that the kernel was found by.
    pub fn name(&self) -> &str {
        self.core().name()
    }

    /// Returns whether the kernel's parameters could be read from its image, and so are checked.
    pub fn is_checked(&self) -> bool {
        self.params().is_some()
    }

    /// Returns the kernel's parameters as its image states them, if it is
    /// [checked](Self::is_checked).
    pub fn params(&self) -> Option<&[ParamLayout]> {
        self.core().params()
    }

    /// Returns the threads in one of the kernel's warps: 32 for a CUDA source on every device, and
    /// the [device's own number](crate::Properties::warp_size) for a Rust kernel or a source with
    /// [native warps](crate::Source::native_warps).
    #[doc(alias = "warpSize")]
    pub fn warp_size(&self) -> u32 {
        self.core().warp_size()
    }

    /// Returns the [target](crate::GpuModule::target) of the image that the kernel came from, or
    /// nothing for one that simt did not load.
    pub fn target(&self) -> Option<&str> {
        self.core().target()
    }

    /// Returns the kernel's register count, memory use and largest block.
    #[doc(alias("cuFuncGetAttribute", "hipFuncGetAttribute"))]
    pub fn attributes(&self) -> Result<KernelAttributes> {
        self.core().attributes()
    }

    /// Returns how many blocks of this size, with this much dynamic shared memory, one
    /// multiprocessor holds at once; 0 if such a block cannot run.
    #[doc(alias = "cuOccupancyMaxActiveBlocksPerMultiprocessor")]
    pub fn occupancy(&self, threads: u32, shared_mem: u32) -> Result<u32> {
        self.core().occupancy(threads, shared_mem)
    }

    /// As [`LaunchParams::for_elements`], with the block size that keeps the most of this kernel's
    /// threads resident.
    #[doc(alias = "cuOccupancyMaxPotentialBlockSize")]
    pub fn params_for_elements(&self, len: usize) -> Result<LaunchParams<'static>> {
        Ok(LaunchParams::covering(len, self.core().best_block()?))
    }

    /// Returns the `CUfunction` or `hipFunction_t`.
    pub fn as_raw(&self) -> *mut c_void {
        self.core().raw().as_ptr()
    }
}

impl<P> Clone for Kernel<P> {
    fn clone(&self) -> Self {
        Self::of(self.core().clone())
    }
}
