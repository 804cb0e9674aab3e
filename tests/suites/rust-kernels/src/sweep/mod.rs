//! Every function of the device API, and Rust's own operations on numbers, for the corner sweep.
//!
//! A list starts with its distance from the card's answer, in units of the last place and then as a
//! difference. A function is left out, by giving 0, only where its documentation leaves it open.

#![allow(clippy::unnecessary_cast, clippy::eq_op, reason = "each list serves several types")]

mod thread;

use simt_kernel::prelude::*;

use thread::Thread;

/// The expressions that take the same inputs.
#[derive(Debug)]
pub struct Group {
    /// The types of the arguments.
    pub types: &'static [&'static str],
    /// Whether the threads of a warp work together.
    pub is_for_warps: bool,
    /// Each expression's text, and its two distances.
    pub functions: &'static [(&'static str, u64, f64)],
    /// Gives `note` the type of each expression.
    #[cfg(any(unix, windows))]
    pub result_types: fn(note: &mut dyn FnMut(&'static str)),
}

#[cfg(any(unix, windows))]
fn result_type<R>(_: impl Fn(&Thread<'_>) -> R) -> &'static str {
    core::any::type_name::<R>().rsplit("::").next().unwrap()
}

/// Declares a module with a [`Group`] and the code that runs it. The expressions name the thread `$t`.
macro_rules! group {
    ($name:ident, $is_for_warps:literal, |$t:ident| $arguments:tt {
        $($ulps:literal + $absolute:literal: $($function:expr),*;)*
    }) => {
        mod $name {
            use super::*;

            pub(super) const GROUP: Group = Group {
                types: group!(@types $arguments),
                is_for_warps: $is_for_warps,
                functions: &[$($((stringify!($function), $ulps, $absolute),)*)*],
                #[cfg(any(unix, windows))]
                result_types: |note| {
                    $($(note(result_type(|$t| group!(@value $t $arguments $function)));)*)*
                },
            };

            pub(super) fn run($t: &mut Thread<'_>) {
                $($(
                    let result = group!(@value $t $arguments $function);
                    $t.push(result);
                )*)*
            }
        }
    };
    (@types ($($argument:ident: $ty:ident = $index:literal),*)) => { &[$(stringify!($ty)),*] };
    (@value $t:ident ($($argument:ident: $ty:ident = $index:literal),*) $function:expr) => {{
        $(#[allow(unused_variables)] let $argument: $ty = $t.argument($index);)*
        $function
    }};
}

macro_rules! floats {
    ($float:ident: $one:ident, $two:ident, $three:ident; $exp:literal, $tan:literal, $sinh:literal) => {
        group!($one, false, |t| (x: $float = 0) {
            0 + 0.0: -x, x.abs(), x.sqrt(), x.floor(), x.ceil(), x.trunc(), x.round(), x.fract(),
                x.round_ties_even(), x.recip(), x.signum(), x.clamp(-1.0, 2.0), x.to_bits(),
                x.is_nan(), x.is_finite(), x.is_normal(), x.is_sign_negative(), x.next_up(),
                x % 1.0, x % 0.1, x % -3e-40, 1e30 % x,
                x as u8, x as i16, x as i32, x as u32, x as i64, x as u64,
                x as f32, x as f64, f16::from_f32(x as f32), bf16::from_f32(x as f32),
                math::f32_to_f16(x as f32);
            2 + 0.0: x.powi(3), x.powi(-2), x.cbrt(), x.exp_m1(), x.ln(), x.ln_1p(), x.log2(),
                x.log10(), x.sin(), x.cos(), x.sin_cos().1, x.asin(), x.acos(), x.atan(), math::erf(x),
                // As methods these are `std`'s on the CPU, which lose precision at their ends.
                Float::asinh(x), Float::acosh(x), Float::atanh(x);
            $exp + 0.0: x.exp(), x.exp2(), x.cosh(), x.tanh();
            $tan + 0.0: x.tan();
            $sinh + 0.0: x.sinh();
        });
        group!($two, false, |t| (x: $float = 0, y: $float = 1) {
            // Rust lets `min` and `max` give either of two zeros.
            0 + 0.0: x + y, x - y, x * y, x / y, x % y, x.fmod(y), x < y, x <= y, x == y, x != y,
                x.min(y) + 0.0, x.max(y) + 0.0, x.copysign(y), x.total_cmp(&y) as i32,
                math::f32_to_f16(x as f32 * y as f32),
                math::f16_to_f32(math::f32_to_f16(x as f32)) * y as f32,
                t.shared(x, |a| a.fetch_add(y)), t.shared(x, |a| a.fetch_sub(y)),
                // NVIDIA's cards flush subnormals of `f32` in a sum in global memory.
                if flushes([x, y]) { 0.0 } else { t.global(x, |a| a.fetch_add(y)) },
                if flushes([x, y]) { 0.0 } else { t.global(x, |a| a.fetch_sub(y)) },
                t.global(x, |a| a.fetch_min(y)), t.global(x, |a| a.fetch_max(y)),
                t.shared(x, |a| a.fetch_min(y)), t.global(x, |a| a.swap(y)),
                t.global(x, |a| a.compare_exchange(y, 5.0).unwrap_or_else(|held| held));
            2 + 0.0: x.hypot(y), x.atan2(y);
            $tan + 0.0: x.powf(y);
        });
        group!($three, false, |t| (x: $float = 0, y: $float = 1, z: $float = 2) {
            0 + 0.0: x.mul_add(y, z), x.mul_add(y, z + 1.0), x * y + (z + 1.0);
        });
    };
}
floats!(f32: f32_one, f32_two, f32_three; 3, 4, 5);
floats!(f64: f64_one, f64_two, f64_three; 2, 2, 2);

fn flushes<T: Pod>(values: [T; 2]) -> bool {
    values.into_iter().any(|value| bytemuck::try_cast(value).is_ok_and(f32::is_subnormal))
}

group!(fast, false, |t| (x: f32 = 0) {
    4 + 2.4e-38: math::fast_exp(x);
    6 + 8e-7: if x.is_subnormal() { 0.0 } else { math::fast_ln(x) };
    4 + 0.0: if x.is_subnormal() { 0.0 } else { math::fast_rsqrt(x) };
    0 + 2e-6: if x.is_finite() && x.abs() > 13.0 { 0.0 } else { math::fast_sin(x) },
        if x.is_finite() && x.abs() > 13.0 { 0.0 } else { math::fast_cos(x) };
});

group!(f16_one, false, |t| (x: f16 = 0) {
    0 + 0.0: math::f16_to_f32(x), x.to_f32(), x.to_f64();
});
group!(f16_two, false, |t| (x: f16 = 0, y: f16 = 1) {
    0 + 0.0: x + y, x - y, x * y, x / y, x % y, x < y, x == y;
});
group!(bf16_one, false, |t| (x: bf16 = 0) {
    0 + 0.0: x.to_f32(), x.to_f64();
});
group!(bf16_two, false, |t| (x: bf16 = 0, y: bf16 = 1) {
    0 + 0.0: x + y, x - y, x * y, x / y, x % y, x < y, x == y;
});

macro_rules! integers {
    ($integer:ident: $one:ident, $two:ident) => {
        group!($one, false, |t| (x: $integer = 0) {
            0 + 0.0: x as f32, x as f64, x.count_ones(), x.leading_zeros(), x.trailing_zeros(),
                x.reverse_bits(), x.swap_bytes();
        });
        group!($two, false, |t| (x: $integer = 0, y: $integer = 1) {
            0 + 0.0: x.wrapping_mul(y), x.checked_div(y).unwrap_or(7), x.checked_rem(y).unwrap_or(7),
                x.saturating_add(y), x.saturating_sub(y), x.saturating_mul(y), x.abs_diff(y),
                x.wrapping_shl(y as u32), x.wrapping_shr(y as u32), x.rotate_left(y as u32),
                t.global(x, |a| a.fetch_add(y)), t.global(x, |a| a.fetch_sub(y)),
                t.global(x, |a| a.fetch_min(y)), t.global(x, |a| a.fetch_max(y)),
                t.global(x, |a| a.fetch_and(y)), t.global(x, |a| a.fetch_or(y)),
                t.global(x, |a| a.fetch_xor(y)), t.global(x, |a| a.swap(y)),
                t.global(x, |a| a.compare_exchange(y, 5).unwrap_or_else(|held| held)),
                t.shared(x, |a| a.fetch_add(y)), t.shared(x, |a| a.fetch_sub(y)),
                t.shared(x, |a| a.fetch_min(y)), t.shared(x, |a| a.fetch_max(y)),
                t.shared(x, |a| a.fetch_and(y)), t.shared(x, |a| a.fetch_or(y)),
                t.shared(x, |a| a.fetch_xor(y)), t.shared(x, |a| a.swap(y)),
                t.shared(x, |a| a.compare_exchange(y, 5).unwrap_or_else(|held| held));
        });
    };
}
integers!(i32: i32_one, i32_two);
integers!(u32: u32_one, u32_two);
integers!(i64: i64_one, i64_two);
integers!(u64: u64_one, u64_two);

// A warp of 64 has the same inputs in each half.
group!(warps, true, |t| (x: u64 = 0) {
    0 + 0.0: warp::shuffle(x, 0), warp::shuffle(x, u32::MAX), warp::shuffle(x, warp::lane() * 5),
        warp::shuffle(x as u8, warp::size() + 3), warp::shuffle(f32::from_bits(x as u32), 2).to_bits(),
        warp::shuffle_xor(x, 9), warp::shuffle_xor(x, u32::MAX),
        warp::shuffle_up(x, 0), warp::shuffle_up(x, 31), warp::shuffle_up(x, u32::MAX),
        warp::shuffle_down(x, 1) * u64::from(warp::lane() < 31), warp::shuffle_down(x, warp::size()),
        warp::shuffle_down(x, u32::MAX), warp::ballot(x > 2) as u32,
        warp::any(x == 2), warp::any(x == 77), warp::all(x != 2), warp::all(x != 77),
        warp::reduce(x, u64::max), warp::reduce(x as i32, i32::min);
});

macro_rules! groups {
    ($($name:ident)*) => {
        /// What [`sweep()`] can run.
        pub const GROUPS: &[Group] = &[$($name::GROUP),*];

        fn run(group: usize, thread: &mut Thread<'_>) {
            let mut numbers = 0..;
            $(if numbers.next() == Some(group) { $name::run(thread) })*
        }
    };
}
groups!(f32_one fast f32_two f32_three f64_one f64_two f64_three f16_one f16_two bf16_one bf16_two
    i32_one i32_two u32_one u32_two i64_one i64_two u64_one u64_two warps);

/// Each thread, in blocks of 64, writes a chunk with the bits of each of a group's expressions.
#[kernel]
pub fn sweep(
    group: usize,
    arguments: &[u64],
    cells: &[Atomic<u64>],
    mut results: OutChunks<u64>,
    shared: Shared<[u64; 64]>,
) {
    let (arguments, global) = (&arguments.as_chunks().0[global_index()], &cells[global_index()]);
    let results = results.get_mut().unwrap().iter_mut();
    run(group, &mut Thread { arguments, results, global, shared: &shared[thread_rank()] });
}
