//! The operators and the built-in functions of the pseudocode.

use super::number::{F32, F64, Format, Number, mask};
use super::syntax::Failure;

fn truth(value: bool) -> Number {
    Number::unsigned(value, 1)
}

pub fn call(name: &str, args: &[Number], rounds_to_zero: bool) -> Result<Number, Failure> {
    let found = match *args {
        _ if name == "{" => Some(args.iter().fold(Number::unsigned(0, 0), |sum, part| {
            let bits = part.format.bits();
            Number::unsigned(sum.raw << bits | part.raw & mask(bits), sum.format.bits() + bits)
        })),
        [a] => unary(name, a).or_else(|| convert(name, a, rounds_to_zero)),
        [a, b] if a.is_float() || b.is_float() => of_floats(name, a, b),
        [a, b] => of_integers(name, a, b),
        [a, b, c] if name == "fma" => Some(Number::rounded(
            match a.format {
                F32 => libm::fmaf(a.value() as f32, b.value() as f32, c.value() as f32).into(),
                _ => libm::fma(a.value(), b.value(), c.value()),
            },
            a.format,
        )),
        _ => None,
    };
    found.ok_or_else(|| format!("no function `{name}` of {} values", args.len()))
}

fn unary(name: &str, a: Number) -> Option<Number> {
    let float = |function: fn(f64) -> f64| Number::rounded(function(a.value()), a.format);
    let sign = 1 << (a.format.bits() - 1);
    Some(match name {
        "+" | "signext" => a,
        "-" if a.is_float() => Number { raw: a.raw ^ sign, ..a },
        "-" => Number { raw: -a.raw, ..a },
        "~" => Number { raw: !a.raw, ..a }.view(a.format),
        "!" => truth(a.raw == 0),
        "abs" => float(f64::abs),
        "floor" => float(f64::floor),
        "trunc" => float(f64::trunc),
        "fract" => float(|x| x - x.floor()),
        "sqrt" => float(f64::sqrt),
        "log2" => float(libm::log2),
        "sin" => float(libm::sin),
        "cos" => float(libm::cos),
        "mantissa" => float(|x| libm::frexp(x).0),
        "cvtToQuietNAN" => float(|x| x),
        // The errata use these three.
        "rint" => float(libm::rint),
        "flush" => Number { raw: if a.fields().1 == 0 { a.raw & sign } else { a.raw }, ..a },
        "frexp_exponent" => {
            let bias = Number::rounded(0.5, a.format).fields().1;
            Number::unsigned(libm::frexp(a.value()).1 + bias, 32)
        }
        "exponent" => Number::unsigned(a.fields().1, 32),
        "sign" => truth(a.fields().0),
        "isEven" => truth(a.value() % 2.0 == 0.0),
        "isNAN" => truth(a.value().is_nan()),
        "isSignalNAN" => truth(a.is_signalling()),
        "isQuietNAN" => truth(a.value().is_nan() && !a.is_signalling()),
        _ => return None,
    })
}

/// A function such as `f32_to_i32`.
fn convert(name: &str, a: Number, rounds_to_zero: bool) -> Option<Number> {
    let format = Format::named(name.split_once("_to_")?.1).ok()?;
    let saturated = |least, most| Number { raw: (a.value() as i128).clamp(least, most), format };
    Some(match format {
        Format::Float(..) if rounds_to_zero => Number::rounded_by(f64::trunc, a.value(), format),
        Format::Float(..) => Number::rounded(a.value(), format),
        Format::Unsigned(bits) => saturated(0, mask(bits)),
        Format::Signed(bits) => saturated(!mask(bits - 1), mask(bits - 1)),
    })
}

fn compare<T: PartialOrd>(name: &str, a: T, b: T) -> Option<Number> {
    Some(truth(match name {
        "==" => a == b,
        "!=" => a != b,
        "<>" => a.partial_cmp(&b).is_some_and(|order| order.is_ne()),
        "<" => a < b,
        "<=" => a <= b,
        ">" => a > b,
        ">=" => a >= b,
        _ => return None,
    }))
}

fn of_floats(name: &str, a: Number, b: Number) -> Option<Number> {
    let widest = [a, b].into_iter().filter(|x| x.is_float()).max_by_key(|x| x.format.bits());
    let (x, y) = (a.value(), b.value());
    let value = match name {
        "+" => x + y,
        "-" => x - y,
        "*" => x * y,
        "/" => x / y,
        "**" | "pow" => libm::pow(x, y),
        "ldexp" => libm::ldexp(x, b.raw as i32),
        _ => return compare(name, x, y),
    };
    Some(Number::rounded(value, widest.map_or(F64, |x| x.format)))
}

fn of_integers(name: &str, a: Number, b: Number) -> Option<Number> {
    let (x, y) = (a.raw, b.raw);
    let raw = match name {
        "+" => x.wrapping_add(y),
        "-" => x.wrapping_sub(y),
        "*" => x.wrapping_mul(y),
        "&" => x & y,
        "|" => x | y,
        "^" => x ^ y,
        "<<" => x.unbounded_shl(y as u32),
        ">>" => x.unbounded_shr(y as u32),
        "&&" => return Some(truth(x != 0 && y != 0)),
        "||" => return Some(truth(x != 0 || y != 0)),
        "signext_from_bit" if y == 0 => 0,
        "signext_from_bit" => a.view(Format::Signed(y.min(126) as u32)).raw,
        _ => return compare(name, x, y),
    };
    Some(Number {
        raw,
        format: if a.format.bits() >= b.format.bits() { a.format } else { b.format },
    })
}
