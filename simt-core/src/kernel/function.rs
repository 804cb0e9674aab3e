//! A kernel that is ready to launch: its signature, its limits and its occupancy.

use std::ffi::c_void;
use std::fmt;
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use simt_abi::{Dim3, ParamLayout};
use simt_image::{KernelInfo, first_difference};
use simt_types::errors;

use super::launch::FastPathLimits;
use super::{Module, rust};
use crate::Result;
use crate::device::Device;
use crate::driver::{FunctionAttribute, FunctionHandle};
use crate::enqueue::Reporter;

/// The block size that is chosen where occupancy does not decide.
const USUAL_BLOCK: u32 = 256;

/// The signature of `cudaLaunchKernel` and `hipLaunchKernel`: the kernel's host function, the grid,
/// the block, the arguments, the dynamic shared memory and the stream.
pub type LinkedLauncher =
    unsafe extern "C" fn(*const c_void, Dim3, Dim3, *mut *mut c_void, usize, *mut c_void) -> i32;

/// The resources that a kernel uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelAttributes {
    /// The largest block that the kernel can be launched with, given its registers and launch
    /// bounds.
    pub max_threads_per_block: u32,
    /// The shared memory that each block declares.
    pub static_shared_bytes: u32,
    /// The kernel's constant memory. AMD has no such kind, so there it is the read-only variables
    /// of its module.
    pub constant_bytes: u32,
    /// Each thread's local memory.
    pub local_bytes: u32,
    /// Each thread's registers.
    pub registers: u32,
}

/// A kernel, and how its blocks work together.
#[derive(Clone)]
pub struct Function {
    pub(super) code: Arc<Code>,
    /// Whether all blocks run at once, and may wait for each other.
    pub cooperative: bool,
    /// The blocks in a cluster.
    pub cluster: Option<Dim3>,
    /// Whether each launch touches no memory but that of its uses, so that a graph need not keep it
    /// in program order.
    pub is_tracked: bool,
    /// Whether the kernel waits for the launches that it depends on.
    pub waits_for_dependencies: bool,
}

pub(super) struct Code {
    pub device: Arc<Device>,
    pub module: Option<Arc<Module>>,
    pub name: &'static &'static str,
    pub handle: FunctionHandle,
    pub compact: Option<rust::CompactEntry>,
    /// Set if `handle` is a host function, which only this can launch.
    pub launcher: Option<LinkedLauncher>,
    pub info: Option<KernelInfo>,
    /// A bit for each parameter whose buffer counts as written, whatever the handle declares.
    pub written_params: u64,
    pub max_threads: u32,
    pub max_shared_bytes: u32,
    /// The dynamic shared memory that the driver is known to allow.
    pub allowed_shared_bytes: AtomicU32,
    /// One of these admits nothing, since only a Rust kernel has a reporter, and always needs it.
    pub fast_path: FastPathLimits,
    pub rust_fast_path: FastPathLimits,
    best_block: OnceLock<u32>,
}

/// Interns a kernel's name, so that a launch can record it with one store.
fn intern(name: &str) -> &'static &'static str {
    static SORTED: Mutex<Vec<&&str>> = Mutex::new(Vec::new());
    let mut names = SORTED.lock();
    let index = names.binary_search_by_key(&name, |known| **known).unwrap_or_else(|index| {
        names.insert(index, Box::leak(Box::new(&*name.to_owned().leak())));
        index
    });
    names[index]
}

pub(super) fn attribute(
    device: &Device,
    handle: FunctionHandle,
    which: FunctionAttribute,
) -> Result<u32> {
    let value = device.context.call(&"read a kernel's attributes", |driver| {
        // SAFETY: every caller keeps the function's module loaded.
        unsafe { driver.function_attribute(handle, which) }
    })?;
    Ok(value.max(0).unsigned_abs())
}

impl Function {
    /// Looks a kernel up, and checks `params` against it if they are known yet.
    pub fn new(module: &Arc<Module>, name: &str, params: Option<&[ParamLayout]>) -> Result<Self> {
        let symbol = module.lowered_name(name).unwrap_or(name);
        let mut info = module.kernel(symbol).cloned();
        if info.is_none() && module.kernels().is_some() {
            return Err(module.no_such_kernel(name));
        }
        if let Some(info) = &mut info
            && module.reporter.get().is_some_and(Reporter::has_hidden_param)
        {
            info.params.pop();
        }
        if let (Some(info), Some(params)) = (&info, params) {
            check_params(name, info, params)?;
        }
        // SAFETY: `module` is loaded.
        let handle = module.look_up(symbol, |d, name| unsafe { d.function(module.raw(), name) })?;
        let handle = handle.ok_or_else(|| module.no_such_kernel(name))?;
        let code = Code::new(module.device(), name, handle, None)?;
        let mut compact = None;
        if module.reporter.get().is_some() {
            rust::reserve_stack(module, symbol, handle)?;
            compact = rust::CompactEntry::find(module, symbol)?;
        }
        let max_threads = code
            .max_threads
            .min(info.as_ref().and_then(|i| i.max_threads_per_block).unwrap_or(u32::MAX));
        let written_params = info.as_ref().map_or(0, |info| module.written_params(info));
        let (waits_for_dependencies, module) = (module.always_waits()?, Some(Arc::clone(module)));
        Ok(Self {
            waits_for_dependencies,
            ..Self::of(Code { module, compact, info, written_params, max_threads, ..code })
        })
    }

    /// Makes a kernel that another library loaded, or with a launcher, one that is linked into the
    /// program.
    ///
    /// # Safety
    ///
    /// `handle` must be a function of this device, or a host function that `launcher` takes, for as
    /// long as the result or any work of it lasts.
    pub unsafe fn from_raw(
        device: &Arc<Device>,
        name: &str,
        handle: FunctionHandle,
        launcher: Option<LinkedLauncher>,
    ) -> Result<Self> {
        if launcher.is_some() && device.quirks().linked_launch_call.is_none() {
            return Err(device.unsupported("launch a linked kernel", "it needs a vendor's runtime"));
        }
        Code::new(device, name, handle, launcher).map(Self::of)
    }

    fn of(mut code: Code) -> Self {
        match code.reporter() {
            Some(_) => code.rust_fast_path = FastPathLimits::of(&code),
            None => code.fast_path = FastPathLimits::of(&code),
        }
        Self {
            code: Arc::new(code),
            cooperative: false,
            cluster: None,
            is_tracked: false,
            waits_for_dependencies: false,
        }
    }

    /// Returns the device that the kernel belongs to.
    pub fn device(&self) -> &Arc<Device> {
        &self.code.device
    }

    /// Returns the name that the kernel was found by.
    pub fn name(&self) -> &str {
        self.code.name
    }

    /// Returns the driver's handle.
    pub fn raw(&self) -> FunctionHandle {
        self.code.handle
    }

    /// Returns the kernel's parameters, if its image could be read.
    pub fn params(&self) -> Option<&[ParamLayout]> {
        self.code.info.as_ref().map(|info| &*info.params)
    }

    /// Returns the threads in one of the kernel's warps.
    pub fn warp_size(&self) -> u32 {
        let in_image = self.code.info.as_ref().and_then(|info| info.warp_size);
        in_image.unwrap_or(self.device().properties.warp_size)
    }

    /// Returns a bit for each parameter that the kernel may write through, as far as its signature
    /// is known.
    #[inline]
    pub fn written_params(&self) -> u64 {
        self.code.written_params
    }

    #[inline]
    pub(super) fn check_params(&self, given: &[ParamLayout]) -> Result<()> {
        // Each untyped launch comes here, and nearly always with the kernel's very list.
        let differing = self.code.info.as_ref().filter(|info| info.params != given);
        differing.map_or(Ok(()), |info| check_params(self.name(), info, given))
    }

    /// Returns the handle, if it is the driver's own.
    pub(super) fn driver_handle(&self, action: &str) -> Result<FunctionHandle> {
        let reason = "the kernel is linked into the program, so only the vendor's runtime knows it";
        self.code
            .launcher
            .map_or(Ok(self.raw()), |_| Err(self.device().unsupported(action, reason)))
    }

    /// Returns the target of the kernel's module, if it has one.
    pub fn target(&self) -> Option<&str> {
        self.code.module.as_ref().map(|module| module.target())
    }

    /// Returns the resources that the kernel uses.
    pub fn attributes(&self) -> Result<KernelAttributes> {
        let handle = self.driver_handle("read a kernel's attributes")?;
        let read = |which| attribute(self.device(), handle, which);
        let in_image = self.code.info.as_ref().and_then(simt_image::constant_bytes);
        Ok(KernelAttributes {
            max_threads_per_block: self.code.max_threads,
            static_shared_bytes: read(FunctionAttribute::SharedBytes)?,
            constant_bytes: in_image.map_or_else(|| read(FunctionAttribute::ConstantBytes), Ok)?,
            local_bytes: read(FunctionAttribute::LocalBytes)?,
            registers: read(FunctionAttribute::Registers)?,
        })
    }

    /// Returns how many blocks of this size one multiprocessor holds at once; 0 if such a block
    /// cannot run.
    pub fn occupancy(&self, threads: u32, shared_bytes: u32) -> Result<u32> {
        const ACTION: &str = "compute a kernel's occupancy";
        let handle = self.driver_handle(ACTION)?;
        if threads == 0
            || threads > self.code.max_threads
            || shared_bytes > self.code.max_shared_bytes
        {
            return Ok(0);
        }
        self.allow_shared(shared_bytes)?;
        let blocks = self.device().context.call(&ACTION, |driver| {
            // SAFETY: `self` keeps the function's module loaded.
            unsafe { driver.active_blocks(handle, threads, shared_bytes) }
        })?;
        Ok(blocks.max(0).unsigned_abs())
    }

    /// Returns the block size, in whole warps, that keeps the most threads resident.
    pub fn best_block(&self) -> Result<u32> {
        if let Some(&threads) = self.code.best_block.get() {
            return Ok(threads);
        }
        let warp = self.device().properties.warp_size.clamp(1, self.code.max_threads.max(1));
        let mut best = (0, 0, warp);
        for threads in (warp..=self.code.max_threads).step_by(warp as usize) {
            let resident = self.occupancy(threads, 0)?.saturating_mul(threads);
            best = best.max((resident, u32::MAX - threads.abs_diff(USUAL_BLOCK), threads));
        }
        let required = self.code.info.as_ref().and_then(|info| info.required_block);
        Ok(*self.code.best_block.get_or_init(|| required.map_or(best.2, |block| block.x)))
    }
}

impl Code {
    /// Returns how the kernel reports panics, if it is a Rust kernel.
    #[inline]
    pub fn reporter(&self) -> Option<&Reporter> {
        self.module.as_ref()?.reporter.get()
    }

    fn new(
        device: &Arc<Device>,
        name: &str,
        handle: FunctionHandle,
        launcher: Option<LinkedLauncher>,
    ) -> Result<Self> {
        device.context.check()?;
        let limits = &device.properties;
        let (max_threads, declared, allowed) = match launcher {
            Some(_) => (limits.max_threads_per_block, 0, limits.max_shared_bytes),
            None => (
                attribute(device, handle, FunctionAttribute::MaxThreadsPerBlock)?,
                attribute(device, handle, FunctionAttribute::SharedBytes)?,
                device.plain_shared_bytes,
            ),
        };
        Ok(Self {
            device: Arc::clone(device),
            module: None,
            compact: None,
            name: intern(name),
            handle,
            launcher,
            info: None,
            written_params: 0,
            max_threads: max_threads.min(limits.max_threads_per_block),
            max_shared_bytes: limits.max_shared_bytes.saturating_sub(declared),
            allowed_shared_bytes: AtomicU32::new(allowed.saturating_sub(declared)),
            fast_path: FastPathLimits::default(),
            rust_fast_path: FastPathLimits::default(),
            best_block: OnceLock::new(),
        })
    }
}

fn check_params(name: &str, info: &KernelInfo, given: &[ParamLayout]) -> Result<()> {
    let Some(index) = first_difference(info, given) else { return Ok(()) };
    let (actual, given) = (info.params.clone(), given.to_vec());
    Err(errors::signature_mismatch(name.to_owned(), index, actual, given))
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "kernel `{}` on {}", self.name(), self.device())
    }
}
