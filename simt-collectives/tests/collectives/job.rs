//! Runs the calling test again as the ranks of a job, each in a process of its own.

use std::net::SocketAddr;
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::{env, thread};

use simt_collectives::{Communicator, Rendezvous};
use simt_test_support::{Finished, cdylib, mock_nccl, run, this_test};

use crate::PATIENT;
use crate::rendezvous::free_address;

/// A command for this test on a mock driver, `cuda` or `hip`, with the mock NCCL.
pub fn on_mock(api: &str) -> Command {
    let mut command = this_test();
    let driver = cdylib("simt-test-mock-driver");
    command.env("SIMT_CUDA_LIBRARY", &driver).env("SIMT_HIP_LIBRARY", &driver);
    command.env("SIMT_NCCL_LIBRARY", mock_nccl()).env("SIMT_DEVICE", api);
    command.env_remove("CUDA_VISIBLE_DEVICES").env_remove("HIP_VISIBLE_DEVICES");
    command
}

pub fn is_on_card() -> bool {
    env::var("SIMT_DEVICE").is_ok_and(|device| device.starts_with("cuda"))
}

/// A command for this test on the real card if `SIMT_DEVICE` asks for that, else on the mocks.
pub fn on_cuda(rank: usize) -> Command {
    if !is_on_card() {
        return on_mock("cuda");
    }
    let mut command = this_test();
    command.envs([("NCCL_SOCKET_IFNAME", "lo"), ("NCCL_IB_DISABLE", "1")]);
    command.env("NCCL_HOSTID", format!("rank{rank}"));
    command
}

/// Runs the ranks to their ends, with torchrun's variables.
pub fn launch(size: usize, command: impl Fn(usize) -> Command) -> Vec<Finished> {
    launch_at(free_address(), size, command)
}

pub fn launch_at(at: SocketAddr, size: usize, command: impl Fn(usize) -> Command) -> Vec<Finished> {
    run_all((0..size).map(|rank| {
        let mut command = command(rank);
        command.env("RANK", rank.to_string()).env("WORLD_SIZE", size.to_string());
        command.env("MASTER_ADDR", at.ip().to_string()).env("MASTER_PORT", at.port().to_string());
        command
    }))
}

/// Runs commands side by side, with one temporary folder.
pub fn run_all(commands: impl IntoIterator<Item = Command>) -> Vec<Finished> {
    /// Processes take turns on a card, so jobs that overlapped would slow each other past timeouts.
    static CARD: Mutex<()> = Mutex::new(());
    let _alone = is_on_card().then(|| CARD.lock().unwrap_or_else(PoisonError::into_inner));

    let (folder, commands) = (&tempfile::tempdir().unwrap(), Vec::from_iter(commands));
    thread::scope(|scope| {
        let start = |mut command: Command| {
            scope.spawn(move || run(command.env("TMPDIR", folder.path()), PATIENT * 2))
        };
        let ranks = Vec::from_iter(commands.into_iter().map(start));
        ranks.into_iter().map(|rank| rank.join().unwrap()).collect()
    })
}

/// Checks that every rank passed, and shows all of them if one did not.
#[track_caller]
pub fn assert_passed<'a>(ranks: impl IntoIterator<Item = &'a Finished>) {
    let ranks = Vec::from_iter(ranks);
    let all = String::from_iter(ranks.iter().map(|rank| format!("{rank}\n")));
    assert!(ranks.iter().all(|rank| rank.status.success()), "{all}");
    let notes = all.lines().filter_map(|line| line.split_once("note: ")).map(|(_, note)| note);
    notes.for_each(|note| println!("{note}"));
}

/// In a rank's process, joins the job.
pub fn join() -> simt::Result<Communicator> {
    let rendezvous = Rendezvous::from_env()?;
    rendezvous.connect(&rendezvous.local_gpu()?, PATIENT)
}
