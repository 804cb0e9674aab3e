//! The calls of CUDA's virtual memory.

use std::slice;

use super::put;
use crate::machine::Machine;
use crate::mapping::GRANULE;
use crate::misuse;
use crate::status::*;

/// A type, the types of handle, a location's type and id, a pointer, and eight bytes of flags.
type Properties = [u32; 8];
/// A location's type and id, and the access.
type AccessDescription = [u32; 3];

const ON_A_DEVICE: u32 = 1;
const PINNED: u32 = 1;
const RDMA_CAPABLE: u32 = 1 << 8;
const READ_WRITE: u32 = 3;

fn device_of(machine: &Machine, properties: Properties) -> Status<usize> {
    let [PINNED, 0, ON_A_DEVICE, device, 0, 0, RDMA_CAPABLE, 0] = properties else {
        misuse!("{properties:?} is not memory like that of cuMemAlloc")
    };
    machine.index(device as i32)
}

exports! {
    Cuda cuMemGetAllocationGranularity: (out: *mut usize, of: *const Properties, _which: i32) => |m| {
        device_of(m, *of).and_then(|_| put(out, GRANULE))
    };
    Cuda cuMemAddressReserve:
    (out: *mut usize, bytes: usize, align: usize, _hint: usize, _flags: u64) => |m| {
        put(out, m.reserve(bytes, align)?)
    };
    Cuda cuMemAddressFree: (address: usize, bytes: usize) => |m| m.unreserve(address, bytes);
    Cuda cuMemCreate: (out: *mut usize, bytes: usize, kind: *const Properties, _flags: u64) => |m| {
        put(out, m.create_physical(device_of(m, *kind)?, bytes)?)
    };
    Cuda cuMemRelease: (handle: usize) => |m| m.release_physical(handle);
    Cuda cuMemMap: (address: usize, bytes: usize, offset: usize, handle: usize, _flags: u64) => |m| {
        if offset == 0 { m.map_physical(address, bytes, handle) } else { Err(INVALID_VALUE) }
    };
    Cuda cuMemUnmap: (address: usize, bytes: usize) => |m| m.unmap_physical(address, bytes);
    Cuda cuMemSetAccess:
    (address: usize, bytes: usize, users: *const AccessDescription, count: usize) => |m| {
        slice::from_raw_parts(users, count).iter().try_for_each(|&user| {
            let [ON_A_DEVICE, device, READ_WRITE] = user else { return Err(INVALID_VALUE) };
            m.grant_access(address, bytes, m.index(device as i32)?)
        })
    };
}
