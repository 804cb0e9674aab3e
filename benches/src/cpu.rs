//! The CPU back end beside plain loops on the same cores. These run whatever the device under test.

use std::hint::black_box;
use std::thread;

use simt::{
    Bundle, ComputeApi, Gpu, GpuModule, HostKernel, Kernel, KernelArgs, LaunchParams, PhysicalGpu,
    Source, Untyped, bf16, f16, host_kernel,
};

use half::slice::HalfFloatSliceExt;
use simt_ops::{Element, OpLauncher};

use crate::harness::{Bench, BenchResult, Group, Needs, medians, report, time};

pub const GROUPS: &[Group] = &[
    Group { name: "cpu_saxpy", needs: Needs::HostCompiler, run: saxpy },
    Group { name: "cpu_reduce", needs: Needs::HostCompiler, run: reduce },
    Group { name: "cpu_check", needs: Needs::HostCompiler, run: check },
    Group { name: "cpu_cast", needs: Needs::Nothing, run: cast },
];

const BLOCK: usize = 256;

static HOST_KERNELS: [HostKernel; 1] =
    [host_kernel!("saxpy", |thread, n: u32, a: f32, x: *const f32, y: *mut f32| {
        let i = thread.global_x();
        if i < n as usize {
            // SAFETY: the launch passes n elements of x and of y.
            unsafe { *y.add(i) += a * *x.add(i) }
        }
    })];
// SAFETY: there are no images for the host kernel to differ from.
static RUST_KERNELS: Bundle = unsafe { Bundle::new(&[], &HOST_KERNELS) };

fn open() -> BenchResult<(Gpu, GpuModule)> {
    let cpu = Gpu::new(PhysicalGpu::get(ComputeApi::Cpu, 0)?)?;
    let _scope = cpu.lock()?;
    let module = GpuModule::compile(&Source::new("cpu.cu", include_str!("cpu.cu")))?;
    Ok((cpu.clone(), module))
}

/// The length of each core's share of `len` elements.
fn share(len: usize) -> BenchResult<usize> {
    Ok(len.div_ceil(thread::available_parallelism()?.get()))
}

fn saxpy(_: &Bench) -> BenchResult {
    const LEN: usize = 1 << 26;
    const ROUNDS: usize = 20;
    let (cpu, cpp) = open()?;
    let (xs, mut ys, share) = (vec![1.0f32; LEN], vec![0.0f32; LEN], share(LEN)?);
    let x = cpu.buffer_from_slice(&xs)?;
    let mut plain_loop = || {
        thread::scope(|scope| {
            for (xs, ys) in xs.chunks(share).zip(ys.chunks_mut(share)) {
                let a = black_box(2.0);
                scope.spawn(move || ys.iter_mut().zip(xs).for_each(|(y, x)| *y += a * x));
            }
        });
        Ok(())
    };
    for (name, module) in [("cpu_saxpy", cpp), ("cpu_saxpy_rust", cpu.load(&RUST_KERNELS)?)] {
        let kernel = Kernel::<(u32, f32, *const f32, *mut f32)>::new(&module, "saxpy")?;
        let mut y = cpu.zeroed::<f32>(LEN)?;
        let mut launch = || {
            // SAFETY: saxpy touches the first LEN elements of x and y.
            unsafe {
                kernel.launch(LaunchParams::for_elements(LEN), (LEN as u32, 2.0, &x, &mut y))
            }?;
            Ok(cpu.sync()?)
        };
        let [simt, plain] =
            medians(ROUNDS, [&mut || time(&mut launch), &mut || time(&mut plain_loop)])?
                .map(|seconds| seconds * 1e9 / LEN as f64);
        let ys = y.to_vec()?;
        if ys[0] < 2.0 * ROUNDS as f32 || ys.iter().any(|&y| y != ys[0]) {
            return Err(format!("{name} gave a wrong result").into());
        }
        report(&cpu.properties().name, name, "ns/element", simt, "a plain parallel loop", plain);
    }
    Ok(())
}

fn reduce(_: &Bench) -> BenchResult {
    const LEN: usize = 1 << 20;
    /// The plain loop is so much faster that over `LEN` it would mostly time starting its threads.
    const PLAIN_LEN: usize = 1 << 26;
    let (cpu, module) = open()?;
    let (device, share) = (&cpu.properties().name, share(PLAIN_LEN)?);
    let (input, mut total) = (cpu.buffer_from_slice(&vec![3u32; LEN])?, cpu.zeroed::<u32>(1)?);
    let mut launch = |name: &str, len: usize| -> BenchResult {
        let kernel = Kernel::<(*const u32, *mut u32)>::new(&module, name)?;
        total.fill(0)?;
        let params = LaunchParams::new(len / BLOCK, BLOCK);
        // SAFETY: each thread reads one element of the input, and each block adds to the total.
        unsafe { kernel.launch(params, (&input, &mut total)) }?;
        let is_right = total.to_vec()? == [3 * len as u32];
        if is_right { Ok(()) } else { Err(format!("{name} gave a wrong sum").into()) }
    };

    cpu.trim()?;
    let mut peak_of = |len| peak_during(|| (0..3).try_for_each(|_| launch("cpu_reduce", len)));
    match (peak_of(LEN / 16)?, peak_of(LEN)?) {
        (Some(small), Some(large)) => {
            report(device, "cpu_reduce_memory", "MiB", large, "a grid 16 times smaller", small);
        }
        _ => eprintln!("skipped cpu_reduce_memory: it needs /proc/self/clear_refs"),
    }

    let values = vec![3u32; PLAIN_LEN];
    let plain_sum = || {
        thread::scope(|scope| {
            for values in values.chunks(share) {
                scope.spawn(|| black_box(black_box(&*values).iter().sum::<u32>()));
            }
        });
        Ok(())
    };
    for name in ["cpu_reduce", "cpu_reduce_shuffles"] {
        let [simt, plain] =
            medians(7, [&mut || time(|| launch(name, LEN)), &mut || time(plain_sum)])?;
        let (simt, plain) = (simt * 1e9 / LEN as f64, plain * 1e9 / PLAIN_LEN as f64);
        report(device, name, "ns/element", simt, "a plain parallel loop", plain);
    }
    Ok(())
}

fn cast(_: &Bench) -> BenchResult {
    cast_and_back::<f16>("cpu_cast")?;
    cast_and_back::<bf16>("cpu_cast_bf16")
}

/// A cast to f32 and back, beside the `half` crate's conversion of as many f16s on the same cores.
fn cast_and_back<T: Element + PartialEq>(name: &str) -> BenchResult {
    const LEN: usize = 1 << 24;
    let cpu = Gpu::new(PhysicalGpu::get(ComputeApi::Cpu, 0)?)?;
    let (ops, stream, share) = (OpLauncher::new(&cpu)?, cpu.stream()?, share(LEN)?);
    // In either type, these bits are finite numbers.
    let halves = Vec::from_iter((0..LEN).map(|i| f16::from_bits((i % 0x7c00) as u16)));
    let x = cpu.buffer_from_slice(&halves)?.cast::<T>()?;
    let (mut wide, mut back) = (cpu.zeroed::<f32>(LEN)?, cpu.zeroed::<T>(LEN)?);
    let mut ours = || {
        ops.launch_cast(&stream, &mut wide, &x)?;
        ops.launch_cast(&stream, &mut back, &wide)?;
        Ok(stream.sync()?)
    };
    let (mut floats, mut narrow) = (vec![0f32; LEN], vec![f16::ZERO; LEN]);
    let mut theirs = || {
        thread::scope(|scope| {
            let outputs = floats.chunks_mut(share).zip(narrow.chunks_mut(share));
            for (halves, (floats, narrow)) in halves.chunks(share).zip(outputs) {
                scope.spawn(move || {
                    halves.convert_to_f32_slice(floats);
                    narrow.convert_from_f32_slice(floats);
                });
            }
        });
        Ok(())
    };
    let [simt, half] = medians(41, [&mut || time(&mut ours), &mut || time(&mut theirs)])?
        .map(|seconds| seconds * 1e9 / LEN as f64);
    if back.to_vec()? != x.to_vec()? || narrow != halves {
        return Err(format!("{name} gave a wrong result").into());
    }
    report(&cpu.properties().name, name, "ns/element", simt, "the half crate's slices", half);
    Ok(())
}

/// Checked kernels beside unchecked ones, and beside themselves at a tenth of the size.
fn check(_: &Bench) -> BenchResult {
    const LEN: usize = 10 << 19;
    let (cpu, unchecked) = open()?;
    let device = &cpu.properties().name;
    let checked = Gpu::checked_cpu()?.compile(&Source::new("cpu.cu", include_str!("cpu.cu")))?;
    // The seconds of one launch. The sums read the bits of x as integers.
    let run = |module: &GpuModule, name: &str, len: usize| {
        let (gpu, kernel) = (module.gpu(), Kernel::<Untyped>::new(module, name)?);
        let (x, mut y) = (gpu.buffer_from_slice(&vec![1f32; len])?, gpu.zeroed::<f32>(len)?);
        let mut args = KernelArgs::new();
        if name == "saxpy" {
            args.value(len as u32).value(2f32);
        }
        args.read(&x).write(&mut y);
        gpu.sync()?;
        time(|| {
            // SAFETY: each kernel touches at most `len` elements of x and y.
            unsafe { kernel.launch(LaunchParams::new(len / BLOCK, BLOCK), &args) }?;
            Ok(gpu.sync()?)
        })
    };
    for (name, kernel) in [
        ("cpu_check_saxpy", "saxpy"),
        ("cpu_check_reduce", "cpu_reduce"),
        ("cpu_check_shuffles", "cpu_reduce_shuffles"),
    ] {
        let [large, small, plain] = medians(
            3,
            [
                &mut || run(&checked, kernel, LEN),
                &mut || Ok(10.0 * run(&checked, kernel, LEN / 10)?),
                &mut || run(&unchecked, kernel, LEN),
            ],
        )?
        .map(|seconds| seconds * 1e9 / LEN as f64);
        report(device, name, "ns/element", large, "the same kernel unchecked", plain);
        report(
            device,
            &format!("{name}_growth"),
            "ns/element",
            large,
            "a tenth of the size",
            small,
        );
    }
    let peak_of = |len| {
        cpu.trim().and(checked.gpu().trim())?;
        let idle = peak_during(|| Ok(()))?;
        let peak = peak_during(|| run(&checked, "saxpy", len).map(drop))?;
        BenchResult::Ok(
            peak.zip(idle).map(|(peak, idle)| (peak - idle) * 1024.0 * 1024.0 / len as f64),
        )
    };
    // The allocator keeps freed blocks of under 32 MiB, whose reuse would not count.
    match (peak_of(20 * LEN)?, peak_of(2 * LEN)?) {
        (Some(large), Some(small)) => {
            report(device, "cpu_check_memory", "B/element", large, "a tenth of the size", small);
        }
        _ => eprintln!("skipped cpu_check_memory: it needs /proc/self/clear_refs"),
    }
    Ok(())
}

/// The most memory that is resident while `body` runs, in MiB, if the system tells.
fn peak_during(body: impl FnOnce() -> BenchResult) -> BenchResult<Option<f64>> {
    // Writing 5 there resets the peak.
    let is_reset = std::fs::write("/proc/self/clear_refs", "5").is_ok();
    body()?;
    Ok(peak_resident_mebibytes().filter(|_| is_reset))
}

fn peak_resident_mebibytes() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.split_whitespace().next()?.parse::<f64>().ok()? / 1024.0)
}
