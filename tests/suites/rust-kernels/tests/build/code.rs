//! Reads the generated code for what would go wrong in silence. `scripts/kernels --check` shows that
//! these images are what the compiler gives.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use simt::inspect;
use simt_test_rust_kernels::{conformance, device_api, language, views};
use simt_test_support::{Tool, run};

const AMD_TARGETS: [&str; 5] = ["gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"];

fn image_path(file: &str) -> String {
    format!("{}/images/lib-rs.{file}", env!("CARGO_MANIFEST_DIR"))
}

fn ptx(kernel: &str) -> String {
    ptx_for("compute_70", kernel)
}

fn ptx_for(target: &str, kernel: &str) -> String {
    let all = std::fs::read_to_string(image_path(&format!("{target}.ptx"))).unwrap();
    let (_, from_entry) = all.split_once(&format!(".entry {kernel}(")).unwrap();
    from_entry.split("\n}").next().unwrap().to_owned()
}

fn tool(folder: &Path, program: &str, args: &[&str]) -> String {
    run(Command::new(folder.join("bin").join(program)).args(args), Duration::from_secs(120))
        .success()
        .stdout
}

/// The kernel's instructions for each of AMD's targets.
fn amd(kernel: &str) -> Vec<String> {
    let Some(llvm) = Tool::Llvm.find() else { return Vec::new() };
    let symbol = format!("--disassemble-symbols={kernel}");
    let disassemble =
        |target| tool(&llvm, "llvm-objdump", &[&symbol, &image_path(&format!("{target}.hsaco"))]);
    AMD_TARGETS.map(disassemble).into()
}

#[test]
fn a_barrier_between_branches_is_not_duplicated() {
    assert_eq!(ptx("barrier_between_branches").matches("barrier.sync").count(), 1);
    for code in amd("barrier_between_branches") {
        // From gfx12 on, a barrier is a signal and a wait.
        let barriers = code.matches("s_barrier").count() - code.matches("s_barrier_wait").count();
        assert_eq!(barriers, 1, "{code}");
    }
}

/// Otherwise lanes that are in a call of their warp would wait for ever for those at the barrier.
#[test]
fn a_bare_barrier_on_nvidia_joins_its_warps_meeting_first() {
    let code = ptx("barrier_between_branches");
    assert!(code.split_once("barrier.sync").unwrap().0.contains("match.all.sync"), "{code}");
}

#[test]
fn a_round_of_double_buffering_has_one_barrier() {
    // The others begin the kernel, and close its first phase. The loop may be unrolled.
    let barriers = ptx("double_buffered").matches("barrier.sync").count();
    assert!([2 + 1, 2 + 6].contains(&barriers), "{barriers}");
}

#[test]
fn structs_lie_in_the_arguments_as_c_lays_them_out() {
    let expected = [
        (0, 1),
        (8, 24),
        (32, 2),
        (36, 8),
        (44, 1),
        (48, 16),
        (64, 202),
        (266, 3),
        (272, 8),
        (280, 8),
        (288, 8),
    ];
    let bundle = language::echo::bundle();
    let places = |params: &[simt::ParamLayout]| {
        Vec::from_iter(params.iter().map(|param| (param.offset, param.size)))
    };
    assert_eq!(places(bundle.host_kernels()[0].params()), expected);
    assert_eq!(bundle.images().len(), 2 + AMD_TARGETS.len());
    for image in bundle.images() {
        let info = inspect(image.bytes()).unwrap().remove(0);
        let echo = info.kernels.iter().find(|kernel| kernel.name == "echo").unwrap();
        assert_eq!(places(&echo.params), expected, "{}", image.target());
    }
}

/// AMD's runtime refuses a kernel that asks for host calls, on a host without PCIe atomics.
#[test]
fn no_kernel_asks_amds_runtime_for_a_service() {
    for target in AMD_TARGETS {
        let image = std::fs::read(image_path(&format!("{target}.hsaco"))).unwrap();
        let metadata = String::from_utf8_lossy(&image);
        assert!(metadata.contains("hidden_global_offset_x"), "{target}");
        for service in ["hostcall", "heap", "multigrid", "default_queue", "completion", "printf"] {
            assert!(!metadata.contains(&format!("hidden_{service}")), "{service} on {target}");
        }
    }
}

#[test]
fn a_panic_on_nvidia_is_told_its_launch_by_the_calls_that_lead_to_it() {
    let code = ptx("add_four");
    let (checks, call) = code.split_once("ld.param.b64 %launch, [add_four_param_4];").unwrap();
    assert!(!checks.contains("[add_four_param_4]") && call.contains(", launch, floor);"), "{code}");
}

#[test]
fn memory_is_addressed_in_its_own_space() {
    let code = ptx("matmul");
    assert!(
        ["ld.global", "ld.shared", "fma.rn.f32"].iter().all(|word| code.contains(word)),
        "{code}"
    );
    assert!(!code.contains(".local") && !code.contains("\tld.b32"), "{code}");
    assert!(ptx("histogram").contains("atom.shared.add"));
    for code in amd("histogram") {
        assert!(code.contains("ds_add_u32") && code.contains("global_atomic_add"), "{code}");
        assert!(!code.contains("flat_"), "{code}");
    }
}

#[test]
fn arrays_of_halves_are_loaded_whole_and_computed_in_pairs() {
    let code = ptx("square_add_f16");
    for word in ["ld.global.nc.v4", "st.global.v4", "mul.rn.f16x2", "add.rn.f16x2"] {
        assert!(code.contains(word), "no {word} in {code}");
    }
    for code in amd("square_add_f16") {
        let is_wide = code.contains("global_load_dwordx4") || code.contains("global_load_b128");
        assert!(is_wide && code.contains("v_pk_mul_f16"), "{code}");
    }
}

#[test]
fn a_bounds_check_leaves_a_loop_that_only_reads() {
    let code = ptx("times_vector");
    let most = code.split("bra").map(|block| block.matches("fma.rn.f32").count()).max();
    assert!(most >= Some(4), "{code}");
}

#[test]
fn a_compact_launch_counts_in_one_dimension_and_32_bits() {
    let code = ptx("__simt_compact_add_four");
    assert!(ptx("add_four").contains("%ctaid.y") && !code.contains("%ctaid.y"), "{code}");
    assert!(code.lines().all(|line| !line.contains("setp") || line.contains("32")), "{code}");
}

#[test]
fn only_kernels_with_deep_calls_ask_for_more_stack() {
    let all = std::fs::read_to_string(image_path("compute_70.ptx")).unwrap();
    let asks = |kernel| all.contains(&format!("__simt_stack_{kernel}["));
    assert_eq!(["median", "greet", "add_four", "sweep"].map(asks), [true, true, false, false]);
}

#[test]
fn shuffles_and_votes_cross_lanes() {
    let code = ptx("warps");
    assert!(code.contains("shfl.sync") && code.contains("vote.sync.ballot"), "{code}");
    amd("warps").iter().for_each(|code| assert!(code.contains("ds_bpermute_b32"), "{code}"));
}

#[test]
fn fragments_use_each_targets_matrix_instructions_and_stay_in_registers() {
    for element in ["f16", "bf16"] {
        let kernel = format!("tensor_matmul_{element}");
        let (plain, code) = (ptx(&kernel), ptx_for("compute_80", &kernel));
        let product = format!("mma.sync.aligned.m16n8k16.row.col.f32.{element}");
        for instruction in [&product, "ldmatrix", "cp.async.cg"] {
            assert!(code.contains(instruction) && !plain.contains(instruction), "{instruction}");
        }
        assert!(!code.contains(".local") && !plain.contains(".local"), "{code}");
        let products =
            ["v_mfma_f32_16x16x16", "v_mfma_f32_16x16x16", "ds_bpermute", "v_wmma", "v_wmma"];
        for (code, product) in amd(&kernel).iter().zip(products) {
            assert!(code.contains(product) && !code.contains("scratch_"), "{code}");
        }
    }
}

#[test]
fn a_row_of_arrays_stays_in_registers_and_moves_16_bytes_at_a_time() {
    let code = ptx("held_rows");
    let count = |instruction| code.matches(instruction).count();
    assert_eq!([count("ld.global.nc.v4"), count("st.global.v4"), count(".local")], [3, 3, 0]);
}

#[test]
fn launch_bounds_stand_in_their_own_kernels_head() {
    let code = ptx("tensor_matmul_f16");
    let (head, body) = code.split_once("\n{\n").unwrap();
    assert!(head.ends_with(".maxntid 128 .minnctapersm 4") && !body.contains(".maxntid"), "{code}");
    assert!(!ptx("transposed_product").contains(".maxntid"));
}

#[test]
fn only_ordered_atomics_are_fenced() {
    let code = ptx("tickets");
    let (before, after) = code.split_once("\tatom.").unwrap();
    assert!(
        before.ends_with("fence.sc.sys;\n") && after.lines().nth(1) == Some("\tfence.sc.sys;"),
        "{code}"
    );
    assert!(!ptx("atomic_bits").contains("fence"));
}

#[test]
fn a_panic_on_amd_takes_its_lane_out_and_does_not_trap() {
    for code in amd("panic_between_barriers") {
        let clears_lanes =
            |line: &str| line.contains("s_mov_b") && line.contains("exec") && line.contains(", 0 ");
        assert!(code.lines().any(clears_lanes) && !code.contains("s_trap"), "{code}");
    }
}

#[test]
fn nvidias_assembler_takes_the_ptx_for_old_and_new_cards() {
    let output = format!("{}/rust-kernels.cubin", env!("CARGO_TARGET_TMPDIR"));
    for (toolkit, card, image) in [
        (Tool::Cuda12, "-arch=sm_70", "compute_70.ptx"),
        (Tool::Cuda13, "-arch=sm_120", "compute_80.ptx"),
    ] {
        if let Some(toolkit) = toolkit.find() {
            tool(&toolkit, "ptxas", &[card, "-O1", &image_path(image), "-o", &output]);
        }
    }
}

#[test]
fn all_handles_share_the_images_and_have_their_own_host_code() {
    let bundles = [conformance::scan::bundle(), device_api::warps::bundle(), views::idle::bundle()];
    assert_eq!(bundles.map(|bundle| bundle.host_kernels()[0].name()), ["scan", "warps", "idle"]);
    let ptx = std::fs::read(image_path("compute_70.ptx")).unwrap();
    assert!(bundles.iter().all(|bundle| bundle.images()[0].bytes() == ptx));
}

#[test]
fn the_kernels_of_different_modules_have_one_copy_of_each_image() {
    let addresses = |bundle: &simt::Bundle| {
        Vec::from_iter(bundle.images().iter().map(|image| image.bytes().as_ptr()))
    };
    let first = addresses(conformance::scan::bundle());
    assert_eq!(first.len(), 2 + AMD_TARGETS.len());
    for other in [device_api::warps::bundle(), views::idle::bundle()] {
        assert_eq!(addresses(other), first);
    }
}
