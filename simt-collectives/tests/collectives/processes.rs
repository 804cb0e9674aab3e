//! Ranks in processes of their own, on the mocks or on a real card.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use simt::{Gpu, GpuBuffer, GpuStream, PhysicalGpu, Result};
use simt_collectives::CollectiveErrorKind::{RankLost, TimedOut};
use simt_collectives::{CollectiveError, Communicator, ReduceOp, UniqueId};
use simt_test_support::{Finished, is_child};

use crate::job::{assert_passed, join, launch, on_cuda};
use crate::{PATIENT, assert_says, failure, operations};

const SIGKILL: i32 = 9;

fn die() -> ! {
    let kill = format!("kill -{SIGKILL} {}", std::process::id());
    panic!("still alive after {:?}", Command::new("sh").args(["-c", &kill]).status());
}

#[track_caller]
fn assert_only_one_died(ranks: &[Finished], dead: usize) {
    assert_eq!(ranks[dead].status.signal(), Some(SIGKILL), "{}", ranks[dead]);
    assert_passed(ranks[..dead].iter().chain(&ranks[dead + 1..]));
}

/// A rank that counts all ranks by adding up ones.
pub struct Counter {
    pub comm: Communicator,
    stream: GpuStream,
    ones: GpuBuffer<u32>,
    pub sums: GpuBuffer<u32>,
}

impl Counter {
    pub fn new(comm: Communicator) -> Result<Self> {
        let (stream, ones) = (comm.gpu().stream()?, comm.gpu().buffer_from_slice(&[1; 64])?);
        Ok(Self { sums: comm.gpu().zeroed(64)?, comm, stream, ones })
    }

    pub fn enqueue(&mut self) -> Result<()> {
        self.stream.fill(&mut self.sums, 0)?;
        self.comm.all_reduce(&self.stream, &mut self.sums, &self.ones, ReduceOp::Sum)
    }

    /// One round, which may fail but must not be wrong.
    pub fn count(&mut self) -> Result<()> {
        self.enqueue()?;
        assert_eq!(self.sums.to_vec()?, [self.comm.world_size() as u32; 64]);
        Ok(())
    }

    /// Counts until that fails, and returns the error, which must not be a patient timeout.
    fn count_to_failure(&mut self) -> Result<()> {
        loop {
            let started = Instant::now();
            if let Err(error) = self.count() {
                println!(
                    "note: rank {} after {:.1?}: {error}",
                    self.comm.rank(),
                    started.elapsed()
                );
                assert!(started.elapsed() < PATIENT / 2);
                return Err(error);
            }
        }
    }
}

#[track_caller]
fn assert_lost(result: Result<()>, rank: usize) {
    failure(result, RankLost, &[rank]);
}

#[test]
fn every_operation_is_right_on_two_and_four_ranks() -> Result<()> {
    if is_child() {
        return operations::check_all(&join()?);
    }
    [2, 4].into_iter().for_each(|size| assert_passed(&launch(size, on_cuda)));
    Ok(())
}

#[test]
fn a_killed_rank_is_named_by_the_waits_of_the_others() -> Result<()> {
    if !is_child() {
        assert_only_one_died(&launch(4, on_cuda), 2);
        return Ok(());
    }
    let mut counter = Counter::new(join()?)?;
    (0..3).try_for_each(|_| counter.count())?;
    if counter.comm.rank() == 2 {
        // By then the others are blocked in `to_vec`.
        thread::sleep(Duration::from_millis(500));
        die();
    }
    let (gpu, kept) = (counter.comm.gpu().clone(), counter.ones.owned_slice(..1)?);
    assert_lost(counter.count_to_failure(), 2);
    assert_lost(counter.stream.sync(), 2);
    assert_lost(counter.enqueue(), 2);
    drop(counter);
    assert_lost(kept.to_vec().map(drop), 2);

    // The device is usable again, to save what it holds.
    assert_lost(Err(gpu.take_failure()?.unwrap()), 2);
    assert_eq!(kept.to_vec()?, [1]);
    Ok(())
}

#[test]
fn the_death_of_rank_0_ends_a_call_that_is_still_connecting() -> Result<()> {
    if !is_child() {
        assert_only_one_died(&launch(2, on_cuda), 0);
        return Ok(());
    }
    let mut counter = Counter::new(join()?)?;
    if counter.comm.rank() == 0 {
        thread::sleep(Duration::from_millis(500));
        die();
    }
    assert_lost(counter.count_to_failure(), 0);
    Ok(())
}

#[test]
fn one_ranks_timeout_gives_no_other_rank_garbage() -> Result<()> {
    if !is_child() {
        assert_passed(&launch(3, on_cuda));
        return Ok(());
    }
    let mut counter = Counter::new(join()?)?;
    counter.count()?;
    match counter.comm.rank() {
        1 => counter.comm.set_timeout(Duration::from_millis(300)),
        2 => {
            // It is stuck until well after the others have given up.
            while counter.comm.check().is_ok() {
                thread::sleep(Duration::from_millis(20));
            }
            thread::sleep(Duration::from_secs(2));
        }
        _ => {}
    }
    let message = failure(counter.count_to_failure(), TimedOut, &[]);
    assert_says(message, "an operation of rank 1 did not end within 300ms");
    Ok(())
}

#[test]
fn ranks_from_a_bare_id_fail_by_the_timeout() -> Result<()> {
    if !is_child() {
        assert_only_one_died(&launch(2, on_cuda), 1);
        return Ok(());
    }
    let (gpu, file) = (Gpu::new(PhysicalGpu::any_or_cpu()?)?, env::temp_dir().join("id"));
    let rank = env::var("RANK").unwrap().parse().unwrap();
    if rank == 0 {
        fs::write(&file, UniqueId::new(&gpu)?.to_string()).unwrap();
    }
    let id = loop {
        match fs::read_to_string(&file).unwrap_or_default().parse() {
            Ok(id) => break id,
            Err(_) => thread::sleep(Duration::from_millis(10)),
        }
    };
    let mut counter = Counter::new(Communicator::new(&gpu, &id, rank, 2, PATIENT)?)?;
    counter.count()?;
    if rank == 1 {
        thread::sleep(Duration::from_millis(200));
        die();
    }
    counter.comm.set_timeout(Duration::from_millis(500));
    // Over sockets, NCCL may notice by itself.
    let kind = CollectiveError::of(&counter.count_to_failure().unwrap_err()).unwrap().kind();
    assert!([TimedOut, RankLost].contains(&kind), "{kind:?}");
    Ok(())
}

#[test]
fn a_dropped_communicator_finishes_its_work_and_is_missed_only_when_needed() -> Result<()> {
    if !is_child() {
        assert_passed(&launch(2, on_cuda));
        return Ok(());
    }
    let (mut counter, dropped) = (Counter::new(join()?)?, env::temp_dir().join("dropped"));
    counter.count()?;
    if counter.comm.rank() == 1 {
        counter.enqueue()?;
        drop(counter.comm);
        fs::write(&dropped, "").unwrap();
        assert_eq!(counter.sums.to_vec()?, [2; 64]);
        return Ok(());
    }
    // This would wait for ever if the drop did.
    while !dropped.exists() {
        thread::sleep(Duration::from_millis(10));
    }
    counter.count()?;
    thread::sleep(Duration::from_millis(500));
    counter.comm.check()?;
    let message = failure(counter.count_to_failure(), RankLost, &[1]);
    assert_says(message, "it dropped its communicator before collective number 3");
    Ok(())
}
