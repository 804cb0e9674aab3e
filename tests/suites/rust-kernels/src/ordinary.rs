//! What works on any host and needs help on a GPU: deep calls, wide casts, printing, and arrays.

use core::hint::black_box;

use simt_kernel::prelude::*;

/// The median of each window of `len`, by a sort that recurses.
#[kernel]
pub fn median(x: &[u64], len: u32, mut out: Out<u64>) {
    for (i, value) in out.iter_mut() {
        let mut window = [0u64; 49];
        let window = &mut window[..len as usize];
        window.copy_from_slice(&x[i..i + len as usize]);
        window.sort_unstable();
        *value = window[window.len() / 2];
    }
}

/// Adds the numbers up to `n`, with a frame of 32 bytes or more for each.
fn sum_to(n: u64) -> u64 {
    let kept = [n; 4];
    black_box(&kept);
    if n == 0 { 0 } else { sum_to(n - 1) + black_box(&kept)[3] }
}

/// Each thread recurses `depth` times.
#[kernel]
pub fn descend(depth: u64, mut out: Out<u64>) {
    out[global_index()] = sum_to(depth);
}

/// The bits of each cast between a float and 128 bits, of a float and an integer made of `bits`.
pub fn casts(bits: u128) -> [u128; 8] {
    let (double, single) = (f64::from_bits(bits as u64), f32::from_bits((bits >> 64) as u32));
    [
        double as u128,
        double as i128 as u128,
        single as u128,
        single as i128 as u128,
        (bits as f64).to_bits().into(),
        (bits as i128 as f64).to_bits().into(),
        (bits as f32).to_bits().into(),
        (bits as i128 as f32).to_bits().into(),
    ]
}

/// Writes [`casts`] for each element.
#[kernel]
pub fn cast_wide(x: &[u128], mut out: OutChunks<u128>) {
    out.iter_mut().for_each(|(i, chunk)| chunk.copy_from_slice(&casts(x[i])));
}

#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Entry {
    tag: u8,
    row: &'static [u32; 2],
}

/// Follows a pointer that is not aligned, in a static.
#[kernel]
pub fn look_up(x: &[u32], mut out: Out<u32>) {
    static TABLE: [Entry; 2] = [Entry { tag: 10, row: &[1, 2] }, Entry { tag: 20, row: &[3, 4] }];
    for (i, value) in out.iter_mut() {
        let Entry { tag, row } = TABLE[x[i] as usize % 2];
        *value = u32::from(tag) + row[i & 1];
    }
}

/// Each thread prints a line with `width` characters in it, and the first shows a value too.
#[kernel]
pub fn greet(width: usize) {
    if global_index() == 0 {
        eprint!("first ");
        dbg!(Some(width));
    }
    println!("thread {} says {:é>width$}", global_index(), "!");
}

/// `y = x * x + y`, with each kind of half.
#[kernel(instances(<f16>, <bf16>))]
pub fn square_add<T>(x: &[[T; 8]], mut y: Out<[T; 8]>)
where
    T: Pod + core::ops::Mul<Output = T> + core::ops::Add<Output = T>,
{
    for (i, y) in y.iter_mut() {
        let x = x[i];
        *y = core::array::from_fn(|lane| x[lane] * x[lane] + y[lane]);
    }
}

/// A matrix times a vector, with a bounds check in the inner loop.
#[kernel]
pub fn times_vector(matrix: &[f32], x: &[f32], mut y: Out<f32>) {
    for (row, y) in y.iter_mut() {
        let mut sum = 0.0;
        for column in 0..x.len() {
            sum = matrix[row * x.len() + column].mul_add(x[column], sum);
        }
        *y = sum;
    }
}

/// Counts the launches of itself and of [`count_too()`].
#[kernel]
pub fn count(mut out: Out<u32>) {
    static LAUNCHES: core::sync::atomic::AtomicU32 = core::sync::atomic::AtomicU32::new(0);
    out[0] = LAUNCHES.fetch_add(1, core::sync::atomic::Ordering::Relaxed);
}

/// The same as [`count()`].
#[kernel]
pub fn count_too(out: Out<u32>) {
    count(out);
}
