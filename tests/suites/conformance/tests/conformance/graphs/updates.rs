//! Changing a graph's launches without capturing again.

use simt::*;

use crate::fixture::{Fixture, Gate, capturing_fixture, refused};

/// Launches `y += a * x` over the whole of both.
fn saxpy(gpu: &Fixture, a: f32, x: &GpuBuffer<f32>, y: &GpuBuffer<f32>) -> Result<()> {
    unsafe { gpu.kernels.saxpy(LaunchParams::for_elements(x.len()), x.len() as u32, a, x, y) }
}

#[test]
fn an_update_changes_scalars_buffers_and_grids_of_later_replays_only() {
    let Some(gpu) = capturing_fixture() else { return };
    let [x, y] = [1.0, 0.0].map(|value| gpu.buffer_from_slice(&[value]).unwrap());
    let [long_x, long_y] = [2.0, 0.0].map(|value| gpu.buffer_from_slice(&[value; 300]).unwrap());
    let [stream] = gpu.streams();
    let graph = gpu.capture(|stream| {
        stream.label("outer", || stream.label("add", || saxpy(&gpu, 1.0, &x, &y)))?;
        saxpy(&gpu, 1000.0, &x, &y)?;
        stream.label("add", || saxpy(&gpu, 10.0, &x, &y))
    });
    let (mut graph, gate) = (graph.unwrap(), Gate::close(&stream));
    graph.replay_on(&stream).unwrap();
    let both = || saxpy(&gpu, 100.0, &x, &y).and(saxpy(&gpu, 3.0, &long_x, &long_y));
    graph.update("add", both).unwrap();
    graph.replay_on(&stream).unwrap();
    graph.update("outer", || saxpy(&gpu, 0.5, &x, &y)).unwrap();
    graph.replay_on(&stream).unwrap();
    gate.open();
    assert_eq!(y.to_vec().unwrap(), [1011.0 + 1100.0 + 1000.5]);
    assert_eq!(long_y.to_vec().unwrap(), [12.0; 300]);
}

#[test]
fn a_graph_keeps_its_new_buffers_and_lets_the_old_ones_go() {
    let Some(gpu) = capturing_fixture() else { return };
    let y = gpu.zeroed(1).unwrap();
    let add = |value| saxpy(&gpu, 1.0, &gpu.buffer_from_slice(&[value]).unwrap(), &y);
    let x = gpu.buffer_from_slice(&[1.0]).unwrap();
    let mut graph = gpu.capture(|s| s.label("add", || saxpy(&gpu, 1.0, &x, &y))).unwrap();
    drop(x);
    let used = gpu.pool_stats().used_bytes;
    for value in [2.0, 30.0] {
        let x = gpu.buffer_from_slice(&[value]).unwrap();
        graph.update("add", || saxpy(&gpu, 1.0, &x, &y)).unwrap();
        drop(x);
        add(0.0).unwrap();
        graph.replay().unwrap();
    }
    assert_eq!(y.to_vec().unwrap(), [32.0]);
    assert_eq!(gpu.pool_stats().used_bytes, used);
}

#[test]
fn a_refused_update_changes_nothing() {
    let Some(gpu) = capturing_fixture() else { return };
    let [x, y, mut other] = [1.0, 0.0, 0.0].map(|value| gpu.buffer_from_slice(&[value]).unwrap());
    let (add, one) = (|a| saxpy(&gpu, a, &x, &y), LaunchParams::new(1, 1));
    let mut graph = gpu.capture(|s| s.label("add", || add(1.0).and(add(2.0)))).unwrap();
    let untyped = gpu.kernel::<Untyped>("saxpy");
    let tracked = unsafe { gpu.kernels.saxpy.clone().assume_tracked() };
    let mut after_one =
        |body: &mut dyn FnMut() -> Result<()>| graph.update("add", || add(9.0).and(body()));

    refused!(after_one(&mut || Ok(())), InvalidArgument, "has 2, and the update made 1");
    refused!(after_one(&mut || add(9.0).and(add(9.0))), InvalidArgument, "made 3");
    refused!(
        after_one(&mut || unsafe { gpu.kernels.nothing(one) }),
        InvalidArgument,
        "launch 2 was captured as `saxpy`, and is now `nothing`"
    );
    refused!(
        after_one(&mut || unsafe { tracked.launch(one, (1, 9.0, &x, &y)) }),
        InvalidArgument,
        "another handle"
    );
    refused!(
        after_one(&mut || unsafe { untyped.launch(one, KernelArgs::new().value(1_u64)) }),
        SignatureMismatch
    );
    refused!(
        after_one(&mut || unsafe { gpu.kernels.saxpy(LaunchParams::new(1, 4096), 1, 9.0, &x, &y) }),
        InvalidLaunch
    );
    refused!(after_one(&mut || other.fill(1.0)), NotAllowed, "only launches");
    refused!(after_one(&mut || gpu.sync()), NotAllowed);
    refused!(graph.update("sum", || add(9.0)), InvalidArgument, r#""sum""#, r#"["add"]"#);
    graph.replay().unwrap();
    assert_eq!([&y, &other].map(|buffer| buffer.to_vec().unwrap()[0]), [3.0, 0.0]);
}

#[test]
fn a_launch_with_no_blocks_keeps_its_place_among_those_of_its_label() {
    let Some(gpu) = capturing_fixture() else { return };
    let [x, y] = [1.0, 0.0].map(|value| gpu.buffer_from_slice(&[value]).unwrap());
    let add =
        |blocks: u32, a| unsafe { gpu.kernels.saxpy(LaunchParams::new(blocks, 1), 1, a, &x, &y) };
    let mut graph = gpu.capture(|s| s.label("add", || add(0, 1.0).and(add(1, 2.0)))).unwrap();
    let shifted = graph.update("add", || add(1, 10.0).and(add(0, 20.0)));
    refused!(shifted, InvalidArgument, "launch 1 has blocks in only one");
    graph.update("add", || add(0, 100.0).and(add(1, 200.0))).unwrap();
    graph.replay().unwrap();
    assert_eq!(y.to_vec().unwrap(), [200.0]);
}

#[test]
fn outside_a_capture_a_label_only_runs_its_body() {
    let gpu = crate::fixture::fixture();
    let [x, y] = [1.0, 0.0].map(|value| gpu.buffer_from_slice(&[value]).unwrap());
    gpu.default_stream().label("add", || saxpy(&gpu, 2.0, &x, &y)).unwrap();
    assert_eq!(y.to_vec().unwrap(), [2.0]);
}
