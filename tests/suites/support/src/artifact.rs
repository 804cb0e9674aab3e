//! The workspace's own libraries and programs, built when a test first asks for them.

use std::env::{self, consts};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use crate::run;

/// The folder of the workspace's `Cargo.toml`.
pub fn workspace_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(3).expect("three folders up")
}

/// The shared library of a package whose library has the package's name.
pub fn cdylib(package: &str) -> PathBuf {
    let name = package.replace('-', "_");
    built(&format!("{}{name}{}", consts::DLL_PREFIX, consts::DLL_SUFFIX), package, &["--lib"])
}

/// A program of a package.
pub fn binary(package: &str, name: &str) -> PathBuf {
    built(&format!("{name}{}", consts::EXE_SUFFIX), package, &["--bin", name])
}

/// An example of a package.
pub fn example(package: &str, name: &str) -> PathBuf {
    built(&format!("examples/{name}{}", consts::EXE_SUFFIX), package, &["--example", name])
}

/// `file` in the running test's profile folder, brought up to date once in each process.
/// `SIMT_TEST_PREBUILT` says that the whole workspace has just been built.
fn built(file: &str, package: &str, target: &[&str]) -> PathBuf {
    static FRESH: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

    let test = env::current_exe().expect("the test binary's path");
    let profile = test.ancestors().nth(2).expect("tests lie in TARGET/PROFILE/deps");
    let path = profile.join(file);
    let mut fresh = FRESH.lock().unwrap_or_else(PoisonError::into_inner);
    if env::var_os("SIMT_TEST_PREBUILT").is_none() && !fresh.contains(&path) {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.current_dir(workspace_root()).args(["build", "--package", package]).args(target);
        cargo.arg("--target-dir").arg(profile.parent().expect("a target folder"));
        if let Some(name) = profile.file_name().filter(|name| *name != "debug") {
            cargo.arg("--profile").arg(name);
        }
        run(&mut cargo, Duration::from_secs(1800)).success();
        fresh.push(path.clone());
    }
    assert!(path.is_file(), "building {package} left no {}", path.display());
    path
}
