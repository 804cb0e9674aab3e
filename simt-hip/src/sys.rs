//! What simt assumes of `hip_runtime_api.h`, from HIP 5.2 to 7.

use std::ffi::{c_char, c_void};

use simt_core::driver::{
    Address, Callback, EventHandle, EventKind, FunctionAttribute, FunctionHandle, GraphHandle,
    ModuleHandle, NodeHandle, RecordingHandle, StreamHandle,
};
use simt_loader::{Declarations, constants, structs, symbols};

/// All declarations of this file, as data.
pub const DECLARATIONS: Declarations = Declarations {
    functions: Symbols::FUNCTIONS,
    constants: &[STATUSES, VALUES, SHARED_VALUES],
    structs: STRUCTS,
};

symbols! {
    /// The runtime's functions. Those that are required are what it takes to run one kernel.
    pub(crate) struct Symbols;

    fn hipInit(flags: u32);
    fn hipRuntimeGetVersion(version: *mut i32);
    #[optional] fn hipGetErrorName(code: i32) -> *const c_char;
    #[optional] fn hipGetLastError();

    fn hipGetDeviceCount(count: *mut i32);
    fn hipGetDevice(device: *mut i32);
    fn hipSetDevice(device: i32);
    fn hipDeviceSynchronize();
    fn hipDeviceGetName(name: *mut u8, len: i32, device: i32);
    fn hipDeviceGetAttribute(value: *mut i32, attribute: i32, device: i32);
    fn hipDeviceTotalMem(bytes: *mut usize, device: i32);
    // The bare name keeps the old layout in every release that has it.
    #[optional] fn hipGetDeviceProperties(properties: *mut hipDeviceProp_tR0000, device: i32);
    #[since(6, 0)] fn hipGetDevicePropertiesR0600(properties: *mut hipDeviceProp_tR0600, device: i32);
    #[optional] fn hipDeviceGetPCIBusId(id: *mut u8, len: i32, device: i32);
    #[since(5, 1)] fn hipDeviceGetUuid(uuid: *mut hipUUID, device: i32);
    #[optional] fn hipDeviceCanAccessPeer(can: *mut i32, device: i32, peer: i32);
    #[optional] fn hipDeviceEnablePeerAccess(peer: i32, flags: u32);
    #[optional] fn hipDeviceGetStreamPriorityRange(least: *mut i32, most: *mut i32);

    fn hipMalloc(address: *mut Address, bytes: usize);
    fn hipFree(address: Address);
    #[optional] fn hipMemGetInfo(free: *mut usize, total: *mut usize);
    #[optional] fn hipHostMalloc(address: *mut Address, bytes: usize, flags: u32);
    #[optional] fn hipHostFree(address: Address);
    #[optional] fn hipMallocManaged(address: *mut Address, bytes: usize, flags: u32);

    fn hipMemcpyHtoDAsync(dst: Address, src: *const c_void, bytes: usize, stream: StreamHandle);
    fn hipMemcpyDtoHAsync(dst: *mut c_void, src: Address, bytes: usize, stream: StreamHandle);
    #[optional] fn hipMemcpyDtoDAsync(dst: Address, src: Address, bytes: usize, stream: StreamHandle);
    #[optional]
    fn hipMemcpy2DAsync(
        dst: Address, dst_pitch: usize, src: Address, src_pitch: usize,
        row_bytes: usize, rows: usize, kind: i32, stream: StreamHandle,
    );
    #[optional]
    fn hipMemcpyPeerAsync(
        dst: Address, dst_device: i32, src: Address, src_device: i32,
        bytes: usize, stream: StreamHandle,
    );
    fn hipMemsetD8Async(dst: Address, value: u8, count: usize, stream: StreamHandle);
    #[optional] fn hipMemsetD16Async(dst: Address, value: u16, count: usize, stream: StreamHandle);
    #[optional] fn hipMemsetD32Async(dst: Address, value: u32, count: usize, stream: StreamHandle);

    #[optional] fn hipStreamCreateWithPriority(stream: *mut StreamHandle, flags: u32, priority: i32);
    #[optional] fn hipStreamDestroy(stream: StreamHandle);
    fn hipStreamSynchronize(stream: StreamHandle);
    #[optional] fn hipStreamQuery(stream: StreamHandle);
    #[optional] fn hipStreamWaitEvent(stream: StreamHandle, event: EventHandle, flags: u32);
    #[optional]
    fn hipStreamAddCallback(stream: StreamHandle, callback: Callback, data: *mut c_void, flags: u32);

    fn hipEventCreateWithFlags(event: *mut EventHandle, flags: u32);
    fn hipEventDestroy(event: EventHandle);
    fn hipEventRecord(event: EventHandle, stream: StreamHandle);
    fn hipEventSynchronize(event: EventHandle);
    #[optional] fn hipEventQuery(event: EventHandle);
    #[optional] fn hipEventElapsedTime(ms: *mut f32, start: EventHandle, end: EventHandle);

    fn hipModuleLoadData(module: *mut ModuleHandle, image: *const c_void);
    fn hipModuleUnload(module: ModuleHandle);
    fn hipModuleGetFunction(function: *mut FunctionHandle, module: ModuleHandle, name: *const c_char);
    #[optional]
    fn hipModuleGetGlobal(
        address: *mut Address, bytes: *mut usize, module: ModuleHandle, name: *const c_char,
    );
    fn hipFuncGetAttribute(value: *mut i32, attribute: i32, function: FunctionHandle);
    #[optional]
    fn hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(
        blocks: *mut i32, function: FunctionHandle, threads: i32, shared_bytes: usize,
    );

    fn hipModuleLaunchKernel(
        function: FunctionHandle, grid_x: u32, grid_y: u32, grid_z: u32, x: u32, y: u32, z: u32,
        shared_bytes: u32, stream: StreamHandle, args: *mut *mut c_void, extra: *mut *mut c_void,
    );
    #[since(5, 5)]
    fn hipModuleLaunchCooperativeKernel(
        function: FunctionHandle, grid_x: u32, grid_y: u32, grid_z: u32, x: u32, y: u32, z: u32,
        shared_bytes: u32, stream: StreamHandle, args: *mut *mut c_void,
    );

    #[since(4, 3)] fn hipStreamBeginCapture(stream: StreamHandle, mode: i32);
    #[since(4, 3)] fn hipStreamIsCapturing(stream: StreamHandle, status: *mut i32);
    #[optional]
    fn hipStreamGetCaptureInfo_v2(
        stream: StreamHandle, status: *mut i32, id: *mut u64, recording: *mut RecordingHandle,
        tails: *mut *const NodeHandle, len: *mut usize,
    );
    #[optional]
    fn hipStreamUpdateCaptureDependencies(
        stream: StreamHandle, tails: *const NodeHandle, len: usize, flags: u32,
    );
    #[since(4, 3)] fn hipStreamEndCapture(stream: StreamHandle, recording: *mut RecordingHandle);
    #[optional]
    fn hipGraphGetNodes(recording: RecordingHandle, nodes: *mut NodeHandle, len: *mut usize);
    #[optional]
    fn hipGraphNodeGetDependencies(node: NodeHandle, dependencies: *mut NodeHandle, len: *mut usize);
    #[optional]
    fn hipGraphAddDependencies(
        recording: RecordingHandle, from: *const NodeHandle, to: *const NodeHandle, len: usize,
    );
    #[optional] fn hipGraphKernelNodeSetParams(node: NodeHandle, params: *const hipKernelNodeParams);
    #[since(4, 5)]
    fn hipGraphInstantiateWithFlags(graph: *mut GraphHandle, recording: RecordingHandle, flags: u64);
    #[since(4, 3)] fn hipGraphDestroy(recording: RecordingHandle);
    #[optional]
    fn hipGraphExecKernelNodeSetParams(
        graph: GraphHandle, node: NodeHandle, params: *const hipKernelNodeParams,
    );
    #[since(4, 3)] fn hipGraphLaunch(graph: GraphHandle, stream: StreamHandle);
    #[since(4, 3)] fn hipGraphExecDestroy(graph: GraphHandle);
}

constants! {
    /// The statuses that simt acts on, or that a runtime may fail to start with.
    pub(crate) const STATUSES;
    hipErrorInvalidValue: i32 = 1;
    hipErrorOutOfMemory: i32 = 2;
    hipErrorNotInitialized: i32 = 3;
    hipErrorInsufficientDriver: i32 = 35;
    hipErrorNoDevice: i32 = 100;
    hipErrorInvalidDevice: i32 = 101;
    hipErrorNotFound: i32 = 500;
    hipErrorNotReady: i32 = 600;
    hipErrorIllegalAddress: i32 = 700;
    hipErrorLaunchTimeOut: i32 = 702;
    hipErrorPeerAccessAlreadyEnabled: i32 = 704;
    hipErrorAssert: i32 = 710;
    hipErrorLaunchFailure: i32 = 719;
    hipErrorNotSupported: i32 = 801;
}

constants! {
    pub(crate) const VALUES;
    hipDeviceAttributeConcurrentManagedAccess: i32 = 9;
    hipDeviceAttributeCooperativeLaunch: i32 = 10;
    hipDeviceAttributeIntegrated: i32 = 16;
    hipDeviceAttributeManagedMemory: i32 = 24;
    hipDeviceAttributeMaxBlockDimX: i32 = 26;
    hipDeviceAttributeMaxBlockDimY: i32 = 27;
    hipDeviceAttributeMaxBlockDimZ: i32 = 28;
    hipDeviceAttributeMaxGridDimX: i32 = 29;
    hipDeviceAttributeMaxGridDimY: i32 = 30;
    hipDeviceAttributeMaxGridDimZ: i32 = 31;
    hipDeviceAttributeMaxThreadsPerBlock: i32 = 56;
    hipDeviceAttributeMaxThreadsPerMultiProcessor: i32 = 57;
    hipDeviceAttributeMultiprocessorCount: i32 = 63;
    hipDeviceAttributeMaxSharedMemoryPerBlock: i32 = 74;
    hipDeviceAttributeSharedMemPerBlockOptin: i32 = 75;
    hipDeviceAttributeWarpSize: i32 = 87;

    hipHostMallocPortable: u32 = 1;
    hipHostMallocMapped: u32 = 2;
    hipMemAttachGlobal: u32 = 1;
    hipMemcpyHostToDevice: i32 = 1;
    hipMemcpyDeviceToHost: i32 = 2;
    hipMemcpyDeviceToDevice: i32 = 3;
    hipStreamNonBlocking: u32 = 1;
    hipStreamCaptureStatusNone: i32 = 0;
    hipStreamCaptureModeRelaxed: i32 = 2;
    hipStreamSetCaptureDependencies: u32 = 1;
}

constants! {
    /// The values that the contract's enums take to be the vendor's.
    const SHARED_VALUES;
    hipEventDefault: u32 = EventKind::Timed as u32;
    hipEventDisableTiming: u32 = EventKind::Untimed as u32;
    HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: i32 = FunctionAttribute::MaxThreadsPerBlock as i32;
    HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: i32 = FunctionAttribute::SharedBytes as i32;
    HIP_FUNC_ATTRIBUTE_CONST_SIZE_BYTES: i32 = FunctionAttribute::ConstantBytes as i32;
    HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: i32 = FunctionAttribute::LocalBytes as i32;
    HIP_FUNC_ATTRIBUTE_NUM_REGS: i32 = FunctionAttribute::Registers as i32;
}

structs! {
    pub(crate) const STRUCTS;

    struct hipUUID { bytes: [u8; 16] }

    struct hipKernelNodeParams {
        blockDim: [u32; 3],
        extra: *mut *mut c_void,
        func: FunctionHandle,
        gridDim: [u32; 3],
        kernelParams: *mut *mut c_void,
        sharedMemBytes: u32,
    }

    /// A device's properties before HIP 6, which calls this `hipDeviceProp_t`.
    #[repr(align(8))]
    struct hipDeviceProp_tR0000 { _before: [u8; 396], gcnArchName: [u8; 256], _after: [u8; 140] }

    /// A device's properties from HIP 6.
    #[repr(align(8))]
    struct hipDeviceProp_tR0600 { _before: [u8; 1160], gcnArchName: [u8; 256], _after: [u8; 56] }
}
