//! An open device. Opening a physical device again shares it, so that every handle has one pool and
//! one view of its streams. Only an isolated CPU or a borrowed context makes another.

pub(crate) mod capturing;
mod image;
mod memory;
mod room;
mod scope;
mod status;
mod tensor_map;

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use simt_types::{diagnostics, errors};

use crate::context::{Context, Ownership, PhysicalDevice, Properties, Streams};
use crate::driver::{ContextHandle, DeviceAttribute, Quirks};
use crate::pool::{Pages, Pools, Staging};
use crate::{ComputeApi, Error, Result, panics, process};
use image::DriverModule;
use status::Status;

pub(crate) use image::LoadedImage;
pub use memory::MemoryInfo;
pub use room::release_finished_host_memory;
pub use scope::Scope;
pub use tensor_map::{Swizzle, TensorMap, TensorTiles};

/// Each open device, and whether it is on its primary context.
static OPEN: Mutex<Vec<(Weak<Device>, bool)>> = Mutex::new(Vec::new());

/// An open device.
pub struct Device {
    pub(crate) context: Arc<Context>,
    pub(crate) streams: Arc<Streams>,
    pub(crate) pools: Pools,
    pub(crate) staging: Staging,
    pub(crate) status: Status,
    /// The pinned pages in which the device's launches report panics.
    pub(crate) pages: Pages,
    /// The sets of Rust kernels that have been loaded, by the checksums of their images.
    pub(crate) rust_sets: Mutex<HashMap<Vec<u64>, Arc<DriverModule>>>,
    pub(crate) properties: Properties,
    /// The shared memory that a block may have without the driver being asked first.
    pub(crate) plain_shared_bytes: u32,
    /// Whether `SIMT_SYNC_LAUNCHES` asks for a wait after each launch.
    pub(crate) sync_launches: bool,
    /// Whether kernels are checked for memory bugs and races.
    pub(crate) is_checked: bool,
    /// The devices that direct access has been tried for.
    pub(crate) peers: Mutex<Vec<Weak<Context>>>,
}

impl Device {
    /// Opens the device on its primary context, or shares it if it is open.
    pub fn open(physical: PhysicalDevice) -> Result<Arc<Self>> {
        process::check()?;
        let mut open = OPEN.lock();
        let mut primaries = open.iter().filter(|(_, primary)| *primary);
        let is_it = |device: &Arc<Self>| device.physical() == physical;
        if let Some(device) = primaries.find_map(|(device, _)| device.upgrade().filter(is_it)) {
            return Ok(device);
        }
        Self::open_context(&mut open, physical, true, false)
    }

    /// Opens the device again, sharing nothing. Only the CPU has a new context for each opening, and
    /// only it can be checked.
    pub fn open_isolated(physical: PhysicalDevice, is_checked: bool) -> Result<Arc<Self>> {
        process::check()?;
        Self::open_context(&mut OPEN.lock(), physical, false, is_checked)
    }

    fn open_context(
        open: &mut Vec<(Weak<Self>, bool)>,
        physical: PhysicalDevice,
        primary: bool,
        is_checked: bool,
    ) -> Result<Arc<Self>> {
        let properties = physical.properties()?;
        let opened = physical.driver().open(physical.index());
        let handle = opened.map_err(|failure| physical.error(&"open the device", *failure))?;
        let context = Context::new(physical, &properties.name, handle, Ownership::Owned);
        Self::register(open, context, properties, primary, is_checked)
    }

    /// Opens the device on a context that another library made current or retained.
    ///
    /// # Safety
    ///
    /// `handle` must be a context of `physical`. A borrowed one must stay alive until the process
    /// ends, since drops finish in the background. An owned one must be the primary context, with a
    /// share that the caller gives up.
    pub unsafe fn from_raw(
        physical: PhysicalDevice,
        handle: ContextHandle,
        ownership: Ownership,
    ) -> Result<Arc<Self>> {
        let properties = physical.properties()?;
        let context = Context::new(physical, &properties.name, handle, ownership);
        let mut open = OPEN.lock();
        let is_it = |device: &Arc<Self>| device.physical() == physical && device.raw() == handle;
        match open.iter().find_map(|(device, _)| device.upgrade().filter(is_it)) {
            Some(device) => Ok(device),
            None => {
                Self::register(&mut open, context, properties, ownership == Ownership::Owned, false)
            }
        }
    }

    fn register(
        open: &mut Vec<(Weak<Self>, bool)>,
        context: Arc<Context>,
        properties: Properties,
        primary: bool,
        is_checked: bool,
    ) -> Result<Arc<Self>> {
        process::watch_for_exit();
        let streams = Streams::new(&context);
        let device = Arc::new(Self {
            plain_shared_bytes: context.physical.attribute(DeviceAttribute::SharedBytesPerBlock)?,
            pools: Pools::new(&streams, &properties),
            staging: Staging::new(&properties),
            status: Status::default(),
            pages: Pages::new(&streams),
            sync_launches: diagnostics::switch("SIMT_SYNC_LAUNCHES"),
            is_checked: context.driver().quirks().runs_host_code
                && (is_checked || diagnostics::wants_checks()),
            rust_sets: Mutex::default(),
            peers: Mutex::default(),
            context,
            streams,
            properties,
        });
        crate::note!("opened {device}");
        open.retain(|(other, _)| other.strong_count() > 0);
        open.push((Arc::downgrade(&device), primary));
        Ok(device)
    }

    /// Returns the device's back end.
    #[inline]
    pub fn api(&self) -> ComputeApi {
        self.context.physical.api()
    }

    /// Returns how the device's driver differs from others.
    pub fn quirks(&self) -> Quirks {
        self.context.driver().quirks()
    }

    /// Returns whether the device checks its kernels for memory bugs and races.
    #[inline]
    pub fn is_checked(&self) -> bool {
        self.is_checked
    }

    /// Returns the physical device.
    pub fn physical(&self) -> PhysicalDevice {
        self.context.physical
    }

    /// Returns the device's name and limits.
    pub fn properties(&self) -> &Properties {
        &self.properties
    }

    /// Returns the device's context.
    pub fn raw(&self) -> ContextHandle {
        self.context.handle
    }

    /// Fails if the device has faulted, or cannot be used from this process or thread.
    pub fn check(&self) -> Result<()> {
        self.context.check()
    }

    /// Waits for all of the device's work.
    pub fn sync(&self) -> Result<()> {
        self.wait("wait for the device", || self.streams.sync())?;
        panics::check_device(self.streams.id())
    }

    /// Runs a wait that the user asked for, and then returns any failure that a library reported.
    pub(crate) fn wait<T>(
        &self,
        action: &'static str,
        wait: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.context.check()?;
        capturing::refuse_on_this_thread(self, action)?;
        let value = wait()?;
        self.status.check()?;
        Ok(value)
    }

    /// Fails unless a resource that `owner` holds is this device's.
    #[inline]
    pub(crate) fn check_owns(&self, resource: &'static str, owner: &Self) -> Result<()> {
        if !std::ptr::eq(self, owner) {
            return Err(self.wrong_device(resource, owner));
        }
        Ok(())
    }

    #[cold]
    fn wrong_device(&self, resource: &'static str, owner: &Self) -> Error {
        errors::wrong_device(resource, owner.to_string(), self.to_string())
    }

    #[cold]
    pub(crate) fn unsupported(&self, action: &str, reason: &str) -> Error {
        let (action, reason) = (action.to_owned(), reason.to_owned());
        errors::unsupported(action, self.to_string(), reason)
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.context.label)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
