//! Translates the driver contract into calls to `libamdhip64`. HIP's contexts are deprecated, so a
//! device's index stands for its context.

#![expect(non_upper_case_globals, reason = "statuses are matched by the header's names")]

use std::ffi::{CStr, c_void};

use simt_core::driver::*;
use simt_core::vendor::{
    Candidate, VendorDriver, call, if_available, shared_methods, status_failure, text_in,
};
use simt_loader::{Constant, Library};
use simt_types::ComputeApi;

use crate::sys::*;

/// Older releases run a launch on a capturing stream at once, and leave it out of the graph.
const CAPTURES_LAUNCHES: Version = Version { major: 5, minor: 5 };
/// The same for a cooperative launch.
const CAPTURES_COOPERATIVE_LAUNCHES: Version = Version { major: 7, minor: 0 };
/// Older releases abort the process on a fault. From this one, every later call fails instead.
const SURVIVES_FAULTS: Version = Version { major: 7, minor: 0 };

#[derive(Debug)]
struct Hip {
    symbols: Symbols,
    version: Version,
}

/// Initialises a library. Whatever comes of that ends the search, since a second runtime would be
/// bound to the first one's copies of the libraries below it.
pub(crate) fn load(library: &Library) -> Result<Candidate, String> {
    // SAFETY: the signatures are those of `hip_runtime_api.h`, and alike from HIP 5 to 7.
    let symbols = unsafe { Symbols::load(library) }?;
    if symbols.hipGetDevicePropertiesR0600.is_none() && symbols.hipGetDeviceProperties.is_none() {
        return Err("it lacks hipGetDeviceProperties".to_owned());
    }
    let mut hip = Hip { symbols, version: Version::default() };
    let mut packed = 0;
    // SAFETY: both calls may be made at any time, and only `packed` is written.
    let (started, versioned) =
        unsafe { (call!(hip.hipInit(0)), call!(hip.hipRuntimeGetVersion(&mut packed))) };
    let release = packed.unsigned_abs() / 100_000;
    hip.version = Version { major: release / 100, minor: release % 100 };
    Ok(Candidate { driver: Box::new(hip), initialised: started.and(versioned) })
}

/// What to do when the runtime starts with this status and has no device.
pub(crate) fn advice(code: i32) -> &'static str {
    match code {
        hipErrorInsufficientDriver => "update the amdgpu driver",
        _ if cfg!(windows) => "check that `hipInfo` lists a card",
        _ => {
            "check that `rocminfo` lists a card (its user needs /dev/kfd and /dev/dri, through the \
             `render` group, and a container must be given both)"
        }
    }
}

fn index(context: ContextHandle) -> i32 {
    context.0 as i32
}

impl Hip {
    /// A dispatch packet counts a grid in threads, in 32 bits.
    const MAX_GRID_THREADS: Option<u64> = Some(u32::MAX as u64);

    /// The only place with the stepping and the features is the struct of properties.
    fn target(&self, device: i32) -> DriverResult<String> {
        // SAFETY: each call writes the layout that goes with its name.
        unsafe {
            if self.symbols.hipGetDevicePropertiesR0600.is_some() {
                let mut properties = hipDeviceProp_tR0600::default();
                call!(self.hipGetDevicePropertiesR0600(&mut properties, device))?;
                Ok(text_in(&properties.gcnArchName))
            } else {
                let mut properties = hipDeviceProp_tR0000::default();
                call!(self.hipGetDeviceProperties(&mut properties, device))?;
                Ok(text_in(&properties.gcnArchName))
            }
        }
    }

    /// A blocking copy. In HIP 6 the runtime's own fail while any stream in the process captures,
    /// and ruin that capture.
    ///
    /// # Safety
    ///
    /// As for [`Driver::copy`], but the host's side may be any memory.
    unsafe fn copy_and_wait(
        &self,
        direction: Direction,
        dst: Address,
        src: Address,
        bytes: usize,
    ) -> DriverResult {
        let null = StreamHandle::default();
        // SAFETY: HIP takes pageable memory too, and has finished with it after the wait.
        unsafe {
            self.copy(direction, dst, src, bytes, null)?;
            // The caller frees its memory next, so a wait that fails is made again.
            self.sync_stream(null).inspect_err(|_| drop(self.sync_stream(null)))
        }
    }

    /// Whether a fault of any card has ended the runtime. Its status does not tell, since that can be
    /// `hipErrorInvalidValue` or `hipErrorUnknown`; but then even the plainest call fails.
    fn has_faulted(&self) -> bool {
        // SAFETY: the call only writes its output. It takes no lock, so a callback may make it too.
        let ask = || unsafe { self.symbols.hipGetDevice(&mut 0) };
        self.version >= SURVIVES_FAULTS && ask().is_ok_and(|code| code != 0)
    }

    fn status_name(&self, code: i32) -> Option<String> {
        Constant::name_of(STATUSES, code).map(str::to_owned).or_else(|| {
            // SAFETY: the call takes any number, and returns null or a static string.
            unsafe {
                let name =
                    self.symbols.hipGetErrorName(code).ok().filter(|name| !name.is_null())?;
                Some(CStr::from_ptr(name).to_string_lossy().into_owned())
            }
        })
    }
}

impl VendorDriver for Hip {
    /// From HIP 7 a failure stays until it is asked for, and another library would take it for
    /// its own.
    fn forget_status(&self) {
        // SAFETY: the call only resets this thread's last status.
        let _ = unsafe { self.symbols.hipGetLastError() };
    }

    unsafe fn check_cooperative(&self, stream: StreamHandle) -> DriverResult {
        let mut status = hipStreamCaptureStatusNone;
        // The null stream never captures, and asking about it is an error while others do.
        if self.version < CAPTURES_COOPERATIVE_LAUNCHES && stream != StreamHandle::default() {
            // SAFETY: the caller's stream is alive, and the call only writes `status`.
            if_available(unsafe { call!(self.hipStreamIsCapturing(stream, &mut status)) })?;
        }
        if status == hipStreamCaptureStatusNone {
            return Ok(());
        }
        let what = "the capture of hipModuleLaunchCooperativeKernel";
        Err(Failure::missing_symbol(what, Some(CAPTURES_COOPERATIVE_LAUNCHES)))
    }

    /// Before HIP 5.4, a fill that lies strictly inside one aligned 8-byte word makes a size wrap,
    /// and overwrites gigabytes. Those few bytes are copied instead.
    unsafe fn fill_instead(
        &self,
        dst: Address,
        pattern: Pattern,
        count: usize,
        stream: StreamHandle,
    ) -> DriverResult<bool> {
        /// Every byte, at an address that outlives any stream or graph.
        static BYTES: [u8; 256] = {
            let (mut bytes, mut value) = ([0; 256], 0);
            while value < bytes.len() {
                bytes[value] = value as u8;
                value += 1;
            }
            bytes
        };
        let pattern: &[u8] = match pattern {
            Pattern::U8(value) => &[value],
            Pattern::U16(value) => &value.to_ne_bytes(),
            Pattern::U32(value) => &value.to_ne_bytes(),
        };
        let (lead, bytes) = (dst.0 % 8, pattern.len() * count);
        if self.version >= (Version { major: 5, minor: 4 }) || lead == 0 || lead + bytes >= 8 {
            return Ok(false);
        }
        for (offset, &value) in pattern.iter().cycle().take(bytes).enumerate() {
            let src = (&raw const BYTES[usize::from(value)]).cast();
            // SAFETY: the byte is within the caller's range, and its source is static.
            unsafe { call!(self.hipMemcpyHtoDAsync(dst.offset(offset), src, 1, stream)) }?;
        }
        Ok(true)
    }
}

// SAFETY: each method makes the call that AMD documents to do what the contract says, and every
// stream is made non-blocking.
unsafe impl Driver for Hip {
    shared_methods! {
        device_count: hipGetDeviceCount,
        identity: hipDeviceGetName + hipDeviceTotalMem + hipDeviceGetUuid(hipUUID)
            + hipDeviceGetPCIBusId,
        can_access_peer: hipDeviceCanAccessPeer,
        sync_device: hipDeviceSynchronize,
        memory_info: hipMemGetInfo,
        allocate: hipMalloc
            + hipHostMalloc(hipHostMallocPortable | hipHostMallocMapped)
            + hipMallocManaged(hipMemAttachGlobal),
        free: hipFree + hipHostFree,
        copy: hipMemcpyHtoDAsync + hipMemcpyDtoHAsync + hipMemcpyDtoDAsync,
        fill: hipMemsetD8Async + hipMemsetD16Async + hipMemsetD32Async,
        priority_range: hipDeviceGetStreamPriorityRange,
        create_stream: hipStreamCreateWithPriority(hipStreamNonBlocking),
        destroy_stream: hipStreamDestroy,
        sync_stream: hipStreamSynchronize,
        query_stream: hipStreamQuery or hipErrorNotReady,
        wait_event: hipStreamWaitEvent,
        add_callback: hipStreamAddCallback,
        create_event: hipEventCreateWithFlags,
        destroy_event: hipEventDestroy,
        record_event: hipEventRecord,
        sync_event: hipEventSynchronize,
        query_event: hipEventQuery,
        elapsed_ms: hipEventElapsedTime,
        unload_module: hipModuleUnload,
        function: hipModuleGetFunction,
        global: hipModuleGetGlobal,
        function_attribute: hipFuncGetAttribute,
        active_blocks: hipModuleOccupancyMaxActiveBlocksPerMultiprocessor,
        launch: hipModuleLaunchKernel,
        launch_cooperative: hipModuleLaunchCooperativeKernel,
        end_capture: hipStreamEndCapture + hipGraphInstantiateWithFlags + hipGraphDestroy,
        launch_graph: hipGraphLaunch,
        destroy_graph: hipGraphExecDestroy,
    }

    fn api(&self) -> ComputeApi {
        ComputeApi::Hip
    }

    fn version(&self) -> Version {
        self.version
    }

    fn quirks(&self) -> Quirks {
        Quirks {
            events_need_their_stream: true,
            hides_faults_from_callbacks: self.version >= SURVIVES_FAULTS,
        }
    }

    fn failure(&self, call: &'static str, code: i32) -> Box<Failure> {
        let kind = match code {
            _ if self.has_faulted() => FailureKind::Fault,
            hipErrorOutOfMemory => FailureKind::OutOfMemory,
            hipErrorNotFound => FailureKind::NotFound,
            hipErrorNotSupported => FailureKind::Unsupported,
            // A launch gives this for a block beyond the kernel's bounds, and the device goes on
            // working.
            hipErrorLaunchFailure if call.contains("Launch") => FailureKind::Other,
            hipErrorLaunchFailure | hipErrorIllegalAddress => FailureKind::Fault,
            hipErrorLaunchTimeOut | hipErrorAssert => FailureKind::Fault,
            _ => FailureKind::Other,
        };
        status_failure(call, code, self.status_name(code), kind)
    }

    fn attribute(&self, device: i32, attribute: DeviceAttribute) -> DriverResult<i32> {
        use DeviceAttribute::*;
        // Older releases refuse to answer for some of the features that they lack.
        let (attribute, may_be_unknown) = match attribute {
            MaxThreadsPerBlock => (hipDeviceAttributeMaxThreadsPerBlock, false),
            MaxBlockX => (hipDeviceAttributeMaxBlockDimX, false),
            MaxBlockY => (hipDeviceAttributeMaxBlockDimY, false),
            MaxBlockZ => (hipDeviceAttributeMaxBlockDimZ, false),
            MaxGridX => (hipDeviceAttributeMaxGridDimX, false),
            MaxGridY => (hipDeviceAttributeMaxGridDimY, false),
            MaxGridZ => (hipDeviceAttributeMaxGridDimZ, false),
            SharedBytesPerBlock => (hipDeviceAttributeMaxSharedMemoryPerBlock, false),
            SharedBytesPerBlockOptIn => (hipDeviceAttributeSharedMemPerBlockOptin, true),
            WarpSize => (hipDeviceAttributeWarpSize, false),
            Multiprocessors => (hipDeviceAttributeMultiprocessorCount, false),
            MaxThreadsPerMultiprocessor => (hipDeviceAttributeMaxThreadsPerMultiProcessor, false),
            Integrated => (hipDeviceAttributeIntegrated, false),
            ManagedMemory => (hipDeviceAttributeManagedMemory, true),
            ConcurrentManagedAccess => (hipDeviceAttributeConcurrentManagedAccess, true),
            CooperativeLaunch => (hipDeviceAttributeCooperativeLaunch, true),
            ClusterLaunch => return Ok(0),
        };
        let mut value = 0;
        // SAFETY: the call only writes `value`.
        match unsafe { call!(self.hipDeviceGetAttribute(&mut value, attribute, device)) } {
            Err(failure) if failure.kind == FailureKind::Fault => Err(failure),
            Err(failure) if may_be_unknown && failure.code == hipErrorInvalidValue => Ok(0),
            asked => asked.map(|()| value),
        }
    }

    fn open(&self, device: i32) -> DriverResult<ContextHandle> {
        Ok(ContextHandle(device as usize))
    }

    unsafe fn close(&self, _device: i32, _context: ContextHandle) -> DriverResult {
        Ok(())
    }

    fn current(&self) -> DriverResult<ContextHandle> {
        let mut device = 0;
        // SAFETY: the call only writes `device`.
        unsafe { call!(self.hipGetDevice(&mut device)) }.map(|()| ContextHandle(device as usize))
    }

    unsafe fn set_current(&self, context: ContextHandle) -> DriverResult {
        // SAFETY: the runtime checks the index.
        unsafe { call!(self.hipSetDevice(index(context))) }
    }

    unsafe fn enable_peer_access(&self, peer: ContextHandle) -> DriverResult {
        let peer = index(peer);
        // SAFETY: the runtime checks the index.
        unsafe {
            call!(self.hipDeviceEnablePeerAccess(peer, 0) or hipErrorPeerAccessAlreadyEnabled)
        }
        .map(drop)
    }

    unsafe fn upload(&self, dst: Address, src: *const c_void, bytes: usize) -> DriverResult {
        // SAFETY: the caller's ranges are valid until this returns.
        unsafe { self.copy_and_wait(Direction::ToDevice, dst, Address::from_ptr(src), bytes) }
    }

    unsafe fn download(&self, dst: *mut c_void, src: Address, bytes: usize) -> DriverResult {
        // SAFETY: the caller's ranges are valid until this returns.
        unsafe { self.copy_and_wait(Direction::ToHost, Address::from_ptr(dst), src, bytes) }
    }

    unsafe fn copy_rows(&self, copy: &RowCopy, stream: StreamHandle) -> DriverResult {
        let RowCopy { direction, dst, dst_pitch, src, src_pitch, row_bytes, rows } = *copy;
        let kind = match direction {
            Direction::ToDevice => hipMemcpyHostToDevice,
            Direction::ToHost => hipMemcpyDeviceToHost,
            Direction::OnDevice => hipMemcpyDeviceToDevice,
        };
        // SAFETY: the caller keeps both ranges allocated.
        unsafe {
            call!(
                self.hipMemcpy2DAsync(
                    dst, dst_pitch, src, src_pitch, row_bytes, rows, kind, stream
                )
            )
        }
    }

    unsafe fn copy_peer(
        &self,
        dst: Peer,
        src: Peer,
        bytes: usize,
        stream: StreamHandle,
    ) -> DriverResult {
        let (to, from) = (index(dst.context), index(src.context));
        // SAFETY: the caller keeps both ranges allocated.
        unsafe { call!(self.hipMemcpyPeerAsync(dst.address, to, src.address, from, bytes, stream)) }
    }

    unsafe fn begin_capture(&self, stream: StreamHandle) -> DriverResult {
        if self.version < CAPTURES_LAUNCHES {
            let what = "the capture of hipModuleLaunchKernel";
            return Err(Failure::missing_symbol(what, Some(CAPTURES_LAUNCHES)));
        }
        // SAFETY: the caller's stream is alive.
        unsafe { call!(self.hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed)) }
    }

    /// The call that takes options ignores them all, and writes no log.
    unsafe fn load_image(&self, image: &[u8], _options: &JitOptions) -> DriverResult<ModuleHandle> {
        #[cfg(target_os = "linux")]
        crate::printf::prepare_for(image);
        let mut module = ModuleHandle(0);
        // SAFETY: the caller vouches for the image.
        unsafe { call!(self.hipModuleLoadData(&mut module, image.as_ptr().cast())) }
            .map(|()| module)
    }
}
