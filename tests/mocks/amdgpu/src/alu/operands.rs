//! How an operation's inputs are read from a wave, and its result is written back.

use half::f16;

use super::operation::Type;
use crate::Result;
use crate::machine::Frame;
use crate::syntax::{Kind, Operand};
use crate::wave::{Wave, has_lane, lanes_of};

/// The bits of a register, or of a pair, that hold a value.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Field {
    pub shift: u32,
    pub bits: u32,
}

impl Field {
    pub fn half(half: u32) -> Self {
        Self { shift: 16 * half, bits: 16 }
    }

    /// A selector of SDWA, such as `BYTE_2`. `DWORD` is none.
    pub fn selected(selector: &str) -> Option<Self> {
        let (unit, index) = selector.split_once('_')?;
        let bits = if unit == "BYTE" { 8 } else { 16 };
        Some(Self { shift: bits * index.parse::<u32>().ok()?, bits })
    }

    fn extract(self, raw: u64, signed: bool) -> u64 {
        let top = raw << (64 - self.shift - self.bits);
        if signed { (top as i64 >> (64 - self.bits)) as u64 } else { top >> (64 - self.bits) }
    }
}

#[derive(Clone, Copy)]
enum Place {
    Vector(usize),
    Scalar(usize),
    Constant(u64),
    LaneMask(usize),
    Scc,
}

#[derive(Clone, Copy)]
pub(crate) struct Source {
    place: Place,
    pub ty: Type,
    pub field: Option<Field>,
    pub neg: bool,
    abs: bool,
    sext: bool,
}

impl Source {
    pub const SCC: Self = Self {
        place: Place::Scc,
        ty: Type::Flag,
        field: None,
        neg: false,
        abs: false,
        sext: false,
    };

    pub fn new(operand: Operand, ty: Type) -> Result<Self> {
        let Operand { kind, neg, abs, sext } = operand;
        let mut field = None;
        let place = match (kind, ty) {
            (Kind::Scalar { first, .. }, Type::Flag) => Place::LaneMask(first),
            (Kind::Scalar { first, .. }, _) => Place::Scalar(first),
            (Kind::Vector { first, half, .. }, _) => {
                field = half.map(Field::half);
                Place::Vector(first)
            }
            (Kind::Float(value), Type::Float(16)) => {
                Place::Constant(f16::from_f64(value).to_bits().into())
            }
            (Kind::Float(value), _) if ty.bits() == 64 => Place::Constant(value.to_bits()),
            (Kind::Float(value), _) => Place::Constant((value as f32).to_bits().into()),
            // A literal has 32 bits, so a wider operand extends it.
            (Kind::Literal(bits), Type::Float(64)) if bits >> 32 == 0 => {
                Place::Constant((bits as u64) << 32)
            }
            (Kind::Literal(bits), Type::Signed(64)) => Place::Constant(bits as i32 as u64),
            (Kind::Literal(bits) | Kind::Integer(bits), _) => Place::Constant(bits as u64),
            (Kind::Off, _) => return Err("`off` is no value".into()),
        };
        Ok(Self { place, ty, field, neg, abs, sext })
    }

    /// The second 32-bit element of a packed pair.
    pub fn next_register(self) -> Self {
        let place = match self.place {
            Place::Vector(first) => Place::Vector(first + 1),
            Place::Scalar(first) => Place::Scalar(first + 1),
            Place::Constant(bits) => Place::Constant(bits >> 32),
            other => other,
        };
        Self { place, ..self }
    }

    /// The operand's value if it is the same in every lane, and otherwise the first lane's.
    #[inline]
    pub fn read_scalar(&self, wave: &Wave) -> u64 {
        match self.place {
            Place::Vector(first) => wave.vectors[first][0].into(),
            // A narrower type ignores the second register.
            Place::Scalar(first) => wave.scalar_pair(first),
            Place::Constant(bits) => bits,
            Place::LaneMask(first) => wave.lane_mask(first) & 1,
            Place::Scc => wave.scc.into(),
        }
    }

    #[inline]
    pub fn read(&self, wave: &Wave, values: &mut [u64]) {
        match self.place {
            Place::Vector(first) => {
                let count = self.ty.bits().div_ceil(32) as usize;
                wave.read_lanes(Kind::Vector { first, count, half: None }, values);
            }
            Place::LaneMask(first) => {
                let mask = wave.lane_mask(first);
                for (lane, value) in values.iter_mut().enumerate() {
                    *value = has_lane(mask, lane).into();
                }
            }
            _ => values.fill(self.read_scalar(wave)),
        }
    }

    /// Applies the operand's modifiers, which come after DPP.
    #[inline]
    pub fn modify(&self, mode: u32, values: &mut [u64]) {
        if let Some(field) = self.field {
            values.iter_mut().for_each(|value| *value = field.extract(*value, self.sext));
        }
        if self.abs || self.neg {
            let [clear, flip] =
                [self.abs, self.neg].map(|on| u64::from(on) << (self.ty.bits() - 1));
            values.iter_mut().for_each(|value| *value = *value & !clear ^ flip);
        }
        flush_denormals(self.ty, mode & 0x50, values);
    }
}

/// Turns denormals into zeros, unless `allowed` has a bit of `MODE` for this type.
#[inline]
pub(crate) fn flush_denormals(ty: Type, allowed: u32, values: &mut [u64]) {
    let (mode_bits, exponent) = match ty {
        Type::Float(16) => (0xc0, 0x7c00),
        Type::Float(32) => (0x30, 0x7f80_0000),
        Type::Float(_) => (0xc0, 0x7ff << 52),
        _ => return,
    };
    if allowed & mode_bits == 0 {
        let denormals = values.iter_mut().filter(|value| **value & exponent == 0);
        denormals.for_each(|value| *value &= 1 << (ty.bits() - 1));
    }
}

/// What becomes of a register's bits outside the field that is written.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rest {
    Kept,
    Zeroed,
    SignExtended,
}

#[derive(Clone, Copy)]
pub(crate) enum Destination {
    Scalar { first: usize, count: usize },
    Vector { first: usize, count: usize },
    Part { register: usize, field: Field, rest: Rest },
}

impl Destination {
    #[inline]
    pub fn write(self, wave: &mut Wave, frame: &Frame) {
        match self {
            Self::Scalar { first, count } => wave.set_scalars(first, count, frame.values[0]),
            Self::Vector { first, count } => {
                let is_whole = frame.active.trailing_ones() as usize == frame.lanes;
                for (index, register) in wave.vectors[first..][..count].iter_mut().enumerate() {
                    let word = |value: u64| (value >> (32 * index)) as u32;
                    if is_whole {
                        let pairs = register.iter_mut().zip(&frame.values[..frame.lanes]);
                        pairs.for_each(|(old, value)| *old = word(*value));
                    } else {
                        lanes_of(frame.active).for_each(|l| register[l] = word(frame.values[l]));
                    }
                }
            }
            Self::Part { register, field, rest } => {
                let mask = u32::MAX >> (32 - field.bits) << field.shift;
                let kept = if rest == Rest::Kept { !mask } else { 0 };
                let low = Field { shift: 0, ..field };
                for lane in lanes_of(frame.active) {
                    let value = low.extract(frame.values[lane], rest == Rest::SignExtended) as u32;
                    let old = &mut wave.vectors[register][lane];
                    *old = *old & kept | value << field.shift;
                }
            }
        }
    }
}
