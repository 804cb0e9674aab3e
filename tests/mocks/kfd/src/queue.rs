//! The hardware queues. Each has a thread, which carries out its packets in order, so queues wait
//! for each other only where a barrier packet says so. Layouts are those of HSA's AQL packets.

use std::collections::BTreeMap;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU16, AtomicU64};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;

use crate::dispatch::Origin;
use crate::ioctl::Answer;
use crate::memory::View;
use crate::{dispatch, event, fail};

const PACKET_BYTES: u64 = 64;
const READ_INDEX_OFFSET: u64 = 128;

const VENDOR: u16 = 0;
const INVALID: u16 = 1;
const DISPATCH: u16 = 2;
const BARRIER_AND: u16 = 3;

const VENDOR_PM4: u16 = 1;
const VENDOR_BARRIER_VALUE: u16 = 2;

static QUEUES: Mutex<BTreeMap<u32, Running>> = Mutex::new(BTreeMap::new());

struct Running {
    thread: JoinHandle<()>,
    control: Arc<Control>,
}

/// What requests change in a running queue.
#[derive(Default)]
struct Control {
    destroyed: AtomicBool,
    cooperative: AtomicBool,
}

struct AqlQueue {
    view: View,
    ring: u64,
    packets: u64,
    read_index: &'static AtomicU64,
    write_index: &'static AtomicU64,
    control: Arc<Control>,
}

/// `amd_signal_t`.
#[repr(C)]
struct Signal {
    _kind: i64,
    value: AtomicI64,
    mailbox: u64,
    event_id: u32,
    started: AtomicU64,
    ended: AtomicU64,
}

/// The cards' clock, in nanoseconds.
pub(crate) fn clock() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is writable.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// Starts a queue and returns its id.
///
/// # Safety
///
/// The ring and the two indices stay valid until [`destroy`], and hold what the runtime writes.
pub(crate) unsafe fn create(gpu_id: u32, ring: u64, bytes: u32, read: u64, write: u64) -> u32 {
    // SAFETY: the caller's promise; `destroy` ends the one thread that holds these.
    let [read_index, write_index] = [read, write].map(|at| unsafe { &*(at as *const AtomicU64) });
    let control = Arc::<Control>::default();
    let queue = AqlQueue {
        view: View { gpu_id },
        ring,
        packets: u64::from(bytes) / PACKET_BYTES,
        read_index,
        write_index,
        control: control.clone(),
    };
    let mut queues = QUEUES.lock();
    let id = (0..u32::MAX).find(|id| !queues.contains_key(id)).unwrap_or_default();
    let thread = thread::Builder::new().name(format!("mock queue {id}")).spawn(move || {
        let work = std::panic::AssertUnwindSafe(|| while queue.advance().is_some() {});
        std::panic::catch_unwind(work).unwrap_or_else(|_| fail("a queue's thread panicked"));
    });
    queues.insert(id, Running { thread: thread.unwrap_or_else(|e| fail(e)), control });
    id
}

pub(crate) fn destroy(id: u32) -> Answer {
    let running = QUEUES.lock().remove(&id).ok_or(libc::EINVAL)?;
    running.control.destroyed.store(true, Relaxed);
    running.thread.thread().unpark();
    running.thread.join().map_err(|_| libc::EIO)
}

/// The runtime sends cooperative launches to the one queue that has the global wave barrier.
pub(crate) fn make_cooperative(id: u32) -> Answer {
    QUEUES.lock().get(&id).ok_or(libc::EINVAL)?.control.cooperative.store(true, Release);
    Ok(())
}

/// Makes the queues look for work at once, rather than at their next poll.
pub(crate) fn wake_all() {
    QUEUES.lock().values().for_each(|running| running.thread.thread().unpark());
}

impl AqlQueue {
    /// Carries out the next packet. `None` once the queue is destroyed.
    fn advance(&self) -> Option<()> {
        let index = self.read_index.load(Relaxed);
        let slot = self.ring + index % self.packets * PACKET_BYTES;
        // SAFETY: a slot of the ring. The runtime writes its header last, and then leaves it alone.
        let header = unsafe { &*(slot as *const AtomicU16) };
        let kind = || header.load(Acquire) & 0xff;
        self.wait_until(|| self.write_index.load(Acquire) > index && kind() != INVALID)?;
        // SAFETY: as above.
        let packet = unsafe { *(slot as *const [u64; 8]) };

        let started = clock();
        match (kind(), (packet[0] >> 16) as u16) {
            (DISPATCH, _) => {
                // The read index is a field of the runtime's `amd_queue_t`.
                let queue = ptr::from_ref(self.read_index) as u64 - READ_INDEX_OFFSET;
                let cooperative = self.control.cooperative.load(Acquire);
                dispatch::run(self.view, packet, &Origin { slot, queue, index, cooperative });
            }
            (BARRIER_AND, _) => {
                for signal in packet[1..6].iter().filter_map(|handle| self.signal(*handle)) {
                    self.wait_until(|| signal.value.load(Acquire) == 0)?;
                }
            }
            (VENDOR, VENDOR_BARRIER_VALUE) => self.wait_for_value(packet)?,
            // The runtime uses raw commands only to flush caches.
            (VENDOR, VENDOR_PM4) => {}
            (kind, format) => fail(format_args!("packet type {kind}.{format} is not modelled")),
        }

        header.store(INVALID, Relaxed);
        self.read_index.store(index + 1, Release);
        if let Some(signal) = self.signal(packet[7]) {
            signal.started.store(started, Relaxed);
            signal.ended.store(clock(), Relaxed);
            // Once the value drops, the runtime may reuse the signal or destroy its event.
            let event_id = (signal.mailbox != 0).then_some(signal.event_id);
            signal.value.fetch_sub(1, SeqCst);
            _ = event_id.map(event::set);
        }
        Some(())
    }

    fn wait_for_value(&self, [_, handle, wanted, mask, condition, ..]: [u64; 8]) -> Option<()> {
        let Some(signal) = self.signal(handle) else { return Some(()) };
        let holds = match condition as u32 {
            0 => i64::eq,
            1 => i64::ne,
            2 => i64::lt,
            _ => i64::ge,
        };
        self.wait_until(|| holds(&(signal.value.load(Acquire) & mask as i64), &(wanted as i64)))
    }

    fn signal(&self, handle: u64) -> Option<&Signal> {
        let bytes = size_of::<Signal>() as u64;
        // SAFETY: a handle is the address of a signal, which the runtime keeps for its packets.
        (handle != 0).then(|| unsafe { &*self.view.reach(handle, bytes).cast::<Signal>() })
    }

    /// Polls, since the runtime rings doorbells and sets signals with plain stores.
    fn wait_until(&self, is_ready: impl Fn() -> bool) -> Option<()> {
        let mut pause = Duration::from_micros(20);
        while !self.control.destroyed.load(Relaxed) {
            if is_ready() {
                return Some(());
            }
            thread::park_timeout(pause);
            pause = (pause * 3 / 2).min(Duration::from_millis(4));
        }
        None
    }
}
