//! Loading and launching Rust kernels. Each has a bundle of its own, and those of one set share their images. The
//! device keeps a set's module, so that only the first of them loads it.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::Arc;

use parking_lot::Mutex;
use simt_abi::print::{self, Ring};
use simt_abi::report::{COMPACT_LIMIT, COMPACT_PREFIX, Reporting};
use simt_abi::report::{SIGNATURE_PREFIX, STACK_PREFIX, STATUS_VARIABLE};
use simt_abi::{Bundle, BundleImage};

use super::function::attribute;
use super::{Function, Module, Shape};
use crate::Result;
use crate::device::{Device, LoadedImage};
use crate::driver::{Address, Driver, FunctionAttribute, FunctionHandle, MemoryKind};
use crate::enqueue::Reporter;
use crate::memory::Use;
use crate::printing::Printer;

/// Returns a module that reports the panics of the bundle's kernel.
pub(super) fn load(
    device: &Arc<Device>,
    bundle: &Bundle,
    reporting: &Reporting,
) -> Result<Arc<Module>> {
    let (pointers, read) = (reporting.pointers, reporting.read_gpu);
    let (module, reporter) = if device.quirks().runs_host_code {
        (reporting.watch_cpu)();
        (Module::load_bundle(device, bundle)?, Reporter::new(reporting.read_cpu, pointers, None))
    } else {
        let (module, number) = (load_set(device, bundle)?, (reporting.watch_gpu)());
        let reporter = if is_version_1(&module, bundle) {
            let cell = upload(&module, STATUS_VARIABLE, [0, number])?;
            Reporter::new(read, pointers, Some(cell))
        } else {
            Reporter::new(read, pointers, None).numbered(number)
        };
        (module, reporter)
    };
    device.with_room(|| device.pages.reserve())?;
    module.reporter.get_or_init(|| reporter);
    Ok(module)
}

/// Such an image names its kernel in a variable, so each kernel needs a module of its own.
fn is_version_1(module: &Module, bundle: &Bundle) -> bool {
    bundle.host_kernels().iter().any(|host| {
        module.kernel(host.name()).is_some_and(|image| image.params.len() < host.params().len())
    })
}

fn load_set(device: &Arc<Device>, bundle: &Bundle) -> Result<Arc<Module>> {
    // The bytes may be at another address for each kernel, so their checksums stand for the set.
    let key: Option<Vec<_>> = bundle.images().iter().map(BundleImage::checksum).collect();
    // It is held while the set loads, or two threads would each get statics of their own.
    let mut sets = device.rust_sets.lock();
    if let Some(code) = key.as_ref().and_then(|key| sets.get(key)) {
        device.context.check()?;
        let loaded = LoadedImage { device: Arc::clone(device), code: Arc::clone(code) };
        return Ok(Module::of(Arc::new(loaded), Module::names_in(bundle)));
    }
    let module = Module::load_bundle(device, bundle)?;
    if module.variable(print::VARIABLE)?.is_some() {
        start_printing(&module)?;
    }
    if !is_version_1(&module, bundle) {
        sets.extend(key.map(|key| (key, Arc::clone(&module.loaded.code))));
    }
    Ok(module)
}

fn start_printing(module: &Arc<Module>) -> Result<()> {
    const ACTION: &str = "prepare for what kernels print";
    let (device, mut output) = (module.device(), module.loaded.code.output.lock());
    // SAFETY: `call` makes the device current.
    let allocate =
        |driver: &dyn Driver| unsafe { driver.allocate(MemoryKind::Pinned, size_of::<Ring>()) };
    let (ring, printer) =
        output.insert((device.with_room(|| device.context.call(&ACTION, allocate))?, None));
    // SAFETY: pinned memory is the host's, and the module frees it only after the printer's drop.
    let started = unsafe {
        ring.as_ptr().cast::<Ring>().write_bytes(0, 1);
        Printer::new(*ring)
    };
    *printer = Some(started.map_err(|error| {
        device.unsupported(ACTION, &format!("no thread can be started for it: {error}"))
    })?);
    upload(module, print::VARIABLE, [ring.0 as u64, 0]).map(drop)
}

/// Sets a variable, and returns its address.
fn upload(module: &Arc<Module>, name: &str, words: [u64; 2]) -> Result<Address> {
    let variable = module.global(name)?;
    // SAFETY: the array is this long. An upload to a global waits for the device afterwards.
    unsafe { variable.span().upload(words.as_ptr().cast(), size_of_val(&words)) }?;
    Ok(variable.span().address())
}

/// Makes the device's stacks large enough for a kernel's recursive and indirect calls, if its image
/// leaves that to the host.
pub(super) fn reserve_stack(module: &Module, symbol: &str, handle: FunctionHandle) -> Result<()> {
    /// Two threads that each read the size and then raise it could lower it.
    static TURN: Mutex<()> = Mutex::new(());
    let Some((_, calls)) = module.variable(&format!("{STACK_PREFIX}{symbol}"))? else {
        return Ok(());
    };
    let frame = attribute(module.device(), handle, FunctionAttribute::LocalBytes)?;
    let (bytes, _turn) = (calls + frame as usize, TURN.lock());
    let action = format_args!("give each thread {bytes} bytes of stack for `{symbol}`");
    // SAFETY: `call` makes the device current.
    let reserve = |driver: &dyn Driver| unsafe { driver.reserve_stack(bytes) };
    module.device().with_room(|| module.device().context.call(&action, reserve))
}

/// A kernel's second entry point, for the launches that [`COMPACT_PREFIX`] describes.
pub(super) struct CompactEntry {
    handle: FunctionHandle,
    max_threads: u32,
}

impl CompactEntry {
    pub fn find(module: &Module, symbol: &str) -> Result<Option<Self>> {
        let name = format!("{COMPACT_PREFIX}{symbol}");
        if module.kernel(&name).is_none() {
            return Ok(None);
        }
        // SAFETY: `module` is loaded.
        let handle = module.look_up(&name, |d, name| unsafe { d.function(module.raw(), name) })?;
        let Some(handle) = handle else { return Ok(None) };
        let max_threads =
            attribute(module.device(), handle, FunctionAttribute::MaxThreadsPerBlock)?;
        Ok(Some(Self { handle, max_threads }))
    }
}

impl Module {
    /// Returns the hash of a Rust kernel's parameters. It comes from the image's own bytes, since
    /// asking the driver for a variable would wait for the device.
    pub fn signature(&self, symbol: &str) -> Option<u64> {
        let code = &self.loaded.code;
        let image = code.image.as_ref()?;
        code.signatures.get_or_init(|| image.initial_words(SIGNATURE_PREFIX)).get(symbol).copied()
    }
}

impl Function {
    /// As [`launch`](Self::launch), but quicker for a Rust kernel. `args` ends with a spare element,
    /// for the hidden argument.
    ///
    /// # Safety
    ///
    /// As for `launch`, with the other elements.
    pub unsafe fn launch_rust(
        &self,
        shape: &Shape<'_>,
        args: &mut [*mut c_void],
        uses: &[Use<'_>],
    ) -> Result<()> {
        let (code, work, spare) = (&*self.code, &self.work(shape), args.len() - 1);
        let is_plain = self.is_plain(&code.rust_fast_path, shape, work);
        let Some(reporter) = code.reporter().filter(|_| is_plain) else {
            // SAFETY: the caller's promise.
            return unsafe { self.launch(shape, &mut args[..spare], uses) };
        };
        let hidden = Cell::new(0);
        args[spare] = hidden.as_ptr().cast();
        let launch = &shape.of(self.entry_point(shape, uses), args);
        let enqueued = reporter.enqueue(&code.device, (work, uses), &hidden, |driver, stream| {
            code.device.context.note_launch(code.name);
            // SAFETY: the shape is within the limits, and the caller vouches for the arguments.
            unsafe { driver.launch(launch, stream) }
        });
        // SAFETY: the caller's promise.
        enqueued
            .or_else(|error| unsafe { self.launch_again(error, shape, &mut args[..spare], uses) })
    }

    /// Returns the compact entry point if it can take the launch, and else the kernel's own. Only
    /// that is known to fit a cooperative launch, or is allowed more shared memory.
    #[inline]
    pub(super) fn entry_point(&self, shape: &Shape<'_>, uses: &[Use<'_>]) -> FunctionHandle {
        let (code, Shape { blocks, threads, shared_bytes, .. }) = (&*self.code, *shape);
        let fits = |compact: &&CompactEntry| {
            [blocks.y, blocks.z, threads.y, threads.z] == [1; 4]
                && u64::from(blocks.x) * u64::from(threads.x) < COMPACT_LIMIT
                && uses.iter().all(|used| (used.allocation.bytes as u64) < COMPACT_LIMIT)
                && code.reporter().is_some_and(|reporter| !reporter.is_untracked(uses.len()))
                && threads.x <= compact.max_threads
                && shared_bytes <= code.device.plain_shared_bytes
                && !self.cooperative
                && self.cluster.is_none()
        };
        code.compact.as_ref().filter(fits).map_or(code.handle, |compact| compact.handle)
    }
}
