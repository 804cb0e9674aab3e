//! What only the mocks can show: RCCL, several cards in one process, and a library that fails.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;
use std::{env, thread};

use simt::{ComputeApi, Gpu, PhysicalGpu, Result};
use simt_collectives::CollectiveErrorKind::{Mismatch, RankLost, Refused, TimedOut, Unavailable};
use simt_collectives::{CollectiveErrorKind, Communicator, Group, ReduceOp, Rendezvous, UniqueId};
use simt_test_support::is_child;

use crate::job::{assert_passed, join, launch, launch_at, on_mock, run_all};
use crate::processes::Counter;
use crate::rendezvous::free_address;
use crate::{PATIENT, assert_fails, assert_says, failure, operations};

fn with(mut command: Command, variables: &[(&str, &str)]) -> Command {
    command.envs(variables.iter().copied());
    command
}

fn card(api: ComputeApi, index: i32) -> Result<Gpu> {
    Gpu::new(PhysicalGpu::get(api, index)?)
}

#[test]
fn every_operation_is_right_through_rccl_under_slurm() -> Result<()> {
    if is_child() {
        let comm = join()?;
        assert_eq!(comm.gpu().physical().to_string(), format!("hip:{}", comm.rank()));
        return operations::check_all(&comm);
    }
    let address = free_address();
    let (host, port) = (address.ip().to_string(), address.port().to_string());
    let ranks = run_all(["0", "1"].map(|rank| {
        let task = [("SLURM_PROCID", rank), ("SLURM_LOCALID", rank), ("SLURM_NTASKS", "2")];
        let job = [("SLURM_STEP_NODELIST", &*host), ("MASTER_PORT", &port)];
        let cards = [("SIMT_MOCK_HIP", "devices=gfx942,gfx942")];
        with(on_mock("hip"), &[&task[..], &job, &cards].concat())
    }));
    assert_passed(&ranks);
    // Exit has waited for that, though the drop did not.
    ranks.iter().for_each(|rank| assert_says(&rank.stderr, "was destroyed"));
    Ok(())
}

#[test]
fn two_jobs_that_share_a_port_do_not_join_each_other() -> Result<()> {
    if !is_child() {
        let step = [("SLURM_JOB_ID", "9"), ("SLURM_STEP_NUM_TASKS", "2")];
        let launchers: [(&str, &[_]); 6] = [
            ("TORCHELASTIC_RUN_ID", &[]),
            ("SLURM_JOB_ID", &[]),
            ("SLURM_STEP_ID", &step),
            ("PMIX_NAMESPACE", &step),
            ("OMPI_MCA_ess_base_jobid", &[]),
            ("SIMT_JOB_ID", &[("TORCHELASTIC_RUN_ID", "same")]),
        ];
        for (name, rest) in launchers {
            let at = free_address();
            let (host, port) = (at.ip().to_string(), at.port().to_string());
            let rank = |rank, job| {
                let place = [("MASTER_ADDR", &*host), ("MASTER_PORT", &port), ("WORLD_SIZE", "2")];
                let own = [("RANK", rank), (name, job), ("ROLE", job)];
                with(on_mock("cuda"), &[&place[..], &own, rest].concat())
            };
            let ranks = run_all([rank("0", "1"), rank("1", "2"), rank("1", "1")]);
            assert_passed(&ranks);
            assert_says(&ranks[1].stderr, &format!("{name}=2, and rank 0's is"));
        }
        return Ok(());
    }
    // Rank 0's own rank 1 waits until the other job's has had its answer.
    let refused = env::temp_dir().join("refused");
    if env::var("ROLE").unwrap() == "2" {
        let joined = join();
        std::fs::write(refused, "").unwrap();
        eprintln!("{}", failure(joined, CollectiveErrorKind::Rendezvous, &[1]));
        return Ok(());
    }
    while env::var("RANK").unwrap() == "1" && !refused.exists() {
        thread::sleep(Duration::from_millis(5));
    }
    let comm = join()?;
    let mut one = comm.gpu().buffer_from_slice(&[1_u32])?;
    comm.all_reduce_in_place(&comm.gpu().default_stream(), &mut one, ReduceOp::Sum)?;
    assert_eq!(one.to_vec()?, [2]);
    Ok(())
}

#[test]
fn a_timeout_of_the_librarys_own_is_named() {
    if !is_child() {
        return assert_passed(&launch(1, |_| with(on_mock("hip"), &[("SIMT_MOCK_NCCL", "late")])));
    }
    assert_says(failure(join(), TimedOut, &[]), "RCCL's ncclCommInitRank gave ncclTimeout (8)");
}

#[test]
fn an_index_in_simt_device_outranks_the_local_rank() -> Result<()> {
    if !is_child() {
        let cards = [("SIMT_MOCK_HIP", "devices=gfx942,gfx942"), ("LOCAL_RANK", "0")];
        assert_passed(&launch(1, |_| with(on_mock("hip:1"), &cards)));
        return Ok(());
    }
    assert_eq!(Rendezvous::from_env()?.local_rank(), Some(0));
    let comm = join()?;
    assert_eq!(comm.gpu().physical().to_string(), "hip:1");
    assert_eq!(comm.timeout(), PATIENT);
    Ok(())
}

#[test]
fn one_thread_drives_the_cards_of_a_process_and_their_calls_are_compared() -> Result<()> {
    if !is_child() {
        let cards = [("SIMT_MOCK_CUDA", "devices=sm_90,sm_90")];
        assert_passed(&run_all([with(on_mock("cuda"), &cards)]));
        return Ok(());
    }
    let gpus = [card(ComputeApi::Cuda, 0)?, card(ComputeApi::Cuda, 1)?];
    let mixed = Communicator::for_gpus(&[gpus[0].clone(), card(ComputeApi::Hip, 0)?], PATIENT);
    assert_fails(mixed, "have different back ends");

    let comms = Communicator::for_gpus(&gpus, PATIENT)?;
    let streams = gpus.each_ref().map(Gpu::default_stream);
    let sum = |data: [&[u32]; 2]| {
        let mut data = [gpus[0].buffer_from_slice(data[0])?, gpus[1].buffer_from_slice(data[1])?];
        let mut group = Group::new();
        for ((comm, stream), data) in comms.iter().zip(&streams).zip(&mut data) {
            group.all_reduce_in_place(comm, stream, data, ReduceOp::Sum)?;
        }
        group.submit()?;
        Ok([data[0].to_vec()?, data[1].to_vec()?])
    };
    assert_eq!(sum([&[1, 2], &[10, 20]])?, [[11, 22]; 2]);
    let mut data = gpus[0].zeroed::<u8>(1)?;
    let captured = gpus[0].capture(|stream| comms[0].broadcast(stream, &mut data, 0));
    assert_fails(captured, "cannot enqueue a collective in a capture");
    failure(sum([&[1, 2], &[10]]), Mismatch, &[0, 1]);
    Ok(())
}

#[test]
fn a_missing_or_old_library_is_an_error_that_says_what_to_do() {
    if is_child() {
        let gpu = Gpu::new(PhysicalGpu::any().unwrap()).unwrap();
        return eprintln!("{}", failure(UniqueId::new(&gpu), Unavailable, &[]));
    }
    let missing = with(on_mock("hip"), &[("SIMT_NCCL_LIBRARY", "/no/such/librccl.so")]);
    let runs = run_all([missing, with(on_mock("cuda"), &[("SIMT_MOCK_NCCL", "old")])]);
    assert_passed(&runs);
    assert_says(&runs[0].stderr, "RCCL is not available: ");
    assert_says(&runs[0].stderr, "correct or unset SIMT_NCCL_LIBRARY");
    assert_says(&runs[1].stderr, "2.10 or later is needed");
}

/// Runs two ranks, with a setting for the library of the second.
fn launch_with_setting(setting: &str) {
    assert_passed(&launch(2, |rank| {
        with(on_mock("cuda"), &[("SIMT_MOCK_NCCL", ["", setting][rank])])
    }));
}

/// Checks that rank 1 has the library's error, and that rank 0 is told of it.
fn assert_blames_rank_1<T: std::fmt::Debug>(result: Result<T>, call: &str) {
    let is_rank_1 = env::var("RANK").unwrap() == "1";
    let message =
        if is_rank_1 { failure(result, Refused, &[]) } else { failure(result, RankLost, &[1]) };
    assert_says(message, &format!("NCCL's {call} gave ncclSystemError (2): the mock was told"));
}

#[test]
fn a_rank_that_cannot_start_frees_the_others() {
    if !is_child() {
        return launch_with_setting("fail=ncclCommInitRank");
    }
    assert_blames_rank_1(join(), "ncclCommInitRank");
}

#[test]
fn a_refused_call_frees_the_others() {
    if !is_child() {
        return launch_with_setting("fail=ncclAllReduce");
    }
    // Rank 0 may hear of it before it has even joined.
    assert_blames_rank_1(join().and_then(|comm| Counter::new(comm)?.count()), "ncclAllReduce");
}

#[test]
fn the_librarys_own_alarm_is_heard() {
    if !is_child() {
        return launch_with_setting("broken");
    }
    let comm = join().unwrap();
    let (stream, mut data) = (comm.gpu().stream().unwrap(), comm.gpu().zeroed::<u8>(1).unwrap());
    let received = comm.recv(&stream, &mut data, 1 - comm.rank()).and_then(|()| stream.sync());
    assert_fails(received, "NCCL's ncclCommGetAsyncError gave ncclRemoteError (6)");
}

#[test]
fn a_dead_rank_is_named_though_the_library_notices_first() {
    if !is_child() {
        return launch_with_setting("broken");
    }
    let comm = join().unwrap();
    while comm.rank() == 0 {
        if env::temp_dir().join("alarm").exists() {
            std::process::exit(0);
        }
        thread::sleep(Duration::from_millis(2));
    }
    let (stream, mut data) = (comm.gpu().stream().unwrap(), comm.gpu().zeroed::<u8>(1).unwrap());
    comm.recv(&stream, &mut data, 0).unwrap();
    failure(stream.sync(), RankLost, &[0]);
}

#[test]
fn processes_on_the_cpu_are_all_told_that_they_must_be_threads() {
    if !is_child() {
        return assert_passed(&launch(2, |_| on_mock("cpu")));
    }
    assert_fails(join(), "ranks on the CPU must be threads of one process");
}

#[test]
fn an_old_library_is_not_aborted_under_a_call() {
    if !is_child() {
        return launch_with_setting("hasty");
    }
    let comm = join().unwrap();
    if comm.rank() == 0 {
        // Rank 1 is inside its first call by then.
        thread::sleep(Duration::from_millis(300));
        return comm.abort();
    }
    thread::spawn(|| Counter::new(comm)?.count());
    // The mock ends the process if the communicator is freed meanwhile.
    thread::sleep(Duration::from_millis(2500));
}

#[test]
fn another_thread_cannot_write_between_the_wait_and_the_work() -> Result<()> {
    if !is_child() {
        assert_passed(&launch(2, |_| on_mock("cuda")));
        return Ok(());
    }
    let comm = join()?;
    let (gpu, pause) = (comm.gpu(), Duration::from_millis(300));
    let (stream, other) = (gpu.stream()?, gpu.stream()?);
    let (src, mut dst) = (gpu.buffer_from_slice(&[1u32])?, gpu.zeroed(1)?);
    let mut alias = src.owned_slice(..)?;
    thread::scope(|scope| {
        // Rank 0 is inside its first call by then, and the mock driver ends a process that races.
        let writer = scope.spawn(|| {
            thread::sleep(pause);
            other.fill(&mut alias, 1)
        });
        thread::sleep(pause * 2 * comm.rank() as u32);
        comm.all_reduce(&stream, &mut dst, &src, ReduceOp::Sum).and(writer.join().unwrap())
    })?;
    assert_eq!(dst.to_vec()?, [2]);
    Ok(())
}

#[test]
fn joining_by_id_times_out() -> Result<()> {
    if !is_child() {
        assert_passed(&run_all([on_mock("cuda")]));
        return Ok(());
    }
    let gpu = card(ComputeApi::Cuda, 0)?;
    let joined = Communicator::new(&gpu, &UniqueId::new(&gpu)?, 0, 2, Duration::from_millis(50));
    assert_says(failure(joined, TimedOut, &[]), "waited 50ms for NCCL to connect all 2 ranks");
    Ok(())
}

#[test]
fn ranks_meet_through_the_store_that_holds_torchruns_port() -> Result<()> {
    if is_child() {
        return (0..2).try_for_each(|_| Counter::new(join()?)?.count());
    }
    let address = free_address();
    let listener = TcpListener::bind(address).unwrap();
    thread::spawn(move || {
        let values = &Mutex::default();
        thread::scope(|scope| {
            listener
                .incoming()
                .flatten()
                .for_each(|client| drop(scope.spawn(|| serve(client, values))));
        });
    });
    let agent = [("TORCHELASTIC_USE_AGENT_STORE", "True")];
    assert_passed(&launch_at(address, 3, |_| with(on_mock("cuda"), &agent)));
    Ok(())
}

/// Answers as PyTorch's `TCPStore` does, and hangs up on anything else.
fn serve(mut client: TcpStream, values: &Mutex<HashMap<Vec<u8>, Vec<u8>>>) -> io::Result<()> {
    fn take<const N: usize>(client: &mut TcpStream) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        client.read_exact(&mut bytes).map(|()| bytes)
    }
    fn string(client: &mut TcpStream) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; usize::from_ne_bytes(take(client)?)];
        client.read_exact(&mut bytes).map(|()| bytes)
    }
    let client = &mut client;
    assert_eq!(take(client)?, [0, 0xce, 0xf7, 0x85, 0x3c]);
    loop {
        match take(client)? {
            [1] => {
                let (key, value) = (string(client)?, string(client)?);
                values.lock().unwrap().insert(key, value);
            }
            [3] => {
                let key = string(client)?;
                let value = values.lock().unwrap()[&key].clone();
                client.write_all(&[&value.len().to_ne_bytes(), &value[..]].concat())?;
            }
            [5] if take(client)? == 1usize.to_ne_bytes() => {
                let key = string(client)?;
                client.write_all(&[u8::from(!values.lock().unwrap().contains_key(&key))])?;
            }
            query => panic!("an unknown query, {query:?}"),
        }
    }
}
