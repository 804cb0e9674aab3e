//! The steps of `random.h`, which says what they are for, on the CPU.

use std::ops::Range;
use std::{array, ptr};

use simt::{bf16, f16};

use super::{Distribution, Draw};
use crate::DType;

#[inline(always)]
fn philox(seed: u64, subsequence: u64, block: u64) -> [u32; 4] {
    let halves = |x: u64| [x as u32, (x >> 32) as u32];
    let ([mut a, mut b], [mut c, mut d], mut key) =
        (halves(block), halves(subsequence), halves(seed));
    for _ in 0..10 {
        let (first, second) =
            (halves(u64::from(a) * 0xd251_1f53), halves(u64::from(c) * 0xcd9e_8d57));
        [a, b, c, d] = [second[1] ^ b ^ key[0], second[0], first[1] ^ d ^ key[1], first[0]];
        key = [key[0].wrapping_add(0x9e37_79b9), key[1].wrapping_add(0xbb67_ae85)];
    }
    [a, b, c, d]
}

/// The series of `atanh(s) / s`, `sin(t π/2) / t` and `cos(t π/2)`, in the square of `s` or `t`.
const ATANH: [f64; 10] = [
    1.0,
    1.0 / 3.0,
    1.0 / 5.0,
    1.0 / 7.0,
    1.0 / 9.0,
    1.0 / 11.0,
    1.0 / 13.0,
    1.0 / 15.0,
    1.0 / 17.0,
    1.0 / 19.0,
];
const SIN: [f64; 9] = [
    std::f64::consts::FRAC_PI_2,
    -0.6459640975062463,
    0.07969262624616705,
    -0.004681754135318688,
    0.00016044118478735983,
    -3.598843235212085e-06,
    5.692172921967927e-08,
    -6.688035109811468e-10,
    6.0669357311061955e-12,
];
const COS: [f64; 9] = [
    1.0,
    -1.2337005501361697,
    0.25366950790104803,
    -0.02086348076335296,
    0.0009192602748394266,
    -2.5202042373060607e-05,
    4.710874778818172e-07,
    -6.386603083791852e-09,
    6.565963114979473e-11,
];

macro_rules! normal_pair {
    ($name:ident, $float:ident, $word:ident, $signed:ident, $terms:literal) => {
        #[inline(always)]
        fn $name(for_radius: $word, for_angle: $word) -> [$float; 2] {
            const FRACTION: u32 = $float::MANTISSA_DIGITS - 1;
            const STEP: $float = 1.0 / (1_u128 << $word::BITS) as $float;
            #[inline(always)]
            fn series(x: $float, all: &[f64]) -> $float {
                let mut terms = all.iter().take($terms).rev();
                let mut sum = terms.next().map_or(0.0, |&last| last as $float);
                for &term in terms {
                    sum = sum.mul_add(x, term as $float);
                }
                sum
            }
            let u = (for_radius as $float).mul_add(STEP, STEP / 2.0).to_bits();
            let e =
                u.wrapping_sub(std::$float::consts::FRAC_1_SQRT_2.to_bits()) as $signed >> FRACTION;
            let m = $float::from_bits(u.wrapping_sub((e as $word) << FRACTION));
            let s = (m - 1.0) / (m + 1.0);
            let atanh = s * series(s * s, &ATANH);
            let radius =
                (e as $float).mul_add(-2.0 * std::$float::consts::LN_2, atanh * -4.0).sqrt();

            let quadrant = for_angle.wrapping_add(1 << ($word::BITS - 3)) >> ($word::BITS - 2);
            let t = (for_angle << 2) as $signed as $float * STEP;
            let (sin, cos) = (t * series(t * t, &SIN), series(t * t, &COS));
            let radius = if quadrant & 2 == 0 { radius } else { -radius };
            let [x, y] = if quadrant & 1 == 0 { [cos, sin] } else { [-sin, cos] };
            [radius * x, radius * y]
        }
    };
}

normal_pair!(normal_f32, f32, u32, i32, 5);
normal_pair!(normal_f64, f64, u64, i64, 10);

/// Writes the elements of some of a draw's blocks.
///
/// # Safety
///
/// The draw must be a running launch's, of this type, and each block be run once.
pub(super) unsafe fn run(
    draw: &Draw,
    distribution: Distribution,
    dtype: DType,
    blocks: Range<usize>,
) {
    /// Without the instruction, each `mul_add` is a call.
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,fma")]
    fn with_fma(blocks: Blocks<'_>, distribution: Distribution, dtype: DType) {
        blocks.fill(distribution, dtype);
    }

    // SAFETY: the launch has declared it, and the one before has written it.
    let counted = unsafe { ptr::with_exposed_provenance::<u64>(draw.taken).as_ref() };
    let blocks =
        Blocks { draw, start: draw.offset.wrapping_add(*counted.unwrap_or(&0)), range: blocks };
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        // SAFETY: the processor has both.
        return unsafe { with_fma(blocks, distribution, dtype) };
    }
    blocks.fill(distribution, dtype);
}

/// Only `run` makes one, so its elements are its own to write.
struct Blocks<'a> {
    draw: &'a Draw,
    start: u64,
    range: Range<usize>,
}

impl Blocks<'_> {
    #[inline(always)]
    fn fill(self, distribution: Distribution, dtype: DType) {
        let is_normal = distribution == Distribution::Normal;
        let kept =
            if dtype.is_half() { !0 << if dtype == DType::F16 { 13 } else { 16 } } else { !0 };
        for block in self.range.clone() {
            let words = philox(
                self.draw.seed,
                self.draw.subsequence,
                self.start.wrapping_add(block as u64),
            );
            let wide: [u64; 2] =
                array::from_fn(|i| u64::from(words[2 * i]) | u64::from(words[2 * i + 1]) << 32);
            let singles: [f32; 4] = match dtype {
                DType::F16 | DType::BF16 | DType::F32 if is_normal => {
                    bytemuck::cast([normal_f32(words[0], words[1]), normal_f32(words[2], words[3])])
                }
                _ => words.map(|word| {
                    f32::from_bits(((word >> 8) as f32 / (1 << 24) as f32).to_bits() & kept)
                }),
            };
            match dtype {
                DType::F16 => self.write(block, singles.map(f16::from_f32)),
                DType::BF16 => self.write(block, singles.map(bf16::from_f32)),
                DType::F32 => self.write(block, singles),
                DType::F64 if is_normal => self.write(block, normal_f64(wide[0], wide[1])),
                DType::F64 => {
                    self.write(block, wide.map(|word| (word >> 11) as f64 / (1_u64 << 53) as f64))
                }
                DType::U8 => {
                    self.write::<u8, 16>(block, bytemuck::cast(words.map(u32::to_le_bytes)))
                }
                DType::I32 | DType::U32 => self.write(block, words),
                DType::I64 => self.write(block, wide),
            }
        }
    }

    #[inline(always)]
    fn write<T, const N: usize>(&self, block: usize, values: [T; N]) {
        let Draw { output, elements, len, is_dense, .. } = self.draw;
        let (output, first) = (ptr::with_exposed_provenance_mut::<T>(*output), block * N);
        // SAFETY: these are the block's elements, and `fill` has matched `T` to their size.
        unsafe {
            if *is_dense != 0 && first + N <= *len {
                return output.add(first).cast::<[T; N]>().write(values);
            }
            for (index, value) in (first..*len).zip(values) {
                output.offset(elements.offsets(index)[0]).write(value);
            }
        }
    }
}
