//! The four float types, as the CPU's products see them.

use std::ops::{AddAssign, Mul};

use simt::{Pod, bf16, f16};

use crate::cpu::{Number, widen_f16};

/// A type that sums are made in.
pub(super) trait Sum: Number + Float<Sum = Self> + Mul<Output = Self> + AddAssign {
    /// `matrixmultiply`'s product: m, k, n, α, then `a` and `b`, β, then `c`, each with its strides.
    const GEMM: Gemm<Self>;

    fn from_f64(x: f64) -> Self;
}

#[rustfmt::skip]
type Gemm<T> = unsafe fn(usize, usize, usize, T, *const T, isize, isize, *const T, isize, isize, T, *mut T, isize, isize);

/// A type that matrices hold.
pub(super) trait Float: Pod + Send + Sync {
    type Sum: Sum;

    fn widen(self) -> Self::Sum;
    fn narrow(sum: Self::Sum) -> Self;
    /// Returns the elements widened, in the start of `room` unless they are wide already.
    fn widen_all<'a>(elements: &'a [Self], room: &'a mut [Self::Sum]) -> &'a [Self::Sum];
}

macro_rules! floats {
    ($($float:ident: $gemm:ident),*) => {$(
        impl Sum for $float {
            const GEMM: Gemm<Self> = matrixmultiply::$gemm;

            fn from_f64(x: f64) -> Self {
                x as Self
            }
        }

        impl Float for $float {
            type Sum = Self;

            fn widen(self) -> Self {
                self
            }

            fn narrow(sum: Self) -> Self {
                sum
            }

            fn widen_all<'a>(elements: &'a [Self], _: &'a mut [Self]) -> &'a [Self] {
                elements
            }
        }
    )*};
}

floats!(f32: sgemm, f64: dgemm);

impl Float for f16 {
    type Sum = f32;

    fn widen(self) -> f32 {
        self.to_f32()
    }

    fn narrow(sum: f32) -> Self {
        Self::from_f32(sum)
    }

    fn widen_all<'a>(elements: &'a [Self], room: &'a mut [f32]) -> &'a [f32] {
        widen_f16(room, elements);
        &room[..elements.len()]
    }
}

impl Float for bf16 {
    type Sum = f32;

    /// `to_f32` also tests for NaN, which is slower.
    fn widen(self) -> f32 {
        f32::from_bits(u32::from(self.to_bits()) << 16)
    }

    fn narrow(sum: f32) -> Self {
        Self::from_f32(sum)
    }

    #[inline(always)]
    fn widen_all<'a>(elements: &'a [Self], room: &'a mut [f32]) -> &'a [f32] {
        room.iter_mut().zip(elements).for_each(|(wide, element)| *wide = element.widen());
        &room[..elements.len()]
    }
}
