//! Kernels of a small model beside their twins in C++: their speed, and their first launches.

use std::env;
use std::process::Command;

use simt::{GpuBuffer, LaunchParams, Pod, f16};

use super::gpt_kernels as rust;
use crate::harness::{Bench, BenchResult, medians, time};

mod cpp {
    include!(concat!(env!("OUT_DIR"), "/gpt.rs"));
}

/// GPT-2's vocabulary, and its width.
const ROWS: usize = 50257;
const COLUMNS: usize = 768;

/// Tells a child which language to time.
const ROLE: &str = "SIMT_BENCH_LANGUAGE";

/// Small whole numbers, whose products are exact whether or not they are fused.
fn pattern<T: Pod>(len: usize, convert: fn(f32) -> T) -> simt::Result<GpuBuffer<T>> {
    let period = [-3.0, -2.0, -1.0, 0.0, 1.0, 2.0, 3.0].map(convert);
    GpuBuffer::from_slice(&period.repeat(len.div_ceil(period.len()))[..len])
}

pub fn run(bench: &Bench) -> BenchResult {
    let (module, len) = (bench.gpu.load(&cpp::BUNDLE)?, ROWS * COLUMNS);
    let (x, w) = (pattern(len, f32::from)?, pattern(len, f16::from_f32)?);
    let params = LaunchParams::for_elements(len);

    let (ours, twin) = (rust::gelu::load()?, cpp::gelu(&module)?);
    compare(
        bench,
        ("rust_gelu", 8 * len),
        len,
        |y| ours.launch(params, (&x, y)),
        // SAFETY: both buffers have `len` elements.
        |y| unsafe { twin.launch(params, (len as u32, &x, y)) },
    )?;

    let (ours, twin) = (rust::half_axpy::load()?, cpp::half_axpy(&module)?);
    compare(
        bench,
        ("rust_half", 6 * len),
        len,
        |y| ours.launch(params, (&w, y)),
        // SAFETY: both buffers have `len` elements.
        |y| unsafe { twin.launch(params, (len as u32, &w, y)) },
    )?;

    let (ours, twin) = (rust::gemv::load()?, cpp::gemv(&module)?);
    let (x, params) = (x.slice(..COLUMNS)?, LaunchParams::for_elements(32 * ROWS));
    let (x_eights, w_eights, no_bias) = (x.cast()?, w.slice(..)?.cast()?, std::ptr::null::<f32>());
    compare(
        bench,
        ("rust_gemv", 2 * len),
        ROWS,
        // SAFETY: `y` has an element for each row.
        |y| unsafe { ours.launch(params, (ROWS as u32, x_eights, w_eights, y)) },
        // SAFETY: the same, and `w` has that many rows, each as long as `x`.
        |y| unsafe { twin.launch(params, (ROWS as i32, COLUMNS as i32, x, &w, no_bias, y)) },
    )
}

/// Times two kernels that each move `bytes` for an output of `len`, and checks that they agree.
fn compare<T: Pod + Into<f32>>(
    bench: &Bench,
    (name, bytes): (&str, usize),
    len: usize,
    rust: impl Fn(&mut GpuBuffer<T>) -> simt::Result<()>,
    cpp: impl Fn(&mut GpuBuffer<T>) -> simt::Result<()>,
) -> BenchResult {
    // The kernels are short, so it takes many to hide the wait after them.
    const REPEATS: usize = 50;
    let (mut ours, mut theirs) = (GpuBuffer::zeroed(len)?, GpuBuffer::zeroed(len)?);
    let repeat = |launch: &dyn Fn(&mut GpuBuffer<T>) -> simt::Result<()>, output: &mut _| {
        time(|| {
            Ok((0..REPEATS).try_for_each(|_| launch(output)).and_then(|()| bench.gpu.sync())?)
        })
    };
    let [rust, cpp] =
        medians(9, [&mut || repeat(&rust, &mut ours), &mut || repeat(&cpp, &mut theirs)])?
            .map(|seconds| (bytes * REPEATS) as f64 / seconds / 1e9);
    let is_near = |(a, b): (T, T)| (a.into() - b.into()).abs() <= 1e-6;
    if !ours.to_vec()?.into_iter().zip(theirs.to_vec()?).all(is_near) {
        return Err(format!("the results of {name} differ between Rust and C++").into());
    }
    bench.report(name, "GB/s", rust, "CUDA C++", cpp);
    Ok(())
}

/// The time to load the three kernels, launch each and wait, in a process that has loaded none. Both
/// languages have the same kinds of image, and the driver's cache is off.
pub fn first_launches(bench: &Bench) -> BenchResult {
    let Ok(role) = env::var(ROLE) else {
        let timed = |role| {
            let mut child = Command::new(env::current_exe()?);
            child.arg("rust_first_launches").env(ROLE, role).env("CUDA_CACHE_DISABLE", "1");
            match child.output()? {
                done if done.status.success() => {
                    Ok(str::from_utf8(&done.stdout)?.trim().parse()?)
                }
                failed => Err(String::from_utf8_lossy(&failed.stderr).into()),
            }
        };
        let [rust, cpp] = medians(5, [&mut || timed("rust"), &mut || timed("cpp")])?;
        bench.report("rust_first_launches", "ms", rust * 1e3, "CUDA C++", cpp * 1e3);
        return Ok(());
    };
    let (x, w) = (pattern(COLUMNS, f32::from)?, pattern(COLUMNS, f16::from_f32)?);
    let (mut y, mut z) = (GpuBuffer::zeroed(COLUMNS)?, GpuBuffer::zeroed(COLUMNS)?);
    let (params, n) = (LaunchParams::for_elements(COLUMNS), COLUMNS as u32);
    bench.gpu.sync()?;
    let seconds = time(|| {
        if role == "rust" {
            rust::gelu::load()?.launch(params, (&x, &mut y))?;
            rust::half_axpy::load()?.launch(params, (&w, &mut z))?;
            let (x, w) = (x.slice(..)?.cast()?, w.slice(..)?.cast()?);
            // SAFETY: `y` has room for one row.
            unsafe { rust::gemv::load()?.launch(params, (1, x, w, &mut y)) }?;
        } else {
            let (module, no_bias) = (bench.gpu.load(&cpp::BUNDLE)?, std::ptr::null::<f32>());
            // SAFETY: each buffer has `n` elements, which are one row.
            unsafe {
                cpp::gelu(&module)?.launch(params, (n, &x, &mut y))?;
                cpp::half_axpy(&module)?.launch(params, (n, &w, &mut z))?;
                cpp::gemv(&module)?.launch(params, (1, n as i32, &x, &w, no_bias, &mut y))?;
            }
        }
        Ok(bench.gpu.sync()?)
    })?;
    println!("{seconds}");
    Ok(())
}
