//! AMD's MFMA and WMMA. The processor is named only when linking, which then drops the others' code.

use core::mem::transmute_copy;

use super::{Element, Input, Layout, Output};

/// The matrix instructions that a processor has.
#[derive(Clone, Copy, PartialEq)]
enum Unit {
    None,
    MfmaOfF16,
    Mfma,
    Wmma11,
    Wmma12,
}

#[repr(simd)]
struct Vector<T, const N: usize>([T; N]);

#[allow(improper_ctypes)]
unsafe extern "unadjusted" {
    #[link_name = "llvm.amdgcn.mfma.f32.16x16x16f16"]
    fn mfma_f16(
        a: Vector<f16, 4>,
        b: Vector<f16, 4>,
        c: Vector<f32, 4>,
        _: u32,
        _: u32,
        _: u32,
    ) -> Vector<f32, 4>;
    #[link_name = "llvm.amdgcn.mfma.f32.16x16x16bf16.1k"]
    fn mfma_bf16(
        a: Vector<u16, 4>,
        b: Vector<u16, 4>,
        c: Vector<f32, 4>,
        _: u32,
        _: u32,
        _: u32,
    ) -> Vector<f32, 4>;
    #[link_name = "llvm.amdgcn.wmma.f32.16x16x16.f16.v8f32.v16f16"]
    fn wmma_11_f16(a: Vector<f16, 16>, b: Vector<f16, 16>, c: Vector<f32, 8>) -> Vector<f32, 8>;
    #[link_name = "llvm.amdgcn.wmma.f32.16x16x16.bf16.v8f32.v16i16"]
    fn wmma_11_bf16(a: Vector<u16, 16>, b: Vector<u16, 16>, c: Vector<f32, 8>) -> Vector<f32, 8>;
    #[link_name = "llvm.amdgcn.wmma.f32.16x16x16.f16.v8f32.v8f16"]
    fn wmma_12_f16(a: Vector<f16, 8>, b: Vector<f16, 8>, c: Vector<f32, 8>) -> Vector<f32, 8>;
    #[link_name = "llvm.amdgcn.wmma.f32.16x16x16.bf16.v8f32.v8i16"]
    fn wmma_12_bf16(a: Vector<u16, 8>, b: Vector<u16, 8>, c: Vector<f32, 8>) -> Vector<f32, 8>;
}

#[inline]
fn unit() -> Unit {
    match crate::target_capability() {
        9_00_08 => Unit::MfmaOfF16,
        9_00_10 | 9_04_00..9_06_00 => Unit::Mfma,
        11_00_00..12_00_00 => Unit::Wmma11,
        12_00_00..12_01_00 => Unit::Wmma12,
        _ => Unit::None,
    }
}

#[inline]
pub(super) fn layout() -> Layout {
    if unit() == Unit::Wmma11 { Layout::Repeated } else { Layout::Runs }
}

#[inline]
pub(super) fn can_multiply<T: Element>() -> bool {
    unit() != Unit::None && !(T::IS_BF16 && unit() == Unit::MfmaOfF16)
}

/// # Safety
///
/// [`can_multiply`] must hold, and the whole warp must be here: the instructions write the registers
/// of lanes that are switched off, too.
#[inline]
pub(super) unsafe fn multiply<T: Element>(a: Input, b: Input, mut sums: Output) -> Output {
    macro_rules! call {
        ($instruction:ident $(, $modifier:literal)*) => {
            // SAFETY: the caller's promise. Each vector is the start of its array.
            unsafe {
                let (a, b, c) = (transmute_copy(&a), transmute_copy(&b), transmute_copy(&sums));
                let result = $instruction(a, b, c $(, $modifier)*);
                sums.as_mut_ptr().cast::<Vector<f32, _>>().write_unaligned(result);
            }
        };
    }
    match (unit(), T::IS_BF16) {
        (Unit::Wmma11, false) => call!(wmma_11_f16),
        (Unit::Wmma11, true) => call!(wmma_11_bf16),
        (Unit::Wmma12, false) => call!(wmma_12_f16),
        (Unit::Wmma12, true) => call!(wmma_12_bf16),
        (_, false) => call!(mfma_f16, 0, 0, 0),
        (_, true) => call!(mfma_bf16, 0, 0, 0),
    }
    sums
}
