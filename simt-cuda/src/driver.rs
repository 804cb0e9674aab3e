//! Translates the driver contract into calls to `libcuda`.

use std::ffi::{CStr, c_void};
use std::ptr;

use simt_abi::Dim3;
use simt_core::driver::*;
use simt_core::vendor::{Candidate, VendorDriver, call, shared_methods, status_failure, text_in};
use simt_loader::{Constant, Library};
use simt_types::ComputeApi;

use crate::sys::*;

/// The most that is kept of the log of the driver's compiler.
const JIT_LOG_BYTES: usize = 16 << 10;

/// The most blocks in a cluster that every device with clusters takes unasked.
const PORTABLE_CLUSTER_BLOCKS: u64 = 8;

#[derive(Debug)]
struct Cuda {
    symbols: Symbols,
    version: Version,
    /// The driver's handle for each index.
    devices: Vec<i32>,
}

/// Initialises a library, unless a better one may lie further on.
pub(crate) fn load(library: &Library) -> Result<Candidate, String> {
    // SAFETY: the signatures are those of `cuda.h`, which NVIDIA never changes under one name.
    let symbols = unsafe { Symbols::load(library) }?;
    let mut cuda = Cuda { symbols, version: Version::default(), devices: Vec::new() };
    let mut number = 0;
    // SAFETY: both calls may be made at any time, and only `number` is written.
    let (initialised, versioned) =
        unsafe { (call!(cuda.cuInit(0)), call!(cuda.cuDriverGetVersion(&mut number))) };
    if let Err(failure) = &initialised {
        match failure.code {
            CUDA_ERROR_STUB_LIBRARY => return Err(format!("it is the toolkit's stub ({failure})")),
            // Containers often put a compatibility package ahead of the machine's own driver.
            CUDA_ERROR_SYSTEM_DRIVER_MISMATCH | CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE => {
                return Err(format!(
                    "it does not match the kernel module, as happens until the reboot after an \
                     update ({failure})"
                ));
            }
            _ => {}
        }
    }
    let number = number.unsigned_abs();
    cuda.version = Version { major: number / 1000, minor: number % 1000 / 10 };
    let initialised = initialised.and(versioned).and_then(|()| cuda.list_devices());
    Ok(Candidate { driver: Box::new(cuda), initialised })
}

/// What to do when the driver starts with this status and has no device.
pub(crate) fn advice(code: i32) -> &'static str {
    match code {
        CUDA_ERROR_SYSTEM_NOT_READY => "start NVIDIA's fabric manager",
        CUDA_ERROR_NOT_INITIALIZED => {
            "a child cannot use CUDA once its parent has, so spawn it instead of forking"
        }
        CUDA_ERROR_UNKNOWN => "load the nvidia_uvm kernel module, or reload it after a suspend",
        _ => "check that `nvidia-smi` lists a card (a container must be given one)",
    }
}

impl Cuda {
    const MAX_GRID_THREADS: Option<u64> = None;

    fn list_devices(&mut self) -> DriverResult {
        for index in 0..self.device_count()? {
            let mut device = 0;
            // SAFETY: the call only writes `device`.
            unsafe { call!(self.cuDeviceGet(&mut device, index)) }?;
            self.devices.push(device);
        }
        Ok(())
    }

    /// An attribute; or 0 from a driver that is older than it, and so than what it stands for.
    fn number(&self, index: i32, attribute: i32) -> DriverResult<i32> {
        let (mut value, device) = (0, self.device(index)?);
        // SAFETY: the call only writes `value`.
        unsafe {
            if attribute >= CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH {
                call!(self.cuDeviceGetAttribute(&mut value, attribute, device)
                    or CUDA_ERROR_INVALID_VALUE)?;
            } else {
                call!(self.cuDeviceGetAttribute(&mut value, attribute, device))?;
            }
        }
        Ok(value)
    }

    fn target(&self, index: i32) -> DriverResult<String> {
        let major = self.number(index, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = self.number(index, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        Ok(format!("sm_{major}{minor}"))
    }

    fn status_name(&self, code: i32) -> Option<String> {
        // The tables come first, since a callback, which may not call the driver, gets faults.
        if let Some(name) = Constant::name_of(FAULTS, code).or(Constant::name_of(STATUSES, code)) {
            return Some(name.to_owned());
        }
        let mut name = ptr::null();
        // SAFETY: the call leaves `name` null or points it to a static string.
        unsafe {
            self.symbols.cuGetErrorName(code, &mut name).ok()?;
            (!name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy().into_owned())
        }
    }
}

impl VendorDriver for Cuda {
    fn device(&self, index: i32) -> DriverResult<i32> {
        let device = usize::try_from(index).ok().and_then(|index| self.devices.get(index));
        device.copied().ok_or_else(|| self.failure("cuDeviceGet", CUDA_ERROR_INVALID_DEVICE))
    }
}

// SAFETY: each method makes the call that NVIDIA documents to do what the contract says, and every
// stream is made non-blocking.
unsafe impl Driver for Cuda {
    shared_methods! {
        device_count: cuDeviceGetCount,
        identity: cuDeviceGetName + cuDeviceTotalMem_v2 + cuDeviceGetUuid_v2(CUuuid)
            + cuDeviceGetPCIBusId,
        can_access_peer: cuDeviceCanAccessPeer,
        sync_device: cuCtxSynchronize,
        memory_info: cuMemGetInfo_v2,
        allocate: cuMemAlloc_v2
            + cuMemHostAlloc(CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP)
            + cuMemAllocManaged(CU_MEM_ATTACH_GLOBAL),
        free: cuMemFree_v2 + cuMemFreeHost,
        copy: cuMemcpyHtoDAsync_v2 + cuMemcpyDtoHAsync_v2 + cuMemcpyDtoDAsync_v2,
        fill: cuMemsetD8Async + cuMemsetD16Async + cuMemsetD32Async,
        priority_range: cuCtxGetStreamPriorityRange,
        create_stream: cuStreamCreateWithPriority(CU_STREAM_NON_BLOCKING),
        destroy_stream: cuStreamDestroy_v2,
        sync_stream: cuStreamSynchronize,
        query_stream: cuStreamQuery or CUDA_ERROR_NOT_READY,
        wait_event: cuStreamWaitEvent,
        add_callback: cuStreamAddCallback,
        create_event: cuEventCreate,
        destroy_event: cuEventDestroy_v2,
        record_event: cuEventRecord,
        sync_event: cuEventSynchronize,
        query_event: cuEventQuery,
        elapsed_ms: cuEventElapsedTime,
        unload_module: cuModuleUnload,
        function: cuModuleGetFunction,
        global: cuModuleGetGlobal_v2,
        function_attribute: cuFuncGetAttribute,
        active_blocks: cuOccupancyMaxActiveBlocksPerMultiprocessor,
        launch: cuLaunchKernel,
        launch_cooperative: cuLaunchCooperativeKernel,
        end_capture: cuStreamEndCapture + cuGraphInstantiateWithFlags + cuGraphDestroy,
        launch_graph: cuGraphLaunch,
        destroy_graph: cuGraphExecDestroy,
    }

    fn api(&self) -> ComputeApi {
        ComputeApi::Cuda
    }

    fn version(&self) -> Version {
        self.version
    }

    fn failure(&self, call: &'static str, code: i32) -> Box<Failure> {
        let kind = match code {
            CUDA_ERROR_OUT_OF_MEMORY => FailureKind::OutOfMemory,
            CUDA_ERROR_NOT_FOUND => FailureKind::NotFound,
            CUDA_ERROR_NOT_SUPPORTED => FailureKind::Unsupported,
            _ if Constant::name_of(FAULTS, code).is_some() => FailureKind::Fault,
            _ => FailureKind::Other,
        };
        status_failure(call, code, self.status_name(code), kind)
    }

    fn attribute(&self, device: i32, attribute: DeviceAttribute) -> DriverResult<i32> {
        use DeviceAttribute::*;
        let attribute = match attribute {
            MaxThreadsPerBlock => CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
            MaxBlockX => CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X,
            MaxBlockY => CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y,
            MaxBlockZ => CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z,
            MaxGridX => CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X,
            MaxGridY => CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y,
            MaxGridZ => CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z,
            SharedBytesPerBlock => CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK,
            SharedBytesPerBlockOptIn => CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
            WarpSize => CU_DEVICE_ATTRIBUTE_WARP_SIZE,
            Multiprocessors => CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
            MaxThreadsPerMultiprocessor => CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR,
            Integrated => CU_DEVICE_ATTRIBUTE_INTEGRATED,
            ManagedMemory => CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY,
            ConcurrentManagedAccess => CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS,
            CooperativeLaunch => CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH,
            ClusterLaunch => CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH,
        };
        self.number(device, attribute)
    }

    fn open(&self, index: i32) -> DriverResult<ContextHandle> {
        let (mut context, device) = (ContextHandle(0), self.device(index)?);
        // SAFETY: the call only writes `context`.
        unsafe { call!(self.cuDevicePrimaryCtxRetain(&mut context, device)) }.map(|()| context)
    }

    unsafe fn close(&self, index: i32, _context: ContextHandle) -> DriverResult {
        let device = self.device(index)?;
        // SAFETY: the caller holds the share that this gives up.
        unsafe { call!(self.cuDevicePrimaryCtxRelease_v2(device)) }
    }

    fn current(&self) -> DriverResult<ContextHandle> {
        let mut context = ContextHandle(0);
        // SAFETY: the call only writes `context`.
        unsafe { call!(self.cuCtxGetCurrent(&mut context)) }.map(|()| context)
    }

    unsafe fn set_current(&self, context: ContextHandle) -> DriverResult {
        // SAFETY: the caller's context is alive, or null, which unbinds the thread.
        unsafe { call!(self.cuCtxSetCurrent(context)) }
    }

    unsafe fn enable_peer_access(&self, peer: ContextHandle) -> DriverResult {
        // SAFETY: the caller's context is alive.
        unsafe {
            call!(self.cuCtxEnablePeerAccess(peer, 0) or CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED)
        }
        .map(drop)
    }

    unsafe fn upload(&self, dst: Address, src: *const c_void, bytes: usize) -> DriverResult {
        // SAFETY: the caller's ranges are valid, and the call has read `src` when it returns.
        unsafe { call!(self.cuMemcpyHtoD_v2(dst, src, bytes)) }
    }

    unsafe fn download(&self, dst: *mut c_void, src: Address, bytes: usize) -> DriverResult {
        // SAFETY: the caller's ranges are valid, and the call has written `dst` when it returns.
        unsafe { call!(self.cuMemcpyDtoH_v2(dst, src, bytes)) }
    }

    unsafe fn copy_rows(&self, copy: &RowCopy, stream: StreamHandle) -> DriverResult {
        // The driver tells device, pinned and managed memory apart by their addresses.
        let copy = CUDA_MEMCPY2D {
            srcMemoryType: CU_MEMORYTYPE_UNIFIED,
            srcDevice: copy.src,
            srcPitch: copy.src_pitch,
            dstMemoryType: CU_MEMORYTYPE_UNIFIED,
            dstDevice: copy.dst,
            dstPitch: copy.dst_pitch,
            WidthInBytes: copy.row_bytes,
            Height: copy.rows,
            ..Default::default()
        };
        // SAFETY: the caller keeps both ranges allocated.
        unsafe { call!(self.cuMemcpy2DAsync_v2(&copy, stream)) }
    }

    unsafe fn copy_peer(
        &self,
        dst: Peer,
        src: Peer,
        bytes: usize,
        stream: StreamHandle,
    ) -> DriverResult {
        let (to, from) = (dst.context, src.context);
        // SAFETY: the caller keeps both ranges allocated, and so both contexts alive.
        unsafe { call!(self.cuMemcpyPeerAsync(dst.address, to, src.address, from, bytes, stream)) }
    }

    unsafe fn load_image(&self, image: &[u8], options: &JitOptions) -> DriverResult<ModuleHandle> {
        let mut log = vec![0; JIT_LOG_BYTES];
        // A number is passed in place of a pointer.
        let number = |value: u32| ptr::without_provenance_mut::<c_void>(value as usize);
        let (mut keys, mut values): (Vec<_>, Vec<_>) = [
            (CU_JIT_ERROR_LOG_BUFFER, Some(log.as_mut_ptr().cast())),
            (CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, Some(number(JIT_LOG_BYTES as u32))),
            (CU_JIT_MAX_REGISTERS, options.max_registers.map(number)),
            (CU_JIT_OPTIMIZATION_LEVEL, options.optimization_level.map(number)),
            (CU_JIT_GENERATE_LINE_INFO, options.line_info.then_some(number(1))),
        ]
        .into_iter()
        .filter_map(|(key, value)| Some((key, value?)))
        .unzip();
        let (mut module, image) = (ModuleHandle(0), image.as_ptr().cast());
        let (count, keys, values) = (keys.len() as u32, keys.as_mut_ptr(), values.as_mut_ptr());
        // SAFETY: the caller vouches for the image, and the log is as long as its option says.
        match unsafe { call!(self.cuModuleLoadDataEx(&mut module, image, count, keys, values)) } {
            Ok(()) => Ok(module),
            Err(failure) => Err(Box::new(Failure { detail: text_in(&log), ..*failure })),
        }
    }

    unsafe fn allow_shared_bytes(&self, function: FunctionHandle, bytes: u32) -> DriverResult {
        let attribute = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        let bytes = i32::try_from(bytes).unwrap_or(i32::MAX);
        // SAFETY: the caller's function is alive.
        unsafe { call!(self.cuFuncSetAttribute(function, attribute, bytes)) }
    }

    unsafe fn begin_capture(&self, stream: StreamHandle) -> DriverResult {
        // SAFETY: the caller's stream is alive.
        unsafe { call!(self.cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_RELAXED)) }
    }

    unsafe fn launch_clusters(
        &self,
        launch: &Launch,
        cluster: Dim3,
        cooperative: bool,
        stream: StreamHandle,
    ) -> DriverResult {
        let Launch { function, blocks, threads, shared_bytes, args } = *launch;
        let sides = [cluster.x, cluster.y, cluster.z];
        if sides.map(u64::from).into_iter().fold(1, u64::saturating_mul) > PORTABLE_CLUSTER_BLOCKS {
            let attribute = CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED;
            // SAFETY: the caller's function is alive.
            unsafe { call!(self.cuFuncSetAttribute(function, attribute, 1)) }?;
        }
        let mut attributes = [
            launch_attribute(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, &sides),
            launch_attribute(CU_LAUNCH_ATTRIBUTE_COOPERATIVE, &[1]),
        ];
        let config = CUlaunchConfig {
            gridDimX: blocks.x,
            gridDimY: blocks.y,
            gridDimZ: blocks.z,
            blockDimX: threads.x,
            blockDimY: threads.y,
            blockDimZ: threads.z,
            sharedMemBytes: shared_bytes,
            hStream: stream,
            attrs: attributes.as_mut_ptr(),
            numAttrs: if cooperative { 2 } else { 1 },
        };
        // SAFETY: the caller vouches for the launch, and the driver copies `config` at once.
        unsafe { call!(self.cuLaunchKernelEx(&config, function, args, ptr::null_mut())) }
    }
}

fn launch_attribute(id: u32, numbers: &[u32]) -> CUlaunchAttribute {
    let mut attribute = CUlaunchAttribute { id, ..Default::default() };
    attribute.value[..numbers.len()].copy_from_slice(numbers);
    attribute
}
