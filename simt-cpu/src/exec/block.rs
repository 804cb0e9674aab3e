//! One host thread's share of a launch: what it sets up for its blocks, and how it words their faults.

use std::mem::ManuallyDrop;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::AtomicU32;

use parking_lot::Mutex;
use simt_abi::Dim3;
use simt_abi::host::HostBlock;

use super::context::{Blocks, Context};
use super::services::SERVICES;
use super::shared::Overrun;
#[cfg(target_os = "linux")]
use super::signals::Watch;
use super::{Call, Grid, GridRun, position};
use crate::machine;

static SPARE: Mutex<Vec<Box<Context>>> = Mutex::new(Vec::new());

/// Runs blocks on this host thread. Its fibers point into both boxes.
pub struct Runner<'a> {
    #[cfg(target_os = "linux")]
    watch: Option<Watch>,
    blocks: Box<Blocks<'a>>,
    context: ManuallyDrop<Box<Context>>,
}

impl<'a> Runner<'a> {
    pub fn new(grid_run: &'a GridRun) -> Self {
        let spare = SPARE.lock().pop();
        let context = ManuallyDrop::new(spare.unwrap_or_else(|| Context::new().into()));
        let Grid { blocks, threads, shared_bytes, warp_size } = grid_run.call.grid;
        let block = HostBlock {
            block_idx: Dim3::new(0, 0, 0),
            block_dim: threads,
            grid_dim: blocks,
            warp_size,
            has_avx2: machine::has_avx2(),
            has_fast_masks: machine::has_fast_masks(),
            shared_bytes,
            shared: context.shared.reset(shared_bytes),
            services: &SERVICES,
            context: ptr::null_mut(),
            grid_word: grid_run.grid_word.as_ref().map_or(ptr::null_mut(), AtomicU32::as_ptr),
        };
        if grid_run.call.function.has_extern_shared {
            context.shared.set_traps();
        }
        let blocks = Box::new(Blocks { grid_run, current: block.into(), left: 0.into() });
        Self {
            // SAFETY: the call outlives the runner, whose drop ends the watch before either box.
            #[cfg(target_os = "linux")]
            watch: Some(unsafe { Watch::start(&grid_run.call, &blocks.current, &context) }),
            blocks,
            context,
        }
    }

    /// Runs the blocks with these ranks. Once the launch has a fault, it must not be called again.
    ///
    /// # Safety
    ///
    /// The run's kernel must be loaded, and its arguments what it expects.
    pub unsafe fn run(&mut self, ranks: Range<u64>) -> Result<(), String> {
        let block = self.blocks.current.get();
        self.blocks.current.set(HostBlock {
            block_idx: position(ranks.start, block.grid_dim),
            context: ptr::from_ref::<Context>(&self.context).cast_mut().cast(),
            ..block
        });
        self.blocks.left.set(ranks.end - ranks.start - 1);
        // SAFETY: the caller vouches for the kernel, and the drop ends the fibers.
        unsafe { self.context.run(&self.blocks) };
        self.context.failure.take().map_or(Ok(()), |(rank, why)| Err(self.fault(rank, &why)))
    }

    /// Fails if the blocks that ran used more dynamic shared memory than the launch gave them.
    pub fn check_shared(&self) -> Result<(), String> {
        let Call { function, grid, .. } = &*self.blocks.grid_run.call;
        let overrun = function.has_extern_shared.then(|| self.context.shared.overrun());
        let deed = match overrun.flatten() {
            None => return Ok(()),
            Some(Overrun::Write(last)) => format!("wrote {} bytes into", last + 1),
            Some(Overrun::Read(offset)) => format!("read byte {offset} of"),
        };
        Err(format!(
            "kernel `{}` {deed} its `extern __shared__` array, and the launch gave it {}; ask for \
             more with `LaunchParams::with_shared_mem`",
            function.name, grid.shared_bytes
        ))
    }

    #[cold]
    fn fault(&self, rank: Option<u32>, message: &str) -> String {
        let triple = |Dim3 { x, y, z }| format!("({x}, {y}, {z})");
        let HostBlock { block_idx, block_dim, .. } = self.blocks.current.get();
        let thread =
            rank.map(|rank| format!(", thread {}", triple(position(rank.into(), block_dim))));
        let (name, block) = (&self.blocks.grid_run.call.function.name, triple(block_idx));
        format!("kernel `{name}` failed in block {block}{}: {message}", thread.unwrap_or_default())
    }
}

impl Drop for Runner<'_> {
    fn drop(&mut self) {
        // SAFETY: no fiber has the runner, so this is the host's stack.
        unsafe { self.context.end(&self.blocks) };
        self.context.shared.unprotect();
        #[cfg(target_os = "linux")]
        drop(self.watch.take());
        // SAFETY: this is the field's last use.
        let context = unsafe { ManuallyDrop::take(&mut self.context) };
        let mut spare = SPARE.lock();
        if spare.len() <= machine::cores() {
            spare.push(context);
        }
    }
}
