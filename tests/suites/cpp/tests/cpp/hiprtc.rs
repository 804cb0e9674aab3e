//! Where the dialect replaces what AMD's compiler has built in.

use std::fs;
use std::process::Command;

use simt_test_support::{Tool, run};

use crate::support::{LIMIT, kernel_file, simt};

/// The instructions that `text` becomes. `built_in` stands for more of hiprtc's own header.
fn listing(text: &str, card: &str, built_in: &str) -> Option<String> {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("k.cu"), text).unwrap();
    fs::write(dir.path().join("more.h"), built_in).unwrap();
    let include = format!("--option=-include{}", dir.path().join("more.h").display());
    let mut compile = simt(dir.path(), &["compile", "k.cu", "--target", card, &include])?;
    let finished = run(&mut compile, LIMIT).success();
    assert!(!finished.stderr.contains("warning"), "{finished}");
    let mut objdump = Command::new(Tool::Llvm.find()?.join("bin/llvm-objdump"));
    objdump.arg("-d").arg(format!("k.{card}.hsaco")).current_dir(dir.path());
    Some(run(&mut objdump, LIMIT).success().stdout)
}

/// From ROCm 7.13 on, hiprtc has a bfloat16 with these names and without `__float2bfloat16_rn`.
#[test]
fn a_built_in_bfloat16_changes_nothing() {
    let built_in = "
        #define _HIP_INCLUDE_HIP_AMD_DETAIL_HIP_BF16_H_
        struct __hip_bfloat16 {
            __device__ __hip_bfloat16(float);
            __device__ operator float() const;
        };
        struct __hip_bfloat162 { __hip_bfloat16 x, y; };
        __device__ __hip_bfloat16 __float2bfloat16(float);
        __device__ __hip_bfloat16 __double2bfloat16(const double);
        __device__ __hip_bfloat16 __int2bfloat16_rn(const int);
        __device__ __hip_bfloat16 __ushort_as_bfloat16(const unsigned short);
        __device__ __hip_bfloat162 __floats2bfloat162_rn(const float, const float);
        __device__ float __bfloat162float(__hip_bfloat16);
        __device__ __hip_bfloat16 __hadd(const __hip_bfloat16, const __hip_bfloat16);
        __device__ __hip_bfloat16 operator+(const __hip_bfloat16&, const __hip_bfloat16&);
    ";
    let text = format!(
        "#include \"{}\"
        __global__ void narrow(float x, __hip_bfloat16* out) {{ *out = __float2bfloat16_rn(x); }}",
        kernel_file("halves.cu")
    );
    let Some(code) = listing(&text, "gfx1100", built_in) else { return };
    assert!(code.contains("<bfloat_functions>") && code.contains("narrowfP13__nv_bfloat16"));
    assert!(Some(code) == listing(&text, "gfx1100", ""));
}

#[test]
fn halves_keep_amds_instructions_and_its_own_functions() {
    let text = "#include <hip/hip_fp16.h>
        __global__ void k(half* h, half2* pairs, _Float16* native, float* sum) {
            pairs += threadIdx.x, h += threadIdx.x;
            pairs[0] = __hfma2(pairs[1], pairs[2], pairs[3] + pairs[4]);
            h[0] = __hfma_sat(h[1], h[2], h[3]), h[4] = native[0], native[1] = h[5];
            h[6] = __half_raw(h[7]), *sum = amd_mixed_dot(pairs[5], pairs[6], 0, false);
            unsafeAtomicAdd(pairs + 7, pairs[8]);
        }";
    let Some(code) = listing(text, "gfx90a", "") else { return };
    assert!(code.contains("v_pk_fma_f16") && code.contains("v_pk_add_f16"), "{code}");
    // hiprtc's own type needs no header.
    let code = listing("__global__ void k(half* h) { h[0] += h[1]; }", "gfx90a", "").unwrap();
    assert!(code.contains("v_add_f16"), "{code}");
}

#[test]
fn global_atomics_are_only_those_that_pcie_carries() {
    let text = "
        template <class T> __device__ void all(T* p, T x) {
            atomicMin(p, x), atomicMax(p + 1, x), atomicAnd(p + 2, x), atomicOr(p + 3, x);
            atomicXor(p + 4, x), atomicMin_system(p + 5, x), atomicOr_block(p + 6, x);
        }
        __global__ void global(int* a, unsigned* b, unsigned long long* c) {
            all(a, 3), all(b, 3u), all(c, 3ull);
            atomicInc(b + 8, 9), atomicDec(b + 9, 9), atomicSub(b + threadIdx.x, threadIdx.x);
        }
        __global__ void shared(int* out) {
            __shared__ int cells[64];
            all(cells + threadIdx.x, *out), *out = cells[*out];
        }";
    for card in ["gfx90a", "gfx1201"] {
        let Some(code) = listing(text, card, "") else { return };
        let atomics =
            Vec::from_iter(code.split_whitespace().filter(|word| word.contains("_atomic_")));
        assert!(atomics.len() >= 24, "{code}");
        assert!(
            atomics.iter().all(|name| name.contains("cmpswap") || name.contains("add")),
            "{atomics:?}"
        );
        assert!(
            code.contains("ds_min") && code.contains("ds_xor") && !code.contains("ds_cmp"),
            "{code}"
        );
    }
}
