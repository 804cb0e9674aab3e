//! A double-buffered pipeline: one batch is uploaded while the last is computed and the one before
//! is downloaded. There is no event in it, since each buffer's uses happen in program order.

use std::time::Instant;

use simt::{Gpu, GpuBuffer, GpuModule, GpuStream, Kernel, LaunchParams, PhysicalGpu, PinnedBuffer};
use simt_examples::{KERNELS, SAXPY_ELEMENTS_PER_THREAD};

const LEN: usize = 1 << 18;
const BATCHES: usize = 16;

struct Slot {
    input: PinnedBuffer<f32>,
    data: GpuBuffer<f32>,
    output: PinnedBuffer<f32>,
}

impl Slot {
    fn new() -> simt::Result<Self> {
        let (input, output) = (PinnedBuffer::zeroed(LEN)?, PinnedBuffer::zeroed(LEN)?);
        Ok(Self { input, data: GpuBuffer::zeroed(LEN)?, output })
    }
}

fn main() -> simt::Result<()> {
    let gpu = Gpu::new(PhysicalGpu::any_or_cpu()?)?;
    let _scope = gpu.lock()?;
    let saxpy =
        Kernel::<(u32, f32, *const f32, *mut f32)>::new(&GpuModule::load(&KERNELS)?, "saxpy")?;
    let (upload, compute, download) = (GpuStream::new()?, GpuStream::new()?, GpuStream::new()?);
    let params = LaunchParams::for_elements(LEN / SAXPY_ELEMENTS_PER_THREAD).on(&compute);
    let mut slots = [Slot::new()?, Slot::new()?];

    let start = Instant::now();
    for batch in 0..BATCHES + slots.len() {
        let Slot { input, data, output } = &mut slots[batch % 2];
        if let Some(finished) = batch.checked_sub(2) {
            // This waits for the slot's own download only, so the other slot stays in flight.
            assert!(output.read()?.iter().all(|&value| value == 3.0 * finished as f32));
        }
        if batch < BATCHES {
            input.write()?.fill(batch as f32);
            upload.copy(&mut *data, &*input)?;
            // SAFETY: each thread reads and then writes its own elements, of the LEN that there are.
            unsafe { saxpy.launch(params, (LEN as u32, 2.0, &*data, &*data))? };
            download.copy(output, &*data)?;
        }
    }
    println!("{BATCHES} batches went through {gpu} in {:?}, and are right", start.elapsed());
    Ok(())
}
