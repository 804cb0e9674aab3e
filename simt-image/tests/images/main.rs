//! Tests of `simt_image`, on compilers' output and on damaged copies of it.

mod choice;
mod damage;
mod formats;
mod ptx;
mod target;

use std::fmt::Debug;
use std::path::PathBuf;

use simt_image::{KernelInfo, Wanted};
use simt_types::{Error, Version};

fn samples() -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests", "images", "samples"].iter().collect()
}

fn sample(name: &str) -> Vec<u8> {
    std::fs::read(samples().join(name)).unwrap()
}

/// A copy with `bytes` written at `offset`.
fn patched(image: &[u8], offset: usize, bytes: &[u8]) -> Vec<u8> {
    let mut image = image.to_vec();
    image[offset..][..bytes.len()].copy_from_slice(bytes);
    image
}

/// Where `part` first occurs.
fn find(image: &[u8], part: &[u8]) -> usize {
    image.windows(part.len()).position(|window| window == part).unwrap()
}

fn wanted(target: &str, (major, minor): (u32, u32)) -> Wanted {
    Wanted { target: target.parse().unwrap(), driver: Version { major, minor } }
}

fn layout(kernel: &KernelInfo) -> Vec<[usize; 2]> {
    kernel.params.iter().map(|param| [param.offset, param.size]).collect()
}

#[track_caller]
fn assert_refused<T: Debug>(result: Result<T, Error>, cause: &str) {
    match result {
        Err(error @ Error::InvalidImage { .. }) => {
            assert!(error.to_string().contains(cause), "{cause:?} is not in: {error}");
        }
        other => panic!("expected a refusal for {cause:?}, and got {other:?}"),
    }
}

/// An offload bundle of these entries.
fn bundle(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut bytes = [b"__CLANG_OFFLOAD_BUNDLE__", &entries.len().to_le_bytes()[..]].concat();
    let mut offset = bytes.len() + entries.iter().map(|(id, _)| 24 + id.len()).sum::<usize>();
    for (id, code) in entries {
        bytes.extend([offset, code.len(), id.len()].map(usize::to_le_bytes).concat());
        bytes.extend(id.bytes());
        offset += code.len();
    }
    entries.iter().for_each(|(_, code)| bytes.extend(*code));
    bytes
}

/// A compressed bundle of version 3 that claims to unpack to `size` bytes.
fn ccob(method: u8, size: usize, packed: &[u8]) -> Vec<u8> {
    let sizes = [32 + packed.len(), size, 0].map(usize::to_le_bytes).concat();
    [b"CCOB", &[3, 0, method, 0][..], &sizes, packed].concat()
}
