//! What makes a safe launch sound: one owner for each element, and no output that aliases.

use simt::{GpuBuffer, GpuModule, Kernel, LaunchParams, Result};
use simt_kernel::{Atomic, Out, Out2d, OutChunks, Shared, TestThread};
use simt_test_rust_kernels::views::*;
use simt_test_rust_kernels::{conformance, device_api};

use crate::device;

#[test]
fn each_element_has_one_owner_whatever_the_grid() -> Result<()> {
    let _device = device();
    let visit = visit::load()?;
    let shapes = [(1, 1, 1), (7, 1, 1), (1, 6, 1), (1, 1, 5), (3, 2, 4), (40, 9, 2)];
    for (blocks, threads) in shapes
        .into_iter()
        .flat_map(|blocks| shapes[..5].iter().map(move |&threads| (blocks, threads)))
    {
        let [mut line, mut plane, mut chunks] = [(); 3].map(|()| GpuBuffer::zeroed(391).unwrap());
        visit.launch(
            LaunchParams::new(blocks, threads),
            (&mut line, (&mut plane, 23), (&mut chunks, 17)),
        )?;
        for output in [line, plane, chunks] {
            assert_eq!(
                output.to_vec()?,
                Vec::from_iter((0..391).map(|i| 1 + 2 * i)),
                "{blocks:?} of {threads:?}"
            );
        }
    }
    Ok(())
}

#[test]
fn views_and_pinned_memory_are_arguments_on_any_stream() -> Result<()> {
    let device = device();
    let (add_four, stream) = (add_four::load_on(&device.gpu)?, device.gpu.stream()?);
    let mut both = GpuBuffer::from_slice(&[1, 2, 0, 0, 0])?;
    let (input, mut rest) = both.split_at_mut(2)?;
    add_four.launch(LaunchParams::for_elements(2).on(&stream), (&input, rest.slice_mut(..2)?))?;
    let mut pinned = simt::PinnedBuffer::zeroed(5)?;
    add_four.launch(LaunchParams::for_elements(5), (&both, &mut pinned))?;
    assert_eq!(*pinned.read()?, [5, 6, 9, 10, 4]);
    Ok(())
}

#[test]
fn an_output_that_overlaps_another_argument_is_refused() -> Result<()> {
    let (_device, params) = (device(), LaunchParams::for_elements(4));
    let (add_four, buffer) = (add_four::load()?, GpuBuffer::from_slice(&[1; 8])?);
    let error =
        add_four.launch(params, (&buffer.slice(..4)?, &mut buffer.owned_slice(3..7)?)).unwrap_err();
    assert_eq!(
        error.to_string(),
        "cannot launch `add_four`: `input` and `output` overlap, and one of them is written; \
         give each its own memory"
    );
    let [mut first, mut second, mut last] =
        [0..2, 2..4, 1..2].map(|range| buffer.owned_slice(range).unwrap());
    let error =
        visit::load()?.launch(params, (&mut first, (&mut second, 1), (&mut last, 1))).unwrap_err();
    assert!(error.to_string().contains("`line` and `chunks` overlap"), "{error}");

    add_four.launch(params, (&buffer.slice(..4)?, &mut buffer.owned_slice(4..)?))?;
    assert_eq!(buffer.to_vec()?, [1, 1, 1, 1, 5, 5, 5, 5]);
    Ok(())
}

#[test]
fn rows_must_fill_their_buffer_and_grids_be_countable() -> Result<()> {
    let _device = device();
    let (stencil, before) = (conformance::stencil::load()?, GpuBuffer::zeroed(10)?);
    for width in [0, 3, usize::MAX] {
        let error = stencil
            .launch(LaunchParams::new(1, 1), (&before, (&mut GpuBuffer::zeroed(10)?, width)));
        assert!(error.unwrap_err().to_string().contains("`after` has 10 elements"));
    }
    let error =
        idle::load()?.launch(LaunchParams::new((i32::MAX as u32, 65_535, 65_535), 1024), ());
    assert!(error.unwrap_err().to_string().contains("too many to number"));
    Ok(())
}

#[test]
fn an_image_with_other_element_types_is_refused() {
    let is_cpu = device().gpu.api() == simt::ComputeApi::Cpu;
    match skewed::load_on(&device().gpu) {
        Ok(_) => assert!(is_cpu),
        Err(error) => assert!(!is_cpu && error.to_string().contains("other types"), "{error}"),
    }
}

#[test]
fn empty_buffers_and_grids_do_nothing() -> Result<()> {
    let device = device();
    let (add_four, empty) = (add_four::load()?, || GpuBuffer::zeroed(0));
    add_four.launch(LaunchParams::new(2, 32), (&empty()?, &mut empty()?))?;
    add_four.launch(LaunchParams::for_elements(0), (&empty()?, &mut empty()?))?;
    visit::load()?.launch(
        LaunchParams::new(2, 32),
        (&mut empty()?, (&mut empty()?, 0), (&mut empty()?, 4)),
    )?;
    idle::load()?.launch(LaunchParams::new(1, 1), ())?;
    device.gpu.sync()
}

#[test]
fn a_launch_can_be_recorded_in_a_graph() -> Result<()> {
    let device = device();
    let (add_four, params) = (add_four::load()?, LaunchParams::for_elements(1));
    let (mut a, mut b) = (GpuBuffer::zeroed(1)?, GpuBuffer::zeroed(1)?);
    let graph = device.gpu.capture(|stream| {
        add_four.launch(params.on(stream), (&a, &mut b))?;
        add_four.launch(params.on(stream), (&b, &mut a))
    })?;
    (0..3).try_for_each(|_| graph.replay())?;
    assert_eq!(a.to_vec()?, [24]);
    Ok(())
}

#[test]
fn a_kernel_over_pointers_runs_by_its_handle_and_from_its_bundle() -> Result<()> {
    let (_device, params) = (device(), LaunchParams::for_elements(2));
    let (x, mut y) = (GpuBuffer::from_slice(&[1.0, 2.0])?, GpuBuffer::zeroed(2)?);
    let plain = Kernel::<(u32, f32, *const f32, *mut f32)>::new(
        &GpuModule::load(saxpy::bundle())?,
        "saxpy",
    )?;
    // SAFETY: both buffers have 2 elements.
    unsafe {
        saxpy::load()?.launch(params, (2, 10.0, &x, &mut y))?;
        plain.launch(params, (2, 3.0, &x, &mut y))?;
    }
    assert_eq!(y.to_vec()?, [13.0, 26.0]);
    Ok(())
}

#[test]
fn a_body_runs_as_one_chosen_thread_with_no_device() {
    let mut outputs = [[0; 6]; 3];
    let [line, plane, chunks] = &mut outputs;
    TestThread::new((1, 2), 2).block_at(0, 1, 0).thread(0).run(|| {
        visit(Out::new(line), Out2d::new(plane, 3), OutChunks::new(chunks, 2));
    });
    assert_eq!(outputs, [[0, 0, 5, 0, 0, 0], [0, 0, 0, 7, 0, 11], [0, 0, 0, 0, 9, 11]]);

    let mut output = [0; 4];
    TestThread::new(1, 4).thread(3).run(|| {
        device_api::barrier_between_branches(Out::new(&mut output), Shared::new(&mut [9, 0]));
    });
    assert_eq!(output, [0, 0, 0, 9]);
}

#[test]
fn a_plain_call_is_a_grid_of_one_thread() {
    let mut total = [0];
    conformance::reduce(&[1, 2, 3], Atomic::from_mut_slice(&mut total), Shared::new(&mut [0; 32]));
    assert_eq!(total, [6]);
}

#[test]
#[should_panic = "a 4x1x1 block has no thread at"]
fn a_chosen_thread_must_exist() {
    TestThread::new(1, 4).thread(4).run(idle);
}
