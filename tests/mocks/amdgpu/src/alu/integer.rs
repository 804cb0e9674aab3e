//! Vector operations on integers and bits, and dot products. Names here have no `v_`.

use half::{bf16, f16};

use super::operation::{Operation, Type, Value, op};

pub(super) fn find(name: &str) -> Option<Operation> {
    match name {
        "mov_b16" => op(|a: u16| a),
        "mov_b32" | "accvgpr_read_b32" | "accvgpr_write_b32" | "accvgpr_mov_b32" => op(|a: u32| a),
        "mov_b64" => op(|a: u64| a),
        "cndmask_b16" => op(|a: u16, b: u16, flag: bool| if flag { b } else { a }),
        "cndmask_b32" => op(|a: u32, b: u32, flag: bool| if flag { b } else { a }),
        "mbcnt_lo_u32_b32" => Some(count_lower_lanes(0)),
        "mbcnt_hi_u32_b32" => Some(count_lower_lanes(32)),
        _ => arithmetic(&name.replace("_nc_", "_")).or_else(|| bits(name)).or_else(|| {
            match name.rsplit_once('_')? {
                (name, "u16") => extremes::<u16>(name),
                (name, "i16") => extremes::<i16>(name),
                (name, "u32") => extremes::<u32>(name),
                (name, "i32") => extremes::<i32>(name),
                _ => None,
            }
        }),
    }
}

/// The operations that have `clamp` set.
pub(super) fn saturating(name: &str) -> Option<Operation> {
    match &*name.replace("_nc_", "_") {
        "add_u16" => op(u16::saturating_add),
        "add_i16" => op(i16::saturating_add),
        "add_u32" => op(u32::saturating_add),
        "add_i32" => op(i32::saturating_add),
        "sub_u16" => op(u16::saturating_sub),
        "sub_i16" => op(i16::saturating_sub),
        "sub_u32" => op(u32::saturating_sub),
        "sub_i32" => op(i32::saturating_sub),
        "subrev_u16" => op(|a: u16, b: u16| b.saturating_sub(a)),
        "subrev_u32" => op(|a: u32, b: u32| b.saturating_sub(a)),
        _ => None,
    }
}

fn arithmetic(name: &str) -> Option<Operation> {
    let u24 = |a: u32| u64::from(a & 0xff_ffff);
    let i24 = |a: i32| i64::from(a << 8 >> 8);
    match name {
        "add_u16" | "add_i16" => op(u16::wrapping_add),
        "add_u32" | "add_i32" => op(u32::wrapping_add),
        "sub_u16" | "sub_i16" => op(u16::wrapping_sub),
        "sub_u32" | "sub_i32" => op(u32::wrapping_sub),
        "subrev_u16" => op(|a: u16, b: u16| b.wrapping_sub(a)),
        "subrev_u32" => op(|a: u32, b: u32| b.wrapping_sub(a)),
        "add_co_u32" => op(u32::overflowing_add),
        "sub_co_u32" => op(u32::overflowing_sub),
        "subrev_co_u32" => op(|a: u32, b: u32| b.overflowing_sub(a)),
        "addc_co_u32" | "add_co_ci_u32" => op(u32::carrying_add),
        "subb_co_u32" | "sub_co_ci_u32" => op(u32::borrowing_sub),
        "subbrev_co_u32" | "subrev_co_ci_u32" => op(|a, b: u32, flag| b.borrowing_sub(a, flag)),
        "add3_u32" => op(|a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_add(c)),
        "xad_u32" => op(|a: u32, b: u32, c: u32| (a ^ b).wrapping_add(c)),
        "add_lshl_u32" => op(|a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_shl(c)),
        "lshl_add_u32" => op(|a: u32, b: u32, c: u32| a.wrapping_shl(b).wrapping_add(c)),
        "lshl_add_u64" => op(|a: u64, b: u32, c: u64| (a << (b % 8)).wrapping_add(c)),

        "mul_lo_u16" => op(u16::wrapping_mul),
        "mul_lo_u32" => op(u32::wrapping_mul),
        "mul_hi_u32" => op(|a: u32, b: u32| ((u64::from(a) * u64::from(b)) >> 32) as u32),
        "mul_hi_i32" => op(|a: i32, b: i32| ((i64::from(a) * i64::from(b)) >> 32) as i32),
        "mul_u32_u24" => op(move |a, b| (u24(a) * u24(b)) as u32),
        "mul_i32_i24" => op(move |a, b| (i24(a) * i24(b)) as i32),
        "mul_hi_u32_u24" => op(move |a, b| ((u24(a) * u24(b)) >> 32) as u32),
        "mul_hi_i32_i24" => op(move |a, b| ((i24(a) * i24(b)) >> 32) as i32),
        "mad_u32_u24" => op(move |a, b, c: u32| c.wrapping_add((u24(a) * u24(b)) as u32)),
        "mad_i32_i24" => op(move |a, b, c: i32| c.wrapping_add((i24(a) * i24(b)) as i32)),
        "mad_u16" | "mad_i16" | "mad_legacy_u16" | "mad_legacy_i16" => {
            op(|a: u16, b: u16, c: u16| a.wrapping_mul(b).wrapping_add(c))
        }
        "mad_u32_u16" => op(|a: u16, b: u16, c: u32| c.wrapping_add(u32::from(a) * u32::from(b))),
        "mad_i32_i16" => op(|a: i16, b: i16, c: i32| c.wrapping_add(i32::from(a) * i32::from(b))),
        "mad_u64_u32" | "mad_co_u64_u32" => {
            op(|a: u32, b: u32, c: u64| c.overflowing_add(u64::from(a) * u64::from(b)))
        }
        "mad_i64_i32" | "mad_co_i64_i32" => op(|a: i32, b: i32, c: i64| {
            let sum = i128::from(a) * i128::from(b) + i128::from(c);
            (sum as i64, sum < 0)
        }),

        "sad_u32" => op(|a: u32, b: u32, c: u32| a.abs_diff(b).wrapping_add(c)),
        "sad_u16" => {
            op(|a, b, c| sum_of_pairs(16, [a, b, c], [false; 2], |a, b| (a - b).abs()) as u32)
        }
        "sad_u8" => {
            op(|a, b, c| sum_of_pairs(8, [a, b, c], [false; 2], |a, b| (a - b).abs()) as u32)
        }
        _ => None,
    }
}

fn bits(name: &str) -> Option<Operation> {
    let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
    match name {
        "not_b16" => op(|a: u16| !a),
        "and_b16" => op(|a: u16, b: u16| a & b),
        "or_b16" => op(|a: u16, b: u16| a | b),
        "xor_b16" => op(|a: u16, b: u16| a ^ b),
        "not_b32" => op(|a: u32| !a),
        "and_b32" => op(|a: u32, b: u32| a & b),
        "or_b32" => op(|a: u32, b: u32| a | b),
        "xor_b32" => op(|a: u32, b: u32| a ^ b),
        "xnor_b32" => op(|a: u32, b: u32| !(a ^ b)),
        "or3_b32" => op(|a: u32, b: u32, c: u32| a | b | c),
        "xor3_b32" => op(|a: u32, b: u32, c: u32| a ^ b ^ c),
        "and_or_b32" => op(|a: u32, b: u32, c: u32| a & b | c),
        "lshl_or_b32" => op(|a: u32, b: u32, c: u32| a.wrapping_shl(b) | c),

        "lshlrev_b16" => op(|by: u16, a: u16| a.wrapping_shl(by.into())),
        "lshrrev_b16" => op(|by: u16, a: u16| a.wrapping_shr(by.into())),
        "ashrrev_i16" => op(|by: u16, a: i16| a.wrapping_shr(by.into())),
        "lshlrev_b32" => op(|by: u32, a: u32| a.wrapping_shl(by)),
        "lshrrev_b32" => op(|by: u32, a: u32| a.wrapping_shr(by)),
        "ashrrev_i32" => op(|by: u32, a: i32| a.wrapping_shr(by)),
        "lshlrev_b64" => op(|by: u32, a: u64| a.wrapping_shl(by)),
        "lshrrev_b64" => op(|by: u32, a: u64| a.wrapping_shr(by)),
        "ashrrev_i64" => op(|by: u32, a: i64| a.wrapping_shr(by)),
        "alignbit_b32" => op(move |a, b, by: u32| (pair(a, b) >> (by % 32)) as u32),
        "alignbyte_b32" => op(move |a, b, by: u32| (pair(a, b) >> (by % 4 * 8)) as u32),

        "bfe_u32" => op(|a: u32, first: u32, n: u32| {
            field(a.wrapping_shr(first).into(), n % 32, false) as u32
        }),
        "bfe_i32" => op(|a: i32, first: u32, n: u32| {
            field(a.wrapping_shr(first).into(), n % 32, true) as i32
        }),
        "bfi_b32" => op(|mask: u32, a: u32, b: u32| mask & a | !mask & b),
        "bfm_b32" => {
            op(|count: u32, first: u32| (1_u32.wrapping_shl(count) - 1).wrapping_shl(first))
        }
        "bfrev_b32" => op(u32::reverse_bits),
        "bcnt_u32_b32" => op(|a: u32, b: u32| a.count_ones().wrapping_add(b)),
        "ffbh_u32" | "clz_i32_u32" => op(|a: u32| position(a.leading_zeros(), 32)),
        "ffbl_b32" | "ctz_i32_b32" => op(|a: u32| position(a.trailing_zeros(), 32)),
        "ffbh_i32" | "cls_i32" => op(|a: i32| position((a ^ a >> 31).leading_zeros(), 32)),
        "perm_b32" => op(move |a, b, selectors: u32| {
            let bytes = pair(a, b).to_le_bytes();
            u32::from_le_bytes(selectors.to_le_bytes().map(|selector| {
                match usize::from(selector) {
                    index @ 0..8 => bytes[index],
                    sign @ 8..12 => (bytes[(sign - 8) * 2 + 1] as i8 >> 7) as u8,
                    12 => 0,
                    _ => 0xff,
                }
            }))
        }),
        _ => None,
    }
}

fn extremes<T: Value + Ord>(name: &str) -> Option<Operation> {
    match name {
        "min" => op(T::min),
        "max" => op(T::max),
        "min3" => op(|a: T, b, c| a.min(b).min(c)),
        "max3" => op(|a: T, b, c| a.max(b).max(c)),
        "minmax" => op(|a: T, b, c| a.min(b).max(c)),
        "maxmin" => op(|a: T, b, c| a.max(b).min(c)),
        "med3" => op(|a: T, b: T, c: T| c.clamp(a.min(b), a.max(b))),
        _ => None,
    }
}

/// Adds the bits of a mask that stand for lanes from `first` up to this one.
fn count_lower_lanes(first: u32) -> Operation {
    Operation::new(&[Type::Unsigned(32); 2], move |lane, [mask, sum, ..]| {
        (mask as u32 & (((1_u64 << lane) - 1) >> first) as u32)
            .count_ones()
            .wrapping_add(sum as u32)
    })
}

/// The low `count` bits.
pub(super) fn field(value: i64, count: u32, signed: bool) -> i64 {
    match 64_u32.saturating_sub(count) {
        64 => 0,
        unused if signed => value << unused >> unused,
        unused => ((value as u64) << unused >> unused) as i64,
    }
}

/// A search that ran through all the bits gives -1.
pub(super) fn position(found: u32, bits: u32) -> i32 {
    if found == bits { -1 } else { found as i32 }
}

/// Adds to `c` a term for each pair of elements in `a` and `b`.
fn sum_of_pairs(
    bits: u32,
    [a, b, c]: [u32; 3],
    signed: [bool; 2],
    term: fn(i64, i64) -> i64,
) -> i64 {
    let element =
        |word: u32, index: u32, signed| field((word >> (index * bits)).into(), bits, signed);
    let terms = (0..32 / bits).map(|i| term(element(a, i, signed[0]), element(b, i, signed[1])));
    terms.sum::<i64>() + i64::from(c)
}

/// `signs` says which operands of an `iu8` or `iu4` product are signed.
pub(super) fn dot(name: &str, clamps: bool, signs: &[u32]) -> Option<Operation> {
    let (_, types) = name.strip_prefix("v_dot")?.split_once('_')?;
    let halves = |word: u32| [word as u16, (word >> 16) as u16];
    let of_floats = |widen: fn(u16) -> f32| {
        op(move |a: u32, b: u32, c: f32| {
            let (a, b) = (halves(a).map(widen), halves(b).map(widen));
            c + a[0] * b[0] + a[1] * b[1]
        })
    };
    let (result, elements) = types.split_once('_')?;
    let (kind, bits) = elements.split_at(elements.find(|letter: char| letter.is_ascii_digit())?);
    let signed = match (result, kind) {
        ("i32", "iu") => [0, 1].map(|index| signs.get(index) == Some(&1)),
        _ if !signs.is_empty() => return None,
        ("f32", "f") => return of_floats(|bits| f16::from_bits(bits).to_f32()),
        ("f32", "bf") if bits == "16" => return of_floats(|bits| bf16::from_bits(bits).to_f32()),
        ("i32", "i") => [true; 2],
        ("u32", "u") => [false; 2],
        _ => return None,
    };
    let (bits, is_signed) = (bits.parse().ok()?, result == "i32");
    op(move |a: u32, b: u32, c: u32| {
        let sum =
            sum_of_pairs(bits, [a, b, 0], signed, |a, b| a * b) + field(c.into(), 32, is_signed);
        let least = if is_signed { i32::MIN.into() } else { 0 };
        (if clamps { sum.clamp(least, least + i64::from(u32::MAX)) } else { sum }) as u32
    })
}
