//! Passes three numbers through both kinds of kernel and a collective, and prints what comes out.

mod kernels;
mod saxpy {
    include!(concat!(env!("OUT_DIR"), "/saxpy.rs"));
}

use std::time::Duration;

use simt::{Gpu, GpuBuffer, GpuModule, Kernel, LaunchParams, PhysicalGpu};
use simt_collectives::{Communicator, ReduceOp};

fn main() -> simt::Result<()> {
    let gpu = Gpu::new(PhysicalGpu::any_or_cpu()?)?;
    let _scope = gpu.lock()?;
    let params = LaunchParams::for_elements(3);

    let module = GpuModule::load(&saxpy::BUNDLE)?;
    let saxpy = Kernel::<(u32, f32, *const f32, *mut f32)>::new(&module, "saxpy")?;
    let x = GpuBuffer::from_slice(&[1.0, 2.0, 3.0])?;
    let mut y = GpuBuffer::from_slice(&[10.0, 20.0, 30.0])?;
    // SAFETY: saxpy touches the first 3 elements of x and y.
    unsafe { saxpy.launch(params, (3, 2.0, &x, &mut y))? };

    let mut halves = GpuBuffer::zeroed(3)?;
    kernels::halve::load()?.launch(params, (&y, &mut halves))?;

    let alone = Communicator::for_gpus(&[gpu.clone()], Duration::from_secs(60))?;
    alone[0].all_reduce(&gpu.default_stream(), &mut y, &halves, ReduceOp::Sum)?;

    print!("{:?}", y.to_vec()?);
    for image in saxpy::BUNDLE.images().iter().chain(kernels::halve::bundle().images()) {
        print!(" {}", image.target());
    }
    println!();
    Ok(())
}
