//! The memory of buffers that are made and dropped in a capture.

use simt::*;

use crate::fixture::{Fixture, SLOW, capturing_fixture, not_applicable, refused};
use crate::foreign;

/// Of these, the third takes a graph past what it keeps unshared.
const LEN: usize = 6 << 20;

fn zeroed(gpu: &Fixture) -> Result<GpuBuffer<u32>> {
    gpu.zeroed(LEN)
}

fn scratch(gpu: &Fixture) -> Result<GpuBuffer<u32>> {
    unsafe { gpu.scratch(LEN) }
}

/// Launches `dst[0] = src[0] + amount`, after a delay of `rounds`, beside whatever else it can.
fn add(
    gpu: &Fixture,
    (rounds, amount): (u32, u32),
    src: &GpuBuffer<u32>,
    dst: &GpuBuffer<u32>,
) -> Result<()> {
    let kernel = unsafe { gpu.kernels.slow_add.clone().assume_tracked() };
    unsafe { kernel.launch(LaunchParams::new(1, 1), (1, rounds, amount, src, dst)) }
}

fn held(gpu: &Fixture) -> usize {
    gpu.pool_stats().used_bytes / (4 * LEN)
}

fn first(buffer: &GpuBuffer<u32>) -> u32 {
    buffer.slice(..1).unwrap().to_vec().unwrap()[0]
}

#[test]
fn later_steps_reuse_a_dropped_buffer_and_wait_for_its_readers() {
    for make in [zeroed, scratch] {
        let Some(gpu) = capturing_fixture() else { return };
        let (zero, results) = (gpu.words(&[0]), [0; 6].map(|word| gpu.words(&[word])));
        let graph = gpu.capture(|_| {
            (1..).zip(&results).try_for_each(|(number, result)| {
                let between = make(&gpu)?;
                add(&gpu, (0, number), &zero, &between)?;
                add(&gpu, (if number == 1 { SLOW } else { 0 }, 10), &between, result)
            })
        });
        let graph = graph.unwrap();
        assert_eq!((held(&gpu), graph.branches()), (3, 3));
        graph.replay().unwrap();
        assert_eq!(results.each_ref().map(first), [11, 12, 13, 14, 15, 16]);
        drop(graph);
        assert_eq!(held(&gpu), 0);
    }
}

#[test]
fn memory_that_the_program_can_still_reach_is_not_reused() {
    let Some(gpu) = capturing_fixture() else { return };
    let mut kept = Vec::new();
    let graph = gpu.capture(|_| {
        for number in 1..=4 {
            let buffer = zeroed(&gpu)?;
            add(&gpu, (0, number), &buffer, &buffer)?;
            kept.push(buffer.owned_slice(..1)?);
        }
        Ok(())
    });
    graph.unwrap().replay().unwrap();
    assert_eq!(Vec::from_iter(kept.iter().map(first)), [1, 2, 3, 4]);
}

#[test]
fn memory_with_an_escaped_pointer_is_not_shared() {
    let Some(gpu) = capturing_fixture() else { return };
    let graph =
        gpu.capture(|_| (0..4).try_for_each(|_| zeroed(&gpu).map(|made| _ = made.as_ptr())));
    let _graph = graph.unwrap();
    assert_eq!(held(&gpu), 4);
}

#[test]
fn a_raw_pointer_finds_what_the_last_replay_left_in_a_buffer_that_is_made_later() {
    let Some(gpu) = capturing_fixture() else { return };
    let (word, mut last) = (gpu.words(&[0]), None);
    let read = |from: *const u32| unsafe {
        gpu.kernels.slow_add(LaunchParams::new(1, 1), 1, 0, 0, from, &word)
    };
    let graph = gpu.capture(|stream| {
        (0..3).try_for_each(|_| zeroed(&gpu).map(drop))?;
        stream.label("read", || read(BufferUse::read(&word).as_ptr().cast()))?;
        add(&gpu, (0, 5), &word, last.insert(zeroed(&gpu)?))
    });
    let (mut graph, last) = (graph.unwrap(), last.unwrap());
    graph.update("read", || read(last.as_ptr())).unwrap();
    (0..2).for_each(|_| graph.replay().unwrap());
    assert_eq!(first(&last), 10);
}

#[test]
fn zeroed_memory_is_not_shared_across_another_librarys_work() {
    let Some(gpu) = capturing_fixture() else { return };
    if gpu.api() == ComputeApi::Cpu {
        return not_applicable("no other library can reach the CPU's streams");
    }
    let mut word = gpu.words(&[0]);
    let graph = gpu.capture(|stream| {
        (0..3).try_for_each(|_| zeroed(&gpu).map(drop))?;
        unsafe { foreign::fill(gpu.api(), stream, (&mut word).into(), 7) };
        zeroed(&gpu).map(drop)
    });
    let graph = graph.unwrap();
    graph.replay().unwrap();
    assert_eq!((held(&gpu), first(&word)), (4, 7));
}

#[test]
fn an_update_lets_go_of_reused_memory_that_it_replaces() {
    let Some(gpu) = capturing_fixture() else { return };
    let word = gpu.words(&[0]);
    let writes = || (0..4).try_for_each(|_| add(&gpu, (0, 1), &word, &scratch(&gpu)?));
    let mut graph = gpu.capture(|stream| stream.label("all", writes)).unwrap();
    assert_eq!(held(&gpu), 3);
    graph.update("all", || (0..4).try_for_each(|_| add(&gpu, (0, 1), &word, &word))).unwrap();
    assert_eq!(held(&gpu), 0);
}

#[test]
fn an_update_cannot_use_reused_memory_before_its_buffer_was_made() {
    let Some(gpu) = capturing_fixture() else { return };
    let (word, mut last) = (gpu.words(&[0]), None);
    let graph = gpu.capture(|stream| {
        stream.label("before", || add(&gpu, (0, 1), &word, &word))?;
        (0..3).try_for_each(|_| zeroed(&gpu).map(drop))?;
        last = Some(zeroed(&gpu)?);
        stream.label("after", || add(&gpu, (0, 1), &word, &word))
    });
    let (mut graph, last) = (graph.unwrap(), last.unwrap());
    let into_last = || add(&gpu, (0, 5), &word, &last);
    refused!(graph.update("before", into_last), InvalidArgument, "before the capture");
    graph.update("after", into_last).unwrap();
    graph.replay().unwrap();
    assert_eq!(first(&last), 6);
}
