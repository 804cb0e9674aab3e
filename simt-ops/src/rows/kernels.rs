//! The kernels of each operation on rows, and the numbers that tune them.

use crate::DType;
use crate::algorithm::{Algorithm, Entry, Family, Header};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RowOp {
    Softmax,
    LogSoftmax,
    LayerNorm,
    RmsNorm,
    Argmax,
    Argmin,
}

/// It takes any layout, one element at a time.
pub(super) const ANY: usize = 0;
/// It takes contiguous rows that start and end at multiples of 16 bytes, and that a block can hold.
pub(super) const ALIGNED: usize = 1;
/// It takes longer ones. Its blocks are larger, so that more rows are read only once.
pub(super) const LONG: usize = 2;

/// The most threads in a block of each kernel.
pub(super) const THREADS: [usize; 3] = [512, 256, 512];

/// Returns the threads in a block of such teams. In a small block, few teams wait for each other.
pub(super) fn threads(kernel: usize, team: usize) -> usize {
    if kernel == ALIGNED { team.max(128) } else { THREADS[kernel] }
}

/// Returns how many elements a thread holds.
pub(super) const fn items(kernel: usize, dtype: DType) -> usize {
    let items = if kernel == ANY { 16 } else { 32 };
    if dtype.size() == 8 { items / 2 } else { items }
}

/// Returns how many neighbours a kernel moves in one access.
pub(super) const fn run(kernel: usize, dtype: DType) -> usize {
    if kernel == ANY { 1 } else { 16 / dtype.size() }
}

/// Returns how many threads a multiprocessor should have registers for.
const fn resident_threads(kernel: usize, dtype: DType) -> usize {
    if items(kernel, dtype) * dtype.size() <= 64 && dtype.size() < 8 { 1024 } else { 512 }
}

impl RowOp {
    pub fn name(self) -> &'static str {
        ["softmax", "log_softmax", "layer_norm", "rms_norm", "argmax", "argmin"][self as usize]
    }

    /// Returns whether it gives an index for each row, and not a row.
    pub fn finds(self) -> bool {
        matches!(self, Self::Argmax | Self::Argmin)
    }

    /// The type must be a float, unless it finds.
    pub fn algorithm(self, dtype: DType) -> &'static Algorithm {
        static FAMILY: Family<6> = Family::new();
        const HEADERS: &[Header] = &[("ops/rows.h", include_str!("rows.h"))];
        FAMILY.get(self as usize, dtype, || {
            let function = ["softmax", "norm", "find"][self as usize / 2];
            let choice = matches!(self, Self::LogSoftmax | Self::LayerNorm | Self::Argmax);
            let entry = |(kernel, name): (usize, &str)| {
                let (threads, items, run) =
                    (THREADS[kernel], items(kernel, dtype), run(kernel, dtype));
                let is_whole = kernel == ALIGNED;
                let share = format!("rows::Share<{dtype}, {threads}, {items}, {run}, {is_whole}>");
                let function = format!("rows::{function}<{share}, {choice}>");
                Entry {
                    resident: resident_threads(kernel, dtype) / threads,
                    ..Entry::new(name, threads, "rows::Pass", function)
                }
            };
            let kernels = ["any", "aligned", "long"].into_iter().enumerate().map(entry).collect();
            let output = if self.finds() { DType::U32 } else { dtype };
            Algorithm::new(format!("{}_{dtype}", self.name()), (&[dtype], output), HEADERS, kernels)
        })
    }
}
