//! Compaction on the CPU. A long mask takes two passes: the counts of its parts, and then the copies.

use simt::{BufferUse, Result};

use super::CompactArgs;
use crate::call::Call;
use crate::cpu::Interpreter;
use crate::primitives::rows::{BATCH, Parts, Rows};

/// # Safety
///
/// The arguments must come from `check`.
pub(super) unsafe fn compact(
    call: Call<'_>,
    host: &Interpreter,
    args: CompactArgs,
    uses: &[BufferUse<'_>],
) -> Result<()> {
    let parts = Parts::of(args.len);
    // SAFETY: the first pass writes the count of each part but the last, which nothing reads. The
    // counts give each part a range of the output to itself, which it keeps to even if the mask
    // has changed since.
    unsafe {
        if parts.count == 1 {
            return host.run(call.stream, 1, uses, move |part| copy(&args, parts, part, &[]));
        }
        let mut counts = call.scratch::<u64>(parts.count)?;
        let counts = BufferUse::write(&mut counts);
        let (uses, base) = ([uses, &[counts]].concat(), counts.as_ptr().expose_provenance());
        let counts = move || Rows::contiguous(base, 8, 1, parts.count);
        host.run(call.stream, parts.count - 1, &uses, move |part| {
            let mut flags = [0; BATCH];
            let count = parts.batches(part).map(|(first, len)| {
                args.mask.read(0, first, &mut flags[..len]);
                flags[..len].iter().filter(|&&flag| flag != 0).count() as u64
            });
            counts().write(0, part, &[count.sum()]);
        })?;
        host.run(call.stream, parts.count, &uses, move |part| {
            let mut counted = vec![0; parts.count - 1];
            counts().read(0, 0, &mut counted);
            copy(&args, parts, part, &counted);
        })
    }
}

/// `counts` has how many each part but the last kept in the first pass. If it now keeps more, those
/// are dropped, and if fewer, zeros stand in for them.
///
/// # Safety
///
/// As for `compact`, and every part must be given the same counts.
unsafe fn copy(args: &CompactArgs, parts: Parts, part: usize, counts: &[u64]) {
    let mut place = counts[..part].iter().sum::<u64>() as usize;
    let end = counts.get(part).map_or(args.room, |&own| args.room.min(place + own as usize));
    let (mut flags, mut elements) = ([0; BATCH], [0; BATCH]);
    for (first, len) in parts.batches(part) {
        // SAFETY: the batch is within both inputs.
        unsafe {
            args.mask.read(0, first, &mut flags[..len]);
            args.from.read_or_count(0, first, &mut elements[..len]);
        }
        let mut kept = 0;
        for index in 0..len {
            elements[kept] = elements[index];
            kept += usize::from(flags[index] != 0);
        }
        // SAFETY: these places are this part's, and within the output.
        unsafe { args.to.write(0, place, &elements[..kept.min(end.saturating_sub(place))]) };
        place += kept;
    }
    if part + 1 == parts.count {
        // SAFETY: only the last part writes it.
        unsafe { args.count.write(0, 0, &[place as u64]) };
    } else {
        // SAFETY: these are the rest of this part's places.
        (place..end).for_each(|place| unsafe { args.to.write(0, place, &[0]) });
    }
}
