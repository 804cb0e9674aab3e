mod kernels;

use simt::{Gpu, LaunchParams, PhysicalGpu};

fn main() -> simt::Result<()> {
    for image in kernels::add_step::bundle().images() {
        simt::inspect(image.bytes())?.iter().for_each(|info| println!("{info:?}"));
    }
    let gpu = Gpu::new(PhysicalGpu::any_or_cpu()?)?;
    let (add_step, sum) = (kernels::add_step::load_on(&gpu)?, kernels::sum::<u32>::load_on(&gpu)?);
    let input = gpu.buffer_from_slice(&[1, 2, 3])?;
    let (mut output, mut total) = (gpu.zeroed(3)?, gpu.zeroed(1)?);
    add_step.launch(LaunchParams::for_elements(3), (&input, &mut output))?;
    // SAFETY: a barrier lies between each write of `own` and the other threads' uses.
    unsafe { sum.launch(LaunchParams::new(1, 64), (&output, &mut total))? };
    println!("{:?} {:?}", output.to_vec()?, total.to_vec()?);

    let mut too_long = gpu.zeroed(4)?;
    add_step.launch(LaunchParams::for_elements(4), (&input, &mut too_long))?;
    println!("{}", too_long.to_vec().expect_err("the input is too short"));
    Ok(())
}
