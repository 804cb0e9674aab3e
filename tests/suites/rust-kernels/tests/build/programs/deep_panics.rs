//! Kernels that panic in functions which cannot be inlined.

use simt_kernel::prelude::*;

fn paths(steps: &[u32], at: usize) -> u32 {
    if at < 2 { steps[at] } else { paths(steps, at - 1) * steps[at] + paths(steps, at - 2) }
}

static WAYS: [fn(&[u32]) -> u32; 2] = [|input| input[0], |input| input[7]];

#[kernel]
pub fn recursive(input: &[u32], at: usize, mut output: Out<u32>) {
    output[global_index()] = paths(input, at);
}

#[kernel]
pub fn indirect(input: &[u32], way: usize, mut output: Out<u32>) {
    output[global_index()] = core::hint::black_box(WAYS[way & 1])(input);
}

fn sum_to(n: u32) -> u32 {
    let kept = [n; 8];
    core::hint::black_box(&kept);
    if n == 0 { 0 } else { sum_to(n - 1) + core::hint::black_box(&kept)[7] }
}

/// It takes more stack than the default, and formats a float.
#[kernel]
pub fn mean(n: u32) {
    print!("{:.2} ", sum_to(n) as f32 / n as f32);
}
