//! Scans, compaction, sorts and top-k. `docs/primitives.md` says how they work, and why they cannot
//! hang.

mod chain;
mod compact;
mod rows;
mod scan;
mod sort;

pub use compact::ShortOutput;
pub use scan::ScanKind;
pub use sort::SortOrder;

use crate::DType;
use crate::algorithm::Header;

const COMMON: Header = ("ops/primitives.h", include_str!("primitives.h"));
const CHAIN: Header = ("ops/chain.h", include_str!("chain.h"));

/// Checks that a type of indices or counts can hold every number up to `greatest`.
fn check_holds(name: &str, dtype: DType, greatest: usize) -> Result<(), String> {
    let limit = match dtype {
        DType::I32 => i32::MAX as usize,
        DType::U32 => u32::MAX as usize,
        DType::I64 => i64::MAX as usize,
        _ => return Err(format!("{name} is {dtype} and must be i32, u32 or i64")),
    };
    if greatest > limit {
        return Err(format!("{name} is {dtype}, which cannot hold {greatest}; use i64"));
    }
    Ok(())
}

/// Checks the type of indices that an operation is being made for.
fn check_index_type(operation: &str, dtype: DType) -> simt::Result<()> {
    check_holds("an index", dtype, 0).map_err(|reason| {
        simt::Error::invalid_argument(format!("make the operation {operation}"), reason)
    })
}
