//! Carries out a dispatch packet: finds its kernel, and hands it to the interpreter.

use std::sync::LazyLock;
use std::{env, mem};

use simt_test_mock_amdgpu::{Dispatch, Packet, Target};

use crate::code_object::{self, LoadedKernel};
use crate::memory::View;
use crate::topology::GPUS;
use crate::{copy_engine, fail};

static TRACE: LazyLock<Option<String>> = LazyLock::new(|| env::var("SIMT_MOCK_TRACE").ok());

static SEED: LazyLock<u64> = LazyLock::new(|| {
    let seed = env::var("SIMT_MOCK_SEED").map_or(Ok(0), |seed| seed.parse());
    seed.unwrap_or_else(|_| fail("SIMT_MOCK_SEED is not a number"))
});

/// Where a packet came from.
pub(crate) struct Origin {
    /// Its address in the queue's ring.
    pub slot: u64,
    /// The address of the queue's `amd_queue_t`.
    pub queue: u64,
    pub index: u64,
    /// Whether the queue runs all of a grid's blocks at once.
    pub cooperative: bool,
}

pub(crate) fn run(view: View, packet: [u64; 8], origin: &Origin) {
    // SAFETY: both are 64 bytes of integers.
    let packet: Packet = unsafe { mem::transmute(packet) };
    let Some(LoadedKernel { object, name, base }) = code_object::kernel_at(view, packet.descriptor)
    else {
        return copy_engine::run(view, &packet);
    };
    let gpu = GPUS.iter().find(|gpu| gpu.id == view.gpu_id);
    let gpu = gpu.unwrap_or_else(|| fail("a queue belongs to no card"));
    if TRACE.as_ref().is_some_and(|prefix| name.starts_with(prefix)) {
        let Packet { grid, block, .. } = packet;
        eprintln!("mock kfd: {name} on {grid:?} threads in blocks of {block:?}, on {}", gpu.name);
    }
    let dispatch = Dispatch {
        kernel: name,
        program: object.program(Target(gpu.version)),
        base,
        packet,
        packet_address: origin.slot,
        queue_address: origin.queue,
        id: origin.index,
        cooperative: origin.cooperative,
        seed: *SEED,
    };
    dispatch.run(&view).unwrap_or_else(|fault| fail(format_args!("{}: {fault}", gpu.name)));
}
