//! The driver's requests, with the numbers and layouts of `linux/kfd_ioctl.h` 1.11.

use std::ffi::{c_int, c_void};
use std::slice;
use std::time::Duration;

use simt_test_mock_amdgpu::{PRIVATE_APERTURE, SHARED_APERTURE};

use crate::topology::GPUS;
use crate::{event, fail, memory, queue};

const GET_VERSION: u8 = 0x01;
const CREATE_QUEUE: u8 = 0x02;
const DESTROY_QUEUE: u8 = 0x03;
const SET_MEMORY_POLICY: u8 = 0x04;
const GET_CLOCK_COUNTERS: u8 = 0x05;
const UPDATE_QUEUE: u8 = 0x07;
const CREATE_EVENT: u8 = 0x08;
const DESTROY_EVENT: u8 = 0x09;
const SET_EVENT: u8 = 0x0a;
const WAIT_EVENTS: u8 = 0x0c;
const SET_SCRATCH_BACKING_VA: u8 = 0x11;
const GET_TILE_CONFIG: u8 = 0x12;
const SET_TRAP_HANDLER: u8 = 0x13;
const GET_PROCESS_APERTURES_NEW: u8 = 0x14;
const ACQUIRE_VM: u8 = 0x15;
const ALLOC_MEMORY_OF_GPU: u8 = 0x16;
const FREE_MEMORY_OF_GPU: u8 = 0x17;
const MAP_MEMORY_TO_GPU: u8 = 0x18;
const UNMAP_MEMORY_FROM_GPU: u8 = 0x19;
const SET_CU_MASK: u8 = 0x1a;
const ALLOC_QUEUE_GWS: u8 = 0x1e;
const SVM: u8 = 0x20;
const SET_XNACK_MODE: u8 = 0x21;
const AVAILABLE_MEMORY: u8 = 0x23;
// For debuggers: ROCm 6 and 5 each try one of these, and do without.
const RUNTIME_ENABLE: u8 = 0x25;
const DBG_TRAP: u8 = 0x82;

/// The outcome of a request: nothing, or an `errno`.
pub(crate) type Answer<T = ()> = Result<T, c_int>;

// Each struct stops after the last field that the mock uses.

#[repr(C)]
struct CreateQueue {
    ring: u64,
    write_index: u64,
    read_index: u64,
    doorbell_offset: u64,
    ring_bytes: u32,
    gpu_id: u32,
    queue_type: u32,
    _percentage_and_priority: [u32; 2],
    queue_id: u32,
}

#[repr(C)]
struct CreateEvent {
    page_offset: u64,
    trigger_data: u32,
    _event_type: u32,
    auto_reset: u32,
    _node_id: u32,
    event_id: u32,
    slot_index: u32,
}

#[repr(C)]
struct WaitEvents {
    events: *const EventData,
    count: u32,
    wait_for_all: u32,
    timeout_ms: u32,
    timed_out: u32,
}

#[repr(C)]
struct EventData {
    _exception: [u64; 5],
    event_id: u32,
}

#[repr(C)]
struct GetApertures {
    list: *mut Apertures,
    count: u32,
}

#[repr(C)]
struct Apertures {
    lds: [u64; 2],
    scratch: [u64; 2],
    virtual_memory: [u64; 2],
    gpu_id: u32,
}

#[repr(C)]
struct Allocate {
    address: u64,
    bytes: u64,
    handle: u64,
    mmap_offset: u64,
    gpu_id: u32,
    flags: u32,
}

#[repr(C)]
struct Map {
    handle: u64,
    gpu_ids: *const u32,
    count: u32,
    done: u32,
}

#[repr(C)]
struct Svm {
    address: u64,
    bytes: u64,
    is_query: u32,
}

#[repr(C)]
struct Available {
    bytes: u64,
    gpu_id: u32,
}

/// Carries out one request.
///
/// # Safety
///
/// `args` points to the request's struct, whose own pointers are valid as the header describes.
pub(crate) unsafe fn answer(request: u8, args: *mut c_void) -> Answer {
    // SAFETY: each arm takes `args` as its request's struct, and follows only its pointers.
    unsafe {
        match request {
            GET_VERSION => *args.cast() = [1_u32, 11],
            GET_CLOCK_COUNTERS => {
                let now = queue::clock();
                *args.cast() = [now, now, now, 1_000_000_000];
            }
            GET_PROCESS_APERTURES_NEW => get_apertures(&mut *args.cast()),
            SET_XNACK_MODE => match *args.cast::<i32>() {
                1.. => return Err(libc::EPERM),
                _ => *args.cast() = 0_i32,
            },

            ALLOC_MEMORY_OF_GPU => {
                let args = &mut *args.cast::<Allocate>();
                let Allocate { address, bytes, mmap_offset, gpu_id, flags, .. } = *args;
                args.handle = memory::allocate(gpu_id, address, bytes, flags, mmap_offset)?;
                args.mmap_offset = args.handle;
            }
            FREE_MEMORY_OF_GPU => memory::free(*args.cast())?,
            MAP_MEMORY_TO_GPU | UNMAP_MEMORY_FROM_GPU => {
                let args = &mut *args.cast::<Map>();
                let gpu_ids = slice::from_raw_parts(args.gpu_ids, args.count as usize);
                let change = if request == MAP_MEMORY_TO_GPU { memory::map } else { memory::unmap };
                change(args.handle, gpu_ids)?;
                args.done = args.count;
            }
            SVM => match *args.cast::<Svm>() {
                Svm { address, bytes, is_query: 0 } => memory::share(address, bytes),
                _ => return Err(libc::EOPNOTSUPP),
            },
            AVAILABLE_MEMORY => {
                let args = &mut *args.cast::<Available>();
                args.bytes = memory::available(args.gpu_id);
            }

            CREATE_EVENT => {
                let args = &mut *args.cast::<CreateEvent>();
                let id = event::create(args.auto_reset != 0)?;
                (args.event_id, args.slot_index, args.trigger_data) = (id, id, id);
                args.page_offset = memory::EVENT_PAGE_OFFSET;
            }
            DESTROY_EVENT => event::destroy(*args.cast())?,
            SET_EVENT => event::set(*args.cast())?,
            WAIT_EVENTS => wait_events(&mut *args.cast())?,

            CREATE_QUEUE => create_queue(&mut *args.cast()),
            ALLOC_QUEUE_GWS => queue::make_cooperative(*args.cast())?,
            DESTROY_QUEUE => queue::destroy(*args.cast())?,

            // These set up hardware that the interpreter does without.
            ACQUIRE_VM | GET_TILE_CONFIG | SET_CU_MASK | SET_MEMORY_POLICY => {}
            SET_SCRATCH_BACKING_VA | SET_TRAP_HANDLER | UPDATE_QUEUE => {}
            RUNTIME_ENABLE | DBG_TRAP => return Err(libc::ENOTTY),
            _ => fail(format_args!("request {request:#04x} is not modelled")),
        }
    }
    Ok(())
}

/// # Safety
///
/// `args.list` has room for `args.count` entries.
unsafe fn get_apertures(args: &mut GetApertures) {
    let window = |base: u64| [base, base + u64::from(u32::MAX)];
    for (index, gpu) in GPUS.iter().enumerate().take(args.count as usize) {
        let (lds, scratch) = (window(SHARED_APERTURE), window(PRIVATE_APERTURE));
        let virtual_memory = [0x1_0000, (1 << 47) - 1];
        // SAFETY: `index` is below `count`.
        unsafe {
            *args.list.add(index) = Apertures { lds, scratch, virtual_memory, gpu_id: gpu.id }
        }
    }
    args.count = GPUS.len() as u32;
}

/// # Safety
///
/// `args.events` holds `args.count` entries.
unsafe fn wait_events(args: &mut WaitEvents) -> Answer {
    // SAFETY: the caller's promise.
    let events = unsafe { slice::from_raw_parts(args.events, args.count as usize) };
    let ids: Vec<_> = events.iter().map(|event| event.event_id).collect();
    queue::wake_all();
    // Before version 1.14 gave events an age, a thread that is about to wait misses an event that
    // another has just reset, and ROCm 6.3 then hangs. After a timeout it looks at its signal again.
    let timeout = Duration::from_millis(args.timeout_ms.min(20).into());
    args.timed_out = (!event::wait(&ids, args.wait_for_all != 0, timeout)?).into();
    Ok(())
}

/// # Safety
///
/// The ring and its indices stay valid until the queue is destroyed.
unsafe fn create_queue(args: &mut CreateQueue) {
    const COMPUTE_AQL: u32 = 2;
    if args.queue_type != COMPUTE_AQL {
        fail("the cards have no copy engines: set HSA_ENABLE_SDMA=0");
    }
    let CreateQueue { ring, ring_bytes, read_index, write_index, gpu_id, .. } = *args;
    // SAFETY: the caller's promise.
    args.queue_id = unsafe { queue::create(gpu_id, ring, ring_bytes, read_index, write_index) };
    args.doorbell_offset = memory::DOORBELL_PAGE_OFFSET + u64::from(args.queue_id) * 8;
}
