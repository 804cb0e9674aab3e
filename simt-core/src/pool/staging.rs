//! Large copies of ordinary host memory, through pinned chunks on several threads.
//!
//! A driver stages such a copy on one thread, which is several times slower than the bus. Here each
//! thread has a double-buffered *pipeline*: a stream and two pinned chunks, one on the bus while
//! the other is copied. Threads last for one transfer; pipelines are kept.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::uncached;
use crate::context::{Context, Properties, RawStream};
use crate::driver::{Address, Direction, Driver, DriverResult, EventHandle, MemoryKind};
use crate::order::TrackedStream as _;
use crate::sync::Mutex;
use crate::{Error, Result};

/// A download that fills chunks of this size bypasses the caches. With smaller ones that is slower.
const CHUNK_BYTES: usize = 4 << 20;
/// Below this a chunk is not worth its driver calls.
const MIN_CHUNK_BYTES: usize = 64 << 10;
/// Below this, on a busy host, starting threads can cost more than they gain.
const MIN_STAGED_BYTES: usize = 24 << 20;
/// More threads than this gain nothing on a PCIe 5 link.
const DEFAULT_THREADS: usize = 12;

/// What a device's large copies from and to slices may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TransferLimits {
    /// The most threads that copy at once, the callers' included. With 0 the driver does every
    /// copy itself. It starts as three quarters of the cores up to 12, or as 0 for a device that
    /// shares the host's memory.
    pub threads: usize,
    /// The most pinned memory that they keep between them. It starts as 8 MiB for each thread, and
    /// must be at least 128 KiB for each. With under 8 MiB each, long downloads are a little slower.
    pub staging_bytes: usize,
    /// The smallest copy that is staged. It starts as 24 MiB.
    pub min_bytes: usize,
}

impl TransferLimits {
    fn chunk_bytes(self) -> usize {
        self.staging_bytes / 2 / self.threads.max(1) / MIN_CHUNK_BYTES * MIN_CHUNK_BYTES
    }
}

/// A device's pipelines.
pub(crate) struct Staging {
    state: Mutex<State>,
}

struct State {
    limits: TransferLimits,
    idle: Vec<Pipeline>,
    lent: usize,
}

impl Staging {
    pub fn new(properties: &Properties) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = if properties.integrated { 0 } else { (cores * 3).div_ceil(4) };
        let threads = threads.min(DEFAULT_THREADS);
        let staging_bytes = threads * 2 * CHUNK_BYTES;
        let limits = TransferLimits { threads, staging_bytes, min_bytes: MIN_STAGED_BYTES };
        Self { state: Mutex::new(State { limits, idle: Vec::new(), lent: 0 }) }
    }

    pub fn limits(&self) -> TransferLimits {
        self.state.lock().limits
    }

    pub fn set_limits(&self, limits: TransferLimits) -> Result<()> {
        if limits.threads > 0 && limits.chunk_bytes() == 0 {
            let TransferLimits { threads, staging_bytes, .. } = limits;
            let reason = format!(
                "{staging_bytes} bytes are less than 128 KiB for each of {threads} threads"
            );
            return Err(Error::invalid_argument("set the transfer limits", reason));
        }
        let mut state = self.state.lock();
        state.limits = limits;
        state.idle.clear();
        Ok(())
    }

    pub fn release_idle(&self) {
        self.state.lock().idle.clear();
    }

    /// Returns pipelines for a copy of this size, or `None` if the driver should do it: the copy is
    /// small, other copies have every pipeline, or none can be made.
    pub fn pipelines_for(&self, context: &Arc<Context>, bytes: usize) -> Option<Pipelines<'_>> {
        let mut state = self.state.lock();
        let (limits, free) = (state.limits, state.limits.threads.saturating_sub(state.lent));
        if bytes < limits.min_bytes || free == 0 {
            return None;
        }
        let count = bytes.div_ceil(limits.chunk_bytes() / 2).min(free);
        state.lent += count;
        let keep = state.idle.len().saturating_sub(count);
        let mut lent = Pipelines { staging: self, count, pipelines: state.idle.split_off(keep) };
        drop(state);
        while lent.pipelines.len() < count {
            match Pipeline::new(context, limits.chunk_bytes()) {
                Ok(pipeline) => lent.pipelines.push(pipeline),
                Err(error) => {
                    crate::note!("copying with fewer threads: {error}");
                    break;
                }
            }
        }
        (!lent.pipelines.is_empty()).then_some(lent)
    }
}

/// One copy between `host` and `address`.
#[derive(Clone, Copy)]
pub(crate) struct Transfer {
    pub direction: Direction,
    pub host: Address,
    pub address: Address,
    pub bytes: usize,
}

impl Transfer {
    /// Returns how much of a chunk each copy fills. A pipeline's first and last part overlap with
    /// nothing, so a shorter transfer has smaller ones. An upload gains nothing from more than
    /// half.
    fn part_bytes(self, chunk_bytes: usize) -> usize {
        match (self.bytes / chunk_bytes, self.direction) {
            (..=8, _) => chunk_bytes / 4,
            (64.., Direction::ToHost) => chunk_bytes,
            _ => chunk_bytes / 2,
        }
    }
}

/// Pipelines on loan for one transfer. They have chunks of one size.
pub(crate) struct Pipelines<'a> {
    staging: &'a Staging,
    count: usize,
    pipelines: Vec<Pipeline>,
}

impl Pipelines<'_> {
    /// Copies everything, and waits for it.
    ///
    /// # Safety
    ///
    /// Both ranges must be valid for the copy, and free of conflicting use until this returns.
    pub unsafe fn run(mut self, transfer: Transfer) -> Result<()> {
        let next = AtomicUsize::new(0);
        // SAFETY: the caller's promise, and each pipeline goes to one thread.
        let work = |pipeline: &Pipeline| unsafe { pipeline.run(transfer, &next) };
        let result = std::thread::scope(|scope| {
            let spawn = |pipeline| {
                let thread = std::thread::Builder::new().name("simt-transfer".to_owned());
                thread.spawn_scoped(scope, move || work(pipeline)).ok()
            };
            // Threads claim chunks as they go, so it does no harm if one cannot start.
            let helpers: Vec<_> = self.pipelines[1..].iter().map_while(spawn).collect();
            helpers.into_iter().fold(work(&self.pipelines[0]), |first, helper| {
                first.and(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            })
        });
        if result.is_err() {
            self.pipelines.clear();
        }
        result
    }
}

impl Drop for Pipelines<'_> {
    fn drop(&mut self) {
        let mut state = self.staging.state.lock();
        state.lent -= self.count;
        let limits = state.limits;
        let room = limits.threads.saturating_sub(state.lent + state.idle.len());
        let current = self
            .pipelines
            .drain(..)
            .filter(|pipeline| pipeline.chunk_bytes == limits.chunk_bytes());
        state.idle.extend(current.take(room));
    }
}

struct Pipeline {
    raw_stream: RawStream,
    /// Two chunks of pinned memory.
    memory: Address,
    chunk_bytes: usize,
    /// Each chunk has an event for its latest copy across the bus.
    events: [EventHandle; 2],
}

impl Pipeline {
    fn new(context: &Arc<Context>, chunk_bytes: usize) -> Result<Self> {
        let raw_stream = RawStream::create(context, 0)?;
        let events = [raw_stream.new_event()?, raw_stream.new_event()?];
        let memory = context.call(&"allocate staging memory", |driver| {
            // SAFETY: `call` makes the device current, and a chunk is not empty.
            unsafe { driver.allocate(MemoryKind::Pinned, 2 * chunk_bytes) }
        })?;
        Ok(Self { raw_stream, memory, chunk_bytes, events })
    }

    /// Copies chunks from offset `next` on until none is left. Its stream is idle afterwards.
    ///
    /// # Safety
    ///
    /// As for [`Pipelines::run`], and no other thread may use the pipeline.
    unsafe fn run(&self, transfer: Transfer, next: &AtomicUsize) -> Result<()> {
        let part_bytes = transfer.part_bytes(self.chunk_bytes);
        let claim = || {
            let offset = next.fetch_add(part_bytes, Ordering::Relaxed);
            (offset < transfer.bytes).then(|| Transfer {
                host: transfer.host.offset(offset),
                address: transfer.address.offset(offset),
                bytes: (transfer.bytes - offset).min(part_bytes),
                ..transfer
            })
        };
        let parts = std::iter::from_fn(claim);
        // SAFETY: the parts are disjoint pieces of the caller's ranges, each claimed once.
        let copied = self.raw_stream.context.call(&"copy a slice", |driver| unsafe {
            match transfer.direction {
                Direction::ToHost => self.download(driver, parts),
                _ => self.upload(driver, parts),
            }
        });
        // The tracker does not know of these copies, so none may outlast the call, even a failed one.
        copied.and(self.raw_stream.sync().or_else(|_| self.raw_stream.sync()))
    }

    fn chunk(&self, index: usize) -> (Address, EventHandle) {
        (self.memory.offset(index % 2 * self.chunk_bytes), self.events[index % 2])
    }

    /// # Safety
    ///
    /// As for [`run`](Self::run), with the device current and each part at most a chunk long.
    unsafe fn upload(
        &self,
        driver: &dyn Driver,
        parts: impl Iterator<Item = Transfer>,
    ) -> DriverResult {
        let stream = self.raw_stream.handle;
        for (index, part) in parts.enumerate() {
            let (chunk, event) = self.chunk(index);
            // SAFETY: the chunk is written only once its last copy has ended.
            unsafe {
                if index >= 2 {
                    driver.sync_event(event)?;
                }
                copy_on_host(chunk, part.host, part.bytes);
                driver.copy(Direction::ToDevice, part.address, chunk, part.bytes, stream)?;
                driver.record_event(event, stream)?;
            }
        }
        Ok(())
    }

    /// # Safety
    ///
    /// As for [`upload`](Self::upload).
    unsafe fn download(
        &self,
        driver: &dyn Driver,
        parts: impl Iterator<Item = Transfer>,
    ) -> DriverResult {
        let stream = self.raw_stream.handle;
        let mut arriving: Option<(Transfer, Address, EventHandle)> = None;
        for (index, part) in parts.map(Some).chain([None]).enumerate() {
            let (chunk, event) = self.chunk(index);
            // SAFETY: this chunk was emptied in the last iteration, and the other one is read only
            // once its copy has ended.
            unsafe {
                if let Some(part) = part {
                    driver.copy(Direction::ToHost, chunk, part.address, part.bytes, stream)?;
                    driver.record_event(event, stream)?;
                }
                if let Some((part, chunk, event)) = arriving {
                    driver.sync_event(event)?;
                    if part.bytes >= CHUNK_BYTES {
                        uncached::copy(
                            part.host.as_ptr().cast(),
                            chunk.as_ptr().cast(),
                            part.bytes,
                        );
                    } else {
                        copy_on_host(part.host, chunk, part.bytes);
                    }
                }
            }
            arriving = part.map(|part| (part, chunk, event));
        }
        Ok(())
    }
}

/// # Safety
///
/// As for [`std::ptr::copy_nonoverlapping`].
unsafe fn copy_on_host(dst: Address, src: Address, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe { dst.as_ptr().cast::<u8>().copy_from_nonoverlapping(src.as_ptr().cast(), bytes) }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        let memory = self.memory;
        // SAFETY: the pipeline owned the memory, and its stream is idle between transfers.
        self.raw_stream
            .context
            .clean_up_later(move |d| unsafe { d.free(MemoryKind::Pinned, memory) });
    }
}
