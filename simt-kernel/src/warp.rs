//! Shuffles and votes among the 32 or 64 threads of a warp.
//!
//! Each of these calls must be made by every thread of the warp that has not ended. Any of its lanes
//! may have ended, or be missing from a short last warp: those do not vote, add nothing to a
//! reduction, and a shuffle from one gives the caller its own value. Write loops in terms of
//! [`size`], and test with `SIMT_CPU_WARP_SIZE=64` for AMD's data centre cards.

use crate::{Pod, platform};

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
    crate::thread_rank() / size() as usize
}

/// Returns the `value` of the thread at `lane`, which is taken modulo the warp's size; its own if
/// that thread has ended.
#[doc(alias = "__shfl_sync")]
#[inline]
#[track_caller]
pub fn shuffle<T: Pod>(value: T, lane: u32) -> T {
    let lane = lane & (size() - 1);
    let is_live = ballot(true) >> lane & 1 == 1;
    shuffle_live(value, if is_live { lane } else { self::lane() })
}

/// As [`shuffle`], from a lane that has not ended. From any other, NVIDIA reads garbage and AMD 0.
#[inline]
#[track_caller]
fn shuffle_live<T: Pod>(mut value: T, lane: u32) -> T {
    for bytes in bytemuck::bytes_of_mut(&mut value).chunks_mut(4) {
        let mut word = [0; 4];
        word[..bytes.len()].copy_from_slice(bytes);
        word = platform::shuffle(u32::from_ne_bytes(word), lane).to_ne_bytes();
        bytes.copy_from_slice(&word[..bytes.len()]);
    }
    value
}

/// Returns the `value` of the thread whose lane differs from this one's in the bits of `mask`.
#[doc(alias = "__shfl_xor_sync")]
#[inline]
#[track_caller]
pub fn shuffle_xor<T: Pod>(value: T, mask: u32) -> T {
    shuffle(value, lane() ^ mask)
}

/// Returns the `value` of the thread `distance` lanes below; its own for the first `distance`
/// lanes.
#[doc(alias = "__shfl_up_sync")]
#[inline]
#[track_caller]
pub fn shuffle_up<T: Pod>(value: T, distance: u32) -> T {
    shuffle(value, lane().checked_sub(distance).unwrap_or(lane()))
}

/// Returns the `value` of the thread `distance` lanes above; its own for the last `distance` lanes.
#[doc(alias = "__shfl_down_sync")]
#[inline]
#[track_caller]
pub fn shuffle_down<T: Pod>(value: T, distance: u32) -> T {
    shuffle(value, if distance < size() - lane() { lane() + distance } else { lane() })
}

/// Returns a bit for each lane that passes `true`.
#[doc(alias = "__ballot_sync")]
#[inline]
#[track_caller]
pub fn ballot(vote: bool) -> u64 {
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
pub fn reduce<T: Pod>(mut value: T, combine: impl Fn(T, T) -> T) -> T {
    let (live, lane) = (ballot(true), lane());
    let distances = (0..size().ilog2()).rev().map(|step| 1_u32 << step);
    // Both sides of a pair put the lower first, and so get the same bits.
    let join = |own, theirs, distance: u32| {
        let (lower, upper) = if lane & distance == 0 { (own, theirs) } else { (theirs, own) };
        combine(lower, upper)
    };
    if live.count_ones() == size() {
        for distance in distances {
            value = join(value, shuffle_live(value, lane ^ distance), distance);
        }
        return value;
    }
    // Before each step, the live lanes that are equal modulo twice the distance hold one value, so
    // any of them can stand in for a partner that has ended.
    let mut multiples = 1_u64;
    for distance in distances {
        let partners = live & multiples << ((lane ^ distance) & (2 * distance - 1));
        let theirs =
            shuffle_live(value, if partners == 0 { lane } else { partners.trailing_zeros() });
        if partners != 0 {
            value = join(value, theirs, distance);
        }
        multiples |= multiples << distance;
    }
    value
}

/// Waits for the warp's other threads. What they wrote before is visible after.
#[doc(alias = "__syncwarp")]
#[inline]
#[track_caller]
pub fn sync() {
    platform::sync_warp();
}
