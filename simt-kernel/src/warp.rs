//! Shuffles, votes, reductions and scans among the 32 or 64 threads of a warp.
//!
//! Each of these calls must be made by every thread of the warp that has not ended. Any of its lanes
//! may have ended, or be missing from a short last warp: those do not vote, add nothing to a
//! reduction, and a shuffle from one gives the caller its own value. Write loops in terms of
//! [`size`], and test with `SIMT_CPU_WARP_SIZE=64` for AMD's data centre cards.
//!
//! Lanes that make their calls from different lines panic. A value is any `Copy` that borrows
//! nothing, since a lane cannot follow a reference into another's stack.

use crate::meeting::{Call, fetch, fetch_again, live_lanes};
use crate::platform;

/// Returns the number of threads in a warp: 32 or 64.
#[doc(alias = "warpSize")]
#[inline]
pub fn size() -> u32 {
    platform::warp_size()
}

/// Returns the thread's position in its warp.
#[inline]
pub fn lane() -> u32 {
    platform::lane()
}

/// Returns the position of the thread's warp in its block.
#[inline]
pub fn index() -> usize {
    (crate::group::rank_and_threads().0 / size()) as usize
}

/// Returns the number of threads in this warp, which is short if the block ends inside it.
#[inline]
pub(crate) fn lanes() -> u32 {
    size().min(crate::block_threads() as u32 - index() as u32 * size())
}

/// Returns this thread's share of `0..len` within its warp: its [`lane`], then every [`size`]th index
/// after it. The lanes of a short last warp take shorter steps, and so visit each index too.
#[inline]
pub fn stride(len: usize) -> impl Iterator<Item = usize> + Clone {
    crate::out::Stride::new(lane() as usize, lanes() as usize, len)
}

/// Returns the `value` of the thread at `lane`, which is taken modulo the warp's size; its own if
/// that thread has ended.
#[doc(alias = "__shfl_sync", alias = "broadcast")]
#[inline]
#[track_caller]
pub fn shuffle<T: Copy + 'static>(value: T, lane: u32) -> T {
    fetch(value, lane & (size() - 1))
}

/// Returns the `value` of the thread whose lane differs from this one's in the bits of `mask`.
#[doc(alias = "__shfl_xor_sync")]
#[inline]
#[track_caller]
pub fn shuffle_xor<T: Copy + 'static>(value: T, mask: u32) -> T {
    shuffle(value, lane() ^ mask)
}

/// Returns the `value` of the thread `distance` lanes below; its own for the first `distance`
/// lanes.
#[doc(alias = "__shfl_up_sync")]
#[inline]
#[track_caller]
pub fn shuffle_up<T: Copy + 'static>(value: T, distance: u32) -> T {
    shuffle(value, lane().checked_sub(distance).unwrap_or(lane()))
}

/// Returns the `value` of the thread `distance` lanes above; its own for the last `distance` lanes.
#[doc(alias = "__shfl_down_sync")]
#[inline]
#[track_caller]
pub fn shuffle_down<T: Copy + 'static>(value: T, distance: u32) -> T {
    shuffle(value, if distance < size() - lane() { lane() + distance } else { lane() })
}

/// Returns a bit for each lane that passes `true`.
#[doc(alias = "__ballot_sync")]
#[inline]
#[track_caller]
pub fn ballot(vote: bool) -> u64 {
    live_lanes(Call::Vote);
    platform::ballot(vote)
}

/// Returns whether any lane passes `true`.
#[doc(alias = "__any_sync")]
#[inline]
#[track_caller]
pub fn any(vote: bool) -> bool {
    ballot(vote) != 0
}

/// Returns whether every lane passes `true`.
#[doc(alias = "__all_sync")]
#[inline]
#[track_caller]
pub fn all(vote: bool) -> bool {
    !any(!vote)
}

/// Returns the values of all lanes that have not ended, put together by an associative and
/// commutative `combine`. Each of them gets the same result. Lane 0 may be among those that have
/// ended, so to choose one thread, compare [`lane`] with `ballot(true).trailing_zeros()`.
#[inline]
#[track_caller]
pub fn reduce<T: Copy + 'static>(mut value: T, combine: impl Fn(T, T) -> T) -> T {
    let (live, lane) = (live_lanes(Call::Reduce), platform::pinned(lane(), size()));
    // Both sides of a pair put the lower first, and so get the same bits.
    let join = |own, theirs, distance: u32| {
        let (lower, upper) = if lane & distance == 0 { (own, theirs) } else { (theirs, own) };
        combine(lower, upper)
    };
    if live == u64::MAX >> (64 - size()) {
        for distance in (0..size().ilog2()).rev().map(|step| 1 << step) {
            value = join(value, fetch_again(value, lane ^ distance), distance);
        }
        return value;
    }
    // Before each step, the live lanes that are equal modulo twice the distance hold one value, so
    // any of them can stand in for a partner that has ended.
    // Starting below the last live lane also keeps this rare loop rolled, which saves registers.
    let (mut multiples, mut distance) = (1_u64, ((live | 1).ilog2() + 1).next_power_of_two() / 2);
    while distance > 0 {
        let partners = live & multiples << ((lane ^ distance) & (2 * distance - 1));
        let theirs =
            fetch_again(value, if partners == 0 { lane } else { partners.trailing_zeros() });
        if partners != 0 {
            value = join(value, theirs, distance);
        }
        multiples |= multiples << distance;
        distance /= 2;
    }
    value
}

/// Returns the values of the lanes up to and including this one, put together in their order by an
/// associative `combine`.
#[doc(alias = "inclusive_scan", alias = "prefix_sum")]
#[inline]
#[track_caller]
pub fn scan<T: Copy + 'static>(mut value: T, combine: impl Fn(T, T) -> T) -> T {
    let (live, lane) = (live_lanes(Call::Scan), platform::pinned(lane(), size()));
    // Before each step, runs of `half` lanes are scanned. The upper of two takes in the lower's
    // total, which its last live lane holds.
    for half in (0..size().ilog2()).map(|step| 1_u32 << step) {
        let lower = live & ((1 << half) - 1) << (lane & !(2 * half - 1));
        let last = lower.checked_ilog2().filter(|_| lane & half != 0);
        let total = fetch_again(value, last.unwrap_or(lane));
        if last.is_some() {
            value = combine(total, value);
        }
    }
    value
}

/// As [`scan`], but it starts from `first` and leaves this lane's value out.
#[inline]
#[track_caller]
pub fn exclusive_scan<T: Copy + 'static>(value: T, first: T, combine: impl Fn(T, T) -> T) -> T {
    previous(scan(value, &combine)).map_or(first, |before| combine(first, before))
}

/// Returns the `value` of the nearest live lane below this one.
#[inline]
#[track_caller]
pub(crate) fn previous<T: Copy + 'static>(value: T) -> Option<T> {
    let below = (live_lanes(Call::Previous) & ((1 << lane()) - 1)).checked_ilog2();
    let theirs = fetch_again(value, below.unwrap_or(lane()));
    below.map(|_| theirs)
}

/// Waits for the warp's other threads. What they wrote before is visible after.
#[doc(alias = "__syncwarp")]
#[inline]
#[track_caller]
pub fn sync() {
    live_lanes(Call::Sync);
    platform::sync_warp();
}
