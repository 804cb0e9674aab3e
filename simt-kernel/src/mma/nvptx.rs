//! NVIDIA's tensor cores, through `ldmatrix` and `mma`.

use core::arch::asm;

use super::layout::{lane, quarter_of};
use super::{Element, Input, Layout, Output, Side};
use crate::InMatrix;
use crate::platform::{in_shared, is_ampere_or_later};

#[inline]
pub(super) fn layout() -> Layout {
    if is_ampere_or_later() { Layout::Quarters } else { Layout::Runs }
}

/// Returns whether `ldmatrix` reaches this column. Other devices have no such instruction.
#[inline]
pub(super) fn can_load<T>(matrix: InMatrix<'_, T>, left: usize) -> bool {
    matrix.is_phased() && (left | matrix.width()).is_multiple_of(8) && is_ampere_or_later()
}

/// # Safety
///
/// [`can_load`] must hold, and the whole warp must be here. The 16 rows of 16 must be in shared
/// memory, and aligned to 16 bytes.
#[inline]
pub(super) unsafe fn load<S: Side, const COLUMNS: bool>(corner: *const u16, width: usize) -> Input {
    // Each eight lanes give the addresses of the rows of one quarter.
    let (quarter, mut words) = (lane() / 8, Input::default());
    let (line, k) = quarter_of::<S>(quarter);
    let (down, across) = if COLUMNS { (k, line) } else { (line, k) };
    let row = corner.wrapping_add((down + lane() % 8) * width + across);
    macro_rules! ldmatrix {
        ($transpose:literal) => {
            // SAFETY: the caller's promise.
            unsafe {
                asm!(
                    concat!("ldmatrix.sync.aligned.m8n8.x4", $transpose, ".shared.b16 {{{0}, {1}, {2}, {3}}}, [{4}];"),
                    out(reg32) words[0], out(reg32) words[1], out(reg32) words[2], out(reg32) words[3],
                    in(reg32) in_shared(row.cast()),
                    options(nostack, readonly),
                )
            }
        };
    }
    if COLUMNS {
        ldmatrix!(".trans")
    } else {
        ldmatrix!("")
    };
    words
}

#[inline]
pub(super) fn can_multiply<T: Element>() -> bool {
    is_ampere_or_later()
}

/// # Safety
///
/// [`can_multiply`] must hold, and the whole warp must be here.
#[inline]
pub(super) unsafe fn multiply<T: Element>(a: Input, b: Input, mut sums: Output) -> Output {
    // An instruction makes eight columns of the sums.
    macro_rules! mma {
        ($element:literal: $($half:literal)*) => {{$(
            // SAFETY: the caller's promise.
            unsafe {
                asm!(
                    concat!("mma.sync.aligned.m16n8k16.row.col.f32.", $element, ".", $element, ".f32"),
                    "{{{0}, {1}, {2}, {3}}}, {{{4}, {5}, {6}, {7}}}, {{{8}, {9}}}, {{{0}, {1}, {2}, {3}}};",
                    inout(reg32) sums[4 * $half], inout(reg32) sums[4 * $half + 1],
                    inout(reg32) sums[4 * $half + 2], inout(reg32) sums[4 * $half + 3],
                    in(reg32) a[0], in(reg32) a[1], in(reg32) a[2], in(reg32) a[3],
                    in(reg32) b[2 * $half], in(reg32) b[2 * $half + 1],
                    options(nostack, nomem),
                );
            }
        )*}};
    }
    if T::IS_BF16 {
        mma!("bf16": 0 1)
    } else {
        mma!("f16": 0 1)
    };
    sums
}
