//! Pairs up the operations that ranks on the CPU have arrived at, and sees when they never can be.
//!
//! As in NCCL, each rank runs its batches in the order of its calls, whatever their streams.
//! Memory is touched only under the lock, and never once the world has failed.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use simt::{Error, Result};

use super::transfers;
use crate::CollectiveErrorKind::{Mismatch, TimedOut};
use crate::call::{Kind, Transfer};
use crate::error::{Ranks, lost};
use crate::world::Member;

/// How soon a waiting stream notices a failure, a departure or a new timeout.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Debug, Default)]
pub(crate) struct Exchange {
    ranks: Mutex<BatchQueues>,
    progressed: Condvar,
    /// This is apart from the queues, so that a drop never waits for a large copy.
    departed: Mutex<BTreeSet<usize>>,
}

#[derive(Debug, Default)]
struct BatchQueues(BTreeMap<usize, BatchQueue>);

#[derive(Debug, Default)]
struct BatchQueue {
    /// How many batches have ended, which is also the ticket of the first one here.
    ended: u64,
    batches: VecDeque<Batch>,
}

/// What one rank submitted at once.
#[derive(Debug)]
struct Batch {
    /// Those that have not happened yet.
    transfers: Vec<Transfer>,
    streams_awaited: usize,
}

impl Exchange {
    /// Adds a batch that so many streams will arrive at, and returns its ticket.
    pub fn push(&self, rank: usize, transfers: Vec<Transfer>, streams: usize) -> u64 {
        let mut ranks = self.ranks.lock();
        let queue = ranks.0.entry(rank).or_default();
        queue.batches.push_back(Batch { transfers, streams_awaited: streams });
        queue.ended + queue.batches.len() as u64 - 1
    }

    pub fn leave(&self, rank: usize) {
        self.departed.lock().insert(rank);
    }

    /// Notes that one stream has reached a batch, and runs whatever can run now.
    ///
    /// # Safety
    ///
    /// That stream's buffers must be the batch's to use until [`wait`](Self::wait) has returned.
    pub unsafe fn arrive(&self, member: &Member, ticket: u64) {
        let mut ranks = self.ranks.lock();
        let queue = ranks.0.entry(member.rank).or_default();
        queue.batches[(ticket - queue.ended) as usize].streams_awaited -= 1;
        // SAFETY: every stream of a current batch has arrived, and is waiting unless the world has
        // failed; it cannot stop waiting without the lock.
        while member.world.check().is_ok() && unsafe { ranks.run_one(member.world.size) } {}
        self.progressed.notify_all();
    }

    /// Waits until the batch has ended, or the world has failed.
    pub fn wait(&self, member: &Member, ticket: u64) -> Result<()> {
        let (world, started) = (&member.world, Instant::now());
        let mut ranks = self.ranks.lock();
        while ranks.0[&member.rank].ended <= ticket {
            world.check().inspect_err(|_| _ = self.progressed.notify_all())?;
            let timeout = *member.timeout.lock();
            if started.elapsed() > timeout {
                world.fail(ranks.time_out(member, timeout));
            } else if self.progressed.wait_for(&mut ranks, POLL_INTERVAL).timed_out()
                && let Some(error) = ranks.deadlock(world.size, &self.departed.lock())
            {
                world.fail(error);
            }
        }
        Ok(())
    }
}

impl BatchQueues {
    /// Returns the operations that the rank is waiting in; none while it is at other work.
    fn current(&self, rank: usize) -> &[Transfer] {
        let first = self.0.get(&rank).and_then(|queue| queue.batches.front());
        first.filter(|batch| batch.streams_awaited == 0).map_or(&[], |batch| &batch.transfers)
    }

    /// Returns the ranks that take part in an operation, each with the place of its part if it has
    /// arrived. A send comes before its receive.
    fn parties(&self, rank: usize, kind: Kind, size: usize) -> Vec<(usize, Option<usize>)> {
        let find = |rank, wanted: &dyn Fn(Kind) -> bool| {
            (rank, self.current(rank).iter().position(|transfer| wanted(transfer.call.kind)))
        };
        let (from, to) = match kind {
            Kind::Send(peer) => (rank, peer),
            Kind::Recv(peer) => (peer, rank),
            _ => return (0..size).map(|rank| find(rank, &|kind| kind.peer().is_none())).collect(),
        };
        vec![find(from, &|kind| kind == Kind::Send(to)), find(to, &|kind| kind == Kind::Recv(from))]
    }

    /// Returns the ranks that have yet to arrive for what this one is waiting in.
    fn awaited(&self, rank: usize, size: usize) -> BTreeSet<usize> {
        let parties = self.current(rank).iter().flat_map(|t| self.parties(rank, t.call.kind, size));
        parties.filter(|(_, place)| place.is_none()).map(|(rank, _)| rank).collect()
    }

    /// Runs one operation that all its ranks have arrived at, if there is one.
    ///
    /// # Safety
    ///
    /// The buffers of every current batch must be its to use.
    unsafe fn run_one(&mut self, size: usize) -> bool {
        let mut waiting =
            self.0.keys().flat_map(|&rank| self.current(rank).iter().map(move |t| (rank, t)));
        let Some(mut places) = waiting.find_map(|(rank, transfer)| {
            let parties = self.parties(rank, transfer.call.kind, size).into_iter();
            parties.map(|(rank, place)| Some((rank, place?))).collect::<Option<Vec<_>>>()
        }) else {
            return false;
        };
        let parts: Vec<_> = places.iter().map(|&(rank, place)| self.current(rank)[place]).collect();
        // SAFETY: the world compared these calls when it admitted them, pairing them in this same
        // order, and the caller vouches for their buffers.
        unsafe { transfers::run(&parts) };

        // A rank that sends to itself has two places, and removing the later moves neither.
        places.sort_unstable();
        for (rank, place) in places.into_iter().rev() {
            let queue = self.0.entry(rank).or_default();
            queue.batches[0].transfers.remove(place);
            if queue.batches.pop_front_if(|batch| batch.transfers.is_empty()).is_some() {
                queue.ended += 1;
            }
        }
        true
    }

    fn time_out(&self, member: &Member, timeout: Duration) -> Error {
        let rank = member.rank;
        let awaited = Vec::from_iter(self.awaited(rank, member.world.size));
        let what = match self.current(rank).first() {
            Some(transfer) => format!("{} in {}", Ranks(&awaited), transfer.call),
            None => "its own earlier operations".to_owned(),
        };
        TimedOut.error(&awaited, format!("rank {rank} waited {timeout:?} for {what}"))
    }

    /// Finds a rank that waits for one that is gone, or ranks that wait only for each other.
    fn deadlock(&self, size: usize, departed: &BTreeSet<usize>) -> Option<Error> {
        let waiting = self.0.keys().filter(|&&rank| !self.current(rank).is_empty());
        let mut stuck: BTreeMap<_, _> = waiting.map(|&r| (r, self.awaited(r, size))).collect();
        let describe = |rank: usize| format!("rank {rank} waits in {}", self.current(rank)[0].call);
        let is_idle = |rank: &usize| self.0.get(rank).is_none_or(|queue| queue.batches.is_empty());
        for (&rank, awaited) in &stuck {
            if let Some(&gone) = awaited.intersection(departed).find(|rank| is_idle(rank)) {
                let reason = format!("it dropped its communicator while {}", describe(rank));
                return Some(lost(gone, reason));
            }
        }
        // A rank may yet go on if all that it waits for may.
        while let Some((&free, _)) =
            stuck.iter().find(|(_, awaited)| awaited.iter().all(|rank| !stuck.contains_key(rank)))
        {
            stuck.remove(&free);
        }
        let ranks: Vec<_> = stuck.into_keys().collect();
        let waits: Vec<_> = ranks.iter().map(|&rank| describe(rank)).collect();
        let advice = "calls that need each other belong in one group";
        let message = format!("deadlock: {}; {advice}", waits.join(", and "));
        (!ranks.is_empty()).then(|| Mismatch.error(&ranks, message))
    }
}
