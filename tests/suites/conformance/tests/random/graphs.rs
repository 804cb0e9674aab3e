//! One graph of many steps, which is replayed and updated. The model runs the steps in order.

use std::ops::Range;

use fastrand::Rng;
use simt::{ComputeApi, Error, Gpu, GpuStream};
use simt_test_conformance::{KERNELS, Kernels};

use crate::slot::Slot;
use crate::work::Work;
use crate::{AnyResult, foreign};

const LEN: usize = 64;

struct Program<'a> {
    gpu: &'a Gpu,
    /// The kernels that keep program order, and those that need not.
    kernels: [Kernels; 2],
    slots: Vec<Slot>,
}

enum Step {
    Work {
        work: Work,
        dst: usize,
        src: Option<usize>,
        is_tracked: bool,
    },
    /// A fill with a value that is too long for one call of the driver's.
    FillPairs(usize, Range<usize>, [u32; 2]),
    /// A fill by another library, which declares nothing.
    ForeignFill(usize, Range<usize>, u32),
}

/// Runs the program with this seed, and returns how many steps it had.
pub fn run(gpu: &Gpu, seed: u64) -> AnyResult<usize> {
    let (rng, module) = (&mut Rng::with_seed(seed), gpu.load(&KERNELS)?);
    let [plain, mut tracked] = [Kernels::new(&module)?, Kernels::new(&module)?];
    // SAFETY: `Work::enqueue` passes or declares each view that the kernel touches.
    tracked.slow_add = unsafe { tracked.slow_add.assume_tracked() };
    let mut slots = Vec::from(Slot::halves(gpu, LEN)?);
    for _ in 0..rng.usize(..8) {
        slots.push(Slot::new(gpu, rng, LEN)?);
    }
    let mut program = Program { gpu, kernels: [plain, tracked], slots };
    let mut steps = Vec::from_iter((0..rng.usize(2..40)).map(|_| program.random_step(rng)));

    let captured = gpu.capture(|stream| {
        let mut numbered = steps.iter().enumerate();
        numbered.try_for_each(|(i, step)| {
            stream.label(&i.to_string(), || program.enqueue(step, stream))
        })
    });
    let mut graph = match captured {
        // ROCm 5.2 has no usable capture.
        Err(Error::Unsupported { .. }) if gpu.api() == ComputeApi::Hip => return Ok(0),
        graph => graph?,
    };
    // The foreign fills are outside tracking, so the host waits for the whole device.
    gpu.sync()?;
    let stream = gpu.stream()?;
    for _ in 0..3 {
        graph.replay_on(&stream)?;
        steps.iter().for_each(|step| program.apply(step));
        // The replay may still be running, and must not see these.
        for index in [(); 4].map(|()| rng.usize(..steps.len())) {
            let other = program.random_step(rng);
            if other.launch().is_some_and(|kind| steps[index].launch() == Some(kind)) {
                graph.update(&index.to_string(), || program.enqueue(&other, &stream))?;
                steps[index] = other;
            }
        }
        gpu.sync()?;
        program.slots.iter().try_for_each(|slot| slot.check(false))?;
    }
    Ok(3 * steps.len())
}

impl Step {
    /// Returns whether a launch is tracked, or `None` for other work.
    fn launch(&self) -> Option<bool> {
        match self {
            Self::Work { work, is_tracked, .. } if work.is_launch() => Some(*is_tracked),
            _ => None,
        }
    }
}

impl Program<'_> {
    fn random_step(&self, rng: &mut Rng) -> Step {
        let dst = rng.usize(..self.slots.len());
        let src = rng.bool().then(|| (dst + rng.usize(1..self.slots.len())) % self.slots.len());
        let work = Work::new(rng, LEN, src.is_some());
        let Range { start, end } = work.dst;
        match rng.u8(..20) {
            0 => Step::ForeignFill(dst, start..end, rng.u32(..)),
            1 | 2 => {
                Step::FillPairs(dst, start..end - (end - start) % 2, [rng.u32(..), rng.u32(..)])
            }
            kind => Step::Work { work, dst, src, is_tracked: kind != 3 },
        }
    }

    fn enqueue(&mut self, step: &Step, stream: &GpuStream) -> simt::Result<()> {
        match *step {
            Step::Work { ref work, dst, src, is_tracked } => {
                let (dst, src) = match src {
                    Some(src) => self
                        .slots
                        .get_disjoint_mut([dst, src])
                        .map(|[d, s]| (d, Some(&*s)))
                        .unwrap(),
                    None => (&mut self.slots[dst], None),
                };
                work.enqueue(&self.kernels[usize::from(is_tracked)], Some(stream), dst, src)
            }
            Step::FillPairs(slot, ref range, pair) => {
                stream.fill(self.slots[slot].view_mut(range.clone())?.cast()?, pair)
            }
            Step::ForeignFill(slot, ref range, value) => {
                let view = self.slots[slot].view_mut(range.clone())?;
                // No other library can reach the CPU's streams.
                if self.gpu.api() == ComputeApi::Cpu {
                    return stream.fill(view, value);
                }
                // SAFETY: the slot outlives the graph's replays.
                unsafe { foreign::fill(self.gpu.api(), stream, view, value) };
                Ok(())
            }
        }
    }

    fn apply(&self, step: &Step) {
        let model = |slot: usize| &self.slots[slot].model;
        match *step {
            Step::Work { ref work, dst, src, .. } => work.apply(model(dst), src.map(model)),
            Step::FillPairs(slot, ref range, pair) => {
                model(slot).lock().unwrap()[range.clone()].as_chunks_mut().0.fill(pair);
            }
            Step::ForeignFill(slot, ref range, value) => {
                model(slot).lock().unwrap()[range.clone()].fill(value);
            }
        }
    }
}
