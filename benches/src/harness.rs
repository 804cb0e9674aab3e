//! Timing contenders in turn, and printing the result.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Instant;

use simt::{ComputeApi, Gpu, PhysicalGpu, Source};
use simt_collectives::UniqueId;

pub type BenchResult<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// One run of one contender, which gives its time in seconds.
pub type Contender<'a> = &'a mut dyn FnMut() -> BenchResult<f64>;

/// Measures that share their set-up.
pub struct Group {
    pub name: &'static str,
    pub needs: Needs,
    pub run: fn(&Bench) -> BenchResult,
}

#[derive(Clone, Copy)]
pub enum Needs {
    Nothing,
    /// An NVIDIA card, for the raw driver and cudarc.
    Cuda,
    /// An NVIDIA card and PyTorch.
    Torch,
    /// Python with numpy.
    Numpy,
    /// An NVIDIA card and NCCL.
    Nccl,
    /// An NVIDIA card and nvcc, with which a baseline is built.
    Nvcc,
    /// The system's C++ compiler.
    HostCompiler,
    /// The toolchain and the checkout.
    Cargo,
}

impl Needs {
    pub fn lack(self, bench: &Bench) -> Option<&'static str> {
        match self {
            Self::Nothing => None,
            Self::Cuda => (bench.gpu.api() != ComputeApi::Cuda).then_some("an NVIDIA card"),
            Self::Torch => Self::Cuda.lack(bench).or_else(|| {
                (!succeeds("python3", &["-c", "import torch"])).then_some("python3 with PyTorch")
            }),
            Self::Numpy => {
                (!succeeds("python3", &["-c", "import numpy"])).then_some("python3 with numpy")
            }
            Self::Nccl => Self::Cuda
                .lack(bench)
                .or_else(|| UniqueId::new(&bench.gpu).is_err().then_some("NCCL")),
            Self::Nvcc => Self::Cuda.lack(bench).or_else(|| {
                (!succeeds("nvcc", &["--version"])).then_some("nvcc on the PATH, to build CUB")
            }),
            Self::HostCompiler => {
                let compiled = Gpu::isolated_cpu()
                    .and_then(|cpu| cpu.compile(&Source::new("k.cu", "__global__ void k() {}")));
                compiled.is_err().then_some("a C++ compiler")
            }
            Self::Cargo => {
                let has_checkout = Path::new(env!("CARGO_MANIFEST_DIR")).is_dir();
                (!has_checkout || !succeeds("cargo", &["--version"]))
                    .then_some("cargo and the checkout")
            }
        }
    }
}

fn succeeds(program: &str, args: &[&str]) -> bool {
    Command::new(program).args(args).output().is_ok_and(|output| output.status.success())
}

/// A baseline in another process, which answers each line of its input with a time.
pub struct Peer(RefCell<(Child, BufReader<ChildStdout>)>);

impl Peer {
    pub fn start(command: &mut Command) -> BenchResult<Self> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let answers = BufReader::new(child.stdout.take().ok_or("no pipe")?);
        Ok(Self(RefCell::new((child, answers))))
    }

    pub fn seconds(&self, request: &str) -> BenchResult<f64> {
        let ((child, answers), mut answer) = (&mut *self.0.borrow_mut(), String::new());
        writeln!(child.stdin.as_mut().ok_or("no pipe")?, "{request}")?;
        answers.read_line(&mut answer)?;
        Ok(answer.trim().parse().map_err(|_| format!("the baseline answered {answer:?}"))?)
    }
}

impl Drop for Peer {
    /// Waiting closes its input, which ends it.
    fn drop(&mut self) {
        _ = self.0.get_mut().0.wait();
    }
}

/// The device under test, which is current on the main thread.
pub struct Bench {
    pub gpu: Gpu,
}

impl Bench {
    pub fn new() -> BenchResult<Self> {
        Ok(Self { gpu: Gpu::new(PhysicalGpu::any_or_cpu()?)? })
    }

    /// Prints one measure of this device.
    pub fn report(&self, name: &str, unit: &str, simt: f64, baseline_name: &str, baseline: f64) {
        report(&self.gpu.properties().name, name, unit, simt, baseline_name, baseline);
    }
}

/// Prints one measure. Give times where less is better, and rates where more is.
pub fn report(device: &str, name: &str, unit: &str, simt: f64, baseline_name: &str, baseline: f64) {
    let round = |value: f64| format!("{value:.3e}").parse().unwrap_or(value);
    let line = serde_json::json!({
        "name": name,
        "device": device,
        "unit": unit,
        "simt": round(simt),
        "baseline": round(baseline),
        "baseline_name": baseline_name,
        "ratio": round(simt / baseline),
    });
    println!("{line}");
}

/// The seconds that `body` takes.
pub fn time(body: impl FnOnce() -> BenchResult) -> BenchResult<f64> {
    let start = Instant::now();
    body()?;
    Ok(start.elapsed().as_secs_f64())
}

/// The host's time for one batch. The wait that empties the queue again is not counted.
pub fn enqueue_time(gpu: &Gpu, batch: impl FnOnce() -> BenchResult) -> BenchResult<f64> {
    let seconds = time(batch)?;
    gpu.sync()?;
    Ok(seconds)
}

/// Each contender's median over `rounds` runs, after one to warm up. They take turns, and each round
/// starts with another, so that drift and order favour none.
pub fn medians<const N: usize>(
    rounds: usize,
    contenders: [Contender<'_>; N],
) -> BenchResult<[f64; N]> {
    let mut samples = [(); N].map(|()| Vec::with_capacity(rounds));
    for round in 0..=rounds {
        for index in (0..N).map(|turn| (round + turn) % N) {
            let seconds = contenders[index]()?;
            if round > 0 {
                samples[index].push(seconds);
            }
        }
    }
    Ok(samples.map(|mut samples| {
        samples.sort_by(f64::total_cmp);
        samples[samples.len() / 2]
    }))
}

pub fn gigabytes_per_second(bytes: usize, seconds: f64) -> f64 {
    bytes as f64 / seconds / 1e9
}
