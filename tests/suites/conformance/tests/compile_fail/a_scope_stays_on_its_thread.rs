use simt::*;

fn send(_: impl Send) {}

fn scope(gpu: Gpu) -> Result<()> {
    send(gpu.lock()?);
    Ok(())
}

fn main() {}
