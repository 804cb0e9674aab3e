//! Rust kernels in graphs.

use simt::{Error, GpuBuffer, LaunchParams, Result};
use simt_test_rust_kernels::views::divide;

use crate::device;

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
