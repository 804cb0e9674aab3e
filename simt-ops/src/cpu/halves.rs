//! Converts rows between f32 and the 16-bit floats, with vector instructions where there are any.
//!
//! Every path gives the bits of the `half` crate's conversions.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
use std::{ptr, slice};

use simt::{bf16, f16};

use super::number::map;
use crate::DType;
use crate::plan::Nest;
use crate::program::{Node, Program};

/// The elements that a block takes: enough to pay for starting it.
const BLOCK_LEN: usize = 1 << 16;

/// A cast of one contiguous row, which needs no interpreter.
#[derive(Clone, Copy)]
pub(super) struct DenseCast {
    convert: unsafe fn(Self, usize),
    /// The addresses of the output and the input.
    to: usize,
    from: usize,
    len: usize,
}

impl DenseCast {
    pub fn of(program: &Program, nest: &Nest<'_>) -> Option<Self> {
        let ([input, output], [row], None) = (&program.steps[..], &nest.dims[..], program.reduce)
        else {
            return None;
        };
        let (Node::Input(0), Node::Cast(_), [1, 1, ..]) = (input.node, output.node, row.strides)
        else {
            return None;
        };
        // SAFETY: only `run` calls these, each with the types of the nest's operands.
        let convert: unsafe fn(Self, usize) = unsafe {
            match (input.dtype, output.dtype) {
                (DType::F16, DType::F32) => |cast, block| cast.apply(block, widen_f16),
                (DType::F32, DType::F16) => |cast, block| cast.apply(block, narrow_f16),
                (DType::BF16, DType::F32) => |cast, block| cast.apply(block, widen_bf16),
                (DType::F32, DType::BF16) => |cast, block| cast.apply(block, narrow_bf16),
                _ => return None,
            }
        };
        Some(Self { convert, to: nest.bases[0], from: nest.bases[1], len: row.extent })
    }

    pub fn blocks(self) -> usize {
        self.len.div_ceil(BLOCK_LEN)
    }

    /// # Safety
    ///
    /// The nest's buffers must be in use by this launch, which runs each of its blocks once.
    pub unsafe fn run(self, block: usize) {
        // SAFETY: the caller's promise.
        unsafe { (self.convert)(self, block) }
    }

    /// # Safety
    ///
    /// As for `run`, and the types must be those of the operands.
    unsafe fn apply<To, From>(self, block: usize, convert: fn(&mut [To], &[From])) {
        let start = block * BLOCK_LEN;
        let len = BLOCK_LEN.min(self.len - start);
        // SAFETY: the caller's promise. A nest refuses operands of two widths that overlap.
        unsafe {
            convert(
                slice::from_raw_parts_mut(
                    ptr::with_exposed_provenance_mut::<To>(self.to).add(start),
                    len,
                ),
                slice::from_raw_parts(
                    ptr::with_exposed_provenance::<From>(self.from).add(start),
                    len,
                ),
            );
        }
    }
}

/// Defines a conversion of a row. Where the processor has AVX2 and F16C, `$eight` converts eight
/// elements at a time, and `$one` only the rest.
macro_rules! conversion {
    ($name:ident, $from:ty => $to:ty, $one:expr, $eight:expr) => {
        pub(crate) fn $name(to: &mut [$to], from: &[$from]) {
            #[cfg(target_arch = "x86_64")]
            if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("f16c") {
                #[target_feature(enable = "avx2,f16c")]
                fn by_eights(to: &mut [$to], from: &[$from]) {
                    let ((to, last), (from, rest)) =
                        (to[..from.len()].as_chunks_mut::<8>(), from.as_chunks::<8>());
                    for (to, &from) in to.iter_mut().zip(from) {
                        *to = bytemuck::cast($eight(bytemuck::cast(from)));
                    }
                    map(last, rest, $one);
                }
                // SAFETY: the processor has both features.
                return unsafe { by_eights(to, from) };
            }
            map(to, from, $one);
        }
    };
}

conversion!(widen_f16, f16 => f32, f16::to_f32, _mm256_cvtph_ps);
conversion!(narrow_f16, f32 => f16, f16::from_f32, _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>);
conversion!(widen_bf16, bf16 => f32, bf16::to_f32, |halves| {
    let bits = _mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(halves));
    let is_nan = _mm256_cmp_ps::<_CMP_UNORD_Q>(_mm256_castsi256_ps(bits), _mm256_setzero_ps());
    _mm256_or_si256(bits, _mm256_and_si256(_mm256_castps_si256(is_nan), _mm256_set1_epi32(1 << 22)))
});
conversion!(narrow_bf16, f32 => bf16, bf16::from_f32, |floats| {
    let bits = _mm256_castps_si256(floats);
    let last = _mm256_and_si256(_mm256_srli_epi32::<16>(bits), _mm256_set1_epi32(1));
    let rounded = _mm256_add_epi32(bits, _mm256_add_epi32(last, _mm256_set1_epi32(0x7fff)));
    let quiet = _mm256_or_si256(bits, _mm256_set1_epi32(1 << 22));
    let is_nan = _mm256_castps_si256(_mm256_cmp_ps::<_CMP_UNORD_Q>(floats, floats));
    let halves = _mm256_srli_epi32::<16>(_mm256_blendv_epi8(rounded, quiet, is_nan));
    _mm_packus_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256::<1>(halves))
});
