//! CUDA's virtual memory. A reservation is one allocation, of which only what is mapped may be used.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::machine::{Allocation, Fault, Machine, Memory, map};
use crate::misuse;
use crate::status::*;

pub const GRANULE: usize = 2 << 20;

/// Memory of `cuMemCreate`, which lasts while it has a handle or a mapping.
struct Physical {
    device: usize,
    bytes: usize,
    has_handle: bool,
    is_mapped: bool,
}

struct Mapping {
    end: usize,
    handle: usize,
    /// The devices that have been given access.
    users: Vec<usize>,
}

#[derive(Default)]
pub struct VirtualMemory {
    physical: BTreeMap<usize, Physical>,
    mappings: BTreeMap<usize, Mapping>,
    last_handle: usize,
}

impl VirtualMemory {
    /// Whether all of a range is mapped for this device.
    pub fn is_open_to(&self, device: usize, range: Range<usize>) -> bool {
        let mut at = range.start;
        while at < range.end {
            match self.mappings.range(..=at).next_back() {
                Some((_, it)) if at < it.end && it.users.contains(&device) => at = it.end,
                _ => return false,
            }
        }
        true
    }

    /// What has not been released.
    pub fn alive(&self) -> impl Iterator<Item = String> {
        self.physical.values().map(|memory| format!("{} bytes (physical)", memory.bytes))
    }

    fn overlaps(&self, range: &Range<usize>) -> bool {
        self.mappings.range(..range.end).next_back().is_some_and(|(_, it)| it.end > range.start)
    }
}

fn check_granules(address: usize, bytes: usize) {
    if bytes == 0 || !(address | bytes).is_multiple_of(GRANULE) {
        misuse!("{bytes} bytes at {address:#x} are not whole granules");
    }
}

impl Machine {
    pub fn reserve(&mut self, bytes: usize, align: usize) -> Status<usize> {
        check_granules(align, bytes);
        let (device, kind) = (self.working()?, Memory::Reserved);
        let start = map(0, bytes + align, libc::PROT_NONE, 0).ok_or(OUT_OF_MEMORY)?;
        let address = start.next_multiple_of(align);
        self.allocations.insert(address, Allocation { device, bytes, kind, pending: Vec::new() });
        Ok(address)
    }

    pub fn unreserve(&mut self, address: usize, bytes: usize) -> Status {
        let reservation = self.allocations.remove(&address);
        if reservation.is_none_or(|it| (it.kind, it.bytes) != (Memory::Reserved, bytes)) {
            misuse!("{bytes} bytes at {address:#x} are not one reservation");
        }
        if self.virtual_memory.overlaps(&(address..address + bytes)) {
            misuse!("the reservation at {address:#x} still has mappings");
        }
        self.working().map(drop)
    }

    pub fn create_physical(&mut self, device: usize, bytes: usize) -> Status<usize> {
        check_granules(0, bytes);
        self.working()?;
        if bytes > self.settings.memory - self.devices[device].used_bytes {
            return Err(OUT_OF_MEMORY);
        }
        self.devices[device].used_bytes += bytes;
        let memory = &mut self.virtual_memory;
        memory.last_handle += 1;
        let physical = Physical { device, bytes, has_handle: true, is_mapped: false };
        memory.physical.insert(memory.last_handle, physical);
        Ok(memory.last_handle)
    }

    pub fn release_physical(&mut self, handle: usize) -> Status {
        self.physical(handle).has_handle = false;
        self.free_if_unused(handle)
    }

    pub fn map_physical(&mut self, address: usize, bytes: usize, handle: usize) -> Status {
        check_granules(address, bytes);
        let (device, range) = (self.working()?, address..address + bytes);
        let reservation = self.allocations.range(..=address).next_back();
        let is_reserved = reservation.is_some_and(|(start, it)| {
            (it.kind, it.device) == (Memory::Reserved, device) && range.end <= start + it.bytes
        });
        if !is_reserved || self.virtual_memory.overlaps(&range) {
            misuse!("{range:#x?} is not reserved, or is mapped already");
        }
        let physical = self.physical(handle);
        if (physical.device, physical.bytes, physical.is_mapped) != (device, bytes, false) {
            misuse!("that memory is not for {range:#x?}");
        }
        physical.is_mapped = true;
        let mapping = Mapping { end: range.end, handle, users: Vec::new() };
        self.virtual_memory.mappings.insert(address, mapping);
        self.vendor.queue().run(move || {
            map(address, bytes, libc::PROT_READ | libc::PROT_WRITE, libc::MAP_FIXED);
            // SAFETY: that has just mapped a granule or more.
            unsafe { (address as *mut u8).write_bytes(0xa5, 64 << 10) };
        });
        Ok(())
    }

    pub fn grant_access(&mut self, address: usize, bytes: usize, user: usize) -> Status {
        if user != self.working()? && !self.settings.peers {
            return Err(INVALID_DEVICE);
        }
        self.mapping(address, bytes).users.push(user);
        Ok(())
    }

    pub fn unmap_physical(&mut self, address: usize, bytes: usize) -> Status {
        let handle = self.mapping(address, bytes).handle;
        self.virtual_memory.mappings.remove(&address);
        let faulted = self.devices[self.current()].fault != Fault::None;
        let (_, reservation) =
            self.allocations.range(..=address).next_back().expect("it is mapped");
        let is_there = |range: &Range<usize>| range.start < address + bytes && address < range.end;
        let mut uses = reservation.pending.iter().filter(|access| is_there(&access.range));
        if let Some(early) = uses.find(|it| !faulted && !self.host.has_passed(it.stream, it.step)) {
            misuse!("nothing has waited for {early}");
        }
        self.vendor.queue().run(move || {
            map(address, bytes, libc::PROT_NONE, libc::MAP_FIXED);
        });
        self.virtual_memory.physical.entry(handle).and_modify(|memory| memory.is_mapped = false);
        self.free_if_unused(handle)
    }

    fn physical(&mut self, handle: usize) -> &mut Physical {
        let memory = self.virtual_memory.physical.get_mut(&handle).filter(|it| it.has_handle);
        memory.unwrap_or_else(|| misuse!("{handle:#x} is not a live handle of memory"))
    }

    fn mapping(&mut self, address: usize, bytes: usize) -> &mut Mapping {
        let mapping = self.virtual_memory.mappings.get_mut(&address);
        let whole = mapping.filter(|mapping| mapping.end == address + bytes);
        whole.unwrap_or_else(|| misuse!("{bytes} bytes at {address:#x} are not one mapping"))
    }

    fn free_if_unused(&mut self, handle: usize) -> Status {
        let Physical { device, bytes, has_handle, is_mapped } =
            self.virtual_memory.physical[&handle];
        if !has_handle && !is_mapped {
            self.virtual_memory.physical.remove(&handle);
            self.devices[device].used_bytes -= bytes;
        }
        self.working().map(drop)
    }
}
