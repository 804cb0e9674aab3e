//! A device before it is opened: its name and its limits.

use std::fmt;
use std::hash::{Hash, Hasher};

use simt_abi::Dim3;
use simt_image::Target;
use simt_types::errors;

use crate::driver::{DeviceAttribute, Driver, DriverResult, Failure, Runtime};
use crate::{ComputeApi, Error, Result, process};

/// One of a driver's devices.
#[derive(Clone, Copy)]
pub struct PhysicalDevice {
    driver: &'static dyn Driver,
    /// The driver's back end, cached here since every new resource asks for it.
    api: ComputeApi,
    index: i32,
}

/// A device's identity and limits.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Properties {
    /// The product name.
    pub name: String,
    /// The architecture.
    pub target: Target,
    /// The device's total memory, in bytes.
    pub memory_bytes: usize,
    /// The device's UUID, where the driver gives one.
    pub uuid: Option<[u8; 16]>,
    /// The device's PCI address as `0000:3b:00.0`, where it has one.
    pub pci_id: Option<String>,
    /// Whether the device shares the host's memory.
    pub integrated: bool,
    /// The number of multiprocessors, compute units or host threads.
    pub multiprocessors: u32,
    /// The most threads that a multiprocessor holds at once.
    pub max_threads_per_multiprocessor: u32,
    /// The threads in a warp: 32 or 64. A kernel from a CUDA source has 32 on every device; ask
    /// `Kernel::warp_size`.
    pub warp_size: u32,
    /// The most threads in a block.
    pub max_threads_per_block: u32,
    /// The largest block along each dimension.
    pub max_block: Dim3,
    /// The largest grid along each dimension, in blocks.
    pub max_grid: Dim3,
    /// The most threads that a grid may have along one dimension. AMD limits this.
    pub max_grid_threads: u64,
    /// The most shared memory that a block may have, static and dynamic together.
    pub max_shared_bytes: u32,
    /// Whether the device has managed memory that the host may touch while kernels run.
    pub managed_memory: bool,
    /// Whether the device has cooperative launches.
    pub cooperative_launch: bool,
    /// Whether the device has cluster launches.
    pub cluster_launch: bool,
}

impl PhysicalDevice {
    /// Returns the number of devices that a back end has.
    pub fn count(runtime: &'static Runtime) -> Result<i32> {
        let first = Self::first_of(runtime)?;
        first.driver.device_count().map_err(|failure| first.error(&"count devices", *failure))
    }

    /// Returns the device with this index.
    pub fn get(runtime: &'static Runtime, index: i32) -> Result<Self> {
        let count = Self::count(runtime)?;
        if !(0..count).contains(&index) {
            return Err(errors::no_such_device(runtime.report.api, index, count));
        }
        Ok(Self { index, ..Self::first_of(runtime)? })
    }

    fn first_of(runtime: &'static Runtime) -> Result<Self> {
        process::check()?;
        let Some(driver) = runtime.driver.as_deref() else {
            return Err(errors::not_started(&runtime.report));
        };
        process::watch_for_fork();
        Ok(Self { driver, api: driver.api(), index: 0 })
    }

    /// Returns the device's back end.
    #[inline]
    pub fn api(self) -> ComputeApi {
        self.api
    }

    /// Returns the device's index within its back end.
    pub fn index(self) -> i32 {
        self.index
    }

    #[inline]
    pub(crate) fn driver(self) -> &'static dyn Driver {
        self.driver
    }

    /// Asks the driver for its properties.
    pub fn properties(self) -> Result<Properties> {
        use DeviceAttribute as A;

        let identity = self.ask(|driver| driver.identity(self.index))?;
        let number = |attribute| self.attribute(attribute);
        let dim = |x, y, z| Ok::<_, Error>(Dim3::new(number(x)?, number(y)?, number(z)?));
        Ok(Properties {
            target: identity.target.parse()?,
            name: identity.name,
            memory_bytes: identity.memory_bytes,
            uuid: identity.uuid,
            pci_id: identity.pci_id,
            integrated: number(A::Integrated)? != 0,
            multiprocessors: number(A::Multiprocessors)?,
            max_threads_per_multiprocessor: number(A::MaxThreadsPerMultiprocessor)?,
            warp_size: number(A::WarpSize)?,
            max_threads_per_block: number(A::MaxThreadsPerBlock)?,
            max_block: dim(A::MaxBlockX, A::MaxBlockY, A::MaxBlockZ)?,
            max_grid: dim(A::MaxGridX, A::MaxGridY, A::MaxGridZ)?,
            max_grid_threads: identity.max_grid_threads.unwrap_or(u64::MAX),
            max_shared_bytes: number(A::SharedBytesPerBlock)?
                .max(number(A::SharedBytesPerBlockOptIn)?),
            managed_memory: number(A::ManagedMemory)? != 0
                && number(A::ConcurrentManagedAccess)? != 0,
            cooperative_launch: number(A::CooperativeLaunch)? != 0,
            cluster_launch: number(A::ClusterLaunch)? != 0,
        })
    }

    pub(crate) fn attribute(self, attribute: DeviceAttribute) -> Result<u32> {
        let value = self.ask(|driver| driver.attribute(self.index, attribute))?;
        // Older HIP runtimes give a limit of 2³² - 1 as -1.
        Ok(u32::try_from(value).unwrap_or(i32::MAX.unsigned_abs()))
    }

    fn ask<T>(self, question: impl FnOnce(&dyn Driver) -> DriverResult<T>) -> Result<T> {
        process::check()?;
        question(self.driver).map_err(|failure| self.error(&"read the properties", *failure))
    }

    pub(crate) fn error(self, action: &dyn fmt::Display, failure: Failure) -> Error {
        let (action, device) = (action.to_string(), self.to_string());
        errors::refusal(self.api(), action, device, failure, None)
    }
}

impl PartialEq for PhysicalDevice {
    fn eq(&self, other: &Self) -> bool {
        (self.api(), self.index) == (other.api(), other.index)
    }
}

impl Eq for PhysicalDevice {}

impl Hash for PhysicalDevice {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.api(), self.index).hash(state);
    }
}

impl fmt::Display for PhysicalDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.api(), self.index)
    }
}

impl fmt::Debug for PhysicalDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
