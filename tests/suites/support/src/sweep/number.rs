//! Numbers of any type as bits, and their text.

use std::fmt;
use std::str::FromStr;

use half::{bf16, f16};

/// The type of an input or a result, which is written as in Rust.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    /// `bool`.
    Bool,
    /// A signed integer of this many bits.
    Signed(u32),
    /// An unsigned integer of this many bits.
    Unsigned(u32),
    /// One of IEEE 754's floats, of this many bits.
    Float(u32),
    /// `bf16`.
    BFloat,
}

impl Type {
    /// Its width.
    pub fn bits(self) -> u32 {
        match self {
            Self::Bool => 8,
            Self::BFloat => 16,
            Self::Signed(bits) | Self::Unsigned(bits) | Self::Float(bits) => bits,
        }
    }

    pub(super) fn is_float(self) -> bool {
        matches!(self, Self::Float(_) | Self::BFloat)
    }

    /// An integer, wrapped to this type.
    pub(super) fn wrap(self, value: i128) -> u64 {
        value as u64 & u64::MAX >> (64 - self.bits())
    }

    /// A float, rounded to this type.
    pub(super) fn round(self, value: f64) -> u64 {
        match self {
            Self::BFloat => bf16::from_f32(value as f32).to_bits().into(),
            Self::Float(16) => f16::from_f32(value as f32).to_bits().into(),
            Self::Float(32) => (value as f32).to_bits().into(),
            _ => value.to_bits(),
        }
    }

    /// The value of a float of this type, or about that of an integer.
    pub(super) fn value(self, bits: u64) -> f64 {
        match self {
            Self::BFloat => bf16::from_bits(bits as u16).into(),
            Self::Float(16) => f16::from_bits(bits as u16).into(),
            Self::Float(32) => f32::from_bits(bits as u32).into(),
            Self::Float(_) => f64::from_bits(bits),
            _ => self.integer(bits) as f64,
        }
    }

    fn integer(self, bits: u64) -> i128 {
        let is_negative = matches!(self, Self::Signed(width) if bits >> (width - 1) == 1);
        i128::from(bits) - (i128::from(is_negative) << self.bits())
    }

    /// The shortest text that [`read`](Self::read) makes these bits of. All NaNs are alike.
    pub(super) fn show(self, bits: u64) -> String {
        if !self.is_float() {
            return self.integer(bits).to_string();
        }
        let value = self.value(bits);
        let is_whole = value.fract() == 0.0 && value.abs() < 1e10;
        let shortened = (0..17).map(|digits| format!("{value:.digits$e}").parse().unwrap());
        let mut same = shortened.filter(|&short| !is_whole && self.round(short) == bits);
        format!("{:?}", same.next().unwrap_or(value)).trim_end_matches(".0").to_owned()
    }

    pub(super) fn read(self, text: &str) -> u64 {
        match self.is_float() {
            true => self.round(text.parse().unwrap()),
            false => self.wrap(text.parse().unwrap()),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool => write!(f, "bool"),
            Self::BFloat => write!(f, "bf16"),
            Self::Signed(bits) => write!(f, "i{bits}"),
            Self::Unsigned(bits) => write!(f, "u{bits}"),
            Self::Float(bits) => write!(f, "f{bits}"),
        }
    }
}

impl FromStr for Type {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let sized = [Self::Signed, Self::Unsigned, Self::Float].map(|of| [8, 16, 32, 64].map(of));
        let mut all = sized.into_iter().flatten().chain([Self::Bool, Self::BFloat]);
        all.find(|known| known.to_string() == name).ok_or_else(|| format!("{name} is no type"))
    }
}
