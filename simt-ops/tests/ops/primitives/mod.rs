//! Scans, compaction, sorts and top-k, against plain loops and the standard library's sort.

mod compact;
mod large;
mod offline;
mod scan;
mod sort;

use simt::Result;
use simt_ops::{DType, Input, ReduceOp, ScanKind, ShortOutput, SortOrder};

use crate::reference::Value;
use crate::{BENCH, Bench, scramble};

/// Values from all of a type's range, with many that are equal and with each special float.
fn noise(dtype: DType, len: usize) -> Vec<Value> {
    const SPECIAL: [f64; 6] = [0.0, -0.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, -f64::NAN];
    let value = |index: u64| match (scramble(index), dtype.is_float()) {
        (bits, true) if bits % 16 == 0 => Value::Float(SPECIAL[(bits >> 8) as usize % 6]),
        (bits, _) if bits % 16 < 4 => Value::of(dtype, i128::from(bits >> 61) - 4),
        (bits, _) if bits % 16 == 4 => any(dtype, (1 << (8 * dtype.size() - 1)) - (bits >> 63)),
        (bits, _) => any(dtype, scramble(bits >> 1)),
    };
    (0..len as u64).map(value).collect()
}

/// The value with these low bits. A NaN keeps only its sign, which is all that `Value` carries.
fn any(dtype: DType, bits: u64) -> Value {
    match Value::decode(dtype, bits & (u64::MAX >> (64 - 8 * dtype.size()))) {
        Value::Float(x) if x.is_nan() => Value::Float(f64::NAN.copysign(x)),
        value => value,
    }
}

/// Compares bits, so that the signs of zeros and NaNs count.
#[track_caller]
fn assert_same(dtype: DType, got: &[Value], wanted: &[Value], what: &dyn std::fmt::Debug) {
    assert_eq!(got.len(), wanted.len(), "{what:?}");
    for (index, (got, wanted)) in got.iter().zip(wanted).enumerate() {
        let is_same = got.encode(dtype) == wanted.encode(dtype);
        assert!(is_same, "{got:?} for {wanted:?} at {index} of {what:?}");
    }
}

/// Each call here has scratch memory, which every replay must find as the first did. The last
/// replay is of an update to other keys.
fn check_replays(Bench { gpu, ops, stream }: &Bench, len: usize) -> Result<()> {
    let words = |len| gpu.zeroed::<u32>(len);
    let (mut x, mask) = (words(len)?, gpu.zeroed::<u8>(len)?);
    let (mut sorted, mut kept, mut count) = (words(len)?, words(len)?, words(1)?);
    let aliases = (kept.owned_slice(..)?, count.owned_slice(..)?, mask.owned_slice(..)?);
    let mut calls = |stream: &simt::GpuStream, x: &simt::GpuBuffer<u32>| {
        ops.launch_sort(stream, SortOrder::Ascending, &mut sorted, x)?;
        ops.launch_scan_all(
            stream,
            ReduceOp::Sum,
            ScanKind::Inclusive,
            &mut sorted,
            Input::IN_PLACE,
        )?;
        ops.launch_compact(stream, ShortOutput::Refuse, &mut kept, &mut count, &sorted, &mask)
    };
    let mut graph = gpu.capture(|stream| stream.label("all", || calls(stream, &x)))?;
    let (kept, count, mut mask) = aliases;
    for round in 0..3 {
        if round == 2 {
            x = words(len)?;
            graph.update("all", || calls(stream, &x))?;
        }
        let mut values = Vec::from_iter((0..len as u64).map(|i| scramble(i + round) as u32));
        let flags = Vec::from_iter(values.iter().map(|value| (value % 3) as u8));
        x.upload(&values)?;
        mask.upload(&flags)?;
        graph.replay_on(stream)?;
        values.sort();
        (1..len).for_each(|i| values[i] = values[i].wrapping_add(values[i - 1]));
        let wanted = Vec::from_iter((0..len).filter(|&i| flags[i] != 0).map(|i| values[i]));
        assert_eq!(count.to_vec()?, [wanted.len() as u32]);
        assert!(kept.slice(..wanted.len())?.to_vec()? == wanted, "replay {round}");
    }
    Ok(())
}

/// A length that this device cuts into several tiles or parts.
fn long(bench: &Bench) -> usize {
    let is_interpreted = bench.gpu.api() == simt::ComputeApi::Cpu;
    if is_interpreted { 2 * 65_536 + 77 } else { TILES }
}

/// A prime, and more than two tiles of 32-bit elements in every kernel.
const TILES: usize = 17_011;

#[test]
fn a_graph_of_primitives_is_replayed_and_updated() -> Result<()> {
    check_replays(&BENCH, long(&BENCH))
}
