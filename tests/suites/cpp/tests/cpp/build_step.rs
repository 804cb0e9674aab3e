//! `simt-build`, with this program standing in for the build script of a package in a new folder.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use simt_build::CppKernels;
use simt_test_support::{Finished, run, this_test, workspace_root};
use tempfile::TempDir;

use crate::support::{LIMIT, with_compilers};

const SOURCE: &str = "#include <real.h>\nextern \"C\" __global__ void scale(real factor, real* data) { *data *= factor; }\n";

struct Package(TempDir);

impl Package {
    /// In the child that [`Package::command`] starts, this runs the build script instead.
    fn new(script: fn(CppKernels) -> CppKernels) -> Option<Self> {
        if env::var_os("IS_BUILD_SCRIPT").is_some() {
            let mut kernels =
                script(CppKernels::new("kernels/k.cu").include_dir("first").include_dir("second"));
            if let Ok(targets) = env::var("TARGETS") {
                kernels = kernels.targets(targets.split_whitespace());
            }
            kernels.build();
            return None;
        }
        let package = Self(tempfile::tempdir().unwrap());
        package.write("kernels/k.cu", SOURCE);
        package.write("second/real.h", "typedef float real;");
        ["first", "out"].iter().for_each(|dir| fs::create_dir(package.path(dir)).unwrap());
        with_compilers(this_test(), package.0.path()).map(|_| package)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn command(&self) -> Command {
        let mut command = with_compilers(this_test(), self.0.path()).unwrap();
        let triple = format!("{}-unknown-linux-gnu", env::consts::ARCH);
        command.envs([
            ("IS_BUILD_SCRIPT", "1"),
            ("NUM_JOBS", "2"),
            ("HOST", &triple),
            ("TARGET", &triple),
        ]);
        command.env("OUT_DIR", self.path("out")).env("CARGO_MANIFEST_DIR", self.0.path());
        command.env_remove("SIMT_REBUILD_KERNELS").env_remove("DOCS_RS");
        command
    }

    fn build(&self, variables: &[(&str, &str)]) -> Finished {
        run(self.command().envs(variables.iter().copied()), LIMIT)
    }

    #[track_caller]
    fn assert_fails(&self, variables: &[(&str, &str)], cause: &str) {
        let finished = self.build(variables);
        assert!(finished.status.code() == Some(1) && finished.stderr.contains(cause), "{finished}");
        assert!(!finished.stderr.contains("panicked"), "{finished}");
    }
}

const NO_GPU_COMPILERS: [(&str, &str); 2] =
    [("SIMT_NVRTC_LIBRARY", "absent"), ("SIMT_HIPRTC_LIBRARY", "absent")];
const NO_COMPILERS: [(&str, &str); 3] =
    [NO_GPU_COMPILERS[0], NO_GPU_COMPILERS[1], ("CXX", "/absent")];
const REBUILD: [(&str, &str); 1] = [("SIMT_REBUILD_KERNELS", "1")];

fn watched(finished: &Finished) -> Vec<&str> {
    finished
        .stdout
        .lines()
        .filter_map(|line| line.strip_prefix("cargo::rerun-if-changed="))
        .collect()
}

#[test]
fn handles_follow_the_source_and_cargo_watches_what_could_change_it() {
    let Some(package) = Package::new(|kernels| kernels.targets(["compute_75"])) else { return };
    let built = package.build(&[]).success();
    assert!(package.read("out/k.rs").contains("ScaleKernel = ::simt::Kernel<(f32, *mut f32,)>"));
    let first = package.path("first").canonicalize().unwrap();
    assert_eq!(watched(&built), ["kernels/k.cu", "second/real.h", first.to_str().unwrap()]);
    assert!(package.read("out/k.compute_75.ptx").contains("\n.version 7.0\n"));

    let written = || package.path("out/k.rs").metadata().unwrap().modified().unwrap();
    let before = written();
    package.build(&[]).success();
    assert_eq!(written(), before);

    package.write("first/real.h", "typedef double real;");
    package.build(&[]).success();
    assert!(package.read("out/k.rs").contains("ScaleKernel = ::simt::Kernel<(f64, *mut f64,)>"));
}

#[test]
fn every_compiler_gives_the_same_rust_types() {
    let script = |kernels: CppKernels| {
        kernels.instantiate("fill<__half, 4>").rust_type("Pair<int>", "crate::Pair")
    };
    let Some(package) = Package::new(script) else { return };
    package.write(
        "kernels/k.cu",
        r#"#include <cuda_bf16.h>
        struct Opaque; struct Body { double mass; int id; }; enum class Mode : uint16_t {};
        template <class T> struct Pair { T a, b; };
        extern "C" __global__ void numbers(char, uint8_t, short, unsigned, int64_t, size_t, bool, Mode, dim3) {}
        extern "C" __global__ void pointers(const void*, const int* const*, bool*, Opaque*, const float (*)[4], volatile int* __restrict__) {}
        extern "C" __global__ void vectors(float4, const int3*, __half2, nv_bfloat16*, longlong2*) {}
        namespace ns { __global__ void structs(Body, const Body*, Pair<int>*) {} }
        template <class T, int N> __global__ void fill(T*, T) {}
        __global__ void move() {}"#,
    );
    for target in ["compute_75", "gfx90a", "cpu"] {
        package.build(&[("TARGETS", target)]).success();
        let code = package.read("out/k.rs").replace("::simt::", "");
        for expected in [
            "NumbersKernel = Kernel<(i8, u8, i16, u32, i64, u64, bool, u16, Dim3,)>",
            "PointersKernel = Kernel<(*const u8, *const *const i32, *mut u8, *mut u8, *const u8, *mut i32,)>",
            "VectorsKernel = Kernel<(F32x4, *const [i32; 3], F16x2, *mut bf16, *mut [i64; 2],)>",
            "NsStructsKernel = Kernel<(Body, *const Body, *mut crate::Pair,)>",
            "FillHalf4Kernel = Kernel<(*mut f16, f16,)>",
            "MoveKernel = Kernel<()>",
            "pub fn move_(",
            "size_of::<Body>() == 16",
            "align_of::<Body>() == 8",
            "size_of::<crate::Pair>() == 8",
        ] {
            assert!(code.contains(expected), "for {target} there is no {expected} in\n{code}");
        }
    }
}

#[test]
fn committed_images_keep_the_width_of_their_warps() {
    let script = |kernels: CppKernels| {
        let kernels = kernels.native_warps(env::var_os("IS_NATIVE").is_some());
        kernels.targets(["gfx90a"]).committed("images").without_handles()
    };
    let Some(package) = Package::new(script) else { return };
    let width = |image: PathBuf| {
        simt::inspect(&fs::read(image).unwrap()).unwrap()[0].kernels[0].warp_size.unwrap()
    };
    package.build(&REBUILD).success();
    assert_eq!(width(package.path("images/k.gfx90a.hsaco")), 32);
    package.assert_fails(&[("IS_NATIVE", "1")], "are stale");
    package.build(&[REBUILD[0], ("IS_NATIVE", "1")]).success();
    assert_eq!(width(package.path("images/k.gfx90a.hsaco")), 64);

    let released = workspace_root().join("tests/stored/format-1/cpp/kernels/images");
    let files = ["scale.gfx942.hsaco", "scale.gfx1100.hsaco", "scale.compute_75.ptx"];
    assert_eq!(files.map(|file| width(released.join(file))), [64, 32, 32]);
}

#[test]
fn committed_images_need_no_compiler_until_they_are_stale() {
    let script = |kernels: CppKernels| {
        kernels.targets(["sm_90", "gfx1030"]).committed("images").host_kernels("crate::HOST")
    };
    let Some(package) = Package::new(script) else { return };
    package.assert_fails(&[], "are missing; build once with SIMT_REBUILD_KERNELS=1");
    package.assert_fails(&[("SIMT_REBUILD_KERNELS", "yes")], "set it to 1, check or 0");
    package.assert_fails(&[REBUILD[0], NO_COMPILERS[1]], "for gfx1030");
    package.build(&REBUILD).success();
    let generated = package.read("out/k.rs");
    package.build(&[("SIMT_REBUILD_KERNELS", "check"), ("SIMT_CACHE_MAX_MIB", "0")]).success();

    // As git checks the files out on Windows.
    let manifest = package.read("images/k.manifest");
    package.write("images/k.manifest", &manifest.replace('\n', "\r\n"));
    package.write("kernels/k.cu", &SOURCE.replace('\n', "\r\n"));
    fs::remove_file(package.path("out/k.rs")).unwrap();
    assert!(watched(&package.build(&NO_COMPILERS).success()).contains(&"images/k.sm_90.cubin"));
    assert_eq!(package.read("out/k.rs"), generated);

    package.assert_fails(
        &[("TARGETS", "sm_90 sm_80")],
        "they are for sm_90, gfx1030, not sm_90, sm_80",
    );
    for (file, text, cause) in [
        ("second/real.h", "typedef double real;", "are stale"),
        ("images/k.sm_90.cubin", "", "k.sm_90.cubin has changed"),
        ("images/k.manifest", &manifest.replace("float", "int"), "k.manifest has changed"),
        ("images/k.manifest", &manifest.replace("images\t1", "images\t2"), "another version"),
    ] {
        let original = fs::read(package.path(file)).unwrap();
        package.write(file, text);
        package.assert_fails(&[], cause);
        fs::write(package.path(file), original).unwrap();
    }

    // As `cargo vendor` leaves a package.
    package.write(".cargo-checksum.json", "");
    package.assert_fails(&[REBUILD[0], ("TARGETS", "sm_80")], "name a copy under `[patch]`");
    fs::remove_file(package.path(".cargo-checksum.json")).unwrap();

    let nvrtc_13 =
        simt_test_support::Tool::Cuda13.find().map(|tool| tool.join("lib/libnvrtc.so.13"));
    if let Some(other) = nvrtc_13 {
        let variables =
            [("SIMT_REBUILD_KERNELS", "check"), ("SIMT_NVRTC_LIBRARY", other.to_str().unwrap())];
        package.assert_fails(&variables, "differ from this machine's for sm_90");
    }
    package.build(&[REBUILD[0], ("TARGETS", "sm_90")]).success();
    assert!(!package.path("images/k.gfx1030.hsaco").exists());
}

#[test]
fn committed_images_follow_headers_that_only_the_compiler_is_told_of() {
    let script = |kernels: CppKernels| {
        let kernels = kernels.targets(["compute_75"]).committed("images").without_handles();
        kernels.define("KIND", "f32").option("-include").option("forced.h")
    };
    let Some(package) = Package::new(script) else { return };
    let source = r#"#define QUOTE(x) #x
        #define NAME(x) QUOTE(x.h)
        #if __CUDA_ARCH__ == 750
        #define TUNING <tuning.h>
        #else
        #define TUNING "absent.h"
        #endif
        #include NAME(KIND)
        #include TUNING
        #include "in_root.h"
        extern "C" __global__ void k(int* out) { *out = FORCED + NAMED + NESTED + TUNED + IN_ROOT; }"#;
    package.write("kernels/k.cu", source);
    let headers = [
        ("forced.h", "#define FORCED 1"),
        ("kernels/f32.h", "#define NAMED 1\n#include \"nested.h\""),
        ("kernels/nested.h", "#define NESTED 1"),
        ("second/tuning.h", "#define TUNED 1"),
        ("in_root.h", "#define IN_ROOT 1"),
    ];
    headers.iter().for_each(|(file, text)| package.write(file, text));
    package.build(&REBUILD).success();
    for (file, text) in headers {
        package.write(file, &text.replace('1', "2"));
        package.assert_fails(&NO_COMPILERS, "are stale");
        package.write(file, &format!("{text}\r\n"));
        let built = package.build(&NO_COMPILERS).success();
        assert!(watched(&built).iter().any(|path| path.ends_with(file)), "{file}: {built}");
        assert!(!built.stdout.contains("cargo::warning"), "{built}");
    }
    package.write("first/tuning.h", "#define TUNED 2");
    package.assert_fails(&NO_COMPILERS, "are stale");

    package.write("kernels/k.cu", &source.replace("NAME(KIND)", "NAME(__CUDA_ARCH__)"));
    package.assert_fails(&REBUILD, "k.cu:8: only the compiler can tell which header");
}

#[test]
fn a_manifest_with_no_record_of_such_headers_opens_with_a_warning() {
    let script = |kernels: CppKernels| kernels.targets(["compute_75"]).committed("images");
    let Some(package) = Package::new(script) else { return };
    let unused = "#define EXTRA \"extra.h\"\n#if 0\n#include EXTRA\n#endif\n";
    package.write("kernels/k.cu", &format!("{unused}{SOURCE}"));
    // While there is no such header, the manifest is as it would be if none were recorded.
    package.build(&REBUILD).success();
    package.write("kernels/extra.h", "");
    let built = package.build(&NO_COMPILERS).success();
    assert!(built.stdout.contains("have no record of the headers that a macro"), "{built}");
}

#[test]
fn no_target_is_dropped_silently() {
    let Some(package) = Package::new(|kernels| kernels) else { return };
    let warnings = package.build(&NO_GPU_COMPILERS).success().stdout;
    for target in [simt_build::NVIDIA_TARGETS, simt_build::AMD_TARGETS].concat() {
        assert!(
            warnings.lines().any(|line| line.starts_with("cargo::warning=`k` is not built for")
                && line.contains(target))
        );
    }
    package.assert_fails(&NO_COMPILERS, "this machine has no kernel compiler");
    for (targets, cause) in [
        ("sm_90", "SIMT_NVRTC_LIBRARY"),
        ("cpu", "/absent"),
        ("sm90", "is not a target"),
        ("", "is empty"),
    ] {
        package.assert_fails(&[&NO_COMPILERS[..], &[("TARGETS", targets)]].concat(), cause);
    }
    package.assert_fails(
        &[("TARGETS", "cpu"), ("TARGET", "x86_64-pc-windows-msvc")],
        "only on systems that use ELF",
    );
}

#[test]
fn the_defaults_cover_todays_amd_cards_in_few_more_bytes() {
    let Some(package) = Package::new(|kernels| kernels.committed("images")) else { return };
    let built = package.build(&REBUILD).success();
    let warnings = Vec::from_iter(built.stdout.lines().filter(|line| line.contains("::warning=")));
    assert!(matches!(warnings[..], [only] if only.contains("not built for gfx950")), "{built}");
    let read = package.build(&NO_GPU_COMPILERS).success();
    assert!(read.stdout.contains("have nothing for gfx950; build once with"), "{read}");

    let embedded = |target: &&str| fs::read(package.path(&format!("out/k.{target}.hsaco"))).ok();
    let images = Vec::from_iter(simt_build::AMD_TARGETS.iter().filter_map(embedded));
    let infos = images.iter().flat_map(|image| simt::inspect(image).unwrap());
    let targets = Vec::from_iter(infos.map(|info| info.target.parse::<simt::Target>().unwrap()));
    for card in [1030..=1036, 1100..=1103, 1150..=1153, 1200..=1201].into_iter().flatten() {
        let card = format!("gfx{card}").parse().unwrap();
        assert!(targets.iter().any(|target| target.runs_on(&card)), "nothing runs on {card}");
    }
    let (exact, generic) = images.split_at(10);
    assert!(generic.concat().len() < exact.concat().len() / 10);
}

#[test]
fn a_source_that_suits_no_generic_target_builds_unless_one_is_named() {
    let Some(package) = Package::new(|kernels| kernels) else { return };
    let header = "typedef float real;\n#ifdef __gfx11_generic__\n#error unknown chip\n#endif";
    package.write("second/real.h", header);
    let built = package.build(&[("TARGETS", &simt_build::AMD_TARGETS.join(" "))]).success();
    assert!(built.stdout.contains("`k` is not built for gfx11-generic"), "{built}");
    package.assert_fails(&[("TARGETS", "gfx1100 gfx11-generic")], "unknown chip");
}

#[test]
fn errors_and_warnings_are_readable() {
    let script =
        |kernels: CppKernels| kernels.option_for("hip", "-DWIDE").option_for("sm_80", "-DWIDE");
    let Some(package) = Package::new(script) else { return };
    package.write(
        "second/real.h",
        "#warning look out\n#ifdef WIDE\n#define real double\n#else\n#define real float\n#endif",
    );
    let built = package.build(&[("TARGETS", "sm_90")]).success();
    assert!(built.stdout.contains("cargo::warning=second/real.h(1): warning"), "{built}");
    package.assert_fails(
        &[("TARGETS", "sm_90 sm_80")],
        "`scale` have [4, 8] bytes for sm_90 and [8, 8] for sm_80",
    );
    package.write("second/real.h", "\ntypedef flaot real;");
    for targets in ["sm_90", "cpu"] {
        package.assert_fails(
            &[("TARGETS", targets)],
            "  --> second/real.h:2\n     1 | \n>    2 | typedef flaot real;",
        );
    }
}

#[test]
fn a_docs_host_needs_no_gpu_compiler() {
    let Some(package) = Package::new(|kernels| kernels.targets(["sm_90", "gfx90a", "cpu"])) else {
        return;
    };
    package.build(&[&NO_GPU_COMPILERS[..], &[("DOCS_RS", "1")]].concat()).success();
    assert!(package.read("out/k.rs").contains("pub fn scale("));
    let bare = package.build(&[&NO_COMPILERS[..], &[("DOCS_RS", "1")]].concat()).success();
    assert!(
        bare.stdout.contains("gets no typed handles")
            && package.read("out/k.rs").contains("static BUNDLE")
    );
}

#[test]
fn handles_and_host_code_can_be_left_out() {
    let script = |kernels: CppKernels| kernels.without_handles().without_host_code();
    let Some(package) = Package::new(script) else { return };
    package.build(&[("TARGETS", "compute_75 cpu"), NO_COMPILERS[2]]).success();
    let code = package.read("out/k.rs");
    assert!(code.contains("k.compute_75.ptx") && !code.contains("fn scale"), "{code}");
}

#[test]
fn images_are_stale_once_an_option_is_for_another_target() {
    let script = |kernels: CppKernels| {
        let kernels = kernels.option_for(env::var("SCOPE").unwrap(), "-DFAST");
        kernels.targets(["sm_80", "sm_90"]).committed("images")
    };
    let Some(package) = Package::new(script) else { return };
    package.build(&[REBUILD[0], ("SCOPE", "sm_80")]).success();
    package.build(&[("SCOPE", "sm_80"), ("TARGETS", "sm_90 sm_80")]).success();
    for scope in ["sm_90", "cuda", "hip"] {
        package.assert_fails(&[("SCOPE", scope)], "are stale");
    }
}

#[test]
fn cargo_watches_a_header_that_one_target_alone_includes() {
    let script = |kernels: CppKernels| {
        kernels.targets(["compute_75", "cpu"]).option_for("cpu", "-Ihost").without_handles()
    };
    let Some(package) = Package::new(script) else { return };
    package.write("host/extra.h", "");
    package.write("second/cuda_fp16.h", "");
    package.write(
        "kernels/k.cu",
        "#include <cuda_fp16.h>\n#if !SIMT_CUDA\n#include <extra.h>\n#endif\n__global__ void k() {}",
    );
    let built = package.build(&[]).success();
    for header in ["host/extra.h", "second/cuda_fp16.h"] {
        assert!(watched(&built).contains(&header), "no {header} in {built}");
    }
}

#[test]
fn a_kernel_that_one_target_alone_has_gets_a_handle() {
    let script = |kernels: CppKernels| kernels.targets(["compute_75", "gfx90a", "cpu"]);
    let Some(package) = Package::new(script) else { return };
    package.write(
        "kernels/k.cu",
        r#"__global__ void common() {}
        namespace hidden { extern "C" __global__ void unreachable_name() {} }
        #if SIMT_CUDA
        __global__ void nvidia(int) {}
        #elif SIMT_HIP
        __global__ void amd(float) {}
        #else
        __global__ void host(double) {}
        #endif"#,
    );
    let built = package.build(&[]).success();
    assert_eq!(built.stdout.matches("gets no typed handle").count(), 1, "{built}");
    let code = package.read("out/k.rs");
    for function in ["fn common(", "fn nvidia(", "fn amd(", "fn host("] {
        assert_eq!(code.matches(function).count(), 1, "{function} in\n{code}");
    }
}

#[test]
fn a_handle_is_named_after_its_own_kernel_or_the_clash_is_an_error() {
    let script = |kernels: CppKernels| {
        let instances = ["sh<1>", "sh<-1>", "sh<1, 16>", "sh<11, 6>", "of<int>", "of<int*>"];
        instances.into_iter().fold(kernels.targets(["compute_75"]), CppKernels::instantiate)
    };
    let Some(package) = Package::new(script) else { return };
    let source = "template <int...> __global__ void sh() {}\n\
                  template <class> __global__ void of() {}\n";
    package.write("kernels/k.cu", source);
    package.build(&[]).success();
    let code = package.read("out/k.rs");
    for (function, alias, kernel) in [
        ("sh_1", "Sh1Kernel", "sh<1>"),
        ("sh_neg_1", "ShNeg1Kernel", "sh<-1>"),
        ("sh_1_16", "Sh1_16Kernel", "sh<1, 16>"),
        ("of_int_ptr", "OfIntPtrKernel", "of<int*>"),
    ] {
        let (_, body) = code.split_once(&format!("pub fn {function}(")).expect(function);
        let call = body.lines().nth(1).unwrap().trim();
        assert_eq!(call, format!("<{alias}>::new(module, {kernel:?})"));
    }

    package.write("kernels/k.cu", &format!("{source}__global__ void ofInt() {{}}"));
    package.assert_fails(&[], "`of<int>` and `ofInt` would both have the handle `OfIntKernel`");
}

#[test]
fn calls_that_contradict_each_other_are_errors() {
    let script = |kernels: CppKernels| match &*env::var("CALLS").unwrap() {
        "globals" => kernels.host_globals("crate::GLOBALS"),
        _ => kernels.host_kernels("crate::HOST").without_host_code(),
    };
    let Some(package) = Package::new(script) else { return };
    let fails =
        |calls, cause| package.assert_fails(&[("CALLS", calls), ("TARGETS", "sm_90")], cause);
    fails("globals", "`k` has `host_globals` but no `host_kernels`");
    fails("both", "`k` has both `host_kernels` and `without_host_code`");
}

#[test]
fn a_name_is_taken_by_the_first_build_that_succeeds() {
    let script = |kernels: CppKernels| {
        _ = kernels.clone().targets([env::var("FIRST").unwrap()]).try_build();
        kernels.targets(["sm_90"])
    };
    let Some(package) = Package::new(script) else { return };
    package.build(&[("FIRST", "sm_999")]).success();
    package.assert_fails(&[("FIRST", "sm_80")], "two sets of kernels are called `k`");
}
