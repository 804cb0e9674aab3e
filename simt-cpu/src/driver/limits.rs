//! The numbers that the device reports. The limits on a grid and a block are an H100's, and a
//! multiprocessor is a core. A card may still refuse a launch that runs here: most have less shared
//! memory, and here a kernel's registers do not limit its block.

use simt_core::driver::{DeviceAttribute, FunctionAttribute};

use crate::exec::{HostFunction, MAX_SHARED_BYTES, MAX_THREADS};
use crate::machine;

const THREADS_PER_CORE: u32 = 2048;
/// Each resident block of a cooperative launch takes a host thread.
const BLOCKS_PER_CORE: u32 = 4;

pub fn of_device(attribute: DeviceAttribute, warp_size: u32) -> i32 {
    use DeviceAttribute::*;
    match attribute {
        MaxThreadsPerBlock | MaxBlockX | MaxBlockY => MAX_THREADS as i32,
        MaxBlockZ => 64,
        MaxGridX => i32::MAX,
        MaxGridY | MaxGridZ => 65535,
        SharedBytesPerBlock => 48 << 10,
        SharedBytesPerBlockOptIn => MAX_SHARED_BYTES as i32,
        WarpSize => warp_size as i32,
        Multiprocessors => machine::cores() as i32,
        MaxThreadsPerMultiprocessor => THREADS_PER_CORE as i32,
        Integrated | ManagedMemory | ConcurrentManagedAccess | CooperativeLaunch => 1,
        ClusterLaunch => 0,
    }
}

pub fn of_function(attribute: FunctionAttribute, function: &HostFunction) -> i32 {
    use FunctionAttribute::*;
    match attribute {
        MaxThreadsPerBlock => function.max_threads as i32,
        SharedBytes => function.shared_bytes.try_into().unwrap_or(i32::MAX),
        ConstantBytes | LocalBytes | Registers => 0,
    }
}

/// Returns how many blocks of this size a core holds at once.
pub fn active_blocks(function: &HostFunction, threads: u32, shared_bytes: u32) -> u32 {
    if threads == 0 || threads > function.max_threads {
        return 0;
    }
    let shared = shared_bytes.saturating_add(function.shared_bytes).max(1);
    BLOCKS_PER_CORE.min(THREADS_PER_CORE / threads).min(MAX_SHARED_BYTES / shared)
}
