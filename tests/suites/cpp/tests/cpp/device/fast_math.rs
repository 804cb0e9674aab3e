//! Fast math approximates some functions of floats, and changes nothing else.

use simt::{Kernel, LaunchParams, Result, Source};

use super::{GPU, assert_close, scattered, upload};

const TEXT: &str = r#"
    template <class F> __device__ float apply(F function, float x) { return function(x); }
    extern "C" __global__ void k(const double* in, double* out) {
        double wide = in[threadIdx.x], other = in[threadIdx.x + 1];
        float x = wide, y = other, sum = x + y;
        double results[] = {(sum - x) - y, wide / other, sqrt(wide), __fdiv_rn(x, y), __fsqrt_rn(x),
                            (double)isnan(sqrtf(-x)), x / y, sqrtf(x), apply(expf, x), exp(x), cosf(x) + 2};
        memcpy(out + 11 * threadIdx.x, results, sizeof results);
    }
"#;

#[test]
fn sums_keep_their_order_and_doubles_their_precision() -> Result<()> {
    let values = Vec::from_iter(scattered(257).map(|bits| f64::from(bits) / 1.7e9));
    for option in ["--use_fast_math", "-ffast-math"] {
        let module = GPU.compile(&Source::new("fast.cu", TEXT).option(option))?;
        let (input, mut out) = (upload(&values), GPU.zeroed::<f64>(256 * 11)?);
        let kernel = Kernel::<(*const f64, *mut f64)>::new(&module, "k")?;
        // SAFETY: each thread has two values and 11 results.
        unsafe { kernel.launch(LaunchParams::new(1, 256), (&input, &mut out))? };
        for (pair, found) in values.windows(2).zip(out.to_vec()?.chunks(11)) {
            let (wide, other, x, y) = (pair[0], pair[1], pair[0] as f32, pair[1] as f32);
            let [lost, quotient, root] = [(x + y - x) - y, x / y, x.sqrt()].map(f64::from);
            assert_eq!(
                found[..6],
                [lost, wide / other, wide.sqrt(), quotient, root, 1.0],
                "{option}"
            );
            let close = [quotient, root, wide.exp(), wide.exp(), wide.cos() + 2.0];
            assert_close(found[6..].iter().copied(), &close, 2e-6);
        }
    }
    Ok(())
}
