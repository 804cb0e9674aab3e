//! simt-ops beside a device-to-device copy of as many bytes, PyTorch, and a raw launch.
//!
//! Calls take turns among several sets of buffers, so that no operand stays in the L2 cache. They
//! are replayed from a graph and timed by events, here and in `ops_torch.py`.

use std::hint::black_box;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::ptr::null_mut;

use simt::{BufferUse, GpuBuffer, GpuStream, Kernel, bf16};
use simt_ops::DType::{self, BF16, F16, F32, F64, I32, I64, U8, U32};
use simt_ops::{BinaryOp, Fusion, Input, Layout, OpLauncher, Operation, Output, ReduceOp, UnaryOp};

use crate::harness::{Bench, BenchResult, Group, Needs, gigabytes_per_second, medians, time};
use crate::raw::{Raw, check};

pub const GROUPS: &[Group] = &[
    Group { name: "ops_bandwidth", needs: Needs::Cuda, run: bandwidth },
    Group { name: "ops_odd", needs: Needs::Cuda, run: odd },
    Group { name: "ops_small", needs: Needs::Cuda, run: small },
    Group { name: "ops_vs_torch", needs: Needs::Torch, run: versus_torch },
];

const SQUARE: &[usize] = &[8192, 8192];
const SETS: usize = 4;
const CALLS: usize = 12;
const ROUNDS: usize = 9;
/// Room for a square of 8-byte elements, and for the copy that matches three such inputs.
const BUFFER_BYTES: usize = 1 << 30;
/// The driver copies whole multiples of this at full speed. Other lengths can be a sixth slower.
const COPY_UNIT: usize = 64 << 10;

#[derive(Clone, Copy, Debug)]
enum Kind {
    Copy,
    Add,
    AddRow,
    AddColumn,
    /// `gelu(a * b + c)`.
    Fused,
    Permute(&'static [usize]),
    /// A sum along these axes; u8 is summed as u32.
    Sum(&'static [usize]),
}

const TRANSPOSE: Kind = Kind::Permute(&[1, 0]);

struct Case {
    operation: Operation,
    dtype: DType,
    output: Layout,
    inputs: Vec<Layout>,
}

impl Case {
    fn new(kind: Kind, dtype: DType, shape: &[usize]) -> BenchResult<Self> {
        let whole = Layout::contiguous(shape)?;
        let without = |axes: &[usize]| {
            let extent = |(axis, &extent)| if axes.contains(&axis) { 1 } else { extent };
            Layout::contiguous(&Vec::from_iter(shape.iter().enumerate().map(extent)))
        };
        let (copy, add) =
            (Operation::unary(UnaryOp::Copy, dtype)?, Operation::binary(BinaryOp::Add, dtype)?);
        let (operation, inputs) = match kind {
            Kind::Copy => (copy, vec![whole]),
            Kind::Add => (add, vec![whole; 2]),
            Kind::AddRow => (add, vec![whole, without(&[0])?]),
            Kind::AddColumn => (add, vec![whole, without(&[1])?]),
            Kind::Fused => {
                let fusion = Fusion::new();
                let [a, b, c] = fusion.inputs(dtype);
                (Operation::fused((a * b + c).gelu_erf())?, vec![whole; 3])
            }
            Kind::Permute(axes) => (copy, vec![whole.permute(axes)?]),
            Kind::Sum(_) => {
                let total = if dtype == U8 { U32 } else { dtype };
                (Operation::reduce(ReduceOp::Sum, dtype, total)?, vec![whole])
            }
        };
        let output = if let Kind::Sum(axes) = kind {
            without(axes)
        } else {
            Layout::contiguous(inputs[0].shape())
        };
        Ok(Self { operation, dtype, output: output?, inputs })
    }

    /// What is read and written, with each element counted once.
    fn bytes(&self) -> usize {
        let read: usize = self.inputs.iter().map(Layout::len).sum();
        read * self.dtype.size() + self.output.len() * self.operation.output_type().size()
    }
}

struct Rig {
    ops: OpLauncher,
    stream: GpuStream,
    /// In each set, an output and three inputs.
    sets: Vec<Vec<GpuBuffer<u8>>>,
}

impl Rig {
    /// Read as any float type, the inputs are ordinary numbers from -2 to 2.
    fn new(Bench { gpu }: &Bench) -> BenchResult<Self> {
        let noise =
            |i: u32| bf16::from_f32(i.wrapping_mul(0x9e37_79b9) as f32 / 2_f32.powi(30) - 2.0);
        let pattern =
            gpu.buffer_from_slice(&Vec::from_iter((0..1 << 22).map(noise)))?.cast::<u8>()?;
        let buffer = |_| {
            let mut buffer = gpu.zeroed(BUFFER_BYTES)?;
            for start in (0..BUFFER_BYTES).step_by(pattern.len()) {
                buffer.slice_mut(start..start + pattern.len())?.copy_from_buffer(&pattern)?;
            }
            Ok(buffer)
        };
        let sets = (0..SETS).map(|_| (0..4).map(buffer).collect()).collect::<simt::Result<_>>()?;
        Ok(Self { ops: OpLauncher::new(gpu)?, stream: gpu.stream()?, sets })
    }

    /// The seconds of one call in a batch. An untimed batch keeps the card busy while it is enqueued.
    fn time(&self, batch: impl Fn(&GpuStream) -> simt::Result<()>) -> BenchResult<f64> {
        batch(&self.stream)?;
        let start = self.stream.record()?;
        batch(&self.stream)?;
        let end = self.stream.record()?;
        end.sync()?;
        Ok(end.elapsed_since(&start)?.as_secs_f64() / CALLS as f64)
    }

    /// The GB/s of a case, and of a copy: in a graph or not, whichever is faster.
    fn measure(&self, case: &Case) -> BenchResult<[f64; 2]> {
        let turns = || self.sets.iter().cycle().take(CALLS);
        let calls = self.ops.gpu().capture(|stream| {
            turns().try_for_each(|set| {
                let mut output = set[0].owned_slice(..)?;
                let output =
                    Output::from_bytes(&mut output, case.operation.output_type(), &case.output)?;
                let input = |(layout, buffer)| Input::from_bytes(buffer, case.dtype, layout);
                let inputs = case
                    .inputs
                    .iter()
                    .zip(&set[1..])
                    .map(input)
                    .collect::<simt::Result<Vec<_>>>()?;
                self.ops.launch(stream, case.operation, output, &inputs)
            })
        })?;
        let copied = case.bytes() / 2 / COPY_UNIT * COPY_UNIT;
        let half = ..copied;
        let copy = |stream: &GpuStream| {
            turns().try_for_each(|set| {
                stream.copy(&mut set[0].owned_slice(half)?, set[1].slice(half)?)
            })
        };
        let copies = self.ops.gpu().capture(copy)?;
        let [ours, replayed, plain] = medians(
            ROUNDS,
            [
                &mut || self.time(|stream| calls.replay_on(stream)),
                &mut || self.time(|stream| copies.replay_on(stream)),
                &mut || self.time(copy),
            ],
        )?;
        Ok([
            gigabytes_per_second(case.bytes(), ours),
            gigabytes_per_second(2 * copied, replayed.min(plain)),
        ])
    }

    /// Reports the worst of these cases.
    fn report(
        &self,
        bench: &Bench,
        name: &str,
        cases: &[(Kind, &[usize])],
        dtypes: &[DType],
    ) -> BenchResult {
        let mut worst = [f64::INFINITY, 1.0];
        for &(kind, shape) in cases {
            eprint!("{name} {kind:?} {shape:?}:");
            for &dtype in dtypes {
                let [ours, copy] = self.measure(&Case::new(kind, dtype, shape)?)?;
                eprint!(" {dtype} {ours:.0} ({:.2})", ours / copy);
                worst = if ours / copy < worst[0] / worst[1] { [ours, copy] } else { worst };
            }
            eprintln!();
        }
        bench.report(name, "GB/s", worst[0], "device-to-device copy", worst[1]);
        Ok(())
    }
}

fn bandwidth(bench: &Bench) -> BenchResult {
    let rig = Rig::new(bench)?;
    let (all, floats) = (&[F32, BF16, U8, F16, F64, I32, U32, I64], &[F32, BF16, F16]);
    let sums = [&[0, 1][..], &[1], &[0]].map(|axes| (Kind::Sum(axes), SQUARE));
    rig.report(bench, "ops_contiguous", &[(Kind::Copy, SQUARE), (Kind::Add, SQUARE)], all)?;
    rig.report(bench, "ops_broadcast", &[(Kind::AddRow, SQUARE), (Kind::AddColumn, SQUARE)], all)?;
    rig.report(bench, "ops_fused", &[(Kind::Fused, SQUARE)], floats)?;
    rig.report(bench, "ops_transposed", &[(TRANSPOSE, SQUARE)], all)?;
    rig.report(bench, "ops_reduce", &sums, all)
}

fn odd(bench: &Bench) -> BenchResult {
    let (rig, dtypes) = (Rig::new(bench)?, &[F32, BF16, U8]);
    let kinds =
        [Kind::Copy, Kind::AddRow, Kind::AddColumn, TRANSPOSE, Kind::Sum(&[1]), Kind::Sum(&[0])];
    let shapes: [(_, &[_]); 3] = [
        ("ops_odd_square", &[8191, 8193]),
        ("ops_odd_wide", &[3, 10_000_000]),
        ("ops_odd_tall", &[10_000_000, 3]),
    ];
    for (name, shape) in shapes {
        rig.report(bench, name, &kinds.map(|kind| (kind, shape)), dtypes)?;
    }
    let permuted: [(_, &[_]); 3] = [
        (Kind::Permute(&[4, 2, 0, 3, 1]), &[24, 32, 40, 48, 48]),
        (Kind::Permute(&[3, 1, 2, 0, 4]), &[24, 32, 40, 48, 48]),
        (Kind::Permute(&[4, 3, 2, 1, 0]), &[23, 31, 41, 47, 49]),
    ];
    rig.report(bench, "ops_odd_permuted", &permuted, dtypes)
}

/// The host's time to enqueue a sum of 1,000 elements, beside a raw launch of saxpy.
fn small(bench: &Bench) -> BenchResult {
    const LEN: usize = 1000;
    const BATCH: u32 = 200;
    let (gpu, raw) = (&bench.gpu, Raw::load()?);
    let (ops, stream) = (OpLauncher::new(gpu)?, gpu.stream()?);
    let (a, b, mut sum) =
        (gpu.zeroed::<f32>(LEN)?, gpu.zeroed::<f32>(LEN)?, gpu.zeroed::<f32>(LEN)?);
    let saxpy = Kernel::<(u32, f32, *const f32, *mut f32)>::new(
        &gpu.load(&simt_examples::KERNELS)?,
        "saxpy",
    )?;
    let y = gpu.zeroed::<f32>(LEN)?;
    let (mut len, mut scale, mut pointers) =
        (LEN as u32, 1_f32, [&a, &y].map(|x| BufferUse::read(x).as_ptr()));
    let [x_slot, y_slot] = pointers.each_mut().map(|pointer| std::ptr::from_mut(pointer).cast());
    let mut args = [(&raw mut len).cast(), (&raw mut scale).cast(), x_slot, y_slot];
    let (function, handle) = (saxpy.as_raw(), stream.as_raw());
    gpu.sync()?;

    let per_call = |call: &mut dyn FnMut() -> BenchResult| {
        let seconds = time(|| (0..BATCH).try_for_each(|_| call()))?;
        stream.sync()?;
        Ok(seconds / f64::from(BATCH))
    };
    let mut ours =
        || Ok(ops.launch_binary(&stream, black_box(BinaryOp::Add), &mut sum, black_box(&a), &b)?);
    let mut bare = || {
        // SAFETY: saxpy touches the first LEN elements of a and y, and each batch is waited for.
        check(unsafe {
            (raw.cuLaunchKernel)(
                function,
                4,
                1,
                1,
                256,
                1,
                1,
                0,
                handle,
                args.as_mut_ptr(),
                null_mut(),
            )
        })
    };
    let [ours, bare] = medians(501, [&mut || per_call(&mut ours), &mut || per_call(&mut bare)])?;
    bench.report("ops_small", "us", ours * 1e6, "raw launch", bare * 1e6);
    Ok(())
}

/// It needs `python3` with PyTorch.
fn versus_torch(bench: &Bench) -> BenchResult {
    let folder = tempfile::tempdir()?;
    let script = folder.path().join("ops_torch.py");
    std::fs::write(&script, include_str!("ops_torch.py"))?;
    let kinds = [
        ("copy", Kind::Copy),
        ("transposed", TRANSPOSE),
        ("row_broadcast", Kind::AddRow),
        ("fused", Kind::Fused),
    ];
    let cases =
        kinds.into_iter().flat_map(|(name, kind)| [F32, BF16, U8].map(|dtype| (name, kind, dtype)));
    let mut workers = Vec::new();
    for (name, kind, dtype) in cases.filter(|&(name, _, dtype)| (name, dtype) != ("fused", U8)) {
        let mut command = Command::new("python3");
        command
            .arg(&script)
            .args([name, &dtype.to_string()])
            .env("TORCHINDUCTOR_COMPILE_THREADS", "1");
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let lines = BufReader::new(child.stdout.take().ok_or("no pipe")?).lines();
        workers.push((name, Case::new(kind, dtype, SQUARE)?, child, lines));
    }
    for (.., lines) in &mut workers {
        lines.next().ok_or("PyTorch did not start; `python3` must have it, with CUDA")??;
    }

    let (rig, mut rates) = (Rig::new(bench)?, Vec::new());
    for (name, case, mut child, mut lines) in workers {
        writeln!(child.stdin.as_mut().ok_or("no pipe")?)?;
        let line = lines.next().ok_or("PyTorch stopped early")??;
        child.wait()?;
        let (eager, compiled) = line.split_once(' ').ok_or("PyTorch's answer is not two times")?;
        let [eager, compiled] =
            [eager.parse()?, compiled.parse()?].map(|s| gigabytes_per_second(case.bytes(), s));
        let [ours, _] = rig.measure(&case)?;
        eprintln!(
            "ops_vs_torch {name} {}: simt {ours:.0}, eager {eager:.0}, compiled {compiled:.0}",
            case.dtype
        );
        rates.push((name, [ours, eager, compiled]));
    }
    let mean = |contender: usize| {
        (rates.iter().map(|(_, rates)| rates[contender].ln()).sum::<f64>() / rates.len() as f64)
            .exp()
    };
    bench.report("ops_vs_torch", "GB/s", mean(0), "torch.compile", mean(2));
    let transposed = rates.iter().filter(|(name, _)| *name == "transposed").map(|(_, rates)| rates);
    let [ours, eager, _] =
        *transposed.min_by(|a, b| (a[0] / a[1]).total_cmp(&(b[0] / b[1]))).ok_or("no case")?;
    bench.report("ops_vs_torch_transposed", "GB/s", ours, "PyTorch eager", eager);
    Ok(())
}
