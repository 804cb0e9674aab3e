//! Capture and replay.

mod branches;
mod temporaries;
mod updates;

use std::panic::{AssertUnwindSafe, catch_unwind};

use simt::*;

use crate::fixture::{SLOW, capturing_fixture, refused};

#[test]
fn a_capture_runs_nothing_and_each_replay_runs_all_of_it() {
    let Some(gpu) = capturing_fixture() else { return };
    let ([other], [x, mut y, mut z]) = (gpu.streams(), [0, 0, 0].map(|word| gpu.words(&[word])));
    let graph = gpu.capture(|stream| {
        gpu.add(stream, 0, 1, &x, &x);
        gpu.add(&other, 0, 10, &x, &x);
        y.copy_from_buffer(&x)?;
        z.fill(7)
    });
    let (graph, read) = (graph.unwrap(), || [&x, &y, &z].map(|buffer| buffer.to_vec().unwrap()[0]));
    assert_eq!(read(), [0, 0, 0]);
    graph.replay().unwrap();
    graph.replay_on(&other).unwrap();
    assert_eq!(read(), [22, 22, 7]);
}

#[test]
fn a_replay_is_ordered_with_uses_before_and_after_its_capture() {
    let Some(gpu) = capturing_fixture() else { return };
    let ([before, during, after], [x, y]) = (gpu.streams(), [1, 0].map(|word| gpu.words(&[word])));
    gpu.add(&before, 4 * SLOW, 1, &x, &x);
    let graph = gpu.capture(|stream| {
        gpu.add(stream, SLOW, 10, &x, &y);
        Ok(())
    });
    graph.unwrap().replay_on(&during).unwrap();
    gpu.add(&after, 0, 100, &y, &x);
    assert_eq!(x.to_vec().unwrap(), [112]);
}

#[test]
fn a_graph_keeps_its_buffers_and_module() {
    let Some(gpu) = capturing_fixture() else { return };
    let kernels =
        simt_test_conformance::Kernels::new(&gpu.load(&simt_test_conformance::KERNELS).unwrap())
            .unwrap();
    let (x, total) = (gpu.buffer_from_slice(&[2.0]).unwrap(), gpu.zeroed::<f32>(1).unwrap());
    let graph = gpu.capture(|_| {
        let (one, scratch) = (LaunchParams::new(1, 1), gpu.zeroed::<f32>(1)?);
        unsafe { kernels.saxpy(one, 1, 3.0, &x, &scratch) }?;
        unsafe { kernels.saxpy(one, 1, 1.0, &scratch, &total) }
    });
    drop((x, kernels));
    gpu.trim().unwrap();
    let (graph, others) = (graph.unwrap(), [(); 4].map(|()| gpu.words(&[9])));
    (0..3).for_each(|_| graph.replay().unwrap());
    drop(graph);
    assert_eq!(total.to_vec().unwrap(), [18.0]);
    assert_eq!(others.map(|buffer| buffer.to_vec().unwrap()[0]), [9; 4]);
    assert_eq!(
        gpu.pool_stats().used_bytes,
        256 + crate::fixture::red_zone(&gpu),
        "only `total` is left"
    );
}

#[test]
fn a_buffer_made_in_a_capture_is_zeroed_before_any_replay() {
    let Some(gpu) = capturing_fixture() else { return };
    drop(gpu.words(&[9]));
    let mut made = None;
    let _graph = gpu.capture(|_| gpu.zeroed::<u32>(1).map(|buffer| made = Some(buffer))).unwrap();
    assert_eq!(made.unwrap().to_vec().unwrap(), [0]);
}

#[test]
fn a_wait_in_a_capture_is_an_error_that_spoils_nothing() {
    let Some(gpu) = capturing_fixture() else { return };
    let (mut data, pinned) = (gpu.words(&[0]), gpu.pinned_zeroed::<u32>(1).unwrap());
    let (event, empty) = (gpu.default_stream().record().unwrap(), gpu.capture(|_| Ok(())).unwrap());
    let mut kept = None;
    let graph = gpu.capture(|stream| {
        refused!(stream.sync(), NotAllowed, "in a capture");
        refused!(gpu.sync(), NotAllowed);
        refused!(gpu.trim(), NotAllowed);
        refused!(data.to_vec(), NotAllowed);
        refused!(data.upload(&[1]), NotAllowed);
        refused!(pinned.read(), NotAllowed);
        refused!(event.sync(), NotAllowed);
        refused!(stream.wait_for(&event), NotAllowed);
        refused!(stream.record(), NotAllowed);
        refused!(stream.completion(), NotAllowed);
        refused!(empty.replay(), NotAllowed);
        refused!(gpu.capture(|_| Ok(())), NotAllowed);
        kept = Some(stream.clone());
        stream.fill(&mut data, 4)
    });
    refused!(kept.unwrap().fill(&mut data, 5), NotAllowed, "has ended");
    graph.unwrap().replay().unwrap();
    assert_eq!(data.to_vec().unwrap(), [4]);
}

#[test]
fn a_failed_or_panicking_capture_leaves_the_device_usable() {
    let Some(gpu) = capturing_fixture() else { return };
    let mut data = gpu.words(&[1]);
    refused!(gpu.capture(|_| data.fill(2).and_then(|()| gpu.sync())), NotAllowed);
    let body = |_: &GpuStream| data.fill(3).map(|()| std::panic::resume_unwind(Box::new(())));
    let unwound = catch_unwind(AssertUnwindSafe(|| gpu.capture(body)));
    assert!(unwound.is_err_and(|panic| panic.is::<()>()));
    assert_eq!(data.to_vec().unwrap(), [1]);
    gpu.capture(|_| data.fill(4)).unwrap().replay().unwrap();
    assert_eq!(data.to_vec().unwrap(), [4]);
}

#[test]
fn other_threads_work_as_usual_during_a_capture() {
    let Some(fixture) = capturing_fixture() else { return };
    let (gpu, mut captured) = (&fixture.gpu, fixture.words(&[0]));
    let elsewhere = || {
        let mut data = gpu.zeroed::<u32>(5000).unwrap();
        data.fill(6).unwrap();
        gpu.sync().unwrap();
        assert!(!data.as_ptr().is_null());
        assert_eq!(data.to_vec().unwrap()[4999], 6);
    };
    let graph = gpu.capture(|_| {
        std::thread::scope(|scope| drop(scope.spawn(elsewhere)));
        captured.fill(1)
    });
    graph.unwrap().replay().unwrap();
    assert_eq!(captured.to_vec().unwrap(), [1]);
}

#[test]
fn a_replay_is_refused_while_the_host_holds_its_memory() {
    let Some(gpu) = capturing_fixture() else { return };
    let (mut input, mut output) =
        (gpu.pinned_zeroed::<u32>(1).unwrap(), gpu.pinned_zeroed::<u32>(1).unwrap());
    let mut data = gpu.words(&[0]);
    let graph = gpu.capture(|stream| {
        stream.copy(&mut data, &input)?;
        stream.copy(&mut output, &data)
    });
    let graph = graph.unwrap();

    let mut writing = input.write().unwrap();
    refused!(graph.replay(), NotAllowed, "drop that guard");
    writing[0] = 8;
    drop(writing);
    let reading = output.read().unwrap();
    refused!(graph.replay(), NotAllowed);
    drop(reading);
    let _harmless = input.read().unwrap();
    graph.replay().unwrap();
    assert_eq!(*output.read().unwrap(), [8]);
}

#[test]
fn a_capture_of_empty_work_replays() {
    let Some(gpu) = capturing_fixture() else { return };
    let mut empty = gpu.zeroed::<f32>(0).unwrap();
    gpu.capture(|stream| stream.fill(&mut empty, 2.0)).unwrap().replay().unwrap();
}

#[test]
fn memory_with_an_escaped_pointer_is_not_reused_during_a_capture() {
    let Some(gpu) = capturing_fixture() else { return };
    let address = gpu.words(&[1]).as_ptr();
    let mut made = None;
    gpu.capture(|_| gpu.zeroed::<u32>(1).map(|buffer| made = Some(buffer))).unwrap();
    assert_ne!(BufferUse::read(made.as_ref().unwrap()).as_ptr().cast_const().cast(), address);
    assert_eq!(gpu.words(&[1]).as_ptr(), address, "afterwards it is");
}
