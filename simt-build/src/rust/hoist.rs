//! Moves bounds checks out of the loops that only read, for NVIDIA, so that those can be unrolled.
//!
//! LLVM can do so once linking has shown that a panic ignores the index. rustc then has a fixed list
//! of passes, which lacks the right ones. lld runs any, as it does for AMD, but knows no NVIDIA. So
//! the module goes through it under another target's name, for passes that depend on none.

use super::bitreader::{BitcodeBlock, Entry, MODULE, SYMBOLS};
use super::bitstream::Bitstream;
use super::link::{Linker, back_end_failure, finish};
use super::system::{read, write};
use super::toolchain::Vendor;
use crate::error::Result;

/// A target that takes any module, and goes on without a processor that it does not know.
const STAND_IN: &str = "i686-unknown-none";

/// `indvars` finds the loop's length only if another pass has asked for it.
const PASSES: &str = "deadargelim,function(instsimplify,loop(loop-deletion,indvars),\
                      loop-mssa(licm,simple-loop-unswitch),simplifycfg)";

pub(super) fn bounds_checks(linker: &Linker<'_>, bitcode: &[u8]) -> Result<Vec<u8>> {
    let nvidia = Vendor::Nvidia.triple();
    let rename = |bitcode: &[u8], triple| {
        with_triple(bitcode, triple).ok_or_else(|| back_end_failure(nvidia, "unknown bitcode"))
    };
    write(&linker.folder.join("loops.bc"), rename(bitcode, STAND_IN)?)?;
    let mut lld = linker.toolchain.lld();
    lld.current_dir(linker.folder)
        .args(["--shared", "--lto-emit-llvm", &format!("--lto-newpm-passes={PASSES}")])
        .args(["-mllvm=-indvars-widen-indvars=false", "loops.bc", "-o", "hoisted.bc"]);
    finish(&mut lld, nvidia)?;
    rename(&read(&linker.folder.join("hoisted.bc"))?, nvidia)
}

/// `None` if the module is not understood.
fn with_triple(bitcode: &[u8], triple: &str) -> Option<Vec<u8>> {
    const TRIPLE: u64 = 2;
    let mut stream = Bitstream::new(*b"BC\xC0\xDE");
    for entry in BitcodeBlock::of_file(bitcode)?.entries(&[])? {
        match entry {
            Entry::BitcodeBlock(BitcodeBlock { id: SYMBOLS, .. }) => {}
            Entry::BitcodeBlock(block @ BitcodeBlock { id: MODULE, .. }) => {
                let entries = block.entries(&[])?;
                stream.block(MODULE, |stream| {
                    for entry in entries.iter().filter(|entry| !entry.is_index_of_bodies()) {
                        match entry {
                            Entry::Record { code: TRIPLE, .. } => stream.text(TRIPLE, triple),
                            _ => stream.copy(entry),
                        }
                    }
                });
            }
            other => stream.copy(&other),
        }
    }
    Some(stream.finish())
}
