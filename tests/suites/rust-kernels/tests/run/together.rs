//! What warps and blocks do together, at sizes that leave short warps, and each misuse of it.

use simt::{ComputeApi, Error, GpuBuffer, LaunchParams, Pod, Result};
use simt_kernel::{ByBlock, ByGrid, ByWarp, OutValue, Phased, ThreadBlock, bf16, f16};
use simt_test_rust_kernels::together::*;

use crate::{device, scattered};

/// Asserts that a wait gave a panic on a line with this comment.
#[track_caller]
fn assert_panics_at<T: Pod + std::fmt::Debug>(output: &GpuBuffer<T>, comment: &str) {
    let panic = match output.to_vec() {
        Err(Error::KernelPanic(panic)) => panic,
        other => panic!("{comment} gave {other:?}"),
    };
    let line = include_str!("../../src/together.rs").lines().nth(panic.line as usize - 1);
    let is_there = line.is_some_and(|line| line.ends_with(&format!("// {comment}.")));
    assert!(panic.file.ends_with("src/together.rs") && is_there, "{comment} gave {panic}");
}

#[test]
fn a_block_of_any_size_reduces_scans_broadcasts_and_votes() -> Result<()> {
    let (_device, kernel) = (device(), block_calls::load()?);
    for (blocks, (x, y)) in [(2, (1, 1)), (2, (33, 1)), (2, (25, 3)), (1, (331, 3))] {
        let (threads, source) = (x * y, (x * y - 1).min(40));
        let mut output = GpuBuffer::zeroed((blocks * threads) as usize)?;
        kernel.launch(LaunchParams::new(blocks, (x, y)), (source as usize, &mut output))?;

        let (output, ranks) = (output.to_vec()?, threads * (threads - 1) / 2);
        let best = (0..threads).map(Ranked::of).reduce(Ranked::max).unwrap();
        let harmonic: f32 = (1..=threads).map(|n| 1.0 / n as f32).sum();
        assert!((f32::from_bits(output[0][9]) - harmonic).abs() < 1e-4);
        for (block, found) in (0..).zip(output.chunks(threads as usize)) {
            let mut before = (1, 0);
            for (rank, found) in (0..).zip(found) {
                let expected = [
                    ranks + block * threads,
                    best.digest(),
                    45 * ranks,
                    then(before, map_of(rank)).1,
                    then((5, 7), before).1,
                    Ranked::of(source).digest(),
                    threads.div_ceil(3),
                    u32::from(threads > 70),
                    u32::from(threads <= 70),
                    output[0][9],
                ];
                assert_eq!(*found, expected, "thread {rank} of {threads}");
                before = then(before, map_of(rank));
            }
        }
    }
    Ok(())
}

#[test]
fn a_warp_with_holes_scans_and_passes_any_value() -> Result<()> {
    let device = device();
    let size = device.gpu.properties().warp_size;
    let masks = [u64::MAX, 1 << 31, 0xF0F0_0000_8001_00F2, 0x5555_5555_5555_5555, 0x20];
    let mut output = GpuBuffer::zeroed(masks.len() * size as usize)?;
    let args = (&GpuBuffer::from_slice(&masks)?, &mut output);
    warp_calls::load()?.launch(LaunchParams::new(masks.len() as u32, size), args)?;

    for (mask, found) in masks.iter().zip(output.to_vec()?.chunks(size as usize)) {
        let live = || (0..size).filter(|lane| mask >> lane & 1 == 1);
        for lane in live() {
            let expected = [
                live().filter(|&other| other <= lane).map(map_of).reduce(then).unwrap().1,
                1000 + live().filter(|&other| other < lane).sum::<u32>(),
                live().map(Ranked::of).reduce(Ranked::max).unwrap().digest(),
                Ranked::of(if mask >> 5 & 1 == 1 { 5 } else { lane }).digest(),
            ];
            assert_eq!(found[lane as usize], expected, "lane {lane} of {mask:#x}");
        }
    }
    Ok(())
}

#[test]
fn each_element_of_rows_and_tiles_has_one_owner() -> Result<()> {
    let device = device();
    let (size, params) = (device.gpu.properties().warp_size, LaunchParams::new((1, 2), (35, 2)));
    macro_rules! check {
        ($owner:ty, $first_threads:expr) => {
            let expected = Vec::from_iter((0..).zip($first_threads).map(<[u32; 2]>::from));
            let (mut rows, mut tiles) =
                (GpuBuffer::from_slice(&[1; 1501])?, GpuBuffer::from_slice(&[1; 17 * 29])?);
            let mut values = GpuBuffer::zeroed(expected.len())?;
            let args = ((&mut rows, 150), (&mut tiles, 29), &mut values);
            owned_parts::<$owner>::load()?.launch(params, args)?;
            assert_eq!(
                rows.to_vec()?,
                Vec::from_iter((0..1501).map(|i| i / 150 * 1000 + i % 150 + 1))
            );
            assert_eq!(
                tiles.to_vec()?,
                Vec::from_iter((0..17 * 29).map(|i| i / 29 * 100 + i % 29 + 1))
            );
            assert_eq!(values.to_vec()?, expected);
        };
    }
    check!(ByWarp, (0..140).filter(|thread| thread % 70 % size == 0));
    check!(ByBlock, [0, 70]);
    check!(ByGrid, [0]);

    let mut visits = GpuBuffer::zeroed(99)?;
    warp_strides::load()?.launch(params, (&mut visits,))?;
    assert_eq!(visits.to_vec()?, [2 * 70_u32.div_ceil(size); 99]);
    Ok(())
}

#[test]
fn shapes_that_do_not_fit_are_refused() -> Result<()> {
    let (_device, params) = (device(), LaunchParams::new(1, 64));
    let (mut rows, mut tiles) = (GpuBuffer::zeroed(4)?, GpuBuffer::zeroed(4)?);
    let (mut values, kernel) = (GpuBuffer::zeroed(1)?, owned_parts::<ByGrid>::load()?);
    let mut launch = |row_len, width| {
        kernel.launch(params, ((&mut rows, row_len), (&mut tiles, width), &mut values))
    };
    launch(usize::MAX, 4)?;
    for (row_len, width, name) in [(0, 4, "`rows`"), (4, 3, "`tiles`"), (4, 0, "`tiles`")] {
        let error = launch(row_len, width).unwrap_err().to_string();
        assert!(error.contains(&format!("{name} has 4 elements, which do not divide")), "{error}");
    }
    assert_eq!(rows.to_vec()?, [0, 1, 2, 3]);

    let (a, mut c) = (GpuBuffer::zeroed(4)?, GpuBuffer::zeroed(4)?);
    let error = transposed_product::load()?.launch(params, ((&a, 2), (&a, 3), (&mut c, 2)));
    assert!(error.unwrap_err().to_string().contains("`b` has 4 elements, which do not divide"));
    Ok(())
}

#[test]
fn of_stores_that_collide_one_stays() -> Result<()> {
    let _device = device();
    let (mut bytes, mut pairs) =
        (GpuBuffer::from_slice(&[255; 4])?, GpuBuffer::from_slice(&[[1; 2]; 2])?);
    collide::load()?.launch(LaunchParams::new(4, 60), (&mut bytes, &mut pairs))?;
    let (bytes, pairs) = (bytes.to_vec()?, pairs.to_vec()?);
    assert!((0..3).all(|i| bytes[i] < 240 && usize::from(bytes[i]) % 3 == i), "{bytes:?}");
    assert!(pairs[1].iter().all(|&word| word >> 32 == word & 0xFF), "{pairs:?}");
    assert_eq!((bytes[3], pairs[0]), (255, [1; 2]));
    Ok(())
}

#[test]
fn a_phase_reads_one_array_while_it_writes_another() -> Result<()> {
    let _device = device();
    let mut output = GpuBuffer::zeroed(200)?;
    ping_pong::load()?.launch(LaunchParams::new(2, 70), (6, (&mut output, 100)))?;
    assert_eq!(output.to_vec()?, [&[1, 6, 15, 20, 15, 6, 1][..], &[0; 93]].concat().repeat(2));
    Ok(())
}

#[test]
fn double_buffers_change_places_and_the_spent_one_cannot_be_read() -> Result<()> {
    let (_device, kernel) = (device(), double_buffered::load()?);
    for case in 0..3 {
        let mut output = GpuBuffer::zeroed(200)?;
        kernel.launch(LaunchParams::new(2, 70), (case, (&mut output, 100)))?;
        let row = [&[1, 6, 15, 20, 15, 6, 1][..], &[0; 93]].concat();
        match case {
            0 => assert_eq!(output.to_vec()?, row.repeat(2)),
            _ => assert_panics_at(&output, &format!("Double buffer {case}")),
        }
    }
    Ok(())
}

#[test]
fn phased_memory_starts_as_zeros_in_every_block() -> Result<()> {
    let (_device, kernel) = (device(), fresh_memory::load()?);
    let mut sums = GpuBuffer::zeroed(20)?;
    for _ in 0..2 {
        kernel.launch(LaunchParams::new(20, 3).with_shared_mem(45), (&mut sums,))?;
        assert_eq!(sums.to_vec()?, [[45, 0]; 20]);
    }
    Ok(())
}

#[test]
fn a_kernel_with_a_block_is_still_a_function() {
    let (mut bytes, mut sums) = ([2, 3, 4], [[0; 2]]);
    fresh_memory(Phased::new(&mut bytes), ThreadBlock::alone(), OutValue::new(&mut sums));
    assert_eq!((bytes, sums), ([1; 3], [[3, 9]]));
    assert_eq!(ThreadBlock::alone().exclusive_scan(2, 5, |a, b| a + b), 5);
}

/// Small whole numbers, whose products and sums are exact in any order.
struct Product {
    shape: [usize; 3],
    a: Vec<f32>,
    b: Vec<f32>,
}

impl Product {
    fn new(shape @ [height, depth, width]: [usize; 3]) -> Self {
        let mut a =
            Vec::from_iter(scattered((height + width) * depth).map(|n| (n % 9) as f32 - 4.0));
        Self { shape, b: a.split_off(height * depth), a }
    }

    fn at(&self, i: usize) -> f32 {
        let [_, depth, width] = self.shape;
        (0..depth).map(|k| self.a[i / width * depth + k] * self.b[k * width + i % width]).sum()
    }
}

fn upload<T: Pod>(numbers: &[f32], narrow: fn(f32) -> T) -> Result<GpuBuffer<T>> {
    GpuBuffer::from_slice(&Vec::from_iter(numbers.iter().copied().map(narrow)))
}

#[test]
fn fragments_multiply_tiles_of_shared_memory() -> Result<()> {
    let device = device();
    let params = LaunchParams::new(3, 2 * device.gpu.properties().warp_size);
    macro_rules! check {
        ($element:ident, $shape:expr) => {
            let (product, [height, depth, width]) = (Product::new($shape), $shape);
            let a = upload(&product.a, $element::from_f32)?;
            let (b, mut c) =
                (upload(&product.b, $element::from_f32)?, GpuBuffer::zeroed(height * width)?);
            let args = ((&a, depth), (&b, width), (&mut c, width));
            tensor_matmul::<$element>::load()?.launch(params, args)?;
            assert_eq!(c.to_vec()?, Vec::from_iter((0..c.len()).map(|i| product.at(i))));
        };
    }
    check!(f16, [35, 40, 56]);
    check!(bf16, [33, 37, 35]);
    Ok(())
}

#[test]
fn fragments_load_transposed_matrices_and_know_their_places() -> Result<()> {
    let (_device, shape @ [height, depth, width]) = (device(), [37, 21, 19]);
    let product = Product::new(shape);
    let transposed = |numbers: &[f32], rows: usize| {
        let at = |i| numbers[i % rows * (numbers.len() / rows) + i / rows];
        upload(&Vec::from_iter((0..numbers.len()).map(at)), f16::from_f32)
    };
    let (a, b) = (transposed(&product.a, height)?, transposed(&product.b, depth)?);
    let mut c = GpuBuffer::zeroed(height * width)?;
    let args = ((&a, height), (&b, depth), (&mut c, width));
    transposed_product::load()?.launch(LaunchParams::new(1, 64), args)?;
    let expected = (0..c.len()).map(|i| product.at(i) + (i / width * 100 + i % width) as f32);
    assert_eq!(c.to_vec()?, Vec::from_iter(expected));
    Ok(())
}

/// They part inside a warp, and between two.
#[test]
fn threads_that_part_panic_at_the_users_line() -> Result<()> {
    let (_device, kernel) = (device(), parting::load()?);
    for (case, split) in (0..8).flat_map(|case| [(case, 5), (case, 64)]) {
        let mut output = GpuBuffer::zeroed(256)?;
        kernel.launch(LaunchParams::new(2, 128), (case, split, &mut output))?;
        assert_panics_at(&output, &format!("Parting {case}"));
    }
    let mut output = GpuBuffer::zeroed(128)?;
    kernel.launch(LaunchParams::new(1, 128), (6, 128, &mut output))?;
    assert_eq!(output.to_vec()?, [3; 128]);
    Ok(())
}

#[test]
fn the_panic_that_is_reported_is_the_one_that_made_threads_part() -> Result<()> {
    let (_device, kernel) = (device(), first_cause::load()?);
    let input = Vec::from_iter((0..64).map(|rank| if rank == 9 { 64 } else { 1 }));
    let input = GpuBuffer::from_slice(&input)?;
    for case in 0..5 {
        let mut output = GpuBuffer::zeroed(128)?;
        kernel.launch(LaunchParams::new(2, 64), (case, &input, &mut output))?;
        assert_panics_at(&output, &format!("Cause {case}"));
    }
    Ok(())
}

#[test]
fn a_row_is_held_in_arrays_if_it_fits() -> Result<()> {
    let (_device, kernel) = (device(), held_rows::load()?);
    let numbers = Vec::from_iter(scattered(200).map(|n| [n % 1000, n % 7, 0, 1]));
    let (x, mut y) = (GpuBuffer::from_slice(&numbers)?, GpuBuffer::zeroed(200)?);
    kernel.launch(LaunchParams::new(2, 30), (&x, (&mut y, 90)))?;
    let expected = numbers.chunks(90).flat_map(|row| {
        let sum: u32 = row.as_flattened().iter().sum();
        row.iter().zip(0..).map(move |(x, column)| x.map(|x| 2 * x + sum + column))
    });
    assert_eq!(y.to_vec()?, Vec::from_iter(expected));
    kernel.launch(LaunchParams::new(2, 30), (&x, (&mut y, 91)))?;
    assert_panics_at(&y, "Too long");
    Ok(())
}

#[test]
fn a_block_beyond_the_launch_bounds_is_refused() -> Result<()> {
    let (_device, a, mut c) = (device(), GpuBuffer::zeroed(1)?, GpuBuffer::zeroed(1)?);
    let (params, args) = (LaunchParams::new(1, (43, 3)), ((&a, 1), (&a, 1), (&mut c, 1)));
    let error = tensor_matmul::<f16>::load()?.launch(params, args).unwrap_err().to_string();
    assert!(error.contains("its `launch_bounds` allow 128 threads in a block"), "{error}");
    Ok(())
}

#[test]
fn no_lane_takes_anothers_number_for_a_reference() -> Result<()> {
    let _device = device();
    let mut output = GpuBuffer::zeroed(3)?;
    forged_reference::load()?.launch(LaunchParams::new(1, 3), (&mut output,))?;
    assert_panics_at(&output, "Forgery");
    Ok(())
}

#[test]
fn other_mistakes_panic_at_the_users_line() -> Result<()> {
    let (_device, kernel) = (device(), mistakes::load()?);
    let (input, mut values) = (GpuBuffer::zeroed(10)?, GpuBuffer::zeroed(0)?);
    for case in 0..=13 {
        let (mut scatter, mut tiles) = (GpuBuffer::zeroed(1)?, GpuBuffer::zeroed(1)?);
        let mut rows = GpuBuffer::zeroed(6)?;
        let args = (case, (&input, 2), &mut scatter, (&mut tiles, 1), (&mut rows, 3), &mut values);
        kernel.launch(LaunchParams::new(1, 64), args)?;
        match case {
            13 => assert_eq!(scatter.to_vec()?, [0]),
            _ => assert_panics_at(&scatter, &format!("Mistake {case}")),
        }
        values = GpuBuffer::zeroed(0)?;
    }
    Ok(())
}

#[test]
fn a_copy_from_an_output_is_over_when_its_call_returns() -> Result<()> {
    let (_device, kernel) = (device(), clear_while_copying::load()?);
    let (mut data, mut copy) = (GpuBuffer::from_slice(&[1, 2, 3, 4])?, GpuBuffer::zeroed(4)?);
    kernel.launch(LaunchParams::new(1, 1), ((&mut data, 4), &mut copy))?;
    assert_eq!((data.to_vec()?, copy.to_vec()?), (vec![0; 4], vec![1, 2, 3, 4]));
    Ok(())
}

#[test]
fn lanes_that_name_different_places_for_a_fragment_panic() -> Result<()> {
    let (_device, kernel, input) = (device(), two_places::load()?, GpuBuffer::zeroed(17 * 16)?);
    for (case, line) in (0..).zip([0, 0, 0, 1, 2, 3, 3]) {
        let mut out = GpuBuffer::zeroed(32 * 32)?;
        kernel.launch(LaunchParams::new(1, 64), (case, (&input, 16), (&mut out, 32)))?;
        assert_panics_at(&out, &format!("Two places {line}"));
    }
    Ok(())
}

#[test]
fn lanes_that_pass_a_warps_call_by_must_make_no_other() -> Result<()> {
    let (device, kernel) = (device(), branching::load()?);
    let size = device.gpu.properties().warp_size;
    let expected =
        |low, high| Vec::from_iter((0..256).map(|i| if i % size < 5 { low } else { high }));
    // On the CPU the last case is a fault, which would end the other tests' device.
    let api = device.gpu.api();
    for case in 0..if api == ComputeApi::Cpu { 8 } else { 9 } {
        let mut output = GpuBuffer::zeroed(256)?;
        kernel.launch(LaunchParams::new(2, 128), (case, &mut output))?;
        match case {
            8 if api == ComputeApi::Hip => assert_eq!(output.to_vec()?, expected(1, 1)),
            5 => assert_eq!(output.to_vec()?, expected(5, 1)),
            6 => assert_eq!(output.to_vec()?, expected(2 * size + 10, 2 * size)),
            _ => assert_panics_at(&output, &format!("Branch {case}")),
        }
    }
    Ok(())
}
