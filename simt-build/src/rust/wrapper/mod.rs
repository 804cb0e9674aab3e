//! A wrapper of rustc that makes images the same wherever a package is checked out.
//!
//! Cargo gives each crate a `-C metadata` that hashes its folder's path. That reaches symbols' names
//! and `TypeId`s, and through their order the optimiser's choices. The wrapper puts the package's
//! name and version in its place.

use std::env::consts::EXE_EXTENSION;
use std::fs;
use std::path::{Path, PathBuf};

use super::system::{lock, run, short_hash, write};
use super::toolchain::Toolchain;
use crate::error::{Error, Result};

const SOURCE: &str = include_str!("main.rs");

/// Returns the wrapper's program, which is built in `work` the first time.
pub(super) fn build(toolchain: &Toolchain, work: &Path) -> Result<PathBuf> {
    let folder = work.join(format!("wrapper-{}", short_hash(SOURCE)));
    let [program, unfinished] =
        ["wrapper", "main"].map(|name| folder.join(name).with_extension(EXE_EXTENSION));
    let _lock = lock(&folder)?;
    if !program.exists() {
        write(&folder.join("main.rs"), SOURCE)?;
        run(toolchain.host_rustc().args(["--edition=2024", "main.rs"]).current_dir(&folder))
            .map_err(|log| Error::new(format!("cannot build a program for this host:\n\n{log}")))?;
        fs::rename(unfinished, &program).map_err(|error| Error::io("write", &program, error))?;
    }
    Ok(program)
}
