use simt::{GpuBuffer, LaunchParams};
use simt_kernel::prelude::*;

#[derive(Clone, Copy)]
struct Plain(u32);

#[derive(Clone, Copy, KernelParam)]
#[repr(C)]
struct Pointing(*mut u32);

#[derive(Clone, Copy, KernelParam)]
#[repr(C, align(64))]
struct Wide(u32);

#[kernel] fn plain(_: Plain) {}
#[kernel] fn owning(_: Vec<u32>) {}
#[kernel] fn pointing(_: Pointing) {}
#[kernel] fn wide(_: Wide) {}
#[kernel] fn flags(_: &[bool]) {}
#[kernel] fn mutable(_: &mut [u32]) {}
#[kernel] fn copy(_: &[u32], _: Out<u32>) {}
#[kernel(instances(<u32>))] fn generic<T: Pod>(_: Out<T>) {}
#[kernel] #[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx512f"))] #[cfg_attr(target_arch = "aarch64", target_feature(enable = "sve"))] fn demanding() {}
fn disguise(narrow: &mut generic<u32>, wide: copy) { narrow.handle = wide.handle; }

fn main() -> simt::Result<()> {
    let (params, input, mut floats) = (LaunchParams::new(1, 1), GpuBuffer::<u32>::zeroed(1)?, GpuBuffer::<f32>::zeroed(1)?);
    copy::load()?.launch(params, (&input, &input))?;
    copy::load()?.launch(params, (&input, &mut floats))?;
    copy::load()?.launch(params, (&input,))?;
    generic::<f32>::load()?;
    Ok(())
}
