//! Rust kernels in graphs.

use simt::{Error, GpuBuffer, LaunchParams, Result};
use simt_test_rust_kernels::language::tickets;
use simt_test_rust_kernels::views::{add_four, divide, saxpy};

use crate::device;

#[test]
fn a_graph_branches_unless_a_kernel_has_pointers_or_a_static() -> Result<()> {
    let (device, one) = (device(), LaunchParams::new(1, 1));
    let (x, mut outputs) = (GpuBuffer::zeroed(1)?, [GpuBuffer::zeroed(1)?, GpuBuffer::zeroed(1)?]);
    let mut branches = |launch: &dyn Fn(&mut GpuBuffer<u32>) -> Result<()>| {
        device
            .gpu
            .capture(|_| outputs.iter_mut().try_for_each(launch))
            .map(|graph| graph.branches())
    };
    let (add_four, tickets, saxpy) = (add_four::load()?, tickets::load()?, saxpy::load()?);
    assert_eq!(branches(&|y| add_four.launch(one, (&x, y)))?, 2);
    assert_eq!(branches(&|y| tickets.launch(one, (y,)))?, 1);
    // SAFETY: the kernel touches no element.
    let scale = |saxpy: &saxpy, y: &mut GpuBuffer<u32>| unsafe {
        saxpy.launch(one, (0, 1.0, x.as_slice().cast::<f32>()?, y.as_slice_mut().cast::<f32>()?))
    };
    assert_eq!(branches(&|y| scale(&saxpy, y))?, 1);
    // SAFETY: as above.
    let saxpy = unsafe { saxpy.assume_tracked() };
    assert_eq!(branches(&|y| scale(&saxpy, y))?, 2);
    Ok(())
}

#[test]
fn a_panic_after_an_update_of_a_graph_poisons_the_new_output_alone() -> Result<()> {
    let (device, divide, one) = (device(), divide::load()?, LaunchParams::new(1, 1));
    let (mut old, mut new) = (GpuBuffer::zeroed(1)?, GpuBuffer::zeroed(1)?);
    let mut graph =
        device.gpu.capture(|s| s.label("divide", || divide.launch(one, (3, &mut old))))?;
    (0..6).try_for_each(|_| graph.replay())?;
    graph.update("divide", || divide.launch(one, (0, &mut new)))?;
    graph.replay()?;
    assert!(matches!(new.to_vec(), Err(Error::KernelPanic(_))));
    assert_eq!(old.to_vec()?, [4]);
    Ok(())
}

#[test]
fn an_update_may_give_a_launch_a_second_dimension() -> Result<()> {
    let (device, divide, mut output) = (device(), divide::load()?, GpuBuffer::zeroed(4)?);
    let (line, square) = (LaunchParams::new(1, 2), LaunchParams::new((1, 2), 2));
    let mut graph =
        device.gpu.capture(|s| s.label("divide", || divide.launch(line, (3, &mut output))))?;
    graph.replay()?;
    assert_eq!(output.to_vec()?, [4, 4, 0, 0]);
    graph.update("divide", || divide.launch(square, (4, &mut output)))?;
    graph.replay()?;
    assert_eq!(output.to_vec()?, [3; 4]);
    Ok(())
}
