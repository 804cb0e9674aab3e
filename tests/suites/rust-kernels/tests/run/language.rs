//! Values, structs and generics reach a kernel whole, and ordinary Rust means the same there.

use simt::{GpuBuffer, LaunchParams, Result, f16};
use simt_test_rust_kernels::language::*;

use crate::device;

#[test]
fn every_kind_of_value_arrives() -> Result<()> {
    let _device = device();
    let padded = Padded { small: 200, wide: 1e100, shorts: [1, 2, -3], flag: true };
    let (half, point) = (f16::from_f32(0.5), Point { x: 6.0, y: 7.0 });
    let table = std::array::from_fn(|i| 1000 + i as u16);
    let mut output = GpuBuffer::zeroed(12)?;
    let args =
        (-9, padded, half, point, true, Aligned([0, 0, 0, 8]), table, [100, 0, 11], &mut output);
    echo::load()?.launch(LaunchParams::new(1, 5), args)?;
    assert_eq!(
        output.to_vec()?,
        [-9.0, 200.0, 1e100, -3.0, 1.0, 0.5, 6.0, 7.0, 1.0, 8.0, 1100.0, 11.0]
    );
    Ok(())
}

#[test]
fn each_instance_of_a_generic_kernel_is_its_own() -> Result<()> {
    let (_device, params) = (device(), LaunchParams::for_elements(2));
    let (mut narrow, mut wide) =
        (GpuBuffer::from_slice(&[1.0, 2.0])?, GpuBuffer::from_slice(&[1.0, 2.0])?);
    polynomial::<f32, 2>::load()?.launch(params, ([10.0, 1.0], &mut narrow))?;
    polynomial::<f64, 3>::load()?.launch(params, ([100.0, 10.0, 1.0], &mut wide))?;
    assert_eq!((narrow.to_vec()?, wide.to_vec()?), (vec![11.0, 21.0], vec![111.0, 421.0]));
    Ok(())
}

#[test]
fn enums_and_slices_of_structs_work() -> Result<()> {
    let _device = device();
    let points = [(0.0, 0.0), (2.0, 0.0), (3.0, 5.0)].map(|(x, y)| Point { x, y });
    let mut output = GpuBuffer::zeroed(3)?;
    areas::load()?
        .launch(LaunchParams::for_elements(3), (&GpuBuffer::from_slice(&points)?, &mut output))?;
    assert_eq!(output.to_vec()?, [-1.0, 12.0, 15.0]);
    Ok(())
}

#[test]
fn comparisons_tables_wide_division_and_recursion_work() -> Result<()> {
    let (_device, text) = (device(), b"abracadabra, a cadaver in a barracks");
    let mut output = GpuBuffer::zeroed(48)?;
    mix::load()?.launch(LaunchParams::new(1, 48), (&GpuBuffer::from_slice(text)?, &mut output))?;
    assert_eq!(output.to_vec()?, Vec::from_iter((0..48).map(|i| mixed(text, i))));
    Ok(())
}

#[test]
fn a_static_keeps_its_value_between_launches() -> Result<()> {
    let _device = device();
    let (tickets, mut output) = (tickets::load()?, GpuBuffer::zeroed(200)?);
    for _ in 0..2 {
        tickets.launch(LaunchParams::new(4, 50), (&mut output,))?;
    }
    let mut drawn = output.to_vec()?;
    drawn.sort_unstable();
    assert_eq!(drawn, Vec::from_iter(200..400));
    Ok(())
}

#[test]
fn integers_of_128_bits_arrive_where_the_host_put_them() -> Result<()> {
    let (_device, mut output) = (device(), GpuBuffer::zeroed(5)?);
    let (bare, wide) = (2 << 64 | 3, Wide { halves: [5, 6], whole: 7 << 64 | 8 });
    echo_wide::load()?.launch(LaunchParams::new(1, 5), (1, bare, 4, wide, &mut output))?;
    assert_eq!(output.to_vec()?, [1, bare, 4, 6, 7 << 64 | 8]);
    Ok(())
}
