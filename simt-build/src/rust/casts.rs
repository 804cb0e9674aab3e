//! Casts between floats and 128-bit integers, for which LLVM would call a C library.
//!
//! An option makes it expand those to a float. Rust's casts from a float saturate, and are calls of
//! intrinsics that it cannot expand. These are renamed, so that the glue can define them.

use super::bitreader::{BitcodeBlock, Entry, SYMBOLS};
use super::bitstream::Bitstream;

/// The option for LLVM.
pub(super) const EXPAND: &str = "-expand-fp-convert-bits=64";

/// The sign and the float of each intrinsic, as LLVM spells them.
pub(super) const KINDS: [(&str, &str); 4] =
    [("si", "f32"), ("si", "f64"), ("ui", "f32"), ("ui", "f64")];

fn intrinsic((sign, float): (&str, &str)) -> String {
    format!("llvm.fpto{sign}.sat.i128.{float}")
}

/// Returns an intrinsic's new name. It has the same length, so nothing else in the file moves.
pub(super) fn renamed((sign, float): (&str, &str)) -> String {
    format!("simt_fpto{sign}_sat_i128_{float}")
}

pub(super) fn is_needed(ir: &str) -> bool {
    KINDS.into_iter().any(|kind| ir.contains(&intrinsic(kind)))
}

/// Returns the module with its intrinsics renamed. `None` if it is not understood.
pub(super) fn rewrite(bitcode: &[u8]) -> Option<Vec<u8>> {
    const STRINGS: u64 = 23;
    let mut stream = Bitstream::new(*b"BC\xC0\xDE");
    for entry in BitcodeBlock::of_file(bitcode)?.entries(&[])? {
        match entry {
            // It marks the names as LLVM's own.
            Entry::BitcodeBlock(BitcodeBlock { id: SYMBOLS, .. }) => {}
            Entry::BitcodeBlock(block @ BitcodeBlock { id: STRINGS, .. }) => {
                let mut bytes = block.bytes.to_vec();
                for (old, new) in KINDS.map(|kind| (intrinsic(kind), renamed(kind))) {
                    let found = bytes.windows(old.len()).position(|name| name == old.as_bytes());
                    if let Some(at) = found {
                        bytes[at..][..new.len()].copy_from_slice(new.as_bytes());
                    }
                }
                stream.copy(&Entry::BitcodeBlock(BitcodeBlock { bytes: &bytes, ..block }));
            }
            other => stream.copy(&other),
        }
    }
    Some(stream.finish())
}
