//! The values of the pseudocode. Nothing here shares code with the interpreter.

use super::syntax::Failure;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Unsigned(u32),
    Signed(u32),
    /// The bits in all, and those of the fraction.
    Float(u32, u32),
}

pub const F32: Format = Format::Float(32, 23);
pub const F64: Format = Format::Float(64, 52);

impl Format {
    pub fn named(name: &str) -> Result<Self, Failure> {
        Ok(match (name, name.get(1..).and_then(|bits| bits.parse().ok())) {
            ("bf16", _) => Self::Float(16, 7),
            ("f16", _) => Self::Float(16, 10),
            ("f32", _) => F32,
            ("f64", _) => F64,
            (_, Some(bits)) if name.starts_with('i') => Self::Signed(bits),
            (_, Some(bits)) if name.starts_with(['u', 'b']) => Self::Unsigned(bits),
            _ => return Err(format!("no format `{name}`")),
        })
    }

    pub fn bits(self) -> u32 {
        let (Self::Unsigned(bits) | Self::Signed(bits) | Self::Float(bits, _)) = self;
        bits
    }
}

pub fn mask(bits: u32) -> i128 {
    1_i128.unbounded_shl(bits).wrapping_sub(1)
}

/// An integer has its exact value, which is cut to its width only when it is viewed or stored. A
/// float has its bits.
#[derive(Clone, Copy, Debug)]
pub struct Number {
    pub raw: i128,
    pub format: Format,
}

impl Number {
    pub fn unsigned(raw: impl Into<i128>, bits: u32) -> Self {
        Self { raw: raw.into(), format: Format::Unsigned(bits) }
    }

    pub fn parse(digits: &str, bits: Option<u32>) -> Result<Self, Failure> {
        let bad = || format!("no number `{digits}`");
        if digits.contains('.') {
            let bits = bits.unwrap_or(if digits.ends_with('F') { 32 } else { 64 });
            let value = digits.trim_end_matches('F').parse().map_err(|_| bad())?;
            return Ok(Self::rounded(value, Format::named(&format!("f{bits}"))?));
        }
        let plain = digits.trim_end_matches(['U', 'L']);
        let (plain, radix) = plain.strip_prefix("0x").map_or((plain, 10), |plain| (plain, 16));
        Ok(Self::unsigned(
            i128::from_str_radix(plain, radix).map_err(|_| bad())?,
            bits.unwrap_or(32),
        ))
    }

    pub fn is_float(self) -> bool {
        matches!(self.format, Format::Float(..))
    }

    pub fn view(self, format: Format) -> Self {
        let (bits, raw) = (format.bits(), self.raw & mask(format.bits()));
        let is_negative = matches!(format, Format::Signed(_)) && raw >> (bits - 1) == 1;
        Self { raw: if is_negative { raw - (1 << bits) } else { raw }, format }
    }

    /// A float is rounded to another float, and anything else keeps its bits.
    pub fn cast(self, format: Format) -> Self {
        match (self.format, format) {
            (Format::Float(..), Format::Float(_, fraction)) if self.format != format => {
                let rounded = Self::rounded(self.value(), format);
                // Where the pseudocode widens a NaN to test it, it stays signalling.
                let flip = if self.is_signalling() { 1 << (fraction - 1) | 1 } else { 0 };
                Self { raw: rounded.raw ^ flip, format }
            }
            _ => self.view(format),
        }
    }

    /// The sign, the biased exponent and the fraction.
    pub fn fields(self) -> (bool, i32, i128) {
        let Format::Float(bits, fraction) = self.format else { return (self.raw < 0, 0, 0) };
        let exponent = (self.raw & mask(bits - 1)) >> fraction;
        (self.raw >> (bits - 1) & 1 == 1, exponent as i32, self.raw & mask(fraction))
    }

    pub fn is_signalling(self) -> bool {
        let Format::Float(_, fraction) = self.format else { return false };
        self.value().is_nan() && self.raw >> (fraction - 1) & 1 == 0
    }

    pub fn value(self) -> f64 {
        let Format::Float(bits, fraction) = self.format else { return self.raw as f64 };
        let top = mask(bits - 1 - fraction) as i32;
        let least = 1 - top / 2 - fraction as i32;
        let magnitude = match self.fields() {
            (_, exponent, 0) if exponent == top => f64::INFINITY,
            (_, exponent, _) if exponent == top => f64::NAN,
            (_, 0, digits) => libm::ldexp(digits as f64, least),
            (_, exponent, digits) => {
                libm::ldexp((digits | 1 << fraction) as f64, least + exponent - 1)
            }
        };
        if self.fields().0 { -magnitude } else { magnitude }
    }

    pub fn rounded(value: f64, format: Format) -> Self {
        Self::rounded_by(f64::round_ties_even, value, format)
    }

    pub fn rounded_by(round: fn(f64) -> f64, value: f64, format: Format) -> Self {
        let Format::Float(bits, fraction) = format else { unreachable!("{format:?} is no float") };
        let top = mask(bits - 1 - fraction);
        let (infinity, bias) = (top << fraction, top as i32 / 2);
        let magnitude = match value.abs() {
            _ if value.is_nan() => infinity | 1 << (fraction - 1),
            0.0 => 0,
            f64::INFINITY => infinity,
            size => {
                let exponent = libm::ilogb(size).max(1 - bias);
                let digits = round(libm::ldexp(size, fraction as i32 - exponent)) as i128;
                let largest = infinity - i128::from(round(0.75) == 0.0);
                ((i128::from(exponent + bias - 1) << fraction) + digits).min(largest)
            }
        };
        Self { raw: i128::from(value.is_sign_negative()) << (bits - 1) | magnitude, format }
    }
}
