//! Misuse that must not compile, and what the compiler says about it.

use std::process::Command;
use std::time::Duration;

use simt_test_support::{Finished, run};

/// Checks a function body that has a device, a kernel and some buffers at hand.
fn check(body: &str) -> Finished {
    // Cargo has just built simt for this test, so the newest copy is fresh.
    let deps = std::env::current_exe().unwrap().parent().unwrap().to_owned();
    let files = std::fs::read_dir(&deps).unwrap().map(Result::unwrap);
    let is_simt = |name: &str| name.starts_with("libsimt-") && name.ends_with(".rlib");
    let libraries = files.filter(|file| is_simt(&file.file_name().to_string_lossy()));
    let simt = libraries.max_by_key(|file| file.metadata().unwrap().modified().unwrap()).unwrap();

    let folder = tempfile::tempdir().unwrap();
    let header = "use simt::*; pub fn case(gpu: Gpu, module: GpuModule, params: LaunchParams, \
        scale: Kernel<(f32, *mut f32)>, mut x: GpuBuffer<f32>, mut pinned: PinnedBuffer<f32>) -> Result<()>";
    std::fs::write(folder.path().join("case.rs"), format!("{header} {{\n{body};\nOk(()) }}"))
        .unwrap();
    let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
    rustc.args([
        "--edition=2024",
        "--crate-type=lib",
        "--emit=metadata",
        "-Awarnings",
        "--out-dir",
    ]);
    rustc.arg(folder.path()).arg(folder.path().join("case.rs")).arg("-L").arg(deps);
    run(rustc.arg(format!("--extern=simt={}", simt.path().display())), Duration::from_secs(120))
}

#[track_caller]
fn refused(body: &str, message: &str) {
    let finished = check(body);
    assert!(!finished.status.success() && finished.stderr.contains(message), "{body}\n{finished}");
}

#[test]
fn the_right_use_compiles_with_bare_literals() {
    check("unsafe { scale.launch(params, (2.0, &mut x))?; launch!(scale, 1, (8, 8), 0, None, 2.0, None)? }").success();
}

#[test]
fn a_launch_is_unsafe_however_it_is_written() {
    refused("scale.launch(params, (2.0, &x))?", "E0133");
    refused("launch!(scale, 1, 1, 0, None, 2.0, &x)?", "E0133");
    refused("kernels! { struct K { fn f(); } } K::new(&module)?.f(params)?", "E0133");
    refused("Bundle::new(&[], &[])", "E0133");
}

#[test]
fn an_argument_must_suit_its_parameter() {
    refused(
        "unsafe { scale.launch(params, (2.0, &gpu.zeroed::<u32>(1)?))? }",
        "parameter of type `*mut f32` cannot take",
    );
    refused("unsafe { scale.launch(params, (2.0, x.as_ptr()))? }", "cannot take `*const f32`");
    refused("unsafe { scale.launch(params, (2.0f64, &x))? }", "expected `f32`, found `f64`");
    refused("unsafe { scale.launch(params, (2.0,))? }", "expected a tuple with 2 elements");
}

#[test]
fn only_plain_values_are_parameters() {
    refused("Kernel::<(&'static f32,)>::new(&module, \"f\")?", "cannot be passed to a kernel");
    refused("#[derive(Clone, Copy, KernelParam)] struct P(u32)", "repr(C)");
    refused(
        "#[derive(Clone, Copy, KernelParam)] #[repr(C)] struct P(char)",
        "`char` cannot be passed",
    );
    refused("gpu.zeroed::<bool>(1)?", "Pod");
}

#[test]
fn a_scope_stays_on_its_thread() {
    refused("let scope = gpu.lock()?; std::thread::spawn(move || drop(scope))", "cannot be sent");
}

#[test]
fn views_and_guards_borrow_their_buffer() {
    refused("let view = x.slice(..)?; drop(x); view.to_vec()?", "E0505");
    refused("gpu.stream()?.copy(&mut x, &x)?", "E0502");
    refused("gpu.stream()?.fill(&x, 0.0)?", "GpuSliceMut");
    refused("let host = pinned.read()?; gpu.stream()?.copy(&mut pinned, &x)?; host[0]", "E0502");
    refused("let mut host = pinned.write()?; x.copy_from_buffer(&pinned)?; host[0] = 1.0", "E0502");
}
