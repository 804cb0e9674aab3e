//! The element types, and scalars of any of them.

use std::fmt;

use simt::{Pod, bf16, f16};

/// The type of a tensor's elements. Masks are `U8`, where anything but 0 is true.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant is the Rust type of that name")]
pub enum DType {
    F16,
    BF16,
    F32,
    F64,
    U8,
    I32,
    U32,
    I64,
}

impl DType {
    /// Every type.
    pub const ALL: &[Self] =
        &[Self::F16, Self::BF16, Self::F32, Self::F64, Self::U8, Self::I32, Self::U32, Self::I64];

    /// Returns the size of an element in bytes.
    #[inline]
    pub const fn size(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::F16 | Self::BF16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::I64 => 8,
        }
    }

    /// Returns whether the type is one of the four floating-point types.
    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// Returns the type that its arithmetic is done in.
    pub(crate) const fn widened(self) -> Self {
        match self {
            Self::F16 | Self::BF16 => Self::F32,
            Self::U8 => Self::U32,
            _ => self,
        }
    }

    pub(crate) const fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::BF16)
    }
}

/// Prints as Rust spells the type: `bf16`.
impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["f16", "bf16", "f32", "f64", "u8", "i32", "u32", "i64"][*self as usize])
    }
}

/// A Rust type that is one of the [`DType`]s. It is sealed.
#[diagnostic::on_unimplemented(
    message = "simt-ops has no operations on `{Self}`",
    note = "the element types are f16, bf16, f32, f64, u8, i32, u32 and i64"
)]
pub trait Element: Pod + sealed::Sealed {
    /// The `DType` of this Rust type.
    const DTYPE: DType;
}

pub(crate) mod sealed {
    pub trait Sealed {
        fn to_scalar(self) -> Scalar;
    }

    /// The exact value of an element of any type.
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub enum Scalar {
        Float(f64),
        Integer(i64),
    }
}

pub(crate) use sealed::Scalar;

macro_rules! elements {
    ($($rust:ident: $dtype:ident, $kind:ident;)*) => {$(
        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        }

        impl sealed::Sealed for $rust {
            #[inline]
            fn to_scalar(self) -> Scalar {
                Scalar::$kind(self.into())
            }
        }
    )*};
}

elements! {
    f16: F16, Float;
    bf16: BF16, Float;
    f32: F32, Float;
    f64: F64, Float;
    u8: U8, Integer;
    i32: I32, Integer;
    u32: U32, Integer;
    i64: I64, Integer;
}

impl Scalar {
    /// Returns the bits of this value after a cast: rounded once to a float, or saturated to an
    /// integer.
    #[inline]
    pub(crate) fn cast(self, to: DType) -> u64 {
        let integer = |low: i64, high: i64| match self {
            Self::Float(x) => (x as i64).clamp(low, high),
            Self::Integer(x) => x.clamp(low, high),
        };
        match (to, self) {
            (DType::F16, _) => f16::from_f32(self.round_to_odd()).to_bits().into(),
            (DType::BF16, _) => bf16::from_f32(self.round_to_odd()).to_bits().into(),
            (DType::F32, Self::Float(x)) => (x as f32).to_bits().into(),
            (DType::F32, Self::Integer(x)) => (x as f32).to_bits().into(),
            (DType::F64, Self::Float(x)) => x.to_bits(),
            (DType::F64, Self::Integer(x)) => (x as f64).to_bits(),
            (DType::U8, _) => integer(0, u8::MAX.into()) as u64,
            (DType::I32, _) => (integer(i32::MIN.into(), i32::MAX.into()) as u32).into(),
            (DType::U32, _) => integer(0, u32::MAX.into()) as u64,
            (DType::I64, _) => integer(i64::MIN, i64::MAX) as u64,
        }
    }

    /// As [`cast`](Self::cast), for a scalar operand, which an integer type must hold exactly.
    #[inline]
    pub(crate) fn operand_bits(self, of: DType) -> Result<u64, String> {
        let bits = self.cast(of);
        let held = if of == DType::I32 { (bits as i32).into() } else { bits as i64 };
        let is_exact = || match self {
            Self::Float(x) => x.fract() == 0.0 && x as i128 == i128::from(held),
            Self::Integer(x) => x == held,
        };
        if of.is_float() || is_exact() { Ok(bits) } else { Err(format!("{of} cannot hold {self}")) }
    }

    /// Returns the nearest `f32` with an odd last bit, unless it is exact. Rounding that to 16 bits
    /// gives what rounding the original would.
    fn round_to_odd(self) -> f32 {
        let (nearest, excess) = match self {
            Self::Float(x) => (x as f32, f64::from(x as f32).abs().partial_cmp(&x.abs())),
            Self::Integer(x) => {
                (x as f32, ((x as f32).abs() as u64).partial_cmp(&x.unsigned_abs()))
            }
        };
        match excess.filter(|_| nearest.to_bits() & 1 == 0) {
            Some(excess) => f32::from_bits(nearest.to_bits().wrapping_add_signed(-(excess as i32))),
            None => nearest,
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Float(x) => write!(f, "{x:?}"),
            Self::Integer(x) => x.fmt(f),
        }
    }
}
