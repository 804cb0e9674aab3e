//! One vendor's cards and everything made on them. No handle or allocation is ever given out twice,
//! so a use after a release is always seen.

use std::collections::BTreeMap;

use crate::call::{self, Vendor};
use crate::graph::{Graph, INDEX_BITS};
use crate::mapping::VirtualMemory;
use crate::misuse;
use crate::order::{Access, Clock};
use crate::settings::Settings;
use crate::status::*;

/// The primary context of device 0; the others follow it. It is also that device's null stream.
pub const FIRST_CONTEXT: usize = 0x100;
/// A context that another library made.
pub const FOREIGN_CONTEXT: usize = 0x800;
const FIRST_HANDLE: usize = 0x1000;

#[derive(Default)]
pub struct Device {
    pub shares: usize,
    pub used_bytes: usize,
    /// Each thread's stack, once it has been set.
    pub stack_bytes: Option<usize>,
    pub peers: Vec<usize>,
    pub fault: Fault,
    null_stream: Stream,
    /// The work of streams that have been destroyed.
    orphaned: Clock,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Fault {
    #[default]
    None,
    /// A kernel has faulted, and nothing has waited for it yet.
    Unseen,
    /// Every call on the device fails; on HIP, every call at all.
    Seen,
}

#[derive(Default)]
pub struct Stream {
    pub clock: Clock,
    pub capture: Option<Graph>,
}

/// An event's latest record.
#[derive(Clone, Default)]
pub struct Event {
    pub clock: Clock,
    pub stream: usize,
}

pub enum Object {
    Stream(Stream),
    Event(Event),
    Module,
    Function { module: usize, name: String, shared_bytes: u32 },
    Graph(Graph),
}

impl Object {
    pub fn event(&mut self) -> &mut Event {
        let Self::Event(event) = self else { misuse!("that is not an event") };
        event
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    Device,
    Pinned,
    /// The program's own memory, which then serves as pinned.
    Registered,
    /// Addresses, of which only the mapped ones have memory.
    Reserved,
}

pub struct Allocation {
    pub device: usize,
    pub bytes: usize,
    pub kind: Memory,
    pub pending: Vec<Access>,
}

pub struct Machine {
    pub vendor: Vendor,
    pub settings: Settings,
    pub devices: Vec<Device>,
    pub allocations: BTreeMap<usize, Allocation>,
    pub virtual_memory: VirtualMemory,
    /// Each with its device.
    objects: BTreeMap<usize, (usize, Object)>,
    next_handle: usize,
    /// What the host knows to be done.
    pub host: Clock,
    pub calls: BTreeMap<&'static str, usize>,
    /// The queries that found work unfinished.
    pub polls: usize,
    /// How many more calls succeed before HIP learns of a fault that nothing waits for.
    pub calls_until_fault: Option<usize>,
    /// Whether the present call is to fail.
    pub failing: bool,
    /// Whether the present call is to wait for the queue, once it has let go of the machine.
    pub must_wait: bool,
    pub ended: bool,
}

impl Machine {
    pub fn new(vendor: Vendor) -> Self {
        let settings = Settings::from_environment(vendor);
        Self {
            vendor,
            devices: settings.cards.iter().map(|_| Device::default()).collect(),
            settings,
            allocations: BTreeMap::new(),
            virtual_memory: VirtualMemory::default(),
            objects: BTreeMap::new(),
            next_handle: FIRST_HANDLE,
            host: Clock::default(),
            calls: BTreeMap::new(),
            polls: 0,
            calls_until_fault: None,
            failing: false,
            must_wait: false,
            ended: false,
        }
    }

    /// Counts a call, and gives the status that it is to fail with.
    pub fn count(&mut self, name: &'static str) -> Option<i32> {
        *self.calls.entry(name).or_default() += 1;
        if self.calls_until_fault == Some(0) {
            self.see_fault(self.current());
        }
        self.calls_until_fault = self.calls_until_fault.and_then(|calls| calls.checked_sub(1));
        let number = self.calls.values().sum::<usize>();
        let failures = &mut self.settings.failures;
        let due =
            failures.iter().position(|(call, _)| call == name || call.parse() == Ok(number))?;
        let status = failures.remove(due).1;
        let thread = std::fs::read_to_string("/proc/thread-self/comm").unwrap_or_default();
        eprintln!("mock fails call {number}: {name} on {}", thread.trim());
        if status == ILLEGAL_ADDRESS {
            (0..self.devices.len()).for_each(|device| self.see_fault(device));
        }
        Some(status)
    }

    pub fn see_fault(&mut self, device: usize) {
        if self.vendor == Vendor::Hip && self.settings.version.0 < 7 {
            eprintln!("Memory access fault by GPU node-{device}");
            std::process::abort();
        }
        self.devices[device].fault = Fault::Seen;
    }

    /// Whether every call fails, as on HIP after a fault of any card.
    pub fn is_lost(&self) -> bool {
        self.vendor == Vendor::Hip && self.devices.iter().any(|device| device.fault == Fault::Seen)
    }

    /// The work that the host waits for, or asks about, through an event.
    pub fn event_clock(&mut self, handle: usize) -> Clock {
        let Event { clock, stream } = self.object(handle).event().clone();
        if self.vendor == Vendor::Hip && stream != 0 && !self.objects.contains_key(&stream) {
            misuse!("event {handle:#x} has outlived its stream, whose memory HIP would use");
        }
        clock
    }

    /// What has not been released.
    pub fn alive(&self) -> Vec<String> {
        let memory = self.allocations.values().map(|a| format!("{} bytes ({:?})", a.bytes, a.kind));
        let objects = self.objects.values().filter_map(|(_, object)| match object {
            Object::Stream(_) => Some("a stream"),
            Object::Event(_) => Some("an event"),
            Object::Module => Some("a module"),
            Object::Graph(_) => Some("a graph"),
            Object::Function { .. } => None,
        });
        let contexts = self.devices.iter().filter(|device| device.shares > 0).map(|_| "a context");
        let memory = memory.chain(self.virtual_memory.alive());
        memory.chain(objects.chain(contexts).map(str::to_owned)).collect()
    }

    pub fn index(&self, device: i32) -> Status<usize> {
        usize::try_from(device).ok().filter(|&i| i < self.devices.len()).ok_or(INVALID_DEVICE)
    }

    /// The device of a primary context that is retained.
    pub fn device_of(&self, context: usize) -> usize {
        let index = context.wrapping_sub(FIRST_CONTEXT);
        match self.devices.get(index) {
            Some(device) if device.shares > 0 => index,
            _ => misuse!("{context:#x} is not a primary context that is in use"),
        }
    }

    /// The current device, whether or not it has faulted.
    pub fn current(&self) -> usize {
        match self.vendor {
            Vendor::Cuda => self.device_of(call::CONTEXT.get()),
            Vendor::Hip => call::DEVICE.get(),
        }
    }

    /// The current device, if it still works.
    pub fn working(&self) -> Status<usize> {
        let device = self.current();
        let has_faulted = self.devices[device].fault == Fault::Seen;
        if has_faulted { Err(self.settings.fault_status) } else { Ok(device) }
    }

    pub fn create(&mut self, object: Object) -> Status<usize> {
        let device = self.working()?;
        self.next_handle += 8;
        self.objects.insert(self.next_handle, (device, object));
        Ok(self.next_handle)
    }

    pub fn on_any_device(&mut self, handle: usize) -> &mut (usize, Object) {
        self.objects.get_mut(&handle).unwrap_or_else(|| misuse!("{handle:#x} is not alive"))
    }

    /// An object of the current device.
    pub fn object(&mut self, handle: usize) -> &mut Object {
        let current = self.current();
        match self.on_any_device(handle) {
            (device, object) if *device == current => object,
            (device, _) => misuse!("{handle:#x} is device {device}'s, and {current} is current"),
        }
    }

    /// The recording that a node belongs to.
    pub fn recording_of(&self, node: usize) -> usize {
        let has_it = |graph: &Graph| !graph.is_executable && graph.stream == node >> INDEX_BITS;
        let mut objects = self.objects.iter();
        let found =
            objects.find(|(_, (_, object))| matches!(object, Object::Graph(g) if has_it(g)));
        *found.unwrap_or_else(|| misuse!("the recording of node {node:#x} is gone")).0
    }

    pub fn destroy(&mut self, handle: usize) -> Status {
        self.object(handle);
        self.objects.remove(&handle);
        self.working().map(drop)
    }

    /// A stream of the current device, and its place in a clock.
    pub fn stream(&mut self, handle: usize) -> (usize, &mut Stream) {
        if handle == 0 {
            let device = self.current();
            return (FIRST_CONTEXT + device, &mut self.devices[device].null_stream);
        }
        match self.object(handle) {
            Object::Stream(stream) => (handle, stream),
            _ => misuse!("{handle:#x} is not a stream"),
        }
    }

    /// The clock of a stream that is not capturing.
    pub fn clock(&mut self, stream: usize) -> &mut Clock {
        match self.stream(stream).1 {
            Stream { clock, capture: None } => clock,
            _ => misuse!("stream {stream:#x} is capturing"),
        }
    }

    pub fn destroy_stream(&mut self, stream: usize) -> Status {
        // Its work goes on, and a wait for the whole device must still cover it.
        let (clock, device) = (self.clock(stream).clone(), self.current());
        self.devices[device].orphaned.join(&clock);
        self.destroy(stream)
    }

    /// All work that the current device has been given.
    pub fn device_clock(&mut self) -> Clock {
        let device = self.current();
        let is_capturing = |(_, object): &(usize, Object)| {
            matches!(object, Object::Stream(Stream { capture: Some(_), .. }))
        };
        if self.vendor == Vendor::Hip && self.objects.values().any(is_capturing) {
            misuse!("on HIP this ruins the captures of every device");
        }
        let mut all = self.devices[device].orphaned.clone();
        let streams = self.objects.iter().filter_map(|(&handle, (owner, object))| {
            (*owner == device && matches!(object, Object::Stream(_))).then_some(handle)
        });
        for stream in streams.chain([0]).collect::<Vec<_>>() {
            all.join(self.clock(stream));
        }
        all
    }

    pub fn allocate(&mut self, kind: Memory, bytes: usize) -> Status<usize> {
        let device = self.working()?;
        if bytes == 0 {
            misuse!("the vendors disagree on allocating no bytes");
        }
        if bytes > self.settings.memory - self.devices[device].used_bytes && kind == Memory::Device
        {
            return Err(OUT_OF_MEMORY);
        }
        let address = map(0, bytes, libc::PROT_READ | libc::PROT_WRITE, 0).ok_or(OUT_OF_MEMORY)?;
        // Fresh memory is not zero, at least where a test is likely to look.
        // SAFETY: the mapping is at least this long.
        unsafe { (address as *mut u8).write_bytes(0xa5, bytes.min(64 << 10)) };
        self.devices[device].used_bytes += if kind == Memory::Device { bytes } else { 0 };
        self.allocations.insert(address, Allocation { device, bytes, kind, pending: Vec::new() });
        Ok(address)
    }

    pub fn free(&mut self, kind: Memory, address: usize) -> Status {
        let bytes = self.release(kind, address);
        self.vendor.queue().run(move || {
            map(address, bytes, libc::PROT_NONE, libc::MAP_FIXED);
        });
        self.working().map(drop)
    }

    /// Forgets an allocation whose work has ended, and returns its length.
    pub fn release(&mut self, kind: Memory, address: usize) -> usize {
        let device = self.current();
        let Some(Allocation { bytes, pending, .. }) =
            self.allocations.remove(&address).filter(|a| a.kind == kind && a.device == device)
        else {
            misuse!("{address:#x} is not live {kind:?} memory of device {device}")
        };
        let faulted = self.devices[device].fault != Fault::None;
        if let Some(early) =
            pending.iter().find(|a| !faulted && !self.host.has_passed(a.stream, a.step))
        {
            misuse!("nothing has waited for {early}");
        }
        self.devices[device].used_bytes -= if kind == Memory::Device { bytes } else { 0 };
        bytes
    }

    /// The allocation that holds all of a range. A mapped one must be open to the current device,
    /// if that is its own or has direct access to its own.
    pub fn holding(&mut self, address: usize, bytes: usize) -> Option<&mut Allocation> {
        let (current, end) = (self.current(), address.checked_add(bytes)?);
        let (start, allocation) = self.allocations.range_mut(..=address).next_back()?;
        let is_direct = self.devices[current].peers.contains(&allocation.device);
        let user = if is_direct { current } else { allocation.device };
        let has_memory = allocation.kind != Memory::Reserved
            || self.virtual_memory.is_open_to(user, address..end);
        (end <= start + allocation.bytes && has_memory).then_some(allocation)
    }
}

pub fn map(address: usize, bytes: usize, protection: i32, flags: i32) -> Option<usize> {
    let flags = flags | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: a fixed address is only ever that of memory which nothing uses.
    let mapped = unsafe { libc::mmap(address as _, bytes, protection, flags, -1, 0) };
    (mapped != libc::MAP_FAILED).then_some(mapped as usize)
}
