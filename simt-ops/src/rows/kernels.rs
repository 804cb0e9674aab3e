//! The kernels of each operation on rows, and the numbers that tune them.

use crate::DType;
use crate::algorithm::{Algorithm, Entry, Family};
use crate::gpu::Header;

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
/// It takes contiguous rows that start and end at multiples of 16 bytes.
pub(super) const ALIGNED: usize = 1;
/// The same with larger blocks, so that longer rows are still read only once.
pub(super) const WIDE: usize = 2;

/// The threads in a block of each kernel.
pub(super) const THREADS: [usize; 3] = [256, 256, 512];

/// Returns how many elements a thread holds.
pub(super) const fn items(dtype: DType) -> usize {
    if dtype.size() == 8 { 16 } else { 32 }
}

/// Returns how many neighbours a kernel moves in one access.
pub(super) const fn run(kernel: usize, dtype: DType) -> usize {
    if kernel == ANY { 1 } else { 16 / dtype.size() }
}

/// Returns how many threads a multiprocessor should have registers for.
const fn resident_threads(kernel: usize, dtype: DType) -> usize {
    if kernel != ANY && dtype.size() <= 2 { 1024 } else { 512 }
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
                let (threads, items, run) = (THREADS[kernel], items(dtype), run(kernel, dtype));
                let share = format!("rows::Share<{dtype}, {threads}, {items}, {run}>");
                let function = format!("rows::{function}<{share}, {choice}>");
                Entry {
                    resident: resident_threads(kernel, dtype) / threads,
                    is_optional: kernel == WIDE,
                    ..Entry::new(name, threads, "rows::Pass", function)
                }
            };
            let names = &["any", "aligned", "wide"][..if self.finds() { 2 } else { 3 }];
            let kernels = names.iter().copied().enumerate().map(entry).collect();
            let output = if self.finds() { DType::U32 } else { dtype };
            Algorithm::new(format!("{}_{dtype}", self.name()), (&[dtype], output), HEADERS, kernels)
        })
    }
}
