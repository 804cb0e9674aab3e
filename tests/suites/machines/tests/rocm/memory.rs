//! The mock's memory, and the runtime's copy and fill kernels. Sizes and offsets
//! choose among those kernels, so each is compared with the host over many of both.

use simt_core::driver::{
    Address, Direction, Driver, FailureKind, MemoryKind, Pattern, RowCopy, StreamHandle,
};
use simt_test_support::Finished;

use crate::Machine;

const BYTES: usize = 3 << 20;
const LENGTHS: [usize; 8] = [1, 3, 4, 16, 61, 4096, 70_001, (2 << 20) + 16];
const OFFSETS: [(usize, usize); 5] = [(0, 0), (16, 32), (4, 8), (5, 1), (2, 7)];

/// A device buffer, and what it should hold.
struct Mirrored<'a> {
    driver: &'a dyn Driver,
    address: Address,
    expected: Vec<u8>,
}

impl<'a> Mirrored<'a> {
    fn new(driver: &'a dyn Driver, kind: MemoryKind, period: u8) -> Self {
        let mut expected = (0..period).collect::<Vec<_>>().repeat(BYTES / usize::from(period) + 1);
        expected.truncate(BYTES);
        // SAFETY: the upload fills the new allocation.
        unsafe {
            let address = driver.allocate(kind, BYTES).unwrap();
            driver.upload(address, expected.as_ptr().cast(), BYTES).unwrap();
            Self { driver, address, expected }
        }
    }

    /// Compares as far as a little beyond `end`.
    #[track_caller]
    fn check(&self, stream: StreamHandle, end: usize, what: impl std::fmt::Debug) {
        let mut actual = vec![0_u8; end + 4096];
        // SAFETY: both sides are that long.
        unsafe {
            self.driver.sync_stream(stream).unwrap();
            self.driver.download(actual.as_mut_ptr().cast(), self.address, actual.len()).unwrap();
        }
        assert!(actual == self.expected[..actual.len()], "wrong bytes after {what:?}");
    }
}

fn copies(direction: Direction, dst: &mut Mirrored, src: &Mirrored, stream: StreamHandle) {
    for (to, from) in OFFSETS {
        let (dst_start, src_start) = (dst.address.offset(to), src.address.offset(from));
        for bytes in LENGTHS {
            // SAFETY: both ranges lie in their buffers.
            unsafe { dst.driver.copy(direction, dst_start, src_start, bytes, stream) }.unwrap();
            dst.expected[to..][..bytes].copy_from_slice(&src.expected[from..][..bytes]);
            dst.check(stream, to + bytes, (direction, to, from, bytes));
        }
        for (row_bytes, dst_pitch, src_pitch) in [(7, 9, 13), (20, 24, 36), (64, 96, 128)] {
            let (dst_first, src_first, rows) = (dst_start, src_start, 5);
            let copy = RowCopy {
                direction,
                dst: dst_first,
                dst_pitch,
                src: src_first,
                src_pitch,
                row_bytes,
                rows,
            };
            // SAFETY: as above.
            unsafe { dst.driver.copy_rows(&copy, stream) }.unwrap();
            for row in 0..rows {
                dst.expected[to + row * dst_pitch..][..row_bytes]
                    .copy_from_slice(&src.expected[from + row * src_pitch..][..row_bytes]);
            }
            dst.check(stream, to + rows * dst_pitch, copy);
        }
    }
}

fn fills(dst: &mut Mirrored, stream: StreamHandle) {
    let patterns: [(_, &[u8]); 3] = [
        (Pattern::U8(9), &[9]),
        (Pattern::U16(0x0201), &[1, 2]),
        (Pattern::U32(0x0605_0403), &[3, 4, 5, 6]),
    ];
    for first in [0, 1, 3] {
        for length in LENGTHS {
            for (pattern, unit) in patterns {
                let (start, count) = (first * unit.len(), length.div_ceil(unit.len()));
                // SAFETY: the range lies in the buffer.
                unsafe { dst.driver.fill(dst.address.offset(start), pattern, count, stream) }
                    .unwrap();
                let filled = unit.repeat(count);
                dst.expected[start..][..filled.len()].copy_from_slice(&filled);
                dst.check(stream, start + filled.len(), (pattern, start, count));
            }
        }
    }
}

fn memory_runs_out_and_starts_dirty(driver: &dyn Driver) {
    let mut first_word = 0_u32;
    // SAFETY: the download lies in the allocation, which is freed once.
    unsafe {
        let (_, total) = driver.memory_info().unwrap();
        let most = driver.allocate(MemoryKind::Device, total / 4 * 3).unwrap();
        let failure = driver.allocate(MemoryKind::Device, total / 2).unwrap_err();
        assert_eq!(failure.kind, FailureKind::OutOfMemory);
        driver.download((&raw mut first_word).cast(), most, 4).unwrap();
        driver.free(MemoryKind::Device, most).unwrap();
        driver.allocate(MemoryKind::Device, total / 2).unwrap();
    }
    assert_ne!(first_word, 0);
}

fn copies_and_fills_match_the_host(machine: Machine) {
    let child = machine.rerun(|driver| {
        // SAFETY: a stream of the current device.
        let stream = unsafe { driver.create_stream(0) }.unwrap();
        let mut device = Mirrored::new(driver, MemoryKind::Device, 251);
        let mut pinned = Mirrored::new(driver, MemoryKind::Pinned, 241);
        let other = Mirrored::new(driver, MemoryKind::Device, 239);
        copies(Direction::ToDevice, &mut device, &pinned, stream);
        copies(Direction::ToHost, &mut pinned, &other, stream);
        copies(Direction::OnDevice, &mut device, &other, stream);
        fills(&mut device, stream);
        fills(&mut Mirrored::new(driver, MemoryKind::Managed, 233), stream);
        memory_runs_out_and_starts_dirty(driver);
    });
    child.map(Finished::success);
}

on_machines!(copies_and_fills_match_the_host:
    rocm_5_wave_32 V5 "gfx1030", rocm_5_wave_64 V5 "gfx90a",
    rocm_6_wave_32 V6 "gfx1100", rocm_6_wave_64 V6 "gfx90a"
);
