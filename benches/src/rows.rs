//! Softmax and the norms, and gathers and random numbers, beside a device-to-device copy.
//!
//! Calls are replayed from a graph and timed by events. On the CPU the tensors have fewer rows.

use simt::{ComputeApi, GpuBuffer, GpuStream, bf16};
use simt_ops::{Indices, Input, Layout, Norm, OpLauncher, Philox};

use crate::harness::{Bench, BenchResult, Group, Needs, gigabytes_per_second, medians};

pub const GROUPS: &[Group] = &[
    Group { name: "rows", needs: Needs::Nothing, run: rows },
    Group { name: "rows_logits", needs: Needs::Nothing, run: logits },
    Group { name: "gather", needs: Needs::Nothing, run: gather },
    Group { name: "random", needs: Needs::Nothing, run: random },
];

/// The least ratio that `rows` should have on an H100.
const TARGET: f64 = 0.85;
const CALLS: usize = 8;
const ROUNDS: usize = 9;
const EPSILON: f64 = 1e-5;
const COPY: &str = "device-to-device copy";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Softmax,
    LogSoftmax,
    LayerNorm,
    RmsNorm,
}

struct Rig {
    ops: OpLauncher,
    stream: GpuStream,
    /// On a card each is 128 MiB, which is more than its L2 cache.
    x: GpuBuffer<bf16>,
    y: GpuBuffer<bf16>,
}

impl Rig {
    fn new(Bench { gpu }: &Bench) -> BenchResult<Self> {
        let len = 4096 * if gpu.api() == ComputeApi::Cpu { 512 } else { 16384 };
        let (ops, stream, mut x) = (OpLauncher::new(gpu)?, gpu.stream()?, gpu.zeroed(len)?);
        ops.launch_normal(&stream, &mut x, Philox::new(1))?;
        Ok(Self { ops, stream, x, y: gpu.zeroed(len)? })
    }

    /// The seconds of one call, and of a copy of `len` elements: in a graph or not, whichever is faster.
    fn measure(
        &self,
        len: usize,
        mut call: impl FnMut(&GpuStream) -> simt::Result<()>,
    ) -> BenchResult<[f64; 2]> {
        let (gpu, stream) = (self.ops.gpu(), &self.stream);
        let copied = gpu.zeroed::<bf16>(len)?;
        let copy = |stream: &GpuStream| {
            (0..CALLS)
                .try_for_each(|_| stream.copy(&mut copied.owned_slice(..)?, self.x.slice(..len)?))
        };
        let (calls, copies) =
            (gpu.capture(|stream| (0..CALLS).try_for_each(|_| call(stream)))?, gpu.capture(copy)?);
        let time = |batch: &dyn Fn() -> simt::Result<()>| {
            // An untimed batch keeps the card busy while the next is enqueued.
            batch()?;
            let start = stream.record()?;
            batch()?;
            let end = stream.record()?;
            end.sync()?;
            Ok(end.elapsed_since(&start)?.as_secs_f64() / CALLS as f64)
        };
        let [ours, replayed, plain] = medians(
            ROUNDS,
            [
                &mut || time(&|| calls.replay_on(stream)),
                &mut || time(&|| copies.replay_on(stream)),
                &mut || time(&|| copy(stream)),
            ],
        )?;
        Ok([ours, replayed.min(plain)])
    }

    /// As `measure`, for an operation on rows, whose last row it then checks. The norms' weight is the
    /// first row of `x`, and the layer norm's bias too.
    fn along_rows(&self, kind: Kind, rows: usize, len: usize) -> BenchResult<[f64; 2]> {
        let (ops, layout) = (&self.ops, Layout::contiguous(&[rows, len])?);
        let (x, first, mut y) =
            (Input::new(&self.x, &layout), self.x.slice(..len)?, self.y.owned_slice(..rows * len)?);
        let norm = Norm::new(EPSILON).weight(first);
        let seconds = self.measure(rows * len, |stream| match kind {
            Kind::Softmax => ops.launch_softmax(stream, &mut y, x),
            Kind::LogSoftmax => ops.launch_log_softmax(stream, &mut y, x),
            Kind::LayerNorm => ops.launch_layer_norm(stream, &mut y, x, norm.bias(first)),
            Kind::RmsNorm => ops.launch_rms_norm(stream, &mut y, x, norm),
        })?;

        let (weights, x, y) =
            (row(&self.x, 0, len)?, row(&self.x, rows - 1, len)?, row(&y, rows - 1, len)?);
        let mean = |term: &dyn Fn(f64) -> f64| x.iter().map(|&x| term(x)).sum::<f64>() / len as f64;
        let centre = if kind == Kind::LayerNorm { mean(&|x| x) } else { 0.0 };
        let (total, spread) =
            (mean(&f64::exp) * len as f64, (mean(&|x| (x - centre).powi(2)) + EPSILON).sqrt());
        let is_right = (0..len).all(|i| {
            let exact = match kind {
                Kind::Softmax => x[i].exp() / total,
                Kind::LogSoftmax => x[i] - total.ln(),
                Kind::LayerNorm => ((x[i] - centre) / spread + 1.0) * weights[i],
                Kind::RmsNorm => x[i] / spread * weights[i],
            };
            (y[i] - exact).abs()
                <= exact.abs() / 128.0 + if kind == Kind::Softmax { 0.0 } else { 1e-5 }
        });
        require(is_right, &format!("{kind:?} of {rows} x {len}")).map(|()| seconds)
    }
}

fn row(buffer: &GpuBuffer<bf16>, row: usize, len: usize) -> BenchResult<Vec<f64>> {
    Ok(buffer.slice(row * len..(row + 1) * len)?.to_vec()?.into_iter().map(f64::from).collect())
}

fn require(is_right: bool, what: &str) -> BenchResult {
    if is_right { Ok(()) } else { Err(format!("{what} gave a wrong result").into()) }
}

fn rows(bench: &Bench) -> BenchResult {
    let rig = Rig::new(bench)?;
    for (name, len) in
        [("rows", 4096), ("rows_short", 64), ("rows_odd", 4095), ("rows_long", 65536)]
    {
        let (rows, mut worst) = (rig.x.len() / len, [0.0, 1.0]);
        for kind in [Kind::Softmax, Kind::LogSoftmax, Kind::LayerNorm, Kind::RmsNorm] {
            let [ours, copy] = rig.along_rows(kind, rows, len)?;
            eprintln!("{name}: {kind:?} of {rows} x {len} runs at {:.2} of a copy", copy / ours);
            worst = if ours / copy > worst[0] / worst[1] { [ours, copy] } else { worst };
        }
        let [ours, copy] = worst.map(|seconds| gigabytes_per_second(4 * rows * len, seconds));
        bench.report(name, "GB/s", ours, COPY, copy);
        if name == "rows" && bench.gpu.api() == ComputeApi::Cuda && ours < TARGET * copy {
            eprintln!("rows is below its target of {TARGET}");
        }
    }
    Ok(())
}

/// The latency of what ends a language model's step.
fn logits(bench: &Bench) -> BenchResult {
    let (rig, mut best) = (Rig::new(bench)?, bench.gpu.zeroed::<u32>(1)?);
    for len in [49_152, 150_000] {
        let x = rig.x.slice(..len)?;
        let argmax = rig.measure(len, |stream| rig.ops.launch_argmax(stream, &mut best, x))?;
        let (all, found) = (row(&rig.x, 0, len)?, best.to_vec()?[0] as usize);
        require(all.iter().all(|x| Some(x) <= all.get(found)), "argmax")?;
        for (name, [ours, copy]) in
            [("softmax", rig.along_rows(Kind::Softmax, 1, len)?), ("argmax", argmax)]
        {
            bench.report(&format!("rows_{name}_{len}"), "µs", ours * 1e6, COPY, copy * 1e6);
        }
    }
    Ok(())
}

/// Each row of an embedding, in a scrambled order.
fn gather(bench: &Bench) -> BenchResult {
    const LEN: usize = 1024;
    let rig = Rig::new(bench)?;
    let (rows, mut y) = (rig.x.len() / LEN, rig.y.owned_slice(..)?);
    let order = Vec::from_iter((0..rows).map(|row| (row * 40_503 % rows) as u32));
    let (ids, layout) = (bench.gpu.buffer_from_slice(&order)?, Layout::contiguous(&[rows, LEN])?);
    let (table, indices) = (Input::new(&rig.x, &layout), Indices::slices(0, &ids));
    let seconds =
        rig.measure(rows * LEN, |stream| rig.ops.launch_gather(stream, &mut y, table, indices))?;
    require(row(&y, rows - 1, LEN)? == row(&rig.x, order[rows - 1] as usize, LEN)?, "the gather")?;
    let [ours, copy] = seconds.map(|seconds| gigabytes_per_second(4 * rows * LEN, seconds));
    bench.report("gather", "GB/s", ours, COPY, copy);
    Ok(())
}

/// Normal f32, by the bytes written; the copy counts those that it reads too.
fn random(bench: &Bench) -> BenchResult {
    let rig = Rig::new(bench)?;
    let (len, mut y) = (rig.x.len(), bench.gpu.zeroed::<f32>(rig.x.len())?);
    let seconds =
        rig.measure(len, |stream| rig.ops.launch_normal(stream, &mut y, Philox::new(2)))?;
    let variance = y.to_vec()?.into_iter().map(|x| f64::from(x * x)).sum::<f64>() / len as f64;
    require((variance - 1.0).abs() < 0.01, "the draw")?;
    let [ours, copy] = seconds.map(|seconds| gigabytes_per_second(4 * len, seconds));
    bench.report("random", "GB/s", ours, COPY, copy);
    Ok(())
}
