//! One program: threads that take random steps on shared buffers and streams.
//!
//! A step holds its slots' locks while it calls simt and updates the model, so the order of the
//! locks is the program order that simt must keep. Readers of a slot, and the owners of two halves
//! of an allocation, do run at the same moment.

use std::sync::{Arc, Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};

use fastrand::Rng;
use simt::{ComputeApi, Error, Gpu, GpuGraph, GpuStream};
use simt_test_conformance::{KERNELS, Kernels};

use crate::AnyResult;
use crate::slot::{Model, Slot, values};
use crate::work::Work;

/// Enough elements for a staged copy to be split among threads.
const LONG: usize = 50_000;

struct Shared<'a> {
    gpu: &'a Gpu,
    kernels: Kernels,
    len: usize,
    slots: Vec<RwLock<Slot>>,
    /// `None` stands for naming no stream.
    streams: Vec<Mutex<Option<GpuStream>>>,
}

struct Thread<'a> {
    shared: &'a Shared<'a>,
    rng: Rng,
    /// These change only now and then, so that buffers settle on a stream as well as cross.
    stream: usize,
    dst: usize,
    src: usize,
    graph: Option<Graph>,
}

struct Graph {
    graph: GpuGraph,
    /// The slots at the time of the capture. They may hold other buffers by now.
    slots: [usize; 2],
    work: Vec<(Work, Model, Option<Model>)>,
}

/// Runs the program with this seed, and returns how many steps it had.
pub fn run(gpu: &Gpu, seed: u64) -> AnyResult<usize> {
    let rng = &mut Rng::with_seed(seed);
    let len = if seed.is_multiple_of(8) { LONG } else { [64, 300, 2000][rng.usize(..3)] };
    let steps = if len == LONG { 40 } else { 150 };
    let mut limits = gpu.transfer_limits();
    limits.threads = if len == LONG || rng.u8(..4) == 0 { 3 } else { 0 };
    (limits.staging_bytes, limits.min_bytes) = (3 * (128 << 10), 1024);
    gpu.set_transfer_limits(limits)?;
    // With a small cap, drops go to the reaper instead of the next owner.
    gpu.set_pool_cap([0, 8 * len, 1 << 30, 1 << 30][rng.usize(..4)]);
    let stream = |index| Ok(Mutex::new(if index == 0 { None } else { Some(gpu.stream()?) }));
    let shared = &Shared {
        gpu,
        kernels: Kernels::new(&gpu.load(&KERNELS)?)?,
        len,
        streams: (0..[2, 3, 5, 20][rng.usize(..4)]).map(stream).collect::<AnyResult<_>>()?,
        slots: (0..rng.usize(2..8))
            .map(|_| Slot::new(gpu, rng, len).map(RwLock::new))
            .collect::<AnyResult<_>>()?,
    };

    let threads = rng.usize(1..=4);
    std::thread::scope(|scope| {
        let spawn = |_| {
            let mut thread =
                Thread { shared, rng: rng.fork(), stream: 0, dst: 0, src: 1, graph: None };
            scope.spawn(move || (0..steps).try_for_each(|_| thread.step()))
        };
        let running: Vec<_> = (0..threads).map(spawn).collect();
        running.into_iter().try_for_each(|thread| thread.join().unwrap())
    })?;
    shared.slots.iter().try_for_each(|slot| slot.read().unwrap().check(false))?;
    Ok(threads * steps)
}

impl<'a> Shared<'a> {
    /// Locks the lower slot first.
    fn lock_both<A, B>(
        &'a self,
        [a, b]: [usize; 2],
        lock_a: fn(&'a RwLock<Slot>) -> A,
        lock_b: fn(&'a RwLock<Slot>) -> B,
    ) -> (A, B) {
        let early = (b < a).then(|| lock_b(&self.slots[b]));
        (lock_a(&self.slots[a]), early.unwrap_or_else(|| lock_b(&self.slots[b])))
    }
}

fn shared(slot: &RwLock<Slot>) -> RwLockReadGuard<'_, Slot> {
    slot.read().unwrap()
}

fn exclusive(slot: &RwLock<Slot>) -> RwLockWriteGuard<'_, Slot> {
    slot.write().unwrap()
}

impl Thread<'_> {
    fn step(&mut self) -> AnyResult {
        let Shared { gpu, len, slots, streams, .. } = self.shared;
        if self.rng.u8(..3) == 0 {
            self.stream = self.rng.usize(..streams.len());
        }
        if self.rng.u8(..3) == 0 {
            self.dst = self.rng.usize(..slots.len());
            self.src = (self.dst + self.rng.usize(1..slots.len())) % slots.len();
        }
        let stream = streams[self.stream].lock().unwrap().clone();
        let (stream, dst) = (stream.as_ref(), &slots[self.dst]);
        match self.rng.u8(..200) {
            ..90 => self.enqueue(stream, true)?,
            90..120 => self.enqueue(stream, false)?,
            120..145 => shared(dst).check(self.rng.bool())?,
            145..160 => {
                let range = Work::new(&mut self.rng, *len, false).dst;
                let values = values(&mut self.rng, range.len());
                exclusive(dst).write(range, &values, self.rng.bool())?;
            }
            160..172 => {
                // The old buffer goes with its work still pending, and the next may get its memory.
                let new = Slot::new(gpu, &mut self.rng, *len)?;
                *exclusive(dst) = new;
            }
            172..175 => {
                let [first, second] = Slot::halves(gpu, *len)?;
                *exclusive(dst) = first;
                *exclusive(&slots[self.src]) = second;
            }
            175..179 => self.capture()?,
            179..190 => self.replay(stream)?,
            190..192 => self.use_raw_pointer(stream)?,
            192..195 if self.stream > 0 => {
                *streams[self.stream].lock().unwrap() = Some(gpu.stream()?)
            }
            195..197 => stream.map_or_else(|| gpu.sync(), GpuStream::sync)?,
            197 => gpu.trim()?,
            198 if *len < LONG => (0..70).try_for_each(|_| self.enqueue(stream, true))?,
            _ => drop(stream.map(GpuStream::is_done).transpose()?),
        }
        Ok(())
    }

    fn enqueue(&mut self, stream: Option<&GpuStream>, has_source: bool) -> AnyResult {
        let work = Work::new(&mut self.rng, self.shared.len, has_source);
        let (mut dst, src) = self.shared.lock_both([self.dst, self.src], exclusive, shared);
        let src = has_source.then_some(&*src);
        work.apply(&dst.model, src.map(|src| &src.model));
        Ok(work.enqueue(&self.shared.kernels, stream, &mut dst, src)?)
    }

    /// Replaces this thread's graph, whose last replay may still be running.
    fn capture(&mut self) -> AnyResult {
        let (slots, mut captured) = ([self.dst, self.src], Vec::new());
        let (mut dst, mut src) = self.shared.lock_both(slots, exclusive, exclusive);
        let graph = self.shared.gpu.capture(|stream| {
            for _ in 0..self.rng.u8(1..4) {
                let has_source = self.rng.bool();
                let work = Work::new(&mut self.rng, self.shared.len, has_source);
                let source = has_source.then_some(&*src);
                work.enqueue(
                    &self.shared.kernels,
                    self.rng.bool().then_some(stream),
                    &mut dst,
                    source,
                )?;
                captured.push((
                    work,
                    Arc::clone(&dst.model),
                    source.map(|src| Arc::clone(&src.model)),
                ));
                std::mem::swap(&mut dst, &mut src);
            }
            Ok(())
        });
        self.graph = match graph {
            // ROCm 5.2 has no usable capture.
            Err(Error::Unsupported { .. }) if self.shared.gpu.api() == ComputeApi::Hip => None,
            graph => Some(Graph { graph: graph?, slots, work: captured }),
        };
        Ok(())
    }

    fn replay(&self, stream: Option<&GpuStream>) -> AnyResult {
        let Some(Graph { graph, slots, work }) = &self.graph else { return Ok(()) };
        let _locked = self.shared.lock_both(*slots, exclusive, exclusive);
        work.iter().for_each(|(work, dst, src)| work.apply(dst, src.as_ref()));
        Ok(stream.map_or_else(|| graph.replay(), |stream| graph.replay_on(stream))?)
    }

    /// Starts untracked work, and follows it with what is promised to wait for that: a copy to or
    /// from the host, or the memory's next owner.
    fn use_raw_pointer(&mut self, stream: Option<&GpuStream>) -> AnyResult {
        let Shared { gpu, kernels, len, slots, .. } = self.shared;
        let mut slot = exclusive(&slots[self.dst]);
        let work = Work::new(&mut self.rng, *len, false);
        work.add_untracked(kernels, stream, &mut slot)?;
        let in_a_graph = Arc::strong_count(&slot.model) > 1;
        if in_a_graph || self.rng.bool() {
            if self.rng.bool() {
                let values = values(&mut self.rng, work.dst.len());
                slot.write(work.dst, &values, self.rng.bool())?;
            }
            slot.check(self.rng.bool())?;
        }
        // Twice, so that the second buffer can get the memory that the first one replaced.
        *slot = Slot::new(gpu, &mut self.rng, *len)?;
        *slot = Slot::new(gpu, &mut self.rng, *len)?;
        Ok(())
    }
}
