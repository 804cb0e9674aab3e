//! Ranks in one process on the CPU back end, and the checks that every back end shares.

use std::thread;
use std::time::Duration;

use simt::{Error, Gpu, GpuBuffer, GpuModule, GpuStream, LaunchParams, Result};
use simt_collectives::CollectiveErrorKind::{Mismatch, RankLost, TimedOut};
use simt_collectives::ReduceOp::{Average, Max, Product, Sum};
use simt_collectives::{Communicator, Group, UniqueId};
use simt_test_conformance::{KERNELS, Kernels};

use crate::{PATIENT, assert_fails, assert_says, failure, operations};

struct Rank {
    comm: Communicator,
    stream: GpuStream,
    data: GpuBuffer<u32>,
}

impl Rank {
    fn sum(&mut self) -> Result<()> {
        self.comm.all_reduce_in_place(&self.stream, &mut self.data, Sum)
    }
}

/// Rank r has four elements of r + 1.
fn ranks<const N: usize>() -> [Rank; N] {
    let comms: [_; N] = Communicator::on_cpu(N, PATIENT).unwrap().try_into().unwrap();
    comms.map(|comm| {
        let data = comm.gpu().buffer_from_slice(&[comm.rank() as u32 + 1; 4]).unwrap();
        Rank { stream: comm.gpu().stream().unwrap(), data, comm }
    })
}

fn in_threads(size: usize, body: fn(&Communicator) -> Result<()>) {
    thread::scope(|scope| {
        for comm in Communicator::on_cpu(size, PATIENT).unwrap() {
            scope.spawn(move || body(&comm).unwrap());
        }
    });
}

#[test]
fn every_operation_is_right() {
    (1..=4).for_each(|size| in_threads(size, operations::check_all));
}

#[test]
fn kernels_on_other_streams_are_ordered_with_an_operation() {
    in_threads(3, |comm| {
        let _scope = comm.gpu().lock()?;
        let kernels = Kernels::new(&GpuModule::load(&KERNELS)?)?;
        let [before, during, after] = [(); 3].map(|()| GpuStream::new().unwrap());
        let [zero, mut part, mut sum, mut out] = [(); 4].map(|()| GpuBuffer::zeroed(2).unwrap());
        let (params, delay) = (LaunchParams::new(1, 2), 100_000 * comm.rank() as u32);
        // SAFETY: each buffer has two elements.
        unsafe {
            kernels.slow_add.launch(params.on(&before), (2, delay, 5, &zero, &mut part))?;
            comm.all_reduce(&during, &mut sum, &part, Sum)?;
            kernels.slow_add.launch(params.on(&before), (2, 0, 99, &zero, &mut part))?;
            kernels.slow_add.launch(params.on(&after), (2, 0, 1, &sum, &mut out))?;
        }
        assert_eq!(out.to_vec()?, [16, 16]);
        Ok(())
    });
}

#[test]
fn calls_and_drops_do_not_wait_for_other_ranks() -> Result<()> {
    let [mut early, mut late] = ranks();
    early.sum()?;
    let Rank { comm, stream, data } = early;
    let gpu = comm.gpu().clone();
    drop((comm, data));
    assert!(!stream.is_done()?);
    late.sum()?;
    assert_eq!(late.data.to_vec()?, [3; 4]);
    gpu.sync()
}

#[test]
fn a_group_follows_what_was_enqueued_until_it_is_submitted() -> Result<()> {
    let [mut first, mut second] = ranks();
    let mut alias = first.data.owned_slice(..)?;
    let mut dropped = Group::new();
    dropped.broadcast(&first.comm, &first.stream, &mut first.data, 1)?;
    drop(dropped);

    let mut group = Group::new();
    group.all_reduce_in_place(&first.comm, &first.stream, &mut first.data, Sum)?;
    group.all_reduce_in_place(&second.comm, &second.stream, &mut second.data, Sum)?;
    alias.fill(40)?;
    group.submit()?;
    assert_eq!(second.data.to_vec()?, [42; 4]);
    Ok(())
}

#[test]
fn integers_wrap_and_averages_round_toward_zero() -> Result<()> {
    for (op, values, expected) in
        [(Sum, [100i8, 100], -56), (Product, [16, 17], 16), (Average, [-8, 1], -3)]
    {
        let ranks: [_; 2] = ranks();
        let mut results = Vec::new();
        for (Rank { comm, stream, .. }, value) in ranks.iter().zip(values) {
            let mut data = comm.gpu().buffer_from_slice(&[value])?;
            comm.all_reduce_in_place(stream, &mut data, op)?;
            results.push(data);
        }
        assert_eq!(results[0].to_vec()?, [expected], "{op:?}");
    }
    Ok(())
}

#[test]
fn bad_arguments_are_refused_and_leave_the_communicator_usable() -> Result<()> {
    let [mut first, mut second] = ranks();
    let Rank { comm, stream, data } = &mut first;
    let (odd, mut alias) = (&mut comm.gpu().zeroed::<u32>(3)?, data.owned_slice(..)?);
    let unequal = "cannot all_reduce: dst has 3 elements, and needs 4";
    assert_fails(comm.all_reduce(stream, &mut *odd, &*data, Sum), unequal);
    assert_fails(comm.reduce(stream, &mut *odd, &*data, Sum, 0), "dst has 3 elements");
    let shares = "has 4 elements, and needs 3 for each of 2 ranks";
    assert_fails(comm.all_gather(stream, &mut *data, &*odd), shares);
    assert_fails(comm.reduce_scatter(stream, &mut *odd, &*data, Sum), shares);
    assert_fails(comm.all_gather_in_place(stream, &mut *odd), "3 elements cannot be shared evenly");
    assert_fails(comm.reduce_scatter_in_place(stream, &mut *odd, Sum), "among 2 ranks");
    assert_fails(comm.broadcast(stream, &mut *odd, 2), "there is no rank 2 among 2");
    assert_fails(comm.send(stream, &*odd, usize::MAX), "there is no rank");
    assert_fails(comm.all_reduce(stream, &mut alias, &*data, Sum), "use all_reduce_in_place");
    assert_fails(comm.recv(&second.stream, &mut *odd, 1), "does not belong to rank 0's device");
    let foreign = comm.recv(stream, &mut second.data, 1);
    assert!(matches!(foreign, Err(Error::WrongDevice { .. })), "{foreign:?}");

    let mut group = Group::new();
    group.send(comm, stream, &*data, 1)?;
    group.recv(comm, stream, alias.slice_mut(3..)?, 1)?;
    assert_fails(group.submit(), "writes memory that another uses");
    let captured = comm.gpu().capture(|stream| comm.broadcast(stream, &mut *odd, 0));
    assert_fails(captured, "cannot enqueue a collective in a capture");

    first.sum().and(second.sum())?;
    assert_eq!(first.data.to_vec()?, [3; 4]);
    Ok(())
}

#[test]
fn calls_that_differ_are_reported_to_both_ranks() {
    type Call = fn(&mut Rank) -> Result<()>;
    let sum = "all_reduce (Sum of 4 x u32)";
    let cases: [(Call, &str, Call, &str); 6] = [
        (Rank::sum, sum, |r| r.comm.all_reduce_in_place(&r.stream, &mut r.data, Max), "Max of 4"),
        (Rank::sum, sum, |r| r.comm.all_gather_in_place(&r.stream, &mut r.data), "all_gather (2 x"),
        (
            Rank::sum,
            sum,
            |r| r.comm.all_reduce_in_place(&r.stream, r.data.slice_mut(1..)?, Sum),
            "3 x",
        ),
        (
            Rank::sum,
            sum,
            |r| r.comm.all_reduce_in_place(&r.stream, r.data.as_slice_mut().cast::<f32>()?, Sum),
            "4 x f32",
        ),
        (
            |r| r.comm.broadcast(&r.stream, &mut r.data, 0),
            "from rank 0",
            |r| r.comm.broadcast(&r.stream, &mut r.data, 1),
            "from rank 1",
        ),
        (
            |r| r.comm.send(&r.stream, &r.data, 1),
            "send (4 x u32, to rank 1)",
            |r| r.comm.recv(&r.stream, r.data.slice_mut(..2)?, 0),
            "rank 1 calls recv (2 x u32, from rank 0) where rank 0 called",
        ),
    ];
    for (first_call, first_text, second_call, second_text) in cases {
        let [mut first, mut second] = ranks();
        first_call(&mut first).unwrap();
        let message = failure(second_call(&mut second), Mismatch, &[0, 1]);
        assert_says(&message, first_text);
        assert_says(&message, second_text);
        assert_eq!(failure(first.stream.sync(), Mismatch, &[0, 1]), message);
        assert_eq!(second.data.to_vec().unwrap(), [2; 4]);
    }
}

#[test]
fn ranks_that_wait_for_each_other_are_told() -> Result<()> {
    let [mut first, second, third] = ranks();
    first.sum()?;
    second.comm.send(&second.stream, &second.data, 0)?;
    let message = failure(first.data.to_vec(), Mismatch, &[0, 1]);
    let waits = "rank 0 waits in all_reduce (Sum of 4 x u32), and rank 1 waits in send";
    assert_says(message, waits);
    failure(third.comm.check(), Mismatch, &[0, 1]);
    Ok(())
}

#[test]
fn a_timeout_names_the_absent_and_fails_every_wait_until_it_is_taken() -> Result<()> {
    let [mut first, idle, _also_idle] = ranks();
    first.comm.set_timeout(Duration::from_millis(50));
    first.sum()?;
    let message = failure(first.data.to_vec(), TimedOut, &[1, 2]);
    assert_eq!(message, "rank 0 waited 50ms for ranks 1, 2 in all_reduce (Sum of 4 x u32)");
    failure(first.stream.sync(), TimedOut, &[1, 2]);
    failure(first.stream.completion()?.wait(), TimedOut, &[1, 2]);
    assert_eq!(idle.data.to_vec()?, [2; 4]);

    assert_eq!(first.comm.gpu().take_failure()?.unwrap().to_string(), message);
    assert_eq!(first.data.to_vec()?, [1; 4]);
    failure(first.sum(), TimedOut, &[1, 2]);
    Ok(())
}

#[test]
fn a_rank_that_goes_away_is_named_long_before_the_timeout() -> Result<()> {
    let [mut first, second] = ranks();
    first.sum()?;
    drop(second);
    let early = "rank 1 is lost: it dropped its communicator before collective number 1";
    assert_eq!(failure(first.data.to_vec(), RankLost, &[1]), early);

    let [mut first, second] = ranks();
    drop(second);
    assert_eq!(failure(first.sum(), RankLost, &[1]), early);

    let [mut first, second] = ranks();
    first.comm.recv(&first.stream, &mut first.data, 1)?;
    drop(second);
    assert_says(failure(first.data.to_vec(), RankLost, &[1]), "while rank 0 waits in recv");

    let [first, second] = ranks();
    let panicked = thread::spawn(move || {
        let _rank = second;
        std::panic::resume_unwind(Box::new(()))
    });
    panicked.join().unwrap_err();
    assert_says(failure(first.comm.check(), RankLost, &[1]), "its thread panicked");
    Ok(())
}

#[test]
fn an_empty_call_is_compared_too() -> Result<()> {
    let [first, mut second] = ranks();
    first.comm.send(&first.stream, first.data.slice(..0)?, 1)?;
    failure(second.comm.recv(&second.stream, &mut second.data, 0), Mismatch, &[0, 1]);
    Ok(())
}

#[test]
fn another_communicator_does_not_pass_on_what_failed_work_left() -> Result<()> {
    let ([mut first, second], far) = (ranks(), Gpu::isolated_cpu()?);
    let pipeline = Communicator::for_gpus(&[first.comm.gpu().clone(), far.clone()], PATIENT)?;
    let mut received = far.zeroed::<u32>(4)?;
    first.sum()?;
    pipeline[0].send(&first.stream, &first.data, 1)?;
    pipeline[1].recv(&far.default_stream(), &mut received, 0)?;
    second.comm.abort();
    assert_says(failure(received.to_vec(), RankLost, &[0]), "another communicator of its device");
    Ok(())
}

#[test]
fn joining_by_id_is_checked() -> Result<()> {
    let [gpu, other] = [Gpu::isolated_cpu()?, Gpu::isolated_cpu()?];
    let (id, brief) = (UniqueId::new(&gpu)?, Duration::from_millis(20));
    assert_eq!(id.to_string().parse::<UniqueId>()?, id);
    assert_ne!(UniqueId::new(&gpu)?, id);
    assert_fails("12".parse::<UniqueId>(), "256 hexadecimal digits");

    failure(Communicator::new(&gpu, &id, 1, 4, brief), TimedOut, &[0, 2, 3]);
    assert_fails(Communicator::new(&gpu, &id, 2, 2, brief), "ranks are counted from 0");
    assert_fails(Communicator::on_cpu(0, brief), "there must be from 1 to");
    assert_fails(Communicator::for_gpus(&[gpu.clone(), gpu.clone()], brief), "a device of its own");
    let mut foreign = id.to_bytes();
    foreign[8] ^= 1;
    let foreign = Communicator::new(&gpu, &UniqueId::from_bytes(foreign), 0, 1, brief);
    assert_fails(foreign, "ranks on the CPU must be threads of one process");

    let _alone = Communicator::new(&gpu, &id, 0, 1, brief)?;
    assert_fails(Communicator::new(&other, &id, 0, 1, brief), "has joined that id already");
    assert_fails(Communicator::new(&other, &id, 1, 2, brief), "as one of 1");
    Ok(())
}
