//! The kernels of `selftest.cu` for the CPU back end, so that building needs no C++ compiler.

use std::sync::atomic::{AtomicU32, Ordering};

use simt::{HostKernel, host_kernel};

pub const KERNELS: &[HostKernel] = &[
    host_kernel!("pattern", |thread, base: u8, scale: f64, width: u32, out: *mut f64| {
        let x = thread.global_x() as u32;
        let y = thread.block_idx.y * thread.block_dim.y + thread.thread_idx.y;
        if x < width {
            let value = f64::from(base) + scale * f64::from(x) + 4096.0 * f64::from(y);
            // SAFETY: the launch passes `width` elements for each row of threads.
            unsafe { *out.add((y * width + x) as usize) = value }
        }
    }),
    host_kernel!("reverse", |thread, input: *const u32, out: *mut u32, total: *mut u32| {
        let tile = thread.dynamic_shared::<u32>().cast::<u32>();
        let (i, rank) = (thread.global_x(), thread.rank() as usize);
        // SAFETY: the launch passes an element of each buffer and of the tile for each thread, and
        // the barrier comes between the tile's writes and its reads.
        unsafe {
            *tile.add(rank) = *input.add(i);
            thread.sync_threads();
            *out.add(i) = *tile.add(thread.block_dim.x as usize - 1 - rank);
            if rank == 0 {
                AtomicU32::from_ptr(total).fetch_add(*tile, Ordering::Relaxed);
            }
        }
    }),
];
