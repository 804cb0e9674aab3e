//! What sources that were written for nvcc and hipcc take for granted, and what no dialect can give.

use simt::{CompileError, ComputeApi, Error, Kernel, Result, Source};

use super::{GPU, self_check};

macro_rules! embedded {
    ($name:literal) => {
        Source::new($name, include_str!(concat!("../../../kernels/", $name)))
            .header("check.h", include_str!("../../../kernels/check.h"))
    };
}

/// Runs each kernel of `source`, which must make that many checks.
fn run(source: Source, kernels: &[(&str, i32)]) -> Result<()> {
    let module = GPU.compile(&source).unwrap_or_else(|error| panic!("{error}"));
    assert!(!module.log().contains("simt_"), "the dialect's headers warn: {}", module.log());
    kernels
        .iter()
        .try_for_each(|&(name, checks)| self_check(Kernel::new(&module, name)?, 64, 1, checks))
}

#[test]
fn a_source_for_nvcc() -> Result<()> {
    run(
        embedded!("cuda.cu"),
        &[
            ("vectors", 6),
            ("raw_halves", 5),
            ("memory", 4),
            ("time_passes", 1),
            ("random_numbers", 4),
        ],
    )
}

#[test]
fn a_source_for_hipcc() -> Result<()> {
    run(embedded!("hip.cu"), &[("spellings", 7)])
}

#[test]
fn the_standard_library() -> Result<()> {
    run(embedded!("library.cu"), &[("library", 13)])
}

#[test]
fn a_source_for_bare_nvrtc_keeps_its_own_library() -> Result<()> {
    let text = r#"
        #define CUDA_VERSION 1
        namespace std { template <class T> struct numeric_limits { enum { digits = CUDA_VERSION }; }; }
        __device__ int answer = std::numeric_limits<int>::digits;
        __global__ void keep() { answer++; }"#;
    let module = GPU.compile(&Source::new("own.cu", text))?;
    assert_eq!((module.global::<i32>("answer")?.to_vec()?, module.log()), (vec![1], ""));
    Ok(())
}

fn refusal(text: &str) -> CompileError {
    match GPU.compile(&Source::new("k.cu", text)) {
        Err(Error::Compile(error)) => *error,
        other => panic!("{text} gave {other:?}"),
    }
}

#[test]
fn what_cannot_be_portable_is_one_error_at_its_line() {
    use ComputeApi::{Cuda, Hip};
    let kernel = |code| format!("__global__ void k(float* out) {{\n{code}\n}}");
    let ptx = r#"asm volatile("ex2.approx.f32 %0, %1;" : "=f"(out[0]) : "f"(out[1]));"#;
    let in_macro =
        "#define WAIT asm volatile(\"bar.sync 0;\")\n__global__ void k() { WAIT; WAIT; }";
    let texture = "\n__global__ void k(float* out, cudaTextureObject_t t) {\n*out = tex2D<float>(t, 0, 0);\n}";
    let launch = "__global__ void k() {}\nvoid f() { k<<<1, 1>>>(); cudaDeviceSynchronize();\ncudaFree(0); }";
    let host = "#include <vector>\nvoid f() { std::vector<int> a(3);\na.push_back(1); }";
    for (vendor, text, cause) in [
        (Some(Cuda), &*kernel(ptx), "inline assembly"),
        (Some(Cuda), in_macro, "inline assembly"),
        (Some(Cuda), texture, "textures"),
        (Some(Hip), &kernel(r#"asm volatile("s_nop 0");"#), "inline assembly"),
        (Some(Hip), &kernel("*out = __builtin_amdgcn_exp2f(*out);"), "built-in function"),
        (Some(Hip), &kernel("typedef float four __attribute__((ext_vector_type(4)));"), "built-in"),
        (None, launch, "host code"),
        (None, host, "host code"),
    ] {
        if vendor != Some(GPU.api()) {
            let error = refusal(text);
            let is_one_line =
                error.log().starts_with("k.cu:2: error: ") && !error.log().contains('\n');
            assert!(is_one_line && error.log().contains(cause), "{error}");
            assert_eq!(error.location(), Some(("k.cu", 2)));
        }
    }
}
