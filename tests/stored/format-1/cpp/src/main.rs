mod kernels {
    include!(concat!(env!("OUT_DIR"), "/scale.rs"));
}

use simt::{Gpu, GpuBuffer, GpuModule, LaunchParams, PhysicalGpu};

fn main() -> simt::Result<()> {
    for image in kernels::BUNDLE.images() {
        simt::inspect(image.bytes())?.iter().for_each(|info| println!("{info:?}"));
    }
    let gpu = Gpu::new(PhysicalGpu::any_or_cpu()?)?;
    let _scope = gpu.lock()?;
    let module = GpuModule::load(&kernels::BUNDLE)?;
    let (params, mut data) = (LaunchParams::for_elements(3), GpuBuffer::<f32>::zeroed(3)?);
    // SAFETY: both kernels touch the 3 elements of `data`.
    unsafe {
        kernels::fill_float(&module)?.launch(params, (3, 2.0, &mut data))?;
        kernels::scale(&module)?.launch(params, (3, &mut data))?;
    }
    println!("{:?}", data.to_vec()?);
    Ok(())
}
