//! A panic ends its thread, the next wait says where, and the device goes on.

use simt::{ComputeApi, Error, GpuBuffer, KernelPanic, LaunchParams, Result};
use simt_test_rust_kernels::views::*;

use crate::device;

const VIEWS: &str = include_str!("../../src/views.rs");

#[track_caller]
fn panic_of<T: std::fmt::Debug>(wait: Result<T>) -> KernelPanic {
    match wait {
        Err(Error::KernelPanic(panic)) => *panic,
        other => panic!("the wait gave {other:?}"),
    }
}

#[track_caller]
fn assert_at(panic: &KernelPanic, kernel: &str, file: &str, (source, text): (&str, &str)) {
    let line = source.lines().position(|line| line.contains(text)).unwrap() + 1;
    assert!(panic.file.ends_with(file), "{panic}");
    assert_eq!((&*panic.kernel, panic.line as usize), (kernel, line), "{panic}");
}

#[test]
fn an_index_out_of_bounds_ends_only_its_threads() -> Result<()> {
    let device = device();
    let (add_four, params) = (add_four::load()?, LaunchParams::for_elements(1000));
    let mut output = GpuBuffer::zeroed(1000)?;
    add_four.launch(params, (&GpuBuffer::from_slice(&[1; 990])?, &mut output))?;
    let panic = panic_of(output.to_vec());
    assert_at(&panic, "add_four", "src/views.rs", (VIEWS, "input[i] + 4"));
    assert_eq!(panic.message.is_some(), device.gpu.api() == ComputeApi::Cpu);
    assert_eq!(output.to_vec()?, [&[5; 990][..], &[0; 10]].concat());

    add_four.launch(params, (&GpuBuffer::zeroed(1000)?, &mut output))?;
    assert_eq!(output.to_vec()?, [4; 1000]);
    Ok(())
}

#[test]
fn a_thread_cannot_write_anothers_element() -> Result<()> {
    let device = device();
    let mut output = GpuBuffer::zeroed(100)?;
    trespass::load()?.launch(LaunchParams::new((2, 2), 8), (&mut output, 69))?;
    assert_at(&panic_of(device.gpu.sync()), "trespass", "src/views.rs", (VIEWS, "// trespass"));
    assert_eq!(output.slice(68..71)?.to_vec()?, [0, 69 % 32, 0]);
    Ok(())
}

#[test]
fn no_barrier_or_vote_waits_for_a_thread_that_panicked() -> Result<()> {
    let device = device();
    let (kernel, stream) = (panic_between_barriers::load()?, device.gpu.stream()?);
    let warp = device.gpu.properties().warp_size;
    for every in [1, 8, 128] {
        let mut output = GpuBuffer::zeroed(384)?;
        // SAFETY: its blocks have 128 threads.
        unsafe {
            kernel.launch(LaunchParams::new(3, 128).on(&stream), (every as usize, &mut output))?
        };
        let panic = panic_of(stream.sync());
        assert_at(&panic, "panic_between_barriers", "src/views.rs", (VIEWS, "// gives up"));

        let voters =
            |i: u32| (i - i % warp..).take(warp as usize).filter(|i| i % every != 0).count() as u32;
        let result = |i| if i % every == 0 { 0 } else { (256 - 128 / every) * 100 + voters(i) };
        assert_eq!(output.to_vec()?, Vec::from_iter((0..384).map(result)), "every {every}");
    }
    Ok(())
}

#[test]
fn the_first_panic_is_reported_once_with_its_own_file() -> Result<()> {
    let (device, params) = (device(), LaunchParams::new(1, 4));
    let (divide, trespass, mut output) =
        (divide::load()?, trespass::load()?, GpuBuffer::zeroed(4)?);
    divide.launch(params, (0, &mut output))?;
    trespass.launch(params, (&mut output, 4))?;
    let panic = panic_of(device.gpu.sync());
    assert_at(
        &panic,
        "divide",
        "src/language.rs",
        (include_str!("../../src/language.rs"), "// by zero"),
    );
    let start = format!("kernel `divide` panicked at {}:{}", panic.file, panic.line);
    assert!(panic.to_string().starts_with(&start), "{panic}");
    device.gpu.sync()
}
