//! The plain values that cross the [`Driver`](super::Driver) contract.

use std::ffi::c_void;
use std::ptr::NonNull;

use simt_abi::Dim3;
use simt_types::{Address, ContextHandle, FunctionHandle};

use super::Bounds;

/// The properties of a device that are not attributes.
#[derive(Clone, Debug)]
pub struct Identity {
    /// The product name.
    pub name: String,
    /// The architecture: `sm_90`, `gfx90a:sramecc+:xnack-` or `cpu`.
    pub target: String,
    /// The device's memory, in bytes.
    pub memory_bytes: usize,
    /// The device's UUID, where the driver gives one.
    pub uuid: Option<[u8; 16]>,
    /// The device's PCI address as `0000:3b:00.0`, where it has one.
    pub pci_id: Option<String>,
    /// The most threads that a grid may have along one dimension, where that is limited.
    pub max_grid_threads: Option<u64>,
}

/// A numeric attribute of a device. True and false are 1 and 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceAttribute {
    /// The most threads in a block.
    MaxThreadsPerBlock,
    /// The largest block along x.
    MaxBlockX,
    /// The largest block along y.
    MaxBlockY,
    /// The largest block along z.
    MaxBlockZ,
    /// The largest grid along x.
    MaxGridX,
    /// The largest grid along y.
    MaxGridY,
    /// The largest grid along z.
    MaxGridZ,
    /// The shared memory that any block may have, in bytes.
    SharedBytesPerBlock,
    /// The same after [`allow_shared_bytes`](super::Driver::allow_shared_bytes); may be 0.
    SharedBytesPerBlockOptIn,
    /// The threads in a warp.
    WarpSize,
    /// The multiprocessors, compute units or host threads.
    Multiprocessors,
    /// The most threads that a multiprocessor holds at once.
    MaxThreadsPerMultiprocessor,
    /// Whether the device shares the host's memory.
    Integrated,
    /// Whether the device has managed memory.
    ManagedMemory,
    /// Whether the host may touch managed memory while kernels run.
    ConcurrentManagedAccess,
    /// Whether the device has cooperative launches.
    CooperativeLaunch,
    /// Whether the device has cluster launches.
    ClusterLaunch,
}

/// A numeric attribute of a kernel. Both vendors use these values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
pub enum FunctionAttribute {
    /// The largest block that the kernel can be launched with.
    MaxThreadsPerBlock = 0,
    /// The kernel's static shared memory, in bytes.
    SharedBytes = 1,
    /// The kernel's constant memory, in bytes.
    ConstantBytes = 2,
    /// Each thread's local memory, in bytes.
    LocalBytes = 3,
    /// Each thread's registers.
    Registers = 4,
}

/// Where memory lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    /// On the device.
    Device,
    /// On the host, page-locked, and mapped at the same address on every device.
    Pinned,
    /// Wherever it was last touched.
    Managed,
}

/// Which way a copy goes. The host's side is pinned memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the host to the device.
    ToDevice,
    /// From the device to the host.
    ToHost,
    /// Within the device.
    OnDevice,
}

/// A copy of `rows` rows of `row_bytes` each. A pitch is the bytes from one row to the next.
#[derive(Clone, Copy, Debug)]
pub struct RowCopy {
    /// Which way it goes.
    pub direction: Direction,
    /// The first row written.
    pub dst: Address,
    /// The destination's pitch.
    pub dst_pitch: usize,
    /// The first row read.
    pub src: Address,
    /// The source's pitch.
    pub src_pitch: usize,
    /// The length of a row.
    pub row_bytes: usize,
    /// The number of rows.
    pub rows: usize,
}

/// One end of a copy between two devices.
#[derive(Clone, Copy, Debug)]
pub struct Peer {
    /// The device's context.
    pub context: ContextHandle,
    /// The memory.
    pub address: Address,
}

/// A value that drivers can fill memory with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    /// One byte.
    U8(u8),
    /// Two bytes, at an even address.
    U16(u16),
    /// Four bytes, at a multiple of four.
    U32(u32),
}

/// How an event is made. Both vendors use these values as its flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum EventKind {
    /// The event records the time.
    Timed = 0,
    /// The event only orders work, which is cheaper.
    Untimed = 2,
}

/// One launch of a kernel.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    /// The kernel.
    pub function: FunctionHandle,
    /// The blocks in the grid.
    pub blocks: Dim3,
    /// The threads in a block.
    pub threads: Dim3,
    /// Each block's dynamic shared memory, in bytes.
    pub shared_bytes: u32,
    /// A pointer to each argument. The driver copies the values before it returns.
    pub args: *mut *mut c_void,
    /// On a checked device, what the kernel may touch. The driver copies that too.
    pub bounds: Option<NonNull<Bounds>>,
}

/// Settings for the driver's own compiler, which finishes PTX as it is loaded. Other images are
/// already compiled, and ignore them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct JitOptions {
    /// The most registers that a thread may use.
    pub max_registers: Option<u32>,
    /// From 0 (none) to 4 (the default).
    pub optimization_level: Option<u32>,
    /// Whether to keep line numbers for profilers.
    pub line_info: bool,
}

/// A tensor and its tile, for [`encode_tensor_map`](super::Driver::encode_tensor_map). Each list
/// starts with the innermost dimension.
#[derive(Clone, Copy, Debug)]
pub struct TensorTiling<'a> {
    /// The first element.
    pub start: Address,
    /// 1, 2, 4 or 8.
    pub element_bytes: usize,
    /// From one to five extents.
    pub extents: &'a [u64],
    /// The stride of each dimension but the first.
    pub stride_bytes: &'a [u64],
    /// The tile's extent in each dimension.
    pub tile: &'a [u32],
    /// 0 for none, or 1 to 3 for a span of 32, 64 or 128 bytes.
    pub swizzle: u32,
}
