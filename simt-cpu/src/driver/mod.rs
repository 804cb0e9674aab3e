//! The [`Driver`] contract on host threads. A handle is the address of the object it stands for.

mod context;
#[cfg(all(test, target_os = "linux"))]
mod cpp_tests;
mod graph;
mod library;
mod limits;
mod memory;
mod module;
mod recording;
mod stream;
#[cfg(test)]
mod tests;
mod work;

use std::ffi::{CStr, c_void};
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::{ptr, slice};

use simt_abi::{HostGlobal, HostKernel};
use simt_core::driver::*;
use simt_types::ComputeApi;

use crate::exec::{Call, Grid, HostFunction};
use crate::machine::{self, HostMemory};
use context::{CURRENT, Context};
use stream::{Event, Stream};
use work::Work;

pub use module::Module;

/// As on a GPU, a small upload returns before the device has the data.
const MAX_STAGED_BYTES: usize = 64 << 10;
const MAX_STAGED_UPLOADS: u64 = 1024;

#[derive(Debug)]
pub struct CpuDriver {
    warp_size: u32,
}

impl CpuDriver {
    /// Makes the driver for this value of `SIMT_CPU_WARP_SIZE`.
    pub fn with_warp_size(setting: &str) -> Result<Self, String> {
        match setting.trim() {
            "" | "32" => Ok(Self { warp_size: 32 }),
            "64" => Ok(Self { warp_size: 64 }),
            _ => Err(format!("SIMT_CPU_WARP_SIZE is {setting:?}; set it to 32 or 64, or unset it")),
        }
    }

    /// Copies a launch's arguments, and checks its shape.
    unsafe fn prepare(&self, launch: &Launch) -> DriverResult<(&HostFunction, Arc<Call>)> {
        // SAFETY: the caller keeps the driver's contract.
        let function = unsafe { function(launch.function) };
        let mut args = Box::new_uninit_slice(function.args_bytes());
        for (index, param) in function.params.iter().enumerate() {
            // SAFETY: a launch has a pointer to each argument, whose size is its parameter's.
            let value = unsafe { bytes(*launch.args.add(index), param.size) };
            args[param.offset..param.end()].copy_from_slice(value);
        }
        let Launch { blocks, threads, shared_bytes, .. } = *launch;
        let grid = Grid { blocks, threads, shared_bytes, warp_size: self.warp_size };
        let call = Call::new(Arc::clone(function), grid, args);
        Ok((function, Arc::new(call.map_err(|problem| refusal("launch", &problem))?)))
    }
}

fn refusal(call: &'static str, why: &str) -> Box<Failure> {
    Failure::without_status(call, FailureKind::Other, why)
}

fn check_device(call: &'static str, device: i32) -> DriverResult {
    let problem = || refusal(call, &format!("the CPU back end has no device {device}"));
    (device == 0).then_some(()).ok_or_else(problem)
}

fn not_found(call: &'static str, name: &CStr) -> Box<Failure> {
    let why = format!("the module has no {call} `{}`", name.to_string_lossy());
    Failure::without_status(call, FailureKind::NotFound, &why)
}

fn into_handle<T>(object: T) -> usize {
    Box::into_raw(Box::new(object)).expose_provenance()
}

/// # Safety
///
/// `handle` must be the address of a `T` that outlives the reference.
unsafe fn object<'a, T>(handle: usize) -> &'a T {
    // SAFETY: the caller says so.
    unsafe { &*ptr::with_exposed_provenance(handle) }
}

/// # Safety
///
/// `handle` must be what `into_handle` made of a `T`, and must not be used again.
unsafe fn destroy<T>(handle: usize) -> DriverResult {
    // SAFETY: the caller says so.
    drop(unsafe { Box::<T>::from_raw(ptr::with_exposed_provenance_mut(handle)) });
    Ok(())
}

unsafe fn bytes<'a>(start: *const c_void, len: usize) -> &'a [MaybeUninit<u8>] {
    // SAFETY: the caller vouches for the range.
    unsafe { slice::from_raw_parts(start.cast(), len) }
}

unsafe fn current<'a>(call: &'static str) -> DriverResult<&'a Context> {
    match CURRENT.get() {
        ContextHandle(0) => Err(refusal(call, "the CPU device is not current on this thread")),
        // SAFETY: by the driver's contract, what is current is still open.
        ContextHandle(handle) => Ok(unsafe { object(handle) }),
    }
}

unsafe fn stream<'a>(call: &'static str, handle: StreamHandle) -> DriverResult<&'a Arc<Stream>> {
    // SAFETY: by the driver's contract, `create_stream` made any handle but the null one.
    unsafe { Ok(if handle.0 == 0 { &current(call)?.null_stream } else { object(handle.0) }) }
}

unsafe fn function<'a>(handle: FunctionHandle) -> &'a Arc<HostFunction> {
    // SAFETY: by the driver's contract, the module that holds it is still loaded.
    unsafe { object(handle.0) }
}

unsafe fn submit(call: &'static str, work: Work, handle: StreamHandle) -> DriverResult {
    // SAFETY: by the driver's contract, what the work names stays until it has run.
    unsafe { stream(call, handle)?.submit(work) };
    Ok(())
}

// SAFETY: a stream runs its steps one at a time and in order, and parks at a wait; work touches
// only the ranges that it was given; a kernel's panic is caught on its fiber.
#[expect(
    clippy::undocumented_unsafe_blocks,
    reason = "each block only passes on what the trait demands of its caller: that handles are \
              live and of their own type, and that memory stays until its work has run"
)]
unsafe impl Driver for CpuDriver {
    fn api(&self) -> ComputeApi {
        ComputeApi::Cpu
    }

    fn version(&self) -> Version {
        let number = |text: &str| text.parse().unwrap_or(0);
        let (major, minor) = (env!("CARGO_PKG_VERSION_MAJOR"), env!("CARGO_PKG_VERSION_MINOR"));
        Version { major: number(major), minor: number(minor) }
    }

    fn quirks(&self) -> Quirks {
        Quirks { queues_small_uploads: true, runs_host_code: true, ..Quirks::default() }
    }

    fn failure(&self, call: &'static str, code: i32) -> Box<Failure> {
        context::failure(call, code)
    }

    fn device_count(&self) -> DriverResult<i32> {
        Ok(1)
    }

    fn identity(&self, device: i32) -> DriverResult<Identity> {
        check_device("identity", device)?;
        Ok(Identity {
            name: machine::processor_name(),
            target: ComputeApi::Cpu.name().to_owned(),
            memory_bytes: HostMemory::now().total,
            uuid: None,
            pci_id: None,
            max_grid_threads: None,
        })
    }

    fn attribute(&self, device: i32, attribute: DeviceAttribute) -> DriverResult<i32> {
        check_device("attribute", device).map(|()| limits::of_device(attribute, self.warp_size))
    }

    fn can_access_peer(&self, device: i32, peer: i32) -> DriverResult<bool> {
        [device, peer].into_iter().try_for_each(|index| check_device("can_access_peer", index))?;
        Ok(true)
    }

    fn open(&self, device: i32) -> DriverResult<ContextHandle> {
        check_device("open", device).map(|()| ContextHandle(into_handle(Context::new())))
    }

    unsafe fn close(&self, _device: i32, context: ContextHandle) -> DriverResult {
        if CURRENT.get() == context {
            CURRENT.take();
        }
        unsafe { destroy::<Context>(context.0) }
    }

    fn current(&self) -> DriverResult<ContextHandle> {
        Ok(CURRENT.get())
    }

    unsafe fn set_current(&self, context: ContextHandle) -> DriverResult {
        CURRENT.set(context);
        Ok(())
    }

    unsafe fn sync_device(&self) -> DriverResult {
        let context = unsafe { current("sync_device") }?;
        context.drain();
        context.fault_state.check("sync_device")
    }

    unsafe fn enable_peer_access(&self, _peer: ContextHandle) -> DriverResult {
        Ok(())
    }

    unsafe fn memory_info(&self) -> DriverResult<(usize, usize)> {
        Ok(memory::info())
    }

    unsafe fn allocate(&self, _kind: MemoryKind, bytes: usize) -> DriverResult<Address> {
        memory::allocate(bytes).ok_or_else(|| {
            let why = "the host is out of memory";
            Failure::without_status("allocate", FailureKind::OutOfMemory, why)
        })
    }

    unsafe fn free(&self, _kind: MemoryKind, address: Address) -> DriverResult {
        unsafe { current("free") }?.drain_if_faulted();
        let unknown = || refusal("free", &format!("no allocation starts at {:#x}", address.0));
        unsafe { memory::free(address) }.then_some(()).ok_or_else(unknown)
    }

    unsafe fn upload(&self, dst: Address, src: *const c_void, len: usize) -> DriverResult {
        let null = &unsafe { current("upload") }?.null_stream;
        if len <= MAX_STAGED_BYTES && null.backlog() < MAX_STAGED_UPLOADS {
            unsafe { null.submit(Work::Write { dst, bytes: bytes(src, len).into() }) };
            return Ok(());
        }
        let work = Work::Copy { dst, src: Address::from_ptr(src), bytes: len };
        unsafe { null.submit_and_wait("upload", work) }
    }

    unsafe fn download(&self, dst: *mut c_void, src: Address, bytes: usize) -> DriverResult {
        let work = Work::Copy { dst: Address::from_ptr(dst), src, bytes };
        unsafe { current("download")?.null_stream.submit_and_wait("download", work) }
    }

    unsafe fn copy(
        &self,
        _direction: Direction,
        dst: Address,
        src: Address,
        bytes: usize,
        stream: StreamHandle,
    ) -> DriverResult {
        unsafe { submit("copy", Work::Copy { dst, src, bytes }, stream) }
    }

    unsafe fn copy_rows(&self, copy: &RowCopy, stream: StreamHandle) -> DriverResult {
        unsafe { submit("copy_rows", Work::CopyRows(*copy), stream) }
    }

    unsafe fn copy_peer(
        &self,
        dst: Peer,
        src: Peer,
        bytes: usize,
        stream: StreamHandle,
    ) -> DriverResult {
        unsafe { self.copy(Direction::OnDevice, dst.address, src.address, bytes, stream) }
    }

    unsafe fn fill(
        &self,
        dst: Address,
        pattern: Pattern,
        count: usize,
        stream: StreamHandle,
    ) -> DriverResult {
        unsafe { submit("fill", Work::Fill { dst, pattern, count }, stream) }
    }

    unsafe fn forget_contents(
        &self,
        dst: Address,
        bytes: usize,
        stream: StreamHandle,
    ) -> DriverResult {
        unsafe { submit("forget_contents", Work::Forget { dst, bytes }, stream) }
    }

    unsafe fn priority_range(&self) -> DriverResult<(i32, i32)> {
        Ok((0, 0))
    }

    unsafe fn create_stream(&self, _priority: i32) -> DriverResult<StreamHandle> {
        Ok(StreamHandle(into_handle(unsafe { current("create_stream") }?.new_stream())))
    }

    unsafe fn destroy_stream(&self, handle: StreamHandle) -> DriverResult {
        unsafe { destroy::<Arc<Stream>>(handle.0) }
    }

    unsafe fn sync_stream(&self, handle: StreamHandle) -> DriverResult {
        unsafe { stream("sync_stream", handle) }?.mark().sync("sync_stream")
    }

    unsafe fn query_stream(&self, handle: StreamHandle) -> DriverResult<bool> {
        unsafe { stream("query_stream", handle) }?.mark().query("query_stream")
    }

    unsafe fn wait_event(&self, handle: StreamHandle, event: EventHandle) -> DriverResult {
        let (stream, event) = unsafe { (stream("wait_event", handle)?, object::<Event>(event.0)) };
        event.mark().map_or(Ok(()), |mark| stream.wait_for_mark("wait_event", mark))
    }

    unsafe fn add_callback(
        &self,
        handle: StreamHandle,
        callback: Callback,
        data: *mut c_void,
    ) -> DriverResult {
        let data = Address::from_ptr(data);
        unsafe { stream("add_callback", handle)?.add_callback(callback, handle, data) }
    }

    unsafe fn create_event(&self, kind: EventKind) -> DriverResult<EventHandle> {
        Ok(EventHandle(into_handle(Event::new(kind == EventKind::Timed))))
    }

    unsafe fn destroy_event(&self, event: EventHandle) -> DriverResult {
        unsafe { destroy::<Event>(event.0) }
    }

    unsafe fn record_event(&self, event: EventHandle, handle: StreamHandle) -> DriverResult {
        unsafe { object::<Event>(event.0).record(stream("record_event", handle)?) }
    }

    unsafe fn sync_event(&self, event: EventHandle) -> DriverResult {
        unsafe { object::<Event>(event.0) }.mark().map_or(Ok(()), |mark| mark.sync("sync_event"))
    }

    unsafe fn query_event(&self, event: EventHandle) -> DriverResult<bool> {
        let mark = unsafe { object::<Event>(event.0) }.mark();
        mark.map_or(Ok(true), |mark| mark.query("query_event"))
    }

    unsafe fn elapsed_ms(&self, start: EventHandle, end: EventHandle) -> DriverResult<f32> {
        let time = |event: EventHandle| unsafe { object::<Event>(event.0) }.time();
        let Some((start, end)) = time(start).zip(time(end)) else {
            return Err(refusal("elapsed_ms", "both events must be timed, and have happened"));
        };
        // One of the two differences saturates at zero.
        Ok(((end - start).as_secs_f32() - (start - end).as_secs_f32()) * 1e3)
    }

    unsafe fn load_image(&self, image: &[u8], _: &JitOptions) -> DriverResult<ModuleHandle> {
        let module = unsafe { library::load(image) };
        Ok(ModuleHandle(into_handle(module.map_err(|why| refusal("load_image", &why))?)))
    }

    unsafe fn load_host_code(
        &self,
        kernels: &'static [HostKernel],
        globals: &'static [HostGlobal],
    ) -> DriverResult<ModuleHandle> {
        let module = Module::linked(kernels, globals);
        Ok(ModuleHandle(into_handle(module.map_err(|why| refusal("load_host_code", &why))?)))
    }

    unsafe fn unload_module(&self, module: ModuleHandle) -> DriverResult {
        unsafe { current("unload_module") }?.drain_if_faulted();
        unsafe { destroy::<Module>(module.0) }
    }

    unsafe fn function(&self, module: ModuleHandle, name: &CStr) -> DriverResult<FunctionHandle> {
        let found = unsafe { object::<Module>(module.0) }.function(&name.to_string_lossy());
        let function = found.ok_or_else(|| not_found("function", name))?;
        Ok(FunctionHandle::from_ptr(ptr::from_ref(function).cast()))
    }

    unsafe fn global(&self, module: ModuleHandle, name: &CStr) -> DriverResult<(Address, usize)> {
        let found = unsafe { object::<Module>(module.0) }.global(&name.to_string_lossy());
        found.ok_or_else(|| not_found("global", name))
    }

    unsafe fn function_attribute(
        &self,
        handle: FunctionHandle,
        attribute: FunctionAttribute,
    ) -> DriverResult<i32> {
        Ok(limits::of_function(attribute, unsafe { function(handle) }))
    }

    unsafe fn active_blocks(
        &self,
        handle: FunctionHandle,
        threads: u32,
        shared_bytes: u32,
    ) -> DriverResult<i32> {
        Ok(limits::active_blocks(unsafe { function(handle) }, threads, shared_bytes) as i32)
    }

    unsafe fn launch(&self, launch: &Launch, stream: StreamHandle) -> DriverResult {
        unsafe { submit("launch", Work::launch(launch, self.prepare(launch)?.1, false), stream) }
    }

    unsafe fn launch_cooperative(&self, launch: &Launch, stream: StreamHandle) -> DriverResult {
        let (function, call) = unsafe { self.prepare(launch) }?;
        let threads = launch.threads.x * launch.threads.y * launch.threads.z;
        let per_core = limits::active_blocks(function, threads, launch.shared_bytes);
        let (blocks, resident) = (call.blocks(), u64::from(per_core) * machine::cores() as u64);
        if blocks > resident {
            let why = format!("{blocks} blocks cannot all be resident, since only {resident} fit");
            return Err(refusal("launch_cooperative", &why));
        }
        unsafe { submit("launch_cooperative", Work::launch(launch, call, true), stream) }
    }
}
