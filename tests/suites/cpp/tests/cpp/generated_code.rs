//! What the GPU compilers make of the dialect. The mock runs no AMD instruction, so this is what
//! shows that barriers, shuffles and atomics reach the code.

use std::fs;
use std::process::Command;

use simt_test_support::{Tool, run};

use crate::support::{LIMIT, kernel_file, simt};

/// From a kernel's label to the next blank line, or in PTX to the next kernel.
fn body<'a>(listing: &'a str, start: &str, end: &str) -> &'a str {
    let (_, rest) = listing.split_once(start).unwrap_or_else(|| panic!("there is no {start}"));
    rest.split(end).next().unwrap()
}

#[test]
fn amd_code_has_the_barriers_shuffles_and_atomics() {
    let dir = tempfile::tempdir().unwrap();
    let args = ["compile", &kernel_file("dialect.cu"), "--target", "gfx90a,gfx1100"];
    let (Some(mut compile), Some(llvm)) = (simt(dir.path(), &args), Tool::Llvm.find()) else {
        return;
    };
    run(&mut compile, LIMIT).success();

    for (card, wave, version) in [("gfx90a", 64, 4), ("gfx1100", 32, 5)] {
        let file = dir.path().join(format!("dialect.{card}.hsaco"));
        let llvm = |program: &str, flag| {
            run(Command::new(llvm.join("bin").join(program)).arg(flag).arg(&file), LIMIT)
                .success()
                .stdout
        };
        assert!(llvm("llvm-readelf", "--notes").contains(&format!(".wavefront_size: {wave}")));
        assert_eq!(fs::read(&file).unwrap()[8] + 2, version);
        let listing = llvm("llvm-objdump", "-d");
        for (kernel, instructions) in [
            ("shared_memory", "s_barrier ds_"),
            ("barriers", "s_barrier"),
            ("fences", "inv global_atomic_cmpswap"),
            ("warps", "ds_bpermute_b32 v_cmp_"),
            ("atomics", "global_atomic_add global_atomic_swap global_atomic_cmpswap"),
        ] {
            let code = body(&listing, &format!("<{kernel}>:"), "\n\n");
            for instruction in instructions.split(' ') {
                assert!(code.contains(instruction), "{kernel} has no {instruction} on {card}");
            }
        }
    }
}

#[test]
fn both_versions_of_nvrtc_compile_the_dialect() {
    for (tool, library, targets) in [
        (Tool::Cuda12, "libnvrtc.so.12", "compute_75,sm_61"),
        (Tool::Cuda13, "libnvrtc.so.13", "compute_75,sm_120"),
    ] {
        let dir = tempfile::tempdir().unwrap();
        for name in [
            "dialect.cu",
            "halves.cu",
            "bare.cu",
            "conformance.cu",
            "warps.cu",
            "cuda.cu",
            "hip.cu",
            "library.cu",
        ] {
            let args = ["compile", &kernel_file(name), "--target", targets];
            let (Some(mut compile), Some(tool)) = (simt(dir.path(), &args), tool.find()) else {
                return;
            };
            let finished =
                run(compile.env("SIMT_NVRTC_LIBRARY", tool.join("lib").join(library)), LIMIT)
                    .success();
            assert!(
                !finished.stderr.contains("simt"),
                "the dialect's own headers give warnings: {finished}"
            );
        }
        for (file, kernel, instructions) in [
            ("dialect", "shared_memory", "bar.sync st.shared"),
            ("dialect", "barriers", "bar.red.popc bar.warp.sync membar.cta"),
            (
                "dialect",
                "warps",
                "shfl.sync.idx shfl.sync.up shfl.sync.down shfl.sync.bfly vote.sync.ballot",
            ),
            ("dialect", "atomics", "atom.global.add.f64 atom.global.cas atom.global.exch"),
            ("halves", "half_functions", "add.f16x2 fma.rn.f16x2 atom.add.noftz.f16"),
        ] {
            let ptx =
                fs::read_to_string(dir.path().join(format!("{file}.compute_75.ptx"))).unwrap();
            let code = body(&ptx, &format!(".entry {kernel}("), ".entry");
            assert!(
                instructions.split(' ').all(|instruction| code.contains(instruction)),
                "{code}"
            );
        }
    }
}

#[test]
fn tensor_core_calls_reach_their_vendor() {
    let text = r#"
        #include <cuda_fp16.h>
        #if SIMT_CUDA
        #include <cooperative_groups.h>
        #include <mma.h>
        using namespace nvcuda::wmma;
        extern "C" __global__ void product(const half* in, float* out) {
            fragment<matrix_a, 16, 16, 16, half, row_major> a;
            fragment<matrix_b, 16, 16, 16, half, col_major> b;
            fragment<accumulator, 16, 16, 16, float> c;
            load_matrix_sync(a, in, 16), load_matrix_sync(b, in, 16), fill_fragment(c, 0.0f);
            mma_sync(c, a, b, c);
            store_matrix_sync(out, c, 16, mem_row_major);
        }
        #else
        typedef float four __attribute__((ext_vector_type(4)));
        extern "C" __global__ void product(const half* in, four* out) {
            *out = __builtin_amdgcn_mfma_f32_4x4x1f32(in[0], in[1], *out, 0, 0, 0);
        }
        #endif
    "#;
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("k.cu"), text).unwrap();
    let args = ["compile", "k.cu", "--target", "compute_80,gfx90a"];
    let tools = (simt(dir.path(), &args), Tool::Cuda13.find(), Tool::Llvm.find());
    let (Some(mut compile), Some(cuda), Some(llvm)) = tools else { return };
    run(compile.env("SIMT_NVRTC_LIBRARY", cuda.join("lib/libnvrtc.so.13")), LIMIT).success();
    assert!(
        fs::read_to_string(dir.path().join("k.compute_80.ptx")).unwrap().contains("wmma.mma.sync")
    );
    let mut objdump = Command::new(llvm.join("bin/llvm-objdump"));
    assert!(
        run(objdump.arg("-d").arg(dir.path().join("k.gfx90a.hsaco")), LIMIT)
            .stdout
            .contains("v_mfma_f32")
    );
}

#[test]
fn what_a_stand_in_lacks_comes_from_the_toolkit() {
    let dir = tempfile::tempdir().unwrap();
    let text = "#include <cuda_fp8.h>\n__global__ void k(__nv_fp8_e8m0* scale, float* x) { *x = float(*scale); }";
    fs::write(dir.path().join("k.cu"), text).unwrap();
    if let Some(mut compile) = simt(dir.path(), &["compile", "k.cu", "--target", "compute_80"]) {
        run(&mut compile, LIMIT).success();
    }
}

#[test]
fn has_include_sees_the_toolkits_headers() {
    let dir = tempfile::tempdir().unwrap();
    let text =
        "#if !__has_include(<driver_types.h>)\n#error unseen\n#endif\n__global__ void k() {}";
    fs::write(dir.path().join("k.cu"), text).unwrap();
    if let Some(mut compile) = simt(dir.path(), &["compile", "k.cu", "--target", "compute_80"]) {
        run(&mut compile, LIMIT).success();
    }
}

#[test]
fn matrix_fragments_use_matrix_instructions_where_a_card_has_them() {
    let dir = tempfile::tempdir().unwrap();
    let text = r#"
        #include <mma.h>
        using namespace nvcuda::wmma;
        extern "C" __global__ void product(const half* in, float* out) {
            fragment<matrix_a, 16, 16, 16, half, row_major> a;
            fragment<matrix_b, 16, 16, 16, half, col_major> b;
            fragment<accumulator, 16, 16, 16, float> c;
            load_matrix_sync(a, in, 16), load_matrix_sync(b, in, 16), fill_fragment(c, 0.0f);
            mma_sync(c, a, b, c);
            store_matrix_sync(out, c, 16, mem_row_major);
        }
    "#;
    fs::write(dir.path().join("k.cu"), text).unwrap();
    let args = ["compile", "k.cu", "--target", "compute_75,gfx90a,gfx942,gfx1100,gfx1201"];
    let (Some(mut compile), Some(llvm)) = (simt(dir.path(), &args), Tool::Llvm.find()) else {
        return;
    };
    run(&mut compile, LIMIT).success();
    let ptx = fs::read_to_string(dir.path().join("k.compute_75.ptx")).unwrap();
    assert!(ptx.contains("wmma.mma.sync"));
    for (card, instruction) in
        [("gfx90a", "v_mfma"), ("gfx942", "v_mfma"), ("gfx1100", "v_wmma"), ("gfx1201", "v_wmma")]
    {
        let mut objdump = Command::new(llvm.join("bin/llvm-objdump"));
        objdump.arg("-d").arg(dir.path().join(format!("k.{card}.hsaco")));
        assert!(run(&mut objdump, LIMIT).success().stdout.contains(instruction), "{card}");
    }
}

#[test]
fn the_libraries_compile_for_nvidia_without_its_headers() {
    let dir = tempfile::tempdir().unwrap();
    for file in ["groups.cu", "cub.cu", "wmma.cu"] {
        // A second try with the toolkit's headers would hide a fault in simt's.
        let text = format!(
            "#include {:?}\n#ifndef SIMT_LANES_H\n#error these are the toolkit's headers\n#endif",
            kernel_file(file)
        );
        fs::write(dir.path().join("k.cu"), text).unwrap();
        let args = ["compile", "k.cu", "--target", "compute_80"];
        let Some(mut compile) = simt(dir.path(), &args) else { return };
        run(&mut compile, LIMIT).success();
    }
}

#[test]
fn the_toolkits_headers_take_nothing_from_the_dialect() {
    let dir = tempfile::tempdir().unwrap();
    let text = format!("#include <cuda/atomic>\n#include {:?}", kernel_file("cuda.cu"));
    fs::write(dir.path().join("k.cu"), text).unwrap();
    if let Some(mut compile) = simt(dir.path(), &["compile", "k.cu", "--target", "compute_80"]) {
        run(&mut compile, LIMIT).success();
    }
}
