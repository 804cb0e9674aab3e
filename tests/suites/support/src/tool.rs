//! Finds what `scripts/tools` installed, and makes sure that a missing tool is never overlooked.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, thread};

/// A folder that `scripts/tools` installs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    /// ROCm 5.2.3: `lib/libamdhip64.so.5`, which needs `lib` on the library path.
    Rocm5,
    /// ROCm 6.3.3: `lib/libamdhip64.so.6` and `lib/libhiprtc.so.6`.
    Rocm6,
    /// CUDA 12.9: `lib/libnvrtc.so.12`, `bin/ptxas` and headers.
    Cuda12,
    /// CUDA 13.2: `lib/libnvrtc.so.13`, `bin/ptxas` and headers.
    Cuda13,
    /// HIP 5.2's headers.
    Hip5Headers,
    /// HIP 6.2's headers.
    Hip6Headers,
    /// HIP 7.1's headers, without `hiprtc.h`.
    Hip7Headers,
    /// NCCL 2.28's `nccl.h`.
    NcclHeaders,
    /// NVTX 3's headers.
    NvtxHeaders,
    /// LLVM 19's programs in `bin`, such as `llvm-objdump`, which disassembles AMD code.
    Llvm,
    /// LLVM 22's programs, which decode instructions for the interpreter.
    Llvm22,
    /// The pseudocode of AMD's manuals, as data: `GENERATION/str_pcode.py`.
    AmdPseudocode,
    /// The standard library's source for this rustc, in `lib/rustlib/src/rust/library`.
    RustSrc,
}

impl Tool {
    /// The name that `scripts/tools` knows it by.
    pub fn name(self) -> &'static str {
        match self {
            Self::Rocm5 => "rocm-5",
            Self::Rocm6 => "rocm-6",
            Self::Cuda12 => "cuda-12",
            Self::Cuda13 => "cuda-13",
            Self::Hip5Headers => "hip-5-headers",
            Self::Hip6Headers => "hip-6-headers",
            Self::Hip7Headers => "hip-7-headers",
            Self::NcclHeaders => "nccl-headers",
            Self::NvtxHeaders => "nvtx-headers",
            Self::Llvm => "llvm",
            Self::Llvm22 => "llvm-22",
            Self::AmdPseudocode => "amd-pseudocode",
            Self::RustSrc => "rust-src",
        }
    }

    /// The tool's folder. If it is not installed, this reports a [`skip`] and returns `None`.
    pub fn find(self) -> Option<PathBuf> {
        let folder = tools_folder().join(self.name());
        if folder.join(".installed").is_file() {
            return Some(folder);
        }
        skip(&format!("{0} is not installed; run `scripts/tools {0}`", self.name()));
        None
    }

    /// The folder of the tool's headers, or a skip as for [`Tool::find`].
    pub fn include(self) -> Option<PathBuf> {
        Some(self.find()?.join(match self {
            Self::Cuda12 | Self::Cuda13 => "targets/x86_64-linux/include",
            _ => "include",
        }))
    }
}

fn tools_folder() -> PathBuf {
    match env::var_os("SIMT_TOOLS_DIR").filter(|folder| !folder.is_empty()) {
        Some(folder) => folder.into(),
        None => Path::new(&env::var_os("HOME").unwrap_or_default()).join(".cache/simt-tools"),
    }
}

/// Says that the running test cannot be done on this machine, on the terminal and in the summary
/// of `scripts/test`.
///
/// # Panics
///
/// With `CI=true`, where everything must run.
pub fn skip(reason: &str) {
    let line = format!("SKIPPED: {}: {reason}\n", thread::current().name().unwrap_or("a test"));
    assert!(env::var("CI").as_deref() != Ok("true"), "with CI=true a skip is a failure. {line}");
    // The test harness captures `eprintln!`, but not the stream itself.
    io::stderr().write_all(line.as_bytes()).expect("stderr is writable");
    if let Some(path) = env::var_os("SIMT_SKIP_LOG") {
        let log = OpenOptions::new().append(true).create(true).open(path);
        log.and_then(|mut log| log.write_all(line.as_bytes())).expect("the skip log is writable");
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{is_child, run, this_test};

    #[test]
    fn a_missing_tool_is_a_loud_skip_and_fails_in_ci() {
        if is_child() {
            return assert_eq!(Tool::Rocm6.find(), None);
        }
        let empty = tempfile::tempdir().unwrap();
        let log = empty.path().join("skips");
        let mut child = this_test();
        child.env("SIMT_TOOLS_DIR", empty.path()).env("SIMT_SKIP_LOG", &log);

        let local = run(child.env_remove("CI"), Duration::from_secs(60)).success();
        assert!(local.stderr.contains("run `scripts/tools rocm-6`"), "{local}");
        assert!(std::fs::read_to_string(log).unwrap().starts_with("SKIPPED: "));

        let ci = run(child.env("CI", "true"), Duration::from_secs(60));
        assert!(!ci.status.success() && ci.stderr.contains("a skip is a failure"), "{ci}");
    }
}
