//! How long a user's first release build takes, and how much precompiled operations add.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::harness::{Bench, BenchResult, Group, Needs, report, time};

pub const GROUPS: &[Group] = &[
    Group { name: "build_clean", needs: Needs::Cargo, run: build_clean },
    Group { name: "build_ops", needs: Needs::Cargo, run: build_ops },
];

const WITH_SIMT: &str = r#"
fn main() -> simt::Result<()> {
    let gpu = simt::Gpu::new(simt::PhysicalGpu::any_or_cpu()?)?;
    let module = unsafe { gpu.load_path("saxpy.ptx") }?;
    let saxpy = simt::Kernel::<(u32, f32, *const f32, *mut f32)>::new(&module, "saxpy")?;
    let (x, mut y) = (gpu.buffer_from_slice(&[1.0; 4])?, gpu.zeroed(4)?);
    unsafe { saxpy.launch(simt::LaunchParams::for_elements(4), (4, 2.0, &x, &mut y)) }?;
    Ok(println!("{:?}", y.to_vec()?))
}"#;

const WITH_CUDARC: &str = r#"
use cudarc::driver::*;
fn main() -> Result<(), DriverError> {
    let context = CudaContext::new(0)?;
    let stream = context.default_stream();
    let saxpy = context.load_module(cudarc::nvrtc::Ptx::from_file("saxpy.ptx"))?.load_function("saxpy")?;
    let (x, mut y) = (stream.clone_htod(&[1f32; 4])?, stream.alloc_zeros::<f32>(4)?);
    let config = LaunchConfig::for_num_elems(4);
    unsafe { stream.launch_builder(&saxpy).arg(&4u32).arg(&2f32).arg(&x).arg(&mut y).launch(config) }?;
    Ok(println!("{:?}", stream.clone_dtoh(&y)?))
}"#;

const OPS_BUILD_SCRIPT: &str = r#"
use simt_ops::{BinaryOp, Coverage, DType, Operation, UnaryOp};
fn main() {
    let operations = [
        Operation::binary(BinaryOp::Add, DType::F32),
        Operation::unary(UnaryOp::GeluErf, DType::BF16),
        Operation::cast(DType::F32, DType::F16),
    ];
    let source = simt_ops::source(&operations.map(Result::unwrap), Coverage::AnyLayout);
    let start = std::time::Instant::now();
    simt_build::CppKernels::from_source(source).without_handles().without_host_code().build();
    println!("cargo::rustc-env=SECONDS={}", start.elapsed().as_secs_f64());
}"#;

const OPS_MAIN: &str = r#"
include!(concat!(env!("OUT_DIR"), "/simt_ops.rs"));
fn main() {
    let bytes: usize = BUNDLE.images().iter().map(|image| image.bytes().len()).sum();
    print!("{} {bytes} {}", env!("SECONDS"), BUNDLE.images().len());
}"#;

/// Three operations for any layout and the default targets, with an empty cache.
fn build_ops(_: &Bench) -> BenchResult {
    /// Older compilers lack three of the default targets.
    const MIN_IMAGES: f64 = 16.0;
    let [simt, build, ops] = ["simt", "simt-build", "simt-ops"]
        .map(|name| Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(name));
    let dependencies = format!(
        "simt.path = {simt:?}\n[build-dependencies]\nsimt-build.path = {build:?}\nsimt-ops.path = {ops:?}"
    );
    let program = Program::new(&dependencies, OPS_MAIN)?;
    // A first build compiles simt's crates on the same cores meanwhile, so the second is timed.
    let write_script = || fs::write(program.0.path().join("build.rs"), OPS_BUILD_SCRIPT);
    write_script()?;
    program.cargo(&["build", "--offline"])?;
    fs::remove_dir_all(program.0.path().join("target/kernels"))?;
    write_script()?;
    let printed = program.cargo(&["run", "--offline"])?;
    let figures = printed.split(' ').map(str::parse).collect::<Result<Vec<f64>, _>>()?;
    let [seconds, bytes, images @ (MIN_IMAGES..)] = figures[..] else {
        return Err("some default targets were not built; it needs both NVRTC and hiprtc".into());
    };
    let device = format!("{} cores, {images} targets", std::thread::available_parallelism()?);
    report(&device, "build_ops", "s", seconds, "budget", 20.0);
    report(&device, "build_ops_size", "MB", bytes / 1e6, "budget", 1.8);
    Ok(())
}

fn build_clean(_: &Bench) -> BenchResult {
    let simt = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("simt");
    let ours = Program::new(&format!("simt = {{ path = {simt:?} }}"), WITH_SIMT)?;
    let theirs = Program::new(
        r#"cudarc = { version = "=0.19.10", features = ["cuda-12080"] }"#,
        WITH_CUDARC,
    )?;
    // Builds need no warming up, and are too slow for more rounds than this.
    let mut rounds = [Vec::new(), Vec::new()];
    for _ in 0..3 {
        rounds[0].push(ours.build()?);
        rounds[1].push(theirs.build()?);
    }
    eprintln!("build_clean: seconds for simt and cudarc: {rounds:.1?}");
    let [simt, cudarc] = rounds.map(|mut seconds| {
        seconds.sort_by(f64::total_cmp);
        seconds[1]
    });
    let cores = std::thread::available_parallelism()?;
    report(&format!("{cores} cores"), "build_clean", "s", simt, "cudarc", cudarc);
    Ok(())
}

struct Program(tempfile::TempDir);

impl Program {
    /// A package whose dependencies are downloaded, and not built.
    fn new(dependency: &str, main: &str) -> BenchResult<Self> {
        let program = Self(tempfile::tempdir()?);
        let package = "[package]\nname = \"program\"\nedition = \"2024\"\n\n[dependencies]\n";
        fs::write(program.0.path().join("Cargo.toml"), format!("{package}{dependency}\n"))?;
        fs::create_dir(program.0.path().join("src"))?;
        fs::write(program.0.path().join("src/main.rs"), main)?;
        program.cargo(&["fetch"])?;
        Ok(program)
    }

    fn build(&self) -> BenchResult<f64> {
        self.cargo(&["clean"])?;
        time(|| self.cargo(&["build", "--release", "--offline"]).map(drop))
    }

    /// Returns what it printed.
    fn cargo(&self, args: &[&str]) -> BenchResult<String> {
        let mut cargo = Command::new("cargo");
        // `clean` must never reach a target folder that the user's settings name.
        let target = self.0.path().join("target");
        cargo.env("CARGO_TARGET_DIR", &target).env("CARGO_BUILD_BUILD_DIR", &target);
        cargo.env("SIMT_CACHE_DIR", target.join("kernels"));
        let output = cargo.args(args).current_dir(self.0.path()).output()?;
        if output.status.success() {
            Ok(String::from_utf8(output.stdout)?)
        } else {
            Err(String::from_utf8_lossy(&output.stderr).into())
        }
    }
}
