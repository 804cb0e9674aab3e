//! What the ranks of one communicator share inside a process: its first failure, and a comparison
//! of their calls.
//!
//! Calls are compared on GPUs too. Within a process NCCL writes straight into a peer's buffer, so
//! lengths that differ would be unsound there.

mod exchange;
mod step;
mod transfers;

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use simt::{Error, Gpu, Result};

use crate::CollectiveErrorKind::Mismatch;
use crate::call::{Call, Kind};
use crate::error::lost;

use crate::UniqueId;
pub(crate) use step::{Step, distinct};

static WORLDS: Mutex<Vec<(UniqueId, Weak<World>)>> = Mutex::new(Vec::new());

/// One rank.
#[derive(Debug)]
pub(crate) struct Member {
    pub world: Arc<World>,
    pub rank: usize,
    pub gpu: Gpu,
    pub timeout: Mutex<Duration>,
    /// This is held from admitting calls until they are enqueued, which NCCL allows one thread at a
    /// time.
    pub enqueue_lock: Mutex<()>,
}

impl Member {
    pub fn admit(&self, call: &Call) -> Result<()> {
        self.world.calls.lock().admit(self.rank, *call)
    }

    /// Fails the other communicators of this device, which could send on what failed work has left.
    pub fn fail_neighbours(&self, error: &Error) {
        let worlds = Vec::from_iter(WORLDS.lock().iter().filter_map(|(_, world)| world.upgrade()));
        for world in worlds.iter().filter(|world| !Arc::ptr_eq(world, &self.world)) {
            let calls = world.calls.lock();
            if let Some(&(rank, _)) = calls.gpus.iter().find(|(_, gpu)| *gpu == self.gpu) {
                world.fail(lost(
                    rank,
                    format!("another communicator of its device failed: {error}"),
                ));
            }
        }
    }

    /// Notes that this rank will make no more calls, and returns how many collectives it made.
    pub fn leave(&self) -> u64 {
        let made = self.world.calls.lock().made.get(&self.rank).copied().unwrap_or(0);
        self.world.note_departure(self.rank, made);
        made
    }
}

#[derive(Debug)]
pub(crate) struct World {
    pub size: usize,
    /// Where ranks on the CPU meet.
    pub exchange: exchange::Exchange,
    failure: OnceLock<(Error, Instant)>,
    calls: Mutex<Calls>,
}

impl World {
    /// Adds a rank to the world with this id. The error is a clause.
    pub fn join(id: &UniqueId, rank: usize, size: usize, gpu: &Gpu) -> Result<Arc<Self>, String> {
        let mut worlds = WORLDS.lock();
        worlds.retain(|(_, world)| world.strong_count() > 0);
        let known = worlds.iter().find(|(other, _)| other == id);
        let world = known.and_then(|(_, world)| world.upgrade()).unwrap_or_else(|| {
            let (exchange, failure, calls) = Default::default();
            let world = Arc::new(Self { size, exchange, failure, calls });
            worlds.push((*id, Arc::downgrade(&world)));
            world
        });
        if world.size != size {
            return Err(format!("another rank has joined that id as one of {}", world.size));
        }
        let mut calls = world.calls.lock();
        if calls.made.contains_key(&rank) {
            return Err("that rank has joined that id already".to_owned());
        }
        if let Some((other, _)) = calls.gpus.iter().find(|(_, other)| other == gpu) {
            let is_cpu = gpu.api() == simt::ComputeApi::Cpu;
            let advice = if is_cpu { "; `Gpu::isolated_cpu` makes any number" } else { "" };
            return Err(format!(
                "rank {other} is on {gpu} too, and each needs a device of its own{advice}"
            ));
        }
        calls.made.insert(rank, 0);
        calls.gpus.push((rank, gpu.clone()));
        drop(calls);
        Ok(world)
    }

    /// Returns the ranks that have not joined in this process.
    pub fn absent(&self) -> Vec<usize> {
        let calls = self.calls.lock();
        (0..self.size).filter(|rank| !calls.made.contains_key(rank)).collect()
    }

    /// The first failure stands for all later ones.
    pub fn fail(&self, error: Error) {
        self.failure.get_or_init(|| {
            simt_types::note!("a communicator has failed: {error}");
            (error, Instant::now())
        });
    }

    /// Returns the failure, and when this process learned of it.
    pub fn failure(&self) -> Option<&(Error, Instant)> {
        self.failure.get()
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        self.failure().map_or(Ok(()), |(error, _)| Err(error.clone()))
    }

    /// Notes that a rank has left after so many collectives. Returns whether no rank is known to
    /// have left as early.
    pub fn note_departure(&self, rank: usize, made: u64) -> bool {
        let mut calls = self.calls.lock();
        if calls.departure.is_some_and(|(_, earliest)| earliest <= made) {
            return false;
        }
        calls.departure = Some((rank, made));
        if calls.made.values().any(|&others| others > made) {
            self.fail(left_early(rank, made));
        }
        true
    }
}

fn left_early(rank: usize, made: u64) -> Error {
    let needed = made + 1;
    lost(rank, format_args!("it dropped its communicator before collective number {needed}"))
}

/// A call that some ranks of this process have made, and others have yet to.
#[derive(Debug)]
struct Open {
    rank: usize,
    call: Call,
    awaited: usize,
}

impl Open {
    fn answer(&mut self, rank: usize, call: Call) -> Result<()> {
        self.awaited -= 1;
        if self.call.counterpart(self.rank) == call {
            return Ok(());
        }
        let Self { rank: first, call: expected, .. } = self;
        let message = format!("rank {rank} calls {call} where rank {first} called {expected}");
        Err(Mismatch.error(&[rank, *first], message))
    }
}

#[derive(Debug, Default)]
struct Calls {
    /// How many collectives each rank of this process has made. All join before any makes one.
    made: BTreeMap<usize, u64>,
    gpus: Vec<(usize, Gpu)>,
    /// The rank that left after the fewest collectives, and that number.
    departure: Option<(usize, u64)>,
    /// How many collectives every rank of this process has made.
    closed: u64,
    collectives: VecDeque<Open>,
    /// By sender and receiver. Each queue holds only sends, or only receives.
    messages: BTreeMap<(usize, usize), VecDeque<Open>>,
}

impl Calls {
    fn admit(&mut self, rank: usize, call: Call) -> Result<()> {
        match call.kind {
            Kind::Send(peer) => self.admit_message((rank, peer), rank, call),
            Kind::Recv(peer) => self.admit_message((peer, rank), rank, call),
            _ => self.admit_collective(rank, call),
        }
    }

    fn admit_collective(&mut self, rank: usize, call: Call) -> Result<()> {
        let awaited = self.made.len() - 1;
        let made = self.made.entry(rank).or_default();
        if let Some((gone, limit)) = self.departure.filter(|&(_, limit)| limit <= *made) {
            return Err(left_early(gone, limit));
        }
        let place = (*made - self.closed) as usize;
        *made += 1;
        if awaited == 0 {
            return Ok(());
        }
        match self.collectives.get_mut(place) {
            Some(open) => open.answer(rank, call)?,
            None => self.collectives.push_back(Open { rank, call, awaited }),
        }
        if self.collectives.pop_front_if(|open| open.awaited == 0).is_some() {
            self.closed += 1;
        }
        Ok(())
    }

    fn admit_message(&mut self, ends: (usize, usize), rank: usize, call: Call) -> Result<()> {
        if !self.made.contains_key(&ends.0) || !self.made.contains_key(&ends.1) {
            return Ok(());
        }
        let queue = self.messages.entry(ends).or_default();
        match queue.pop_front_if(|open| open.call.kind != call.kind) {
            Some(mut open) => return open.answer(rank, call),
            None => queue.push_back(Open { rank, call, awaited: 1 }),
        }
        Ok(())
    }
}
