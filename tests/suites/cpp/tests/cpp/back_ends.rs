//! Compiling at run time for the other devices that need no card.

use std::env;
use std::process::Command;

use simt::{Gpu, PhysicalGpu, Source};
use simt_test_support::{Rocm, Tool, cdylib, is_child, run, this_test};

use crate::support::{LIMIT, with_compilers};

fn run_tests(mut command: Command, filter: &str) {
    let finished = run(command.arg(filter), LIMIT).success();
    assert!(finished.stdout.contains("device::classics::softmax ... ok"), "{finished}");
}

fn this_program() -> Command {
    Command::new(env::current_exe().unwrap())
}

#[test]
fn the_cpu_with_warps_of_64() {
    let mut command = this_program();
    command.env("SIMT_DEVICE", "cpu").env("SIMT_CPU_WARP_SIZE", "64");
    run_tests(command, "device::");
}

/// The runtime has then loaded a comgr of the same name as the one that this hiprtc needs.
#[test]
fn a_new_hiprtc_serves_an_old_runtime() {
    let dir = tempfile::tempdir().unwrap();
    let command = with_compilers(this_program(), dir.path());
    if let Some(command) = command.and_then(|command| Rocm::V5.command(command, "gfx1030")) {
        run_tests(command, "device::classics::softmax");
    }
}

/// Real NVRTCs, and a mock of NVIDIA's driver that plays cards and drivers of other ages.
#[test]
fn the_compiler_and_the_target_suit_the_card_and_its_driver() {
    if is_child() {
        let gpu = Gpu::new(PhysicalGpu::any_or_cpu().unwrap()).unwrap();
        let text =
            "#if __CUDACC_VER_MAJOR__ == 12\n#warning by twelve\n#endif\n__global__ void k() {}";
        return match gpu.compile(&Source::new("k.cu", text)) {
            Ok(module) if module.log().contains("by twelve") => {
                println!("{} by 12", module.target())
            }
            Ok(module) => println!("{} by 13", module.target()),
            Err(error) => println!("{error}"),
        };
    }
    let (Some(twelve), Some(thirteen)) = (Tool::Cuda12.find(), Tool::Cuda13.find()) else { return };
    let cache = tempfile::tempdir().unwrap();
    let on = |machine: &str| {
        let mut command = this_test();
        command
            .env("SIMT_DEVICE", "cuda")
            .env("SIMT_CUDA_LIBRARY", cdylib("simt-test-mock-driver"));
        command.env("SIMT_MOCK_CUDA", machine).env("SIMT_CACHE_DIR", cache.path());
        command.env("CUDA_PATH", &thirteen).env("CUDA_HOME", &twelve);
        command.env_remove("SIMT_NVRTC_LIBRARY").env_remove("CUDA_VISIBLE_DEVICES");
        command
    };
    for (machine, expected) in [
        ("devices=sm_86 version=13.0", "sm_86 by 13"),
        ("devices=sm_90 version=12.2", "sm_90a by 12"),
        ("devices=sm_70 version=13.0", "sm_70 by 12"),
        ("devices=sm_150 version=15.0", "compute_121 by 13"),
        ("devices=sm_80 version=11.8", "too new for a driver of version 11.8"),
    ] {
        let child = run(&mut on(machine), LIMIT).success();
        assert!(child.stdout.contains(expected), "{child}");
    }
}
