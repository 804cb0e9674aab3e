//! The three instructions around the Newton steps of an exact division.
//!
//! AMD's pseudocode for them cannot be taken as it stands (see the errata), so they are written
//! from their purpose, and tested by whether the compiler's whole sequence rounds correctly.

use super::float::Float;

/// The power of two by which operands are moved away from the ends of the range.
fn shift<T: Float>() -> i32 {
    if T::TYPE.bits() == 32 { 64 } else { 128 }
}

/// Scales `value`, which is the denominator or the numerator, so that no step overflows or becomes
/// denormal. The flag is set if only one of the two is scaled, which [`fmas`] must undo.
pub(super) fn scale<T: Float>(value: T, denominator: T, numerator: T) -> (T, bool) {
    let (up, down) = (value.scaled(shift::<T>()), value.scaled(-shift::<T>()));
    let only = |which: T, scaled: T| (if value == which { scaled } else { value }, true);
    let is_tiny = |number: f64| T::nearest(number).exponent() == 0;
    let quotient_is_tiny = is_tiny(numerator.wide() / denominator.wide());
    if numerator.wide() == 0.0 || denominator.wide() == 0.0 {
        (T::nearest(f64::NAN), false)
    } else if numerator.exponent() - denominator.exponent() >= (T::TOP_EXPONENT + 1) * 3 / 8 {
        only(denominator, up)
    } else if denominator.exponent() == 0 {
        (up, false)
    } else if is_tiny(denominator.wide().recip()) {
        if quotient_is_tiny { only(denominator, down) } else { (down, false) }
    } else if quotient_is_tiny {
        only(numerator, up)
    } else if numerator.exponent() <= T::FRACTION_BITS as i32 + 1 {
        (up, false)
    } else {
        (value, false)
    }
}

/// The last step, `a * b + quotient`, which undoes the scaling before it rounds.
pub(super) fn fmas<T: Float>(a: T, b: T, quotient: T, was_scaled: bool) -> T {
    let sum = a.fma(b, quotient);
    if !was_scaled {
        return sum;
    }
    if quotient.exponent() > T::TOP_EXPONENT / 2 {
        return sum.scaled(shift::<T>());
    }
    // A denormal result rounds a second time. That is wrong only on a tie that the first made.
    let result = sum.scaled(-shift::<T>());
    let lost = sum.wide() - result.scaled(shift::<T>()).wide();
    let lost_before = a.wide().mul_add(b.wide(), quotient.wide() - sum.wide());
    let is_tie = 2.0 * lost.abs() == T::from_raw(1).scaled(shift::<T>()).wide();
    if is_tie && lost_before != 0.0 && (lost_before > 0.0) == (lost > 0.0) {
        T::nearest(sum.wide() + lost).scaled(-shift::<T>())
    } else {
        result
    }
}

/// Gives the quotient its sign, and replaces it where the operands are special.
pub(super) fn fixup<T: Float>(quotient: T, denominator: T, numerator: T) -> T {
    let (top, bottom) = (numerator.wide(), denominator.wide());
    if [top, bottom].iter().any(|number| *number == 0.0 || !number.is_finite()) {
        return T::nearest(top / bottom);
    }
    let least = -(T::TOP_EXPONENT / 2) - T::FRACTION_BITS as i32;
    let magnitude = if T::TYPE.bits() == 16 {
        quotient.wide()
    } else if numerator.exponent() - denominator.exponent() < least {
        0.0
    } else if quotient.exponent() == T::TOP_EXPONENT {
        f64::INFINITY
    } else {
        quotient.wide()
    };
    T::nearest(magnitude.copysign(top.signum() * bottom.signum()))
}
