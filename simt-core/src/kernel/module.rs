//! Loading the best of several images, and looking names up in it.

use std::ffi::CString;
use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use simt_abi::host::KernelDetails;
use simt_abi::report::WAITS_VARIABLE;
use simt_abi::{Bundle, HostKernel};
use simt_image::{KernelInfo, Loadable, Target, Wanted, written};
use simt_types::errors;

use crate::device::{Device, LoadedImage};
use crate::driver::{Address, Driver, DriverResult, FailureKind, JitOptions, ModuleHandle};
use crate::enqueue::Reporter;
use crate::memory::{Allocation, Region};
use crate::pool::PoolEntry;
use crate::process::REAPER;
use crate::{Error, Result};

/// How long loading host code waits for dropped modules to be unloaded.
const UNLOAD_TIMEOUT: Duration = Duration::from_secs(1);

/// The names and the log that a compiler gave with an image.
#[derive(Clone, Debug, Default)]
pub struct Names {
    /// Other names for symbols. A name may appear once for each way that vendors mangle it.
    pub aliases: Vec<(String, String)>,
    /// Kernels' symbols, each with a bit for each parameter that its source lets it write through.
    pub written_params: Vec<(String, u64)>,
    /// The compiler's log.
    pub log: String,
}

/// Code that is loaded on a device.
pub struct Module {
    pub(super) loaded: Arc<LoadedImage>,
    /// The kernels of host code, sorted by name. An image lists its own.
    host_kernels: Vec<KernelInfo>,
    names: Names,
    /// Set for Rust kernels, before any is looked up.
    pub(super) reporter: OnceLock<Reporter>,
}

impl Module {
    /// Loads any image that the driver takes.
    ///
    /// # Safety
    ///
    /// The image must be a compiler's output, and any constructors in it sound to run.
    pub unsafe fn new(device: &Arc<Device>, bytes: &[u8], jit: &JitOptions) -> Result<Arc<Self>> {
        let wanted = wanted(device, device.properties.target.clone());
        let mut first_error = None;
        for image in simt_image::prepare(&wanted, bytes)? {
            match Self::load(device, image, jit, &Names::default()) {
                Ok(module) => return Ok(module),
                Err(error) if stops_the_search(&error) => return Err(error),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        Err(first_error.unwrap_or_else(|| no_compatible(device, &wanted, Vec::new())))
    }

    /// Loads the best of these images for the device, or for an older one of this capability.
    pub fn find(
        device: &Arc<Device>,
        capability: Option<i32>,
        images: &[(&str, &[u8])],
        names: &Names,
    ) -> Result<Arc<Self>> {
        let own = &device.properties.target;
        let target = match capability.filter(|&capability| capability != own.capability()) {
            None => own.clone(),
            Some(capability) => {
                let older = simt_image::with_capability(own, capability)
                    .filter(|_| capability < own.capability());
                older.ok_or_else(|| {
                    let action = format!("find an image for capability {capability}");
                    let own = own.capability();
                    Error::invalid_argument(
                        action,
                        format!("{device} has {own}; pass that or an older one"),
                    )
                })?
            }
        };
        Self::load_best(device, &wanted(device, target), images, names, &|_| Ok(()))
    }

    /// Loads a bundle's best image, or on the CPU its host code.
    pub fn from_bundle(device: &Arc<Device>, bundle: &Bundle) -> Result<Arc<Self>> {
        match simt_abi::reporting(bundle) {
            Some(reporting) => super::rust::load(device, bundle, reporting),
            None => Self::load_bundle(device, bundle),
        }
    }

    pub(super) fn names_in(bundle: &Bundle) -> Names {
        let aliases = bundle.aliases().iter().map(|&(name, symbol)| (name.into(), symbol.into()));
        let on_host =
            bundle.host_kernels().iter().map(|k| (k.name(), KernelDetails::of(k).written_params));
        let written = simt_abi::written_params(bundle).iter().copied().chain(on_host);
        let written_params = written.map(|(symbol, mask)| (symbol.into(), mask)).collect();
        Names { aliases: aliases.collect(), written_params, log: String::new() }
    }

    pub(super) fn load_bundle(device: &Arc<Device>, bundle: &Bundle) -> Result<Arc<Self>> {
        let names = Self::names_in(bundle);
        if device.quirks().runs_host_code && !bundle.host_kernels().is_empty() {
            let (kernels, globals) = (bundle.host_kernels(), bundle.host_globals());
            if device.is_checked && kernels.iter().any(|kernel| KernelDetails::of(kernel).is_cpp) {
                return Self::from_checked_library(
                    device,
                    simt_abi::checked_library(bundle),
                    names,
                );
            }
            if !globals.is_empty() {
                // Their values are restored only once the dropped modules that share them are gone.
                device.check()?;
                REAPER.let_finish_due(UNLOAD_TIMEOUT);
            }
            // SAFETY: whoever made the bundle vouched for its host code.
            let load = |driver: &dyn Driver| unsafe { driver.load_host_code(kernels, globals) };
            return Self::on_host(device, load, kernels.iter().map(describe).collect(), names);
        }
        let verify = |name: &str| {
            let mut named = bundle.images().iter().filter(|image| image.target() == name);
            match named
                .all(|i| i.checksum().is_none_or(|sum| sum == simt_image::checksum(i.bytes())))
            {
                true => Ok(()),
                false => Err(errors::invalid_image("its checksum shows damage".to_owned())),
            }
        };
        let images: Vec<_> = bundle.images().iter().map(|i| (i.target(), i.bytes())).collect();
        let wanted = wanted(device, device.properties.target.clone());
        Self::load_best(device, &wanted, &images, &names, &verify)
    }

    #[cold]
    fn from_checked_library(
        device: &Arc<Device>,
        library: &[u8],
        names: Names,
    ) -> Result<Arc<Self>> {
        if library.is_empty() {
            let reason = "they were built without the checker's hooks; build the program with \
                          SIMT_CHECK=1, or call `CppKernels::with_checked_code`";
            return Err(device.unsupported("check a bundle's C++ kernels", reason));
        }
        let kernels = simt_image::host::library_kernels(library);
        // SAFETY: only the CPU is checked, and whoever made the bundle vouched for the library.
        unsafe { Self::from_host_library(device, library, kernels, names) }
    }

    /// Loads a library that the CPU back end's compiler made, which has these kernels.
    ///
    /// # Safety
    ///
    /// The device must be the CPU, and the bytes and kernels must come from that compiler.
    pub unsafe fn from_host_library(
        device: &Arc<Device>,
        library: &[u8],
        kernels: Vec<KernelInfo>,
        names: Names,
    ) -> Result<Arc<Self>> {
        // SAFETY: the caller's promise; the CPU back end keeps its own copy.
        let load =
            |driver: &dyn Driver| unsafe { driver.load_image(library, &JitOptions::default()) };
        Self::on_host(device, load, kernels, names)
    }

    fn on_host(
        device: &Arc<Device>,
        load: impl FnOnce(&dyn Driver) -> DriverResult<ModuleHandle>,
        mut kernels: Vec<KernelInfo>,
        names: Names,
    ) -> Result<Arc<Self>> {
        kernels.sort_by(|a, b| a.name.cmp(&b.name));
        let handle = device.context.create(&"load host code", load)?;
        crate::note!("loaded host code on {device}");
        Ok(Arc::new(Self {
            host_kernels: kernels,
            names,
            loaded: LoadedImage::new(device, handle, None),
            reporter: OnceLock::new(),
        }))
    }

    fn load_best(
        device: &Arc<Device>,
        wanted: &Wanted,
        images: &[(&str, &[u8])],
        names: &Names,
        verify: &dyn Fn(&str) -> Result<()>,
    ) -> Result<Arc<Self>> {
        device.context.check()?;
        let mut choice = simt_image::choose(wanted, images);
        let mut offered = Vec::new();
        for (name, image) in &mut choice {
            let load = |image| Self::load(device, image, &JitOptions::default(), names);
            match verify(&name).and(image).and_then(load) {
                Ok(module) => return Ok(module),
                Err(error) if stops_the_search(&error) => return Err(error),
                Err(error) => {
                    crate::note!("passed over the image {name}: {error}");
                    offered.push((name, error.to_string()));
                }
            }
        }
        offered.extend(choice.unfit());
        Err(no_compatible(device, wanted, offered))
    }

    fn load(
        device: &Arc<Device>,
        image: Loadable,
        jit: &JitOptions,
        names: &Names,
    ) -> Result<Arc<Self>> {
        let target = image.target().to_owned();
        let load = || {
            device.context.create(&format_args!("load the image for {target}"), |driver| {
                // SAFETY: a `Loadable` is aligned, ends in a NUL, and moves into the module.
                unsafe { driver.load_image(image.bytes(), jit) }.map_err(|mut failure| {
                    if let Some(mismatch) = image.mismatch() {
                        let log = failure.detail.trim();
                        failure.detail =
                            format!("{mismatch}{}{log}", if log.is_empty() { "" } else { "; " });
                    }
                    failure
                })
            })
        };
        let handle = device.with_room(load)?;
        crate::note!("loaded the {} for {target} on {device}", image.format());
        Ok(Self::of(LoadedImage::new(device, handle, Some(image)), names.clone()))
    }

    /// Makes a module of an image that a GPU has loaded.
    pub(super) fn of(loaded: Arc<LoadedImage>, names: Names) -> Arc<Self> {
        Arc::new(Self { loaded, host_kernels: Vec::new(), names, reporter: OnceLock::new() })
    }

    fn image(&self) -> Option<&Loadable> {
        self.loaded.code.image.as_ref()
    }

    /// Returns the device that the module belongs to.
    pub fn device(&self) -> &Arc<Device> {
        &self.loaded.device
    }

    /// Returns the driver's handle.
    pub fn raw(&self) -> ModuleHandle {
        self.loaded.code.handle
    }

    /// Returns the target of the image that was loaded.
    pub fn target(&self) -> &str {
        self.image().map_or("cpu", Loadable::target)
    }

    /// Returns the module's kernels, if the image could be read.
    pub fn kernels(&self) -> Option<&[KernelInfo]> {
        self.image().map_or(Some(&self.host_kernels), Loadable::kernels)
    }

    /// Returns the compiler's log.
    pub fn log(&self) -> &str {
        &self.names.log
    }

    /// Returns the symbol that this image has for another name.
    pub fn lowered_name(&self, name: &str) -> Option<&str> {
        let named = self.names.aliases.iter().filter(|(alias, _)| alias == name);
        let mut symbols = named.map(|(_, symbol)| symbol.as_str());
        symbols.clone().find(|symbol| self.kernel(symbol).is_some()).or(symbols.next())
    }

    pub(crate) fn kernel(&self, symbol: &str) -> Option<&KernelInfo> {
        let kernels = self.kernels()?;
        kernels.get(kernels.binary_search_by(|kernel| kernel.name.as_str().cmp(symbol)).ok()?)
    }

    /// Returns a bit for each parameter that this kernel is known to be able to write through.
    pub(super) fn written_params(&self, kernel: &KernelInfo) -> u64 {
        let stated = self.names.written_params.iter().filter(|(symbol, _)| *symbol == kernel.name);
        let mangled = written::in_symbol(&kernel.name, kernel.params.len()).unwrap_or(0);
        stated.fold(mangled, |all, (_, mask)| all | mask)
    }

    /// Returns whether the image's target lets a kernel wait for the launches that it depends on.
    pub(super) fn has_dependent_launch(&self) -> bool {
        self.target().parse().is_ok_and(|target| simt_image::has_dependent_launch(&target))
    }

    /// Returns whether the image says that each of its kernels begins with that wait.
    pub(super) fn always_waits(&self) -> Result<bool> {
        if self.reporter.get().is_none() || !self.has_dependent_launch() {
            return Ok(false);
        }
        // SAFETY: `self` keeps the module loaded.
        let found =
            self.look_up(WAITS_VARIABLE, |d, name| unsafe { d.global(self.raw(), name) })?;
        Ok(found.is_some())
    }

    pub(super) fn no_such_kernel(&self, name: &str) -> Error {
        let user_name = |kernel: &KernelInfo| {
            let alias = self.names.aliases.iter().find(|(_, symbol)| *symbol == kernel.name);
            alias.map_or(&kernel.name, |(alias, _)| alias).clone()
        };
        let available = self.kernels().unwrap_or_default().iter().map(user_name).collect();
        errors::invalid_kernel_name(name.to_owned(), available)
    }

    /// Asks the driver for a symbol, which is `None` if there is no such thing.
    pub(super) fn look_up<T>(
        &self,
        symbol: &str,
        ask: impl Fn(&dyn Driver, &CString) -> DriverResult<T>,
    ) -> Result<Option<T>> {
        let Some(name) = CString::new(symbol).ok().filter(|name| !name.is_empty()) else {
            return Ok(None);
        };
        let find = |driver: &dyn Driver| match ask(driver, &name) {
            Err(failure) if failure.kind == FailureKind::NotFound => Ok(None),
            other => other.map(Some),
        };
        // A driver may load a symbol only now.
        let device = &self.loaded.device;
        device.with_room(|| device.context.call(&format_args!("look up `{symbol}`"), find))
    }

    /// Returns the address and the bytes of a global variable, if there is one.
    pub(super) fn variable(&self, symbol: &str) -> Result<Option<(Address, usize)>> {
        // SAFETY: `self` keeps the module loaded.
        self.look_up(symbol, |driver, name| unsafe { driver.global(self.raw(), name) })
    }

    /// Returns the memory of a global variable.
    pub fn global(self: &Arc<Self>, name: &str) -> Result<Region> {
        let found = self.variable(self.lowered_name(name).unwrap_or(name))?;
        let (address, bytes) = found.ok_or_else(|| errors::invalid_global_name(name.to_owned()))?;
        let entry = PoolEntry::global(self.loaded.device.api(), address, bytes);
        let mut globals = self.loaded.code.globals.lock();
        if !globals.iter().any(|known| Arc::ptr_eq(known, &entry)) {
            globals.push(Arc::clone(&entry));
        }
        Ok(Region::whole(Allocation::global(&self.loaded, entry, bytes)))
    }
}

/// Returns whether an image failed to load through no fault of its own, so that no other should be
/// tried.
fn stops_the_search(error: &Error) -> bool {
    error.is_fault() || errors::is_refusal(error, FailureKind::OutOfMemory)
}

fn wanted(device: &Device, target: Target) -> Wanted {
    Wanted { target, driver: device.context.driver().version() }
}

fn no_compatible(device: &Device, wanted: &Wanted, offered: Vec<(String, String)>) -> Error {
    errors::no_compatible_kernel(device.to_string(), wanted.target.to_string(), offered)
}

fn describe(kernel: &HostKernel) -> KernelInfo {
    let mut info = simt_image::kernel_info(kernel.name().to_owned(), kernel.params().to_vec());
    info.max_threads_per_block = kernel.max_threads_per_block();
    info.warp_size = KernelDetails::of(kernel).warp_size;
    info
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "module for {} on {}", self.target(), self.loaded.device)
    }
}
