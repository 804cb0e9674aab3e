//! Large copies of ordinary host memory, through pinned chunks on several threads.
//!
//! A driver stages such a copy on one thread, which is several times slower than the bus. Here each
//! thread has a *lane*: a stream and two pinned chunks, one on the bus while the other is copied.
//! Threads last for one transfer; lanes are kept.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::uncached;
use crate::context::{Context, Properties, Queue};
use crate::driver::{Address, Direction, Driver, DriverResult, EventHandle, MemoryKind};
use crate::order::Queue as _;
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

/// A device's lanes.
pub(crate) struct Staging {
    state: Mutex<State>,
}

struct State {
    limits: TransferLimits,
    idle: Vec<Lane>,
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

    /// Lanes for a copy of this size, or `None` if the driver should do it: it is small, other
    /// copies have every lane, or none can be made.
    pub fn lanes_for(&self, context: &Arc<Context>, bytes: usize) -> Option<Lanes<'_>> {
        let mut state = self.state.lock();
        let (limits, free) = (state.limits, state.limits.threads.saturating_sub(state.lent));
        if bytes < limits.min_bytes || free == 0 {
            return None;
        }
        let count = bytes.div_ceil(limits.chunk_bytes() / 2).min(free);
        state.lent += count;
        let keep = state.idle.len().saturating_sub(count);
        let mut lent = Lanes { staging: self, count, lanes: state.idle.split_off(keep) };
        drop(state);
        while lent.lanes.len() < count {
            match Lane::new(context, limits.chunk_bytes()) {
                Ok(lane) => lent.lanes.push(lane),
                Err(error) => {
                    crate::note!("copying with fewer threads: {error}");
                    break;
                }
            }
        }
        (!lent.lanes.is_empty()).then_some(lent)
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
    /// How much of a chunk each trip takes. A lane's first and last part overlap with nothing, so a
    /// shorter transfer has smaller ones. An upload gains nothing from more than half.
    fn part_bytes(self, chunk_bytes: usize) -> usize {
        match (self.bytes / chunk_bytes, self.direction) {
            (..=8, _) => chunk_bytes / 4,
            (64.., Direction::ToHost) => chunk_bytes,
            _ => chunk_bytes / 2,
        }
    }
}

/// Lanes on loan for one transfer. They have chunks of one size.
pub(crate) struct Lanes<'a> {
    staging: &'a Staging,
    count: usize,
    lanes: Vec<Lane>,
}

impl Lanes<'_> {
    /// Copies everything, and waits for it.
    ///
    /// # Safety
    ///
    /// Both ranges must be valid for the copy, and free of conflicting use until this returns.
    pub unsafe fn run(mut self, transfer: Transfer) -> Result<()> {
        let next = AtomicUsize::new(0);
        // SAFETY: the caller's promise, and each lane goes to one thread.
        let work = |lane: &Lane| unsafe { lane.run(transfer, &next) };
        let result = std::thread::scope(|scope| {
            let spawn = |lane| {
                let thread = std::thread::Builder::new().name("simt-transfer".to_owned());
                thread.spawn_scoped(scope, move || work(lane)).ok()
            };
            // Threads take chunks as they go, so one that could not start is not missed.
            let helpers: Vec<_> = self.lanes[1..].iter().map_while(spawn).collect();
            helpers.into_iter().fold(work(&self.lanes[0]), |first, helper| {
                first.and(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            })
        });
        if result.is_err() {
            self.lanes.clear();
        }
        result
    }
}

impl Drop for Lanes<'_> {
    fn drop(&mut self) {
        let mut state = self.staging.state.lock();
        state.lent -= self.count;
        let limits = state.limits;
        let room = limits.threads.saturating_sub(state.lent + state.idle.len());
        let current = self.lanes.drain(..).filter(|lane| lane.chunk_bytes == limits.chunk_bytes());
        state.idle.extend(current.take(room));
    }
}

struct Lane {
    queue: Queue,
    /// Two chunks of pinned memory.
    memory: Address,
    chunk_bytes: usize,
    /// For each chunk, its latest trip across the bus.
    events: [EventHandle; 2],
}

impl Lane {
    fn new(context: &Arc<Context>, chunk_bytes: usize) -> Result<Self> {
        let queue = Queue::create(context, 0)?;
        let events = [queue.new_event()?, queue.new_event()?];
        let memory = context.call(&"allocate staging memory", |driver| {
            // SAFETY: `call` makes the device current, and a chunk is not empty.
            unsafe { driver.allocate(MemoryKind::Pinned, 2 * chunk_bytes) }
        })?;
        Ok(Self { queue, memory, chunk_bytes, events })
    }

    /// Copies chunks from offset `next` on until none is left. Its stream is idle afterwards.
    ///
    /// # Safety
    ///
    /// As for [`Lanes::run`], and no other thread may use the lane.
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
        let copied = self.queue.context.call(&"copy a slice", |driver| unsafe {
            match transfer.direction {
                Direction::ToHost => self.download(driver, parts),
                _ => self.upload(driver, parts),
            }
        });
        // The tracker does not know of these copies, so none may outlast the call, even a failed one.
        copied.and(self.queue.sync().or_else(|_| self.queue.sync()))
    }

    fn chunk(&self, turn: usize) -> (Address, EventHandle) {
        (self.memory.offset(turn % 2 * self.chunk_bytes), self.events[turn % 2])
    }

    /// # Safety
    ///
    /// As for [`run`](Self::run), with the device current and each part at most a chunk long.
    unsafe fn upload(
        &self,
        driver: &dyn Driver,
        parts: impl Iterator<Item = Transfer>,
    ) -> DriverResult {
        let stream = self.queue.handle;
        for (turn, part) in parts.enumerate() {
            let (chunk, event) = self.chunk(turn);
            // SAFETY: the chunk is written only once its last trip is over.
            unsafe {
                if turn >= 2 {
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
        let stream = self.queue.handle;
        let mut arriving: Option<(Transfer, Address, EventHandle)> = None;
        for (turn, part) in parts.map(Some).chain([None]).enumerate() {
            let (chunk, event) = self.chunk(turn);
            // SAFETY: this turn's chunk was emptied in the last turn, and the other one is read
            // only once its trip is over.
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

impl Drop for Lane {
    fn drop(&mut self) {
        let memory = self.memory;
        // SAFETY: the lane owned the memory, and its stream is idle between transfers.
        self.queue.context.clean_up_later(move |d| unsafe { d.free(MemoryKind::Pinned, memory) });
    }
}
