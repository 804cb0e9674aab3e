//! A disc of stars under its own gravity, on NVIDIA, AMD or the CPU. The code for all three, and the
//! kernels' Rust types, come from `kernels/nbody.cu`.

use std::process::ExitCode;

use simt::{Gpu, GpuBuffer, GpuModule, LaunchParams, PhysicalGpu, Result};

mod kernels {
    use crate::Body;
    include!(concat!(env!("OUT_DIR"), "/nbody.rs"));
}

/// The build fails if its size is not that of the source's `Body`.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Body {
    position: [f32; 3],
    mass: f32,
}

const BODIES: u32 = 1000;
const STEPS: u32 = 50;
const THREADS: u32 = 128;
const DT: f32 = 0.01;
const SOFTENING: f32 = 0.1;
/// Gravity keeps the total energy, and small steps nearly do.
const MAX_ENERGY_CHANGE: f64 = 1e-3;

fn main() -> ExitCode {
    match simulate() {
        Ok(change) if change < MAX_ENERGY_CHANGE => return ExitCode::SUCCESS,
        Ok(_) => eprintln!("nbody: the energy was not kept"),
        Err(error) => eprintln!("nbody: {error}"),
    }
    ExitCode::FAILURE
}

/// Returns the relative change in energy.
fn simulate() -> Result<f64> {
    let gpu = Gpu::new(PhysicalGpu::any_or_cpu()?)?;
    let _scope = gpu.lock()?;
    let module = GpuModule::load(&kernels::BUNDLE)?;
    let (kick, drift) = (kernels::kick(&module)?, kernels::drift(&module)?);

    let (bodies, velocities): (Vec<_>, Vec<_>) = (0..BODIES).map(star).unzip();
    let (kinetic, potential) = energy(&bodies, &velocities);
    let mut bodies = GpuBuffer::from_slice(&bodies)?;
    let mut velocities = GpuBuffer::from_slice(&velocities)?;

    let params = LaunchParams::new(BODIES.div_ceil(THREADS), THREADS);
    let with_tile = params.with_shared_mem(THREADS * size_of::<Body>() as u32);
    for _ in 0..STEPS {
        // SAFETY: both buffers have `BODIES` elements, and `kick` has a shared body for each thread.
        unsafe {
            drift.launch(params, (BODIES, &mut bodies, &velocities, DT / 2.0))?;
            kick.launch(with_tile, (BODIES, &bodies, &mut velocities, DT, SOFTENING))?;
            drift.launch(params, (BODIES, &mut bodies, &velocities, DT / 2.0))?;
        }
    }

    let after = energy(&bodies.to_vec()?, &velocities.to_vec()?);
    let change = ((after.0 + after.1) / (kinetic + potential) - 1.0).abs();
    println!("{BODIES} bodies took {STEPS} steps on {gpu}");
    println!(
        "kinetic energy went from {kinetic:.3} to {:.3}; the total changed by {change:.0e}",
        after.0
    );
    Ok(change)
}

/// A place on a sunflower's spiral, and a velocity that is too slow for a circular orbit.
fn star(index: u32) -> (Body, [f32; 3]) {
    let radius = ((index + 1) as f32 / BODIES as f32).sqrt();
    let (y, x) = (index as f32 * 2.399_963).sin_cos();
    let body = Body { position: [x * radius, y * radius, 0.0], mass: 1.0 / BODIES as f32 };
    (body, [-y * radius / 2.0, x * radius / 2.0, 0.0])
}

/// The kinetic and the potential energy.
fn energy(bodies: &[Body], velocities: &[[f32; 3]]) -> (f64, f64) {
    let square = |vector: [f32; 3]| f64::from(vector.iter().map(|x| x * x).sum::<f32>());
    let (mut kinetic, mut potential) = (0.0, 0.0);
    for (index, (body, &velocity)) in bodies.iter().zip(velocities).enumerate() {
        kinetic += f64::from(body.mass) * square(velocity) / 2.0;
        for other in &bodies[..index] {
            let apart = square(std::array::from_fn(|k| body.position[k] - other.position[k]));
            potential -=
                f64::from(body.mass * other.mass) / (apart + f64::from(SOFTENING).powi(2)).sqrt();
        }
    }
    (kinetic, potential)
}

#[test]
fn the_energy_is_kept() {
    // Kernels that did nothing would keep it exactly.
    let change = simulate().unwrap();
    assert!(0.0 < change && change < MAX_ENERGY_CHANGE, "{change}");
}
