// The exact remainder, as NVIDIA's cards compute it. This is the text of a crate that is linked
// with the kernels, and no module of this one.

#![no_std]
#![feature(core_intrinsics, link_llvm_intrinsics)]

extern crate kernels;

macro_rules! remainder {
    ($name:ident, $float:ident, $divide:literal, $trunc:ident, $fma:ident) => {
        #[unsafe(no_mangle)]
        extern "C" fn $name(x: $float, y: $float) -> $float {
            unsafe extern "C" {
                #[link_name = $divide]
                safe fn divide_towards_zero(x: $float, y: $float) -> $float;
            }
            if !x.is_finite() || !(y.abs() > 0.0) {
                return $float::NAN;
            }
            // What is left after a quotient that is rounded down is exact, and each round takes
            // as many bits off it as a float has.
            let (mut left, mut divisor) = (x.abs(), y.abs());
            while left >= y.abs() {
                let quotient = core::intrinsics::$trunc(divide_towards_zero(left, divisor));
                if quotient == $float::MAX {
                    // It has overflowed. A multiple of the divisor leaves the same remainder.
                    divisor *= (1_u64 << 63) as $float;
                } else {
                    (left, divisor) = (core::intrinsics::$fma(-quotient, divisor, left), y.abs());
                }
            }
            left.copysign(x)
        }
    };
}

remainder!(__simt_remainder_float, f32, "llvm.nvvm.div.rz.f", truncf32, fmaf32);
remainder!(__simt_remainder_double, f64, "llvm.nvvm.div.rz.d", truncf64, fmaf64);
