//! Runs the Rust kernels on the device that `any_or_cpu` gives.

mod conformance;
mod device_api;
mod graphs;
mod language;
mod launches;
mod model;
mod ordinary;
mod panics;
mod sweep;
mod together;

use std::sync::{Mutex, MutexGuard, PoisonError};

use simt::{Gpu, PhysicalGpu, ScopedGpu};

/// A device, made current and kept from other tests, since they share its default stream.
struct Device {
    gpu: Gpu,
    _scope: ScopedGpu,
    _turn: MutexGuard<'static, ()>,
}

fn device() -> Device {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let gpu = Gpu::new(PhysicalGpu::any_or_cpu().unwrap()).unwrap();
    // Another test may have left a panic for these waits.
    drop((gpu.sync(), gpu.default_stream().sync()));
    Device { _scope: gpu.lock().unwrap(), gpu, _turn }
}

/// The same scattered numbers on every run.
fn scattered(len: usize) -> impl Iterator<Item = u32> {
    (1..=len as u32)
        .map(|i| i.wrapping_mul(2_654_435_761).rotate_left(13).wrapping_mul(40_503) >> 8)
}

/// Numbers between -1 and 1.
fn floats(len: usize) -> Vec<f32> {
    scattered(len).map(|n| (n % 2001) as f32 / 1000.0 - 1.0).collect()
}

#[track_caller]
fn assert_close(found: &[f32], expected: &[f32], tolerance: f32) {
    assert_eq!(found.len(), expected.len());
    for (i, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((found - expected).abs() <= tolerance, "element {i} is {found}, not {expected}");
    }
}
