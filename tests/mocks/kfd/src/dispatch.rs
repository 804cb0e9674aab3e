//! Carries out a dispatch packet: finds its kernel, and runs the twin on the packet's own
//! arguments, grid and block.

use std::sync::LazyLock;
use std::{env, mem, ptr};

use parking_lot::Mutex;
use simt_abi::{Dim3, HostGlobal, HostKernel};
use simt_cpu::Grid;

use crate::code_object::{self, LoadedKernel};
use crate::memory::View;
use crate::{blit, fail, twins};

static TRACE: LazyLock<Option<String>> = LazyLock::new(|| env::var("SIMT_MOCK_TRACE").ok());

/// `hsa_kernel_dispatch_packet_t`.
#[repr(C)]
pub(crate) struct Packet {
    _header: u32,
    block: [u16; 3],
    /// In threads, not blocks.
    pub grid: [u32; 3],
    _private_bytes: u32,
    /// Static and dynamic shared memory together.
    shared_bytes: u32,
    pub descriptor: u64,
    pub kernarg: u64,
    _completion: [u64; 2],
}

/// LLVM's `kernel_descriptor_t`.
#[repr(C)]
pub(crate) struct Descriptor {
    static_shared_bytes: u32,
    _sizes: [u32; 3],
    pub code_offset: i64,
    _registers: [u32; 8],
    properties: u16,
}

impl Descriptor {
    fn wave_size(&self) -> u32 {
        const WAVE_32: u16 = 1 << 10;
        if self.properties & WAVE_32 == 0 { 64 } else { 32 }
    }
}

/// The blocks of a `cooperative` dispatch all run at once.
pub(crate) fn run(view: View, packet: [u64; 8], cooperative: bool) {
    // SAFETY: both are 64 bytes of integers.
    let packet: Packet = unsafe { mem::transmute(packet) };
    let descriptor = view.reach(packet.descriptor, size_of::<Descriptor>() as u64);
    // SAFETY: `reach` found that many mapped bytes, and any are a `Descriptor`.
    let descriptor = unsafe { descriptor.cast::<Descriptor>().read_unaligned() };
    let Some(kernel) = code_object::kernel_at(view, packet.descriptor) else {
        return blit::run_hsa(view, &packet, &descriptor);
    };

    let name = &kernel.info.name;
    let read =
        |param: &simt_abi::ParamLayout| view.read(packet.kernarg + param.offset as u64, param.size);
    let args: Vec<_> = kernel.info.params.iter().map(read).collect();
    if TRACE.as_ref().is_some_and(|prefix| name.starts_with(prefix)) {
        let (grid, block, wave) = (packet.grid, packet.block, descriptor.wave_size());
        eprintln!("mock kfd: {name} on {grid:?} threads in blocks of {block:?}, wave {wave}");
    }
    match name.strip_prefix("__amd_rocclr_") {
        Some(name) => blit::run_hip(view, name, &args, packet.grid),
        None => run_twin(view, &kernel, &args, grid(name, &packet, &descriptor), cooperative),
    }
}

fn grid(name: &str, packet: &Packet, descriptor: &Descriptor) -> Grid {
    let threads = packet.block.map(u32::from);
    let blocks = [0, 1, 2].map(|axis| match (packet.grid[axis], threads[axis]) {
        (grid, block) if grid != 0 && grid.is_multiple_of(block) => grid / block,
        (grid, block) => fail(format_args!("`{name}` has {grid} threads in blocks of {block}")),
    });
    let [blocks, threads] = [blocks, threads].map(|[x, y, z]| Dim3::new(x, y, z));
    let shared_bytes = packet.shared_bytes - descriptor.static_shared_bytes;
    Grid { blocks, threads, shared_bytes, warp_size: descriptor.wave_size() }
}

fn run_twin(view: View, kernel: &LoadedKernel, args: &[Vec<u8>], grid: Grid, cooperative: bool) {
    /// Each load of a module has its own globals, but their twins exist once.
    static GLOBALS_IN_USE: Mutex<()> = Mutex::new(());

    let (twin, globals) = twins::find(kernel);
    let globals = if globals.is_empty() || !kernel.may_use_globals(view) { &[] } else { globals };
    let _exclusive = (!globals.is_empty()).then(|| GLOBALS_IN_USE.lock());
    let copies: Vec<_> =
        globals.iter().filter_map(|twin| Global::load(view, kernel, twin)).collect();
    let run = if cooperative { simt_cpu::run_kernel_resident } else { simt_cpu::run_kernel };
    // SAFETY: the twin is the kernel that the program launched, with the same arguments.
    let outcome = unsafe { run(twin, &grid, &pack(twin, args)) };
    outcome.unwrap_or_else(|fault| fail(format_args!("`{}` faulted: {fault}", twin.name())));
    copies.into_iter().for_each(Global::store);
}

/// Lays the arguments out as the twin reads them.
fn pack(twin: &HostKernel, args: &[Vec<u8>]) -> Vec<u8> {
    let mut packed = Vec::new();
    for (param, arg) in twin.params().iter().zip(args) {
        packed.resize(param.offset, 0);
        packed.extend(arg);
    }
    packed
}

/// A global variable whose twin holds the card's value during a dispatch.
struct Global {
    twin: &'static HostGlobal,
    on_card: *mut u8,
    before: Vec<u8>,
}

impl Global {
    fn load(view: View, kernel: &LoadedKernel, twin: &'static HostGlobal) -> Option<Self> {
        let addresses = kernel.symbol(twin.name())?;
        if addresses.end - addresses.start != twin.bytes() as u64 {
            fail(format_args!("the global `{}` and its twin differ in size", twin.name()));
        }
        let before = view.read(addresses.start, twin.bytes());
        // SAFETY: the twin is that long, and `GLOBALS_IN_USE` keeps other dispatches off it.
        unsafe { ptr::copy(before.as_ptr(), twin.address(), before.len()) };
        Some(Self { twin, on_card: view.reach(addresses.start, twin.bytes() as u64), before })
    }

    /// Writes back only what changed, since another queue may be copying to the rest.
    fn store(self) {
        for (index, before) in self.before.into_iter().enumerate() {
            // SAFETY: as in `load`, which also reached this many bytes on the card.
            unsafe {
                let after = *self.twin.address().add(index);
                if after != before {
                    *self.on_card.add(index) = after;
                }
            }
        }
    }
}
