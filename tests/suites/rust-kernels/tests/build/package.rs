//! A package outside the workspace, made from the manual's own listings and then edited.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use simt_test_support::{Finished, Rocm, Tool, run, workspace_root};

/// The one package, which tests take in turn so that simt is built for it only once.
struct Package {
    folder: PathBuf,
    rust_src: PathBuf,
    _turn: MutexGuard<'static, ()>,
}

impl Package {
    /// Each listing of the manual that begins with a file's name, as that file.
    fn from_manual() -> Option<Self> {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let rust_src = Tool::RustSrc.find()?.join("lib/rustlib/src/rust/library");
        let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("rust-kernels/första kärnan");
        _ = fs::remove_dir_all(&folder);
        let package = Self { folder, rust_src, _turn };
        let root = workspace_root();
        let manual = fs::read_to_string(root.join("docs/rust-kernels.md")).unwrap();
        for file in ["Cargo.toml", "build.rs", "src/kernels.rs", "src/main.rs"] {
            let (_, rest) = manual.split_once(&format!(" {file}\n")).unwrap();
            let listing = rest.split("```").next().unwrap();
            package.write(file, &listing.replace("../simt/", &format!("{}/", root.display())));
        }
        // It lies in the workspace's target folder, and must not be taken for a member.
        package.edit("Cargo.toml", "[dependencies]", "[workspace]\n[dependencies]");
        fs::copy(root.join("Cargo.lock"), package.folder.join("Cargo.lock")).unwrap();
        Some(package)
    }

    fn write(&self, file: &str, text: &str) {
        fs::create_dir_all(self.folder.join(file).parent().unwrap()).unwrap();
        fs::write(self.folder.join(file), text).unwrap();
    }

    fn edit(&self, file: &str, from: &str, to: &str) {
        let text = fs::read_to_string(self.folder.join(file)).unwrap();
        assert!(text.contains(from), "{file} has no {from}");
        self.write(file, &text.replace(from, to));
    }

    /// Builds for these targets, with these further calls on `RustKernels`.
    fn configure(&self, targets: &str, calls: &str) {
        self.edit("build.rs", ".build()", &format!(".targets([{targets}]){calls}.build()"));
    }

    fn cargo(&self, command: &str, variables: &[(&str, &str)]) -> Finished {
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .args(command.split(' '))
            .arg("--quiet")
            .current_dir(&self.folder)
            .env_remove("SIMT_REBUILD_KERNELS");
        cargo
            .env("CARGO_TARGET_DIR", self.folder.with_file_name("target"))
            .env("CARGO_PROFILE_DEV_DEBUG", "0");
        cargo.env("SIMT_RUST_SRC", &self.rust_src).envs(variables.iter().copied());
        run(&mut cargo, Duration::from_secs(900))
    }

    /// Building fails, and says all of this.
    #[track_caller]
    fn is_refused(&self, variables: &[(&str, &str)], words: &[&str]) {
        let build = self.cargo("build", variables);
        assert!(!build.status.success(), "{build}");
        words
            .iter()
            .for_each(|word| assert!(build.stderr.contains(word), "no {word:?} in {build}"));
    }
}

#[test]
fn the_manuals_first_kernel_runs_and_an_edit_reaches_every_image() {
    let Some(package) = Package::from_manual() else { return };
    let list = r#"for image in kernels::add_four::bundle().images() { eprintln!("{} {:?}", image.target(), image.checksum()); }"#;
    package.edit("src/main.rs", "    Ok(())", &format!("{list} Ok(())"));
    let before = package.cargo("run", &[]).success();
    assert_eq!(before.stdout, "[5, 6, 7]\n");
    assert!(
        before.stderr.starts_with("compute_70 ") && before.stderr.contains("\ngfx942 "),
        "{before}"
    );

    package.edit("src/kernels.rs", "+ 4", "+ 40");
    let after = package.cargo("run", &[]).success();
    assert_eq!(after.stdout, "[41, 42, 43]\n");
    assert_eq!(after.stderr.lines().count(), before.stderr.lines().count());
    assert!(after.stderr.lines().all(|image| !before.stderr.contains(image)), "{before}{after}");
}

#[test]
fn modules_submodules_dependencies_and_features_reach_the_device() {
    let Some(package) = Package::from_manual() else { return };
    package.configure(r#""sm_90""#, r#".and_module("src/step/mod.rs").dependency("bytes")"#);
    let added = "[features]\ndefault = ['big']\nbig = []\n[dependencies]\nbytes = { package = 'bytemuck', version = '1' }";
    package.edit("Cargo.toml", "[dependencies]", added);
    package.write("src/step/mod.rs", r#"#[cfg(feature = "big")] pub const SIZE: i32 = 1234567;"#);
    package
        .write("src/kernels/inner.rs", "pub fn step() -> u32 { bytes::cast(crate::step::SIZE) }");
    package.edit("src/kernels.rs", "#[kernel]", "mod inner;\n#[kernel]");
    package.edit("src/kernels.rs", "+ 4", "+ inner::step()");
    let print =
        "print!(\"{}\", String::from_utf8_lossy(kernels::add_four::bundle().images()[0].bytes()));";
    package.write("src/main.rs", &format!("mod kernels; mod step; fn main() {{ {print} }}"));
    assert!(package.cargo("run", &[]).success().stdout.contains(", 1234567;"));
}

#[test]
fn committed_images_need_no_rust_src_until_they_are_stale() {
    let Some(package) = Package::from_manual() else { return };
    package.configure(r#""sm_80", "gfx90a:xnack-""#, r#".committed("images")"#);
    let cache = package.folder.join("empty cache");
    let bare = [("SIMT_RUST_SRC", "nowhere"), ("SIMT_CACHE_DIR", cache.to_str().unwrap())];
    package.is_refused(
        &[bare[0], bare[1], ("SIMT_REBUILD_KERNELS", "1")],
        &["source of `core`", " rust-src"],
    );
    package.cargo("build", &[("SIMT_REBUILD_KERNELS", "1")]).success();
    assert_eq!(package.cargo("run", &bare).success().stdout, "[5, 6, 7]\n");
    package.edit("src/kernels.rs", "+ 4", "+ 5");
    package.is_refused(&bare, &["stale: src/kernels.rs has changed"]);

    package.edit(
        "Cargo.toml",
        "[dependencies]",
        "[features]\ndefault = ['big']\nbig = []\n[dependencies]",
    );
    package.edit("src/kernels.rs", "+ 5", r#"+ cfg!(feature = "big") as u32"#);
    package.cargo("build", &[("SIMT_REBUILD_KERNELS", "1")]).success();
    let manifest = fs::read_to_string(package.folder.join("images/kernels-rs.manifest")).unwrap();
    assert!(manifest.contains("\nfeature\tbig\n"), "{manifest}");
    package.cargo("build", &bare).success();
    package.edit("Cargo.toml", "default = ['big']", "");
    package.is_refused(&bare, &[r#"need the features ["big"], and [] are on"#]);
}

#[test]
fn committed_images_are_the_same_in_another_folder() {
    let Some(mut package) = Package::from_manual() else { return };
    package.configure(r#""sm_80""#, r#".dependency("step").committed("images")"#);
    package.edit("Cargo.toml", "[dependencies]", "[dependencies]\nstep = { path = 'step' }");
    package.write("step/Cargo.toml", "[package]\nname = 'step'\nedition = '2024'");
    package
        .write("step/src/lib.rs", "#![no_std] #[derive(Clone, Copy)] pub struct Step<T>(pub T);");
    // A value that is no plain number is known to other lanes by its `TypeId`.
    let shuffle = "+ warp::shuffle(step::Step(Own(*element)), 0).0.0";
    package.edit("src/kernels.rs", "+ 4", shuffle);
    package.edit(
        "src/kernels.rs",
        "#[kernel]",
        "#[derive(Clone, Copy)] struct Own(u32);\n#[kernel]",
    );
    package.cargo("check", &[("SIMT_REBUILD_KERNELS", "1")]).success();

    let moved = package.folder.with_file_name("moved");
    _ = fs::remove_dir_all(&moved);
    fs::rename(&package.folder, &moved).unwrap();
    package.folder = moved;
    package.cargo("check", &[("SIMT_REBUILD_KERNELS", "check")]).success();
}

#[test]
fn committed_images_are_stale_once_a_dependency_or_its_features_change() {
    let Some(package) = Package::from_manual() else { return };
    package.configure(r#""sm_80""#, r#".dependency("step").committed("images")"#);
    // A folder stands in for the registry, so that a new version of `size` can appear.
    let manifest = |name: &str, version: &str, rest: &str| {
        format!("[package]\nname = '{name}'\nversion = '{version}'\nedition = '2024'\n{rest}")
    };
    let release = |version: &str| {
        let folder = format!("registry/size-{version}");
        package.write(&format!("{folder}/Cargo.toml"), &manifest("size", version, ""));
        package.write(&format!("{folder}/src/lib.rs"), "#![no_std] pub const SIZE: u32 = 4;");
        package.write(&format!("{folder}/.cargo-checksum.json"), r#"{"files": {}}"#);
    };
    release("1.0.0");
    let sources = "registries.local.index = 'file:///unused'\n\
                   source.local = { registry = 'file:///unused', replace-with = 'folder' }\n\
                   source.folder.directory = 'registry'";
    package.write(".cargo/config.toml", sources);
    let step = "[features]\nbig = []\n[dependencies]\nsize = { version = '1', registry = 'local' }";
    package.write("step/Cargo.toml", &manifest("step", "0.1.0", step));
    let constant = r#"pub const STEP: u32 = size::SIZE << cfg!(feature = "big") as u32;"#;
    package.write("step/src/lib.rs", &format!("#![no_std] {constant}"));
    let added = "[features]\ndefault = []\nfast = ['step/big']\nunrelated = []\n\
                 [dependencies]\nstep = { path = 'step' }";
    package.edit("Cargo.toml", "[dependencies]", added);
    package.edit("src/kernels.rs", "+ 4", "+ step::STEP");
    package.cargo("build", &[("SIMT_REBUILD_KERNELS", "1")]).success();
    let bare = [("SIMT_RUST_SRC", "nowhere")];
    package.edit("Cargo.toml", "default = []", "default = ['unrelated']");
    assert_eq!(package.cargo("run", &bare).success().stdout, "[5, 6, 7]\n");

    for (file, before, after) in [
        ("Cargo.toml", "['unrelated']", "['fast']"),
        ("Cargo.toml", "path = 'step'", "path = 'step', features = ['big']"),
        ("step/Cargo.toml", "big = []", "big = []\ndefault = ['big']"),
    ] {
        package.edit(file, before, after);
        package.is_refused(&bare, &["stale", "has `step` 0.1.0 from step with the features [big"]);
        package.edit(file, after, before);
        package.cargo("build", &bare).success();
    }

    release("1.1.0");
    package.cargo("build", &bare).success();
    let locked = fs::read_to_string(package.folder.join("Cargo.lock")).unwrap();
    package.cargo("update --offline size", &[]).success();
    package.is_refused(&bare, &["stale: they were made from `size` 1.0.0", "has `size` 1.1.0"]);
    package.write("Cargo.lock", &locked);
    package.cargo("build", &bare).success();
}

#[test]
fn a_parameter_that_amd_would_lay_out_differently_does_not_compile_for_it() {
    let Some(package) = Package::from_manual() else { return };
    package.configure(r#""gfx90a""#, "");
    let types = "#[derive(Clone, Copy, KernelParam)] #[repr(C, align(16))] pub struct Gap(u64, u128);\n\
                 #[derive(Clone, Copy, KernelParam)] #[repr(C)] pub struct Tail(i128, u64);\n\
                 #[derive(Clone, Copy, KernelParam)] #[repr(C)] pub struct Outer<T>([T; 2]);\n\
                 #[derive(Clone, Copy, KernelParam)] #[repr(C, packed)] pub struct Packed(u8, u128);\n\
                 #[kernel] fn take(_: Packed) {}\n#[kernel]";
    package.edit("src/kernels.rs", "#[kernel]", types);
    package.cargo("check", &[]).success();
    package.edit("src/kernels.rs", "_: Packed", "_: Gap, _: Outer<Tail>");
    let causes = ["`Gap` has another layout on AMD", "`1` moves", "`Tail` has another", "shorter"];
    package.is_refused(&[], &causes);
}

#[test]
fn a_panic_in_a_recursive_or_indirect_call_finds_its_launch() {
    let Some(package) = Package::from_manual() else { return };
    package.configure(r#""sm_80", "gfx90a", "gfx1100""#, ".stack_bytes(32 << 10)");
    package.write("src/kernels.rs", include_str!("programs/deep_panics.rs"));
    package.write("src/main.rs", include_str!("programs/deep_panics_main.rs"));
    package.cargo("build", &[]).success();
    let ptx = package.folder.join("kernels.ptx");
    let program = || {
        let mut program = Command::new(package.folder.with_file_name("target/debug/first-kernel"));
        program.arg(&ptx);
        program
    };
    let limit = Duration::from_secs(120);
    let on_amd = ["gfx1100", "gfx90a"].map(|gpu| Rocm::V6.command(program(), gpu));
    for mut command in on_amd.into_iter().flatten().chain([program()]) {
        assert_eq!(run(&mut command, limit).success().stdout, "7 recursive:6 1 indirect:9 125.50 ");
    }
    assert!(fs::read_to_string(&ptx).unwrap().contains(".callprototype"));
    if let Some(toolkit) = Tool::Cuda12.find() {
        let mut ptxas = Command::new(toolkit.join("bin/ptxas"));
        run(ptxas.arg("-arch=sm_80").arg(&ptx).current_dir(&package.folder), limit).success();
    }
}

#[test]
fn each_nvidia_target_gets_its_own_instructions_and_ptxas_judges_them() {
    let (Some(package), Some(toolkit)) = (Package::from_manual(), Tool::Cuda13.find()) else {
        return;
    };
    let nvrtc = toolkit.join("lib/libnvrtc.so.13");
    let with_ptxas = [("SIMT_NVRTC_LIBRARY", nvrtc.to_str().unwrap())];
    // This ptxas has no machine code for sm_70, and the instruction came with PTX 8.1.
    package.configure(r#""sm_70", "sm_90""#, "");
    let newer = r#"#[cfg(target_arch = "nvptx64")]
        if target_capability() >= 90 {
            unsafe { core::arch::asm!("mov.u32 {}, %aggr_smem_size;", out(reg32) *element) };
        }"#;
    package.edit("src/kernels.rs", "+ 4;", &format!("+ 4;\n{newer}"));
    let main = r#"mod kernels;
        fn main() {
            for image in kernels::add_four::bundle().images() {
                let text = String::from_utf8_lossy(image.bytes());
                let version = text.strip_prefix(".version ").map_or("cubin", |rest| &rest[..3]);
                assert_eq!(text.contains(")\n{\n\tgriddepcontrol.wait;"), image.target() == "compute_90");
                assert_eq!(text.contains("__simt_waits"), image.target().ends_with("_90"));
                assert_eq!(text.contains("ld.global.nc"), image.target() == "compute_70");
                print!("{} {version} {}, ", image.target(), text.contains("%aggr_smem_size"));
            }
        }"#;
    package.write("src/main.rs", main);
    assert_eq!(
        package.cargo("run", &with_ptxas).success().stdout,
        "compute_70 7.3 false, compute_90 8.4 true, sm_90 cubin false, "
    );
    package.edit("src/kernels.rs", ">= 90", ">= 70");
    package.is_refused(&with_ptxas, &["ptxas refuses", "compute_70", "%aggr_smem_size"]);
}

#[test]
fn what_a_gpu_lacks_is_an_error_at_the_users_line() {
    let Some(package) = Package::from_manual() else { return };
    package.configure(r#""sm_90""#, "");
    package.edit("src/kernels.rs", "+ 4;", "+ std::process::id();\n*element += vec![1][0];");
    package.is_refused(&[], &["kernels.rs:6:", "kernels.rs:7:", "neither `std` nor allocation"]);
    package.edit(
        "src/kernels.rs",
        "std::process::id();\n*element += vec![1][0]",
        "unsafe { getpid() }",
    );
    package.edit(
        "src/kernels.rs",
        "#[kernel]",
        "unsafe extern \"C\" { fn getpid() -> u32; }\n#[kernel]",
    );
    package.is_refused(&[], &["cannot make code for", "getpid"]);
    package.write("src/kernels.rs", "");
    package.is_refused(&[], &["no `#[kernel]` function"]);
    package.edit("build.rs", "sm_90", "gfx9999");
    package.is_refused(&[], &["cannot compile for gfx9999; it knows"]);
    package.edit("build.rs", "gfx9999", "sm_61");
    package.is_refused(&[], &["need sm_70 or later"]);
}
