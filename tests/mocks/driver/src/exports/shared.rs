//! The calls that differ between the vendors only by name.

use std::ffi::{CStr, c_char, c_void};

use super::{put, put_text};
use crate::call::Vendor;
use crate::machine::{Event, Machine, Memory, Object, Stream};
use crate::misuse;
use crate::status::*;
use crate::work::{Callback, SHARED_BYTES, Work, max_threads};

const NON_BLOCKING: u32 = 1;
const PORTABLE_AND_MAPPED: u32 = 3;

pub type Args = *const *const c_void;

fn fill(machine: &mut Machine, dst: usize, pattern: &[u8], count: usize, stream: usize) -> Status {
    if !dst.is_multiple_of(pattern.len()) {
        return Err(INVALID_VALUE);
    }
    machine.submit(stream, Work::Write { dst, pattern: pattern.to_vec(), count })
}

/// Whether this is how a blocking copy is made on HIP, whose own are at odds with captures.
fn is_pageable(machine: &mut Machine, host: usize, stream: usize) -> bool {
    machine.vendor == Vendor::Hip && stream == 0 && machine.holding(host, 1).is_none()
}

/// Fails a call whose flags are not the ones that make it safe.
pub fn expect_flags<T: PartialEq + std::fmt::Debug>(given: T, expected: T) {
    if given != expected {
        misuse!("the flags are {given:?}, not {expected:?}");
    }
}

exports! {
    Cuda cuDeviceGetCount, Hip hipGetDeviceCount: (out: *mut i32) => |m| {
        put(out, m.devices.len() as i32)
    };
    Cuda cuDeviceGetName, Hip hipDeviceGetName: (out: *mut u8, room: i32, device: i32) => |m| {
        put_text(out, room as usize, &format!("Mock {}", m.settings.cards[m.index(device)?].target))
    };
    Cuda cuDeviceTotalMem_v2, Hip hipDeviceTotalMem: (out: *mut usize, device: i32) => |m| {
        m.index(device).and_then(|_| put(out, m.settings.memory))
    };
    Cuda cuDeviceGetUuid_v2, Hip hipDeviceGetUuid: (out: *mut [u8; 16], device: i32) => |m| {
        put(out, [m.index(device)? as u8 + 1; 16])
    };
    Cuda cuDeviceGetPCIBusId, Hip hipDeviceGetPCIBusId: (out: *mut u8, room: i32, device: i32) => |m| {
        put_text(out, room as usize, &format!("0000:{:02X}:00.0", 0x3b + m.index(device)?))
    };
    Cuda cuDeviceCanAccessPeer, Hip hipDeviceCanAccessPeer: (out: *mut i32, a: i32, b: i32) => |m| {
        put(out, i32::from(m.index(a)? != m.index(b)? && m.settings.peers))
    };
    Cuda cuCtxSynchronize, Hip hipDeviceSynchronize: () => |m| {
        let clock = m.device_clock();
        m.wait(&clock)
    };

    Cuda cuMemGetInfo_v2, Hip hipMemGetInfo: (free: *mut usize, total: *mut usize) => |m| {
        put(free, m.settings.memory - m.devices[m.working()?].used_bytes)?;
        put(total, m.settings.memory)
    };
    Cuda cuMemAlloc_v2, Hip hipMalloc: (out: *mut usize, bytes: usize) => |m| {
        put(out, m.allocate(Memory::Device, bytes)?)
    };
    Cuda cuMemAllocManaged, Hip hipMallocManaged: (out: *mut usize, bytes: usize, flags: u32) => |m| {
        expect_flags(flags, 1);
        put(out, m.allocate(Memory::Device, bytes)?)
    };
    Cuda cuMemHostAlloc, Hip hipHostMalloc: (out: *mut usize, bytes: usize, flags: u32) => |m| {
        expect_flags(flags, PORTABLE_AND_MAPPED);
        put(out, m.allocate(Memory::Pinned, bytes)?)
    };
    Cuda cuMemFree_v2, Hip hipFree: (address: usize) => |m| m.free(Memory::Device, address);
    Cuda cuMemFreeHost, Hip hipHostFree: (address: usize) => |m| m.free(Memory::Pinned, address);

    Cuda cuMemcpyHtoDAsync_v2, Hip hipMemcpyHtoDAsync:
    (dst: usize, src: usize, bytes: usize, stream: usize) => |m| {
        if is_pageable(m, src, stream) {
            return m.upload(dst, src as *const u8, bytes);
        }
        m.copy(stream, dst, src, bytes, Some(src))
    };
    Cuda cuMemcpyDtoHAsync_v2, Hip hipMemcpyDtoHAsync:
    (dst: usize, src: usize, bytes: usize, stream: usize) => |m| {
        if is_pageable(m, dst, stream) {
            return m.submit(stream, Work::Download { dst, src, bytes });
        }
        m.copy(stream, dst, src, bytes, Some(dst))
    };
    Cuda cuMemcpyDtoDAsync_v2, Hip hipMemcpyDtoDAsync:
    (dst: usize, src: usize, bytes: usize, stream: usize) => |m| {
        m.copy(stream, dst, src, bytes, None)
    };
    Cuda cuMemsetD8Async, Hip hipMemsetD8Async:
    (dst: usize, value: u8, count: usize, stream: usize) => |m| {
        fill(m, dst, &[value], count, stream)
    };
    Cuda cuMemsetD16Async, Hip hipMemsetD16Async:
    (dst: usize, value: u16, count: usize, stream: usize) => |m| {
        fill(m, dst, &value.to_ne_bytes(), count, stream)
    };
    Cuda cuMemsetD32Async, Hip hipMemsetD32Async:
    (dst: usize, value: u32, count: usize, stream: usize) => |m| {
        fill(m, dst, &value.to_ne_bytes(), count, stream)
    };

    Cuda cuCtxGetStreamPriorityRange, Hip hipDeviceGetStreamPriorityRange:
    (least: *mut i32, most: *mut i32) => |m| {
        m.working()?;
        put(least, m.vendor.pick(0, 1)).and(put(most, m.vendor.pick(-5, -1)))
    };
    Cuda cuStreamCreateWithPriority, Hip hipStreamCreateWithPriority:
    (out: *mut usize, flags: u32, _priority: i32) => |m| {
        expect_flags(flags, NON_BLOCKING);
        put(out, m.create(Object::Stream(Stream::default()))?)
    };
    Cuda cuStreamDestroy_v2, Hip hipStreamDestroy: (stream: usize) => |m| m.destroy_stream(stream);
    Cuda cuStreamSynchronize, Hip hipStreamSynchronize: (stream: usize) => |m| {
        let clock = m.clock(stream).clone();
        m.wait(&clock)
    };
    Cuda cuStreamQuery, Hip hipStreamQuery: (stream: usize) => |m| {
        let clock = m.clock(stream).clone();
        m.query(&clock)
    };
    Cuda cuStreamWaitEvent, Hip hipStreamWaitEvent: (stream: usize, on: usize, _flags: u32) => |m| {
        m.working()?;
        let clock = m.on_any_device(on).1.event().clock.clone();
        m.clock(stream).join(&clock);
        Ok(())
    };
    Cuda cuStreamAddCallback, Hip hipStreamAddCallback:
    (stream: usize, callback: Callback, data: usize, _flags: u32) => |m| {
        m.add_callback(stream, callback, data)
    };

    Cuda cuEventCreate, Hip hipEventCreateWithFlags: (out: *mut usize, _flags: u32) => |m| {
        put(out, m.create(Object::Event(Event::default()))?)
    };
    Cuda cuEventDestroy_v2, Hip hipEventDestroy: (handle: usize) => |m| m.destroy(handle);
    Cuda cuEventRecord, Hip hipEventRecord: (handle: usize, stream: usize) => |m| {
        m.working()?;
        let clock = m.clock(stream).clone();
        *m.object(handle).event() = Event { clock, stream };
        Ok(())
    };
    Cuda cuEventSynchronize, Hip hipEventSynchronize: (handle: usize) => |m| {
        let clock = m.event_clock(handle);
        m.wait(&clock)
    };
    Cuda cuEventQuery, Hip hipEventQuery: (handle: usize) => |m| {
        let clock = m.event_clock(handle);
        m.query(&clock)
    };
    Cuda cuEventElapsedTime, Hip hipEventElapsedTime: (out: *mut f32, start: usize, end: usize) => |m| {
        for handle in [start, end] {
            let clock = m.object(handle).event().clock.clone();
            m.host.covers(&clock).then_some(()).ok_or(NOT_READY)?;
        }
        put(out, 1.0)
    };

    Cuda cuModuleUnload, Hip hipModuleUnload: (module: usize) => |m| m.destroy(module);
    Cuda cuModuleGetFunction, Hip hipModuleGetFunction:
    (out: *mut usize, module: usize, name: *const c_char) => |m| {
        m.object(module);
        let name = CStr::from_ptr(name).to_string_lossy().into_owned();
        let shared_bytes = m.vendor.pick(SHARED_BYTES, 64 << 10);
        put(out, m.create(Object::Function { module, name, shared_bytes })?)
    };
    Cuda cuModuleGetGlobal_v2, Hip hipModuleGetGlobal:
    (_address: *mut usize, _bytes: *mut usize, module: usize, _name: *const c_char) => |m| {
        m.object(module);
        Err(NOT_FOUND)
    };
    Cuda cuFuncGetAttribute, Hip hipFuncGetAttribute:
    (out: *mut u32, attribute: i32, function: usize) => |m| {
        let Object::Function { name, .. } = m.object(function) else { misuse!("not a function") };
        put(out, match attribute { 0 => max_threads(name), 4 => 32, _ => 0 })
    };
    Cuda cuOccupancyMaxActiveBlocksPerMultiprocessor,
    Hip hipModuleOccupancyMaxActiveBlocksPerMultiprocessor:
    (out: *mut i32, function: usize, threads: i32, _shared: usize) => |m| {
        m.object(function);
        put(out, 2048 / threads.max(64))
    };
    Cuda cuLaunchKernel, Hip hipModuleLaunchKernel: (
        function: usize, gx: u32, gy: u32, gz: u32, x: u32, y: u32, z: u32,
        shared: u32, stream: usize, args: Args, _extra: Args
    ) => |m| m.launch(function, [[gx, gy, gz], [x, y, z]], shared, stream, args);
    Cuda cuLaunchCooperativeKernel, Hip hipModuleLaunchCooperativeKernel: (
        function: usize, gx: u32, gy: u32, gz: u32, x: u32, y: u32, z: u32,
        shared: u32, stream: usize, args: Args
    ) => |m| m.launch(function, [[gx, gy, gz], [x, y, z]], shared, stream, args);
}

/// Lets the current device reach another.
pub fn enable_peer(machine: &mut Machine, peer: usize) -> Status {
    let device = machine.working()?;
    if !machine.settings.peers || peer == device {
        return Err(INVALID_DEVICE);
    }
    let peers = &mut machine.devices[device].peers;
    if peers.contains(&peer) {
        return Err(PEER_ALREADY_ENABLED);
    }
    peers.push(peer);
    Ok(())
}
