//! One rank's work, which is the same on every back end and under every launcher.

use simt::{GpuModule, LaunchParams};
use simt_collectives::{Communicator, ReduceOp};

mod regression {
    include!(concat!(env!("OUT_DIR"), "/regression.rs"));
}

pub type AnyResult = Result<(), Box<dyn std::error::Error + Send + Sync>>;

const SAMPLES: usize = 256;
const FEATURES_PER_RANK: usize = 8;
const STEPS: usize = 40;

/// Fits the model, and fails unless every rank ends with the true weights.
///
/// A rank's samples say nothing about the other ranks' features, so none could succeed alone.
pub fn train(comm: Communicator) -> AnyResult {
    let (gpu, rank, ranks) = (comm.gpu(), comm.rank(), comm.world_size());
    let features = FEATURES_PER_RANK * ranks;
    let truth = Vec::from_iter((0..features).map(|feature| 2.0 * noise(!feature)));
    let is_own = |index: usize| index % features / FEATURES_PER_RANK == rank;
    let sample = |index| if is_own(index) { noise(index) } else { 0.0 };
    let x = Vec::from_iter((0..SAMPLES * features).map(sample));
    let predict = |row: &[f32]| row.iter().zip(&truth).map(|(x, weight)| x * weight).sum::<f32>();
    let y = Vec::from_iter(x.chunks(features).map(predict));

    let _scope = gpu.lock()?;
    let module = GpuModule::load(&regression::BUNDLE)?;
    let (residuals, gradient) = (regression::residuals(&module)?, regression::gradient(&module)?);
    let descend = regression::descend(&module)?;
    let stream = gpu.stream()?;
    let (x, y) = (gpu.buffer_from_slice(&x)?, gpu.buffer_from_slice(&y)?);
    let (mut errors, mut slopes) = (gpu.zeroed::<f32>(SAMPLES)?, gpu.zeroed::<f32>(features)?);

    // All start from rank 0's guess.
    let mut weights = gpu.buffer_from_slice(&vec![rank as f32; features])?;
    comm.broadcast(&stream, &mut weights, 0)?;

    let per_sample = LaunchParams::for_elements(SAMPLES).on(&stream);
    let per_feature = LaunchParams::for_elements(features).on(&stream);
    let (n, k, rate) = (SAMPLES as u32, features as u32, 2.0 * ranks as f32);
    for _ in 0..STEPS {
        // SAFETY: x has n rows of k, y and the errors have n, and the weights and slopes have k.
        unsafe {
            residuals.launch(per_sample, (n, k, &x, &y, &weights, &mut errors))?;
            gradient.launch(per_feature, (n, k, &x, &errors, &mut slopes))?;
            comm.all_reduce_in_place(&stream, &mut slopes, ReduceOp::Average)?;
            descend.launch(per_feature, (k, rate, &slopes, &mut weights))?;
        }
    }

    let mut everyones = gpu.zeroed::<f32>(features * ranks)?;
    comm.all_gather(&stream, &mut everyones, &weights)?;
    let everyones = everyones.to_vec()?;
    if everyones.chunks(features).any(|theirs| theirs != &everyones[..features]) {
        return Err("the ranks' weights differ".into());
    }
    let error: f32 = everyones.iter().zip(&truth).map(|(found, real)| (found - real).abs()).sum();
    if !(0.0..1e-3).contains(&error) {
        return Err(format!("the weights are off by {error}").into());
    }
    if rank == 0 {
        println!("{ranks} ranks on {gpu} found all {features} weights, to within {error:.1e}");
    }
    Ok(())
}

/// A number from -1 to 1 that looks random, and is the same on every rank.
fn noise(seed: usize) -> f32 {
    let mix = |bits: u64| (bits ^ bits >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mix(mix(mix(seed as u64 ^ 0x5bd1))) >> 40) as f32 / (1 << 23) as f32 - 1.0
}
