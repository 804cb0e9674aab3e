//! `simt compile` and `simt cache`, and through them the compilers' libraries and the shared cache.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::thread;

use simt_test_support::{Finished, run};
use tempfile::TempDir;

use crate::support::{LIMIT, simt};

const SAXPY: &str = "#define AXPY(a, x, y) \\\n    a * x + y\n// A comment.\n\
    extern \"C\" __global__ void saxpy(float a, const float* x, float* y) {\n    \
    y[__LINE__] = AXPY(a, *x, *y);\n}\n";

/// A folder with `saxpy.cu`, unless a compiler is missing.
fn folder() -> Option<TempDir> {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("saxpy.cu"), SAXPY).unwrap();
    simt(dir.path(), &[]).map(|_| dir)
}

fn command(dir: &TempDir, args: &str) -> Command {
    simt(dir.path(), &Vec::from_iter(args.split(' '))).unwrap()
}

#[track_caller]
fn assert_refused(command: &mut Command, cause: &str) -> Finished {
    let finished = run(command, LIMIT);
    assert!(finished.status.code() == Some(1) && finished.stderr.contains(cause), "{finished}");
    finished
}

fn kernels_in(file: &Path) -> (String, Vec<String>) {
    let image = simt::inspect(&fs::read(file).unwrap()).unwrap().remove(0);
    (image.target, image.kernels.into_iter().map(|kernel| kernel.name).collect())
}

#[test]
fn it_creates_the_folder_and_writes_an_image_for_each_target() {
    let Some(dir) = folder() else { return };
    let args = "compile saxpy.cu --target sm_90,GFX90a:xnack-,cpu,compute_75,sm_90 -o new/out -Dsaxpy=renamed";
    assert_eq!(run(&mut command(&dir, args), LIMIT).success().stdout.lines().count(), 4);
    let out = dir.path().join("new/out");
    for (file, target) in [
        ("sm_90.cubin", "sm_90"),
        ("compute_75.ptx", "compute_75"),
        ("gfx90a_xnack-.hsaco", "gfx90a:xnack-"),
    ] {
        assert_eq!(
            kernels_in(&out.join(format!("saxpy.{file}"))),
            (target.to_owned(), vec!["renamed".to_owned()])
        );
    }
    assert!(fs::read(out.join("saxpy.cpu.so")).unwrap().starts_with(b"\x7FELF"));
}

#[test]
fn a_bad_target_or_source_exits_with_1_and_writes_nothing() {
    let Some(dir) = folder() else { return };
    fs::write(dir.path().join("bad.cu"), "\n\nint x = ;").unwrap();
    for (args, cause) in [
        ("saxpy.cu", "no target is named"),
        ("saxpy.cu --target=", "\"\" is not a target"),
        ("saxpy.cu --target sm_90,", "\"\" is not a target"),
        ("saxpy.cu --target ampere", "\"ampere\" is not a target"),
        ("saxpy.cu --target sm_90,sm_999", "does not know sm_999"),
        // hiprtc would crash on each of these.
        ("saxpy.cu --target gfx9999", "does not know gfx9999"),
        ("saxpy.cu --target gfx950", "does not know gfx950"),
        ("saxpy.cu --target gfx9-4-generic", "does not know gfx9-4-generic"),
        ("saxpy.cu --target gfx1100:xnack+", "cannot have the features xnack+"),
        ("saxpy.cu --target gfx90a --option --offload-arch=gfx950", "names a target"),
        ("absent.cu --target sm_90", "`absent.cu`: the file cannot be read"),
        ("bad.cu --target sm_90", "bad.cu(3): error"),
    ] {
        assert_refused(&mut command(&dir, &format!("compile -o out {args}")), cause);
    }
    assert!(!dir.path().join("out").exists());
}

#[test]
fn a_missing_or_broken_compiler_says_what_to_install() {
    let Some(dir) = folder() else { return };
    for (target, variable, advice) in [
        ("sm_90", "SIMT_NVRTC_LIBRARY", "install NVRTC"),
        ("gfx90a", "SIMT_HIPRTC_LIBRARY", "install ROCm's hiprtc"),
    ] {
        let mut compile = command(&dir, &format!("compile saxpy.cu --target {target}"));
        assert_refused(compile.env(variable, "absent.so"), variable);
        assert_refused(compile.env(variable, "saxpy.cu"), advice);
    }
    let mut compile = command(&dir, "compile saxpy.cu --target cpu");
    assert_refused(compile.env("PATH", dir.path()).env_remove("CXX"), "install g++");
}

#[test]
fn hiprtc_works_in_a_process_that_has_an_older_libstdcxx() {
    let Some(dir) = folder() else { return };
    let mut compile = command(&dir, "compile saxpy.cu --target gfx90a,gfx1030");
    run(compile.env("LD_PRELOAD", "libstdc++.so.6"), LIMIT).success();
    assert_eq!(kernels_in(&dir.path().join("saxpy.gfx1030.hsaco")).1, ["saxpy"]);
}

#[test]
fn a_source_gives_the_same_code_however_it_was_saved() {
    let Some(dir) = folder() else { return };
    let compile = |name: &str, bytes: &[u8]| {
        let (path, out) = (dir.path().join(name), tempfile::tempdir().unwrap());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        run(
            command(&dir, "compile --target sm_90,gfx1100,cpu -o").arg(out.path()).arg(name),
            LIMIT,
        )
        .success();
        let mut files =
            Vec::from_iter(out.path().read_dir().unwrap().map(|file| file.unwrap().path()));
        files.sort();
        Vec::from_iter(files.iter().map(|file| fs::read(file).unwrap()))
    };
    let clean = compile("saxpy.cu", SAXPY.as_bytes());
    let windows = format!("\u{FEFF}{}", SAXPY.trim_end().replace('\n', "\r\n"));
    assert!(compile("mes données/noyau été.txt", windows.as_bytes()) == clean);
    let utf16 = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
    assert!(compile("mes données/noyau été.txt", &utf16) == clean);
    // Latin-1, then a Shift JIS character that ends in a backslash.
    let (before, after) = SAXPY.split_once("A comment.").unwrap();
    assert!(
        compile("KERNEL", &[before.as_bytes(), b"caf\xE9 \x95\x5C", after.as_bytes()].concat())
            == clean
    );
}

#[test]
fn a_hit_in_a_new_process_loads_no_compiler_and_runs_none() {
    let Some(dir) = folder() else { return };
    let (wrapper, calls) = (dir.path().join("cxx"), dir.path().join("calls"));
    let install = |comment: &str| {
        // Written by a child, so that no other test's fork holds it open when it is run.
        let script = format!("#!/bin/sh\n# {comment}\necho >>calls\nexec c++ \"$@\"\n");
        run(
            Command::new("sh")
                .args(["-c", "printf %s \"$1\" >\"$2\"", "sh", &script])
                .arg(&wrapper),
            LIMIT,
        )
        .success();
        fs::set_permissions(&wrapper, fs::Permissions::from_mode(0o755)).unwrap();
    };
    let compilers_used = || {
        let mut compile = command(&dir, "compile saxpy.cu --target sm_90,gfx90a,cpu");
        let loaded =
            run(compile.env("CXX", &wrapper).env("LD_DEBUG", "files"), LIMIT).success().stderr;
        let ran = |library| {
            loaded.lines().any(|line| line.contains("calling init") && line.contains(library))
        };
        [ran("libnvrtc"), ran("libamd_comgr"), fs::remove_file(&calls).is_ok()]
    };
    install("one version");
    assert_eq!(compilers_used(), [true; 3]);
    assert_eq!(compilers_used(), [false; 3]);
    install("the version after");
    assert_eq!(compilers_used(), [false, false, true]);
}

#[test]
fn processes_share_the_cache_and_the_command_shows_and_clears_it() {
    let Some(dir) = folder() else { return };
    let says = |args| run(&mut command(&dir, args), LIMIT).success().stdout;
    assert!(says("cache").ends_with("cache/kernels: 0 entries, 0 KiB of at most 1024 MiB\n"));
    thread::scope(|scope| {
        for index in 0..6 {
            let mut compile =
                command(&dir, &format!("compile saxpy.cu --target sm_80,sm_90 -o out{index}"));
            scope.spawn(move || run(&mut compile, LIMIT).success());
        }
    });
    for index in 0..6 {
        assert_eq!(
            kernels_in(&dir.path().join(format!("out{index}/saxpy.sm_80.cubin"))).0,
            "sm_80"
        );
    }
    assert!(says("cache --json").contains("\"entries\":2,"));
    assert!(says("cache clear").contains("removed 2 entries"));
    run(command(&dir, "compile saxpy.cu --target sm_80").env("SIMT_CACHE_MAX_MIB", "0"), LIMIT)
        .success();
    assert!(says("cache show").contains(": 0 entries"));
}
