//! Each operation over arrays of values. The headers in `gpu` must give the same answers, within the
//! stated bounds.

use std::f64::consts::FRAC_1_SQRT_2;

use simt::Pod;

use crate::dtype::sealed::Sealed;
use crate::{BinaryOp, CompareOp, ReduceOp, UnaryOp};

/// A type that arithmetic is done in.
pub(crate) trait Number: Pod + PartialOrd + Sealed {
    /// What its reductions accumulate in.
    type Total: Number + From<Self>;

    /// Returns the value with these low bits.
    fn from_low_bits(bits: u64) -> Self;
    fn identity(op: ReduceOp) -> Self;
    fn unary(op: UnaryOp, out: &mut [Self], x: &[Self]);
    fn binary(op: BinaryOp, out: &mut [Self], a: &[Self], b: &[Self]);
    /// Returns the nearest value to a total.
    fn from_total(total: Self::Total) -> Self;
}

#[inline(always)]
pub(super) fn map<A: Copy, R>(out: &mut [R], x: &[A], f: impl Fn(A) -> R) {
    out.iter_mut().zip(x).for_each(|(out, &x)| *out = f(x));
}

#[inline(always)]
fn zip<A: Copy, R>(out: &mut [R], a: &[A], b: &[A], f: impl Fn(A, A) -> R) {
    out.iter_mut().zip(a.iter().zip(b)).for_each(|(out, (&a, &b))| *out = f(a, b));
}

pub(super) fn compare<T: Number>(op: CompareOp, out: &mut [u32], a: &[T], b: &[T]) {
    match op {
        CompareOp::Eq => zip(out, a, b, |a, b| (a == b).into()),
        CompareOp::Ne => zip(out, a, b, |a, b| (a != b).into()),
        CompareOp::Lt => zip(out, a, b, |a, b| (a < b).into()),
        CompareOp::Le => zip(out, a, b, |a, b| (a <= b).into()),
        CompareOp::Gt => zip(out, b, a, |b, a| (b < a).into()),
        CompareOp::Ge => zip(out, b, a, |b, a| (b <= a).into()),
    }
}

macro_rules! floats {
    ($($float:ident),*) => {$(
        impl Number for $float {
            type Total = f64;

            fn from_low_bits(bits: u64) -> Self {
                Self::from_bits(bits as _)
            }

            fn from_total(total: f64) -> Self {
                total as Self
            }

            fn identity(op: ReduceOp) -> Self {
                match op {
                    ReduceOp::Sum => 0.0,
                    ReduceOp::Min => Self::INFINITY,
                    ReduceOp::Max => Self::NEG_INFINITY,
                }
            }

            fn unary(op: UnaryOp, out: &mut [Self], x: &[Self]) {
                type Libm = libm::Libm<$float>;
                let normcdf = |x: Self| 0.5 * Libm::erfc(x * -FRAC_1_SQRT_2 as Self);
                // (1 + tanh u) / 2 is 1 / (1 + exp(-2u)), which does not cancel where u is negative.
                let minus_two_u =
                    |x: Self| x * (-1.5957691216057308_f64 as Self - 0.07135481627260025_f64 as Self * x * x);
                match op {
                    UnaryOp::Copy => map(out, x, |x| x),
                    UnaryOp::Neg => map(out, x, |x| -x),
                    UnaryOp::Recip => map(out, x, Self::recip),
                    UnaryOp::Abs => map(out, x, Self::abs),
                    UnaryOp::Sign => map(out, x, |x| if x == 0.0 { x } else { x.signum() }),
                    UnaryOp::Sqr => map(out, x, |x| x * x),
                    UnaryOp::Sqrt => map(out, x, Self::sqrt),
                    UnaryOp::Exp => map(out, x, Self::exp),
                    UnaryOp::Log => map(out, x, Self::ln),
                    UnaryOp::Sin => map(out, x, Self::sin),
                    UnaryOp::Cos => map(out, x, Self::cos),
                    UnaryOp::Tan => map(out, x, Self::tan),
                    UnaryOp::Tanh => map(out, x, Self::tanh),
                    UnaryOp::Erf => map(out, x, Libm::erf),
                    UnaryOp::Ceil => map(out, x, Self::ceil),
                    UnaryOp::Floor => map(out, x, Self::floor),
                    UnaryOp::Round => map(out, x, Self::round_ties_even),
                    UnaryOp::NormCdf => map(out, x, normcdf),
                    UnaryOp::Relu => map(out, x, |x| if x <= 0.0 { 0.0 } else { x }),
                    UnaryOp::Elu => map(out, x, |x| if x > 0.0 { x } else { x.exp_m1() }),
                    UnaryOp::GeluTanh => map(out, x, |x| x / (1.0 + minus_two_u(x).exp())),
                    UnaryOp::GeluErf => map(out, x, |x| x * normcdf(x)),
                    UnaryOp::Silu => map(out, x, |x| x / (1.0 + (-x).exp())),
                    UnaryOp::Sigmoid => map(out, x, |x| 1.0 / (1.0 + (-x).exp())),
                }
            }

            fn binary(op: BinaryOp, out: &mut [Self], a: &[Self], b: &[Self]) {
                match op {
                    BinaryOp::Add => zip(out, a, b, |a, b| a + b),
                    BinaryOp::Sub => zip(out, a, b, |a, b| a - b),
                    BinaryOp::Mul => zip(out, a, b, |a, b| a * b),
                    BinaryOp::Div => zip(out, a, b, |a, b| a / b),
                    // Equal values differ at most in the sign of a zero.
                    BinaryOp::Minimum => zip(out, a, b, |a, b| match a == b {
                        true => Self::from_bits(a.to_bits() | b.to_bits()),
                        false => if a < b || a.is_nan() { a } else { b },
                    }),
                    BinaryOp::Maximum => zip(out, a, b, |a, b| match a == b {
                        true => Self::from_bits(a.to_bits() & b.to_bits()),
                        false => if a > b || a.is_nan() { a } else { b },
                    }),
                    BinaryOp::Pow => zip(out, a, b, Self::powf),
                }
            }
        }
    )*};
}

floats!(f32, f64);

macro_rules! integers {
    ($($integer:ident),*) => {$(
        impl Number for $integer {
            type Total = Self;

            fn from_low_bits(bits: u64) -> Self {
                bits as Self
            }

            fn from_total(total: Self) -> Self {
                total
            }

            fn identity(op: ReduceOp) -> Self {
                match op {
                    ReduceOp::Sum => 0,
                    ReduceOp::Min => Self::MAX,
                    ReduceOp::Max => Self::MIN,
                }
            }

            fn unary(op: UnaryOp, out: &mut [Self], x: &[Self]) {
                match op {
                    UnaryOp::Neg => map(out, x, Self::wrapping_neg),
                    UnaryOp::Abs => map(out, x, |x| x.abs_diff(0) as Self),
                    UnaryOp::Sign => map(out, x, |x| i64::from(x).signum() as Self),
                    UnaryOp::Sqr => map(out, x, |x| x.wrapping_mul(x)),
                    UnaryOp::Relu => map(out, x, |x| i64::from(x).max(0) as Self),
                    // The remaining operations leave integers unchanged.
                    _ => map(out, x, |x| x),
                }
            }

            fn binary(op: BinaryOp, out: &mut [Self], a: &[Self], b: &[Self]) {
                match op {
                    BinaryOp::Add => zip(out, a, b, Self::wrapping_add),
                    BinaryOp::Sub => zip(out, a, b, Self::wrapping_sub),
                    BinaryOp::Mul => zip(out, a, b, Self::wrapping_mul),
                    BinaryOp::Div => zip(out, a, b, |a, b| if b == 0 { 0 } else { a.wrapping_div(b) }),
                    BinaryOp::Minimum => zip(out, a, b, Ord::min),
                    BinaryOp::Maximum => zip(out, a, b, Ord::max),
                    BinaryOp::Pow => zip(out, a, b, |a, b| wrapping_pow(a.into(), b.into()) as Self),
                }
            }
        }
    )*};
}

integers!(i32, u32, i64);

fn wrapping_pow(mut base: i64, exponent: i64) -> i64 {
    if exponent < 0 && base.unsigned_abs() != 1 {
        return 0;
    }
    let (mut power, mut rest) = (1_i64, exponent.unsigned_abs());
    while rest > 0 {
        power = power.wrapping_mul(if rest & 1 == 1 { base } else { 1 });
        (base, rest) = (base.wrapping_mul(base), rest >> 1);
    }
    power
}
