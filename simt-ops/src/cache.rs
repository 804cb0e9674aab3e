//! The cache of a launcher's kernels. Each is loaded or compiled once, and then looked up with no
//! lock.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::thread;

use simt::{Gpu, GpuModule, Kernel, Params, Result, Untyped};

use crate::Operation;
use crate::gpu::{Flat, Variant, kernel_name, source_of};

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

#[derive(Debug)]
struct Entry {
    operation: Operation,
    /// Which of the operation's kernels the launcher's module has.
    is_precompiled: [bool; Variant::COUNT],
    flat: OnceLock<Kernel<(Flat,)>>,
    /// The general kernels, indexed by variant. The slot of the flat variant stays empty.
    general: [OnceLock<Kernel<Untyped>>; Variant::COUNT],
    /// Held while a kernel compiles, so that threads that want the same one wait for it.
    compiling: [Mutex<()>; Variant::COUNT],
}

type Segment = Box<[OnceLock<Box<Entry>>]>;

#[derive(Debug)]
pub(crate) struct Cache {
    pub gpu: Gpu,
    precompiled: Option<GpuModule>,
    /// The entries, indexed by operation id. Each segment is twice as long as the last, and never
    /// moves.
    segments: [OnceLock<Segment>; usize::BITS as usize],
}

impl Cache {
    pub fn new(gpu: Gpu, precompiled: Option<GpuModule>) -> Self {
        Self { gpu, precompiled, segments: [const { OnceLock::new() }; _] }
    }

    #[inline]
    pub fn kernels(&self, operation: Operation) -> Kernels<'_> {
        let place = operation.id() + 1;
        let len = 1 << place.ilog2();
        let segment = self.segments[place.ilog2() as usize]
            .get_or_init(|| (0..len).map(|_| OnceLock::new()).collect());
        Kernels { cache: self, entry: segment[place - len].get_or_init(|| self.entry(operation)) }
    }

    /// With no module this makes no entry, so an operation that is interpreted takes no room here.
    pub fn is_precompiled(&self, operation: Operation, variant: impl FnOnce() -> Variant) -> bool {
        self.precompiled.is_some() && self.kernels(operation).is_precompiled(variant())
    }

    #[cold]
    fn entry(&self, operation: Operation) -> Box<Entry> {
        let mut is_precompiled = [false; Variant::COUNT];
        if let Some(module) = &self.precompiled {
            for variant in Variant::all(operation) {
                let name = kernel_name(operation, variant);
                is_precompiled[variant.index()] = module.kernels().iter().any(|k| k.name == name);
            }
        }
        let (flat, general, compiling) = Default::default();
        Box::new(Entry { operation, is_precompiled, flat, general, compiling })
    }

    /// Loads these kernels, compiling on all cores.
    pub fn warm(&self, jobs: &[(Operation, Variant)]) -> Result<()> {
        let next = AtomicUsize::new(0);
        let work = || {
            let mut taken = std::iter::from_fn(|| jobs.get(next.fetch_add(1, Ordering::Relaxed)));
            taken.try_for_each(|&(operation, variant)| self.kernels(operation).warm(variant))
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
        let entries =
            self.segments.iter().filter_map(OnceLock::get).flatten().filter_map(OnceLock::get);
        let mut list = Vec::new();
        for entry in entries {
            let mut names = entry.general.each_ref().map(|kernel| kernel.get().map(Kernel::name));
            names[Variant::Flat.index()] = entry.flat.get().map(Kernel::name);
            for (name, is_precompiled) in names.into_iter().zip(entry.is_precompiled) {
                let (operation, name) = (entry.operation, name.map(str::to_owned));
                list.extend(name.map(|name| CachedKernel { operation, name, is_precompiled }));
            }
        }
        list
    }
}

/// The kernels of one operation on one device.
#[derive(Clone, Copy)]
pub(crate) struct Kernels<'a> {
    cache: &'a Cache,
    entry: &'a Entry,
}

impl<'a> Kernels<'a> {
    #[inline]
    pub fn operation(self) -> Operation {
        self.entry.operation
    }

    fn is_precompiled(self, variant: Variant) -> bool {
        self.entry.is_precompiled[variant.index()]
    }

    #[inline]
    pub fn flat(self) -> Result<&'a Kernel<(Flat,)>> {
        let place = &self.entry.flat;
        place.get().map_or_else(|| self.load(Variant::Flat, place), Ok)
    }

    #[inline]
    pub fn general(self, variant: Variant) -> Result<&'a Kernel<Untyped>> {
        let place = &self.entry.general[variant.index()];
        place.get().map_or_else(|| self.load(variant, place), Ok)
    }

    fn warm(self, variant: Variant) -> Result<()> {
        if variant == Variant::Flat {
            self.flat().map(drop)
        } else {
            self.general(variant).map(drop)
        }
    }

    #[cold]
    fn load<P: Params>(
        self,
        variant: Variant,
        place: &'a OnceLock<Kernel<P>>,
    ) -> Result<&'a Kernel<P>> {
        let Self { cache, entry } = self;
        let _alone =
            entry.compiling[variant.index()].lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(kernel) = place.get() {
            return Ok(kernel);
        }
        let module = match cache.precompiled.as_ref().filter(|_| self.is_precompiled(variant)) {
            Some(module) => module.clone(),
            None => cache.gpu.compile(&source_of([(entry.operation, variant)]))?,
        };
        let kernel = Kernel::new(&module, &kernel_name(entry.operation, variant))?;
        // SAFETY: each launch declares the views that it touches, and each kernel begins by waiting
        // for its dependencies.
        Ok(place.get_or_init(|| unsafe { kernel.assume_tracked().with_dependent_launch() }))
    }
}
