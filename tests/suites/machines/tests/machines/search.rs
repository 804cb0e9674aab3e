//! Where a driver is found, and what is passed over on the way.

use simt::{Error, PhysicalGpu};
use simt_loader::Library;
use simt_test_support::{binary, is_child, skip};

use crate::machine::*;
use crate::program::{assert_says, run_saxpy};

/// The system's own folders come before most others, so a real driver would be found first.
fn has_real_driver() -> bool {
    let files = || [simt_loader::CUDA.files(None), simt_loader::HIP.files(None)].concat();
    let real = if is_child() { None } else { files().pop() };
    real.inspect(|real| skip(&format!("this machine has {}", real.display()))).is_some()
}

#[track_caller]
fn assert_uses(vendor: Vendor, path: &str) {
    let report = PhysicalGpu::driver_report(vendor.api());
    assert_eq!(report.library, Some(here(path)), "{report:#?}");
    run_saxpy(&vendor.open(0));
}

#[test]
fn any_versioned_name_is_enough() {
    let cases = [
        (Cuda, "lib/libcuda.so.1"),
        (Hip, "lib/libamdhip64.so.5"),
        (Hip, "lib/libamdhip64.so.6"),
        (Hip, "lib/libamdhip64.so.7"),
        (Hip, "lib/libamdhip64.so.8"),
        (Hip, "lib/libamdhip64.so.12.1.70000"),
        (Hip, "lib/libamdhip64.so"),
    ];
    check_cases(
        &cases,
        |(vendor, path)| Machine::bare().searching(vendor).file(path, &mock_without(&[])),
        |(vendor, path)| assert_uses(vendor, path),
    );
}

#[test]
fn toolkit_conda_and_pip_folders_are_searched() {
    let cases = [
        (Hip, "ROCM_PATH", "prefix/lib/libamdhip64.so.6"),
        (Hip, "HIP_PATH", "prefix/lib/libamdhip64.so.9"),
        (Hip, "CONDA_PREFIX", "prefix/lib/libamdhip64.so.6"),
        (Hip, "CONDA_PREFIX", "prefix/lib/python3.12/site-packages/torch/lib/libamdhip64.so"),
        (
            Hip,
            "VIRTUAL_ENV",
            "prefix/lib/python3.13/site-packages/_rocm_sdk_core/lib/libamdhip64.so.7",
        ),
        (Hip, "PYTHONPATH", "prefix/torch/lib/libamdhip64.so"),
        (Hip, "HOME", "prefix/.local/lib/python3.9/site-packages/torch/lib/libamdhip64.so"),
        (Cuda, "CUDA_PATH", "prefix/lib64/libcuda.so.1"),
        (Cuda, "CUDA_HOME", "prefix/lib64/libcuda.so.1"),
        (Cuda, "CONDA_PREFIX", "prefix/lib/libcuda.so.1"),
        (Cuda, "VIRTUAL_ENV", "prefix/lib/python3.12/site-packages/nvidia/cu13/lib/libcuda.so.1"),
    ];
    if has_real_driver() {
        return;
    }
    let machine = |(vendor, variable, path)| {
        Machine::bare()
            .searching(vendor)
            .set_path(variable, "prefix")
            .file(path, &mock_without(&[]))
    };
    check_cases(&cases, machine, |(vendor, _, path)| assert_uses(vendor, path));
}

#[test]
fn with_no_driver_every_place_is_listed_down_to_wsl_and_rocm() {
    if has_real_driver() {
        return;
    }
    let program = |vendor: Vendor| {
        let report = PhysicalGpu::driver_report(vendor.api());
        let fixed = vendor.pick("/usr/lib/wsl/lib", "/opt/rocm/lib");
        for place in [here("lib"), vendor.library_name().into(), "/usr/lib".into(), fixed.into()] {
            assert!(report.passed_over.iter().any(|tried| tried.place == place), "{report:#?}");
        }
        let line = vendor.pick(
            "CUDA is not available: libcuda.so.1 was not found; to use an NVIDIA card, install its \
             driver, or name the file in SIMT_CUDA_LIBRARY",
            "HIP is not available: libamdhip64.so.* was not found; to use an AMD card, install \
             ROCm's HIP runtime, or name the file in SIMT_HIP_LIBRARY",
        );
        assert_eq!(PhysicalGpu::count(vendor.api()).unwrap_err().to_string(), line);
    };
    check_cases(&BOTH, |vendor| Machine::bare().searching(vendor), program);
}

/// A file that bears a driver's name, and why it is none.
fn impostor(vendor: Vendor, kind: &str) -> (Vec<u8>, &'static str) {
    let mut bytes = mock_without(&[]);
    match kind {
        "stubs" => (bytes, "the toolkit's stub (cuInit returned CUDA_ERROR_STUB_LIBRARY (34))"),
        "compat" => (bytes, "does not match the kernel module"),
        "empty" => (Vec::new(), "not a library"),
        "text" => (b"INPUT(libsomething.so)\n".repeat(9), "not a library"),
        "short" => (bytes[..20_000].to_vec(), "cut short"),
        "32-bit" => {
            bytes[4] = 1;
            (bytes, "another architecture")
        }
        "riscv" => {
            bytes[18] = 243;
            (bytes, "another architecture")
        }
        "dependency" => (mock_without(&["libgcc_s.so.1"]), "_ibgcc_s.so.1"),
        "partial" => (mock_without(&[vendor.pick("cuMemAlloc_v2", "hipMalloc")]), "lacks"),
        _ => unreachable!("no impostor is {kind}"),
    }
}

fn behind_impostor(vendor: Vendor, kind: &str) -> Machine {
    Machine::with(vendor, "")
        .file(&format!("{kind}/{}", vendor.library_name()), &impostor(vendor, kind).0)
        .set_path("LD_LIBRARY_PATH", &format!("{kind}:lib"))
}

#[test]
fn an_impostor_is_passed_over_with_its_reason() {
    let kinds = ["empty", "text", "short", "32-bit", "riscv", "dependency", "partial"];
    let mut cases = kinds.map(|kind| BOTH.map(|vendor| (vendor, kind))).concat();
    cases.extend([(Cuda, "stubs"), (Cuda, "compat")]);
    let machine =
        |(vendor, kind)| behind_impostor(vendor, kind).set("REASON", impostor(vendor, kind).1);
    check_cases(&cases, machine, |(vendor, kind)| {
        assert_uses(vendor, &format!("lib/{}", vendor.library_name()));
        let [passed] = &PhysicalGpu::driver_report(vendor.api()).passed_over[..] else {
            panic!("{:#?}", PhysicalGpu::driver_report(vendor.api()))
        };
        assert_eq!(passed.place, here(kind).join(vendor.library_name()));
        assert_says(&passed.reason, &[&std::env::var("REASON").unwrap()]);
    });
}

#[test]
fn an_impostor_alone_is_the_problem_and_never_a_crash() {
    if has_real_driver() {
        return;
    }
    let machine = |(vendor, kind): (Vendor, &str)| {
        behind_impostor(vendor, kind).set_path("LD_LIBRARY_PATH", kind)
    };
    check_cases(&[(Cuda, "stubs"), (Cuda, "short"), (Hip, "short")], machine, |(vendor, kind)| {
        assert_eq!(PhysicalGpu::any(), None);
        let path = format!("{kind}/{} will not do", vendor.library_name());
        assert_says(PhysicalGpu::count(vendor.api()).unwrap_err(), &[&path, "install"]);
    });
}

#[test]
fn when_several_files_will_not_do_the_error_gives_each_with_its_reason() {
    if has_real_driver() {
        return;
    }
    const KINDS: [&str; 4] = ["text", "riscv", "partial", "short"];
    let machine = |vendor: Vendor| {
        let add = |machine: Machine, kind| {
            machine.file(&format!("{kind}/{}", vendor.library_name()), &impostor(vendor, kind).0)
        };
        let machine = KINDS.into_iter().fold(Machine::bare().searching(vendor), add);
        machine.set_path("LD_LIBRARY_PATH", &KINDS.join(":"))
    };
    check_cases(&BOTH, machine, |vendor| {
        let error = PhysicalGpu::count(vendor.api()).unwrap_err().to_string();
        let clauses = Vec::from_iter(error.split(here("").to_str().unwrap()).skip(1));
        let reasons = ["not a library", "another architecture", "lacks", "cut short"];
        assert_eq!(clauses.len(), KINDS.len(), "{error}");
        for ((clause, kind), reason) in clauses.iter().zip(KINDS).zip(reasons) {
            assert_says(
                clause,
                &[&format!("{kind}/{} will not do", vendor.library_name()), reason],
            );
        }
    });
}

#[test]
fn rccl_is_found_in_amds_wheels_and_first_in_the_release_of_the_runtime() {
    const PACKAGES: &str = "venv/lib/python3.12/site-packages";
    let wheels = ["_rocm_sdk_libraries", "_rocm_sdk_libraries_gfx94X_dcgpu"];
    let rccl = |wheel| format!("{PACKAGES}/{wheel}/lib/librccl.so.1");
    let runtime = format!("{PACKAGES}/_rocm_sdk_core/lib/libamdhip64.so.7");
    // The search only needs a library, and `lib` is on the loader's path.
    let machine = |wheel| {
        [&*rccl(wheel), &runtime, "lib/librccl.so.1"]
            .into_iter()
            .fold(Machine::bare(), |machine, path| machine.file(path, &mock_without(&[])))
            .set_path("VIRTUAL_ENV", "venv")
    };
    check_cases(&wheels, machine, |wheel| {
        assert!(simt_loader::RCCL.files(None).contains(&here(rccl(wheel))));
        let path = |library: &Library| Ok(library.path().to_owned());
        let found = simt_loader::RCCL.find_beside(Some(&here(&runtime)), path).found;
        assert_eq!(found, Ok(here(rccl(wheel))));
    });
}

#[test]
fn simt_info_says_what_was_passed_over_and_what_hides_the_cards() {
    let machine =
        behind_impostor(Cuda, "stubs").install(Hip, "", &[]).set("HIP_VISIBLE_DEVICES", "-1");
    let info = machine.run(std::process::Command::new(binary("simt-cli", "simt")).arg("info"));
    let parts = ["stubs/libcuda.so.1", "toolkit's stub", "Mock sm_90", "HIP_VISIBLE_DEVICES"];
    assert_says(info.success().stdout, &parts);
}

#[test]
fn the_variable_names_that_file_and_no_other() {
    // The variable's value, where the file is, and whether that is a match.
    let layouts = [
        ("chosen.so", "chosen.so", true),
        ("chosen.so", "lib/chosen.so", true),
        ("chosen.so", "elsewhere/chosen.so", false),
        ("./chosen.so", "lib/chosen.so", false),
    ];
    let cases = layouts.map(|layout| BOTH.map(|vendor| (vendor, layout))).concat();
    let machine = |(vendor, (value, path, _)): (Vendor, _)| {
        Machine::with(vendor, "").set(vendor.variable(), value).file(path, &mock_without(&[]))
    };
    check_cases(&cases, machine, |(vendor, (_, path, found))| {
        let files = vendor.pick(simt_loader::CUDA, simt_loader::HIP).files(None);
        assert_eq!(files, Vec::from_iter(found.then(|| here(path))));
        match PhysicalGpu::count(vendor.api()) {
            Ok(_) if found => assert_uses(vendor, path),
            Err(Error::InitializeCuda(report) | Error::InitializeHip(report)) if !found => {
                assert_says(report, &["chosen.so will not do", "No such file", vendor.variable()]);
            }
            other => panic!("{other:?}"),
        }
    });
}

#[test]
fn a_copy_that_the_process_has_loaded_comes_first() {
    let machine = |vendor: Vendor| {
        Machine::with(vendor, "")
            .file(&format!("toolkit/lib/{}", vendor.library_name()), &mock_without(&[]))
            .set_path(vendor.pick("CUDA_PATH", "ROCM_PATH"), "toolkit")
    };
    check_cases(&BOTH, machine, |vendor| {
        Library::open(vendor.library_name().as_ref()).unwrap();
        assert_uses(vendor, &format!("lib/{}", vendor.library_name()));
    });
}

#[test]
fn simt_log_shows_the_search() {
    let machine = |vendor| behind_impostor(vendor, "text").set("SIMT_LOG", "1");
    for (_, child) in run_cases(&BOTH, machine, |vendor| drop(vendor.open(0))) {
        assert_says(child.success().stderr, &["passed over", "it is not a library", "simt: using"]);
    }
}
