//! What each atomic operation makes of the old value.

use half::{bf16, f16};

use crate::alu::Value;
use crate::alu::float::{Float, Nan, extreme};

pub(super) struct Atomic {
    pub bytes: usize,
    /// From the old value, the data, and the value to compare with.
    pub apply: Apply,
    /// PCIe has only these three: an integer add, a swap, and a compare-and-swap.
    pub crosses_pcie: bool,
}

/// `name` is what follows `ds_` or `…_atomic_`, without `_rtn`.
pub(super) fn find(name: &str) -> Option<Atomic> {
    // Before gfx11, global operations have `_x2` or nothing in place of a type.
    let (verb, ty) = match name.rsplit_once('_').unwrap_or((name, "u32")) {
        ("smin", "u32") => ("min", "i32"),
        ("smax", "u32") => ("max", "i32"),
        ("smin", "x2") => ("min", "i64"),
        ("smax", "x2") => ("max", "i64"),
        (verb, "x2") => (verb, "u64"),
        other => other,
    };
    let apply = match (verb, ty) {
        ("pk_add", "f16") => pairs(|a, b| (f16::from_bits(a) + f16::from_bits(b)).to_bits()),
        ("pk_add", "bf16") => pairs(|a, b| (bf16::from_bits(a) + bf16::from_bits(b)).to_bits()),
        (_, "f32") => of_floats::<f32>(verb)?,
        (_, "f64") => of_floats::<f64>(verb)?,
        ("min", "i32") => boxed(i32::min),
        ("max", "i32") => boxed(i32::max),
        ("min", "i64") => boxed(i64::min),
        ("max", "i64") => boxed(i64::max),
        (_, "u32" | "b32" | "u64" | "b64") => Box::new(of_unsigned(verb)?),
        _ => return None,
    };
    let crosses_pcie = matches!(verb, "add" | "swap" | "cmpswap") && !ty.starts_with('f');
    Some(Atomic { bytes: if ty.ends_with("64") { 8 } else { 4 }, apply, crosses_pcie })
}

type Apply = Box<dyn Fn(u64, u64, u64) -> u64 + Send + Sync>;

fn boxed<T: Value>(function: fn(T, T) -> T) -> Apply {
    Box::new(move |old, data, _| function(T::from_raw(old), T::from_raw(data)).raw())
}

fn pairs(add: fn(u16, u16) -> u16) -> Apply {
    Box::new(move |old, data, _| {
        let half =
            |shift: u32| u64::from(add((old >> shift) as u16, (data >> shift) as u16)) << shift;
        half(0) | half(16)
    })
}

fn of_unsigned(verb: &str) -> Option<fn(u64, u64, u64) -> u64> {
    Some(match verb {
        "add" => |old, data, _| old.wrapping_add(data),
        "sub" => |old, data, _| old.wrapping_sub(data),
        "rsub" => |old, data, _| data.wrapping_sub(old),
        "inc" => |old, data, _| if old >= data { 0 } else { old + 1 },
        "dec" => |old, data, _| if old == 0 || old > data { data } else { old - 1 },
        "min" | "umin" => |old, data, _| old.min(data),
        "max" | "umax" => |old, data, _| old.max(data),
        "and" => |old, data, _| old & data,
        "or" => |old, data, _| old | data,
        "xor" => |old, data, _| old ^ data,
        "swap" | "storexchg" | "wrxchg" => |_, data, _| data,
        "cmpswap" | "cmpstore" => |old, data, expected| if old == expected { data } else { old },
        // Before gfx11, shared memory takes the two the other way round.
        "cmpst" => |old, expected, data| if old == expected { data } else { old },
        _ => return None,
    })
}

fn of_floats<T: Float>(verb: &str) -> Option<Apply> {
    Some(boxed::<T>(match verb {
        "add" => |old, data| T::nearest(old.wide() + data.wide()),
        "min" => |old, data| if data < old { data } else { old },
        "max" => |old, data| if data > old { data } else { old },
        "min_num" => |old, data| extreme(false, Nan::Loses, data, old),
        "max_num" => |old, data| extreme(true, Nan::Loses, data, old),
        _ => return None,
    }))
}
