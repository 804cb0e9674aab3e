//! Kernels that show who owns what, and what a panic does.

use simt_kernel::prelude::*;

/// The smallest of kernels.
#[kernel]
pub fn add_four(input: &[u32], mut output: Out<u32>) {
    let i = global_index();
    if i < output.len() {
        output[i] = input[i] + 4;
    }
}

/// Each thread adds 1 to every element that it owns, in each kind of output.
#[kernel]
pub fn visit(mut line: Out<u32>, mut plane: Out2d<u32>, mut chunks: OutChunks<u32>) {
    line.iter_mut().for_each(|(i, element)| *element += 1 + 2 * i as u32);
    let width = plane.width();
    plane.iter_mut().for_each(|((x, y), element)| *element += 1 + 2 * (y * width + x) as u32);
    let len = chunks.chunk_len();
    for (chunk, elements) in chunks.iter_mut() {
        for (i, element) in elements.iter_mut().enumerate() {
            *element += 1 + 2 * (chunk * len + i) as u32;
        }
    }
}

/// Every thread writes the one element.
#[kernel]
pub fn trespass(mut output: Out<u32>, index: usize) {
    output[index] = global_index() as u32; // trespass
}

/// The chosen threads panic between two barriers, and the others finish.
#[kernel]
pub fn panic_between_barriers(every: usize, mut output: Out<u32>, flags: Shared<[u32; 128]>) {
    flags[thread_rank()].set(1);
    sync_threads();
    assert!(!global_index().is_multiple_of(every), "thread {} gives up", thread_rank()); // gives up
    flags[thread_rank()].set(2);
    sync_threads();
    let voters = warp::ballot(true).count_ones();
    output[global_index()] = flags.iter().map(|flag| flag.get()).sum::<u32>() * 100 + voters;
}

/// Panics in another file.
#[kernel]
pub fn divide(divisor: u32, mut output: Out<u32>) {
    output[global_index()] = crate::language::ratio(12, divisor);
}

/// As [`divide()`], with a divisor that can change between a graph's replays.
#[kernel]
pub fn divide_by_first(divisors: &[u32], mut output: Out<u32>) {
    output[global_index()] = 12 / divisors[0];
}

/// `y += a * x`, over raw pointers.
///
/// # Safety
///
/// Both must have `len` elements.
#[kernel]
pub unsafe fn saxpy(len: u32, a: f32, x: *const f32, y: *mut f32) {
    if global_index() < len as usize {
        // SAFETY: the thread's element is in both, and no other thread touches it.
        unsafe { write_by_thread(y, a * read_by_thread(x) + read_by_thread(y)) }
    }
}

/// Writes through a pointer, and then panics.
///
/// # Safety
///
/// There must be an element for each thread.
#[kernel]
pub unsafe fn write_and_panic(output: *mut u32) {
    // SAFETY: the caller's promise.
    unsafe { write_by_thread(output, 1) };
    panic!("halfway");
}

/// Does nothing, with nothing.
#[kernel]
pub fn idle() {}

/// Narrower on the host than on a GPU.
pub type Skewed = [u8; if cfg!(any(unix, windows)) { 1 } else { 8 }];

/// On a GPU it would write beyond what the host passes.
#[kernel]
pub fn skewed(mut output: Out<Skewed>) {
    output[global_index()].fill(1);
}
