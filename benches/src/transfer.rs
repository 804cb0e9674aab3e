//! Copies across the bus: of slices, of every size, and overlapped with kernels.

use std::cell::RefCell;
use std::hint::black_box;

use cudarc::driver::CudaContext;
use simt::{BufferUse, Kernel, LaunchParams};
use simt_examples::{KERNELS, SAXPY_ELEMENTS_PER_THREAD};

use crate::harness::{Bench, BenchResult, Group, Needs, gigabytes_per_second, medians, time};
use crate::raw::{Raw, check};

pub const GROUPS: &[Group] = &[
    Group { name: "pageable", needs: Needs::Cuda, run: pageable },
    Group { name: "copy_sizes", needs: Needs::Cuda, run: copy_sizes },
    Group { name: "pipeline_overlap", needs: Needs::Cuda, run: pipeline_overlap },
];

const GIB: usize = 1 << 30;

fn pageable(bench: &Bench) -> BenchResult {
    let (gpu, stream, raw) = (&bench.gpu, bench.gpu.stream()?, Raw::load()?);
    let mut host: Vec<u8> = (0..GIB).map(|index| (index % 251) as u8).collect();
    let (mut device, other, pinned) =
        (gpu.zeroed::<u8>(GIB)?, gpu.zeroed::<u8>(GIB)?, gpu.pinned_zeroed::<u8>(GIB)?);
    let (other, pinned, handle) =
        (other.as_ptr().cast_mut().cast(), pinned.as_ptr().cast_mut().cast(), stream.as_raw());
    let rate = |seconds| gigabytes_per_second(GIB, seconds);
    let wait = |status| check(status).and_then(|()| Ok(stream.sync()?));

    // SAFETY: both buffers have GIB bytes, and outlive the wait.
    let up_pinned = || wait(unsafe { (raw.cuMemcpyHtoDAsync_v2)(other, pinned, GIB, handle) });
    let mut up = || Ok(device.upload(&host).and_then(|()| gpu.sync())?);
    let [simt, best] = medians(15, [&mut || time(&mut up), &mut || time(up_pinned)])?.map(rate);
    bench.report("upload_pageable", "GB/s", simt, "a pinned copy", best);

    // SAFETY: as above.
    let down_pinned = || wait(unsafe { (raw.cuMemcpyDtoHAsync_v2)(pinned, other, GIB, handle) });
    host.fill(0);
    let mut down = || Ok(device.download(&mut host)?);
    let [simt, best] = medians(15, [&mut || time(&mut down), &mut || time(down_pinned)])?.map(rate);
    bench.report("download_pageable", "GB/s", simt, "a pinned copy", best);

    let theirs = CudaContext::new(gpu.physical().index() as usize)?.default_stream();
    let their_buffer = theirs.alloc_zeros::<u8>(GIB)?;
    // Freeing the vector is not part of making it.
    let vector_time = |make: &dyn Fn() -> BenchResult<Vec<u8>>| {
        let mut kept = None;
        time(|| make().map(|vector| kept = Some(black_box(vector))))
    };
    let [simt, cudarc] = medians(
        3,
        [&mut || vector_time(&|| Ok(device.to_vec()?)), &mut || {
            vector_time(&|| Ok(theirs.clone_dtoh(&their_buffer)?))
        }],
    )?
    .map(rate);
    bench.report("to_vec_vs_cudarc", "GB/s", simt, "cudarc", cudarc);
    if device.slice(GIB - 1..)?.to_vec()? == [host[GIB - 1]]
        && host[GIB - 1] == ((GIB - 1) % 251) as u8
    {
        Ok(())
    } else {
        Err("the bytes changed on their way".into())
    }
}

fn copy_sizes(bench: &Bench) -> BenchResult {
    let (gpu, raw) = (&bench.gpu, Raw::load()?);
    let host = RefCell::new(vec![1u8; GIB]);
    let mut device = gpu.zeroed::<u8>(GIB)?;
    let address = BufferUse::write(&mut device).as_ptr();
    let mut worst = (0.0, 1.0, String::new());
    // Every second power of two, and every one around the size where staging begins.
    for bytes in (2..=30)
        .filter(|power| power % 2 == 0 || (23..26).contains(power))
        .map(|power| 1usize << power)
    {
        // One small copy's time jumps between two values, so a sample is the mean of several.
        let batch = ((1 << 20) / bytes).clamp(1, 16);
        let rounds = ((512 << 20) / bytes / batch).clamp(3, 1001);
        let sample = |copy: &mut dyn FnMut() -> BenchResult| {
            let seconds = time(|| (0..batch).try_for_each(|_| copy()))?;
            gpu.sync()?;
            Ok(seconds / batch as f64 * 1e6)
        };
        let mut view = device.slice_mut(..bytes)?;
        let start = host.borrow_mut().as_mut_ptr().cast();
        // SAFETY: both ranges have at least `bytes` bytes, and no other work is pending on them.
        let mut up_raw = || check(unsafe { (raw.cuMemcpyHtoD_v2)(address, start, bytes) });
        // SAFETY: as above.
        let mut down_raw = || check(unsafe { (raw.cuMemcpyDtoH_v2)(start, address, bytes) });
        let mut up = || Ok(view.upload(&host.borrow()[..bytes])?);
        let up = medians(rounds, [&mut || sample(&mut up), &mut || sample(&mut up_raw)])?;
        let mut down = || Ok(view.download(&mut host.borrow_mut()[..bytes])?);
        let down = medians(rounds, [&mut || sample(&mut down), &mut || sample(&mut down_raw)])?;
        eprintln!(
            "copy_sizes: {bytes:>10} bytes, us for simt and the driver: up {up:.2?}, down {down:.2?}"
        );
        for (call, [simt, driver]) in [("cuMemcpyHtoD", up), ("cuMemcpyDtoH", down)] {
            if simt / driver > worst.0 / worst.1 {
                worst = (simt, driver, format!("{call} of {bytes} bytes"));
            }
        }
    }
    bench.report("copy_sizes", "us", worst.0, &worst.2, worst.1);
    Ok(())
}

fn pipeline_overlap(bench: &Bench) -> BenchResult {
    const LEN: usize = 4 << 20;
    const BATCHES: usize = 128;
    let gpu = &bench.gpu;
    let saxpy = Kernel::<(u32, f32, *const f32, *mut f32)>::new(&gpu.load(&KERNELS)?, "saxpy")?;
    let (up, compute, down) = (gpu.stream()?, gpu.stream()?, gpu.stream()?);
    let slot = || -> BenchResult<_> {
        Ok((
            gpu.pinned_zeroed::<f32>(LEN)?,
            gpu.zeroed::<f32>(LEN)?,
            gpu.zeroed::<f32>(LEN)?,
            gpu.pinned_zeroed::<f32>(LEN)?,
        ))
    };
    let slots = RefCell::new([slot()?, slot()?]);
    let params = LaunchParams::for_elements(LEN / SAXPY_ELEMENTS_PER_THREAD).on(&compute);
    let run = |[uploads, launches, downloads]: [bool; 3]| {
        let mut slots = slots.borrow_mut();
        time(|| {
            for batch in 0..BATCHES {
                let (input, x, y, output) = &mut slots[batch % 2];
                if uploads {
                    up.copy(&mut *x, &*input)?;
                }
                if launches {
                    // SAFETY: saxpy touches the first LEN elements of x and y.
                    unsafe { saxpy.launch(params, (LEN as u32, 2.0, &*x, &mut *y)) }?;
                }
                if downloads {
                    down.copy(output, &*y)?;
                }
            }
            Ok(gpu.sync()?)
        })
    };
    let [all, upload, kernel, download, both_ways] = medians(
        9,
        [
            &mut || run([true, true, true]),
            &mut || run([true, false, false]),
            &mut || run([false, true, false]),
            &mut || run([false, false, true]),
            &mut || run([true, false, true]),
        ],
    )?
    .map(|seconds| gigabytes_per_second(BATCHES * LEN * size_of::<f32>(), seconds));
    eprintln!(
        "pipeline_overlap: GB/s alone: upload {upload:.1}, kernel {kernel:.1}, download {download:.1}; \
         unrelated copies both ways at once: {both_ways:.1}"
    );
    bench.report(
        "pipeline_overlap",
        "GB/s",
        all,
        "its slowest stage alone",
        upload.min(kernel).min(download),
    );
    Ok(())
}
