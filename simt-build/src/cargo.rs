//! What a build script learns from Cargo, and tells it.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{env, fs};

use crate::error::{Error, Result};

/// The Cargo build that is running this script.
#[derive(Debug)]
pub(crate) struct Cargo {
    pub out_dir: PathBuf,
    pub manifest_dir: PathBuf,
    /// Only documentation is being built, on a host that has no kernel compilers.
    pub docs_host: bool,
    /// The package's features that are on.
    pub features: Vec<String>,
}

impl Cargo {
    pub fn from_env() -> Result<Self> {
        let dir = |name| {
            let missing =
                || Error::new(format!("{name} is not set; call simt-build from a build script"));
            env::var_os(name).map(PathBuf::from).ok_or_else(missing)
        };
        let docs_host = variable("DOCS_RS").is_some();
        let features = env::var("CARGO_CFG_FEATURE").unwrap_or_default();
        let features = features.split_terminator(',').map(String::from).collect();
        let (out_dir, manifest_dir) = (dir("OUT_DIR")?, dir("CARGO_MANIFEST_DIR")?);
        Ok(Self { out_dir, manifest_dir, docs_host, features })
    }

    /// Returns whether the package is a copy that Cargo downloaded, which nothing may write to.
    pub fn is_download(&self) -> bool {
        let home = env::var_os("CARGO_HOME").map(PathBuf::from);
        home.is_some_and(|home| {
            ["registry", "git"].iter().any(|dir| self.manifest_dir.starts_with(home.join(dir)))
        }) || self.manifest_dir.join(".cargo-checksum.json").exists()
    }

    /// Returns whether the package came out of `cargo package`.
    pub fn is_packaged(&self) -> bool {
        self.manifest_dir.join("Cargo.toml.orig").exists()
    }

    /// Runs `build`, which writes files called `name`, unless another set of kernels has written
    /// such files. A build that fails leaves the name free, so that a script can fall back.
    pub fn claiming(&self, name: &str, build: impl FnOnce() -> Result<()>) -> Result<()> {
        static CLAIMED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
        let claimed = || CLAIMED.lock().unwrap_or_else(PoisonError::into_inner);
        let stem = self.out_dir.join(name);
        if !claimed().insert(stem.clone()) {
            return Err(Error::new(format!(
                "two sets of kernels are called `{name}`, and one would overwrite the other; \
                 rename a file, or call `CppKernels::name`"
            )));
        }
        build().inspect_err(|_| _ = claimed().remove(&stem))
    }

    /// Returns how many compilers may run at once.
    pub fn jobs(&self) -> usize {
        env::var("NUM_JOBS").ok().and_then(|jobs| jobs.parse().ok()).unwrap_or(1)
    }
}

/// Reads a variable, and reruns the script when it changes. An empty one counts as unset.
pub(crate) fn variable(name: &str) -> Option<OsString> {
    println!("cargo::rerun-if-env-changed={name}");
    env::var_os(name).filter(|value| !value.is_empty())
}

/// Reruns the script when the file, or anything in the folder, changes.
pub(crate) fn watch(path: &Path) {
    println!("cargo::rerun-if-changed={}", path.display());
}

pub(crate) fn warn(text: &str) {
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        println!("cargo::warning={line}");
    }
}

/// Leaves an equal file's time alone, so that nothing is rebuilt for it.
pub(crate) fn write_if_changed(path: &Path, bytes: &[u8]) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == bytes) {
        return Ok(());
    }
    let made = path.parent().map_or(Ok(()), fs::create_dir_all);
    made.and_then(|()| fs::write(path, bytes)).map_err(|error| Error::io("write", path, error))
}
