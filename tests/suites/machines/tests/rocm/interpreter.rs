//! The interpreter itself: what it refuses, and the instructions that no portable kernel uses.

use std::env;

use simt::{Gpu, GpuModule, Kernel, LaunchParams, PhysicalGpu, Source};
use simt_test_support::{Finished, is_child, this_test};

use crate::{Machine, TARGETS};

fn gpu() -> Gpu {
    Gpu::new(PhysicalGpu::any_or_cpu().unwrap()).unwrap()
}

/// Runs one block of a kernel, and returns the words that it wrote.
fn launch(module: &GpuModule, name: &str, threads: u32) -> Vec<u32> {
    let kernel = Kernel::<(*mut u32, u32)>::new(module, name).unwrap();
    let params = LaunchParams::new(1, threads);
    if name.ends_with("pcie") {
        let _scope = gpu().lock().unwrap();
        let mut pinned = simt::PinnedBuffer::<u32>::zeroed(256).unwrap();
        // SAFETY: it touches the first word.
        unsafe { kernel.launch(params, (&mut pinned, 1)) }.unwrap();
    }
    let mut out = gpu().zeroed::<u32>(256).unwrap();
    // SAFETY: the interpreter stops the kernels that leave `out`, which is what they test.
    unsafe { kernel.launch(params, (&mut out, 1)) }.unwrap();
    out.to_vec().unwrap()
}

/// Runs a kernel of `faults.cu` in a child, which prints its first words.
fn in_child(target: &'static str, kernel: &str, seed: &str) -> Option<Finished> {
    if is_child() {
        let source = Source::new("faults.cu", include_str!("../../kernels/faults.cu"));
        let words = launch(&gpu().compile(&source).unwrap(), &env::var("KERNEL").unwrap(), 1024);
        println!("words {:?}", &words[1..19]);
        return None;
    }
    let mut command = this_test();
    command.env("KERNEL", kernel).env("SIMT_MOCK_SEED", seed);
    Machine::newest(target).run(command)
}

#[test]
fn a_fault_names_its_kernel_its_address_and_its_instruction() {
    let faults = [
        ("global_overrun", "`global_store", "400 are outside every allocation"),
        ("shared_overrun", "`", "offset 256 are outside the block's shared memory"),
        ("scratch_overrun", "`", "outside the thread's scratch memory"),
        ("early_use", "`v_not_b32", "before the wait for the load at 0x"),
        ("unknown", "`v_cubeid_f32", "the instruction is unknown"),
        ("traps", "`s_trap", "the kernel trapped"),
        ("or_over_pcie", "`global_atomic_or", "PCIe cannot carry"),
        ("early_use", "`v_not_b32", "`global_load"),
    ];
    for ((kernel, instruction, problem), target) in faults.into_iter().zip(TARGETS.iter().cycle()) {
        let Some(child) = in_child(target, kernel, "0") else { return };
        assert!(!child.status.success(), "{child}");
        let place = format!("{target}: kernel `{kernel}`: at 0x");
        let report = child.stderr.lines().find(|line| line.contains(&place)).unwrap_or_default();
        assert!(report.contains(instruction) && report.contains(problem), "{child}");
    }
}

#[test]
fn the_seed_decides_the_garbage_and_the_order_of_waves() {
    let mut runs = Vec::new();
    for seed in ["1", "1", "2"] {
        let Some(child) = in_child("gfx942", "chance", seed) else { return };
        let stdout = child.success().stdout;
        let words = stdout.split(['[', ']']).nth(1).unwrap().split(", ");
        runs.push(Vec::from_iter(words.map(|word| word.parse::<u32>().unwrap())));
    }
    assert_eq!(runs[0], runs[1]);
    for part in [0..1, 1..2, 2..18] {
        assert_ne!(runs[1][part.clone()], runs[2][part]);
    }
}

fn has_its_features(target: &'static str, options: &[&str]) {
    if !is_child() {
        return drop(Machine::newest(target).run(this_test()).map(Finished::success));
    }
    let flushes = options.contains(&"-fgpu-flush-denormals-to-zero");
    let wave =
        if target.starts_with("gfx9") || options.contains(&"-mwavefrontsize64") { 64 } else { 32 };
    let source = Source::new("features.cu", include_str!("../../kernels/features.cu"));
    let source = source.define("FLUSHES", flushes.to_string());
    let source = options.iter().fold(source, |source, option| source.option(*option));
    let module = gpu().compile(&source).unwrap();
    for kernel in ["lanes", "halves", "recursion", "private_memory", "denormals", "matrices"] {
        let words = launch(&module, kernel, wave);
        assert_eq!(words[1], 0, "in `{kernel}`, the check on this line failed");
        assert!(words[0] >= wave, "`{kernel}` checked nothing");
    }
}

#[test]
fn features_of_gfx1100() {
    has_its_features("gfx1100", &[]);
}

#[test]
fn features_of_gfx1100_with_waves_of_64() {
    has_its_features("gfx1100", &["-mwavefrontsize64", "-fgpu-flush-denormals-to-zero"]);
}

#[test]
fn features_of_gfx1201() {
    has_its_features("gfx1201", &[]);
}

#[test]
fn features_of_gfx90a() {
    has_its_features("gfx90a", &[]);
}

#[test]
fn features_of_gfx942() {
    has_its_features("gfx942", &["-fgpu-flush-denormals-to-zero"]);
}
