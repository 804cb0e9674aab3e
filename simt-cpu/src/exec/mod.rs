//! Runs a kernel over a grid: shares the blocks out among host threads, and waits for them.

mod block;
mod checked_code;
mod context;
mod deadlock;
mod fiber;
mod schedule;
mod services;
mod shared;
#[cfg(target_os = "linux")]
mod signals;
#[cfg(target_os = "linux")]
mod spin;
mod stack;
#[cfg(test)]
mod tests;
mod warp;

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};

use simt_abi::host::{HostEntry, KernelDetails};
use simt_abi::{Dim3, HostKernel, ParamLayout};
use simt_image::host::check_abi_version;

use crate::{machine, threads};
use block::Runner;

pub use checked_code::CheckedCode;
pub use simt_image::host::MAX_THREADS;

/// A block's shared memory, static and dynamic together: as much as an H100 gives.
pub const MAX_SHARED_BYTES: u32 = 227 << 10;

/// The shape of a launch.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    /// The blocks in the grid.
    pub blocks: Dim3,
    /// The threads in a block.
    pub threads: Dim3,
    /// Each block's dynamic shared memory, in bytes.
    pub shared_bytes: u32,
    /// The threads in a warp, for a kernel that leaves it to the device: 32 or 64.
    pub warp_size: u32,
}

/// A kernel, whether it was linked in or loaded.
#[derive(Clone, Debug)]
pub struct HostFunction {
    pub name: String,
    pub params: Vec<ParamLayout>,
    pub entry: HostEntry,
    pub max_threads: u32,
    pub shared_bytes: u32,
    pub is_cpp: bool,
    pub has_extern_shared: bool,
    /// The threads in a warp, unless the device decides.
    pub warp_size: Option<u32>,
    /// The library, if that was compiled for checking.
    pub checked: Option<Arc<CheckedCode>>,
}

impl HostFunction {
    pub fn new(kernel: &HostKernel) -> Result<Self, String> {
        let name = kernel.name().to_owned();
        let details = KernelDetails::of(kernel);
        check_abi_version(&format!("`{name}`"), details.abi_version)?;
        Ok(Self {
            name,
            params: kernel.params().to_vec(),
            entry: details.entry,
            max_threads: kernel
                .max_threads_per_block()
                .map_or(MAX_THREADS, |max| max.min(MAX_THREADS)),
            shared_bytes: kernel.shared_bytes(),
            is_cpp: details.is_cpp,
            has_extern_shared: details.has_extern_shared,
            warp_size: details.warp_size,
            checked: None,
        })
    }

    pub fn args_bytes(&self) -> usize {
        self.params.iter().map(|param| param.end()).max().unwrap_or(0)
    }
}

/// A kernel with its arguments and a grid that is within the limits.
#[derive(Debug)]
pub struct Call {
    function: Arc<HostFunction>,
    grid: Grid,
    args: Box<[MaybeUninit<u8>]>,
    blocks: u64,
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "spins are seen on Linux"))]
    has_warned_of_spin: AtomicBool,
}

impl Call {
    pub fn new(
        function: Arc<HostFunction>,
        grid: Grid,
        args: Box<[MaybeUninit<u8>]>,
    ) -> Result<Self, String> {
        let grid = Grid { warp_size: function.warp_size.unwrap_or(grid.warp_size), ..grid };
        let Grid { blocks, threads, shared_bytes, warp_size } = grid;
        let HostFunction { name, max_threads, .. } = &*function;
        let shared = u64::from(shared_bytes) + u64::from(function.shared_bytes);
        let problem = if !(1..=u128::from(*max_threads)).contains(&volume(threads)) {
            format!("a {threads} block must have from 1 to {max_threads} threads")
        } else if shared > MAX_SHARED_BYTES.into() {
            format!("{shared} bytes of shared memory are more than a block's {MAX_SHARED_BYTES}")
        } else if !matches!(warp_size, 32 | 64) {
            format!("a warp has 32 or 64 threads, not {warp_size}")
        } else if let Ok(blocks) = u64::try_from(volume(blocks)) {
            return Ok(Self { function, grid, args, blocks, has_warned_of_spin: false.into() });
        } else {
            format!("a {blocks} grid has too many blocks")
        };
        Err(format!("cannot launch `{name}`: {problem}"))
    }

    pub fn blocks(&self) -> u64 {
        self.blocks
    }

    pub fn function(&self) -> &HostFunction {
        &self.function
    }

    pub fn grid(&self) -> Grid {
        self.grid
    }

    /// Returns each word of the arguments that could be a pointer, after the index of its parameter.
    pub fn argument_words(&self) -> Vec<(usize, usize)> {
        // SAFETY: for all that the compiler knows, the assembly has initialised any padding.
        let args = unsafe {
            let mut args = self.args.clone();
            std::arch::asm!("/* {} */", in(reg) args.as_mut_ptr(), options(nostack, preserves_flags));
            args.assume_init()
        };
        let params = self.function.params.iter().enumerate();
        let aligned = params.filter(|(_, param)| param.offset.is_multiple_of(size_of::<usize>()));
        let words = aligned.flat_map(|(index, param)| {
            let words = args[param.offset..param.end()].as_chunks().0.iter();
            words.map(move |&word| (index, usize::from_ne_bytes(word)))
        });
        words.collect()
    }

    /// Returns the same call through the checker's entry, which knows the bounds of shared memory.
    pub fn with_entry(&self, entry: HostEntry) -> Arc<Self> {
        let function = HostFunction { entry, has_extern_shared: false, ..self.function().clone() };
        let (function, args) = (Arc::new(function), self.args.clone());
        Arc::new(Self { function, args, has_warned_of_spin: false.into(), ..*self })
    }

    /// Runs the blocks with these ranks on this thread, until one fails.
    ///
    /// # Safety
    ///
    /// As for [`run`](Self::run).
    pub unsafe fn run_alone(
        self: Arc<Self>,
        ranks: impl Iterator<Item = u64>,
    ) -> Result<(), String> {
        let grid_run = GridRun::new(self, None);
        let mut runner = Runner::new(&grid_run);
        // SAFETY: the caller's promise.
        ranks.into_iter().try_for_each(|rank| unsafe { runner.run(rank..rank + 1) })
    }

    /// Runs the blocks on this thread and on as many others as there are free cores. They start in
    /// order, so a block may wait for an earlier one.
    ///
    /// # Safety
    ///
    /// The arguments must be what the kernel expects, and its code must still be loaded.
    pub unsafe fn run(self: Arc<Self>) -> Result<(), String> {
        let grid_run = GridRun::new(self, None);
        grid_run.work();
        grid_run.finish()
    }

    /// Runs every block at once, each on a thread of its own.
    ///
    /// # Safety
    ///
    /// As for [`run`](Self::run).
    pub unsafe fn run_resident(self: Arc<Self>) -> Result<(), String> {
        let grid_run = GridRun::new(self, Some(AtomicU32::new(0)));
        // A block that started would wait for ever for one that got no thread.
        let all_started = Arc::new(OnceLock::new());
        for block in 1..grid_run.call.blocks {
            let (helper, gate) = (Arc::clone(&grid_run), Arc::clone(&all_started));
            let task = move || {
                if *gate.wait() {
                    helper.run_ranges(std::iter::once(block..block + 1));
                }
            };
            if let Err(error) = crate::room::with_room(|| threads::spawn(task.clone())) {
                all_started.get_or_init(|| false);
                let name = &grid_run.call.function.name;
                return Err(format!("kernel `{name}` got no thread for block {block}: {error}"));
            }
        }
        all_started.get_or_init(|| true);
        grid_run.run_ranges(std::iter::once(0..grid_run.call.blocks.min(1)));
        grid_run.finish()
    }
}

fn volume(dim: Dim3) -> u128 {
    u128::from(dim.x) * u128::from(dim.y) * u128::from(dim.z)
}

/// Returns the `rank`th position within `extent`, with x varying fastest.
pub fn position(rank: u64, extent: Dim3) -> Dim3 {
    let (width, height) = (u64::from(extent.x), u64::from(extent.y));
    if rank < width {
        return Dim3::new(rank as u32, 0, 0);
    }
    let row = rank / width;
    Dim3::new((rank % width) as u32, (row % height) as u32, (row / height) as u32)
}

/// One run of a [`Call`]. Only its unsafe methods make one.
struct GridRun {
    call: Arc<Call>,
    /// What the blocks of a cooperative launch meet through.
    grid_word: Option<AtomicU32>,
    next_block: AtomicU64,
    /// The first fault. Once it is set, no more blocks start.
    fault: OnceLock<String>,
    /// The blocks that have neither run nor been cancelled.
    unsettled: AtomicU64,
    /// The thread that waits for them.
    starter: Thread,
}

impl GridRun {
    fn new(call: Arc<Call>, grid_word: Option<AtomicU32>) -> Arc<Self> {
        let (unsettled, starter) = (AtomicU64::new(call.blocks), thread::current());
        let (next_block, fault) = Default::default();
        Arc::new(Self { call, grid_word, next_block, fault, unsettled, starter })
    }

    fn work(self: &Arc<Self>) {
        self.run_ranges(std::iter::from_fn(|| self.claim()));
    }

    /// Claims the next blocks: many at first, for low overhead, and few at the end, for an even
    /// load.
    fn claim(self: &Arc<Self>) -> Option<Range<u64>> {
        let total = self.call.blocks;
        let shares = if self.fault.get().is_some() { 1 } else { 4 * machine::cores() as u64 };
        let end = |start: u64| start + (total - start).div_ceil(shares);
        let advance = |start| (start < total).then(|| end(start));
        let start = self.next_block.fetch_update(Relaxed, Relaxed, advance).ok()?;
        // Each helper starts two more, so that many cores are soon at work.
        (end(start)..total).take(2).for_each(|_| self.start_helper());
        Some(start..end(start))
    }

    /// Starts one more helper thread if a core is free.
    fn start_helper(self: &Arc<Self>) {
        let Some(core) = threads::FreeCore::take() else { return };
        let grid_run = Arc::clone(self);
        // If the system has no thread left, those that there are run every block.
        drop(threads::spawn(move || {
            grid_run.work();
            drop(core);
        }));
    }

    fn run_ranges(&self, ranges: impl Iterator<Item = Range<u64>>) {
        let (mut runner, mut settled) = (None, 0);
        for range in ranges {
            settled += range.end - range.start;
            if self.fault.get().is_none() {
                let runner = runner.get_or_insert_with(|| Runner::new(self));
                // SAFETY: whoever started the run vouched for the call, and waits for these blocks.
                if let Err(fault) = unsafe { runner.run(range) } {
                    self.fault.get_or_init(|| fault);
                }
            }
        }
        if let Some(Err(fault)) = runner.as_ref().map(Runner::check_shared) {
            self.fault.get_or_init(|| fault);
        }
        drop(runner);
        if settled > 0 && self.unsettled.fetch_sub(settled, Release) == settled {
            self.starter.unpark();
        }
    }

    fn finish(&self) -> Result<(), String> {
        let settled = || (self.unsettled.load(Acquire) == 0).then_some(());
        while threads::poll_briefly(settled).is_none() {
            thread::park();
        }
        self.fault.get().cloned().map_or(Ok(()), Err)
    }
}
