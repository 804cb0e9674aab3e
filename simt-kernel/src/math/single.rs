//! The common functions of an `f32`, as a GPU computes them well: with fused operations and its own
//! approximations, with few branches, and with no `f64` or memory on the usual path.
//!
//! Each polynomial is a minimax fit over the range beside it.

use core::f32::consts::{FRAC_1_SQRT_2, FRAC_2_PI, LN_2, LOG2_E};

use crate::platform::f32::{mul_add, trunc};
use crate::platform::{fast_exp2, fast_recip};

/// Adding this rounds a small float to a whole number, and leaves that in the lowest bits.
const ROUNDER: f32 = 12_582_912.0;
/// What the `f32` constants lack.
const LOG2_E_LOW: f32 = 1.925_963e-8;
const LN_2_LOW: f32 = -1.904_654_2e-9;
const TWO_TO_24: f32 = 16_777_216.0;

/// The coefficients start with the constant.
#[inline]
fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    (0..N - 1).rev().fold(coefficients[N - 1], |sum, i| mul_add(sum, x, coefficients[i]))
}

/// Returns the whole `n` that is nearest to `x`, and `2^(n + shift)`. It keeps `n` where that is a
/// normal float.
#[inline]
fn split_power(x: f32, shift: f32) -> (f32, f32) {
    let offset = ROUNDER + 127.0 + shift;
    let rounded = x.max(-126.0 - shift).min(127.0 - shift) + offset;
    (rounded - offset, f32::from_bits(rounded.to_bits() << 23))
}

/// Returns `exp(x) * 2^shift`, which overflows only if the product does.
#[inline]
fn shifted_exp(x: f32, shift: f32) -> f32 {
    let (n, scale) = split_power(x * LOG2_E, shift);
    fast_exp2(mul_add(x, LOG2_E_LOW, mul_add(x, LOG2_E, -n))) * scale
}

#[inline]
pub(super) fn exp(x: f32) -> f32 {
    shifted_exp(x, 0.0)
}

#[inline]
pub(super) fn exp2(x: f32) -> f32 {
    // The instruction gives no subnormals.
    let (more, less) = if x < -126.0 { (24.0, 1.0 / TWO_TO_24) } else { (-0.0, 1.0) };
    fast_exp2(x + more) * less
}

#[inline]
pub(super) fn expm1(x: f32) -> f32 {
    let x = x.clamp(-20.0, 89.0);
    let (n, half_scale) = split_power(x * LOG2_E, -1.0);
    let r = mul_add(n, -LN_2_LOW, mul_add(n, -LN_2, x));
    // For `r` within ±0.35.
    let tail = polynomial(r, [0.5, 0.166_665_38, 0.041_666_44, 0.008_367_291, 0.001_393_736_2]);
    let small = mul_add(r * r, tail, r);
    if n == 0.0 { small.copysign(x) } else { 2.0 * mul_add(small, half_scale, half_scale - 0.5) }
}

#[inline]
pub(super) fn sinh(x: f32) -> f32 {
    let (size, square) = (x.abs(), x * x);
    let quarter = shifted_exp(size, -2.0);
    let large = mul_add(quarter, 2.0, -0.125 * fast_recip(quarter));
    let tail = polynomial(square, [0.166_667_18, 0.008_330_223, 0.000_203_766_34]);
    (if size < 1.0 { mul_add(size * square, tail, size) } else { large }).copysign(x)
}

#[inline]
pub(super) fn cosh(x: f32) -> f32 {
    let quarter = shifted_exp(x.abs(), -2.0);
    mul_add(quarter, 2.0, 0.125 * fast_recip(quarter))
}

#[inline]
pub(super) fn tanh(x: f32) -> f32 {
    let (size, square) = (x.abs(), x * x);
    let large = mul_add(fast_recip(fast_exp2(size * (2.0 * LOG2_E)) + 1.0), -2.0, 1.0);
    let tail = polynomial(square, [-0.333_325_98, 0.133_131_27, -0.052_212_23, 0.015_613_2]);
    (if size < 0.6 { mul_add(size * square, tail, size) } else { large }).copysign(x)
}

#[inline]
pub(super) fn erf(x: f32) -> f32 {
    /// Of `erf(x) / x - 1` in `x * x`, up to 1.
    const SMALL: [f32; 7] = [
        0.128_379_17,
        -0.376_126_3,
        0.112_836_19,
        -0.026_855_176,
        0.005_190_852,
        -0.000_803_193_25,
        7.924_539e-5,
    ];
    /// Of `log2(1 - erf(x)) / x`, from 1 to 4.
    const LARGE: [f32; 7] = [
        -1.628_365_9,
        -0.916_051,
        -0.153_718_07,
        0.034_661_56,
        -0.005_431_262,
        0.000_508_304_7,
        -2.039_035_5e-5,
    ];
    let size = x.abs().clamp(0.0, 4.0);
    let large = 1.0 - fast_exp2(size * polynomial(size, LARGE));
    (if size < 1.0 { mul_add(size, polynomial(x * x, SMALL), size) } else { large }).copysign(x)
}

/// Returns `(n, f)` such that a positive `x` is `2^n * (1 + f)`, with `1 + f` from √½ to √2.
#[inline]
fn split_exponent(x: f32) -> (f32, f32) {
    let (x, less) = if x < f32::MIN_POSITIVE { (x * TWO_TO_24, -24.0) } else { (x, 0.0) };
    let exponent = x.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()) & 0xff80_0000;
    let n = mul_add(exponent.cast_signed() as f32, 2.0 / TWO_TO_24, less);
    (n, f32::from_bits(x.to_bits().wrapping_sub(exponent)) - 1.0)
}

/// Returns `ln(1 + f) - f`, for such an `f`.
#[inline]
fn log_tail(f: f32) -> f32 {
    const TAIL: [f32; 9] = [
        -0.499_999_88,
        0.333_333_25,
        -0.250_015_97,
        0.200_020_1,
        -0.166_088_94,
        0.141_810_03,
        -0.132_430_94,
        0.129_094_62,
        -0.076_284_49,
    ];
    f * f * polynomial(f, TAIL)
}

/// Returns `usual`, or else any logarithm of an `x` that is not positive and finite.
#[inline]
fn log_or_special(x: f32, usual: f32) -> f32 {
    if x == 0.0 {
        f32::NEG_INFINITY
    } else if x < 0.0 {
        f32::NAN
    } else if x < f32::INFINITY {
        usual
    } else {
        x
    }
}

#[inline]
pub(super) fn log(x: f32) -> f32 {
    let (n, f) = split_exponent(x);
    log_or_special(x, mul_add(n, LN_2, f + log_tail(f)))
}

#[inline]
pub(super) fn log2(x: f32) -> f32 {
    let (n, f) = split_exponent(x);
    log_or_special(x, mul_add(f, LOG2_E, mul_add(f, LOG2_E_LOW, log_tail(f) * LOG2_E)) + n)
}

#[inline]
pub(super) fn log1p(x: f32) -> f32 {
    let sum = 1.0 + x;
    let (n, f) = split_exponent(sum);
    // The sum has lost the low bits of `x`.
    let (f, lost) = if n == 0.0 { (x, 0.0) } else { (f, (x - (sum - 1.0)) * fast_recip(sum)) };
    log_or_special(sum, mul_add(n, LN_2, f + (log_tail(f) + lost)).copysign(x))
}

/// Returns `ln(x)` as a sum of two floats, to some 31 bits.
#[inline]
fn long_log(x: f32) -> (f32, f32) {
    // `ln(1 + f)` is twice the `atanh` of `f / (2 + f)`.
    let (n, f) = split_exponent(x);
    let inverse = fast_recip(2.0 + f);
    let s = f * inverse;
    let s_low = mul_add(-s, f, mul_add(-2.0, s, f)) * inverse;
    let square = s * s;
    let tail = square * polynomial(square, [0.333_333_3, 0.200_004_79, 0.142_504_4, 0.121_112_31]);
    let rest = mul_add(2.0 * s, tail, mul_add(n, LN_2_LOW, 2.0 * mul_add(s_low, square, s_low)));
    let high = mul_add(n, LN_2, 2.0 * s);
    let low = mul_add(n, LN_2, -high) + 2.0 * s + rest;
    let sum = high + low;
    (sum, high - sum + low)
}

#[inline]
pub(super) fn pow(x: f32, y: f32) -> f32 {
    let (high, low) = long_log(x.abs());
    let high = log_or_special(x.abs(), high);
    let product = y * high;
    let lost =
        if product.abs() < 200.0 { mul_add(y, low, mul_add(y, high, -product)) } else { 0.0 };
    let (n, scale) = split_power(product * LOG2_E, 0.0);
    let rest = mul_add(product, LOG2_E_LOW, mul_add(lost, LOG2_E, mul_add(product, LOG2_E, -n)));
    let size = if y == 0.0 || x == 1.0 || (x == -1.0 && y.is_infinite()) {
        1.0
    } else {
        fast_exp2(rest) * scale
    };
    if trunc(y) != y && x < 0.0 && x.is_finite() {
        f32::NAN
    } else if trunc(y) == y && trunc(0.5 * y) != 0.5 * y {
        size.copysign(x)
    } else {
        size
    }
}

/// Returns the number of quarter turns in `x`, modulo 4, and the angle within ±π/4 that is left.
#[inline]
fn quarter_turns(x: f32) -> (u32, f32) {
    const QUARTER: [f32; 3] = [1.570_796_4, -4.371_139e-8, -1.715_124_5e-15];
    if x.abs() > 65_536.0 && x.is_finite() {
        return many_quarter_turns(x);
    }
    let rounded = mul_add(x, FRAC_2_PI, ROUNDER);
    let n = rounded - ROUNDER;
    let left = QUARTER.iter().fold(x, |left, &part| mul_add(-n, part, left));
    (rounded.to_bits(), if x == 0.0 { x } else { left })
}

/// Payne and Hanek's way: it multiplies by only those bits of 2/π that can change the result.
#[cold]
#[inline]
fn many_quarter_turns(x: f32) -> (u32, f32) {
    /// 2/π, with the point after the first word.
    static BITS: [u32; 8] = [
        0,
        0xa2f9_836e,
        0x4e44_1529,
        0xfc27_57d1,
        0xf534_ddc0,
        0xdb62_9599,
        0x3c43_9041,
        0xfe51_63ab,
    ];
    let mantissa = u64::from(x.to_bits() & 0x7f_ffff | 0x80_0000);
    let skipped = (x.to_bits() >> 23 & 0xff).saturating_sub(120);
    let word = |i: u32| u64::from(BITS[(skipped / 32 + i) as usize % 8]);
    let window = |i: u32| (word(i) << 32 | word(i + 1)) << (skipped % 32) >> 32;
    // It has two bits before its point.
    let turns = ((mantissa * window(0)) << 32)
        .wrapping_add(mantissa * window(1))
        .wrapping_add((mantissa * window(2)) >> 32);
    let turns = if x < 0.0 { turns.wrapping_neg() } else { turns };
    let left =
        (turns << 2).cast_signed() as f64 * (core::f64::consts::FRAC_PI_2 / (1_u128 << 64) as f64);
    ((turns.wrapping_add(1 << 61) >> 62) as u32, left as f32)
}

/// Returns the sine and the cosine of an angle within ±0.8.
#[inline]
fn near_zero(x: f32) -> (f32, f32) {
    let square = x * x;
    let sine = polynomial(square, [-0.166_666_54, 0.008_332_098, -0.000_195_060_23]);
    let cosine = polynomial(square, [1.0, -0.5, 0.041_666_64, -0.001_388_714_3, 2.441_445e-5]);
    (mul_add(x * square, sine, x).copysign(x), cosine)
}

/// Returns the sine of `x` and `more` quarter turns.
#[inline]
fn turned_sin(x: f32, more: u32) -> f32 {
    let (turns, left) = quarter_turns(x);
    let (turns, (sine, cosine)) = (turns.wrapping_add(more), near_zero(left));
    let size = if turns & 1 == 0 { sine } else { cosine };
    if turns & 2 == 0 { size } else { -size }
}

#[inline]
pub(super) fn sin(x: f32) -> f32 {
    turned_sin(x, 0)
}

#[inline]
pub(super) fn cos(x: f32) -> f32 {
    turned_sin(x, 1)
}

#[inline]
pub(super) fn tan(x: f32) -> f32 {
    let (turns, left) = quarter_turns(x);
    let (sine, cosine) = near_zero(left);
    let (above, below) = if turns & 1 == 0 { (sine, cosine) } else { (-cosine, sine) };
    above / below
}
