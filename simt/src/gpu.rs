//! An open device, and the guard that makes it current.

use std::ffi::c_void;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use simt_core::device::{Device, Scope};
use simt_core::driver::ContextHandle;

use crate::variants::variants;
use crate::{
    ComputeApi, MemoryInfo, Ownership, PhysicalGpu, Pod, PoolStats, Properties, Result, TensorMap,
    TensorTiles, TransferLimits,
};

variants! {
    /// An open device. Clones are cheap, and every `Gpu` for one physical device is equal: they
    /// share buffers, streams and a pool.
    ///
    /// It uses the driver's primary context, so it shares memory with other libraries in the process.
    /// Each constructor that needs a [scope](Self::lock) has a twin here that does not.
    ///
    /// ```
    /// # use simt::{Gpu, PhysicalGpu};
    /// let gpu = Gpu::new(PhysicalGpu::any_or_cpu()?)?;
    /// let counts = gpu.zeroed::<u32>(4)?;
    /// assert_eq!(counts.gpu(), gpu);
    /// assert_eq!(counts.to_vec()?, [0; 4]);
    /// # Ok::<(), simt::Error>(())
    /// ```
    #[derive(Clone)]
    pub enum Gpu(Arc<Device>);
}

impl Gpu {
    /// Opens the device.
    #[doc(alias = "cuDevicePrimaryCtxRetain")]
    pub fn new(physical: PhysicalGpu) -> Result<Self> {
        Device::open(*physical.core()).map(Self::of)
    }

    /// Opens a CPU device that shares no streams, memory or faults with any other, like a second
    /// card. It stands in for one of several GPUs, or keeps one test's failure from the others.
    pub fn isolated_cpu() -> Result<Self> {
        Device::open_isolated(*PhysicalGpu::get(ComputeApi::Cpu, 0)?.core(), false).map(Self::of)
    }

    /// As [`isolated_cpu`](Self::isolated_cpu), and checks each kernel for memory bugs and races, as
    /// every CPU device does under `SIMT_CHECK=1`. A wait returns the first as
    /// [`Error::KernelBug`](crate::Error::KernelBug).
    #[doc(alias("compute-sanitizer", "memcheck", "racecheck"))]
    pub fn checked_cpu() -> Result<Self> {
        Device::open_isolated(*PhysicalGpu::get(ComputeApi::Cpu, 0)?.core(), true).map(Self::of)
    }

    /// Opens the device on another library's context: a `CUcontext`, or for HIP the device's index.
    /// For a primary context, which most libraries use, [`new`](Self::new) is enough.
    ///
    /// If the device is open on that context, it is shared. A later `new` does not share a borrowed
    /// one: it makes a second `Gpu`, and the two do not take each other's buffers.
    ///
    /// # Safety
    ///
    /// The context must belong to `physical`. A borrowed one must stay alive until the process ends,
    /// since drops finish in the background. An owned one must be the primary context, and the
    /// caller gives up one retain of it.
    pub unsafe fn from_raw(
        physical: PhysicalGpu,
        context: *mut c_void,
        ownership: Ownership,
    ) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Device::from_raw(*physical.core(), ContextHandle::from_ptr(context), ownership) }
            .map(Self::of)
    }

    /// Returns the device of this thread's innermost scope.
    ///
    /// # Errors
    ///
    /// [`NoCurrentDevice`](crate::Error::NoCurrentDevice) outside any scope.
    #[inline]
    pub fn current() -> Result<Self> {
        Scope::current().map(Self::of)
    }

    #[inline]
    pub(crate) fn of(device: Arc<Device>) -> Self {
        Self::wrap(device.api(), device)
    }

    /// Makes the device current on this thread until the guard is dropped, both for simt's
    /// constructors and for other libraries. Despite the name, it keeps no other thread out.
    #[doc(alias("cuCtxSetCurrent", "hipSetDevice"))]
    pub fn lock(&self) -> Result<ScopedGpu> {
        Scope::enter(self.core()).map(|scope| ScopedGpu::wrap(self.api(), scope))
    }

    /// Waits for all work on the device, other libraries' included. While another thread captures a
    /// graph, it waits only for simt's own.
    #[doc(alias("cuCtxSynchronize", "hipDeviceSynchronize"))]
    pub fn sync(&self) -> Result<()> {
        self.core().sync()
    }

    /// Reports work that a library has enqueued and then abandoned. Every wait on this device,
    /// those under way included, returns `error` until it is [taken](Self::take_failure), so that
    /// nobody reads what that work left behind. This never blocks, and may be called in a host
    /// callback.
    pub fn report_failure(&self, error: crate::Error) {
        self.core().report_failure(error);
    }

    /// Waits for the device, and removes a [reported](Self::report_failure) failure, so that waits
    /// succeed again. What the failed work wrote, and all that was computed from it, is arbitrary.
    pub fn take_failure(&self) -> Result<Option<crate::Error>> {
        self.core().take_failure()
    }

    /// Returns the device's back end.
    pub fn api(&self) -> ComputeApi {
        self.core().api()
    }

    /// Returns the physical device.
    pub fn physical(&self) -> PhysicalGpu {
        PhysicalGpu::wrap(self.api(), self.core().physical())
    }

    /// Returns the device's limits, warp size, memory and identity.
    pub fn properties(&self) -> &Properties {
        self.core().properties()
    }

    /// Returns the `CUcontext`, or for HIP the device's index.
    pub fn as_raw(&self) -> *mut c_void {
        self.core().raw().as_ptr()
    }

    /// Returns the device's free and total memory.
    #[doc(alias("cuMemGetInfo", "hipMemGetInfo"))]
    pub fn memory_info(&self) -> Result<MemoryInfo> {
        self.core().memory_info()
    }

    /// Describes the tensor at `start` to the tensor copy engine of NVIDIA's cards from Hopper on,
    /// for a kernel that uses it. This reads no memory and keeps none alive: take `start` from a
    /// [`BufferUse`](crate::BufferUse), and declare that in each launch.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidArgument`](crate::Error::InvalidArgument) names the rule of [`TensorTiles`]
    /// that is broken. Other devices give [`Error::Unsupported`](crate::Error::Unsupported).
    #[doc(alias("cuTensorMapEncodeTiled", "TMA"))]
    pub fn tensor_map<T: Pod, const RANK: usize>(
        &self,
        start: *const T,
        tiles: &TensorTiles<RANK>,
    ) -> Result<TensorMap> {
        self.core().tensor_map(start.addr(), size_of::<T>(), tiles)
    }

    /// Returns what the pool of device memory holds. A dropped buffer's memory goes there, to be
    /// split and merged for the buffers to come.
    pub fn pool_stats(&self) -> PoolStats {
        self.core().pool_stats()
    }

    /// Sets the most memory that the pool keeps idle. With 0, every drop frees what it can.
    pub fn set_pool_cap(&self, bytes: usize) {
        self.core().set_pool_cap(bytes);
    }

    /// Gives all idle memory, pinned too, back to the driver, for other libraries or processes to
    /// use. It waits for the work that still uses that memory.
    pub fn trim(&self) -> Result<()> {
        self.core().trim()
    }

    /// Returns the threads and pinned memory that large copies from and to slices may use.
    pub fn transfer_limits(&self) -> TransferLimits {
        self.core().transfer_limits()
    }

    /// Sets what large copies may use from now on.
    ///
    /// ```
    /// # let gpu = simt::Gpu::new(simt::PhysicalGpu::any_or_cpu()?)?;
    /// let mut limits = gpu.transfer_limits();
    /// (limits.threads, limits.staging_bytes) = (2, 8 << 20);
    /// gpu.set_transfer_limits(limits)?;
    /// # Ok::<(), simt::Error>(())
    /// ```
    pub fn set_transfer_limits(&self, limits: TransferLimits) -> Result<()> {
        self.core().set_transfer_limits(limits)
    }
}

impl PartialEq for Gpu {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(self.core(), other.core())
    }
}

impl Eq for Gpu {}

impl Hash for Gpu {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(self.core()).hash(state);
    }
}

/// Prints as messages name it: `cuda:0 (NVIDIA H100)`.
impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.core().fmt(f)
    }
}

variants! {
    /// Keeps a device current on this thread. Scopes nest, across vendors too, and a guard removes
    /// only its own, so panics, `mem::forget` and drops out of order are harmless.
    ///
    /// ```
    /// # use simt::{Gpu, GpuBuffer, PhysicalGpu, ScopedGpu};
    /// let gpu = Gpu::new(PhysicalGpu::any_or_cpu()?)?;
    /// let scope = gpu.lock()?;
    /// assert_eq!(ScopedGpu::current_api(), Some(gpu.api()));
    /// let bytes = GpuBuffer::new(16)?;
    /// drop(scope);
    /// assert!(GpuBuffer::new(16).is_err());
    /// assert_eq!(bytes.to_vec()?, [0; 16]); // Once made, a resource needs no scope.
    /// # Ok::<(), simt::Error>(())
    /// ```
    #[must_use = "the device is current only while the guard lives"]
    pub enum ScopedGpu(Scope);
}

impl ScopedGpu {
    /// Returns the back end of this thread's innermost scope.
    pub fn current_api() -> Option<ComputeApi> {
        Scope::current().ok().map(|device| device.api())
    }
}
