//! Child processes that find the compilers of `scripts/tools`.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use simt_test_support::{Tool, binary};

pub const LIMIT: Duration = Duration::from_secs(300);

/// Points `command` at both GPU compilers, and at a cache in `dir`. `None` after a skip.
pub fn with_compilers(mut command: Command, dir: &Path) -> Option<Command> {
    command
        .env("SIMT_NVRTC_LIBRARY", Tool::Cuda12.find()?.join("lib/libnvrtc.so.12"))
        .env("SIMT_HIPRTC_LIBRARY", Tool::Rocm6.find()?.join("lib/libhiprtc.so.6"))
        .env("SIMT_CACHE_DIR", dir.join("cache"))
        .env_remove("SIMT_CACHE_MAX_MIB")
        .current_dir(dir);
    Some(command)
}

/// The `simt` command, run in `dir`.
pub fn simt(dir: &Path, args: &[&str]) -> Option<Command> {
    let mut command = Command::new(binary("simt-cli", "simt"));
    command.args(args);
    with_compilers(command, dir)
}

/// A file of the suite's `kernels` folder.
pub fn kernel_file(name: &str) -> String {
    format!("{}/kernels/{name}", env!("CARGO_MANIFEST_DIR"))
}
