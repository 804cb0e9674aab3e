//! What simt assumes of `cuda.h`.
//!
//! The header renames calls with macros, and the bare name of a `_v2` call is its old ABI, so each
//! name here is the exported one. A higher suffix is not better: it has other parameters.

use std::ffi::{c_char, c_void};

use simt_core::device::Swizzle;
use simt_core::driver::{
    Address, Callback, ContextHandle, EventHandle, EventKind, FunctionAttribute, FunctionHandle,
    GraphHandle, ModuleHandle, NodeHandle, RecordingHandle, StreamHandle,
};
use simt_loader::{Declarations, constants, structs, symbols};

/// All declarations of this file, as data.
pub const DECLARATIONS: Declarations = Declarations {
    functions: Symbols::FUNCTIONS,
    constants: &[STATUSES, FAULTS, VALUES, SHARED_VALUES],
    structs: STRUCTS,
};

symbols! {
    /// The driver's functions. Those that are required are what it takes to run one kernel.
    pub(crate) struct Symbols;

    fn cuInit(flags: u32);
    fn cuDriverGetVersion(version: *mut i32);
    #[optional] fn cuGetErrorName(code: i32, name: *mut *const c_char);

    fn cuDeviceGetCount(count: *mut i32);
    fn cuDeviceGet(device: *mut i32, index: i32);
    fn cuDeviceGetName(name: *mut u8, len: i32, device: i32);
    fn cuDeviceGetAttribute(value: *mut i32, attribute: i32, device: i32);
    fn cuDeviceTotalMem_v2(bytes: *mut usize, device: i32);
    #[since(4, 1)] fn cuDeviceGetPCIBusId(id: *mut u8, len: i32, device: i32);
    #[since(11, 4)] fn cuDeviceGetUuid_v2(uuid: *mut CUuuid, device: i32);
    #[since(4, 0)] fn cuDeviceCanAccessPeer(can: *mut i32, device: i32, peer: i32);

    fn cuDevicePrimaryCtxRetain(context: *mut ContextHandle, device: i32);
    #[since(11, 0)] fn cuDevicePrimaryCtxRelease_v2(device: i32);
    fn cuCtxGetCurrent(context: *mut ContextHandle);
    fn cuCtxSetCurrent(context: ContextHandle);
    fn cuCtxSynchronize();
    #[since(3, 1)] fn cuCtxGetLimit(value: *mut usize, limit: i32);
    #[since(3, 1)] fn cuCtxSetLimit(limit: i32, value: usize);
    #[since(4, 0)] fn cuCtxEnablePeerAccess(peer: ContextHandle, flags: u32);
    #[since(5, 5)] fn cuCtxGetStreamPriorityRange(least: *mut i32, most: *mut i32);

    fn cuMemAlloc_v2(address: *mut Address, bytes: usize);
    fn cuMemFree_v2(address: Address);
    #[since(3, 2)] fn cuMemGetInfo_v2(free: *mut usize, total: *mut usize);
    #[since(2, 2)] fn cuMemHostAlloc(address: *mut Address, bytes: usize, flags: u32);
    #[since(2, 0)] fn cuMemFreeHost(address: Address);
    #[since(6, 5)] fn cuMemHostRegister_v2(address: Address, bytes: usize, flags: u32);
    #[since(4, 0)] fn cuMemHostUnregister(address: Address);
    #[since(6, 0)] fn cuMemAllocManaged(address: *mut Address, bytes: usize, flags: u32);

    #[since(10, 2)]
    fn cuMemGetAllocationGranularity(bytes: *mut usize, of: *const CUmemAllocationProp, which: i32);
    #[since(10, 2)]
    fn cuMemAddressReserve(
        address: *mut Address, bytes: usize, align: usize, hint: Address, flags: u64,
    );
    #[since(10, 2)] fn cuMemAddressFree(address: Address, bytes: usize);
    #[since(10, 2)]
    fn cuMemCreate(handle: *mut u64, bytes: usize, kind: *const CUmemAllocationProp, flags: u64);
    #[since(10, 2)] fn cuMemRelease(handle: u64);
    #[since(10, 2)]
    fn cuMemMap(address: Address, bytes: usize, offset: usize, handle: u64, flags: u64);
    #[since(10, 2)] fn cuMemUnmap(address: Address, bytes: usize);
    #[since(10, 2)]
    fn cuMemSetAccess(address: Address, bytes: usize, users: *const CUmemAccessDesc, count: usize);

    fn cuMemcpyHtoD_v2(dst: Address, src: *const c_void, bytes: usize);
    fn cuMemcpyDtoH_v2(dst: *mut c_void, src: Address, bytes: usize);
    #[since(3, 2)]
    fn cuMemcpyHtoDAsync_v2(dst: Address, src: *const c_void, bytes: usize, stream: StreamHandle);
    #[since(3, 2)]
    fn cuMemcpyDtoHAsync_v2(dst: *mut c_void, src: Address, bytes: usize, stream: StreamHandle);
    #[since(3, 2)]
    fn cuMemcpyDtoDAsync_v2(dst: Address, src: Address, bytes: usize, stream: StreamHandle);
    #[since(3, 2)] fn cuMemcpy2DAsync_v2(copy: *const CUDA_MEMCPY2D, stream: StreamHandle);
    #[since(4, 0)]
    fn cuMemcpyPeerAsync(
        dst: Address, dst_context: ContextHandle, src: Address, src_context: ContextHandle,
        bytes: usize, stream: StreamHandle,
    );
    fn cuMemsetD8Async(dst: Address, value: u8, count: usize, stream: StreamHandle);
    #[since(3, 2)] fn cuMemsetD16Async(dst: Address, value: u16, count: usize, stream: StreamHandle);
    #[since(3, 2)] fn cuMemsetD32Async(dst: Address, value: u32, count: usize, stream: StreamHandle);

    #[since(5, 5)] fn cuStreamCreateWithPriority(stream: *mut StreamHandle, flags: u32, priority: i32);
    #[since(4, 0)] fn cuStreamDestroy_v2(stream: StreamHandle);
    fn cuStreamSynchronize(stream: StreamHandle);
    #[since(2, 0)] fn cuStreamQuery(stream: StreamHandle);
    #[since(3, 2)] fn cuStreamWaitEvent(stream: StreamHandle, event: EventHandle, flags: u32);
    #[since(5, 0)]
    fn cuStreamAddCallback(stream: StreamHandle, callback: Callback, data: *mut c_void, flags: u32);

    fn cuEventCreate(event: *mut EventHandle, flags: u32);
    fn cuEventDestroy_v2(event: EventHandle);
    fn cuEventRecord(event: EventHandle, stream: StreamHandle);
    fn cuEventSynchronize(event: EventHandle);
    #[since(2, 0)] fn cuEventQuery(event: EventHandle);
    #[since(2, 0)] fn cuEventElapsedTime(ms: *mut f32, start: EventHandle, end: EventHandle);

    fn cuModuleLoadDataEx(
        module: *mut ModuleHandle, image: *const c_void,
        count: u32, options: *mut i32, values: *mut *mut c_void,
    );
    fn cuModuleUnload(module: ModuleHandle);
    fn cuModuleGetFunction(function: *mut FunctionHandle, module: ModuleHandle, name: *const c_char);
    #[since(3, 2)]
    fn cuModuleGetGlobal_v2(
        address: *mut Address, bytes: *mut usize, module: ModuleHandle, name: *const c_char,
    );
    fn cuFuncGetAttribute(value: *mut i32, attribute: i32, function: FunctionHandle);
    #[since(9, 0)] fn cuFuncSetAttribute(function: FunctionHandle, attribute: i32, value: i32);
    #[since(6, 5)]
    fn cuOccupancyMaxActiveBlocksPerMultiprocessor(
        blocks: *mut i32, function: FunctionHandle, threads: i32, shared_bytes: usize,
    );

    fn cuLaunchKernel(
        function: FunctionHandle, grid_x: u32, grid_y: u32, grid_z: u32, x: u32, y: u32, z: u32,
        shared_bytes: u32, stream: StreamHandle, args: *mut *mut c_void, extra: *mut *mut c_void,
    );
    #[since(9, 0)]
    fn cuLaunchCooperativeKernel(
        function: FunctionHandle, grid_x: u32, grid_y: u32, grid_z: u32, x: u32, y: u32, z: u32,
        shared_bytes: u32, stream: StreamHandle, args: *mut *mut c_void,
    );
    #[since(11, 6)]
    fn cuLaunchKernelEx(
        config: *const CUlaunchConfig, function: FunctionHandle,
        args: *mut *mut c_void, extra: *mut *mut c_void,
    );

    #[since(12, 0)]
    fn cuTensorMapEncodeTiled(
        map: *mut c_void, element: u32, rank: u32, start: Address, extents: *const u64,
        strides: *const u64, tile: *const u32, steps: *const u32,
        interleave: u32, swizzle: u32, promotion: u32, fill: u32,
    );

    #[since(10, 1)] fn cuStreamBeginCapture_v2(stream: StreamHandle, mode: i32);
    #[since(11, 3)]
    fn cuStreamGetCaptureInfo_v2(
        stream: StreamHandle, status: *mut i32, id: *mut u64, recording: *mut RecordingHandle,
        tails: *mut *const NodeHandle, len: *mut usize,
    );
    #[since(12, 3)]
    fn cuStreamGetCaptureInfo_v3(
        stream: StreamHandle, status: *mut i32, id: *mut u64, recording: *mut RecordingHandle,
        tails: *mut *const NodeHandle, edges: *mut *const CUgraphEdgeData, len: *mut usize,
    );
    #[since(11, 3)]
    fn cuStreamUpdateCaptureDependencies(
        stream: StreamHandle, tails: *const NodeHandle, len: usize, flags: u32,
    );
    #[since(12, 3)]
    fn cuStreamUpdateCaptureDependencies_v2(
        stream: StreamHandle, tails: *const NodeHandle, edges: *const CUgraphEdgeData,
        len: usize, flags: u32,
    );
    #[since(10, 0)] fn cuStreamEndCapture(stream: StreamHandle, recording: *mut RecordingHandle);
    #[since(10, 0)]
    fn cuGraphGetNodes(recording: RecordingHandle, nodes: *mut NodeHandle, len: *mut usize);
    #[since(10, 0)]
    fn cuGraphNodeGetDependencies(node: NodeHandle, dependencies: *mut NodeHandle, len: *mut usize);
    #[since(10, 0)]
    fn cuGraphAddDependencies(
        recording: RecordingHandle, from: *const NodeHandle, to: *const NodeHandle, len: usize,
    );
    #[since(10, 0)]
    fn cuGraphKernelNodeSetParams(node: NodeHandle, params: *const CUDA_KERNEL_NODE_PARAMS_v1);
    #[since(11, 4)]
    fn cuGraphInstantiateWithFlags(graph: *mut GraphHandle, recording: RecordingHandle, flags: u64);
    #[since(10, 0)] fn cuGraphDestroy(recording: RecordingHandle);
    #[since(10, 1)]
    fn cuGraphExecKernelNodeSetParams(
        graph: GraphHandle, node: NodeHandle, params: *const CUDA_KERNEL_NODE_PARAMS_v1,
    );
    #[since(10, 0)] fn cuGraphLaunch(graph: GraphHandle, stream: StreamHandle);
    #[since(10, 0)] fn cuGraphExecDestroy(graph: GraphHandle);
}

constants! {
    /// The statuses that simt acts on, or that a library which cannot name any may return.
    pub(crate) const STATUSES;
    CUDA_ERROR_INVALID_VALUE: i32 = 1;
    CUDA_ERROR_OUT_OF_MEMORY: i32 = 2;
    CUDA_ERROR_NOT_INITIALIZED: i32 = 3;
    CUDA_ERROR_DEINITIALIZED: i32 = 4;
    CUDA_ERROR_STUB_LIBRARY: i32 = 34;
    CUDA_ERROR_NO_DEVICE: i32 = 100;
    CUDA_ERROR_INVALID_DEVICE: i32 = 101;
    CUDA_ERROR_NOT_FOUND: i32 = 500;
    CUDA_ERROR_NOT_READY: i32 = 600;
    CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED: i32 = 704;
    CUDA_ERROR_NOT_SUPPORTED: i32 = 801;
    CUDA_ERROR_SYSTEM_NOT_READY: i32 = 802;
    CUDA_ERROR_SYSTEM_DRIVER_MISMATCH: i32 = 803;
    CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE: i32 = 804;
    CUDA_ERROR_UNKNOWN: i32 = 999;
}

constants! {
    /// The statuses after which, the header says, the process must be restarted.
    pub(crate) const FAULTS;
    CUDA_ERROR_CONTAINED: i32 = 226;
    CUDA_ERROR_ILLEGAL_ADDRESS: i32 = 700;
    CUDA_ERROR_LAUNCH_TIMEOUT: i32 = 702;
    CUDA_ERROR_ASSERT: i32 = 710;
    CUDA_ERROR_HARDWARE_STACK_ERROR: i32 = 714;
    CUDA_ERROR_ILLEGAL_INSTRUCTION: i32 = 715;
    CUDA_ERROR_MISALIGNED_ADDRESS: i32 = 716;
    CUDA_ERROR_INVALID_ADDRESS_SPACE: i32 = 717;
    CUDA_ERROR_INVALID_PC: i32 = 718;
    CUDA_ERROR_LAUNCH_FAILED: i32 = 719;
    CUDA_ERROR_TENSOR_MEMORY_LEAK: i32 = 721;
    CUDA_ERROR_MPS_CLIENT_TERMINATED: i32 = 810;
    CUDA_ERROR_EXTERNAL_DEVICE: i32 = 911;
}

constants! {
    pub(crate) const VALUES;
    CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: i32 = 1;
    CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X: i32 = 2;
    CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y: i32 = 3;
    CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z: i32 = 4;
    CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: i32 = 5;
    CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y: i32 = 6;
    CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: i32 = 7;
    CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: i32 = 8;
    CU_DEVICE_ATTRIBUTE_WARP_SIZE: i32 = 10;
    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: i32 = 16;
    CU_DEVICE_ATTRIBUTE_INTEGRATED: i32 = 18;
    CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: i32 = 39;
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: i32 = 75;
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: i32 = 76;
    CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY: i32 = 83;
    CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS: i32 = 89;
    CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM: i32 = 91;
    CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH: i32 = 95;
    CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: i32 = 97;
    CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED: i32 = 102;
    CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED: i32 = 110;
    CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH: i32 = 120;

    CU_MEMHOSTALLOC_PORTABLE: u32 = 1;
    CU_MEMHOSTALLOC_DEVICEMAP: u32 = 2;
    CU_MEMHOSTREGISTER_PORTABLE: u32 = 1;
    CU_MEMHOSTREGISTER_DEVICEMAP: u32 = 2;
    CU_MEM_ATTACH_GLOBAL: u32 = 1;
    CU_MEM_ALLOCATION_TYPE_PINNED: u32 = 1;
    CU_MEM_LOCATION_TYPE_DEVICE: u32 = 1;
    CU_MEM_ACCESS_FLAGS_PROT_READWRITE: u32 = 3;
    CU_MEM_ALLOC_GRANULARITY_RECOMMENDED: i32 = 1;
    CU_MEMORYTYPE_UNIFIED: u32 = 4;
    CU_STREAM_NON_BLOCKING: u32 = 1;
    CU_STREAM_CAPTURE_MODE_RELAXED: i32 = 2;
    CU_STREAM_SET_CAPTURE_DEPENDENCIES: u32 = 1;
    CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC: u8 = 1;
    CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC: u8 = 1;

    CU_JIT_MAX_REGISTERS: i32 = 0;
    CU_JIT_ERROR_LOG_BUFFER: i32 = 5;
    CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES: i32 = 6;
    CU_JIT_OPTIMIZATION_LEVEL: i32 = 7;
    CU_JIT_GENERATE_LINE_INFO: i32 = 13;

    CU_LIMIT_STACK_SIZE: i32 = 0;
    CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: i32 = 8;
    CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED: i32 = 14;
    CU_LAUNCH_ATTRIBUTE_COOPERATIVE: u32 = 2;
    CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION: u32 = 4;

    CU_TENSOR_MAP_DATA_TYPE_UINT8: u32 = 0;
    CU_TENSOR_MAP_DATA_TYPE_UINT16: u32 = 1;
    CU_TENSOR_MAP_DATA_TYPE_UINT32: u32 = 2;
    CU_TENSOR_MAP_DATA_TYPE_UINT64: u32 = 4;
    CU_TENSOR_MAP_INTERLEAVE_NONE: u32 = 0;
    CU_TENSOR_MAP_L2_PROMOTION_L2_256B: u32 = 3;
    CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE: u32 = 0;
}

constants! {
    /// The values that the contract's enums take to be the vendor's.
    const SHARED_VALUES;
    CU_EVENT_DEFAULT: u32 = EventKind::Timed as u32;
    CU_EVENT_DISABLE_TIMING: u32 = EventKind::Untimed as u32;
    CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: i32 = FunctionAttribute::MaxThreadsPerBlock as i32;
    CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: i32 = FunctionAttribute::SharedBytes as i32;
    CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES: i32 = FunctionAttribute::ConstantBytes as i32;
    CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: i32 = FunctionAttribute::LocalBytes as i32;
    CU_FUNC_ATTRIBUTE_NUM_REGS: i32 = FunctionAttribute::Registers as i32;
    CU_TENSOR_MAP_SWIZZLE_NONE: u32 = Swizzle::None as u32;
    CU_TENSOR_MAP_SWIZZLE_32B: u32 = Swizzle::Bytes32 as u32;
    CU_TENSOR_MAP_SWIZZLE_64B: u32 = Swizzle::Bytes64 as u32;
    CU_TENSOR_MAP_SWIZZLE_128B: u32 = Swizzle::Bytes128 as u32;
}

structs! {
    pub(crate) const STRUCTS;

    struct CUuuid { bytes: [u8; 16] }

    struct CUmemLocation { _type: u32, id: i32 }

    struct CUmemAccessDesc { location: CUmemLocation, flags: u32 }

    /// The second byte of `allocFlags` is `gpuDirectRDMACapable`.
    struct CUmemAllocationProp {
        _type: u32,
        requestedHandleTypes: u32,
        location: CUmemLocation,
        win32HandleMetaData: usize,
        allocFlags: [u8; 8],
    }

    struct CUDA_MEMCPY2D {
        srcXInBytes: usize,
        srcY: usize,
        srcMemoryType: u32,
        srcHost: usize,
        srcDevice: Address,
        srcArray: usize,
        srcPitch: usize,
        dstXInBytes: usize,
        dstY: usize,
        dstMemoryType: u32,
        dstHost: usize,
        dstDevice: Address,
        dstArray: usize,
        dstPitch: usize,
        WidthInBytes: usize,
        Height: usize,
    }

    /// `value` is a union. The members that simt sets are 32-bit numbers at its start.
    #[repr(align(8))]
    struct CUlaunchAttribute { id: u32, pad: u32, value: [u32; 16] }

    /// `_type` is `type`, which is a keyword here.
    struct CUgraphEdgeData { from_port: u8, to_port: u8, _type: u8, reserved: [u8; 5] }

    struct CUDA_KERNEL_NODE_PARAMS_v1 {
        func: FunctionHandle,
        gridDimX: u32,
        gridDimY: u32,
        gridDimZ: u32,
        blockDimX: u32,
        blockDimY: u32,
        blockDimZ: u32,
        sharedMemBytes: u32,
        kernelParams: *mut *mut c_void,
        extra: *mut *mut c_void,
    }

    struct CUlaunchConfig {
        gridDimX: u32,
        gridDimY: u32,
        gridDimZ: u32,
        blockDimX: u32,
        blockDimY: u32,
        blockDimZ: u32,
        sharedMemBytes: u32,
        hStream: StreamHandle,
        attrs: *mut CUlaunchAttribute,
        numAttrs: u32,
    }
}
