//! The kernels of `conformance.cu`, by hand, for the CPU back end and the mock drivers.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use simt::{HostGlobal, HostKernel, host_kernel};

use crate::{Affine, Indirect, Quad};

static FACTOR: AtomicU32 = AtomicU32::new(3);

// SAFETY: the static is four writable bytes that live for good.
pub static GLOBALS: [HostGlobal; 1] =
    [unsafe { HostGlobal::from_raw("factor", FACTOR.as_ptr().cast(), 4) }];

#[expect(clippy::undocumented_unsafe_blocks, reason = "each kernel relies on its launch's promise")]
pub static KERNELS: [HostKernel; 15] = [
    host_kernel!("nothing", |_thread| {}),
    host_kernel!("saxpy", |thread, n: u32, a: f32, x: *const f32, y: *mut f32| {
        let i = thread.global_x();
        if i < n as usize {
            unsafe { *y.add(i) += a * *x.add(i) }
        }
    }),
    host_kernel!("slow_add", |thread,
                              n: u32,
                              rounds: u32,
                              amount: u32,
                              src: *const u32,
                              dst: *mut u32| {
        if thread.rank() == 0 && rounds > 0 {
            std::thread::sleep(Duration::from_nanos(5) * rounds);
        }
        let i = thread.global_x();
        if i < n as usize {
            unsafe { *dst.add(i) = (*src.add(i)).wrapping_add(amount) }
        }
    }),
    host_kernel!("coordinates", |thread, out: *mut u32| {
        let (b, t, grid, size) =
            (thread.block_idx, thread.thread_idx, thread.grid_dim, thread.block_dim);
        let block = (b.z * grid.y + b.y) * grid.x + b.x;
        let index = block * size.x * size.y * size.z + thread.rank();
        unsafe {
            *out.add(index as usize) = b.z << 20 | b.y << 16 | b.x << 12 | t.z << 8 | t.y << 4 | t.x
        }
    }),
    host_kernel!("padded", |_thread,
                            a: u8,
                            b: f64,
                            c: i16,
                            d: i32,
                            e: bool,
                            out: *mut [f64; 5]| {
        unsafe { *out = [a.into(), b, c.into(), d.into(), u8::from(e).into()] }
    }),
    host_kernel!("by_value", |_thread, tag: i8, affine: Affine, quad: Quad, out: *mut [f64; 5]| {
        let Affine { scale, offsets, count } = affine;
        unsafe {
            *out = [tag.into(), scale, offsets[6].into(), count.into(), quad.values[3].into()]
        }
    }),
    host_kernel!("longest_tuple", |_thread,
                                   out: *mut [u32; 23],
                                   a: u32,
                                   b: u32,
                                   c: u32,
                                   d: u32,
                                   e: u32,
                                   f: u32,
                                   g: u32,
                                   h: u32,
                                   i: u32,
                                   j: u32,
                                   k: u32,
                                   l: u32,
                                   m: u32,
                                   n: u32,
                                   o: u32,
                                   p: u32,
                                   q: u32,
                                   r: u32,
                                   s: u32,
                                   t: u32,
                                   u: u32,
                                   v: u32,
                                   w: u32| {
        unsafe { *out = [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w] }
    }),
    host_kernel!("is_null", |_thread, pointer: *const u32, out: *mut u32| {
        unsafe { *out = pointer.is_null().into() }
    }),
    host_kernel!("reverse", |thread, n: u32, data: *mut u32| {
        let (n, staged) = (n as usize, thread.dynamic_shared::<u32>().cast::<u32>());
        let mine = (thread.thread_idx.x as usize..n).step_by(thread.block_dim.x as usize);
        mine.clone().for_each(|i| unsafe { *staged.add(i) = *data.add(i) });
        thread.sync_threads();
        mine.for_each(|i| unsafe { *data.add(i) = *staged.add(n - 1 - i) });
    }),
    host_kernel!("bounded", |thread, out: *mut u32| {
        unsafe { *out.add(thread.thread_idx.x as usize) = thread.block_dim.x }
    })
    .with_max_threads_per_block(128),
    host_kernel!("copy_indirect", |thread, job: Indirect| {
        let i = thread.global_x();
        if i < job.len as usize {
            unsafe { *job.dst.add(i) = *job.src.add(i) }
        }
    }),
    host_kernel!("multiply_by_factor", |_thread, value: *mut u32| {
        unsafe { *value *= FACTOR.load(Ordering::Relaxed) }
    }),
    host_kernel!("rendezvous", |thread, arrived: *mut u32, seen: *mut u32| {
        let arrived = unsafe { AtomicU32::from_ptr(arrived) };
        arrived.fetch_add(1, Ordering::SeqCst);
        while arrived.load(Ordering::SeqCst) < thread.grid_dim.x {
            std::thread::yield_now();
        }
        unsafe { *seen.add(thread.block_idx.x as usize) = arrived.load(Ordering::SeqCst) }
    }),
    host_kernel!("cluster_rank", |thread, out: *mut u32| {
        unsafe { *out.add(thread.block_idx.x as usize) = 0 }
    }),
    host_kernel!("write_through", |thread, pointer: *mut u32| {
        // A GPU survives what would end the whole process here.
        if pointer.is_null() {
            thread.fail("a write through a null pointer");
        }
        unsafe { *pointer = 1 }
    }),
];
