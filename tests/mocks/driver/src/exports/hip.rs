//! The calls that only `libamdhip64` has, or that differ from CUDA's.

use std::ffi::c_char;

use super::shared::enable_peer;
use super::{is_elf, put, put_text};
use crate::call::{DEVICE, LAST_ERROR};
use crate::machine::{Machine, Object};
use crate::status::*;

fn attribute(machine: &Machine, attribute: i32, device: i32) -> Status<i32> {
    let card = &machine.settings.cards[machine.index(device)?];
    Ok(match attribute {
        9 | 10 | 24 => 1,
        16 => card.integrated.into(),
        26..=28 | 56 => 1024,
        29 => i32::MAX,
        30 | 31 => 65536,
        57 => 2048,
        63 => 304,
        74 => 64 << 10,
        75 if machine.settings.version.0 >= 6 => 0,
        87 if card.target.starts_with("gfx9") => 64,
        87 => 32,
        _ => return Err(INVALID_VALUE),
    })
}

/// Fills a struct of properties of `bytes`, in which only the architecture, at `offset`, is true.
unsafe fn properties(
    machine: &Machine,
    device: i32,
    out: *mut u8,
    bytes: usize,
    offset: usize,
) -> Status {
    let target = &machine.settings.cards[machine.index(device)?].target;
    // SAFETY: the caller of the exported function vouches for `out`.
    unsafe {
        out.write_bytes(b'?', bytes);
        put_text(out.add(offset), 256, target)
    }
}

exports! {
    Hip hipInit: (_flags: u32) => |m| {
        let absent = if m.settings.version.0 < 6 { INVALID_DEVICE } else { NO_DEVICE };
        if m.devices.is_empty() { Err(absent) } else { Ok(()) }
    };
    Hip hipRuntimeGetVersion: (out: *mut i32) => |m| {
        put(out, 10_000_000 * m.settings.version.0 + 100_000 * m.settings.version.1 + 42134)
    };
    Hip hipGetDevice: (out: *mut i32) => |_| put(out, DEVICE.get() as i32);
    Hip hipSetDevice: (device: i32) => |m| m.index(device).map(|device| DEVICE.set(device));
    Hip hipDeviceGetAttribute: (out: *mut i32, which: i32, device: i32) => |m| {
        put(out, attribute(m, which, device)?)
    };
    Hip hipGetDeviceProperties: (out: *mut u8, device: i32) => |m| properties(m, device, out, 792, 396);
    Hip hipGetDevicePropertiesR0600: (out: *mut u8, device: i32) => |m| {
        properties(m, device, out, 1472, 1160)
    };
    Hip hipDeviceEnablePeerAccess: (peer: i32, _flags: u32) => |m| enable_peer(m, m.index(peer)?);
    Hip hipMemcpyPeerAsync:
    (dst: usize, to: i32, src: usize, from: i32, bytes: usize, stream: usize) => |m| {
        m.copy_peer(stream, (dst, m.index(to)?), (src, m.index(from)?), bytes)
    };
    Hip hipMemcpy2DAsync: (
        dst: usize, dst_pitch: usize, src: usize, src_pitch: usize,
        bytes: usize, rows: usize, _kind: i32, stream: usize
    ) => |m| m.copy_rows(stream, (dst, dst_pitch), (src, src_pitch), bytes, rows);
    Hip hipStreamIsCapturing: (stream: usize, out: *mut i32) => |m| {
        put(out, m.stream(stream).1.capture.is_some().into())
    };
    // Bundles are refused too, since some releases crash on them.
    Hip hipModuleLoadData: (out: *mut usize, image: *const u8) => |m| {
        if is_elf(image, 224) { put(out, m.create(Object::Module)?) } else { Err(INVALID_IMAGE) }
    };
}

#[unsafe(no_mangle)]
extern "C" fn hipGetLastError() -> i32 {
    LAST_ERROR.take()
}

#[unsafe(no_mangle)]
extern "C" fn hipGetErrorName(status: i32) -> *const c_char {
    match status {
        200 => c"hipErrorInvalidImage",
        209 => c"hipErrorNoBinaryForGpu",
        _ => c"hipErrorUnknown",
    }
    .as_ptr()
}
