//! What a user waits for: the first build for each vendor, and a rebuild after an edit.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::harness::{Bench, BenchResult, report, time};

const BUILD_SCRIPT: &str = r#"fn main() {
    println!("cargo::rerun-if-env-changed=KERNEL_TARGET");
    let target = std::env::var("KERNEL_TARGET").unwrap();
    simt_build::RustKernels::module("src/kernels.rs").targets([target]).build();
}"#;

pub fn run(_: &Bench) -> BenchResult {
    let (folder, root) = (tempfile::tempdir()?, Path::new(env!("CARGO_MANIFEST_DIR")));
    let [kernel, build] = ["simt-kernel", "simt-build"].map(|name| root.with_file_name(name));
    let manifest = format!(
        "package = {{ name = 'program', edition = '2024' }}\n\
         dependencies.simt-kernel.path = {kernel:?}\nbuild-dependencies.simt-build.path = {build:?}"
    );
    let (folder, source) = (folder.path(), include_str!("kernels.rs"));
    fs::create_dir(folder.join("src"))?;
    fs::write(folder.join("Cargo.toml"), manifest)?;
    fs::write(folder.join("build.rs"), BUILD_SCRIPT)?;
    fs::write(folder.join("src/main.rs"), "mod kernels; fn main() { kernels::saxpy::bundle(); }")?;
    fs::write(folder.join("src/kernels.rs"), source)?;
    let build = |target: &str| {
        let mut cargo = Command::new("cargo");
        cargo.arg("build").current_dir(folder).env("KERNEL_TARGET", target);
        cargo
            .env("SIMT_CACHE_DIR", folder.join("cache"))
            .env("CARGO_TARGET_DIR", folder.join("target"));
        time(|| match cargo.output()? {
            output if output.status.success() => Ok(()),
            output => Err(String::from_utf8_lossy(&output.stderr).into()),
        })
    };
    // The host's dependencies are built beforehand, and are no part of these measures.
    build("cpu")?;

    let cores = format!("{} cores", std::thread::available_parallelism()?);
    for (target, suffix) in [("sm_90", ""), ("gfx1100", "_amd")] {
        let first = build(target)?;
        report(&cores, &format!("rust_first_build{suffix}"), "s", first, "budget", 30.0);
        let mut rebuilds = Vec::new();
        for edit in 5..10 {
            fs::write(
                folder.join("src/kernels.rs"),
                source.replace("<= 4.0", &format!("<= {edit}.0")),
            )?;
            rebuilds.push(build(target)?);
        }
        rebuilds.sort_by(f64::total_cmp);
        report(&cores, &format!("rust_rebuild{suffix}"), "s", rebuilds[2], "budget", 3.0);
        fs::remove_dir_all(folder.join("target/debug/simt-rust"))?;
    }
    Ok(())
}
