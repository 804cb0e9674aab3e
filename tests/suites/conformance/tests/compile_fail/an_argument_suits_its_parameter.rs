use simt::*;

fn other_element(
    scale: Kernel<(f32, *mut f32)>,
    params: LaunchParams,
    x: GpuBuffer<u32>,
) -> Result<()> {
    unsafe { scale.launch(params, (2.0, &x)) }
}

fn constant_pointer(
    scale: Kernel<(f32, *mut f32)>,
    params: LaunchParams,
    x: GpuBuffer<f32>,
) -> Result<()> {
    unsafe { scale.launch(params, (2.0, x.as_ptr())) }
}

fn wider_scalar(
    scale: Kernel<(f32, *mut f32)>,
    params: LaunchParams,
    x: GpuBuffer<f32>,
) -> Result<()> {
    unsafe { scale.launch(params, (2.0f64, &x)) }
}

fn too_few(scale: Kernel<(f32, *mut f32)>, params: LaunchParams) -> Result<()> {
    unsafe { scale.launch(params, (2.0,)) }
}

fn main() {}
