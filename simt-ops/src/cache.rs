//! The cache of a launcher's kernels. Each is loaded or compiled once, and then looked up with no
//! lock.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::thread;

use simt::{Gpu, GpuModule, Kernel, Params, Result, Untyped};

use crate::Operation;
use crate::catalog::{KernelId, source_of};
use crate::gpu::{Flat, Variant};
use crate::operation::Kind;

/// A kernel that a launcher holds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CachedKernel {
    /// The operation that the kernel computes. An operation has a kernel for each kind of layout.
    pub operation: Operation,
    /// The kernel's name, as a profiler shows it.
    pub name: String,
    /// Whether the kernel came from the launcher's bundle or module, and not from the run-time
    /// compiler.
    pub is_precompiled: bool,
}

/// A kernel's place, which is filled when it is first needed.
#[derive(Debug)]
struct Slot {
    id: KernelId,
    /// Whether the launcher's module has it.
    is_precompiled: bool,
    /// A formula's flat kernel is typed, which is the quickest to launch.
    flat: OnceLock<Kernel<(Flat,)>>,
    general: OnceLock<Kernel<Untyped>>,
    /// Held while the kernel compiles, so that threads that want the same one wait for it.
    compiling: Mutex<()>,
}

type Segment = Box<[OnceLock<Box<[Slot]>>]>;

#[derive(Debug)]
pub(crate) struct Cache {
    pub gpu: Gpu,
    pub precompiled: Option<GpuModule>,
    /// Each operation's slots, by its id, for formulas and for algorithms. Each segment is twice as
    /// long as the last, and never moves.
    segments: [[OnceLock<Segment>; usize::BITS as usize]; 2],
}

impl Cache {
    pub fn new(gpu: Gpu, precompiled: Option<GpuModule>) -> Self {
        Self { gpu, precompiled, segments: [const { [const { OnceLock::new() }; _] }; _] }
    }

    #[inline]
    pub fn kernels(&self, operation: Operation) -> Kernels<'_> {
        let (segments, place) = match operation.0 {
            Kind::Formula(formula) => (&self.segments[0], formula.id() + 1),
            Kind::Algorithm(algorithm) => (&self.segments[1], algorithm.id + 1),
        };
        let len = 1 << place.ilog2();
        let segment = segments[place.ilog2() as usize]
            .get_or_init(|| (0..len).map(|_| OnceLock::new()).collect());
        Kernels { cache: self, slots: segment[place - len].get_or_init(|| self.slots(operation)) }
    }

    /// With no module this makes no slots, so an operation that is interpreted takes no room here.
    pub fn is_precompiled(&self, operation: Operation, index: impl FnOnce() -> usize) -> bool {
        self.precompiled.is_some() && self.kernels(operation).slot(index()).is_precompiled
    }

    #[cold]
    fn slots(&self, operation: Operation) -> Box<[Slot]> {
        let slot = |id: KernelId| {
            let is_precompiled = self.precompiled.as_ref().is_some_and(|module| {
                let name = id.name();
                module.kernels().iter().any(|kernel| kernel.name == name)
            });
            let (flat, general, compiling) = Default::default();
            Slot { id, is_precompiled, flat, general, compiling }
        };
        KernelId::all(operation).into_iter().map(slot).collect()
    }

    /// Loads these kernels, compiling on all cores.
    pub fn warm(&self, jobs: &[KernelId]) -> Result<()> {
        let next = AtomicUsize::new(0);
        let work = || {
            let mut taken = std::iter::from_fn(|| jobs.get(next.fetch_add(1, Ordering::Relaxed)));
            taken.try_for_each(|id| self.kernels(id.operation()).warm(id.index()))
        };
        let threads = thread::available_parallelism().map_or(1, usize::from).min(jobs.len());
        thread::scope(|scope| {
            // This thread does the work of any that cannot be started.
            let spawn = |_| thread::Builder::new().spawn_scoped(scope, work).ok();
            let others: Vec<_> = (1..threads).filter_map(spawn).collect();
            others.into_iter().fold(work(), |outcome, other| {
                outcome.and(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            })
        })
    }

    pub fn list(&self) -> Vec<CachedKernel> {
        let segments = self.segments.iter().flatten().filter_map(OnceLock::get);
        let describe = |slot: &Slot| {
            let name =
                slot.flat.get().map(Kernel::name).or(slot.general.get().map(Kernel::name))?;
            let (operation, is_precompiled) = (slot.id.operation(), slot.is_precompiled);
            Some(CachedKernel { operation, name: name.to_owned(), is_precompiled })
        };
        segments.flatten().filter_map(OnceLock::get).flatten().filter_map(describe).collect()
    }
}

/// The kernels of one operation on one device.
#[derive(Clone, Copy)]
pub(crate) struct Kernels<'a> {
    cache: &'a Cache,
    slots: &'a [Slot],
}

impl<'a> Kernels<'a> {
    /// A reduction has no flat kernel, so its indices start at 1.
    #[inline]
    fn slot(self, index: usize) -> &'a Slot {
        &self.slots[index - self.slots[0].id.index()]
    }

    #[inline]
    pub fn flat(self) -> Result<&'a Kernel<(Flat,)>> {
        let slot = &self.slots[0];
        slot.flat.get().map_or_else(|| self.load(slot, &slot.flat), Ok)
    }

    #[inline]
    pub fn general(self, index: usize) -> Result<&'a Kernel<Untyped>> {
        let slot = self.slot(index);
        slot.general.get().map_or_else(|| self.load(slot, &slot.general), Ok)
    }

    fn warm(self, index: usize) -> Result<()> {
        match self.slot(index).id {
            KernelId::Formula(_, Variant::Flat) => self.flat().map(drop),
            _ => self.general(index).map(drop),
        }
    }

    #[cold]
    fn load<P: Params>(self, slot: &Slot, place: &'a OnceLock<Kernel<P>>) -> Result<&'a Kernel<P>> {
        let _alone = slot.compiling.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(kernel) = place.get() {
            return Ok(kernel);
        }
        let module = match self.cache.precompiled.as_ref().filter(|_| slot.is_precompiled) {
            Some(module) => module.clone(),
            None => self.cache.gpu.compile(&source_of(&[slot.id]))?,
        };
        let kernel = Kernel::new(&module, &slot.id.name())?;
        // SAFETY: each launch declares the views that it touches, and each kernel begins by waiting
        // for its dependencies.
        Ok(place.get_or_init(|| unsafe { kernel.assume_tracked().with_dependent_launch() }))
    }
}
