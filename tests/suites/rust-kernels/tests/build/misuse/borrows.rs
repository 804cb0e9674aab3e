use simt::{GpuBuffer, LaunchParams};
use simt_kernel::prelude::*;

#[kernel] fn keeps(_: &'static [u32]) {}
#[kernel] fn twice(mut out: Out<u32>) { let first = out.get_mut(); out[0] = 1; drop(first); }
#[kernel] fn copy(_: &[u32], _: Out<u32>) {}
#[kernel] fn tiled(_: Shared<[u32; 4]>) {}
#[kernel] fn pointer(_: *mut u32) {}
#[kernel] unsafe fn demanding() {}

fn aliases(params: LaunchParams<'_>, mut both: GpuBuffer<u32>) -> simt::Result<()> {
    copy::load()?.launch(params, (&both, &mut both))
}

fn launches(params: LaunchParams<'_>, mut buffer: GpuBuffer<u32>) -> simt::Result<()> {
    tiled::load()?.launch(params, ())?;
    pointer::load()?.launch(params, (&mut buffer,))?;
    demanding::load()?.launch(params, ())
}

fn main() {}
