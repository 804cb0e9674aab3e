//! Code that a driver has loaded. Kernels, global variables and graphs all keep it alive.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use simt_image::Loadable;

use super::Device;
use crate::context::Streams;
use crate::driver::{Address, Driver, MemoryKind, ModuleHandle};
use crate::pool::{Disposal, PoolEntry, WaitScope};
use crate::printing::Printer;

/// A driver's module, with its device.
pub(crate) struct LoadedImage {
    pub device: Arc<Device>,
    pub code: Arc<DriverModule>,
}

/// A driver's module, which is unloaded once it has no owner and its work has ended. It does not
/// keep its device, so the device may keep it.
pub(crate) struct DriverModule {
    streams: Arc<Streams>,
    pub handle: ModuleHandle,
    /// A driver may read the image again when a kernel is first used.
    pub image: Option<Loadable>,
    /// The variables that have been looked up. Copies on other devices may be using them.
    pub globals: Mutex<Vec<Arc<PoolEntry>>>,
    /// The hash of each Rust kernel's parameters, by its symbol.
    pub signatures: OnceLock<HashMap<String, u64>>,
    /// The pinned memory that its Rust kernels print through, and what reads that.
    pub output: Mutex<Option<(Address, Option<Printer>)>>,
}

impl LoadedImage {
    pub fn new(device: &Arc<Device>, handle: ModuleHandle, image: Option<Loadable>) -> Arc<Self> {
        let (streams, globals) = (Arc::clone(&device.streams), Mutex::default());
        let (signatures, output) = Default::default();
        let code = DriverModule { streams, handle, image, globals, signatures, output };
        Arc::new(Self { device: Arc::clone(device), code: Arc::new(code) })
    }
}

impl Drop for DriverModule {
    fn drop(&mut self) {
        let (handle, image, output) =
            (self.handle, self.image.take(), self.output.get_mut().take());
        let unload = move |driver: &dyn Driver| {
            let _image = image;
            let ring = output.map(|(ring, _printer)| ring);
            // SAFETY: the module has no owner any more, the disposal has seen its work end, and the
            // ring's printer is gone.
            unsafe {
                ring.map_or(Ok(()), |ring| driver.free(MemoryKind::Pinned, ring))
                    .and(driver.unload_module(handle))
            }
        };
        let globals = std::mem::take(self.globals.get_mut());
        Disposal::new(&self.streams, globals, WaitScope::KnownWork, Box::new(unload)).defer(false);
    }
}
