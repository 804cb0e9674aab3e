//! Stands in for the cards' copy engines. Without those, the HSA runtime copies and fills with three
//! kernels of its own. They are assembled into that library, so no code object holds them for LLVM
//! to read, and they have no names. Their arguments tell them apart.

use simt_test_mock_amdgpu::Packet;

use crate::fail;
use crate::memory::View;

pub(crate) fn run(view: View, packet: &Packet) {
    /// Only they have an `amd_kernel_code_t` of this size straight before their code.
    const HEADER_BYTES: u64 = 256;
    if view.read_u64(packet.descriptor + 16) != HEADER_BYTES {
        fail(format_args!("no loaded code object has a kernel at {:#x}", packet.descriptor));
    }
    let arg = |index: u64| view.read_u64(packet.kernarg + index * 8);
    let threads = packet.grid[0];
    if (arg(3) >> 32) as u32 == threads {
        let (dst, end, value) = (arg(0), arg(2), arg(3) as u32);
        return view.fill(dst, value, end - dst);
    }
    // A copy has a source and a destination for each phase, then their ends, then its threads.
    let (src, dst) = (arg(0), arg(1));
    let phases = if src % 4 == dst % 4 { 4 } else { 2 };
    if arg(phases * 2 + 2) as u32 != threads {
        fail(format_args!("the nameless kernel at {:#x} is no copy or fill", packet.descriptor));
    }
    view.copy(dst, src, arg(phases * 2) - src);
}
