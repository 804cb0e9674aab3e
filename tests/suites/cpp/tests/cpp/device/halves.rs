//! `__half` and bf16, bit for bit against the `half` crate.

use simt::{GpuModule, Kernel, KernelParam, LaunchParams, Pod, Result, bf16, f16};
use simt_test_cpp::{halves as kernels, sources};

use super::{GPU, assert_report, scattered, upload};

fn modules() -> Vec<GpuModule> {
    super::modules(sources::halves(), &kernels::BUNDLE)
}

trait Float16: Pod + KernelParam + Into<f32> {
    const NAME: &str;
    fn round(value: f32) -> Self;

    fn kernel<Params: simt::Params>(module: &GpuModule, template: &str) -> Result<Kernel<Params>> {
        Kernel::new(module, &format!("{template}<{}>", Self::NAME))
    }
}

impl Float16 for f16 {
    const NAME: &str = "__half";
    fn round(value: f32) -> Self {
        Self::from_f32(value)
    }
}

impl Float16 for bf16 {
    const NAME: &str = "__nv_bfloat16";
    fn round(value: f32) -> Self {
        Self::from_f32(value)
    }
}

#[track_caller]
fn assert_same(
    got: impl IntoIterator<Item = impl Into<f32>>,
    expected: impl IntoIterator<Item = impl Into<f32>>,
) {
    for (index, (got, expected)) in got.into_iter().zip(expected).enumerate() {
        let (got, expected): (f32, f32) = (got.into(), expected.into());
        let same = got.to_bits() == expected.to_bits() || (got.is_nan() && expected.is_nan());
        assert!(same, "at {index}: {got:e}, not {expected:e}");
    }
}

fn conversions<T: Float16>(module: &GpuModule) -> Result<()> {
    let all: Vec<T> = (0..=u16::MAX).map(bytemuck::cast).collect();
    let (input, mut widened) = (upload(&all), GPU.zeroed::<f32>(all.len())?);
    // SAFETY: each thread has an element.
    unsafe {
        T::kernel::<(*const T, *mut f32)>(module, "widen")?
            .launch(LaunchParams::new(256, 256), (&input, &mut widened))?
    };
    assert_same(widened.to_vec()?, all.iter().copied());

    // Every value, every midpoint with its two neighbours, and the edge of overflow.
    let around = |x: f32| [x, x.next_up(), x.next_down()];
    let midpoints = all.windows(2).map(|pair| pair[0].into() / 2.0 + pair[1].into() / 2.0);
    let floats = midpoints
        .chain([65520.0, f32::MAX, 1e-30])
        .flat_map(around)
        .chain(all.iter().map(|&x| x.into()));
    let floats: Vec<f32> = floats.collect();
    let (input, mut narrowed) = (upload(&floats), GPU.zeroed::<T>(floats.len())?);
    let narrow = T::kernel::<(u32, *const f32, *mut T)>(module, "narrow")?;
    // SAFETY: it converts that many.
    unsafe {
        narrow.launch(
            LaunchParams::for_elements(floats.len()),
            (floats.len() as u32, &input, &mut narrowed),
        )?
    };
    assert_same(narrowed.to_vec()?, floats.into_iter().map(T::round));
    Ok(())
}

fn arithmetic<T: Float16>(module: &GpuModule) -> Result<()> {
    // Between 1/4 and 4, a product plus a factor is exact in a float.
    let values = scattered(8192).map(|bits| {
        T::round((0.25 + (bits >> 8) as f32 / 4.5e6) * if bits & 1 == 0 { 1.0 } else { -1.0 })
    });
    let values: Vec<T> = values.collect();
    let (a, b) = values.split_at(4096);
    let (left, right, mut out) = (upload(a), upload(b), GPU.zeroed::<T>(4 * a.len())?);
    let kernel = T::kernel::<(*const T, *const T, *mut T)>(module, "arithmetic")?;
    // SAFETY: each thread has a pair, and four results.
    unsafe { kernel.launch(LaunchParams::new(16, 256), (&left, &right, &mut out))? };
    let pairs = a.iter().zip(b).map(|(&a, &b)| (a.into(), b.into()));
    assert_same(
        out.to_vec()?,
        pairs.flat_map(|(a, b): (f32, f32)| [a + b, a - b, a * b, a * b + a]).map(T::round),
    );
    Ok(())
}

fn functions<T: Float16>(kernel: Kernel<(*mut i32, i32, *mut T)>) -> Result<()> {
    let (mut report, mut sums) = (upload(&[0, 0]), GPU.zeroed::<T>(4)?);
    // SAFETY: it writes the report and two pairs.
    unsafe { kernel.launch(LaunchParams::new(1, 64), (&mut report, 1, &mut sums))? };
    assert_report(&report.to_vec()?, 64 * 18);
    assert_same(sums.to_vec()?, [64.0_f32, 64.0, 128.0, 192.0]);
    Ok(())
}

#[test]
fn conversions_round_to_nearest_even() -> Result<()> {
    modules()
        .iter()
        .try_for_each(|module| conversions::<f16>(module).and(conversions::<bf16>(module)))
}

#[test]
fn arithmetic_is_correctly_rounded() -> Result<()> {
    modules()
        .iter()
        .try_for_each(|module| arithmetic::<f16>(module).and(arithmetic::<bf16>(module)))
}

#[test]
fn functions_pairs_shuffles_and_atomics() -> Result<()> {
    for module in modules() {
        functions(kernels::half_functions(&module)?)?;
        functions(kernels::bfloat_functions(&module)?)?;
    }
    Ok(())
}
