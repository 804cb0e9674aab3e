//! What docs/ops.md defines, written with no code of the crate's: in `f64` and `i128`, from the
//! textbook formulas, and with its own rounding.

use std::f64::consts::{PI, SQRT_2};

use simt::{bf16, f16};
use simt_ops::{BinaryOp, CompareOp, DType, UnaryOp};

unsafe extern "C" {
    safe fn erf(x: f64) -> f64;
    safe fn erfc(x: f64) -> f64;
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Value {
    Float(f64),
    Int(i128),
}

use Value::{Float, Int};

/// A float type's bits of precision, and the exponents of its least and greatest normal numbers.
fn format(dtype: DType) -> (i32, i32, i32) {
    match dtype {
        DType::F16 => (11, -14, 15),
        DType::BF16 => (8, -126, 127),
        DType::F32 => (24, -126, 127),
        _ => (53, -1022, 1023),
    }
}

pub fn range(dtype: DType) -> (i128, i128) {
    let bits = 8 * dtype.size() as u32;
    let low = if matches!(dtype, DType::I32 | DType::I64) { -(1 << (bits - 1)) } else { 0 };
    (low, low + (1 << bits) - 1)
}

pub fn ulp(dtype: DType, x: f64) -> f64 {
    let (precision, least, greatest) = format(dtype);
    let exponent = ((x.to_bits() >> 52 & 0x7ff) as i32 - 1023).clamp(least, greatest);
    f64::from(exponent).exp2() * f64::from(1 - precision).exp2()
}

fn round(dtype: DType, x: f64) -> f64 {
    let rounded = (x / ulp(dtype, x)).round_ties_even() * ulp(dtype, x);
    let overflows = rounded.abs() >= f64::from(format(dtype).2 + 1).exp2();
    if overflows { f64::INFINITY.copysign(x) } else { rounded }
}

impl Value {
    /// A whole number as this type, wrapped or rounded.
    pub fn of(dtype: DType, x: i128) -> Self {
        if dtype.is_float() { Int(x).cast(dtype) } else { Int(x).wrap(dtype) }
    }

    fn wrap(self, dtype: DType) -> Self {
        let (Int(x), (low, high)) = (self, range(dtype)) else { return self };
        Int(x.wrapping_sub(low).rem_euclid(high - low + 1) + low)
    }

    pub fn cast(self, to: DType) -> Self {
        let (low, high) = range(to);
        match (self, to.is_float()) {
            (Float(x), true) => Float(round(to, x)),
            (Float(x), false) => Int((x as i128).clamp(low, high)),
            (Int(x), false) => Int(x.clamp(low, high)),
            (Int(x), true) => {
                let dropped = (x.abs().max(1).ilog2() as i32 + 1 - format(to).0).max(0);
                let (unit, below) = (1 << dropped, x >> dropped);
                let twice_rest = 2 * (x - below * unit);
                let goes_up = twice_rest > unit || (twice_rest == unit && below & 1 == 1);
                Float(round(to, ((below + i128::from(goes_up)) * unit) as f64))
            }
        }
    }

    /// The bits of a value that the type holds exactly.
    pub fn encode(self, dtype: DType) -> u64 {
        match (self, dtype) {
            (Int(x), _) => x as u64,
            (Float(x), DType::F16) => f16::from_f32(x as f32).to_bits().into(),
            (Float(x), DType::BF16) => bf16::from_f32(x as f32).to_bits().into(),
            (Float(x), DType::F32) => (x as f32).to_bits().into(),
            (Float(x), _) => x.to_bits(),
        }
    }

    pub fn decode(dtype: DType, bits: u64) -> Self {
        match dtype {
            DType::F16 => Float(f16::from_bits(bits as u16).into()),
            DType::BF16 => Float(bf16::from_bits(bits as u16).into()),
            DType::F32 => Float(f32::from_bits(bits as u32).into()),
            DType::F64 => Float(f64::from_bits(bits)),
            _ => Int(bits.into()).wrap(dtype),
        }
    }

    /// Returns whether it is `exact` rounded to the type, sign of zero and all, or else within the
    /// bound.
    pub fn is_within(self, dtype: DType, exact: Self, Bound { ulps, absolute }: Bound) -> bool {
        let (Float(got), Float(exact)) = (self, exact) else { return self == exact };
        if got.is_nan() || exact.is_nan() {
            return got.is_nan() && exact.is_nan();
        }
        // An infinity counts as the number after the greatest.
        let limit = f64::from(format(dtype).2 + 1).exp2().min(f64::MAX);
        let error = (got.clamp(-limit, limit) - exact.clamp(-limit, limit)).abs();
        let is_inexact = ulps > 0.0 && exact.is_finite() && (exact != 0.0 || absolute > 0.0);
        got.to_bits() == round(dtype, exact).to_bits()
            || (is_inexact && error <= ulps * ulp(dtype, exact) + absolute)
    }
}

/// How far a result may be from the exact one.
#[derive(Clone, Copy, Debug)]
pub struct Bound {
    pub ulps: f64,
    pub absolute: f64,
}

pub const CORRECTLY_ROUNDED: Bound = Bound { ulps: 0.0, absolute: 0.0 };

fn ulps(dtype: DType, ulps: f64) -> Bound {
    Bound { ulps: if dtype.size() == 2 { 0.6 } else { ulps }, absolute: 0.0 }
}

/// The table in docs/ops.md.
pub fn unary_bound(op: UnaryOp, dtype: DType, x: Value) -> Bound {
    use UnaryOp::*;
    let Float(x) = x else { return CORRECTLY_ROUNDED };
    let absolute = if dtype == DType::F64 { 1e-300 } else { 1e-35 };
    match op {
        Exp | Log | Sin | Cos | Tanh | Erf | Elu => ulps(dtype, 3.0),
        Tan => ulps(dtype, 5.0),
        Sigmoid | Silu => Bound { absolute, ..ulps(dtype, 5.0) },
        NormCdf | GeluErf | GeluTanh => {
            Bound { absolute, ..ulps(dtype, 10.0 + 2.0 * (-x).clamp(0.0, 40.0).powi(3)) }
        }
        _ => CORRECTLY_ROUNDED,
    }
}

pub fn binary_bound(op: BinaryOp, dtype: DType) -> Bound {
    if op == BinaryOp::Pow { ulps(dtype, 5.0) } else { CORRECTLY_ROUNDED }
}

pub fn unary(op: UnaryOp, dtype: DType, x: Value) -> Value {
    use UnaryOp::*;
    let x = match (x, op) {
        (Float(x), _) => x,
        (Int(x), Neg) => return Value::of(dtype, -x),
        (Int(x), Abs) => return Value::of(dtype, x.abs()),
        (Int(x), Sign) => return Int(x.signum()),
        (Int(x), Sqr) => return Value::of(dtype, x * x),
        (Int(x), Relu) => return Int(x.max(0)),
        (Int(_), Copy | Ceil | Floor | Round) => return x,
        (Int(_), _) => panic!("integers have no {op}"),
    };
    let logistic =
        |x: f64| if x < 0.0 { x.exp() / (1.0 + x.exp()) } else { 0.5 + 0.5 * (x / 2.0).tanh() };
    Float(match op {
        Copy => x,
        Neg => -x,
        Recip => 1.0 / x,
        Abs => x.abs(),
        Sign if x == 0.0 || x.is_nan() => x,
        Sign => 1_f64.copysign(x),
        Sqr => x * x,
        Sqrt => x.sqrt(),
        Exp => x.exp(),
        Log => x.ln(),
        Sin => x.sin(),
        Cos => x.cos(),
        Tan => x.tan(),
        Tanh => x.tanh(),
        Erf => erf(x),
        Ceil => x.ceil(),
        Floor => x.floor(),
        Round if x.fract().abs() == 0.5 => 2.0 * (x / 2.0).round(),
        Round => x.round(),
        NormCdf => erfc(-x / SQRT_2) / 2.0,
        Relu => return binary(BinaryOp::Maximum, dtype, Float(x), Float(0.0)),
        Elu if x > 0.0 => x,
        Elu => x.exp_m1(),
        GeluTanh => x * logistic(2.0 * (2.0 / PI).sqrt() * (x + 0.044715 * x.powi(3))),
        GeluErf => x * (erfc(-x / SQRT_2) / 2.0),
        Silu => x * logistic(x),
        Sigmoid => logistic(x),
        _ => panic!("{op} has no reference"),
    })
}

pub fn binary(op: BinaryOp, dtype: DType, a: Value, b: Value) -> Value {
    use BinaryOp::*;
    match (a, b) {
        (Float(a), Float(b)) => Float(match op {
            Add => a + b,
            Sub => a - b,
            Mul => a * b,
            Div => a / b,
            Minimum | Maximum if a.is_nan() || b.is_nan() => f64::NAN,
            Minimum => std::cmp::min_by(a, b, f64::total_cmp),
            Maximum => std::cmp::max_by(a, b, f64::total_cmp),
            Pow => a.powf(b),
            _ => panic!("{op} has no reference"),
        }),
        (Int(a), Int(b)) => Value::of(
            dtype,
            match op {
                Add => a + b,
                Sub => a - b,
                Mul => a * b,
                Div => a.checked_div(b).unwrap_or(0),
                Minimum => a.min(b),
                Maximum => a.max(b),
                Pow if b < 0 && a.abs() == 1 => a.pow((b % 2 != 0).into()),
                Pow if b < 0 => 0,
                Pow => {
                    let (high, low) = ((b >> 32) as u32, b as u32);
                    let to_two_to_the_32 = a.wrapping_pow(1 << 16).wrapping_pow(1 << 16);
                    to_two_to_the_32.wrapping_pow(high).wrapping_mul(a.wrapping_pow(low))
                }
                _ => panic!("{op} has no reference"),
            },
        ),
        _ => panic!("{a:?} and {b:?} are of two kinds"),
    }
}

pub fn compare(op: CompareOp, a: Value, b: Value) -> Value {
    Int(i128::from(match op {
        CompareOp::Eq => a == b,
        CompareOp::Ne => a != b,
        CompareOp::Lt => a < b,
        CompareOp::Le => a <= b,
        CompareOp::Gt => a > b,
        CompareOp::Ge => a >= b,
        _ => panic!("{op} has no reference"),
    }))
}
