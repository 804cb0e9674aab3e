//! Floating-point operations, written once for the three widths. Names here have no `v_` or `s_`.

use std::f64::consts::TAU;
use std::num::FpCategory;

use half::f16;

use super::division;
use super::operation::{Operation, Value, op};

/// A float of any width. All but a fused multiply-add can be computed as `f64` and rounded after,
/// since `f64` has over twice the digits of the narrower two.
pub(crate) trait Float: Value {
    const FRACTION_BITS: u32;
    const SIGN: u64 = 1 << (Self::TYPE.bits() - 1);
    /// The biased exponent of infinities and NaNs.
    const TOP_EXPONENT: i32 = ((Self::SIGN - 1) >> Self::FRACTION_BITS) as i32;

    fn wide(self) -> f64;
    fn nearest(value: f64) -> Self;
    fn fma(self, b: Self, c: Self) -> Self;

    fn exponent(self) -> i32 {
        ((self.raw() & !Self::SIGN) >> Self::FRACTION_BITS) as i32
    }

    fn is_negative(self) -> bool {
        self.raw() & Self::SIGN != 0
    }

    fn category(self) -> FpCategory {
        match self.wide().classify() {
            FpCategory::Normal if self.exponent() == 0 => FpCategory::Subnormal,
            category => category,
        }
    }

    fn is_signalling(self) -> bool {
        self.wide().is_nan() && self.quiet().raw() != self.raw()
    }

    fn quiet(self) -> Self {
        Self::from_raw(self.raw() | 1 << (Self::FRACTION_BITS - 1))
    }

    fn flushed(self) -> Self {
        if self.exponent() == 0 { Self::from_raw(self.raw() & Self::SIGN) } else { self }
    }

    fn scaled(self, exponent: i32) -> Self {
        Self::nearest(libm::ldexp(self.wide(), exponent))
    }
}

impl Float for f16 {
    const FRACTION_BITS: u32 = 10;

    fn wide(self) -> f64 {
        self.to_f32().into()
    }

    /// `f16::from_f64` drops low bits before it rounds, so this first rounds to an odd `f32`.
    fn nearest(value: f64) -> Self {
        let narrow = value as f32;
        if !narrow.is_finite() || f64::from(narrow) == value {
            return Self::from_f32(narrow);
        }
        let truncated = narrow.to_bits() - u32::from(f64::from(narrow).abs() > value.abs());
        Self::from_f32(f32::from_bits(truncated | 1))
    }

    fn fma(self, b: Self, c: Self) -> Self {
        Self::nearest(self.wide() * b.wide() + c.wide())
    }
}

macro_rules! native_floats {
    ($($type:ty),*) => {$(
        impl Float for $type {
            const FRACTION_BITS: u32 = <$type>::MANTISSA_DIGITS - 1;
            fn wide(self) -> f64 {
                self.into()
            }
            fn nearest(value: f64) -> Self {
                value as Self
            }
            fn fma(self, b: Self, c: Self) -> Self {
                self.mul_add(b, c)
            }
        }
    )*};
}

native_floats!(f32, f64);

pub(super) fn find(name: &str) -> Option<Operation> {
    match name.rsplit_once('_')? {
        ("ldexp", "f16") => op(|a: f16, exponent: i16| a.scaled(exponent.into())),
        ("frexp_exp_i16", "f16") => op(|a: f16| frexp(a.wide()).1 as i16),
        ("pack_b32", "f16") => op(|a: f16, b: f16| (a.raw() | b.raw() << 16) as u32),
        ("mul_legacy" | "mul_dx9_zero", "f32") => {
            op(|a: f32, b: f32| if a == 0.0 || b == 0.0 { 0.0 } else { a * b })
        }
        ("trig_preop", "f64") => op(trig_preop),
        (name, "f16") => of_any_width::<f16>(name),
        (name, "f32") => of_any_width::<f32>(name),
        (name, "f64") => of_any_width::<f64>(name),
        _ => None,
    }
}

fn of_any_width<T: Float>(name: &str) -> Option<Operation> {
    let exact = |function: fn(f64) -> f64| op(move |a: T| T::nearest(function(a.wide())));
    // The approximate `f32` instructions know no denormals, in any mode.
    let approximate = |function: fn(f64) -> f64| {
        let flush = |a: T| if T::TYPE.bits() == 32 { a.flushed() } else { a };
        op(move |a: T| flush(T::nearest(function(flush(a).wide()))))
    };
    match name {
        "add" => op(|a: T, b: T| T::nearest(a.wide() + b.wide())),
        "sub" => op(|a: T, b: T| T::nearest(a.wide() - b.wide())),
        "subrev" => op(|a: T, b: T| T::nearest(b.wide() - a.wide())),
        "mul" => op(|a: T, b: T| T::nearest(a.wide() * b.wide())),
        "fma" | "fmac" | "fmaak" | "fmamk" | "fma_legacy" => op(T::fma),
        "mad" | "mac" | "madak" | "madmk" if T::TYPE.bits() == 32 => op(|a: T, b: T, c: T| {
            let product = T::nearest(a.flushed().wide() * b.flushed().wide()).flushed();
            T::nearest(product.wide() + c.flushed().wide()).flushed()
        }),
        "ldexp" => op(T::scaled),
        "trunc" => exact(f64::trunc),
        "floor" => exact(f64::floor),
        "ceil" => exact(f64::ceil),
        "rndne" => exact(f64::round_ties_even),
        "frexp_mant" => exact(|a| frexp(a).0),
        "frexp_exp_i32" => op(|a: T| frexp(a.wide()).1),
        "fract" => op(|a: T| match T::nearest(a.wide() - a.wide().floor()) {
            one if one.wide() == 1.0 => T::from_raw(one.raw() - 1),
            fraction => fraction,
        }),
        "rcp" | "rcp_iflag" => approximate(f64::recip),
        "rsq" => approximate(|a| a.sqrt().recip()),
        "sqrt" => approximate(f64::sqrt),
        "exp" => approximate(f64::exp2),
        "log" => approximate(f64::log2),
        "sin" => exact(sine_of_turns),
        "cos" => exact(|turns| sine_of_turns(0.25 - (turns % 1.0).abs())),
        "div_scale" => op(division::scale::<T>),
        "div_fmas" => op(division::fmas::<T>),
        "div_fixup" | "div_fixup_legacy" => op(division::fixup::<T>),
        _ => extremes::<T>(name),
    }
}

/// What a minimum or maximum makes of a NaN.
#[derive(Clone, Copy)]
pub(crate) enum Nan {
    /// A signalling NaN wins, and a quiet one loses. This is IEEE mode before gfx12.
    SignallingWins,
    Loses,
    Wins,
}

/// The greater or the lesser of two numbers, where -0 is less than +0.
pub(crate) fn extreme<T: Float>(greater: bool, nan: Nan, a: T, b: T) -> T {
    let wins = |x: &T| match nan {
        Nan::SignallingWins => x.is_signalling(),
        Nan::Loses => false,
        Nan::Wins => x.wide().is_nan(),
    };
    match ([a, b].into_iter().find(wins), a.wide().is_nan(), b.wide().is_nan()) {
        (Some(winner), ..) => winner.quiet(),
        (None, true, true) => a.quiet(),
        (None, true, false) => b,
        (None, false, true) => a,
        _ if a.wide().total_cmp(&b.wide()).is_gt() == greater => a,
        _ => b,
    }
}

fn extremes<T: Float>(name: &str) -> Option<Operation> {
    let nan = match name {
        _ if name.ends_with("_num") => Nan::Loses,
        _ if name.contains("imum") => Nan::Wins,
        _ => Nan::SignallingWins,
    };
    let of_two = |greater| op(move |a: T, b| extreme(greater, nan, a, b));
    let of_three =
        |first, second| op(move |a: T, b, c| extreme(second, nan, extreme(first, nan, a, b), c));
    match &*name.replace("_num", "").replace("imum", "") {
        "min" => of_two(false),
        "max" => of_two(true),
        "min3" => of_three(false, false),
        "max3" => of_three(true, true),
        "minmax" => of_three(false, true),
        "maxmin" => of_three(true, false),
        "med3" => op(move |a: T, b: T, c: T| {
            let [min, max] = [false, true].map(|greater| move |a, b| extreme(greater, nan, a, b));
            match max(max(a, b), c) {
                _ if [a, b, c].iter().any(|x| x.wide().is_nan()) => min(min(a, b), c),
                greatest if greatest == a => max(b, c),
                greatest if greatest == b => max(a, c),
                _ => max(a, b),
            }
        }),
        _ => None,
    }
}

fn frexp(value: f64) -> (f64, i32) {
    if value.is_finite() { libm::frexp(value) } else { (value, 0) }
}

/// The angle is reduced exactly, so that whole and half turns give 0.
fn sine_of_turns(turns: f64) -> f64 {
    let turns = if turns.abs() <= 0.5 { turns } else { turns - turns.round_ties_even() };
    (if turns.abs() <= 0.25 { turns } else { 0.5_f64.copysign(turns) - turns } * TAU).sin()
}

/// The 53 bits of 2/π that reduce this angle, for the part of the product that `segment` names.
fn trig_preop(angle: f64, segment: u32) -> f64 {
    /// The first 1201 bits after the point.
    const TWO_OVER_PI: [u64; 19] = [
        0xa2f9_836e_4e44_1529,
        0xfc27_57d1_f534_ddc0,
        0xdb62_9599_3c43_9041,
        0xfe51_63ab_debb_c561,
        0xb724_6e3a_424d_d2e0,
        0x0649_2eea_09d1_921c,
        0xfe1d_eb1c_b129_a73e,
        0xe882_35f5_2ebb_4484,
        0xe99c_7026_b45f_7e41,
        0x3991_d639_8353_39f4,
        0x9c84_5f8b_bdf9_283b,
        0x1ff8_97ff_de05_980f,
        0xef2f_118b_5a0a_6d1f,
        0x6d36_7ecf_27cb_09b7,
        0x4f46_3f66_9e5f_ea2d,
        0x7527_bac7_ebe5_f17b,
        0x3d07_39f7_8a52_92ea,
        0x6bfb_5fb1_1f8d_5d08,
        0x5603_3046_fc7b_0000,
    ];
    let skipped = segment as usize % 32 * 53 + (angle.exponent() - 1077).max(0) as usize;
    let word = |index| u128::from(TWO_OVER_PI.get(skipped / 64 + index).copied().unwrap_or(0));
    let bits = (word(0) << 64 | word(1)) << (skipped % 64) >> 75;
    (bits as f64).scaled(if angle.exponent() >= 1968 { 128 } else { 0 } - 53 - skipped as i32)
}
