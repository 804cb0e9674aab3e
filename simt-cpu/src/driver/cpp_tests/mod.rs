//! C++ through the system's real compiler, run on the executor.
#![expect(clippy::undocumented_unsafe_blocks, reason = "each kernel gets what it expects")]

mod warps;

use std::mem::MaybeUninit;
use std::process::Command;
use std::sync::{Arc, LazyLock};

use simt_abi::Dim3;
use simt_compile::host::compile_object;
use simt_compile::{Compiler, Goal, Output, Source, Unit};
use simt_image::host::{Manifest, PREFIX, library_kernels};
use simt_types::{CompileError, ComputeApi};

use super::library::load;
use crate::driver::Module;
use crate::exec::{Call, Grid};

fn compiler() -> &'static dyn Compiler {
    simt_compile::compiler(ComputeApi::Cpu)
}

fn compile(source: &Source) -> Result<Output, CompileError> {
    let (unit, inputs) = Unit::new(source, compiler())?;
    let output = compiler().compile(&unit, Goal { target: "cpu", driver: None });
    output.map_err(|error| inputs.explain(error, ComputeApi::Cpu))
}

/// The kernels in `tests.cu` check themselves with `assert`.
static SAMPLE: LazyLock<Output> = LazyLock::new(|| {
    let source = Source::new("tests.cu", include_str!("tests.cu")).native_warps(true);
    let source = source.instantiate("fill<float, 64>").instantiate("&nested::depth");
    let source = source.option("--use_fast_math").option("--std=c++14").option("-Wall");
    compile(&source).unwrap_or_else(|error| panic!("{error}"))
});

fn cxx() -> Command {
    simt_compile::host::SystemCompiler::find().unwrap().command()
}

fn sample() -> Module {
    unsafe { load(&SAMPLE.code) }.unwrap()
}

fn grid(blocks: impl Into<Dim3>, threads: impl Into<Dim3>) -> Grid {
    Grid { blocks: blocks.into(), threads: threads.into(), shared_bytes: 1024, warp_size: 32 }
}

fn run(module: &Module, name: &str, grid: Grid, args: &[u8]) -> Result<(), String> {
    let function = Arc::clone(module.function(name).unwrap());
    assert_eq!(function.args_bytes(), args.len());
    let args = args.iter().copied().map(MaybeUninit::new).collect();
    unsafe { Arc::new(Call::new(function, grid, args)?).run() }
}

fn pointer<T>(to: &mut [T]) -> [u8; 8] {
    to.as_mut_ptr().expose_provenance().to_ne_bytes()
}

/// The line of `tests.cu` that ends with this comment.
fn line_of(comment: &str) -> usize {
    include_str!("tests.cu").lines().position(|line| line.ends_with(comment)).unwrap() + 1
}

#[test]
fn the_prelude_compiles_without_warnings() {
    assert_eq!(SAMPLE.log, "");
}

#[test]
fn kernels_have_the_symbols_that_a_gpu_compiler_gives() {
    let symbols = Vec::from_iter(library_kernels(&SAMPLE.code).into_iter().map(|k| k.name));
    for symbol in [
        "layout",
        "_ZN6nested10overloadedEi",
        "_ZN6nested10overloadedE6float2",
        "in_namespace",
        "_Z4fillIiLi32EEvPT_S0_",
        "_Z4fillIfLi64EEvPT_S0_",
        "_ZL8internalv",
        "from_macro",
    ] {
        assert!(symbols.iter().any(|other| other == symbol), "{symbol} is not in {symbols:?}");
    }
    let lowered: Vec<_> = SAMPLE.lowered_names.iter().map(|(_, symbol)| symbol).collect();
    assert_eq!(lowered, ["_Z4fillIfLi64EEvPT_S0_", "_ZN6nested5depthE"]);
}

#[test]
fn a_kernel_knows_its_layout_bounds_and_shared_memory() {
    let module = sample();
    let params = module.function("layout").unwrap().params.iter();
    let params: Vec<_> = params.map(|param| (param.offset, param.size)).collect();
    assert_eq!(params, [(0, 1), (8, 24), (32, 2), (48, 16), (64, 12), (80, 8)]);
    let numbers = |name| module.function(name).map(|f| (f.max_threads, f.shared_bytes)).unwrap();
    assert_eq!(numbers("_Z4fillIfLi64EEvPT_S0_"), (64, 0));
    assert_eq!(numbers("from_macro"), (96, 0));
    assert_eq!(numbers("shared_memory"), (1024, 256 * 4 + 8));
}

#[test]
fn every_thread_runs_once_with_its_own_indices_and_arguments() {
    let module = sample();
    for shape in [grid((3, 2, 2), (5, 3, 4)), grid(2, 1024)] {
        let count = |dim: Dim3| dim.x * dim.y * dim.z;
        let mut out = vec![0u32; (count(shape.blocks) * count(shape.threads)) as usize];
        run(&module, "indices", shape, &pointer(&mut out)).unwrap();
        assert!(out.iter().copied().eq(1..=out.len() as u32));
    }
}

#[test]
fn blocks_beyond_the_vectorised_range_keep_their_index() {
    let mut last = [0u32];
    run(&sample(), "last_block", grid((1 << 21) + 2, 1), &pointer(&mut last)).unwrap();
    assert_eq!(last, [(1 << 21) + 1]);
}

#[test]
fn the_built_ins_do_what_cuda_says() {
    let module = sample();
    for warp_size in [32, 64] {
        for name in ["shared_memory", "warps", "atomics", "spin", "stand_ins"] {
            run(&module, name, Grid { warp_size, ..grid(5, 256) }, &[]).unwrap();
        }
    }
    run(&module, "math", grid(1, 1), &[]).unwrap();
}

#[test]
fn a_loop_with_any_atomic_lets_other_threads_run() {
    let module = sample();
    let is_stuck = |&case: &i32| run(&module, "spin_on", grid(1, 2), &case.to_ne_bytes()).is_err();
    assert_eq!((0..10).filter(is_stuck).collect::<Vec<_>>(), []);
}

#[test]
fn any_loop_over_a_volatile_lets_other_threads_run() {
    let text = r#"
        #define UNSET (assert(++spins < 1000000), !is_set(&flag))
        __device__ bool is_set(volatile int* flag) { return *flag; }
        constexpr int bits(int n) { int count = 0; while (n) n /= 2, count++; return count; }
        extern "C" __global__ void spin(int how) {
            static_assert(bits(5) == 3, "");
            __shared__ int flag;
            int spins = flag = 0;
            __syncthreads();
            if (threadIdx.x == 64) flag = 1;
            if (threadIdx.x == 0) switch (how) {
            case 0: while (UNSET); break;
            case 1: while (bool unset = UNSET) { (void)unset; } break;
            case 2: do {} while (UNSET); break;
            case 3: for (;;) if (!UNSET) break; break;
            case 4: for (int i = 0; i < 2000000 && UNSET; i++); break;
            case 5: again: if (UNSET) goto again; else break;
            case 6: if (how) while (UNSET) continue; else assert(false); break;
            }
            while (int none = 0);
            assert(threadIdx.x != 0 || flag);
        }
    "#;
    let builtin = text.replace("volatile", "").replace("*flag;", "__atomic_load_n(flag, 0);");
    for text in [text, &builtin] {
        let module = unsafe { load(&compile(&Source::new("k.cu", text)).unwrap().code) }.unwrap();
        for how in 0..7_i32 {
            assert_eq!(run(&module, "spin", grid(2, 70), &how.to_ne_bytes()), Ok(()), "{how}");
        }
    }
}

#[test]
fn loops_keep_their_meaning_in_a_source_with_a_volatile() {
    let text = r#"
        #include <errno.h>
        struct Pair { int at[2]; int* begin() { return at; } int* end() { return at + 2; } };
        template <class F> Pair make(F f) { return {{f(), f()}}; }
        template <int N> struct Left {
            int n;
            explicit operator bool() const { return n > 0; }
            Left& operator--() { n--; return *this; }
            template <class T> void operator,(T&&) = delete;
        };
        template <class T, int N> void operator,(T&&, Left<N>) = delete;
        constexpr int halvings(int n) { int count = 0; do count++; while (n /= 2); return count; }
        extern "C" __global__ void loops() {
            static_assert(halvings(5) == 3, "");
            int codes[] = {1, 2, EINVAL}, i = 0, n = 0;
            volatile int* p = codes;
            while (p[i] != EINVAL) i++;
            for (; n != 2 * EINVAL; n += EINVAL) i++;
            do i++; while (EINVAL == n);
            assert(i == 5);
            for (int v : make([] { return 1; })) i += v;
            for (n = [] { int two = 2; return two; }(); n; n--) i++;
            assert(i == 9);
            while (Left<1> left{--i - 7});
            while (decltype(i) more = --i - 5);
            while ([[maybe_unused]] int (*none)() = nullptr);
            assert(i == 5);
            for (Left<1> left{2}; left; --left) i++;
            Left<1> left{2};
            do i++; while (--left);
            assert(i == 9);
            do while (int more = --i - 7); while (n);
            do if (n) {} else do { while (int more = --i - 5); } while (n); while (n);
            #pragma unroll 2
            while (i != 3) i--;
            #pragma GCC unroll 2
            while (i != 1) i--;
            _Pragma("unroll") for (; i != 0; i--) n++;
            assert(i == 0 && n == 1);
        }
    "#;
    let output = compile(&Source::new("k.cu", text)).unwrap_or_else(|error| panic!("{error}"));
    assert_eq!(run(&unsafe { load(&output.code) }.unwrap(), "loops", grid(1, 2), &[]), Ok(()));
}

#[test]
fn faults_name_the_source_line() {
    let module = sample();
    let expected = format!(
        "kernel `asserts` failed in block (0, 0, 0), thread (3, 0, 0): tests.cu:{}: assertion \
         failed: threadIdx.x != 3",
        line_of("// fails")
    );
    assert_eq!(run(&module, "asserts", grid(1, 8), &[]).unwrap_err(), expected);
    let fault = run(&module, "diverges", grid(1, 8), &[]).unwrap_err();
    for comment in ["// some", "// the rest"] {
        assert!(fault.contains(&format!("barrier at tests.cu:{}", line_of(comment))), "{fault}");
    }
}

#[test]
fn each_load_has_globals_of_its_own() {
    let modules = [sample(), sample()];
    run(&modules[0], "count", grid(3, 10), &[]).unwrap();
    let counters = modules.each_ref().map(|module| {
        let (address, bytes) = module.global("counter").unwrap();
        (unsafe { address.as_ptr().cast::<i32>().read() }, bytes)
    });
    assert_eq!(counters, [(65, 4), (5, 4)]);
    assert_eq!(modules[0].global("steps").unwrap().1, 12);
    for name in ["read_only", "file_local", "_ZL10file_local"] {
        assert_eq!(modules[0].global(name), None);
    }
}

#[test]
fn a_cut_or_foreign_image_is_refused() {
    let code = &SAMPLE.code;
    for image in [&[][..], &code[..code.len() - 1], &code[64..], &code[code.len() - 40..]] {
        assert!(unsafe { load(image) }.unwrap_err().contains("library"));
    }
}

#[test]
fn code_that_would_run_outside_a_kernel_is_refused() {
    for text in [
        "__device__ void* early = malloc(1);",
        "struct Noisy { ~Noisy() { printf(\"x\"); } }; __device__ Noisy late;",
        "__attribute__((constructor)) void early() { printf(\"x\"); }",
        "__attribute__((destructor(200))) void late() { printf(\"x\"); }",
        "extern \"C\" void _init() { printf(\"x\"); }",
        "static void f() {} __attribute__((used, section(\".dynamic\"))) \
         static struct { long tag; void (*f)(); } init = {12, f};",
        "__global__ void k(int* p) { static int first = *p; *p += first; }",
    ] {
        let error = compile(&Source::new("early.cu", text)).unwrap_err();
        assert!(
            error.log().starts_with("early.cu: error: dynamic initialisers"),
            "{text}: {error}"
        );
    }
}

#[test]
fn errors_are_at_the_users_own_line() {
    let head =
        "__global__ void __launch_bounds__(\n64) k(\nint* p) {\nextern __shared__ int s[];\n";
    for (mistake, message) in [
        ("*p = missing; }", "missing"),
        ("asm volatile(\"mov.u32 %0, %laneid;\"\n: \"=r\"(*p)); }", "inline assembly"),
        ("*p = __builtin_amdgcn_readfirstlane(1); }", "built-in function"),
    ] {
        let error =
            compile(&Source::new("my kernel é.cu", format!("{head}{mistake}"))).unwrap_err();
        assert_eq!(error.location(), Some(("my kernel é.cu", 5)), "{error}");
        assert!(error.to_string().contains(message), "{error}");
    }
}

#[test]
fn classes_with_virtual_destructors_are_made_and_deleted() {
    let text = r#"
        struct Shape { __device__ virtual ~Shape() {} __device__ virtual int sides() = 0; };
        template <int ALIGN> struct alignas(ALIGN) Square : Shape {
            int* ends = nullptr;
            __device__ ~Square() { if (ends) ++*ends; }
            __device__ int sides() { return 4; }
        };
        template <class T> __device__ void use(int* ends) {
            T local, *volatile one = new T, *volatile several = new T[3];
            assert((size_t)one % alignof(T) == 0 && (size_t)several % alignof(T) == 0);
            local.ends = one->ends = several[2].ends = ends;
            Shape* volatile shape = one;
            assert(shape->sides() == 4);
            delete shape;
            delete[] several;
        }
        extern "C" __global__ void k(int* ends) { use<Square<8>>(ends), use<Square<256>>(ends); }
    "#;
    // The library's own declarations must agree with the prelude's.
    for head in ["", "#include <new>"] {
        let source = Source::new("k.cu", format!("{head}{text}")).option("-Wall");
        let output = compile(&source).unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(output.log, "");
        let mut ends = [0];
        run(&unsafe { load(&output.code) }.unwrap(), "k", grid(1, 1), &pointer(&mut ends)).unwrap();
        assert_eq!(ends, [6]);
    }
}

#[test]
fn a_function_without_a_body_is_named() {
    let text = "__device__ int f(int); __global__ void k(int* p) { *p = f(1); }";
    let error = compile(&Source::new("k.cu", text)).unwrap_err();
    assert!(error.log().starts_with("k.cu: error: undefined") && error.log().contains("f(int)"));
}

#[test]
fn objects_with_the_same_names_link_into_one_program() {
    let folder = tempfile::tempdir().unwrap();
    let text = "__device__ int table = VALUE; template <int> __attribute__((noinline)) int get() \
                { return table; } extern \"C\" __global__ void k(int* p) { *p = get<0>(); }";
    let object = |prefix, text: &str| {
        let (unit, _) = Unit::new(&Source::new("k.cu", text), compiler()).unwrap();
        compile_object(&unit, &|| cxx(), prefix, folder.path())
    };
    let first = object("first", &text.replace("VALUE", "1")).unwrap();
    let second = object(PREFIX, &text.replace("VALUE", "2")).unwrap();
    assert!(first.kernels[0].name == "k" && first.rust.contains("\"first_global_0\""));

    let both = folder.path().join("both.so");
    let mut link = cxx();
    link.args([first.object, second.object]).args(["-shared", "-o"]).arg(&both);
    assert!(link.status().unwrap().success());
    let mut image = std::fs::read(both).unwrap();
    let params = vec![simt_abi::ParamLayout { offset: 0, size: 8 }];
    let kernel = simt_image::host::Kernel {
        symbol: "k".into(),
        max_threads: 1,
        shared_bytes: 0,
        has_extern_shared: false,
        warp_size: None,
        params,
    };
    Manifest { kernels: vec![kernel], globals: Vec::new() }.append_to(&mut image);
    let mut value = [0];
    run(&unsafe { load(&image) }.unwrap(), "k", grid(1, 1), &pointer(&mut value)).unwrap();
    assert_eq!(value, [2]);

    let refusal = object("large", "__shared__ char all[2000000];").unwrap_err();
    assert!(refusal.log().contains("2000000 bytes of static shared memory"), "{refusal}");
}

#[test]
fn writing_past_the_dynamic_shared_memory_is_a_fault() {
    let text = r#"
        extern __shared__ int outside[];
        template <class T> __device__ T* memory() { extern __shared__ char bytes[]; return (T*)bytes; }
        extern "C" __global__ void local(int n) { extern __shared__ int s[]; if (n) s[threadIdx.x] = 0; }
        extern "C" __global__ void global(int n) { if (n) outside[threadIdx.x] = 0; }
        extern "C" __global__ void called(int n) { if (n) memory<int>()[threadIdx.x] = 0; }
    "#;
    let module = unsafe { load(&compile(&Source::new("k.cu", text)).unwrap().code) }.unwrap();
    for name in ["local", "global", "called"] {
        let with = |shared_bytes, n: i32| {
            run(&module, name, Grid { shared_bytes, ..grid(3, 256) }, &n.to_ne_bytes())
        };
        for bytes in [0, 1023] {
            let expected = format!(
                "wrote 1024 bytes into its `extern __shared__` array, and the launch gave it {bytes};"
            );
            assert!(with(bytes, 1).unwrap_err().contains(&expected), "{name}");
        }
        // A kernel that declares the array and does not touch it needs no bytes.
        assert_eq!([with(1024, 1), with(0, 0), with(227 << 10, 1)], [Ok(()), Ok(()), Ok(())]);
    }
}

#[test]
fn reading_past_the_dynamic_shared_memory_is_a_fault() {
    let text = r#"extern "C" __global__ void peek(int at) {
        extern __shared__ char bytes[];
        volatile char seen = bytes[at];
    }"#;
    let module = unsafe { load(&compile(&Source::new("k.cu", text)).unwrap().code) }.unwrap();
    let peek = |shared_bytes, at: i32| {
        run(&module, "peek", Grid { shared_bytes, ..grid(3, 64) }, &at.to_ne_bytes())
    };
    for (bytes, at) in [(0, 0), (0, 200_000), (256, 65_536), (65_536, 65_536)] {
        let expected = format!(
            "read byte {at} of its `extern __shared__` array, and the launch gave it {bytes};"
        );
        assert!(peek(bytes, at).unwrap_err().contains(&expected), "{at} of {bytes}");
        assert_eq!(peek(at as u32 + 1, at), Ok(()));
    }
}
