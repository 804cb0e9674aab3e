//! Which lane holds which elements of a matrix of 16 by 16, as each device's instructions want them.

use super::{SIDE, Side};
use crate::{platform, warp};

/// AMD's layouts and plain code's have one shape. The warp is cut into groups of 16 lanes. Lane `i`
/// of a group holds a run of line `i` of an input, and some rows of column `i` of the sums.
#[derive(Clone, Copy, PartialEq)]
#[allow(dead_code, reason = "each device has only some")]
pub(super) enum Layout {
    /// The groups share each line, and hold runs of rows. MFMA, gfx12's WMMA and plain code use it.
    Runs,
    /// Each group holds whole lines, and every other row. gfx11's WMMA uses it.
    Repeated,
    /// Four lanes share a line of each quarter of the matrix. NVIDIA's `mma` uses it.
    Quarters,
}

impl Layout {
    /// Returns how many words of an input a lane holds.
    #[inline]
    pub fn words(self) -> usize {
        if self == Self::Repeated { SIDE / 2 } else { self.sums() / 2 }
    }

    /// Returns how many sums a lane holds.
    #[inline]
    pub fn sums(self) -> usize {
        SIDE * SIDE / warp::size() as usize
    }

    /// Returns the line of one of a lane's words, and the place of its first element in that line.
    #[inline]
    pub fn place_of_word<S: Side>(self, lane: usize, word: usize) -> (usize, usize) {
        match self {
            Self::Runs => (lane % SIDE, lane / SIDE * self.sums() + 2 * word),
            Self::Repeated => (lane % SIDE, 2 * word),
            Self::Quarters => {
                let (line, k) = quarter_of::<S>(word);
                (line + lane / 4, k + lane % 4 * 2)
            }
        }
    }

    /// Returns the row and the column of one of a lane's sums.
    #[inline]
    pub fn place_of_sum(self, lane: usize, index: usize) -> (usize, usize) {
        match self {
            Self::Runs => (lane / SIDE * self.sums() + index, lane % SIDE),
            Self::Repeated => (2 * index + lane / SIDE, lane % SIDE),
            Self::Quarters => {
                (lane / 4 + index / 2 % 2 * 8, lane % 4 * 2 + index % 2 + index / 4 * 8)
            }
        }
    }
}

/// Returns the first line and the first place in it of the quarter that a word belongs to, in the
/// order in which an instruction takes them.
#[inline]
pub(super) fn quarter_of<S: Side>(word: usize) -> (usize, usize) {
    let (fast, slow) = (word % 2 * 8, word / 2 * 8);
    if S::IS_RIGHT { (slow, fast) } else { (fast, slow) }
}

/// The remainder changes nothing, but tells the compiler the range.
#[inline]
pub(super) fn lane() -> usize {
    (warp::lane() % warp::size()) as usize
}

/// As [`lane`], for a place that has an address for each element.
#[inline]
pub(super) fn pinned_lane() -> usize {
    platform::pinned(lane() as u32, warp::size()) as usize
}
