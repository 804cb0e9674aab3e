//! A second program for the stored Rust package, whose kernels take no hidden argument.

#[path = "../kernels.rs"]
#[allow(dead_code)]
mod kernels;

use simt::{Gpu, GpuBuffer, LaunchParams, PhysicalGpu};

fn show(buffers: &[&GpuBuffer<u32>]) {
    let outcome = |buffer: &&GpuBuffer<u32>| match buffer.to_vec() {
        Ok(values) => values[3].to_string(),
        Err(simt::Error::KernelPanic(panic)) => format!("{}:{}", panic.kernel, panic.line),
        Err(error) => panic!("{error}"),
    };
    println!("{}", Vec::from_iter(buffers.iter().map(outcome)).join(" "));
}

fn main() -> simt::Result<()> {
    let gpu = Gpu::new(PhysicalGpu::any_or_cpu()?)?;
    let (add_step, streams) = (kernels::add_step::load_on(&gpu)?, [gpu.stream()?, gpu.stream()?]);
    let input = gpu.buffer_from_slice(&[1, 2, 3, 4])?;
    let [mut a, mut b, mut c, mut d, mut e] = [(); 5].map(|()| gpu.zeroed(4).unwrap());
    let add = |stream: usize, len: usize, output: &mut GpuBuffer<u32>| {
        add_step.launch(LaunchParams::new(1, 4).on(&streams[stream]), (input.slice(..len)?, output))
    };
    add(0, 4, &mut a)?;
    add(0, 2, &mut b)?;
    add(1, 4, &mut c)?;
    add(1, 3, &mut d)?;
    add(0, 4, &mut e)?;
    show(&[&a, &b, &c, &d, &e]);

    let (good, bad) = (gpu.capture(|_| add(0, 4, &mut a))?, gpu.capture(|_| add(0, 1, &mut c))?);
    b.fill(0)?;
    good.replay_on(&streams[0])?;
    bad.replay_on(&streams[1])?;
    add(0, 4, &mut b)?;
    good.replay_on(&streams[0])?;
    show(&[&a, &b, &c]);
    Ok(())
}
