//! Scalar operations. A flag is `SCC`, whether it is an input or a result.

use super::integer::{self, field, position};
use super::operation::{Operation, Value, op};
use super::{compare, convert, float};

pub(super) fn find(name: &str) -> Option<Operation> {
    let name = name.strip_prefix("s_")?;
    let bitwise = || match name.rsplit_once('_')? {
        (name, "b32" | "u32") => bits::<u32>(name),
        (name, "b64" | "u64") => bits::<u64>(name),
        _ => None,
    };
    let like_vectors = || float::find(name).or_else(|| convert::find(name));
    arithmetic(name).or_else(bitwise).or_else(|| compare::find(name)).or_else(like_vectors)
}

fn nonzero<T: Value>(value: T) -> (T, bool) {
    (value, value.raw() != 0)
}

fn first_if<T>(flag: bool, a: T, b: T) -> (T, bool) {
    (if flag { a } else { b }, flag)
}

fn arithmetic(name: &str) -> Option<Operation> {
    let pack = |low: u32, high: u32| {
        op(move |a: u32, b: u32| a >> (16 * low) & 0xffff | b >> (16 * high) << 16)
    };
    let shift_and_add = |by: u32| {
        op(move |a: u32, b: u32| {
            let sum = (u64::from(a) << by) + u64::from(b);
            (sum as u32, sum >> 32 != 0)
        })
    };
    match name {
        "add_u32" | "add_co_u32" => op(u32::overflowing_add),
        "sub_u32" | "sub_co_u32" => op(u32::overflowing_sub),
        "add_i32" | "add_co_i32" => op(i32::overflowing_add),
        "sub_i32" | "sub_co_i32" => op(i32::overflowing_sub),
        "addc_u32" | "add_co_ci_u32" => op(u32::carrying_add),
        "subb_u32" | "sub_co_ci_u32" => op(u32::borrowing_sub),
        "add_nc_u64" => op(u64::wrapping_add),
        "sub_nc_u64" => op(u64::wrapping_sub),
        "lshl1_add_u32" => shift_and_add(1),
        "lshl2_add_u32" => shift_and_add(2),
        "lshl3_add_u32" => shift_and_add(3),
        "lshl4_add_u32" => shift_and_add(4),
        "mul_i32" => op(i32::wrapping_mul),
        "mul_u64" => op(u64::wrapping_mul),
        "mul_hi_u32" | "mul_hi_i32" => integer::find(name),
        "abs_i32" => op(|a: i32| nonzero(a.wrapping_abs())),
        "absdiff_i32" => op(|a: i32, b: i32| nonzero(a.wrapping_sub(b).wrapping_abs())),
        "min_u32" => op(|a: u32, b: u32| first_if(a < b, a, b)),
        "min_i32" => op(|a: i32, b: i32| first_if(a < b, a, b)),
        "max_u32" => op(|a: u32, b: u32| first_if(a >= b, a, b)),
        "max_i32" => op(|a: i32, b: i32| first_if(a >= b, a, b)),

        "movk_i32" | "sext_i32_i16" => op(|a: i16| i32::from(a)),
        "sext_i32_i8" => op(|a: i32| i32::from(a as i8)),
        "cmovk_i32" => op(|a: i16, old: i32, flag: bool| if flag { a.into() } else { old }),
        "addk_i32" | "addk_co_i32" => op(|a: i16, old: i32| old.overflowing_add(a.into())),
        "mulk_i32" => op(|a: i16, old: i32| old.wrapping_mul(a.into())),

        "ashr_i32" => op(|a: i32, by: u32| nonzero(a.wrapping_shr(by))),
        "ashr_i64" => op(|a: i64, by: u32| nonzero(a.wrapping_shr(by))),
        "bfe_i32" => op(|a: i32, at: u32| {
            nonzero(field(a.wrapping_shr(at).into(), at >> 16 & 127, true) as i32)
        }),
        "bfe_i64" => op(|a: i64, at: u32| nonzero(field(a.wrapping_shr(at), at >> 16 & 127, true))),
        "flbit_i32" | "cls_i32" => integer::find("cls_i32"),
        "flbit_i32_i64" | "cls_i32_i64" => op(|a: i64| position((a ^ a >> 63).leading_zeros(), 64)),
        "pack_ll_b32_b16" => pack(0, 0),
        "pack_lh_b32_b16" => pack(0, 1),
        "pack_hl_b32_b16" => pack(1, 0),
        "pack_hh_b32_b16" => pack(1, 1),
        _ => None,
    }
}

/// The operations that come in 32 and 64 bits.
fn bits<T: Value>(name: &str) -> Option<Operation> {
    let width = T::TYPE.bits();
    let logic = |function: fn(u64, u64) -> u64| {
        op(move |a: T, b: T| nonzero(T::from_raw(function(a.raw(), b.raw()))))
    };
    let bit = move |index: u32| 1_u64 << (index % width);
    match name {
        "mov" => op(|a: T| a),
        "cmov" => op(|a: T, old: T, flag: bool| if flag { a } else { old }),
        "cselect" => op(|a: T, b: T, flag: bool| if flag { a } else { b }),
        "not" => op(|a: T| nonzero(T::from_raw(!a.raw()))),
        "and" => logic(|a, b| a & b),
        "or" => logic(|a, b| a | b),
        "xor" => logic(|a, b| a ^ b),
        "nand" => logic(|a, b| !(a & b)),
        "nor" => logic(|a, b| !(a | b)),
        "xnor" => logic(|a, b| !(a ^ b)),
        "andn1" | "and_not0" => logic(|a, b| !a & b),
        "andn2" | "and_not1" => logic(|a, b| a & !b),
        "orn1" | "or_not0" => logic(|a, b| !a | b),
        "orn2" | "or_not1" => logic(|a, b| a | !b),
        "lshl" => op(move |a: T, by: u32| nonzero(T::from_raw(a.raw() << (by % width)))),
        "lshr" => op(move |a: T, by: u32| nonzero(T::from_raw(a.raw() >> (by % width)))),
        "bfe" => op(move |a: T, at: u32| {
            let shifted = a.raw() >> (at % width);
            nonzero(T::from_raw(field(shifted as i64, at >> 16 & 127, false) as u64))
        }),
        "bfm" => op(move |count: u32, first: u32| T::from_raw((bit(count) - 1) << (first % width))),
        "brev" => op(move |a: T| T::from_raw(a.raw().reverse_bits() >> (64 - width))),
        "bitset0" => op(move |index: u32, old: T| T::from_raw(old.raw() & !bit(index))),
        "bitset1" => op(move |index: u32, old: T| T::from_raw(old.raw() | bit(index))),
        "bitcmp0" => op(move |a: T, index: u32| a.raw() & bit(index) == 0),
        "bitcmp1" => op(move |a: T, index: u32| a.raw() & bit(index) != 0),
        "bcnt0_i32" => op(move |a: T| nonzero(width - a.raw().count_ones())),
        "bcnt1_i32" => op(|a: T| nonzero(a.raw().count_ones())),
        "ff0_i32" => op(move |a: T| position(a.raw().trailing_ones(), width)),
        "ff1_i32" | "ctz_i32" => op(|a: T| position(a.raw().trailing_zeros(), 64)),
        "flbit_i32" | "clz_i32" => {
            op(move |a: T| position(a.raw().leading_zeros() - (64 - width), width))
        }
        _ => None,
    }
}
