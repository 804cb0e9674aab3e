//! Code that a driver has loaded. Kernels, global variables and graphs all keep it alive.

use std::sync::Arc;

use parking_lot::Mutex;
use simt_image::Loadable;

use super::Device;
use crate::driver::{Driver, ModuleHandle};
use crate::pool::{Disposal, PoolEntry, WaitScope};

/// A driver's module, which is unloaded once it has no owner and its work has ended.
pub(crate) struct LoadedImage {
    pub device: Arc<Device>,
    pub handle: ModuleHandle,
    /// A driver may read the image again when a kernel is first used.
    image: Option<Loadable>,
    /// The variables that have been looked up. Copies on other devices may be using them.
    pub globals: Mutex<Vec<Arc<PoolEntry>>>,
}

impl LoadedImage {
    pub fn new(device: &Arc<Device>, handle: ModuleHandle, image: Option<Loadable>) -> Arc<Self> {
        Arc::new(Self { device: Arc::clone(device), handle, image, globals: Mutex::default() })
    }
}

impl Drop for LoadedImage {
    fn drop(&mut self) {
        let (handle, image) = (self.handle, self.image.take());
        let unload = move |driver: &dyn Driver| {
            let _image = image;
            // SAFETY: the module has no owner any more, and the disposal has seen its work end.
            unsafe { driver.unload_module(handle) }
        };
        let globals = std::mem::take(self.globals.get_mut());
        Disposal::new(&self.device.streams, globals, WaitScope::KnownWork, Box::new(unload))
            .defer(false);
    }
}
