//! A copy on the host whose stores bypass the caches.
//!
//! An ordinary store first reads its line from memory. `memcpy` avoids that only for far more bytes
//! than a staged chunk has, and many threads that copy chunks then move half as much.

/// Copies `bytes` bytes. Where the processor has no such stores, this is `memcpy`.
///
/// # Safety
///
/// As for [`std::ptr::copy_nonoverlapping`].
pub(super) unsafe fn copy(dst: *mut u8, src: *const u8, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        cfg_select! {
            target_arch = "x86_64" => x86_64::copy(dst, src, bytes),
            _ => dst.copy_from_nonoverlapping(src, bytes),
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod x86_64 {
    use std::arch::asm;
    use std::arch::x86_64::_mm_sfence;

    const LINE: usize = 64;
    const PAGE: usize = 4096;
    /// The processor prefetches within each page, so several pages are interleaved.
    const GROUP: usize = 4 * PAGE;

    /// # Safety
    ///
    /// As for [`super::copy`].
    pub unsafe fn copy(dst: *mut u8, src: *const u8, bytes: usize) {
        let start = dst.align_offset(LINE).min(bytes);
        let end = bytes - (bytes - start) % GROUP;
        // SAFETY: the three parts lie within the caller's ranges, and the middle one is whole lines
        // of `dst`. The fence makes its stores visible as ordinary ones are.
        unsafe {
            dst.copy_from_nonoverlapping(src, start);
            for group in (start..end).step_by(GROUP) {
                copy_group(dst.add(group), src.add(group));
            }
            _mm_sfence();
            dst.add(end).copy_from_nonoverlapping(src.add(end), bytes - end);
        }
    }

    /// Copies the first line of each page, then the second, and so on. It is assembly because an
    /// unoptimised build calls each intrinsic, which is many times slower than `memcpy`.
    ///
    /// # Safety
    ///
    /// Both must be valid for a group, and `dst` aligned. A fence must follow before `dst` is used.
    unsafe fn copy_group(dst: *mut u8, src: *const u8) {
        // SAFETY: `at` visits each line of the group once. A prefetch may name any address.
        unsafe {
            asm!(
                "2:",
                "prefetcht0 [{src} + {at} + 4 * {LINE}]",
                "movdqu {data}, [{src} + {at}]",
                "movntdq [{dst} + {at}], {data}",
                "movdqu {data}, [{src} + {at} + 16]",
                "movntdq [{dst} + {at} + 16], {data}",
                "movdqu {data}, [{src} + {at} + 32]",
                "movntdq [{dst} + {at} + 32], {data}",
                "movdqu {data}, [{src} + {at} + 48]",
                "movntdq [{dst} + {at} + 48], {data}",
                "add {at}, {PAGE}",
                "cmp {at}, {GROUP}",
                "jb 2b",
                "sub {at}, {GROUP} - {LINE}",
                "cmp {at}, {PAGE}",
                "jb 2b",
                dst = in(reg) dst,
                src = in(reg) src,
                at = inout(reg) 0_usize => _,
                data = out(xmm_reg) _,
                LINE = const LINE,
                PAGE = const PAGE,
                GROUP = const GROUP,
                options(nostack),
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn it_copies_the_range_and_nothing_else(
            (to, from) in (0..130_usize, 0..130_usize),
            bytes in prop_oneof![0..200_usize, 16_300..16_500_usize, 0..70_000_usize],
        ) {
            let src = Vec::from_iter((0..from + bytes).map(|index| (index % 251) as u8));
            let mut dst = vec![255; to + bytes + 200];
            let mut expected = dst.clone();
            expected[to..][..bytes].copy_from_slice(&src[from..]);
            // SAFETY: both slices have at least `bytes` bytes.
            unsafe { super::copy(dst[to..].as_mut_ptr(), src[from..].as_ptr(), bytes) };
            prop_assert!(dst == expected);
        }
    }
}
