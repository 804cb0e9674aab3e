//! A rank's handle: how one is made, and how it ends.

use std::ffi::c_void;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, ptr, thread};

use parking_lot::Mutex;
use simt::{ComputeApi, Error, Gpu, Result};

use crate::control::ControlChannel;
use crate::error::{lost, no_thread};
use crate::world::{Member, World};
use crate::{UniqueId, cpu, nccl};

/// The most ranks that a communicator may have.
const MAX_RANKS: usize = 1 << 20;

/// One rank among several that exchange data, each on a device of its own.
///
/// All ranks must make the same collective calls in the same order. Ranks of one process are told
/// when they do not; between processes, NCCL waits until the timeout or gives arbitrary results.
///
/// # Failure
///
/// When a rank dies or the timeout passes, the communicator fails for good, and its operations
/// return the error. If work was under way, that work is stopped, and **every wait on the device**
/// returns the error too (`stream.sync()`, `to_vec()` and the rest, those already waiting included)
/// until [`Gpu::take_failure`] is called, and the device's other communicators fail. So what the
/// work left half done is not read or sent on by accident.
///
/// Dropping a communicator never blocks: its work runs on, and is still watched. A borrowed raw
/// stream that it was used with must stay alive until a second after that work has ended.
///
/// ```
/// use simt_collectives::{Communicator, ReduceOp};
///
/// // With more than one rank, give each a thread or a process of its own.
/// let comm = Communicator::on_cpu(1, std::time::Duration::from_secs(60))?.remove(0);
/// let (stream, mut data) = (comm.gpu().stream()?, comm.gpu().buffer_from_slice(&[1f32, 2.0])?);
/// comm.all_reduce_in_place(&stream, &mut data, ReduceOp::Sum)?;
/// assert_eq!(data.to_vec()?, [1.0, 2.0]);
/// # Ok::<(), simt::Error>(())
/// ```
#[doc(alias = "ncclComm_t")]
pub struct Communicator {
    pub(crate) member: Arc<Member>,
    /// This is `None` on the CPU.
    pub(crate) link: Option<Arc<nccl::Link>>,
}

impl Communicator {
    /// Joins the communicator that `id` names, and waits for the other ranks to do so.
    ///
    /// `timeout` bounds that wait, and each later operation: see [`set_timeout`](Self::set_timeout).
    #[doc(alias = "ncclCommInitRank")]
    pub fn new(
        gpu: &Gpu,
        id: &UniqueId,
        rank: usize,
        world_size: usize,
        timeout: Duration,
    ) -> Result<Self> {
        Self::connect(register(gpu, id, rank, world_size, timeout)?, id, ControlChannel::default())
    }

    /// Makes one rank for each of these devices, in their order. They must differ, and have one
    /// back end.
    ///
    /// Give each rank a thread, or else put each round of their calls in a [`Group`](crate::Group).
    #[doc(alias = "ncclCommInitAll")]
    pub fn for_gpus(gpus: &[Gpu], timeout: Duration) -> Result<Vec<Self>> {
        let refusal = |reason| Error::invalid_argument("make a communicator", reason);
        let first = gpus.first().ok_or_else(|| refusal("it needs at least one rank".to_owned()))?;
        if let Some(other) = gpus.iter().find(|gpu| gpu.api() != first.api()) {
            return Err(refusal(format!("{first} and {other} have different back ends")));
        }
        let id = &UniqueId::new(first)?;
        let enrolled =
            gpus.iter().zip(0..).map(|(gpu, n)| register(gpu, id, n, gpus.len(), timeout));
        let members = enrolled.collect::<Result<Vec<_>>>()?;
        thread::scope(|scope| {
            let start = |member: Arc<Member>| {
                let world = Arc::clone(&member.world);
                let connect = || Self::connect(member, id, ControlChannel::default());
                let thread = thread::Builder::new().spawn_scoped(scope, connect);
                thread.map_err(no_thread).inspect_err(|error| world.fail(error.clone()))
            };
            let threads = members.into_iter().map(start).collect::<Result<Vec<_>>>()?;
            let joined = threads.into_iter().map(|thread| thread.join());
            joined.map(|result| result.unwrap_or_else(|p| std::panic::resume_unwind(p))).collect()
        })
    }

    /// Makes ranks that each have an [isolated CPU device](Gpu::isolated_cpu), to test a program's
    /// logic anywhere. Make each rank's streams and buffers on its [`gpu`](Self::gpu).
    pub fn on_cpu(world_size: usize, timeout: Duration) -> Result<Vec<Self>> {
        check_ranks(0, world_size)?;
        let gpus = (0..world_size).map(|_| Gpu::isolated_cpu()).collect::<Result<Vec<_>>>()?;
        Self::for_gpus(&gpus, timeout)
    }

    pub(crate) fn connect(
        member: Arc<Member>,
        id: &UniqueId,
        control: ControlChannel,
    ) -> Result<Self> {
        let link = match member.gpu.api() {
            ComputeApi::Cpu => cpu::wait_for_all(&member, control).map(|()| None),
            _ => nccl::Link::open(&member, id, control).map(Some),
        };
        let link = link.inspect_err(|error| member.world.fail(error.clone()))?;
        Ok(Self { member, link })
    }

    /// Returns this rank's number, from 0.
    #[inline]
    pub fn rank(&self) -> usize {
        self.member.rank
    }

    /// Returns the number of ranks.
    #[inline]
    pub fn world_size(&self) -> usize {
        self.member.world.size
    }

    /// Returns this rank's device.
    #[inline]
    pub fn gpu(&self) -> &Gpu {
        &self.member.gpu
    }

    /// Returns the `ncclComm_t`; null on the CPU. It is freed when the communicator is dropped or
    /// fails, and work that is enqueued through it is neither ordered nor watched.
    pub fn as_raw(&self) -> *mut c_void {
        self.link.as_ref().map_or(ptr::null_mut(), |link| link.as_raw())
    }

    /// Returns the longest that an operation may take.
    pub fn timeout(&self) -> Duration {
        *self.member.timeout.lock()
    }

    /// Sets the longest that an operation may take, those under way included.
    ///
    /// On a GPU the time includes the other work on the operation's stream, so allow for all that
    /// the program enqueues between two waits. The error comes up to two seconds after it.
    pub fn set_timeout(&self, timeout: Duration) {
        *self.member.timeout.lock() = timeout;
    }

    /// Returns the communicator's failure, if it has one. This does not wait.
    #[doc(alias = "ncclCommGetAsyncError")]
    #[inline]
    pub fn check(&self) -> Result<()> {
        self.member.world.check()
    }

    /// Fails the communicator, for a rank that cannot go on. This does not wait. Dropping it during
    /// a panic does the same.
    #[doc(alias = "ncclCommAbort")]
    pub fn abort(&self) {
        self.give_up("it aborted");
    }

    fn give_up(&self, reason: &str) {
        self.member.world.fail(lost(self.rank(), reason));
        self.link.iter().for_each(|link| link.exchange_status());
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        if thread::panicking() {
            self.give_up("its thread panicked");
        }
        let made = self.member.leave();
        match &self.link {
            Some(link) => link.close(made),
            None => self.member.world.exchange.leave(self.rank()),
        }
    }
}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {} of {} on {}", self.rank(), self.world_size(), self.gpu())
    }
}

pub(crate) fn check_ranks(rank: usize, world_size: usize) -> Result<()> {
    let reason = if !(1..=MAX_RANKS).contains(&world_size) {
        format!("there must be from 1 to {MAX_RANKS} ranks")
    } else if rank >= world_size {
        "ranks are counted from 0".to_owned()
    } else {
        return Ok(());
    };
    Err(cannot_join(rank, world_size, reason))
}

/// Checks a rank, and makes it known to the others of this process.
pub(crate) fn register(
    gpu: &Gpu,
    id: &UniqueId,
    rank: usize,
    world_size: usize,
    timeout: Duration,
) -> Result<Arc<Member>> {
    check_ranks(rank, world_size)?;
    let world = match id.mismatch(gpu.api()) {
        Some(reason) => Err(reason.to_owned()),
        None => World::join(id, rank, world_size, gpu),
    };
    let world = world.map_err(|reason| cannot_join(rank, world_size, reason))?;
    let (timeout, enqueue_lock) = (Mutex::new(timeout), Mutex::new(()));
    Ok(Arc::new(Member { world, rank, gpu: gpu.clone(), timeout, enqueue_lock }))
}

fn cannot_join(rank: usize, world_size: usize, reason: String) -> Error {
    Error::invalid_argument(format!("join as rank {rank} of {world_size}"), reason)
}

impl UniqueId {
    /// Makes a new id for ranks on this device's back end.
    #[doc(alias = "ncclGetUniqueId")]
    pub fn new(gpu: &Gpu) -> Result<Self> {
        match gpu.api() {
            ComputeApi::Cpu => Ok(Self::for_cpu()),
            _ => nccl::unique_id(gpu).map(Self::from_bytes),
        }
    }
}
