//! Deep calls, wide casts, printing and arrays mean the same on every back end.

use std::time::Duration;

use simt::{ComputeApi, Error, GpuBuffer, LaunchParams, Result, bf16, f16};
use simt_test_rust_kernels::ordinary::*;
use simt_test_support::{is_child, run, this_test};

use crate::{device, floats, scattered};

#[test]
fn a_sort_may_recurse() -> Result<()> {
    let (_device, x) = (device(), Vec::from_iter(scattered(112).map(u64::from)));
    let (input, mut output) = (GpuBuffer::from_slice(&x)?, GpuBuffer::zeroed(64)?);
    median::load()?.launch(LaunchParams::new(2, 32), (&input, 49, &mut output))?;
    let expected = x.windows(49).map(|window| *window.to_vec().select_nth_unstable(24).1);
    assert_eq!(output.to_vec()?, Vec::from_iter(expected));
    Ok(())
}

#[test]
fn a_stack_that_is_too_small_is_a_panic_and_the_device_goes_on() -> Result<()> {
    let (device, descend) = (device(), descend::load()?);
    let sum_to = |depth| {
        let mut output = GpuBuffer::zeroed(70)?;
        descend.launch(LaunchParams::new(1, 70), (depth, &mut output))?;
        Ok(output.to_vec()?[69])
    };
    match (device.gpu.api(), sum_to(1000)) {
        (ComputeApi::Cpu, sum) => assert_eq!(sum?, 500_500),
        (_, Err(Error::KernelPanic(panic))) => {
            assert!(panic.kernel == "descend" && panic.file.ends_with("ordinary.rs"), "{panic}");
            assert!(panic.to_string().contains("RustKernels::stack_bytes"), "{panic}");
        }
        (_, other) => panic!("a recursion of 32 KB gave {other:?}"),
    }
    assert_eq!(sum_to(60)?, 1830);
    Ok(())
}

#[test]
fn casts_between_floats_and_128_bits_are_the_hosts() -> Result<()> {
    let _device = device();
    let powers = [0, 1, 23, 24, 52, 53, 63, 64, 65, 100, 126, 127, 128, 200].map(|n| 2_f64.powi(n));
    let near = powers.into_iter().flat_map(|x| [x, x.next_up(), x.next_down(), x * 1.37]);
    let doubles = near.chain([0.0, 0.5, f64::INFINITY, f64::NAN]).flat_map(|x| [x, -x]);
    let of_floats =
        doubles.map(|x| u128::from((x as f32).to_bits()) << 64 | u128::from(x.to_bits()));
    // A tie of each float, and the integers beside it.
    let ties = [1 << 127 | 1 << 103, 1 << 126 | 3 << 73, 1 << 53 | 1, u128::MAX, i128::MAX as u128];
    let ties = ties.into_iter().flat_map(|tie: u128| [tie - 1, tie, tie.wrapping_add(1)]);
    let x = Vec::from_iter(of_floats.chain(ties.flat_map(|n| [n, n.wrapping_neg()])));
    let mut output = GpuBuffer::zeroed(8 * x.len())?;
    let args = (&GpuBuffer::from_slice(&x)?, (&mut output, 8));
    cast_wide::load()?.launch(LaunchParams::new(1, 64), args)?;
    for (&bits, found) in x.iter().zip(output.to_vec()?.chunks(8)) {
        assert_eq!(found, casts(bits), "{bits:#x}");
    }
    Ok(())
}

#[test]
fn a_packed_static_may_hold_a_pointer() -> Result<()> {
    let (_device, mut output) = (device(), GpuBuffer::zeroed(4)?);
    let input = GpuBuffer::from_slice(&[0, 0, 1, 1])?;
    look_up::load()?.launch(LaunchParams::new(1, 4), (&input, &mut output))?;
    assert_eq!(output.to_vec()?, [11, 12, 23, 24]);
    Ok(())
}

#[test]
fn lines_are_printed_whole_by_the_time_that_a_wait_returns() -> Result<()> {
    // The first launch's lines take three pieces each, and the second's outnumber a ring's slots.
    const LAUNCHES: [(u32, usize); 2] = [(70, 130), (4200, 1)];
    if is_child() && std::env::var_os("PRINTS").is_some() {
        let (device, greet) = (device(), greet::load()?);
        for (threads, width) in LAUNCHES {
            greet.launch(LaunchParams::new(threads / 70, 70), (width,))?;
            device.gpu.sync()?;
            println!("waited");
        }
        return Ok(());
    }
    let child = run(this_test().env("PRINTS", "1"), Duration::from_secs(300)).success();
    let mut printed = child.stdout[child.stdout.find("thread ").unwrap()..].split("waited\n");
    for (threads, width) in LAUNCHES {
        let line = |thread| format!("thread {thread} says {:é>width$}", "!");
        let mut expected = Vec::from_iter((0..threads).map(line));
        let mut lines = Vec::from_iter(printed.next().unwrap().lines());
        lines.sort_unstable();
        expected.sort_unstable();
        assert_eq!(lines, expected);
    }
    let shown = "ordinary.rs:75:9] Some(width) = Some(\n    130,\n)\n";
    assert!(child.stderr.contains("first [") && child.stderr.contains(shown), "{child}");
    Ok(())
}

#[test]
fn arrays_of_halves_are_computed_at_any_address_and_in_any_grid() -> Result<()> {
    let _device = device();
    macro_rules! check {
        ($($half:ident),*) => {$(
            let values = Vec::from_iter(floats(8 * 40 + 1).into_iter().map($half::from_f32));
            let (kernel, x) = (square_add::<$half>::load()?, GpuBuffer::from_slice(&values)?);
            for (skip, params) in [(0, (2, 1)), (1, (2, 1)), (0, (1, 2)), (1, (1, 2))] {
                let (mut y, range) = (GpuBuffer::from_slice(&values)?, skip..skip + 8 * 40);
                let args = (x.slice(range.clone())?.cast()?, y.slice_mut(range.clone())?.cast()?);
                kernel.launch(LaunchParams::new(params, 8), args)?;
                let mut expected = values.clone();
                expected[range].iter_mut().for_each(|y| *y = *y * *y + *y);
                assert_eq!(y.to_vec()?, expected);
            }
        )*};
    }
    check!(f16, bf16);
    Ok(())
}

#[test]
fn a_bounds_check_that_left_its_loop_still_panics() -> Result<()> {
    let (_device, kernel) = (device(), times_vector::load()?);
    let (matrix, x) = (GpuBuffer::from_slice(&[2.0; 3 * 19])?, GpuBuffer::from_slice(&[1.0; 19])?);
    let mut y = GpuBuffer::zeroed(3)?;
    kernel.launch(LaunchParams::new(1, 3), (&matrix, &x, &mut y))?;
    assert_eq!(y.to_vec()?, [38.0; 3]);
    kernel.launch(LaunchParams::new(1, 3), (matrix.slice(1..)?, &x, &mut y))?;
    assert!(matches!(y.to_vec(), Err(Error::KernelPanic(panic)) if panic.kernel == "times_vector"));
    Ok(())
}

#[test]
fn the_kernels_of_a_set_share_one_module_that_outlives_their_handles() -> Result<()> {
    let (_device, params, mut output) = (device(), LaunchParams::new(1, 1), GpuBuffer::zeroed(1)?);
    count::load()?.launch(params, (&mut output,))?;
    count_too::load()?.launch(params, (&mut output,))?;
    count::load()?.launch(params, (&mut output,))?;
    assert_eq!(output.to_vec()?, [2]);
    Ok(())
}
