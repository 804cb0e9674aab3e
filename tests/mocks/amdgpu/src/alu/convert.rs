//! Conversions. Names here have no `v_` or `s_`, and give the result's type first.

use half::{bf16, f16};

use super::float::Float;
use super::operation::{Operation, op};

/// A float becomes an integer as Rust's `as` makes it: truncated, saturated, and 0 for NaN.
pub(super) fn find(name: &str) -> Option<Operation> {
    match name.strip_prefix("cvt_")? {
        "f16_f32" => op(f16::from_f32),
        "f16_i16" => op(|a: i16| f16::nearest(a.into())),
        "f16_u16" => op(|a: u16| f16::nearest(a.into())),
        "f32_f16" => op(f16::to_f32),
        "hi_f32_f16" => op(|a: u32| f16::from_bits((a >> 16) as u16).to_f32()),
        "f32_bf16" => op(|a: u16| bf16::from_bits(a).to_f32()),
        "f32_f64" => op(|a: f64| a as f32),
        "f32_i32" => op(|a: i32| a as f32),
        "f32_u32" => op(|a: u32| a as f32),
        "f64_f32" => op(|a: f32| f64::from(a)),
        "f64_i32" => op(|a: i32| f64::from(a)),
        "f64_u32" => op(|a: u32| f64::from(a)),
        "i16_f16" => op(|a: f16| a.wide() as i16),
        "u16_f16" => op(|a: f16| a.wide() as u16),
        "i32_f32" => op(|a: f32| a as i32),
        "u32_f32" => op(|a: f32| a as u32),
        "i32_f64" => op(|a: f64| a as i32),
        "u32_f64" => op(|a: f64| a as u32),
        "i32_i16" => op(|a: i16| i32::from(a)),
        "u32_u16" => op(|a: u16| u32::from(a)),
        "flr_i32_f32" | "floor_i32_f32" => op(|a: f32| a.floor() as i32),
        "rpi_i32_f32" | "nearest_i32_f32" => op(|a: f32| (a + 0.5).floor() as i32),
        "pkrtz_f16_f32" | "pk_rtz_f16_f32" => op(|a, b| pack([a, b].map(toward_zero))),
        "pk_f16_f32" => op(|a, b| pack([a, b].map(|x| f16::from_f32(x).to_bits()))),
        "pk_bf16_f32" => op(|a, b| pack([a, b].map(|x| bf16::from_f32(x).to_bits()))),
        "pk_u16_u32" => op(|a: u32, b| pack([a, b].map(|x| x.min(0xffff) as u16))),
        "pk_i16_i32" => op(|a: i32, b| pack([a, b].map(|x| x.clamp(-0x8000, 0x7fff) as u16))),
        name => {
            let byte: u32 = name.strip_prefix("f32_ubyte")?.parse().ok()?;
            op(move |a: u32| f32::from((a >> (8 * byte)) as u8))
        }
    }
}

fn pack([low, high]: [u16; 2]) -> u32 {
    u32::from(low) | u32::from(high) << 16
}

fn toward_zero(value: f32) -> u16 {
    let nearest = f16::from_f32(value);
    nearest.to_bits() - u16::from(nearest.to_f32().abs() > value.abs())
}
