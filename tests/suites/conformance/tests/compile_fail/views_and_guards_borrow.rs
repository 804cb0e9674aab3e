use simt::*;

fn dropped(x: GpuBuffer<f32>) -> Result<()> {
    let view = x.slice(..)?;
    drop(x);
    view.to_vec().map(drop)
}

fn onto_itself(gpu: Gpu, mut x: GpuBuffer<f32>) -> Result<()> {
    gpu.stream()?.copy(&mut x, &x)
}

fn shared(gpu: Gpu, x: GpuBuffer<f32>) -> Result<()> {
    gpu.stream()?.fill(&x, 0.0)
}

fn while_read(gpu: Gpu, x: GpuBuffer<f32>, mut pinned: PinnedBuffer<f32>) -> Result<()> {
    let host = pinned.read()?;
    gpu.stream()?.copy(&mut pinned, &x)?;
    let _first = host[0];
    Ok(())
}

fn while_written(mut x: GpuBuffer<f32>, mut pinned: PinnedBuffer<f32>) -> Result<()> {
    let mut host = pinned.write()?;
    x.copy_from_buffer(&pinned)?;
    host[0] = 1.0;
    Ok(())
}

fn main() {}
