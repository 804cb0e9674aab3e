//! The pool under the allocations of real programs, beside the driver's own stream-ordered pool.
//! Every run starts with both pools empty, and every buffer is written once on its stream.

use std::cell::Cell;
use std::ptr::null_mut;

use simt::{Gpu, GpuBuffer, GpuStream};

use crate::harness::{Bench, BenchResult, Group, Needs, medians, time};
use crate::raw::{Handle, RawPool, check};

pub const GROUPS: &[Group] = &[Group { name: "alloc_patterns", needs: Needs::Cuda, run: patterns }];

const MIB: usize = 1 << 20;
const BASELINE: &str = "cuMemAllocAsync";

/// What a pattern needs of a pool. Streams are numbered from 0.
trait Pool {
    type Buffer;

    /// Allocates a buffer, and writes its first word.
    fn make(&self, stream: usize, bytes: usize) -> BenchResult<Self::Buffer>;
    /// Waits for the device, and gives all idle memory back.
    fn empty(&self) -> BenchResult;
}

struct Simt<'a> {
    gpu: &'a Gpu,
    streams: &'a [GpuStream; 2],
}

impl Pool for Simt<'_> {
    type Buffer = GpuBuffer<u32>;

    fn make(&self, stream: usize, bytes: usize) -> BenchResult<GpuBuffer<u32>> {
        // SAFETY: no element is ever read.
        let mut buffer = unsafe { self.gpu.uninit(bytes / 4) }?;
        self.streams[stream].fill(buffer.slice_mut(..1)?, 1)?;
        Ok(buffer)
    }

    fn empty(&self) -> BenchResult {
        Ok(self.gpu.sync().and_then(|()| self.gpu.trim())?)
    }
}

/// The device's default pool, set to keep all that it has.
struct Driver<'a> {
    gpu: &'a Gpu,
    streams: &'a [GpuStream; 2],
    raw: &'a RawPool,
    pool: Handle,
}

struct DriverBuffer<'a> {
    raw: &'a RawPool,
    address: Handle,
    stream: Handle,
}

impl<'a> Driver<'a> {
    fn new(gpu: &'a Gpu, streams: &'a [GpuStream; 2], raw: &'a RawPool) -> BenchResult<Self> {
        const RELEASE_THRESHOLD: i32 = 4;
        let (mut pool, mut all) = (null_mut(), u64::MAX);
        // SAFETY: the pointers are to locals of the types that the calls take.
        unsafe {
            check((raw.cuDeviceGetDefaultMemPool)(&mut pool, gpu.physical().index()))?;
            check((raw.cuMemPoolSetAttribute)(pool, RELEASE_THRESHOLD, (&raw mut all).cast()))?;
        }
        Ok(Self { gpu, streams, raw, pool })
    }
}

impl<'a> Pool for Driver<'a> {
    type Buffer = DriverBuffer<'a>;

    fn make(&self, stream: usize, bytes: usize) -> BenchResult<DriverBuffer<'a>> {
        let (raw, stream, mut address) = (self.raw, self.streams[stream].as_raw(), null_mut());
        // SAFETY: the stream is alive, and the buffer has a word.
        unsafe {
            check((raw.cuMemAllocAsync)(&mut address, bytes, stream))?;
            check((raw.cuMemsetD32Async)(address, 1, 1, stream))?;
        }
        Ok(DriverBuffer { raw, address, stream })
    }

    fn empty(&self) -> BenchResult {
        self.gpu.sync()?;
        // SAFETY: a default pool lasts as long as its device.
        check(unsafe { (self.raw.cuMemPoolTrimTo)(self.pool, 0) })
    }
}

impl Drop for DriverBuffer<'_> {
    fn drop(&mut self) {
        // SAFETY: the buffer was used only on this stream, and is not used again.
        check(unsafe { (self.raw.cuMemFreeAsync)(self.address, self.stream) }).expect("a free");
    }
}

/// Measures a pool's memory by what the driver says is free, and compares that with what was asked for.
struct Metered<'a, P> {
    pool: &'a P,
    gpu: &'a Gpu,
    used: &'a Cell<usize>,
    peak_used: Cell<usize>,
    least_free: Cell<usize>,
}

struct Share<'a>(&'a Cell<usize>, usize);

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.0.set(self.0.get() - self.1);
    }
}

impl<'a, P: Pool> Pool for Metered<'a, P> {
    type Buffer = (P::Buffer, Share<'a>);

    fn make(&self, stream: usize, bytes: usize) -> BenchResult<Self::Buffer> {
        let buffer = self.pool.make(stream, bytes)?;
        self.used.set(self.used.get() + bytes);
        self.peak_used.set(self.peak_used.get().max(self.used.get()));
        self.least_free.set(self.least_free.get().min(self.gpu.memory_info()?.free_bytes));
        Ok((buffer, Share(self.used, bytes)))
    }

    fn empty(&self) -> BenchResult {
        self.pool.empty()
    }
}

#[derive(Clone, Copy)]
enum Pattern {
    Growing,
    Transformer,
}

impl Pattern {
    fn run(self, pool: &impl Pool) -> BenchResult {
        match self {
            Self::Growing => (1..=40).try_for_each(|step| pool.make(0, step * 24 * MIB).map(drop)),
            Self::Transformer => transformer(pool),
        }
    }

    fn seconds(self, gpu: &Gpu, pool: &impl Pool) -> BenchResult<f64> {
        let seconds = time(|| self.run(pool).and_then(|()| Ok(gpu.sync()?)))?;
        pool.empty().map(|()| seconds)
    }

    /// Returns the most memory that was held, over the most that was in use.
    fn footprint(self, gpu: &Gpu, pool: &impl Pool) -> BenchResult<f64> {
        let (free, used) = (gpu.memory_info()?.free_bytes, &Cell::new(0));
        let metered = Metered { pool, gpu, used, peak_used: 0.into(), least_free: free.into() };
        self.run(&metered).and_then(|()| metered.empty())?;
        Ok((free - metered.least_free.get()) as f64 / metered.peak_used.get() as f64)
    }
}

/// Two streams take turns to serve requests: a prompt of 32 to 2,048 tokens, and then four tokens more.
/// The sizes are those of a 16-bit model with eight layers. The weights are left out, since they
/// would hide the waste.
fn transformer<P: Pool>(pool: &P) -> BenchResult {
    const LAYERS: usize = 8;
    const HEADS: usize = 16;
    const ROW: usize = 2 * 2048;
    const LOGITS: usize = 2 * 32_000;
    let (mut caches, mut seed) = ([const { Vec::<[P::Buffer; 2]>::new() }; 2], 1_u64);
    for _request in 0..6 {
        let prompts = [(); 2].map(|()| {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            32 + (seed >> 33) as usize % 2017
        });
        for (token, stream) in (0..5).flat_map(|token| [(token, 0), (token, 1)]) {
            let (cache, seen) = (&mut caches[stream], prompts[stream] + token);
            let new = if token == 0 { seen } else { 1 };
            let make = |bytes| pool.make(stream, bytes);
            let rows = |width| make(new * width * ROW);
            if token == 0 {
                cache.clear();
            }
            let mut _hidden = rows(1)?;
            for layer in 0..LAYERS {
                let (normed, query_key_value) = (rows(1)?, rows(3)?);
                drop(normed);
                // The longer keys and values are made while the old ones are still there to copy.
                let longer = [make(seen * ROW)?, make(seen * ROW)?];
                match cache.get_mut(layer) {
                    Some(old) => *old = longer,
                    None => cache.push(longer),
                }
                let (scores, mixed) = (make((2 * HEADS * new * seen).max(4))?, rows(1)?);
                drop((scores, query_key_value));
                _hidden = rows(1)?;
                drop(mixed);
                let (normed, wide) = (rows(1)?, rows(4)?);
                drop(normed);
                _hidden = rows(1)?;
                drop(wide);
            }
            make(new * LOGITS)?;
        }
    }
    Ok(())
}

fn patterns(bench: &Bench) -> BenchResult {
    let (gpu, raw) = (&bench.gpu, &RawPool::load()?);
    let streams = &[gpu.stream()?, gpu.stream()?];
    let (simt, driver) = (Simt { gpu, streams }, Driver::new(gpu, streams, raw)?);
    simt.empty().and_then(|()| driver.empty())?;
    let mut worst = [0.0; 2];
    for (name, pattern) in
        [("alloc_growing", Pattern::Growing), ("alloc_trace", Pattern::Transformer)]
    {
        let [ours, theirs] = medians(
            15,
            [&mut || pattern.seconds(gpu, &simt), &mut || pattern.seconds(gpu, &driver)],
        )?;
        bench.report(name, "ms", ours * 1e3, BASELINE, theirs * 1e3);
        let held = [pattern.footprint(gpu, &simt)?, pattern.footprint(gpu, &driver)?];
        eprintln!(
            "{name}: simt holds {:.3} times the peak, and the driver {:.3}",
            held[0], held[1]
        );
        worst = [0, 1].map(|index| held[index].max(worst[index]));
    }
    bench.report("alloc_footprint", "held/used", worst[0], BASELINE, worst[1]);
    Ok(())
}
