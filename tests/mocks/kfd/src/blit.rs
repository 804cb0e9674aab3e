//! Twins of the runtime's own copy and fill kernels. Each does at once what the kernel's threads
//! do piece by piece.

use crate::dispatch::{Descriptor, Packet};
use crate::fail;
use crate::memory::View;

/// Little-endian bytes as 64-bit numbers, of which the last may be short.
fn numbers(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.chunks(8).map(|word| word.iter().rev().fold(0, |sum, byte| sum << 8 | u64::from(*byte)))
}

/// Runs one of the kernels that HIP compiles when it starts. ROCm 5 and 6 use the same names
/// with different parameters.
pub(crate) fn run_hip(view: View, name: &str, args: &[Vec<u8>], grid: [u32; 3]) {
    let args: Vec<_> = args.iter().flat_map(|arg| numbers(arg)).collect();
    // A kernel with one thread for each element does no more than its grid covers.
    let covered = |count: u64, axis: usize| count.min(grid[axis].into());
    match (name, &args[..]) {
        ("copyBuffer", &[src, dst, src_start, dst_start, count, tail]) => {
            const BYTEWISE: u64 = 8;
            let bytes = match covered(count, 0) {
                threads if tail == BYTEWISE => threads,
                threads if threads < count => threads * 4,
                threads => (threads - 1) * 4 + tail,
            };
            view.copy(dst + dst_start, src + src_start, bytes);
        }
        ("copyBuffer", &[src, dst, bytes, tail, _unit, end, _stride]) => {
            view.copy(dst, src, end - dst);
            view.copy(dst + bytes - tail, src + bytes - tail, tail);
        }
        ("copyBufferAligned", &[src, dst, src_start, dst_start, count, unit]) => {
            view.copy(dst + dst_start * unit, src + src_start * unit, covered(count, 0) * unit);
        }
        ("copyBufferRect" | "copyBufferRectAligned", &[src, dst, ref shapes @ ..]) => {
            let &[src_shape, dst_shape, [width, height, depth, unit]] = shapes.as_chunks().0 else {
                fail(format_args!("the runtime's `{name}` has new parameters"))
            };
            let unit = if name == "copyBufferRect" { 1 } else { unit };
            for z in 0..covered(depth, 2) {
                for y in 0..covered(height, 1) {
                    let row = |[pitch, slice, start, _]: [u64; 4]| start + y * pitch + z * slice;
                    let bytes = covered(width, 0) * unit;
                    view.copy(dst + row(dst_shape) * unit, src + row(src_shape) * unit, bytes);
                }
            }
        }
        ("fillBufferAligned", &[by_1, by_2, by_4, by_8, pattern, units, start, count]) => {
            let choices = [(by_8, 8), (by_4, 4), (by_2, 2)];
            let (dst, unit) = choices.into_iter().find(|(dst, _)| *dst != 0).unwrap_or((by_1, 1));
            let pattern = view.read(pattern, (units * unit) as usize);
            view.fill(dst + start * unit, &pattern, covered(count, 0) * units * unit);
        }
        ("fillBufferAligned", &[dst, pattern, units, unit, end, _stride]) => {
            view.fill(dst, &view.read(pattern, (units * unit) as usize), end - dst);
        }
        // These prepare the heap for `malloc` and the barrier of a whole grid, which twins lack.
        ("initHeap" | "gwsInit", _) => {}
        _ => fail(format_args!("the runtime's `{name}` has no twin with {} numbers", args.len())),
    }
}

/// Runs one of the HSA runtime's three kernels, which are assembled into the library and have
/// neither names nor metadata. Their arguments tell them apart.
pub(crate) fn run_hsa(view: View, packet: &Packet, descriptor: &Descriptor) {
    /// Only they have an `amd_kernel_code_t` of this size straight before their code.
    const HEADER_BYTES: i64 = 256;
    if descriptor.code_offset != HEADER_BYTES {
        fail(format_args!("no loaded code object has a kernel at {:#x}", packet.descriptor));
    }
    let arg = |index: u64| numbers(&view.read(packet.kernarg + index * 8, 8)).sum::<u64>();
    let threads = packet.grid[0];
    if (arg(3) >> 32) as u32 == threads {
        let (dst, end, value) = (arg(0), arg(2), arg(3) as u32);
        return view.fill(dst, &value.to_le_bytes(), end - dst);
    }
    // A copy has a source and a destination for each phase, then their ends, then its threads.
    let (src, dst) = (arg(0), arg(1));
    let phases = if src % 4 == dst % 4 { 4 } else { 2 };
    if arg(phases * 2 + 2) as u32 != threads {
        fail(format_args!("the nameless kernel at {:#x} is no copy or fill", packet.descriptor));
    }
    view.copy(dst, src, arg(phases * 2) - src);
}
