//! What `GpuModule::compile` takes, and what it says when a source will not do.

use std::fs;

use simt::{
    CompileError, CompileErrorKind, ComputeApi, Error, GpuModule, Kernel, KernelArgs, LaunchParams,
    Result, Source, Untyped,
};

use super::GPU;

fn failure(source: Source) -> CompileError {
    match GPU.compile(&source) {
        Err(Error::Compile(error)) => *error,
        other => panic!("it gave {other:?}"),
    }
}

#[test]
fn headers_folders_defines_and_options_reach_the_compiler() -> Result<()> {
    let dir = tempfile::Builder::new().prefix("mes en-têtes ").tempdir().unwrap();
    fs::create_dir(dir.path().join("sub")).unwrap();
    fs::write(
        dir.path().join("sub/disk.h"),
        b"\xEF\xBB\xBF#pragma once\r\n#include \"../top.h\"\r\nconst int disk = 20;",
    )
    .unwrap();
    fs::write(
        dir.path().join("top.h"),
        b"#pragma once\n#include <sub/disk.h>\nconst int top = 300; // caf\xE9",
    )
    .unwrap();
    let text = r#"
        #include "lib/memory.h"
        #include <top.h>
        #include "sub/disk.h"
        #if 0
        #include "absent.h"
        #endif
        __device__ T answer = memory + disk + top + TWICE(FROM_OPTION);
        __global__ void keep(T* out) { *out = answer; assert(undeclared); }
    "#;
    let source = Source::new("all.cu", text)
        .header("lib/memory.h", "#include \"beside.h\"")
        .header("lib/beside.h", "const int memory = 1;")
        .include_dir(dir.path())
        .define("T", "unsigned int")
        .define("TWICE(x)", "(2 * (x))")
        .option("-DFROM_OPTION=2000")
        .option("-DNDEBUG")
        .option("--use_fast_math")
        .option("-O3");
    let _scope = GPU.lock()?;
    let module = GpuModule::compile(&source)?;
    assert_eq!(module.global::<u32>("answer")?.to_vec()?, [4321]);
    assert_eq!((module.log(), module.lowered_name("keep")), ("", Some("_Z4keepPj")));
    Ok(())
}

#[test]
fn a_macro_may_name_a_header() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let text = "#include FIRST\n#include SECOND\n__device__ int answer = A + B;\n__global__ void keep() { answer++; }";
    let source = Source::new("macro.cu", text).define("FIRST", "<a.h>").define("SECOND", "\"b.h\"");
    let source = source.header("b.h", "#define B 40").include_dir(dir.path());
    for value in [1, 2] {
        fs::write(
            dir.path().join("a.h"),
            format!("#include <stdint.h>\n#define A (int8_t){value}\n"),
        )
        .unwrap();
        assert_eq!(GPU.compile(&source)?.global::<i32>("answer")?.to_vec()?, [40 + value]);
    }
    Ok(())
}

#[test]
fn the_log_is_there_on_success_and_from_the_cache() -> Result<()> {
    // No earlier run has this source, so the first round compiles it.
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos();
    let source = Source::new("warns.cu", "\n#warning mind the gap\n__global__ void k() {}");
    let source = source.define("NOW", now);
    for _ in 0..2 {
        let module = GPU.compile(&source)?;
        assert!(
            module.log().contains("mind the gap") && module.log().contains("warns.cu"),
            "{}",
            module.log()
        );
    }
    Ok(())
}

#[test]
fn an_error_shows_the_users_own_file_and_lines() {
    let header =
        "typedef long long int64_t;\n// two\n__device__ int f() { return missing; }\n// four\n";
    let source = Source::new(
        "my dir/é.cu",
        "#include <cuda_fp16.h>\n#include \"h.cuh\"\n\n\n\n\nint64_t = ;",
    );
    let error = failure(source.header("h.cuh", header).define("A", 1));
    assert_eq!((error.kind(), error.location()), (CompileErrorKind::Rejected, Some(("h.cuh", 3))));
    let message = error.to_string();
    let target = &GPU.properties().target;
    assert!(
        message.starts_with(&format!("cannot compile `my dir/é.cu` for {target}:\n")),
        "{message}"
    );
    let lines =
        "     2 | // two\n>    3 | __device__ int f() { return missing; }\n     4 | // four";
    assert!(message.contains(lines) && message.contains("--> my dir/é.cu:7\n"), "{message}");
    assert!(error.log().contains("missing") && !message.contains("simt_own"), "{message}");
}

#[test]
fn code_that_would_run_on_loading_is_refused() {
    // Without `volatile`, Clang works the result out as it compiles, and nothing is left to run.
    let initialiser = "__device__ int f(volatile int* p) { return *p; } __device__ int a; __device__ int b = f(&a);";
    let constructor = "__device__ int a; __attribute__((constructor)) __device__ void start() { *(volatile int*)&a = 1; }";
    for text in [initialiser, constructor] {
        match GPU.compile(&Source::new("k.cu", format!("{text}\n__global__ void k() {{ a++; }}"))) {
            // NVRTC ignores the attribute.
            Ok(module) if text == constructor && GPU.api() == ComputeApi::Cuda => {
                assert_eq!(module.global::<i32>("a").unwrap().to_vec().unwrap(), [0]);
            }
            other => assert!(matches!(other, Err(Error::Compile(_))), "{text} gave {other:?}"),
        }
    }
}

#[test]
fn bad_input_is_an_error_that_names_the_cause() {
    let source = || Source::new("k.cu", "template <class T> __global__ void k() {}");
    for (source, cause) in [
        (Source::new("k.cu", "int a;\0int b;"), "NUL"),
        (source().define("A", "\0"), "NUL"),
        (source().define("two words", 1), "two words"),
        (source().instantiate(" "), "is empty"),
        (source().instantiate("absent<int>"), "absent"),
        (source().option("--no-such-option"), "no-such-option"),
        (source().option("--offload-arch=gfx9999"), "names a target"),
        (Source::new("k.cu", "#include \"absent.h\""), "absent.h"),
    ] {
        let error = failure(source);
        assert!(error.to_string().contains(cause), "{error}");
    }
    let unread = Source::from_file("no/such/file.cu").unwrap_err().to_string();
    assert!(
        unread.starts_with("cannot compile `no/such/file.cu`: the file cannot be read"),
        "{unread}"
    );
}

#[test]
fn a_source_with_no_kernel_loads() -> Result<()> {
    assert!(GPU.compile(&Source::new("empty.cu", ""))?.kernels().is_empty());
    Ok(())
}

#[test]
fn pragma_once_obeys_the_conditions_around_it() -> Result<()> {
    let text = "__device__ int answer = 0\n#include \"a.h\"\n#include \"a.h\"\n;\n__global__ void keep() { answer++; }";
    for (condition, answer) in [("0", 2), ("1", 1), ("defined(NEVER)", 2)] {
        let header = format!("#if {condition}\n#pragma once\n#endif\n+ 1");
        let module = GPU.compile(&Source::new("once.cu", text).header("a.h", header))?;
        assert_eq!(module.global::<i32>("answer")?.to_vec()?, [answer], "{condition}");
    }
    Ok(())
}

fn is_checked() -> bool {
    let switch = std::env::var("SIMT_CHECK").unwrap_or_default().trim().to_lowercase();
    GPU.api() == simt::ComputeApi::Cpu && !["", "0", "off", "false"].contains(&switch.as_str())
}

#[test]
fn a_pointer_that_the_kernel_writes_is_ordered_as_a_write_whatever_the_handle_says() -> Result<()> {
    let text = r#"
        typedef int* Pointer;
        #define SLOW_WRITE { for (volatile int i = 0; i < 5000000; i = i + 1); *out = 7; }
        __global__ void mangled(int* out) SLOW_WRITE
        extern "C" __global__ void plain(int* out) SLOW_WRITE
        extern "C" __global__ void hidden(Pointer out) SLOW_WRITE
    "#;
    if is_checked() {
        // There such a write is a bug, which would fail every test that shares the device.
        let gpu = simt::Gpu::checked_cpu()?;
        let (module, out) = (gpu.compile(&Source::new("slow.cu", text))?, gpu.zeroed::<i32>(1)?);
        // SAFETY: the checker stops the kernel before the write.
        unsafe {
            Kernel::<(*const i32,)>::new(&module, "hidden")?
                .launch(LaunchParams::new(1, 1), (&out,))?
        };
        let Err(simt::Error::KernelBug(bug)) = gpu.sync() else { panic!("the write passed") };
        assert_eq!(bug.kind, simt::BugKind::WriteToConst);
        return Ok(());
    }
    let (module, stream) = (GPU.compile(&Source::new("slow.cu", text))?, GPU.stream()?);
    let params = LaunchParams::new(1, 1).on(&stream);
    for name in ["mangled", "plain", "hidden"] {
        let out = GPU.zeroed::<i32>(1)?;
        // SAFETY: the kernel writes one element, which simt is to work out for itself.
        unsafe { Kernel::<(*const i32,)>::new(&module, name)?.launch(params, (&out,))? };
        assert_eq!(out.to_vec()?, [7], "{name}");

        let out = GPU.zeroed::<i32>(1)?;
        // SAFETY: as above.
        unsafe {
            Kernel::<Untyped>::new(&module, name)?.launch(params, KernelArgs::new().read(&out))?
        };
        assert_eq!(out.to_vec()?, [7], "{name}");
    }
    Ok(())
}

#[test]
fn a_bundle_knows_which_pointers_its_kernels_write() {
    let written = simt::__abi::written_params(&simt_test_cpp::conformance::BUNDLE);
    assert!(written.contains(&("transpose", 0b1000)), "{written:?}");
    let by_hand = simt::host_kernel!("k", |_, _n: u32, _x: *const f32, _y: *mut f32| {});
    assert_eq!(simt::__abi::host::KernelDetails::of(&by_hand).written_params, 0b100);
}
