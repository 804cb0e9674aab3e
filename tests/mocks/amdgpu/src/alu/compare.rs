//! Comparisons, such as `cmp_lt_f32`. Names here have no `v_` or `s_`.

use std::cmp::Ordering;
use std::num::FpCategory;

use half::f16;

use super::float::Float;
use super::operation::{Operation, Type, Value, op};

const LESS: u8 = 1;
const EQUAL: u8 = 2;
const GREATER: u8 = 4;
const UNORDERED: u8 = 8;

pub(super) fn find(name: &str) -> Option<Operation> {
    let (family, rest) = name.split_once('_')?;
    let (test, ty) = rest.split_once('_')?;
    match (family, test, ty) {
        ("cmp" | "cmpx", "class", "f16") => class::<f16>(),
        ("cmp" | "cmpx", "class", "f32") => class::<f32>(),
        ("cmp" | "cmpx", "class", "f64") => class::<f64>(),
        ("cmp" | "cmpx", _, _) => {
            let outcomes = outcomes(test)?;
            match ty {
                "u16" => op(move |a: u16, b| holds(outcomes, a, b)),
                "u32" => op(move |a: u32, b| holds(outcomes, a, b)),
                "u64" => op(move |a: u64, b| holds(outcomes, a, b)),
                "i16" => op(move |a: i16, b| holds(outcomes, a, b)),
                "i32" => op(move |a: i32, b| holds(outcomes, a, b)),
                "i64" => op(move |a: i64, b| holds(outcomes, a, b)),
                "f16" => op(move |a: f16, b| holds(outcomes, a, b)),
                "f32" => op(move |a: f32, b| holds(outcomes, a, b)),
                "f64" => op(move |a: f64, b| holds(outcomes, a, b)),
                _ => None,
            }
        }
        ("cmpk", _, _) => match (outcomes(test)?, ty) {
            (outcomes, "u32") => op(move |a: u32, b: u16| holds(outcomes, a, b.into())),
            (outcomes, _) => op(move |a: i32, b: i16| holds(outcomes, a, b.into())),
        },
        _ => None,
    }
}

/// The outcomes for which a test is true.
fn outcomes(test: &str) -> Option<u8> {
    Some(match test {
        "f" => 0,
        "lt" => LESS,
        "eq" => EQUAL,
        "le" => LESS | EQUAL,
        "gt" => GREATER,
        "lg" | "ne" => LESS | GREATER,
        "ge" => GREATER | EQUAL,
        "o" => !UNORDERED,
        "u" => UNORDERED,
        "t" | "tru" => !0,
        _ => !outcomes(test.strip_prefix('n')?)?,
    })
}

fn holds<T: Value>(outcomes: u8, a: T, b: T) -> bool {
    let outcome = match a.partial_cmp(&b) {
        Some(Ordering::Less) => LESS,
        Some(Ordering::Equal) => EQUAL,
        Some(Ordering::Greater) => GREATER,
        None => UNORDERED,
    };
    outcomes & outcome != 0
}

/// The mask has a bit for each kind of NaN, and then one for each class from -∞ up to +∞.
fn class<T: Float>() -> Option<Operation> {
    // The number is read as bits, since this sees denormals in every mode.
    let inputs = [Type::Unsigned(T::TYPE.bits()), Type::Unsigned(T::TYPE.bits().min(32))];
    Some(Operation::new(&inputs, |_, [bits, mask, ..]| {
        let number = T::from_raw(bits);
        let distance_from_zero = match number.category() {
            FpCategory::Nan => return mask >> u32::from(!number.is_signalling()) & 1 != 0,
            FpCategory::Zero => 0,
            FpCategory::Subnormal => 1,
            FpCategory::Normal => 2,
            FpCategory::Infinite => 3,
        };
        let bit =
            if number.is_negative() { 5 - distance_from_zero } else { 6 + distance_from_zero };
        mask >> bit & 1 != 0
    }))
}
