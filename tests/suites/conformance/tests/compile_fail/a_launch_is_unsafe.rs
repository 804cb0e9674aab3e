use simt::*;

fn method(scale: Kernel<(f32, *mut f32)>, params: LaunchParams, x: GpuBuffer<f32>) -> Result<()> {
    scale.launch(params, (2.0, &x))
}

fn by_macro(scale: Kernel<(f32, *mut f32)>, x: GpuBuffer<f32>) -> Result<()> {
    launch!(scale, 1, 1, 0, None, 2.0, &x)
}

fn declared(module: GpuModule, params: LaunchParams) -> Result<()> {
    kernels! { struct K { fn f(); } }
    K::new(&module)?.f(params)
}

fn bundle() -> Result<()> {
    let _ = Bundle::new(&[], &[]);
    Ok(())
}

fn main() {}
