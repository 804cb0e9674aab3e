//! The calls that only `libcuda` has, or that differ from HIP's.

use std::ffi::{CStr, c_char, c_void};
use std::{mem, slice};

use super::shared::enable_peer;
use super::{is_elf, put, put_text};
use crate::call::{CONTEXT, Vendor};
use crate::machine::{Allocation, FIRST_CONTEXT, FOREIGN_CONTEXT, Machine, Memory, Object};
use crate::misuse;
use crate::status::*;
use crate::work::{SHARED_BYTES, Work};

const SHARED_BYTES_OPT_IN: u32 = 227 << 10;

/// The status that a copy of the library in a folder of the toolkit's starts with.
fn refusal_by_folder() -> Option<i32> {
    // SAFETY: the address is in this library, whose name the loader keeps.
    let path = unsafe {
        let mut info: libc::Dl_info = mem::zeroed();
        libc::dladdr(refusal_by_folder as *const c_void, &mut info);
        CStr::from_ptr(info.dli_fname).to_string_lossy()
    };
    [("/stubs/", 34), ("/compat/", 803)]
        .iter()
        .find(|(folder, _)| path.contains(folder))
        .map(|r| r.1)
}

fn attribute(machine: &Machine, attribute: i32, device: i32) -> Status<u32> {
    let card = &machine.settings.cards[machine.index(device)?];
    let capability: u32 = card.target["sm_".len()..].parse().expect("a target such as sm_90");
    Ok(match attribute {
        1..=3 => 1024,
        4 => 64,
        5 => i32::MAX as u32,
        6 | 7 => 65535,
        8 => SHARED_BYTES,
        10 => 32,
        16 => 132,
        18 => card.integrated.into(),
        39 => 2048,
        75 => capability / 10,
        76 => capability % 10,
        83 | 89 | 91 | 95 | 102 | 110 => 1,
        97 => SHARED_BYTES_OPT_IN,
        120 if machine.settings.version >= (11, 8) => (capability >= 90).into(),
        _ => return Err(INVALID_VALUE),
    })
}

/// The status and log for PTX that the driver's compiler refuses.
fn compile(ptx: &str, (major, minor): (i32, i32)) -> Result<(), (i32, String)> {
    let version = ptx.split_once(".version").and_then(|(_, rest)| rest.split_whitespace().next());
    let numbers = version.and_then(|version| version.split_once('.'));
    let numbers = numbers.and_then(|(a, b)| Some((a.parse::<i32>().ok()?, b.parse::<i32>().ok()?)));
    let (Some(version), Some(numbers)) = (version, numbers) else {
        return Err((INVALID_IMAGE, String::new()));
    };
    if numbers > (major - 4, minor) {
        let current = format!("{}.{minor}", major - 4);
        return Err((
            222,
            format!("ptxas fatal: Unsupported .version {version}; current version is '{current}'"),
        ));
    }
    match ptx.lines().position(|line| line.contains("not_an_instruction")) {
        Some(line) => Err((218, format!("ptxas line {}; error: Unknown instruction", line + 1))),
        None => Ok(()),
    }
}

#[repr(C)]
struct CopyEnd {
    origin: [usize; 2],
    memory_type: u32,
    host: usize,
    device: usize,
    array: usize,
    pitch: usize,
}

#[repr(C)]
struct Copy2d {
    src: CopyEnd,
    dst: CopyEnd,
    bytes: usize,
    rows: usize,
}

#[repr(C)]
struct LaunchConfig {
    shape: [[u32; 3]; 2],
    shared: u32,
    stream: usize,
    /// Each is an id, padding and the value.
    attributes: *const [u32; 18],
    count: u32,
}

exports! {
    Cuda cuInit: (_flags: u32) => |m| {
        refusal_by_folder().or(m.devices.is_empty().then_some(NO_DEVICE)).map_or(Ok(()), Err)
    };
    Cuda cuDriverGetVersion: (out: *mut i32) => |m| {
        put(out, 1000 * m.settings.version.0 + 10 * m.settings.version.1)
    };
    Cuda cuCtxGetLimit: (out: *mut usize, limit: i32) => |m| {
        assert_eq!(limit, 0, "only the stack's limit is mocked");
        put(out, m.devices[m.working()?].stack_bytes.unwrap_or(1024))
    };
    Cuda cuCtxSetLimit: (limit: i32, bytes: usize) => |m| {
        assert_eq!(limit, 0, "only the stack's limit is mocked");
        let device = m.working()?;
        m.devices[device].stack_bytes = Some(bytes);
        Ok(())
    };
    Cuda cuMemHostRegister_v2: (address: usize, bytes: usize, flags: u32) => |m| {
        assert_eq!(flags, 3, "only portable, mapped memory is mocked");
        let (device, kind) = (m.working()?, Memory::Registered);
        m.allocations.insert(address, Allocation { device, bytes, kind, pending: Vec::new() });
        Ok(())
    };
    Cuda cuMemHostUnregister: (address: usize) => |m| {
        m.release(Memory::Registered, address);
        m.working().map(drop)
    };
    Cuda cuDeviceGet: (out: *mut i32, index: i32) => |m| put(out, m.index(index)? as i32);
    Cuda cuDeviceGetAttribute: (out: *mut u32, which: i32, device: i32) => |m| {
        put(out, attribute(m, which, device)?)
    };
    Cuda cuDevicePrimaryCtxRetain: (out: *mut usize, device: i32) => |m| {
        let device = m.index(device)?;
        m.devices[device].shares += 1;
        put(out, FIRST_CONTEXT + device)
    };
    Cuda cuDevicePrimaryCtxRelease_v2: (device: i32) => |m| {
        let device = m.device_of(FIRST_CONTEXT + m.index(device)?);
        m.devices[device].shares -= 1;
        Ok(())
    };
    Cuda cuCtxCreate_v2: (out: *mut usize, _flags: u32, _device: i32) => |_| {
        CONTEXT.set(FOREIGN_CONTEXT);
        put(out, FOREIGN_CONTEXT)
    };
    Cuda cuCtxSetCurrent: (context: usize) => |m| {
        if ![0, FOREIGN_CONTEXT].contains(&context) {
            m.index(context.wrapping_sub(FIRST_CONTEXT) as i32)?;
        }
        CONTEXT.set(context);
        Ok(())
    };
    Cuda cuMemcpyHtoD_v2: (dst: usize, src: *const u8, bytes: usize) => |m| m.upload(dst, src, bytes);
    Cuda cuMemcpyDtoH_v2: (dst: usize, src: usize, bytes: usize) => |m| {
        m.submit(0, Work::Download { dst, src, bytes })?;
        let clock = m.clock(0).clone();
        m.wait(&clock)
    };
    Cuda cuCtxEnablePeerAccess: (peer: usize, _flags: u32) => |m| enable_peer(m, m.device_of(peer));
    Cuda cuMemcpyPeerAsync:
    (dst: usize, to: usize, src: usize, from: usize, bytes: usize, stream: usize) => |m| {
        m.copy_peer(stream, (dst, m.device_of(to)), (src, m.device_of(from)), bytes)
    };
    Cuda cuMemcpy2DAsync_v2: (copy: *const Copy2d, stream: usize) => |m| {
        let Copy2d { src, dst, bytes, rows } = &*copy;
        let end = |end: &CopyEnd| (if end.memory_type == 1 { end.host } else { end.device }, end.pitch);
        m.copy_rows(stream, end(dst), end(src), *bytes, *rows)
    };
    Cuda cuModuleLoadDataEx:
    (out: *mut usize, image: *const u8, count: u32, keys: *const i32, values: *const usize) => |m| {
        let option = |key| (0..count as usize).find(|&i| *keys.add(i) == key).map(|i| *values.add(i));
        let is_fatbin = image.cast::<u32>().read_unaligned() == 0xba55_ed50;
        if !is_fatbin && !is_elf(image, 190) {
            let ptx = CStr::from_ptr(image.cast()).to_string_lossy();
            if let Err((status, log)) = compile(&ptx, m.settings.version) {
                if let (Some(buffer), Some(room)) = (option(5), option(6)) {
                    put_text(buffer as *mut u8, room, &log)?;
                }
                return Err(status);
            }
        }
        put(out, m.create(Object::Module)?)
    };
    Cuda cuFuncSetAttribute: (function: usize, attribute: i32, value: u32) => |m| {
        let Object::Function { shared_bytes, .. } = m.object(function) else { misuse!("not a function") };
        match (attribute, value) {
            (8, ..=SHARED_BYTES_OPT_IN) => put(shared_bytes, value),
            (14, _) => Ok(()),
            _ => Err(INVALID_VALUE),
        }
    };
    Cuda cuTensorMapEncodeTiled: (
        map: *mut [u64; 16], element: u32, rank: u32, start: usize, extents: *const u64,
        strides: *const u64, tile: *const u32, steps: *const u32,
        interleave: u32, swizzle: u32, _promotion: u32, fill: u32
    ) => |m| {
        m.current();
        let (rank, size) = (rank as usize, [1, 2, 4, 4, 8][element as usize]);
        let [tile, steps] = [tile, steps].map(|list| slice::from_raw_parts(list, rank));
        let (extents, strides) = (slice::from_raw_parts(extents, rank), slice::from_raw_parts(strides, rank - 1));
        let is_valid = map.addr().is_multiple_of(64)
            && strides.iter().chain([&(start as u64)]).all(|bytes| bytes.is_multiple_of(16))
            && tile.iter().all(|extent| (1..=256).contains(extent))
            && (swizzle == 0 || u64::from(tile[0]) * size <= 16 << swizzle)
            && (interleave, fill) == (0, 0) && steps.iter().all(|&step| step == 1);
        if !is_valid {
            return Err(INVALID_VALUE);
        }
        let last: u64 = extents[1..].iter().zip(strides).map(|(extent, stride)| (extent - 1) * stride).sum();
        if m.holding(start, (last + extents[0] * size) as usize).is_none() {
            misuse!("the tensor {extents:?} with strides {strides:?} is not within an allocation")
        }
        put(map, [start as u64; 16])
    };
    Cuda cuLaunchKernelEx:
    (config: *const LaunchConfig, function: usize, args: *const *const c_void, _extra: usize) => |m| {
        let LaunchConfig { shape, shared, stream, attributes, count } = *config;
        for attribute in slice::from_raw_parts(attributes, count as usize) {
            match *attribute {
                [2, _, 1, ..] => {}
                [4, _, x, y, z, ..] if (0..3).all(|i| shape[0][i].is_multiple_of([x, y, z][i])) => {}
                _ => return Err(912),
            }
        }
        m.launch(function, shape, shared, stream, args)
    };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuCtxGetCurrent(out: *mut usize) -> i32 {
    // SAFETY: the caller vouches for `out`.
    let answer = || unsafe { put(out, CONTEXT.get()) };
    if Vendor::Cuda.is_idle() {
        return answer().err().unwrap_or(0);
    }
    Vendor::Cuda.call("cuCtxGetCurrent", &mut |_| answer())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuGetErrorName(status: i32, out: *mut *const c_char) -> i32 {
    let name = match (refusal_by_folder(), status) {
        (Some(stub @ 34), _) => return stub,
        (_, 200) => c"CUDA_ERROR_INVALID_IMAGE",
        (_, 209) => c"CUDA_ERROR_NO_BINARY_FOR_GPU",
        (_, 218) => c"CUDA_ERROR_INVALID_PTX",
        (_, 222) => c"CUDA_ERROR_UNSUPPORTED_PTX_VERSION",
        _ => return INVALID_VALUE,
    };
    // SAFETY: the caller vouches for `out`.
    unsafe { out.write(name.as_ptr()) };
    0
}
