//! Reads GPU images, and chooses among them.
//!
//! Drivers take a pointer and no length, and trust what they find there. So nothing reaches one
//! before its structure has been checked here, in time and memory that its size bounds.
//!
//! | Files | What they hold |
//! |---|---|
//! | `target` | The names of architectures, and which code runs on which device |
//! | `ptx`, `cubin`, `hsaco`, [`host`] | One reader for each kind of code |
//! | `container`, `decompress` | Fatbins and offload bundles |
//! | [`elf`], `msgpack`, `fields` | The formats that those are written in |
//! | `choice`, `loadable` | The best images for a device, as its driver takes them |
//! | [`written`] | The parameters that a kernel may write through |
//!
//! Use this crate through `simt`. What `simt` does not re-export may change in any release.

#![forbid(unsafe_code)]

mod choice;
mod container;
mod cubin;
mod decompress;
pub mod elf;
mod error;
mod fields;
pub mod host;
mod hsaco;
mod info;
mod loadable;
mod msgpack;
mod older_hip;
mod plain;
mod ptx;
mod target;
pub mod written;

pub use choice::{Choice, Wanted, choose, prepare};
pub use info::{ImageFormat, ImageInfo, KernelInfo, constant_bytes, first_difference, kernel_info};
pub use loadable::Loadable;
pub use target::{Target, has_dependent_launch, with_capability};

use simt_types::Result;

use container::Container;
use decompress::Budget;
use error::invalid;
use plain::Parsed;

/// Lists the targets and kernels in PTX, a cubin, a fatbin, an AMD code object or an offload
/// bundle, compressed or not. It needs no GPU and no driver.
///
/// # Errors
///
/// [`InvalidImage`](simt_types::Error::InvalidImage) if any part is damaged or of an unknown version, or
/// if it would unpack to more than 1 GiB.
pub fn inspect(bytes: &[u8]) -> Result<Vec<ImageInfo>> {
    let info = |Parsed { format, target, kernels, .. }| ImageInfo {
        format,
        target: target.to_string(),
        kernels,
    };
    let Some(container) = Container::recognize(bytes) else {
        return Ok(vec![info(plain::read(bytes)?)]);
    };
    let budget = &mut Budget::default();
    let listing = container.list(bytes)?;
    if listing.entries.is_empty() {
        return Err(invalid!("this {container} holds no PTX, cubin or AMD code object").into());
    }
    let mut images = Vec::new();
    for entry in &listing.entries {
        let parsed = entry.unpack(budget).and_then(|bytes| entry.read(&bytes));
        images.push(info(parsed.map_err(|error| entry.blame(container, error))?));
    }
    Ok(images)
}

/// Returns the XXH64 hash of `bytes` with seed 0, as [`BundleImage`](simt_abi::BundleImage) carries
/// it.
pub fn checksum(bytes: &[u8]) -> u64 {
    twox_hash::XxHash64::oneshot(0, bytes)
}
