//! How the processes of a job find each other, and agree on an id.
//!
//! Rank 0 listens, and each other rank connects and sends `HELLO RANK WORLD_SIZE BACK_END JOB`.
//!
//! | Rank 0's line | When |
//! |---|---|
//! | `welcome`, or `refused REASON` | At once |
//! | `id HEX` | When all have come |
//! | `missing RANKS` | When its time is up, or a rank whose time is up sends `who` |

mod client;
mod job;
mod launcher;
mod server;
mod store;

use std::net::{SocketAddr, ToSocketAddrs};
use std::time::{Duration, Instant};

use launcher::Variables;
use simt::{ComputeApi, Error, Gpu, PhysicalGpu, Result};

use crate::CollectiveErrorKind::TimedOut;
use crate::communicator::{check_ranks, register};
use crate::error::Ranks;
use crate::{Communicator, UniqueId, nccl};

/// The protocol and its version.
const HELLO: &str = "simt-collectives/1";
/// How long to sleep when no connection has anything to say.
const POLL: Duration = Duration::from_millis(5);

/// One process's place in a job, and the address where the job's processes meet.
///
/// ```no_run
/// # use std::time::Duration;
/// # use simt_collectives::Rendezvous;
/// let rendezvous = Rendezvous::from_env()?;
/// let comm = rendezvous.connect(&rendezvous.local_gpu()?, Duration::from_secs(600))?;
/// println!("rank {} of {}", comm.rank(), comm.world_size());
/// # Ok::<(), simt::Error>(())
/// ```
///
/// Rank 0 turns away the ranks of another job. A job is known by `SIMT_JOB_ID`, else by torchrun's run
/// id, MPI's job id, and Slurm's job and step.
///
/// Rank 0 listens only on that address, and only until all have come. The connections stay open, so
/// that every rank hears at once which one has died. Like NCCL's own they are not authenticated.
#[derive(Clone, Debug)]
pub struct Rendezvous {
    host: String,
    port: u16,
    /// Where the port is held by torchrun's store: the key there for the port that rank 0 has.
    store_key: Option<String>,
    /// Tells apart jobs that use the same port.
    job: String,
    rank: usize,
    world_size: usize,
    local_rank: Option<usize>,
}

impl Rendezvous {
    /// Reads the variables that the launcher has set: torchrun's, else Slurm's.
    ///
    /// | | torchrun and its kin | Slurm's `srun` |
    /// |---|---|---|
    /// | Rank | `RANK` | `SLURM_PROCID` |
    /// | Number of ranks | `WORLD_SIZE` | `SLURM_STEP_NUM_TASKS`, else `SLURM_NTASKS` |
    /// | Rank on its machine | `LOCAL_RANK` | `SLURM_LOCALID` |
    /// | Rank 0's machine | `MASTER_ADDR` | `MASTER_ADDR`, else the step's first node |
    /// | Port | `MASTER_PORT` | `MASTER_PORT`, else one from the job's and step's numbers |
    ///
    /// `SIMT_RENDEZVOUS_PORT` overrides the port.
    pub fn from_env() -> Result<Self> {
        launcher::read(&Variables::OF_PROCESS)
    }

    /// Describes a job that meets at `host`, a name or an address of rank 0's machine.
    pub fn new(host: &str, port: u16, rank: usize, world_size: usize) -> Result<Self> {
        check_ranks(rank, world_size)?;
        if port == 0 && world_size > 1 {
            return Err(Error::invalid_argument("meet at port 0", "all ranks must know the port"));
        }
        let host = host.trim_start_matches('[').trim_end_matches(']').to_owned();
        let job = job::identify(&Variables::OF_PROCESS, world_size);
        Ok(Self { host, port, store_key: None, job, rank, world_size, local_rank: None })
    }

    /// Returns this process's rank.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// Returns the number of ranks.
    pub fn world_size(&self) -> usize {
        self.world_size
    }

    /// Returns this process's rank among those of its machine, if the launcher has said.
    pub fn local_rank(&self) -> Option<usize> {
        self.local_rank
    }

    /// Opens the device whose index is the local rank, on the back end that
    /// [`PhysicalGpu::any_or_cpu`] picks. Where the process sees only one, has no local rank, or has
    /// an index in `SIMT_DEVICE`, it opens that pick itself.
    pub fn local_gpu(&self) -> Result<Gpu> {
        let best = PhysicalGpu::any_or_cpu()?;
        let is_named = std::env::var("SIMT_DEVICE").is_ok_and(|device| device.contains(':'));
        match self.local_rank {
            Some(index) if !is_named && PhysicalGpu::count(best.api())? > 1 => {
                Gpu::new(PhysicalGpu::get(best.api(), index.try_into().unwrap_or(i32::MAX))?)
            }
            _ => Gpu::new(best),
        }
    }

    /// Waits for all ranks, in whatever order they start, and makes this one's communicator. All
    /// ranks may call it again for another.
    ///
    /// `timeout` bounds the handshake, NCCL's start after it, and [each
    /// operation](Communicator::set_timeout).
    ///
    /// # Errors
    ///
    /// [`TimedOut`](crate::CollectiveErrorKind::TimedOut), which names the ranks that did not come.
    pub fn connect(&self, gpu: &Gpu, timeout: Duration) -> Result<Communicator> {
        if gpu.api() != ComputeApi::Cpu {
            nccl::check_available(gpu)?;
        }
        let handshake = Handshake { place: self, api: gpu.api(), started: Instant::now(), timeout };
        let (id, control) = match self.rank {
            0 => UniqueId::new(gpu).and_then(|id| Ok((id, server::gather(&handshake, &id)?)))?,
            _ => client::attend(&handshake)?,
        };
        Communicator::connect(
            register(gpu, &id, self.rank, self.world_size, timeout)?,
            &id,
            control,
        )
    }

    fn addresses(&self) -> std::io::Result<Vec<SocketAddr>> {
        Ok((self.host.as_str(), self.port).to_socket_addrs()?.collect())
    }

    fn address(&self) -> String {
        let Self { host, port, .. } = self;
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }
}

/// One call of [`Rendezvous::connect`].
struct Handshake<'a> {
    place: &'a Rendezvous,
    api: ComputeApi,
    started: Instant,
    timeout: Duration,
}

impl Handshake<'_> {
    fn is_over(&self) -> bool {
        self.started.elapsed() > self.timeout
    }

    /// Returns how long one step of a connection may take before it is tried afresh.
    fn step_timeout(&self) -> Duration {
        let left = self.timeout.saturating_sub(self.started.elapsed());
        left.clamp(Duration::from_millis(200), Duration::from_secs(5))
    }

    /// Returns what every rank's greeting must end with.
    fn terms(&self) -> String {
        format!("{} {} {}", self.place.world_size, self.api, self.place.job)
    }

    fn time_out(&self, missing: &[usize], hint: Option<&str>) -> Error {
        let (size, address) = (self.place.world_size, self.place.address());
        let (waited, hint) = (self.started.elapsed(), hint.map(|hint| format!(" ({hint})")));
        let message = format!(
            "{} of {size} did not come to {address} within {waited:.1?}{}",
            Ranks(missing),
            hint.unwrap_or_default()
        );
        TimedOut.error(missing, message)
    }
}

/// Sorted ranks as `FIRST-LAST` for each run, which keeps a large job's list short.
fn encode_ranks(ranks: &[usize]) -> String {
    let runs = ranks.chunk_by(|a, b| a + 1 == *b);
    runs.map(|run| format!("{}-{}", run[0], run[run.len() - 1])).collect::<Vec<_>>().join(" ")
}

fn decode_ranks(text: &str, world_size: usize) -> Vec<usize> {
    let run = |run: &str| {
        let (first, last) = run.split_once('-')?;
        Some(first.parse().ok()?..=last.parse::<usize>().ok()?.min(world_size - 1))
    };
    text.split(' ').filter_map(run).flatten().take(world_size).collect()
}
