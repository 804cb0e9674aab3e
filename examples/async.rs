//! Awaits work on two streams. Any executor will do; this one is `pollster`.

use simt::{Gpu, Kernel, LaunchParams, PhysicalGpu};
use simt_examples::KERNELS;

type Saxpy = Kernel<(u32, f32, *const f32, *mut f32)>;

/// Starts scaling `values` at once, and returns a future for the result.
///
/// It uses the constructors on `Gpu`, since a scope is tied to its thread and a task is not.
fn scale(
    saxpy: &Saxpy,
    a: f32,
    values: &[f32],
) -> simt::Result<impl Future<Output = simt::Result<Vec<f32>>> + Send + use<>> {
    let (gpu, len) = (saxpy.gpu(), values.len());
    let (stream, mut x, mut y) = (gpu.stream()?, gpu.zeroed(len)?, gpu.zeroed(len)?);
    let mut host = gpu.pinned_from_slice(values)?;

    stream.copy(&mut x, &host)?;
    // SAFETY: saxpy touches at most the first `len` elements of x and y.
    unsafe {
        saxpy.launch(LaunchParams::for_elements(len).on(&stream), (len as u32, a, &x, &mut y))?
    };
    stream.copy(&mut host, &y)?;
    let done = stream.completion()?;
    // The stream, x and y are dropped here, and their work goes on.
    Ok(async move {
        done.await?;
        host.to_vec()
    })
}

fn main() -> simt::Result<()> {
    let gpu = Gpu::new(PhysicalGpu::any_or_cpu()?)?;
    let saxpy = Saxpy::new(&gpu.load(&KERNELS)?, "saxpy")?;
    pollster::block_on(async {
        let (doubled, negated) =
            (scale(&saxpy, 2.0, &[1.0, 2.0])?, scale(&saxpy, -1.0, &[3.0, 4.0])?);
        let results = [doubled.await?, negated.await?];
        assert_eq!(results, [[2.0, 4.0], [-3.0, -4.0]]);
        println!("{gpu} gave {results:?}");
        Ok(())
    })
}
