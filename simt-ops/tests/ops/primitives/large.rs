//! Counts and offsets that 32 bits cannot hold.

use simt::Result;
use simt_ops::{Input, ReduceOp, ScanKind, ShortOutput, SortOrder};

use crate::{BENCH, Bench};

const LEN: usize = (1 << 32) + 70_001;

/// Checks a place in each stretch of a row, and the last.
pub fn check_scan(Bench { gpu, ops, stream }: &Bench, len: usize) -> Result<()> {
    let mut x = gpu.zeroed::<u32>(len)?;
    x.fill(3)?;
    ops.launch_scan_all(stream, ReduceOp::Sum, ScanKind::Exclusive, &mut x, Input::IN_PLACE)?;
    for at in (0..len).step_by(len / 2003).chain([len - 1]) {
        assert_eq!(x.slice(at..=at)?.to_vec()?, [(3 * at) as u32], "at {at}");
    }
    Ok(())
}

#[test]
#[ignore = "needs 18 GB of memory, and a GPU's speed"]
fn more_than_two_to_the_32_elements_are_scanned() -> Result<()> {
    check_scan(&BENCH, LEN)
}

#[test]
#[ignore = "needs 9 GB of memory, and a GPU's speed"]
fn more_than_two_to_the_32_elements_are_compacted() -> Result<()> {
    let Bench { gpu, ops, stream } = &*BENCH;
    let (mut x, mut count) = (gpu.zeroed::<u8>(LEN)?, gpu.zeroed::<i64>(1)?);
    x.slice_mut(LEN - 2..)?.upload(&[7, 8])?;
    let mut indices = gpu.zeroed::<i64>(2)?;
    ops.launch_nonzero(stream, ShortOutput::Truncate, &mut indices, &mut count, &x)?;
    assert_eq!(
        (indices.to_vec()?, count.to_vec()?),
        (vec![LEN as i64 - 2, LEN as i64 - 1], vec![2])
    );

    x.slice_mut(3..LEN - 2)?.fill(1)?;
    let mut kept = gpu.zeroed::<u8>(LEN)?;
    ops.launch_compact(stream, ShortOutput::Refuse, &mut kept, &mut count, &x, &x)?;
    assert_eq!(count.to_vec()?, [LEN as i64 - 3]);
    assert_eq!(kept.slice(LEN - 6..)?.to_vec()?, [1, 7, 8, 0, 0, 0]);
    Ok(())
}

#[test]
#[ignore = "needs 10 GB of memory, and a GPU's speed"]
fn more_than_two_to_the_32_elements_are_sorted() -> Result<()> {
    let Bench { gpu, ops, stream } = &*BENCH;
    let (mut x, mut sorted) = (gpu.zeroed::<u8>(LEN)?, gpu.zeroed::<u8>(LEN)?);
    x.slice_mut(..1)?.upload(&[5])?;
    x.slice_mut(LEN - 2..)?.upload(&[9, 5])?;
    ops.launch_sort(stream, SortOrder::Ascending, &mut sorted, &x)?;
    assert_eq!(sorted.slice(LEN - 4..)?.to_vec()?, [0, 5, 5, 9]);

    let mut indices = gpu.zeroed::<i64>(4)?;
    ops.launch_top_k(stream, SortOrder::Descending, sorted.slice_mut(..4)?, &mut indices, &x, 4)?;
    assert_eq!(indices.to_vec()?, [LEN as i64 - 2, 0, LEN as i64 - 1, 1]);
    Ok(())
}
