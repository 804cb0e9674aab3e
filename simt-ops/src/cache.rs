//! The cache of a launcher's kernels. Each is loaded or compiled once, and then looked up with no
//! lock.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::thread;

use simt::{ComputeApi, Error, Gpu, GpuModule, Kernel, Params, Result, Untyped};

use crate::Operation;
use crate::catalog::{KernelId, source_of};
use crate::gpu::{Flat, Variant};
use crate::operation::Kind;

/// The most kernels that `warm` puts in one source.
const MAX_BATCH: usize = 64;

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
    /// Whether a GPU would find it in the launcher's bundle.
    is_bundled: bool,
    /// A formula's flat kernel is typed, which is the quickest to launch.
    flat: OnceLock<Kernel<(Flat,)>>,
    general: OnceLock<Kernel<Untyped>>,
    /// Held while the kernel compiles, so that threads that want the same one wait for it.
    compiling: Mutex<()>,
}

impl Slot {
    fn name_if_loaded(&self) -> Option<&str> {
        self.flat.get().map(Kernel::name).or(self.general.get().map(Kernel::name))
    }
}

type Segment = Box<[OnceLock<Box<[Slot]>>]>;

#[derive(Debug)]
pub(crate) struct Cache {
    pub gpu: Gpu,
    pub precompiled: Option<GpuModule>,
    /// If nothing may be compiled, the names of the kernels in the bundle's GPU images.
    only: Option<HashSet<String>>,
    /// Each operation's slots, by its id, for formulas and for algorithms. Each segment is twice as
    /// long as the last, and never moves.
    segments: [[OnceLock<Segment>; usize::BITS as usize]; 2],
}

impl Cache {
    pub fn new(gpu: Gpu, precompiled: Option<GpuModule>, only: Option<HashSet<String>>) -> Self {
        Self { gpu, precompiled, only, segments: [const { [const { OnceLock::new() }; _] }; _] }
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

    /// Returns an operation's kernels if there is a bundle to look for them in. Without one this
    /// makes no slots, so an operation that is interpreted takes no room here.
    #[inline]
    pub fn of_bundle(&self, operation: Operation) -> Option<Kernels<'_>> {
        (self.precompiled.is_some() || self.only.is_some()).then(|| self.kernels(operation))
    }

    #[cold]
    fn slots(&self, operation: Operation) -> Box<[Slot]> {
        let slot = |id: KernelId| {
            let name = LazyCell::new(|| id.name());
            let is_in = |module: &GpuModule| module.kernels().iter().any(|k| k.name == *name);
            let is_precompiled = self.precompiled.as_ref().is_some_and(is_in);
            let is_bundled =
                self.only.as_ref().map_or(is_precompiled, |only| only.contains(&*name));
            let (flat, general, compiling) = Default::default();
            Slot { id, is_precompiled, is_bundled, flat, general, compiling }
        };
        KernelId::all(operation).into_iter().map(slot).collect()
    }

    /// Loads those of these kernels that launches would take.
    pub fn warm(&self, wanted: &[KernelId]) -> Result<()> {
        let (api, mut missing) = (self.gpu.api(), Vec::new());
        for &id in wanted {
            let kernels = self.kernels(id.operation());
            let slot = kernels.slot(id.index());
            if kernels.is_replaced(id.index()) || slot.name_if_loaded().is_some() {
                continue;
            }
            kernels.check_bundled(id.index())?;
            if slot.is_precompiled {
                kernels.warm(slot, None)?;
            } else if api != ComputeApi::Cpu {
                missing.push(id);
            }
        }
        // hiprtc compiles one source at a time.
        let cores = thread::available_parallelism().map_or(1, usize::from);
        self.compile(&missing, if api == ComputeApi::Hip { 1 } else { cores })
    }

    /// A compiler takes longer to start than to make a small kernel, so many share a source.
    fn compile(&self, kernels: &[KernelId], threads: usize) -> Result<()> {
        let batches =
            Vec::from_iter(kernels.chunks(kernels.len().div_ceil(threads).clamp(1, MAX_BATCH)));
        let compile = |batch: &&[KernelId]| {
            let module = self.gpu.compile(&source_of(batch))?;
            batch.iter().try_for_each(|id| {
                let kernels = self.kernels(id.operation());
                kernels.warm(kernels.slot(id.index()), Some(&module))
            })
        };
        let next = AtomicUsize::new(0);
        let work = || {
            std::iter::from_fn(|| batches.get(next.fetch_add(1, Ordering::Relaxed)))
                .try_for_each(compile)
        };
        thread::scope(|scope| {
            // This thread does the work of any that cannot be started.
            let spawn = |_| thread::Builder::new().spawn_scoped(scope, work).ok();
            let others: Vec<_> = (1..threads.min(batches.len())).filter_map(spawn).collect();
            others.into_iter().fold(work(), |outcome, other| {
                outcome.and(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            })
        })
    }

    pub fn list(&self) -> Vec<CachedKernel> {
        let segments = self.segments.iter().flatten().filter_map(OnceLock::get);
        let describe = |slot: &Slot| {
            let name = slot.name_if_loaded()?;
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
    pub fn is_bundled(self, index: usize) -> bool {
        self.slot(index).is_bundled
    }

    pub fn is_precompiled(self, index: usize) -> bool {
        self.slot(index).is_precompiled
    }

    /// Returns whether the bundle lacks this kernel, and has a slower one that launches take.
    #[inline]
    pub fn is_replaced(self, index: usize) -> bool {
        let slot = self.slot(index);
        !slot.is_bundled && slot.id.fallback().is_some_and(|other| self.is_bundled(other))
    }

    /// Refuses a kernel that a GPU would have to compile, if the launcher is to compile none.
    pub fn check_bundled(self, index: usize) -> Result<()> {
        let slot = self.slot(index);
        if slot.is_bundled || self.cache.only.is_none() {
            return Ok(());
        }
        let operation = slot.id.operation();
        let remedy = match self.slots.iter().any(|slot| slot.is_bundled) {
            true => "has it only for contiguous, aligned operands; pass `Coverage::AnyLayout`",
            false => "lacks it; add it to the operations that you pass",
        };
        Err(Error::invalid_argument(
            format!("run {operation} with no compiler"),
            format!("the bundle {remedy} to `simt_ops::source` in the build script"),
        ))
    }

    #[inline]
    pub fn flat(self) -> Result<&'a Kernel<(Flat,)>> {
        let slot = &self.slots[0];
        slot.flat.get().map_or_else(|| self.load(slot, &slot.flat, None), Ok)
    }

    #[inline]
    pub fn general(self, index: usize) -> Result<&'a Kernel<Untyped>> {
        let slot = self.slot(index);
        slot.general.get().map_or_else(|| self.load(slot, &slot.general, None), Ok)
    }

    fn warm(self, slot: &'a Slot, compiled: Option<&GpuModule>) -> Result<()> {
        match slot.id {
            KernelId::Formula(_, Variant::Flat) => self.load(slot, &slot.flat, compiled).map(drop),
            _ => self.load(slot, &slot.general, compiled).map(drop),
        }
    }

    /// Takes the kernel from `compiled`, from the launcher's module, or else from the compiler.
    #[cold]
    fn load<P: Params>(
        self,
        slot: &Slot,
        place: &'a OnceLock<Kernel<P>>,
        compiled: Option<&GpuModule>,
    ) -> Result<&'a Kernel<P>> {
        self.check_bundled(slot.id.index())?;
        let _alone = slot.compiling.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(kernel) = place.get() {
            return Ok(kernel);
        }
        let module =
            match compiled.or(self.cache.precompiled.as_ref().filter(|_| slot.is_precompiled)) {
                Some(module) => module.clone(),
                None => self.cache.gpu.compile(&source_of(&[slot.id]))?,
            };
        let kernel = Kernel::new(&module, &slot.id.name())?;
        // SAFETY: each launch declares the views that it touches, and each kernel begins by waiting
        // for its dependencies.
        Ok(place.get_or_init(|| unsafe { kernel.assume_tracked().with_dependent_launch() }))
    }
}
