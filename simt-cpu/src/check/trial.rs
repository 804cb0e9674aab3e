//! Tries a launch on all cores at once, which passes only if its blocks keep apart.
//!
//! Each core checks its own blocks and their shared memory as usual. In global memory it *claims* the
//! bytes of an access first, and the claim fails if the order of two threads could matter there. So a
//! trial that passes has done exactly what one block at a time would, and found no bug. At a failed
//! claim, a bug, or anything that cannot be undone, it is given up and memory is put back.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};

use super::memory::{self, Area};
use super::snapshot::Snapshot;
use super::watch::Access;
use super::zeroed::Table;
use super::{CheckedCall, CheckedCode, turns};
use crate::fault::Fault;
use crate::{machine, threads};

/// A smaller launch would end before other cores had started.
const MIN_THREADS: u128 = 4096;
/// With more to save than this, a launch may well use only a little of it.
const MAX_SAVED_BYTES_PER_THREAD: u128 = 1024;
/// A claim is for at most 4 bytes, so that vectors and single numbers may mix in a buffer.
const MAX_SHIFT: u32 = 2;

/// The claims on some buffers that overlap. Their first access decides how fine they are.
#[derive(Debug)]
pub struct Claims {
    pub range: Range<usize>,
    table: OnceLock<Result<(u32, Table<AtomicU64>), String>>,
}

impl Claims {
    /// Returns the power of two of the bytes that a claim is for, and the first claim.
    pub fn table(&self, access: &Access) -> Result<(u32, *const AtomicU64), String> {
        let table = self.table.get_or_init(|| {
            let shift = (access.address | access.bytes).trailing_zeros().min(MAX_SHIFT);
            Ok((shift, Table::dense(self.range.len().div_ceil(1 << shift))?))
        });
        table.as_ref().map(|(shift, table)| (*shift, table.as_ptr())).map_err(String::clone)
    }
}

/// What the cores of a trial share.
pub struct Trial {
    pub claims: Vec<Arc<Claims>>,
    pub is_given_up: AtomicBool,
    /// What the first core to give up had met.
    cause: OnceLock<Fault>,
    next_block: AtomicU64,
    blocks: u64,
}

/// One core's part in a trial.
pub struct Share {
    pub trial: Arc<Trial>,
    /// The core's number, from 1.
    pub core: u64,
}

impl Trial {
    /// Takes the next blocks: many at first, for low overhead, and few at the end, for an even load.
    pub fn take_blocks(&self) -> Range<u64> {
        let end = |start: u64| start + (self.blocks - start).div_ceil(4 * machine::cores() as u64);
        let (Ok(start) | Err(start)) =
            self.next_block.fetch_update(Relaxed, Relaxed, |start| Some(end(start)));
        start..end(start)
    }
}

/// Returns whether the launch has run and has no bug. If not, memory is as it was.
///
/// # Safety
///
/// As for [`CheckedCall::run`].
pub unsafe fn passes(launch: &Arc<CheckedCall>, code: &Arc<CheckedCode>) -> bool {
    let areas = memory::arguments(launch);
    if !is_worth_trying(launch, &areas) {
        return false;
    }
    // SAFETY: the areas are allocated, and the launch has those that it may write to itself.
    let outcome = unsafe { Snapshot::take(&areas) }.map_err(Fault::Other).and_then(|before| {
        // SAFETY: the caller's promise, and no core is running when memory is put back.
        unsafe { run(launch, code, &areas).inspect_err(|_| before.restore()) }
    });
    let kernel = launch.bounds.kernel;
    match &outcome {
        Ok(()) => simt_types::note!("checked `{kernel}` on all cores"),
        Err(Fault::Other(why)) => simt_types::note!("checking `{kernel}` on one core: {why}"),
        Err(Fault::Bug(_)) => simt_types::note!("checking `{kernel}` on one core: it has a bug"),
    }
    outcome.is_ok()
}

fn is_worth_trying(launch: &CheckedCall, areas: &[Area]) -> bool {
    let (blocks, block) = (launch.call.blocks(), launch.call.grid().threads);
    let threads = u128::from(blocks) * u128::from(block.x * block.y * block.z);
    let saved = areas.iter().filter(|area| area.is_writable).map(|area| area.range.len() as u128);
    // Putting memory back would undo what others write to it meanwhile.
    let has_other_users = areas.iter().any(|area| launch.escaped.has_live(area.range.clone()))
        || areas.iter().any(|area| area.is_freed)
        || launch.bounds.extents.iter().any(|e| e.quiet.is_none() && !e.range.is_empty());
    !launch.is_cooperative
        && !has_other_users
        && threads >= MIN_THREADS
        && saved.sum::<u128>() <= threads * MAX_SAVED_BYTES_PER_THREAD
}

/// # Safety
///
/// As for [`CheckedCall::run`].
unsafe fn run(
    launch: &Arc<CheckedCall>,
    code: &Arc<CheckedCode>,
    areas: &[Area],
) -> Result<(), Fault> {
    let claims = |range| Arc::new(Claims { range, table: OnceLock::new() });
    let trial = Arc::new(Trial {
        claims: memory::contested(areas).into_iter().map(claims).collect(),
        is_given_up: false.into(),
        cause: OnceLock::new(),
        next_block: 0.into(),
        blocks: launch.call.blocks(),
    });
    let (launch, code, shared) = (Arc::clone(launch), Arc::clone(code), Arc::clone(&trial));
    threads::on_free_cores(move |index| {
        let share = Share { trial: Arc::clone(&shared), core: index as u64 + 1 };
        // SAFETY: the caller vouches for the launch, and waits for every core.
        if let Err(cause) = unsafe { turns::run(&launch, &code, Some(share)) } {
            shared.cause.get_or_init(|| cause);
            shared.is_given_up.store(true, Relaxed);
        }
    });
    trial.cause.get().cloned().map_or(Ok(()), Err)
}
