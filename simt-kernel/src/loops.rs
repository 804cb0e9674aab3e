//! Loops that are sure to be unrolled.

/// Calls `step` for each of `0..N`, with no loop. `N` is 64 at most.
///
/// An array stays in registers only if its indices are constants, and the compiler unrolls only short
/// loops by itself.
///
/// ```
/// use simt_kernel::prelude::*;
///
/// let mut values = [0.0_f32; 32];
/// unroll::<32>(|i| values[i] = values[i].exp());
/// assert_eq!(values, [1.0; 32]);
/// ```
#[doc(alias = "pragma")]
#[inline(always)]
pub fn unroll<const N: usize>(mut step: impl FnMut(usize)) {
    const { assert!(N <= 64, "`unroll` takes 64 steps at most") };
    macro_rules! steps {
        ($($eights:literal)*) => { $(steps!(@ $eights: 0 1 2 3 4 5 6 7);)* };
        (@ $eights:literal: $($ones:literal)*) => {$(
            if const { 8 * $eights + $ones < N } {
                step(8 * $eights + $ones);
            }
        )*};
    }
    steps!(0 1 2 3 4 5 6 7);
}
