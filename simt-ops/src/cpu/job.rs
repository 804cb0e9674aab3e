//! Runs an algorithm's closure on the CPU's threads, in a stream's order and in its graphs.

use std::mem::MaybeUninit;

use simt::{
    BufferUse, GpuStream, HostKernel, HostThread, KernelArgs, KernelParam, Result, Status,
    host_kernel,
};

use super::Interpreter;

type Captures = MaybeUninit<[u64; 192]>;

/// A closure, as a kernel's argument.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Job {
    call: unsafe fn(&Captures, usize, Option<Status>),
    blocks: usize,
    captures: Captures,
}

// SAFETY: only the kernels below take it, which are Rust in this process.
unsafe impl KernelParam for Job {}

pub(super) const KERNEL: HostKernel =
    host_kernel!("operation", |thread, job: Job| job.run(thread, None));

pub(super) const WITH_STATUS: HostKernel =
    host_kernel!("indexing", |thread, job: Job, status: Status| job.run(thread, Some(status)));

impl Job {
    fn new<F: Fn(usize, Option<Status>) + Copy + Send + Sync + 'static>(
        blocks: usize,
        body: F,
    ) -> Self {
        const { assert!(size_of::<F>() <= size_of::<Captures>() && align_of::<F>() <= 8) };
        let call = |captures: &Captures, block, status| {
            // SAFETY: the captures are an `F`, which is written below.
            unsafe { (*captures.as_ptr().cast::<F>())(block, status) }
        };
        let mut job = Self { call, blocks, captures: MaybeUninit::uninit() };
        // SAFETY: an `F` fits, as was just asserted.
        unsafe { job.captures.as_mut_ptr().cast::<F>().write(body) };
        job
    }

    fn run(&self, thread: &HostThread, status: Option<Status>) {
        let (index, width) = (thread.block_idx, thread.grid_dim.x as usize);
        let block = index.y as usize * width + index.x as usize;
        if block < self.blocks {
            // SAFETY: `new` made the two to match.
            unsafe { (self.call)(&self.captures, block, status) }
        }
    }
}

impl Interpreter {
    /// Enqueues a call of `body` with each number below `blocks`, which is at least 1.
    ///
    /// # Safety
    ///
    /// The calls may run side by side, and must touch only what `uses` declares.
    pub unsafe fn run<F: Fn(usize) + Copy + Send + Sync + 'static>(
        &self,
        stream: &GpuStream,
        blocks: usize,
        uses: &[BufferUse<'_>],
        body: F,
    ) -> Result<()> {
        let job = Job::new(blocks, move |block, _| body(block));
        // SAFETY: the caller's promise.
        unsafe { self.jobs.launch_with_uses(crate::gpu::params(blocks, 1, stream)?, (job,), uses) }
    }

    /// As [`run`](Self::run), where `body` may return a code that fails the launch, and `message`
    /// words that.
    ///
    /// # Safety
    ///
    /// As for `run`.
    #[track_caller]
    pub unsafe fn run_with_status(
        &self,
        (stream, blocks): (&GpuStream, usize),
        uses: &[BufferUse<'_>],
        body: impl Fn(usize) -> Option<u64> + Copy + Send + Sync + 'static,
        message: impl Fn(u64) -> String + Copy + Send + Sync + 'static,
    ) -> Result<()> {
        let job = Job::new(blocks, move |block, status| {
            if let Some((code, status)) = body(block).zip(status) {
                // SAFETY: this is the launch that was given it.
                unsafe { status.panic(code) };
            }
        });
        let (params, mut list) = (crate::gpu::params(blocks, 1, stream)?, KernelArgs::new());
        uses.iter().fold(list.value(job), |list, &used| list.declare(used));
        // SAFETY: the caller's promise.
        unsafe { self.jobs_with_status.launch_with_status(params, &list, message) }
    }
}
