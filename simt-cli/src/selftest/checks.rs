//! What `simt selftest` has a device do. Each check compares every element with the host's answer.

use std::fmt::Debug;

use simt::{GpuModule, LaunchParams};

use super::kernels;
use crate::CommandResult;

type Check = fn(&GpuModule) -> CommandResult;

pub const ALL: [(&str, Check); 4] = [
    ("copies", copies),
    ("kernel arguments", arguments),
    ("shared memory and atomics", shared_memory),
    ("order across streams", streams),
];

const BLOCK: u32 = 256;
const LEN: u32 = 64 * BLOCK;

fn input() -> Vec<u32> {
    (1..=LEN).map(|index| index.wrapping_mul(0x9e37_79b9)).collect()
}

fn compare<T: PartialEq + Debug>(found: &[T], expected: &[T]) -> CommandResult {
    match found.iter().zip(expected).position(|(found, expected)| found != expected) {
        Some(at) => {
            Err(format!("element {at} is {:?}, and should be {:?}", found[at], expected[at]).into())
        }
        None => Ok(()),
    }
}

fn copies(module: &GpuModule) -> CommandResult {
    let (gpu, mut expected) = (module.gpu(), input());
    let source = gpu.buffer_from_slice(&expected)?;
    let mut copy = gpu.zeroed(expected.len())?;
    copy.slice_mut(100..)?.copy_from_buffer(source.slice(100..)?)?;
    copy.slice_mut(1000..2000)?.fill(7)?;
    expected[..100].fill(0);
    expected[1000..2000].fill(7);
    compare(&copy.to_vec()?, &expected)
}

fn arguments(module: &GpuModule) -> CommandResult {
    let (width, height) = (100, 24);
    let mut out = module.gpu().zeroed((width * height) as usize)?;
    let params = LaunchParams::new((u32::div_ceil(width, 16), height / 8), (16, 8));
    // SAFETY: the grid has `height` rows, and the kernel writes `width` elements of each.
    unsafe { kernels::pattern(module)?.launch(params, (3, 0.5, width, &mut out)) }?;
    let expected = |i| 3.0 + 0.5 * f64::from(i % width) + 4096.0 * f64::from(i / width);
    compare(&out.to_vec()?, &Vec::from_iter((0..width * height).map(expected)))
}

fn reversal<'a>() -> LaunchParams<'a> {
    LaunchParams::new(LEN / BLOCK, BLOCK).with_shared_mem(4 * BLOCK)
}

fn shared_memory(module: &GpuModule) -> CommandResult {
    let (gpu, mut expected) = (module.gpu(), input());
    let source = gpu.buffer_from_slice(&expected)?;
    let (mut out, mut total) = (gpu.zeroed(expected.len())?, gpu.zeroed(1)?);
    // SAFETY: there is an element of both buffers and of shared memory for each thread.
    unsafe { kernels::reverse(module)?.launch(reversal(), (&source, &mut out, &mut total)) }?;
    let firsts = expected.iter().step_by(BLOCK as usize).copied().fold(0, u32::wrapping_add);
    expected.chunks_mut(BLOCK as usize).for_each(<[u32]>::reverse);
    compare(&out.to_vec()?, &expected)?;
    compare(&total.to_vec()?, &[firsts])
}

/// Hands the data from stream to stream, and never waits until the end.
fn streams(module: &GpuModule) -> CommandResult {
    let (gpu, mut expected, reverse) = (module.gpu(), input(), kernels::reverse(module)?);
    let streams = [gpu.stream()?, gpu.stream()?];
    let mut host = gpu.pinned_from_slice(&expected)?;
    let (mut from, mut to) = (gpu.zeroed(host.len())?, gpu.zeroed(host.len())?);
    let mut total = gpu.zeroed(1)?;
    streams[1].copy(&mut from, &host)?;
    for stream in streams.iter().cycle().take(3) {
        // SAFETY: as in `shared_memory`.
        unsafe { reverse.launch(reversal().on(stream), (&from, &mut to, &mut total)) }?;
        std::mem::swap(&mut from, &mut to);
        expected.chunks_mut(BLOCK as usize).for_each(<[u32]>::reverse);
    }
    streams[1].copy(&mut host, &from)?;
    compare(&host.read()?, &expected)
}
