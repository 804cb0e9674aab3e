//! The contract between the safe layer and a back end. A back end translates each call, and holds
//! no policy: checks, ordering and lifetimes are all above it.

mod bounds;
mod graph;
mod mapping;
mod types;

use std::ffi::{CStr, c_void};

use simt_abi::{Dim3, HostGlobal, HostKernel};

pub use bounds::{Bounds, Escaped, EscapedBuffers, Extent, RED_ZONE_BYTES};
pub use graph::{GraphDriver, GraphLimits};
pub use mapping::VirtualMemory;
pub use simt_types::{
    Address, Callback, ContextHandle, DriverResult, EventHandle, Failure, FailureKind,
    FunctionHandle, GraphHandle, ModuleHandle, NodeHandle, RecordingHandle, StreamHandle, Version,
};
pub use types::*;

use crate::{ComputeApi, DriverReport};

/// The result of starting a back end. Each back end makes one on first use, and never drops it.
#[derive(Debug)]
pub struct Runtime {
    /// The driver, unless the report has a problem.
    pub driver: Option<Box<dyn Driver>>,
    /// Where the driver was looked for.
    pub report: DriverReport,
}

/// What differs between drivers. The safe layer reads this, and never asks which back end it has.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quirks {
    /// An event may be waited for or asked about only while the stream of its record is alive.
    pub events_need_their_stream: bool,
    /// After a fault, a callback is never made or is told of success. [`Driver::current`] then fails
    /// with that fault, and a callback may call it.
    pub hides_faults_from_callbacks: bool,
    /// [`Driver::sync_device`] ruins a capture on any device, and not only on its own.
    pub device_waits_ruin_every_capture: bool,
    /// [`Driver::upload`] puts up to 64 KiB in the stream's queue, and does not wait for the stream.
    pub queues_small_uploads: bool,
    /// Kernels run on the host, and [`Driver::load_host_code`] loads them.
    pub runs_host_code: bool,
    /// The vendor's call that launches a kernel which is linked into the program, if it has one.
    pub linked_launch_call: Option<&'static str>,
}

/// One vendor's driver, in the terms that all of them share.
///
/// # Safety
///
/// An implementation must run each stream's work in order, honour event waits, touch no memory but
/// what a call names, and never unwind. Streams do not wait for each other, nor for the null stream.
///
/// Every `unsafe` method has the same contract for its caller: the device that the handles belong
/// to is current on this thread; the handles came from this driver and are not yet destroyed; each
/// range of memory is not empty, lies within one allocation, does not overlap the other range of a
/// copy, and stays allocated until the work has run.
#[expect(clippy::missing_safety_doc, reason = "the methods share the contract above")]
pub unsafe trait Driver: GraphDriver + std::fmt::Debug + Send + Sync + 'static {
    /// Returns which back end this is.
    fn api(&self) -> ComputeApi;
    /// Returns the driver's version.
    fn version(&self) -> Version;
    /// Returns how this driver differs from others, and from the rest of this contract.
    fn quirks(&self) -> Quirks;
    /// Returns what a status other than 0 means, when `call` or a [`Callback`] got it.
    fn failure(&self, call: &'static str, code: i32) -> Box<Failure>;

    /// Returns the number of devices.
    fn device_count(&self) -> DriverResult<i32>;
    /// Returns the name, architecture and memory of the device with this index.
    fn identity(&self, device: i32) -> DriverResult<Identity>;
    /// Returns one of a device's attributes.
    fn attribute(&self, device: i32, attribute: DeviceAttribute) -> DriverResult<i32>;
    /// Returns whether `device` can reach the memory of `peer` directly.
    fn can_access_peer(&self, device: i32, peer: i32) -> DriverResult<bool>;

    /// Retains the device's primary context. What is current does not change.
    fn open(&self, device: i32) -> DriverResult<ContextHandle>;
    /// Releases the context that `open` retained. The device need not be current.
    unsafe fn close(&self, device: i32, context: ContextHandle) -> DriverResult;
    /// Returns what is current on this thread, asked of the driver afresh.
    fn current(&self) -> DriverResult<ContextHandle>;
    /// Makes current what `open` or `current` returned.
    unsafe fn set_current(&self, context: ContextHandle) -> DriverResult;
    /// Waits for all work on the current device, other libraries' included.
    unsafe fn sync_device(&self) -> DriverResult;
    /// Lets the current device reach `peer` directly. It succeeds if it already can.
    unsafe fn enable_peer_access(&self, peer: ContextHandle) -> DriverResult;

    /// Returns the current device's free and total memory, in bytes.
    unsafe fn memory_info(&self) -> DriverResult<(usize, usize)>;
    /// Allocates more than zero bytes, aligned to at least 256.
    unsafe fn allocate(&self, kind: MemoryKind, bytes: usize) -> DriverResult<Address>;
    /// Frees memory that no work uses any more. It may wait for the device.
    unsafe fn free(&self, kind: MemoryKind, address: Address) -> DriverResult;
    /// Makes whole pages of the host's memory as good as pinned memory for the current device, which
    /// has this index. Returns false if it cannot reach them at the same address.
    unsafe fn register(&self, _device: i32, _pages: Address, _bytes: usize) -> DriverResult<bool> {
        Ok(false)
    }
    /// Undoes one such call, once no work uses the pages. It may wait for the device.
    unsafe fn unregister(&self, _pages: Address) -> DriverResult {
        Ok(())
    }
    /// Returns the calls that map memory, where a driver has some that can be trusted.
    fn virtual_memory(&self) -> Option<&dyn VirtualMemory> {
        None
    }

    /// Copies any host memory on the null stream. On return `src` has been read, but the device
    /// may not have the data until the null stream gets there.
    unsafe fn upload(&self, dst: Address, src: *const c_void, bytes: usize) -> DriverResult;
    /// Copies to any host memory on the null stream, and waits for it.
    unsafe fn download(&self, dst: *mut c_void, src: Address, bytes: usize) -> DriverResult;
    /// Enqueues a copy.
    unsafe fn copy(
        &self,
        direction: Direction,
        dst: Address,
        src: Address,
        bytes: usize,
        stream: StreamHandle,
    ) -> DriverResult;
    /// Enqueues a strided copy, with pitches of at least a row and below 2³¹.
    unsafe fn copy_rows(&self, copy: &RowCopy, stream: StreamHandle) -> DriverResult;
    /// Enqueues a copy between two devices of this driver.
    unsafe fn copy_peer(
        &self,
        dst: Peer,
        src: Peer,
        bytes: usize,
        stream: StreamHandle,
    ) -> DriverResult;
    /// Enqueues writing `count` copies of the pattern.
    unsafe fn fill(
        &self,
        dst: Address,
        pattern: Pattern,
        count: usize,
        stream: StreamHandle,
    ) -> DriverResult;

    /// Enqueues making memory count as unwritten, which only a checked device is asked to.
    unsafe fn forget_contents(
        &self,
        _dst: Address,
        _bytes: usize,
        _: StreamHandle,
    ) -> DriverResult {
        Err(Failure::unsupported("forget_contents", "only the CPU back end checks kernels"))
    }

    /// Returns the numbers of the least and the most urgent stream priority. 0 is the normal one.
    unsafe fn priority_range(&self) -> DriverResult<(i32, i32)>;
    /// Makes a stream that does not wait for the null stream.
    unsafe fn create_stream(&self, priority: i32) -> DriverResult<StreamHandle>;
    /// Destroys a stream. Its work goes on, and the call may wait for it.
    unsafe fn destroy_stream(&self, stream: StreamHandle) -> DriverResult;
    /// Waits for the stream's work.
    unsafe fn sync_stream(&self, stream: StreamHandle) -> DriverResult;
    /// Returns whether the stream's work is done.
    unsafe fn query_stream(&self, stream: StreamHandle) -> DriverResult<bool>;
    /// Makes the stream's later work wait for the event's latest record, which may be on another
    /// device of this driver.
    unsafe fn wait_event(&self, stream: StreamHandle, event: EventHandle) -> DriverResult;
    /// Enqueues a call that later work waits for. Once enqueued it is made exactly once, even
    /// after a fault; if this fails it is never made.
    unsafe fn add_callback(
        &self,
        stream: StreamHandle,
        callback: Callback,
        data: *mut c_void,
    ) -> DriverResult;

    /// Makes an event.
    unsafe fn create_event(&self, kind: EventKind) -> DriverResult<EventHandle>;
    /// Destroys an event. Waits that were enqueued for it still hold.
    unsafe fn destroy_event(&self, event: EventHandle) -> DriverResult;
    /// Makes the event stand for the stream's work so far. Other threads may be waiting for it.
    unsafe fn record_event(&self, event: EventHandle, stream: StreamHandle) -> DriverResult;
    /// Waits for the event.
    unsafe fn sync_event(&self, event: EventHandle) -> DriverResult;
    /// Returns whether the event has happened.
    unsafe fn query_event(&self, event: EventHandle) -> DriverResult<bool>;
    /// Returns the milliseconds between two timed events that have happened.
    unsafe fn elapsed_ms(&self, start: EventHandle, end: EventHandle) -> DriverResult<f32>;

    /// Loads an image that is 8-aligned and followed by a NUL, and that outlives the module. A
    /// failure's detail holds the log of the driver's compiler.
    unsafe fn load_image(&self, image: &[u8], options: &JitOptions) -> DriverResult<ModuleHandle>;
    /// Loads host code, which only the CPU back end runs.
    unsafe fn load_host_code(
        &self,
        _kernels: &'static [HostKernel],
        _globals: &'static [HostGlobal],
    ) -> DriverResult<ModuleHandle> {
        Err(Failure::unsupported("load_host_code", "a GPU cannot run host code"))
    }
    /// Unloads a module that no work uses any more.
    unsafe fn unload_module(&self, module: ModuleHandle) -> DriverResult;
    /// Looks up a kernel.
    unsafe fn function(&self, module: ModuleHandle, name: &CStr) -> DriverResult<FunctionHandle>;
    /// Looks up a global variable, and its size in bytes.
    unsafe fn global(&self, module: ModuleHandle, name: &CStr) -> DriverResult<(Address, usize)>;
    /// Returns one of a kernel's attributes.
    unsafe fn function_attribute(
        &self,
        function: FunctionHandle,
        attribute: FunctionAttribute,
    ) -> DriverResult<i32>;
    /// Lets the kernel have this much dynamic shared memory, where a driver must be asked first.
    unsafe fn allow_shared_bytes(&self, _function: FunctionHandle, _bytes: u32) -> DriverResult {
        Ok(())
    }
    /// Writes the copy engine's description of a tensor to `map`, which is aligned to 64 bytes.
    unsafe fn encode_tensor_map(
        &self,
        _map: *mut [u64; 16],
        _tiling: &TensorTiling<'_>,
    ) -> DriverResult {
        Err(Failure::unsupported("encode_tensor_map", "this back end has no tensor copy engine"))
    }
    /// Gives each thread of the current device at least this much stack, where the driver sizes it.
    unsafe fn reserve_stack(&self, _bytes: usize) -> DriverResult {
        Ok(())
    }
    /// Returns how many blocks of this size a multiprocessor holds at once.
    unsafe fn active_blocks(
        &self,
        function: FunctionHandle,
        threads: u32,
        shared_bytes: u32,
    ) -> DriverResult<i32>;

    /// Enqueues a kernel whose grid and block are not empty and within the device's limits.
    unsafe fn launch(&self, launch: &Launch, stream: StreamHandle) -> DriverResult;
    /// As `launch`, with all blocks resident at once.
    unsafe fn launch_cooperative(&self, launch: &Launch, stream: StreamHandle) -> DriverResult;
    /// As `launch`, in clusters that divide the grid.
    unsafe fn launch_clusters(
        &self,
        _launch: &Launch,
        _cluster: Dim3,
        _cooperative: bool,
        _stream: StreamHandle,
    ) -> DriverResult {
        Err(Failure::unsupported("launch_clusters", "this back end has no cluster launches"))
    }
}
