//! Runs an algorithm's closure on the CPU's threads, in a stream's order and in its graphs.

use std::mem::MaybeUninit;

use simt::{BufferUse, GpuStream, HostKernel, KernelParam, Result, host_kernel};

use super::Interpreter;

type Captures = MaybeUninit<[u64; 192]>;

/// A closure, as a kernel's argument.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Job {
    call: unsafe fn(&Captures, usize),
    blocks: usize,
    captures: Captures,
}

// SAFETY: only the kernel below takes it, which is Rust in this process.
unsafe impl KernelParam for Job {}

pub(super) const KERNEL: HostKernel = host_kernel!("operation", |thread, job: Job| {
    let (index, width) = (thread.block_idx, thread.grid_dim.x as usize);
    let block = index.y as usize * width + index.x as usize;
    if block < job.blocks {
        // SAFETY: `run` made the two to match.
        unsafe { (job.call)(&job.captures, block) }
    }
});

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
        const { assert!(size_of::<F>() <= size_of::<Captures>() && align_of::<F>() <= 8) };
        // SAFETY: the captures are an `F`, which is written below.
        let call = |captures: &Captures, block| unsafe { (*captures.as_ptr().cast::<F>())(block) };
        let mut job = Job { call, blocks, captures: MaybeUninit::uninit() };
        // SAFETY: an `F` fits, as was just asserted. The rest is the caller's promise.
        unsafe {
            job.captures.as_mut_ptr().cast::<F>().write(body);
            self.jobs.launch_with_uses(crate::gpu::params(blocks, 1, stream)?, (job,), uses)
        }
    }
}
