//! The CPU has no matrix instructions.

#![expect(clippy::extra_unused_type_parameters, reason = "the cards have the same functions")]

use super::{Element, Input, Layout, Output};

#[inline]
pub(super) fn layout() -> Layout {
    Layout::Runs
}

#[inline]
pub(super) fn can_multiply<T: Element>() -> bool {
    false
}

pub(super) unsafe fn multiply<T: Element>(_: Input, _: Input, _: Output) -> Output {
    unreachable!()
}
