//! Translates the driver contract into calls to `libcuda`.

use std::ffi::{CStr, c_void};
use std::ptr;

use simt_abi::Dim3;
use simt_core::driver::*;
use simt_core::vendor::{
    Calls, Candidate, VendorApi, VendorDriver, if_available, status_failure, text_in,
};
use simt_loader::{Constant, Library};
use simt_types::ComputeApi;

use crate::sys::*;

/// The most that is kept of the log of the driver's compiler.
const JIT_LOG_BYTES: usize = 16 << 10;

/// The most blocks in a cluster that every device with clusters allows without an opt-in.
const PORTABLE_CLUSTER_BLOCKS: u64 = 8;

#[derive(Debug)]
pub(crate) struct Cuda {
    pub symbols: Symbols,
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
    let (initialised, versioned) = unsafe {
        (
            cuda.call(&cuda.symbols.cuInit, |f| f(0)),
            cuda.call(&cuda.symbols.cuDriverGetVersion, |f| f(&mut number)),
        )
    };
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
    Ok(Candidate { driver: Box::new(VendorDriver::new(cuda)), initialised })
}

/// Returns what to do when the driver starts with this status and has no device.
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
    fn list_devices(&mut self) -> DriverResult {
        let mut count = 0;
        // SAFETY: the call only writes `count`.
        unsafe { self.call(&self.symbols.cuDeviceGetCount, |f| f(&mut count)) }?;
        for index in 0..count {
            let mut device = 0;
            // SAFETY: the call only writes `device`.
            unsafe { self.call(&self.symbols.cuDeviceGet, |f| f(&mut device, index)) }?;
            self.devices.push(device);
        }
        Ok(())
    }

    /// Returns an attribute; or 0 from a driver that is older than it, and so than what it stands
    /// for.
    pub fn number(&self, index: i32, attribute: i32) -> DriverResult<i32> {
        let (mut value, device) = (0, self.device(index)?);
        // SAFETY: the call only writes `value`.
        unsafe {
            if attribute >= CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH {
                self.call_unless(
                    CUDA_ERROR_INVALID_VALUE,
                    &self.symbols.cuDeviceGetAttribute,
                    |f| f(&mut value, attribute, device),
                )?;
            } else {
                self.call(&self.symbols.cuDeviceGetAttribute, |f| {
                    f(&mut value, attribute, device)
                })?;
            }
        }
        Ok(value)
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

// SAFETY: each method makes the call that NVIDIA documents to do what the contract says.
unsafe impl VendorApi for Cuda {
    const PINNED_FLAGS: u32 = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP;
    const MANAGED_FLAGS: u32 = CU_MEM_ATTACH_GLOBAL;
    const NON_BLOCKING: u32 = CU_STREAM_NON_BLOCKING;
    const NOT_READY: i32 = CUDA_ERROR_NOT_READY;
    const MAX_GRID_THREADS: Option<u64> = None;

    fn calls(&self) -> Calls {
        let symbols = &self.symbols;
        Calls {
            device_count: symbols.cuDeviceGetCount,
            name: symbols.cuDeviceGetName,
            total_memory: symbols.cuDeviceTotalMem_v2,
            pci_id: symbols.cuDeviceGetPCIBusId,
            can_access_peer: symbols.cuDeviceCanAccessPeer,
            sync_device: symbols.cuCtxSynchronize,
            memory_info: symbols.cuMemGetInfo_v2,
            allocate: symbols.cuMemAlloc_v2,
            allocate_pinned: symbols.cuMemHostAlloc,
            allocate_managed: symbols.cuMemAllocManaged,
            free: symbols.cuMemFree_v2,
            free_pinned: symbols.cuMemFreeHost,
            to_device: symbols.cuMemcpyHtoDAsync_v2,
            to_host: symbols.cuMemcpyDtoHAsync_v2,
            on_device: symbols.cuMemcpyDtoDAsync_v2,
            fill_8: symbols.cuMemsetD8Async,
            fill_16: symbols.cuMemsetD16Async,
            fill_32: symbols.cuMemsetD32Async,
            priority_range: symbols.cuCtxGetStreamPriorityRange,
            create_stream: symbols.cuStreamCreateWithPriority,
            destroy_stream: symbols.cuStreamDestroy_v2,
            sync_stream: symbols.cuStreamSynchronize,
            query_stream: symbols.cuStreamQuery,
            wait_event: symbols.cuStreamWaitEvent,
            add_callback: symbols.cuStreamAddCallback,
            create_event: symbols.cuEventCreate,
            destroy_event: symbols.cuEventDestroy_v2,
            record_event: symbols.cuEventRecord,
            sync_event: symbols.cuEventSynchronize,
            query_event: symbols.cuEventQuery,
            elapsed_ms: symbols.cuEventElapsedTime,
            unload_module: symbols.cuModuleUnload,
            function: symbols.cuModuleGetFunction,
            global: symbols.cuModuleGetGlobal_v2,
            function_attribute: symbols.cuFuncGetAttribute,
            active_blocks: symbols.cuOccupancyMaxActiveBlocksPerMultiprocessor,
            launch: symbols.cuLaunchKernel,
            launch_cooperative: symbols.cuLaunchCooperativeKernel,
        }
    }

    fn target(&self, index: i32) -> DriverResult<String> {
        let major = self.number(index, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = self.number(index, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        Ok(format!("sm_{major}{minor}"))
    }

    fn uuid(&self, device: i32) -> DriverResult<[u8; 16]> {
        let mut uuid = CUuuid::default();
        // SAFETY: the call only writes `uuid`.
        if_available(unsafe {
            self.call(&self.symbols.cuDeviceGetUuid_v2, |f| f(&mut uuid, device))
        })?;
        Ok(uuid.bytes)
    }

    fn device(&self, index: i32) -> DriverResult<i32> {
        let device = usize::try_from(index).ok().and_then(|index| self.devices.get(index));
        device.copied().ok_or_else(|| self.failure("cuDeviceGet", CUDA_ERROR_INVALID_DEVICE))
    }

    fn api(&self) -> ComputeApi {
        ComputeApi::Cuda
    }

    fn version(&self) -> Version {
        self.version
    }

    fn quirks(&self) -> Quirks {
        Quirks {
            queues_small_uploads: true,
            linked_launch_call: Some("cudaLaunchKernel"),
            ..Quirks::default()
        }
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
        unsafe { self.call(&self.symbols.cuDevicePrimaryCtxRetain, |f| f(&mut context, device)) }
            .map(|()| context)
    }

    unsafe fn close(&self, index: i32, _context: ContextHandle) -> DriverResult {
        let device = self.device(index)?;
        // SAFETY: the caller retained the context that this releases.
        unsafe { self.call(&self.symbols.cuDevicePrimaryCtxRelease_v2, |f| f(device)) }
    }

    fn current(&self) -> DriverResult<ContextHandle> {
        let mut context = ContextHandle(0);
        // SAFETY: the call only writes `context`.
        unsafe { self.call(&self.symbols.cuCtxGetCurrent, |f| f(&mut context)) }.map(|()| context)
    }

    unsafe fn set_current(&self, context: ContextHandle) -> DriverResult {
        // SAFETY: the caller's context is alive, or null, which unbinds the thread.
        unsafe { self.call(&self.symbols.cuCtxSetCurrent, |f| f(context)) }
    }

    unsafe fn enable_peer_access(&self, peer: ContextHandle) -> DriverResult {
        // SAFETY: the caller's context is alive.
        unsafe {
            self.call_unless(
                CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED,
                &self.symbols.cuCtxEnablePeerAccess,
                |f| f(peer, 0),
            )
        }
        .map(drop)
    }

    unsafe fn register(&self, device: i32, pages: Address, bytes: usize) -> DriverResult<bool> {
        if self.number(device, CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM)? == 0 {
            return Ok(false);
        }
        let flags = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;
        // SAFETY: the caller keeps the pages mapped until they are unregistered.
        unsafe { self.call(&self.symbols.cuMemHostRegister_v2, |f| f(pages, bytes, flags)) }
            .map(|()| true)
    }

    unsafe fn unregister(&self, pages: Address) -> DriverResult {
        // SAFETY: the caller has registered them.
        unsafe { self.call(&self.symbols.cuMemHostUnregister, |f| f(pages)) }
    }

    fn virtual_memory(&self) -> Option<&dyn VirtualMemory> {
        Some(self)
    }

    unsafe fn upload(&self, dst: Address, src: *const c_void, bytes: usize) -> DriverResult {
        // SAFETY: the caller's ranges are valid, and the call has read `src` when it returns.
        unsafe { self.call(&self.symbols.cuMemcpyHtoD_v2, |f| f(dst, src, bytes)) }
    }

    unsafe fn download(&self, dst: *mut c_void, src: Address, bytes: usize) -> DriverResult {
        // SAFETY: the caller's ranges are valid, and the call has written `dst` when it returns.
        unsafe { self.call(&self.symbols.cuMemcpyDtoH_v2, |f| f(dst, src, bytes)) }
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
        unsafe { self.call(&self.symbols.cuMemcpy2DAsync_v2, |f| f(&copy, stream)) }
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
        unsafe {
            self.call(&self.symbols.cuMemcpyPeerAsync, |f| {
                f(dst.address, to, src.address, from, bytes, stream)
            })
        }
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
        match unsafe {
            self.call(&self.symbols.cuModuleLoadDataEx, |f| {
                f(&mut module, image, count, keys, values)
            })
        } {
            Ok(()) => Ok(module),
            Err(failure) => Err(Box::new(Failure { detail: text_in(&log), ..*failure })),
        }
    }

    unsafe fn reserve_stack(&self, bytes: usize) -> DriverResult {
        let mut now = 0;
        // SAFETY: the device is current, and `now` is there to be written.
        unsafe {
            self.call(&self.symbols.cuCtxGetLimit, |f| f(&mut now, CU_LIMIT_STACK_SIZE))?;
            if now < bytes {
                self.call(&self.symbols.cuCtxSetLimit, |f| f(CU_LIMIT_STACK_SIZE, bytes))?;
            }
        }
        Ok(())
    }

    unsafe fn encode_tensor_map(
        &self,
        map: *mut [u64; 16],
        tiling: &TensorTiling<'_>,
    ) -> DriverResult {
        let TensorTiling { start, element_bytes, extents, stride_bytes, tile, swizzle } = *tiling;
        let element = match element_bytes {
            1 => CU_TENSOR_MAP_DATA_TYPE_UINT8,
            2 => CU_TENSOR_MAP_DATA_TYPE_UINT16,
            4 => CU_TENSOR_MAP_DATA_TYPE_UINT32,
            _ => CU_TENSOR_MAP_DATA_TYPE_UINT64,
        };
        let (rank, steps) = (extents.len() as u32, [1; 5]);
        // SAFETY: the caller's lists have their lengths, and `map` is there to be written.
        unsafe {
            self.call(&self.symbols.cuTensorMapEncodeTiled, |f| {
                f(
                    map.cast(),
                    element,
                    rank,
                    start,
                    extents.as_ptr(),
                    stride_bytes.as_ptr(),
                    tile.as_ptr(),
                    steps.as_ptr(),
                    CU_TENSOR_MAP_INTERLEAVE_NONE,
                    swizzle,
                    CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
                    CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
                )
            })?;
            // For a small tensor, drivers may set a bit that lets Blackwell read past its end. CUTLASS
            // clears it too, and Hopper ignores it.
            let outer = extents[1..]
                .iter()
                .zip(stride_bytes)
                .map(|(n, stride)| (n - 1).saturating_mul(*stride));
            if outer.fold(extents[0] * element_bytes as u64, u64::saturating_add) < 128 << 10 {
                (*map)[1] &= !(1 << 21);
            }
        }
        Ok(())
    }

    unsafe fn allow_shared_bytes(&self, function: FunctionHandle, bytes: u32) -> DriverResult {
        let attribute = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        let bytes = i32::try_from(bytes).unwrap_or(i32::MAX);
        // SAFETY: the caller's function is alive.
        unsafe { self.call(&self.symbols.cuFuncSetAttribute, |f| f(function, attribute, bytes)) }
    }

    unsafe fn launch_clusters(
        &self,
        launch: &Launch,
        cluster: Dim3,
        cooperative: bool,
        stream: StreamHandle,
    ) -> DriverResult {
        let Launch { function, blocks, threads, shared_bytes, args, .. } = *launch;
        let sides = [cluster.x, cluster.y, cluster.z];
        if sides.map(u64::from).into_iter().fold(1, u64::saturating_mul) > PORTABLE_CLUSTER_BLOCKS {
            let attribute = CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED;
            // SAFETY: the caller's function is alive.
            unsafe { self.call(&self.symbols.cuFuncSetAttribute, |f| f(function, attribute, 1)) }?;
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
        unsafe {
            self.call(&self.symbols.cuLaunchKernelEx, |f| {
                f(&config, function, args, ptr::null_mut())
            })
        }
    }
}

fn launch_attribute(id: u32, numbers: &[u32]) -> CUlaunchAttribute {
    let mut attribute = CUlaunchAttribute { id, ..Default::default() };
    attribute.value[..numbers.len()].copy_from_slice(numbers);
    attribute
}
