//! The packages of `tests/stored`, whose committed images a released simt wrote.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use simt_test_support::{Rocm, run, workspace_root};

const LIMIT: Duration = Duration::from_secs(900);

/// Builds a copy of a stored package with no GPU compiler, and returns its program.
fn build(package: &str, more_programs: &[(&str, &str)]) -> PathBuf {
    let work = Path::new(env!("CARGO_TARGET_TMPDIR")).join("rust-kernels");
    let (root, copy) = (workspace_root(), work.join(format!("stored-{package}")));
    _ = fs::remove_dir_all(&copy);
    fs::create_dir_all(&work).unwrap();
    run(Command::new("cp").arg("-R").args([&stored(package), &copy]), LIMIT).success();
    let manifest = fs::read_to_string(copy.join("Cargo.toml")).unwrap();
    let manifest = manifest.replace("../../../..", root.to_str().unwrap());
    fs::write(copy.join("Cargo.toml"), manifest).unwrap();
    fs::copy(root.join("Cargo.lock"), copy.join("Cargo.lock")).unwrap();
    for (name, program) in more_programs {
        fs::create_dir_all(copy.join("src/bin")).unwrap();
        fs::write(copy.join(format!("src/bin/{name}.rs")), program).unwrap();
    }

    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--quiet"]).current_dir(&copy).env_remove("SIMT_REBUILD_KERNELS");
    cargo.env("CARGO_TARGET_DIR", work.join("target")).env("CARGO_PROFILE_DEV_DEBUG", "0");
    for compiler in ["SIMT_NVRTC_LIBRARY", "SIMT_HIPRTC_LIBRARY", "SIMT_RUST_SRC"] {
        cargo.env(compiler, "absent");
    }
    run(cargo.env("SIMT_CACHE_DIR", copy.join("cache")), LIMIT).success();
    work.join(format!("target/debug/stored-{package}"))
}

fn stored(package: &str) -> PathBuf {
    workspace_root().join("tests/stored/format-1").join(package)
}

/// Checks that the program holds all `count` images of the folder, and returns what else it prints.
#[track_caller]
fn results(program: &mut Command, images: &Path, count: usize) -> String {
    let printed = run(program, LIMIT).success().stdout;
    let (mut embedded, results): (Vec<_>, Vec<_>) =
        printed.lines().partition(|line| line.starts_with("ImageInfo"));
    let files = fs::read_dir(images).unwrap().map(|file| fs::read(file.unwrap().path()).unwrap());
    let infos = files.flat_map(|bytes| simt::inspect(&bytes).unwrap_or_default());
    let mut committed = Vec::from_iter(infos.map(|info| format!("{info:?}")));
    committed.sort();
    embedded.sort();
    assert_eq!(committed.len(), count);
    assert_eq!(embedded, committed);
    results.join("\n")
}

/// The program on the CPU, and on an interpreted card under each of AMD's runtimes.
fn on_each_device(program: &Path) -> Vec<Command> {
    let mut on_cpu = Command::new(program);
    on_cpu.env("SIMT_DEVICE", "cpu");
    let cards = [(Rocm::V5, "gfx90a"), (Rocm::V6, "gfx1100")].into_iter();
    let cards = cards.filter_map(|(rocm, card)| rocm.command(Command::new(program), card));
    cards.chain([on_cpu]).collect()
}

#[test]
fn cpp_images_of_format_1_need_no_gpu_compiler() {
    let images = stored("cpp").join("kernels/images");
    for mut program in on_each_device(&build("cpp", &[])) {
        assert_eq!(results(&mut program, &images, 16), "[7.0, 7.0, 7.0]");
    }
}

#[test]
fn rust_images_of_format_1_need_no_gpu_compiler() {
    let program = build("rust", &[("stored-panics", include_str!("programs/stored_panics.rs"))]);
    for mut program in on_each_device(&program) {
        let printed = results(&mut program, &stored("rust").join("images"), 11);
        assert!(printed.starts_with("[9, 10, 11] [30]\n"), "{printed}");
        assert!(printed.contains("`add_step` panicked at src/kernels.rs:8"), "{printed}");
    }
    // ROCm 5.2 cannot record a launch.
    let panics = || Command::new(program.with_file_name("stored-panics"));
    let on_amd = ["gfx1100", "gfx90a"].map(|card| Rocm::V6.command(panics(), card));
    for mut panics in on_amd.into_iter().flatten().chain([panics()]) {
        let printed = run(&mut panics, LIMIT).success().stdout;
        assert_eq!(printed, "12 add_step:8 12 add_step:8 12\n12 12 add_step:8\n");
    }
}
