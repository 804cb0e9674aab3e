//! A data-parallel job: each rank has its own samples, and all descend along the average gradient.
//!
//! ```text
//! data-parallel 4                                      starts four ranks by itself
//! torchrun --no-python --nproc-per-node 4 data-parallel
//! srun --ntasks 4 data-parallel
//! ```

mod training;

use std::net::TcpListener;
use std::num::NonZeroUsize;
use std::process::{Command, ExitCode};
use std::time::Duration;
use std::{env, thread};

use simt::{ComputeApi, PhysicalGpu};
use simt_collectives::{Communicator, Rendezvous};
use training::{AnyResult, train};

const TIMEOUT: Duration = Duration::from_secs(60);

fn main() -> ExitCode {
    let outcome = match env::args().nth(1) {
        Some(ranks) => {
            ranks.parse().map_err(|_| "usage: data-parallel [RANKS]".into()).and_then(start)
        }
        None => join(),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("data-parallel: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

/// Runs as one rank of a job that a launcher has started.
fn join() -> AnyResult {
    let rendezvous = Rendezvous::from_env()?;
    train(rendezvous.connect(&rendezvous.local_gpu()?, TIMEOUT)?)
}

/// Runs a whole job: as processes on GPUs, and as threads on the CPU.
fn start(ranks: NonZeroUsize) -> AnyResult {
    let ranks = ranks.get();
    let api = PhysicalGpu::any_or_cpu()?.api();
    if api == ComputeApi::Cpu {
        let comms = Communicator::on_cpu(ranks, TIMEOUT)?;
        let threads = Vec::from_iter(comms.into_iter().map(|comm| thread::spawn(|| train(comm))));
        return threads
            .into_iter()
            .try_for_each(|rank| rank.join().map_err(|_| "a rank panicked")?);
    }

    let names_one_card = env::var("SIMT_DEVICE").is_ok_and(|device| device.contains(':'));
    let cards = if names_one_card { 1 } else { PhysicalGpu::count(api)? as usize };
    let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
    let mut children = Vec::new();
    for rank in 0..ranks {
        let mut command = Command::new(env::current_exe()?);
        command.env("MASTER_ADDR", "127.0.0.1").env("MASTER_PORT", port.to_string());
        for (name, value) in [("RANK", rank), ("WORLD_SIZE", ranks), ("LOCAL_RANK", rank % cards)] {
            command.env(name, value.to_string());
        }
        if ranks > cards {
            // NCCL lets ranks share a card only if it thinks that they are on different machines.
            command.env("NCCL_HOSTID", format!("rank{rank}"));
            command.envs([("NCCL_SOCKET_IFNAME", "lo"), ("NCCL_IB_DISABLE", "1")]);
        }
        children.push(command.spawn()?);
    }
    let statuses = children.iter_mut().map(|child| child.wait()).collect::<Result<Vec<_>, _>>()?;
    match statuses.iter().position(|status| !status.success()) {
        Some(rank) => Err(format!("rank {rank} ended with {}", statuses[rank]).into()),
        None => Ok(()),
    }
}
