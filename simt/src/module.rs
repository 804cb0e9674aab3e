//! Modules, and the ways to load one.

use std::ffi::c_void;
use std::path::Path;
use std::sync::Arc;

use simt_core::kernel::{Module, Names};
use simt_types::errors;

use crate::variants::variants;
use crate::{Bundle, Gpu, GpuBuffer, JitOptions, KernelInfo, Pod, Result};

variants! {
    /// A set of kernels and global variables, loaded on a device. Load it once, and look up each
    /// [`Kernel`](crate::Kernel) by name. Clones are cheap.
    ///
    /// ```
    /// # use simt::{Gpu, GpuModule, PhysicalGpu};
    /// # use simt_test_conformance::KERNELS;
    /// # let gpu = Gpu::new(PhysicalGpu::any_or_cpu()?)?;
    /// # let _scope = gpu.lock()?;
    /// let module = GpuModule::load(&KERNELS)?;
    /// println!("{gpu} took the image for {}", module.target());
    /// assert!(module.kernels().iter().any(|kernel| kernel.name == "saxpy"));
    /// # Ok::<(), simt::Error>(())
    /// ```
    #[derive(Clone)]
    pub enum GpuModule(Arc<Module>);
}

impl Gpu {
    /// As [`GpuModule::load`], on this device.
    pub fn load(&self, bundle: &Bundle) -> Result<GpuModule> {
        Module::from_bundle(self.core(), bundle).map(GpuModule::of)
    }

    /// As [`GpuModule::find`], on this device.
    pub fn find_module(&self, capability: i32, images: &[(&str, &[u8])]) -> Result<GpuModule> {
        Module::find(self.core(), Some(capability), images, &Names::default()).map(GpuModule::of)
    }

    /// As [`GpuModule::with_options`], on this device.
    ///
    /// # Safety
    ///
    /// As for [`GpuModule::new`].
    pub unsafe fn load_image(&self, image: &[u8], options: &JitOptions) -> Result<GpuModule> {
        // SAFETY: the caller's promise.
        unsafe { Module::new(self.core(), image, options) }.map(GpuModule::of)
    }

    /// As [`GpuModule::from_path`], on this device.
    ///
    /// # Safety
    ///
    /// As for [`GpuModule::new`].
    pub unsafe fn load_path(&self, path: impl AsRef<Path>) -> Result<GpuModule> {
        let path = path.as_ref();
        let image =
            std::fs::read(path).map_err(|cause| errors::io(path.to_owned(), cause.into()))?;
        // SAFETY: the caller's promise.
        unsafe { self.load_image(&image, &JitOptions::default()) }
    }
}

impl GpuModule {
    /// Loads the best image of a bundle on the current device, or on the CPU its host code.
    ///
    /// # Errors
    ///
    /// As for [`find`](Self::find).
    pub fn load(bundle: &Bundle) -> Result<Self> {
        Gpu::current()?.load(bundle)
    }

    /// Loads the best of several images on the current device, trying the next if one fails. Their
    /// order does not matter. Names are targets: `sm_80`, `sm_90a`, `compute_75`, `gfx90a`,
    /// `gfx11-generic`.
    ///
    /// `capability` is the [device's own](crate::PhysicalGpu::capability), or a lower one to ask for
    /// older images. Only images whose structure checks out are loaded, and never host code.
    ///
    /// # Errors
    ///
    /// [`Error::NoCompatibleKernel`](crate::Error::NoCompatibleKernel), which says of each image why it would not do.
    pub fn find(capability: i32, images: &[(&str, &[u8])]) -> Result<Self> {
        Gpu::current()?.find_module(capability, images)
    }

    /// Loads PTX, a cubin, a fatbin, an AMD code object or an offload bundle on the current device.
    /// It needs no final NUL and no alignment.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidImage`](crate::Error::InvalidImage) if its structure is damaged, or the driver's refusal with its log.
    ///
    /// # Safety
    ///
    /// It must be a compiler's output. Unlike [`find`](Self::find), this gives the driver a version
    /// that simt cannot check, and lets the image's constructors run.
    #[doc(alias("cuModuleLoadData", "hipModuleLoadData"))]
    pub unsafe fn new(image: &[u8]) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::with_options(image, &JitOptions::default()) }
    }

    /// As [`new`](Self::new), with settings for the driver's PTX compiler.
    ///
    /// # Safety
    ///
    /// As for `new`.
    pub unsafe fn with_options(image: &[u8], options: &JitOptions) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Gpu::current()?.load_image(image, options) }
    }

    /// As [`new`](Self::new), from a file.
    ///
    /// # Safety
    ///
    /// As for `new`.
    #[doc(alias("cuModuleLoad", "hipModuleLoad"))]
    pub unsafe fn from_path(path: impl AsRef<Path>) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Gpu::current()?.load_path(path) }
    }

    pub(crate) fn of(module: Arc<Module>) -> Self {
        Self::wrap(module.device().api(), module)
    }

    /// Returns the device that the module belongs to.
    pub fn gpu(&self) -> Gpu {
        Gpu::of(Arc::clone(self.core().device()))
    }

    /// Returns the target of the image that was chosen, such as `sm_90`; `cpu` for host code.
    pub fn target(&self) -> &str {
        self.core().target()
    }

    /// Returns whether simt could read the image, and so checks each kernel's parameters. Only
    /// [`new`](Self::new) and its kin load one that it cannot.
    pub fn is_checked(&self) -> bool {
        self.core().kernels().is_some()
    }

    /// Returns the module's kernels, sorted by name; none if it is not [checked](Self::is_checked).
    pub fn kernels(&self) -> &[KernelInfo] {
        self.core().kernels().unwrap_or_default()
    }

    /// Returns a `__device__` or `__constant__` variable, as a buffer that keeps the module loaded.
    /// Kernels use it without naming it, so it is [outside tracking](GpuBuffer::as_ptr).
    ///
    /// # Errors
    ///
    /// If there is no such variable, or it is not a whole number of `T`.
    #[doc(alias("cuModuleGetGlobal", "hipModuleGetGlobal"))]
    pub fn global<T: Pod>(&self, name: &str) -> Result<GpuBuffer<T>> {
        GpuBuffer::<u8>::of(self.core().global(name)?).cast()
    }

    /// Returns the `CUmodule` or `hipModule_t`.
    pub fn as_raw(&self) -> *mut c_void {
        self.core().raw().as_ptr()
    }
}
