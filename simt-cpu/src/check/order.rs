//! Which accesses come before which.
//!
//! Within a block, barriers and the meetings of lanes order threads. Beyond that it takes a chain: the
//! access, a fence, an atomic or volatile write, and such a read of the same address. The links are only
//! logged, and searched when two accesses conflict, so a counter that all blocks share costs each the same.

use std::collections::{HashMap, VecDeque};
use std::rc::Rc;

use simt_abi::host::MAX_WARP_SIZE;

use super::watch::{Stamp, Time};

/// A thread at some time, with what it has learnt of its own block.
#[derive(Clone, Debug, Default)]
pub struct Point {
    pub rank: u32,
    pub time: Time,
    /// When the block last passed a barrier.
    pub barrier: Time,
    /// When all lanes of the warp last met.
    pub warp: Time,
    /// When it last heard from each lane, if only some have met since.
    pub lanes: Option<Rc<[Time; MAX_WARP_SIZE]>>,
}

impl Point {
    /// Returns whether it comes after what a thread of its block did at that time.
    fn follows(&self, rank: u32, time: Time, warp_size: u32) -> bool {
        let heard = || self.lanes.as_ref().map_or(0, |lanes| lanes[(rank % warp_size) as usize]);
        time < self.barrier
            || rank == self.rank && time < self.time
            || rank / warp_size == self.rank / warp_size && time < self.warp.max(heard())
    }
}

/// What a block has done to reach other threads, in order.
#[derive(Debug, Default)]
struct Links {
    /// Each fence, and whether it is for the whole device.
    fences: Vec<(Point, bool)>,
    /// Each address that a thread read after some write to it, with that thread's rank and the time.
    reads: Vec<(usize, u32, Time)>,
}

/// The atomic and volatile writes to one address that came after a fence in their block.
#[derive(Debug, Default)]
struct Writes {
    all: Vec<(u64, Point)>,
    /// The indices of each block's.
    by_block: HashMap<u64, Vec<usize>>,
}

#[derive(Debug, Default)]
pub struct Order {
    warp_size: u32,
    /// Each time at which a block started to run, or went on.
    turns: Vec<(Time, u64)>,
    links: HashMap<u64, Links>,
    writes: HashMap<usize, Writes>,
    /// The last atomic or volatile access, which a thread that spins repeats.
    last: Option<(usize, bool, bool, Stamp)>,
}

impl Order {
    pub fn new(warp_size: u32) -> Self {
        Self { warp_size, ..Self::default() }
    }

    pub fn start_turn(&mut self, time: Time, block: u64) {
        self.turns.push((time, block));
    }

    /// Returns the block that was running at this time.
    pub fn block_at(&self, time: Time) -> u64 {
        self.turns[self.turns.partition_point(|&(start, _)| start <= time) - 1].1
    }

    pub fn fence(&mut self, block: u64, point: Point, is_for_device: bool) {
        self.links.entry(block).or_default().fences.push((point, is_for_device));
    }

    /// Logs an atomic or volatile access at `point`, which is one tick ahead. Returns whether it took
    /// that tick.
    pub fn synchronize(
        &mut self,
        block: u64,
        point: Point,
        address: usize,
        (reads, writes): (bool, bool),
    ) -> bool {
        let at = |time| Some((address, reads, writes, Stamp::new(time, point.rank)));
        let reads = reads && self.writes.contains_key(&address);
        let writes = writes && self.links.get(&block).is_some_and(|links| !links.fences.is_empty());
        if !(reads || writes) || self.last == at(point.time - 1) {
            return false;
        }
        self.last = at(point.time);
        if reads {
            self.links.entry(block).or_default().reads.push((address, point.rank, point.time));
        }
        if writes {
            let log = self.writes.entry(address).or_default();
            log.by_block.entry(block).or_default().push(log.all.len());
            log.all.push((block, point));
        }
        true
    }

    /// Returns whether `earlier` comes before a point of this block.
    pub fn is_before(&self, earlier: Stamp, block: u64, point: &Point) -> bool {
        let (rank, time, warp_size) = (earlier.rank(), earlier.time(), self.warp_size);
        let source = self.block_at(time);
        if source == block && point.follows(rank, time, warp_size) {
            return true;
        }
        let fences = self.links.get(&source).map_or(&[][..], |links| &links.fences);
        let fences = fences[fences.partition_point(|(fence, _)| fence.time <= time)..].iter();
        let fences = fences.filter(|(fence, is_for_device)| {
            (*is_for_device || source == block) && fence.follows(rank, time, warp_size)
        });
        let Some((first, _)) = fences.clone().next() else { return false };
        let publishes = |write: &Point| {
            let mut before = fences.clone().take_while(|(fence, _)| fence.time < write.time);
            before.any(|(fence, _)| write.follows(fence.rank, fence.time, warp_size))
        };

        // The search goes back from the point, through reads to the writes that they saw.
        let (mut points, mut logs) = (vec![(block, point)], VecDeque::new());
        let mut searched = HashMap::new();
        loop {
            for (block, point) in points.drain(..) {
                let reads = self.links.get(&block).map_or(&[][..], |links| &links.reads);
                let reads =
                    reads[..reads.partition_point(|read| read.2 <= point.time)].iter().rev();
                for &(address, reader, read_at) in reads.take_while(|read| read.2 > first.time) {
                    if reader != point.rank && !point.follows(reader, read_at, warp_size) {
                        continue;
                    }
                    let log = &self.writes[&address];
                    let seen = log.all.partition_point(|(_, write)| write.time < read_at);
                    let done: &mut usize = searched.entry(address).or_default();
                    let own = log.by_block.get(&source).map_or(&[][..], Vec::as_slice);
                    let own = own[..own.partition_point(|&index| index < seen)].iter().rev();
                    let own =
                        own.take_while(|&&index| index >= *done).map(|&index| &log.all[index].1);
                    if own.take_while(|write| write.time > first.time).any(publishes) {
                        return true;
                    } else if *done < seen {
                        logs.push_back(&log.all[std::mem::replace(done, seen)..seen]);
                    }
                }
            }
            let Some(writes) = logs.pop_front() else { return false };
            let useful = writes.iter().rev().take_while(|(_, write)| write.time > first.time);
            points.extend(useful.map(|(block, write)| (*block, write)));
        }
    }
}
