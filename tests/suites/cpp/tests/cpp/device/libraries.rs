//! Cooperative groups, CUB and `nvcuda::wmma`.

use simt::{GpuModule, Kernel, LaunchParams, Result, Source};

use super::{GPU, assert_report, self_check, upload};

macro_rules! source {
    ($name:literal) => {
        Source::new($name, include_str!(concat!("../../../kernels/", $name)))
    };
}

fn compile(source: Source) -> GpuModule {
    let source = source.header("check.h", include_str!("../../../kernels/check.h"));
    GPU.compile(&source).unwrap_or_else(|error| panic!("{error}"))
}

#[test]
fn cooperative_groups() -> Result<()> {
    let module = compile(source!("groups.cu"));
    self_check(Kernel::new(&module, "tiles")?, 96, 1, 34)?;
    self_check(Kernel::new(&module, "coalesced")?, 96, 1, 9)?;

    let whole_grid = Kernel::<(*mut i32, *mut i32)>::new(&module, "whole_grid")?.cooperative();
    let (mut report, mut slots) = (upload(&[0, 0]), GPU.zeroed(2 * 40)?);
    // SAFETY: each thread has a slot.
    unsafe { whole_grid.launch(LaunchParams::new(2, 40), (&mut report, &mut slots))? };
    assert_report(&report.to_vec()?, 2 * 40 * 4);
    Ok(())
}

#[test]
fn cub() -> Result<()> {
    // Blocks of less than a warp, of whole warps, and with a ragged last one.
    let blocks = [20, 64, 80].map(|threads| (threads, format!("blocks<{threads}>")));
    let names = blocks.iter().map(|(_, name)| name);
    let module = compile(names.fold(source!("cub.cu"), Source::instantiate));
    self_check(Kernel::new(&module, "warps")?, 96, 1, 9)?;
    for (threads, name) in blocks {
        self_check(Kernel::new(&module, &name)?, threads, 1, 9)?;
    }
    Ok(())
}

#[test]
fn matrix_fragments() -> Result<()> {
    let module = compile(source!("wmma.cu"));
    // With all three warps at work, and with one of two that may share a wave.
    self_check(Kernel::new(&module, "products")?, 96, 0b111, 4)?;
    self_check(Kernel::new(&module, "products")?, 96, 0b010, 1)
}
