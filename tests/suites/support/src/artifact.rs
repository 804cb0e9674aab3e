//! The workspace's own libraries and programs, built when a test first asks for them.

use std::env::{self, consts};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use crate::{Finished, run};

/// The folder of the workspace's `Cargo.toml`.
pub fn workspace_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(3).expect("three folders up")
}

/// The shared library of a package whose library has the package's name.
pub fn cdylib(package: &str) -> PathBuf {
    let name = package.replace('-', "_");
    built(&format!("{}{name}{}", consts::DLL_PREFIX, consts::DLL_SUFFIX), package, &["--lib"])
}

/// The mock of NCCL and RCCL.
pub fn mock_nccl() -> PathBuf {
    let file = format!("examples/{}mock_nccl{}", consts::DLL_PREFIX, consts::DLL_SUFFIX);
    built(&file, "simt-test-mock-driver", &["--example", "mock_nccl"])
}

/// A program of a package.
pub fn binary(package: &str, name: &str) -> PathBuf {
    built(&format!("{name}{}", consts::EXE_SUFFIX), package, &["--bin", name])
}

/// An example of a package.
pub fn example(package: &str, name: &str) -> PathBuf {
    built(&format!("examples/{name}{}", consts::EXE_SUFFIX), package, &["--example", name])
}

/// The program of a package's integration test.
pub fn test_binary(package: &str, name: &str) -> PathBuf {
    // Its file name has a hash that only cargo knows. Selecting what was built rebuilds nothing.
    static WORKSPACE: OnceLock<String> = OnceLock::new();
    let list = |scope: &[&str]| cargo(&[scope, &["--message-format=json"]].concat()).stdout;
    let messages = if is_prebuilt() {
        WORKSPACE.get_or_init(|| list(&["--workspace", "--tests"]))
    } else {
        &list(&["--package", package, "--test", name])
    };
    let named = messages.lines().filter(|line| line.contains(&format!(r#""name":"{name}""#)));
    let ids = [format!("#{package}@"), format!("/{package}#")];
    let mut own = named.filter(|line| ids.iter().any(|id| line.contains(id)));
    let path = own.find_map(|line| line.split(r#""executable":""#).nth(1)?.split('"').next());
    path.unwrap_or_else(|| panic!("{package} has no test `{name}`")).into()
}

/// `file` in the running test's profile folder, brought up to date once in each process.
fn built(file: &str, package: &str, target: &[&str]) -> PathBuf {
    static FRESH: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

    let path = profile_folder().join(file);
    let mut fresh = FRESH.lock().unwrap_or_else(PoisonError::into_inner);
    if !is_prebuilt() && !fresh.contains(&path) {
        cargo(&[&["--package", package], target].concat());
        fresh.push(path.clone());
    }
    assert!(path.is_file(), "building {package} left no {}", path.display());
    path
}

/// Whether `scripts/test` has just built every target of the workspace.
fn is_prebuilt() -> bool {
    env::var_os("SIMT_TEST_PREBUILT").is_some()
}

fn profile_folder() -> PathBuf {
    let test = env::current_exe().expect("the test binary's path");
    test.ancestors().nth(2).expect("tests lie in TARGET/PROFILE/deps").into()
}

/// Builds into the running test's own folder.
fn cargo(selection: &[&str]) -> Finished {
    let profile = profile_folder();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(workspace_root()).arg("build").args(selection);
    cargo.arg("--target-dir").arg(profile.parent().expect("a target folder"));
    if let Some(name) = profile.file_name().filter(|name| *name != "debug") {
        cargo.arg("--profile").arg(name);
    }
    run(&mut cargo, Duration::from_secs(1800)).success()
}
