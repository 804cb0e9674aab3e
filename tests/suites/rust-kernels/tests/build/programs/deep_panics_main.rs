//! Launches each kernel of `deep_panics.rs` well and badly. It saves their PTX where it is told to.

mod kernels;

use simt::{Error, Gpu, LaunchParams, PhysicalGpu};

fn main() -> simt::Result<()> {
    let ptx = kernels::recursive::bundle().images()[0].bytes();
    std::fs::write(std::env::args_os().nth(1).unwrap(), ptx).unwrap();
    let gpu = Gpu::new(PhysicalGpu::any_or_cpu()?)?;
    let recursive = kernels::recursive::load_on(&gpu)?;
    let indirect = kernels::indirect::load_on(&gpu)?;
    let (input, params) = (gpu.buffer_from_slice(&[1, 2, 3])?, LaunchParams::new(1, 4));
    let [mut a, mut b, mut c, mut d] = [(); 4].map(|()| gpu.zeroed(4).unwrap());
    recursive.launch(params, (&input, 2, &mut a))?;
    recursive.launch(params, (&input, 4, &mut b))?;
    indirect.launch(params, (&input, 0, &mut c))?;
    indirect.launch(params, (&input, 1, &mut d))?;
    for output in [a, b, c, d] {
        match output.to_vec() {
            Err(Error::KernelPanic(panic)) => print!("{}:{} ", panic.kernel, panic.line),
            values => print!("{} ", values?[3]),
        }
    }
    kernels::mean::load_on(&gpu)?.launch(LaunchParams::new(1, 1), (250,))?;
    gpu.sync()
}
