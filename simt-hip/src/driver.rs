//! Translates the driver contract into calls to `libamdhip64`. HIP's contexts are deprecated, so a
//! device's index stands for its context.

#![expect(non_upper_case_globals, reason = "statuses are matched by the header's names")]

use std::ffi::{CStr, c_void};

use simt_core::driver::*;
use simt_core::vendor::{
    Calls, Candidate, VendorApi, VendorDriver, if_available, status_failure, text_in,
};
use simt_loader::{Constant, Library};
use simt_types::ComputeApi;

use crate::sys::*;

/// Older releases run a cooperative launch on a capturing stream at once.
const CAPTURES_COOPERATIVE_LAUNCHES: Version = Version { major: 7, minor: 0 };
/// Older releases abort the process on a fault. From this one, every later call fails instead.
const SURVIVES_FAULTS: Version = Version { major: 7, minor: 0 };

const NULL_STREAM: StreamHandle = StreamHandle(0);

#[derive(Debug)]
pub(crate) struct Hip {
    pub symbols: Symbols,
    pub version: Version,
}

/// Initialises a library. Whatever comes of that ends the search, since a second runtime would be
/// bound to the first one's copies of the libraries below it.
pub(crate) fn load(library: &Library) -> Result<Candidate, String> {
    // SAFETY: the signatures are those of `hip_runtime_api.h`, and alike from HIP 5 to 7.
    let symbols = unsafe { Symbols::load(library) }?;
    if symbols.hipGetDevicePropertiesR0600.function.is_none()
        && symbols.hipGetDeviceProperties.function.is_none()
    {
        return Err("it lacks hipGetDeviceProperties".to_owned());
    }
    let mut hip = Hip { symbols, version: Version::default() };
    let mut packed = 0;
    // SAFETY: both calls may be made at any time, and only `packed` is written.
    let (started, versioned) = unsafe {
        (
            hip.call(&hip.symbols.hipInit, |f| f(0)),
            hip.call(&hip.symbols.hipRuntimeGetVersion, |f| f(&mut packed)),
        )
    };
    let release = packed.unsigned_abs() / 100_000;
    hip.version = Version { major: release / 100, minor: release % 100 };
    Ok(Candidate { driver: Box::new(VendorDriver::new(hip)), initialised: started.and(versioned) })
}

/// Returns what to do when the runtime starts with this status and has no device.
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
    /// Waits for a copy on the null stream. In HIP 6 the runtime's own blocking copies fail while
    /// any stream in the process captures, and ruin that capture.
    fn finish_copy(&self) -> DriverResult {
        // SAFETY: the null stream is always alive.
        let wait = || unsafe { self.call(&self.symbols.hipStreamSynchronize, |f| f(NULL_STREAM)) };
        // The caller frees its memory next, so a wait that fails is made again.
        wait().inspect_err(|_| drop(wait()))
    }

    /// Returns whether a fault of any card has ended the runtime. Its status does not tell, since
    /// that can be `hipErrorInvalidValue` or `hipErrorUnknown`; but then even the plainest call
    /// fails.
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

// SAFETY: each method makes the call that AMD documents to do what the contract says.
unsafe impl VendorApi for Hip {
    const PINNED_FLAGS: u32 = hipHostMallocPortable | hipHostMallocMapped;
    const MANAGED_FLAGS: u32 = hipMemAttachGlobal;
    const NON_BLOCKING: u32 = hipStreamNonBlocking;
    const NOT_READY: i32 = hipErrorNotReady;
    /// A dispatch packet counts a grid in threads, in 32 bits.
    const MAX_GRID_THREADS: Option<u64> = Some(u32::MAX as u64);

    fn calls(&self) -> Calls {
        let symbols = &self.symbols;
        Calls {
            device_count: symbols.hipGetDeviceCount,
            name: symbols.hipDeviceGetName,
            total_memory: symbols.hipDeviceTotalMem,
            pci_id: symbols.hipDeviceGetPCIBusId,
            can_access_peer: symbols.hipDeviceCanAccessPeer,
            sync_device: symbols.hipDeviceSynchronize,
            memory_info: symbols.hipMemGetInfo,
            allocate: symbols.hipMalloc,
            allocate_pinned: symbols.hipHostMalloc,
            allocate_managed: symbols.hipMallocManaged,
            free: symbols.hipFree,
            free_pinned: symbols.hipHostFree,
            to_device: symbols.hipMemcpyHtoDAsync,
            to_host: symbols.hipMemcpyDtoHAsync,
            on_device: symbols.hipMemcpyDtoDAsync,
            fill_8: symbols.hipMemsetD8Async,
            fill_16: symbols.hipMemsetD16Async,
            fill_32: symbols.hipMemsetD32Async,
            priority_range: symbols.hipDeviceGetStreamPriorityRange,
            create_stream: symbols.hipStreamCreateWithPriority,
            destroy_stream: symbols.hipStreamDestroy,
            sync_stream: symbols.hipStreamSynchronize,
            query_stream: symbols.hipStreamQuery,
            wait_event: symbols.hipStreamWaitEvent,
            add_callback: symbols.hipStreamAddCallback,
            create_event: symbols.hipEventCreateWithFlags,
            destroy_event: symbols.hipEventDestroy,
            record_event: symbols.hipEventRecord,
            sync_event: symbols.hipEventSynchronize,
            query_event: symbols.hipEventQuery,
            elapsed_ms: symbols.hipEventElapsedTime,
            unload_module: symbols.hipModuleUnload,
            function: symbols.hipModuleGetFunction,
            global: symbols.hipModuleGetGlobal,
            function_attribute: symbols.hipFuncGetAttribute,
            active_blocks: symbols.hipModuleOccupancyMaxActiveBlocksPerMultiprocessor,
            launch: symbols.hipModuleLaunchKernel,
            launch_cooperative: symbols.hipModuleLaunchCooperativeKernel,
        }
    }

    /// The only place with the stepping and the features is the struct of properties.
    fn target(&self, device: i32) -> DriverResult<String> {
        // SAFETY: each call writes the layout that goes with its name.
        unsafe {
            if self.symbols.hipGetDevicePropertiesR0600.function.is_some() {
                let mut properties = hipDeviceProp_tR0600::default();
                self.call(&self.symbols.hipGetDevicePropertiesR0600, |f| {
                    f(&mut properties, device)
                })?;
                Ok(text_in(&properties.gcnArchName))
            } else {
                let mut properties = hipDeviceProp_tR0000::default();
                self.call(&self.symbols.hipGetDeviceProperties, |f| f(&mut properties, device))?;
                Ok(text_in(&properties.gcnArchName))
            }
        }
    }

    fn uuid(&self, device: i32) -> DriverResult<[u8; 16]> {
        let mut uuid = hipUUID::default();
        // SAFETY: the call only writes `uuid`.
        if_available(unsafe {
            self.call(&self.symbols.hipDeviceGetUuid, |f| f(&mut uuid, device))
        })?;
        Ok(uuid.bytes)
    }

    /// From HIP 7 a failure stays until it is asked for, and another library would take it for
    /// its own.
    fn forget_status(&self) {
        // SAFETY: the call only resets this thread's last status.
        let _ = unsafe { self.symbols.hipGetLastError() };
    }

    unsafe fn check_cooperative(&self, stream: StreamHandle) -> DriverResult {
        let mut status = hipStreamCaptureStatusNone;
        // The null stream never captures, and asking about it is an error while others do.
        if self.version < CAPTURES_COOPERATIVE_LAUNCHES && stream != NULL_STREAM {
            // SAFETY: the caller's stream is alive, and the call only writes `status`.
            if_available(unsafe {
                self.call(&self.symbols.hipStreamIsCapturing, |f| f(stream, &mut status))
            })?;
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
            unsafe {
                self.call(&self.symbols.hipMemcpyHtoDAsync, |f| {
                    f(dst.offset(offset), src, 1, stream)
                })
            }?;
        }
        Ok(true)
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
            device_waits_ruin_every_capture: true,
            linked_launch_call: Some("hipLaunchKernel"),
            ..Quirks::default()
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
        match unsafe {
            self.call(&self.symbols.hipDeviceGetAttribute, |f| f(&mut value, attribute, device))
        } {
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
        unsafe { self.call(&self.symbols.hipGetDevice, |f| f(&mut device)) }
            .map(|()| ContextHandle(device as usize))
    }

    unsafe fn set_current(&self, context: ContextHandle) -> DriverResult {
        // SAFETY: the runtime checks the index.
        unsafe { self.call(&self.symbols.hipSetDevice, |f| f(index(context))) }
    }

    unsafe fn enable_peer_access(&self, peer: ContextHandle) -> DriverResult {
        let peer = index(peer);
        // SAFETY: the runtime checks the index.
        unsafe {
            self.call_unless(
                hipErrorPeerAccessAlreadyEnabled,
                &self.symbols.hipDeviceEnablePeerAccess,
                |f| f(peer, 0),
            )
        }
        .map(drop)
    }

    // HIP has the calls, but they cannot be trusted. `hipMemMap` and `hipMemUnmap` wait for the null
    // stream and report no failure. In ROCm 7.2 `hipMemSetAccess` still refuses a range that has
    // grown, and on gfx1201 a kernel can lose its stores to memory that has just been mapped.
    fn virtual_memory(&self) -> Option<&dyn VirtualMemory> {
        None
    }

    unsafe fn upload(&self, dst: Address, src: *const c_void, bytes: usize) -> DriverResult {
        // SAFETY: the caller's ranges are valid until the wait ends, and HIP takes pageable memory.
        unsafe {
            self.call(&self.symbols.hipMemcpyHtoDAsync, |f| f(dst, src, bytes, NULL_STREAM))
        }?;
        self.finish_copy()
    }

    unsafe fn download(&self, dst: *mut c_void, src: Address, bytes: usize) -> DriverResult {
        // SAFETY: the caller's ranges are valid until the wait ends, and HIP takes pageable memory.
        unsafe {
            self.call(&self.symbols.hipMemcpyDtoHAsync, |f| f(dst, src, bytes, NULL_STREAM))
        }?;
        self.finish_copy()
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
            self.call(&self.symbols.hipMemcpy2DAsync, |f| {
                f(dst, dst_pitch, src, src_pitch, row_bytes, rows, kind, stream)
            })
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
        unsafe {
            self.call(&self.symbols.hipMemcpyPeerAsync, |f| {
                f(dst.address, to, src.address, from, bytes, stream)
            })
        }
    }

    /// The call that takes options ignores them all, and writes no log.
    unsafe fn load_image(&self, image: &[u8], _options: &JitOptions) -> DriverResult<ModuleHandle> {
        #[cfg(target_os = "linux")]
        crate::printf::prepare_for(image);
        let mut module = ModuleHandle(0);
        // SAFETY: the caller vouches for the image.
        unsafe {
            self.call(&self.symbols.hipModuleLoadData, |f| f(&mut module, image.as_ptr().cast()))
        }
        .map(|()| module)
    }
}
