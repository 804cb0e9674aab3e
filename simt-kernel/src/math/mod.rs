//! Floating-point functions, which `core` lacks.
//!
//! [`Float`] gives `f32` and `f64` the methods that they have under `std`. The `fast_` functions
//! are the GPU's own approximations, as CUDA's `__expf` and its kin are; the CPU computes them in
//! full.

#[cfg(not(any(unix, windows)))]
mod single;

use core::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use libm::Libm;

use crate::{KernelParam, Pod, f16, platform};

/// Declares each method once, with the function that computes it for `f32` and for `f64`.
macro_rules! float_trait {
    ($($(#[$doc:meta])* fn $name:ident($($arg:ident),*) = $via:tt;)*) => {
        /// `f32` and `f64`. Rounding, `sqrt` and `mul_add` give the same bits everywhere.
        /// The others are within 5 units in the last place, and the manual has each one's bound.
        pub trait Float:
            sealed::Sealed
            + KernelParam
            + Pod
            + Default
            + PartialOrd
            + Send
            + From<f32>
            + Neg<Output = Self>
            + Add<Output = Self>
            + Sub<Output = Self>
            + Mul<Output = Self>
            + Div<Output = Self>
            + AddAssign
            + SubAssign
            + MulAssign
            + DivAssign
        {
            $($(#[$doc])* #[must_use] fn $name(self $(, $arg: Self)*) -> Self;)*

            /// Returns what is left after [`trunc`](Self::trunc).
            #[inline]
            #[must_use]
            fn fract(self) -> Self {
                self - self.trunc()
            }

            /// To a whole power, by repeated squaring.
            #[inline]
            #[must_use]
            fn powi(self, power: i32) -> Self {
                let (mut base, mut left) = (self, power.unsigned_abs());
                let mut product = Self::from(1.0);
                while left != 0 {
                    if left & 1 == 1 {
                        product *= base;
                    }
                    (base, left) = (base * base, left >> 1);
                }
                if power < 0 { Self::from(1.0) / product } else { product }
            }

            /// Returns the sine and the cosine.
            #[inline]
            fn sin_cos(self) -> (Self, Self) {
                (self.sin(), self.cos())
            }
        }

        impl Float for f32 {
            $(#[inline] fn $name(self $(, $arg: Self)*) -> Self {
                float_trait!(@f32 $via)(self $(, $arg)*)
            })*
        }

        impl Float for f64 {
            $(#[inline] fn $name(self $(, $arg: Self)*) -> Self {
                float_trait!(@f64 $via)(self $(, $arg)*)
            })*
        }
    };
    (@f32 (single $function:ident)) => {
        core::cfg_select! { any(unix, windows) => { Libm::<f32>::$function } _ => { single::$function } }
    };
    (@f64 (single $function:ident)) => { Libm::<f64>::$function };
    // A whole half would round the float just below it up.
    (@$float:ident (round)) => {
        (|x: $float| platform::$float::trunc(x + (0.5 as $float).next_down().copysign(x)))
    };
    (@$float:ident (libm $function:ident)) => { Libm::<$float>::$function };
    // `libm` gives numbers for some arguments below the domain.
    (@$float:ident (libm $function:ident from $least:literal)) => {
        (|x| if x < $least { $float::NAN } else { Libm::<$float>::$function(x) })
    };
    (@$float:ident (core $function:ident)) => { $float::$function };
    (@$float:ident (instruction $function:ident)) => { platform::$float::$function };
}

float_trait! {
    /// The magnitude.
    fn abs() = (core abs);
    /// The lesser of the two, or the one that is no NaN.
    fn min(other) = (core min);
    /// The greater of the two, or the one that is no NaN.
    fn max(other) = (core max);
    /// `self * factor + addend`, rounded once. Rust never fuses the two by itself.
    fn mul_add(factor, addend) = (instruction mul_add);
    /// The square root.
    fn sqrt() = (instruction sqrt);
    /// Rounds down.
    fn floor() = (instruction floor);
    /// Rounds up.
    fn ceil() = (instruction ceil);
    /// Rounds towards zero.
    fn trunc() = (instruction trunc);
    /// Rounds to the nearest whole number, and halves to the even one.
    fn round_ties_even() = (instruction round_ties_even);
    /// Rounds to the nearest whole number, and halves away from zero.
    fn round() = (round);
    /// `self % divisor`, which is exact.
    fn fmod(divisor) = (libm fmod);
    /// The cube root.
    fn cbrt() = (libm cbrt);
    /// The length of the vector `(self, other)`.
    fn hypot(other) = (libm hypot);
    /// To any power.
    fn powf(power) = (single pow);
    /// e to this power.
    fn exp() = (single exp);
    /// 2 to this power.
    fn exp2() = (single exp2);
    /// `exp() - 1`, accurate near zero.
    fn exp_m1() = (single expm1);
    /// The natural logarithm.
    fn ln() = (single log);
    /// `(1 + self).ln()`, accurate near zero.
    fn ln_1p() = (single log1p);
    /// The logarithm to base 2.
    fn log2() = (single log2);
    /// The logarithm to base 10.
    fn log10() = (libm log10);
    /// The sine.
    fn sin() = (single sin);
    /// The cosine.
    fn cos() = (single cos);
    /// The tangent.
    fn tan() = (single tan);
    /// The inverse sine.
    fn asin() = (libm asin);
    /// The inverse cosine.
    fn acos() = (libm acos);
    /// The inverse tangent.
    fn atan() = (libm atan);
    /// The angle of the point `(x, self)`.
    fn atan2(x) = (libm atan2);
    /// The hyperbolic sine.
    fn sinh() = (single sinh);
    /// The hyperbolic cosine.
    fn cosh() = (single cosh);
    /// The hyperbolic tangent.
    fn tanh() = (single tanh);
    /// The inverse hyperbolic sine.
    fn asinh() = (libm asinh);
    /// The inverse hyperbolic cosine.
    fn acosh() = (libm acosh from 1.0);
    /// The inverse hyperbolic tangent.
    fn atanh() = (libm atanh);
}

mod sealed {
    use super::*;

    pub trait Sealed {
        fn error_function(self) -> Self;
    }

    impl Sealed for f32 {
        #[inline]
        fn error_function(self) -> Self {
            float_trait!(@f32 (single erf))(self)
        }
    }

    impl Sealed for f64 {
        #[inline]
        fn error_function(self) -> Self {
            libm::erf(self)
        }
    }
}

/// Returns the error function. It is no method, since `std` has reserved the name.
#[inline]
pub fn erf<T: Float>(x: T) -> T {
    x.error_function()
}

/// About `x.exp()`.
#[doc(alias = "__expf")]
#[inline]
pub fn fast_exp(x: f32) -> f32 {
    platform::fast_exp2(x * core::f32::consts::LOG2_E)
}

/// About `x.ln()`, for an `x` that is not subnormal.
#[doc(alias = "__logf")]
#[inline]
pub fn fast_ln(x: f32) -> f32 {
    platform::fast_log2(x) * core::f32::consts::LN_2
}

/// About `x.sin()`, for an `x` within a few turns of zero.
#[doc(alias = "__sinf")]
#[inline]
pub fn fast_sin(x: f32) -> f32 {
    platform::fast_sin(x)
}

/// About `x.cos()`, for an `x` within a few turns of zero.
#[doc(alias = "__cosf")]
#[inline]
pub fn fast_cos(x: f32) -> f32 {
    platform::fast_cos(x)
}

/// About `1.0 / x.sqrt()`, for an `x` that is not subnormal.
#[doc(alias = "rsqrtf")]
#[inline]
pub fn fast_rsqrt(x: f32) -> f32 {
    platform::fast_rsqrt(x)
}

/// The same as `x.to_f32()`.
#[doc(alias = "__half2float")]
#[inline]
pub fn f16_to_f32(x: f16) -> f32 {
    x.to_f32()
}

/// The same as `f16::from_f32(x)`.
#[doc(alias = "__float2half")]
#[inline]
pub fn f32_to_f16(x: f32) -> f16 {
    f16::from_f32(x)
}
