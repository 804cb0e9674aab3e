//! Eight threads of mixed launches, copies, graphs, compiles and drops, with every result checked.
//! `SIMT_SOAK_SECONDS` sets the time; the default is short enough for every test run.

#![expect(
    clippy::undocumented_unsafe_blocks,
    reason = "each launch is sized to the buffers beside it"
)]

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use simt::*;
use simt_test_conformance::{KERNELS, Kernels};

const THREADS: u64 = 8;
const POOL_CAP: usize = 64 << 20;
const JOBS: [&str; 6] =
    ["launches", "large copies", "pinned copies", "graphs", "reloads", "compiles"];
const SOURCE: &str = r#"extern "C" __global__ void set(unsigned* out) { *out = VALUE; }"#;

struct Worker<'a> {
    gpu: &'a Gpu,
    kernels: Kernels,
    streams: [GpuStream; 2],
    shared: &'a GpuBuffer<u32>,
    seed: u64,
}

impl Worker<'_> {
    fn below(&mut self, limit: usize) -> usize {
        self.seed = self
            .seed
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        (self.seed >> 33) as usize % limit
    }

    fn words(&mut self, most: usize) -> Vec<u32> {
        let (len, first) = (1 + self.below(most), self.below(1 << 30) as u32);
        (first..).take(len).collect()
    }

    /// Enqueues `dst = src + amount` on either stream.
    fn add(&mut self, amount: u32, src: GpuSlice<u32>, dst: &GpuBuffer<u32>) -> Result<()> {
        let (stream, rounds) = (self.below(2), self.below(200) as u32);
        let params = LaunchParams::for_elements(dst.len()).on(&self.streams[stream]);
        unsafe { self.kernels.slow_add(params, dst.len() as u32, rounds, amount, src, dst) }
    }

    fn pick_job(&mut self) -> usize {
        let pick = self.below(1000);
        [500, 505, 800, 990, 998, 1000].partition_point(|&end| end <= pick)
    }

    fn run(&mut self, job: usize) -> Result<()> {
        let (gpu, words) = (self.gpu, self.words(4000));
        let plus = |amount: u32| words.iter().map(|word| word + amount).collect::<Vec<_>>();
        match job {
            0 => {
                let mut data = gpu.zeroed(words.len())?;
                self.add(words[0], self.shared.slice(..words.len())?, &data)?;
                for _ in 0..5 {
                    let next = gpu.zeroed(words.len())?;
                    self.add(1, data.as_slice(), &next)?;
                    data = next;
                }
                assert!(data.to_vec()? == plus(5));
            }
            1 => {
                let large = self.words(8 << 20);
                assert!(gpu.buffer_from_slice(&large)?.to_vec()? == large);
            }
            2 => {
                let (mut pinned, mut data) =
                    (gpu.pinned_from_slice(&words)?, gpu.zeroed(words.len())?);
                self.streams[0].copy(&mut data, &pinned)?;
                self.add(7, data.as_slice(), &data)?;
                self.streams[1].copy(&mut pinned, &data)?;
                drop(data);
                pollster::block_on(self.streams[1].completion()?)?;
                assert!(*pinned.read()? == plus(7));
            }
            3 => {
                let data = gpu.buffer_from_slice(&words)?;
                let graph =
                    gpu.capture(|_| (0..4).try_for_each(|_| self.add(1, data.as_slice(), &data)))?;
                self.streams.iter().try_for_each(|stream| graph.replay_on(stream))?;
                drop(graph);
                assert!(data.to_vec()? == plus(8));
            }
            4 => {
                let data = gpu.buffer_from_slice(&words)?;
                self.add(2, data.as_slice(), &data)?;
                (self.kernels, self.streams) =
                    (Kernels::new(&gpu.load(&KERNELS)?)?, [gpu.stream()?, gpu.stream()?]);
                assert!(data.to_vec()? == plus(2));
            }
            _ => {
                // A host compiler takes a second, so the CPU mostly draws from the cache.
                let value = self.below(if gpu.api() == ComputeApi::Cpu { 2 } else { 1000 }) as u32;
                let module = gpu.compile(&Source::new("set.cu", SOURCE).define("VALUE", value))?;
                let (set, mut out) = (
                    Kernel::<(*mut u32,)>::new(&module, "set")?,
                    gpu.buffer_from_slice(&[u32::MAX])?,
                );
                unsafe { launch!(set, 1, 1, 0, &self.streams[0], &mut out) }?;
                drop((set, module));
                assert_eq!(out.to_vec()?, [value]);
            }
        }
        Ok(())
    }
}

/// The host's resident memory and the device's taken memory, in MiB, with the pool emptied.
fn memory(gpu: &Gpu) -> (usize, usize) {
    gpu.sync().and_then(|()| gpu.trim()).unwrap();
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0)
    };
    let statm = std::fs::read_to_string("/proc/self/statm").unwrap();
    let pages: usize = statm.split(' ').nth(1).unwrap().parse().unwrap();
    let MemoryInfo { free_bytes, total_bytes, .. } = gpu.memory_info().unwrap();
    // The CPU's "device" is the whole machine, which other programs share.
    (pages / 256, if gpu.api() == ComputeApi::Cpu { 0 } else { (total_bytes - free_bytes) >> 20 })
}

#[test]
#[cfg(target_os = "linux")]
fn mixed_work_stays_right_and_memory_stays_flat() {
    // Otherwise each of the allocator's arenas keeps some large vectors, which would hide a leak.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20)
    };
    let seconds = std::env::var("SIMT_SOAK_SECONDS").map_or(3, |seconds| seconds.parse().unwrap());
    let gpu = Gpu::new(PhysicalGpu::any_or_cpu().unwrap()).unwrap();
    gpu.set_pool_cap(POOL_CAP);
    let shared = gpu.buffer_from_slice(&(0..4000).collect::<Vec<u32>>()).unwrap();
    let counts = JOBS.map(|_| AtomicU64::new(0));

    let phase = |index: u64| {
        let end = Instant::now() + Duration::from_secs(seconds) / 3;
        let work = |seed| -> Result<()> {
            let (kernels, streams) =
                (Kernels::new(&gpu.load(&KERNELS)?)?, [gpu.stream()?, gpu.stream()?]);
            let mut worker = Worker { gpu: &gpu, kernels, streams, shared: &shared, seed };
            // Each kind of job runs at least once, however slow the machine is.
            let mut first_jobs = 0..JOBS.len();
            while let Some(job) =
                first_jobs.next().or_else(|| (Instant::now() < end).then(|| worker.pick_job()))
            {
                worker.run(job)?;
                counts[job].fetch_add(1, Ordering::Relaxed);
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            for thread in 0..THREADS {
                scope.spawn(move || work(index * THREADS + thread).unwrap());
            }
        });
        assert_eq!(gpu.pool_stats().used_bytes, 16 << 10, "only the shared buffer is left");
        memory(&gpu)
    };
    let [warm, middle, end] = [0, 1, 2].map(phase);
    println!("{gpu}: {:?}", JOBS.iter().zip(&counts).collect::<Vec<_>>());
    println!("MiB on the host and the device after each third: {warm:?}, {middle:?}, {end:?}");
    // A short run is still warming up, and the cache of compiled code is still filling.
    let slack = if seconds < 60 { 200 } else { 32 };
    assert!(end.0 <= warm.0 + slack && end.1 <= warm.1 + 16);
}
