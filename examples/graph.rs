//! Captures many small launches once, and replays them with one call.

use std::time::Instant;

use simt::{Gpu, Kernel, LaunchParams, PhysicalGpu};
use simt_examples::KERNELS;

const LEN: u32 = 256;
const STEPS: u32 = 200;

fn main() -> simt::Result<()> {
    let gpu = Gpu::new(PhysicalGpu::any_or_cpu()?)?;
    let saxpy = Kernel::<(u32, f32, *const f32, *mut f32)>::new(&gpu.load(&KERNELS)?, "saxpy")?;
    let (x, y) = (gpu.buffer_from_slice(&[1.0; LEN as usize])?, gpu.zeroed(LEN as usize)?);
    // SAFETY: saxpy touches the first LEN elements of x and y.
    let step = || unsafe { saxpy.launch(LaunchParams::new(1, LEN), (LEN, 1.0, &x, &y)) };
    let steps = || (0..STEPS).try_for_each(|_| step());

    let graph = gpu.capture(|_| steps())?;
    let time = |name: &str, run: &dyn Fn() -> simt::Result<()>| -> simt::Result<()> {
        // The first run of either pays for loading.
        run().and_then(|()| gpu.sync())?;
        let start = Instant::now();
        run().and_then(|()| gpu.sync())?;
        println!("{STEPS} kernels {name} on {gpu}: {:?}", start.elapsed());
        Ok(())
    };
    time("one by one", &steps)?;
    time("as a graph", &|| graph.replay())?;

    assert_eq!(y.to_vec()?, [4.0 * STEPS as f32; LEN as usize]);
    Ok(())
}
