//! Shuffles and votes among the 32 or 64 threads of a warp.
//!
//! Each of these calls must be made by every thread of the warp that has not ended. What is read
//! from a lane that has ended, or that a short last warp lacks, is arbitrary. Write loops in terms
//! of [`size`], and test with `SIMT_CPU_WARP_SIZE=64` for AMD's data centre cards.

use crate::{Pod, platform};

/// The threads in a warp: 32 or 64.
#[doc(alias = "warpSize")]
#[inline]
pub fn size() -> u32 {
    platform::warp_size()
}

/// The thread's position in its warp.
#[inline]
pub fn lane() -> u32 {
    platform::lane()
}

/// The position of the thread's warp in its block.
#[inline]
pub fn index() -> usize {
    crate::thread_rank() / size() as usize
}

/// The `value` of the thread at `lane`, which is taken modulo the warp's size.
#[doc(alias = "__shfl_sync")]
#[inline]
#[track_caller]
pub fn shuffle<T: Pod>(mut value: T, lane: u32) -> T {
    for bytes in bytemuck::bytes_of_mut(&mut value).chunks_mut(4) {
        let mut word = [0; 4];
        word[..bytes.len()].copy_from_slice(bytes);
        word = platform::shuffle(u32::from_ne_bytes(word), lane & (size() - 1)).to_ne_bytes();
        bytes.copy_from_slice(&word[..bytes.len()]);
    }
    value
}

/// The `value` of the thread whose lane differs from this one's in the bits of `mask`.
#[doc(alias = "__shfl_xor_sync")]
#[inline]
#[track_caller]
pub fn shuffle_xor<T: Pod>(value: T, mask: u32) -> T {
    shuffle(value, lane() ^ mask)
}

/// The `value` of the thread `distance` lanes below; its own for the first `distance` lanes.
#[doc(alias = "__shfl_up_sync")]
#[inline]
#[track_caller]
pub fn shuffle_up<T: Pod>(value: T, distance: u32) -> T {
    shuffle(value, lane().checked_sub(distance).unwrap_or(lane()))
}

/// The `value` of the thread `distance` lanes above; its own for the last `distance` lanes.
#[doc(alias = "__shfl_down_sync")]
#[inline]
#[track_caller]
pub fn shuffle_down<T: Pod>(value: T, distance: u32) -> T {
    shuffle(value, if distance < size() - lane() { lane() + distance } else { lane() })
}

/// A bit for each lane that passes `true`.
#[doc(alias = "__ballot_sync")]
#[inline]
#[track_caller]
pub fn ballot(vote: bool) -> u64 {
    platform::ballot(vote)
}

/// Whether any lane passes `true`.
#[doc(alias = "__any_sync")]
#[inline]
#[track_caller]
pub fn any(vote: bool) -> bool {
    ballot(vote) != 0
}

/// Whether every lane passes `true`.
#[doc(alias = "__all_sync")]
#[inline]
#[track_caller]
pub fn all(vote: bool) -> bool {
    !any(!vote)
}

/// All lanes' values, put together by an associative and commutative `combine`. Every lane gets the
/// result. The warp may lack its last lanes, as it does after `if index >= len { return }`.
#[inline]
#[track_caller]
pub fn reduce<T: Pod>(mut value: T, combine: impl Fn(T, T) -> T) -> T {
    let lanes = ballot(true).count_ones();
    for step in (0..size().ilog2()).rev() {
        let partner = lane() + (1 << step);
        let theirs = shuffle(value, partner);
        if lane() < 1 << step && partner < lanes {
            value = combine(value, theirs);
        }
    }
    shuffle(value, 0)
}

/// Waits for the warp's other threads. What they wrote before is visible after.
#[doc(alias = "__syncwarp")]
#[inline]
#[track_caller]
pub fn sync() {
    platform::sync_warp();
}
