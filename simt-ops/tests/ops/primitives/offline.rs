//! The primitives' C++ as host code.

use simt_ops::DType::{BF16, F16, F32, F64, I32, I64, U8, U32};
use simt_ops::Operation;
use simt_ops::ReduceOp::{Max, Min, Sum};

use super::compact::Kept::{Elements, Indices};
use super::sort::Sort::{Argsort, Keys, Pairs, TopK};
use super::{TILES, check_replays, compact, large, scan, sort};
use crate::tensors::as_host_code;

#[test]
fn the_checker_passes_scans() {
    let scans = [(Sum, F32, F32), (Max, BF16, BF16), (Min, U8, I64)];
    let operations = scans.map(|(op, from, to)| Operation::scan(op, from, to).unwrap());
    as_host_code(true, &operations, |bench| {
        for scan in scans {
            scan::check_shapes(bench, scan, 12);
            scan::check_long_rows(bench, scan, TILES);
            scan::check_special_values(bench, scan);
        }
    });
}

#[test]
fn the_checker_passes_compaction() {
    let operations = [Operation::compact(F16), Operation::compact(F64), Operation::nonzero(U32)];
    as_host_code(true, &operations.map(Result::unwrap), |bench| {
        for kept in [Elements(F16), Elements(F64), Indices(U32)] {
            compact::check_shapes(bench, kept, 12);
            compact::check_long_masks(bench, kept, TILES);
        }
    });
}

#[test]
fn the_checker_passes_sorts() {
    let operations = [Operation::sort_pairs(U8, F64), Operation::top_k(F16, I32)];
    as_host_code(true, &operations.map(Result::unwrap), |bench| {
        for sort in [Pairs(U8, F64), TopK(F16, I32)] {
            sort::check_shapes(bench, sort, 6);
            sort::check_long_rows(bench, sort, TILES);
        }
    });
}

#[test]
fn sorts_of_wide_keys_are_right() {
    let operations =
        [Operation::sort(F64), Operation::argsort(I32, I64), Operation::top_k(F32, U32)];
    as_host_code(false, &operations.map(Result::unwrap), |bench| {
        for sort in [Keys(F64), Argsort(I32, I64)] {
            sort::check_shapes(bench, sort, 6);
            sort::check_long_rows(bench, sort, TILES);
        }
        [100, 2049].into_iter().for_each(|len| sort::check_nans(bench, len).unwrap());
    });
}

/// The third level starts after 1,024 tiles, and builds on itself after 2,048.
#[test]
fn totals_pass_through_every_level() {
    let operations =
        [Operation::scan(Sum, U32, U32), Operation::compact(U32), Operation::sort(U32)];
    as_host_code(false, &operations.map(Result::unwrap), |bench| {
        check_replays(bench, TILES).unwrap();
        scan::check_shapes(bench, (Sum, U32, U32), 0);
        sort::check_shapes(bench, Keys(U32), 3);
        large::check_scan(bench, 2060 * 7168).unwrap();
    });
}
