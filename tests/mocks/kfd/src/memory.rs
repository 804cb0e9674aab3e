//! The cards' memory, and which of them may touch what.
//!
//! Every device file is the same sparse file in memory, and an allocation is a range of it, so the
//! runtime's own `mmap` calls need no help. Mapping an allocation to a card maps it into this
//! process at the card's address, where kernels can reach it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{c_int, c_void};
use std::fs::File;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::{io, ptr};

use parking_lot::Mutex;
use simt_test_mock_amdgpu::{Card, Region};

use crate::ioctl::Answer;
use crate::topology::VRAM_BYTES;
use crate::{event, fail};

pub(crate) const EVENT_PAGE_OFFSET: u64 = 1 << 20;
/// ROCm 5 takes all of the low 32 bits for a doorbell's place in its page.
pub(crate) const DOORBELL_PAGE_OFFSET: u64 = 1 << 32;
const FIRST_ALLOCATION_OFFSET: u64 = 2 << 32;
const PAGE_BYTES: u64 = 4096;

/// New device memory starts with this much junk, so that a missing fill shows.
const JUNK_BYTES: u64 = 2 << 20;

const FLAG_VRAM: u32 = 1;
const FLAG_USERPTR: u32 = 4;

static DEVICE: LazyLock<File> = LazyLock::new(|| {
    let file = anonymous_file();
    file.set_len(1 << 46).unwrap_or_else(|e| fail(e));
    file
});

/// Counts the times that a card has lost memory. It rises under the lock of [`MEMORY`], so that no
/// region that is going away can be looked up in the new generation.
static GENERATION: AtomicU64 = AtomicU64::new(0);

static MEMORY: Mutex<Memory> = Mutex::new(Memory {
    allocations: BTreeMap::new(),
    handles: BTreeMap::new(),
    shared: BTreeMap::new(),
    next_offset: FIRST_ALLOCATION_OFFSET,
});

struct Memory {
    /// By handle, which is also the offset in [`DEVICE`].
    allocations: BTreeMap<u64, Allocation>,
    /// The handles of mapped allocations, by address.
    handles: BTreeMap<u64, u64>,
    /// The starts and ends of the host's ranges that were ever opened to the cards.
    shared: BTreeMap<u64, u64>,
    next_offset: u64,
}

struct Allocation {
    address: u64,
    bytes: u64,
    /// Of those, what the program asked for. The rest only fills the last page.
    used_bytes: u64,
    place: Place,
    mapped_to: BTreeSet<u32>,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// On the card with this id.
    Device(u32),
    /// In the driver's host memory.
    Host,
    /// In the program's memory at this address, which need not be the cards' address for it.
    Pinned(u64),
}

pub(crate) fn anonymous_file() -> File {
    // SAFETY: the name is a C string.
    match unsafe { libc::memfd_create(c"mock-kfd".as_ptr(), libc::MFD_CLOEXEC) } {
        -1 => fail(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, so nothing else owns it.
        descriptor => unsafe { File::from_raw_fd(descriptor) },
    }
}

/// A new descriptor for `/dev/kfd` or a render node.
pub(crate) fn open_device() -> c_int {
    DEVICE.try_clone().map_or(-1, File::into_raw_fd)
}

pub(crate) fn is_device(descriptor: c_int) -> bool {
    let mut status = MaybeUninit::uninit();
    // SAFETY: `fstat` fills `status` when it succeeds.
    let status = unsafe {
        (libc::fstat(descriptor, status.as_mut_ptr()) == 0).then(|| status.assume_init())
    };
    let same = |(status, device): (libc::stat, std::fs::Metadata)| {
        (status.st_dev, status.st_ino) == (device.dev(), device.ino())
    };
    status.zip(DEVICE.metadata().ok()).is_some_and(same)
}

impl Memory {
    fn available(&self, gpu_id: u32) -> u64 {
        let own = self.allocations.values().filter(|found| found.place == Place::Device(gpu_id));
        VRAM_BYTES - own.map(|found| found.bytes).sum::<u64>()
    }

    fn region(&self, gpu_id: u32, address: u64) -> Option<Region> {
        let allocated = self.handles.range(..=address).next_back().and_then(|(&start, handle)| {
            let found = self.allocations.get(handle).filter(|it| it.mapped_to.contains(&gpu_id))?;
            let host = if let Place::Pinned(host) = found.place { host } else { start };
            Some((start..start + found.used_bytes, host, found.place != Place::Device(gpu_id)))
        });
        let holds = |(addresses, ..): &(Range<u64>, _, _)| addresses.contains(&address);
        let (addresses, host, is_remote) = allocated.filter(holds).or_else(|| {
            let (&start, &end) = self.shared.range(..=address).max_by_key(|(_, end)| **end)?;
            Some((start..end, start, true)).filter(holds)
        })?;
        Some(Region { addresses, host: host as *mut u8, is_remote })
    }
}

pub(crate) fn available(gpu_id: u32) -> u64 {
    MEMORY.lock().available(gpu_id)
}

/// Returns a handle, which is also the offset to give `mmap`. `host` is the memory to pin, if the
/// flags ask for that.
pub(crate) fn allocate(
    gpu_id: u32,
    address: u64,
    bytes: u64,
    flags: u32,
    host: u64,
) -> Answer<u64> {
    let mut memory = MEMORY.lock();
    let handle = memory.next_offset;
    let place = if flags & FLAG_VRAM != 0 {
        if bytes > memory.available(gpu_id) {
            return Err(libc::ENOMEM);
        }
        let junk = vec![0xa5; bytes.min(JUNK_BYTES) as usize];
        DEVICE.write_all_at(&junk, handle).map_err(|_| libc::ENOMEM)?;
        Place::Device(gpu_id)
    } else if flags & FLAG_USERPTR != 0 {
        Place::Pinned(host)
    } else {
        Place::Host
    };
    memory.next_offset += bytes.next_multiple_of(PAGE_BYTES);
    memory.allocations.insert(
        handle,
        Allocation { address, bytes, used_bytes: bytes, place, mapped_to: [].into() },
    );
    Ok(handle)
}

/// Makes the bytes after the first `bytes` of the allocation at `address` fault.
pub(crate) fn limit(address: u64, bytes: u64) {
    let memory = &mut *MEMORY.lock();
    if let Some(found) = memory.handles.get(&address).and_then(|it| memory.allocations.get_mut(it))
    {
        // A compiler may widen an aligned load to this.
        found.used_bytes = bytes.next_multiple_of(16).min(found.bytes);
    }
}

pub(crate) fn free(handle: u64) -> Answer {
    let mut memory = MEMORY.lock();
    GENERATION.fetch_add(1, Release);
    let freed = memory.allocations.remove(&handle).ok_or(libc::EINVAL)?;
    memory.handles.retain(|_, mapped| *mapped != handle);
    let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
    // SAFETY: this only gives back the pages of the freed range.
    unsafe { libc::fallocate(DEVICE.as_raw_fd(), mode, handle as i64, freed.bytes as i64) };
    Ok(())
}

pub(crate) fn map(handle: u64, gpu_ids: &[u32]) -> Answer {
    let memory = &mut *MEMORY.lock();
    let found = memory.allocations.get_mut(&handle).ok_or(libc::EINVAL)?;
    if matches!(found.place, Place::Device(_)) && found.mapped_to.is_empty() {
        let (address, bytes) = (found.address as *mut c_void, found.bytes as usize);
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_SHARED | libc::MAP_FIXED;
        // SAFETY: the runtime reserved these addresses for this allocation.
        let mapped =
            unsafe { libc::mmap(address, bytes, access, flags, DEVICE.as_raw_fd(), handle as i64) };
        if mapped != address {
            return Err(libc::ENOMEM);
        }
    }
    found.mapped_to.extend(gpu_ids);
    memory.handles.insert(found.address, handle);
    Ok(())
}

pub(crate) fn unmap(handle: u64, gpu_ids: &[u32]) -> Answer {
    let mut memory = MEMORY.lock();
    GENERATION.fetch_add(1, Release);
    let found = memory.allocations.get_mut(&handle).ok_or(libc::EINVAL)?;
    found.mapped_to.retain(|id| !gpu_ids.contains(id));
    Ok(())
}

/// Opens a range of the host's memory to every card, as shared virtual memory.
pub(crate) fn share(address: u64, bytes: u64) {
    let mut memory = MEMORY.lock();
    let end = memory.shared.entry(address).or_default();
    *end = (address + bytes).max(*end);
}

/// A card's view of memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct View {
    pub gpu_id: u32,
}

// SAFETY: a region is mapped in this process until the runtime unmaps it from the card or frees it,
// and both of those start a new generation. The driver is not told when a shared range is unmapped, so
// there the program must keep what its kernels use, or a segmentation fault takes the place of a report.
unsafe impl Card for View {
    fn region(&self, address: u64) -> Option<Region> {
        MEMORY.lock().region(self.gpu_id, address)
    }

    fn generation(&self) -> u64 {
        GENERATION.load(Acquire)
    }

    fn interrupt(&self) {
        event::interrupt();
    }
}

impl View {
    /// The host's pointer to `bytes` bytes at `address`, if the card may touch them all.
    pub fn try_reach(self, address: u64, bytes: u64) -> Option<*mut u8> {
        let host_pointer =
            |region: &Region| region.host.wrapping_sub(region.addresses.start as usize);
        let first = self.region(address)?;
        let mut end = first.addresses.end;
        while end < address.checked_add(bytes)? {
            end = self
                .region(end)
                .filter(|next| host_pointer(next) == host_pointer(&first))?
                .addresses
                .end;
        }
        Some(host_pointer(&first).wrapping_add(address as usize))
    }

    /// As [`View::try_reach`], and a page fault otherwise.
    pub fn reach(self, address: u64, bytes: u64) -> *mut u8 {
        if bytes == 0 {
            return ptr::dangling_mut();
        }
        self.try_reach(address, bytes).unwrap_or_else(|| {
            fail(format_args!("page fault: {bytes} bytes at {address:#x} are not the card's"))
        })
    }

    pub fn read_u64(self, address: u64) -> u64 {
        // SAFETY: `reach` found the range in memory that is mapped.
        unsafe { self.reach(address, 8).cast::<u64>().read_unaligned() }
    }

    pub fn copy(self, dst: u64, src: u64, bytes: u64) {
        // SAFETY: `reach` found both ranges in memory that the program gave to the card.
        unsafe { ptr::copy(self.reach(src, bytes), self.reach(dst, bytes), bytes as usize) }
    }

    /// Repeats a word over `bytes` bytes.
    pub fn fill(self, dst: u64, word: u32, bytes: u64) {
        // SAFETY: `reach` found the range in memory that the program gave to the card.
        let dst = unsafe { std::slice::from_raw_parts_mut(self.reach(dst, bytes), bytes as usize) };
        dst.as_chunks_mut().0.fill(word.to_le_bytes());
    }
}
