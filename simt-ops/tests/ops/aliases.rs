//! Calls of several launches, while another thread writes their operands through a second handle.

use std::sync::Barrier;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use simt::{GpuBuffer, Pod, Result};
use simt_ops::DType::{self, F32, U8, U32};
use simt_ops::{Indices, Input, Operation, Output, Philox, ShortOutput, SortOrder};

use crate::tensors::CPU;
use crate::{Bench, shaped};

const UNTOUCHED: u8 = 0x5a;

/// Makes a call while another thread copies each of two states to `alias` in turn.
fn while_writing<T: Pod>(
    Bench { gpu, .. }: &Bench,
    mut alias: GpuBuffer<T>,
    states: [&[T]; 2],
    call: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let states = [gpu.buffer_from_slice(states[0])?, gpu.buffer_from_slice(states[1])?];
    let (stream, start, is_done) = (gpu.stream()?, Barrier::new(2), AtomicBool::new(false));
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            start.wait();
            states.iter().cycle().take_while(|_| !is_done.load(Relaxed)).try_for_each(|state| {
                // A thread that wakes gets a core at once, even on a busy machine.
                thread::sleep(Duration::from_micros(1));
                stream.copy(&mut alias, state)
            })
        });
        start.wait();
        let outcome = call();
        is_done.store(true, Relaxed);
        outcome.and(writer.join().unwrap())
    })
}

/// Some rounds sort in place, so that the keys of later passes change too.
fn check_sort(bench: &Bench, dtype: DType, rounds: usize) -> Result<()> {
    let (Bench { gpu, ops, stream }, row) = (bench, shaped(&[17_011]));
    let bytes = row.len() * dtype.size();
    let states = [&vec![0u8; bytes][..], &vec![255; bytes]];
    for round in 0..rounds {
        let mut y = gpu.buffer_from_slice(&vec![UNTOUCHED; 3 * bytes])?;
        let mut x = if round % 4 < 2 { gpu.zeroed(bytes)? } else { y.owned_slice(..bytes)? };
        x.upload(states[round % 2])?;
        while_writing(bench, x.owned_slice(..)?, states, || {
            let output = Output::from_bytes(&mut y, dtype, &row)?;
            ops.launch_sort(
                stream,
                SortOrder::Ascending,
                output,
                Input::from_bytes(&x, dtype, &row)?,
            )
        })?;
        let y = y.to_vec()?;
        assert!(y[bytes..].iter().all(|&byte| byte == UNTOUCHED), "it wrote past the output");
        assert!(y[..bytes].iter().all(|&byte| byte == 0 || byte == 255), "it left a gap");
    }
    Ok(())
}

#[test]
fn a_sort_of_changing_keys_writes_all_of_its_output_and_no_more() -> Result<()> {
    check_sort(&CPU, U8, 60)?;
    check_sort(&CPU, U32, 10)
}

#[test]
fn a_compaction_by_a_changing_mask_writes_as_many_as_it_counts() -> Result<()> {
    const LEN: usize = 65_536 + 77;
    let Bench { gpu, ops, stream } = &*CPU;
    let (states, x) = ([&vec![0u8; LEN][..], &vec![1; LEN]], gpu.zeroed::<u8>(LEN)?);
    for round in 0..60 {
        let (mask, mut count) = (gpu.buffer_from_slice(states[round % 2])?, gpu.zeroed::<u32>(1)?);
        let mut y = gpu.buffer_from_slice(&vec![UNTOUCHED; LEN])?;
        while_writing(&CPU, mask.owned_slice(..)?, states, || {
            ops.launch_compact(stream, ShortOutput::Refuse, &mut y, &mut count, &x, &mask)
        })?;
        let mut wanted = vec![0; count.to_vec()?[0] as usize];
        wanted.resize(LEN, UNTOUCHED);
        assert!(y.to_vec()? == wanted, "round {round}");
    }
    Ok(())
}

fn check_scatter(bench: &Bench, rounds: usize) -> Result<()> {
    let (Bench { gpu, ops, stream }, states) = (bench, [&[1u32, 0, 2][..], &[2; 3]]);
    let x = gpu.buffer_from_slice(&[1f32, 2.0, 4.0])?;
    for round in 0..rounds {
        let (ids, mut y) = (gpu.buffer_from_slice(states[round % 2])?, gpu.zeroed::<f32>(3)?);
        while_writing(bench, ids.owned_slice(..)?, states, || {
            ops.launch_scatter_add(stream, &mut y, &x, Indices::slices(0, &ids))
        })?;
        let y = y.to_vec()?;
        assert!(y == [2.0, 1.0, 4.0] || y == [0.0, 0.0, 7.0], "{y:?}");
    }
    Ok(())
}

#[test]
fn a_scatter_goes_by_one_state_of_its_changing_indices() -> Result<()> {
    check_scatter(&CPU, 100)
}

#[test]
fn threads_that_share_a_counter_draw_different_numbers() -> Result<()> {
    const DRAWS: usize = 2000;
    let Bench { gpu, ops, .. } = &*CPU;
    let (counter, start) = (gpu.zeroed::<u64>(1)?, Barrier::new(2));
    let draw = || {
        let (stream, mut counter) = (gpu.stream()?, counter.owned_slice(..)?);
        let mut y = gpu.zeroed::<i64>(DRAWS)?;
        start.wait();
        for at in 0..DRAWS {
            let philox = Philox::new(1).counter(&mut counter);
            ops.launch_random_bits(&stream, y.slice_mut(at..=at)?, philox)?;
        }
        y.to_vec()
    };
    let (own, other) = thread::scope(|scope| {
        let other = scope.spawn(draw);
        (draw(), other.join().unwrap())
    });
    let mut all = [own?, other?].concat();
    all.sort_unstable();
    all.dedup();
    assert_eq!((all.len(), counter.to_vec()?[0]), (2 * DRAWS, 2 * DRAWS as u64));
    Ok(())
}

mod offline {
    use super::*;
    use crate::tensors::on_host_code;

    #[test]
    fn the_checker_passes_changing_keys_and_indices() -> Result<()> {
        let operations = [Operation::sort(U8)?, Operation::scatter_add(F32)?];
        let bench = on_host_code(true, &operations).0;
        check_sort(&bench, U8, 16)?;
        check_scatter(&bench, 12)
    }
}
