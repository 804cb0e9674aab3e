//! The products' C++ with no card: as host code, through the vendors' compilers, and over a mock of
//! NVIDIA's driver.

use std::process::Command;
use std::time::Duration;

use simt::{ComputeApi, Gpu, Kernel, LaunchParams, PhysicalGpu, Result, Source, bf16, f16};
use simt_compile::{Goal, compile, compiler};
use simt_ops::DType::{BF16, F16, F32, F64};
use simt_ops::{Coverage, Input, Matmul, OpLauncher, Operation, UnaryOp, source};
use simt_test_support::{Tool, cdylib, is_child, run, this_test};

use super::case::*;
use crate::{Bench, scramble, shaped};

const LIMIT: Duration = Duration::from_secs(900);

fn cpu() -> Gpu {
    Gpu::new(PhysicalGpu::get(ComputeApi::Cpu, 0).unwrap()).unwrap()
}

/// Has the host do what NVIDIA's instructions would.
fn emulated(source: Source) -> Source {
    source.header("ops/matmul/ptx.h", include_str!("ptx.h"))
}

/// Checks the cases, which must use every kernel but Hopper's.
fn check_host_code(gpu: &Gpu, kind: Kind, source: Source, cases: impl Fn(&Bench) -> Vec<Case>) {
    let module = gpu.compile(&source.option("-O1")).unwrap();
    // SAFETY: the module is that operation's, with the same meaning.
    let bench = Bench::of(unsafe { OpLauncher::with_module(&module) }.unwrap());
    cases(&bench).iter().for_each(|case| kind.check(&bench, case));
    let used = bench.ops.cached_kernels();
    for kernel in module.kernels().iter().filter(|kernel| !kernel.name.contains("hopper")) {
        assert!(used.iter().any(|used| used.name == kernel.name), "{}", kernel.name);
    }
}

fn cases_in(bench: &Bench, layouts: &[[Form; 2]]) -> Vec<Case> {
    let tiles = |&forms| [small_tile_case(forms), large_tile_case(bench, forms)];
    skinny_cases()
        .into_iter()
        .chain([wide_skinny_case(bench)])
        .chain(layouts.iter().flat_map(tiles))
        .collect()
}

#[test]
fn plain_code_is_right_under_the_checker() {
    let kind = Kind::of(F32);
    let source = source(&[kind.operation()], Coverage::AnyLayout);
    check_host_code(&Gpu::checked_cpu().unwrap(), kind, source, |bench| cases_in(bench, &LAYOUTS));
}

#[test]
fn a_bundle_without_the_optional_kernels_takes_any_layout() {
    for kind in [Kind::of(F64), Kind(BF16, BF16, Matmul::new(), UnaryOp::Relu)] {
        let source = source(&[kind.operation()], Coverage::Contiguous);
        check_host_code(&cpu(), kind, source, |bench| cases_in(bench, &[[Columns, Rows]]));
    }
}

#[test]
fn the_mma_kernels_are_right_over_emulated_instructions() {
    let (halves, tf32) =
        (Kind::of(BF16), Kind(F32, F32, Matmul::new().allow_tf32(), UnaryOp::Copy));
    for (kind, coverage, layouts) in
        [(halves, Coverage::AnyLayout, &LAYOUTS[..]), (tf32, Coverage::Contiguous, &LAYOUTS[3..])]
    {
        check_host_code(&cpu(), kind, emulated(source(&[kind.operation()], coverage)), |bench| {
            cases_in(bench, layouts)
        });
    }
}

#[test]
fn hoppers_kernel_is_right_over_emulated_instructions() -> Result<()> {
    let headers = [
        "gpu/numbers",
        "gpu/functions",
        "gpu/access",
        "algorithm/algorithm",
        "matmul/product",
        "ptx",
        "matmul/core",
        "matmul/hopper",
    ];
    let text = String::from_iter(headers.map(|name| format!("#include \"{name}.h\"\n")));
    let source =
        Source::new("hopper.cu", text + "using namespace ops;\n" + include_str!("hopper.cu"))
            .include_dir(simt_test_support::workspace_root().join("simt-ops/src"))
            .header("ptx.h", include_str!("ptx.h"))
            .define("OPS_HAS_WGMMA", 1);
    let gpu = cpu();
    let module = gpu.compile(&source)?;
    for (name, [m, n, k], [a_across, b_across], stage_bytes) in [
        ("wide_nt", [72, 248, 200], [false, false], 2 * 384 * 128),
        ("wide_nt", [20, 251, 24], [false, false], 2 * 384 * 128),
        ("middle_tn", [136, 184, 136], [true, true], 3 * 320 * 128),
        ("narrow_nn", [120, 72, 56], [false, true], 2 * 192 * 128),
    ] {
        // Two products share `b`, and one block takes all their tiles.
        let values =
            Vec::from_iter((0..(2 * m + n) * k).map(|i| (scramble(i as u64) % 7) as f32 - 3.0));
        let both =
            gpu.buffer_from_slice(&Vec::from_iter(values.iter().map(|&x| f16::from_f32(x))))?;
        let mut out = gpu.buffer_from_slice(&vec![f16::ONE; 2 * m * n])?;
        let kernel =
            Kernel::<(*mut f16, *const f16, *const f16, u32, u32, u32, u32)>::new(&module, name)?;
        let params = LaunchParams::new(1, 288).with_shared_mem(stage_bytes + 33 * 1024);
        // SAFETY: the buffers have the matrices of these sizes.
        unsafe {
            kernel.launch(
                params,
                (&mut out, &both, both.slice(2 * m * k..)?, m as u32, n as u32, k as u32, 2),
            )
        }?;

        let lines = |matrix: &[f32], lines: usize, is_across: bool| {
            Vec::from_iter(
                (0..lines * k).map(|i| matrix[if is_across { i % k * lines + i / k } else { i }]),
            )
        };
        let columns = lines(&values[2 * m * k..], n, b_across);
        let rows = [lines(&values, m, a_across), lines(&values[m * k..], m, a_across)].concat();
        let dot =
            |row: &[f32], column: &[f32]| row.iter().zip(column).map(|(a, b)| a * b).sum::<f32>();
        let expected =
            rows.chunks(k).flat_map(|row| columns.chunks(k).map(move |column| dot(row, column)));
        let expected = expected
            .zip(values[2 * m * k..][..n].iter().cycle())
            .map(|(sum, bias)| sum + bias + 1.0);
        assert!(out.to_vec()?.into_iter().map(f32::from).eq(expected), "{name}");
    }
    Ok(())
}

/// Runs the calling test in a child that has this compiler. Returns whether this is that child.
fn has_compiler(
    tool: Tool,
    [variable, file]: [&str; 2],
    configure: impl FnOnce(&mut Command),
) -> bool {
    if let Some(folder) = tool.find().filter(|_| !is_child()) {
        let mut child = this_test();
        configure(child.env(variable, folder.join(file)));
        run(&mut child, LIMIT).success();
    }
    is_child()
}

const NVRTC: [&str; 2] = ["SIMT_NVRTC_LIBRARY", "lib/libnvrtc.so.12"];

/// The mock runs no kernel, but checks each launch and tensor map as the driver would.
#[test]
fn hopper_gets_the_kernel_that_suits_each_shape() -> Result<()> {
    let on_mock = |child: &mut Command| {
        child.env("SIMT_DEVICE", "cuda").env("SIMT_CUDA_LIBRARY", cdylib("simt-test-mock-driver"));
        child
            .env("SIMT_MOCK_CUDA", "devices=sm_90 version=12.9")
            .env_remove("CUDA_VISIBLE_DEVICES");
    };
    if !has_compiler(Tool::Cuda12, NVRTC, on_mock) {
        return Ok(());
    }
    for ([batch, m, n, k], is_transposed, matmul, expected) in [
        ([1, 4096, 4096, 4096], true, Matmul::new(), "hopper_128x256_nt"),
        ([1, 4095, 4097, 4093], false, Matmul::new(), "pack hopper_128x192_nt"),
        ([9, 1024, 64, 1024], false, Matmul::new(), "hopper_128x64_nn"),
        ([1, 1024, 576, 8192], true, Matmul::new().without_wgmma(), "tiled_64x64_nt"),
        ([1, 16, 14336, 4096], true, Matmul::new(), "skinny_128"),
        ([1, 1, 4096, 4096], false, Matmul::new(), "join vector_across"),
    ] {
        let Bench { gpu, ops, stream } = &Bench::fresh();
        // SAFETY: nothing reads them.
        let [a, b, mut c] =
            [m * k, k * n, m * n].map(|len| unsafe { gpu.uninit::<bf16>(batch * len) }.unwrap());
        let right = if is_transposed {
            shaped(&[batch, n, k]).transpose(1, 2)?
        } else {
            shaped(&[batch, k, n])
        };
        ops.launch_matmul_with(
            stream,
            matmul,
            &mut c,
            Input::new(&a, &shaped(&[batch, m, k])),
            Input::new(&b, &right),
        )?;
        stream.sync()?;
        let name = |kernel: simt_ops::CachedKernel| {
            kernel.name["matmul_bf16_".len()..kernel.name.len() - 33].to_owned()
        };
        assert_eq!(Vec::from_iter(ops.cached_kernels().into_iter().map(name)).join(" "), expected);
    }
    Ok(())
}

#[test]
fn nvidias_code_has_its_matrix_instructions_and_its_sums_in_registers() -> Result<()> {
    if !has_compiler(Tool::Cuda12, NVRTC, |_| ()) {
        return Ok(());
    }
    let tf32 = Matmul::new().allow_tf32().operation(F32, F32)?;
    let gelu = Matmul::new().activation(UnaryOp::GeluErf).operation(BF16, BF16)?;
    let folder = tempfile::tempdir().unwrap();
    for (operation, target, words) in [
        (Operation::matmul(F16)?, "75", "mma.sync.aligned.m16n8k8.row.col.f32.f16"),
        (tf32, "80", "mma.sync.aligned.m16n8k8.row.col.f32.tf32"),
        (gelu, "90a", "wgmma.mma_async.sync.aligned.m64n256k16.f32.bf16"),
        (Operation::matmul(F32)?, "90", "fma.rn.f32"),
    ] {
        let goal = Goal { target: &format!("compute_{target}"), driver: None };
        let output =
            compile(compiler(ComputeApi::Cuda), &source(&[operation], Coverage::Contiguous), goal)
                .unwrap();
        let ptx = String::from_utf8_lossy(&output.code);
        assert!(
            output.log.is_empty() && ptx.contains(words) && !ptx.contains(".local"),
            "{operation}: {}",
            output.log
        );
        assert_eq!(ptx.contains("mma."), target != "90");

        std::fs::write(folder.path().join("matmul.ptx"), ptx.trim_end_matches('\0')).unwrap();
        let mut ptxas = Command::new(Tool::Cuda12.find().unwrap().join("bin/ptxas"));
        ptxas.args([&format!("-arch=sm_{target}"), "-v", "matmul.ptx"]).current_dir(&folder);
        let report = run(&mut ptxas, LIMIT).success().stderr;
        let stack = |line: &str| line.trim().split_once(" bytes stack frame")?.0.parse().ok();
        // A large tile may keep a few addresses there. Its sums are 256 bytes.
        assert!(matches!(report.lines().filter_map(stack).max(), Some(0..=64)), "{report}");
        // It says so if it has to wait for each `wgmma`.
        assert!(!report.contains("Performance") && !report.contains("warning"), "{report}");
    }
    Ok(())
}

#[test]
fn amds_code_has_its_matrix_instructions_wide_loads_and_no_spills() -> Result<()> {
    let Some(llvm) = Tool::Llvm22.find() else { return Ok(()) };
    if !has_compiler(Tool::Rocm6, ["SIMT_HIPRTC_LIBRARY", "lib/libhiprtc.so.6"], |_| ()) {
        return Ok(());
    }
    let folder = tempfile::tempdir().unwrap();
    for (dtype, target, words) in [
        (BF16, "gfx942", ["v_mfma_f32_16x16x16_bf16", "global_load_dwordx4", "ds_read_b128"]),
        (F16, "gfx1100", ["v_wmma_f32_16x16x16_f16", "global_load_b128", "ds_load_b128"]),
    ] {
        let source = source(&[Operation::matmul(dtype)?], Coverage::Contiguous);
        let output =
            compile(compiler(ComputeApi::Hip), &source, Goal { target, driver: None }).unwrap();
        assert_eq!(output.log, "");
        std::fs::write(folder.path().join("matmul.hsaco"), &output.code).unwrap();
        let mut objdump = Command::new(llvm.join("bin/llvm-objdump"));
        let listing =
            run(objdump.args(["-d", "matmul.hsaco"]).current_dir(&folder), LIMIT).success().stdout;
        assert!(!listing.contains("scratch_"), "{target} spills");
        let tiles = Vec::from_iter(listing.split("\n\n").filter(|code| code.contains("_tiled_")));
        assert!(
            tiles.len() == 2
                && tiles.iter().all(|code| words.iter().all(|word| code.contains(word))),
            "{target}"
        );
    }
    Ok(())
}
