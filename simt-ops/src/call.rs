//! One call of an algorithm, from its refusals to its launches.

use simt::{
    BufferUse, Error, GpuBuffer, GpuStream, Kernel, KernelArgs, KernelParam, LaunchParams, Pod,
    Result, Untyped,
};

use crate::algorithm::Algorithm;
use crate::cache::Kernels;
use crate::cpu::Interpreter;
use crate::launcher::refuse;
use crate::{OpLauncher, gpu};

/// An algorithm, with the launcher and the stream that it is to run on.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub ops: &'a OpLauncher,
    pub stream: &'a GpuStream,
    pub algorithm: &'static Algorithm,
}

impl<'a> Call<'a> {
    #[cold]
    pub fn refuse(self, reason: String) -> Error {
        refuse(self.algorithm.into(), reason)
    }

    /// Ends a call that has nothing to compute.
    pub fn nothing(self, uses: &[BufferUse<'_>]) -> Result<()> {
        self.ops.enqueue_nothing(self.stream, self.algorithm.into(), uses)
    }

    /// Returns what runs the call's Rust, unless it is to launch its C++. The CPU does that too if
    /// the launcher's module has it, or if the launch is to be refused as it would be on a GPU.
    pub fn host(self) -> Option<&'a Interpreter> {
        let is_launched =
            |kernels: Kernels<'_>| kernels.is_precompiled(0) || kernels.check_bundled(0).is_err();
        self.ops.0.interpreter.as_ref().filter(|_| !self.bundled().is_some_and(is_launched))
    }

    /// Returns whether an optional kernel may be used. A program that brings the others does
    /// without it, and so needs no compiler.
    pub fn has(self, kernel: usize) -> bool {
        !self.bundled().is_some_and(|kernels| kernels.is_replaced(kernel))
    }

    fn bundled(self) -> Option<Kernels<'a>> {
        self.ops.0.cache.of_bundle(self.algorithm.into())
    }

    /// Returns a kernel, which is loaded or compiled the first time.
    pub fn kernel(self, index: usize) -> Result<&'a Kernel<Untyped>> {
        self.ops.0.cache.kernels(self.algorithm.into()).general(index)
    }

    pub fn multiprocessors(self) -> usize {
        self.ops.0.scratch.multiprocessors
    }

    /// Takes memory from the pool, to which it returns once the launches that declare it have run.
    ///
    /// # Safety
    ///
    /// No element may be read before it is written.
    pub unsafe fn scratch<T: Pod>(self, len: usize) -> Result<GpuBuffer<T>> {
        // SAFETY: the caller's promise.
        unsafe { self.ops.0.cache.gpu.scratch(len) }
    }

    /// Returns a grid of at least `blocks` blocks, which is not 0. Past about four million there may
    /// be more, so a kernel compares `block_index()` with its own count.
    pub fn params(self, blocks: usize, threads: usize) -> Result<LaunchParams<'a>> {
        gpu::params(blocks, threads, self.stream)
    }

    /// Launches a kernel with its own number of threads, in such a [grid](Self::params).
    ///
    /// # Safety
    ///
    /// `args` must be what the kernel takes, and make it touch only what `uses` declares, with no race.
    pub unsafe fn launch(
        self,
        kernel: usize,
        blocks: usize,
        args: impl KernelParam,
        uses: &[BufferUse<'_>],
    ) -> Result<()> {
        let params = self.params(blocks, self.algorithm.kernels[kernel].threads)?;
        // SAFETY: the caller's promise.
        unsafe { launch_as(self.kernel(kernel)?, params, args, uses) }
    }

    /// As [`launch`](Self::launch), for a kernel with a status, whose code `message` words.
    ///
    /// # Safety
    ///
    /// As for `launch`.
    #[track_caller]
    pub unsafe fn launch_with_status(
        self,
        (kernel, blocks): (usize, usize),
        args: impl KernelParam,
        uses: &[BufferUse<'_>],
        message: impl Fn(u64) -> String + Copy + Send + Sync + 'static,
    ) -> Result<()> {
        let params = self.params(blocks, self.algorithm.kernels[kernel].threads)?;
        let kernel = self.kernel(kernel)?;
        let mut list = KernelArgs::new();
        uses.iter().fold(list.value(args), |list, &used| list.declare(used));
        // SAFETY: the caller's promise.
        unsafe { kernel.launch_with_status(params, &list, message) }
    }
}

/// As [`Call::launch`], for a call that shapes the launch itself.
///
/// # Safety
///
/// As for that, and the kernel must be written for this shape.
pub(crate) unsafe fn launch_as(
    kernel: &Kernel<Untyped>,
    params: LaunchParams<'_>,
    args: impl KernelParam,
    uses: &[BufferUse<'_>],
) -> Result<()> {
    let mut list = KernelArgs::new();
    list.value(args);
    // SAFETY: the caller's promise.
    unsafe { kernel.launch_with_uses(params, &list, uses) }
}
