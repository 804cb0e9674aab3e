//! The numbers that can be reduced, and the ways to reduce them.

use simt::{Pod, bf16, f16};

/// How the ranks' elements are combined. The order in which that happens is not fixed, so sums of
/// floats may differ in their last bits between back ends, though not between ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ReduceOp {
    /// Integers wrap.
    Sum,
    /// Integers wrap.
    Product,
    /// The least.
    Min,
    /// The greatest.
    Max,
    /// The sum over the number of ranks. Integers wrap first, and round toward zero.
    Average,
}

/// A type that can be reduced. Operations that only move data take any [`Pod`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be reduced",
    note = "NCCL reduces i8, u8, i32, u32, i64, u64, f16, bf16, f32 and f64"
)]
pub trait Element: Pod + Sealed {}

pub trait Sealed {
    const NUMBER: Number;
}

macro_rules! numbers {
    ($($variant:ident: $type:ty),*) => {
        /// An [`Element`], as a value.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Number {$($variant),*}

        $(
            impl Element for $type {}
            impl Sealed for $type {
                const NUMBER: Number = Number::$variant;
            }
        )*
    };
}

numbers! {
    I8: i8, U8: u8, I32: i32, U32: u32, I64: i64, U64: u64, F16: f16, Bf16: bf16, F32: f32, F64: f64
}
