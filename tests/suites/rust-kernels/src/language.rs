//! Ordinary Rust in kernels: structs, enums, generics, iterators, tables and recursion.

use core::sync::atomic::{AtomicU32, Ordering};

use bytemuck::{Pod, Zeroable};
use simt_kernel::prelude::*;

/// Padded within and at the end.
#[derive(Clone, Copy, Debug, KernelParam)]
#[repr(C)]
pub struct Padded {
    /// One byte, then seven of padding.
    pub small: u8,
    /// Eight bytes.
    pub wide: f64,
    /// Three of two bytes.
    pub shorts: [i16; 3],
    /// One byte.
    pub flag: bool,
}

/// Two scalars, which rustc likes to pass as two.
#[derive(Clone, Copy, Debug, PartialEq, KernelParam, Pod, Zeroable)]
#[repr(C)]
pub struct Point {
    /// Across.
    pub x: f32,
    /// Down.
    pub y: f32,
}

/// Aligned beyond any scalar.
#[derive(Clone, Copy, Debug, KernelParam)]
#[repr(C, align(16))]
pub struct Aligned(pub [u32; 4]);

/// Has one layout everywhere, though AMD's compiler aligns it to 8 bytes.
#[derive(Clone, Copy, Debug, KernelParam)]
#[repr(C)]
pub struct Wide {
    /// Sixteen bytes, so that the next field needs no padding.
    pub halves: [u64; 2],
    /// Sixteen more.
    pub whole: i128,
}

/// Writes back integers of 128 bits, each of which follows a parameter that ends too early for it.
#[kernel]
pub fn echo_wide(byte: u8, bare: u128, long: u64, wide: Wide, mut output: Out<u128>) {
    let values = [byte.into(), bare, long.into(), wide.halves[1].into(), wide.whole as u128];
    output.iter_mut().for_each(|(i, value)| *value = values[i]);
}

/// Writes back every kind of value that can be passed.
#[kernel]
#[expect(clippy::too_many_arguments)]
pub fn echo(
    byte: i8,
    padded: Padded,
    half: f16,
    point: Point,
    flag: bool,
    aligned: Aligned,
    table: [u16; 101],
    odd: [u8; 3],
    mut output: Out<f64>,
) {
    let values: [f64; 12] = [
        byte.into(),
        padded.small.into(),
        padded.wide,
        padded.shorts[2].into(),
        u8::from(padded.flag).into(),
        half.to_f64(),
        point.x.into(),
        point.y.into(),
        u8::from(flag).into(),
        aligned.0[3].into(),
        table[usize::from(odd[0])].into(),
        odd[2].into(),
    ];
    output.iter_mut().for_each(|(i, value)| *value = values[i]);
}

/// Each element becomes the polynomial's value at it.
#[kernel(instances(<f32, 2>, <f64, 3>))]
pub fn polynomial<T: Float, const N: usize>(coefficients: [T; N], mut values: Out<T>) {
    for (_, x) in values.iter_mut() {
        *x = coefficients.iter().fold(T::default(), |sum, &next| sum.mul_add(*x, next));
    }
}

enum Shape {
    Dot,
    Circle(f32),
    Box { corner: Point },
}

impl Shape {
    fn of(point: Point) -> Self {
        match (point.x == 0.0, point.y == 0.0) {
            (true, true) => Self::Dot,
            (false, true) => Self::Circle(point.x),
            _ => Self::Box { corner: point },
        }
    }

    fn area(&self) -> Option<f32> {
        match *self {
            Self::Dot => None,
            Self::Circle(radius) => Some(3.0 * radius.powi(2)),
            Self::Box { corner } => Some(corner.x * corner.y),
        }
    }
}

/// The area of the shape that each point stands for, or -1.
#[kernel]
pub fn areas(points: &[Point], mut output: Out<f32>) {
    for (i, area) in output.iter_mut() {
        *area = Shape::of(points[i]).area().unwrap_or(-1.0);
    }
}

/// What [`mix()`] computes: slices compared, a table, wide division and recursion.
pub fn mixed(text: &[u8], i: usize) -> u64 {
    static PRIMES: [u64; 6] = [2, 3, 5, 7, 11, 13];
    let needle = &text[i % 4..][..1 + i % 3];
    let matches = text.windows(needle.len()).filter(|&window| window == needle).count() as u64;
    let wide = (u128::MAX / (u128::from(PRIMES[i % 6]) << 70)) as u64;
    matches ^ wide ^ fibonacci(i as u64 % 8) << 8
}

fn fibonacci(n: u64) -> u64 {
    if n < 2 { n } else { fibonacci(n - 1) + fibonacci(n - 2) }
}

/// Writes [`mixed`] for each index.
#[kernel]
pub fn mix(text: &[u8], mut output: Out<u64>) {
    output.iter_mut().for_each(|(i, value)| *value = mixed(text, i));
}

/// Each thread draws a number from a static counter, with one of `core`'s own atomics.
#[kernel]
pub fn tickets(mut output: Out<u32>) {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    output[global_index()] = NEXT.fetch_add(1, Ordering::SeqCst);
}

pub(crate) fn ratio(dividend: u32, divisor: u32) -> u32 {
    dividend / divisor // by zero
}
