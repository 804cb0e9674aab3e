//! Checks a Rust kernel, for which the stable compiler has no instrumentation. The bytes that it must
//! not write are compared before and after it runs.

use std::ops::Range;
use std::{ptr, slice};

use simt_types::{BugKind, kernel_bug};

use super::memory::{self, Name};
use super::{CheckedCall, report, unwritten};
use crate::fault::Fault;

/// # Safety
///
/// The range must be allocated, and nothing may write it while the result lasts.
unsafe fn bytes<'a>(range: &Range<usize>) -> &'a [u8] {
    // SAFETY: the caller's promise. Device memory counts as holding some bytes, written or not.
    unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(range.start), range.len()) }
}

/// # Safety
///
/// As for [`CheckedCall::run`].
pub unsafe fn run(launch: &CheckedCall) -> Result<(), Fault> {
    let (extents, areas) = (&launch.bounds.extents, memory::arguments(launch));
    let mut guards = Vec::new();
    for (extent, area) in extents.iter().zip(&areas) {
        let Some(quiet) = &extent.quiet else { continue };
        // It may have escaped since a graph captured the launch.
        if launch.escaped.has_live(extent.range.clone()) {
            continue;
        }
        let mut ranges = vec![quiet.clone()];
        for writable in areas.iter().filter(|area| area.is_writable).map(|area| &area.range) {
            let sides = |range: &Range<usize>| {
                [
                    range.start..range.end.min(writable.start),
                    range.start.max(writable.end)..range.end,
                ]
            };
            ranges = ranges.iter().flat_map(sides).filter(|range| !range.is_empty()).collect();
        }
        if area.is_writable {
            // SAFETY: the launch writes the buffer, so it has the red zone to itself. An overrun may
            // write zeros, or whatever an earlier one left.
            unsafe { unwritten::poison(extent.red_zone.min(quiet.end)..quiet.end) };
        }
        guards.extend(ranges.into_iter().map(|range| (area, range)));
    }
    // SAFETY: no other work writes a quiet range, and the caller vouches for the launch.
    let before = unsafe { Vec::from_iter(guards.iter().map(|(_, range)| bytes(range).to_vec())) };
    let call = std::sync::Arc::clone(&launch.call);
    // SAFETY: the caller's promise.
    unsafe { if launch.is_cooperative { call.run_resident() } else { call.run() } }?;

    for ((area, range), before) in guards.into_iter().zip(before) {
        // SAFETY: as before the launch, which has ended.
        let after = unsafe { bytes(&range) };
        if after == before {
            continue;
        }
        let address =
            range.start + after.iter().zip(before).take_while(|(new, old)| *new == old).count();
        let (kind, why) = match area.range.contains(&address) {
            true => (BugKind::WriteToConst, "the host passed to be read only".to_owned()),
            false => (BugKind::OutOfBounds, format!("has {} bytes", area.range.len())),
        };
        let name = match area.name {
            Name::Parameter(index) => format!("parameter {index}"),
            _ => "a buffer that the launch declared".to_owned(),
        };
        let deed = format!(
            "a thread wrote at offset {} of {name}, which {why}",
            report::offset(area, address)
        );
        let bug = kernel_bug::new(kind, launch.bounds.kernel.to_owned(), deed);
        return Err(Fault::Bug(report::locate(bug, area, address)));
    }
    Ok(())
}
