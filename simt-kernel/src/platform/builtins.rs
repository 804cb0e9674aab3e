//! What a C library supplies elsewhere. `simt-build` drops those that a set does not call.

/// `core` compares slices with this.
#[unsafe(no_mangle)]
unsafe extern "C" fn memcmp(left: *const u8, right: *const u8, len: usize) -> i32 {
    // SAFETY: the caller passes `len` bytes of each.
    let difference = |i| unsafe { i32::from(*left.add(i)) - i32::from(*right.add(i)) };
    (0..len).map(difference).find(|&difference| difference != 0).unwrap_or(0)
}

/// `x as u128`, from two casts to 64 bits. Both saturate, and the subtraction is exact.
#[unsafe(no_mangle)]
extern "C" fn __simt_cast_ui(x: f64) -> u128 {
    const WORD: f64 = (1_u128 << 64) as f64;
    let high = (x / WORD) as u64;
    let low = if x >= WORD * WORD { u64::MAX } else { (x - high as f64 * WORD) as u64 };
    u128::from(high) << 64 | u128::from(low)
}

/// `x as i128`.
#[unsafe(no_mangle)]
extern "C" fn __simt_cast_si(x: f64) -> i128 {
    let size = __simt_cast_ui(x.abs());
    if x < 0.0 {
        0_i128.saturating_sub_unsigned(size)
    } else {
        0_i128.saturating_add_unsigned(size)
    }
}

/// Defines the exact `%`, which `simt-build` calls in place of LLVM's for NVIDIA.
#[cfg(target_arch = "nvptx64")]
macro_rules! remainder {
    ($name:ident, $float:ident, $divide:literal) => {
        #[unsafe(no_mangle)]
        extern "C" fn $name(x: $float, y: $float) -> $float {
            use super::$float::{mul_add, trunc};
            unsafe extern "C" {
                #[link_name = $divide]
                safe fn divide_towards_zero(x: $float, y: $float) -> $float;
            }
            if !x.is_finite() || !(y.abs() > 0.0) {
                return <$float>::NAN;
            }
            // What is left after a quotient that is rounded down is exact, and each round takes
            // as many bits off it as a float has.
            let (mut left, mut divisor) = (x.abs(), y.abs());
            while left >= y.abs() {
                let quotient = trunc(divide_towards_zero(left, divisor));
                if quotient == <$float>::MAX {
                    // It has overflowed. A multiple of the divisor leaves the same remainder.
                    divisor *= (1_u64 << 63) as $float;
                } else {
                    (left, divisor) = (mul_add(-quotient, divisor, left), y.abs());
                }
            }
            left.copysign(x)
        }
    };
}

#[cfg(target_arch = "nvptx64")]
remainder!(__simt_remainder_float, f32, "llvm.nvvm.div.rz.f");
#[cfg(target_arch = "nvptx64")]
remainder!(__simt_remainder_double, f64, "llvm.nvvm.div.rz.d");

/// LLVM narrows a `%` whose operands and result are halves.
#[cfg(target_arch = "nvptx64")]
#[unsafe(no_mangle)]
extern "C" fn __simt_remainder_half(x: f16, y: f16) -> f16 {
    __simt_remainder_float(x as f32, y as f32) as f16
}
