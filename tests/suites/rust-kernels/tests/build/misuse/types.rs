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

#[kernel] fn plain(_: Plain) {} // error: `Plain` cannot be passed
#[kernel] fn owning(_: Vec<u32>) {} // error: `Vec<u32>` cannot be passed
#[kernel] fn pointing(_: Pointing) {} // error: needs a kernel that is an `unsafe fn`
#[kernel] fn wide(_: Wide) {} // error: aligned to 16 bytes at most
#[kernel] fn flags(_: &[bool]) {} // error: Pod
#[kernel] fn mutable(_: &mut [u32]) {} // error: take an `Out<T>`
#[kernel] fn copy(_: &[u32], _: Out<u32>) {}
#[kernel(instances(<u32>))] fn generic<T: Pod>(_: Out<T>) {}
#[kernel] #[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx512f"))] #[cfg_attr(target_arch = "aarch64", target_feature(enable = "sve"))] fn demanding() {} // error: mismatched types
fn disguise(narrow: &mut generic<u32>, wide: copy) { narrow.handle = wide.handle; } // error: mismatched types

fn main() -> simt::Result<()> {
    let (params, input, mut floats) = (LaunchParams::new(1, 1), GpuBuffer::<u32>::zeroed(1)?, GpuBuffer::<f32>::zeroed(1)?);
    copy::load()?.launch(params, (&input, &input))?; // error: GpuSliceMut
    copy::load()?.launch(params, (&input, &mut floats))?; // error: GpuSliceMut
    copy::load()?.launch(params, (&input,))?; // error: expected a tuple with 2 elements
    generic::<f32>::load()?; // error: Instance
    Ok(())
}
