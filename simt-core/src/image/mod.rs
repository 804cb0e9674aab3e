//! Reads GPU images, and chooses among them.

mod info;
mod target;

pub use info::{ImageFormat, ImageInfo, KernelInfo};
pub use target::{ParseTargetError, Target};

/// The XXH64 hash of `bytes` with seed 0, as [`BundleImage`](simt_abi::BundleImage) carries it.
pub fn checksum(bytes: &[u8]) -> u64 {
    twox_hash::XxHash64::oneshot(0, bytes)
}
