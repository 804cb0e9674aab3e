//! `scan`, `select` and `sort` beside CUB on the same inputs, and `top_k` beside a whole sort.
//!
//! The baseline is `primitives.cu`, which nvcc builds here. CUB gets its scratch memory beforehand,
//! while simt takes its own from the pool in each call.

use std::ffi::c_void;
use std::process::Command;
use std::{fs, ptr};

use libloading::Library;
use simt::{BufferUse, GpuBuffer, GpuStream};
use simt_ops::{Input, Layout, OpLauncher, ReduceOp, ScanKind, ShortOutput, SortOrder};

use crate::harness::{Bench, BenchResult, Group, Needs, medians};
use crate::raw::Handle;

pub const GROUPS: &[Group] = &[
    Group { name: "scan", needs: Needs::Nvcc, run: |bench| versus_cub(bench, Kind::Scan) },
    Group { name: "select", needs: Needs::Nvcc, run: |bench| versus_cub(bench, Kind::Select) },
    Group { name: "sort", needs: Needs::Nvcc, run: |bench| versus_cub(bench, Kind::Sort) },
    Group { name: "top_k", needs: Needs::Nothing, run: top_k },
];

const LEN: usize = 1 << 28;
const CALLS: u32 = 4;
const ROUNDS: usize = 9;

#[derive(Clone, Copy)]
enum Kind {
    Scan,
    Select,
    Sort,
}

/// `primitives.cu` has the same struct.
#[repr(C)]
struct Operands {
    x: *const c_void,
    mask: *const c_void,
    output: *mut c_void,
    count: *mut c_void,
    len: i32,
}

type Baseline = unsafe extern "C" fn(*mut c_void, &mut usize, &Operands, Handle) -> i32;

fn build_baseline(bench: &Bench, name: &str) -> BenchResult<Baseline> {
    let folder = tempfile::tempdir()?;
    let (source, library) = (folder.path().join("baseline.cu"), folder.path().join("baseline.so"));
    fs::write(&source, include_str!("primitives.cu"))?;
    let mut nvcc = Command::new("nvcc");
    nvcc.args(["-O3", "-std=c++17", "-shared", "-Xcompiler=-fPIC"]);
    nvcc.arg(format!("-arch={}", bench.gpu.properties().target));
    let built = nvcc.arg(&source).arg("-o").arg(&library).output()?;
    if !built.status.success() {
        let log = String::from_utf8_lossy(&built.stderr);
        return Err(format!("nvcc could not build the CUB baseline:\n{log}").into());
    }
    // SAFETY: it was just built from that source, where each function has this signature. It is
    // never unloaded.
    unsafe {
        Ok(*Box::leak(Box::new(Library::new(library)?)).get(format!("cub_{name}").as_bytes())?)
    }
}

/// Evenly spread bits, which are the same on every run.
fn noise(index: usize) -> u32 {
    let mixed = (index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ (mixed >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 32) as u32
}

/// The seconds of one call. An untimed one keeps the card busy while the others are enqueued.
fn time(stream: &GpuStream, mut call: impl FnMut() -> BenchResult) -> BenchResult<f64> {
    call()?;
    let start = stream.record()?;
    (0..CALLS).try_for_each(|_| call())?;
    let end = stream.record()?;
    end.sync()?;
    Ok(end.elapsed_since(&start)?.as_secs_f64() / f64::from(CALLS))
}

fn versus_cub(bench: &Bench, kind: Kind) -> BenchResult {
    let (name, target) = match kind {
        Kind::Scan => ("scan", 0.95),
        Kind::Select => ("select", 0.95),
        Kind::Sort => ("sort", 0.90),
    };
    let (gpu, baseline) = (&bench.gpu, build_baseline(bench, name)?);
    let (ops, stream) = (OpLauncher::new(gpu)?, gpu.stream()?);
    let x = gpu.buffer_from_slice(&Vec::from_iter((0..LEN).map(noise)))?;
    // The mask keeps a random half.
    let mask =
        gpu.buffer_from_slice(&Vec::from_iter((0..LEN).map(|i| (noise(LEN + i) & 1) as u8)))?;
    let (mut output, mut count) = (gpu.zeroed::<u32>(LEN)?, gpu.zeroed::<u32>(1)?);
    let (mut cub_output, mut cub_count) = (gpu.zeroed::<u32>(LEN)?, gpu.zeroed::<u32>(1)?);

    let mut with_simt = || {
        let output = &mut output;
        Ok(match kind {
            Kind::Scan => {
                ops.launch_scan_all(&stream, ReduceOp::Sum, ScanKind::Inclusive, output, &x)
            }
            Kind::Select => {
                ops.launch_compact(&stream, ShortOutput::Refuse, output, &mut count, &x, &mask)
            }
            Kind::Sort => ops.launch_sort(&stream, SortOrder::Ascending, output, &x),
        }?)
    };
    let mut call_cub = |scratch: &mut GpuBuffer<u8>| -> BenchResult<usize> {
        let mut bytes = scratch.len();
        let (output, count) = (BufferUse::write(&mut cub_output), BufferUse::write(&mut cub_count));
        let uses =
            [BufferUse::read(&x), BufferUse::read(&mask), output, count, BufferUse::write(scratch)];
        let [x, mask, output, count, scratch] = uses.map(|used| used.as_ptr());
        let operands = Operands { x, mask, output, count, len: LEN as i32 };
        let scratch = if bytes == 0 { ptr::null_mut() } else { scratch };
        // SAFETY: the buffers have the sizes that CUB is told, and are declared.
        match stream.with_uses(&uses, || unsafe {
            baseline(scratch, &mut bytes, &operands, stream.as_raw())
        })? {
            0 => Ok(bytes),
            status => Err(format!("CUB returned the CUDA error {status}").into()),
        }
    };
    let mut scratch = gpu.zeroed(call_cub(&mut gpu.zeroed(0)?)?)?;
    let mut with_cub = || call_cub(&mut scratch).map(drop);
    let seconds = medians(
        ROUNDS,
        [&mut || time(&stream, &mut with_simt), &mut || time(&stream, &mut with_cub)],
    )?;

    if count.to_vec()? != cub_count.to_vec()? || output.to_vec()? != cub_output.to_vec()? {
        return Err("simt's result differs from CUB's".into());
    }
    let [simt, cub] = seconds.map(|seconds| LEN as f64 / seconds / 1e9);
    eprintln!("{name}: {:.2} of CUB's rate, and the target is {target:.2}", simt / cub);
    bench.report(name, "G elements/s", simt, "CUB", cub);
    Ok(())
}

fn top_k(bench: &Bench) -> BenchResult {
    let gpu = &bench.gpu;
    let (ops, stream, order) = (OpLauncher::new(gpu)?, gpu.stream()?, SortOrder::Descending);
    for (name, rows, len, k) in [("top_k_logits", 4, 150_000, 50), ("top_k_short", 16_384, 64, 8)] {
        let logits = Vec::from_iter((0..rows * len).map(|i| noise(i) as i32 as f32 / 1e8));
        let (logits, layout) = (gpu.buffer_from_slice(&logits)?, Layout::contiguous(&[rows, len])?);
        let x = Input::new(&logits, &layout);
        let (mut largest, mut first) = (gpu.zeroed::<f32>(rows * k)?, gpu.zeroed::<u32>(rows * k)?);
        let mut all = gpu.zeroed::<u32>(rows * len)?;
        let mut some = || Ok(ops.launch_top_k(&stream, order, &mut largest, &mut first, x, k)?);
        let mut whole = || Ok(ops.launch_argsort(&stream, order, &mut all, x)?);
        let [some, whole] =
            medians(ROUNDS, [&mut || time(&stream, &mut some), &mut || time(&stream, &mut whole)])?;
        if !first.to_vec()?.chunks(k).eq(all.to_vec()?.chunks(len).map(|row| &row[..k])) {
            return Err(format!("{name} differs from the start of the sorted rows").into());
        }
        bench.report(name, "us", some * 1e6, "argsort of the whole rows", whole * 1e6);
    }
    Ok(())
}
