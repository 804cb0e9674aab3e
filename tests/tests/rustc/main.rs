//! Tests that compile a program of their own against simt.

mod compile_fail;
mod panic_abort;

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use simt_test_support::{Finished, run};

/// Compiles `source` into `folder`, as a crate called `case`.
fn compile(source: &str, options: &[&str], folder: &Path) -> Finished {
    // Cargo has just built simt for this test, so the newest copy is fresh.
    let deps = std::env::current_exe().unwrap().parent().unwrap().to_owned();
    let files = std::fs::read_dir(&deps).unwrap().map(Result::unwrap);
    let is_simt = |name: &str| name.starts_with("libsimt-") && name.ends_with(".rlib");
    let libraries = files.filter(|file| is_simt(&file.file_name().to_string_lossy()));
    let simt = libraries.max_by_key(|file| file.metadata().unwrap().modified().unwrap()).unwrap();

    std::fs::write(folder.join("case.rs"), source).unwrap();
    let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
    rustc.args(["--edition=2024", "-Awarnings"]).args(options).arg("--out-dir").arg(folder);
    rustc.arg(folder.join("case.rs")).arg("-L").arg(deps);
    run(rustc.arg(format!("--extern=simt={}", simt.path().display())), Duration::from_secs(120))
}
