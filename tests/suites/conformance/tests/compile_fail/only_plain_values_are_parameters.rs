use simt::*;

fn reference(module: GpuModule) -> Result<()> {
    Kernel::<(&'static f32,)>::new(&module, "f")?;
    Ok(())
}

#[derive(Clone, Copy, KernelParam)]
struct NoLayout(u32);

#[derive(Clone, Copy, KernelParam)]
#[repr(C)]
struct Letter(char);

fn flags(gpu: Gpu) -> Result<()> {
    gpu.zeroed::<bool>(1)?;
    Ok(())
}

fn main() {}
